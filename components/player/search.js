// Finding the snapshots at which something changed, or at which some text arrived.
import { isContainer, isPlaceholder } from "./values.js";

/** @typedef {import("./reel.js").Reel} Reel */
/** @typedef {{label: string, hits: number[], messageId?: string, isSearch?: boolean}} Marked */

/** @param {Reel} reel @param {(snapshot: import("./types.js").Snapshot) => boolean | undefined} test */
const where = (reel, test) => reel.snapshots.filter(test).map(({ index }) => index);

/** @param {Reel} reel @param {string} name @returns {Marked} */
export function fieldChanges(reel, name) {
  return { label: `${name} changed`, hits: where(reel, ({ changes }) => changes?.some(({ field }) => field === name)) };
}

/** @param {Reel} reel @param {string} id @returns {Marked} */
export function messageChanges(reel, id) {
  const hits = where(reel, ({ changes }) =>
    changes?.some(({ added, replaced, removed }) => [added, replaced, removed].some((ids) => ids?.includes(id))),
  );
  return { label: "Id copied. This message changed", hits, messageId: id };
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
            ? table.parsed(ref).some(inside)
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
  const hits = where(
    reel,
    ({ index, nodes, changes, edit }) =>
      holds([nodes, edit?.summary, reel.head.notes[index], reel.head.failures[index]?.message], false) ||
      changes?.some((change) => holds([change.field, change.removed], false) || arrived(change)),
  );
  return { label: `“${query}” found`, hits, isSearch: true };
}
