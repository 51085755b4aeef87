import assert from "node:assert/strict";
import { test } from "node:test";
import { brief, isContainer, patched, Table } from "../../components/player/values/table.js";
import { inline, listNode, messageNode, seededRandom } from "./support.js";

test("a patch's ranges count code points, as Python does", () => {
  assert.equal(patched("a😀b😀c", [[[1, 3], "-", [4, 5]]]), "😀b-c");
});

test("patches that only change the end can cut into earlier ones", () => {
  assert.equal(
    patched("ab", [
      [[0, 2], "😀cd"],
      [[0, 5], "ef"],
      [[0, 3], "!"],
    ]),
    "ab😀!",
  );
});

test("every version of a patched text can be read, in any order", () => {
  const random = seededRandom();
  let characters = [..."start"];
  const expected = [characters.join("")];
  const nodes = { "#0": ["json", JSON.stringify(expected[0]), "", null] };
  for (let version = 1; version < 100; version++) {
    const at = random(2) ? characters.length : random(characters.length);
    const added = ["word ", "😀", "小红"][random(3)];
    // The patch is of the JSON text, which has a quote at each end.
    const rest = at === characters.length ? '"' : [at + 1, characters.length + 2];
    nodes[`#${version}`] = ["json", JSON.stringify(['"', 0, [[0, at + 1], added, rest]]), "", `#${version - 1}`];
    characters = [...characters.slice(0, at), ...added, ...characters.slice(at)];
    expected.push(characters.join(""));
  }
  const table = new Table(nodes);
  for (let read = 0; read < 300; read++) {
    const version = random(expected.length);
    assert.equal(table.view(`#${version}`), expected[version]);
  }
});

test("a list is rebuilt from ranges of an earlier list, which stays as it was", () => {
  const numbers = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9];
  const table = new Table({
    "#first": listNode(numbers.map(inline)),
    "#longer": ["list", JSON.stringify(["#first", 11, [[0, 10], "=10"]]), "", null],
    "#cut": ["list", JSON.stringify(["#longer", 4, ["=99", [8, 11]]]), "", null],
  });
  assert.deepEqual(table.view("#first"), numbers);
  assert.deepEqual(table.view("#cut"), [99, 8, 9, 10]);
  assert.deepEqual(table.view("#longer"), [...numbers, 10]);
  assert.deepEqual(table.view("#first"), numbers);
  assert.equal(table.length("#cut"), 4);
});

test("a dict pairs its keys with its values, and a view can be limited", () => {
  const table = new Table({
    "#keys": listNode(["name", "tags"].map(inline)),
    "#values": listNode([inline("Ada"), "=[]"]),
    "#dict": ["dict", '["#keys","#values"]', "", null],
  });
  assert.deepEqual(table.view("#dict"), { name: "Ada", tags: [] });
  assert.deepEqual(table.view("#dict", 1), { name: "Ada" });
});

test("a change that filled an empty field added all of its messages", () => {
  const table = new Table({ "#a": messageNode("a", "Hi"), "#list": listNode(["#a", "=1"], "messages") });
  assert.deepEqual(table.added({ adds_all: true, after: "#list" }), ["a"]);
  assert.deepEqual(table.message("=1"), { type: "not a message", id: null, content: "1" });
  assert.equal(table.brief("#list"), "2 messages");
});

test("a value's one-line form is cut to its width", () => {
  assert.equal(brief("a long sentence", 8), '"a long…');
  assert.equal(brief(undefined), "absent");
});

test("a placeholder is not a dict", () => {
  const placeholder = { $type: "Lock", repr: "<lock>" };
  assert.equal(isContainer(placeholder), false);
  assert.equal(brief(placeholder), "⟨Lock⟩ <lock>");
});
