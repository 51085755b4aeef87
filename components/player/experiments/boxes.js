// Draws one experiment: a try with its reply, samples with their bars, or a search with the cause that it found.
import { button, clipped, fold, h, link } from "../core/dom.js";
import { duration, plural } from "../core/format.js";
import { card } from "../messages/card.js";
import { diffLines } from "../values/diff.js";
import { outcomeBars, rates } from "./bars.js";

/** @typedef {import("../types.js").SentExperiment} SentExperiment */
/** @typedef {import("./experiments.js").Experiments} Experiments */
/**
 * @typedef {object} Actions what the part of the screen around a box does for it
 * @property {(setup: import("./setup.js").Setup) => void} setUp opens the form
 * @property {(part: string) => void} [reveal] scrolls to a part of the request
 * @property {(search: SentExperiment, then: "sample" | "rerun") => void} [leaveOut]
 */

const MOST_OPEN_LINES = 6;
const NAMES = { try: "Try", sample: "Sampling", why: "Search" };

/** A box for each of these experiments, newest first.
 * @param {Experiments} experiments @param {SentExperiment[]} shown @param {Actions} actions */
export function experimentBoxes(experiments, shown, actions) {
  const boxes = shown.map((experiment, i) => {
    const number = shown.slice(0, i + 1).filter(({ kind }) => kind === experiment.kind).length;
    return (experiment.kind === "try" ? tryBox : repeatedBox)(experiments, experiment, number, actions);
  });
  return [experiments.isLoading && h("div", "pulse", "Reaching the model…"), ...boxes.reverse()];
}

/** @param {import("../types.js").PartDiff[]} diffs @param {string} key @param {boolean} opensIfShort */
function whatChanged(diffs, key, opensIfShort) {
  const isOpen = opensIfShort && diffs.flatMap(({ lines }) => lines).length <= MOST_OPEN_LINES;
  const titles = diffs.map(({ title }) => title).join("; ");
  return fold(h("span", "muted", `Changed: ${titles}`), () => diffLines(diffs, diffs.length > 1), key, isOpen);
}

/** Why an experiment did not finish, or what it is waiting for.
 * @param {SentExperiment} experiment */
function trouble({ status, error }) {
  if (!error) return null;
  if (status !== "failed") return h("div", "muted", error.message);
  const advice = error.advice && h("div", "muted", error.advice);
  return h("div", "box finding error", h("div", "text", clipped(error.message, 400)), advice);
}

/** @param {Experiments} experiments @param {SentExperiment} experiment @param {number} number */
function tryBox({ run, liveText }, experiment, number) {
  const { id, variants, samples, status } = experiment;
  const [[variant], [sample]] = [variants, samples];
  const tokens = sample?.usage?.output_tokens;
  const facts = [variant.model, tokens !== undefined && plural(tokens, "token"), sample?.ms && duration(sample.ms)];
  return h(
    "div",
    { class: "experiment", "data-try": number },
    h("div", "heading", h("span", "title", `Try ${number}`), h("span", "muted", facts.filter(Boolean).join(" · "))),
    sample?.reply && card(run.table.message(sample.reply), { copy: true }),
    status === "running" &&
      (liveText ? h("div", "card live text", liveText) : h("div", "pulse", "Waiting for the model…")),
    trouble(experiment),
    variant.diff.length
      ? whatChanged(variant.diff, `changes of ${id}`, true)
      : h("div", "muted hint", "The request was sent unchanged."),
  );
}

