// Compares two texts, line by line for the viewer or word by word for a message. Both use the same alignment.
import { clipped, h, link, replace } from "../core/dom.js";
import { plural } from "../core/format.js";

/** @typedef {{mark: "" | "removed" | "added", lines: string[]}} LineGroup */
/** @typedef {string | {gone: string, came: string}} WordGroup text that is the same in both, or a change */

const MOST_LINE_EDITS = 1500;
const MOST_WORD_PAIRS = 1_000_000;
const LONGEST_COMPARED = 200_000;
const KEPT_AROUND = 160;
/** Ways to split a text, each used if the one before would take too long: words, sentences and lines, paragraphs. */
const SPLITS = [/\p{Script=Han}|[\p{L}\p{N}_]+|\s+|./gsu, /[^.。\n]+[.。\n]*|./gsu, /.+?(?:\n\n|$)/gsu];

/** The fewest removals and additions that turn `a` into `b`, by Myers' algorithm, whose cost follows how much differs.
 * Returns a mark for each item in order, with "" for an item that both have, or null if more than `mostEdits` differ.
 * @param {string[]} a @param {string[]} b @returns {LineGroup["mark"][] | null} */
export function align(a, b, mostEdits = Infinity) {
  const [n, m] = [a.length, b.length];
  // For each number of removals and additions: how many items at the end of `a` they can cover. The search runs from
  // the end, so that its result can be read from the start, with removals before additions.
  const reach = new Int32Array((Math.min(n, mostEdits) + 1) * (Math.min(m, mostEdits) + 1));
  /** @type {number[]} the entry for some removals and additions is at `offsets[removed + added] + removed` */
  const offsets = [];
  let size = 0;
  for (let edits = 0; edits <= mostEdits; edits++) {
    const fewest = Math.max(0, edits - m);
    const most = Math.min(edits, n);
    const previous = edits ? offsets[edits - 1] : 0;
    offsets.push(size - fewest);
    for (let removed = fewest; removed <= most; removed++) {
      const added = edits - removed;
      let x = Math.max(removed ? reach[previous + removed - 1] + 1 : 0, added ? reach[previous + removed] : 0);
      let y = x - removed + added;
      while (x < n && y < m && a[n - 1 - x] === b[m - 1 - y]) (x++, y++);
      reach[size++] = x;
      if (x >= n && y >= m) return readMarks(a, b, reach, offsets, removed);
    }
  }
  return null;
}

/** Reads the result of `align`'s search. An item is removed wherever the remaining edits can still cover the rest.
 * @param {string[]} a @param {string[]} b @param {Int32Array} reach @param {number[]} offsets @param {number} removed */
function readMarks(a, b, reach, offsets, removed) {
  /** @type {LineGroup["mark"][]} */
  const marks = [];
  let [i, j, edits] = [0, 0, offsets.length - 1];
  while (i < a.length || j < b.length) {
    if (i < a.length && a[i] === b[j]) {
      marks.push("");
      i++;
      j++;
      continue;
    }
    edits--;
    if (removed && reach[offsets[edits] + removed - 1] >= a.length - i - 1) {
      marks.push("removed");
      removed--;
      i++;
    } else {
      marks.push("added");
      j++;
    }
  }
  return marks;
}

/** Splits two lists into their common start, their common end, and the part of each that lies between.
 * @param {string[]} a @param {string[]} b */
function trimmed(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [old, now] = [a, b].map((items) => items.slice(start, items.length - end));
  return { head: a.slice(0, start), old, now, tail: a.slice(a.length - end) };
}

/** Groups the lines of two texts into unchanged, removed and added ones. If too many differ, every line between the
 * first and the last change counts as replaced, and `isExact` is false.
 * @param {string} before @param {string} after */
export function lineDiff(before, after) {
  const { head, old, now, tail } = trimmed(before ? before.split("\n") : [], after ? after.split("\n") : []);
  const marks = old.length && now.length ? align(old, now, MOST_LINE_EDITS) : undefined;
  /** @type {LineGroup[]} */
  const groups = [];
  /** @param {LineGroup["mark"]} mark @param {string} line */
  const add = (mark, line) => {
    const last = groups.at(-1);
    if (last?.mark === mark) last.lines.push(line);
    else groups.push({ mark, lines: [line] });
  };
  for (const line of head) add("", line);
  let [i, j] = [0, 0];
  for (const mark of marks ?? []) {
    add(mark, mark === "added" ? now[j] : old[i]);
    if (mark !== "added") i++;
    if (mark !== "removed") j++;
  }
  for (const line of old.slice(i)) add("removed", line);
  for (const line of now.slice(j)) add("added", line);
  for (const line of tail) add("", line);
  return { groups, isExact: marks !== null };
}

/** Splits two texts into unchanged text and changed words. Null if they are too long to compare.
 * @param {string} before @param {string} after */
