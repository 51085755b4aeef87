// One edit in the making. It is typed in a form or as raw JSON, and goes from one to the other without loss.
import { h } from "./dom.js";
import { rawForm } from "./drafts.js";
import { isSameJson, rawText, readRaw } from "./rawtext.js";

const OVERWRITE = "__overwrite__";

export class Draft {
  /** @param {import("./drafts.js").Intent} intent @param {import("./drafts.js").Form} form
   * @param {boolean} whole write the field's whole new value, around its reducer */
  constructor(intent, form, whole = false) {
    this.intent = intent;
    this.form = form;
    this.shown = form;
    this.overwrite = h("input", { type: "checkbox", checked: whole });
    /** @type {{raw: import("./drafts.js").Form, formText: string} | null} raw JSON that the form could not take */
    this.setAside = null;
  }

  get isRaw() {
    return this.shown !== this.form;
  }

  read() {
    const { op, field, position } = this.intent;
    return { op, opened: op, field, position, overwrite: this.overwrite.checked, ...this.shown.read() };
  }

  formText() {
    const written = this.form.written?.(this.overwrite.checked);
    return rawText({ [this.intent.field]: this.overwrite.checked ? { [OVERWRITE]: written } : written });
  }

  toRaw() {
    const formText = this.formText();
    this.shown = this.setAside?.formText === formText ? this.setAside.raw : rawForm(formText);
    this.setAside = null;
  }

  toForm() {
    const [raw, before] = [this.shown, this.formText()];
    const { text } = raw.read();
    this.shown = this.form;
    if (isSameJson(text, before)) return;
    const boxes = this.form.controls.flat(2).flatMap((part) => (part instanceof Element ? inputsOf(part) : []));
    const typed = boxes.map((box) => box.value);
    const written = readRaw(text)?.[this.intent.field];
    this.form.take?.(this.overwrite.checked ? written?.[OVERWRITE] : written);
    if (isSameJson(text, this.formText())) return;
    boxes.forEach((box, i) => ((box.value = typed[i]), box.dispatchEvent(new Event("input"))));
    this.setAside = { raw, formText: before };
  }
}

/** @param {Element} part */
function inputsOf(part) {
  return /** @type {HTMLInputElement[]} */ ([...part.querySelectorAll("input, textarea, select")]);
}
