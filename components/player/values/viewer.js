// The viewer: a dialog that shows any value at full width, rendered, raw or as a diff against the previous snapshot,
// with search and copy.
import { button, copy, fill, fold, h, link, replace } from "../core/dom.js";
import { errorText, plural } from "../core/format.js";
import { callsOf, isText, textOf, textsOf, typeName } from "../messages/card.js";
import { lineDiff } from "./diff.js";
import { richText, stepsOf } from "./markdown.js";
import { brief, isContainer } from "./table.js";
import { jsonIn, partsOf } from "./tree.js";

/** @typedef {import("./table.js").Table} Table */
/** @typedef {import("../inspector/who-wrote.js").Part} Part */
/** @typedef {"Rendered" | "Raw" | "Changes"} Mode */
/** @typedef {{key?: string | number, ref?: string, before?: string | null}} Page the whole value, or one part */
/** @typedef {import("./diff.js").LineGroup} LineGroup */
/** @typedef {{text: string, start: number, element: HTMLElement}} Block `start` counts in the whole text */
/**
 * @typedef {object} Shown
 * @property {string} name
 * @property {string} [ref] none for what has been removed
 * @property {string | null} [before] null if it was absent, and left out if there is nothing to compare it with
 * @property {(part?: Part) => void} [findWriter]
 */

const MOST_RENDERED = 60_000;
const LISTED = 200;
const WORTH_LISTING = 300;
/** The keys under which a message, a deepagents file and a Document keep their text. */
const TEXT_KEYS = ["content", "page_content"];
const BLOCK = 8000;
const CONTEXT = 3;
const MARKED_AROUND = 150;
const SIGNS = { added: "+", removed: "−" };

/** The Open or Raw link that opens a value in the viewer.
 * @param {Table} table @param {() => Shown} shown @param {string} name @param {Mode} mode */
export function openLink(table, shown, name, mode = "Rendered") {
  const open = async () => {
    const [parent, value] = [/** @type {Element} */ (control.closest(".reel")), shown()];
    if (table.heldBackIn([value.ref, value.before]).length) {
      fill(control, "Loading…");
      const failure = await table.load([value.ref, value.before]).catch(errorText);
      fill(control, failure ?? label);
      if (failure || parent.querySelector("dialog.viewer")) return;
    }
    new Viewer(parent, table, value, mode);
  };
  const [label, kind] = mode === "Raw" ? ["Raw", "link as-written"] : ["Open", "link"];
  const control = link(label, open, { class: kind, "aria-label": `${label} ${name}` });
  return control;
}

/** The parts of a value, each paired with its previous version. Dict keys are paired by name. List items are paired
 * by value, else by message id, else by position.
 * @param {Table} table @param {Shown} shown @returns {Page[]} */
function pagesOf(table, { ref, before }) {
  const parts = partsOf(table, ref);
  if (before === undefined) return parts.map(([key, part]) => ({ key, ref: part }));
  const old = partsOf(table, before ?? undefined);
  const [had, has] = [old, parts].map((all) => new Set(all.map(([, part]) => part)));
  const identity = (/** @type {string | number} */ key, /** @type {string} */ part) =>
    typeof key === "number" && table.kind(part) === "message" ? (table.message(part).id ?? key) : key;
  const left = new Map(
    old.filter(([key, part]) => typeof key === "string" || !has.has(part)).map((pair) => [identity(...pair), pair]),
  );
  /** @type {Page[]} */
  const pages = parts.map(([key, part]) => {
    if (typeof key === "number" && had.has(part)) return { key, ref: part, before: part };
    const earlier = left.get(identity(key, part));
    left.delete(identity(key, part));
    return { key, ref: part, before: earlier?.[1] ?? null };
  });
  return pages.concat([...left.values()].map(([key, part]) => ({ key, before: part })));
}

/** @param {Page} page */
function markOf({ ref, before }) {
  if (before === undefined || before === ref) return "";
  return !ref ? "removed" : before ? "changed" : "added";
}

