// The timeline: puts the run's snapshots on the slider, with marks and labels. A subgraph's snapshots are on it only
// while that subgraph is open.
import { button, fill, h, svg } from "../core/dom.js";
import { MOST_CLICK_STOPS } from "../core/fetching.js";
import { plural } from "../core/format.js";
import { describeSnapshot, positionOf, SEVERITY_SIGNS, subgraphPath } from "../core/run.js";
import { cutText, cutTitle, StepTree } from "../outline/step-tree.js";
import { Lanes } from "./lanes.js";
import { Playback } from "./playback.js";

/** @typedef {{width: number, share: (index: number) => number}} Rail */

const MOST_DOTS = 60;
const BUCKETS = 200;
const LEAST_LABEL_PX = 44;
const SPARSE_LABEL_PX = 100;
const LEAST_HISTORY = 4;
const CUT_LABEL_PX = 112;
const SHORT_CUT_PX = 56;
const TURN_LABEL_PX = 60;
const PROMPT_LABEL_PX = 120;
const MARGIN_PX = 46; // beyond the rail's end
const STRIDES = [1, 2, 5];

/** Decides which snapshots are stops on the slider, and draws their dots and labels. */
export class Timeline {
  /** @type {StepTree} set by the first `build`, before anything is drawn */
  stepTree = /** @type {any} */ (undefined);

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    /** @type {number[]} the indexes on the slider */
    this.stops = [];
    /** @type {number[]} the stops that a click can go to */
    this.clickStops = [];
    this.playback = new Playback({
      count: () => this.stops.length,
      position: () => this.position,
      show: (position) => player.show(this.stops[position]),
      clickStop: (share) => positionOf(this.stops, this.clickStops[Math.round(share * (this.clickStops.length - 1))]),
      isWaiting: () => player.state.awaited !== null,
      isGrowing: () => player.run.running,
    });
    this.foldButton = button("", () => this.toggleSubgraphs());
    this.quietButton = button("", () => player.dispatch({ type: "quietStepsToggled" }), {
      title: "Steps of middleware that changed nothing",
    });
    this.marks = h("div", "rail-marks");
    this.lanes = new Lanes(player);
    this.playback.slider.prepend(this.marks);
    this.playback.element.append(h("div", "folds", this.foldButton, this.quietButton));
    this.element = h("div", "tracks", this.playback.element, this.lanes.element);
    new ResizeObserver(() => this.stops.length && this.build()).observe(this.playback.slider);
  }

  /** The thumb's stop. */
  get position() {
    return positionOf(this.stops, this.player.destination);
  }

  /** The stops near the thumb.
   * @param {number} reach how many stops on each side of the thumb */
  around(reach) {
    return this.stops.slice(Math.max(0, this.position - reach), this.position + reach + 1);
  }

  /** How far along the rail a snapshot is, from 0 to 1. One that is not on it lies between its neighbours.
   * @param {number} index */
  share(index) {
    const { stops } = this;
    const stop = positionOf(stops, index);
    if (stop === 0) return 0;
    if (stop === stops.length) return 1;
    return (stop - (stops[stop] - index) / (stops[stop] - stops[stop - 1])) / (stops.length - 1);
  }

  toggleSubgraphs() {
    const { player } = this;
    const { open, at } = player.state;
    player.dispatch({ type: "subgraphsOpened", open: open === "all" ? new Set() : "all" });
    if (open === "all" && player.snapshot.task) player.show(player.run.nextInNamespace("", at));
  }

  build() {
    const { run } = this.player;
    const { open, marked } = this.player.state;
    const { points } = this.playback;
    const stepTree = (this.stepTree = new StepTree(this.player));
    this.stops = [];
    run.outline.forEach(({ task }, index) => {
      if ((!task || open === "all" || open.has(task)) && !stepTree.isFolded(index)) this.stops.push(index);
    });
    this.#drawButtons();
    const count = this.stops.length;
    // A power of two, so that the click stops already fetched stay useful as the run grows.
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2(count / MOST_CLICK_STOPS)));
    this.clickStops = this.stops.filter((_, stop) => stop % stride === 0 || stop === count - 1);
    // A mark inside a folded subgraph is shown on the step that contains it.
    const stopOf = (/** @type {number} */ index) => Math.min(count - 1, positionOf(this.stops, index));
    const worst = new Map();
    for (const severity of ["note", "warning", "error"]) {
      for (const finding of run.findings) if (finding.severity === severity) worst.set(stopOf(finding.at), severity);
    }
    for (const at of Object.keys(run.head.failures))
      if (run.head.failures[Number(at)].traceback) worst.set(stopOf(Number(at)), "error");
    const hits = new Set(marked?.hits.map(stopOf));
    const width = points.clientWidth;
    const rail = { width, share: (/** @type {number} */ index) => this.share(index) };
    const sizes = historyChart(stepTree, rail);
    // The chart labels the root graph's cuts. Any other cut of a request is marked on its dot.
    const unlabelled = [...stepTree.cuts.values()].filter(
      (cut) => cut.request && (!sizes || run.outline[cut.at]?.task),
    );
    const cuts = new Map(unlabelled.map((cut) => [stopOf(cut.at), cut]));
    const room = width / Math.max(1, count - 1);
    // If there is no room to label every step, label the turns, or else every few steps.
    const namesTurns = stepTree.isShown && room < LEAST_LABEL_PX && (stepTree.turns.length > 1 || count > MOST_DOTS);
    const labelEvery = room < LEAST_LABEL_PX ? Math.ceil(SPARSE_LABEL_PX / room) : 1;
    const isNamed = (/** @type {number} */ stop) =>
      !namesTurns && stop % labelEvery === 0 && (stepTree.isShown || labelEvery === 1);
    const nameOf = (/** @type {number} */ index) => {
      const span = stepTree.spanAt(index);
      return span?.first === index ? span.name : stepTree.label(index);
    };
    const taken = new Set();
    const standsOut = (/** @type {number} */ index, /** @type {number} */ stop) => {
      const { source, task } = run.outline[index];
      const isPlain = source === "step" || (source === "input" && task);
      return !isPlain || worst.has(stop) || hits.has(stop) || cuts.has(stop) || index in run.head.notes;
    };
    const point = (/** @type {number} */ index, /** @type {number} */ stop) => {
      if (count > MOST_DOTS && !standsOut(index, stop)) return null;
      const snapshot = run.outline[index];
      const severity = /** @type {"error" | "warning" | "note" | undefined} */ (worst.get(stop));
      const cut = cuts.get(stop);
      const kinds = [
        snapshot.source,
        snapshot.task && "inner",
        hits.has(stop) && "hit",
        index in run.head.notes && "noted",
      ]
        .filter(Boolean)
        .join(" ");
      const bucket = `${Math.round((stop / count) * BUCKETS)} ${kinds} ${severity} ${Boolean(cut)}`;
      if (count > MOST_DOTS && taken.has(bucket)) return null;
      taken.add(bucket);
      return h(
        "div",
        {
          class: `point ${kinds}`,
          "data-at": index,
          style: { left: this.playback.percent(stop) },
          title: `${index}: ${[subgraphPath(snapshot), describeSnapshot(snapshot)].filter(Boolean).join(" › ")}`,
        },
        h("i"),
        severity && h("em", severity, SEVERITY_SIGNS[severity]),
        cut && h("em", { class: "cut", title: cutTitle(cut) }, "✂"),
        isNamed(stop) && h("span", {}, nameOf(index)),
      );
    };
    points.classList.toggle("dense", stepTree.isShown && count > MOST_DOTS);
    points.style.setProperty("--room", `${Math.min(room * labelEvery - 4, 130)}px`);
    fill(points, this.stops.map(point).filter(Boolean));
    this.playback.element.classList.toggle("with-sizes", Boolean(sizes));
    fill(this.marks, sizes, namesTurns && turnLabels(stepTree, rail));
    this.lanes.build(stepTree, rail, this.playback.slider);
  }

  #drawButtons() {
    const { run, state } = this.player;
    const { quiet } = this.stepTree;
    this.foldButton.hidden = run.namespaces.size < 2;
    fill(this.foldButton, state.open === "all" ? "Fold subgraphs" : "Unfold subgraphs");
    this.quietButton.hidden = !quiet.size;
    fill(this.quietButton, `${state.showsQuietSteps ? "Hide" : "Show"} ${plural(quiet.size, "quiet step")}`);
  }

  /** @param {import("../types.js").Snapshot} snapshot */
  draw(snapshot) {
    if (this.stepTree.visitedAt(this.player.destination) !== this.stepTree.visited) this.build();
    this.lanes.draw(this.stepTree.spanAt(snapshot.index));
    const text = `Snapshot ${snapshot.index}: ${describeSnapshot(snapshot)}`;
    this.playback.draw({ now: snapshot.index, max: this.player.run.last, text });
  }
}

