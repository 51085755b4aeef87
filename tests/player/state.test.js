import assert from "node:assert/strict";
import { test } from "node:test";
import { initialState, reduce } from "../../components/player/core/state.js";

/** The state after some actions. Each state is frozen, so an action that changed it would throw. */
const after = (...actions) =>
  actions.reduce((state, action) => reduce(Object.freeze(state), action), initialState(null));
const moved = (at, more) => ({ type: "moved", at, namespaces: [], isAtEnd: false, ...more });
const grew = (at) => ({ type: "runGrew", at, namespaces: [] });
const opened = (more) => ({ type: "runOpened", at: 0, namespaces: [], isFollowing: false, notice: "", ...more });

test("the cursor follows a growing run only while it is at the end", () => {
  assert.equal(after(moved(3, { isAtEnd: true }), grew(9)).at, 9);
  assert.equal(after(moved(2), grew(9)).at, 2);
  assert.equal(after(moved(3, { isAtEnd: true }), { type: "cursorHeld" }, grew(9)).at, 3);
  assert.equal(after(moved(2), { type: "endFollowed" }, grew(9)).at, 9);
});

test("the cursor stays where it is while a snapshot loads", () => {
  const waiting = after(moved(2), { type: "snapshotAwaited", at: 500 });
  assert.deepEqual([waiting.at, waiting.awaited], [2, 500]);
  const loaded = reduce(waiting, moved(500));
  assert.deepEqual([loaded.at, loaded.awaited], [500, null]);
});

test("a move clears a notice about loading, but no other notice", () => {
  assert.equal(after({ type: "snapshotNotLoaded", notice: "Failed" }, moved(1)).notice, "");
  assert.equal(after({ type: "noticeShown", notice: "Rejected" }, moved(1)).notice, "Rejected");
});

test("a move into a subgraph opens it, and a move within it changes nothing", () => {
  const inside = after(moved(1, { namespaces: ["inner", "outer"] }));
  assert.deepEqual(inside.open, new Set(["inner", "outer"]));
  assert.equal(reduce(inside, moved(2, { namespaces: ["outer"] })).open, inside.open);
  assert.equal(after({ type: "subgraphsOpened", open: "all" }, moved(1, { namespaces: ["inner"] })).open, "all");
});

test("opening another run closes the subgraphs and clears the marks", () => {
  const actions = [moved(1, { namespaces: ["inner"] }), { type: "marked", marked: { hits: [1] } }];
  const other = after(...actions, opened({ isSameRun: false }));
  assert.deepEqual([other.open, other.marked], [new Set(), null]);
  assert.deepEqual(after(...actions, opened({ isSameRun: true })).open, new Set(["inner"]));
});

test("a new player keeps the user's choices, but not the cursor", () => {
  const earlier = after(
    moved(4),
    { type: "tabChosen", tab: "Store" },
    { type: "messageViewChosen", view: "raw" },
    { type: "reuseChosen", run: "a", stamp: "1", replay: "all" },
    { type: "reuseChosen", run: "b", stamp: "2", replay: null },
    { type: "liveToolsChosen", graph: "agent", tools: ["search"] },
  );
  assert.deepEqual(initialState(earlier), {
    ...initialState(null),
    tab: "Store",
    messageView: "raw",
    reuse: { a: { stamp: "1", replay: "all" }, b: { stamp: "2", replay: null } },
    liveTools: { agent: ["search"] },
  });
});
