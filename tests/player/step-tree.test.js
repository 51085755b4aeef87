import assert from "node:assert/strict";
import { test } from "node:test";
import { initialState } from "../../components/player/core/state.js";
import { costText, Span, StepTree } from "../../components/player/outline/step-tree.js";
import { linearOutline, runOf, WITH_SUBGRAPHS } from "./support.js";

const treeOf = (run, destination = 0, state = {}) =>
  new StepTree({ run, destination, state: { ...initialState(null), ...state } });
const shape = (item) => (item instanceof Span ? { [item.name]: item.items.map(shape) } : item);

/** Ten snapshots, of which all but the input and the second are quiet. The fourth has a note. */
function quietRun() {
  const run = runOf(linearOutline(10), { head: { notes: { 3: "Look here" } } });
  run.addAnalysis({ overview: { steps: run.outline.map((_, i) => ({ isQuiet: i > 1 })), cuts: [] } });
  return run;
}

test("a short run has no tree", () => {
  const tree = treeOf(runOf(WITH_SUBGRAPHS));
  assert.deepEqual([tree.isShown, tree.turns], [false, []]);
});

test("a long run is grouped into turns and subgraph calls", () => {
  const tree = treeOf(runOf([...WITH_SUBGRAPHS, ...linearOutline(10)]));
  assert.deepEqual(tree.turns.slice(0, 2).map(shape), [
    { "Turn 1": [{ "team[0]": [3] }, { critic: [4] }, 5] },
    { "Turn 2": [7] },
  ]);
  assert.deepEqual(
    tree.calls.map(({ from, first, last }) => [from, first, last]),
    [
      [0, 1, 3],
      [0, 2, 4],
    ],
  );
  assert.deepEqual(
    tree.spanAt(4).withParents.map(({ name }) => name),
    ["critic", "Turn 1"],
  );
  assert.equal(tree.spanAt(17).name, "Turn 3");
});

test("quiet steps are hidden, except the last and one with a note", () => {
  assert.deepEqual(treeOf(quietRun()).turns[0].items, [1, 3, 9]);
});

test("a quiet step shows under the cursor, as a search hit, or on request", () => {
  assert.deepEqual(treeOf(quietRun(), 5).turns[0].items, [1, 3, 5, 9]);
  assert.deepEqual(treeOf(quietRun(), 0, { marked: { hits: [7] } }).turns[0].items, [1, 3, 7, 9]);
  assert.equal(treeOf(quietRun(), 0, { showsQuietSteps: true }).turns[0].stepCount, 9);
});

test("a cost has a long and a brief form", () => {
  assert.equal(costText({ tokens: 12_300, ms: 14_000 }), "12k tokens · 14.0 s");
  assert.deepEqual(
    [costText({ tokens: 61 }, true), costText({ tokens: 12_300 }, true), costText(undefined)],
    ["61 tok", "12k", ""],
  );
});
