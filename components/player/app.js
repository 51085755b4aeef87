// Mounts the player on the app's Play page, and connects it to the server's routes under /reel/runs.
import { whenRemoved } from "./core/dom.js";
import { RequestRejected } from "./core/host.js";
import { Player } from "./core/player.js";
import { DIALOGS } from "./notifications/notifications.js";

/**
 * @typedef {{run: string, at: number | null, jump: number, settings: object,
 *   using: import("./core/host.js").Setting[], demoRun: string | null, answered: string | null,
 *   guided: import("./types.js").GuidedSetup | null, isFree: boolean}} PlayerData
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

/** @type {{player: Player | null, opened: Set<string>}} the player on this page, and the runs it has loaded */
export const onPage = { player: null, opened: new Set() };

/** Whether "Follow newest" is on. The setting is kept in the URL. */
export const isFollowing = () => new URLSearchParams(location.search).get("follow") === "1";

const RUNS_THE_GRAPH = [
  "preview",
  "edit",
  "continue",
  "plan-experiment",
  "start-experiment",
  "continue-sample",
  "rerun-request",
];
const NO_ANSWER =
  "The app is not responding. Start statereel again and reload this page; every recorded snapshot is kept.";
const ANSWER_MS = 20_000;

/** Gives the sidebar's current settings. Streamlit receives typed text only after its box loses focus, so the
 * settings that were last passed to the player may be older than what is on screen. */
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

  /** Makes Streamlit rerun the page, and resolves once that rerun has passed its settings to the player.
   * @returns {Promise<void>} */
  ask() {
    this.question = Math.random().toString(36);
    // The timer lets the box that just lost focus send its text first.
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

/** Calls a route of the app and returns its JSON. It is a POST if there is a body.
 * @param {string} path @param {object} [body] */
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
  if (response.status === 410 && path.split(/[/?]/)[0] === onPage.player?.run?.head.id)
    onPage.player.host.notify?.("moved");
  if (!response.ok) throw response.status === 400 ? new RequestRejected(data.error) : new Error(data.error);
  return data;
}

/** Creates the player, or passes it new data when Streamlit reruns the page.
 * @param {Component<{text: string}>} given */
export default function mount(given) {
  /** @type {Component} */
  const component = { ...given, data: JSON.parse(given.data.text) };
  const { data, parentElement } = component;
  const known = mounted.get(parentElement);
  if (known) {
    const before = known.sidebar.component.data;
    const jumped = data.jump !== before.jump;
    const usedBackButton =
      data.run !== known.player.run?.head.id &&
      data.run !== before.run &&
      data.run === new URLSearchParams(location.search).get("run");
    known.sidebar.update(component);
    known.player.dispatch({ type: "settingsGiven", using: data.using, demoRun: data.demoRun });
    if (jumped && data.guided) known.player.guide(data.run, data.guided, data.isFree);
    else if (jumped || usedBackButton) known.player.showRun(data.run, data.at);
    // The graph picker would otherwise keep the arrow keys.
    if (jumped && document.activeElement?.matches("[role=combobox]"))
      known.player.screen.timeline.playback.slider.focus();
    return;
  }
  const sidebar = new Sidebar(component);
  const player = new Player({
    load: (run, { since, stamp, cacheToken }, at) => {
      onPage.opened.add(run);
      const query = new URLSearchParams({ since: String(since), stamp, cacheToken, at: String(at ?? -1) });
      return call(`${run}?${query}`);
    },
    snapshots: (run, indexes, cacheToken) => call(`${run}/snapshots`, { indexes, cacheToken }),
    values: (run, refs, cacheToken) => call(`${run}/values`, { refs, cacheToken }),
    findings: (run) => call(`${run}/findings`),
    part: (run, name) => call(`${run}/${String(name)}`),
    request: (run, address, cacheToken) => call(`${run}/request`, { ...address, cacheToken }),
    requestSources: (run, address) => call(`${run}/request-sources?at=${address.at}&call=${address.call}`),
    requestSizes: (run) => call(`${run}/request-sizes`),
    experiments: (run, address, awaited) =>
      call(`${run}/experiments?awaited=${awaited}${address ? `&at=${address.at}&call=${address.call}` : ""}`),
    address: (run, at) => `?run=${run}&at=${at}`,
    addressEnding: () => (isFollowing() ? "&follow=1" : ""),
    outcomes: (run) => call(`${run}/outcome`),
    act: async (run, action, body) => {
      const settings = RUNS_THE_GRAPH.includes(action) ? await freshSettings(run) : null;
      return call(`${run}/${action}`, { ...body, settings });
    },
    notify: (name, details) => {
      if (name === "moved") sidebar.touch();
      // A rerun would close the page's dialog, so Streamlit is told later, when a control outside the player is used.
      if (name === "moved" && document.querySelector(DIALOGS)?.closest(".reel") === null) return;
      announce(name === "moved");
      // The timer lets Streamlit read the new URL first.
      if (name !== "moved") setTimeout(() => sidebar.component.setTriggerValue("event", { name, ...details }));
    },
  });
  /** @param {string} run */
  const freshSettings = async (run) => {
    // If the app is down, one request fails sooner than waiting for a rerun would.
    if (sidebar.touched) await call(`${run}/alive`);
    return sidebar.settings(() => announce(false));
  };
  let announced = location.search;
  /** Tells Streamlit about the URL, which holds the cursor. Streamlit reads it again only after a popstate event.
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
  // Each announcement reruns the page, so none is made while scrubbing, only before another control is used.
  const leave = (/** @type {Event} */ event) => {
    const target = /** @type {Element} */ (event.target);
    if (player.element.contains(target) || target === document.body) return;
    announce(false);
    sidebar.touch();
  };
  for (const name of ["pointerdown", "focusin", "focusout"])
    document.addEventListener(name, leave, { signal: player.listening.signal, capture: true });
  whenRemoved(player.element, () => {
    mounted.delete(parentElement);
    if (onPage.player === player) onPage.player = null;
    player.element.remove();
    player.close();
  });
  player.showRun(data.run, data.at);
}
