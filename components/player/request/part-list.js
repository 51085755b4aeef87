// The left side of the request view: what the tokens went to, how the request differs, and its parts.
import { fold, h, link, replace } from "../core/dom.js";
import { number, percent, plural } from "../core/format.js";
import { diffLines, diffSide } from "../values/diff.js";
import { switchOf } from "../values/viewer.js";
import { newSystemPrompt, parameterList } from "./editing.js";
import { keyOf, partRow } from "./parts.js";

/** @typedef {import("./data.js").Part} Part */
/** @typedef {import("./parts.js").PartContext} PartContext */
/** @typedef {import("../core/dom.js").Child} Child */
/** @typedef {"in order" | "largest first" | "marked"} PartOrder */

/** The kinds of part in a RequestSize, each with its label. */
export const KINDS = /** @type {const} */ ([
  ["unknown", "not saved"],
  ["system", "system prompt"],
  ["tools", "tools"],
  ["messages", "messages"],
]);
const FIRST_ROWS = 3;
const LAST_ROWS = 12;
const ROWS_A_CLICK = 200;
const MOST_TOOLS_SHOWN = 5;

/** The bar that shows each kind's share of the tokens, with its legend.
 * @param {import("../types.js").RequestSize} size */
export function shareBar(size) {
  const kinds = KINDS.filter(([kind]) => size[kind]);
  return h(
    "div",
    "shares",
    h("div", "bar", ...kinds.map(([kind]) => h("i", { class: kind, style: { flex: String(size[kind]) } }))),
    h(
      "div",
      "top",
      kinds.map(([kind, label]) => h("span", `legend ${kind}`, `${label} ${percent(size[kind], size.tokens)}`)),
      h("span", "gap"),
      h("span", "muted hint", size.counted ? "Estimates, scaled to the provider's count" : "All figures are estimates"),
    ),
  );
}

/** The boxes that say how the request differs from what the code built, from the state, and from the one before.
 * @param {PartContext} context @param {(name: string) => void} reveal opens a part and scrolls to it @returns {Child[]} */
export function comparisons({ player, request }, reveal) {
  const { implied, changes, difference, parts, leftOut } = request;
  if (implied) return [h("div", { class: "box finding note", "data-implied": true }, implied)];
  const counts = ["left out", "shortened", "changed", "added"].flatMap((mark) => {
    const count = [...parts, ...leftOut].filter((part) => part.mark === mark).length;
    return count ? `${plural(count, "message")} ${mark}` : [];
  });
  const differing = difference?.how !== "removed" && parts.find((part) => part.name === difference?.part);
  return [
    changes.length > 0 &&
      h(
        "div",
        { class: "box changed", "data-changed": true },
        h("b", {}, "This request was changed after the graph's code had built it"),
        diffLines(changes),
      ),
    h(
      "div",
      "against",
      h("span", "label", "Against the state"),
      h(
        "span",
        { class: counts.length ? "flag" : null, "data-against": "state" },
        counts.join(", ") || "No message was left out, shortened or added.",
      ),
      difference && [
        h(
          "span",
          "label",
          "Against ",
          link(`the request at ${difference.at}`, () => player.openModelCall(difference)),
        ),
        h(
          "div",
          { "data-against": "previous" },
          difference.summary,
          differing && [" ", link("Show", () => reveal(differing.name))],
          difference.before !== difference.after &&
            /** @type {const} */ (["del", "ins"]).map((side) =>
              h("code", "line", diffSide(difference.before, difference.after, side)),
            ),
        ),
      ],
    ),
  ];
}

/** Rows for the first and last few parts and for those that are open. A link stands for each stretch between them.
 * @param {PartContext} context @param {Part[]} parts @param {number} first @param {number} last @returns {HTMLElement[]} */
function rows(context, parts, first, last) {
  const { opened, draft } = context;
  const isDrafted = (/** @type {Part} */ part) => draft?.dropped.has(part.name) || draft?.hasEdited(part.name);
  const isShown = (/** @type {Part} */ part, /** @type {number} */ i) =>
    i < first ||
    i >= parts.length - last ||
    opened.has(keyOf(part)) ||
    opened.has(`row ${part.index}`) ||
    isDrafted(part);
  /** @type {(Part | Part[])[]} */
  const groups = [];
  parts.forEach((part, i) => {
    const latest = groups.at(-1);
    if (isShown(part, i)) groups.push(part);
    else if (Array.isArray(latest)) latest.push(part);
    else groups.push([part]);
  });
  return groups.map((group) => {
    if (!Array.isArray(group)) return partRow(context, group);
    if (group.length === 1) return partRow(context, group[0]);
    const show = () => {
      for (const part of group.slice(0, ROWS_A_CLICK)) opened.add(`row ${part.index}`);
      replace(more, rows(context, group, 0, 0));
    };
    const noun = group[0].kind === "tool" ? "more tool" : "more message";
    const more = link(`${plural(group.length, noun)} · ${plural(tokensOf(group), "token")}`, show, {
      class: "link more",
    });
    return more;
  });
}

/** @param {Part[]} parts */
const tokensOf = (parts) => parts.reduce((sum, part) => sum + part.tokens, 0);

/** @param {string} title @param {Part[]} parts @param {Child} [control] */
function heading(title, parts, control) {
  const size = h("span", "muted", plural(tokensOf(parts), "token"));
  return h("div", "heading", h("span", "title", `${title} · ${number(parts.length)}`), size, h("span", "gap"), control);
}

/** Every part of the request, under headings.
 * @param {PartContext} context @param {import("../types.js").ModelCall | undefined} call @returns {Child[]} */
export function partList(context, call) {
  const { player, request } = context;
  const order = player.state.partOrder;
  const ofKind = (/** @type {string} */ kind) => request.parts.filter((part) => part.kind === kind);
  const sorted = (/** @type {Part[]} */ parts) =>
    order === "largest first" ? [...parts].sort((one, other) => other.tokens - one.tokens) : parts;
  const [tools, messages] = [ofKind("tool"), ofKind("message")];
  const listed = order === "marked" ? messages.filter((part) => part.mark || part.isEdited) : sorted(messages);
  const choose = (/** @type {PartOrder} */ chosen) => player.dispatch({ type: "partOrderChosen", order: chosen });
  const orders = /** @type {PartOrder[]} */ (["in order", "largest first", "marked"]);
  const hasOrders = order !== "in order" || messages.length > FIRST_ROWS + LAST_ROWS || tools.length > MOST_TOOLS_SHOWN;
  const leftOut = () => h("div", {}, rows(context, request.leftOut, FIRST_ROWS, LAST_ROWS));
  return [
    ofKind("system").length ? ofKind("system").map((part) => partRow(context, part)) : newSystemPrompt(context),
    tools.length > 0 && [heading("Tools", tools), h("div", {}, rows(context, sorted(tools), MOST_TOOLS_SHOWN, 0))],
    heading("Messages", messages, hasOrders && switchOf("Which parts come first", orders, order, choose)),
    request.leftOut.length > 0 &&
      h(
        "div",
        "left-out",
        fold(`${plural(request.leftOut.length, "message")} in the state, not sent`, leftOut, "left out"),
      ),
    h(
      "div",
      {},
      order === "in order" ? rows(context, listed, FIRST_ROWS, LAST_ROWS) : rows(context, listed, LAST_ROWS, 0),
    ),
    order === "marked" && !listed.length && h("p", "muted", "No message was shortened, changed or added."),
    parameterList(context, call?.params ? player.run.table.view(call.params) : {}),
  ];
}
