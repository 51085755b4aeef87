// One run as the player holds it, and the questions that several panels ask of it.
import { counted } from "./dom.js";
import { Table } from "./values.js";

/** @typedef {import("./types.js").Snapshot} Snapshot */
/** @typedef {import("./types.js").Payload} Payload */

export const SEVERITY_SIGNS = { error: "⊘", warning: "⚠", note: "ⓘ" };

export class Reel {
  /** @param {Payload} payload */
  constructor(payload) {
    this.table = new Table();
    /** @type {Snapshot[]} */
    this.snapshots = [];
    /** @type {Map<string, Snapshot[]>} by `task`; "" is the graph itself */
    this.lanes = new Map();
    /** @type {import("./types.js").Finding[]} */
    this.findings = [];
    /** @type {Record<string, import("./types.js").Diagram>} */
    this.diagrams = {};
    /** @type {import("./types.js").Outcomes | null} */
    this.outcomes = null;
    this.head = payload;
    this.extend(payload);
  }

  /** @param {Payload} payload */
  extend(payload) {
    this.table.add(payload.nodes);
    for (const snapshot of payload.snapshots.slice(this.snapshots.length - payload.since)) {
      this.snapshots.push(snapshot);
      const task = snapshot.task ?? "";
      if (!this.lanes.has(task)) this.lanes.set(task, []);
      this.lanes.get(task)?.push(snapshot);
    }
    this.head = { ...payload, nodes: {}, snapshots: [] };
  }

  get running() {
    return this.head.outcome.status === "running";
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
    return this.snapshots.length - 1;
  }

  /** Where the step that ended a failed run started. Subgraph snapshots may have come after it. */
  get failedAt() {
    const places = Object.entries(this.head.failures).filter(([at]) => this.isLastOfLane(this.snapshots[Number(at)]));
    return this.head.outcome.status === "failed" && places.length
      ? Math.max(...places.map(([at]) => Number(at)))
      : null;
  }

  /** @param {Snapshot} snapshot */
  isLastOfLane(snapshot) {
    return this.lanes.get(snapshot.task ?? "")?.at(-1) === snapshot;
  }

  /** @param {Snapshot} snapshot */
  invocation(snapshot) {
    return this.head.invocations[snapshot.invocation ?? 0];
  }

  /** @param {Snapshot} snapshot @returns {import("./types.js").GraphInfo} empty where the graph is not known */
  graph(snapshot) {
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
    const end = this.lanes.get(snapshot.task ?? "")?.at(-1) ?? snapshot;
    const chats = this.messageFields(end);
    const others = Object.keys(end.state).filter((name) => !chats.includes(name));
    return others.length >= 4 && chats.every((name) => this.table.items(end.state[name]).length <= others.length - 2);
  }

  /** The snapshots of the subgraph calls that a task made, by call.
   * @param {Snapshot} snapshot @param {import("./types.js").Task} task @param {boolean} pending the task follows the snapshot */
  callsOf(snapshot, task, pending) {
    if (this.lanes.size === 1) return [];
    const lane = this.lanes.get(snapshot.task ?? "") ?? [];
    const steps = lane.filter((other) => other.source !== "edit");
    const from = pending ? snapshot.index : (steps.findLast((other) => other.index < snapshot.index)?.index ?? -1);
    const to = pending ? (steps.find((other) => other.index > snapshot.index)?.index ?? Infinity) : snapshot.index;
    const calls = [];
    for (const inner of this.lanes.values()) {
      const [first] = inner;
      if (!first.task || first.parent !== snapshot.task || first.path?.[snapshot.path?.length ?? 0] !== task.node)
        continue;
      if ((first.sends?.[snapshot.path?.length ?? 0] ?? undefined) !== task.send) continue;
      const within = inner.filter((other) => other.index > from && other.index < to);
      if (within.length) calls.push(within);
    }
    return calls;
  }
}

/** A word or two for the timeline.
 * @param {Snapshot} snapshot */
export function labelOf(snapshot) {
  return snapshot.edit?.label ?? (counted(snapshot.nodes ?? []) || snapshot.source);
}

/** @param {Snapshot} snapshot */
export function storyOf(snapshot) {
  if (snapshot.edit) return `you ${snapshot.edit.summary}`;
  return snapshot.nodes?.length
    ? `${labelOf(snapshot)} ran`
    : snapshot.source === "input"
      ? "the input was applied"
      : "a step";
}

/** "analyse[2] › check"
 * @param {Snapshot} snapshot */
export function placeOf(snapshot) {
  return (snapshot.path ?? []).map((name, i) => withSend(name, snapshot.sends?.[i])).join(" › ");
}

/** @param {string} node @param {number | null | undefined} send */
export function withSend(node, send) {
  return send == null ? node : `${node}[${send}]`;
}
