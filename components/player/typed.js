// The boxes in which a person types a call's answer. components/decisions.py reads what they hold.
import { toolSpec } from "./calls.js";
import { h, link } from "./dom.js";

/** @typedef {{element: HTMLElement, read: () => object, focus: () => void}} AnswerForm */

const DEEPEST = 4; // a schema may refer to itself

/** A value of the right shape to type over.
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
const area = (label, placeholder, value = "") =>
  h("textarea", { "aria-label": label, placeholder, rows: 2, spellcheck: "false", value });

/** @param {string} label @returns {AnswerForm} */
export function resultForm(label) {
  const text = area(label, `${label}: text, or JSON`);
  return { element: h("div", "stack", text), read: () => ({ text: text.value }), focus: () => text.focus() };
}

/** @param {any[]} offered the model's tools @returns {AnswerForm} */
export function replyForm(offered) {
  const tools = offered.map(toolSpec);
  const text = area("The model's reply", "The model's reply");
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
    const call = { name, box: area(`Arguments of ${name}`, "Its arguments, as JSON", start) };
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
