// The Reuse setting: which recorded answers are reused when a run continues. The footer, the editor and "Re-invoke
// with…" all show and use it.
import { h, link } from "../core/dom.js";

/** @typedef {import("../types.js").ReplayMode} ReplayMode */
/** @typedef {import("../types.js").ReuseSetting} ReuseSetting */

const NAMES = { "": "no recorded answers", tools: "tool results", models: "model replies", all: "results and replies" };
const STILL_HAPPENS = "The code of the nodes still runs, and can write files.";

/** @param {ReuseSetting} reusing */
const reusesTools = ({ replay }) => replay === "tools" || replay === "all";

/** @param {ReuseSetting} reusing */
const reusesModels = ({ replay }) => replay === "models" || replay === "all";

/** Whether this setting would still stop the call that missed from being made for real.
 * @param {ReuseSetting} reusing @param {import("../types.js").SentMiss} miss */
export function blocksCall(reusing, { kind, name }) {
  return kind === "model" ? reusesModels(reusing) : reusesTools(reusing) && !reusing.live.includes(name);
}

/** @param {ReuseSetting} reusing */
function describeReuse(reusing) {
  if (!reusesTools(reusing))
    return "Models get recorded replies, and you are asked before any new call. Tools will be called.";
  return `${reusesModels(reusing) ? "Tools, HTTP requests and models get recorded answers" : "Tools and HTTP requests get recorded results"}, and you are asked before any new call.`;
}

/** The setting in sentences, for a Streamlit dialog that has no control for it.
 * @param {ReuseSetting} reusing */
export function reuseText(reusing) {
  if (!reusing.replay) return "The graph's real tools are called again.";
  const real = reusesTools(reusing) && reusing.live.length > 0 && `Always real: ${reusing.live.join(", ")}.`;
  return [describeReuse(reusing), real, STILL_HAPPENS].filter(Boolean).join(" ");
}

/** Reads and changes the setting, and draws its picker and its explanation. */
export class Reuse {
  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
  }

  /** What the user picked, if they did so since the run last changed. */
  get choice() {
    const { id, stamp } = this.player.run.head;
    const choice = this.player.state.reuse[id];
    return choice?.stamp === stamp ? choice : undefined;
  }

  /** @param {ReplayMode | null} replay */
  choose(replay) {
    const { id, stamp } = this.player.run.head;
    this.player.dispatch({ type: "reuseChosen", run: id, stamp, replay });
  }

  /** @param {string[]} tools */
  setLive(tools) {
    this.player.dispatch({ type: "liveToolsChosen", graph: this.player.run.head.graph, tools });
  }

  /** The setting in effect: what the user picked, or else the default that the server sent.
   * @param {boolean} branches whether continuing would start a branch @returns {ReuseSetting} */
  now(branches = this.player.state.at !== this.player.run.last) {
    const { run } = this.player;
    const { liveTools, demoRun } = this.player.state;
    const always = Object.hasOwn(liveTools, run.head.graph) ? liveTools[run.head.graph] : null;
    const isHarmless = run.head.branches.some(({ id }) => id === demoRun);
    const usual = run.head.reuse[isHarmless ? "harmless" : branches ? "fromEarlier" : "atEnd"];
    return { replay: this.choice ? this.choice.replay : usual.replay, live: always ?? usual.live };
  }

  /** @param {ReuseSetting} reusing @param {() => void} [changed] */
  picker({ replay }, changed) {
    const select = h(
      "select",
      { "aria-label": "Reuse recorded answers" },
      Object.entries(NAMES).map(([value, name]) => h("option", { value, selected: value === (replay ?? "") }, name)),
    );
    select.addEventListener("change", () => {
      this.player.takeControl();
      this.choose(/** @type {ReplayMode} */ (select.value) || null);
      changed?.();
    });
    const title = "Give calls their recorded answers instead of making them again";
    return h("label", { class: "reuse", title }, "Reuse", select);
  }

  /** Explains what is reused. Null if nothing is.
   * @param {ReuseSetting} reusing @param {() => void} [changed] */
  note(reusing, changed) {
    if (!reusing.replay) return null;
    const real = (/** @type {string} */ tool) => {
      const undo = () => {
        this.setLive(reusing.live.filter((other) => other !== tool));
        changed?.();
      };
      const control = link("undo", undo, { "aria-label": `Stop always calling ${tool}` });
      return h("span", {}, h("span", "flag", `${tool} is always real`), " (", control, "). ");
    };
    return h(
      "div",
      { class: "muted hint", "data-reusing": reusing.replay },
      `${describeReuse(reusing)} `,
      reusesTools(reusing) && reusing.live.map(real),
      STILL_HAPPENS,
    );
  }
}
