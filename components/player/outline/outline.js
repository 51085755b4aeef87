// The Outline tab: the run as a tree of turns, steps and subagents that follows the cursor.
import { fill, h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { DrawnRows, RowWindow } from "../core/row-window.js";
import { SEVERITY_SIGNS } from "../core/run.js";
import { costText, cutText, cutTitle, Span } from "./step-tree.js";

/** @typedef {number | Span} Item a step by its index, or a turn or subagent */
/** @typedef {import("./step-tree.js").StepTree} StepTree */
/** @typedef {{kind: string, text: string, title: string}} Badge */

const ROW_EM = 1.75;
const SPARE_ROWS = 3;

/** @param {Item} item */
const indexOf = (item) => (item instanceof Span ? item.first : item);

/** Draws the outline and handles its keys. Only the rows in view are drawn. */
export class OutlineView {
  name = "Outline";
  /** @type {import("./step-tree.js").StepTree} set by the first `draw` */
  #stepTree = /** @type {any} */ (undefined);
  /** @type {ReturnType<typeof badgesOf>} */
  #badges = new Map();
  /** @type {Item[]} every row that is not inside a closed span */
  #rows = [];
  /** @type {Map<number, boolean>} the spans that the user opened or closed, by their first snapshot */
  #chosen = new Map();
  /** @type {Span[]} the spans around the cursor, which are open by default */
  #around = [];
  #at = -1;
  /** The row that has the keyboard focus. */
  #active = 0;
  #mustReveal = false;
  #animationFrame = 0;
  #paintedAt = -1;
  #window = new RowWindow();
  #drawn = new DrawnRows();

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.heading = h("div", "heading", h("span", "title", this.name));
    this.allRows = h("div", "all-rows");
    this.tree = h(
      "div",
      {
        class: "rows",
        role: "tree",
        tabindex: 0,
        "aria-label": "Outline",
        onscroll: () => this.tree.scrollTop !== this.#paintedAt && this.#paintSoon(),
        onkeydown: (/** @type {KeyboardEvent} */ event) => this.#press(event),
      },
      this.allRows,
    );
    this.sampled = h("p", "muted hint", "This run is too long to add up its time and tokens.");
    this.element = h(
      "div",
      { class: "outline", style: { "--row": `${ROW_EM}em` } },
      this.heading,
      this.tree,
      this.sampled,
    );
    new ResizeObserver(() => this.#activate(this.#active)).observe(this.tree);
  }

  isOffered() {
    return this.player.screen.timeline.stepTree.isShown;
  }

  /** @param {import("../types.js").Snapshot} snapshot @param {boolean} hasTabs */
  draw({ index }, hasTabs) {
    const { stepTree } = this.player.screen.timeline;
    const isOtherRun = stepTree.run !== this.#stepTree?.run;
    const hasMoved = isOtherRun || index !== this.#at;
    const around = stepTree.spanAt(index)?.withParents ?? [];
    const wasActive = this.#active;
    const active = this.#rows[wasActive];
    const wasOnCursor = indexOf(active) === this.#at;
    let isStale = stepTree !== this.#stepTree || around[0] !== this.#around[0];
    if (isOtherRun) this.#chosen.clear();
    if (stepTree !== this.#stepTree) this.#badges = badgesOf(stepTree);
    for (const span of hasMoved ? around : []) {
      if (this.#chosen.get(span.first) !== false) continue;
      this.#chosen.delete(span.first);
      isStale = true;
    }
    [this.#stepTree, this.#around, this.#at] = [stepTree, around, index];
    const count = this.#rows.length;
    if (isStale) this.#list();
    this.#active = this.#rowOf(hasMoved ? index : indexOf(active));
    this.#mustReveal ||= hasMoved || (wasOnCursor && count !== this.#rows.length);
    this.heading.hidden = hasTabs;
    this.sampled.hidden = !stepTree.overview?.isSampled;
    // After a long jump, paint the snapshot first and the new rows later. The timer also lets pending input go first.
    if (Math.abs(this.#active - wasActive) > SPARE_ROWS)
      requestAnimationFrame(() => setTimeout(() => this.#paintSoon()));
    else this.#paintSoon();
  }

  /** @param {Span} span */
  #isOpen(span) {
    return this.#chosen.get(span.first) ?? this.#around.includes(span);
  }

  #list() {
    this.#rows = [];
    const add = (/** @type {Item} */ item) => {
      this.#rows.push(item);
      if (item instanceof Span && this.#isOpen(item)) item.items.forEach(add);
    };
    this.#stepTree.turns.forEach(add);
    this.allRows.style.height = `${this.#rows.length * ROW_EM}em`;
  }

  /** The row of a snapshot, or else of the nearest span around it that has a row.
   * @param {number} index */
  #rowOf(index) {
    for (const item of [index, ...(this.#stepTree.spanAt(index)?.withParents ?? [])]) {
      const row = this.#rows.indexOf(item);
      if (row >= 0) return row;
    }
    return 0;
  }

  /** @param {Item} item */
  #parentOf(item) {
    return item instanceof Span ? item.parent : (this.#stepTree.spanAt(item) ?? null);
  }

  /** @param {Span} span */
  #toggle(span) {
    this.#chosen.set(span.first, !this.#isOpen(span));
    this.#list();
    this.#activate(this.#rows.indexOf(span));
  }

  /** @param {number} row */
  #activate(row) {
    this.#active = Math.max(0, Math.min(this.#rows.length - 1, row));
    this.#mustReveal = true;
    this.#paintSoon();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const row = this.#active;
    const item = this.#rows[row];
    const span = item instanceof Span && item.items.length ? item : null;
    const parent = this.#parentOf(item);
    /** @type {import("../timeline/playback.js").Keys} */
    const keys = {
      ArrowUp: () => this.#activate(row - 1),
      ArrowDown: () => this.#activate(row + 1),
      Home: () => this.#activate(0),
      End: () => this.#activate(Infinity),
      ArrowRight: () => {
        if (span && this.#isOpen(span)) this.#activate(row + 1);
        else if (span) this.#toggle(span);
      },
      ArrowLeft: () => {
        if (span && this.#isOpen(span)) this.#toggle(span);
        else if (parent) this.#activate(this.#rows.indexOf(parent));
      },
      Enter: () => this.player.go(indexOf(item)),
    };
    const act = keys[event.key];
    if (!act || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    act();
  }

  /** Paints in the next animation frame, so that a jump lays the page out only once. */
  #paintSoon() {
    if (this.#animationFrame) return;
    this.#animationFrame = requestAnimationFrame(() => {
      this.#animationFrame = 0;
      if (this.#rows.length && this.tree.clientHeight) this.#paint();
    });
  }

  #paint() {
    const { tree } = this;
    const height = this.allRows.getBoundingClientRect().height / this.#rows.length;
    if (this.#mustReveal) {
      // Keep one more row in view on each side, to show what comes next.
      const [lowest, highest] = [(this.#active + 2) * height - tree.clientHeight, (this.#active - 1) * height];
      tree.scrollTop = Math.min(highest, Math.max(lowest, tree.scrollTop));
      this.#mustReveal = false;
    }
    this.#paintedAt = tree.scrollTop;
    const [top, bottom] = [tree.scrollTop / height, (tree.scrollTop + tree.clientHeight) / height];
    this.#window.moveTo(Math.floor(top) - SPARE_ROWS, Math.ceil(bottom) + SPARE_ROWS, this.#rows.length);
    const current = this.#rowOf(this.#at);
    const drawn = [...new Set([...this.#window.indexes, this.#active])].sort((one, other) => one - other);
    fill(
      this.allRows,
      this.#drawn.elements(
        drawn,
        [this.#stepTree, this.#rows],
        (row) => `${row} ${row === current} ${row === this.#active}`,
        (row) => this.#row(row, row === current),
      ),
    );
    tree.setAttribute("aria-activedescendant", `outline-row-${indexOf(this.#rows[this.#active])}`);
  }

  /** @param {number} row @param {boolean} isCurrent */
  #row(row, isCurrent) {
    const item = this.#rows[row];
    const parent = this.#parentOf(item);
    const siblings = /** @type {Item[]} */ (parent?.items ?? this.#stepTree.turns);
    const span = item instanceof Span && item.items.length ? item : null;
    const depth = parent?.withParents.length ?? 0;
    const choose = (/** @type {MouseEvent} */ event) => {
      if (event.button) return;
      if (span && event.target === twisty) return this.#toggle(span);
      if (span && isCurrent && !this.#isOpen(span)) this.#toggle(span);
      this.player.go(indexOf(item));
    };
    const twisty = h("span", { class: "twisty", "aria-hidden": "true" });
    return h(
      "div",
      {
        id: `outline-row-${indexOf(item)}`,
        class: row === this.#active ? "entry active" : "entry",
        role: "treeitem",
        "aria-level": depth + 1,
        "aria-setsize": siblings.length,
        "aria-posinset": siblings.indexOf(item) + 1,
        "aria-expanded": span && String(this.#isOpen(span)),
        "aria-selected": String(isCurrent),
        onmousedown: choose, // not onclick: a running run is redrawn between press and release
        style: { top: `${row * ROW_EM}em`, "padding-left": `${Math.min(depth, 5) * 0.6}em` },
      },
      twisty,
      rowContent(this.#stepTree, item, this.#badges.get(item)?.values() ?? []),
    );
  }
}

// The content of a row

/** The badges for cuts, findings, questions and failures. Each goes on its step and on the spans around it, so that
 * a closed turn shows it too.
 * @param {StepTree} stepTree */
function badgesOf(stepTree) {
  const { run } = stepTree;
  /** @type {Map<number | Span, Map<string, Badge>>} */
  const badges = new Map();
  /** @param {number} at @param {string} slot a later badge replaces the one in its slot
   * @param {Badge} badge @param {string} brief the text on the spans */
  const add = (at, slot, badge, brief = badge.text) => {
    for (const item of [at, ...(stepTree.spanAt(at)?.withParents ?? [])]) {
      const shown = item === at ? badge : { ...badge, text: brief };
      badges.set(item, (badges.get(item) ?? new Map()).set(slot, shown));
    }
  };
  for (const cut of stepTree.cuts.values()) {
    const text = cutText(cut, true);
    add(cut.at, "cut", { kind: "cut", text, title: cutTitle(cut) });
  }
  for (const severity of /** @type {const} */ (["note", "warning", "error"])) {
    for (const { at, message } of run.findings.filter((finding) => finding.severity === severity))
      add(at, "finding", { kind: severity, text: SEVERITY_SIGNS[severity], title: message });
  }
  for (const at of Object.keys(run.head.waiting).map(Number)) {
    if (at === run.last && !run.running)
      add(at, "unfinished", { kind: "tag", text: "waiting", title: "Waits for an answer" });
    else add(at, "unfinished", { kind: "muted", text: "asked", title: "It paused here with a question" });
  }
  for (const [at, { traceback, node, message }] of Object.entries(run.head.failures)) {
    // The step that failed is the next one, which has no snapshot of its own.
    const [kind, word] = traceback ? ["tag failed", "failed"] : ["tag", "stopped"];
    add(Number(at), "unfinished", { kind, text: `then ${node ? `${node} ` : ""}${word}`, title: message }, word);
  }
  return badges;
}

/** The label, badges and cost of one row.
 * @param {StepTree} stepTree @param {number | Span} item @param {Iterable<Badge>} badges */
function rowContent(stepTree, item, badges) {
  const marks = [...badges].map(({ kind, text, title }) => h("span", { class: `badge ${kind}`, title }, text));
  if (item instanceof Span) {
    const cost = stepTree.overview?.spans[item.first];
    const about = stepTree.prompt(item) || plural(item.stepCount, "step");
    const title = [item.name, stepTree.prompt(item), plural(item.stepCount, "step"), costText(cost)];
    return [
      h("span", { class: "what", title: title.filter(Boolean).join(" · ") }, h("b", {}, item.name), " ", about),
      ...marks,
      costCell(cost),
    ];
  }
  const step = stepTree.overview?.steps[item];
  const kind = stepTree.run.outline[item].source === "edit" ? "edited" : step?.isQuiet ? "muted" : "";
  const title = [`${item}: ${stepTree.label(item)}`, costText(step)].filter(Boolean).join(" · ");
  return [
    h("span", { class: `what ${kind}`, title }, stepTree.label(item)),
    step?.isReplayed && h("span", "badge muted", "replayed"),
    ...marks,
    costCell(step),
  ];
}

/** @param {import("../types.js").Cost | undefined} cost */
function costCell(cost) {
  return h("span", { class: "cost", title: costText(cost) }, costText(cost, true));
}
