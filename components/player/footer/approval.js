// The form for a tool call that waits for approval: its arguments, and Approve, Edit arguments, Reject and Respond.
import { button, clipped, fill, fold, h, link } from "../core/dom.js";
import { errorText } from "../core/format.js";
import { richText } from "../values/markdown.js";
import { brief, isContainer, parse } from "../values/table.js";
import { tree } from "../values/tree.js";

/** @typedef {import("../types.js").SentAction["allowed"][number]} Choice */
/** @typedef {Record<string, any>} Args */
/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Box */
/** @typedef {{box: Box, read: () => any}} Control */

/**
 * What an approval form needs from the box around it.
 * @typedef {object} ApprovalOptions
 * @property {string} place the subagent that asks, if one does
 * @property {string} number "2 of 3", or empty if this is the only one
 * @property {boolean} isPast
 * @property {boolean} canAnswer
 * @property {boolean} isBusy
 * @property {() => void} chosen
 * @property {() => void} send
 */

const LABELS = { approve: "Approve", edit: "Edit arguments", reject: "Reject", respond: "Respond" };
const LONGEST_LINE = 60;
const EFFECTS = {
  approve: "The tool runs with the arguments shown",
  edit: "The tool runs with your arguments",
  reject: "The tool does not run, and the model is told so",
  respond: "The tool does not run, and the model gets your text as its result",
};

/** Shows one tool call that waits for a decision, and holds what the user chose and typed. */
export class ApprovalForm {
  /** @type {Choice | null} */
  choice = null;
  /** @type {Choice | null} the choice that was last sent */
  sent = null;
  /** @type {ArgumentForm | null} */
  form = null;

  /** @param {import("../types.js").SentAction} action @param {Args} args
   * @param {(act: () => void) => void} showingErrors */
  constructor(action, args, showingErrors) {
    this.action = action;
    this.args = args;
    this.showingErrors = showingErrors;
    this.reason = h("input", { "aria-label": "Reason", placeholder: "A reason for the model (optional)" });
    this.response = h("textarea", { "aria-label": "Response", placeholder: `${EFFECTS.respond}.`, rows: 2 });
    this.element = h("div", { class: "review", role: "group" });
  }

  /** @param {ApprovalOptions} options */
  draw(options) {
    const { action, choice } = this;
    const { place, number, isPast, canAnswer } = options;
    const heading = h(
      "span",
      "asker",
      number && h("span", "muted", `${number} `),
      h("b", {}, action.name),
      place && ` in ${place}`,
      ` ${isPast ? "waited here" : "waits"} for ${canAnswer ? "your" : "a"} decision`,
    );
    const choices = canAnswer
      ? action.allowed.map((item) => this.#button(item, options))
      : h("span", "muted", `Allowed: ${action.allowed.join(", ")}`);
    if (choice === "edit") this.form ??= new ArgumentForm(this.args, this.showingErrors);
    const details = h(
      "div",
      { class: "scroll", tabindex: 0 },
      action.description && richText(action.description),
      choice === "edit" ? this.form?.element : argumentList(this.args, !number),
    );
    this.element.ariaLabel = `${action.name} ${number}`.trim();
    fill(
      this.element,
      h("div", "top", heading, choices),
      details,
      choice === "approve" &&
        this.form &&
        h("div", "flag", "This approves the call as it was made, without your edits."),
      choice === "reject" && this.reason,
      choice === "respond" && this.response,
    );
    return this.element;
  }

  /** @param {Choice} choice @param {ApprovalOptions} options */
  #button(choice, options) {
    // Approve sends at once, unless the edit form is open: there the user might think that it approves the edits.
    if (choice === "approve" && !options.number && !["edit", "approve"].includes(this.choice ?? "")) {
      const approve = () => {
        const before = this.choice;
        this.choice = "approve";
        options.send();
        this.choice = before;
      };
      const look = this.choice ? null : "primary";
      return button(LABELS.approve, approve, { class: look, disabled: options.isBusy, title: EFFECTS.approve });
    }
    const cannotEdit = choice === "edit" && this.action.holdsObject;
    const choose = () => {
      this.choice = this.choice === choice ? null : choice;
      this.draw(options);
      options.chosen();
      /** @type {HTMLElement | null} */ (this.element.querySelector("input, textarea, select"))?.focus();
    };
    return button(LABELS[choice], choose, {
      "aria-pressed": String(this.choice === choice),
      disabled: options.isBusy || cannotEdit,
      title: cannotEdit ? "One argument is an object that cannot be edited in a form" : EFFECTS[choice],
    });
  }

  /** The decision, in the form that LangChain's middleware expects.
   * @throws {InputError} */
  decision() {
    const { name } = this.action;
    switch (this.choice) {
      case "approve":
        return { type: "approve" };
      case "edit":
        return { type: "edit", edited_action: { name, args: this.form?.read() } };
      case "reject":
        return this.reason.value.trim() ? { type: "reject", message: this.reason.value } : { type: "reject" };
      case "respond":
        if (!this.response.value.trim())
          throw new InputError(`The response is empty. Type what the model should get from ${name}.`, this.response);
        return { type: "respond", message: this.response.value };
      case null:
        throw new InputError(
          `${this.element.ariaLabel} has no decision yet. Choose one for each call: they are sent together.`,
          this.element.querySelector("button") ?? this.element,
        );
    }
  }

