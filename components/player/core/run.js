// Holds the part of a run that has been loaded, and answers the questions that several panels ask about it.
// A namespace is the sequence of snapshots of one subgraph call, or of the root graph.
import { Table } from "../values/table.js";
import { counted } from "./format.js";

/** @typedef {import("../types.js").Snapshot} Snapshot */
/** @typedef {import("../types.js").OutlineEntry} OutlineEntry */
/** @typedef {import("../types.js").Payload} Payload */

/** @typedef {import("../types.js").RunParts & import("./host.js").Checked &
 *   {outcomes: import("../types.js").Outcomes | null}} Analysis what the server works out from the whole run */

/** The symbol for each severity of a finding. */
export const SEVERITY_SIGNS = { error: "⊘", warning: "⚠", note: "ⓘ" };

/** One run in the browser: an outline entry for every snapshot, the snapshots fetched so far, and their values. */
export class RunData {
  /** @param {Payload} payload */
  constructor(payload) {
    this.table = new Table();
    /** @type {OutlineEntry[]} one for each snapshot; equal entries are shared */
    this.outline = [];
    /** @type {Snapshot[]} by index, with gaps where they have not been fetched */
    this.snapshots = [];
    /** @type {Snapshot[]} the same snapshots, in the order that they arrived */
    this.arrived = [];
    /** @type {Map<string, number[]>} the snapshot indexes of each namespace, by `task`; "" is the root graph */
    this.namespaces = new Map();
    /** @type {Analysis} */
    this.analysis = { findings: [], undecided: [], outcomes: null, diagrams: {}, overview: null, memory: null };
    /** @type {Map<string, import("../types.js").ToolRun["answered"]>} by ref, the answers that were replayed or typed */
    this.answered = new Map();
    /** @type {import("../types.js").Head & import("../types.js").Records} */
    this.head = /** @type {any} */ ({}); // the first payload fills it
    this.extend(payload);
  }

  /** Adds a payload's new outline entries, snapshots and values.
   * @param {Payload} payload */
  extend(payload) {
    const { since, entries, order } = payload.outline;
    for (const kind of order.slice(this.outline.length - since)) {
      const task = entries[kind].task ?? "";
      if (!this.namespaces.has(task)) this.namespaces.set(task, []);
      this.namespaces.get(task)?.push(this.outline.length);
      this.outline.push(entries[kind]);
    }
    this.head = { ...this.head, ...payload.head, ...payload.records };
    for (const ref of payload.heldBack ?? []) if (!this.table.nodes.has(ref)) this.table.heldBack.add(ref);
    this.add(payload);
  }

  /** @param {import("../types.js").Batch} batch */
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

  /** Adds results of the analysis, and returns whether any of them changed.
   * @param {Partial<Analysis>} more */
  addAnalysis(more) {
    const names = /** @type {(keyof Analysis)[]} */ (Object.keys(more));
    const hasChanged = names.some((name) => JSON.stringify(more[name]) !== JSON.stringify(this.analysis[name]));
    if (hasChanged) this.analysis = { ...this.analysis, ...more };
    return hasChanged;
  }

  get findings() {
    return this.analysis.findings;
  }

