// The box for a miss, which is a call with no recorded answer. It shows how the call differs from the nearest recorded
// one, and lets the user make the call, reuse that answer or type one.
import { button, capped, clipped, fold, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { callLine, responseOf } from "../inspector/calls.js";
import { card, textOf } from "../messages/card.js";
import { diffSide } from "../values/diff.js";
import { tree } from "../values/tree.js";

/** @typedef {{element: HTMLElement, read: () => object, focus: () => void}} AnswerForm */

/** @type {Map<string, AnswerForm>} by miss, so that typed text survives scrubbing and rejected requests */
const forms = new Map();

/** @type {Record<string, string>} by the kind of call */
const SUBJECTS = { tool: "tool", http: "host", connection: "host", process: "program" };
const DEEPEST = 4; // a schema may refer to itself

/** The name, description and schema of a tool that a model was offered, from any provider's format.
 * @param {any} tool @returns {{name: string, description?: string, schema: any}} */
function toolSpec(tool) {
  const spec = tool?.function ?? tool ?? {};
  return { name: spec.name ?? spec.type, description: spec.description, schema: spec.parameters ?? spec.input_schema };
}

/** Shows what the model would be sent: the system prompt, tool schemas, messages and parameters.
 * @param {import("../values/table.js").Table} table @param {import("../types.js").ModelCall} call */
function requestOf(table, call) {
  const messages = table.items(call.messages).map((ref) => table.message(ref));
  const system = messages[0]?.type === "system" ? messages.shift() : undefined;
  const tools = call.tools ? table.view(call.tools) : [];
  const params = call.params ? table.view(call.params) : {};
  const toolRow = (/** @type {any} */ tool) => {
    const { name, description, schema } = toolSpec(tool);
    return fold(h("code", {}, `${name}(${Object.keys(schema?.properties ?? {}).join(", ")})`), () => [
      h("div", "text muted", description),
      h("pre", {}, clipped(JSON.stringify(schema ?? tool, null, 2), 2000)),
    ]);
  };
  return h(
    "div",
    "sent",
    h("div", "label", "System prompt"),
    system ? h("div", "text", clipped(textOf(system.content), 400)) : h("div", "muted", "none"),
    h("div", "label", "Tool schemas"),
    ...(tools.length ? capped(tools, toolRow) : [h("div", "muted", "none")]),
    h("div", "label", "Messages"),
    fold(
      plural(messages.length, "message"),
      () => h("div", "cards", ...capped(messages, (message) => card(message, { copy: true }), 10)),
      "sent messages",
    ),
    Object.keys(params).length > 0 && fold("Parameters", () => tree(params), "sent parameters"),
  );
}

/** @param {import("../types.js").PathChange} change */
function difference({ path, before, after }) {
  const side = (/** @type {string | undefined} */ text, /** @type {"del" | "ins"} */ kind) =>
    text === undefined ? h("span", "muted", "nothing") : h("code", {}, diffSide(before ?? "", after ?? "", kind));
  return h(
    "div",
    { class: "equation", "data-differs": path },
    h("div", "name wide", path || "the request"),
    h("div", "label", "recorded"),
    side(before, "del"),
    h("div", "label", "now"),
    side(after, "ins"),
  );
}

/** Draws the box for the miss at the cursor.
 * @param {import("../core/player.js").Player} player @param {import("../types.js").SentMiss} miss */
export function missBox(player, { headline, wanted, nearest, differences, kind, name, note, choices }) {
  const { run, reuse } = player;
  const { at, isBusy } = player.state;
  const { table } = run;
  const isModel = "model" in wanted;
  const key = JSON.stringify([run.head.id, at, wanted]);
  const typedLabel = kind === "http" ? "The response's body" : "The tool's result";
  const newForm = () => (isModel ? replyForm(wanted.tools ? table.view(wanted.tools) : []) : resultForm(typedLabel));
  // With no similar recorded call, the user is probably standing in for the model, so open the form at once.
  if (isModel && !nearest && !forms.has(key)) forms.set(key, newForm());
  const form = forms.get(key);
  const beginTyping = () => {
    forms.set(key, newForm());
    player.screen.footer.drawAgain();
    forms.get(key)?.focus();
  };
  /** @param {string} how @param {object} [typed] */
  const decide = (how, typed) => player.continueRun({ decision: { how, ...typed } });
  const sendTyped = async () => (await decide("typed", form?.read())) && forms.delete(key);
  const always = async () => {
    const live = [...reuse.now().live, name];
    if (await player.continueRun({ decision: { how: "live" }, live })) reuse.setLive(live);
  };
  /** @param {string} label @param {() => any} act @param {object} [more] */
  const choice = (label, act, more) => button(label, act, { disabled: isBusy, ...more });
  return h(
    "div",
    { class: "box miss", role: "group", "aria-label": "A call with no recorded answer" },
    h("b", "text", `${at === run.last ? "" : "The run first stopped here: "}${headline}`),
    note && h("div", "text", note),
    h(
      "div",
      "miss-parts",
      h(
        "div",
        { class: "scroll", tabindex: 0 },
        !isModel && h("code", {}, clipped(callLine(table, wanted), 300)),
        differences.map(difference),
        isModel && fold("What the model would be sent", () => requestOf(table, wanted), "wanted", !nearest),
      ),
      nearest &&
        h(
          "div",
          { class: "scroll", tabindex: 0, "data-nearest": true },
          h("div", "label", "The nearest recorded answer"),
          responseOf(table, nearest),
        ),
      form && h("div", "scroll typing", form.element),
    ),
    h(
      "div",
      "top",
      choice("effect" in wanted ? "Allow it" : "Call it for real", () => decide("live")),
      !isModel &&
        choice(`Always for this ${SUBJECTS[kind]}`, always, {
          title: `Allow ${name} now and every time the graph calls it`,
        }),
      nearest && choice("Use the recorded answer", () => decide("recorded")),
      h("span", "gap"),
      choices.includes("typed") &&
        (form ? choice("Use this answer", sendTyped, { class: "primary" }) : choice("Type the answer", beginTyping)),
    ),
  );
}

// Typing an answer

/** An empty value that fits a JSON schema, for the user to fill in.
 * @param {any} schema @param {any} root where `$ref` points @returns {any} */
function blank(schema, root = schema, depth = 0) {
  if (!schema || depth > DEEPEST) return null;
  if (schema.default !== undefined) return schema.default;
  if (schema.const !== undefined) return schema.const;
  if (schema.enum) return schema.enum[0];
  const named = schema.$ref?.split("/").slice(1);
  const inner = named
    ? named.reduce((/** @type {any} */ part, /** @type {string} */ key) => part?.[key], root)
    : (schema.anyOf ?? schema.oneOf ?? schema.allOf)?.[0];
  if (inner) return blank(inner, root, depth + 1);
  const type = String([schema.type].flat()[0]).toLowerCase();
  if (type === "object" || schema.properties) {
    const parts = Object.entries(schema.properties ?? {});
    return Object.fromEntries(parts.map(([name, part]) => [name, blank(part, root, depth + 1)]));
  }
  return { string: "", integer: 0, number: 0, boolean: false, array: [] }[type] ?? null;
}

/** @param {string} label @param {string} placeholder @param {string} value */
const answerBox = (label, placeholder, value = "") =>
  h("textarea", { "aria-label": label, placeholder, rows: 2, spellcheck: "false", value });

/** The form in which the user types a tool's result or a response's body.
 * @param {string} label @returns {AnswerForm} */
function resultForm(label) {
  const text = answerBox(label, `${label}: text, or JSON`);
  return { element: h("div", "stack", text), read: () => ({ text: text.value }), focus: () => text.focus() };
}

/** The form in which the user types a model's reply and its tool calls.
 * @param {any[]} offered the model's tools @returns {AnswerForm} */
function replyForm(offered) {
  const tools = offered.map(toolSpec);
  const text = answerBox("The model's reply", "The model's reply");
  /** @type {Set<{name: string, box: HTMLTextAreaElement}>} */
  const calls = new Set();
  const adder = h(
    "select",
    { "aria-label": "Add a tool call", hidden: !tools.length },
    h("option", {}, "+ Add a tool call"),
    tools.map(({ name, description }) => h("option", { title: description }, name)),
  );
  adder.addEventListener("change", () => {
    const { name, schema } = tools[adder.selectedIndex - 1];
    const start = JSON.stringify(blank(schema) ?? {}, null, 1).replace(/\n */g, " ");
    const call = { name, box: answerBox(`Arguments of ${name}`, "Its arguments, as JSON", start) };
    const remove = link("Remove", () => (calls.delete(call), line.remove()), {
      "aria-label": `Remove call of ${name}`,
    });
    const line = h("div", "typed-call", h("code", {}, name), call.box, remove);
    calls.add(call);
    adder.before(line);
    adder.selectedIndex = 0;
    call.box.focus();
  });
  return {
    element: h("div", "stack", text, adder),
    read: () => ({ text: text.value, calls: [...calls].map(({ name, box }) => ({ name, args: box.value })) }),
    focus: () => text.focus(),
  };
}
