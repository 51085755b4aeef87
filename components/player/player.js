// The player: holds the run and the cursor, and draws the panels.
import { ReadAhead } from "./ahead.js";
import { DiagramView } from "./diagram.js";
import { fill, h, reason } from "./dom.js";
import { openEditor } from "./editor.js";
import { contextBoxes, fieldBoxes, ranOn } from "./fields.js";
import { Footer } from "./footer.js";
import { Header } from "./header.js";
import { Loader } from "./loader.js";
import { MessageList } from "./messages.js";
import { Reuse } from "./reuse.js";
import { fieldChanges, messageChanges } from "./search.js";
import { failureBox } from "./tasks.js";
import { Timeline } from "./timeline.js";
import { whyColumn } from "./why.js";

/** @typedef {import("./reel.js").Reel} Reel */

const NOT_LOADED = "could not be loaded.";
const POLL_MS = 150;
const ADDRESS_MS = 120; // browsers limit how often a page may rewrite its address

export class Player {
  /** @param {import("./types.js").Host} host */
  constructor(host) {
    this.host = host;
    /** @type {Loader} set by the first `open`, before anything is drawn */
    this.loader = /** @type {any} */ (undefined);
    this.ahead = new ReadAhead(this);
    /** The snapshot on screen, which is the one that every action uses. */
    this.at = -1;
    /** @type {number | null} where the cursor will go once that snapshot has come */
    this.awaited = null;
    this.following = true;
    this.busy = false;
    this.notice = "";
    /** @type {import("./types.js").Setting[]} what going on will use */
    this.using = [];
    this.reuse = new Reuse(this);
    /** @type {import("./search.js").Marked | null} */
    this.marked = null;
    this.opening = 0;
    /** How many are under way. */
    this.loads = 0;
    this.pollTimer = 0;
    this.addressTimer = 0;
    this.header = new Header(this);
    this.timeline = new Timeline(this);
    this.diagram = new DiagramView(this);
    this.messages = new MessageList(this);
    this.footer = new Footer(this);
    /** @param {string} name @param {string} label */
    const column = (name, label) => h("section", { class: `scroll ${name}`, tabindex: 0, "aria-label": label });
    this.left = column("left", "Graph, fields and context");
    this.sideFields = h("div", "stack");
    this.state = column("state", "State");
    this.why = column("why", "Why it changed");
    this.left.append(this.diagram.element, this.sideFields);
    this.body = h("div", "body", this.left, h("div", "middle", this.messages.element, this.state), this.why);
    this.element = h("div", "reel player", h("p", "muted", "Opening the run…"));
    this.listening = new AbortController();
    const { signal } = this.listening;
    document.addEventListener("keydown", (event) => this.key(event), { signal });
    // A clicked button would keep the keyboard, and Space would press it again instead of playing.
    const release = (/** @type {MouseEvent} */ event) => {
      const pressed = /** @type {Element} */ (event.target).closest("button");
      if (event.detail && !pressed?.closest("[aria-expanded], .menu, dialog, [role=dialog]")) pressed?.blur();
    };
    document.addEventListener("click", release, { signal });
    document.addEventListener("fullscreenchange", () => document.fullscreenElement || this.present(false), { signal });
  }

  close() {
    this.listening.abort();
    this.timeline.pause();
    this.opening++;
    clearTimeout(this.pollTimer);
  }

  get reel() {
    return this.loader?.reel;
  }

  get destination() {
    return this.awaited ?? this.at;
  }

  get canEdit() {
    return Boolean(this.host.act) && !this.reel.head.viewOnly;
  }

  // Loading

  /** A run that the person chose.
   * @param {string} run @param {number | null} at */
  open(run, at) {
    this.steer();
    return this.arrive(run, at);
  }

  /** Tells the page that the person has taken the cursor in hand. */
  steer() {
    this.element.dispatchEvent(new Event("steer"));
  }

  /** @param {string} run @param {number | null} at null follows the end */
  async arrive(run, at) {
    const isSame = this.reel?.head.id === run;
    const isFirst = !this.reel;
    const loader = isSame ? this.loader : new Loader(this.host, run);
    /** @param {Reel} reel */
    const named = ({ last }) => (at === null || at > last || at < -last - 1 ? null : at < 0 ? last + 1 + at : at);
    const place = await this.load(loader, at, (reel) => named(reel) ?? this.end(reel));
    if (place === null) return;
    const { last } = this.reel;
    this.following = named(this.reel) === null;
    const isMissing = this.following && at !== null && last >= 0;
    this.notice = isMissing ? `This run has no snapshot ${at}. It has 0 to ${last}; this is the last.` : "";
    this.at = place;
    this.awaited = null;
    this.marked = null;
    this.timeline.pause();
    if (!isSame) this.timeline.open = new Set();
    if (!this.body.isConnected)
      fill(this.element, this.header.element, this.timeline.element, this.header.strip, this.body, this.footer.element);
    this.refresh();
    this.writeAddress();
    if (!isFirst) this.host.tell?.("moved");
    this.afterLoad(true);
  }

