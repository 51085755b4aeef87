// Builds the payloads and values that the server would send, for the player's unit tests.
import { RunData } from "../../components/player/core/run.js";

/** A repeatable source of random integers: each call gives one from 0 up to, but not including, `limit`. */
export function seededRandom(seed = 1) {
  return (limit) => (seed = (seed * 48271) % 2147483647) % limit;
}

/** The ref of a value that is small enough to hold its own JSON. */
export const inline = (value) => `=${JSON.stringify(value)}`;

export const listNode = (items, type = "") => ["list", JSON.stringify([null, items.length, items]), type, null];

export const messageNode = (id, content) => ["message", JSON.stringify({ type: "ai", id, content }), "", null];

/** Outline entries for an input and the steps after it, `length` in all. */
export function linearOutline(length) {
  return Array.from({ length }, (_, i) => (i ? { source: "step", nodes: ["model"] } : { source: "input" }));
}

/** The first payload of a run with these outline entries. */
export function payloadOf(entries, { snapshots = [], nodes = {}, head = {}, ...rest } = {}) {
  return {
    head: { id: "run", stamp: "1", outcome: { status: "done" }, notes: {}, branches: [], ...head },
    records: { waiting: {}, failures: {}, pending: {} },
    outline: { since: 0, entries, order: entries.map((_, i) => i) },
    snapshots,
    nodes,
    ...rest,
  };
}

export const runOf = (entries, options) => new RunData(payloadOf(entries, options));

/** Two turns. In the first, the node "team" calls a subgraph twice in parallel. */
export const WITH_SUBGRAPHS = [
  { source: "input" },
  { source: "input", task: "a", path: ["team"], sends: [0] },
  { source: "input", task: "b", path: ["team"], sends: [1], names: ["critic"] },
  { source: "step", task: "a", path: ["team"], sends: [0], nodes: ["work"] },
  { source: "step", task: "b", path: ["team"], sends: [1], names: ["critic"], nodes: ["work"] },
  { source: "step", nodes: ["team", "team"] },
  { source: "input" },
  { source: "step", nodes: ["model"] },
];
