// The bar under a request, which sends it with the user's changes, sets up an experiment, or reruns the graph.
import { button, fill, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { SetupForm, stopButton } from "../experiments/setup.js";

/** @typedef {import("./draft.js").Draft} Draft */
/** @typedef {import("../experiments/experiments.js").Experiments} Experiments */
/** @typedef {import("../experiments/setup.js").Setup} Setup */

export class SendBar {
  #drawn = "";
  /** @type {SetupForm | null} */
  #form = null;

  /** @param {import("./view.js").RequestView} view */
  constructor(view) {
    this.view = view;
    this.player = view.player;
    this.element = h("div", "footer send-bar");
    // These change while the user types or uses the sidebar, and redrawing the buttons then would lose a click.
    this.changes = h("span", { "data-draft": true });
    this.model = h("span", { class: "line", "data-model": true });
    this.scope = h("select", { "aria-label": "Which calls get the change" });
  }

  /** Draws the bar again after the draft or the sidebar has changed, which may change an experiment's cost. */
  follow() {
    this.#form?.replan();
    this.draw();
  }

  /** Opens the form for an experiment.
   * @param {Setup} setup @param {boolean} [startsByItself] */
  setUp(setup, startsByItself) {
    const draft = this.view.context?.draft;
    this.draw();
    this.#form?.open(setup, () => ({ draft, live: draft?.allowed }), startsByItself);
  }

  draw() {
    const { player } = this;
    const { context, experiments } = this.view;
    const draft = context?.draft;
    this.element.hidden = !draft;
    if (!context || !draft || !experiments) return;
    const canRerun = !context.request.implied;
    if (this.#form?.experiments !== experiments)
      [this.#form, this.#drawn] = [new SetupForm(experiments, () => this.draw(), { canRunOn: canRerun }), ""];
    this.#drawFacts(draft);
    const { isBusy, isStopping, refusal } = experiments;
    const reusing = player.reuse.now(true);
    const isSettingUp = Boolean(this.#form.setup);
    const key = JSON.stringify([isBusy, isStopping, refusal, reusing, isSettingUp]);
    if (key === this.#drawn) return;
    this.#drawn = key;
    const choices = { "": "in this call", later: `in this and later calls of ${context.request.size.node}` };
    const chosen = this.scope.value;
    fill(
      this.scope,
      Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
    );
    const allow = () => (draft.allowed.push(refusal?.needs ?? ""), experiments.start(experiments.lastStart ?? {}));
    const rerun = canRerun && [
      button("Rerun from here", () => this.rerun(this.scope.value === "later"), {
        disabled: isBusy,
        title: "Run the graph on from just before this call, in a branch",
      }),
      h("label", "muted", "with the change ", this.scope),
    ];
    fill(
      this.element,
      refusal &&
        h(
          "div",
          { class: "box finding error", role: "alert" },
          h("div", "text", refusal.message),
          refusal.needs && h("div", {}, button(`Allow ${refusal.needs} and send`, allow)),
        ),
      this.#form.element,
      !isSettingUp &&
        h("div", "top", isBusy ? stopButton(experiments) : this.#buttons(experiments, draft), h("span", "gap"), rerun),
      h("div", "muted hint next-run", this.changes, this.model, canRerun && player.reuse.picker(reusing)),
    );
  }

  /** @param {Experiments} experiments @param {Draft} draft */
  #buttons(experiments, draft) {
    return [
      button("Send", () => experiments.start({ draft, live: draft.allowed, setup: { kind: "try" } }), {
        class: "primary",
        title: "Send only this request, once. No tool runs, and the state stays.",
      }),
      button("Sample…", () => this.setUp({ kind: "sample", most: 10 }), {
        title: "Send it many times, and count the outcomes. With a change, compare it with the original.",
      }),
      button("Find the cause…", () => this.setUp({ kind: "why", most: 200 }), {
        title: "Search the recorded request for the sentences that bring a reply about",
      }),
    ];
  }

  /** @param {Draft} draft */
  #drawFacts(draft) {
    const discard = () => {
      draft.discard();
      this.view.stopEditing();
    };
    const changes = draft.count && [h("span", "flag", plural(draft.count, "change")), " · ", link("Discard", discard)];
    if (this.changes.dataset.draft !== String(draft.count))
      fill(this.changes, changes || "Edit or drop any part, then send.");
    this.changes.dataset.draft = String(draft.count);
    const model = this.player.state.using.find((setting) => setting.is_model);
    const name = h("span", model?.changed ? "flag" : "", model?.text ?? "the graph's own model");
    fill(this.model, "Sends to ", name, ", as the sidebar says.");
  }

  /** Runs the graph on from just before the call, with the draft's changes.
   * @param {boolean} laterCalls whether the node's later calls get them too */
  async rerun(laterCalls) {
    const { player, view } = this;
    const body = { draft: view.context?.draft, laterCalls, ...player.reuse.now(true) };
    const started = await view.experiments?.act("rerun-request", body);
    if (started) await player.open(started.run, null);
  }
}
