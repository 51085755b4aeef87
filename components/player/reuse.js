// Which recorded answers going on will reuse. The footer, the editor and "Re-invoke with…" all show and use this.
import { h, link } from "./dom.js";

/** @typedef {import("./types.js").ReplayMode} ReplayMode */
/** @typedef {import("./types.js").Reusing} Reusing */

const NAMES = { "": "no recorded answers", tools: "tool results", models: "model replies", all: "results and replies" };
const STILL_HAPPENS = "The code of the nodes still runs, and can write files.";

/** @param {Reusing} reusing */
const reusesTools = ({ replay }) => replay === "tools" || replay === "all";

/** @param {Reusing} reusing */
const reusesModels = ({ replay }) => replay === "models" || replay === "all";

/** Whether the call that missed would be kept from the real thing.
 * @param {Reusing} reusing @param {import("./types.js").SentMiss} miss */
export function holdsBack(reusing, { kind, name }) {
  return kind === "model" ? reusesModels(reusing) : reusesTools(reusing) && !reusing.live.includes(name);
}

/** @param {Reusing} reusing */
function promiseOf(reusing) {
  if (!reusesTools(reusing)) return "Models get recorded replies, and a new call asks first. Tools will be called.";
  return `${reusesModels(reusing) ? "Tools, HTTP requests and models get recorded answers" : "Tools and HTTP requests get recorded results"}, and a new call asks first.`;
}

/** For a dialog of the page's, which has no controls for this.
 * @param {Reusing} reusing */
export function reuseText(reusing) {
  if (!reusing.replay) return "The graph's real tools are called again.";
  const real = reusesTools(reusing) && reusing.live.length > 0 && `Always real: ${reusing.live.join(", ")}.`;
  return [promiseOf(reusing), real, STILL_HAPPENS].filter(Boolean).join(" ");
}

export class Reuse {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
  }

  /** What the person picked for the run as it stands, if anything. */
  get choice() {
    const { id, stamp } = this.player.reel.head;
    const choice = this.player.state.reuse[id];
    return choice?.stamp === stamp ? choice : undefined;
  }

  /** @param {ReplayMode | null} replay */
  choose(replay) {
    const { id, stamp } = this.player.reel.head;
    this.player.dispatch({ type: "reuseChosen", run: id, stamp, replay });
  }

  /** @param {string[]} tools */
  setLive(tools) {
    this.player.dispatch({ type: "liveToolsChosen", graph: this.player.reel.head.graph, tools });
  }

  /** What the person picked, or else the default of statereel/model/going_back.py.
   * @param {boolean} branches going on leaves the run before its end @returns {Reusing} */
  now(branches = this.player.state.at !== this.player.reel.last) {
    const { reel } = this.player;
    const { liveTools, demoRun } = this.player.state;
    const always = Object.hasOwn(liveTools, reel.head.graph) ? liveTools[reel.head.graph] : null;
    const isHarmless = reel.head.branches.some(({ id }) => id === demoRun);
    const usual = reel.head.reuse[isHarmless ? "harmless" : branches ? "goingBack" : "atEnd"];
    return { replay: this.choice ? this.choice.replay : usual.replay, live: always ?? usual.live };
  }

  /** @param {Reusing} reusing @param {() => void} [changed] */
  picker({ replay }, changed) {
    const select = h(
      "select",
      { "aria-label": "Reuse recorded answers" },
      Object.entries(NAMES).map(([value, name]) => h("option", { value, selected: value === (replay ?? "") }, name)),
    );
    select.addEventListener("change", () => {
      this.player.steer();
      this.choose(/** @type {ReplayMode} */ (select.value) || null);
      changed?.();
    });
    const title = "Give calls their recorded answers instead of making them again";
    return h("label", { class: "reuse", title }, "Reuse", select);
  }

  /** What is reused and what is not; nothing where nothing is.
   * @param {Reusing} reusing @param {() => void} [changed] */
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
      `${promiseOf(reusing)} `,
      reusesTools(reusing) && reusing.live.map(real),
      STILL_HAPPENS,
    );
  }
}
