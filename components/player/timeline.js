// The slider and its buttons. Subgraph snapshots are on it only while their subgraph is open.
import { button, fill, h } from "./dom.js";
import { labelOf, placeOf, SEVERITY_SIGNS, storyOf } from "./reel.js";

const MOST_DOTS = 60;
const BUCKETS = 200;
const SPEEDS = [0.5, 1, 2, 4, 16, 64];

export class Timeline {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    /** @type {number[]} the indexes on the slider */
    this.stops = [];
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
    const index =
      this.stops[Math.round(Math.min(1, Math.max(0, (event.clientX - left) / width)) * (this.stops.length - 1))];
    if (index !== this.player.at) this.player.go(index);
  }

  /** @param {number} by */
  step(by) {
    this.player.go(this.stopAfter(by));
  }

  /** @param {number} by */
  stopAfter(by) {
    return this.stops[Math.min(this.stops.length - 1, Math.max(0, this.stops.indexOf(this.player.at) + by))];
  }

  toggle() {
    if (this.timer) return this.pause();
    if (this.player.at === this.stops.at(-1)) this.player.go(this.stops[0]);
    this.play();
  }

  play() {
    clearInterval(this.timer);
    this.playButton.textContent = "Pause";
    this.timer = setInterval(
      () => {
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
    const outermost = reel.lanes.get("") ?? [];
    if (open !== "all" && reel.snapshots[at].task)
      this.player.at = (outermost.find((other) => other.index > at) ?? outermost[outermost.length - 1]).index;
    this.player.refresh();
  }

  /** Opens the subgraphs around a snapshot, and says whether any was shut.
   * @param {import("./types.js").Snapshot | undefined} snapshot @returns {boolean} */
  reveal(snapshot) {
    if (!snapshot?.task || this.open === "all" || this.open.has(snapshot.task)) return false;
    this.open.add(snapshot.task);
    this.reveal(this.player.reel.lanes.get(snapshot.parent ?? "")?.[0]);
    return true;
  }

  build() {
    const { reel, marked } = this.player;
    const { open } = this;
    this.stops = reel.snapshots
      .filter(({ task }) => !task || open === "all" || open.has(task))
      .map(({ index }) => index);
    const count = this.stops.length;
    // What lies in a folded subgraph shows on the step that holds it.
    const stopOf = (/** @type {number} */ index) => {
      let [low, high] = [0, count - 1];
      while (low < high)
        this.stops[(low + high) >> 1] < index ? (low = ((low + high) >> 1) + 1) : (high = (low + high) >> 1);
      return low;
    };
    const worst = new Map();
    for (const severity of ["note", "warning", "error"]) {
      for (const finding of reel.findings) if (finding.severity === severity) worst.set(stopOf(finding.at), severity);
    }
    for (const at of Object.keys(reel.head.failures))
      if (reel.head.failures[Number(at)].traceback) worst.set(stopOf(Number(at)), "error");
    const hits = new Set(marked?.hits.map(stopOf));
    const room = this.points.clientWidth / Math.max(1, count - 1);
    const taken = new Set();
    const point = (/** @type {number} */ index, /** @type {number} */ stop) => {
      const snapshot = reel.snapshots[index];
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
      if (
        count > MOST_DOTS &&
        (taken.has(bucket) || (!severity && ["step", "step inner", "input inner"].includes(kinds)))
      )
        return null;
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
    fill(this.points, this.stops.map(point));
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
    this.thumb.style.left = this.percent(this.stops.indexOf(snapshot.index));
    this.slider.setAttribute("aria-valuenow", String(snapshot.index));
    this.slider.setAttribute("aria-valuetext", `Snapshot ${snapshot.index}: ${storyOf(snapshot)}`);
  }
}
