// A text written as ranges of an earlier one plus what is new: the reading half of statereel/model/patches.py.

/** @typedef {(string | [start: number, end: number])[]} Parts */

const PAIR = /[\ud800-\udbff][\udc00-\udfff]/g;

/** Ranges count code points, and JavaScript counts a pair of surrogates as two. */
class Piece {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    /** Where each pair is, in code points. */
    this.pairs = Array.from(text.matchAll(PAIR), (match, i) => match.index - i);
    this.length = text.length - this.pairs.length;
  }

  /** @param {number} start @param {number} end */
  slice(start, end) {
    const offset = (/** @type {number} */ at) => at + this.pairs.findLastIndex((pair) => pair < at) + 1;
    return this.text.slice(offset(start), offset(end));
  }
}

/** A text after each of these patches. One that only changes the end copies nothing.
 * @param {string} text @param {Parts[]} patches */
export function patched(text, patches) {
  let pieces = [new Piece(text)];
  let length = pieces[0].length;
  const joined = () => pieces.map((piece) => piece.text).join("");
  for (const parts of patches) {
    const [head, ...rest] = parts;
    if (Array.isArray(head) && head[0] === 0 && rest.every((part) => typeof part === "string")) {
      while (length > head[1]) {
        const last = /** @type {Piece} */ (pieces.pop());
        length -= last.length;
        if (length >= head[1]) continue;
        pieces.push(new Piece(last.slice(0, head[1] - length)));
        length = head[1];
      }
      pieces.push(new Piece(rest.join("")));
      length += pieces[pieces.length - 1].length;
    } else {
      const whole = pieces.length === 1 ? pieces[0] : new Piece(joined());
      pieces = [new Piece(parts.map((part) => (typeof part === "string" ? part : whole.slice(...part))).join(""))];
      length = pieces[0].length;
    }
  }
  return joined();
}
