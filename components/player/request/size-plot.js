// Plots the size of each request in the run, by kind of part.
import { h } from "../core/dom.js";
import { number, plural } from "../core/format.js";
import { KINDS } from "./part-list.js";

/** @typedef {import("../types.js").RequestSize} RequestSize */

const MOST_BARS = 90;

/** A bar for each request, which opens it. In a long run, a bar is the largest of several requests.
 * @param {RequestSize[]} sizes @param {RequestSize} current @param {(size: RequestSize) => void} open */
export function sizePlot(sizes, current, open) {
  const isCurrent = (/** @type {RequestSize} */ size) => size.at === current.at && size.call === current.call;
  const stride = Math.ceil(sizes.length / MOST_BARS);
  const most = sizes.reduce((largest, size) => Math.max(largest, size.tokens), 1);
  const bars = Array.from({ length: Math.ceil(sizes.length / stride) }, (_, i) => {
    const group = sizes.slice(i * stride, (i + 1) * stride);
    const size = group.find(isCurrent) ?? group.reduce((one, other) => (other.tokens > one.tokens ? other : one));
    const height = (/** @type {number} */ tokens) => `${(100 * tokens) / most}%`;
    const cached = size.cached === null ? "" : `, ${number(size.cached)} cached`;
    const label = `Snapshot ${size.at}, ${size.node}: ${plural(size.tokens, "token")}${cached}`;
    return h(
      "button",
      {
        type: "button",
        class: size.node === current.node ? null : "other",
        title: label,
        "aria-label": label,
        "aria-current": isCurrent(size) && "true",
        tabindex: -1, // the keyboard has Previous and Next
        onclick: () => open(size),
      },
      KINDS.map(([kind]) => size[kind] > 0 && h("i", { class: kind, style: { height: height(size[kind]) } })),
      size.cached ? h("b", { style: { bottom: height(Math.min(size.cached, size.tokens)) } }) : null,
    );
  });
  const notes = [
    stride > 1 && `Each bar is the largest of ${stride} requests.`,
    sizes.some((size) => size.node !== current.node) && "Other nodes' requests are pale.",
  ];
  return h(
    "div",
    { class: "size-plot", role: "group", "aria-label": "Size over the run" },
    h("div", "heading", h("span", "title", "Size over the run"), h("span", "muted", `up to ${plural(most, "token")}`)),
    h("div", "bars", bars),
    h(
      "div",
      "top hint",
      KINDS.map(([kind, label]) => sizes.some((size) => size[kind]) && h("span", `legend ${kind}`, label)),
      sizes.some((size) => size.cached) && h("span", "legend cached", "cached"),
    ),
    h("div", "muted hint", notes.filter(Boolean).join(" ")),
  );
}
