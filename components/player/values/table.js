// Reads the table of values that a run's snapshots refer to. A long text or list is stored as a patch: ranges of an
// earlier version, plus what is new. statereel/model/values.py writes this format.
import { plural } from "../core/format.js";
import { noteLayout } from "./markdown.js";

/** @typedef {{id?: string | null, name?: string, args?: any, error?: string}} ToolCall */
/** @typedef {import("../types.js").Ref} Ref */
/** @typedef {{text: string, layout: string}} Rebuilt */
/** @typedef {(string | [start: number, end: number])[]} Patch ranges of the earlier text, and new text */

// LangChain's own shapes, as far as the player reads them.
/** @typedef {{type: string, id: string | null, content: any, name?: string | null, tool_calls?: ToolCall[],
 *   invalid_tool_calls?: ToolCall[], tool_call_id?: string, status?: string}} Message */

/** The id of LangGraph's REMOVE_ALL_MESSAGES. */
export const REMOVE_ALL = "__remove_all__";
const EMPTY_LIST = "=[]";
const CACHED_LISTS = 24;
const CACHED_TEXTS = 32;
const PATCHES_BETWEEN_SAVES = 16;
const LONGEST_SAVED = 20_000;
const RAW = /** @type {any} */ (JSON);
const PAIR = /[\ud800-\udbff][\udc00-\udfff]/g;

/** Parses JSON, and keeps the numbers that JavaScript would change: long integers, and floats such as 2.0.
 * @param {string} text */
export function parse(text) {
  if (!RAW.rawJSON || !/\d{16}|\d\.0(?!\d)/.test(text)) return JSON.parse(text);
  return RAW.parse(text, (/** @type {string} */ _, /** @type {any} */ value, /** @type {any} */ context) =>
    Number.isInteger(value) && (!Number.isSafeInteger(value) || context.source.includes("."))
      ? RAW.rawJSON(context.source)
      : value,
  );
}

/** Whether a value is a list or a dict.
 * @param {any} value */
export function isContainer(value) {
  return typeof value === "object" && value !== null && !RAW.isRawJSON?.(value) && !isPlaceholder(value);
}

/** Whether a value stands for an object that could not be recorded.
 * @param {any} value */
export function isPlaceholder(value) {
  return typeof value?.$type === "string" && "repr" in value;
}

/** A value on one line of at most `width` characters.
 * @param {any} value @param {number} width */
export function brief(value, width = 60) {
  const plain = typeof value === "string" ? value.slice(0, width + 1) : value;
  const text = isPlaceholder(value) ? `⟨${value.$type}⟩ ${value.repr}` : (JSON.stringify(plain) ?? "absent");
  return text.length > width ? `${text.slice(0, width - 1)}…` : text;
}

/** The values of a run, by ref. A ref that starts with "=" holds its own JSON. */
export class Table {
  /** @type {Set<Ref>} the items of long lists that the server has not sent yet */
  heldBack = new Set();
  /** @type {(refs: Ref[]) => Promise<void>} fetches held-back values; set by the loader */
  fetch = async () => {};
  /** @type {Set<Ref> | null} the held-back values that the current `attempt` has read */
  #missed = null;

  /** @param {import("../types.js").WithValues["nodes"]} nodes */
  constructor(nodes = {}) {
    this.nodes = new Map(Object.entries(nodes));
    /** @type {Map<Ref, any>} */
    this.parsedNodes = new Map();
    /** @type {Map<Ref, Ref[]>} */
    this.lists = new Map();
    /** @type {Map<Ref, Rebuilt & {value: any}>} recently read patched values; keeping every version would use too much memory */
    this.texts = new Map();
    /** @type {Map<Ref, Rebuilt>} some short versions along each chain of patches, so that later reads can start from them */
    this.savedVersions = new Map();
  }

  /** @param {import("../types.js").WithValues["nodes"]} nodes */
  add(nodes) {
    for (const ref in nodes) {
      if (!this.nodes.has(ref)) this.nodes.set(ref, nodes[ref]);
      this.heldBack.delete(ref);
    }
  }

