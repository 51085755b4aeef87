// Elements are built from nodes and text, never from markup, so users' text stays text.
import { remember, restore } from "./preserve.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */

const NUMBER = new Intl.NumberFormat("en");

/** @param {Child[]} children @returns {(Node | string)[]} */
function nodes(children) {
  const flat = /** @type {Leaf[]} */ (children.flat(2));
  return flat.flatMap((child) => (child instanceof Node ? child : child || child === 0 ? String(child) : []));
}

/**
 * @template {Element} T
 * @param {T} element @param {Record<string, any>} attributes @param {Child[]} children @returns {T}
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on") && value) element.addEventListener(name.slice(2), value);
    else if (name === "value") /** @type {any} */ (element).value = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  const content = nodes(children);
  for (const child of content) if (child instanceof Node && child.isConnected) remember(child);
  element.append(...content);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Record<string, any> | string} attributes a string is the class @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const given = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return build(document.createElement(tag), given, children);
}

/** @param {string} tag @param {Record<string, any>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the content, and keeps the focus, the selection and what is scrolled.
 * @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const content = nodes(children);
  if (element.isConnected) remember(element);
  // A child that stays is not touched: even a moment off the page would end an input method's composition.
  const staying = new Set(content.filter((child) => child instanceof Node && child.parentNode === element));
  if (staying.size) fillAround(element, staying, content);
  else element.replaceChildren(...content);
  restore();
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

/** @param {Child} label @param {(event: MouseEvent) => any} onclick @param {Record<string, any>} attributes */
export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** @param {Child} label @param {(event: MouseEvent) => any} onclick @param {Record<string, any>} attributes */
export function link(label, onclick, attributes = {}) {
  return button(label, onclick, { class: "link", ...attributes });
}

/** Open folds by key, so that scrubbing does not shut them. */
const openFolds = new Map();

/** A disclosure whose content is built when it is first opened.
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

/** Long text shows its start until asked: laying out a megabyte would stall scrubbing.
 * @param {string} text @param {number} limit */
export function clipped(text, limit = 700) {
  if (text.length <= limit) return h("span", {}, text);
  const element = h("span", {}, `${text.slice(0, limit)}… `);
  element.append(showAll(text, () => fill(element, text)));
  return element;
}

/** @param {string} text @param {() => void} onclick */
export function showAll(text, onclick) {
  return link(`Show all ${NUMBER.format(text.length)} characters`, onclick);
}

/** The first few of many rows, and a button for the rest.
 * @template T @param {T[]} items @param {(item: T, i: number) => Child} row @param {number} limit @returns {Child[]} */
export function capped(items, row, limit = 8) {
  if (items.length <= limit + 1) return items.map(row);
  const more = link(`Show all ${items.length}`, () => more.replaceWith(...nodes(items.map(row).slice(limit))), {
    class: "link wide",
  });
  return [...items.slice(0, limit).map(row), more];
}

/** @param {string} text @param {HTMLElement} control shows that it worked */
export async function copy(text, control) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Plain http beyond loopback has no clipboard API.
    const box = h("textarea", { class: "offscreen", value: text });
    (control.isConnected ? control : document.body).after(box);
    box.select();
    document.execCommand("copy");
    box.remove();
  }
  control.classList.add("copied");
  setTimeout(() => control.classList.remove("copied"), 1200);
}

/** @param {string} source */
export function code(source) {
  const control = link("Copy", () => copy(source, control), { class: "link copy" });
  return h("div", "code", control, h("pre", { tabindex: 0 }, clipped(source, 3000)));
}

/** @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${NUMBER.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  return ms < 1000 ? `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** "tools ×2, model"
 * @param {string[]} names */
export function counted(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => (count > 1 ? `${name} ×${count}` : name)).join(", ");
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}