  /** After news that some run has changed. One that is running is being asked already. */
  catchUp() {
    if (this.reel.running) return;
    this.following ||= this.destination === this.reel.last;
    this.sync();
  }

  /** Fetches what the run has gained. */
  async sync() {
    const [wasRunning, before] = [this.reel.running, this.reel.progress];
    const end = await this.load(this.loader, null, (reel) => this.end(reel));
    if (end === null) return;
    const after = this.reel.progress;
    const hasGoneOn = wasRunning || after.own !== before.own;
    if (this.following && hasGoneOn) this.at = end;
    // Redrawing under the pointer would swallow clicks, so an idle poll draws nothing.
    if (after.own !== before.own) this.refresh();
    else if (after.branches !== before.branches) this.header.build();
    if (!hasGoneOn) return;
    if (!this.reel.running) (this.writeAddress(), this.host.tell?.("moved"));
    this.afterLoad(!wasRunning);
  }

  /** Brings a run up to date, and fetches the snapshot to stand at. Gives null if that fails or is overtaken.
   * @param {Loader} loader @param {number | null} near @param {(reel: Reel) => number} choose */
  async load(loader, near, choose) {
    const turn = ++this.opening;
    clearTimeout(this.pollTimer);
    this.loads++;
    try {
      await loader.update(near);
      const place = choose(loader.reel);
      await loader.fetch(() => [place]);
      if (turn !== this.opening) return null;
      this.loader = loader;
      return place;
    } catch (error) {
      if (this.reel) this.say(reason(error));
      else fill(this.element, h("div", { class: "box finding error", role: "alert" }, reason(error)));
      return null;
    } finally {
      this.loads--;
    }
  }

  /** The diagram and the findings come after the first picture.
   * @param {boolean} opened */
  async afterLoad(opened) {
    const { reel } = this;
    if (reel.running) this.pollTimer = setTimeout(() => this.sync(), POLL_MS);
    if (reel.running && !opened) return;
    try {
      reel.diagrams = await this.host.diagrams(reel.head.id);
      if (reel === this.reel && reel.snapshots[this.at]) this.diagram.draw(reel.snapshots[this.at]);
      const findings = reel.running ? [] : await this.header.waitFor(this.host.findings(reel.head.id));
      const outcomes = reel.ancestry.length > 1 ? ((await this.host.outcomes?.(reel.head.id)) ?? null) : null;
      const changed = JSON.stringify([findings, outcomes]) !== JSON.stringify([reel.findings, reel.outcomes]);
      reel.findings = findings;
      reel.outcomes = outcomes;
      if (reel === this.reel && changed) this.refresh();
    } catch (error) {
      if (reel === this.reel) this.say(reason(error));
    }
  }

  /** Where to stand when no snapshot is named: at what needs attention.
   * @param {Reel} reel */
  end(reel) {
    const outermost = reel.lanes.get("")?.at(-1) ?? -1;
    return reel.failedAt ?? (reel.running && this.timeline.open !== "all" ? outermost : reel.last);
  }

  /** Asks the host to do something. A refusal is shown, and gives null.
   * @param {string} action @param {object} body @param {string} run */
  async request(action, body, run = this.reel.head.id) {
    this.steer();
    this.busy = true;
    this.drawFooter();
    try {
      return await this.host.act?.(run, action, body);
    } catch (error) {
      this.say(reason(error));
      return null;
    } finally {
      this.busy = false;
      this.drawFooter();
    }
  }

  // The cursor

  /** A move that the person made.
   * @param {number} at */
  go(at) {
    this.timeline.pause();
    this.show(at);
  }

  /** @param {number} at */
  show(at) {
    if (!this.reel.outline[at]) return;
    this.steer();
    if (this.reel.lacking([at]).length) return void this.showOnceLoaded(at);
    this.at = at;
    this.awaited = null;
    this.following = at === this.timeline.stops.at(-1);
    if (this.notice.includes(NOT_LOADED)) this.notice = "";
    if (this.timeline.reveal(this.reel.outline[at])) this.timeline.build();
    this.draw();
  }

  /** The thumb moves at once. The rest stays at the old snapshot until the new one is here.
   * @param {number} at */
  async showOnceLoaded(at) {
    const { loader } = this;
    const isWanted = () => this.awaited === at && this.loader === loader;
    this.awaited = at;
    this.following = false;
    this.body.ariaBusy = "true";
    this.timeline.draw(this.reel.snapshots[this.at]);
    try {
      await loader.fetch(() => (isWanted() ? [at] : []));
      this.drawMarks();
      if (isWanted()) this.show(at);
    } catch (error) {
      if (!isWanted()) return;
      this.awaited = null;
      this.notice = `Snapshot ${at} ${NOT_LOADED} ${reason(error)}`;
      this.timeline.pause();
      this.refresh();
    }
  }

  /** @param {number} at the snapshot of the graph around it to go to */
  leaveSubgraph(at) {
    const { open } = this.timeline;
    if (open !== "all") open.delete(this.reel.snapshots[this.at].task ?? "");
    this.timeline.build();
    this.show(at);
  }

