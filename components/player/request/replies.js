// The new replies to a request, which stand under the recorded one: each try, with what was changed for it.
import { clipped, fold, h } from "../core/dom.js";
import { duration, plural } from "../core/format.js";
import { card } from "../messages/card.js";
import { diffLines } from "../values/diff.js";

/** @typedef {import("../types.js").SentExperiment} SentExperiment */
/** @typedef {import("./experiments.js").Experiments} Experiments */

const MOST_OPEN_LINES = 6;

/** Each experiment on the call, newest first.
 * @param {Experiments} experiments */
export function newReplies(experiments) {
  const { list, isLoading } = experiments;
  const tries = list.map((experiment, i) => tryBox(experiments, experiment, i + 1));
  return [isLoading && h("div", "pulse", "Reaching the model…"), ...tries.reverse()];
}

/** @param {import("../types.js").PartDiff[]} diffs @param {string} key */
export function whatChanged(diffs, key) {
  if (!diffs.length) return h("div", "muted hint", "The request was sent unchanged.");
  const isShort = diffs.flatMap(({ lines }) => lines).length <= MOST_OPEN_LINES;
  const titles = diffs.map(({ title }) => title).join("; ");
  return fold(h("span", "muted", `Changed: ${titles}`), () => diffLines(diffs, diffs.length > 1), key, isShort);
}

/** @param {import("../types.js").Failure} failure */
export function failureText({ message, advice }) {
  return h("div", "box finding error", h("div", "text", clipped(message, 400)), advice && h("div", "muted", advice));
}

/** @param {Experiments} experiments @param {SentExperiment} experiment @param {number} number */
function tryBox({ run, liveText }, { id, variants: [variant], samples: [sample], status, error }, number) {
  const tokens = sample?.usage?.output_tokens;
  const facts = [variant.model, tokens !== undefined && plural(tokens, "token"), sample?.ms && duration(sample.ms)];
  return h(
    "div",
    { class: "experiment", "data-try": number },
    h("div", "heading", h("span", "title", `Try ${number}`), h("span", "muted", facts.filter(Boolean).join(" · "))),
    sample?.reply && card(run.table.message(sample.reply), { copy: true }),
    status === "running" &&
      (liveText ? h("div", "card live text", liveText) : h("div", "pulse", "Waiting for the model…")),
    error && (status === "stopped" ? h("div", "muted", error.message) : failureText(error)),
    whatChanged(variant.diff, `changes of ${id}`),
  );
}
