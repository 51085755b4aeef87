// Draws a named lane under the timeline for each subagent, if some subagents ran in parallel.
import { button, fill, h } from "../core/dom.js";
import { plural } from "../core/format.js";

/** @typedef {import("../outline/step-tree.js").Span} Span */

const MOST_BARS = 300;
const LEAST_TEXT_PX = 48;
const BY_NAME = new Intl.Collator("en", { numeric: true });

/** Assigns subgraph calls to lanes. Calls with the same name share a lane, unless they ran at the same time.
 * @param {Span[]} calls */
function inLanes(calls) {
  /** @type {Span[][]} */
  const lanes = [];
  for (const call of calls.toSorted((one, other) => one.from - other.from || BY_NAME.compare(one.name, other.name))) {
    const free = lanes.find((lane) => {
      const earlier = lane[lane.length - 1];
      return earlier.name === call.name && earlier.last < call.first && earlier.from !== call.from;
    });
    if (free) free.push(call);
    else lanes.push([call]);
  }
  return lanes;
}

/** The lanes, with a bar for each subgraph call. A click on a bar goes to that call's first snapshot. */
export class Lanes {
  /** @type {Map<Span | undefined, HTMLElement>} */
  #bars = new Map();
  /** @type {HTMLElement | undefined} the bar of the subagent that the cursor is in */
  #current = undefined;

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.element = h("div", {
      class: "lanes",
      role: "toolbar",
      "aria-label": "Subagents",
      "aria-orientation": "vertical",
      hidden: true,
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#press(event),
    });
  }

  /** @param {import("../outline/step-tree.js").StepTree} stepTree @param {import("./timeline.js").Rail} rail @param {HTMLElement} slider */
  build(stepTree, { width, share }, slider) {
    const { calls } = stepTree;
    this.#bars.clear();
    this.#current = undefined;
    this.element.hidden = new Set(calls.map((call) => call.from)).size === calls.length;
    if (this.element.hidden) return fill(this.element);
    const start = slider.getBoundingClientRect().left - this.element.getBoundingClientRect().left;
    this.element.style.setProperty("--start", `${start}px`);
    const bar = (/** @type {Span} */ call) => {
      const title = [call.name, stepTree.prompt(call), `from snapshot ${call.first}`].filter(Boolean).join(", ");
      const length = (share(call.last) - share(call.first)) * width;
      const element = button(length >= LEAST_TEXT_PX && stepTree.prompt(call), () => this.player.go(call.first), {
        class: "bar",
        title,
        "aria-label": `Enter ${title}`,
        tabindex: this.#bars.size ? -1 : 0,
        style: { left: `${start + share(call.first) * width}px`, width: `${length}px` },
      });
      this.#bars.set(call, element);
      return element;
    };
    fill(
      this.element,
      inLanes(calls.slice(0, MOST_BARS)).map((lane) =>
        h("div", "lane", h("span", "line", lane[0].name), lane.map(bar)),
      ),
      calls.length > MOST_BARS &&
        h("div", "muted", `The outline has ${plural(calls.length - MOST_BARS, "more call")}.`),
    );
    this.draw(stepTree.spanAt(this.player.state.at));
  }

  /** @param {Span | undefined} span the one that the cursor is in */
  draw(span) {
    const bar = this.#bars.get(span);
    if (bar === this.#current) return;
    this.#current?.removeAttribute("aria-current");
    this.#current = bar;
    bar?.setAttribute("aria-current", "true");
    const lane = bar?.parentElement;
    if (lane) requestAnimationFrame(() => this.#reveal(lane));
  }

  /** Scrolls a lane into view. `scrollIntoView` would also scroll a notebook around the player.
   * @param {HTMLElement} lane */
  #reveal({ offsetTop, offsetHeight, isConnected }) {
    const { element } = this;
    const lowest = offsetTop + offsetHeight - element.clientHeight;
    if (isConnected) element.scrollTop = Math.min(offsetTop, Math.max(lowest, element.scrollTop));
  }

  /** Moves between bars with the arrow keys, so that all lanes together are a single Tab stop.
   * @param {KeyboardEvent} event */
  #press(event) {
    const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    const bars = [...this.#bars.values()];
    bars[bars.indexOf(/** @type {HTMLElement} */ (event.target)) + by]?.focus();
  }
}
