// The slider and its buttons. Subgraph snapshots are on it only while their subgraph is open.
import { button, fill, h } from "./dom.js";
import { labelOf, placeOf, positionOf, SEVERITY_SIGNS, storyOf } from "./reel.js";

const MOST_DOTS = 60;
/** More than a slider has pixels. A longer run's clicks land on every nth stop, and those are fetched ahead. */
export const MOST_LANDINGS = 2048;
const BUCKETS = 200;
const SPEEDS = [0.5, 1, 2, 4, 16, 64];

export class Timeline {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    /** @type {number[]} the indexes on the slider */
    this.stops = [];
    /** @type {number[]} the stops that a click can land on */
    this.landings = [];
    /** @type {Set<string> | "all"} */
    this.open = new Set();
    this.timer = 0;
    this.points = h("div", "points");
    this.thumb = h("div", "thumb");
    this.slider = h(
      "div",
      { class: "slider", role: "slider", tabindex: 0, "aria-label": "Timeline", "aria-valuemin": 0 },
      h("div", "rail"),
      this.points,
      this.thumb,
    );
    this.playButton = button("Play", () => this.toggle(), { class: "primary play", title: "Space" });
    this.speed = h(
      "select",
      { "aria-label": "Speed", title: "Snapshots a second", onchange: () => this.timer && this.play() },
      SPEEDS.map((speed) => h("option", { value: speed, selected: speed === 1 }, `${speed}×`)),
    );
    this.foldButton = button("", () => this.setOpen(this.open === "all" ? new Set() : "all"));
    this.element = h(
      "div",
      "timeline",
      button("◀", () => this.step(-1), { "aria-label": "Previous snapshot", title: "Left arrow" }),
      this.playButton,
      button("▶", () => this.step(1), { "aria-label": "Next snapshot", title: "Right arrow" }),
      this.speed,
      this.slider,
      this.foldButton,
    );
    this.slider.addEventListener("pointerdown", (event) => {
      this.slider.setPointerCapture(event.pointerId);
      this.drag(event);
    });
    this.slider.addEventListener(
      "pointermove",
      (event) => this.slider.hasPointerCapture(event.pointerId) && this.drag(event),
    );
    new ResizeObserver(() => this.stops.length && this.build()).observe(this.slider);
  }

  /** @param {PointerEvent} event */
  drag(event) {
    const { left, width } = this.points.getBoundingClientRect();
    const { landings, player } = this;
    const index =
      landings[Math.round(Math.min(1, Math.max(0, (event.clientX - left) / width)) * (landings.length - 1))];
    if (index !== player.destination) player.go(index);
  }

  /** The thumb's stop. */
  get position() {
    return positionOf(this.stops, this.player.destination);
  }

  /** @param {number} reach how many stops on each side of the thumb */
  around(reach) {
    return this.stops.slice(Math.max(0, this.position - reach), this.position + reach + 1);
  }

  /** @param {number} by */
  step(by) {
    this.player.go(this.stopAfter(by));
  }

  /** @param {number} by */
  stopAfter(by) {
    return this.stops[Math.min(this.stops.length - 1, Math.max(0, this.position + by))];
  }

  toggle() {
    if (this.timer) return this.pause();
    if (this.player.destination === this.stops.at(-1)) this.player.go(this.stops[0]);
    this.play();
  }

  play() {
    clearInterval(this.timer);
    this.playButton.textContent = "Pause";
    this.timer = setInterval(
      () => {
        if (this.player.awaited !== null) return; // playing skips nothing
        this.player.show(this.stopAfter(1));
        if (this.player.at === this.stops.at(-1) && !this.player.reel.running) this.pause();
      },
      1000 / Number(this.speed.value),
    );
  }

  pause() {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.timer = 0;
    this.playButton.textContent = "Play";
  }

  /** @param {Set<string> | "all"} open */
  setOpen(open) {
    const { reel, at } = this.player;
    this.open = open;
    if (open === "all" || !reel.outline[at].task) return this.player.refresh();
    this.player.leaveSubgraph(reel.nextInLane("", at));
  }

  /** Opens the subgraphs around a snapshot, and says whether any was shut.
   * @param {import("./types.js").Entry | undefined} snapshot @returns {boolean} */
  reveal(snapshot) {
    if (!snapshot?.task || this.open === "all" || this.open.has(snapshot.task)) return false;
    this.open.add(snapshot.task);
    const { outline, lanes } = this.player.reel;
    this.reveal(outline[lanes.get(snapshot.parent ?? "")?.[0] ?? -1]);
    return true;
  }

  build() {
    const { reel, marked } = this.player;
    const { open } = this;
    this.stops = [];
    reel.outline.forEach(({ task }, index) => (!task || open === "all" || open.has(task)) && this.stops.push(index));
    const count = this.stops.length;
    // A power of two, so that a growing run keeps the landings that were fetched.
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2(count / MOST_LANDINGS)));
    this.landings = this.stops.filter((_, stop) => stop % stride === 0 || stop === count - 1);
    // What lies in a folded subgraph shows on the step that holds it.
    const stopOf = (/** @type {number} */ index) => Math.min(count - 1, positionOf(this.stops, index));
    const worst = new Map();
    for (const severity of ["note", "warning", "error"]) {
      for (const finding of reel.findings) if (finding.severity === severity) worst.set(stopOf(finding.at), severity);
    }
    for (const at of Object.keys(reel.head.failures))
      if (reel.head.failures[Number(at)].traceback) worst.set(stopOf(Number(at)), "error");
    const hits = new Set(marked?.hits.map(stopOf));
    const room = this.points.clientWidth / Math.max(1, count - 1);
    const taken = new Set();
    const standsOut = (/** @type {number} */ index, /** @type {number} */ stop) => {
      const { source, task } = reel.outline[index];
      const isPlain = source === "step" || (source === "input" && task);
      return !isPlain || worst.has(stop) || hits.has(stop) || index in reel.head.notes;
    };
    const point = (/** @type {number} */ index, /** @type {number} */ stop) => {
      if (count > MOST_DOTS && !standsOut(index, stop)) return null;
      const snapshot = reel.outline[index];
      const severity = /** @type {"error" | "warning" | "note" | undefined} */ (worst.get(stop));
      const kinds = [
        snapshot.source,
        snapshot.task && "inner",
        hits.has(stop) && "hit",
        index in reel.head.notes && "noted",
      ]
        .filter(Boolean)
        .join(" ");
      const bucket = `${Math.round((stop / count) * BUCKETS)} ${kinds} ${severity}`;
      if (count > MOST_DOTS && taken.has(bucket)) return null;
      taken.add(bucket);
      const element = h(
        "div",
        {
          class: `point ${kinds}`,
          "data-at": index,
          title: `${index}: ${[placeOf(snapshot), storyOf(snapshot)].filter(Boolean).join(" › ")}`,
        },
        h("i"),
        severity && h("em", severity, SEVERITY_SIGNS[severity]),
        room >= 44 && h("span", {}, labelOf(snapshot)),
      );
      element.style.left = this.percent(stop);
      return element;
    };
    this.points.style.setProperty("--room", `${Math.min(room - 4, 130)}px`);
    fill(this.points, this.stops.map(point).filter(Boolean));
    this.slider.setAttribute("aria-valuemax", String(reel.last));
    this.foldButton.hidden = reel.lanes.size < 2;
    this.foldButton.textContent = open === "all" ? "Fold subgraphs" : "Unfold subgraphs";
  }

  /** @param {number} stop */
  percent(stop) {
    return `${(stop / Math.max(1, this.stops.length - 1)) * 100}%`;
  }

  /** @param {import("./types.js").Snapshot} snapshot */
  draw(snapshot) {
    this.thumb.style.left = this.percent(this.position);
    this.slider.setAttribute("aria-valuenow", String(snapshot.index));
    this.slider.setAttribute("aria-valuetext", `Snapshot ${snapshot.index}: ${storyOf(snapshot)}`);
  }
}
