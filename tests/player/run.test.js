import assert from "node:assert/strict";
import { test } from "node:test";
import { describeSnapshot, positionOf, subgraphPath } from "../../components/player/core/run.js";
import { linearOutline, payloadOf, runOf, WITH_SUBGRAPHS } from "./support.js";

test("snapshots are sorted into namespaces", () => {
  const run = runOf(WITH_SUBGRAPHS);
  assert.deepEqual(Object.fromEntries(run.namespaces), { "": [0, 5, 6, 7], a: [1, 3], b: [2, 4] });
  assert.deepEqual([run.namespacesAround(3), run.namespacesAround(5)], [["a"], []]);
  assert.deepEqual([run.nextInNamespace("", 3), run.nextInNamespace("a", 6)], [5, 3]);
});

test("a task finds the subgraph call of its own Send", () => {
  assert.deepEqual(runOf(WITH_SUBGRAPHS).subgraphCalls({ index: 5 }, { node: "team", send: 1 }, false), [[2, 4]]);
});

test("drawing a snapshot needs the last one of its namespace too", () => {
  const run = runOf(WITH_SUBGRAPHS, { snapshots: [{ index: 7 }] });
  assert.deepEqual(run.notLoaded([1, 5, 7, 99]), [1, 3, 5]);
});

test("an update that overlaps the outline adds only what is new", () => {
  const run = runOf(linearOutline(3));
  const entries = [{ source: "step" }, { source: "edit" }];
  run.extend({ ...payloadOf([]), outline: { since: 2, entries, order: [0, 1] } });
  assert.deepEqual(
    run.outline.map(({ source }) => source),
    ["input", "step", "step", "edit"],
  );
});

test("a branch's ancestry skips its siblings", () => {
  const branches = Object.entries({ main: 0, first: 1, nephew: 2, second: 1, run: 2 }).map(([id, depth]) => ({
    id,
    depth,
  }));
  assert.deepEqual(
    runOf([], { head: { branches } }).ancestry.map(({ id }) => id),
    ["run", "second", "main"],
  );
});

test("a snapshot is described by its nodes and its subgraph", () => {
  assert.deepEqual(
    [0, 5].map((i) => describeSnapshot(WITH_SUBGRAPHS[i])),
    ["the input was applied", "team ×2 ran"],
  );
  assert.deepEqual(
    [3, 4].map((i) => subgraphPath(WITH_SUBGRAPHS[i])),
    ["team[0]", "critic"],
  );
});

test("an index that is not in a list has the position of the next one", () => {
  assert.deepEqual(
    [0, 2, 3, 9].map((index) => positionOf([2, 4, 6], index)),
    [0, 0, 1, 3],
  );
});

test("a node that shares its subgraph leads to the description at its first use", () => {
  const inner = { name: "inner" };
  const uses = (subgraph, path) => ({
    nodes: [
      { name: "a", subgraph },
      { name: "b", same_subgraph_as: path },
    ],
  });
  const root = uses(uses(inner, ["a", "a"]), ["a"]);
  const run = runOf([], { head: { graphs: { g: { root } }, invocations: [{ graph: "g" }] } });
  assert.equal(run.graph({ path: ["b", "b"] }), inner);
});
