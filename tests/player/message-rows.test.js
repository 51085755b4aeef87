import assert from "node:assert/strict";
import { test } from "node:test";
import { foldRemovals, historyKind, rowsOf } from "../../components/player/messages/rows.js";
import { Table } from "../../components/player/values/table.js";
import { listNode, messageNode } from "./support.js";

/** A table with two histories. A message is named by its id, and a second letter makes it another version. */
function tableOf(before, after) {
  const messages = [...before, ...after].map((name) => [`#${name}`, messageNode(name[0], name)]);
  const history = (names) =>
    listNode(
      names.map((name) => `#${name}`),
      "messages",
    );
  return new Table({ ...Object.fromEntries(messages), "#before": history(before), "#after": history(after) });
}

const rowsBetween = (before, after, replaced) =>
  rowsOf(tableOf(before, after), "#after", { before: "#before", replaced });
const marks = (rows) => rows.map(({ ref, mark }) => [ref.slice(1), mark].filter(Boolean).join(" "));

test("a removed message is listed where it was", () => {
  assert.deepEqual(marks(rowsBetween(["a", "b", "c"], ["a", "c", "d"])), ["a", "b removed", "c", "d added"]);
});

test("a replaced message comes with its old version", () => {
  const rows = rowsBetween(["a", "b", "c"], ["a", "b2", "c"], ["b"]);
  assert.deepEqual(marks(rows), ["a", "b2 replaced", "c"]);
  assert.equal(rows[1].before.content, "b");
});

test("many removed messages fold into one row, which opens", () => {
  const rows = rowsBetween([..."abcdef"], ["s", "f"]);
  assert.deepEqual(
    foldRemovals(rows, () => false).map((row) => row.cut?.length ?? row.ref),
    [5, "#s", "#f"],
  );
  assert.equal(foldRemovals(rows, () => true).filter((row) => row.isInCut).length, 5);
  const few = rowsBetween([..."abcde"], ["e"]);
  assert.deepEqual(
    foldRemovals(few, () => false),
    few,
  );
});

test("a history is long if it has many messages, or one long one", () => {
  assert.equal(historyKind(tableOf([], ["a", "b"]), ["#after"]), "plain");
  assert.equal(historyKind(tableOf([], [..."abcdefghijklmnopq"]), ["#after"]), "long");
  assert.equal(historyKind(tableOf([], ["a".repeat(701)]), ["#after"]), "long");
});
