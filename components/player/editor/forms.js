// The editor's forms, one for each kind of edit, and their conversion to raw JSON. Each form has its controls and a
// `read` function, whose result the server turns into an edit.
import { button, h } from "../core/dom.js";
import { callsOf, isText, shortId, textOf, typeName } from "../messages/card.js";
import { isContainer, parse, REMOVE_ALL } from "../values/table.js";

/** @typedef {import("../values/table.js").Message} Message */
/** @typedef {{namespace: string, key?: string, value?: string | null}} ItemIntent a store item; a new one has no key */
/** @typedef {{op: string, field: string, position?: number, message?: Message, item?: ItemIntent}} Intent what to edit */
/**
 * @typedef {object} Form
 * @property {string} title
 * @property {import("../core/dom.js").Child[]} controls
 * @property {() => Record<string, any>} read
 * @property {(whole: boolean) => any} [written] what it writes to its field; `whole` asks for the new value instead
 * @property {(written: any) => void} [take] fills the boxes from such a write, as far as they can show it
 */

/** @param {string} label @param {HTMLElement} control */
function labelled(label, control) {
  control.setAttribute("aria-label", label);
  return h("label", {}, h("span", "label", label), control);
}

/** @param {string} value @param {number} rows */
const area = (value, rows = 5) => h("textarea", { rows, spellcheck: "false", value });

/** A box for one value: text as it is, anything else as JSON.
 * @param {any} start @param {boolean} json @param {number} rows */
function valueBox(start, json, rows) {
  /** @param {any} value */
  const shown = (value) =>
    value === undefined
      ? ""
      : !json && typeof value === "string"
        ? value
        : JSON.stringify(value, null, rows > 1 ? 2 : 0);
  const element = area(shown(start), rows);
  const untouched = element.value; // a textarea rewrites line ends
  return {
    element,
    isChanged: () => element.value !== untouched,
    read: () => ({ text: element.value, json }),
    written: () => (json ? new Verbatim(element.value) : element.value === untouched ? (start ?? "") : element.value),
    take: (/** @type {any} */ value) => (element.value = shown(value)),
  };
}

/** One box for each argument of a tool call, so that the user can change a number without writing JSON.
 * @param {import("../values/table.js").ToolCall} call */
function callForm(call) {
  const boxes = Object.entries(call.args ?? {}).map(([name, value]) => ({
    name,
    ...valueBox(value, typeof value !== "string", 1),
  }));
  return {
    element: h(
      "fieldset",
      {},
      h("legend", {}, `${call.name} · ${shortId(String(call.id))}`),
      boxes.map((box) => labelled(box.name, box.element)),
      !boxes.length && h("span", "muted", "No arguments."),
    ),
    read: () => boxes.filter((box) => box.isChanged()).map((box) => ({ name: box.name, ...box.read() })),
    written: () => ({ ...call, args: Object.fromEntries(boxes.map((box) => [box.name, box.written()])) }),
    take: (/** @type {any} */ other) => boxes.forEach((box) => box.take(other?.args?.[box.name])),
  };
}

/** Replaces the text of a message's content. The text blocks become one, and images and reasoning are kept.
 * @param {any} content @param {string} text */
function withText(content, text) {
  if (!Array.isArray(content)) return text;
  const first = content.findIndex(isText);
  if (first < 0) return [...content, { type: "text", text }];
  const block = typeof content[first] === "string" ? text : { ...content[first], text };
  return content.flatMap((other, i) => (i === first ? [block] : isText(other) ? [] : [other]));
}

