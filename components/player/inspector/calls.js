// Shows what happened inside a node: its model calls, tool calls and HTTP requests in order, and what it printed.
import { capped, clipped, copy, fold, h, link } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { callText, card } from "../messages/card.js";
import { modelCallsAt } from "../request/data.js";
import { onceLoaded, tree, valueOf } from "../values/tree.js";
import { row } from "./changes.js";

/** @typedef {import("../core/dom.js").Child} Child */
/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {import("../types.js").ModelCall} ModelCall */
/** @typedef {import("../types.js").ToolRun} ToolRun */
/** @typedef {import("../types.js").HttpCall} HttpCall */
/** @typedef {import("../types.js").SentMiss["wanted"]} Call */
/** @typedef {import("../types.js").Task} Task */
/** @typedef {import("../values/table.js").Table} Table */

const MARKS = {
  recorded: { word: "replayed", title: "Not called: it got a recorded answer" },
  borrowed: { word: "borrowed", title: "Not called: it got the answer that was recorded for another request" },
  typed: { word: "typed", title: "Not called: its answer was typed in" },
  sampled: { word: "sampled", title: "Not called again: it got a reply that an experiment had sampled" },
};

/** A tag for a call that was not really made, such as "replayed". Null for a real call.
 * @param {import("../types.js").ToolRun["answered"] | undefined} answered @param {number} [count] */
export function answerMark(answered, count) {
  if (!answered || answered === "live") return null;
  const { word, title } = MARKS[answered];
  return h("span", { class: "tag answered", "data-answered": answered, title }, count ? `${count} ${word}` : word);
}

/** Tags that count the calls which were not really made. They go in a heading, because a long list shows only its
 * start.
 * @param {Task[]} tasks */
export function answerCounts(tasks) {
  const calls = tasks.flatMap((task) => [...(task.calls ?? []), ...(task.tools ?? []), ...(task.requests ?? [])]);
  return /** @type {const} */ (["recorded", "borrowed", "typed", "sampled"]).map((how) => {
    const count = calls.filter((call) => call.answered === how).length;
    return count ? answerMark(how, count) : null;
  });
}

/** A one-line summary of a tool call, HTTP request or side effect.
 * @param {Table} table @param {Exclude<Call, ModelCall>} call @returns {string} */
export function callLine(table, call) {
  if ("effect" in call) return call.detail || call.target;
  if ("host" in call) {
    const { method, url } = table.view(call.request, 20);
    return `${method} ${url}`;
  }
  return call.args ? callText({ name: call.name, args: table.view(call.args, 20) }) : call.name;
}

/** @param {Call} call */
function answerRef(call) {
  if ("effect" in call) return undefined;
  return "model" in call ? call.reply : "host" in call ? call.response : call.result;
}

/** Shows the body and headers of an HTTP request or response.
 * @param {any} side a request or response, as it was recorded */
function httpSide(side) {
  const headers = Array.isArray(side.headers) ? side.headers : Object.entries(side.headers ?? {});
  const lines = headers.map((/** @type {string[]} */ pair) => pair.join(": ")).join("\n");
  const data = side.json ?? (side.form && Object.fromEntries(side.form));
  const notRecorded =
    side.is_too_large || side.unread ? "The body was not recorded, because it was too large or was a stream." : "";
  return h(
    "div",
    "sent",
    data !== undefined && tree(data),
    side.text && h("div", "text printed", clipped(side.text, 400)),
    side.base64 && h("div", "muted", "The body is not text."),
    (notRecorded || side.is_whole === false) &&
      h("div", "muted", notRecorded || "The node did not read the whole body."),
    lines && fold("Headers", () => h("pre", {}, lines)),
  );
}

/** Whether a call was a miss or was cut short. Older recordings have no answers either, but they also have no times.
 * @param {Call} call */
function isUnanswered(call) {
  return call.ms !== undefined && !call.error && !answerRef(call) && !("was_left" in call);
}

/** Shows a call's result or error. Null if it has neither.
 * @param {Table} table @param {Call} call */
export function responseOf(table, call) {
  if (call.error) return h("div", "text error", clipped(`${call.error.type}: ${call.error.message}`, 300));
  const ref = answerRef(call);
  if (!ref) return null;
  if ("host" in call) return httpSide(table.view(ref));
  return table.kind(ref) === "message"
    ? card(table.message(ref), { copy: true })
    : valueOf(table, ref, undefined, true);
}

/** @param {Table} table @param {Call} call @param {Child} name @param {Child[]} parts */
function callBox(table, call, name, ...parts) {
  const ref = answerRef(call);
  const kind = "model" in call ? "model" : "host" in call ? "http" : "tool";
  const status = kind === "http" && ref ? table.view(ref).status : "";
  const label = { model: "Reply", tool: "Result", http: `Response ${status}` }[kind];
  // A message is folded, because the message list shows it already.
  const isFolded = !call.error && ref && (kind === "http" || table.kind(ref) === "message");
  return h(
    "div",
    { class: "wide inner-call", "data-inner-call": kind },
    h(
      "div",
      "call-head",
      name,
      answerMark(call.answered),
      h("span", "gap"),
      isUnanswered(call)
        ? h("span", "flag", "no answer")
        : !call.answered && call.ms !== undefined && h("span", "muted", duration(call.ms)),
    ),
    call.excused && h("div", "text muted", `Allowed difference: ${call.excused}.`),
    ...parts,
    isFolded
      ? fold(label, () => onceLoaded(table, ref, () => responseOf(table, call)), label)
      : responseOf(table, call),
  );
}

