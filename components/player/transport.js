// A slider over a row of stops, with the buttons that step and play. It knows nothing of what a stop is.
import { button, h } from "./dom.js";

const SPEEDS = [0.5, 1, 2, 4, 16, 64];

/**
 * @typedef {object} Track
 * @property {() => number} count of stops
 * @property {() => number} position the thumb's stop
 * @property {(position: number) => void} show
 * @property {(share: number) => number} [landing] the stop for a click so far along; by default the nearest
 * @property {() => boolean} [isWaiting] for the thumb's stop to load
 * @property {() => boolean} [isGrowing]
 */

export class Transport {
  #timer = 0;

  /** @param {Track} track @param {string} name */
  constructor(track, name = "Timeline") {
    this.track = track;
    /** For the marks along the rail. */
    this.points = h("div", "points");
    this.thumb = h("div", "thumb");
    this.slider = h(
      "div",
      { class: "slider", role: "slider", tabindex: 0, "aria-label": name, "aria-valuemin": 0 },
      h("div", "rail"),
      this.points,
      this.thumb,
    );
    this.playButton = button("Play", () => this.toggle(), { class: "primary play", title: "Space" });
    this.speed = h(
      "select",
      { "aria-label": "Speed", title: "Snapshots a second", onchange: () => this.#timer && this.#play() },
      SPEEDS.map((speed) => h("option", { value: speed, selected: speed === 1 }, `${speed}×`)),
    );
    this.element = h(
      "div",
      "timeline",
      button("◀", () => this.step(-1), { "aria-label": "Previous snapshot", title: "Left arrow" }),
      this.playButton,
      button("▶", () => this.step(1), { "aria-label": "Next snapshot", title: "Right arrow" }),
      this.speed,
      this.slider,
    );
    this.slider.addEventListener("pointerdown", (event) => {
      this.slider.setPointerCapture(event.pointerId);
      this.#drag(event);
    });
    this.slider.addEventListener(
      "pointermove",
      (event) => this.slider.hasPointerCapture(event.pointerId) && this.#drag(event),
    );
  }

  /** @param {HTMLElement} target what has the keyboard @returns {import("./keys.js").Keys} */
  keys(target) {
    return {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      Home: () => this.step(-Infinity),
      End: () => this.step(Infinity),
      " ": target.closest("button, summary, a") ? undefined : () => this.toggle(),
    };
  }

  get #last() {
    return this.track.count() - 1;
  }

  /** @param {PointerEvent} event */
  #drag(event) {
    const { left, width } = this.points.getBoundingClientRect();
    const share = Math.min(1, Math.max(0, (event.clientX - left) / width));
    const position = this.track.landing?.(share) ?? Math.round(share * this.#last);
    if (position === this.track.position()) return;
    this.pause();
    this.track.show(position);
  }

  /** @param {number} by */
  step(by) {
    this.pause();
    this.#move(by);
  }

  /** @param {number} by */
  #move(by) {
    this.track.show(Math.min(this.#last, Math.max(0, this.track.position() + by)));
  }

  toggle() {
    if (this.#timer) return this.pause();
    if (this.track.position() === this.#last) this.track.show(0);
    this.#play();
  }

  get isPlaying() {
    return Boolean(this.#timer);
  }

  #play() {
    const { track } = this;
    const tick = () => {
      if (track.isWaiting?.()) return; // playing skips nothing
      this.#move(1);
      if (track.position() === this.#last && !track.isGrowing?.()) this.pause();
    };
    clearInterval(this.#timer);
    this.playButton.textContent = "Pause";
    this.#timer = setInterval(tick, 1000 / Number(this.speed.value));
  }

  pause() {
    if (!this.#timer) return;
    clearInterval(this.#timer);
    this.#timer = 0;
    this.playButton.textContent = "Play";
  }

  /** How far along the rail a stop is.
   * @param {number} position */
  percent(position) {
    return `${(position / Math.max(1, this.#last)) * 100}%`;
  }

  /** @param {{now: number, max: number, text: string}} value as a screen reader is told it */
  draw({ now, max, text }) {
    this.thumb.style.left = this.percent(this.track.position());
    this.slider.setAttribute("aria-valuenow", String(now));
    this.slider.setAttribute("aria-valuemax", String(max));
    this.slider.setAttribute("aria-valuetext", text);
  }
}
