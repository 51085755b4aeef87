// The Store tab: shows the long-term store as it was at the cursor, and what that step changed in it.
import { button, fill, fold, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { positionOf } from "../core/run.js";
import { wordDiff } from "../values/diff.js";
import { valueOf } from "../values/tree.js";

/** @typedef {import("../types.js").Memory} Memory */
/** @typedef {import("../types.js").StoreItem} StoreItem */
/** @typedef {import("../types.js").ItemVersion} ItemVersion */
/** @typedef {import("../types.js").Ref} Ref */

const FEW = 8;
const PAGE = 20;
const MARKS = { held: "", read: "changed", wrote: "changed", added: "added", changed: "changed", deleted: "removed" };
const SHORT = 48;
const PARTLY_KNOWN = {
  supplied: "",
  own: "This is the graph's own store, so only what the run read or wrote is known. Continuing uses its current contents.",
  program: "This is the recorded program's store, so only what the run read or wrote is known.",
  unknown: "Only the items that the run read or wrote are known.",
};

/** Lookup tables over the whole store, built once so that moving the cursor is cheap. */
class Index {
  /** @param {Memory} memory */
  constructor(memory) {
    this.memory = memory;
    /** @type {Map<number, StoreItem[]>} by snapshot */
    this.changed = new Map();
    /** @type {Map<string, StoreItem[]>} */
    this.namespaces = new Map();
    /** @type {Map<number, number>} */
    const gained = new Map();
    for (const item of memory.items) {
      listIn(this.namespaces, namespaceText(item.namespace)).push(item);
      item.versions.forEach(({ since, value }, i) => {
        const changed = listIn(this.changed, since);
        if (changed.at(-1) !== item) changed.push(item);
        gained.set(since, (gained.get(since) ?? 0) + (value ? 1 : 0) - (item.versions[i - 1]?.value ? 1 : 0));
      });
    }
    /** The snapshots at which the store changes. */
    this.moments = [...gained.keys()].sort((one, other) => one - other);
    let count = 0;
    /** The number of items from each of those snapshots on. */
    this.counts = this.moments.map((at) => (count += gained.get(at) ?? 0));
  }

  /** @param {number} at */
  momentAt(at) {
    return positionOf(this.moments, at + 1) - 1;
  }
}

/** @template K, V @param {Map<K, V[]>} lists @param {K} key */
function listIn(lists, key) {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  return list;
}

/** Lists the store's items at the cursor, with a filter if there are many. */
export class StoreView {
  name = "Store";

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    /** @type {Index | null} */
    this.index = null;
    /** @type {Map<string, string>} the lower-case JSON of each value, by ref, for the filter */
    this.texts = new Map();
    this.most = { changed: FEW, held: PAGE };
    this.drawn = "";
    const narrowed = () => ((this.most.held = PAGE), this.drawChanges(), this.drawItems());
    this.namespace = h("select", { "aria-label": "Namespace to show", oninput: narrowed });
    this.filter = h("input", {
      type: "search",
      "aria-label": "Filter the store",
      placeholder: "Filter by key or value",
      oninput: narrowed,
    });
    this.heading = h("div", "heading");
    this.about = h("p", "muted hint");
    this.changes = h("div", { class: "items", role: "group", "aria-label": "Changed at this snapshot" });
    this.narrowing = h("div", "narrowing", this.namespace, this.filter);
    this.items = h("div", { class: "items", role: "group", "aria-label": "Items" });
    const lists = h("div", "lists", this.changes, this.items);
    this.element = h("div", "memory", this.heading, this.about, this.narrowing, lists);
  }

  isOffered() {
    return Boolean(this.player.run.analysis.memory);
  }

  get canEdit() {
    const kind = this.index?.memory.kind;
    return this.player.canEdit && kind !== "own" && kind !== "program";
  }

  get isLong() {
    return (this.index?.memory.items.length ?? 0) > FEW;
  }

  get isNarrowed() {
    return Boolean(this.filter.value.trim() || this.namespace.value);
  }

  /** Whether changes are listed above the items. In a long list, a change that was marked in place would be hard to
   * find. */
  get hasChangesApart() {
    return this.isLong && !this.isNarrowed;
  }

  /** @param {import("../types.js").Snapshot} snapshot @param {boolean} hasTabs */
  draw({ index: at }, hasTabs) {
    const { memory } = this.player.run.analysis;
    if (!memory) return;
    const index = this.index?.memory === memory ? this.index : this.take(memory);
    const moment = index.momentAt(at);
    const isBehind = at > memory.last;
    const key = [moment, index.changed.has(at), isBehind, hasTabs, this.canEdit].join();
    if (key === this.drawn) return;
    this.drawn = key;
    const count = plural(index.counts[moment] ?? 0, memory.kind === "supplied" ? "item" : "known item");
    const add = () => this.player.edit({ op: "put", field: "", item: { namespace: this.likelyNamespace() } });
    fill(
      this.heading,
      !hasTabs && h("span", "title", this.name),
      h("span", "muted gap", count),
      this.canEdit && button("+ Add item", add),
    );
    const behind = isBehind ? `As of snapshot ${memory.last}; later changes will show when the run ends.` : "";
    fill(this.about, `${PARTLY_KNOWN[memory.kind]} ${behind}`.trim());
    this.about.hidden = !this.about.textContent;
    this.most.changed = FEW;
    this.drawChanges();
    this.drawItems();
  }

  /** @param {Memory} memory */
  take(memory) {
    this.player.run.table.add(memory.nodes);
    const index = (this.index = new Index(memory));
    const chosen = this.namespace.value;
    const options = [...index.namespaces.keys()].map((name) => h("option", { value: name }, name));
    fill(this.namespace, h("option", { value: "" }, "All namespaces"));
    for (const option of options) this.namespace.append(option);
    this.namespace.value = this.isLong && index.namespaces.has(chosen) ? chosen : "";
    this.namespace.hidden = options.length < 2;
    this.narrowing.hidden = !this.isLong;
    if (!this.isLong) this.filter.value = "";
    this.texts.clear();
    this.drawn = "";
    return index;
  }

  likelyNamespace() {
    const names = [...(this.index?.namespaces.keys() ?? [])];
    return this.namespace.value || (names.length === 1 ? names[0] : "");
  }

  drawChanges() {
    const changed = (this.hasChangesApart && this.index?.changed.get(this.player.state.at)) || [];
    const more = () => ((this.most.changed += PAGE), this.drawChanges());
    this.changes.hidden = !changed.length;
    fill(
      this.changes,
      h("div", "title", `${plural(changed.length, "item")} changed here`),
      ...this.rows(changed.slice(0, this.most.changed), true),
      changed.length > this.most.changed && link("Show more changes", more),
    );
  }

  drawItems() {
    const { index, hasChangesApart, isNarrowed } = this;
    const { at } = this.player.state;
    const sought = this.filter.value.trim().toLowerCase();
    const found = [];
    for (const item of index?.namespaces.get(this.namespace.value) ?? index?.memory.items ?? []) {
      const version = item.versions[versionAt(item, at)];
      const isListed = version?.value || (!hasChangesApart && version?.since === at);
      if (isListed && this.matches(item, version, sought)) found.push(item);
      if (found.length > this.most.held) break;
    }
    const more = () => ((this.most.held += 5 * PAGE), this.drawItems());
    fill(
      this.items,
      !this.changes.hidden && h("div", "title", "All items"),
      ...this.rows(found.slice(0, this.most.held), !hasChangesApart),
      found.length > this.most.held && link("Show more items", more),
      !found.length && h("p", "muted", isNarrowed ? "No item matches at this snapshot." : "Nothing at this snapshot."),
    );
  }

  /** @param {StoreItem} item @param {ItemVersion} version @param {string} sought */
  matches(item, { value }, sought) {
    if (!sought || `${item.namespace.join("/")} ${item.key}`.toLowerCase().includes(sought)) return true;
    if (!value) return false;
    if (!this.texts.has(value)) this.texts.set(value, JSON.stringify(this.player.run.table.view(value)).toLowerCase());
    return this.texts.get(value)?.includes(sought);
  }

  /** @param {StoreItem[]} items @param {boolean} showsChanges */
  rows(items, showsChanges) {
    const names = items.map((item) => namespaceText(item.namespace));
    return items.map((item, i) => [
      names[i] !== names[i - 1] && h("code", "namespace", names[i]),
      this.row(item, names[i], showsChanges),
    ]);
  }

  /** @param {StoreItem} item @param {string} namespace @param {boolean} showsChanges */
  row(item, namespace, showsChanges) {
    const { player } = this;
    const { at } = player.state;
    const { key, versions } = item;
    const position = versionAt(item, at);
    const { value } = versions[position];
    // A step may write an item, and the next one write it again before it pauses.
    const changes = showsChanges ? versions.slice(versionAt(item, at - 1) + 1, position + 1) : [];
    const last = changes.at(-1);
    const mark = last ? MARKS[last.how] : "";
    const name = `${namespace} ${key}`;
    /** @param {"put" | "delete"} op @param {string} label */
    const action = (op, label) =>
      link(label, () => player.edit({ op, field: "", item: { namespace, key, value } }), {
        "aria-label": `${label} item ${name}`,
      });
    /** @param {ItemVersion} version @param {ItemVersion | undefined} earlier */
    const describe = (version, earlier) => [
      oldAndNew(player.run.table, earlier?.value ?? null, version.value, `store ${name}`),
      this.origin(version, Boolean(last)),
    ];
    return h(
      "div",
      { class: `box store-item ${mark}`, "data-item": name },
      h(
        "div",
        "top",
        h("span", "name", key),
        this.canEdit && value && h("span", "actions", action("put", "Edit"), action("delete", "Delete")),
      ),
      last
        ? changes.map((version, i) => describe(version, versions[position - changes.length + i]))
        : describe(versions[position], undefined),
    );
  }

  /** Says who wrote or read an item, with a link to that snapshot.
   * @param {ItemVersion} version @param {boolean} isHere */
  origin({ how, by, at, since, isUnfinished }, isHere) {
    if (how === "held") return h("div", "muted hint", "there before this run");
    const did = { wrote: "written", read: since < 0 ? "read" : "found changed" }[/** @type {string} */ (how)] ?? how;
    const story = `${did} by ${by ?? "you"}`;
    const unfinished = isUnfinished && ", in a step that did not finish";
    if (isHere) return h("div", `mark ${MARKS[how]}`, story, unfinished);
    return h(
      "div",
      "muted hint",
      link(`${story} at ${at}`, () => this.player.go(at), { title: `Go to snapshot ${at}` }),
      unfinished,
    );
  }
}

