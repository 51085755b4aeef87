// Marks snapshots on the timeline: those that match a search, or at which a field or message changed.
import { fill, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { callLine } from "../inspector/calls.js";
import { drawnText } from "../values/markdown.js";
import { isContainer, isPlaceholder } from "../values/table.js";

/** @typedef {import("../core/run.js").RunData} RunData */
/** @typedef {import("../types.js").Ref} Ref */
/** @typedef {import("../types.js").Snapshot} Snapshot */
/** @typedef {import("../values/table.js").Table} Table */
/** @typedef {(snapshot: Snapshot) => boolean | undefined} Test */

/** The snapshots that pass a test, among those loaded so far. */
export class Marked {
  /** @param {string} label @param {Test} test @param {{messageId?: string, isSearch?: boolean}} about */
  constructor(label, test, { messageId, isSearch } = {}) {
    this.label = label;
    this.test = test;
    this.messageId = messageId;
    this.isSearch = isSearch;
    /** @type {number[]} */
    this.hits = [];
    this.read = 0;
  }

  /** Tests the snapshots that have arrived since the last update.
   * @param {RunData} run */
  update({ arrived, table }) {
    if (this.read === arrived.length || table.heldBack.size) return;
    for (const snapshot of arrived.slice(this.read)) if (this.test(snapshot)) this.hits.push(snapshot.index);
    this.hits.sort((one, other) => one - other);
    this.read = arrived.length;
  }
}

/** Marks the snapshots at which a field changed.
 * @param {string} name */
export function fieldChanges(name) {
  return new Marked(`${name} changed`, ({ changes }) => changes?.some(({ field }) => field === name));
}

/** Marks the snapshots at which a message was added, replaced or removed.
 * @param {Table} table @param {string} id */
export function messageChanges(table, id) {
  /** @type {Test} */
  const test = ({ changes }) =>
    changes?.some((change) => [table.added(change), change.replaced, change.removed].some((ids) => ids?.includes(id)));
  return new Marked("Id copied. This message changed", test, { messageId: id });
}

/** Looks for a text, ignoring case, in plain data and in the values of the table. */
class TextMatcher {
  /** @type {Map<Ref, boolean>} */
  #known = new Map();

  /** @param {Table} table @param {string} query */
  constructor(table, query) {
    this.table = table;
    this.needle = query.toLowerCase();
  }

  /** @param {any} value @param {boolean} withKeys @returns {boolean} */
  inData(value, withKeys = false) {
    if (isContainer(value) || isPlaceholder(value)) {
      const keys = withKeys && !Array.isArray(value) ? Object.keys(value) : [];
      return [...keys, ...Object.values(value)].some((part) => this.inData(part, withKeys));
    }
    if (value == null) return false;
    const text = String(value.rawJSON ?? value);
    return [text, drawnText(text)].some((form) => form?.toLowerCase().includes(this.needle));
  }

  /** @type {(ref: Ref | undefined) => boolean} */
  inValue = (ref) => {
    if (!ref) return false;
    if (!this.#known.has(ref)) this.#known.set(ref, this.#look(ref));
    return Boolean(this.#known.get(ref));
  };

  /** @param {Ref} ref */
  #look(ref) {
    const { table } = this;
    const kind = table.kind(ref);
    if (kind === "list") return table.items(ref).some(this.inValue);
    if (kind === "dict") return table.parsed(ref).slice(0, 2).some(this.inValue);
    // A message's own keys are in every message, so they are not searched.
    return this.inData(table.parsed(ref), kind !== "message");
  }
}

/** @param {TextMatcher} matcher @param {import("../types.js").Change} change */
function inChange(matcher, { field, removed, writes, before, after }) {
  const { table, inValue } = matcher;
  if (matcher.inData([field, removed]) || writes?.some((write) => inValue(write.value))) return true;
  if (!after) return false;
  if (table.kind(after) !== "list") return inValue(after) && !(writes?.length && inValue(before));
  if (writes?.length) return false;
  const old = new Set(table.items(before));
  return table.items(after).some((item) => !old.has(item) && inValue(item));
}

/** @param {TextMatcher} matcher @param {import("../types.js").SentMiss["wanted"]} call @param {Snapshot} snapshot */
function inCall(matcher, call, { state }) {
  const { table, inValue } = matcher;
  if (matcher.inData([call.error?.type, call.error?.message, call.excused])) return true;
  if (!("model" in call)) {
    const refs = "effect" in call ? [] : "host" in call ? [call.request, call.response] : [call.args, call.result];
    return matcher.inData(callLine(table, call)) || refs.some(inValue);
  }
  if (matcher.inData(call.model) || [call.tools, call.params, call.reply].some(inValue)) return true;
  // A message in the state is a hit where it was added, and not again at each model call that sends it.
  const sent = table.items(call.messages).filter(inValue);
  const kept = new Set(sent.length ? Object.values(state).flatMap((ref) => table.items(ref)) : []);
  return sent.some((message) => !kept.has(message));
}

/** Whether the text is in anything that a task's box shows.
 * @param {TextMatcher} matcher @param {import("../types.js").Task} task @param {Snapshot} snapshot */
function inTask(matcher, task, snapshot) {
  const { attempts = [], store = [], printed = [], interrupts = [], dropped = {} } = task;
  const writes = [...(task.writes ?? []), ...(task.handoff?.update ?? []), ...Object.entries(dropped)];
  const texts = [
    [task.node, task.goto, task.error?.type],
    attempts.map(({ error }) => error),
    writes.map(([field]) => field),
    store.map(({ namespace, key }) => [namespace, key]),
    printed.map(({ level, logger }) => [level, logger]),
  ];
  const refs = [
    task.send !== undefined || task.called ? task.input : undefined,
    task.result,
    ...writes.map(([, ref]) => ref),
    ...[...store, ...interrupts].map(({ value }) => value),
    ...printed.map(({ text }) => text),
  ];
  const calls = [task.calls, task.tools, task.requests, task.effects].flatMap((some = []) => [...some]);
  return matcher.inData(texts) || refs.some(matcher.inValue) || calls.some((call) => inCall(matcher, call, snapshot));
}

/** Marks the snapshots at which a text appears.
 * @param {RunData} run @param {string} query @returns {Marked} */
export function search(run, query) {
  const matcher = new TextMatcher(run.table, query);
  /** @type {Test} */
  const test = (snapshot) => {
    const { index, nodes, edit, invalid, changes = [], tasks = [] } = snapshot;
    const { notes, failures, pending } = run.head;
    return (
      matcher.inData([nodes, edit?.summary, invalid, notes[index], failures[index]]) ||
      changes.some((change) => inChange(matcher, change)) ||
      [...tasks, ...(pending[index] ?? [])].some((task) => inTask(matcher, task, snapshot))
    );
  };
  return new Marked(`“${query}” found`, test, { isSearch: true });
}

/** The line that says what is marked on the timeline. Its links are not redrawn, so they can be clicked while a long
 * run is still being searched. */
export class MarkLine {
  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.text = h("span");
    this.retry = link("Try again", () => (player.prefetcher.start(), this.draw()));
    this.moves = [link("◀ Previous", () => player.nextHit(-1)), link("Next ▶", () => player.nextHit(1))];
    this.element = h(
      "div",
      { class: "top marked", role: "status" },
      this.text,
      this.retry,
      this.moves,
      link("Clear", () => player.mark(null)),
    );
  }

  draw() {
    const { run, prefetcher } = this.player;
    const { marked, at } = this.player.state;
    if (!marked) return;
    const isWhole = marked.read === run.outline.length;
    const share = `${Math.floor((marked.read / run.outline.length) * 100)}% of the run`;
    const nth = marked.hits.indexOf(at);
    let rest = nth >= 0 ? `; this is number ${nth + 1}` : "";
    if (!isWhole)
      rest = ` so far, in ${share}. ${prefetcher.hasFailed ? "The rest could not be loaded." : "Still searching…"}`;
    fill(this.text, `${marked.label} at ${plural(marked.hits.length, "snapshot")}${rest}`);
    this.retry.hidden = isWhole || !prefetcher.hasFailed;
    for (const move of this.moves) move.hidden = !marked.hits.length;
  }
}
