// The one way to draw. `h` builds elements, and `fill` redraws a part of the page while keeping the focus, the selected
// text and scroll positions. Nothing is built from markup, so a run's text can never become HTML.
import { plural } from "./format.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */
/** @typedef {() => Node | undefined} Locator finds a node after a redraw, or the new node that took its place */
/** @typedef {{node: Node, offset: number}} Point */

/** @param {Child[]} children @returns {(Node | string)[]} */
function nodes(children) {
  const flat = /** @type {Leaf[]} */ (children.flat(2));
  return flat.flatMap((child) => (child instanceof Node ? child : child || child === 0 ? String(child) : []));
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element @param {Record<string, any>} attributes @param {Child[]} children @returns {T}
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on") && value) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const key in value) element.style.setProperty(key, value[key]);
    else if (name === "value") /** @type {any} */ (element).value = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  const content = nodes(children);
  for (const child of content) if (child instanceof Node && child.isConnected) remember(child);
  element.append(...content);
  return element;
}

/** Builds an HTML element. An attribute such as `onclick` adds a listener, and `style` takes an object of CSS
 * properties. Children that are false, null or empty are left out.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Record<string, any> | string} attributes a string is the class @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  const given = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return build(document.createElement(tag), given, children);
}

/** Builds an SVG element, as `h` does for HTML.
 * @param {string} tag @param {Record<string, any>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces an element's content, keeping the focus, the selected text and scroll positions.
 * @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const content = nodes(children);
  if (element.isConnected) remember(element);
  // A child that stays is not touched: removing it even briefly would interrupt typing with an input method.
  const staying = new Set(content.filter((child) => child instanceof Node && child.parentNode === element));
  if (staying.size) fillAround(element, staying, content);
  else element.replaceChildren(...content);
  restore();
}

/** Replaces an element, such as a "Show all" link, with other content.
 * @param {Element} element @param {Child[]} children */
export function replace(element, ...children) {
  element.replaceWith(...nodes(children));
}

/** Calls `listener` once, when the element has left the page. Streamlit removes components without telling them.
 * @param {Element} element @param {() => void} listener */
export function whenRemoved(element, listener) {
  const observer = new MutationObserver(() => {
    if (element.isConnected) return;
    observer.disconnect();
    listener();
  });
  observer.observe(document.body, { childList: true, subtree: true });
}

/** @param {Element} element @param {Set<Node | string>} staying @param {(Node | string)[]} content */
function fillAround(element, staying, content) {
  for (const child of [...element.childNodes]) if (!staying.has(child)) child.remove();
  let next = element.firstChild;
  for (const child of content) {
    if (child === next) next = next.nextSibling;
    else if (next) next.before(child);
    else element.append(child);
  }
}

/** A button that does not submit a form.
 * @param {Child} label @param {(event: MouseEvent) => any} onclick @param {Record<string, any>} attributes */
export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** A button that looks like a link.
 * @param {Child} label @param {(event: MouseEvent) => any} onclick @param {Record<string, any>} attributes */
export function link(label, onclick, attributes = {}) {
  return button(label, onclick, { class: "link", ...attributes });
}

/** Whether each fold is open, by key, so that scrubbing does not close it. */
const openFolds = new Map();

/** A `details` element whose content is built when it is first opened. With a key, it stays open across redraws.
 * @param {Child} summary @param {() => Child} content @param {string} [key] @param {boolean} [openAtFirst] */
export function fold(summary, content, key, openAtFirst = false) {
  const open = openFolds.get(key) ?? openAtFirst;
  const element = h("details", { open }, h("summary", {}, summary), open && content());
  element.addEventListener("toggle", () => {
    if (key) openFolds.set(key, element.open);
    if (element.open && element.children.length === 1) element.append(...nodes([content()]));
  });
  return element;
}

/** Text that shows only its start until the user asks for the rest. Laying out a megabyte would stall scrubbing.
 * @param {string} text @param {number} limit */
export function clipped(text, limit = 700) {
  if (text.length <= limit) return h("span", {}, text);
  const element = h("span", {}, `${text.slice(0, limit)}… `);
  element.append(showAll(text, () => fill(element, text)));
  return element;
}

/** The link that shows the rest of a long text.
 * @param {string} text @param {() => void} onclick */
export function showAll(text, onclick) {
  return link(`Show all ${plural(text.length, "character")}`, onclick);
}

/** The first few of many rows, and a link that shows the rest.
 * @template T @param {T[]} items @param {(item: T, i: number) => Child} row @param {number} limit @returns {Child[]} */
export function capped(items, row, limit = 8) {
  if (items.length <= limit + 1) return items.map(row);
  const more = link(`Show all ${items.length}`, () => replace(more, ...items.map(row).slice(limit)), {
    class: "link wide",
  });
  return [...items.slice(0, limit).map(row), more];
}

/** Copies text to the clipboard.
 * @param {string} text @param {HTMLElement} control shows that it worked */
export async function copy(text, control) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // The clipboard API is missing on plain HTTP, except on localhost.
    const box = h("textarea", { class: "offscreen", value: text });
    (control.isConnected ? control : document.body).after(box);
    box.select();
    document.execCommand("copy");
    box.remove();
  }
  control.classList.add("copied");
  setTimeout(() => control.classList.remove("copied"), 1200);
}