  /** Runs `draw`, and returns the held-back values that it read. They read as "", so if there are any, what it drew
   * must not be shown. Outside an attempt, reading one throws.
   * @param {() => void} draw */
  attempt(draw) {
    const outer = this.#missed;
    const missed = (this.#missed = outer ?? new Set());
    try {
      draw();
    } finally {
      this.#missed = outer;
    }
    return outer ? [] : [...missed];
  }

  /** @param {Ref} ref */
  #isMissed(ref) {
    if (!this.heldBack.has(ref)) return false;
    if (!this.#missed) throw new Error("This value is still loading. Try again in a moment.");
    this.#missed.add(ref);
    return true;
  }

  /** The held-back values inside some values.
   * @param {(Ref | null | undefined)[]} refs */
  heldBackIn(refs) {
    if (!this.heldBack.size) return [];
    const seen = new Set(refs.flatMap((ref) => ref ?? []));
    for (const ref of seen) {
      const kind = this.nodes.get(ref)?.[0];
      const parts = kind === "list" ? this.items(ref) : kind === "dict" ? this.parsed(ref).slice(0, 2) : [];
      for (const part of parts) seen.add(part);
    }
    return [...seen].filter((ref) => this.heldBack.has(ref));
  }

  /** Resolves once these values can be read whole.
   * @param {(Ref | null | undefined)[]} refs */
  async load(refs) {
    for (let missing; (missing = this.heldBackIn(refs)).length;) await this.fetch(missing);
  }

  /** @param {Ref} ref */
  kind(ref) {
    if (this.#isMissed(ref)) return "json";
    return ref === EMPTY_LIST ? "list" : (this.nodes.get(ref)?.[0] ?? "json");
  }

  /** @param {Ref | undefined} ref */
  type(ref) {
    return !ref || this.#isMissed(ref) ? "" : (this.nodes.get(ref)?.[2] ?? "");
  }

  /** @param {Ref} ref */
  parsed(ref) {
    if (this.#isMissed(ref)) return "";
    if (this.nodes.get(ref)?.[3]) return this.patchedLeaf(ref);
    let value = this.parsedNodes.get(ref);
    if (value === undefined) {
      value = parse(ref[0] === "=" ? ref.slice(1) : (this.nodes.get(ref)?.[1] ?? "null"));
      this.parsedNodes.set(ref, value);
      noteLayout(value, this.layoutParts(ref).join(""), { isPatched: false });
    }
    return value;
  }

  /** @param {Ref} ref */
  layoutParts(ref) {
    return this.nodes.get(ref)?.[4] ?? [];
  }

  /** @param {Ref} ref */
  patchedLeaf(ref) {
    if (this.texts.has(ref)) return this.texts.get(ref)?.value;
    const { text, layout } = this.rebuilt(ref);
    const value = text[0] === '"' ? JSON.parse(text) : parse(text);
    noteLayout(value, layout, { isPatched: true });
    this.texts.set(ref, { text, layout, value });
    if (this.texts.size > CACHED_TEXTS) this.texts.delete(/** @type {Ref} */ (this.texts.keys().next().value));
    return value;
  }

  /** Rebuilds a patched value's whole text and layout.
   * @param {Ref} ref @returns {Rebuilt} */
  rebuilt(ref) {
    const known = (/** @type {Ref} */ link) => this.texts.get(link) ?? this.savedVersions.get(link);
    const chain = [];
    let start = ref;
    for (let node; !known(start) && (node = this.nodes.get(start))?.[3]; start = node[3]) {
      if (!this.parsedNodes.has(start)) this.parsedNodes.set(start, JSON.parse(node[1])[2]);
      chain.push(start);
    }
    chain.reverse();
    let { text, layout } = known(start) ?? {
      text: this.nodes.get(start)?.[1] ?? "",
      layout: this.layoutParts(start).join(""),
    };
    while (chain.length) {
      const links = chain.splice(0, text.length > LONGEST_SAVED ? chain.length : PATCHES_BETWEEN_SAVES);
      const last = links[links.length - 1];
      const textPatches = links.map((link) => this.parsedNodes.get(link));
      const layoutPatches = links.map((link) => this.layoutParts(link));
      text = patched(text, textPatches);
      layout = this.layoutParts(last).length ? patched(layout, layoutPatches) : "";
      if (chain.length) this.savedVersions.set(last, { text, layout });
    }
    return { text, layout };
  }

  /** @param {Ref} ref @returns {number} */
  length(ref) {
    return ref === EMPTY_LIST ? 0 : this.parsed(ref)[1];
  }

  /** The refs of a list's items.
   * @param {Ref | undefined} ref @returns {Ref[]} a cached array, which must not be changed */
  items(ref) {
    if (!ref || this.kind(ref) !== "list") return [];
    const chain = [];
    let base = ref;
    while (base && base !== EMPTY_LIST && !this.lists.has(base)) {
      chain.push(this.parsed(base)[2]);
      base = this.parsed(base)[0];
    }
    const known = this.lists.get(base) ?? [];
    if (!chain.length) return known;
    const items = known.slice();
    for (const parts of chain.reverse()) {
      const keep = Array.isArray(parts[0]) && parts[0][0] === 0 ? parts[0][1] : 0;
      const tail = parts
        .slice(keep ? 1 : 0)
        .flatMap((/** @type {any} */ part) => (typeof part === "string" ? part : items.slice(...part)));
      items.length = keep;
      for (const item of tail) items.push(item);
    }
    if (items.length > 8) this.lists.set(ref, items);
    if (this.lists.size > CACHED_LISTS) this.lists.delete(/** @type {Ref} */ (this.lists.keys().next().value));
    return items;
  }

  /** @param {Ref} ref @returns {[string, Ref][]} */
  entries(ref) {
    const [keys, values] = this.parsed(ref)
      .slice(0, 2)
      .map((/** @type {Ref} */ part) => this.items(part));
    return keys.map((/** @type {Ref} */ key, /** @type {number} */ i) => [this.parsed(key), values[i]]);
  }

  /** A value as plain data.
   * @param {Ref} ref @param {number} most how many items of each list and dict to take @returns {any} */
  view(ref, most = Infinity) {
    const kind = this.kind(ref);
    if (kind === "list")
      return this.items(ref)
        .slice(0, most)
        .map((item) => this.view(item, most));
    if (kind !== "dict") return this.parsed(ref);
    return Object.fromEntries(
      this.entries(ref)
        .slice(0, most)
        .map(([key, item]) => [key, this.view(item, most)]),
    );
  }

  /** The message at a ref.
   * @param {Ref} ref @returns {Message} any other value is wrapped as a message */
  message(ref) {
    return this.kind(ref) === "message"
      ? this.parsed(ref)
      : { type: "not a message", id: null, content: brief(this.view(ref), 2000) };
  }

  /** The ids of the messages that a change added. A change that filled an empty field does not list them, so they
   * are read from its value.
   * @param {import("../types.js").Change} change @returns {string[]} */
  added({ added, adds_all, after }) {
    return adds_all ? this.items(after).flatMap((item) => this.message(item).id ?? []) : (added ?? []);
  }

  /** A value on one line, without reading all of a large one.
   * @param {Ref | undefined} ref @param {number} width @returns {string} */
  brief(ref, width = 60) {
    if (!ref) return "absent";
    const type = this.type(ref);
    if (type === "Overwrite") return `Overwrite(${this.brief(this.entries(ref)[0][1], width)})`;
    if (type === "messages") return plural(this.length(ref), "message");
    const isList = this.kind(ref) === "list";
    if (isList && this.length(ref) > 12) return plural(this.length(ref), "item");
    const value = this.view(ref, 12);
    const text = brief(value, width);
    if (isList && text.endsWith("…")) return plural(this.length(ref), "item");
    const isInstance = this.kind(ref) === "object" || (this.kind(ref) === "dict" && this.parsed(ref).length > 2);
    return isInstance && isContainer(value) ? `${type} ${text}` : text;
  }
}

// Patched texts

/** A text that is sliced by code points, as Python counts them. JavaScript counts a surrogate pair as two. */
class Piece {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    /** Where each pair is, in code points. */
    this.pairs = Array.from(text.matchAll(PAIR), (match, i) => match.index - i);
    this.length = text.length - this.pairs.length;
  }

  /** @param {number} start @param {number} end */
  slice(start, end) {
    const offset = (/** @type {number} */ at) => at + this.pairs.findLastIndex((pair) => pair < at) + 1;
    return this.text.slice(offset(start), offset(end));
  }
}

/** Applies patches to a text, in order. A patch that only changes the end does not copy the text.
 * @param {string} text @param {Patch[]} patches */
export function patched(text, patches) {
  let pieces = [new Piece(text)];
  let length = pieces[0].length;
  const joined = () => pieces.map((piece) => piece.text).join("");
  for (const parts of patches) {
    const [head, ...rest] = parts;
    if (Array.isArray(head) && head[0] === 0 && rest.every((part) => typeof part === "string")) {
      while (length > head[1]) {
        const last = /** @type {Piece} */ (pieces.pop());
        length -= last.length;
        if (length >= head[1]) continue;
        pieces.push(new Piece(last.slice(0, head[1] - length)));
        length = head[1];
      }
      pieces.push(new Piece(rest.join("")));
      length += pieces[pieces.length - 1].length;
    } else {
      const whole = pieces.length === 1 ? pieces[0] : new Piece(joined());
      pieces = [new Piece(parts.map((part) => (typeof part === "string" ? part : whole.slice(...part))).join(""))];
      length = pieces[0].length;
    }
  }
  return joined();
}
