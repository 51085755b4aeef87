// The form that sets an experiment up. It shows the most that the experiment can cost before it can be started.
import { button, fill, h } from "../core/dom.js";
import { errorText, number, plural } from "../core/format.js";

/** @typedef {import("../types.js").Behaviour} Behaviour */
/** @typedef {import("../types.js").SentPlan} SentPlan */
/**
 * @typedef {object} Setup statereel/server/experiment_routes.py reads it
 * @property {"sample" | "why"} kind
 * @property {number} most the samples of each variant, or a search's budget
 * @property {Behaviour | null} [behaviour] if it is left out, the likely test is offered
 * @property {boolean} [whole]
 * @property {string} [against]
 * @property {boolean} [for_both]
 * @property {boolean} [with_question]
 * @property {string} [add_to]
 */

const TYPING_MS = 150;

/** @param {import("../types.js").ExperimentCost} cost */
export function costText({ calls, tokens }) {
  return calls
    ? `At most ${plural(calls, "model call")}, which send about ${number(tokens)} tokens.`
    : "No model is called.";
}

/** @param {string} label @param {Record<string, string>} options @param {string} chosen @param {(value: string) => void} choose */
function select(label, options, chosen, choose) {
  const element = h(
    "select",
    { "aria-label": label, onchange: () => choose(element.value) },
    Object.entries(options).map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return element;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} set */
function checkbox(label, checked, set) {
  const box = h("input", { type: "checkbox", checked, onchange: () => set(box.checked) });
  return h("label", {}, box, ` ${label}`);
}

export class SetupForm {
  /** @type {Setup | null} null while the form is closed */
  setup = null;
  /** @type {SentPlan | null} */
  #plan = null;
  /** @type {() => object} gives the rest of the request: its place, and the draft */
  #about = () => ({});
  #turn = 0;
  #timer = 0;
  #startsByItself = false;

  /** @param {import("./experiments.js").Experiments} experiments @param {() => void} toggled it was opened or closed
   * @param {{canRunOn?: boolean}} offers */
  constructor(experiments, toggled, offers = {}) {
    this.experiments = experiments;
    this.toggled = toggled;
    this.offers = offers;
    this.fields = h("div", "top setup-fields");
    this.count = h("span");
    this.most = h("label");
    this.cost = h("span", { class: "setup-cost", "data-cost": true, role: "status" });
    this.start = h("button", "primary", "Start");
    const submit = (/** @type {Event} */ event) => (event.preventDefault(), this.#submit());
    this.element = h(
      "form",
      { class: "box setup", "aria-label": "Set up the experiment", hidden: true, onsubmit: submit, novalidate: true },
      this.fields,
      h(
        "div",
        "top",
        this.start,
        button("Cancel", () => this.close()),
        this.cost,
      ),
    );
  }

  /** @param {Setup} setup @param {() => object} about @param {boolean} [startsByItself] for one that costs nothing */
  open(setup, about, startsByItself = false) {
    [this.setup, this.#about, this.#plan, this.#startsByItself] = [setup, about, null, startsByItself];
    this.element.hidden = false;
    this.#drawMost(setup);
    this.#drawFields(setup);
    this.toggled();
    this.replan(0);
  }

  close() {
    [this.setup, this.element.hidden] = [null, true];
    this.#turn++;
    this.toggled();
  }

  #submit() {
    if (!this.setup || this.start.disabled) return;
    this.experiments.start({ ...this.#about(), setup: this.setup });
    this.close();
  }

  /** Asks again what it would cost. Call it when anything that the experiment depends on has changed. */
  replan(wait = TYPING_MS) {
    const { setup, experiments } = this;
    if (!setup) return;
    const turn = ++this.#turn;
    this.start.disabled = true;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      const body = { ...experiments.address, ...this.#about(), setup };
      /** @type {SentPlan} */
      const plan = await experiments.player.host
        .act?.(experiments.run.head.id, "plan-experiment", body)
        .catch((error) => ({ cost: null, problem: errorText(error), variants: [], tools: [], checks: [] }));
      if (turn === this.#turn) this.#show(setup, plan);
    }, wait);
  }

  /** @param {Setup} setup @param {SentPlan} plan */
  #show(setup, plan) {
    const isFirst = !this.#plan;
    this.#plan = plan;
    if (setup.behaviour === undefined) {
      setup.behaviour = plan.likely ?? (setup.kind === "why" ? { says: "" } : null);
      this.#drawFields(setup);
      return this.replan(0);
    }
    if (isFirst) this.#drawFields(setup);
    const isEmpty = setup.behaviour?.says === "";
    const each = plan.variants.length > 1 ? ` of each: “${plan.variants.join("” and “")}”` : "";
    fill(this.count, setup.kind === "why" ? " calls" : ` samples${each}`);
    fill(this.cost, plan.cost ? costText(plan.cost) : isEmpty ? "Type the text to look for." : plan.problem);
    this.cost.classList.toggle("error", !plan.cost && !isEmpty);
    this.start.disabled = !plan.cost;
    if (this.#startsByItself) this.#submit();
    this.#startsByItself = false;
  }

  /** Drawn only once, since a number's box cannot get its selection back. @param {Setup} setup */
  #drawMost(setup) {
    const isSearch = setup.kind === "why";
    const box = h("input", {
      type: "number",
      "aria-label": isSearch ? "Budget" : "Samples",
      value: String(setup.most),
      oninput: () => ((setup.most = box.valueAsNumber), this.replan()),
    });
    fill(this.most, isSearch ? "Search with at most " : setup.add_to ? "Go up to " : "Take ", box, this.count);
  }

  /** @param {Setup} setup */
  #drawFields(setup) {
    const isSearch = setup.kind === "why";
    /** @param {Partial<Setup>} values */
    const set = (values) => (Object.assign(setup, values), this.replan());
    const hasOtherModel = this.experiments.player.state.using.some((setting) => setting.is_model && setting.changed);
    const isNew = !setup.add_to;
    const repeated = { request: "this request", graph: "the graph from here" };
    fill(
      this.fields,
      this.most,
      !isSearch &&
        isNew &&
        this.offers.canRunOn &&
        h(
          "label",
          {},
          "Repeat ",
          select("What to repeat", repeated, setup.whole ? "graph" : "request", (how) =>
            set({ whole: how === "graph" }),
          ),
        ),
      (isNew || !isSearch) && this.#testFields(setup, set),
      isSearch &&
        isNew &&
        checkbox("Search the question too", Boolean(setup.with_question), (on) => set({ with_question: on })),
      !isSearch &&
        isNew &&
        hasOtherModel &&
        checkbox("Compare with the model that answered", !setup.for_both, (on) => set({ for_both: !on })),
    );
  }

  /** @param {Setup} setup @param {(values: Partial<Setup>) => void} set */
  #testFields(setup, set) {
    const { behaviour } = setup;
    const { tools = [], checks = [] } = this.#plan ?? {};
    const kind = !behaviour ? "" : behaviour.calls ? "calls" : behaviour.check ? "check" : "says";
    /** @type {Record<string, [string, Behaviour | null]>} */
    const tests = {
      ...(setup.kind === "sample" && !(setup.add_to && behaviour) && { "": ["(no test)", null] }),
      ...((tools.length > 0 || kind === "calls") && { calls: ["calls the tool", { calls: tools.slice(0, 1) }] }),
      says: ["says", { says: "" }],
      ...((checks.length > 0 || kind === "check") && { check: ["passes", { check: checks[0] }] }),
    };
    const labels = Object.fromEntries(Object.entries(tests).map(([name, [label]]) => [name, label]));
    const named = (/** @type {string[]} */ names) => Object.fromEntries(names.map((name) => [name, name]));
    const text = h("input", { "aria-label": "Text", value: behaviour?.says ?? "", placeholder: "this text" });
    text.addEventListener("input", () => set({ behaviour: { says: text.value } }));
    const choose = (/** @type {string} */ name) => (set({ behaviour: tests[name][1] }), this.#drawFields(setup));
    return h(
      "span",
      "top",
      "Test whether it",
      select("Test", labels, kind, choose),
      kind === "says" && text,
      behaviour?.calls &&
        select("Tool", named([...tools, ...behaviour.calls]), behaviour.calls[0], (name) =>
          set({ behaviour: { calls: [name] } }),
        ),
      behaviour?.check && select("Function", named(checks), behaviour.check, (check) => set({ behaviour: { check } })),
    );
  }
}

/** The button that stops an experiment. Pressed again, it drops the replies that are on their way.
 * @param {import("./experiments.js").Experiments} experiments */
export function stopButton(experiments) {
  const { isStopping } = experiments;
  return [
    button(isStopping ? "Stop now" : "Stop", () => experiments.stop(), { class: "danger" }),
    isStopping && h("span", "muted", "Waiting for the replies that are on their way."),
  ];
}
