// The sheets that a page holds, and their fetching ahead from the routes in components/sheets.py.
import { Table } from "./values.js";

/** @typedef {number[]} Place a position on each slider */
/** @typedef {{likeness: "same" | "differ" | "part", from: number, to: number}} Span of positions, `to` included */

const NEAR = 64;
const BATCH = 256;
/** More than a slider has pixels. A longer run's clicks land on every nth position, and those are fetched ahead. */
const MOST_LANDINGS = 2048;

export class Sheets {
  table = new Table();
  /** @type {Span[]} how alike two runs are, as far as that is known */
  spans = [];
  /** @type {Map<string, import("./types.js").Sheet>} */
  #held = new Map();
  #receipt;
  isFetching = false;

  /** @param {import("./types.js").Opening} opening @param {AbortSignal} signal */
  constructor(opening, signal) {
    this.opening = opening;
    this.signal = signal;
    this.#receipt = opening.receipt;
    this.add(opening.first);
  }

  /** @param {import("./types.js").SheetBatch} batch */
  add({ sheets, nodes }) {
    this.table.add(nodes);
    for (const [place, sheet] of sheets) this.#held.set(String(place), sheet);
  }

  /** @param {Place} place */
  at(place) {
    return this.#held.get(String(place));
  }

  /** The position for a click so far along a slider.
   * @param {number} slider @param {number} share */
  landing(slider, share) {
    const last = this.opening.sliders[slider].count - 1;
    const stride = this.#stride(slider);
    return Math.min(last, Math.round(share * Math.ceil(last / stride)) * stride);
  }

  /** @param {number} slider */
  #stride(slider) {
    return Math.ceil(this.opening.sliders[slider].count / MOST_LANDINGS);
  }

  /** Whether every position has its span. */
  get isMarked() {
    const { parting, sliders } = this.opening;
    return parting === null || this.spans.at(-1)?.to === sliders[0].count - 1;
  }

  /** Fetches until nothing is wanted, most urgent first.
   * @param {() => {place: Place, slider: number}} cursor with the slider that is likely to move next
   * @param {() => void} onNews */
  async fetchAhead(cursor, onNews) {
    if (this.isFetching) return;
    this.isFetching = true;
    try {
      while (!this.signal.aborted) {
        const { place, slider } = cursor();
        const lacking = (/** @type {number[]} */ positions) =>
          positions
            .filter((position) => position >= 0 && position < this.opening.sliders[slider].count)
            .map((position) => place.with(slider, position))
            .filter((wanted) => !this.at(wanted));
        const near = lacking(this.#near(place[slider]));
        // At half the reach, or each step along a long run would fetch the one sheet that came into it.
        const isUrgent = near.some((wanted) => Math.abs(wanted[slider] - place[slider]) <= NEAR / 2);
        const places = isUrgent ? near : lacking([...this.#jumps(slider, place[slider]), ...this.#landings(slider)]);
        if (!places.length && this.isMarked) return;
        if (places.length) await this.#fetchSheets(places.slice(0, BATCH));
        if (!isUrgent && !this.isMarked) await this.#fetchSpans();
        onNews();
      }
    } finally {
      this.isFetching = false;
    }
  }

  /** The next position at which the runs did something else, if one is known.
   * @param {number} position */
  differenceAfter(position) {
    const span = this.spans.find(({ likeness, to }) => likeness === "part" && to > position);
    return span && Math.max(span.from, position + 1);
  }

  /** Whether one of the runs has been deleted. While the app does not answer, none is taken to be. */
  async isDeleted() {
    const stored = await this.#post("stored", {}).catch(() => null);
    return stored?.all === false;
  }

  /** Outwards from the cursor.
   * @param {number} position */
  #near(position) {
    const positions = [position];
    for (let distance = 1; distance <= NEAR; distance++) positions.push(position + distance, position - distance);
    return positions;
  }

  /** Where a key or a button leads.
   * @param {number} slider @param {number} position */
  #jumps(slider, position) {
    const { parting, sliders } = this.opening;
    return [0, sliders[slider].count - 1, parting ?? 0, this.differenceAfter(position) ?? 0];
  }

  /** @param {number} slider */
  #landings(slider) {
    const stride = this.#stride(slider);
    return Array.from({ length: Math.ceil(this.opening.sliders[slider].count / stride) }, (_, i) => i * stride);
  }

  /** @param {Place[]} places */
  async #fetchSheets(places) {
    const batch = await this.#post("sheets", { places, receipt: this.#receipt });
    this.#receipt = batch.receipt;
    this.add(batch);
  }

  async #fetchSpans() {
    let from = (this.spans.at(-1)?.to ?? -1) + 1;
    for (const [likeness, count] of await this.#post("likenesses", { since: from })) {
      this.spans.push({ likeness, from, to: from + count - 1 });
      from += count;
    }
  }

  /** @param {string} route @param {object} body */
  async #post(route, body) {
    const { subject } = this.opening;
    const request = { method: "POST", body: JSON.stringify({ subject, ...body }), signal: this.signal };
    const response = await fetch(`/reel/runs/${subject.runs[0]}/${route}`, request).catch(() => null);
    const data = await response?.json().catch(() => null);
    if (response?.ok && data) return data;
    throw new Error(data?.error ?? "The app does not answer. Start statereel again and reload this page.");
  }
}
