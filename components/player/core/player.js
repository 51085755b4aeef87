// The player itself. It holds the run and the state, loads runs, and turns what the user does into actions.
import { openEditor } from "../editor/editor.js";
import { Reuse } from "../footer/reuse.js";
import { fieldChanges, messageChanges } from "../header/search.js";
import { addShortcuts } from "../timeline/playback.js";
import { Loader, snapshotPrefetcher } from "./fetching.js";
import { errorText } from "./format.js";
import { Screen } from "./screen.js";
import { initialState, reduce } from "./state.js";

/** @typedef {import("./run.js").RunData} RunData */
/** @typedef {import("./state.js").State} State */

const POLL_MS = 150;
const ADDRESS_MS = 120; // browsers limit how often a page may rewrite its address
const PARTS = /** @type {const} */ (["diagrams", "overview", "memory"]);

/** @type {State | null} the state of the previous player on this page */
let latest = null;

/** Connects the host, the state and the screen. Every panel gets this object, reads from it and calls its methods. */
export class Player {
  #state = initialState(latest);
  /** @type {Loader} set by the first `open`, before anything is drawn */
  #loader = /** @type {any} */ (undefined);
  /** Counts loads, so that a slow load can see that a newer one has started. */
  #turn = 0;
  #loadsUnderWay = 0;
  #pollTimer = 0;
  #addressTimer = 0;

  /** @param {import("./host.js").Host} host */
  constructor(host) {
    /** @readonly */
    this.host = host;
    /** @readonly */
    this.listening = new AbortController();
    /** @readonly */
    this.prefetcher = snapshotPrefetcher(this);
    /** @readonly */
    this.reuse = new Reuse(this);
    /** @readonly */
    this.screen = new Screen(this);
    addPlayerShortcuts(this);
  }

