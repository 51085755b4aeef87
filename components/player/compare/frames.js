// Fetches and caches the frames of the Compare and Design pages. A frame is what the page shows for one position of its
// sliders.
import { MOST_CLICK_STOPS } from "../core/fetching.js";
import { Table } from "../values/table.js";

/** @typedef {number[]} Place a position on each slider */
/** @typedef {{likeness: "same" | "differ" | "part", from: number, to: number}} Span of positions, `to` included */

const NEAR = 64;
const BATCH = 256;

/** The frames fetched so far, and the choice of which to fetch next. */
export class FrameCache {
  table = new Table();
  /** @type {Span[]} how alike two runs are, as far as that is known */
  spans = [];
  /** @type {Map<string, import("../types.js").Frame>} */
  #held = new Map();
  #cacheToken;

  /** @param {import("../types.js").ScrubberData} opening @param {AbortSignal} signal */
  constructor(opening, signal) {
    this.opening = opening;
    this.signal = signal;
    this.#cacheToken = opening.cacheToken;
    this.add(opening.first);
  }

  /** @param {import("../types.js").FrameBatch} batch */
  add({ frames, nodes }) {
    this.table.add(nodes);
    for (const [place, frame] of frames) this.#held.set(String(place), frame);
  }

  /** @param {Place} place */
  at(place) {
    return this.#held.get(String(place));
  }

  /** The position that a click goes to, given how far along the slider it is, from 0 to 1.
   * @param {number} slider @param {number} share */
  clickStop(slider, share) {
    const last = this.opening.sliders[slider].count - 1;
    const stride = this.#stride(slider);
    return Math.min(last, Math.round(share * Math.ceil(last / stride)) * stride);
  }

  /** @param {number} slider */
  #stride(slider) {
    return Math.ceil(this.opening.sliders[slider].count / MOST_CLICK_STOPS);
  }

  /** Whether it is known for every position if the runs differ there. */
  get isMarked() {
    const { firstDifference, sliders } = this.opening;
    return firstDifference === null || this.spans.at(-1)?.to === sliders[0].count - 1;
  }

  /** Starts the most urgent request, or returns null if nothing is left to fetch.
   * @param {Place} place where the thumbs are @param {number} slider the one that is likely to move next */
  fetchNext(place, slider) {
    const notLoaded = (/** @type {number[]} */ positions) =>
      positions
        .filter((position) => position >= 0 && position < this.opening.sliders[slider].count)
        .map((position) => place.with(slider, position))
        .filter((wanted) => !this.at(wanted));
    const near = notLoaded(this.#near(place[slider]));
    // Wait until a gap is within half the distance. Otherwise each step would send a request for a single frame.
    const isUrgent = near.some((wanted) => Math.abs(wanted[slider] - place[slider]) <= NEAR / 2);
    if (isUrgent) return this.#fetchFrames(near);
    const far = notLoaded([...this.#jumps(slider, place[slider]), ...this.#clickStops(slider)]);
    return far.length || !this.isMarked ? this.#fetchInBackground(far.slice(0, BATCH)) : null;
  }

  /** @param {Place[]} places */
  async #fetchInBackground(places) {
    if (places.length) await this.#fetchFrames(places);
    if (!this.isMarked) await this.#fetchSpans();
  }

  /** The next position at which the runs' steps differ, if one is known.
   * @param {number} position */
  differenceAfter(position) {
    const span = this.spans.find(({ likeness, to }) => likeness === "part" && to > position);
    return span && Math.max(span.from, position + 1);
  }

  /** Whether one of the runs has been deleted. False if the app does not respond. */
  async isDeleted() {
    const stored = await this.#post("stored", {}).catch(() => null);
    return stored?.all === false;
  }

  /** The positions around the cursor, nearest first.
   * @param {number} position */
  #near(position) {
    const positions = [position];
    for (let distance = 1; distance <= NEAR; distance++) positions.push(position + distance, position - distance);
    return positions;
  }

  /** The positions that a key or a button jumps to.
   * @param {number} slider @param {number} position */
  #jumps(slider, position) {
    const { firstDifference, sliders } = this.opening;
    return [0, sliders[slider].count - 1, firstDifference ?? 0, this.differenceAfter(position) ?? 0];
  }

  /** @param {number} slider */
  #clickStops(slider) {
    const stride = this.#stride(slider);
    return Array.from({ length: Math.ceil(this.opening.sliders[slider].count / stride) }, (_, i) => i * stride);
  }

  /** @param {Place[]} places */
  async #fetchFrames(places) {
    const batch = await this.#post("frames", { places, cacheToken: this.#cacheToken });
    this.#cacheToken = batch.cacheToken;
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
    throw new Error(data?.error ?? "The app is not responding. Start statereel again and reload this page.");
  }
}
