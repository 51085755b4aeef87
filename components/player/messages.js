// The messages at the cursor. Only a window of them is drawn, so a long history scrubs like a short one.
import { answerMark } from "./calls.js";
import { card, shortId, textOf, typeName } from "./cards.js";
import { cutRow, FEW, messageRow, natureOf, withCuts } from "./compact.js";
import { button, fill, h, link, plural } from "./dom.js";
import { findingBadges } from "./findings.js";
import { openLink, switchOf } from "./viewer.js";
import { writerLink } from "./writerline.js";

/** @typedef {import("./values.js").Message} Message */
/** @typedef {import("./state.js").MessageView} MessageView */
/**
 * @typedef {object} Row
 * @property {string} ref
 * @property {number} position
 * @property {string} [mark]
 * @property {Message} [before] the message that it replaced
 * @property {string} [beforeRef]
 * @property {Row[]} [cut] the many removed messages that this row stands for
 * @property {boolean} [isInCut]
 */

const MORE = 60;
const MOST_OPEN = 3;
const LINE_PX = 17;
const CHARACTER_PX = 5.5;
/** @type {MessageView[]} */
const VIEWS = ["compact", "full", "raw"];

/** A field's messages in order, with the removed ones as ghosts where they stood.
 * @param {import("./values.js").Table} table @param {string | undefined} ref
 * @param {import("./types.js").Change | undefined} change @returns {Row[]} */
export function rowsOf(table, ref, change) {
  const items = table.items(ref);
  const old = change ? table.items(change.before) : items;
  let same = 0;
  while (same < old.length && old[same] === items[same]) same++;
  /** @type {Row[]} */
  const rows = items.slice(0, same).map((item, position) => ({ ref: item, position }));
  const rest = old.slice(same);
  const replaced = new Set(change?.replaced);
  const key = (/** @type {string} */ item) =>
    replaced.has(table.message(item).id ?? "") ? `id ${table.message(item).id}` : item;
  const unmatched = new Map(rest.map((item, i) => [key(item), i]));
  const staying = new Set(items.slice(same).map(key));
  let next = 0;
  const ghostsUpTo = (/** @type {number} */ end) => {
    for (; next < end; next++)
      if (!staying.has(key(rest[next]))) rows.push({ ref: rest[next], position: -1, mark: "removed" });
  };
  for (let position = same; position < items.length; position++) {
    const item = items[position];
    const i = unmatched.get(key(item));
    unmatched.delete(key(item));
    if (i !== undefined) ghostsUpTo(i + 1);
    else while (next < rest.length && !staying.has(key(rest[next]))) ghostsUpTo(next + 1);
    if (i === undefined) rows.push({ ref: item, position, mark: "added" });
    else
      rows.push(
        rest[i] === item
          ? { ref: item, position }
          : { ref: item, position, mark: "replaced", before: table.message(rest[i]), beforeRef: rest[i] },
      );
  }
  ghostsUpTo(rest.length);
  return rows;
}

/** @param {Row} row */
function keyOf({ ref, mark, cut }) {
  return mark === "removed" && !cut ? `removed ${ref}` : ref;
}