  /** @param {import("./search.js").Marked | null} marked */
  mark(marked) {
    this.marked = marked;
    this.refresh();
  }

  /** @param {string} name */
  markField(name) {
    this.mark(fieldChanges(name));
  }

  /** @param {string} id */
  markMessage(id) {
    this.mark(messageChanges(this.reel.table, id));
  }

  /** @param {number} direction */
  nextHit(direction) {
    const hits = this.marked?.hits ?? [];
    const hit =
      direction > 0
        ? (hits.find((at) => at > this.destination) ?? hits[0])
        : (hits.findLast((at) => at < this.destination) ?? hits.at(-1));
    if (hit !== undefined) this.go(hit);
  }

  /** @param {import("./drafts.js").Intent} intent */
  edit(intent) {
    this.steer();
    this.following = false; // the editor writes at the cursor, which must hold still
    this.timeline.pause();
    return openEditor(this, intent);
  }

  /** @param {import("./types.js").Setting[]} using @param {string | null} demoRun see Reuse */
  use(using, demoRun) {
    this.using = using;
    this.reuse.demoRun = demoRun;
    if (this.reel) this.drawFooter();
  }

  /** @param {string} notice */
  say(notice) {
    this.notice = notice;
    this.header.draw(this.reel.snapshots[this.at]);
  }

  /** @param {boolean} on */
  present(on) {
    this.element.classList.toggle("presenting", on);
    // Where full screen is not allowed, the class alone fills the window.
    if (on) this.element.requestFullscreen?.().catch(() => {});
    else if (document.fullscreenElement === this.element) document.exitFullscreen();
    if (on) this.timeline.slider.focus();
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    const isTyping =
      target.closest("input, textarea, select, [role=combobox], [role=listbox]") ||
      document.querySelector("dialog[open], [role=dialog]");
    if (!this.reel?.outline.length || isTyping || event.altKey || event.ctrlKey || event.metaKey) return;
    const { timeline } = this;
    /** @type {Record<string, (() => void) | undefined>} */
    const keys = {
      ArrowLeft: () => timeline.step(-1),
      ArrowRight: () => timeline.step(1),
      Home: () => timeline.step(-Infinity),
      End: () => timeline.step(Infinity),
      Escape: this.element.matches(".presenting") ? () => this.present(false) : undefined,
      " ": target.closest("button, summary, a") ? undefined : () => timeline.toggle(),
      "/": () => this.header.search.focus(),
      f: () => this.present(!this.element.matches(".presenting")),
    };
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]?.();
  }

  // Drawing

  /** After the run, or what is marked on it, has changed. */
  refresh() {
    this.marked?.update(this.reel);
    this.timeline.reveal(this.reel.outline[this.at]);
    this.header.build();
    this.timeline.build();
    this.draw();
  }

  drawFooter() {
    this.footer.draw(this.reel.snapshots[this.at]);
  }

  /** After more snapshots have come, which may hold more of what is marked. */
  drawMarks() {
    if (!this.marked) return;
    const found = this.marked.hits.length;
    this.marked.update(this.reel);
    if (this.marked.hits.length !== found) this.timeline.build();
    this.header.marks.draw();
  }

  draw() {
    const { reel } = this;
    const snapshot = reel.snapshots[this.at];
    this.body.ariaBusy = this.awaited === null ? null : "true";
    this.ahead.start();
    this.header.draw(snapshot);
    this.footer.draw(snapshot);
    const chats = snapshot ? reel.messageFields(snapshot) : [];
    this.timeline.element.hidden = this.left.hidden = this.why.hidden = !snapshot;
    this.messages.element.hidden = !chats.length;
    const isRoomy = !chats.length || reel.isMostlyFields(snapshot);
    this.state.hidden = !isRoomy;
    const { error } = reel.head.outcome;
    if (!snapshot)
      return fill(this.state, error ? failureBox(error) : h("p", "muted", "Waiting for the first snapshot…"));
    this.timeline.draw(snapshot);
    this.diagram.draw(snapshot);
    const fields = fieldBoxes(this, snapshot, chats, isRoomy);
    const titled = [
      fields.some(Boolean) && h("div", "heading", h("span", "title", chats.length ? "Fields" : "State")),
      ...fields,
    ];
    const live = !chats.length && reel.head.liveText && h("div", "card live text", reel.head.liveText);
    fill(this.state, isRoomy && titled, live);
    fill(this.sideFields, !isRoomy && titled, contextBoxes(this, snapshot), ranOn(reel.invocation(snapshot)));
    fill(this.why, ...whyColumn(this, snapshot));
    if (chats.length) this.messages.draw(snapshot, chats);
    else fill(this.messages.list);
    this.addressTimer ||= setTimeout(() => this.writeAddress(), ADDRESS_MS);
  }

  writeAddress() {
    clearTimeout(this.addressTimer);
    this.addressTimer = 0;
    // A notebook's frame has no address to rewrite.
    if (this.at < 0 || this.listening.signal.aborted || location.protocol === "about:") return;
    const address = this.host.address(this.reel.head.id, this.at) + (this.host.addressEnding?.() ?? "");
    history.replaceState(history.state, "", address);
  }
}
