// Draws one part of a request: a row with its size and origin, which opens to its texts.
import { clipped, fill, fold, h, link } from "../core/dom.js";
import { number, percent } from "../core/format.js";
import { codeLine } from "../inspector/calls.js";
import { callsOf, callText, contentBlock, isText, textOf, typeName } from "../messages/card.js";
import { wordDiff } from "../values/diff.js";
import { contentOf, messageAt, partTexts } from "./data.js";
import { isBeingEdited, partControls, textEditor } from "./editing.js";

/** @typedef {import("./data.js").Part} Part */
/** @typedef {import("../core/dom.js").Child} Child */
/** @typedef {import("../types.js").PromptSource} PromptSource */
/**
 * @typedef {object} PartContext what the rows of one request share
 * @property {import("../core/player.js").Player} player
 * @property {import("./data.js").OpenRequest} request
 * @property {Record<number, PromptSource[]>} sources by `Part.index`
 * @property {import("../types.js").Place[]} causes where the sentences stand that the latest search found
 * @property {Set<string>} opened the keys of what the user has opened, which a redraw keeps open
 * @property {import("./draft.js").Draft | null} draft null if the request can only be viewed
 * @property {() => void} changed call it after changing the draft
 */

const LONGEST_SHOWN = 30_000;
const PREVIEW = 200;
/** @type {Record<string, string>} */
const MARK_TITLES = {
  added: "It is not in the state: the node or its middleware added it",
  shortened: "The state has a longer version of it",
  changed: "The state has another version of it",
};

/** Identifies a part in `PartContext.opened`. Messages that were left out may share a name.
 * @param {Part} part */
export const keyOf = (part) => (part.mark === "left out" ? `left out ${part.index}` : `part ${part.name}`);

/** The row for a part. Its body is built when it is opened.
 * @param {PartContext} context @param {Part} part */
export function partRow(context, part) {
  const { player, request, opened } = context;
  const content = contentOf(player.run.table, part);
  const isSent = part.mark !== "left out";
  const share = percent(part.tokens, request.size.tokens);
  const { difference } = request;
  const isFirstDifference = difference?.part === part.name && ["changed", "added"].includes(difference.how);
  const summary = [
    part.kind === "tool"
      ? h("span", "name", part.name.replace("tool:", ""))
      : h("b", { title: part.name }, part.kind === "system" ? "System prompt" : typeName(content.type)),
    part.mark && isSent && h("span", { class: "tag", title: MARK_TITLES[part.mark] }, part.mark),
    part.isEdited && h("span", { class: "tag edited", title: "statereel changed it before it was sent" }, "edited"),
    h("span", "tag edited draft-tag", "your edit"),
    isSent && isFirstDifference && h("span", "tag answered", "first difference"),
    h("span", "line muted", preview(context, part, content)),
  ];
  const show = (/** @type {boolean} */ isOpen) => {
    opened[isOpen ? "add" : "delete"](keyOf(part));
    toggle.ariaExpanded = String(isOpen);
    row.classList.toggle("open", isOpen);
    row.classList.toggle("drafted", isSent && !isOpen && Boolean(context.draft?.hasEdited(part.name)));
    row.classList.toggle("dropped", isSent && Boolean(context.draft?.dropped.has(part.name)));
    const redraw = (/** @type {boolean} */ opens) => {
      show(opens);
      row.querySelector("textarea")?.focus({ preventScroll: true });
    };
    fill(
      head,
      toggle,
      origin(context, part),
      partControls(context, part, redraw),
      h("span", { class: "tokens", title: "Tokens, estimated" }, number(part.tokens)),
      h("span", "share muted", isSent && share),
    );
    fill(row, head, isOpen && partBody(context, part));
  };
  const toggle = h(
    "button",
    { type: "button", class: "part-toggle", onclick: () => show(!row.matches(".open")) },
    summary,
  );
  const head = h("div", "part-head");
  const row = h("div", { class: "part", "data-kind": part.kind, [isSent ? "data-part" : "data-left-out"]: part.name });
  show(opened.has(keyOf(part)));
  return row;
}

/** @param {PartContext} context @param {Part} part @param {any} content */
function preview({ player }, part, content) {
  if (part.kind === "tool") return partTexts(player.run.table, part)[0]?.slice(0, PREVIEW);
  const text = [textOf(content.content).slice(0, PREVIEW), ...callsOf(content).map(callText)].join(" ").trim();
  return text || (Array.isArray(content.content) && content.content.map((/** @type {any} */ b) => b?.type).join(", "));
}

/** The link to the snapshot that wrote a message, or else to the source that most of the part comes from.
 * @param {PartContext} context @param {Part} part */
function origin({ player, sources }, part) {
  const { at, node } = part;
  if (at === undefined) {
    const [main] = [...(sources[part.index] ?? [])].sort((a, b) => b.end - b.start - (a.end - a.start));
    return codeLine(main);
  }
  const writer = node ?? (player.run.outline[at]?.source === "edit" ? "edit" : "input");
  const go = () => {
    player.dispatch({ type: "modelCallClosed" });
    player.go(at);
  };
  return link(`${writer} at ${at}`, go, { class: "link writer-link", title: `Go to snapshot ${at}, which wrote it` });
}

