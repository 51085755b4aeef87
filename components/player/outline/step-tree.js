// Groups a run's snapshots into a tree of turns, steps and subagents. The outline, the lanes and the timeline's labels
// are all drawn from this tree.
import { duration, plural } from "../core/format.js";
import { labelOf, positionOf, subgraphPath } from "../core/run.js";

/** @typedef {import("../core/run.js").RunData} RunData */

/** The timeline has room to label this many snapshots, so a run that is no longer needs no outline. */
const MOST_IN_A_SHORT_RUN = 16;
const MOST_QUIET_IN_A_SHORT_RUN = 3;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

/** A turn, or one call of a subgraph. */
export class Span {
  /** @param {number} first @param {Span | null} parent @param {string} name */
  constructor(first, parent, name) {
    this.first = first;
    this.parent = parent;
    this.name = name;
    /** Its last snapshot, including those of its subagents. */
    this.last = first;
    /** Its last snapshot, not including those of its subagents. */
    this.latest = first;
    /** The parent's snapshot that it was called from, which parallel calls share. */
    this.from = parent?.latest ?? -1;
    /** @type {(number | Span)[]} its steps that are not folded, by index, and its subagents */
    this.items = [];
    this.stepCount = 0;
  }

  /** This span and the spans around it, from the inside out.
   * @returns {Span[]} */
  get withParents() {
    return [this, ...(this.parent?.withParents ?? [])];
  }
}

/** The tree of one run. It also decides which quiet steps (middleware that changed nothing) are hidden. */
export class StepTree {
  /** @param {import("../core/player.js").Player} player */
  constructor({ run, state, destination }) {
    this.run = run;
    this.overview = run.analysis.overview;
    const quiet = this.overview?.steps.flatMap((step, index) => (step.isQuiet ? index : [])) ?? [];
    /** False for a short run, which has no outline and hides no steps. */
    this.isShown = run.outline.length > MOST_IN_A_SHORT_RUN || quiet.length > MOST_QUIET_IN_A_SHORT_RUN;
    const { notes, waiting, failures } = run.head;
    const wanted = new Set([run.last, ...run.findings.map(({ at }) => at), ...(state.marked?.hits ?? [])]);
    const stays = (/** @type {number} */ at) => wanted.has(at) || at in notes || at in waiting || at in failures;
    /** The steps that can be hidden, whether or not they are hidden now. */
    this.quiet = new Set(this.isShown ? quiet.filter((index) => !stays(index)) : []);
    this.showsQuiet = state.showsQuietSteps;
    /** The hidden step that the cursor is on, if any. It is shown until the cursor leaves. */
    this.visited = this.visitedAt(destination);
    this.cuts = new Map(this.overview?.cuts.map((cut) => [cut.at, cut]));
    /** @type {Span[]} */
    this.turns = [];
    /** @type {Span[]} the calls of subgraphs, in the order that they started */
    this.calls = [];
    /** @type {Map<string, {firsts: number[], spans: Span[]}>} */
    this.byNamespace = new Map();
    if (this.isShown) this.#gather();
  }

  #gather() {
    this.run.outline.forEach((entry, index) => {
      let span = this.byNamespace.get(entry.task ?? "")?.spans.at(-1);
      if (!span || entry.source === "input") span = this.#begin(entry, index);
      if (entry.source !== "input" && !this.isFolded(index)) {
        span.items.push(index);
        span.stepCount++;
      }
      span.latest = index;
      for (let around = /** @type {Span | null} */ (span); around; around = around.parent) around.last = index;
    });
  }

  /** @param {import("../types.js").OutlineEntry} entry @param {number} index */
  #begin(entry, index) {
    const task = entry.task ?? "";
    const parent = task ? (this.byNamespace.get(entry.parent ?? "")?.spans.at(-1) ?? this.turns.at(-1) ?? null) : null;
    const name = task ? subgraphPath(entry).split(" › ").slice(-1)[0] : `Turn ${this.turns.length + 1}`;
    const span = new Span(index, parent, name);
    parent?.items.push(span);
    (parent ? this.calls : this.turns).push(span);
    const namespace = this.byNamespace.get(task) ?? { firsts: [], spans: [] };
    namespace.firsts.push(index);
    namespace.spans.push(span);
    this.byNamespace.set(task, namespace);
    return span;
  }

  /** @param {number} index */
  visitedAt(index) {
    return !this.showsQuiet && this.quiet.has(index) ? index : null;
  }

  /** @param {number} index */
  isFolded(index) {
    return !this.showsQuiet && index !== this.visited && this.quiet.has(index);
  }

  /** The innermost span that has this snapshot.
   * @param {number} index @returns {Span | undefined} */
  spanAt(index) {
    const namespace = this.byNamespace.get(this.run.outline[index]?.task ?? "");
    return namespace?.spans[positionOf(namespace.firsts, index + 1) - 1];
  }

  /** A step's label. The outline entry is the fallback, because the overview lacks the newest steps of a running
   * run.
   * @param {number} index */
  label(index) {
    return (this.isShown && this.overview?.steps[index]?.label) || labelOf(this.run.outline[index]);
  }

  /** @param {Span} span */
  prompt(span) {
    return this.overview?.spans[span.first]?.prompt ?? "";
  }
}

/** A cost such as "12k tokens · 14.0 s".
 * @param {import("../types.js").Cost | undefined} cost @param {boolean} isBrief shortens it to "12k" or "61 tok" */
export function costText({ tokens, ms } = {}, isBrief = false) {
  const parts = [];
  if (tokens !== undefined) {
    const count = COMPACT.format(tokens).replace("K", "k");
    if (!isBrief) parts.push(`${count} tokens`);
    else parts.push(tokens < 1000 ? `${count} tok` : count);
  }
  if (ms !== undefined) parts.push(duration(ms));
  return parts.join(" · ");
}

/** How much a history was cut, such as "37 → 5 messages", or "sent 5 of 37 messages" if only the request was.
 * @param {import("../types.js").HistoryCut} cut @param {boolean} isBrief */
export function cutText({ before, after, request }, isBrief = false) {
  const counted = (/** @type {number} */ count) => (isBrief ? count : plural(count, "message"));
  if (!request) return `${before} → ${counted(after)}`;
  return request.dropped ? `sent ${after} of ${counted(before)}` : `${counted(request.shortened)} shortened`;
}

/** A sentence that explains a cut.
 * @param {import("../types.js").HistoryCut} cut */
export function cutTitle(cut) {
  if (!cut.request) return `The history was cut: ${cutText(cut)}`;
  const { repeats } = cut.request;
  const more = repeats ? ` The node cut ${plural(repeats, "more request")} right after it.` : "";
  return `The request was cut, and the state was not: ${cutText(cut)}.${more}`;
}
