// One run as the player holds it, and the questions that several panels ask of it.
import { counted } from "./dom.js";
import { Table } from "./values.js";

/** @typedef {import("./types.js").Snapshot} Snapshot */
/** @typedef {import("./types.js").Entry} Entry */
/** @typedef {import("./types.js").Payload} Payload */
/** @typedef {import("./types.js").Parts & import("./host.js").Checked &
 *   {outcomes: import("./types.js").Outcomes | null}} Later what takes the whole run to work out */

export const SEVERITY_SIGNS = { error: "⊘", warning: "⚠", note: "ⓘ" };

export class Reel {
  /** @param {Payload} payload */
  constructor(payload) {
    this.table = new Table();
    /** @type {Entry[]} of every snapshot; like ones share an entry */
    this.outline = [];
    /** @type {Snapshot[]} by index, with gaps where they have not been fetched */
    this.snapshots = [];
    /** @type {Snapshot[]} the same, in the order that they came */
    this.arrived = [];
    /** @type {Map<string, number[]>} indexes by `task`; "" is the graph itself */
    this.lanes = new Map();
    /** @type {Later} */
    this.later = { findings: [], undecided: [], outcomes: null, diagrams: {}, overview: null, memory: null };
    /** @type {Map<string, import("./types.js").ToolRun["answered"]>} by ref, the replies and results that no real call gave */
    this.answered = new Map();
    /** @type {import("./types.js").Head & import("./types.js").Records} */
    this.head = /** @type {any} */ ({}); // a first payload has all of it
    this.extend(payload);
  }

  /** @param {Payload} payload */
  extend(payload) {
    const { since, entries, order } = payload.outline;
    for (const kind of order.slice(this.outline.length - since)) {
      const task = entries[kind].task ?? "";
      if (!this.lanes.has(task)) this.lanes.set(task, []);
      this.lanes.get(task)?.push(this.outline.length);
      this.outline.push(entries[kind]);
    }
    this.head = { ...this.head, ...payload.head, ...payload.records };
    this.add(payload);
  }

  /** @param {import("./types.js").Batch} batch */
  add({ snapshots, nodes }) {
    this.table.add(nodes);
    for (const snapshot of snapshots) {
      if (this.snapshots[snapshot.index]) continue;
      this.snapshots[snapshot.index] = snapshot;
      this.arrived.push(snapshot);
      for (const { calls = [], tools = [] } of snapshot.tasks ?? []) {
        for (const { reply, answered } of calls) if (reply && answered) this.answered.set(reply, answered);
        for (const { result, answered } of tools) if (result && answered) this.answered.set(result, answered);
      }
    }
  }

  /** Says whether it is news.
   * @param {Partial<Later>} more */
  addLater(more) {
    const names = /** @type {(keyof Later)[]} */ (Object.keys(more));
    const isNews = names.some((name) => JSON.stringify(more[name]) !== JSON.stringify(this.later[name]));
    if (isNews) this.later = { ...this.later, ...more };
    return isNews;
  }

  get findings() {
    return this.later.findings;
  }

  /** What must be fetched before these can be drawn: themselves, and the end of their lane, which sets the layout.
   * @param {number[]} indexes */
  lacking(indexes) {
    const needed = indexes.filter((index) => this.outline[index]).flatMap((index) => [index, this.endOfLane(index)]);
    return [...new Set(needed)].filter((index) => !this.snapshots[index]);
  }

  /** @param {number} most */
  firstMissing(most) {
    const missing = [];
    for (let index = 0; index <= this.last && missing.length < most; index++)
      if (!this.snapshots[index]) missing.push(index);
    return missing;
  }

  get running() {
    return this.head.outcome.status === "running";
  }

  /** Texts that change when the run goes on, and when its branches do. */
  get progress() {
    const { stamp, liveText, outcome, notes, branches } = this.head;
    return { own: JSON.stringify([stamp, this.last, liveText, outcome, notes]), branches: JSON.stringify(branches) };
  }

  /** This run in the tree of branches, then each that it comes from, back to the original. */
  get ancestry() {
    const { branches, id } = this.head;
    const line = branches.filter((branch) => branch.id === id);
    for (const branch of branches.slice(0, branches.indexOf(line[0])).reverse())
      if (branch.depth < line[line.length - 1].depth) line.push(branch);
    return line;
  }

  get last() {
    return this.outline.length - 1;
  }

  /** Where the step that ended a failed run started. Subgraph snapshots may have come after it. */
  get failedAt() {
    const places = Object.entries(this.head.failures).filter(([at]) => this.endOfLane(Number(at)) === Number(at));
    return this.head.outcome.status === "failed" && places.length
      ? Math.max(...places.map(([at]) => Number(at)))
      : null;
  }

