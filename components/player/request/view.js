// The request view, which takes the place of the player's columns while a model call is open. The request's parts are
// on the left, the replies are on the right, and the bar that sends it again is below.
import { button, fill, h } from "../core/dom.js";
import { duration, errorText, number, plural } from "../core/format.js";
import { experimentBoxes } from "../experiments/boxes.js";
import { Experiments } from "../experiments/experiments.js";
import { answerMark, responseOf } from "../inspector/calls.js";
import { card } from "../messages/card.js";
import { modelCallsAt, requestIn } from "./data.js";
import { draftOf } from "./draft.js";
import { comparisons, partList, shareBar } from "./part-list.js";
import { SendBar } from "./send-bar.js";
import { sizePlot } from "./size-plot.js";

/** @typedef {import("./data.js").CallAddress} CallAddress */
/** @typedef {import("./parts.js").PartContext} PartContext */
/** @typedef {import("../types.js").RequestSize} RequestSize */

const LONGEST_OPEN_PROMPT = 400; // tokens

/** Fetches and draws the model call that `state.modelCall` names. */
export class RequestView {
  /** @type {CallAddress | null} the call that is drawn or being fetched */
  #address = null;
  /** @type {PartContext | null} null until the request has arrived */
  context = null;
  /** @type {Experiments | null} */
  experiments = null;
  /** @type {{stamp: string, list: RequestSize[]}} the sizes of a run's requests, as long as that run stays as it is */
  #sizes = { stamp: "", list: [] };
  /** @type {{setup: import("../types.js").GuidedSetup, isFree: boolean} | null} to set up once its call is open */
  guided = null;

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.head = h("div", "top request-head");
    this.parts = h("section", { class: "scroll request-parts", tabindex: 0, "aria-label": "Parts" });
    this.reply = h("section", { class: "scroll request-reply", tabindex: 0, "aria-label": "Reply" });
    this.plot = h("div");
    this.newReplies = h("div", { class: "stack", "aria-live": "polite" });
    this.sendBar = new SendBar(this);
    this.element = h(
      "section",
      { class: "request", "aria-label": "Request", hidden: true },
      this.head,
      h("div", "request-columns", this.parts, h("div", "request-side", this.reply, this.plot)),
      this.sendBar.element,
    );
  }

  /** The recorded call. An implied request has none. */
  get call() {
    const address = this.#address;
    return address ? modelCallsAt(this.player.run, address.at)[address.call] : undefined;
  }

  /** Shows, changes or hides the view, to match the state. */
  follow() {
    const address = this.player.state.modelCall;
    if (address === this.#address) return;
    const wasHidden = !this.#address;
    [this.#address, this.context] = [address, null];
    if (this.experiments) this.experiments.isClosed = true;
    this.experiments = null;
    fill(this.newReplies);
    this.element.classList.remove("has-bars");
    this.element.hidden = !address;
    if (!address) return [this.head, this.parts, this.reply, this.plot].forEach((element) => fill(element));
    if (wasHidden) this.#drawHead();
    this.#load(address, wasHidden);
  }

  /** @param {CallAddress} address @param {boolean} takesFocus */
  async #load(address, takesFocus) {
    const { player } = this;
    const { host, run } = player;
    const isWanted = () => this.#address === address;
    this.element.ariaBusy = "true";
    try {
      const request = requestIn(await player.loader.fetchRequest(address), address);
      if (!isWanted()) return;
      const opened = new Set(request.size.system <= LONGEST_OPEN_PROMPT ? ["part system"] : []);
      const draft = player.canEdit ? draftOf(run.head.id, address) : null;
      const changed = () => this.sendBar.follow();
      const context = (this.context = { player, request, sources: {}, causes: [], opened, draft, changed });
      this.experiments = new Experiments(player, address, () => this.#drawExperiments());
      this.experiments.update();
      this.element.ariaBusy = null;
      this.draw();
      this.parts.scrollTo(0, 0);
      this.#setUpGuided();
      if (takesFocus) this.parts.focus({ preventScroll: true });
      // The rest takes a pass over the run and a search of the project, so it follows the first paint.
      const stamp = `${run.head.id} ${run.last} ${run.head.stamp}`;
      if (this.#sizes.stamp !== stamp) this.#sizes = { stamp, list: await host.requestSizes(run.head.id) };
      if (!isWanted()) return;
      this.#drawHead();
      this.#drawPlot();
      context.sources = await host.requestSources(run.head.id, address);
      if (isWanted() && request.parts.some((part) => part.index in context.sources)) this.drawParts();
    } catch (error) {
      if (!isWanted()) return;
      if (!this.context) player.dispatch({ type: "modelCallClosed" });
      player.showNotice(errorText(error));
    }
  }

  draw() {
    this.#drawHead();
    this.drawParts();
    this.#drawReply();
    this.#drawPlot();
    this.sendBar.draw();
  }

  /** Closes the text boxes, after the draft has been discarded. */
  stopEditing() {
    const opened = this.context?.opened ?? new Set();
    for (const key of opened) if (key.startsWith("edit ")) opened.delete(key);
    this.drawParts();
    this.sendBar.follow();
  }

  #drawExperiments() {
    const { experiments, context } = this;
    if (!experiments || !context) return;
    /** @type {import("../experiments/boxes.js").Actions} */
    const actions = {
      setUp: (setup) => this.sendBar.setUp(setup),
      reveal: (part) => this.reveal(part),
      leaveOut: (search, then) => this.#leaveOut(search, then),
    };
    const [count, wasBusy] = [this.newReplies.children.length, this.newReplies.ariaBusy];
    fill(this.newReplies, ...experimentBoxes(experiments, experiments.list, actions));
    this.newReplies.ariaBusy = experiments.isBusy ? "true" : null;
    // While the bars fill, the user may scroll elsewhere.
    const isNews = experiments.liveText || count !== this.newReplies.children.length || !experiments.isBusy;
    if (isNews && (experiments.isBusy || wasBusy))
      this.newReplies.firstElementChild?.scrollIntoView({ block: "nearest" });
    this.element.classList.toggle("has-bars", Boolean(this.newReplies.querySelector("[data-experiment]")));
    this.#markCauses(context, experiments.list.findLast(({ causes }) => causes.length)?.causes ?? []);
    this.sendBar.draw();
  }

  /** @param {PartContext} context @param {import("../types.js").SentCause[]} causes */
  #markCauses(context, causes) {
    const places = causes.flatMap(({ cause }) => cause.places);
    if (JSON.stringify(places) === JSON.stringify(context.causes)) return;
    context.causes = places;
    for (const { part } of places) context.opened.add(`part ${part}`);
    if (places.length) this.reveal(places[0].part);
  }

  /** Replaces the draft with these texts.
   * @param {import("../types.js").EditedText[]} texts */
  #draftOnly(texts) {
    this.context?.draft?.discard();
    this.context?.draft?.add(texts);
    for (const { part } of texts) this.context?.opened.add(`part ${part}`);
    this.stopEditing();
  }

  /** Takes a search's causes out of the request, and then reruns the graph or sets up a comparison.
   * @param {import("../types.js").SentExperiment} search @param {"sample" | "rerun"} then */
  async #leaveOut({ id, behaviour }, then) {
    const without = await this.experiments?.act("without-cause", { id });
    if (!without) return;
    this.context?.draft?.add(without.texts);
    this.drawParts();
    if (then === "rerun") this.sendBar.rerun(true);
    else this.sendBar.setUp({ kind: "sample", most: 20, behaviour });
  }

  #setUpGuided() {
    if (!this.guided) return;
    const { setup, isFree } = this.guided;
    this.guided = null;
    this.#draftOnly(setup.texts);
    const { kind, most, behaviour } = setup;
    this.sendBar.setUp({ kind: kind === "why" ? "why" : "sample", most, behaviour: behaviour ?? undefined }, isFree);
  }

  get #knownSizes() {
    return this.#sizes.stamp.startsWith(`${this.player.run.head.id} `) ? this.#sizes.list : [];
  }

  #drawHead() {
    const { player } = this;
    const back = button("← Back", () => player.dispatch({ type: "modelCallClosed" }), {
      title: "Back to the state (Esc)",
    });
    if (!this.context) return fill(this.head, back, h("span", "muted", "Opening the request…"));
    const { size, model } = this.context.request;
    const order = (/** @type {RequestSize} */ other) => other.at - size.at || other.call - size.call;
    const step = (/** @type {string} */ label, /** @type {RequestSize | undefined} */ to) =>
      button(label, () => to && player.openModelCall(to), { disabled: !to });
    fill(
      this.head,
      back,
      h("h2", "strong", `Request from ${size.node}`),
      h("span", "muted", `to ${model === "unknown" ? "an unknown model" : model}`),
      h("b", { "data-tokens": size.tokens }, `${size.counted ? "" : "about "}${plural(size.tokens, "token")}`),
      size.cached !== null && h("span", "muted", `${number(size.cached)} cached`),
      h("span", "gap"),
      step(
        "Previous request",
        this.#knownSizes.findLast((other) => order(other) < 0),
      ),
      step(
        "Next request",
        this.#knownSizes.find((other) => order(other) > 0),
      ),
    );
  }

  drawParts() {
    const { context } = this;
    if (!context) return;
    const reveal = (/** @type {string} */ name) => this.reveal(name);
    fill(this.parts, shareBar(context.request.size), ...comparisons(context, reveal), ...partList(context, this.call));
  }

  /** Opens a part, and scrolls to it.
   * @param {string} name */
  reveal(name) {
    this.context?.opened.add(`part ${name}`);
    this.player.dispatch({ type: "partOrderChosen", order: "in order" });
    this.drawParts();
    const row = this.parts.querySelector(`[data-part="${CSS.escape(name)}"]`);
    (row?.querySelector("mark") ?? row)?.scrollIntoView({ block: "nearest" });
  }

  #drawReply() {
    const { call } = this;
    const { table } = this.player.run;
    const saved = this.context?.request.reply;
    const tokens = call?.usage?.output_tokens;
    const facts = [tokens !== undefined && plural(tokens, "token"), call?.ms && !call.answered && duration(call.ms)];
    fill(
      this.reply,
      h(
        "div",
        "heading",
        h("span", "title", call?.error ? "The call failed" : "Recorded reply"),
        answerMark(call?.answered),
        h("span", "muted", facts.filter(Boolean).join(" · ")),
      ),
      (call ? responseOf(table, call) : saved && card(table.message(saved), { copy: true })) ||
        h("p", "muted", "No reply was recorded."),
      this.newReplies,
    );
  }

  #drawPlot() {
    const sizes = this.#knownSizes;
    const open = (/** @type {RequestSize} */ size) => this.player.openModelCall(size);
    fill(this.plot, this.context && sizes.length > 1 && sizePlot(sizes, this.context.request.size, open));
  }
}
