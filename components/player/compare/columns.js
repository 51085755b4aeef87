// Draws messages and values in columns, for the Compare, Design and Reducers pages.
import { capped, fill, fold, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { pathLine } from "../inspector/changes.js";
import { callsOf, callText, card, MARKS, textOf, typeName } from "../messages/card.js";
import { Table } from "../values/table.js";
import { tree, valueOf } from "../values/tree.js";

/** @typedef {import("../types.js").ChatStretch} Stretch */
/** @typedef {{mark?: string, before?: import("../values/table.js").Message, paths?: Stretch["paths"]}} Marks */

const LAST_LINES = 5;
const LAST_ROWS = 9;
const OPEN_ROWS = 2;
const SAME_AS_CONTEXT = 2;
const MORE_AT_ONCE = 50;

/** @param {Table} table @param {string} ref @param {string} key */
function drawValue(table, ref, key, isFolded = false) {
  if (table.type(ref) === "messages") return historyLines(table, ref, key);
  const isLeaf = !["list", "dict"].includes(table.kind(ref));
  return isLeaf && !isFolded ? tree(table.parsed(ref)) : valueOf(table, ref, key, !isFolded);
}

/** @param {Table} table @param {import("../types.js").Cell} cell @param {string} key for its folds @returns {HTMLElement} */
function drawCell(table, cell, key) {
  const { stack, message, value, label, paths } = cell;
  if (stack) return h("div", "cards", ...capped(stack, (item) => drawCell(table, item, key), 12));
  if (message) return card(table.message(message), { mark: cell.mark });
  if (cell.error) return h("div", "box finding error text", cell.error);
  if (cell.note) return h("p", "muted", cell.note);
  if (!value) return h("div");
  const foldKey = `${key} ${label}`;
  return h(
    "div",
    `box ${cell.mark ?? ""}`,
    label && h("div", "top", h("span", "name", label), cell.private && h("span", "tag", "private")),
    drawValue(table, value, foldKey, cell.folded),
    paths && table.parsed(paths).map(pathLine),
  );
}

/** Draws one frame: a heading for each column, then its sections.
 * @param {Table} table @param {import("../types.js").Frame} frame */
export function drawFrame(table, { headings, sections }) {
  return h(
    "div",
    { class: "sides", style: { "grid-template-columns": `repeat(${headings.length}, minmax(0, 1fr))` } },
    headings.map((heading) => h("div", "name", heading)),
    ...sections.flatMap(({ title, rows, chats }) => [
      title && h("div", { class: "title wide", "data-section": title }, title),
      chats && historiesSideBySide(table, chats),
      ...capped(rows, (row) => row.map((cell, column) => drawCell(table, cell, `frame ${title} ${column}`)), 30),
    ]),
  );
}

/** Draws a single frame with no slider, for the Reducers page.
 * @param {import("../app.js").Component<{text: string}>} component */
export default function mount({ data, parentElement }) {
  /** @type {import("../types.js").WithValues & {frame: import("../types.js").Frame}} */
  const { frame, nodes } = JSON.parse(data.text);
  const element = parentElement.querySelector(".reel") ?? parentElement.appendChild(h("div", "reel"));
  fill(element, drawFrame(new Table(nodes), frame));
}

// Message histories

/** @param {Table} table @param {string} ref @param {Marks} marks */
function wholeMessage(table, ref, { mark, before, paths = [] }) {
  const shown = card(table.message(ref), { mark, before });
  shown.append(...paths.map(pathLine));
  return shown;
}

/** A message as one line that opens into a card.
 * @param {Table} table @param {string} ref @param {string} key @param {Marks} marks */
function messageLine(table, ref, key, marks = {}) {
  const message = table.message(ref);
  const gist = textOf(message.content).slice(0, 200) || callsOf(message).map(callText).join(", ") || "(no text)";
  const summary = [
    marks.mark && h("span", `mark ${marks.mark}`, `${MARKS[marks.mark]} `),
    h("b", {}, typeName(message.type)),
    ` ${gist}`,
  ];
  const line = fold(summary, () => wholeMessage(table, ref, marks), `${key} ${ref}`);
  line.classList.add("gist");
  return line;
}

/** The last few of many rows, under a button that shows earlier ones.
 * @param {Iterator<Node[]>} rows from the end @param {number} count @param {string} label @returns {Node[]} */
function latest(rows, count, label) {
  let next = rows.next();
  const take = (/** @type {number} */ most) => {
    const taken = [];
    for (; !next.done && taken.length < most; next = rows.next()) taken.unshift(next.value);
    return taken.flat();
  };
  const showMore = () => {
    more.after(...take(MORE_AT_ONCE));
    if (next.done) more.remove();
  };
  const more = link(label, showMore, { class: "link wide" });
  const shown = take(count);
  return next.done ? shown : [more, ...shown];
}

/** @param {number} count @param {(i: number) => Node[]} row */
function* backwards(count, row) {
  for (let i = count - 1; i >= 0; i--) yield row(i);
}

/** The end of one message history, one line for each message.
 * @param {Table} table @param {string} ref @param {string} key */
function historyLines(table, ref, key) {
  const items = table.items(ref);
  if (!items.length) return h("p", "muted", "No messages");
  const rows = backwards(items.length, (i) => [messageLine(table, items[i], key)]);
  return h("div", {}, latest(rows, LAST_LINES, `Show earlier, of ${plural(items.length, "message")}`));
}

/** The ends of two message histories, side by side. Long stretches that are the same are folded.
 * @param {Table} table @param {import("../types.js").ChatPair} chats */
function historiesSideBySide(table, chats) {
  const [left, right, stretches] = [chats.left, chats.right, chats.stretches].map((ref) => table.items(ref));
  let differing = 0;

  /** @param {Stretch} stretch @param {number} i */
  const row = ({ kind, paths, ...spans }, i) => {
    const [old, current] = [left[spans.left[0] + i], right[spans.right[0] + i]];
    const isOpen = kind !== "same" && differing++ < OPEN_ROWS;
    /** @param {"left" | "right"} side @param {string} ref @param {Marks} marks */
    const cell = (side, ref, marks = {}) => {
      if (spans[side][0] + i >= spans[side][1]) return h("div");
      return isOpen ? wholeMessage(table, ref, marks) : messageLine(table, ref, side, marks);
    };
    if (kind === "unpaired") return [cell("left", old, { mark: "removed" }), cell("right", current, { mark: "added" })];
    const marks = kind === "same" ? {} : { mark: "replaced", before: table.message(old), paths };
    return [cell("left", old), cell("right", current, marks)];
  };

  function* rows() {
    for (let position = stretches.length - 1; position >= 0; position--) {
      /** @type {Stretch} */
      const stretch = table.parsed(stretches[position]);
      const count = Math.max(stretch.left[1] - stretch.left[0], stretch.right[1] - stretch.right[0]);
      const folded = stretch.kind === "same" && count > SAME_AS_CONTEXT + 1 ? count - SAME_AS_CONTEXT : 0;
      yield* backwards(count - folded, (i) => row(stretch, folded + i));
      if (!folded) continue;
      const hidden = backwards(folded, (i) => row(stretch, i));
      const content = () => h("div", "pairs", latest(hidden, MORE_AT_ONCE, "Show earlier"));
      yield [h("div", "wide muted", fold(`${folded} more that are the same`, content))];
    }
  }

  const label = `Show earlier, of ${left.length} and ${plural(right.length, "message")}`;
  return h("div", "pairs wide", latest(rows(), LAST_ROWS, label));
}
