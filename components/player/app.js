// The player inside the Streamlit app. It talks to the routes in components/api.py.
import { DIALOGS } from "./news.js";
import { Player } from "./player.js";
import { Refusal } from "./refusal.js";

/**
 * @typedef {{run: string, at: number | null, jump: number, settings: object,
 *   using: import("./host.js").Setting[], demoRun: string | null, answered: string | null}} PlayerData
 */
/**
 * @template [Data=PlayerData]
 * @typedef {object} Component what st.components.v2 passes, again on each rerun
 * @property {Data} data
 * @property {HTMLElement} parentElement
 * @property {(name: string, value: any) => void} setTriggerValue
 * @property {(name: string, value: any) => void} setStateValue
 */

/** @type {WeakMap<HTMLElement, {player: Player, sidebar: Sidebar}>} */
const mounted = new WeakMap();

/** @type {{player: Player | null, opened: Set<string>}} the player, and the runs that it has asked for */
export const onPage = { player: null, opened: new Set() };

export const isFollowing = () => new URLSearchParams(location.search).get("follow") === "1";

const GOING_ON = ["preview", "edit", "continue"];
const NO_ANSWER =
  "The app does not answer. Start statereel again and reload this page; every recorded snapshot is kept.";
const ANSWER_MS = 20_000;

/** Streamlit takes in what was typed only after a box is left, so the settings in hand may be older than the screen. */
class Sidebar {
  /** @param {Component} component */
  constructor(component) {
    this.component = component;
    this.touched = false;
    this.question = "";
    this.answered = () => {};
    this.answer = Promise.resolve();
  }

  touch() {
    this.touched = true;
  }

  /** @param {Component} component */
  update(component) {
    this.component = component;
    if (component.data.answered === this.question) this.answered();
  }

  /** @param {() => void} announce tells the page which run is on screen */
  async settings(announce) {
    if (this.touched) {
      this.touched = false;
      announce();
      this.answer = this.answer.catch(() => {}).then(() => this.ask());
    }
    await this.answer;
    return this.component.data.settings;
  }

  /** @returns {Promise<void>} */
  ask() {
    this.question = Math.random().toString(36);
    // After the box that was just left has sent its text.
    setTimeout(() => this.component.setStateValue("asked", this.question));
    return new Promise((resolve, reject) => {
      const silent = () => {
        this.touch();
        reject(new Error(NO_ANSWER));
      };
      const timer = setTimeout(silent, ANSWER_MS);
      this.answered = () => (clearTimeout(timer), resolve());
    });
  }
}

/** @param {string} path @param {object} [body] */
async function call(path, body) {
  const options = body
    ? { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }
    : {};
  const response = await fetch(`/reel/runs/${path}`, options).catch(() => null);
  if (!response) throw new Error(NO_ANSWER);
  if (response.status === 403) throw new Error(await response.text());
  const data = await response
    .json()
    .catch(() => ({ error: `The app answered with status ${response.status}. Reload this page.` }));
  // The run has been deleted. If it is the one on screen, the page offers others in its place.
  if (response.status === 410 && path.split(/[/?]/)[0] === onPage.player?.reel?.head.id)
    onPage.player.host.tell?.("moved");
  if (!response.ok) throw response.status === 400 ? new Refusal(data.error) : new Error(data.error);
  return data;
}

/** @param {Component} component */
export default function mount(component) {
  const { data, parentElement } = component;
  const known = mounted.get(parentElement);
  if (known) {
    const before = known.sidebar.component.data;
    const jumped = data.jump !== before.jump;
    const wentBack =
      data.run !== known.player.reel?.head.id &&
      data.run !== before.run &&
      data.run === new URLSearchParams(location.search).get("run");
    known.sidebar.update(component);
    known.player.dispatch({ type: "settingsGiven", using: data.using, demoRun: data.demoRun });
    if (jumped || wentBack) known.player.arrive(data.run, data.at);
    // The graph picker would otherwise keep the arrow keys.
    if (jumped && document.activeElement?.matches("[role=combobox]"))
      known.player.screen.timeline.transport.slider.focus();
    return;
  }
  const sidebar = new Sidebar(component);
  const player = new Player({
    load: (run, { since, stamp, receipt }, at) => {
      onPage.opened.add(run);
      return call(`${run}?${new URLSearchParams({ since: String(since), stamp, receipt, at: String(at ?? -1) })}`);
    },
    snapshots: (run, indexes, receipt) => call(`${run}/snapshots`, { indexes, receipt }),
    findings: (run) => call(`${run}/findings`),
    part: (run, name) => call(`${run}/${String(name)}`),
    address: (run, at) => `?run=${run}&at=${at}`,
    addressEnding: () => (isFollowing() ? "&follow=1" : ""),
    outcomes: (run) => call(`${run}/outcome`),
    act: async (run, action, body) => {
      const settings = GOING_ON.includes(action) ? await freshSettings(run) : null;
      return call(`${run}/${action}`, { ...body, settings });
    },
    tell: (name, details) => {
      if (name === "moved") sidebar.touch();
      // A rerun would close the page's dialog. The next use of a control outside the player announces the move.
      if (name === "moved" && document.querySelector(DIALOGS)?.closest(".reel") === null) return;
      announce(name === "moved");
      // After Streamlit has taken in the address.
      if (name !== "moved") setTimeout(() => sidebar.component.setTriggerValue("event", { name, ...details }));
    },
  });
  /** @param {string} run */
  const freshSettings = async (run) => {
    // An app that is down is better found by one request than by waiting for its page.
    if (sidebar.touched) await call(`${run}/alive`);
    return sidebar.settings(() => announce(false));
  };
  let announced = location.search;
  /** Pages read the cursor from the address, which Streamlit reads again only after a move through history.
   * @param {boolean} always */
  const announce = (always) => {
    player.writeAddress();
    if (always || location.search !== announced) dispatchEvent(new PopStateEvent("popstate"));
    announced = location.search;
  };
  mounted.set(parentElement, { player, sidebar });
  onPage.player = player;
  player.dispatch({ type: "settingsGiven", using: data.using, demoRun: data.demoRun });
  parentElement.append(player.element);
  // Not while scrubbing, since each announcement reruns the page, but before any other control is used.
  const leave = (/** @type {Event} */ event) => {
    const target = /** @type {Element} */ (event.target);
    if (player.element.contains(target) || target === document.body) return;
    announce(false);
    sidebar.touch();
  };
  for (const name of ["pointerdown", "focusin", "focusout"])
    document.addEventListener(name, leave, { signal: player.listening.signal, capture: true });
  const watcher = new MutationObserver(() => {
    if (player.element.isConnected) return;
    watcher.disconnect();
    mounted.delete(parentElement);
    if (onPage.player === player) onPage.player = null;
    player.element.remove();
    player.close();
  });
  watcher.observe(document.body, { childList: true, subtree: true });
  player.arrive(data.run, data.at);
}
