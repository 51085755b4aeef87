// Draws one message as a card, and has the helpers that read a message's text and tool calls.
import { capped, clipped, copy, fold, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { wordDiff } from "../values/diff.js";
import { richText } from "../values/markdown.js";
import { brief, isContainer } from "../values/table.js";
import { jsonIn, shapeOf, tree } from "../values/tree.js";

/** @typedef {import("../values/table.js").Message} Message */
/** @typedef {import("../core/dom.js").Child} Child */
/**
 * @typedef {object} CardOptions
 * @property {string} [mark] added, replaced or removed
 * @property {Message} [before] the message that this one replaced
 * @property {(call: string) => string} [callState] answered, waiting or missing; or made, if the tool ran in a step that did not finish
 * @property {boolean} [orphan] a result with no call
 * @property {boolean} [copy] the message is shown a second time, outside the message list
 * @property {boolean} [isRaw] show text as it was written, without rendering markdown or JSON
 * @property {number} [limit] how many characters of a text are shown before "Show all"
 * @property {(id: string) => void} [onId]
 * @property {Child} [actions]
 * @property {Child} [badges]
 */

/** @type {Record<string, string>} */
const TYPES = { human: "Human", ai: "AI", system: "System", tool: "Tool", remove: "RemoveMessage" };
/** The label for each kind of change.
 * @type {Record<string, string>} */
export const MARKS = { added: "+ added", replaced: "~ replaced", removed: "− removed", changed: "~ changed" };
const LONGEST_ARGUMENT = 160;
const CALL_BLOCKS = ["tool_use", "tool_call", "function_call"];

/** Whether a content block is text.
 * @param {any} block */
export const isText = (block) => typeof block === "string" || block?.type === "text";

/** The text of a message's content, which is a string or a list of blocks.
 * @param {any} content @returns {string} */
export function textOf(content) {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content
    .filter(isText)
    .map((block) => block.text ?? (typeof block === "string" ? block : ""))
    .join("\n");
}

/** A message's tool calls, including the invalid ones.
 * @param {Message} message */
export function callsOf(message) {
  return message.invalid_tool_calls
    ? [...(message.tool_calls ?? []), ...message.invalid_tool_calls]
    : (message.tool_calls ?? []);
}

/** The name to show for a type of message, such as "AI".
 * @param {string} type */
export function typeName(type) {
  return Object.hasOwn(TYPES, type) ? TYPES[type] : type;
}

/** An id with its middle left out, if it is long.
 * @param {string} id */
export function shortId(id) {
  return id.length > 16 ? `${id.slice(0, 6)}…${id.slice(-6)}` : id || '""';
}

/** @param {string | null | undefined} id @param {(id: string) => void} [onId] */
function idChip(id, onId) {
  if (id == null) return h("span", "id none", "no id");
  const click = () => {
    copy(id, chip);
    onId?.(id);
  };
  const title = `${id}\nClick to copy${onId ? " and mark where it changed" : ""}`;
  const chip = link(shortId(String(id)), click, { class: "id", title });
  return chip;
}

/** Draws an image only if the message holds its data. Fetching a URL would tell its server that the run was viewed.
 * @param {any} block */
function image(block) {
  const data = block.base64 ?? block.data ?? block.source?.data;
  const mime = block.mime_type ?? block.source?.media_type ?? "image/png";
  const url = String(
    data
      ? `data:${mime};base64,${data}`
      : (block.image_url?.url ?? block.image_url ?? block.url ?? block.source?.url ?? block.file_id),
  );
  if (/^data:image\/(png|jpe?g|gif|webp);base64,/.test(url))
    return h("img", { src: url, alt: "An image in the message" });
  return h("div", "block", h("span", "muted", "Image, not fetched: "), clipped(url, 200));
}

/** Draws one block of a message's content.
 * @param {any} block @param {Message} message @param {CardOptions} options @returns {Child} */
export function contentBlock(block, message, options) {
  if (isText(block)) {
    const text = textOf([block]);
    const json = !options.isRaw && jsonIn(text);
    return json
      ? fold(h("code", {}, shapeOf(json)), () => tree(json), message.id ? `json ${message.id}` : undefined)
      : richText(text, options);
  }
  const type = String(block?.type ?? "block");
  if (["image", "image_url", "input_image"].includes(type)) return image(block);
  if (["reasoning", "thinking", "redacted_thinking"].includes(type)) {
    const summary = Array.isArray(block.summary)
      ? block.summary.map((/** @type {any} */ part) => part?.text).join("\n")
      : "";
    const thought = String(block.reasoning || block.thinking || summary || "Hidden by the provider.");
    return fold("Reasoning", () => h("div", "muted", richText(thought, options)));
  }
  if (CALL_BLOCKS.includes(type)) {
    const listed = callsOf(message).some((call) => call.id === (block.call_id ?? block.id));
    return (
      !listed &&
      h(
        "div",
        "call",
        h("code", {}, callText({ name: block.name, args: block.input ?? block.args ?? block.arguments })),
      )
    );
  }
  return fold(`${type} block`, () => h("pre", {}, clipped(JSON.stringify(block, null, 2))));
}

/** A tool call on one line, such as `add(a=1, b=2)`.
 * @param {import("../values/table.js").ToolCall} call */
export function callText(call) {
  return callWithout(call, []);
}

/** @param {import("../values/table.js").ToolCall} call @param {string[]} leftOut the arguments that are shown elsewhere */
function callWithout({ name, args }, leftOut) {
  const named =
    args && typeof args === "object"
      ? Object.entries(args).map(([key, value]) => `${key}=${leftOut.includes(key) ? "…" : brief(value, 300)}`)
      : [args ?? ""];
  return `${name}(${named.join(", ")})`;
}

/** A tool call's line, with "…" for each long argument, and a fold for each of those arguments.
 * @param {import("../values/table.js").ToolCall} call @param {import("../values/table.js").ToolCall | undefined} old the call that it replaced
 * @param {CardOptions} options */
function callParts(call, old, options) {
  const isLong = (/** @type {any} */ value) => asText(value).length > LONGEST_ARGUMENT;
  const long = isContainer(call.args) ? Object.keys(call.args).filter((key) => isLong(call.args[key])) : [];
  /** @param {import("../values/table.js").ToolCall} shown */
  const line = (shown) => callWithout(shown, long);
  const argument = (/** @type {string} */ key) => {
    const [value, text] = [call.args[key], asText(call.args[key])];
    const before = old?.args?.[key] === undefined ? text : asText(old.args[key]);
    const size = typeof value === "string" ? plural(value.length, "character") : shapeOf(value);
    const opening = typeof value === "string" && ` · ${value.slice(0, 200)}`;
    const summary = [h("span", "key", key), " ", h("span", "muted", size, opening)];
    const diff = before !== text && wordDiff(before, text);
    if (diff) return fold(summary, () => h("div", "text", diff), undefined, true);
    const whole = () =>
      typeof value === "string" || options.isRaw ? richText(text, { isRaw: options.isRaw, limit: 5000 }) : tree(value);
    return fold(summary, whole, `argument ${call.id} ${key}`);
  };
  return {
    line: h("code", {}, (old && wordDiff(line(old), line(call))) ?? clipped(line(call))),
    folds: long.length > 0 && h("div", "arguments", ...capped(long, argument)),
  };
}

/** @param {any} value */
function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** @param {Message} message @param {CardOptions} options @returns {Child} */
function content(message, options) {
  const { before } = options;
  const diff =
    before &&
    textOf(before.content) !== textOf(message.content) &&
    wordDiff(textOf(before.content), textOf(message.content));
  const blocks = Array.isArray(message.content) ? message.content : message.content ? [String(message.content)] : [];
  const rest = blocks.filter((block) => !(diff && isText(block))).map((block) => contentBlock(block, message, options));
  return /** @type {any} */ ([diff && h("div", "text", diff), ...rest]);
}

/** @param {import("../values/table.js").ToolCall} call @param {CardOptions} options */
function callRow(call, options) {
  const { before, callState } = options;
  const old = before && callsOf(before).find((other) => other.id === call.id);
  const state = callState?.(String(call.id));
  const { line, folds } = callParts(call, old, options);
  return h(
    "div",
    { class: "call", "data-call": call.id },
    line,
    h("span", "id", shortId(String(call.id))),
    "error" in call && h("span", "flag", "⚠ invalid arguments"),
    state === "missing" && h("span", "flag", "⚠ no result"),
    state === "waiting" && h("span", "muted", "result to come"),
    state === "made" &&
      h("span", { class: "muted", title: "Its result is added to the state when the step ends" }, "called for real"),
    folds,
  );
}

/** Draws a message with its type, id, content and tool calls.
 * @param {Message} message @param {CardOptions} options */
export function card(message, options = {}) {
  const { mark, orphan } = options;
  const isResult = message.type === "tool";
  // A removed message is no longer in the state, so it does not get data-message-id.
  const idAttribute = options.copy ? "data-copy-of" : mark === "removed" ? "data-removed-id" : "data-message-id";
  return h(
    "article",
    {
      class: ["card", mark, isResult && !orphan && !options.copy && "result"].filter(Boolean).join(" "),
      [idAttribute]: message.id ?? "",
      "data-answers": message.tool_call_id,
    },
    h(
      "div",
      "top",
      h("b", {}, typeName(message.type)),
      idChip(message.id, options.onId),
      isResult
        ? h("span", "muted", `answers ${shortId(String(message.tool_call_id))}`)
        : message.name && h("span", "muted", message.name),
      message.status === "error" && h("span", "flag", "error"),
      orphan && h("span", "flag", "⚠ no call"),
      options.badges,
      mark && h("span", `mark ${mark}`, MARKS[mark]),
      options.actions && h("span", "actions", options.actions),
    ),
    content(message, options),
    callsOf(message).map((call) => callRow(call, options)),
  );
}

/** The texts in a message's content, one for each text block. A file's list of lines counts as one text.
 * @param {any} content @returns {string[]} */
export function textsOf(content) {
  if (!Array.isArray(content) || content.every((block) => typeof block === "string")) return [textOf(content)];
  return content.filter(isText).map((block) => textOf([block]));
}
