// Fetches the snapshots that the user looks at, and in the background whatever they may look at next.
import { RunData } from "./run.js";

/** This is more than a slider has pixels. In a longer run a click goes to every nth stop, so only those are prefetched. */
export const MOST_CLICK_STOPS = 2048;
const NEAR = 16;
const BATCH = 64;
const SEARCH_BATCH = 512;
const VALUE_BATCH = 512;
const DELAY_MS = 40; // lets the browser paint the move first

/**
 * @typedef {object} PrefetchPlan
 * @property {() => Promise<unknown> | null} fetchNext starts the most urgent request; null if nothing is left to fetch
 * @property {() => void} onFetched
 * @property {(error: unknown) => void} onFailed
 * @property {number} [delayMs] how long to wait before the first request
 */

/** Sends background requests one after another until nothing is left to fetch. The player uses one for snapshots, and
 * the Compare and Design pages use one for frames. */
export class Prefetcher {
  isFetching = false;
  /** The last request failed. The next `start` tries again. */
  hasFailed = false;

  /** @param {AbortSignal} signal @param {PrefetchPlan} plan */
  constructor(signal, plan) {
    this.signal = signal;
    this.plan = plan;
  }

  /** Does nothing if it is fetching already: the next request is chosen afresh each time, so it follows the cursor. */
  async start() {
    if (this.isFetching) return;
    const { fetchNext, onFetched, onFailed, delayMs } = this.plan;
    this.isFetching = true;
    this.hasFailed = false;
    try {
      if (delayMs) await new Promise((resolve) => setTimeout(resolve, delayMs));
      for (let request; !this.signal.aborted && (request = fetchNext());) {
        await request;
        onFetched();
      }
    } catch (error) {
      this.hasFailed = true;
      onFailed(error);
    } finally {
      this.isFetching = false;
    }
  }
}

/** The prefetcher for the snapshots of the run on screen.
 * @param {import("./player.js").Player} player */
export function snapshotPrefetcher(player) {
  const drawMarks = () => player.screen.drawMarks();
  return new Prefetcher(player.listening.signal, {
    fetchNext() {
      const { run, loader, screen } = player;
      if (run.table.heldBack.size && !run.notLoaded(screen.timeline.around(NEAR)).length)
        return loader.fetchSomeValues([...run.table.heldBack]);
      const batch = snapshotsToPrefetch(run, screen.timeline, Boolean(player.state.marked));
      return batch.length ? loader.fetch(() => batch) : null;
    },
    onFetched: drawMarks,
    // No error is shown, because nobody waits for these. A move that needs one asks again, and reports any error.
    onFailed: drawMarks,
    delayMs: DELAY_MS,
  });
}

/** The next batch to prefetch. The cursor's neighbours come first. Then comes the whole run if it is short or is being
 * searched, and otherwise only the stops that a click can go to.
 * @param {RunData} run @param {Pick<import("../timeline/timeline.js").Timeline, "around" | "clickStops">} timeline
 * @param {boolean} isSearching */
export function snapshotsToPrefetch(run, timeline, isSearching) {
  if (run.notLoaded(timeline.around(NEAR)).length) return run.notLoaded(timeline.around(BATCH / 2));
  if (isSearching) return run.firstMissing(SEARCH_BATCH);
  if (run.outline.length <= MOST_CLICK_STOPS) return run.firstMissing(BATCH);
  return run.notLoaded(timeline.clickStops).slice(0, BATCH);
}

// Loading a run

/** Fetches one run as the user looks at it: its whole outline first, then its snapshots in batches. */
export class Loader {
  /** @param {import("./host.js").Host} host @param {string} runId */
  constructor(host, runId) {
    this.host = host;
    this.runId = runId;
    /** @type {RunData} set by the first `update` */
    this.run = /** @type {any} */ (undefined);
    /** Tells the server which values the player already has. Each response brings the next token. */
    this.cacheToken = "";
    /** @type {Promise<unknown>} */
    this.queue = Promise.resolve();
  }

  /** Fetches what was added to the run, with the snapshots around `at`, or the newest ones if `at` is null.
   * @param {number | null} at */
  update(at) {
    return this.enqueue(async () => {
      const { run, cacheToken } = this;
      const held = { since: run?.outline.length ?? 0, stamp: run?.head.stamp ?? "", cacheToken };
      const payload = await this.host.load(this.runId, held, at);
      this.cacheToken = payload.cacheToken ?? "";
      if (run) return run.extend(payload);
      this.run = new RunData(payload);
      this.run.table.fetch = async (refs) => {
        while (refs.some((ref) => this.run.table.heldBack.has(ref))) await this.fetchSomeValues(refs);
      };
    });
  }

  /** Fetches whatever is still needed to draw some snapshots.
   * @param {() => number[]} wanted called again just before the request, because the cursor may have moved by then */
  async fetch(wanted) {
    if (!this.run.notLoaded(wanted()).length) return;
    await this.enqueue(async () => {
      const indexes = this.run.notLoaded(wanted());
      if (!indexes.length) return;
      const batch = await this.host.snapshots?.(this.runId, indexes, this.cacheToken);
      if (!batch) throw new Error("This page does not contain the whole run. Export it again.");
      this.cacheToken = batch.cacheToken ?? "";
      this.run.add(batch);
    });
  }

  /** Fetches as many of these held-back values as the server sends in one answer.
   * @param {string[]} refs */
  fetchSomeValues(refs) {
    return this.enqueue(async () => {
      const { heldBack } = this.run.table;
      const wanted = refs.filter((ref) => heldBack.has(ref)).slice(0, VALUE_BATCH);
      if (!wanted.length) return;
      const batch = await this.host.values?.(this.runId, wanted, this.cacheToken);
      if (!batch?.nodes[wanted[0]]) throw new Error("A value of this run is no longer stored. Reload this page.");
      this.cacheToken = batch.cacheToken ?? "";
      this.run.add(batch);
    });
  }

  /** Fetches a model call's request, and adds the values that it refers to.
   * @param {import("../request/data.js").CallAddress} address */
  async fetchRequest(address) {
    const requests = await this.enqueue(async () => {
      const { requests, nodes, cacheToken } = await this.host.request(this.runId, address, this.cacheToken);
      this.cacheToken = cacheToken ?? "";
      this.run.table.add(nodes);
      return requests;
    });
    await this.run.table.load(JSON.stringify(requests).match(/#[\w-]{16}/g) ?? []);
    return requests;
  }

  /** Runs one request at a time, because each response leaves out the values that earlier ones brought.
   * @template T @param {() => Promise<T>} request */
  enqueue(request) {
    const done = this.queue.then(request);
    this.queue = done.catch(() => {});
    return done;
  }
}