export function wordChanges(before, after) {
  if (before.length + after.length > LONGEST_COMPARED) return null;
  /** @type {WordGroup[]} */
  const joined = [];
  for (const group of compared(before, after, SPLITS.length)) {
    const last = joined.length - 1;
    if (typeof group === "string" && typeof joined[last] === "string") joined[last] += group;
    else if (group) joined.push(group);
  }
  return joined;
}

/** Compares two texts with the finest split that is fast enough.
 * @param {string} before @param {string} after @param {number} splits how many of SPLITS may be tried
 * @returns {WordGroup[]} */
function compared(before, after, splits) {
  for (let level = 0; level < splits; level++) {
    const { head, old, now, tail } = trimmed(before.match(SPLITS[level]) ?? [], after.match(SPLITS[level]) ?? []);
    if (old.length * now.length > MOST_WORD_PAIRS) continue;
    const middle = grouped(old, now).flatMap((group) => (typeof group === "string" ? [group] : refined(group, level)));
    return [head.join(""), ...middle, tail.join("")];
  }
  return [{ gone: before, came: after }];
}

/** Compares a changed part again with a finer split. If each of many sentences changed, they are compared in pairs.
 * @param {{gone: string, came: string}} change @param {number} level of the split that found it @returns {WordGroup[]} */
function refined({ gone, came }, level) {
  if (!level) return [{ gone, came }];
  const [old, now] = [gone.match(SPLITS[level]) ?? [], came.match(SPLITS[level]) ?? []];
  if (old.length !== now.length) return compared(gone, came, level);
  return old.flatMap((piece, i) => compared(piece, now[i], level));
}

/** Aligns two lists of words, and joins neighbouring removals and additions into one change.
 * @param {string[]} a @param {string[]} b @returns {WordGroup[]} */
function grouped(a, b) {
  if (!a.length || !b.length) return [{ gone: a.join(""), came: b.join("") }];
  /** @type {WordGroup[]} */
  const groups = [];
  let [i, j, gone, came] = [0, 0, "", ""];
  const endChange = () => {
    if (gone || came) groups.push({ gone, came });
    gone = came = "";
  };
  for (const mark of align(a, b) ?? []) {
    if (mark === "removed") gone += a[i++];
    else if (mark === "added") came += b[j++];
    else {
      // A single space between two changes joins them, so that a replaced phrase stays in one piece.
      if (gone && came && !a[i].trim() && a[i + 1] !== b[j + 1]) [gone, came] = [gone + a[i], came + b[j]];
      else (endChange(), groups.push(a[i]));
      [i, j] = [i + 1, j + 1];
    }
  }
  endChange();
  return groups;
}

/** Draws a text with its removed words in `del` and its added words in `ins`. Null if it is too long to compare.
 * @param {string} before @param {string} after @returns {(Node | string)[] | null} */
export function wordDiff(before, after) {
  const groups = wordChanges(before, after);
  return groups && groups.flatMap((group) => (typeof group === "string" ? drawUnchanged(group) : drawChange(group)));
}

/** @param {{gone: string, came: string}} change @returns {(Node | string)[]} */
function drawChange({ gone, came }) {
  /** @param {"del" | "ins"} tag @param {string} text */
  const marked = (tag, text) => (text ? [h(tag, {}, text.length > 2000 ? clipped(text, 2000) : text)] : []);
  return [...marked("del", gone), ...marked("ins", came)];
}

/** Folds the middle of a long unchanged text, so that the changes are in view.
 * @param {string} text @returns {(Node | string)[]} */
function drawUnchanged(text) {
  const [start, end] = [text.indexOf(" ", KEPT_AROUND) + 1, text.lastIndexOf(" ", text.length - KEPT_AROUND)];
  if (!start || end - start < 2 * KEPT_AROUND) return [text];
  const middle = text.slice(start, end);
  const more = link(`… ${plural(middle.length, "unchanged character")} …`, () => replace(more, middle));
  return [text.slice(0, start), more, text.slice(end)];
}

/** One side of a word diff: the old text with its deletions, or the new text with its insertions.
 * @param {string} old @param {string} now @param {"del" | "ins"} side */
export function diffSide(old, now, side) {
  const parts = wordDiff(old, now);
  const text = side === "del" ? old : now;
  if (!parts || text.length > 400) return clipped(text, 400);
  return parts.filter((part) => typeof part === "string" || /** @type {Element} */ (part).localName === side);
}

/** Draws the diffs that the server made of a request's parts.
 * @param {import("../types.js").PartDiff[]} diffs @param {boolean} withTitles */
export function diffLines(diffs, withTitles = true) {
  const line = (/** @type {string} */ text) => h(text[0] === "+" ? "ins" : text[0] === "-" ? "del" : "span", {}, text);
  return diffs.map(({ title, lines }) =>
    h(
      "div",
      {},
      withTitles && h("div", "label", title),
      h("pre", { class: "diff-lines", tabindex: 0 }, lines.map(line)),
    ),
  );
}
