import assert from "node:assert/strict";
import { test } from "node:test";
import { align, lineDiff, wordChanges } from "../../components/player/values/diff.js";
import { seededRandom } from "./support.js";

/** The length of the longest common subsequence, by the textbook table. */
function commonLength(a, b) {
  let row = Array(b.length + 1).fill(0);
  for (const item of a) {
    const next = [0];
    b.forEach((other, j) => next.push(item === other ? row[j] + 1 : Math.max(row[j + 1], next[j])));
    row = next;
  }
  return row.at(-1);
}

const side = (groups, name) => groups.map((group) => group[name] ?? group).join("");

test("an alignment keeps as many items as possible, and only equal ones", () => {
  const random = seededRandom();
  const items = () => Array.from({ length: random(12) }, () => "abcd"[random(4)]);
  for (let round = 0; round < 2000; round++) {
    const [a, b] = [items(), items()];
    const marks = align(a, b);
    const kept = (list, otherMark) => {
      const own = marks.filter((mark) => mark !== otherMark);
      assert.equal(own.length, list.length);
      return list.filter((_, i) => own[i] === "");
    };
    assert.deepEqual(kept(a, "added"), kept(b, "removed"));
    assert.equal(kept(a, "added").length, commonLength(a, b));
  }
});

test("an alignment gives up beyond its limit of edits", () => {
  assert.deepEqual(align(["a"], ["b"], 2), ["removed", "added"]);
  assert.equal(align(["a"], ["b"], 1), null);
});

test("lines are grouped, with removals before additions", () => {
  assert.deepEqual(lineDiff("a\nb\nc\nd\ne", "a\nx\ny\nc\ne"), {
    isExact: true,
    groups: [
      { mark: "", lines: ["a"] },
      { mark: "removed", lines: ["b"] },
      { mark: "added", lines: ["x", "y"] },
      { mark: "", lines: ["c"] },
      { mark: "removed", lines: ["d"] },
      { mark: "", lines: ["e"] },
    ],
  });
});

test("both texts can be read back from their line groups", () => {
  const random = seededRandom();
  const lines = () => Array.from({ length: random(9) }, () => "abc"[random(3)]);
  for (let round = 0; round < 300; round++) {
    const [before, after] = [lines(), lines()];
    const { groups } = lineDiff(before.join("\n"), after.join("\n"));
    const without = (mark) => groups.flatMap((group) => (group.mark === mark ? [] : group.lines));
    assert.deepEqual([without("added"), without("removed")], [before, after]);
  }
});

test("an empty text has no lines", () => {
  assert.deepEqual(lineDiff("", "a").groups, [{ mark: "added", lines: ["a"] }]);
  assert.deepEqual(lineDiff("", "").groups, []);
});

test("too many changed lines count as one replacement", () => {
  const text = (prefix) => ["first", ...Array.from({ length: 800 }, (_, i) => prefix + i), "last"].join("\n");
  const { groups, isExact } = lineDiff(text("old"), text("new"));
  assert.equal(isExact, false);
  assert.deepEqual(
    groups.map(({ mark, lines }) => [mark, lines.length]),
    [
      ["", 1],
      ["removed", 800],
      ["added", 800],
      ["", 1],
    ],
  );
});

test("a replaced phrase is one change", () => {
  assert.deepEqual(wordChanges("the quick brown fox", "the slow red fox"), [
    "the ",
    { gone: "quick brown", came: "slow red" },
    " fox",
  ]);
});

test("Chinese is compared character by character", () => {
  assert.deepEqual(wordChanges("你好小明", "你好小红"), ["你好小", { gone: "明", came: "红" }]);
});

test("a long text is compared by sentences, and then by the words in each", () => {
  const text = (word) => Array.from({ length: 300 }, (_, i) => `Sentence ${i} is ${word}.`).join(" ");
  const groups = wordChanges(text("old"), text("new"));
  assert.deepEqual(
    groups.filter((group) => group.gone),
    Array(300).fill({ gone: "old", came: "new" }),
  );
  assert.deepEqual([side(groups, "gone"), side(groups, "came")], [text("old"), text("new")]);
});

test("very long texts are not compared", () => {
  assert.equal(wordChanges("a".repeat(150_000), "b".repeat(150_000)), null);
});
