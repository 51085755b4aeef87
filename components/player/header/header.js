// The header above the timeline, with the run's name, search and menus, and the strip below the timeline for search
// results, notes and errors.
import { button, copy, fill, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { describeSnapshot, SEVERITY_SIGNS, subgraphPath } from "../core/run.js";
import { findingList } from "../inspector/findings.js";
import { costText } from "../outline/step-tree.js";
import { MarkLine, search } from "./search.js";

/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {{run: string, at: number, replacing: string, label: string, box: HTMLInputElement}} Unsaved */

const SLOW_CHECK_MS = 700;

/** Shows text that may be cut off, with all of it as the tooltip.
 * @param {HTMLElement} element @param {string} text */
function fillWithTitle(element, text) {
  element.title = text;
  fill(element, text);
}

/** A button that opens a list below it.
 * @param {(close: () => void) => import("../core/dom.js").Child} items @param {string} name */
function menu(items, name) {
  const panel = h("div", { class: "menu", hidden: true, role: "group", "aria-label": name });
  const close = () => {
    if (panel.contains(document.activeElement)) control.focus();
    panel.hidden = true;
    control.setAttribute("aria-expanded", "false");
    document.removeEventListener("pointerdown", outside);
  };
  const outside = (/** @type {Event} */ event) => element.contains(/** @type {Node} */ (event.target)) || close();
  const open = () => {
    fill(panel, items(close));
    panel.hidden = false;
    control.setAttribute("aria-expanded", "true");
    document.addEventListener("pointerdown", outside);
  };
  const control = button("", () => (panel.hidden ? open() : close()), { "aria-expanded": "false" });
  const element = h(
    "div",
    { class: "anchor", onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && close() },
    control,
    panel,
  );
  return { element, control };
}

/** Draws the header (`element`) and the strip below the timeline (`strip`). */
export class Header {
  /** @param {Player} player */
  constructor(player) {
    this.player = player;
    this.name = h("h1");
    this.status = h("span", "status");
    this.thread = h("span", "chip thread");
    this.branch = h("span", "chip branch-name");
    this.example = h(
      "span",
      { class: "chip example", title: "A recording of this graph's example input" },
      "example run",
    );
    this.cost = h("span", {
      class: "total muted",
      title: "The whole run. Pauses are not counted, and parallel work is counted once.",
    });
    this.story = h("span", "story muted");
    this.back = h("span", "tool");
    this.search = h("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search text, ids and nodes",
      title: "Text, ids and nodes, across the run",
    });
    this.search.addEventListener("input", () =>
      player.mark(this.search.value.trim() ? search(player.run, this.search.value.trim()) : null),
    );
    this.search.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && player.nextHit(event.shiftKey ? -1 : 1),
    );
    this.checking = h("span", { class: "muted checking", hidden: true }, "Checking the run…");
    this.findings = menu((close) => findingList(player, close), "Findings");
    this.branches = menu((close) => branchList(player, close), "Branches");
    this.share = menu((close) => this.shareItems(close), "Share");
    fill(this.share.control, "Share ▾");
    this.source = button("Source", () => player.host.notify?.("source"));
    this.element = h(
      "div",
      "header",
      h("div", "where", this.name, this.example, this.thread, this.branch, this.status, this.cost, this.story),
      h(
        "div",
        "tools",
        this.back,
        this.search,
        this.checking,
        this.findings.element,
        this.branches.element,
        this.source,
        this.share.element,
      ),
      button("Leave full screen", () => player.screen.present(false), { class: "leave" }),
    );
    this.messages = h("div", "stack");
    this.marks = new MarkLine(player);
    this.notes = new NoteForms(player);
    this.strip = h("div", "strip", this.messages, this.notes.element);
  }

  /** @param {() => void} close */
  shareItems(close) {
    const { player } = this;
    const item = (/** @type {string} */ label, /** @type {() => any} */ action) =>
      button(label, () => (close(), action()), { class: "item" });
    const address = () => new URL(player.host.address(player.run.head.id, player.state.at), location.href).href;
    return [
      item("Present full screen", () => player.screen.present(true)),
      location.protocol !== "about:" && item("Copy a link to this moment", () => copy(address(), this.share.control)),
      player.host.act && item("Add a note to this snapshot", () => this.notes.begin()),
      player.host.notify && item("Export…", () => player.host.notify?.("export")),
      player.host.notify && item("Save as test…", () => player.host.notify?.("test")),
    ];
  }

  /** Shows "Checking the run…" while findings are slow to arrive. Otherwise the user would think that there are
   * none.
   * @template T @param {Promise<T>} findings */
  async waitFor(findings) {
    const timer = setTimeout(() => (this.checking.hidden = false), SLOW_CHECK_MS);
    try {
      return await findings;
    } finally {
      clearTimeout(timer);
      this.checking.hidden = true;
    }
  }

  /** Draws the parts that depend on the run but not on the cursor. */
  build() {
    const { player } = this;
    const { head, findings } = player.run;
    fill(this.name, head.graph);
    this.example.hidden = !head.isExample;
    fill(this.status, head.outcome.status ?? "");
    this.status.className = `status ${head.outcome.status}`;
    const worst = /** @type {const} */ (["error", "warning", "note"]).find((severity) =>
      findings.some((finding) => finding.severity === severity),
    );
    this.findings.element.hidden = !worst && !player.run.analysis.undecided.length;
    fill(
      this.findings.control,
      worst && h("span", worst, SEVERITY_SIGNS[worst]),
      worst ? ` ${plural(findings.length, "finding")} ▾` : "Partly checked ▾",
    );
    const [own, ...earlier] = player.run.ancestry;
    const original = earlier.at(-1);
    fillWithTitle(this.thread, head.thread === null ? "" : `thread ${head.thread}`);
    fillWithTitle(this.branch, head.branches.length > 1 || own.title !== "main" ? own.title : "");
    this.branches.element.hidden = head.branches.length < 2;
    fill(this.branches.control, `${head.branches.length} branches ▾`);
    fill(
      this.back,
      original &&
        button("↩ Original", () => player.open(original.id, null), {
          title: `This is a branch of “${earlier[0].title}” from snapshot ${own.at}`,
        }),
    );
    this.source.hidden = !player.host.notify || !Object.values(head.graphs).some((graph) => graph.hasSource);
  }

  /** Draws the parts that depend on the cursor.
   * @param {import("../types.js").Snapshot | undefined} snapshot */
  draw(snapshot) {
    const { player } = this;
    const { marked, notice, at } = player.state;
    const { stepTree } = player.screen.timeline;
    fill(this.cost, stepTree.isShown && !player.run.running ? costText(stepTree.overview?.cost) : "");
    const place = snapshot?.task ? `in ${subgraphPath(player.run.outline[at])}, ` : "";
    fillWithTitle(this.story, snapshot ? `snapshot ${at} · ${place}${describeSnapshot(snapshot)}` : "");
    if (!marked?.isSearch && document.activeElement !== this.search) this.search.value = "";
    this.marks.draw();
    fill(
      this.messages,
      notice &&
        h(
          "div",
          { class: "box finding error top", role: "alert" },
          h("span", "text", notice),
          h("span", "gap"),
          link("Dismiss", () => player.showNotice("")),
        ),
      marked && this.marks.element,
      this.notes.captions(),
    );
  }
}