  markSent() {
    this.sent = this.choice;
    this.choice = null;
  }

  /** Restores the last choice, after the run failed on it. */
  reopen() {
    this.choice ??= this.sent;
    this.sent = null;
  }
}

// Arguments

/** An error in what the user typed or left out, with the control in which to fix it. */
export class InputError extends Error {
  /** @param {string} message @param {HTMLElement} control */
  constructor(message, control) {
    super(message);
    this.control = control;
  }
}

/** @param {any} value */
function isLong(value) {
  if (typeof value === "string") return value.length > LONGEST_LINE || /[\r\n]/.test(value);
  return isContainer(value) && JSON.stringify(value).length > LONGEST_LINE;
}

/** Lists a tool call's arguments. Text is shown as the tool will get it, because markdown would hide a link's
 * address.
 * @param {Args} args @param {boolean} isOpen whether long values start unfolded */
function argumentList(args, isOpen) {
  const entries = Object.entries(args);
  if (!entries.length) return h("div", "muted", "It has no arguments.");
  const rows = entries.map(([name, value]) => {
    const key = h("span", "key", name);
    const isText = typeof value === "string";
    if (!isLong(value)) return h("div", "argument", key, isText ? tree(value) : h("code", {}, brief(value, 200)));
    const start = h("span", "start", isText ? value.slice(0, 200) : brief(value, 200));
    const whole = () => (isText ? h("div", "text", clipped(value, 3000)) : tree(value));
    return fold([key, " ", start], whole, undefined, isOpen);
  });
  return h("div", "arguments", ...rows);
}

/** @param {string} text @param {string} label @param {string} [kind] */
function area(text, label, kind) {
  const rows = Math.min(Math.max(text.split("\n", 6).length, text.length > LONGEST_LINE ? 3 : 1), 6);
  return h("textarea", { class: kind, "aria-label": label, rows, spellcheck: "false", value: text });
}

/** @param {Box} box @param {string} what */
function readJson(box, what) {
  try {
    return parse(box.value);
  } catch (error) {
    const advice = 'Keys and text need double quotes, as in {"name": "Ada"}.';
    throw new InputError(`${what} is not valid JSON: ${errorText(error)}. ${advice}`, box);
  }
}

/** @param {Box} box @param {string} name */
function numberIn(box, name) {
  if (!/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(box.value.trim()) || !Number.isFinite(Number(box.value)))
    throw new InputError(`${name} takes a number, such as 12 or 0.5, not ${brief(box.value)}.`, box);
  return parse(box.value);
}

/** An input that suits the type of an argument, and reads it back with the same type.
 * @param {string} name @param {any} value @returns {Control} */
function controlFor(name, value) {
  if (typeof value === "string") {
    const box = isLong(value) ? area(value, name) : h("input", { "aria-label": name, value });
    // A textarea changes line endings, so unedited text is sent back exactly as it came.
    const shown = box.value;
    return { box, read: () => (box.value === shown ? value : box.value) };
  }
  if (typeof value === "boolean") {
    const options = [true, false].map((option) => h("option", { selected: option === value }, String(option)));
    const box = h("select", { "aria-label": name }, options);
    return { box, read: () => box.value === "true" };
  }
  if (value !== null && !isContainer(value)) {
    const box = h("input", { "aria-label": name, inputmode: "decimal", value: JSON.stringify(value) });
    return { box, read: () => numberIn(box, name) };
  }
  const box = area(JSON.stringify(value, null, isLong(value) ? 2 : 0), name, "json");
  return { box, read: () => readJson(box, name) };
}

/** Edits a tool call's arguments, with one input for each or with all of them as one JSON object. */
class ArgumentForm {
  /** @param {Args} args @param {(act: () => void) => void} showingErrors shows the InputError that `act` throws */
  constructor(args, showingErrors) {
    this.controls = new Map(Object.entries(args).map(([name, value]) => [name, controlFor(name, value)]));
    /** @type {HTMLTextAreaElement | null} the box for all arguments as JSON, once it is shown */
    this.whole = null;
    const rows = [...this.controls].map(([name, { box }]) => [
      h("span", "key", name, box.matches(".json") && " (JSON)"),
      box,
    ]);
    const asJson = link("Add or remove one, as JSON", () => showingErrors(() => this.showAsJson()), {
      class: "link wide",
    });
    this.element = h("div", "argument-form", rows, asJson);
  }

  showAsJson() {
    this.whole = area(JSON.stringify(this.read(), null, 2), "All arguments, as JSON", "json wide");
    fill(this.element, this.whole);
    this.whole.focus();
  }

  /** @returns {Args} @throws {InputError} */
  read() {
    if (!this.whole) return Object.fromEntries([...this.controls].map(([name, { read }]) => [name, read()]));
    const args = readJson(this.whole, "The arguments box");
    if (!isContainer(args) || Array.isArray(args))
      throw new InputError('The arguments must be a JSON object, such as {"name": "Ada"}.', this.whole);
    return args;
  }
}
