// The editor's forms. Each gives its controls and a way to read them as a draft for components/drafts.py.
import { callsOf, shortId, textOf, typeName } from "./cards.js";
import { button, h } from "./dom.js";

/** @typedef {{op: string, field: string, position?: number, message?: import("./types.js").Message}} Intent */
/** @typedef {{title: string, controls: import("./dom.js").Child[], read: () => Record<string, any>}} Form */

/** @param {string} label @param {HTMLElement} control */
function labelled(label, control) {
  control.setAttribute("aria-label", label);
  return h("label", {}, h("span", "label", label), control);
}

/** @param {string} value @param {number} rows */
const area = (value, rows = 5) => h("textarea", { rows, spellcheck: "false", value });

/** One box an argument, so that changing a number takes no JSON.
 * @param {import("./types.js").ToolCall} call */
function callForm(call) {
  const entries = Object.entries(call.args ?? {});
  const boxes = entries.map(([, value]) => area(typeof value === "string" ? value : JSON.stringify(value), 1));
  return {
    element: h(
      "fieldset",
      {},
      h("legend", {}, `${call.name} · ${shortId(String(call.id))}`),
      entries.map(([name], i) => labelled(name, boxes[i])),
      !entries.length && h("span", "muted", "No arguments."),
    ),
    read: () => ({
      id: call.id,
      name: call.name,
      args: entries.map(([name, value], i) => ({ name, text: boxes[i].value, json: typeof value !== "string" })),
    }),
  };
}

/** @param {Intent} intent @param {import("./types.js").Message} message @returns {Form} */
function replaceForm(intent, message) {
  const content = area(textOf(message.content));
  const unchanged = content.value; // a textarea rewrites line ends
  const calls = (message.tool_calls ?? []).map(callForm);
  return {
    title: `Replace ${typeName(message.type)} message ${shortId(message.id ?? "")}`,
    controls: [
      calls.map((call) => call.element),
      labelled("Content", content),
      h("p", "muted", "The id, and all that is not shown here, stays as it is."),
    ],
    read: () => ({
      position: intent.position,
      content: content.value === unchanged ? null : content.value,
      calls: calls.map((call) => call.read()),
    }),
  };
}

/** @param {import("./types.js").Message[]} messages @returns {Form} */
function appendForm(messages) {
  const type = h(
    "select",
    {},
    ["human", "ai", "system", "tool"].map((name) => h("option", { value: name }, typeName(name))),
  );
  const id = h("input", { placeholder: "Empty: a new id. A known id replaces." });
  const generated = Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
  const content = area("");
  const answered = new Set(messages.map((message) => message.tool_call_id));
  const answers = h("input", {
    value: messages.flatMap(callsOf).findLast((call) => !answered.has(call.id ?? ""))?.id ?? "",
  });
  const [tool, args] = [h("input", { placeholder: "Empty: no call" }), area("{}", 2)];
  const forTool = h("div", { hidden: true }, labelled("Answers tool call id", answers));
  const forAi = h("div", { hidden: true }, labelled("Calls tool", tool), labelled("Arguments (JSON)", args));
  type.addEventListener("input", () => ([forTool.hidden, forAi.hidden] = [type.value !== "tool", type.value !== "ai"]));
  content.autofocus = true;
  return {
    title: "Append a message",
    controls: [
      h("div", "top", labelled("Type", type), labelled("Id", id)),
      labelled("Content", content),
      forTool,
      forAi,
    ],
    read: () => ({
      type: type.value,
      id: id.value.trim() || generated,
      content: content.value,
      answers: answers.value,
      tool: tool.value.trim(),
      args: args.value,
      call: `call_${generated.slice(0, 8)}`,
    }),
  };
}

/** @param {import("./reel.js").Reel} reel @param {import("./types.js").Snapshot} snapshot @param {string} name @returns {Form} */
function setForm(reel, snapshot, name) {
  const info = reel.graph(snapshot).fields?.find((field) => field.name === name);
  const now = name in snapshot.state ? reel.table.view(snapshot.state[name]) : undefined;
  const isText = info?.kind === "text" || info?.kind === "choice" || (!info?.kind && typeof now === "string");
  const empty = Array.isArray(now) ? [] : typeof now === "number" ? 0 : typeof now === "object" ? {} : "";
  // With a reducer the write is an increment, so the old value would be a misleading start.
  const start = info?.reducer ? empty : now;
  const value = area(
    start === undefined ? "" : isText && typeof start === "string" ? start : JSON.stringify(start, null, 2),
    8,
  );
  const how = info?.reducer
    ? `This is a write: ${info.reducer} merges it into the old value.`
    : "The field has no reducer, so this write replaces the value.";
  return {
    title: `Set ${name}`,
    controls: [
      labelled(`Value (${isText ? "text" : `${info?.type ?? "any type"}, as JSON`})`, value),
      h("p", "muted", how),
    ],
    read: () => ({ text: value.value, json: !isText }),
  };
}

/** @param {string} update @returns {Form} */
export function rawForm(update) {
  const text = area(update, 14);
  return {
    title: "Write an update",
    controls: [
      labelled("What a node would return (JSON)", text),
      h(
        "p",
        "muted",
        'A message is {"type": "ai", "id": "a1", "content": "…"}; a removal is {"type": "remove", "id": "a1"}.',
      ),
    ],
    read: () => ({ op: "update", text: text.value }),
  };
}

/** @param {import("./types.js").Mend[]} mends @returns {Form} */
export function mendForm(mends) {
  let chosen = 0;
  const choose = (/** @type {number} */ i) => {
    chosen = i;
    choices.forEach((choice, j) => choice.setAttribute("aria-pressed", String(i === j)));
    choices[i].dispatchEvent(new Event("input", { bubbles: true }));
  };
  const choices = mends.map((mend, i) =>
    button(mend.label, () => choose(i), { class: "item", "aria-pressed": String(i === 0) }),
  );
  return { title: "Repair the history", controls: choices, read: () => ({ edit: mends[chosen].edit }) };
}

/** @param {import("./reel.js").Reel} reel @param {import("./types.js").Snapshot} snapshot @param {Intent} intent @returns {Form} */
export function formFor(reel, snapshot, intent) {
  const { op, field, message, position } = intent;
  if (op === "append") return appendForm(reel.table.items(snapshot.state[field]).map((ref) => reel.table.message(ref)));
  if (op === "set") return setForm(reel, snapshot, field);
  if (op === "replace" && message) return replaceForm(intent, message);
  const what = message ? `${typeName(message.type)} message ${shortId(message.id ?? "")}` : "all messages";
  const how =
    "Removing is a write too: a RemoveMessage that the field's reducer acts on. Earlier snapshots keep what they had.";
  return { title: `Remove ${what}`, controls: [h("p", "muted", how)], read: () => ({ position }) };
}