/** The dialog itself: a list of the value's parts on the left, and the chosen part on the right. */
class Viewer {
  /** @param {Element} parent @param {Table} table @param {Shown} shown @param {Mode} mode */
  constructor(parent, table, shown, mode) {
    this.table = table;
    this.shown = shown;
    /** @type {Map<string, string>} */
    this.texts = new Map();
    /** @type {Page} */
    this.whole = { ref: shown.ref, before: shown.before };
    this.pages = this.textOf(shown.ref).length > WORTH_LISTING ? pagesOf(table, shown) : [];
    // A dict of files opens on a file, and on one that this step changed if there is one.
    const isDocument = (/** @type {Page} */ page) =>
      (typeof page.key === "string" || this.pages.length === 1) && this.isProse(page.ref);
    const documents = this.pages.slice(0, LISTED).filter(isDocument);
    this.page = documents.find(markOf) ?? documents[0] ?? this.whole;
    this.mode = mode;
    /** @type {Lines | null} */
    this.lines = null;
    this.nth = 0;
    this.listed = LISTED;
    this.search = h("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search this value",
      autofocus: true,
      oninput: () => this.searchAgain(),
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1),
    });
    this.count = h("span", { class: "top", role: "status" });
    this.tools = h("div", "top");
    this.list = h("nav", { class: "scroll parts", "aria-label": "Parts", hidden: !this.pages.length });
    this.text = h("div", { class: "scroll page", tabindex: 0, role: "group", "aria-label": "Value" });
    this.dialog = h(
      "dialog",
      { class: "viewer", "aria-label": `Value of ${shown.name}`, onclose: () => this.dialog.remove() },
      h(
        "div",
        "top",
        h("h2", "line", shown.name),
        h("span", "gap"),
        this.count,
        this.search,
        button("Close", () => this.dialog.close()),
      ),
      h("div", "spread", this.list, h("div", "stack", this.tools, this.text)),
    );
    parent.append(this.dialog);
    this.draw();
    this.dialog.showModal();
  }

  /** A whole value as lines of text, which is what the diff compares.
   * @param {string | null | undefined} ref */
  textOf(ref) {
    if (!ref) return "";
    if (!this.texts.has(ref)) this.texts.set(ref, indentedText(this.table.view(ref)));
    return this.texts.get(ref) ?? "";
  }

  /** @param {string | undefined} ref */
  isProse(ref) {
    return Boolean(ref && mainText(this.table.view(ref))?.text.includes("\n"));
  }

  get value() {
    return this.table.view(this.page.ref ?? this.page.before ?? "=null");
  }

  /** What Copy copies: a text as it was written, and anything else as JSON. */
  get source() {
    return mainText(this.value)?.text ?? JSON.stringify(this.value, null, 2);
  }

  draw() {
    if (this.mode === "Changes" && this.page.before === undefined) this.mode = "Rendered";
    this.drawList();
    this.drawTools();
    this.lines = null;
    fill(this.text, ...(this.mode === "Changes" ? this.changes() : this.reading()));
    this.text.scrollTop = 0;
    /** @type {Lines | null} */ (this.lines)?.find(this.search.value);
    this.nth = 0;
    this.step(0);
  }

  /** @param {Page} page */
  matches(page) {
    return (
      !this.search.value || patternOf(this.search.value).test(`${page.key}\n${this.textOf(page.ref ?? page.before)}`)
    );
  }

  drawList() {
    const pages = this.pages.filter((page) => this.matches(page));
    const item = (/** @type {Page} */ page) => {
      const mark = page === this.whole ? "" : markOf(page);
      return button(
        [h("span", "line", this.nameOf(page)), mark && h("span", `mark ${mark}`, mark)],
        () => ((this.page = page), this.draw()),
        { class: "item", title: page.key, "aria-current": page === this.page && "true" },
      );
    };
    const more = () => ((this.listed += 5 * LISTED), this.drawList());
    fill(
      this.list,
      [this.whole, ...pages.slice(0, this.listed)].map(item),
      pages.length > this.listed && link(`${plural(pages.length - this.listed, "more part")}`, more),
    );
  }

  /** @param {Page} page */
  nameOf({ key, ref, before }) {
    if (typeof key !== "number") return key ?? "All of it";
    const part = ref ?? before ?? "";
    if (this.table.kind(part) !== "message") return `[${key}] ${this.table.brief(part, 60)}`;
    const { type, content } = this.table.message(part);
    return `[${key}] ${typeName(type)} ${textOf(content).slice(0, 60)}`;
  }

  drawTools() {
    const { page, shown } = this;
    /** @type {Mode[]} */
    const modes = page.before === undefined ? ["Rendered", "Raw"] : ["Rendered", "Raw", "Changes"];
    const findWriter = () => {
      this.dialog.close();
      shown.findWriter?.(page.key === undefined || !page.ref ? undefined : { key: page.key, ref: page.ref });
    };
    const copier = link("Copy", () => copy(this.source, copier));
    fill(
      this.tools,
      switchOf("Show as", modes, this.mode, (mode) => ((this.mode = mode), this.draw())),
      markOf(page) && h("span", `mark ${markOf(page)}`, `${markOf(page)} at this step`),
      h("span", "actions", shown.findWriter && page.ref && link("Who wrote this?", findWriter), copier),
    );
  }

  /** @param {string} text */
  plain(text) {
    this.lines = new Lines([{ mark: "", lines: [text] }], false);
    return this.lines.element;
  }

  /** @returns {import("../core/dom.js").Child[]} */
  reading() {
    const { value, mode } = this;
    const main = mainText(value);
    if (!main) return [this.plain(mode === "Raw" ? this.source : indentedText(value))];
    const hasRest = Object.keys(main.rest).length > 0;
    // A match may be in a link's address or a folded key, so a search shows the raw text.
    if (this.search.value || mode === "Raw")
      return [this.plain(main.text + (hasRest ? `\n\n${"─".repeat(40)}\n${indentedText(main.rest)}` : ""))];
    const isTooLong = main.text.length > MOST_RENDERED;
    const drawn = (/** @type {string} */ text) => {
      const json = jsonIn(text);
      if (json) return this.plain(indentedText(json));
      if (this.isSourceFile || isTooLong) return this.plain(text);
      return richText(text, { limit: MOST_RENDERED });
    };
    const hasCalls = callsOf(value).length > 0;
    return [
      isTooLong &&
        main.blocks.some(stepsOf) &&
        h("p", "muted", "This is too long to render, so it is shown as written."),
      main.blocks.map(drawn),
      hasRest &&
        fold(
          "Its other keys",
          () => new Lines([{ mark: "", lines: [indentedText(main.rest)] }], false).element,
          undefined,
          hasCalls,
        ),
    ];
  }

  /** A file such as app.py is not markdown, and its comments are not headings. */
  get isSourceFile() {
    return /\.(?!(md|markdown)$)\w+$/i.test(String(this.page.key ?? ""));
  }

  /** @returns {import("../core/dom.js").Child[]} */
  changes() {
    const { ref, before } = this.page;
    const { groups, isExact } = lineDiff(this.textOf(before), this.textOf(ref));
    const count = (/** @type {string} */ mark) =>
      groups.reduce((sum, group) => sum + (group.mark === mark ? group.lines.length : 0), 0);
    const [added, removed] = [count("added"), count("removed")];
    this.lines = new Lines(groups, !this.search.value);
    const summary = `Compared with the previous snapshot: ${plural(added, "line")} added, ${plural(removed, "line")} removed.`;
    return [
      h(
        "p",
        "muted",
        added + removed ? summary : "No line differs from the previous snapshot.",
        !isExact &&
          " There are too many changes to compare, so every line between the first and the last change is shown as replaced.",
      ),
      this.lines.element,
    ];
  }

  searchAgain() {
    if (this.page !== this.whole && !this.matches(this.page))
      this.page = this.pages.find((page) => this.matches(page)) ?? this.page;
    this.draw();
  }

  /** @param {number} direction */
  step(direction) {
    const found = this.lines?.hits.length ?? 0;
    if (found) this.lines?.show((this.nth = (this.nth + direction + found) % found));
    fill(
      this.count,
      this.search.value && h("span", "muted", found ? `${this.nth + 1} of ${found}` : "No match in this text"),
      found > 1 && [
        link("↑", () => this.step(-1), { "aria-label": "Previous match" }),
        link("↓", () => this.step(1), { "aria-label": "Next match" }),
      ],
    );
  }
}

