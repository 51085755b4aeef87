// Lays out the player's panels, and redraws the ones that a change of state affects.
import { ExperimentPanel } from "../experiments/panel.js";
import { Footer } from "../footer/footer.js";
import { Header } from "../header/header.js";
import { DiagramView } from "../inspector/diagram.js";
import { contextBoxes, fieldBoxes, modelAndVersions } from "../inspector/fields.js";
import { StoreView } from "../inspector/store.js";
import { failureBox } from "../inspector/tasks.js";
import { WriterLine } from "../inspector/who-wrote.js";
import { whyColumn } from "../inspector/why.js";
import { MessageList } from "../messages/list.js";
import { OutlineView } from "../outline/outline.js";
import { RequestView } from "../request/view.js";
import { Timeline } from "../timeline/timeline.js";
import { fill, h, link } from "./dom.js";
import { errorText } from "./format.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("../types.js").Snapshot} Snapshot */

/** @param {string} name @param {string} label */
const column = (name, label) => h("section", { class: `scroll ${name}`, tabindex: 0, "aria-label": label });

/** Owns every panel. `refresh` redraws everything, and `draw` redraws what depends on the cursor. */
export class Screen {
  #isIncomplete = false;
  /** Counts draws, so that values which arrive late redraw only the draw that missed them. */
  #draws = 0;

  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.header = new Header(player);
    this.timeline = new Timeline(player);
    this.tabs = new Tabs(player);
    this.messages = new MessageList(player);
    this.writer = new WriterLine(player);
    this.footer = new Footer(player);
    this.request = new RequestView(player);
    this.experiments = new ExperimentPanel(player);
    this.left = column("left", "Graph, fields and context");
    this.sideFields = h("div", "stack");
    this.fields = column("state", "State");
    this.why = column("why", "Why it changed");
    this.left.append(this.tabs.element, this.sideFields);
    this.body = h("div", "body", this.left, h("div", "middle", this.messages.element, this.fields), this.why);
    this.element = h("div", "reel player", h("p", "muted", "Opening the run…"));
    const { signal } = player.listening;
    document.addEventListener("fullscreenchange", () => document.fullscreenElement || this.present(false), { signal });
  }

  /** @param {string} trouble why there is no run to show */
  showOnly(trouble) {
    fill(this.element, h("div", { class: "box finding error", role: "alert" }, trouble));
  }

  get isPresenting() {
    return this.element.matches(".presenting");
  }

  /** @param {boolean} on */
  present(on) {
    this.element.classList.toggle("presenting", on);
    // Where full screen is not allowed, the class alone fills the window.
    if (on) this.element.requestFullscreen?.().catch(() => {});
    else if (document.fullscreenElement === this.element) document.exitFullscreen();
    if (on) this.timeline.playback.slider.focus();
  }

  /** Redraws only what a change of state affects, because a redraw under the pointer can swallow a click.
   * @param {State} before */
  follow(before) {
    const { state, snapshot } = this.player;
    /** @param {(keyof State)[]} names */
    const changed = (...names) => names.some((name) => state[name] !== before[name]);
    if (changed("using")) this.footer.drawUsing();
    if (JSON.stringify(state.using) !== JSON.stringify(before.using)) this.request.sendBar.follow();
    if (changed("demoRun", "reuse", "liveTools")) this.request.sendBar.draw();
    if (changed("marked", "open", "showsQuietSteps")) return this.refresh();
    if (changed("at", "modelCall", "tab", "messageField", "messageView")) return this.draw();
    if (changed("partOrder")) this.request.drawParts();
    if (changed("awaited")) this.drawThumb();
    if (changed("notice")) this.header.draw(snapshot);
    if (changed("isBusy", "demoRun", "reuse", "liveTools")) this.footer.draw(snapshot);
  }

  /** Redraws everything, after the run, the marks or the open subgraphs have changed. */
  refresh() {
    const { state, run } = this.player;
    if (!this.body.isConnected)
      fill(
        this.element,
        this.header.element,
        this.timeline.element,
        this.header.strip,
        this.writer.element,
        this.body,
        this.request.element,
        this.footer.element,
      );
    state.marked?.update(run);
    this.header.build();
    this.timeline.build();
    this.footer.drawUsing();
    this.draw();
  }

  /** Searches the snapshots that have just arrived, and marks any new hits. */
  drawMarks() {
    const { marked } = this.player.state;
    if (!marked) return;
    const found = marked.hits.length;
    marked.update(this.player.run);
    if (marked.hits.length !== found) this.timeline.build();
    this.header.marks.draw();
  }

  drawThumb() {
    const { state, snapshot } = this.player;
    this.body.ariaBusy = state.awaited === null && !this.#isIncomplete ? null : "true";
    if (snapshot) this.timeline.draw(snapshot);
  }

  draw() {
    this.#draws++;
    this.#showIncomplete(false);
    this.drawPart(() => this.#drawPanels());
  }

  /** Draws something that may read held-back values. If it does, the panels stay blank until those have arrived.
   * @param {() => void} draw */
  drawPart(draw) {
    const { player } = this;
    const { table } = player.run;
    const missed = table.attempt(draw);
    if (!missed.length) return;
    const turn = this.#draws;
    this.#showIncomplete(true);
    table.fetch(missed).then(
      () => turn === this.#draws && this.draw(),
      (error) => turn === this.#draws && player.showNotice(errorText(error)),
    );
  }

  /** @param {boolean} isIncomplete */
  #showIncomplete(isIncomplete) {
    if (isIncomplete === this.#isIncomplete) return;
    this.#isIncomplete = isIncomplete;
    this.body.classList.toggle("incomplete", isIncomplete);
    this.drawThumb();
  }

  #drawPanels() {
    const { player } = this;
    const { run, snapshot } = player;
    this.drawThumb();
    if (run.arrived.length < run.outline.length || run.table.heldBack.size) player.prefetcher.start();
    this.header.draw(snapshot);
    this.footer.draw(snapshot);
    this.writer.draw();
    this.request.follow();
    this.body.hidden = this.footer.element.hidden = !this.request.element.hidden;
    if (this.body.hidden) return this.experiments.close();
    const chats = snapshot ? run.messageFields(snapshot) : [];
    this.timeline.element.hidden = this.left.hidden = this.why.hidden = !snapshot;
    this.messages.element.hidden = !chats.length;
    const isRoomy = !chats.length || run.isMostlyFields(snapshot);
    this.fields.hidden = !isRoomy;
    const { error } = run.head.outcome;
    if (!snapshot)
      return fill(this.fields, error ? failureBox(error) : h("p", "muted", "Waiting for the first snapshot…"));
    this.tabs.draw(snapshot);
    const fields = fieldBoxes(player, snapshot, chats, isRoomy);
    const titled = [
      fields.some(Boolean) && h("div", "heading", h("span", "title", chats.length ? "Fields" : "State")),
      ...fields,
    ];
    const live = !chats.length && run.head.liveText && h("div", "card live text", run.head.liveText);
    fill(this.fields, isRoomy && titled, live);
    fill(
      this.sideFields,
      !isRoomy && titled,
      contextBoxes(player, snapshot),
      modelAndVersions(run.invocation(snapshot)),
    );
    this.experiments.follow();
    fill(this.why, ...whyColumn(player, snapshot));
    if (chats.length) this.messages.draw(snapshot, chats);
    else fill(this.messages.list);
  }
}

