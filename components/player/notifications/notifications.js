// Listens on a WebSocket for the server's notifications that runs have changed, and delivers each one when it will not
// disturb the user.
import { whenRemoved } from "../core/dom.js";

/**
 * @typedef {{stamp: string, run: string | null, graph: string, thread: string | null, updated: number,
 *   onlyDemos: boolean}} Latest
 */

const RETRY_MS = 50;
const RECONNECT_MS = 2000;
const AFTER_TOUCH_MS = 600;

/** One connection to the server. It holds notifications back while the user drags, or has a menu or dialog open. */
export class Notifications {
  /** The connection closes when `element` leaves the page.
   * @param {HTMLElement} element @param {(latest: Latest) => boolean} take return false to be called again soon */
  constructor(element, take) {
    this.element = element;
    this.take = take;
    /** @type {Latest | null} */
    this.latest = null;
    /** @type {WebSocket | null} */
    this.socket = null;
    this.timer = 0;
    this.touchedAt = -Infinity;
    this.isPressed = false;
    this.listening = new AbortController();
    this.on("visibilitychange", () => (document.hidden ? this.socket?.close() : this.connect()));
    this.on("pointerdown", () => (this.isPressed = true));
    this.on("pointermove", (event) => (this.isPressed = /** @type {PointerEvent} */ (event).buttons > 0));
    for (const name of ["pointerup", "pointercancel"]) this.on(name, () => (this.isPressed = false));
    whenRemoved(element, () => this.close());
    this.connect();
  }

  /** @param {string} name @param {(event: Event) => any} listener */
  on(name, listener) {
    document.addEventListener(name, listener, { signal: this.listening.signal, capture: true, passive: true });
  }

  connect() {
    if (this.socket || document.hidden || this.listening.signal.aborted) return;
    this.socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/reel/notifications`);
    this.socket.onmessage = ({ data }) => {
      this.latest = JSON.parse(data);
      this.offer();
    };
    this.socket.onclose = () => {
      this.socket = null;
      setTimeout(() => this.connect(), RECONNECT_MS);
    };
  }

  close() {
    this.listening.abort();
    this.socket?.close();
    clearTimeout(this.timer);
  }

  /** Notes that the user is in the middle of something, so that notifications wait a moment. */
  touch() {
    this.touchedAt = performance.now();
  }

  /** Delivers the latest notification, now or as soon as the user is not busy. */
  offer() {
    clearTimeout(this.timer);
    if (!this.latest || this.listening.signal.aborted) return;
    if (this.isOccupied() || !this.take(this.latest)) this.timer = setTimeout(() => this.offer(), RETRY_MS);
  }

  isOccupied() {
    return (
      this.isPressed ||
      performance.now() - this.touchedAt < AFTER_TOUCH_MS ||
      Boolean(document.querySelector(`${DIALOGS}, [role=listbox], .reel .menu:not([hidden])`)) ||
      Boolean(document.querySelector("[data-test-script-state=running], [data-test-script-state=rerunRequested]"))
    );
  }
}

/** A selector for open dialogs, both the player's and Streamlit's. */
export const DIALOGS = "dialog[open], [role=dialog]";
