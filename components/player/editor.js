// The edit dialog. Nothing can be applied until the real reducer's preview of exactly that draft is on screen.
import { card } from "./cards.js";
import { equation } from "./changes.js";
import { button, capped, code, counted, fill, h, link, reason } from "./dom.js";
import { formFor, mendForm, rawForm } from "./drafts.js";
import { rowsOf } from "./messages.js";
import { Table } from "./values.js";

/** @typedef {import("./player.js").Player} Player */
/** @typedef {import("./types.js").Preview} Preview */

const TYPING_PAUSE_MS = 150;

/** @param {Player} player @param {import("./drafts.js").Intent} intent */
export async function openEditor(player, intent) {
  const snapshot = player.reel.snapshots[player.at];
  if (intent.op !== "mend") return new Editor(player, snapshot, intent, formFor(player.reel, snapshot, intent));
  const found = await player.request("mends", { at: snapshot.index, field: intent.field });
  if (found && !found.mends.length)
    player.say(
      `Nothing in ${intent.field} needs repair at snapshot ${snapshot.index}. The finding's fix shows what to change in the code.`,
    );
  return found?.mends.length ? new Editor(player, snapshot, intent, mendForm(found.mends)) : null;
}

class Editor {
  /** @param {Player} player @param {import("./types.js").Snapshot} snapshot
   * @param {import("./drafts.js").Intent} intent @param {import("./drafts.js").Form} form */
  constructor(player, snapshot, intent, form) {
    this.player = player;
    this.run = player.reel.head.id;
    this.snapshot = snapshot;
    this.intent = intent;
    this.form = form;
    /** @type {Preview | null} */
    this.preview = null;
    this.previewed = "";
    this.asking = false;
    this.timer = 0;
    this.title = h("h2");
    this.controls = h("div", { class: "controls", oninput: () => this.changed() });
    this.overwrite = h("input", { type: "checkbox" });
    this.overwriteRow = h(
      "label",
      { class: "check", hidden: true },
      this.overwrite,
      "Write the whole new value instead, around the reducer",
    );
    this.result = h(
      "div",
      { class: "preview scroll", role: "group", "aria-label": "Preview", tabindex: 0 },
      h("p", "muted", "Asking the reducer…"),
    );
    this.buttons = h("div", "top");
    this.dialog = h(
      "dialog",
      { "aria-label": "Edit", onclose: () => this.dialog.remove() },
      this.title,
      h("div", "panes", this.controls, this.result),
      this.buttons,
    );
    player.element.append(this.dialog);
    this.use(form);
    this.dialog.showModal();
  }

  /** @param {import("./drafts.js").Form} form */
  use(form) {
    this.form = form;
    this.title.textContent = form.title;
    fill(this.controls, ...form.controls, this.overwriteRow);
    this.drawButtons();
    this.ask();
  }

  get body() {
    return {
      at: this.snapshot.index,
      draft: { op: this.intent.op, field: this.intent.field, overwrite: this.overwrite.checked, ...this.form.read() },
    };
  }

  get isCurrent() {
    return this.previewed === JSON.stringify(this.body);
  }

  changed() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.ask(), TYPING_PAUSE_MS);
    this.drawButtons();
  }

  /** One request at a time: each one holds a worker. */
  async ask() {
    if (this.asking || this.isCurrent) return;
    const { body } = this;
    this.asking = true;
    try {
      this.preview = await this.player.host.act?.(this.run, "preview", body);
      if (this.preview) this.drawPreview(this.preview);
    } catch (error) {
      this.preview = null;
      this.overwriteRow.hidden &&= !reason(error).includes("Write the whole list");
      fill(this.result, h("div", { class: "box finding error text", role: "alert" }, reason(error)));
    }
    this.previewed = JSON.stringify(body);
    this.asking = false;
    this.drawButtons();
    if (this.dialog.isConnected) this.ask();
  }

  /** @param {Preview} preview */
  drawPreview({ snapshot, nodes, objections, offerOverwrite }) {
    const table = new Table(nodes);
    const changes = snapshot.changes ?? [];
    const rows = changes.flatMap((change) =>
      change.messages ? rowsOf(table, change.after, change).filter((row) => row.mark) : [],
    );
    const [was, now] = [this.snapshot.next, snapshot.next].map((next) => counted(next ?? []) || "nothing");
    this.overwriteRow.hidden = !offerOverwrite && !this.overwrite.checked;
    fill(
      this.result,
      h("div", "heading", h("span", "title", "Preview, from the real reducer")),
      objections.map(({ problem, verdict }) =>
        h(
          "div",
          "box finding warning",
          h("b", {}, `⚠ ${problem}`),
          h("div", {}, `${verdict} You may apply it all the same.`),
        ),
      ),
      Object.entries(snapshot.invalid ?? {}).map(([name, why]) =>
        h("div", "box finding warning", `⚠ The schema rejects ${name}: ${why}`),
      ),
      ...capped(rows, (row) => card(table.message(row.ref), { mark: row.mark, before: row.before, copy: true }), 3),
      changes.map((change) => equation(table, snapshot, change, this.player.reel.graph(this.snapshot))),
      h("p", "muted", `Next: ${now}${was === now ? "" : ` (it was ${was})`}. ${snapshot.edit?.routing ?? ""}`),
      h("div", "heading", h("span", "title", "The same in Python")),
      code(snapshot.edit?.python ?? ""),
    );
  }

  drawButtons() {
    const { preview } = this;
    const disabled = !preview || !this.isCurrent || this.asking;
    const goesOn =
      Boolean((preview?.snapshot ?? this.snapshot).next || this.snapshot.task) &&
      !this.player.reel.head.waiting[this.snapshot.index];
    const notes = [
      preview?.branches && "This starts a branch; the original stays.",
      goesOn && "Continuing calls the graph's real tools again.",
    ];
    this.result.classList.toggle("stale", !this.isCurrent);
    fill(
      this.buttons,
      this.form.read().op !== "update" && link("Raw JSON", () => this.use(rawForm(preview?.update ?? "{}"))),
      h("span", "muted gap hint", notes.filter(Boolean).join(" ")),
      button("Cancel", () => this.dialog.close()),
      preview?.mendable && button("Apply, then repair…", () => this.apply("mend"), { disabled }),
      button("Apply", () => this.apply(), { disabled, class: goesOn ? null : "primary" }),
      goesOn && button("Apply and continue", () => this.apply("continue"), { disabled, class: "primary" }),
    );
  }

  /** @param {"continue" | "mend"} [then] */
  async apply(then) {
    const { player } = this;
    this.asking = true;
    this.drawButtons();
    let done;
    try {
      done = await player.host.act?.(this.run, "edit", this.body);
    } catch (error) {
      this.result.prepend(h("div", { class: "box finding error text", role: "alert" }, reason(error)));
      this.asking = false;
      return this.drawButtons();
    }
    this.dialog.close();
    await player.open(done.run, done.at);
    if (then === "continue") await player.footer.send({});
    if (then === "mend") await player.edit({ op: "mend", field: this.intent.field });
  }
}
