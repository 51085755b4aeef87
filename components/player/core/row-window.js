// Keeps track of which rows of a long list are drawn. The message list and the outline both draw only such a window.

const ROWS_FROM_FOCUS = 3;

/** Keeps the elements of the rows on screen, so that the browser need not style and lay out an unchanged row again. */
export class DrawnRows {
  /** @type {Map<string, HTMLElement>} */
  #drawn = new Map();
  /** @type {unknown[]} */
  #shared = [];

  /** Returns an element for each row.
   * @template T @param {T[]} rows @param {unknown[]} shared what every row depends on; if it changes, none is kept
   * @param {(row: T) => string | null} keyOf all else that a row depends on, or null to draw it afresh
   * @param {(row: T) => HTMLElement} draw */
  elements(rows, shared, keyOf, draw) {
    const before = shared.every((item, i) => item === this.#shared[i]) ? this.#drawn : new Map();
    [this.#drawn, this.#shared] = [new Map(), shared];
    return rows.map((row) => {
      const key = keyOf(row);
      const element = before.get(key) ?? draw(row);
      if (key !== null) this.#drawn.set(key, element);
      return element;
    });
  }
}

/** The rows from `start` up to, but not including, `end`. Each method takes `count`, the length of the whole list. */
export class RowWindow {
  start = 0;
  end = 0;

  get indexes() {
    return Array.from({ length: this.end - this.start }, (_, i) => this.start + i);
  }

  /** Moves the window, keeping it within the list.
   * @param {number} start @param {number} end @param {number} count */
  moveTo(start, end, count) {
    this.start = Math.max(0, Math.min(start, count));
    this.end = Math.max(this.start, Math.min(end, count));
  }

  /** Adds rows before and after the window.
   * @param {number} before @param {number} after @param {number} count */
  widen(before, after, count) {
    this.moveTo(this.start - before, this.end + after, count);
  }

  /** Moves the window to one row and the two after it, then adds earlier rows, then later ones, until `room` is full.
   * @param {number} focus @param {number} count @param {number} room @param {(row: number) => number} heightOf */
  surround(focus, count, room, heightOf) {
    let [start, end, height] = [focus, focus, 0];
    while (end < Math.min(count, focus + ROWS_FROM_FOCUS)) height += heightOf(end++);
    while (height < room && start > 0) height += heightOf(--start);
    while (height < room && end < count) height += heightOf(end++);
    this.moveTo(start, end, count);
  }
}
