// Answers "Who wrote this?". It searches back from the cursor, fetching snapshots as needed, for the step that wrote a
// value.
import { fill, h, link } from "../core/dom.js";
import { counted, errorText } from "../core/format.js";
import { positionOf, subgraphPath, withSend } from "../core/run.js";
import { partsOf } from "../values/tree.js";

/** @typedef {import("../types.js").Snapshot} Snapshot */
/** @typedef {import("../types.js").Change} Change */
/** @typedef {{key: string | number, ref: string}} Part a key of a dict, or an item of a list with its position */
/** @typedef {{snapshot: Snapshot, change?: Change}} Found without a change, the value was there from the start */

const FIRST_BATCH = 64;
const LARGEST_BATCH = 2048;

/** One search for the step that wrote a field, or one part of it. It follows the value into and out of subgraphs. */
class WriterSearch {
  /** @param {import("../core/fetching.js").Loader} loader @param {Snapshot} start @param {string} field
   * @param {Part | undefined} part @param {(index: number) => void} onFetch it may throw to end the search */
  constructor(loader, start, field, part, onFetch) {
    this.loader = loader;
    this.run = loader.run;
    this.start = start;
    this.field = field;
    this.part = part;
    this.onFetch = onFetch;
    const { table } = this.run;
    this.id = part && table.kind(part.ref) === "message" ? table.message(part.ref).id : null;
    /** If the list has several equal items, which of them is sought. */
    this.nth = typeof part?.key === "number" ? this.copiesIn(start.state[field], part.key + 1) : 1;
  }

  /** @param {string | undefined} ref @param {number} [end] */
  copiesIn(ref, end) {
    const { key, ref: sought } = this.part ?? {};
    const parts = partsOf(this.run.table, ref).slice(0, end);
    return parts.filter(([name, item]) => item === sought && (typeof key === "number" || name === key)).length;
  }

  /** @param {string | undefined} ref */
  isIn(ref) {
    return this.copiesIn(ref) >= this.nth;
  }

  /** @param {Change} change */
  wrote(change) {
    if (change.field !== this.field) return false;
    if (!this.part) return true;
    const { added = [], replaced = [], messages, adds_all } = change;
    if (this.id !== null && messages && !adds_all && ![...added, ...replaced].includes(this.id)) return false;
    return !this.isCarriedOver(change) && this.isIn(change.after) && !this.isIn(change.before);
  }

  /** Whether a change only kept the item. This reads the list's patch, so a long list need not be rebuilt.
   * @param {Change} change */
  isCarriedOver({ before, after }) {
    const { table } = this.run;
    if (this.nth > 1 || !before || !after || table.kind(after) !== "list") return false;
    const [base, , parts] = table.parsed(after);
    return base === before && !parts.includes(this.part?.ref);
  }

  /** @param {number[]} indexes */
  async fetch(indexes) {
    if (!this.run.notLoaded(indexes).length) return;
    this.onFetch(indexes[0]);
    await this.loader.fetch(() => indexes);
  }

  /** @param {number} index */
  async snapshotAt(index) {
    await this.fetch([index]);
    return this.run.snapshots[index];
  }

  /** Finds the writer. If the value came with a subgraph's input, the search continues in the parent graph.
   * @param {Snapshot} from @returns {Promise<Found>} */
  async find(from = this.start) {
    const found = await this.inNamespace(from);
    const { task, source, parent, index, state } = found.snapshot;
    if (!task || task !== from.task || source !== "input") return found;
    const namespace = this.run.namespaces.get(parent ?? "") ?? [];
    const before = namespace[positionOf(namespace, index) - 1];
    if (before === undefined) return found;
    const outer = await this.snapshotAt(before);
    const ref = outer.state[this.field];
    return (this.part ? this.isIn(ref) : ref === state[this.field]) ? this.find(outer) : found;
  }

  /** @param {Snapshot} from @returns {Promise<Found>} */
  async inNamespace(from) {
    const namespace = this.run.namespaces.get(from.task ?? "") ?? [];
    for (let i = positionOf(namespace, from.index), batch = FIRST_BATCH; i >= 0; i--) {
      if (!this.run.snapshots[namespace[i]]) {
        await this.fetch(namespace.slice(Math.max(0, i + 1 - batch), i + 1));
        batch = Math.min(2 * batch, LARGEST_BATCH);
      }
      const snapshot = this.run.snapshots[namespace[i]];
      const change = snapshot.changes?.find((other) => this.wrote(other));
      const found = change && (await this.inside(snapshot, change));
      if (found) return found;
    }
    return { snapshot: this.run.snapshots[namespace[0]] };
  }

