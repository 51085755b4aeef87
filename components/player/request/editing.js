// The controls that change a request: Edit and Drop on each part, the text boxes, and the parameters.
import { fill, h, link } from "../core/dom.js";
import { tree } from "../values/tree.js";

/** @typedef {import("./data.js").Part} Part */
/** @typedef {import("./parts.js").PartContext} PartContext */
/** @typedef {import("./draft.js").Draft} Draft */

/** Whether a part's texts are shown as text boxes.
 * @param {PartContext} context @param {Part} part */
export function isBeingEdited({ draft, opened }, part) {
  return Boolean(draft) && part.mark !== "left out" && (opened.has(`edit ${part.name}`) || draft?.hasEdited(part.name));
}

/** The Edit and Drop links of a part's row.
 * @param {PartContext} context @param {Part} part @param {(isOpen: boolean) => void} redraw redraws the row */
export function partControls(context, part, redraw) {
  const { draft, opened, changed } = context;
  if (!draft || part.mark === "left out") return null;
  const isDropped = draft.dropped.has(part.name);
  const edit = () => {
    opened.add(`edit ${part.name}`);
    redraw(true);
  };
  const drop = () => {
    draft.toggleDropped(part.name);
    redraw(false);
    changed();
  };
  const title = part.kind === "tool" ? "Leave this tool out" : "Leave it out. A tool call and its result go together.";
  return h(
    "span",
    "part-controls",
    !isDropped && part.texts.length > 0 && link("Edit", edit),
    link(isDropped ? "Keep" : "Drop", drop, { title: !isDropped && title }),
  );
}

/** A box in which to change one text of a part.
 * @param {PartContext} context @param {Part} part @param {number} position @param {string} recorded */
export function textEditor({ draft, changed }, part, position, recorded) {
  const box = h("textarea", {
    "aria-label": `Text ${position + 1} of ${part.name}`,
    spellcheck: "false",
    value: draft?.text(part.name, position) ?? recorded,
    oninput: () => {
      draft?.setText(part.name, position, box.value, recorded);
      changed();
    },
  });
  return box;
}

/** For a request that has no system prompt: a link that opens a box for one.
 * @param {PartContext} context */
export function newSystemPrompt({ draft, changed }) {
  if (!draft) return null;
  const element = h("div");
  const box = h("textarea", { "aria-label": "New system prompt", placeholder: "A system prompt", value: draft.system });
  box.addEventListener("input", () => ((draft.system = box.value), changed()));
  fill(element, draft.system ? box : link("Add a system prompt", () => (fill(element, box), box.focus())));
  return element;
}

/** The request's parameters, under a heading.
 * @param {PartContext} context @param {Record<string, unknown>} recorded */
export function parameterList(context, recorded) {
  const { draft, opened } = context;
  const element = h("div", { "data-part": "parameters" });
  const draw = () => {
    const isEditing = draft && (opened.has("edit parameters") || draft.params.size > 0);
    const edit = () => (opened.add("edit parameters"), draw());
    fill(
      element,
      h("div", "heading", h("span", "title", "Parameters"), draft && !isEditing && link("Edit", edit)),
      isEditing
        ? parameterBoxes(draft, recorded, context.changed, draw)
        : Object.keys(recorded).length
          ? tree(recorded)
          : h("span", "muted", "None is set."),
    );
  };
  draw();
  return element;
}

/** @param {Draft} draft @param {Record<string, unknown>} recorded @param {() => void} changed @param {() => void} redraw */
function parameterBoxes(draft, recorded, changed, redraw) {
  const written = (/** @type {string} */ name) => (Object.hasOwn(recorded, name) ? JSON.stringify(recorded[name]) : "");
  const row = (/** @type {string} */ name) => {
    const box = h("input", { "aria-label": name, value: draft.params.get(name) ?? written(name) });
    box.addEventListener("input", () => {
      if (box.value.trim() === written(name)) draft.params.delete(name);
      else draft.params.set(name, box.value);
      changed();
    });
    return [h("code", {}, name), box];
  };
  const newName = h("input", { "aria-label": "Another parameter", placeholder: "Another, such as top_p" });
  const add = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (newName.value.trim() && !draft.params.has(newName.value.trim()))
      draft.params.set(newName.value.trim(), written(newName.value.trim()));
    redraw();
    changed();
  };
  return h(
    "div",
    "parameters",
    [...new Set(["temperature", ...Object.keys(recorded), ...draft.params.keys()])].map(row),
    h("form", { class: "top wide", onsubmit: add }, newName, h("button", {}, "Add")),
    h("span", "muted hint wide", 'Values are JSON, such as 0.2 or "low". An empty box sends none.'),
  );
}