/** The link that opens a model call of a snapshot in the request view.
 * @param {Player} player @param {number} at @param {number} call */
export function requestLink(player, at, call) {
  return link("Open request", () => player.openModelCall({ at, call }), { title: "See what the model was sent" });
}

/** @param {Player} player @param {number} at @param {ModelCall} call */
function modelCall(player, at, call) {
  const { input_tokens: input, output_tokens: output } = call.usage ?? {};
  return callBox(
    player.run.table,
    call,
    h("span", "muted", `Model: ${call.model}`),
    call.usage && h("div", "muted", `Tokens: ${input} in, ${output} out`),
    h(
      "div",
      "top",
      requestLink(player, at, modelCallsAt(player.run, at).indexOf(call)),
      call.original && h("span", "mark changed", "~ changed before it was sent"),
    ),
  );
}

/** A link such as "agent.py:41" that copies the full path. A library's file is shown with its package, so that the
 * user does not look for it in their own code.
 * @param {import("../types.js").CodeLine | undefined} code */
export function codeLine(code) {
  if (!code) return null;
  const whole = `${code.file}:${code.line}`;
  const [first, ...rest] = whole.split("/");
  const short = [code.is_library && rest.length > 0 && first, rest.at(-1) ?? first].filter(Boolean).join(" ");
  const control = link(short, () => copy(whole, control), {
    class: "link code-line",
    title: `${whole}\nClick to copy`,
  });
  return control;
}

/** @param {Table} table @param {ToolRun} call @param {import("../types.js").CodeLine | undefined} code */
function toolCall(table, call, code) {
  const where = code && h("div", {}, codeLine(code));
  const text = callLine(table, call);
  const { args } = call;
  if (!args || text.length <= 100) return callBox(table, call, h("code", {}, text), where);
  const whole = fold("Arguments", () => onceLoaded(table, args, () => tree(table.view(args))), "Arguments");
  return callBox(table, call, h("code", {}, `${text.slice(0, 99)}…`), where, whole);
}

/** @param {Table} table @param {HttpCall} call */
function httpCall(table, call) {
  const sent = () => httpSide(table.view(call.request));
  const request = fold("Request", () => onceLoaded(table, call.request, sent), "http request");
  return callBox(table, call, h("code", {}, clipped(callLine(table, call), 100)), request);
}

/** Shows the first time that the node read from the clock. In a replay this is the recorded time.
 * @param {Task["readings"]} readings */
function clockRow(readings = {}) {
  const [written, seconds] = [
    Object.entries(readings).find(([source]) => source.startsWith("datetime"))?.[1][0],
    readings.time?.[0],
  ];
  if (written === undefined && seconds === undefined) return null;
  const time = written ?? new Date(Number(seconds) * 1000).toISOString();
  return row(
    "clock",
    h("span", { "data-clock": true }, `read as ${String(time).replace("T", " ").replace(/\.\d+/, "")}`),
  );
}

/** The rows for a task's clock readings, side effects and calls.
 * @param {Player} player @param {number} at the snapshot that the task is shown at
 * @param {Task} task @param {import("../types.js").NodeInfo} [node] @returns {Child[]} */
export function callRows(player, at, { calls = [], tools = [], requests = [], effects = [], readings }, node) {
  const { table } = player.run;
  // An older recording kept only the names of tools.
  const namesOnly = tools.length > 0 && tools.every((tool) => !tool.args && !tool.result && !tool.error);
  const all = [...calls, ...(namesOnly ? [] : tools), ...requests];
  all.sort((one, other) => (one.order ?? 0) - (other.order ?? 0));
  const box = (/** @type {ModelCall | ToolRun | HttpCall} */ call) => {
    if ("model" in call) return modelCall(player, at, call);
    return "host" in call ? httpCall(table, call) : toolCall(table, call, node?.tool_code?.[call.name]);
  };
  return [
    clockRow(readings),
    ...effects.map((item) =>
      row(item.effect === "process" ? "started" : "connected", h("code", {}, callLine(table, item))),
    ),
    namesOnly && row("tools", h("code", {}, counted(tools.map((tool) => tool.name)))),
    ...capped(all, box, 20),
  ];
}

/** The rows for what a task printed or logged.
 * @param {Table} table @param {Task} task @returns {Child[]} */
export function printedRows(table, { printed = [] }) {
  return capped(printed, ({ stream, text, level, logger }) =>
    row(
      { stdout: "printed", stderr: "stderr", log: "logged" }[stream],
      h(
        "div",
        { class: "text printed", "data-printed": stream },
        stream === "log" && h("span", "muted", `${level} ${logger}: `),
        clipped(String(table.view(text)).trimEnd(), 400),
      ),
    ),
  );
}