  /** Finds the subgraph step that made this step's write, or else returns this step. Null if subgraphs only passed
   * the value back.
   * @param {Snapshot} snapshot @param {Change} change @returns {Promise<Found | null>} */
  async inside(snapshot, change) {
    const writes = change.writes ?? [];
    let passedBack = 0;
    for (const write of writes.toReversed()) {
      const task = snapshot.tasks?.find(({ node, send }) => node === write.node && send === write.send);
      const answer = task && (await this.inCalls(this.run.subgraphCalls(snapshot, task, false), write.value));
      if (answer === "passed back") passedBack++;
      else if (answer) return answer;
      else if (!this.part || this.copiesIn(write.value)) break;
    }
    const isUntouched = writes.length > 0 && passedBack === writes.length && change.before === change.after;
    return isUntouched ? null : { snapshot, change };
  }

  /** @param {number[][]} calls @param {string} written @returns {Promise<Found | "passed back" | null>} */
  async inCalls(calls, written) {
    let isPassedBack = false;
    for (const call of calls.toReversed()) {
      const end = await this.snapshotAt(call[call.length - 1]);
      const ref = end.state[this.field];
      if (this.part ? this.copiesIn(ref) && this.copiesIn(written) : ref === written) {
        const found = await this.inNamespace(end);
        if (found.change && found.snapshot.source !== "input") return found;
        isPassedBack = true;
      }
      const updates = end.tasks?.flatMap(({ handoff }) => (handoff?.arrived && handoff.update) || []);
      const isHandedOff = updates?.some(
        ([name, value]) => name === this.field && (this.part ? this.copiesIn(value) : value === written),
      );
      if (isHandedOff) return { snapshot: end, change: { field: this.field } };
    }
    return isPassedBack ? "passed back" : null;
  }
}

// Showing the answer

/** Says who wrote a value, as the rest of a sentence that starts with the value's name.
 * @param {import("../core/run.js").RunData} run @param {Found} found @param {WriterSearch} search */
function describeWriter(run, { snapshot, change }, search) {
  const { edit, source, task, nodes = [] } = snapshot;
  if (edit?.origin === "unseen" || !change) return "was there already; who wrote it was not recorded";
  if (edit) return `was written by ${edit.origin === "person" ? "your edit" : "an update from the program"}`;
  const place = task ? subgraphPath(run.outline[snapshot.index]) : "";
  if (source === "input") return task ? `was passed to ${place} by its caller` : "came with the input";
  const writes = change.writes ?? [];
  const holding = search.part ? writes.filter((write) => search.copiesIn(write.value)) : [];
  const names = (holding.length ? holding : writes).flatMap(({ node, send }) => (node ? withSend(node, send) : []));
  const all = names.length ? names : nodes;
  const who = all.length > 4 ? `${counted(all.slice(0, 3))} and ${all.length - 3} more` : counted(all) || "a step";
  return `was ${change.before && !change.after ? "cleared" : "written"} by ${who}${place && ` in ${place}`}`;
}

/** The "Who wrote this?" link.
 * @param {string} name @param {() => void} ask */
export function writerLink(name, ask) {
  return link("Who wrote this?", ask, { "aria-label": `Who wrote this? ${name}` });
}

/** The line under the timeline that shows the answer. It closes when the cursor moves elsewhere. */
export class WriterLine {
  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.element = h("div", { class: "top writer", role: "status", hidden: true });
    /** @type {{run: import("../core/run.js").RunData, at: number} | null} where the question was asked, or its answer is */
    this.asked = null;
  }

  /** @param {string} name @param {string} field @param {Part} [part] */
  async ask(name, field, part) {
    const { player } = this;
    const { run, snapshot: start } = player;
    player.hold();
    const asked = (this.asked = { run, at: start.index });
    const search = new WriterSearch(player.loader, start, field, part, (index) => {
      if (this.asked !== asked) throw new Error("No longer wanted");
      this.show(`Looking for who wrote ${name}, back at snapshot ${index}…`);
    });
    try {
      const found = await search.find();
      if (this.asked !== asked) return;
      this.showAnswer(`${name} ${describeWriter(run, found, search)},`, found.snapshot.index);
      if (part) player.screen.messages.reveal(field, part.ref);
    } catch (error) {
      if (this.asked === asked) this.show(`Could not find who wrote ${name}. ${errorText(error)}`);
    }
  }

  /** Goes to the snapshot of the answer, and shows a link back.
   * @param {string} answer @param {number} to */
  showAnswer(answer, to) {
    const { player } = this;
    const from = player.state.at;
    this.asked = { run: player.run, at: to };
    player.go(to);
    const back = link(`Back to snapshot ${from}`, () => player.go(from));
    this.show(`${answer} at ${to === from ? "this snapshot" : `snapshot ${to}`}.`, to !== from && back);
    // The link that was pressed may be gone, and the focus with it.
    if (!player.element.contains(document.activeElement)) back.focus();
  }

  /** @param {string} text @param {import("../core/dom.js").Child} [more] */
  show(text, more) {
    this.element.hidden = false;
    fill(
      this.element,
      h("span", {}, text),
      more,
      link("Close", () => this.close()),
    );
  }

  close() {
    this.asked = null;
    this.element.hidden = true;
  }

  draw() {
    const { asked, player } = this;
    if (asked && (asked.run !== player.run || asked.at !== player.destination)) this.close();
  }
}
