// Reads the payloads about model requests. statereel/view/request_payload.py writes them.
import { Table } from "../values/table.js";

/** @typedef {import("../types.js").SentPart} SentPart */
/** @typedef {import("../types.js").ModelCall} ModelCall */
/** @typedef {{at: number, call: number}} CallAddress a snapshot, and which of its model calls */
/** @typedef {SentPart & {index: number, tokens: number}} Part `index` is its position in the payload's `parts` */
/** @typedef {Omit<import("../types.js").SentRequest, "parts" | "leftOut"> & {parts: Part[], leftOut: Part[]}} OpenRequest */

/** Whole numbers in proportion to the estimates that add up to exactly `total`, as Python's `scaled` gives them.
 * @param {number[]} estimates @param {number} total */
export function scaled(estimates, total) {
  const whole = estimates.reduce((sum, estimate) => sum + estimate, 0) || 1;
  const upTo = (/** @type {number} */ sum) => Math.floor((sum * total) / whole);
  let soFar = 0;
  return estimates.map((estimate) => upTo((soFar += estimate)) - upTo(soFar - estimate));
}

/** Picks one request out of a payload, and shares out its tokens among its parts.
 * @param {import("../types.js").Requests} requests @param {CallAddress} address @returns {OpenRequest} */
export function requestIn(requests, { at, call }) {
  const sent = requests.calls[`${at}.${call}`];
  if (!sent) throw new Error(`Snapshot ${at} has no model call ${call}.`);
  const lists = new Table(requests.lists);
  const partsOf = (/** @type {string} */ ref) =>
    lists.view(ref).map((/** @type {number} */ index) => ({ ...requests.parts[index], index, tokens: 0 }));
  /** @type {Part[][]} */
  const [parts, leftOut] = [partsOf(sent.parts), partsOf(sent.leftOut)];
  const { system, tools: tool, messages: message } = sent.size;
  for (const [kind, total] of Object.entries({ system, tool, message })) {
    const own = parts.filter((part) => part.kind === kind);
    const estimates = own.map((part) => part.estimate);
    scaled(estimates, total).forEach((tokens, i) => (own[i].tokens = tokens));
  }
  for (const part of leftOut) part.tokens = part.estimate;
  return { ...sent, parts, leftOut };
}

/** A snapshot's model calls in the order that numbers them: its own, then those of a step that did not finish.
 * @param {import("../core/run.js").RunData} run @param {number} at @returns {ModelCall[]} */
export function modelCallsAt(run, at) {
  return [...(run.snapshots[at].tasks ?? []), ...(run.head.pending[at] ?? [])].flatMap((task) => task.calls ?? []);
}

/** The message that a part is, or the tool's definition.
 * @param {Table} table @param {SentPart} part @returns {any} */
export function contentOf(table, part) {
  if (part.kind !== "tool") return messageAt(table, part.ref);
  return table.kind(part.ref) === "list"
    ? table.view(table.items(part.ref)[part.position ?? 0])
    : [table.view(part.ref)].flat()[part.position ?? 0];
}

/** A message, or the one that a dict with a role or a (role, text) pair in the state stands for.
 * @param {Table} table @param {string} ref @returns {import("../values/table.js").Message} */
export function messageAt(table, ref) {
  if (table.kind(ref) === "message") return table.message(ref);
  const value = table.view(ref);
  const [type, content] = Array.isArray(value) ? value : [value?.role, value?.content];
  return typeof type === "string" ? { type, id: null, content } : table.message(ref);
}

/** The texts of a part that can be changed. Their positions are those of statereel/model/request_parts.py.
 * @param {Table} table @param {SentPart} part @returns {string[]} */
export function partTexts(table, part) {
  const content = contentOf(table, part);
  return part.texts.map((path) => String(path.reduce((inner, key) => inner?.[key], content) ?? ""));
}
