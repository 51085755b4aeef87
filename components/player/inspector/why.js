// The right-hand column: what went wrong, why each field changed, what ran, and the same in Python.
import { capped, code, copy, fold, h, link } from "../core/dom.js";
import { counted, plural } from "../core/format.js";
import { diffLines, diffSide } from "../values/diff.js";
import { valueOf } from "../values/tree.js";
import { answerCounts, requestLink } from "./calls.js";
import { changeBox } from "./changes.js";
import { findingBox } from "./findings.js";
import { failureBox, MISS, taskBox } from "./tasks.js";

/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {import("../types.js").Snapshot} Snapshot */

/** @param {string} text @param {import("../types.js").Task[]} tasks the tasks listed under this heading */
const title = (text, tasks = []) => h("div", "heading", h("span", "title", text), answerCounts(tasks));

/** Shows the step after this snapshot, if it paused, failed or did not finish.
 * @param {Player} player @param {Snapshot} snapshot */
function unfinished(player, snapshot) {
  const { head, last, failedAt } = player.run;
  const tasks = head.pending[snapshot.index] ?? [];
  const failure = head.failures[snapshot.index] ?? (snapshot.index === last ? head.outcome.error : undefined);
  if (!tasks.length && !failure) return [];
  const elsewhere = failedAt !== null && failedAt !== snapshot.index && !head.failures[snapshot.index];
  const paused = tasks.some((task) => task.interrupts);
  const isPast = player.run.endOfNamespace(snapshot.index) !== snapshot.index;
  // If the run can be continued, the footer shows the details of a miss.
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

/** Everything that the column shows for one snapshot.
 * @param {Player} player @param {Snapshot} snapshot @returns {import("../core/dom.js").Child[]} */
export function whyColumn(player, snapshot) {
  const { run } = player;
  const { table, head } = run;
  const invocation = run.invocation(snapshot);
  const python = snapshot.edit?.python ?? (invocation.first === snapshot.index ? invocation.python : "");
  const handsOff = snapshot.tasks?.some((task) => task.handoff);
  const findings = run.findings.filter((finding) => finding.at === snapshot.index);
  const boxes = (/** @type {boolean} */ notes) =>
    findings.filter((finding) => (finding.severity === "note") === notes).map((finding) => findingBox(player, finding));
  const departures = [...(head.departures[snapshot.index] ?? []), ...(snapshot.departures ?? [])];
  const output = snapshot.index === run.last && !snapshot.edit && head.outcome.status === "done" && head.outcome.output;
  const canSample = player.canEdit && !run.running;
  const keys =
    output && table.kind(output) === "dict"
      ? table
          .entries(output)
          .map(([key]) => key)
          .join(", ")
      : null;
  return [
    snapshot.index === run.last && !run.running && run.analysis.outcomes && outcomeBox(player, run.analysis.outcomes),
    player.screen.experiments.element,
    ...head.requestChanges
      .filter((made) => !run.running && [run.last, made.at].includes(snapshot.index))
      .map((made) => requestChangeBox(player, made)),
    ...boxes(false),
    ...unfinished(player, snapshot),
    title("Why it changed"),
    snapshot.edit?.origin === "unseen" &&
      h(
        "div",
        "box finding note",
        "This state was already in the checkpointer when the graph was invoked. Who wrote it was not recorded.",
      ),
    ...(snapshot.changes?.map((change) => changeBox(table, snapshot, change, run.graph(snapshot))) ?? [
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
    snapshot.impliesRequest &&
      h("div", "top", requestLink(player, snapshot.index, 0), h("span", "muted", "as the saved messages imply it")),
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
    departures.length > 0 && title("Continuing from here"),
    ...departures.map((text) => h("div", "box finding note", text)),
    ...(python ? [title("The same in Python"), code(python)] : []),
    h(
      "p",
      "muted",
      snapshot.next
        ? [`Next: ${counted(snapshot.next)}`, canSample && [" · ", player.screen.experiments.sampleLink()]].flat()
        : snapshot.task
          ? "Next: the parent graph."
          : invocation.kind === "open"
            ? "Nothing is next."
            : "The graph has reached its end.",
    ),
  ];
}

/** Shows how a branch ended, next to how the run that it branched from ended.
 * @param {import("../core/player.js").Player} player @param {import("../types.js").Outcomes} outcomes */
function outcomeBox(player, outcomes) {
  const { original, title, turn, rows, more } = outcomes;
  const oldName = title === "main" ? "original" : "before";
  return h(
    "div",
    { class: "box equation outcome", role: "group", "aria-label": "Old and new outcome" },
    h(
      "div",
      "top wide",
      h("b", {}, turn ? `How turn ${turn} ends` : "How it ends"),
      h("span", "gap"),
      link("Compare", () => player.host.notify?.("compare", { other: original })),
    ),
    rows.map(({ field, old, new: now }) => [
      field !== "messages" && h("div", "name wide", field),
      h("div", "label", oldName),
      h("div", { class: "text", "data-outcome": "old" }, diffSide(old, now, "del")),
      h("div", "label", "now"),
      h("div", { class: "text", "data-outcome": "new" }, diffSide(old, now, "ins")),
      old === now && h("div", "muted wide", "The result is the same, but the steps that led to it differ."),
    ]),
    !rows.length && h("div", "wide", `The same as ${title === "main" ? "the original" : `“${title}”`}.`),
    more > 0 && h("div", "muted wide", `and ${plural(more, "more field")}`),
    player.screen.experiments.comparisonOffer(outcomes),
  );
}

/** Shows a change that the run made to its model requests, as a diff to carry into the graph's source.
 * @param {Player} player @param {import("../types.js").MadeChange} made */
function requestChangeBox(player, { scope, name, diffs, at, call = 0 }) {
  const text = diffs.flatMap(({ title, lines }) => [`@@ ${title} @@`, ...lines]).join("\n");
  const control = link("Copy", () => copy(text, control), { class: "link copy" });
  const note = diffs.length
    ? "Your code is unchanged. To keep this, make the same change there."
    : `No request has matched the change ${name}.`;
  return h(
    "div",
    { class: "box changed", role: "group", "aria-label": "Changed request" },
    h("div", "top", h("b", {}, `Changed in ${scope}`), h("span", "gap"), diffs.length > 0 && control),
    diffLines(diffs),
    h(
      "div",
      "muted hint",
      note,
      at !== undefined && [" ", link("Show the request", () => player.openModelCall({ at, call }))],
    ),
  );
}