/** A block of source code with a Copy link.
 * @param {string} source */
export function code(source) {
  const control = link("Copy", () => copy(source, control), { class: "link copy" });
  return h("div", "code", control, h("pre", { tabindex: 0 }, clipped(source, 3000)));
}

// Keeping the focus, the selection and scroll positions

// Scroll positions and the selection are tracked through events, because reading them in a redraw would force a layout.
/** @type {Map<Element, [number, number]>} */
const scrolled = new Map();
/** @type {Point[]} the start and the end of the selected text */
let selected = [];

/** @type {{find: Locator, isTextBox: boolean} | null} the control to focus once it is drawn again */
let lostFocus = null;
/** @type {(() => boolean)[]} each says whether it could put its selection or scroll position back */
let restorers = [];

/** Whether a redraw has removed the text box that the user was typing in. */
export const isTextBoxAway = () => Boolean(lostFocus?.isTextBox);

/** Notes the focus, selection and scroll positions inside `part`, before it or its content leaves the page.
 * @param {Node} part */
function remember(part) {
  const active = document.activeElement;
  if (active && part.contains(active))
    lostFocus = { find: locator(part, active), isTextBox: active.matches("input, textarea") };
  for (const [element, position] of scrolled) {
    if (!element.isConnected) scrolled.delete(element);
    else if (part.contains(element)) rememberScroll(part, element, position);
  }
  if (selected.some(({ node }) => part.contains(node))) rememberSelection(part);
}

/** Puts back whatever `remember` noted and can be found again. */
function restore() {
  restorers = restorers.filter((restorer) => !restorer());
  if (!lostFocus) return;
  const control = /** @type {HTMLElement | undefined} */ (lostFocus.find());
  if (document.activeElement === document.body) control?.focus({ preventScroll: true });
  if (document.activeElement !== document.body) lostFocus = null;
}

/** @param {() => boolean} restorer tried until the redraw is over */
function addRestorer(restorer) {
  if (restorers.push(restorer) === 1) queueMicrotask(() => (restorers = []));
}

/** @param {Node} part @param {Element} element @param {[number, number]} position */
function rememberScroll(part, element, position) {
  const find = locator(part, element);
  const parent = element.parentNode;
  // An element that only gets new content keeps its scroll position by itself.
  const hasStayed = () => element === part && element.isConnected && element.parentNode === parent;
  addRestorer(() => {
    if (hasStayed()) return true;
    const again = /** @type {Element | undefined} */ (find());
    again?.scrollTo(...position);
    if (again) scrolled.set(again, position);
    return Boolean(again);
  });
}

/** @param {Node} part */
function rememberSelection(part) {
  const ends = selected.map(({ node, offset }) => ({ find: locator(part, node), offset }));
  addRestorer(() => {
    const [start, end] = ends.map(({ find, offset }) => ({ node: find(), offset }));
    if (!start.node || !end.node) return false;
    getSelection()?.setBaseAndExtent(start.node, start.offset, end.node, end.offset);
    selected = /** @type {Point[]} */ ([start, end]);
    return true;
  });
}

/** @param {Node} part @param {Node} node @returns {Locator} */
function locator(part, node) {
  if (node === part || !part.contains(node)) return () => (node.isConnected ? node : undefined);
  const nameOf = (/** @type {Node} */ other) => (other instanceof Element && other.ariaLabel) || other.textContent;
  const name = nameOf(node);
  const alike = () => within(part).filter((other) => other.nodeName === node.nodeName && nameOf(other) === name);
  const nth = alike().indexOf(node);
  return () => (node.isConnected ? node : part.isConnected ? alike()[nth] : undefined);
}

/** @param {Node} part @returns {Node[]} the node and all its descendants */
function within(part) {
  const walker = document.createTreeWalker(part);
  const found = [part];
  while (walker.nextNode()) found.push(walker.currentNode);
  return found;
}

/** @returns {Point[]} in text nodes, which can be found again by their text */
function selectedText() {
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return [];
  const range = selection.getRangeAt(0);
  const texts = within(range.commonAncestorContainer).filter(
    (node) => node instanceof Text && range.intersectsNode(node),
  );
  const [first, last] = /** @type {Text[]} */ ([texts[0], texts.at(-1)]);
  if (!first) return [];
  return [
    { node: first, offset: first === range.startContainer ? range.startOffset : 0 },
    { node: last, offset: last === range.endContainer ? range.endOffset : last.length },
  ];
}

/** @param {Event} event */
function noteScroll({ target }) {
  if (!(target instanceof Element)) return;
  if (target.scrollLeft || target.scrollTop) scrolled.set(target, [target.scrollLeft, target.scrollTop]);
  else scrolled.delete(target);
}

// The unit tests import this module in Node, which has no document.
if (typeof document !== "undefined") {
  document.addEventListener("scroll", noteScroll, { capture: true, passive: true });
  document.addEventListener("selectionchange", () => (selected = selectedText()));
  for (const name of ["pointerdown", "focusin"]) document.addEventListener(name, () => (lostFocus = null), true);
  document.addEventListener("click", ({ detail }) => detail && (lostFocus = null));
  document.addEventListener("keydown", ({ key }) => /^(Arrow|Home|End|Escape)/.test(key) && (lostFocus = null), true);
}
