// Carries the focus, the selected text and scroll positions over a redraw. dom.js calls this for every part it draws.

/** @typedef {() => Node | undefined} Finder gives a node again, or else the new one that stands for it */
/** @typedef {{node: Node, offset: number}} Point */

// Both are kept from events, because asking for them during a redraw would cost a layout.
/** @type {Map<Element, [number, number]>} */
const scrolled = new Map();
/** @type {Point[]} the start and the end of the selected text */
let selected = [];

/** @type {{find: Finder, isTextBox: boolean} | null} it waits for its control until the person turns elsewhere */
let lostFocus = null;
/** @type {(() => boolean)[]} each says whether it could put its selection or scroll position back */
let restorers = [];

/** A redraw has taken away the box that the person was typing in. */
export const isTextBoxAway = () => Boolean(lostFocus?.isTextBox);

/** Call before `part`, or what it holds, leaves the page.
 * @param {Node} part */
export function remember(part) {
  const active = document.activeElement;
  if (active && part.contains(active))
    lostFocus = { find: finder(part, active), isTextBox: active.matches("input, textarea") };
  for (const [element, position] of scrolled) {
    if (!element.isConnected) scrolled.delete(element);
    else if (part.contains(element)) rememberScroll(part, element, position);
  }
  if (selected.some(({ node }) => part.contains(node))) rememberSelection(part);
}

/** Call after a part has been drawn. */
export function restore() {
  restorers = restorers.filter((restorer) => !restorer());
  if (!lostFocus) return;
  const control = /** @type {HTMLElement | undefined} */ (lostFocus.find());
  if (document.activeElement === document.body) control?.focus({ preventScroll: true });
  if (document.activeElement !== document.body) lostFocus = null;
}

/** @param {() => boolean} restorer tried until the redraw is over */
function later(restorer) {
  if (restorers.push(restorer) === 1) queueMicrotask(() => (restorers = []));
}

/** @param {Node} part @param {Element} element @param {[number, number]} position */
function rememberScroll(part, element, position) {
  const find = finder(part, element);
  const parent = element.parentNode;
  // What is only given new content keeps its position by itself.
  const hasStayed = () => element === part && element.isConnected && element.parentNode === parent;
  later(() => {
    if (hasStayed()) return true;
    const again = /** @type {Element | undefined} */ (find());
    again?.scrollTo(...position);
    if (again) scrolled.set(again, position);
    return Boolean(again);
  });
}

/** @param {Node} part */
function rememberSelection(part) {
  const ends = selected.map(({ node, offset }) => ({ find: finder(part, node), offset }));
  later(() => {
    const [start, end] = ends.map(({ find, offset }) => ({ node: find(), offset }));
    if (!start.node || !end.node) return false;
    getSelection()?.setBaseAndExtent(start.node, start.offset, end.node, end.offset);
    selected = /** @type {Point[]} */ ([start, end]);
    return true;
  });
}

/** @param {Node} part @param {Node} node @returns {Finder} */
function finder(part, node) {
  if (node === part || !part.contains(node)) return () => (node.isConnected ? node : undefined);
  const nameOf = (/** @type {Node} */ other) => (other instanceof Element && other.ariaLabel) || other.textContent;
  const name = nameOf(node);
  const alike = () => within(part).filter((other) => other.nodeName === node.nodeName && nameOf(other) === name);
  const nth = alike().indexOf(node);
  return () => (node.isConnected ? node : part.isConnected ? alike()[nth] : undefined);
}

/** @param {Node} part @returns {Node[]} itself and all that it holds */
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

document.addEventListener("scroll", noteScroll, { capture: true, passive: true });
document.addEventListener("selectionchange", () => (selected = selectedText()));
for (const name of ["pointerdown", "focusin"]) document.addEventListener(name, () => (lostFocus = null), true);
document.addEventListener("click", ({ detail }) => detail && (lostFocus = null));
document.addEventListener("keydown", ({ key }) => /^(Arrow|Home|End|Escape)/.test(key) && (lostFocus = null), true);
