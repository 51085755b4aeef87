// The edit dialog. It previews each draft with the real reducer, and enables Apply once that preview has come back or
// has failed to load.
import { button, fill, h, link } from "../core/dom.js";
import { errorText } from "../core/format.js";
import { RequestRejected } from "../core/host.js";
import { formFor, isSameJson, rawForm, rawText, readRaw, repairForm } from "./forms.js";
import { KEEP, previewPanel, RERUN } from "./preview.js";

/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {import("../types.js").SentPreview} Preview */

const TYPING_PAUSE_MS = 150;
const OVERWRITE = "__overwrite__";

/** @type {Map<string, Draft>} drafts that were closed with Escape, which is easily pressed by mistake */
const unfinished = new Map();

/** Opens the edit dialog at the cursor.
 * @param {Player} player @param {import("./forms.js").Intent} intent */
export async function openEditor(player, intent) {
  const snapshot = player.snapshot;
  const key = JSON.stringify([
    player.run.head.id,
    snapshot.index,
    intent.op,
    intent.field,
    intent.position,
    intent.item,
  ]);
  if (intent.op !== "repair") {
    const field = player.run.graph(snapshot).fields?.find(({ name }) => name === intent.field);
    // Through any other reducer, a changed message would be appended, or would replace the whole list.
    const whole = intent.op === "replace" && field?.merges_by_id === false;
    const draft = unfinished.get(key) ?? new Draft(intent, formFor(player.run, snapshot, intent), whole);
    unfinished.delete(key);
    const editor = new Editor(player, snapshot, draft);
    editor.dialog.addEventListener("cancel", () => unfinished.set(key, draft));
    return;
  }
  const found = await player.request("repairs", { at: snapshot.index, field: intent.field });
  if (found?.repairs.length) new Editor(player, snapshot, new Draft(intent, repairForm(found.repairs)));
  else if (found)
    player.showNotice(
      `Nothing in ${intent.field} needs repair at snapshot ${snapshot.index}. The finding's fix shows what to change in the code.`,
    );
}

/** @param {import("../core/dom.js").Child[]} content */
const alert = (...content) => h("div", { class: "box finding error text", role: "alert" }, ...content);

/** The dialog itself: the form on the left, the preview on the right and the buttons below. */
class Editor {
  /** @param {Player} player @param {import("../types.js").Snapshot} snapshot @param {Draft} draft */
  constructor(player, snapshot, draft) {
    this.player = player;
    this.run = player.run;
    this.snapshot = snapshot;
    this.draft = draft;
    /** @type {Preview | null} the last successful preview, which decides the buttons even while a draft is rejected */
    this.preview = null;
    this.previewed = "";
    this.isRejected = false;
    this.asking = false;
    this.timer = 0;
    this.title = h("h2");
    this.controls = h("div", { class: "controls", oninput: () => this.changed() });
    this.overwriteRow = h(
      "label",
      "check",
      draft.overwrite,
      "Write the whole new value instead, bypassing the reducer",
    );
    this.result = h(
      "div",
      { class: "preview scroll", role: "group", "aria-label": "Preview", tabindex: 0 },
      h("p", "muted", draft.intent.item ? "Reading the store…" : "Running the reducer…"),
    );
    this.buttons = h("div", "top");
    this.reuseRow = h("div", "editor-reuse");
    this.reuseDrawn = "";
    this.dialog = h(
      "dialog",
      { "aria-label": "Edit", onclose: () => this.dialog.remove() },
      this.title,
      h("div", "panes", this.controls, this.result),
      this.reuseRow,
      this.buttons,
    );
    player.element.append(this.dialog);
    this.drawForm();
    this.dialog.showModal();
  }

  drawForm() {
    const { shown, setAside } = this.draft;
    fill(this.title, shown.title);
    const aside =
      "The form cannot show that JSON, so the form is unchanged. Raw JSON keeps your text until you edit the form.";
    fill(this.controls, setAside && h("div", "box finding warning", aside), ...shown.controls, this.overwriteRow);
    this.drawButtons();
    this.ask();
  }

  get body() {
    return { at: this.snapshot.index, draft: this.draft.read() };
  }

  get reusing() {
    const { preview, snapshot, run } = this;
    return this.player.reuse.now(Boolean(preview?.rerun || preview?.branches) || snapshot.index !== run.last);
  }

  get isCurrent() {
    return this.previewed === JSON.stringify(this.body);
  }

