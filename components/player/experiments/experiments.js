// Starts, follows and stops experiments, and holds their latest state: those on one model call, or all of a run's.
import { errorText } from "../core/format.js";

/** @typedef {import("../types.js").SentExperiment} SentExperiment */
/** @typedef {import("./setup.js").Setup} Setup */

const POLL_MS = 120;

/** @type {Map<string, string>} by call or run, the experiment that this page started and still waits for */
const awaited = new Map();

export class Experiments {
  /** @type {SentExperiment[]} oldest first */
  list = [];
  /** The reply that is arriving. */
  liveText = "";
  /** @type {{message: string, needs?: string} | null} why the last action was refused, and what it needs allowed */
  refusal = null;
  /** Whether a stopped experiment still waits for the replies that are on their way. */
  isStopping = false;
  isClosed = false;
  /** @type {Map<string, import("../types.js").SentGrouping["by"]>} by experiment, the grouping that the user chose */
  groupings = new Map();
  /** @type {object | null} the body that last started one, to start it again once something is allowed */
  lastStart = null;
  #isStarting = false;
  #timer = 0;
  #drawn = "";

  /** @param {import("../core/player.js").Player} player
   * @param {import("../request/data.js").CallAddress | null} address null for the whole run
   * @param {() => void} changed called when there is something new to draw */
  constructor(player, address, changed) {
    this.player = player;
    this.run = player.run;
    this.address = address;
    this.changed = changed;
    this.key = `${this.run.head.id} ${address?.at} ${address?.call}`;
  }

  /** The one that this page waits for, or else one that runs all the same, as after a reload. */
  get #runningId() {
    const isOwn = (/** @type {SentExperiment} */ item) => Boolean(this.address) || item.call === null;
    return awaited.get(this.key) ?? this.list.find((item) => item.status === "running" && isOwn(item))?.id;
  }

  get isBusy() {
    return this.#isStarting || Boolean(this.player.host.act && this.#runningId);
  }

  /** Whether the awaited experiment is not running yet, because its graph is still being loaded. */
  get isLoading() {
    const id = this.#runningId;
    return this.isBusy && !this.list.some((item) => item.id === id);
  }

  /** Asks the host to do something with this call. If that is refused, keeps the reason and returns null.
   * @param {string} action @param {object} body */
  async act(action, body) {
    [this.refusal, this.#isStarting] = [null, true];
    this.#announce();
    try {
      return await this.player.host.act?.(this.run.head.id, action, { ...this.address, ...body });
    } catch (error) {
      this.refusal = { message: errorText(error) };
      return null;
    } finally {
      this.#isStarting = false;
      setTimeout(() => this.#announce());
    }
  }

  /** Starts an experiment, and follows it to its end.
   * @param {object} body */
  async start(body) {
    this.lastStart = body;
    const started = await this.act("start-experiment", body);
    if (started) awaited.set(this.key, started.id);
    await this.update();
  }

  async stop() {
    const id = this.#runningId;
    if (!id) return;
    const isAtOnce = this.list.find((item) => item.id === id)?.kind === "try";
    if (await this.act("stop-experiment", { id, isAtOnce })) awaited.set(this.key, id);
    await this.update();
  }

  /** Opens a new branch in which the graph got this sample.
   * @param {string} id @param {number} sample */
  async continueFrom(id, sample) {
    const started = await this.act("continue-sample", { id, sample, ...this.player.reuse.now(true) });
    if (started) await this.player.open(started.run, null);
  }

  /** Fetches the experiments, and keeps doing so while one is running. */
  async update() {
    const [id, began] = [awaited.get(this.key) ?? "", performance.now()];
    try {
      const payload = await this.player.host.experiments(this.run.head.id, this.address, id);
      if (this.isClosed || id !== (awaited.get(this.key) ?? "")) return;
      this.run.table.add(payload.nodes);
      [this.list, this.liveText] = [payload.experiments, payload.liveText ?? ""];
      this.isStopping = Boolean(payload.isStopping);
      if (id && !payload.isBusy) [this.refusal] = [payload.refusal ?? null, awaited.delete(this.key)];
    } catch (error) {
      this.refusal = id || this.address ? { message: errorText(error) } : null;
      awaited.delete(this.key);
      return this.#announce();
    }
    this.#announce();
    clearTimeout(this.#timer);
    const isRunning = this.player.host.act && this.list.some(({ status }) => status === "running");
    // A large experiment takes long to send, and asking for it must not slow it down.
    if ((this.isBusy || isRunning) && !this.player.listening.signal.aborted)
      this.#timer = setTimeout(() => this.update(), Math.max(POLL_MS, Math.min(2000, 3 * (performance.now() - began))));
  }

  /** A redraw under the pointer can swallow a click, so a poll that finds nothing new draws nothing. */
  #announce() {
    const now = JSON.stringify([this.list, this.liveText, this.refusal, this.isBusy, this.isStopping]);
    if (now !== this.#drawn && !this.isClosed) this.changed();
    this.#drawn = now;
  }
}