// The chart and labels of a long run

/** @param {string} kind @param {number} left in pixels @param {import("../core/dom.js").Child[]} content */
function label(kind, left, ...content) {
  return h("span", { class: kind || null, style: { left: `${left}px` } }, ...content);
}

/** Keeps the items that are at least `least` pixels after the previous one, each with the room up to the next.
 * @template T @param {T[]} items @param {(item: T) => number} leftOf @param {number} least @param {number} end */
function spaced(items, leftOf, least, end) {
  /** @type {{item: T, left: number}[]} */
  const kept = [];
  for (const item of items) {
    const left = leftOf(item);
    if (left - (kept.at(-1)?.left ?? -Infinity) >= least) kept.push({ item, left });
  }
  return kept.map(({ item, left }, i) => ({ item, left, room: (kept[i + 1]?.left ?? end) - left }));
}

/** The chart above a long run's timeline, which shows the number of messages and where the history was cut.
 * @param {StepTree} stepTree @param {Rail} rail */
function historyChart(stepTree, { width, share }) {
  const sizes = stepTree.overview?.sizes ?? [];
  const most = Math.max(0, ...sizes.map(([, size]) => size));
  if (!stepTree.isShown || most < LEAST_HISTORY) return null;
  const corners = sizes.map(([index, size]) => `H${(share(index) * 1000).toFixed(1)}V${most - size}`);
  // A running run may have more snapshots than the overview covers.
  const end = stepTree.overview?.isSampled ? 1 : share((stepTree.overview?.steps.length ?? 0) - 1);
  const area = svg(
    "svg",
    { viewBox: `0 0 1000 ${most}`, preserveAspectRatio: "none" },
    svg("path", { d: `M0 ${most}${corners.join("")}H${end * 1000}V${most}Z` }),
  );
  const cuts = [...stepTree.cuts.values()].filter(({ at }) => !stepTree.run.outline[at]?.task);
  const placed = spaced(cuts, (cut) => share(cut.at) * width, SHORT_CUT_PX, width + MARGIN_PX);
  const labels = placed.map(({ item, left, room }) => label("cut", left, cutText(item, room < CUT_LABEL_PX)));
  const hasRoom = (placed[0]?.left ?? Infinity) > CUT_LABEL_PX;
  const name = hasRoom && label("muted", 0, cuts.length ? "messages" : `up to ${plural(most, "message")}`);
  return h("div", "history-size", area, name, labels);
}

/** Labels every turn under the timeline, or every second, fifth or tenth, with its prompt if there is room.
 * @param {StepTree} stepTree @param {Rail} rail */
function turnLabels(stepTree, { width, share }) {
  const { turns } = stepTree;
  const least = (turns.length * TURN_LABEL_PX) / Math.max(1, width);
  const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  const stride = (STRIDES.find((step) => step * power >= least) ?? 10) * power;
  const named = turns.filter((_, i) => i === 0 || (i + 1) % stride === 0);
  const placed = spaced(named, (turn) => share(turn.first) * width, TURN_LABEL_PX, width + TURN_LABEL_PX);
  const labels = placed.map(({ item: turn, left, room }) => {
    const element = label(
      "",
      left,
      h("b", {}, turn.name),
      stride === 1 && room >= PROMPT_LABEL_PX && ` ${stepTree.prompt(turn)}`,
    );
    element.style.maxWidth = `${room - 4}px`;
    return element;
  });
  return h("div", "turn-names", labels);
}
