// Shows what each node did in a step: its attempts, input, subgraph calls, model calls, store access and routing.
import { capped, clipped, code, fold, h, link } from "../core/dom.js";
import { counted, duration, plural } from "../core/format.js";
import { withSend } from "../core/run.js";
import { valueOf } from "../values/tree.js";
import { callRows, codeLine, printedRows } from "./calls.js";
import { row, written } from "./changes.js";

/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {import("../types.js").Task} Task */
/** @typedef {import("../values/table.js").Table} Table */

/** The type of the error that a call with no recorded answer raises. */
export const MISS = "ReplayMiss";

/** The fields that the state had before a snapshot. They are worked out from its changes, so the previous snapshot
 * need not be loaded.
 * @param {import("../types.js").Snapshot} snapshot */
function fieldsBefore({ state, changes = [] }) {
  const names = new Set(Object.keys(state));
  for (const { field, before } of changes) {
    if (before) names.add(field);
    else names.delete(field);
  }
  return [...names];
}

/** @param {Table} table @param {string[]} before the state's fields as the task began @param {Task} task */
function inputRow(table, before, task) {
  if (!task.input || (task.called && table.brief(task.input) === "{}")) return null;
  if (task.send !== undefined || task.called || table.kind(task.input) !== "dict")
    return row(task.send === undefined ? "got" : "Send", valueOf(table, task.input));
  const got = table.entries(task.input);
  const extra = got.filter(([name]) => !before.includes(name));
  const hidden = before.filter((name) => !got.some(([other]) => other === name));
  return [
    hidden.length > 0 ? row("got only", h("code", {}, got.map(([name]) => name).join(", ") || "{}")) : [],
    extra.length > 0
      ? row(
          "also got",
          h("code", {}, extra.map(([name, ref]) => `${name}=${table.brief(ref, 30)}`).join(", ")),
          h("div", "muted", "defaults, not in the state"),
        )
      : [],
  ];
}

/** @param {Table} table @param {import("../types.js").Handoff} handoff */
function handoffRows(table, { update = [], goto = [], arrived }) {
  const places = goto.map((ref) => (table.type(ref) === "Send" ? `Send(${table.view(ref, 2).node})` : table.view(ref)));
  return [
    row("handoff", h("code", {}, `Command(graph=PARENT${places.length ? `, goto=${counted(places)}` : ""})`)),
    ...update.map(([name, ref]) => row("for parent", h("code", {}, `${name} ← `), ...written(table, ref))),
    [!arrived && h("div", "flag wide", "⚠ It did not arrive: only one handoff per step reaches the parent graph.")],
  ];
}

/** @param {import("../types.js").OutlineEntry} entry of a subgraph */
function nameOf({ names }) {
  return names?.at(-1) && h("b", {}, `${names.at(-1)} `);
}

/** The box for one task under "What ran".
 * @param {Player} player @param {import("../types.js").Snapshot} snapshot @param {Task} task @param {boolean} pending it belongs to the next, unfinished step */
export function taskBox(player, snapshot, task, pending) {
  const { run } = player;
  const { table } = run;
  const info = task.called ? undefined : run.graph(snapshot).nodes?.find(({ name }) => name === task.node);
  const attempts = task.attempts ?? [];
  const before = pending ? Object.keys(snapshot.state) : fieldsBefore(snapshot);
  const tags = [
    task.cached && "cache hit: did not run",
    task.reused && "finished earlier: reused",
    attempts.length > 1 && `${attempts.length} attempts`,
    !task.reused &&
      task.ran_before &&
      attempts.length &&
      `ran again: ${task.ran_before + attempts.length} times in all`,
  ];
  return h(
    "div",
    { class: "box equation", "data-task": task.node },
    h(
      "div",
      "top wide",
      h("span", "name", task.called ? `@task ${task.node}` : withSend(task.node, task.send)),
      codeLine(info?.code),
      tags.map((tag) => Boolean(tag) && h("span", "tag", tag)),
      h("span", "gap"),
      attempts.length > 0 &&
        !task.reused &&
        h("span", "muted", duration(attempts.reduce((sum, attempt) => sum + (attempt.ms ?? 0), 0))),
    ),
    ...(attempts.length > 1
      ? attempts.map((attempt, i) =>
          row(`try ${i + 1}`, attempt.error ? h("span", "error", clipped(attempt.error, 200)) : "worked"),
        )
      : []),
    inputRow(table, before, task),
    ...run.subgraphCalls(snapshot, task, pending).map((inner) =>
      row(
        "subgraph",
        nameOf(run.outline[inner[0]]),
        link(`Open its ${plural(inner.length, "snapshot")}`, () => player.go(inner[0])),
      ),
    ),
    ...(task.writes ?? []).map(([name, ref]) => row("wrote", h("code", {}, `${name} ← `), ...written(table, ref))),
    task.writes && !pending && h("div", "flag wide", "⚠ Not applied: another task's handoff ended this step."),
    task.handoff && handoffRows(table, task.handoff),
    task.missed_a_graph &&
      h(
        "div",
        "flag wide",
        "⚠ Another graph ran during this node and was not recorded. If this node called it, pass it the node's config.",
      ),
    task.result && row("returned", valueOf(table, task.result)),
    task.goto && row("goto", h("code", {}, `Command(goto=${counted(task.goto)})`)),
    ...Object.entries(task.dropped ?? {}).map(([name, ref]) =>
      row("dropped", h("code", {}, `${name}=${table.brief(ref, 40)}`)),
    ),
    task.mutated && row("in place", `changed ${Object.keys(task.mutated).join(", ")}`),
    ...capped(task.store ?? [], (access) =>
      row(
        `store.${access.op}`,
        h("code", {}, [access.namespace, access.key].filter(Boolean).join(" · ")),
        access.value ? valueOf(table, access.value) : access.op === "get" && h("div", "muted", "nothing there"),
      ),
    ),
    ...(task.interrupts ?? []).map((item) => row("interrupt", valueOf(table, item.value))),
    task.error && task.error.type !== MISS && row("raised", h("span", "error", task.error.type)),
    ...printedRows(table, task),
    ...callRows(player, snapshot.index, task, info),
  );
}

/** The box for an error or a stop, with its advice and traceback.
 * @param {import("../types.js").Failure} failure @param {import("../core/dom.js").Child} [more] */
export function failureBox(failure, more) {
  const stopped = !failure.traceback;
  return h(
    "div",
    { class: `box finding ${stopped ? "warning" : "error"}`, "data-failure": failure.type },
    h("b", {}, stopped ? "Stopped" : `${failure.type}${failure.node ? ` in ${failure.node}` : ""}`),
    h("div", "text", clipped(failure.message, 500)),
    failure.type !== MISS && h("div", "text", failure.advice), // a miss's advice is for the command line
    more,
    failure.traceback && fold("Traceback", () => code(failure.traceback ?? ""), `traceback ${failure.message}`),
  );
}
