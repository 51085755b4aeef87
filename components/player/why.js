// The right-hand column: what went wrong, why each field changed, what ran, and the same in Python.
import { answerCounts } from "./calls.js";
import { equation } from "./changes.js";
import { capped, code, counted, fold, h, link } from "./dom.js";
import { valueOf } from "./tree.js";
import { findingBox } from "./findings.js";
import { outcomeBox } from "./outcome.js";
import { failureBox, MISS, taskBox } from "./tasks.js";

/** @typedef {import("./player.js").Player} Player */
/** @typedef {import("./types.js").Snapshot} Snapshot */

/** @param {string} text @param {import("./types.js").Task[]} tasks those that it stands over */
const title = (text, tasks = []) => h("div", "heading", h("span", "title", text), answerCounts(tasks));

/** @param {Player} player @param {Snapshot} snapshot */
function unfinished(player, snapshot) {
  const { head, last, failedAt } = player.reel;
  const tasks = head.pending[snapshot.index] ?? [];
  const failure = head.failures[snapshot.index] ?? (snapshot.index === last ? head.outcome.error : undefined);
  if (!tasks.length && !failure) return [];
  const elsewhere = failedAt !== null && failedAt !== snapshot.index && !head.failures[snapshot.index];
  const paused = tasks.some((task) => task.interrupts);
  const isPast = player.reel.endOfLane(snapshot.index) !== snapshot.index;
  // Where one can go on, the footer shows how the call differs.
  const brief = failure?.type === MISS && player.canEdit && { ...failure, message: "A call had no recorded answer." };
  return [
    title(
      `The next step ${isPast ? "at first " : ""}${paused && !failure ? "paused" : failure?.traceback ? "failed" : "did not finish"}`,
      tasks,
    ),
    failure &&
      failureBox(
        brief || failure,
        elsewhere && link(`Go to snapshot ${failedAt}, where that step began`, () => player.go(failedAt)),
      ),
    ...capped(tasks, (task) => taskBox(player, snapshot, task, true), 4),
  ];
}

/** @param {Player} player @param {Snapshot} snapshot @returns {import("./dom.js").Child[]} */
export function whyColumn(player, snapshot) {
  const { reel } = player;
  const { table, head } = reel;
  const invocation = reel.invocation(snapshot);
  const python = snapshot.edit?.python ?? (invocation.first === snapshot.index ? invocation.python : "");
  const handsOff = snapshot.tasks?.some((task) => task.handoff);
  const findings = reel.findings.filter((finding) => finding.at === snapshot.index);
  const boxes = (/** @type {boolean} */ notes) =>
    findings.filter((finding) => (finding.severity === "note") === notes).map((finding) => findingBox(player, finding));
  const departures = [...(head.departures[snapshot.index] ?? []), ...(snapshot.departures ?? [])];
  const output =
    snapshot.index === reel.last && !snapshot.edit && head.outcome.status === "done" && head.outcome.output;
  const keys =
    output && table.kind(output) === "dict"
      ? table
          .entries(output)
          .map(([key]) => key)
          .join(", ")
      : null;
  return [
    snapshot.index === reel.last && !reel.running && reel.later.outcomes && outcomeBox(player, reel.later.outcomes),
    ...boxes(false),
    ...unfinished(player, snapshot),
    title("Why it changed"),
    snapshot.edit?.origin === "unseen" &&
      h("div", "box finding note", "The call found this state in its checkpointer. Who wrote it was not recorded."),
    ...(snapshot.changes?.map((change) => equation(table, snapshot, change, reel.graph(snapshot))) ?? [
      h(
        "p",
        "muted",
        handsOff ? "A handoff ended this subgraph, so its own state stays as it was." : "No field was written.",
      ),
    ]),
    snapshot.edit?.routing && h("div", "box finding note", snapshot.edit.routing),
    ...(snapshot.tasks
      ? [
          title("What ran", snapshot.tasks),
          ...capped(snapshot.tasks, (task) => taskBox(player, snapshot, task, false), 4),
        ]
      : []),
    ...(output
      ? [
          title("The run's output"),
          h(
            "div",
            { class: "box", "data-output": true },
            keys
              ? fold(["A dict with ", h("code", {}, keys)], () => valueOf(table, output, undefined, true))
              : valueOf(table, output, "output", true),
          ),
        ]
      : []),
    ...boxes(true),
    departures.length > 0 && title("Going on from here"),
    ...departures.map((text) => h("div", "box finding note", text)),
    ...(python ? [title("The same in Python"), code(python)] : []),
    h(
      "p",
      "muted",
      snapshot.next
        ? `Next: ${counted(snapshot.next)}`
        : snapshot.task
          ? "Next: the graph around this one."
          : invocation.kind === "open"
            ? "Nothing is next."
            : "The graph has reached its end.",
    ),
  ];
}
