// The player: holds the run and the cursor, and draws the panels. Scrubbing asks the host for nothing.
import { DiagramView } from "./diagram.js";
import { fill, h, reason } from "./dom.js";
import { openEditor } from "./editor.js";
import { contextBoxes, fieldBoxes, ranOn } from "./fields.js";
import { Footer } from "./footer.js";
import { Header } from "./header.js";
import { MessageList } from "./messages.js";
import { Reel } from "./reel.js";
import { fieldChanges, messageChanges } from "./search.js";
import { failureBox } from "./tasks.js";
import { Timeline } from "./timeline.js";
import { whyColumn } from "./why.js";

const POLL_MS = 150;
const ADDRESS_MS = 120; // browsers limit how often a page may rewrite its address

export class Player {
  /** @param {import("./types.js").Host} host */
  constructor(host) {
    this.host = host;
    /** @type {Reel} set by the first `open`, before anything is drawn */
    this.reel = /** @type {any} */ (undefined);
    this.at = -1;
    this.following = true;
    this.busy = false;
    this.notice = "";
    /** @type {import("./types.js").Setting[]} what going on will use */
    this.using = [];
    /** @type {import("./search.js").Marked | null} */
    this.marked = null;
    this.opening = 0;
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

  get canEdit() {
    return Boolean(this.host.act) && !this.reel.head.viewOnly;
  }

  // Loading

  /** @param {string} run @param {number | null} at null follows the end */
  async open(run, at) {
    const isSame = this.reel?.head.id === run;
    const isFirst = !this.reel;
    if (!(await this.load(run, isSame))) return;
    const { last } = this.reel;
    const wanted = at !== null && at < 0 ? last + 1 + at : at;
    const exists = wanted !== null && wanted >= 0 && wanted <= last;
    this.notice =
      wanted === null || exists || last < 0
        ? ""
        : `This run has no snapshot ${at}. It has 0 to ${last}; this is the last.`;
    this.following = !exists;
    this.at = exists ? wanted : this.end();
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

  /** Fetches what the run has gained. */
  async sync() {
    const [wasRunning, { liveText }, count] = [this.reel.running, this.reel.head, this.reel.last];
    if (!(await this.load(this.reel.head.id, true))) return;
    if (this.following) this.at = this.end();
    // Redrawing under the pointer would swallow clicks, so an idle poll draws nothing.
    if (!wasRunning || !this.reel.running || count !== this.reel.last || liveText !== this.reel.head.liveText)
      this.refresh();
    if (wasRunning && !this.reel.running) (this.writeAddress(), this.host.tell?.("moved"));
    this.afterLoad(false);
  }

  /** @param {string} run @param {boolean} isSame */
  async load(run, isSame) {
    const turn = ++this.opening;
    clearTimeout(this.pollTimer);
    try {
      const payload = await this.host.load(run, isSame ? this.reel.snapshots.length : 0);
      if (turn !== this.opening) return false;
      if (isSame) this.reel.extend(payload);
      else this.reel = new Reel(payload);
      return true;
    } catch (error) {
      if (this.reel) this.say(reason(error));
      else fill(this.element, h("div", { class: "box finding error", role: "alert" }, reason(error)));
      return false;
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
      const findings = reel.running ? [] : await this.host.findings(reel.head.id);
      const outcomes = reel.ancestry.length > 1 ? ((await this.host.outcomes?.(reel.head.id)) ?? null) : null;
      const changed = JSON.stringify([findings, outcomes]) !== JSON.stringify([reel.findings, reel.outcomes]);
      reel.findings = findings;
      reel.outcomes = outcomes;
      if (reel === this.reel && changed) this.refresh();
    } catch (error) {
      if (reel === this.reel) this.say(reason(error));
    }
  }

  /** Where to stand when no snapshot is named: at what needs attention. */
  end() {
    const { reel } = this;
    const outermost = reel.lanes.get("")?.at(-1)?.index ?? -1;
    return reel.failedAt ?? (reel.running && this.timeline.open !== "all" ? outermost : reel.last);
  }

  /** Asks the host to do something. A refusal is shown, and gives null.
   * @param {string} action @param {object} body @param {string} run */
  async request(action, body, run = this.reel.head.id) {
    this.busy = true;
    this.footer.draw(this.reel.snapshots[this.at]);
    try {
      return await this.host.act?.(run, action, body);
    } catch (error) {
      this.say(reason(error));
      return null;
    } finally {
      this.busy = false;
      this.footer.draw(this.reel.snapshots[this.at]);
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
    if (!this.reel.snapshots[at]) return;
    this.at = at;
    this.following = at === this.timeline.stops.at(-1);
    if (this.timeline.reveal(this.reel.snapshots[at])) this.timeline.build();
    this.draw();
  }

  /** @param {number} at the snapshot of the graph around it to go to */
  leaveSubgraph(at) {
    const { open } = this.timeline;
    if (open !== "all") open.delete(this.reel.snapshots[this.at].task ?? "");
    this.at = at;
    this.refresh();
  }

  /** @param {import("./search.js").Marked | null} marked */
  mark(marked) {
    this.marked = marked;
    this.refresh();
  }

  /** @param {string} name */
  markField(name) {
    this.mark(fieldChanges(this.reel, name));
  }

  /** @param {string} id */
  markMessage(id) {
    this.mark(messageChanges(this.reel, id));
  }

  /** @param {number} direction */
  nextHit(direction) {
    const hits = this.marked?.hits ?? [];
    const hit =
      direction > 0
        ? (hits.find((at) => at > this.at) ?? hits[0])
        : (hits.findLast((at) => at < this.at) ?? hits.at(-1));
    if (hit !== undefined) this.go(hit);
  }

  /** @param {import("./drafts.js").Intent} intent */
  edit(intent) {
    this.timeline.pause();
    return openEditor(this, intent);
  }

  /** @param {import("./types.js").Setting[]} using */
  use(using) {
    this.using = using;
    if (this.reel) this.footer.draw(this.reel.snapshots[this.at]);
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
    if (!this.reel?.snapshots.length || isTyping || event.altKey || event.ctrlKey || event.metaKey) return;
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
    this.timeline.reveal(this.reel.snapshots[this.at]);
    this.header.build();
    this.timeline.build();
    this.draw();
  }

  draw() {
    const { reel } = this;
    const snapshot = reel.snapshots[this.at];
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
    history.replaceState(history.state, "", this.host.address(this.reel.head.id, this.at));
  }
}
