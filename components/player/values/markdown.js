// Renders markdown without setting any HTML. Python parses each text, and sends a layout: a string of steps.
// "+12" shows the next 12 characters, "-2" skips 2, a letter opens an element and "." closes it.
import { clipped, fill, h, showAll } from "../core/dom.js";

const LINE_COST = 16;
const STEP = /([+-])(\d+)|([A-Z.])(?:'([^']*)')?/g;
/** @type {Record<string, keyof HTMLElementTagNameMap>} */
const TAGS = { P: "p", Q: "blockquote", U: "ul", O: "ol", F: "pre", C: "code", B: "strong", I: "em", S: "s", X: "hr" };
/** @type {Record<string, string>} */
const SIDES = { r: "right", c: "center" };
const RECENT_LEAVES = 64;

/** Draws a text, as markdown if it has a layout.
 * @param {string} text @param {{isRaw?: boolean, limit?: number}} options `limit`: characters shown before "Show all" */
export function richText(text, { isRaw = false, limit = 700 } = {}) {
  const steps = !isRaw && stepsOf(text);
  if (!steps) return h("div", "text", clipped(text, limit));
  const element = h("div", "text markdown");
  const drawAll = () => {
    fill(element);
    draw(element, text, steps, Infinity);
  };
  if (!draw(element, text, steps, limit)) element.append(showAll(text, drawAll));
  return element;
}

/** The text as it appears on screen, without its markup. Null if the text is not markdown.
 * @param {string} text */
export function drawnText(text) {
  const steps = stepsOf(text);
  if (!steps) return null;
  let [at, drawn] = [0, ""];
  for (const [, sign, count = 0] of steps.matchAll(STEP)) {
    if (sign === "+") drawn += text.slice(at, at + Number(count));
    at += Number(count);
  }
  return drawn + text.slice(at);
}

/** Follows the steps up to about `limit` characters, and returns whether the whole text fitted.
 * @param {HTMLElement} root @param {string} text @param {string} steps @param {number} limit */
function draw(root, text, steps, limit) {
  const open = [root];
  let [at, room] = [0, text.length > limit ? limit : Infinity];
  /** @param {number} length */
  const show = (length) => {
    const piece = text.slice(at, at + Math.min(length, Math.max(room, 0) + 80));
    const fits = piece.length === length;
    open[open.length - 1].append(fits ? piece : `${piece.replace(/\s+\S{0,40}$/, "")}…`);
    at += length;
    room -= length;
    return fits;
  };
  for (const [, sign, count, letter, argument = ""] of steps.matchAll(STEP)) {
    if (sign === "-") at += Number(count);
    else if (sign === "+") {
      if (!show(Number(count))) return false;
    } else if (letter === ".") open.pop();
    else {
      // Inline elements may run past the limit, to finish a row or sentence. Each new line counts as some characters.
      const isInLine = "DCBISAMK".includes(letter);
      if (room < (isInLine ? -200 : 0)) return false;
      room -= isInLine ? 1 : LINE_COST;
      open.push(opened(open[open.length - 1], letter, decodeURIComponent(argument)));
    }
  }
  return at >= text.length || show(text.length - at);
}

/** Adds the element that a letter stands for, and returns the element that takes its content.
 * @param {HTMLElement} parent @param {string} letter @param {string} argument @returns {HTMLElement} */
function opened(parent, letter, argument) {
  const add = (/** @type {HTMLElement} */ element) => parent.appendChild(element);
  switch (letter) {
    case "G":
    case "H":
      return add(h("div", { role: "heading", "aria-level": Number(argument || 1) + 1 }));
    case "L": {
      const item = add(h("li"));
      if (argument) item.setAttribute("value", argument);
      return item;
    }
    case "K":
      parent.closest("li")?.classList.add("task");
      return add(h("span", { role: "img", "aria-label": argument ? "done" : "not done" }, argument ? "☑ " : "☐ "));
    case "T":
      return add(h("div", { class: "table", tabindex: 0 })).appendChild(h("table", { "data-sides": argument }));
    case "R":
      return add(h("tr"));
    case "D": {
      const table = /** @type {HTMLElement} */ (parent.parentElement);
      const side = SIDES[table.dataset.sides?.[parent.childElementCount] ?? ""];
      return add(h(table.firstChild === parent ? "th" : "td", side ?? ""));
    }
    case "A":
      return add(linkTo(argument));
    case "M":
      return add(linkTo(argument, h("span", "muted", "Image, not fetched: ")));
    default:
      return add(h(TAGS[letter]));
  }
}

/** A link. Only web and mail addresses can be opened; any other address is just shown.
 * @param {string} address @param {HTMLElement} [label] */
function linkTo(address, label) {
  const url = /^(https?:\/\/|mailto:)/i.test(address) && URL.canParse(address) && new URL(address).href;
  if (!url)
    return h(
      "span",
      { class: "unlinked", title: `This address cannot be opened from here: ${address.slice(0, 300)}` },
      label,
    );
  // There is no href, because Chromium connects to a link's host as soon as the pointer is over it.
  const follow = () => window.open(url, "_blank", "noopener,noreferrer");
  const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && follow();
  return h("span", { role: "link", tabindex: 0, title: url, onclick: follow, onkeydown }, label);
}

// Layouts

/** Steps by text. The text is the key, so that code which shows a text need not know which value it came from.
 * @type {Map<string, string>} */
const permanent = new Map();
/** @type {Map<string, string>[]} the same for patched values; only recent ones are kept, to bound memory */
const recent = [];

/** Remembers the markdown steps of each text inside a value.
 * @param {any} value @param {string} layout JSON: a list of [path, steps]
 * @param {{isPatched: boolean}} options */
export function noteLayout(value, layout, { isPatched }) {
  if (!layout) return;
  const known = isPatched ? new Map() : permanent;
  for (const [path, steps] of JSON.parse(layout)) {
    let text = value;
    for (const key of path) text = text?.[key];
    known.set(text, steps);
  }
  if (isPatched) recent.unshift(known);
  if (recent.length > RECENT_LEAVES) recent.pop();
}

/** The steps that draw a text as markdown, or undefined if the text is not markdown.
 * @param {string} text */
export function stepsOf(text) {
  return permanent.get(text) ?? recent.find((known) => known.has(text))?.get(text);
}
