// The player inside the Streamlit app. It talks to the routes in components/api.py.
import { Player } from "./player.js";

/**
 * @typedef {object} Component what st.components.v2 passes, again on each rerun
 * @property {{run: string, at: number | null, jump: number, settings: object}} data
 * @property {HTMLElement} parentElement
 * @property {(name: string, value: any) => void} setTriggerValue
 */

/** @type {WeakMap<HTMLElement, {player: Player, component: Component}>} */
const mounted = new WeakMap();

/** @param {string} path @param {object} [body] */
async function call(path, body) {
  const options = body
    ? { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }
    : {};
  const response = await fetch(`/reel/runs/${path}`, options).catch(() => null);
  if (!response)
    throw new Error(
      "The app does not answer. Start statereel again and reload this page; every recorded snapshot is kept.",
    );
  const data = await response
    .json()
    .catch(() => ({ error: `The app answered with status ${response.status}. Reload this page.` }));
  if (!response.ok) throw new Error(data.error);
  return data;
}

/** @param {Component} component */
export default function mount(component) {
  const { data, parentElement } = component;
  const known = mounted.get(parentElement);
  if (known) {
    const jumped = data.jump !== known.component.data.jump;
    const wentBack =
      data.run !== known.player.reel?.head.id &&
      data.run !== known.component.data.run &&
      data.run === new URLSearchParams(location.search).get("run");
    known.component = component;
    if (jumped || wentBack) known.player.open(data.run, data.at);
    // The graph picker would otherwise keep the arrow keys.
    if (jumped && document.activeElement?.matches("[role=combobox]")) known.player.timeline.slider.focus();
    return;
  }
  const player = new Player({
    load: (run, since) => call(`${run}?since=${since}`),
    findings: (run) => call(`${run}/findings`),
    diagrams: (run) => call(`${run}/diagrams`),
    address: (run, at) => `?run=${run}&at=${at}`,
    act: (run, action, body) => call(`${run}/${action}`, { ...body, settings: state.component.data.settings }),
    tell: (name, details) => {
      announce(name === "moved");
      // After Streamlit has taken in the address.
      if (name !== "moved") setTimeout(() => state.component.setTriggerValue("event", { name, ...details }));
    },
  });
  let announced = location.search;
  /** Pages read the cursor from the address, which Streamlit reads again only after a move through history.
   * @param {boolean} always */
  const announce = (always) => {
    player.writeAddress();
    if (always || location.search !== announced) dispatchEvent(new PopStateEvent("popstate"));
    announced = location.search;
  };
  const state = { player, component };
  mounted.set(parentElement, state);
  parentElement.append(player.element);
  // Not while scrubbing, since each announcement reruns the page, but before any other control is used.
  const leave = (/** @type {Event} */ event) =>
    player.element.contains(/** @type {Node} */ (event.target)) || announce(false);
  for (const name of ["pointerdown", "focusin"])
    document.addEventListener(name, leave, { signal: player.listening.signal, capture: true });
  const watcher = new MutationObserver(() => {
    if (player.element.isConnected) return;
    watcher.disconnect();
    mounted.delete(parentElement);
    player.element.remove();
    player.close();
  });
  watcher.observe(document.body, { childList: true, subtree: true });
  player.open(data.run, data.at);
}