// One item

/** A namespace as the editor accepts it: its labels joined with slashes, or JSON if slashes would be ambiguous.
 * @param {string[]} labels */
export function namespaceText(labels) {
  const isPlain = labels.every((label) => label === label.trim() && !/^\[|\//.test(label));
  return isPlain ? labels.join("/") : JSON.stringify(labels);
}

/** The position of the item's version that is current at a snapshot, or -1.
 * @param {StoreItem} item @param {number} at */
function versionAt({ versions }, at) {
  let [low, high] = [0, versions.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (versions[middle].since <= at) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** Shows a store item's old and new value. Either may be absent.
 * @param {import("../values/table.js").Table} table @param {Ref | null} before @param {Ref | null} after
 * @param {string} [key] keeps its folds open while scrubbing */
export function oldAndNew(table, before, after, key) {
  if (!before) return after && valueOf(table, after, key);
  /** @param {string} label @param {Ref} ref */
  const side = (label, ref) => [h("span", "label", label), h("div", {}, valueOf(table, ref, key && `${key} ${label}`))];
  const difference = () => {
    const [old, now] = [before, after].map((ref) => JSON.stringify(table.view(ref ?? before), null, 1));
    return h("div", "text", wordDiff(old, now) ?? "These are too long to compare word by word.");
  };
  const isLong = [before, after].some((ref) => ref && table.brief(ref, SHORT + 1).length > SHORT);
  return h(
    "div",
    "old-and-new",
    side("was", before),
    after && side("now", after),
    after && isLong && h("div", "wide", fold("The difference", difference, key && `${key} difference`)),
  );
}
