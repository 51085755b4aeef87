// Works out the rows of the message list, and draws the one-line rows that a long history starts with.
import { h } from "../core/dom.js";
import { counted, plural } from "../core/format.js";
import { stepsOf } from "../values/markdown.js";
import { jsonIn, shapeOf } from "../values/tree.js";
import { callsOf, callText, MARKS, shortId, textOf, textsOf, typeName } from "./card.js";

/** @typedef {import("../values/table.js").Message} Message */
/** @typedef {import("../values/table.js").Table} Table */
/** @typedef {import("../core/dom.js").Child} Child */
/**
 * @typedef {object} Row
 * @property {string} ref
 * @property {number} position
 * @property {string} [mark]
 * @property {Message} [before] the message that it replaced
 * @property {string} [beforeRef]
 * @property {Row[]} [cut] the many removed messages that this row stands for
 * @property {boolean} [isInCut]
 */

/** A history with more messages than this counts as long. */
export const FEW = 16;
const LONG_TEXT = 700;
const SIZED = 2000;
const LINE = 140;
const MOST_UNFOLDED_REMOVALS = 4;

/** A field's messages in order, each marked if the change added or replaced it. Removed messages are listed where
 * they were.
 * @param {import("../values/table.js").Table} table @param {string | undefined} ref
 * @param {import("../types.js").Change | undefined} change @returns {Row[]} */
export function rowsOf(table, ref, change) {
  const items = table.items(ref);
  const old = change ? table.items(change.before) : items;
  let same = 0;
  while (same < old.length && old[same] === items[same]) same++;
  /** @type {Row[]} */
  const rows = items.slice(0, same).map((item, position) => ({ ref: item, position }));
  const rest = old.slice(same);
  const replaced = new Set(change?.replaced);
  const key = (/** @type {string} */ item) =>
    replaced.size && replaced.has(table.message(item).id ?? "") ? `id ${table.message(item).id}` : item;
  const unmatched = new Map(rest.map((item, i) => [key(item), i]));
  const staying = new Set(items.slice(same).map(key));
  let next = 0;
  const addRemovedUpTo = (/** @type {number} */ end) => {
    for (; next < end; next++)
      if (!staying.has(key(rest[next]))) rows.push({ ref: rest[next], position: -1, mark: "removed" });
  };
  for (let position = same; position < items.length; position++) {
    const item = items[position];
    const i = unmatched.get(key(item));
    unmatched.delete(key(item));
    if (i !== undefined) addRemovedUpTo(i + 1);
    else while (next < rest.length && !staying.has(key(rest[next]))) addRemovedUpTo(next + 1);
    if (i === undefined) rows.push({ ref: item, position, mark: "added" });
    else
      rows.push(
        rest[i] === item
          ? { ref: item, position }
          : { ref: item, position, mark: "replaced", before: table.message(rest[i]), beforeRef: rest[i] },
      );
  }
  addRemovedUpTo(rest.length);
  return rows;
}

/** Classifies message histories. A "long" one starts in the compact view. A "rich" one is short, but has markdown or
 * JSON to render. A "plain" one needs no choice of views.
 * @param {Table} table @param {(string | undefined)[]} lists @returns {"long" | "rich" | "plain"} */
export function historyKind(table, lists) {
  const known = lists.flatMap((ref) => (ref && table.kind(ref) === "list" ? ref : []));
  if (known.some((ref) => table.length(ref) > FEW)) return "long";
  const messages = known.flatMap((ref) => table.items(ref)).map((item) => table.message(item));
  if (messages.some(({ content }) => textOf(content).length > LONG_TEXT)) return "long";
  const texts = messages.flatMap((message) => [
    ...textsOf(message.content),
    ...callsOf(message).flatMap((call) => Object.values(call.args ?? {})),
  ]);
  return texts.some((text) => typeof text === "string" && (stepsOf(text) || jsonIn(text))) ? "rich" : "plain";
}

/** Replaces each long stretch of removed messages with one summary row. If that row is open, the messages follow it.
 * @param {Row[]} rows @param {(row: Row) => boolean} isOpen @returns {Row[]} */
export function foldRemovals(rows, isOpen) {
  /** @type {Row[]} */
  const shown = [];
  for (let start = 0, end = 1; start < rows.length; start = end++) {
    while (rows[start].mark === "removed" && rows[end]?.mark === "removed") end++;
    const cut = rows.slice(start, end);
    if (cut.length <= MOST_UNFOLDED_REMOVALS) {
      shown.push(...cut);
      continue;
    }
    const head = { ref: `cut at ${start}`, position: -1, mark: "removed", cut };
    shown.push(head);
    if (isOpen(head)) for (const removed of cut) shown.push({ ...removed, isInCut: true });
  }
  return shown;
}

/** Draws the summary row for many removed messages.
 * @param {Table} table @param {Row[]} cut @param {Child} toggle */
export function cutRow(table, cut, toggle) {
  return h(
    "article",
    "card removed row cut",
    toggle,
    h("b", "mark removed", `− ${plural(cut.length, "message")} removed`),
    h("span", "line muted", counted(cut.map((row) => typeName(table.message(row.ref).type)))),
  );
}

/** The start of a text on one line, without markdown's signs for headings and emphasis.
 * @param {string} text */
function gist(text) {
  const json = jsonIn(text);
  if (json) return h("code", {}, shapeOf(json));
  return text
    .slice(0, LINE)
    .replace(/^#+ (.*)\n+/gm, "$1 · ")
    .replace(/\*\*|`/g, "");
}

/** Draws a message as one line.
 * @param {Message} message @param {import("./card.js").CardOptions} options @param {Child} toggle */
export function messageRow(message, { mark, orphan, callState, badges }, toggle) {
  const [text, calls] = [textOf(message.content), callsOf(message)];
  const states = calls.map((call) => callState?.(String(call.id)));
  const blocks = Array.isArray(message.content) ? message.content.map((block) => String(block?.type)) : [];
  const isResult = message.type === "tool";
  return h(
    "article",
    {
      class: ["card row", mark, isResult && !orphan && "result"].filter(Boolean).join(" "),
      [mark === "removed" ? "data-removed-id" : "data-message-id"]: message.id ?? "",
      "data-answers": message.tool_call_id,
    },
    toggle,
    h("b", {}, typeName(message.type)),
    message.id !== null && h("span", "id", shortId(String(message.id))),
    isResult && message.name && h("span", "muted", message.name.slice(0, 40)),
    h(
      "span",
      "line",
      calls.slice(0, 4).map((call) => h("code", { "data-call": call.id }, `${callText(call).slice(0, LINE)} `)),
      gist(text) || (!calls.length && h("span", "muted", counted(blocks) || "empty")),
    ),
    calls.length > 1 && h("span", "muted", plural(calls.length, "call")),
    text.length > SIZED && h("span", "muted hint", plural(text.length, "character")),
    message.status === "error" && h("span", "flag", "error"),
    orphan && h("span", "flag", "⚠ no call"),
    message.invalid_tool_calls?.[0] && h("span", "flag", "⚠ invalid arguments"),
    states.includes("missing") && h("span", "flag", "⚠ no result"),
    states.includes("waiting") && h("span", "muted", "result to come"),
    badges,
    mark && h("span", `mark ${mark}`, MARKS[mark]),
  );
}