  /** The snapshots to fetch before these can be drawn: themselves, and the last one of each one's namespace, which
   * decides the layout.
   * @param {number[]} indexes */
  notLoaded(indexes) {
    const needed = indexes
      .filter((index) => this.outline[index])
      .flatMap((index) => [index, this.endOfNamespace(index)]);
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

  /** Two strings to compare: `own` changes when the run does, and `branches` when its tree of branches does. */
  get progress() {
    const { stamp, liveText, outcome, notes, branches } = this.head;
    return { own: JSON.stringify([stamp, this.last, liveText, outcome, notes]), branches: JSON.stringify(branches) };
  }

  /** This run's branch, then its parent, and so on back to the original run. */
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

  /** The snapshot at which a failed run's last step started, or null. Subgraph snapshots may come after it. */
  get failedAt() {
    const places = Object.entries(this.head.failures).filter(([at]) => this.endOfNamespace(Number(at)) === Number(at));
    return this.head.outcome.status === "failed" && places.length
      ? Math.max(...places.map(([at]) => Number(at)))
      : null;
  }

  /** @param {number} index */
  endOfNamespace(index) {
    return this.namespaces.get(this.outline[index].task ?? "")?.at(-1) ?? index;
  }

  /** The subgraph calls that a snapshot is in, from the inside out.
   * @param {number} index @returns {string[]} */
  namespacesAround(index) {
    const { task, parent } = this.outline[index] ?? {};
    if (!task) return [];
    return [task, ...this.namespacesAround(this.namespaces.get(parent ?? "")?.[0] ?? -1)];
  }

  /** The first snapshot of a namespace after `index`, or else its last.
   * @param {string} task @param {number} index */
  nextInNamespace(task, index) {
    const namespace = this.namespaces.get(task) ?? [];
    return namespace[positionOf(namespace, index + 1)] ?? namespace.at(-1);
  }

  /** @param {Snapshot} snapshot */
  invocation(snapshot) {
    return this.head.invocations[snapshot.invocation ?? 0];
  }

  /** @param {Snapshot} snapshot @returns {import("../types.js").GraphInfo} empty where the graph is not known */
  graph(snapshot) {
    if (snapshot.graph) return this.table.parsed(snapshot.graph).graph ?? {};
    const root = this.head.graphs[this.invocation(snapshot).graph].root;
    /** @param {string[]} path @param {boolean} followsLinks @returns {import("../types.js").GraphInfo} */
    const inside = (path, followsLinks) =>
      path.reduce((graph, name) => {
        const node = graph.nodes?.find((node) => node.name === name);
        return followsLinks && node?.same_subgraph_as ? inside(node.same_subgraph_as, false) : (node?.subgraph ?? {});
      }, root);
    return inside(snapshot.path ?? [], true);
  }

  /** The names of the fields that hold messages at a snapshot.
   * @param {Snapshot} snapshot */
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

  /** Whether the state has few messages and many other fields. It is judged at the last snapshot, so that the layout
   * does not change while scrubbing.
   * @param {Snapshot} snapshot */
  isMostlyFields(snapshot) {
    const end = this.snapshots[this.endOfNamespace(snapshot.index)] ?? snapshot;
    const chats = this.messageFields(end);
    const others = Object.keys(end.state).filter((name) => !chats.includes(name));
    return others.length >= 4 && chats.every((name) => this.table.items(end.state[name]).length <= others.length - 2);
  }

  /** The snapshot indexes of each subgraph call that a task made.
   * @param {Snapshot} snapshot @param {import("../types.js").Task} task @param {boolean} pending the task follows the snapshot */
  subgraphCalls(snapshot, task, pending) {
    if (this.namespaces.size === 1) return [];
    const namespace = this.namespaces.get(snapshot.task ?? "") ?? [];
    const stepBeside = (/** @type {number} */ direction) => {
      let position = positionOf(namespace, snapshot.index) + direction;
      while (this.outline[namespace[position]]?.source === "edit") position += direction;
      return namespace[position] ?? direction * Infinity;
    };
    const [from, to] = pending ? [snapshot.index, stepBeside(1)] : [stepBeside(-1), snapshot.index];
    const calls = [];
    for (const inner of this.namespaces.values()) {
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

/** The position at which an index is, or would be inserted, in a sorted list.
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

/** A snapshot's short label on the timeline.
 * @param {OutlineEntry} snapshot */
export function labelOf(snapshot) {
  return snapshot.edit?.label ?? (counted(snapshot.nodes ?? []) || snapshot.source);
}

/** Says what produced a snapshot, such as "model ran".
 * @param {OutlineEntry} snapshot */
export function describeSnapshot(snapshot) {
  if (snapshot.edit) return snapshot.edit.origin === "person" ? `you ${snapshot.edit.summary}` : snapshot.edit.summary;
  return snapshot.nodes?.length
    ? `${labelOf(snapshot)} ran`
    : snapshot.source === "input"
      ? "the input was applied"
      : "a step";
}

/** The path of the subgraph that a snapshot is in, such as "analyse[2] › check". A subagent is shown by its own
 * name.
 * @param {OutlineEntry} entry */
export function subgraphPath({ path = [], names, sends }) {
  return path.map((node, i) => names?.[i] || withSend(node, sends?.[i])).join(" › ");
}

/** A node's name, with the number of its Send if it has one, such as "analyse[2]".
 * @param {string} node @param {number | null | undefined} send */
export function withSend(node, send) {
  return send == null ? node : `${node}[${send}]`;
}
