// Finding the snapshots at which something changed, or at which some text arrived.
import { isContainer, isPlaceholder } from "./values.js";

/** @typedef {import("./reel.js").Reel} Reel */
/** @typedef {(snapshot: import("./types.js").Snapshot) => boolean | undefined} Test */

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

/** @param {import("./values.js").Table} table @param {string} id */
export function messageChanges(table, id) {
  /** @type {Test} */
  const test = ({ changes }) =>
    changes?.some((change) => [table.added(change), change.replaced, change.removed].some((ids) => ids?.includes(id)));
  return new Marked("Id copied. This message changed", test, { messageId: id });
}

/** @param {Reel} reel @param {string} query @returns {Marked} */
export function search(reel, query) {
  const { table } = reel;
  const needle = query.toLowerCase();
  /** @type {(value: any, keys?: boolean) => boolean} */
  const holds = (value, keys = true) =>
    isContainer(value) || isPlaceholder(value)
      ? Object.entries(value).some(([key, part]) => (keys && holds(key)) || holds(part, keys))
      : value != null &&
        String(value.rawJSON ?? value)
          .toLowerCase()
          .includes(needle);
  const known = new Map();
  /** @type {(ref: string | undefined) => boolean} */
  const inside = (ref) => {
    if (!ref) return false;
    if (!known.has(ref)) {
      const kind = table.kind(ref);
      // A message's own keys are in every message, so they are not searched.
      known.set(
        ref,
        kind === "list"
          ? table.items(ref).some(inside)
          : kind === "dict"
            ? table.parsed(ref).slice(0, 2).some(inside)
            : holds(table.parsed(ref), kind !== "message"),
      );
    }
    return known.get(ref);
  };
  /** @param {import("./types.js").Change} change */
  const arrived = (change) => {
    if (change.writes?.length || !change.after) return change.writes?.some((write) => inside(write.value));
    const old = new Set(table.items(change.before));
    return table.kind(change.after) === "list"
      ? table.items(change.after).some((item) => !old.has(item) && inside(item))
      : inside(change.after);
  };
  /** @type {Test} */
  const test = ({ index, nodes, changes, edit }) =>
    holds([nodes, edit?.summary, reel.head.notes[index], reel.head.failures[index]?.message], false) ||
    changes?.some((change) => holds([change.field, change.removed], false) || arrived(change));
  return new Marked(`“${query}” found`, test, { isSearch: true });
}
