// How a branch ended, beside how the run that it left ended.
import { clipped, h, link, plural } from "./dom.js";
import { wordDiff } from "./worddiff.js";

/** One side of a word diff.
 * @param {string} old @param {string} now @param {"del" | "ins"} side */
export function marked(old, now, side) {
  const parts = wordDiff(old, now);
  const text = side === "del" ? old : now;
  if (!parts || text.length > 400) return clipped(text, 400);
  return parts.filter((part) => typeof part === "string" || /** @type {Element} */ (part).localName === side);
}

/** @param {import("./player.js").Player} player @param {import("./types.js").Outcomes} outcomes */
export function outcomeBox(player, { original, title, turn, rows, more }) {
  const oldName = title === "main" ? "original" : "before";
  return h(
    "div",
    { class: "box equation outcome", role: "group", "aria-label": "Old and new outcome" },
    h(
      "div",
      "top wide",
      h("b", {}, turn ? `How turn ${turn} ends` : "How it ends"),
      h("span", "gap"),
      link("Compare", () => player.host.tell?.("compare", { other: original })),
    ),
    rows.map(({ field, old, new: now }) => [
      field !== "messages" && h("div", "name wide", field),
      h("div", "label", oldName),
      h("div", { class: "text", "data-outcome": "old" }, marked(old, now, "del")),
      h("div", "label", "now"),
      h("div", { class: "text", "data-outcome": "new" }, marked(old, now, "ins")),
      old === now && h("div", "muted wide", "The end is the same, though the way there differs."),
    ]),
    !rows.length && h("div", "wide", `The same as ${title === "main" ? "the original" : `“${title}”`}.`),
    more > 0 && h("div", "muted wide", `and ${plural(more, "more field")}`),
  );
}