  /** @param {number} index */
  endOfLane(index) {
    return this.lanes.get(this.outline[index].task ?? "")?.at(-1) ?? index;
  }

  /** The subgraph calls that a snapshot is in, from the inside out.
   * @param {number} index @returns {string[]} */
  lanesAround(index) {
    const { task, parent } = this.outline[index] ?? {};
    if (!task) return [];
    return [task, ...this.lanesAround(this.lanes.get(parent ?? "")?.[0] ?? -1)];
  }

  /** The next snapshot of a lane, or else its last.
   * @param {string} task @param {number} index */
  nextInLane(task, index) {
    const lane = this.lanes.get(task) ?? [];
    return lane[positionOf(lane, index + 1)] ?? lane.at(-1);
  }

  /** @param {Snapshot} snapshot */
  invocation(snapshot) {
    return this.head.invocations[snapshot.invocation ?? 0];
  }

  /** @param {Snapshot} snapshot @returns {import("./types.js").GraphInfo} empty where the graph is not known */
  graph(snapshot) {
    if (snapshot.graph) return this.table.parsed(snapshot.graph).graph ?? {};
    let graph = this.head.graphs[this.invocation(snapshot).graph].root;
    for (const name of snapshot.path ?? []) graph = graph.nodes?.find((node) => node.name === name)?.subgraph ?? {};
    return graph;
  }

  /** @param {Snapshot} snapshot */
  messageFields(snapshot) {
    const declared = (this.graph(snapshot).fields ?? [])
      .filter((field) => field.kind === "messages")
      .map((field) => field.name);
    const { state } = snapshot;
    const holds = (/** @type {string} */ name) => this.table.type(state[name]) === "messages";
    const isEmpty = (/** @type {string} */ name) => !(name in state) || state[name] === "=[]";
    return [...new Set([...declared, ...Object.keys(state)])].filter(
      (name) => holds(name) || (isEmpty(name) && (declared.includes(name) || name === "messages")),
    );
  }

  /** Few messages and many other fields, judged at the end so that the layout holds still while scrubbing.
   * @param {Snapshot} snapshot */
  isMostlyFields(snapshot) {
    const end = this.snapshots[this.endOfLane(snapshot.index)] ?? snapshot;
    const chats = this.messageFields(end);
    const others = Object.keys(end.state).filter((name) => !chats.includes(name));
    return others.length >= 4 && chats.every((name) => this.table.items(end.state[name]).length <= others.length - 2);
  }

  /** The indexes of the subgraph calls that a task made, by call.
   * @param {Snapshot} snapshot @param {import("./types.js").Task} task @param {boolean} pending the task follows the snapshot */
  callsOf(snapshot, task, pending) {
    if (this.lanes.size === 1) return [];
    const lane = this.lanes.get(snapshot.task ?? "") ?? [];
    const stepBeside = (/** @type {number} */ direction) => {
      let position = positionOf(lane, snapshot.index) + direction;
      while (this.outline[lane[position]]?.source === "edit") position += direction;
      return lane[position] ?? direction * Infinity;
    };
    const [from, to] = pending ? [snapshot.index, stepBeside(1)] : [stepBeside(-1), snapshot.index];
    const calls = [];
    for (const inner of this.lanes.values()) {
      const first = this.outline[inner[0]];
      if (!first.task || first.parent !== snapshot.task || first.path?.[snapshot.path?.length ?? 0] !== task.node)
        continue;
      if ((first.sends?.[snapshot.path?.length ?? 0] ?? undefined) !== task.send) continue;
      const within = inner.slice(positionOf(inner, from + 1), positionOf(inner, to));
      if (within.length) calls.push(within);
    }
    return calls;
  }
}

/** Where an index is in a rising list, or would be.
 * @param {number[]} indexes @param {number} index */
export function positionOf(indexes, index) {
  let [low, high] = [0, indexes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (indexes[middle] < index) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A word or two for the timeline.
 * @param {Entry} snapshot */
export function labelOf(snapshot) {
  return snapshot.edit?.label ?? (counted(snapshot.nodes ?? []) || snapshot.source);
}

/** @param {Entry} snapshot */
export function storyOf(snapshot) {
  if (snapshot.edit) return snapshot.edit.origin === "person" ? `you ${snapshot.edit.summary}` : snapshot.edit.summary;
  return snapshot.nodes?.length
    ? `${labelOf(snapshot)} ran`
    : snapshot.source === "input"
      ? "the input was applied"
      : "a step";
}

/** "analyse[2] › check". A subagent goes by its own name.
 * @param {Entry} entry */
export function placeOf({ path = [], names, sends }) {
  return path.map((node, i) => names?.[i] || withSend(node, sends?.[i])).join(" › ");
}

/** @param {string} node @param {number | null | undefined} send */
export function withSend(node, send) {
  return send == null ? node : `${node}[${send}]`;
}