export class MessageList {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.heading = h("div", "heading");
    this.list = h("div", { class: "scroll cards", tabindex: 0, role: "group", "aria-label": "Messages" });
    this.element = h("section", "messages", this.heading, this.list);
    /** @type {Row[]} */
    this.rows = [];
    this.range = [0, 0];
    this.shown = "";
    this.placedAt = -1;
    /** The person has scrolled, so a cursor that moves by itself leaves the list where it is. */
    this.isHeld = false;
    this.field = "";
    /** @type {MessageView} */
    this.view = "full";
    this.hasViews = false;
    /** @type {Set<string>} by `keyOf`, the rows that are open in a compact list unless the person says otherwise */
    this.newest = new Set();
    /** @type {Map<string, boolean>} the rows that the person opened or shut */
    this.folds = new Map();
    /** In pixels. Until it has been laid out, the window's is an upper bound. */
    this.size = { width: innerWidth, height: innerHeight };
    new ResizeObserver(([{ contentRect }]) => this.resize(contentRect)).observe(this.list);
    this.list.addEventListener("wheel", (event) => this.reachEdge(event.deltaY), { passive: true });
    for (const name of ["wheel", "touchmove", "pointerdown"])
      this.list.addEventListener(name, () => (this.isHeld = true), { passive: true });
    for (const name of ["pointerover", "focusin"]) this.list.addEventListener(name, (event) => this.lightPair(event));
  }

  /** @param {import("./types.js").Snapshot} snapshot @param {string[]} fields */
  draw(snapshot, fields) {
    const { player } = this;
    const { table } = player.reel;
    const { messageField } = player.state;
    const changed = snapshot.changes?.find((change) => change.messages && fields.includes(change.field))?.field;
    const field = fields.includes(messageField) ? messageField : (changed ?? fields[0]);
    const change = snapshot.changes?.find((other) => other.field === field);
    const items = table.items(snapshot.state[field]);
    // The lane's end counts too, so that the view holds still while scrubbing.
    const end = player.reel.snapshots[player.reel.endOfLane(snapshot.index)];
    const nature = natureOf(table, [snapshot.state[field], change?.before, end?.state[field]]);
    this.field = field;
    this.hasViews = nature !== "plain";
    this.view = (this.hasViews && player.state.messageView) || (nature === "long" ? "compact" : "full");
    const place = [player.reel.head.id, snapshot.index, field, this.view, player.state.marked?.messageId].join(" ");
    const hasMoved = place !== this.shown;
    this.shown = place;
    // What was opened stays open while scrubbing. What was shut opens again where it changes.
    if (hasMoved) this.folds = new Map([...this.folds].filter(([key, isOpen]) => isOpen && !key.startsWith("cut")));
    const rows = rowsOf(table, snapshot.state[field], change);
    this.rows = rows.length > items.length ? withCuts(rows, (row) => this.isOpen(row)) : rows;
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
    if (this.isHeld && (player.reel.running || player.screen.timeline.transport.isPlaying) && !this.isAtBottom) {
      const [start, end] = this.range.map((row) => Math.min(row, this.rows.length));
      this.range = [start, Math.max(end, Math.min(this.rows.length, start + MORE))];
      return this.refill();
    }
    if (hasMoved) this.isHeld = false;
    // The panels around may have grown since, so a list that the person has left alone is placed again.
    if (!hasMoved && (this.list.scrollTop !== this.placedAt || player.reel.head.liveText)) return this.refill();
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
    if (!player.reel.messageFields(player.snapshot).includes(field)) return;
    if (field !== this.field) player.dispatch({ type: "messageFieldChosen", field });
    const i = this.rows.findLastIndex((row) => row.ref === ref && row.mark !== "removed");
    if (i < 0) return;
    this.folds.set(keyOf(this.rows[i]), true);
    this.scrollTo(i);
    this.placedAt = -1;
  }

  /** @param {number} focus a row */
  scrollTo(focus) {
    this.range = this.rows.length > FEW ? this.screenful(focus) : [0, this.rows.length];
    this.fillList();
    const cards = /** @type {HTMLElement[]} */ ([...this.list.querySelectorAll(":scope > .card")]);
    const target = cards[focus - this.range[0]];
    if (!target) return;
    // A cut is shown with what took its place, and a tall message with the line that it answers.
    const above = cards[focus - this.range[0] - 1];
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

  /** The rows around one that would fill the window, by an estimate: measuring would cost a layout.
   * @param {number} focus */
  screenful(focus) {
    const { table } = this.player.reel;
    const linesOf = (/** @type {number} */ i) =>
      this.isOpen(this.rows[i])
        ? 2 + Math.min(textOf(table.message(this.rows[i].ref).content).length, 700) / (this.size.width / CHARACTER_PX)
        : 1.9;
    let [start, end, lines] = [focus, focus, 0];
    const room = this.size.height / LINE_PX;
    while (end < Math.min(this.rows.length, focus + 3)) lines += linesOf(end++);
    while (lines < room && start > 0) lines += linesOf(--start);
    while (lines < room && end < this.rows.length) lines += linesOf(end++);
    return [start, end];
  }

  /** @param {string} name @param {string} current */
  choose(name, current) {
    this.player.dispatch({ type: "messageFieldChosen", field: name });
    if (name === current) this.player.markField(name);
  }

  /** @param {Row} row @param {number} i */
  elementOf(row, i) {
    const { table } = this.player.reel;
    const isOpen = this.isOpen(row);
    const flip = () => {
      const count = this.rows.length;
      this.folds.set(keyOf(row), !isOpen);
      this.refill();
      if (!row.cut) return;
      this.player.screen.draw();
      this.range[1] = Math.min(this.rows.length, this.range[1] + Math.max(0, Math.min(this.rows.length - count, MORE)));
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

  /** What a row and a card both show.
   * @param {Row} row @returns {import("./cards.js").CardOptions} */
  pairingOf({ ref, mark, position }) {
    const { player } = this;
    const { snapshot, reel } = player;
    if (mark === "removed") return { mark };
    const { id } = reel.table.message(ref);
    const unpaired = snapshot.unpaired?.[this.field]?.filter((item) => item.position === position) ?? [];
    const flagged = (/** @type {import("./types.js").Finding} */ finding) =>
      id !== null &&
      (finding.message_id === id || Boolean(finding.other_messages?.includes(id))) &&
      finding.at <= snapshot.index;
    const callState = (/** @type {string} */ call) => {
      const state = unpaired.find((item) => item.call === call)?.state ?? "answered";
      const tools = (reel.head.pending[snapshot.index] ?? []).flatMap((task) => task.tools ?? []);
      const isMade = tools.some((tool) => tool.call_id === call && tool.result && !tool.answered);
      if (state === "waiting" && isMade) return "made";
      // A check has read on, and knows that the result never came.
      return state === "waiting" && reel.findings.some(flagged) ? "missing" : state;
    };
    return {
      mark,
      orphan: unpaired.some((item) => item.state === "orphan"),
      callState,
      badges: [answerMark(reel.answered.get(ref)), findingBadges(player, flagged)].flat(),
    };
  }

  /** @param {Row} row @param {string} name */
  cardOf(row, name) {
    const { ref, mark, position, before, beforeRef } = row;
    const { player, field } = this;
    const { table } = player.reel;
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
    const [start, end] = this.range;
    const later = this.rows.length - end;
    const { liveText } = this.player.reel.head;
    const followsText = liveText && (!this.isHeld || this.isAtBottom);
    fill(
      this.list,
      start > 0 && link(`↑ ${plural(start, "earlier message")}`, () => this.widen(-1), { class: "link wide" }),
      this.rows.slice(start, end).map((row, i) => this.elementOf(row, start + i)),
      later > 0 && link(`↓ ${plural(later, "later message")}`, () => this.widen(1), { class: "link wide" }),
      !this.rows.length && h("p", "muted", "No messages here."),
      liveText &&
        this.player.state.at === this.player.reel.last &&
        h(
          "article",
          "card live",
          h("div", "top", h("b", {}, "AI"), h("span", "muted", "writing…")),
          h("div", "text", liveText),
        ),
    );
    if (followsText) this.list.scrollTop = this.list.scrollHeight;
  }

  /** Keeps the scroll position. Reading it costs a layout, which a move of the cursor does without. */
  refill() {
    const { scrollTop } = this.list;
    this.placedAt = -1;
    this.fillList();
    if (!this.player.reel.head.liveText) this.list.scrollTop = scrollTop;
  }

  /** @param {number} direction */
  widen(direction) {
    const [start, end] = this.range;
    const below = this.list.scrollHeight - this.list.scrollTop;
    this.range = direction < 0 ? [Math.max(0, start - MORE), end] : [start, Math.min(this.rows.length, end + MORE)];
    this.refill();
    if (direction < 0) this.list.scrollTop = this.list.scrollHeight - below;
  }

  /** @param {number} delta */
  reachEdge(delta) {
    const { scrollTop, scrollHeight, clientHeight } = this.list;
    if (delta < 0 && scrollTop < 200 && this.range[0] > 0) this.widen(-1);
    if (delta > 0 && scrollHeight - scrollTop - clientHeight < 200 && this.range[1] < this.rows.length) this.widen(1);
  }

  /** Pointing at a call or a result lights both.
   * @param {Event} event */
  lightPair(event) {
    const callOf = (/** @type {Element | null} */ element) =>
      element?.getAttribute("data-call") ?? element?.getAttribute("data-answers");
    const id = callOf(/** @type {Element} */ (event.target).closest("[data-call], [data-answers]"));
    for (const element of this.list.querySelectorAll("[data-call], [data-answers]"))
      element.classList.toggle("lit", callOf(element) === id);
  }
}
