// The message list. It draws only a window of rows, so a long history scrubs as fast as a short one.
import { button, fill, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { DrawnRows, RowWindow } from "../core/row-window.js";
import { answerMark } from "../inspector/calls.js";
import { findingBadges } from "../inspector/findings.js";
import { writerLink } from "../inspector/who-wrote.js";
import { openLink, switchOf } from "../values/viewer.js";
import { card, shortId, textOf, typeName } from "./card.js";
import { cutRow, FEW, foldRemovals, historyKind, messageRow, rowsOf } from "./rows.js";

/** @typedef {import("../values/table.js").Message} Message */
/** @typedef {import("../core/state.js").MessageView} MessageView */
/** @typedef {import("./rows.js").Row} Row */

const MORE = 60;
const MOST_OPEN = 3;
const LINE_PX = 17;
const CHARACTER_PX = 5.5;
/** @type {MessageView[]} */
const VIEWS = ["compact", "full", "raw"];

/** @param {Row} row */
function keyOf({ ref, mark, cut }) {
  return mark === "removed" && !cut ? `removed ${ref}` : ref;
}

/** @param {import("../types.js").Finding} finding @param {string | null} id a message's */
function isAbout(finding, id) {
  return id !== null && (finding.message_id === id || Boolean(finding.other_messages?.includes(id)));
}

/** Shows the messages at the cursor, and scrolls to the ones that changed. */
export class MessageList {
  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.heading = h("div", "heading");
    this.list = h("div", { class: "scroll cards", tabindex: 0, role: "group", "aria-label": "Messages" });
    this.element = h("section", "messages", this.heading, this.list);
    /** @type {Row[]} */
    this.rows = [];
    this.window = new RowWindow();
    this.drawn = new DrawnRows();
    this.shown = "";
    this.placedAt = -1;
    /** The user has scrolled, so the list keeps its position while playback or a running run moves the cursor. */
    this.isHeld = false;
    this.field = "";
    /** @type {MessageView} */
    this.view = "full";
    this.hasViews = false;
    /** @type {Set<string>} the rows that are open by default in the compact view, by `keyOf` */
    this.newest = new Set();
    /** @type {Map<string, boolean>} the rows that the user opened or closed */
    this.folds = new Map();
    /** The list's size in pixels. Until it is laid out, the window's size serves as an upper bound. */
    this.size = { width: innerWidth, height: innerHeight };
    new ResizeObserver(([{ contentRect }]) => this.resize(contentRect)).observe(this.list);
    this.list.addEventListener("wheel", (event) => this.reachEdge(event.deltaY), { passive: true });
    for (const name of ["wheel", "touchmove", "pointerdown"])
      this.list.addEventListener(name, () => (this.isHeld = true), { passive: true });
    for (const name of ["pointerover", "focusin"])
      this.list.addEventListener(name, (event) => this.highlightPair(event));
  }

  /** @param {import("../types.js").Snapshot} snapshot @param {string[]} fields */
  draw(snapshot, fields) {
    const { player } = this;
    const { table } = player.run;
    const { messageField } = player.state;
    const changed = snapshot.changes?.find((change) => change.messages && fields.includes(change.field))?.field;
    const field = fields.includes(messageField) ? messageField : (changed ?? fields[0]);
    const change = snapshot.changes?.find((other) => other.field === field);
    const items = table.items(snapshot.state[field]);
    // The last snapshot of this graph or subgraph counts too, so that the view does not switch while scrubbing.
    const end = player.run.snapshots[player.run.endOfNamespace(snapshot.index)];
    const kind = historyKind(table, [snapshot.state[field], change?.before, end?.state[field]]);
    this.field = field;
    this.hasViews = kind !== "plain";
    this.view = (this.hasViews && player.state.messageView) || (kind === "long" ? "compact" : "full");
    const place = [player.run.head.id, snapshot.index, field, this.view, player.state.marked?.messageId].join(" ");
    const hasMoved = place !== this.shown;
    this.shown = place;
    // Rows that the user opened stay open while scrubbing. Rows that they closed go back to the default.
    if (hasMoved) this.folds = new Map([...this.folds].filter(([key, isOpen]) => isOpen && !key.startsWith("cut")));
    const rows = rowsOf(table, snapshot.state[field], change);
    this.rows = rows.length > items.length ? foldRemovals(rows, (row) => this.isOpen(row)) : rows;
    const written = rows.filter((row) => row.mark && row.mark !== "removed");
    this.newest = new Set((change ? written.slice(-MOST_OPEN) : rows.slice(-1)).map(keyOf));
    const had = table.items(change?.before).length;
    const editable = player.canEdit;
    fill(
      this.heading,
      fields.map((name) =>
        link(
          `${name === "messages" ? "Messages" : name} · ${table.items(snapshot.state[name]).length}`,
          () => this.choose(name, field),
          {
            class: `title link${name === field ? " current" : ""}`,
            title: name === field ? "Mark where this field changed" : "Show this field",
          },
        ),
      ),
      findingBadges(
        player,
        (finding) => finding.field === field && !finding.message_id && finding.at === snapshot.index,
      ),
      this.hasViews && had > items.length && h("span", "mark removed", `cut from ${had}`),
      h(
        "div",
        "heading at-end",
        this.hasViews &&
          switchOf("Show messages", VIEWS, this.view, (view) => player.dispatch({ type: "messageViewChosen", view })),
        editable && items.length > 0 && link("Remove all", () => player.edit({ op: "remove_all", field })),
        editable && button("+ Append", () => player.edit({ op: "append", field })),
      ),
    );
    if (this.isHeld && (player.run.running || player.screen.timeline.playback.isPlaying) && !this.isAtBottom) {
      const { start, end } = this.window;
      this.window.moveTo(start, Math.max(end, start + MORE), this.rows.length);
      return this.refill();
    }
    if (hasMoved) this.isHeld = false;
    // Other panels may have grown, so scroll to the change again, unless the user has scrolled.
    if (!hasMoved && (this.list.scrollTop !== this.placedAt || player.run.head.liveText)) return this.refill();
    const id = player.state.marked?.messageId;
    const sought = id == null ? -1 : this.rows.findLastIndex((row) => table.message(row.ref).id === id);
    const marked = sought >= 0 ? sought : this.rows.findLastIndex((row) => row.mark);
    this.scrollTo(marked >= 0 ? marked : this.rows.length - 1);
    this.placedAt = this.list.scrollTop;
  }

  get isAtBottom() {
    const { scrollTop, scrollHeight, clientHeight } = this.list;
    return scrollHeight - scrollTop - clientHeight < LINE_PX;
  }

  /** Opens a message of the snapshot on screen, and brings it into view.
   * @param {string} field @param {string} ref */
  reveal(field, ref) {
    const { player } = this;
    if (!player.run.messageFields(player.snapshot).includes(field)) return;
    if (field !== this.field) player.dispatch({ type: "messageFieldChosen", field });
    const i = this.rows.findLastIndex((row) => row.ref === ref && row.mark !== "removed");
    if (i < 0) return;
    this.folds.set(keyOf(this.rows[i]), true);
    player.screen.drawPart(() => this.scrollTo(i));
    this.placedAt = -1;
  }

  /** @param {number} focus a row */
  scrollTo(focus) {
    if (this.rows.length > FEW) this.screenful(focus);
    else this.window.moveTo(0, this.rows.length, this.rows.length);
    this.fillList();
    const cards = /** @type {HTMLElement[]} */ ([...this.list.querySelectorAll(":scope > .card")]);
    const target = cards[focus - this.window.start];
    if (!target) return;
    // Keep a one-line row above the target in view: it is the removed messages, or the message that this one answers.
    const above = cards[focus - this.window.start - 1];
    const top = above?.matches(".row") ? above : target;
    const bottom = target.offsetTop + target.offsetHeight + 48 - this.list.clientHeight;
    this.list.scrollTop = Math.min(top.offsetTop - 8, bottom);
  }

  /** @param {DOMRectReadOnly} size */
  resize({ width, height }) {
    if (!height) return;
    const hasGrown = width > this.size.width + LINE_PX || height > this.size.height + LINE_PX;
    this.size = { width, height };
    if (hasGrown && this.rows.length > FEW) this.player.screen.draw();
  }

  /** @param {Row} row */
  isOpen(row) {
    const isFolding = this.view === "compact" || row.cut || row.isInCut;
    return !isFolding || (this.folds.get(keyOf(row)) ?? this.newest.has(keyOf(row)));
  }

  /** Moves the window to the rows around one row. Heights are estimated, because measuring them would force a
   * layout.
   * @param {number} focus */
  screenful(focus) {
    const { table } = this.player.run;
    const linesOf = (/** @type {number} */ i) =>
      this.isOpen(this.rows[i])
        ? 2 + Math.min(textOf(table.message(this.rows[i].ref).content).length, 700) / (this.size.width / CHARACTER_PX)
        : 1.9;
    this.window.surround(focus, this.rows.length, this.size.height / LINE_PX, linesOf);
  }

  /** @param {string} name @param {string} current */
  choose(name, current) {
    this.player.dispatch({ type: "messageFieldChosen", field: name });
    if (name === current) this.player.markField(name);
  }

  /** Identifies a one-line row that looks the same at any snapshot. Null for any other row.
   * @param {number} i */
  plainKey(i) {
    const row = this.rows[i];
    const { run, snapshot } = this.player;
    if (row.mark || this.isOpen(row)) return null;
    if (snapshot.unpaired?.[this.field]?.some(({ position }) => position === row.position)) return null;
    const { id } = run.table.message(row.ref);
    return run.findings.some((finding) => isAbout(finding, id)) ? null : `${i} ${row.ref}`;
  }

  /** @param {Row} row @param {number} i */
  elementOf(row, i) {
    const { table } = this.player.run;
    const isOpen = this.isOpen(row);
    const flip = () => {
      const count = this.rows.length;
      this.folds.set(keyOf(row), !isOpen);
      this.refill();
      if (!row.cut) return;
      this.player.screen.draw();
      this.window.widen(0, Math.max(0, Math.min(this.rows.length - count, MORE)), this.rows.length);
      this.refill();
    };
    const message = table.message(row.ref);
    const name = row.cut ? "the removed messages" : `${typeName(message.type)} ${shortId(String(message.id ?? i))}`;
    const label = row.mark === "removed" ? `${name}, row ${i + 1}` : name;
    const toggle = link(isOpen ? "▾" : "▸", flip, {
      class: "link toggle",
      "aria-expanded": String(isOpen),
      "aria-label": `Details of ${label}`,
    });
    if (isOpen && !row.cut) {
      const element = this.cardOf(row, name);
      if (this.view === "compact" || row.isInCut) element.querySelector(".top")?.prepend(toggle);
      return element;
    }
    const element = row.cut ? cutRow(table, row.cut, toggle) : messageRow(message, this.pairingOf(row), toggle);
    element.addEventListener("click", ({ target }) => /** @type {Element} */ (target).closest("button") || flip());
    return element;
  }

  /** The marks that both a one-line row and a card show: unanswered calls, results without a call, and badges.
   * @param {Row} row @returns {import("./card.js").CardOptions} */
  pairingOf({ ref, mark, position }) {
    const { player } = this;
    const { snapshot, run } = player;
    if (mark === "removed") return { mark };
    const { id } = run.table.message(ref);
    const unpaired = snapshot.unpaired?.[this.field]?.filter((item) => item.position === position) ?? [];
    const flagged = (/** @type {import("../types.js").Finding} */ finding) =>
      isAbout(finding, id) && finding.at <= snapshot.index;
    const callState = (/** @type {string} */ call) => {
      const state = unpaired.find((item) => item.call === call)?.state ?? "answered";
      const tools = (run.head.pending[snapshot.index] ?? []).flatMap((task) => task.tools ?? []);
      const isMade = tools.some((tool) => tool.call_id === call && tool.result && !tool.answered);
      if (state === "waiting" && isMade) return "made";
      // A finding means that a check has seen the later snapshots, and the result never came.
      return state === "waiting" && run.findings.some(flagged) ? "missing" : state;
    };
    return {
      mark,
      orphan: unpaired.some((item) => item.state === "orphan"),
      callState,
      badges: [answerMark(run.answered.get(ref)), findingBadges(player, flagged)].flat(),
    };
  }

  /** @param {Row} row @param {string} name */
  cardOf(row, name) {
    const { ref, mark, position, before, beforeRef } = row;
    const { player, field } = this;
    const { table } = player.run;
    const isLive = mark !== "removed";
    const target = { field, position, message: table.message(ref) };
    const findWriter = () => player.screen.writer.ask(name, field, { key: position, ref });
    const shown = () =>
      isLive ? { name, ref, before: mark === "added" ? null : (beforeRef ?? ref), findWriter } : { name, before: ref };
    const isEditable = isLive && player.canEdit;
    const reading = [isLive && writerLink(name, findWriter), openLink(table, shown, name)];
    const element = card(target.message, {
      ...this.pairingOf(row),
      before,
      isRaw: this.view === "raw",
      onId: (id) => player.markMessage(id),
      actions: [
        ...(this.hasViews ? reading : []),
        isEditable && link("Edit", () => player.edit({ op: "replace", ...target })),
        isEditable && link("Remove", () => player.edit({ op: "remove", ...target })),
      ],
    });
    if (!this.hasViews) element.append(h("span", "actions quiet", reading));
    return element;
  }

  fillList() {
    const { start, end } = this.window;
    const later = this.rows.length - end;
    const { run } = this.player;
    const { liveText } = run.head;
    const followsText = liveText && (!this.isHeld || this.isAtBottom);
    fill(
      this.list,
      start > 0 && link(`↑ ${plural(start, "earlier message")}`, () => this.widen(-1), { class: "link wide" }),
      this.drawn.elements(
        this.window.indexes.filter((i) => i < this.rows.length),
        [run, run.findings, run.answered.size, run.table.heldBack.size, this.field, this.view],
        (i) => this.plainKey(i),
        (i) => this.elementOf(this.rows[i], i),
      ),
      later > 0 && link(`↓ ${plural(later, "later message")}`, () => this.widen(1), { class: "link wide" }),
      !this.rows.length && h("p", "muted", "No messages here."),
      liveText &&
        this.player.state.at === this.player.run.last &&
        h(
          "article",
          "card live",
          h("div", "top", h("b", {}, "AI"), h("span", "muted", "writing…")),
          h("div", "text", liveText),
        ),
    );
    if (followsText) this.list.scrollTop = this.list.scrollHeight;
  }

  /** Redraws the rows and keeps the scroll position. Reading that position forces a layout, so cursor moves do not
   * use this. */
  refill() {
    const { scrollTop } = this.list;
    this.placedAt = -1;
    this.player.screen.drawPart(() => this.fillList());
    if (!this.player.run.head.liveText) this.list.scrollTop = scrollTop;
  }

  /** @param {number} direction */
  async widen(direction) {
    const { player, shown } = this;
    const { start, end } = this.window;
    const coming = direction < 0 ? this.rows.slice(Math.max(0, start - MORE), start) : this.rows.slice(end, end + MORE);
    const missing = player.run.table.heldBackIn(coming.map((row) => row.ref));
    if (missing.length) {
      if (!(await player.load(missing))) return;
      if (shown !== this.shown || start !== this.window.start || end !== this.window.end) return;
    }
    const below = this.list.scrollHeight - this.list.scrollTop;
    this.window.widen(direction < 0 ? MORE : 0, direction > 0 ? MORE : 0, this.rows.length);
    this.refill();
    if (direction < 0) this.list.scrollTop = this.list.scrollHeight - below;
  }

  /** @param {number} delta */
  reachEdge(delta) {
    const { scrollTop, scrollHeight, clientHeight } = this.list;
    if (delta < 0 && scrollTop < 200 && this.window.start > 0) this.widen(-1);
    if (delta > 0 && scrollHeight - scrollTop - clientHeight < 200 && this.window.end < this.rows.length) this.widen(1);
  }

  /** Highlights both a tool call and its result when the pointer or focus is on either.
   * @param {Event} event */
  highlightPair(event) {
    const callOf = (/** @type {Element | null} */ element) =>
      element?.getAttribute("data-call") ?? element?.getAttribute("data-answers");
    const id = callOf(/** @type {Element} */ (event.target).closest("[data-call], [data-answers]"));
    for (const element of this.list.querySelectorAll("[data-call], [data-answers]"))
      element.classList.toggle("lit", callOf(element) === id);
  }
}
