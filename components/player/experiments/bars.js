// Draws the samples of an experiment: each variant's rate, and a bar for each outcome, which opens to its samples.
import { capped, clipped, fold, h, link } from "../core/dom.js";
import { duration, percent, plural } from "../core/format.js";
import { card } from "../messages/card.js";
import { valueOf } from "../values/tree.js";
import { switchOf } from "../values/viewer.js";

/** @typedef {import("../types.js").SentExperiment} SentExperiment */
/** @typedef {import("./experiments.js").Experiments} Experiments */
/** @typedef {import("../core/dom.js").Child} Child */

const MOST_OUTCOMES = 5;
/** @type {Record<string, string>} */
const ENDINGS = {
  "new call": "It ended at a call that has no recorded result, and that was not made:",
  question: "It ended at an interrupt.",
  error: "The graph raised",
  limit: "It ended at the limit of model calls or steps.",
};

/** @param {number} share */
const wide = (share) => `${100 * share}%`;

/** One row of a chart: a variant's name, its bar, and a figure.
 * @param {SentExperiment} experiment @param {number} variant @param {Child} marks @param {Child} figure */
function row({ variants }, variant, marks, figure) {
  const { name } = variants[variant];
  return h(
    "span",
    { class: `bar-row variant-${variant}`, "data-variant": name },
    variants.length > 1 && h("span", { class: "line muted", title: name }, name),
    h("span", "track", marks),
    h("span", "figure", figure),
  );
}

/** How often each variant passed the test, with the interval that its true rate is likely in.
 * @param {SentExperiment} experiment */
export function rates(experiment) {
  if (!experiment.test) return null;
  const rate = (/** @type {import("../types.js").SentVariant} */ variant, /** @type {number} */ position) => {
    const { hits, tested, interval } = variant;
    const [low, high] = interval ?? [0, 0];
    const marks = interval && [
      h("span", { class: "likely", style: { left: wide(low), width: wide(high - low) } }),
      h("span", { class: "rate", style: { left: wide(hits / tested) } }),
    ];
    const range = interval && h("span", "muted", ` ${Math.round(100 * low)}–${percent(high, 1)}`);
    return row(experiment, position, marks, [h("b", {}, `${hits} of ${tested}`), range]);
  };
  return h(
    "div",
    { class: "rates", title: "The dot is the rate in the samples. The band is its 95% interval." },
    h("div", "label", `How often it ${experiment.test}, and the likely range`),
    experiment.variants.map(rate),
  );
}

/** The outcomes, the commonest first, and the samples that failed.
 * @param {Experiments} experiments @param {SentExperiment} experiment @returns {Child[]} */
export function outcomeBars(experiments, experiment) {
  const { id, groupings, samples, most } = experiment;
  const { by, outcomes } = groupings.find((item) => item.by === experiments.groupings.get(id)) ?? groupings[0];
  const choose = (/** @type {typeof by} */ chosen) => (experiments.groupings.set(id, chosen), experiments.changed());
  const offered = groupings.map((item) => item.by).sort((a, b) => b.localeCompare(a));
  /** @param {import("../types.js").SentOutcome} outcome */
  const bar = ({ label, samples: numbers }) => {
    const counts = experiment.variants.map((_, i) => numbers.filter((at) => (samples[at].variant ?? 0) === i).length);
    const isNew = numbers.every((at) => samples[at].ending === "new call");
    const summary = [
      h("span", { class: "outcome-label", title: label }, label),
      isNew && h("span", { class: "tag", title: "It has no recorded result, so the sample ended there" }, "not made"),
      ...counts.map((count, i) =>
        row(
          experiment,
          i,
          h("span", { class: "filled", style: { width: wide(Math.min(1, count / most)) } }),
          String(count),
        ),
      ),
    ];
    const opened = () => capped(numbers, (at) => sampleBox(experiments, experiment, at), 2).flat();
    const element = fold(summary, () => /** @type {Child} */ (opened()), `${id} ${label}`);
    element.dataset.outcomeLabel = label;
    return element;
  };
  const failed = samples.flatMap((sample, at) => (sample.error ? at : []));
  const failures = () =>
    capped(failed, (at) => h("div", "text error", clipped(samples[at].error?.message ?? "", 300)), 2);
  return [
    outcomes.length > 0 &&
      h("div", "top", h("span", "label", "Outcomes"), offered.length > 1 && switchOf("Group by", offered, by, choose)),
    h("div", "outcomes", ...capped(outcomes, bar, MOST_OUTCOMES)),
    failed.length > 0 &&
      fold(
        h("span", "error", `${plural(failed.length, "sample")} failed, and did not count`),
        () => /** @type {Child} */ (failures()),
        `${id} failed`,
      ),
  ];
}

/** @param {Experiments} experiments @param {SentExperiment} experiment @param {number} at */
function sampleBox(experiments, { id, variants, samples }, at) {
  const { table } = experiments.run;
  const { variant = 0, reply, said, path, ending, detail, written, ms } = samples[at];
  const facts = [`Sample ${at}`, variants.length > 1 && variants[variant].name, ms && duration(ms)];
  const goOn = () => experiments.continueFrom(id, at);
  const title = ending ? "Open it as a branch. Nothing runs again." : "Run the graph on with this reply, in a branch";
  return h(
    "div",
    { class: "sample", "data-sample": at },
    h(
      "div",
      "top",
      h("span", "muted", facts.filter(Boolean).join(" · ")),
      h("span", "gap"),
      experiments.player.canEdit && link("Continue from this", goOn, { title }),
    ),
    path && h("div", "muted", path.join(" → ")),
    (said ?? (reply ? [reply] : [])).map((ref) => card(table.message(ref), { copy: true })),
    Object.entries(written ?? {}).map(([name, ref]) =>
      h("div", {}, h("span", "name", `${name} `), valueOf(table, ref)),
    ),
    ending && ending !== "done" && h("div", "muted text", `${ENDINGS[ending]} ${detail ?? ""}`),
  );
}
