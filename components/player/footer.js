// Going on from the cursor: a follow-up, an answer, a choice at a miss, continue, one step, or stop.
import { button, counted, fill, h } from "./dom.js";
import { missBox } from "./miss.js";
import { QuestionBox } from "./questions.js";
import { holdsBack, reuseText } from "./reuse.js";

/** @param {import("./reel.js").Reel} reel @param {import("./types.js").Snapshot} snapshot */
function nextOf(reel, snapshot) {
  if (snapshot.next) return counted(snapshot.next);
  if (snapshot.task) return "the graph around this one";
  // A file of messages does not say what came next.
  const isUnknown =
    reel.invocation(snapshot).kind === "open" && reel.head.thread === null && snapshot.index < reel.last;
  return isUnknown ? "what the attached graph would run" : "";
}

// Made once, so that what was typed outlasts scrubbing, refusals and a visit to another page.
const prompt = h("input", { "aria-label": "Follow-up prompt", placeholder: "Follow-up prompt, to continue this run" });
const DROPS_QUESTION = "A follow-up starts a new turn, and the question that waits here is dropped unanswered.";

export class Footer {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.element = h("div", "footer");
    this.form = h("form", { class: "top follow-up", onsubmit: (/** @type {Event} */ event) => this.submit(event) });
    // A question or a miss belongs to one snapshot, which must hold still while it is answered.
    this.element.addEventListener(
      "input",
      ({ target }) => target === prompt || player.screen.timeline.transport.pause(),
    );
    this.using = h("span", { class: "line", "data-using": true });
    this.drawn = "";
  }

  /** @param {Event} event */
  submit(event) {
    event.preventDefault();
    this.send({ prompt: prompt.value }, [prompt]);
  }

  /** Says whether the graph went on.
   * @param {object} body @param {HTMLInputElement[]} used emptied to type on in, and filled again after a refusal */
  async send(body, used = []) {
    const sent = used.map((input) => input.value);
    for (const input of used) input.value = "";
    if (await this.player.goOn(body)) return true;
    for (const [i, input] of used.entries()) input.value = sent[i] + input.value;
    return false;
  }

  drawAgain() {
    this.drawn = "";
    this.draw(this.player.snapshot);
  }

  /** Apart from the buttons: pressing one leaves the sidebar, whose settings may then arrive before the release. */
  drawUsing() {
    const { using } = this.player.state;
    this.using.title = `${using.map(({ text }) => text).join("\n")}\nSet these in the sidebar.`;
    const settings = using.map(({ text, changed }, i) => [i > 0 && " · ", h("span", changed ? "flag" : "", text)]);
    fill(this.using, "Continues with ", settings, ".");
  }

  /** @param {import("./types.js").Snapshot | undefined} snapshot */
  draw(snapshot) {
    const { player } = this;
    const { reel } = player;
    const { at, isBusy } = player.state;
    const waiting = reel.head.waiting[at];
    const next = snapshot ? nextOf(reel, snapshot) : "";
    const reusing = player.reuse.now();
    const missed = reel.head.misses[at];
    // With other settings the call is no longer held back, and plain Continue makes it.
    const miss = missed && holdsBack(reusing, missed) ? missed : null;
    const key = JSON.stringify([
      reel.head.id,
      reel.running,
      isBusy,
      Boolean(snapshot),
      at === reel.last,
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
        reel.head.viewOnly && h("div", "muted", `View-only. ${reel.head.viewOnly}`),
      );
    const invocation = snapshot ? reel.invocation(snapshot) : reel.head.invocations.at(-1);
    const takesPrompt =
      invocation && (reel.head.graphs[invocation.graph].root.prompt_field || invocation.kind === "open");
    const followUp = takesPrompt
      ? [prompt, h("button", { class: next ? null : "primary", disabled: isBusy || reel.running }, "Re-invoke")]
      : h("span", "gap");
    if (reel.running) {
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
    const isMissOpen = miss && at === reel.last;
    const mayGoOn = next && (!waiting || waiting.answerFailed) && !isMissOpen;
    const isUnanswered = waiting && !waiting.answers.length;
    const note = [isUnanswered && DROPS_QUESTION, reuseText(reusing)].filter(Boolean).join(" ");
    const reinvoke = () => player.host.tell?.("reinvoke", { prompt: prompt.value, reusing, note });
    const branching = at === reel.last ? "" : "On a new branch.";
    fill(
      this.form,
      mayGoOn &&
        button("Continue", () => this.send({}), {
          class: "primary",
          disabled: isBusy,
          title: `Run on from here. Next: ${next}`,
        }),
      mayGoOn &&
        button("Step", () => this.send({ step: true }), { disabled: isBusy, title: `Run only ${next}, then pause` }),
      followUp,
      button("Re-invoke with…", reinvoke, {
        title: "An id, another context or input, or a fresh invoke with no thread",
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
        "muted hint going-on",
        this.using,
        h("span", {}, reusing.replay ? branching : `Tools will be called${branching ? ", on a new branch." : "."}`),
        player.reuse.picker(reusing),
      ),
      player.reuse.note(reusing),
    );
  }
}