/** @param {Experiments} experiments @param {SentExperiment} experiment @param {number} number @param {Actions} actions */
function repeatedBox(experiments, experiment, number, actions) {
  const { id, kind, call, status, result, variants, taken, most, modelCalls } = experiment;
  const { diff, change } = variants[variants.length - 1];
  const total = most * variants.length;
  const name = call === null ? "Samples of the graph" : `${NAMES[kind]} ${number}`;
  const progress = kind === "why" ? `${experiment.stage}: ${taken} of at most ${total} calls` : `${taken} of ${total}`;
  return h(
    "div",
    { class: "experiment", "data-experiment": kind, "data-status": status },
    h("div", "heading", h("span", "title", name), h("span", "muted", plural(modelCalls, "model call"))),
    status === "running" && h("div", { class: "pulse", "data-progress": taken }, progress),
    trouble(experiment),
    result &&
      h(
        "div",
        { class: `box ${result.isClear ? "added" : "finding note"}`, "data-result": true },
        h("b", {}, result.headline),
        experiment.causes.map((cause) => causeBox(experiments, cause, actions)),
        h("div", {}, result.detail),
        experiment.causes.length > 0 && causeButtons(experiments, experiment, actions),
      ),
    ...(kind === "sample" ? [rates(experiment), ...outcomeBars(experiments, experiment)] : []),
    kind === "sample" && diff.length > 0 && whatChanged(diff, `changes of ${id}`, false),
    change && h("div", "muted hint", `Changed: ${change}`),
    status !== "running" && experiments.player.host.act && furtherLinks(experiments, experiment, actions),
  );
}

/** @param {Experiments} experiments @param {import("../types.js").SentCause} sent @param {Actions} actions */
function causeBox({ player }, { cause, origin: { part, at, node, message_type: type } }, { reveal }) {
  const message = type === "tool" ? "a tool's result" : type === "human" ? "a user's message" : "a message";
  const place = { system: "the system prompt", tool: `the description of ${part.slice(5)}`, message };
  const go = () => (player.dispatch({ type: "modelCallClosed" }), player.go(at ?? 0));
  return h(
    "div",
    { class: "cause", "data-cause": true },
    h("mark", "text", clipped(cause.text, 300)),
    h(
      "div",
      "muted",
      "In ",
      link(place[cause.kind], () => reveal?.(part)),
      at !== null && [", written by ", link(`${node ?? "an input or an edit"} at snapshot ${at}`, go)],
    ),
  );
}

/** @param {Experiments} experiments @param {SentExperiment} search @param {Actions} actions */
function causeButtons({ player, isBusy }, search, { leaveOut }) {
  if (!player.canEdit || !leaveOut) return null;
  const it = search.causes.length > 1 ? "them" : "it";
  return h(
    "div",
    "top",
    button(`Rerun without ${it}`, () => leaveOut(search, "rerun"), { disabled: isBusy }),
    button(`Sample without ${it}…`, () => leaveOut(search, "sample"), { disabled: isBusy }),
  );
}

/** @param {Experiments} experiments @param {SentExperiment} experiment @param {Actions} actions */
function furtherLinks(experiments, { id, kind, status, most, taken, result, behaviour, canGrow, causes }, { setUp }) {
  const isOpen = status !== "done";
  /** @param {string} label @param {number} upTo */
  const grow = (label, upTo) =>
    link(label, () => setUp({ kind: kind === "why" ? "why" : "sample", most: upTo, behaviour, add_to: id }));
  const download = async () => {
    const file = await experiments.act("samples-csv", { id });
    if (!file) return;
    const href = URL.createObjectURL(new Blob([file.text], { type: "text/csv" }));
    h("a", { href, download: `${id}.csv` }).click();
    URL.revokeObjectURL(href);
  };
  const isOutOfBudget = kind === "why" && taken >= most && !causes.length;
  return h(
    "div",
    "top further",
    canGrow &&
      experiments.player.canEdit &&
      !experiments.isBusy && [
        (isOpen || isOutOfBudget) && grow("Continue…", isOutOfBudget ? 2 * most : most),
        kind === "sample" && !isOpen && grow("More samples…", result?.samplesWanted ?? 2 * most),
        kind === "sample" && grow(behaviour ? "Another test…" : "Add a test…", most),
      ],
    taken > 0 && link("Download CSV", download),
  );
}