/** @param {PartContext} context @param {Part} part */
function partBody(context, part) {
  const { table } = context.player.run;
  const content = contentOf(table, part);
  const draw = isBeingEdited(context, part) ? textEditor : textBox;
  const texts = partTexts(table, part).map((text, position) => draw(context, part, position, text));
  return h(
    "div",
    "part-body",
    ...(part.kind === "tool" ? toolBody : messageBody)(content, part, texts),
    part.origin && stateVersion(messageAt(table, part.origin), content),
    part.kind === "message" &&
      h("div", "muted hint", h("code", {}, part.name), part.field && [" in the field ", h("code", {}, part.field)]),
  );
}

/** One text as the model read it, with a link beside each stretch that the project's source has.
 * @param {PartContext} context @param {Part} part @param {number} position @param {string} text */
function textBox({ sources, causes }, part, position, text) {
  const spans = (sources[part.index] ?? []).filter((source) => source.text === position);
  const lines = spans.length ? text.split("\n") : [text];
  const marks = causes
    .filter((place) => place.part === part.name && place.text === position)
    .flatMap((place) => rangeOf(place, text))
    .sort((one, other) => one.from - other.from);
  const offset = (/** @type {number} */ line) => lines.slice(0, line).reduce((sum, { length }) => sum + length + 1, 0);
  /** @param {number} start @param {number} end @param {PromptSource} [source] */
  const stretch = (start, end, source) =>
    start < end &&
    h(
      "div",
      source ? "stretch found" : "stretch",
      h("div", "text", markedText(text, offset(start), offset(end), marks)),
      codeLine(source),
    );
  return h(
    "div",
    { class: "part-text", "data-text": position },
    spans.map((span, i) => [stretch(spans[i - 1]?.end ?? 0, span.start), stretch(span.start, span.end, span)]),
    stretch(spans.at(-1)?.end ?? 0, lines.length),
  );
}

/** Finds a sentence in its text. Redaction may have changed one of the two, and then nothing is found.
 * @param {import("../types.js").Place} place @param {string} text */
function rangeOf({ quote, nth = 0 }, text) {
  let from = text.indexOf(quote);
  for (let passed = 0; passed < nth && from >= 0; passed++) from = text.indexOf(quote, from + 1);
  return from < 0 ? [] : [{ from, to: from + quote.length }];
}

/** A stretch of a text, with the parts of these ranges that lie in it marked.
 * @param {string} text @param {number} start @param {number} end @param {{from: number, to: number}[]} marks */
function markedText(text, start, end, marks) {
  const pieces = [];
  for (const { from, to } of marks.filter((mark) => mark.from < end && mark.to > start)) {
    const [first, last] = [Math.max(from, start), Math.min(to, end)];
    pieces.push(clipped(text.slice(start, first), LONGEST_SHOWN), h("mark", {}, text.slice(first, last)));
    start = last;
  }
  return [...pieces, clipped(text.slice(start, end), LONGEST_SHOWN)];
}

/** The texts whose paths begin with `start`, each labelled with the rest of its path.
 * @param {Part} part @param {HTMLElement[]} texts @param {(string | number)[]} start @param {(rest: string) => string} name */
function labelled(part, texts, start, name = (rest) => rest) {
  return part.texts.flatMap((path, position) => {
    if (!start.every((key, i) => path[i] === key)) return [];
    const label = name(path.slice(start.length).join("."));
    return h("div", {}, label && h("span", "key muted", label), texts[position]);
  });
}

/** @param {any} tool @param {Part} part @param {HTMLElement[]} texts @returns {Child[]} */
function toolBody(tool, part, texts) {
  const parameter = (/** @type {string} */ path) =>
    path.replace(/\b(function|parameters|input_schema|properties)\.|\.?description$/g, "").replace(/\.$/, "");
  const schema = () => h("pre", {}, clipped(JSON.stringify(tool, null, 2), LONGEST_SHOWN));
  return [...labelled(part, texts, [], parameter), fold("Whole definition", schema)];
}

/** @param {import("../values/table.js").Message} message @param {Part} part @param {HTMLElement[]} texts @returns {Child[]} */
function messageBody(message, part, texts) {
  const unlabelled = (/** @type {(string | number)[]} */ start) => labelled(part, texts, start, () => "");
  const block = (/** @type {any} */ item, /** @type {number} */ i) => [
    ...unlabelled(["content", i]),
    !isText(item) && contentBlock(item, message, { isRaw: true }),
  ];
  const blocks = Array.isArray(message.content) ? message.content.flatMap(block) : unlabelled(["content"]);
  const calls = callsOf(message).map((call, i) =>
    h("div", "part-call", h("code", {}, callText(call)), labelled(part, texts, ["tool_calls", i, "args"])),
  );
  return [...blocks, ...calls];
}

/** Shows what the state has of a message that was shortened or changed.
 * @param {import("../values/table.js").Message} held @param {import("../values/table.js").Message} sent */
function stateVersion(held, sent) {
  const [before, after] = [held, sent].map((message) =>
    [textOf(message.content), ...callsOf(message).map((call) => JSON.stringify(call.args))].join("\n"),
  );
  const diff = () => h("div", "text", (before !== after && wordDiff(before, after)) || clipped(before, LONGEST_SHOWN));
  return fold("How it differs from the state", diff);
}