// The left column's tabs

/**
 * @typedef {object} Tab
 * @property {string} name
 * @property {HTMLElement} element
 * @property {(snapshot: Snapshot) => boolean} isOffered
 * @property {(snapshot: Snapshot, hasTabs: boolean) => void} draw if there are no tabs, it shows its own title
 */

/** The top of the left column: the Outline, Store and Graph views. Tabs appear only if the run has more than one of
 * them. */
class Tabs {
  /** @param {import("./player.js").Player} player */
  constructor(player) {
    this.player = player;
    /** @type {Tab[]} the first available one is shown until the user chooses */
    this.all = [new OutlineView(player), new StoreView(player), new DiagramView(player)];
    this.names = h("div", { class: "heading tabs", role: "group", "aria-label": "Views" });
    this.element = h(
      "div",
      "tabbed",
      this.names,
      this.all.map((tab) => tab.element),
    );
    this.drawn = "";
  }

  /** @param {Snapshot} snapshot */
  draw(snapshot) {
    const { player } = this;
    const offered = this.all.filter((tab) => tab.isOffered(snapshot));
    const shown = offered.find((tab) => tab.name === player.state.tab) ?? offered.at(0);
    const hasTabs = offered.length > 1;
    for (const tab of this.all) tab.element.hidden = tab !== shown;
    this.element.hidden = !shown;
    this.names.hidden = !hasTabs;
    const key = [shown, ...offered].map((tab) => tab?.name).join();
    if (key !== this.drawn) {
      const name = (/** @type {Tab} */ tab) =>
        link(tab.name, () => player.dispatch({ type: "tabChosen", tab: tab.name }), {
          class: `title link${tab === shown ? " current" : ""}`,
          "aria-pressed": String(tab === shown),
        });
      fill(this.names, offered.map(name));
      this.drawn = key;
    }
    shown?.draw(snapshot, hasTabs);
  }
}