/** @param {number} position @param {Message[]} messages @returns {Form} */
function replaceForm(position, messages) {
  const message = messages[position];
  const content = valueBox(textOf(message.content), false, 5);
  const calls = (message.tool_calls ?? []).map(callForm);
  return {
    title: `Edit ${typeName(message.type)} message ${shortId(message.id ?? "")}`,
    controls: [
      calls.map((call) => call.element),
      labelled("Content", content.element),
      h("p", "muted", "The id and everything not shown here stay as they are."),
    ],
    read: () => ({
      content: content.isChanged() ? content.element.value : null,
      calls: calls.map((call) => call.read()),
    }),
    written(whole) {
      const changed = {
        ...message,
        ...(content.isChanged() && { content: withText(message.content, content.element.value) }),
        ...(calls.length > 0 && { tool_calls: calls.map((call) => call.written()) }),
      };
      return whole ? messages.with(position, changed) : [changed];
    },
    take(written) {
      const other = written?.length > 1 ? written[position] : written?.[0];
      content.take(textOf(other?.content));
      calls.forEach((call, i) => call.take(other?.tool_calls?.[i]));
    },
  };
}

/** @param {Message[]} messages @returns {Form} */
function appendForm(messages) {
  const type = h(
    "select",
    {},
    ["human", "ai", "system", "tool"].map((name) => h("option", { value: name }, typeName(name))),
  );
  const id = h("input", { placeholder: "Empty: a new id. An existing id replaces." });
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
  const showParts = () => ([forTool.hidden, forAi.hidden] = [type.value !== "tool", type.value !== "ai"]);
  type.addEventListener("input", showParts);
  content.autofocus = true;
  const read = () => ({
    type: type.value,
    id: id.value.trim() || generated,
    content: content.value,
    answers: answers.value,
    tool: tool.value.trim(),
    args: args.value,
    call: `call_${generated.slice(0, 8)}`,
  });
  return {
    title: "Append a message",
    controls: [
      h("div", "top", labelled("Type", type), labelled("Id", id)),
      labelled("Content", content),
      forTool,
      forAi,
    ],
    read,
    written(whole) {
      const draft = read();
      const hasCall = draft.type === "ai" && (draft.tool || draft.args.trim() !== "{}");
      const message = {
        type: draft.type,
        id: draft.id,
        content: draft.content,
        ...(draft.type === "tool" && { tool_call_id: draft.answers }),
        ...(hasCall && { tool_calls: [{ name: draft.tool, args: new Verbatim(draft.args), id: draft.call }] }),
      };
      return whole ? [...messages, message] : [message];
    },
    take(written) {
      const message = Array.isArray(written) ? written.at(-1) : undefined;
      const call = message?.tool_calls?.[0];
      type.value = message?.type;
      id.value = message?.id === generated ? "" : (message?.id ?? "");
      content.value = textOf(message?.content);
      answers.value = message?.tool_call_id ?? answers.value;
      [tool.value, args.value] = [call?.name ?? "", JSON.stringify(call?.args ?? {})];
      showParts();
    },
  };
}

/** @param {import("../core/run.js").RunData} run @param {import("../types.js").Snapshot} snapshot @param {string} name @returns {Form} */
function setForm(run, snapshot, name) {
  const info = run.graph(snapshot).fields?.find((field) => field.name === name);
  const now = name in snapshot.state ? run.table.view(snapshot.state[name]) : undefined;
  const takesText = info?.kind === "text" || info?.kind === "choice" || (!info?.kind && typeof now === "string");
  let start = now;
  // With a reducer the write is an increment, so the old value would be a misleading start.
  if (info?.reducer && (now === undefined || typeof now === "string")) start = "";
  else if (info?.reducer) start = Array.isArray(now) ? [] : isContainer(now) ? {} : 0;
  const value = valueBox(start, !takesText, 8);
  const how = info?.reducer
    ? `This is a write: ${info.reducer} merges it into the old value.`
    : "The field has no reducer, so this write replaces the value.";
  return {
    title: `Set ${name}`,
    controls: [
      labelled(`Value (${takesText ? "text" : `${info?.type ?? "any type"}, as JSON`})`, value.element),
      h("p", "muted", how),
    ],
    read: value.read,
    written: value.written,
    take: value.take,
  };
}

/** @param {number | undefined} position all messages if there is none @param {Message[]} messages @returns {Form} */
function removeForm(position, messages) {
  const message = position === undefined ? undefined : messages[position];
  const what = message ? `${typeName(message.type)} message ${shortId(message.id ?? "")}` : "all messages";
  const how =
    "Removing is a write too: a RemoveMessage that the field's reducer acts on. Earlier snapshots do not change.";
  return {
    title: `Remove ${what}`,
    controls: [h("p", "muted", how)],
    read: () => ({}),
    written: (whole) =>
      whole
        ? messages.filter((_, i) => message && i !== position)
        : [{ type: "remove", id: message ? message.id : REMOVE_ALL }],
  };
}

