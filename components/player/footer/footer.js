// The footer, where the user continues a run from the cursor: Continue, Step, Stop, a follow-up prompt, and the box for
// a question or a miss.
import { button, fill, h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { missBox } from "./miss.js";
import { QuestionBox } from "./questions.js";
import { blocksCall, reuseText } from "./reuse.js";

/** Names what would run next, or returns "" if nothing would.
 * @param {import("../core/run.js").RunData} run @param {import("../types.js").Snapshot} snapshot */
function nextOf(run, snapshot) {
  if (snapshot.next) return counted(snapshot.next);
  if (snapshot.task) return "the parent graph";
  // A file of messages does not say what came next.
  const isUnknown = run.invocation(snapshot).kind === "open" && run.head.thread === null && snapshot.index < run.last;
  return isUnknown ? "what the attached graph would run" : "";
}

// Created once, so that typed text survives scrubbing, rejected requests and a visit to another page.
const prompt = h("input", { "aria-label": "Follow-up prompt", placeholder: "Follow-up prompt, to continue this run" });
const DROPS_QUESTION = "A follow-up starts a new turn, and the question that waits here is dropped unanswered.";

/** Draws the controls that apply at the cursor, and sends what the user chose. */
export class Footer {
  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.element = h("div", "footer");
    this.form = h("form", { class: "top follow-up", onsubmit: (/** @type {Event} */ event) => this.submit(event) });
    // A question or a miss belongs to one snapshot, so playback pauses while the user answers it.
    this.element.addEventListener(
      "input",
      ({ target }) => target === prompt || player.screen.timeline.playback.pause(),
    );
    this.using = h("span", { class: "line", "data-using": true });
    this.drawn = "";
  }

  /** @param {Event} event */
  submit(event) {
    event.preventDefault();
    this.send({ prompt: prompt.value }, [prompt]);
  }

  /** Continues the run, and returns whether the request was accepted.
   * @param {object} body @param {HTMLInputElement[]} used inputs to clear now, and to fill again if it is rejected */
  async send(body, used = []) {
    const sent = used.map((input) => input.value);
    for (const input of used) input.value = "";
    if (await this.player.continueRun(body)) return true;
    for (const [i, input] of used.entries()) input.value = sent[i] + input.value;
    return false;
  }

  drawAgain() {
    this.drawn = "";
    this.draw(this.player.snapshot);
  }

  /** Draws the settings without redrawing the buttons. New settings can arrive between the press and release of a
   * button, and a redraw would lose that click. */
  drawUsing() {
    const { using } = this.player.state;
    this.using.title = `${using.map(({ text }) => text).join("\n")}\nSet these in the sidebar.`;
    const settings = using.map(({ text, changed }, i) => [i > 0 && " · ", h("span", changed ? "flag" : "", text)]);
    fill(this.using, "Continues with ", settings, ".");
  }

  /** @param {import("../types.js").Snapshot | undefined} snapshot */
  draw(snapshot) {
    const { player } = this;
    const { run } = player;
    const { at, isBusy } = player.state;
    const waiting = run.head.waiting[at];
    const next = snapshot ? nextOf(run, snapshot) : "";
    const reusing = player.reuse.now();
    const missed = run.head.misses[at];
    // If the Reuse setting now allows the call, it is no longer a miss, and plain Continue makes it.
    const miss = missed && blocksCall(reusing, missed) ? missed : null;
    const key = JSON.stringify([
      run.head.id,
      run.running,
      isBusy,
      Boolean(snapshot),
      at === run.last,
      next,
      waiting,
      reusing,
      miss && [at, miss],
    ]);
    if (key === this.drawn) return;
    this.drawn = key;
    if (!player.canEdit)
      return fill(
        this.element,
        waiting && new QuestionBox(player, waiting).element,
        run.head.viewOnly && h("div", "muted", `View-only. ${run.head.viewOnly}`),
      );
    const invocation = snapshot ? run.invocation(snapshot) : run.head.invocations.at(-1);
    const takesPrompt =
      invocation && (run.head.graphs[invocation.graph].root.prompt_field || invocation.kind === "open");
    const followUp = takesPrompt
      ? [prompt, h("button", { class: next ? null : "primary", disabled: isBusy || run.running }, "Re-invoke")]
      : h("span", "gap");
    if (run.running) {
      const stop = async () => (await player.request("stop", {})) && player.sync();
      fill(
        this.form,
        h("span", "pulse", "Running…"),
        followUp,
        button("Stop", stop, { class: "danger", disabled: isBusy }),
      );
      return fill(this.element, this.form);
    }
    if (!snapshot) return fill(this.element);
    const isMissOpen = miss && at === run.last;
    const canContinue = next && (!waiting || waiting.answerFailed) && !isMissOpen;
    const isUnanswered = waiting && !waiting.answers.length;
    const note = [isUnanswered && DROPS_QUESTION, reuseText(reusing)].filter(Boolean).join(" ");
    const reinvoke = () => player.host.notify?.("reinvoke", { prompt: prompt.value, reusing, note });
    const branching = at === run.last ? "" : "On a new branch.";
    fill(
      this.form,
      canContinue &&
        button("Continue", () => this.send({}), {
          class: "primary",
          disabled: isBusy,
          title: `Continue from here. Next: ${next}`,
        }),
      canContinue &&
        button("Step", () => this.send({ step: true }), { disabled: isBusy, title: `Run only ${next}, then pause` }),
      followUp,
      button("Re-invoke with…", reinvoke, {
        title: "Invoke with a message id, another context or input, or with no thread",
      }),
    );
    fill(
      this.element,
      miss && missBox(player, miss),
      waiting && !isMissOpen && new QuestionBox(player, waiting).element,
      isUnanswered && takesPrompt && h("div", "flag drops-question", `⚠ ${DROPS_QUESTION}`),
      this.form,
      h(
        "div",
        "muted hint next-run",
        this.using,
        h("span", {}, reusing.replay ? branching : `Tools will be called${branching ? ", on a new branch." : "."}`),
        player.reuse.picker(reusing),
      ),
      player.reuse.note(reusing),
    );
  }
}
