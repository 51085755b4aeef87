// Shows what a paused run is waiting for, and sends the answers: a decision on each tool call, or the answer to any
// other interrupt.
import { capped, clipped, fill, h, link } from "../core/dom.js";
import { subgraphPath } from "../core/run.js";
import { richText } from "../values/markdown.js";
import { isContainer } from "../values/table.js";
import { tree } from "../values/tree.js";
import { ApprovalForm, InputError } from "./approval.js";

/** @typedef {import("../types.js").Question} Question */

// Kept here, so that typed text survives scrubbing, rejected requests and a visit to another page.
/** @type {Map<string, HTMLInputElement>} by interrupt */
const answers = new Map();
/** @type {Map<string, ApprovalForm[]>} by interrupt and its value, since one that is asked again may have changed */
const reviews = new Map();
const errorLine = h("div", { class: "error text", role: "alert" });

/** Runs `act`. If it throws an InputError, shows the message and focuses the control to fix.
 * @param {() => void} act */
function showingErrors(act) {
  fill(errorLine);
  try {
    act();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    fill(errorLine, error.message);
    error.control.focus();
  }
}

/** @param {Question} question */
function answerOf({ id }) {
  const input = answers.get(id) ?? h("input", { placeholder: "Your answer: text, or JSON" });
  answers.set(id, input);
  return input;
}

/** @param {import("../values/table.js").Table} table @param {Question} question */
function reviewsOf(table, { id, value, approval }) {
  const key = `${id} ${value}`;
  if (approval && !reviews.has(key)) {
    const request = table.view(value);
    const made = approval.actions.map((action) => {
      const args = action.argsPath.reduce((part, step) => part[step], request);
      return new ApprovalForm(action, args, showingErrors);
    });
    reviews.set(key, made);
  }
  return reviews.get(key) ?? [];
}

/** Draws an interrupt's value, with its text rendered as markdown.
 * @param {any} value */
function questionText(value) {
  const prose = (/** @type {any} */ part) => (typeof part === "string" && part ? richText(part) : tree(part));
  if (!isContainer(value) || Array.isArray(value) || !Object.keys(value).length) return prose(value);
  const rows = capped(Object.entries(value), ([key, part]) => h("div", "pair", h("span", "key", key), prose(part)), 20);
  return h("div", "tree", ...rows);
}

/** The form for all interrupts at one snapshot. Their answers are sent together. */
export class QuestionBox {
  /** @param {import("../core/player.js").Player} player @param {import("../types.js").Questions} waiting */
  constructor(player, waiting) {
    this.player = player;
    this.waiting = waiting;
    this.plain = waiting.interrupts.filter((question) => !question.approval);
    this.reviews = waiting.interrupts.flatMap((question) => reviewsOf(player.run.table, question));
    this.isAlone = this.plain.length + this.reviews.length === 1;
    this.sending = h("div", "sending");
    if (waiting.answerFailed) for (const review of this.reviews) review.reopen();
    fill(errorLine);
    this.element = this.#build();
  }

  #build() {
    const { player, waiting } = this;
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.#send();
    };
    const askAgain = link("Ask again", () => player.continueRun({}), { disabled: player.state.isBusy });
    const flags = [
      waiting.predateEdit &&
        h(
          "div",
          "flag",
          "⚠ This was asked before your edit, so it may quote the old state. ",
          this.reviews.length
            ? "A decision acts on the calls in the edited state. "
            : "An answer acts on the edited state. ",
          player.canEdit && askAgain,
        ),
      waiting.answers.length > 0 &&
        h(
          "div",
          "flag answered",
          "This was answered with ",
          waiting.answers.map((answer, i) => [i > 0 && ", then ", h("code", {}, clipped(answer, 200))]).flat(),
          ".",
          player.canEdit && " Another answer starts a branch.",
        ),
      waiting.answerFailed &&
        h("div", "flag", "⚠ The run did not get past your last answer.", player.canEdit && " You can answer again."),
    ];
    const items = waiting.interrupts.map((item) => (item.approval ? this.#approval(item) : this.#question(item)));
    this.#drawSending();
    return h(
      "form",
      { class: "box questions", "aria-label": "What the run waits for", onsubmit: submit },
      flags,
      h("div", { class: `awaited ${this.isAlone ? "alone" : "several"}` }, ...items),
      player.canEdit && this.sending,
    );
  }

  /** @param {Question} question */
  #place({ at }) {
    return subgraphPath(this.player.run.outline[at]);
  }

  /** @param {Question} question */
  #question(question) {
    const { run, canEdit } = this.player;
    const input = answerOf(question);
    input.ariaLabel = this.plain.length > 1 ? `Answer ${this.plain.indexOf(question) + 1}` : "Answer";
    const place = this.#place(question);
    const heading = h("div", "asker", h("b", {}, `${question.node} asks`), place && ` in ${place}`);
    return h(
      "div",
      "open-question",
      h("div", { class: "scroll", tabindex: 0 }, heading, questionText(run.table.view(question.value))),
      canEdit && input,
    );
  }

  /** @param {Question} question */
  #approval(question) {
    const { run, state, canEdit } = this.player;
    const count = this.plain.length + this.reviews.length;
    return reviewsOf(run.table, question).map((review) =>
      review.draw({
        place: this.#place(question),
        number: this.isAlone ? "" : `${this.reviews.indexOf(review) + 1} of ${count}`,
        isPast: state.at !== run.last,
        canAnswer: canEdit,
        isBusy: state.isBusy,
        chosen: () => {
          fill(errorLine);
          this.#drawSending();
        },
        send: () => this.#send(),
      }),
    );
  }

  #drawSending() {
    const decided = this.reviews.filter((review) => review.choice);
    const isOneCall = this.isAlone && this.reviews.length === 1;
    this.sending.hidden = isOneCall && !decided.length;
    const label = this.plain.length ? "Resume" : isOneCall ? "Send decision" : "Send decisions";
    fill(
      this.sending,
      errorLine,
      this.reviews.length > 1 && h("span", "muted", `${decided.length} of ${this.reviews.length} decided`),
      h("button", { class: "primary", disabled: this.player.state.isBusy }, label),
    );
  }

  /** @param {Question} question @throws {InputError} */
  #answer(question) {
    if (!question.approval) return answerOf(question).value;
    const decisions = reviewsOf(this.player.run.table, question).map((review) => review.decision());
    return JSON.stringify(question.approval.isBatch ? { decisions } : decisions[0]);
  }

  #send() {
    showingErrors(() => {
      const given = this.waiting.interrupts.map((question) => [question.id, this.#answer(question)]);
      this.#deliver(Object.fromEntries(given));
    });
  }

  /** @param {Record<string, string>} given */
  async #deliver(given) {
    const { footer } = this.player.screen;
    if (!(await footer.send({ answers: given }, this.plain.map(answerOf)))) return;
    for (const review of this.reviews) review.markSent();
    footer.drawAgain();
  }
}
