import assert from "node:assert/strict";
import { test } from "node:test";
import { drawnText, stepsOf } from "../../components/player/values/markdown.js";
import { Table } from "../../components/player/values/table.js";

const layout = (path, steps) => JSON.stringify([[path, steps]]);

test("reading a value makes the layout of each text in it known", () => {
  const text = "Say **hello** now";
  const steps = "P+4-2B+5.-2+4.";
  const table = new Table({
    "#m": ["message", JSON.stringify({ content: [{ text }] }), "", null, [layout(["content", 0, "text"], steps)]],
  });
  assert.equal(stepsOf(text), undefined);
  table.parsed("#m");
  assert.equal(stepsOf(text), steps);
  assert.equal(drawnText(text), "Say hello now");
});

test("a text with no layout is not markdown", () => {
  assert.equal(drawnText("2 * 3 * 4"), null);
});

test("a link's address is not a step, and text after the last step is kept", () => {
  const text = "[a](x-1) tail";
  new Table({ "#t": ["json", JSON.stringify(text), "", null, [layout([], "P-1A'x-1'+1.-6.")]] }).parsed("#t");
  assert.equal(drawnText(text), "a tail");
});

test("a patched text has a patched layout", () => {
  const first = layout([], "P-1I+3.-1.");
  const table = new Table({
    "#0": ["json", '"*one*"', "", null, [first]],
    "#1": ["json", JSON.stringify(['"', 0, [[0, 6], ' two"']]), "", "#0", [[0, first.length - 4], '+4."]]']],
  });
  assert.equal(stepsOf(table.view("#1")), "P-1I+3.-1+4.");
  assert.equal(drawnText("*one* two"), "one two");
});