// The Branches menu

/** The items of the Branches menu: the tree of a run's branches, with links to open, compare, rename and delete
 * each.
 * @param {import("../core/player.js").Player} player @param {() => void} close */
function branchList(player, close) {
  const { head } = player.run;
  return head.branches.map((branch) => {
    const element = h("div", {
      class: `item branch${branch.id === head.id ? " current" : ""}`,
      "data-branch": branch.id,
      style: { "margin-left": `${branch.depth * 1.1}em` },
    });
    /** @param {string} action @param {object} body */
    const act = async (action, body) => {
      close();
      const done = await player.request(action, body, branch.id);
      const others = head.branches.filter((other) => other !== branch);
      if (done)
        await player.open(
          action === "delete" && branch.id === head.id ? others[0].id : head.id,
          branch.id === head.id && action === "delete" ? null : player.state.at,
        );
    };
    const choose = () => {
      close();
      player.open(branch.id, null);
    };
    const rename = () => {
      const name = h("input", { "aria-label": "Branch name", value: branch.title });
      const save = (/** @type {Event} */ event) => (event.preventDefault(), act("rename", { name: name.value }));
      fill(
        element,
        h("form", { class: "top", onsubmit: save }, name, h("button", "primary", "Save"), button("Cancel", show)),
      );
      name.select();
    };
    const confirm = () =>
      fill(
        element,
        h(
          "div",
          "top",
          h("span", {}, `Delete “${branch.title}”? Its own branches will be kept.`),
          button("Delete", () => act("delete", {}), { class: "danger" }),
          button("Cancel", show),
        ),
      );
    function show() {
      const origin = branch.at === null ? "" : `${branch.cause && `${branch.cause} `}at ${branch.at} · `;
      fill(
        element,
        h(
          "div",
          "top",
          link(`${branch.depth ? "↳ " : ""}${branch.title}`, choose, {
            "aria-current": branch.id === head.id && "true",
          }),
          h("span", "muted", origin + branch.status),
          player.host.act &&
            h(
              "span",
              "actions",
              branch.id !== head.id &&
                link("Compare", () => (close(), player.host.notify?.("compare", { other: branch.id }))),
              link("Rename", rename),
              head.branches.length > 1 && link("Delete", confirm),
            ),
        ),
      );
    }
    show();
    return element;
  });
}

// Notes

/** @type {Unsaved[]} kept here, because a visit to another page destroys the player */
let unsaved = [];

/** The forms for unsaved notes. Each stays with the run and snapshot that it was started on, even if the cursor
 * moves. */
class NoteForms {
  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.element = h("div", "stack");
    this.draw();
  }

  /** The notes of the snapshot on screen. */
  captions() {
    const { run, state, host } = this.player;
    return (run.head.notes[state.at]?.split("\n") ?? []).map((text, i) =>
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
    const { run } = this.player;
    const { at } = this.player.state;
    const { id, branches, graph } = run.head;
    const box = h("input", {
      "aria-label": "Note",
      placeholder: replacing ? "Save it empty to remove the note" : "Shown as a caption while playing",
      value: replacing,
    });
    const label = `Note on snapshot ${at} of ${branches.length > 1 ? `“${run.ancestry[0].title}”` : graph}`;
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