  close() {
    this.listening.abort();
    this.screen.timeline.playback.pause();
    this.#turn++;
    clearTimeout(this.#pollTimer);
  }

  get state() {
    return this.#state;
  }

  /** The one way to change the state. It then redraws whatever the change affects.
   * @param {import("./state.js").Action} action */
  dispatch(action) {
    const before = this.#state;
    latest = this.#state = reduce(before, action);
    if (!this.run) return;
    if (action.type === "runOpened" || action.type === "runGrew") this.screen.refresh();
    else this.screen.follow(before);
    if (this.#state.at !== before.at) this.#addressTimer ||= setTimeout(() => this.writeAddress(), ADDRESS_MS);
  }

  get element() {
    return this.screen.element;
  }

  get loader() {
    return this.#loader;
  }

  get run() {
    return this.#loader?.run;
  }

  /** The snapshot at the cursor. A run that has only just started has none. */
  get snapshot() {
    return this.run.snapshots[this.#state.at];
  }

  /** Where the cursor is, or where it will be once that snapshot has loaded. */
  get destination() {
    return this.#state.awaited ?? this.#state.at;
  }

  get isLoading() {
    return this.#loadsUnderWay > 0;
  }

  get canEdit() {
    return Boolean(this.host.act) && !this.run.head.viewOnly;
  }

  // Loading

  /** Opens a run that the user chose.
   * @param {string} runId @param {number | null} at */
  open(runId, at) {
    this.takeControl();
    return this.showRun(runId, at);
  }

  /** Tells the page that the user has taken control of the cursor, which turns off "Follow newest". */
  takeControl() {
    this.element.dispatchEvent(new Event("userTookControl"));
  }

  /** Loads a run and shows one of its snapshots.
   * @param {string} runId @param {number | null} at null follows the end */
  async showRun(runId, at) {
    const isSameRun = this.run?.head.id === runId;
    const isFirst = !this.run;
    const loader = isSameRun ? this.#loader : new Loader(this.host, runId);
    const place = await this.#load(loader, at, (run) => indexNamed(run, at) ?? this.#end(run));
    if (place === null) return;
    const { last } = this.run;
    const isFollowing = indexNamed(this.run, at) === null;
    const isMissing = isFollowing && at !== null && last >= 0;
    const notice = isMissing
      ? `This run has no snapshot ${at}. Its snapshots are 0 to ${last}, and the last one is shown.`
      : "";
    this.screen.timeline.playback.pause();
    this.dispatch({
      type: "runOpened",
      at: place,
      namespaces: this.run.namespacesAround(place),
      isFollowing,
      isSameRun,
      notice,
    });
    this.writeAddress();
    if (!isFirst) this.host.notify?.("moved");
    this.#afterLoad(true);
  }

  /** Refreshes the run after a notification. A running run is skipped, because it is being polled already. */
  catchUp() {
    if (this.run.running) return;
    if (this.destination === this.run.last) this.dispatch({ type: "endFollowed" });
    this.sync();
  }

  /** Fetches what was added to the run, and shows it. */
  async sync() {
    const [wasRunning, before] = [this.run.running, this.run.progress];
    const end = await this.#load(this.#loader, null, (run) => this.#end(run));
    if (end === null) return;
    const after = this.run.progress;
    const hasGrown = after.own !== before.own;
    // A redraw under the pointer can swallow a click, so a poll that finds nothing new draws nothing.
    if (hasGrown) this.dispatch({ type: "runGrew", at: end, namespaces: this.run.namespacesAround(end) });
    else if (after.branches !== before.branches) this.screen.header.build();
    if (!wasRunning && !hasGrown) return;
    if (!this.run.running) {
      this.writeAddress();
      this.host.notify?.("moved");
    }
    this.#afterLoad(!wasRunning);
  }

  /** Updates a run, fetches the snapshot that `choose` picks and returns its index. Returns null if this fails or a
   * newer load has started.
   * @param {Loader} loader @param {number | null} near @param {(run: RunData) => number} choose */
  async #load(loader, near, choose) {
    const turn = ++this.#turn;
    clearTimeout(this.#pollTimer);
    this.#loadsUnderWay++;
    try {
      await loader.update(near);
      const place = choose(loader.run);
      await loader.fetch(() => [place]);
      if (turn !== this.#turn) return null;
      this.#loader = loader;
      return place;
    } catch (error) {
      if (this.run) this.showNotice(errorText(error));
      else this.screen.showOnly(errorText(error));
      return null;
    } finally {
      this.#loadsUnderWay--;
    }
  }

  /** Polls a running run, and fetches the analysis of the whole run, which would delay the first paint.
   * @param {boolean} opened */
  async #afterLoad(opened) {
    const { run, host } = this;
    const { id } = run.head;
    if (run.running) this.#pollTimer = setTimeout(() => this.sync(), POLL_MS);
    if (run.running && !opened) return;
    /** @param {() => Promise<Partial<RunData["analysis"]>>} fetch */
    const take = async (fetch) => {
      try {
        if (run.addAnalysis(await fetch()) && run === this.run) this.screen.refresh();
      } catch (error) {
        if (run === this.run) this.showNotice(errorText(error));
      }
    };
    for (const name of PARTS) take(async () => ({ [name]: await host.part(id, name) }));
    take(async () => ({
      ...(run.running ? { findings: [], undecided: [] } : await this.screen.header.waitFor(host.findings(id))),
      outcomes: run.ancestry.length > 1 ? ((await host.outcomes?.(id)) ?? null) : null,
    }));
  }

  /** The snapshot to show when none is named: where the run failed, or else its end.
   * @param {RunData} run */
  #end(run) {
    const outermost = run.namespaces.get("")?.at(-1) ?? -1;
    return run.failedAt ?? (run.running && this.#state.open !== "all" ? outermost : run.last);
  }

  /** Asks the host to do something. If that fails, shows the error and returns null.
   * @param {string} action @param {object} body @param {string} runId */
  async request(action, body, runId = this.run.head.id) {
    this.takeControl();
    this.dispatch({ type: "requestSent" });
    try {
      return await this.host.act?.(runId, action, body);
    } catch (error) {
      this.showNotice(errorText(error));
      return null;
    } finally {
      this.dispatch({ type: "requestAnswered" });
    }
  }

  /** Continues the run from the cursor, and returns whether the request was accepted.
   * @param {object} body */
  async continueRun(body) {
    const done = await this.request("continue", { at: this.#state.at, ...this.reuse.now(), ...body });
    if (done) await this.open(done.run, null);
    return Boolean(done);
  }

  // The cursor

  /** Pauses playback and moves the cursor.
   * @param {number} at */
  go(at) {
    this.screen.timeline.playback.pause();
    this.show(at);
  }

  /** Moves the cursor, loading the snapshot first if needed.
   * @param {number} at */
  show(at) {
    if (!this.run.outline[at]) return;
    this.takeControl();
    if (this.run.notLoaded([at]).length) return void this.#showOnceLoaded(at);
    const isAtEnd = at === this.screen.timeline.stops.at(-1);
    this.dispatch({ type: "moved", at, namespaces: this.run.namespacesAround(at), isAtEnd });
  }

  /** Moves the slider's thumb at once. The panels keep the old snapshot until the new one has loaded.
   * @param {number} at */
  async #showOnceLoaded(at) {
    const loader = this.#loader;
    const isWanted = () => this.#state.awaited === at && this.#loader === loader;
    this.dispatch({ type: "snapshotAwaited", at });
    try {
      await loader.fetch(() => (isWanted() ? [at] : []));
      this.screen.drawMarks();
      if (isWanted()) this.show(at);
    } catch (error) {
      if (!isWanted()) return;
      this.screen.timeline.playback.pause();
      this.dispatch({ type: "snapshotNotLoaded", notice: `Snapshot ${at} could not be loaded. ${errorText(error)}` });
    }
  }

  /** @param {number} at the parent graph's snapshot to go to */
  leaveSubgraph(at) {
    const { open } = this.#state;
    const namespace = this.snapshot.task;
    if (open !== "all")
      this.dispatch({ type: "subgraphsOpened", open: new Set([...open].filter((item) => item !== namespace)) });
    this.show(at);
  }

  /** @param {import("../header/search.js").Marked | null} marked */
  mark(marked) {
    this.dispatch({ type: "marked", marked });
  }

  /** @param {string} name */
  markField(name) {
    this.mark(fieldChanges(name));
  }

  /** @param {string} id */
  markMessage(id) {
    this.mark(messageChanges(this.run.table, id));
  }

  /** @param {number} direction */
  nextHit(direction) {
    const hits = this.#state.marked?.hits ?? [];
    const hit =
      direction > 0
        ? (hits.find((at) => at > this.destination) ?? hits[0])
        : (hits.findLast((at) => at < this.destination) ?? hits.at(-1));
    if (hit !== undefined) this.go(hit);
  }

  /** Keeps the cursor where it is, for a dialog or search that acts on this snapshot. */
  hold() {
    this.takeControl();
    this.dispatch({ type: "cursorHeld" });
    this.screen.timeline.playback.pause();
  }

  /** Moves the cursor to a model call's snapshot, and shows its request.
   * @param {import("../request/data.js").CallAddress} address */
  async openModelCall({ at, call }) {
    const loader = this.#loader;
    this.hold();
    try {
      await loader.fetch(() => [at]);
    } catch (error) {
      return this.showNotice(errorText(error));
    }
    if (loader === this.#loader && this.run.snapshots[at])
      this.dispatch({ type: "modelCallOpened", at, call, namespaces: this.run.namespacesAround(at) });
  }

  /** Opens the model call of a "Try this" step, and sets its experiment up. One that is free starts at once.
   * @param {string} runId @param {import("../types.js").GuidedSetup} setup @param {boolean} isFree */
  async guide(runId, setup, isFree) {
    await this.showRun(runId, setup.at);
    this.screen.request.guided = { setup, isFree };
    await this.openModelCall(setup);
  }

  /** @param {import("../editor/forms.js").Intent} intent */
  async edit(intent) {
    this.hold();
    const { snapshot } = this;
    const missing = this.run.table.heldBackIn(Object.values(snapshot.state));
    if (missing.length && !((await this.load(Object.values(snapshot.state))) && snapshot === this.snapshot)) return;
    const isRepeatedClick = missing.length > 0 && this.element.querySelector("dialog[open]");
    if (!isRepeatedClick) await openEditor(this, intent);
  }

  /** Waits until these values can be read whole. If they cannot be fetched, shows why and returns false.
   * @param {string[]} refs */
  async load(refs) {
    this.element.classList.add("fetching");
    try {
      await this.run.table.load(refs);
      return true;
    } catch (error) {
      this.showNotice(errorText(error));
      return false;
    } finally {
      this.element.classList.remove("fetching");
    }
  }

  /** @param {string} notice */
  showNotice(notice) {
    this.dispatch({ type: "noticeShown", notice });
  }

  writeAddress() {
    clearTimeout(this.#addressTimer);
    this.#addressTimer = 0;
    const { at } = this.#state;
    // A notebook's frame has no address to rewrite.
    if (at < 0 || this.listening.signal.aborted || location.protocol === "about:") return;
    const address = this.host.address(this.run.head.id, at) + (this.host.addressEnding?.() ?? "");
    history.replaceState(history.state, "", address);
  }
}

/** The index that `at` means, where a negative number counts from the end. Null if the run has no such snapshot.
 * @param {RunData} run @param {number | null} at */
function indexNamed({ last }, at) {
  if (at === null || at > last || at < -last - 1) return null;
  return at < 0 ? last + 1 + at : at;
}

/** Adds the player's keyboard shortcuts to the page.
 * @param {Player} player */
function addPlayerShortcuts(player) {
  const { screen } = player;
  const closeRequest = () => player.dispatch({ type: "modelCallClosed" });
  addShortcuts(player.listening.signal, (target) => {
    if (!player.run?.outline.length) return {};
    return {
      ...screen.timeline.playback.keys(target),
      Escape: player.state.modelCall ? closeRequest : screen.isPresenting ? () => screen.present(false) : undefined,
      "/": () => screen.header.search.focus(),
      f: () => screen.present(!screen.isPresenting),
    };
  });
}
