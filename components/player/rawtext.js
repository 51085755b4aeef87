// A form's draft as raw JSON text. What is half-written stays as it was typed.
import { parse } from "./values.js";

/** Text from a box that takes JSON, to be put into a document as it stands. */
export class Verbatim {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** @param {any} update */
export function rawText(update) {
  /** @type {string[]} */
  const texts = [];
  const mark = `verbatim-${Math.random().toString(36).slice(2)}-`;
  const marked = JSON.stringify(
    update,
    (_, value) => (value instanceof Verbatim ? mark + (texts.push(value.text) - 1) : value),
    2,
  );
  return marked.replace(new RegExp(`"${mark}(\\d+)"`, "g"), (_, i) => texts[Number(i)]);
}

/** @param {string} text @returns {any} undefined if it is not JSON */
export function readRaw(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** Whether two texts say the same, whatever their layout and the order of their keys.
 * @param {string} one @param {string} other */
export function isSameJson(one, other) {
  /** @param {string} _ @param {any} value */
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const [a, b] = [one, other].map((text) => JSON.stringify(readRaw(text), sorted));
  return one === other || (a !== undefined && a === b);
}
