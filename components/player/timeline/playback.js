// The playback controls and their keyboard shortcuts. Both the player's timeline and the Compare and Design pages use
// them.
import { button, fill, h, isTextBoxAway } from "../core/dom.js";

/** @typedef {Record<string, (() => void) | undefined>} Keys by `event.key` */

const SPEEDS = [0.5, 1, 2, 4, 16, 64];

/**
 * What a slider moves over.
 * @typedef {object} Track
 * @property {() => number} count of stops
 * @property {() => number} position the thumb's stop
 * @property {(position: number) => void} show
 * @property {(share: number) => number} [clickStop] the stop for a click at 0 to 1 along the rail; the nearest by default
 * @property {() => boolean} [isWaiting] for the thumb's stop to load
 * @property {() => boolean} [isGrowing]
 */

/** A slider over a row of stops, with buttons to step and play. It does not know what a stop stands for. */
export class Playback {
  #timer = 0;

  /** @param {Track} track @param {string} name */
  constructor(track, name = "Timeline") {
    this.track = track;
    /** The container for the marks along the rail, which the owner fills. */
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
      { "aria-label": "Speed", title: "Snapshots per second", onchange: () => this.#timer && this.#play() },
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

  /** @param {HTMLElement} target the focused element @returns {Keys} */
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
    const position = this.track.clickStop?.(share) ?? Math.round(share * this.#last);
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
      if (track.isWaiting?.()) return; // playback never skips a stop
      this.#move(1);
      if (track.position() === this.#last && !track.isGrowing?.()) this.pause();
    };
    clearInterval(this.#timer);
    fill(this.playButton, "Pause");
    this.#timer = setInterval(tick, 1000 / Number(this.speed.value));
  }

  pause() {
    if (!this.#timer) return;
    clearInterval(this.#timer);
    this.#timer = 0;
    fill(this.playButton, "Play");
  }

  /** How far along the rail a stop is.
   * @param {number} position */
  percent(position) {
    return `${(position / Math.max(1, this.#last)) * 100}%`;
  }

  /** @param {{now: number, max: number, text: string}} value for screen readers */
  draw({ now, max, text }) {
    this.thumb.style.left = this.percent(this.track.position());
    this.slider.setAttribute("aria-valuenow", String(now));
    this.slider.setAttribute("aria-valuemax", String(max));
    this.slider.setAttribute("aria-valuetext", text);
  }
}

// Keyboard shortcuts

/** Runs keyboard shortcuts anywhere on the page, except while the user types or when a control has handled the key.
 * @param {AbortSignal} signal @param {(target: HTMLElement) => Keys} keysAt */
export function addShortcuts(signal, keysAt) {
  const press = (/** @type {KeyboardEvent} */ event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    const isTyping =
      isTextBoxAway() ||
      target.closest("input, textarea, select, [role=combobox], [role=listbox]") ||
      document.querySelector("dialog[open], [role=dialog]");
    if (isTyping || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    const act = keysAt(target)[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  };
  // A clicked button would keep the focus, and Space would press it again instead of playing.
  const release = (/** @type {MouseEvent} */ event) => {
    const pressed = /** @type {Element} */ (event.target).closest("button");
    if (event.detail && !pressed?.closest("[aria-expanded], .menu, dialog, [role=dialog]")) pressed?.blur();
  };
  document.addEventListener("keydown", press, { signal });
  document.addEventListener("click", release, { signal });
}
