// Sheets under Play's slider, for the Compare and Design pages. A move only draws what has been fetched ahead.
import { button, fill, h, reason } from "./dom.js";
import { listen } from "./keys.js";
import { News } from "./news.js";
import { Sheets } from "./sheets.js";
import { drawSheet } from "./sides.js";
import { Transport } from "./transport.js";

/** @typedef {import("./types.js").Opening} Opening */
/** @typedef {import("./app.js").Component<{text: string}>} Component */

const ADDRESS_MS = 120; // browsers limit how often a page may rewrite its address
const MOST_DOTS = 60;
const BUCKETS = 400;
const SPAN_TITLES = { part: "the step differs", differ: "the state still differs" };

class Scrubber {
  listening = new AbortController();
  /** The slider that the keys move, and along which sheets are fetched. */
  #active = 0;
  #addressTimer = 0;
  /** The address as this left it, and as Streamlit knows it. */
  #written = location.search;
  #announced = location.search;

  /** @param {Opening} opening @param {Component} component */
  constructor(opening, component) {
    this.opening = opening;
    this.component = component;
    this.sheets = new Sheets(opening, this.listening.signal);
    const [place, sheet] = opening.first.sheets[0];
    /** Where the thumbs are. */
    this.place = place;
    /** @type {import("./types.js").Sheet} on screen, which lags while that of the thumbs is fetched */
    this.sheet = sheet;
    /** The graph that the rest of the page describes. */
    this.graph = sheet.graph;
    this.transports = opening.sliders.map((_, slider) => this.#transport(slider));
    this.nextButton = button("Next difference", () => this.#jump(this.sheets.differenceAfter(this.place[0])));
    this.playButtons = ["left", "right"].map((side, i) => button(`Play ${side}`, () => this.#play(i)));
    this.caption = h("span", "muted gap");
    this.notice = h("p", { class: "error", role: "status" });
    this.content = h("div");
    const sliders = h("div", "sliders", ...this.transports.map(({ element }) => element));
    this.element = h("div", "reel scrubber", h("div", "controls", sliders, this.#bar(), this.notice), this.content);
    const resizes = new ResizeObserver(() => this.#drawMarks());
    resizes.observe(sliders);
    this.listening.signal.addEventListener("abort", () => resizes.disconnect());
    this.#listen();
    this.#drawSheet();
    this.#follow();
  }

  close() {
    this.listening.abort();
    clearTimeout(this.#addressTimer);
    for (const transport of this.transports) transport.pause();
    this.element.remove();
  }

  /** After a rerun. Its place counts only if something else, such as the Back button, changed the address.
   * @param {Opening} opening @param {Component} component */
  update({ first }, component) {
    this.component = component;
    this.graph = first.sheets[0][1].graph;
    if (location.search === this.#written) return;
    this.#written = this.#announced = location.search;
    this.sheets.add(first);
    [this.place, this.sheet] = first.sheets[0];
    this.#drawSheet();
    this.#follow();
  }

  /** @param {number} slider */
  #transport(slider) {
    const { name, count } = this.opening.sliders[slider];
    const track = {
      count: () => count,
      position: () => this.place[slider],
      show: (/** @type {number} */ position) => this.#move(slider, position),
      landing: (/** @type {number} */ share) => this.sheets.landing(slider, share),
      isWaiting: () => !this.sheets.at(this.place),
    };
    const transport = new Transport(track, name);
    const activate = () => {
      this.#active = slider;
      this.#fetchAhead();
    };
    for (const event of ["pointerenter", "focusin"]) transport.element.addEventListener(event, activate);
    return transport;
  }

  #bar() {
    const { subject, parting } = this.opening;
    if (subject.kind === "clients") return h("div", "top", this.caption);
    const partings =
      parting === null
        ? [h("span", {}, "Their states never differ.")]
        : [
            button("Jump to where they part", () => this.#jump(parting)),
            this.nextButton,
            h("span", {}, `They first part at position ${parting}.`),
            ...Object.entries(SPAN_TITLES).map(([kind, title]) => h("span", "muted", h("i", `sample ${kind}`), title)),
          ];
    return h("div", "top", subject.kind === "together" && partings, this.caption, this.playButtons);
  }

  #listen() {
    const { signal } = this.listening;
    listen(signal, (target) => {
      if (!this.element.offsetParent) return {}; // another tab of the page is open
      const own = this.transports.find(({ element }) => element.contains(target));
      return (own ?? this.transports[this.#active]).keys(target);
    });
    // Streamlit reads the address only after a move through history, and then reruns the page. So it is told not
    // while scrubbing, but before any other control is used.
    const announce = (/** @type {Event} */ event) => {
      if (!(/** @type {Element} */ (event.target).closest("[data-testid=stElementContainer]:not(:has(.scrubber))")))
        return;
      if (this.#addressTimer) this.#writeAddress();
      if (location.search !== this.#announced) this.#rerunPage();
    };
    for (const name of ["pointerdown", "focusin", "keydown"])
      document.addEventListener(name, announce, { signal, capture: true });
    const news = new News(this.element, ({ stamp }) => {
      if (stamp !== this.opening.stamp) this.#rerunIfDeleted();
      return true;
    });
    signal.addEventListener("abort", () => news.close());
  }

  #rerunPage() {
    this.#announced = location.search;
    dispatchEvent(new PopStateEvent("popstate"));
  }

  /** The page then says which run is gone, and offers the others. */
  async #rerunIfDeleted() {
    if (!(await this.sheets.isDeleted()) || this.listening.signal.aborted) return;
    this.#writeAddress();
    this.#rerunPage();
  }

  // Moving

  /** @param {number | undefined} position */
  #jump(position) {
    this.transports[0].pause();
    if (position !== undefined) this.#move(0, position);
  }

  /** @param {number} slider @param {number} position */
  #move(slider, position) {
    this.place = this.place.with(slider, position);
    this.#active = slider;
    this.#follow();
  }

  #follow() {
    this.#catchUp();
    this.#fetchAhead();
  }

  async #fetchAhead() {
    const onNews = () => {
      this.notice.textContent = "";
      this.#catchUp();
      this.#drawMarks();
    };
    this.element.dataset.fetching = "true";
    try {
      await this.sheets.fetchAhead(() => ({ place: this.place, slider: this.#active }), onNews);
    } catch (error) {
      for (const transport of this.transports) transport.pause();
      this.notice.textContent = reason(error);
    }
    this.element.dataset.fetching = String(this.sheets.isFetching);
  }

  /** @param {number} side */
  #play(side) {
    const asked = { run: this.opening.subject.runs[side], at: this.sheet.indexes?.[side] };
    if (this.#addressTimer) this.#writeAddress();
    this.component.setTriggerValue("play", asked);
  }

  /** The number by which the address, and a screen reader, know a slider's position.
   * @param {number} slider */
  #numberOn(slider) {
    return this.opening.subject.kind === "clients" ? (this.sheet.indexes?.[0] ?? 0) : this.place[slider];
  }

  #writeAddress() {
    clearTimeout(this.#addressTimer);
    this.#addressTimer = 0;
    const { subject, sliders } = this.opening;
    const address = new URLSearchParams(location.search);
    // A position means something only with its runs, so they go into the address with it.
    const names = subject.kind === "clients" ? ["run"] : ["left", "right"];
    names.forEach((name, i) => address.set(name, subject.runs[i]));
    sliders.forEach(({ parameter }, slider) => address.set(parameter, String(this.#numberOn(slider))));
    history.replaceState(history.state, "", `?${address}`);
    this.#written = location.search;
    if (this.sheet.graph === this.graph) return;
    this.graph = this.sheet.graph;
    this.#rerunPage();
  }

  // Drawing

  #catchUp() {
    const sheet = this.sheets.at(this.place);
    if (sheet && sheet !== this.sheet) {
      this.sheet = sheet;
      this.#drawSheet();
      this.#addressTimer ||= setTimeout(() => this.#writeAddress(), ADDRESS_MS);
    }
    this.content.setAttribute("aria-busy", String(!sheet));
    this.nextButton.disabled = this.sheets.differenceAfter(this.place[0]) === undefined;
    const { subject, sliders } = this.opening;
    const { headings, caption = "" } = this.sheet;
    this.transports.forEach((transport, slider) => {
      const text = { clients: caption, apart: headings[slider], together: headings.join(", beside ") }[subject.kind];
      transport.draw({ now: this.#numberOn(slider), max: sliders[slider].last, text });
    });
  }

  #drawSheet() {
    const { caption = "", indexes = [] } = this.sheet;
    this.caption.textContent = caption;
    this.playButtons.forEach((control, side) => (control.disabled = indexes[side] == null));
    fill(this.content, drawSheet(this.sheets.table, this.sheet));
  }

  #drawMarks() {
    this.transports.forEach((transport, slider) => {
      const { count } = this.opening.sliders[slider];
      const room = transport.points.clientWidth / Math.max(1, count - 1);
      const dots = Array.from({ length: count > MOST_DOTS ? 0 : count }, (_, position) => {
        const label = this.sheets.at([position])?.label;
        const dot = h("div", { class: "point", title: label }, h("i"), room >= 44 && h("span", {}, label));
        dot.style.left = transport.percent(position);
        return dot;
      });
      transport.points.style.setProperty("--room", `${Math.min(room - 4, 130)}px`);
      fill(transport.points, h("div", {}, this.#spans(transport, count)), h("div", {}, dots));
    });
  }

  /** Those that would share a pixel or two are drawn as one.
   * @param {Transport} transport @param {number} count */
  #spans(transport, count) {
    /** @type {import("./sheets.js").Span[]} */
    const merged = [];
    for (const kind of ["differ", "part"]) {
      for (const span of this.sheets.spans.filter(({ likeness }) => likeness === kind)) {
        const last = merged.at(-1);
        if (last?.likeness === kind && span.from - last.to <= Math.max(1, count / BUCKETS)) last.to = span.to;
        else merged.push({ ...span });
      }
    }
    return merged.map(({ likeness, from, to }) => {
      const title = SPAN_TITLES[/** @type {"differ" | "part"} */ (likeness)];
      const element = h("div", { class: `span ${likeness}`, title, "data-from": from, "data-to": to });
      element.style.left = transport.percent(from);
      element.style.width = transport.percent(to - from);
      return element;
    });
  }
}

/** @type {WeakMap<HTMLElement, Scrubber>} */
const mounted = new WeakMap();

/** @param {Component} component */
export default function mount(component) {
  const { data, parentElement } = component;
  /** @type {Opening} */
  const opening = JSON.parse(data.text);
  const known = mounted.get(parentElement);
  if (known && JSON.stringify(known.opening.subject) === JSON.stringify(opening.subject))
    return known.update(opening, component);
  known?.close();
  const scrubber = new Scrubber(opening, component);
  mounted.set(parentElement, scrubber);
  parentElement.append(scrubber.element);
  // The picker that was just used would otherwise keep the arrow keys.
  if (known && document.activeElement?.matches("input:not([aria-expanded=true])"))
    scrubber.transports[0].slider.focus({ preventScroll: true });
  const watcher = new MutationObserver(() => {
    if (scrubber.element.isConnected) return;
    watcher.disconnect();
    if (mounted.get(parentElement) === scrubber) mounted.delete(parentElement);
    scrubber.close();
  });
  watcher.observe(document.body, { childList: true, subtree: true });
}
