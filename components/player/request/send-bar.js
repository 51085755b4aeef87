// The bar under a request, which sends it with the user's changes, or reruns the graph with them.
import { button, fill, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";

/** @typedef {import("./draft.js").Draft} Draft */
/** @typedef {import("./experiments.js").Experiments} Experiments */

export class SendBar {
  #drawn = "";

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

  draw() {
    const { player } = this;
    const { context, experiments } = this.view;
    const draft = context?.draft;
    this.element.hidden = !draft;
    if (!context || !draft || !experiments) return;
    this.#drawFacts(draft);
    const { isBusy, refusal } = experiments;
    const reusing = player.reuse.now(true);
    const key = JSON.stringify([experiments.key, isBusy, refusal, reusing]);
    if (key === this.#drawn) return;
    this.#drawn = key;
    const { node } = context.request.size;
    const canRerun = !context.request.implied;
    const choices = { "": "in this call", later: `in this and later calls of ${node}` };
    const chosen = this.scope.value;
    fill(
      this.scope,
      Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
    );
    const send = () => experiments.start("send", { draft, live: draft.allowed });
    const allow = () => (draft.allowed.push(refusal?.needs ?? ""), send());
    fill(
      this.element,
      refusal &&
        h(
          "div",
          { class: "box finding error", role: "alert" },
          h("div", "text", refusal.message),
          refusal.needs && h("div", {}, button(`Allow ${refusal.needs} and send`, allow)),
        ),
      h(
        "div",
        "top",
        isBusy
          ? button("Stop", () => experiments.stop(), { class: "danger" })
          : button("Send", send, {
              class: "primary",
              title: "Send only this request. No tool runs, and the state stays.",
            }),
        this.changes,
        h("span", "gap"),
        canRerun && [
          button("Rerun from here", () => this.#rerun(experiments, draft), {
            disabled: isBusy,
            title: "Run the graph on from just before this call, in a branch",
          }),
          h("label", "muted", "with the change ", this.scope),
        ],
      ),
      h("div", "muted hint next-run", this.model, canRerun && player.reuse.picker(reusing)),
    );
  }

  /** @param {Draft} draft */
  #drawFacts(draft) {
    const discard = () => {
      draft.discard();
      this.view.stopEditing();
    };
    const changes = draft.count && [h("span", "flag", plural(draft.count, "change")), " · ", link("Discard", discard)];
    const hint = h("span", "muted", "Edit or drop any part, then send. No tool runs.");
    if (this.changes.dataset.draft !== String(draft.count)) fill(this.changes, changes || hint);
    this.changes.dataset.draft = String(draft.count);
    const model = this.player.state.using.find((setting) => setting.is_model);
    const name = h("span", model?.changed ? "flag" : "", model?.text ?? "the graph's own model");
    fill(this.model, "Sends to ", name, ". Choose another under Model in the sidebar.");
  }

  /** @param {Experiments} experiments @param {Draft} draft */
  async #rerun(experiments, draft) {
    const { player } = this;
    const body = { draft, laterCalls: this.scope.value === "later", ...player.reuse.now(true) };
    const started = await experiments.act("rerun-request", body);
    if (started) await player.open(started.run, null);
  }
}
