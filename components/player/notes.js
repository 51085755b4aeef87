// Writing a note. It stays with the run and the snapshot that it was begun on, wherever the cursor goes meanwhile.
import { button, fill, h, link } from "./dom.js";

/** @typedef {{run: string, at: number, replacing: string, label: string, box: HTMLInputElement}} Unsaved */

/** @type {Unsaved[]} these outlast the player, which a visit to another page takes away */
let unsaved = [];

export class NoteForms {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.element = h("div", "stack");
    this.draw();
  }

  /** The notes of the snapshot on screen. */
  captions() {
    const { reel, state, host } = this.player;
    return (reel.head.notes[state.at]?.split("\n") ?? []).map((text, i) =>
      h(
        "div",
        "note-row",
        h("div", "caption", text),
        host.act &&
          h(
            "span",
            "actions",
            link("Edit", () => this.begin(text), { "aria-label": `Edit note ${i + 1}` }),
          ),
      ),
    );
  }

  /** @param {string} replacing the note to change, if not a new one */
  begin(replacing = "") {
    const { reel } = this.player;
    const { at } = this.player.state;
    const { id, branches, graph } = reel.head;
    const box = h("input", {
      "aria-label": "Note",
      placeholder: replacing ? "Save it empty to remove the note" : "Shown as a caption while playing",
      value: replacing,
    });
    const label = `Note on snapshot ${at} of ${branches.length > 1 ? `“${reel.ancestry[0].title}”` : graph}`;
    const begun = unsaved.find((note) => note.run === id && note.at === at && note.replacing === replacing) ?? {
      run: id,
      at,
      replacing,
      label,
      box,
    };
    unsaved = [...unsaved.filter((note) => note !== begun && note.box.value), begun];
    this.draw();
    begun.box.focus();
  }

  draw() {
    fill(
      this.element,
      unsaved.map((note) => this.form(note)),
    );
  }

  /** @param {Unsaved} note */
  form(note) {
    const end = () => {
      unsaved = unsaved.filter((other) => other !== note);
      if (document.activeElement === note.box) note.box.blur();
      this.draw();
      this.player.sync();
    };
    const save = async (/** @type {Event} */ event) => {
      event.preventDefault();
      if (await this.player.request("note", { at: note.at, text: note.box.value, replacing: note.replacing }, note.run))
        end();
    };
    return h(
      "form",
      { class: "top", onsubmit: save },
      h("span", {}, note.label),
      note.box,
      h("button", "primary", "Save note"),
      button("Cancel", end),
    );
  }
}
