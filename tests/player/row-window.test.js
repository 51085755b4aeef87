import assert from "node:assert/strict";
import { test } from "node:test";
import { DrawnRows, RowWindow } from "../../components/player/core/row-window.js";

function surrounding(focus, count, room, heightOf = () => 1) {
  const rows = new RowWindow();
  rows.surround(focus, count, room, heightOf);
  return [rows.start, rows.end];
}

test("a window stays within the list", () => {
  const rows = new RowWindow();
  rows.moveTo(-3, 2, 10);
  assert.deepEqual(rows.indexes, [0, 1]);
  rows.moveTo(8, 14, 10);
  assert.deepEqual(rows.indexes, [8, 9]);
  rows.moveTo(8, 14, 5);
  assert.deepEqual(rows.indexes, []);
});

test("a window widens at either end", () => {
  const rows = new RowWindow();
  rows.moveTo(50, 60, 100);
  rows.widen(20, 0, 100);
  assert.deepEqual([rows.start, rows.end], [30, 60]);
  rows.widen(0, 60, 100);
  assert.deepEqual([rows.start, rows.end], [30, 100]);
});

test("a window around a row is filled with earlier rows first", () => {
  assert.deepEqual(surrounding(50, 100, 10), [43, 53]);
  assert.deepEqual(surrounding(99, 100, 10), [90, 100]);
  assert.deepEqual(surrounding(0, 100, 10), [0, 10]);
});

test("only the rows in the window are measured, however long the list", () => {
  const measured = [];
  assert.deepEqual(
    surrounding(500_000, 1_000_000, 20, (row) => (measured.push(row), 4)),
    [499_998, 500_003],
  );
  assert.equal(measured.length, 5);
});

test("a row keeps its element until its key, or what all rows share, changes", () => {
  const drawn = new DrawnRows();
  let count = 0;
  const draw = (rows, shared) =>
    drawn.elements(
      rows,
      [shared],
      (row) => row || null,
      () => ++count,
    );
  assert.deepEqual(draw(["a", "b", ""], 1), [1, 2, 3]);
  assert.deepEqual(draw(["b", "c", ""], 1), [2, 4, 5]);
  assert.deepEqual(draw(["a", "b"], 1), [6, 2]);
  assert.deepEqual(draw(["a", "b"], 2), [7, 8]);
});
