// The experiments in the right-hand column: samples of the whole graph, and links to those on single model calls.
import { button, capped, fill, h, link } from "../core/dom.js";
import { experimentBoxes } from "./boxes.js";
import { Experiments } from "./experiments.js";
import { costText, SetupForm, stopButton } from "./setup.js";

/** @typedef {import("../types.js").SentExperiment} SentExperiment */

export class ExperimentPanel {
  /** @type {Experiments | null} */
  #experiments = null;
  /** @type {SetupForm | null} */
  #form = null;
  #at = -1;
  #controlsDrawn = "";

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    // The controls are apart from the boxes, since a redraw under the pointer would lose a click.
    this.controls = h("div", "stack");
    this.boxes = h("div", "stack");
    this.element = h("div", { class: "stack experiment-panel", hidden: true }, this.controls, this.boxes);
  }

  /** Draws for the snapshot at the cursor. Another run's experiments are fetched first. */
  follow() {
    const { run, state } = this.player;
    if (this.#experiments?.run !== run) {
      this.close();
      const experiments = (this.#experiments = new Experiments(this.player, null, () => this.#draw()));
      this.#form = new SetupForm(experiments, () => this.#draw());
      experiments.update();
    } else if (this.#at === state.at) return;
    this.#at = state.at;
    if (this.#form?.setup) this.#form.close();
    this.#draw();
  }

  /** Stops following the experiments. The next `follow` fetches them anew. */
  close() {
    if (this.#experiments) this.#experiments.isClosed = true;
    this.#experiments = null;
  }

  /** The link that sets up samples of the graph from the cursor. */
  sampleLink() {
    const title = "Run the graph on from this snapshot many times, and count the outcomes";
    return link("Sample from here…", () => this.#setUp({ kind: "sample", most: 10, whole: true }, this.#at), { title });
  }

  /** The line under "How it ends" that samples both runs with one click.
   * @param {import("../types.js").Outcomes} outcomes */
  comparisonOffer({ comparison, original }) {
    if (!comparison || !this.player.canEdit) return null;
    const { samples, behaviour, cost } = comparison;
    const setup = { kind: "sample", most: samples, behaviour, whole: true, against: original };
    const start = () => this.#experiments?.isBusy || this.#experiments?.start({ at: null, call: null, setup });
    return h(
      "div",
      "wide chance",
      "Was that chance? ",
      link(`Sample both ${samples} times`, start),
      h("div", "muted hint", costText(cost)),
    );
  }

  /** @param {import("./setup.js").Setup} setup @param {number | null} at */
  #setUp(setup, at) {
    this.player.hold();
    this.#form?.open(setup, () => ({ at, call: null }));
    this.element.scrollIntoView({ block: "nearest" });
  }

  #draw() {
    const [experiments, form, { player }] = [this.#experiments, this.#form, this];
    if (!experiments || !form) return;
    const isAtEnd = this.#at === player.run.last;
    const here = experiments.list.filter(({ at, kind }) => kind !== "try" && (isAtEnd || at === this.#at));
    const isDrawn = (/** @type {SentExperiment} */ item) =>
      item.call === null && (item.isAgainst || item.at === this.#at);
    const { isBusy, isStopping, refusal } = experiments;
    const key = JSON.stringify([experiments.key, isBusy, isStopping, refusal, form.element.isConnected]);
    if (key !== this.#controlsDrawn)
      fill(
        this.controls,
        refusal && h("div", { class: "box finding error text", role: "alert" }, refusal.message),
        form.element,
        isBusy && h("div", "top", stopButton(experiments)),
      );
    this.#controlsDrawn = key;
    const setUp = (/** @type {import("./setup.js").Setup} */ setup) => this.#setUp(setup, null);
    const others = here.filter((item) => !isDrawn(item)).reverse();
    fill(
      this.boxes,
      ...experimentBoxes(experiments, here.filter(isDrawn), { setUp }),
      others.length > 0 && h("div", "heading", h("span", "title", "Experiments")),
      ...capped(others, (item) => this.#row(item), 3),
    );
    this.element.hidden = !(here.length || isBusy || refusal || form.setup);
  }

  /** @param {SentExperiment} experiment */
  #row({ kind, at, call, result, status }) {
    const open = () => (call === null ? this.player.go(at) : this.player.openModelCall({ at, call }));
    const name = `${kind === "why" ? "Search" : "Samples"} at ${at}`;
    return button([h("b", {}, name), h("span", "line muted", result?.headline ?? status)], open, {
      class: "experiment-row",
    });
  }
}