  changed() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.ask(), TYPING_PAUSE_MS);
    this.drawButtons();
  }

  /** Requests a preview. Only one request runs at a time, because each one occupies a worker. */
  async ask() {
    if (this.asking || this.isCurrent) return;
    const { body } = this;
    this.asking = true;
    this.isRejected = false;
    try {
      /** @type {Preview} */
      const preview = await this.player.host.act?.(this.run.head.id, "preview", { ...body, ...this.reusing });
      this.preview = preview;
      fill(this.result, ...previewPanel(this.run, this.snapshot, this.draft.intent, preview));
    } catch (error) {
      this.isRejected = error instanceof RequestRejected;
      const retry = link("Try again", () => ((this.previewed = ""), this.ask()));
      fill(this.result, this.isRejected ? alert(errorText(error)) : alert(`No preview. ${errorText(error)} `, retry));
    }
    this.previewed = JSON.stringify(body);
    this.asking = false;
    this.drawButtons();
    if (this.dialog.isConnected) this.ask();
  }

  /** Draws the Reuse picker only when it has changed, because a redraw would close its open list. */
  drawReuse() {
    const { reusing } = this;
    if (this.reuseDrawn === JSON.stringify(reusing)) return;
    this.reuseDrawn = JSON.stringify(reusing);
    const { reuse } = this.player;
    const changed = () => this.drawButtons();
    fill(this.reuseRow, reuse.note(reusing, changed), reuse.picker(reusing, changed));
  }

  drawButtons() {
    const { preview, draft, snapshot } = this;
    const disabled = this.isRejected || !this.isCurrent || this.asking;
    const waits = preview ? preview.asksAgain : snapshot.index in this.run.head.waiting;
    const canContinue = Boolean((preview?.snapshot ?? snapshot).next || snapshot.task);
    const reruns = Boolean(preview?.rerun);
    const notes = [
      (reruns || preview?.branches) && `${reruns ? "A rerun" : "This"} starts a branch; the original stays.`,
      (reruns || canContinue) && !this.reusing.replay && "Continuing calls the graph's real tools again.",
    ];
    this.reuseRow.hidden = !reruns && !canContinue;
    this.drawReuse();
    const hasNoId = draft.intent.message?.id === null;
    this.overwriteRow.hidden = draft.isRaw || !(preview?.offerOverwrite || hasNoId || draft.overwrite.checked);
    this.result.classList.toggle("stale", !this.isCurrent);
    const other = () => (draft.isRaw ? draft.toForm() : draft.toRaw(), this.drawForm());
    /** @param {string} label @param {"continue" | "repair" | "rerun" | ""} then @param {boolean} primary */
    const way = (label, then, primary) =>
      button(label, () => this.apply(then), { disabled, class: primary ? "primary" : null });
    fill(
      this.buttons,
      draft.form.written && link(draft.isRaw ? "Back to the form" : "Raw JSON", other),
      h("span", "muted gap hint", notes.filter(Boolean).join(" ")),
      button("Cancel", () => this.dialog.close()),
      preview?.canRepair && way("Apply, then repair…", "repair", false),
      way(reruns ? KEEP : "Apply", "", !reruns && !canContinue),
      canContinue && !reruns && way(waits ? "Apply and ask again" : "Apply and continue", "continue", true),
      reruns && way(RERUN, "rerun", true),
    );
  }

  /** @param {"continue" | "repair" | "rerun" | ""} then */
  async apply(then) {
    const { player, reusing } = this;
    const { choice } = player.reuse;
    this.asking = true;
    this.drawButtons();
    let done;
    try {
      done = await player.host.act?.(this.run.head.id, "edit", { ...this.body, ...reusing, rerun: then === "rerun" });
    } catch (error) {
      this.result.prepend(alert(errorText(error)));
      this.asking = false;
      return this.drawButtons();
    }
    player.element.ariaBusy = "true"; // until the request to continue has been sent
    this.dialog.close();
    await player.open(done.run, done.at);
    const edited = player.run.head.id === done.run ? player.run.snapshots[done.at] : undefined;
    if (edited && choice) player.reuse.choose(choice.replay);
    if (then === "repair") await player.edit({ op: "repair", field: this.draft.intent.field });
    else if (then && (edited?.next || edited?.task)) await player.continueRun({ at: done.at, ...reusing });
    player.element.ariaBusy = null;
  }
}

/** An edit that has not been applied yet. The user can switch between its form and raw JSON without losing text. */
class Draft {
  /** @param {import("./forms.js").Intent} intent @param {import("./forms.js").Form} form
   * @param {boolean} whole write the field's whole new value, bypassing its reducer */
  constructor(intent, form, whole = false) {
    this.intent = intent;
    this.form = form;
    this.shown = form;
    this.overwrite = h("input", { type: "checkbox", checked: whole });
    /** @type {{raw: import("./forms.js").Form, formText: string} | null} raw JSON that the form cannot show */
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

  /** Switches back to the form. If the form cannot show the raw JSON, it is left unchanged and the JSON is set
   * aside. */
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
