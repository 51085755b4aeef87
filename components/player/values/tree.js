// Draws any value as a tree of rows that fold, and describes a value's parts and size.
import { capped, clipped, fill, fold, h, replace } from "../core/dom.js";
import { errorText, plural } from "../core/format.js";
import { richText } from "./markdown.js";
import { brief, isContainer, isPlaceholder, parse } from "./table.js";

/** @typedef {import("./table.js").Table} Table */

const CACHED_TEXTS = 64;
/** @type {Map<string, any>} so that a jump does not parse a large result again */
const parsedTexts = new Map();

/** Draws plain data. A large list or dict inside it is folded.
 * @param {any} value @returns {HTMLElement} */
export function tree(value) {
  if (typeof value === "string")
    return value ? richText(value, { limit: 400 }) : h("div", "text", h("span", "muted", "empty text"));
  if (isPlaceholder(value))
    return h("div", "text", h("span", "id", value.$type), " ", clipped(String(value.repr), 200));
  if (!isContainer(value) || !Object.keys(value).length) return h("code", {}, brief(value, 400));
  const row = (/** @type {[string, any]} */ [key, part]) =>
    isContainer(part) && brief(part, 200).endsWith("…")
      ? fold([h("span", "key", key), " ", brief(part, 30)], () => tree(part))
      : h(
          "div",
          typeof part === "string" && part.length > 80 ? "pair long" : "pair",
          h("span", "key", key),
          tree(part),
        );
  return h("div", "tree", ...capped(Object.entries(value), row, 20));
}

/** Parses a text that is a JSON list or dict and is too long to read as one line. Undefined for any other text.
 * @param {string} text */
export function jsonIn(text) {
  if (text.length <= 120 || !/^\s*[[{]/.test(text)) return undefined;
  if (!parsedTexts.has(text)) {
    if (parsedTexts.size >= CACHED_TEXTS) parsedTexts.clear();
    try {
      parsedTexts.set(text, parse(text));
    } catch {
      parsedTexts.set(text, undefined);
    }
  }
  return parsedTexts.get(text);
}

/** A summary of a list or dict, such as "{results: 8 items, next: null}".
 * @param {any} value a list or a dict @returns {string} */
export function shapeOf(value) {
  if (Array.isArray(value)) return plural(value.length, "item");
  const keys = Object.keys(value);
  const part = (/** @type {any} */ item) =>
    Array.isArray(item) ? shapeOf(item) : isContainer(item) ? "{…}" : brief(item, 30);
  const shown = keys.slice(0, 4).map((key) => `${key.slice(0, 40)}: ${part(value[key])}`);
  return `{${shown.join(", ")}${keys.length > 4 ? ", …" : ""}}`;
}

/** Draws something from a whole value. If a part of that is held back, a line stands in until it has arrived.
 * @param {Table} table @param {string | undefined} ref @param {() => import("../core/dom.js").Child} draw */
export function onceLoaded(table, ref, draw) {
  if (!table.heldBackIn([ref]).length) return draw();
  const line = h("div", "muted", "Loading…");
  table.load([ref]).then(
    () => replace(line, draw()),
    (error) => fill(line, errorText(error)),
  );
  return line;
}

/** Draws a value from the table: in full if it is short, or else as one line that opens.
 * @param {import("./table.js").Table} table @param {string} ref @param {string} [key] @param {boolean} [open] */
export function valueOf(table, ref, key, open = false) {
  const isLeaf = !["list", "dict"].includes(table.kind(ref));
  if (isLeaf && !isContainer(table.parsed(ref))) return tree(table.parsed(ref));
  const line = table.brief(ref, 48);
  if (/^[[{].*[\]}]$/.test(line)) return h("code", {}, line);
  const small = isLeaf || table.kind(ref) === "dict" || table.length(ref) <= 12;
  return fold(h("code", {}, line), () => onceLoaded(table, ref, () => tree(table.view(ref))), key, open && small);
}

/** The keys of a dict or the positions of a list, each with the ref of its value. A value without a ref gets an
 * inline one.
 * @param {Table} table @param {string | undefined} ref @returns {[string | number, string][]} */
export function partsOf(table, ref) {
  if (!ref || table.kind(ref) === "message") return [];
  if (table.kind(ref) === "list") return [...table.items(ref).entries()];
  if (table.kind(ref) === "dict") return table.entries(ref);
  const value = table.parsed(ref);
  if (!isContainer(value)) return [];
  const parts = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  return parts.map(([key, part]) => [key, `=${JSON.stringify(part)}`]);
}

/** The size of a value, such as "2 keys", "4 items" or "1,200 characters".
 * @param {Table} table @param {string} ref */
export function extentOf(table, ref) {
  if (table.kind(ref) === "list") return plural(table.length(ref), "item");
  if (table.kind(ref) === "dict") return plural(table.length(table.parsed(ref)[0]), "key");
  const value = table.parsed(ref);
  if (typeof value === "string") return plural(value.length, "character");
  if (!isContainer(value)) return table.type(ref) || "1 value";
  return plural(Object.keys(value).length, Array.isArray(value) ? "item" : "key");
}
