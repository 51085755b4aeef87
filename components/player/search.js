// Finding the snapshots at which something changed, or at which some text arrived.
import { callLine } from "./calls.js";
import { drawnText } from "./markdown.js";
import { isContainer, isPlaceholder } from "./values.js";

/** @typedef {import("./reel.js").Reel} Reel */
/** @typedef {import("./types.js").Ref} Ref */
/** @typedef {import("./types.js").Snapshot} Snapshot */
/** @typedef {import("./values.js").Table} Table */
/** @typedef {(snapshot: Snapshot) => boolean | undefined} Test */

/** The snapshots that pass a test, of those that have been read so far. */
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

  /** Tests the snapshots that have come since.
   * @param {Reel} reel */
  update({ arrived }) {
    if (this.read === arrived.length) return;
    for (const snapshot of arrived.slice(this.read)) if (this.test(snapshot)) this.hits.push(snapshot.index);
    this.hits.sort((one, other) => one - other);
    this.read = arrived.length;
  }
}

/** @param {string} name */
export function fieldChanges(name) {
  return new Marked(`${name} changed`, ({ changes }) => changes?.some(({ field }) => field === name));
}

/** @param {Table} table @param {string} id */
export function messageChanges(table, id) {
  /** @type {Test} */
  const test = ({ changes }) =>
    changes?.some((change) => [table.added(change), change.replaced, change.removed].some((ids) => ids?.includes(id)));
  return new Marked("Id copied. This message changed", test, { messageId: id });
}

/** Looks for one text, in any case, in plain data and in the table's values. */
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

/** @param {TextMatcher} matcher @param {import("./types.js").Change} change */
function inChange(matcher, { field, removed, writes, before, after }) {
  const { table, inValue } = matcher;
  if (matcher.inData([field, removed]) || writes?.some((write) => inValue(write.value))) return true;
  if (!after) return false;
  if (table.kind(after) !== "list") return inValue(after) && !(writes?.length && inValue(before));
  if (writes?.length) return false;
  const old = new Set(table.items(before));
  return table.items(after).some((item) => !old.has(item) && inValue(item));
}

/** @param {TextMatcher} matcher @param {import("./types.js").SentMiss["wanted"]} call @param {Snapshot} snapshot */
function inCall(matcher, call, { state }) {
  const { table, inValue } = matcher;
  if (matcher.inData([call.error?.type, call.error?.message, call.excused])) return true;
  if (!("model" in call)) {
    const refs = "effect" in call ? [] : "host" in call ? [call.request, call.response] : [call.args, call.result];
    return matcher.inData(callLine(table, call)) || refs.some(inValue);
  }
  if (matcher.inData(call.model) || [call.tools, call.params, call.reply].some(inValue)) return true;
  // The state's own messages are found where they arrived, and not again at each call that sends them.
  const sent = table.items(call.messages).filter(inValue);
  const kept = new Set(sent.length ? Object.values(state).flatMap((ref) => table.items(ref)) : []);
  return sent.some((message) => !kept.has(message));
}

/** What tasks.js shows of a task.
 * @param {TextMatcher} matcher @param {import("./types.js").Task} task @param {Snapshot} snapshot */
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

/** @param {Reel} reel @param {string} query @returns {Marked} */
export function search(reel, query) {
  const matcher = new TextMatcher(reel.table, query);
  /** @type {Test} */
  const test = (snapshot) => {
    const { index, nodes, edit, invalid, changes = [], tasks = [] } = snapshot;
    const { notes, failures, pending } = reel.head;
    return (
      matcher.inData([nodes, edit?.summary, invalid, notes[index], failures[index]]) ||
      changes.some((change) => inChange(matcher, change)) ||
      [...tasks, ...(pending[index] ?? [])].some((task) => inTask(matcher, task, snapshot))
    );
  };
  return new Marked(`“${query}” found`, test, { isSearch: true });
}
