// The line above the timeline, and the strip below it for marks, notes and refusals.
import { branchList } from "./branches.js";
import { button, copy, fill, h, link, plural } from "./dom.js";
import { findingList } from "./findings.js";
import { MarkLine } from "./marks.js";
import { NoteForms } from "./notes.js";
import { costText } from "./plot.js";
import { placeOf, SEVERITY_SIGNS, storyOf } from "./reel.js";
import { search } from "./search.js";

/** @typedef {import("./player.js").Player} Player */

const SLOW_CHECK_MS = 700;

/** A button that opens a list below it.
 * @param {(close: () => void) => import("./dom.js").Child} items @param {string} name */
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
      player.mark(this.search.value.trim() ? search(player.reel, this.search.value.trim()) : null),
    );
    this.search.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && player.nextHit(event.shiftKey ? -1 : 1),
    );
    this.checking = h("span", { class: "muted checking", hidden: true }, "Checking the run…");
    this.findings = menu((close) => findingList(player, close), "Findings");
    this.branches = menu((close) => branchList(player, close), "Branches");
    this.share = menu((close) => this.shareItems(close), "Share");
    this.share.control.textContent = "Share ▾";
    this.source = button("Source", () => player.host.tell?.("source"));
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
    const address = () => new URL(player.host.address(player.reel.head.id, player.state.at), location.href).href;
    return [
      item("Present full screen", () => player.screen.present(true)),
      location.protocol !== "about:" && item("Copy a link to this moment", () => copy(address(), this.share.control)),
      player.host.act && item("Add a note to this snapshot", () => this.notes.begin()),
      player.host.tell && item("Export…", () => player.host.tell?.("export")),
      player.host.tell && item("Save as test…", () => player.host.tell?.("test")),
    ];
  }

  /** Says so if they take a while, since no findings on screen would otherwise mean none.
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

  /** What changes with the run, not with the cursor. */
  build() {
    const { player } = this;
    const { head, findings } = player.reel;
    this.name.textContent = head.graph;
    this.example.hidden = !head.isExample;
    this.status.textContent = head.outcome.status ?? "";
    this.status.className = `status ${head.outcome.status}`;
    const worst = /** @type {const} */ (["error", "warning", "note"]).find((severity) =>
      findings.some((finding) => finding.severity === severity),
    );
    this.findings.element.hidden = !worst && !player.reel.later.undecided.length;
    fill(
      this.findings.control,
      worst && h("span", worst, SEVERITY_SIGNS[worst]),
      worst ? ` ${plural(findings.length, "finding")} ▾` : "Partly checked ▾",
    );
    const [own, ...earlier] = player.reel.ancestry;
    const original = earlier.at(-1);
    this.thread.textContent = this.thread.title = head.thread === null ? "" : `thread ${head.thread}`;
    this.branch.textContent = this.branch.title = head.branches.length > 1 || own.title !== "main" ? own.title : "";
    this.branches.element.hidden = head.branches.length < 2;
    this.branches.control.textContent = `${head.branches.length} branches ▾`;
    fill(
      this.back,
      original &&
        button("↩ Original", () => player.open(original.id, null), {
          title: `This is a branch of “${earlier[0].title}” from snapshot ${own.at}`,
        }),
    );
    this.source.hidden = !player.host.tell || !Object.values(head.graphs).some((graph) => graph.hasSource);
  }

  /** @param {import("./types.js").Snapshot | undefined} snapshot */
  draw(snapshot) {
    const { player } = this;
    const { marked, notice, at } = player.state;
    const { plot } = player.screen.timeline;
    this.cost.textContent = plot.isShown && !player.reel.running ? costText(plot.overview?.cost) : "";
    const place = snapshot?.task ? `in ${placeOf(player.reel.outline[at])}, ` : "";
    this.story.textContent = this.story.title = snapshot ? `snapshot ${at} · ${place}${storyOf(snapshot)}` : "";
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
          link("Dismiss", () => player.say("")),
        ),
      marked && this.marks.element,
      this.notes.captions(),
    );
  }
}
