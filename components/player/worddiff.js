// Marks the words that a replacement took out and put in.
import { h } from "./dom.js";

const MOST_CELLS = 250_000;

/** @param {string} text */
function words(text) {
  return text.match(/\p{Script=Han}|[\p{L}\p{N}_]+|\s+|./gsu) ?? [];
}

/** @param {string} before @param {string} after @returns {(Node | string)[] | null} null if too long to compare */
export function wordDiff(before, after) {
  if (before.length + after.length > 8000) return null;
  const [a, b] = [words(before), words(after)];
  if (a.length * b.length > MOST_CELLS) return null;
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {(Node | string)[]} */
  const parts = [];
  let [i, j, gone, came] = [0, 0, "", ""];
  const flush = () => {
    if (gone) parts.push(h("del", {}, gone));
    if (came) parts.push(h("ins", {}, came));
    gone = came = "";
  };
  while (i < a.length || j < b.length) {
    if (i < a.length && a[i] === b[j]) {
      // A lone space between two changes would cut one phrase into confetti.
      if (gone && came && !a[i].trim() && a[i + 1] !== b[j + 1]) [gone, came] = [gone + a[i], came + b[j]];
      else (flush(), parts.push(a[i]));
      [i, j] = [i + 1, j + 1];
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) gone += a[i++];
    else came += b[j++];
  }
  flush();
  return parts;
}