/** @param {import("../values/table.js").Table} table @param {string} op @param {ItemIntent} item @returns {Form} */
function itemForm(table, op, { namespace, key, value }) {
  const how = h(
    "p",
    "muted",
    "The change applies from this snapshot on, and the graph sees it when it continues. Earlier snapshots do not change.",
  );
  if (op === "delete")
    return { title: `Delete ${namespace} · ${key} from the store`, controls: [how], read: () => ({ namespace, key }) };
  const box = valueBox(value ? table.view(value) : {}, true, 8);
  const controls = [labelled("Value (a JSON object)", box.element), how];
  if (key !== undefined)
    return {
      title: `Edit ${namespace} · ${key} in the store`,
      controls,
      read: () => ({ namespace, key, ...box.read() }),
    };
  const namespaceBox = h("input", { value: namespace, placeholder: "users/ada", autofocus: !namespace });
  const keyBox = h("input", { autofocus: Boolean(namespace) });
  return {
    title: "Add an item to the store",
    controls: [labelled("Namespace (with / between its parts)", namespaceBox), labelled("Key", keyBox), ...controls],
    read: () => ({ namespace: namespaceBox.value, key: keyBox.value, ...box.read() }),
  };
}

/** The form that takes a whole update as JSON.
 * @param {string} update @returns {Form} */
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

/** The form that lets the user choose one of several repairs of a history.
 * @param {import("../types.js").Repair[]} repairs @returns {Form} */
export function repairForm(repairs) {
  let chosen = 0;
  const choose = (/** @type {number} */ i) => {
    chosen = i;
    choices.forEach((choice, j) => choice.setAttribute("aria-pressed", String(i === j)));
    choices[i].dispatchEvent(new Event("input", { bubbles: true }));
  };
  const choices = repairs.map((repair, i) =>
    button(repair.label, () => choose(i), { class: "item", "aria-pressed": String(i === 0) }),
  );
  return { title: "Repair the history", controls: choices, read: () => ({ edit: repairs[chosen].edit }) };
}

/** The form for what the user wants to edit.
 * @param {import("../core/run.js").RunData} run @param {import("../types.js").Snapshot} snapshot @param {Intent} intent @returns {Form} */
export function formFor(run, snapshot, { op, field, position, item }) {
  if (item) return itemForm(run.table, op, item);
  if (op === "set") return setForm(run, snapshot, field);
  const messages = run.table.items(snapshot.state[field]).map((ref) => run.table.message(ref));
  if (op === "append") return appendForm(messages);
  return op === "replace" && position !== undefined ? replaceForm(position, messages) : removeForm(position, messages);
}

// Raw JSON

/** Text from a JSON box that goes into the raw JSON exactly as it was typed, even if it is not valid yet. */
export class Verbatim {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** An update as indented JSON, with each Verbatim inserted as it is.
 * @param {any} update */
export function rawText(update) {
  /** @type {string[]} */
  const texts = [];
  const mark = `verbatim-${Math.random().toString(36).slice(2)}-`;
  const marked = JSON.stringify(
    update,
    (_, value) => (value instanceof Verbatim ? mark + (texts.push(value.text) - 1) : value),
    2,
  );
  return marked.replace(new RegExp(`"${mark}(\\d+)"`, "g"), (_, i) => texts[Number(i)]);
}

/** Parses JSON that may be invalid.
 * @param {string} text @returns {any} undefined if it is not JSON */
export function readRaw(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** Whether two texts are the same JSON, ignoring whitespace and the order of keys.
 * @param {string} one @param {string} other */
export function isSameJson(one, other) {
  /** @param {string} _ @param {any} value */
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const [a, b] = [one, other].map((text) => JSON.stringify(readRaw(text), sorted));
  return one === other || (a !== undefined && a === b);
}