/** A row of links, of which one is selected.
 * @template {string} T @param {string} label @param {T[]} options @param {T} current @param {(option: T) => void} choose */
export function switchOf(label, options, current, choose) {
  const option = (/** @type {T} */ name) =>
    link(name[0].toUpperCase() + name.slice(1), () => choose(name), { "aria-pressed": String(name === current) });
  return h("span", { class: "switch", role: "group", "aria-label": label }, options.map(option));
}

// A value as text

/** Splits a value into its main text and its other keys. Null if it has no main text.
 * @param {any} value @returns {{text: string, blocks: string[], rest: object} | null} */
function mainText(value) {
  if (typeof value === "string") return { text: value, blocks: [value], rest: {} };
  const key = isContainer(value) && TEXT_KEYS.find((name) => textOf(value[name]));
  if (!key) return null;
  const { [key]: content, ...rest } = value;
  const others = Array.isArray(content) ? content.filter((block) => !isText(block)) : [];
  return { text: textOf(content), blocks: textsOf(content), rest: others.length ? { [key]: others, ...rest } : rest };
}

/** A value as indented text, like YAML, so that a text inside it keeps its line breaks.
 * @param {any} value @param {string} indent @returns {string} */
function indentedText(value, indent = "") {
  if (typeof value === "string") return value.replaceAll("\n", `\n${indent}`);
  if (!isContainer(value) || !Object.keys(value).length) return brief(value, Infinity);
  const inner = `${indent}  `;
  const line = (/** @type {[string, any]} */ [key, part]) => {
    // Quotes distinguish the text "1" from the number 1.
    const isQuoted = typeof part === "string" && /^(|null|true|false|-?\d[\d.e+-]*|\[\]|\{\})$/.test(part);
    const text = isQuoted ? JSON.stringify(part) : indentedText(part, inner);
    if (Array.isArray(value)) return `- ${text}`;
    const isBelow = isContainer(part) ? Object.keys(part).length > 0 : text.includes("\n");
    return `${key}:${isBelow ? `\n${inner}` : " "}${text}`;
  };
  return Object.entries(value).map(line).join(`\n${indent}`);
}

