import assert from "node:assert/strict";
import { test } from "node:test";
import { isSameJson, rawText, readRaw, Verbatim } from "../../components/player/editor/forms.js";

test("half-typed JSON goes into the raw text exactly as it was typed", () => {
  const text = rawText({ args: new Verbatim('{"price": "$&'), name: "buy" });
  assert.equal(text, '{\n  "args": {"price": "$&,\n  "name": "buy"\n}');
  assert.equal(readRaw(text), undefined);
});

test("JSON is the same whatever its whitespace and order of keys", () => {
  assert.ok(isSameJson('{"a": 1, "b": {"c": 2, "d": 3}}', '{"b":{"d":3,"c":2},"a":1}'));
  assert.ok(!isSameJson("[1, 2]", "[2, 1]"));
  assert.ok(!isSameJson("{one", "{other"));
});
