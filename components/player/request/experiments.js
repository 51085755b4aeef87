// Starts, follows and stops the experiments on one model call, and holds their latest state.
import { errorText } from "../core/format.js";

/** @typedef {import("../types.js").SentExperiment} SentExperiment */

const POLL_MS = 120;

/** @type {Map<string, string>} by call, the experiment that this page started and still waits for */
const awaited = new Map();

export class Experiments {
  /** @type {SentExperiment[]} oldest first */
  list = [];
  /** The reply that is arriving. */
  liveText = "";
  /** @type {{message: string, needs?: string} | null} why the last action was refused, and what it needs allowed */
  refusal = null;
  isClosed = false;
  #isStarting = false;
  #timer = 0;
  #drawn = "";

  /** @param {import("../core/player.js").Player} player @param {import("./data.js").CallAddress} address
   * @param {() => void} changed called when there is something new to draw */
  constructor(player, address, changed) {
    this.player = player;
    this.run = player.run;
    this.address = address;
    this.changed = changed;
    this.key = `${this.run.head.id} ${address.at} ${address.call}`;
  }

  /** Whether this page is waiting for an experiment that it started. */
  get isBusy() {
    return this.#isStarting || awaited.has(this.key);
  }

  /** Whether that experiment has not been stored yet, because its graph is still being loaded. */
  get isLoading() {
    return this.isBusy && !this.list.some(({ id }) => id === awaited.get(this.key));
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
   * @param {string} action @param {object} body */
  async start(action, body) {
    const started = await this.act(action, body);
    if (started) awaited.set(this.key, started.id);
    await this.update();
  }

  async stop() {
    const id = awaited.get(this.key);
    if (id) await this.act("stop-experiment", { id });
    await this.update();
  }

  /** Fetches the experiments, and keeps doing so while one is running. */
  async update() {
    const id = awaited.get(this.key) ?? "";
    try {
      const payload = await this.player.host.experiments(this.run.head.id, this.address, id);
      if (this.isClosed || id !== (awaited.get(this.key) ?? "")) return;
      this.run.table.add(payload.nodes);
      [this.list, this.liveText] = [payload.experiments, payload.liveText ?? ""];
      if (id && !payload.isBusy) [this.refusal] = [payload.refusal ?? null, awaited.delete(this.key)];
    } catch (error) {
      this.refusal = { message: errorText(error) };
      awaited.delete(this.key);
      return this.#announce();
    }
    this.#announce();
    clearTimeout(this.#timer);
    const isRunning = this.player.host.act && this.list.some(({ status }) => status === "running");
    if ((this.isBusy || isRunning) && !this.player.listening.signal.aborted)
      this.#timer = setTimeout(() => this.update(), POLL_MS);
  }

  /** A redraw under the pointer can swallow a click, so a poll that finds nothing new draws nothing. */
  #announce() {
    const now = JSON.stringify([this.list, this.liveText, this.refusal, this.isBusy]);
    if (now !== this.#drawn && !this.isClosed) this.changed();
    this.#drawn = now;
  }
}