// Long texts

/** A pattern that finds the query literally, ignoring case.
 * @param {string} query */
function patternOf(query) {
  return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
}

/** Cuts a text into blocks, at the end of a line if possible, or else at the end of a word.
 * @param {string} text */
function* pieces(text) {
  for (let start = 0; start < text.length;) {
    const piece = text.slice(start, start + BLOCK);
    const length = piece.length < BLOCK ? piece.length : piece.lastIndexOf("\n") + 1 || piece.lastIndexOf(" ") + 1;
    const whole = length || (/[\ud800-\udbff]$/.test(piece) ? BLOCK - 1 : BLOCK);
    yield piece.slice(0, whole);
    start += whole;
  }
}

/** A searchable text of any size. It is cut into blocks, and the browser lays out only the blocks in view. */
class Lines {
  /** @param {LineGroup[]} groups @param {boolean} folds whether to fold the lines that are far from a change */
  constructor(groups, folds) {
    this.text = "";
    /** @type {Block[]} */
    this.blocks = [];
    /** @type {number[]} where each match starts */
    this.hits = [];
    this.length = 0;
    /** @type {Block[]} */
    this.marked = [];
    this.element = h("div", groups.some(({ mark }) => mark) ? "lines compared" : "lines");
    groups.forEach(({ mark, lines }, i) => {
      const [head, tail] = [i > 0 ? CONTEXT : 0, i < groups.length - 1 ? CONTEXT : 0];
      if (!folds || mark || lines.length <= head + tail + CONTEXT) return this.element.append(...this.add(lines, mark));
      const far = lines.slice(head, lines.length - tail);
      const more = link(`⋯ ${plural(far.length, "unchanged line")}`, () => {
        replace(more, this.add(far, ""));
        this.element.parentElement?.focus({ preventScroll: true });
      });
      this.element.append(
        ...this.add(lines.slice(0, head), ""),
        more,
        ...this.add(lines.slice(lines.length - tail), ""),
      );
    });
  }

  /** @param {string[]} lines @param {LineGroup["mark"]} mark */
  add(lines, mark) {
    const whole = lines.length ? `${lines.join("\n")}\n` : "";
    return [...pieces(whole)].map((text) => {
      const height = Math.max(text.split("\n").length - 1, text.length / 120);
      const element = h(
        mark === "added" ? "ins" : mark ? "del" : "div",
        { "data-sign": mark ? SIGNS[mark] : null, style: { "contain-intrinsic-block-size": `auto ${height}lh` } },
        text,
      );
      this.blocks.push({ text, start: this.text.length, element });
      this.text += text;
      return element;
    });
  }

  /** @param {string} query */
  find(query) {
    this.length = query.length;
    this.hits = query ? Array.from(this.text.matchAll(patternOf(query)), (match) => match.index) : [];
  }

  /** Scrolls to one match, and marks those around it.
   * @param {number} nth */
  show(nth) {
    for (const block of this.marked) fill(block.element, block.text);
    const near = this.hits.slice(Math.max(0, nth - MARKED_AROUND), nth + MARKED_AROUND);
    this.marked = [];
    for (const block of this.blocks) {
      const { text, start } = block;
      const inside = near.filter((hit) => hit + this.length > start && hit < start + text.length);
      if (!inside.length) continue;
      let done = 0;
      const parts = inside.flatMap((hit) => {
        const from = Math.max(0, hit - start);
        const plain = text.slice(done, from);
        done = hit + this.length - start;
        return [plain, h("mark", hit === this.hits[nth] ? "current" : "", text.slice(from, done))];
      });
      fill(block.element, parts, text.slice(done));
      this.marked.push(block);
    }
    this.element.querySelector("mark.current")?.scrollIntoView({ block: "center" });
  }
}
