// The sliders of the Compare and Design pages, with the frame for their position below. Frames are fetched ahead, so
// moving a slider does not wait for the server.
import { button, fill, h, whenRemoved } from "../core/dom.js";
import { Prefetcher } from "../core/fetching.js";
import { errorText } from "../core/format.js";
import { Notifications } from "../notifications/notifications.js";
import { addShortcuts, Playback } from "../timeline/playback.js";
import { drawFrame } from "./columns.js";
import { FrameCache } from "./frames.js";

/** @typedef {import("../types.js").ScrubberData} ScrubberData */
/** @typedef {import("../app.js").Component<{text: string}>} Component */

const ADDRESS_MS = 120; // browsers limit how often a page may rewrite its address
const MOST_DOTS = 60;
const BUCKETS = 400;
const SPAN_TITLES = { part: "the step differs", differ: "the state still differs" };

/** Draws the sliders and the frame, and keeps the position in the URL. */
class Scrubber {
  listening = new AbortController();
  /** The slider that the keys move, and along which frames are fetched. */
  #active = 0;
  #addressTimer = 0;
  /** The URL's query as it was last written here, and as Streamlit last read it. */
  #written = location.search;
  #announced = location.search;

  /** @param {ScrubberData} opening @param {Component} component */
  constructor(opening, component) {
    this.opening = opening;
    this.component = component;
    this.frames = new FrameCache(opening, this.listening.signal);
    this.prefetcher = new Prefetcher(this.listening.signal, {
      fetchNext: () => this.frames.fetchNext(this.place, this.#active),
      onFetched: () => {
        fill(this.notice);
        this.#catchUp();
        this.#drawMarks();
      },
      onFailed: (error) => {
        for (const playback of this.playbacks) playback.pause();
        fill(this.notice, errorText(error));
      },
    });
    const [place, frame] = opening.first.frames[0];
    /** Where the thumbs are. */
    this.place = place;
    /** @type {import("../types.js").Frame} the frame on screen, which lags behind the thumbs while theirs is fetched */
    this.frame = frame;
    /** The graph that the rest of the page describes. */
    this.graph = frame.graph;
    this.playbacks = opening.sliders.map((_, slider) => this.#playback(slider));
    this.nextButton = button("Next difference", () => this.#jump(this.frames.differenceAfter(this.place[0])));
    this.playButtons = ["left", "right"].map((side, i) => button(`Play ${side}`, () => this.#play(i)));
    this.caption = h("span", "muted gap");
    this.notice = h("p", { class: "error", role: "status" });
    this.content = h("div");
    const sliders = h("div", "sliders", ...this.playbacks.map(({ element }) => element));
    this.element = h("div", "reel scrubber", h("div", "controls", sliders, this.#bar(), this.notice), this.content);
    const resizes = new ResizeObserver(() => this.#drawMarks());
    resizes.observe(sliders);
    this.listening.signal.addEventListener("abort", () => resizes.disconnect());
    this.#listen();
    this.#drawFrame();
    this.#follow();
  }

  close() {
    this.listening.abort();
    clearTimeout(this.#addressTimer);
    for (const playback of this.playbacks) playback.pause();
    this.element.remove();
  }

  /** Takes new data after a rerun. The position in it is used only if something else, such as the Back button,
   * changed the URL.
   * @param {ScrubberData} opening @param {Component} component */
  update({ first }, component) {
    this.component = component;
    this.graph = first.frames[0][1].graph;
    if (location.search === this.#written) return;
    this.#written = this.#announced = location.search;
    this.frames.add(first);
    [this.place, this.frame] = first.frames[0];
    this.#drawFrame();
    this.#follow();
  }

  /** @param {number} slider */
  #playback(slider) {
    const { name, count } = this.opening.sliders[slider];
    const track = {
      count: () => count,
      position: () => this.place[slider],
      show: (/** @type {number} */ position) => this.#move(slider, position),
      clickStop: (/** @type {number} */ share) => this.frames.clickStop(slider, share),
      isWaiting: () => !this.frames.at(this.place),
    };
    const playback = new Playback(track, name);
    const activate = () => {
      this.#active = slider;
      this.#fetchAhead();
    };
    for (const event of ["pointerenter", "focusin"]) playback.element.addEventListener(event, activate);
    return playback;
  }

  #bar() {
    const { subject, firstDifference } = this.opening;
    if (subject.kind === "clients") return h("div", "top", this.caption);
    const partings =
      firstDifference === null
        ? [h("span", {}, "Their states never differ.")]
        : [
            button("Jump to where they part", () => this.#jump(firstDifference)),
            this.nextButton,
            h("span", {}, `They first differ at position ${firstDifference}.`),
            ...Object.entries(SPAN_TITLES).map(([kind, title]) => h("span", "muted", h("i", `sample ${kind}`), title)),
          ];
    return h("div", "top", subject.kind === "together" && partings, this.caption, this.playButtons);
  }

  #listen() {
    const { signal } = this.listening;
    addShortcuts(signal, (target) => {
      if (!this.element.offsetParent) return {}; // another tab of the page is open
      const own = this.playbacks.find(({ element }) => element.contains(target));
      return (own ?? this.playbacks[this.#active]).keys(target);
    });
    // Streamlit reads the URL only after a popstate event, and then reruns the page. So that event is not sent
    // while scrubbing, only before another control is used.
    const announce = (/** @type {Event} */ event) => {
      if (!(/** @type {Element} */ (event.target).closest("[data-testid=stElementContainer]:not(:has(.scrubber))")))
        return;
      if (this.#addressTimer) this.#writeAddress();
      if (location.search !== this.#announced) this.#rerunPage();
    };
    for (const name of ["pointerdown", "focusin", "keydown"])
      document.addEventListener(name, announce, { signal, capture: true });
    const notifications = new Notifications(this.element, ({ stamp }) => {
      if (stamp !== this.opening.stamp) this.#rerunIfDeleted();
      return true;
    });
    signal.addEventListener("abort", () => notifications.close());
  }

  #rerunPage() {
    this.#announced = location.search;
    dispatchEvent(new PopStateEvent("popstate"));
  }

  /** Reruns the page if a run was deleted. The page then says which one, and offers the others. */
  async #rerunIfDeleted() {
    if (!(await this.frames.isDeleted()) || this.listening.signal.aborted) return;
    this.#writeAddress();
    this.#rerunPage();
  }

  // Moving

  /** @param {number | undefined} position */
  #jump(position) {
    this.playbacks[0].pause();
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
    this.element.dataset.fetching = "true";
    await this.prefetcher.start();
    this.element.dataset.fetching = String(this.prefetcher.isFetching);
  }

  /** @param {number} side */
  #play(side) {
    const asked = { run: this.opening.subject.runs[side], at: this.frame.indexes?.[side] };
    if (this.#addressTimer) this.#writeAddress();
    this.component.setTriggerValue("play", asked);
  }

  /** A slider's position as the URL and screen readers give it.
   * @param {number} slider */
  #numberOn(slider) {
    return this.opening.subject.kind === "clients" ? (this.frame.indexes?.[0] ?? 0) : this.place[slider];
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
    if (this.frame.graph === this.graph) return;
    this.graph = this.frame.graph;
    this.#rerunPage();
  }

  // Drawing

  #catchUp() {
    const frame = this.frames.at(this.place);
    if (frame && frame !== this.frame) {
      this.frame = frame;
      this.#drawFrame();
      this.#addressTimer ||= setTimeout(() => this.#writeAddress(), ADDRESS_MS);
    }
    this.content.setAttribute("aria-busy", String(!frame));
    this.nextButton.disabled = this.frames.differenceAfter(this.place[0]) === undefined;
    const { subject, sliders } = this.opening;
    const { headings, caption = "" } = this.frame;
    this.playbacks.forEach((playback, slider) => {
      const text = { clients: caption, apart: headings[slider], together: headings.join(", beside ") }[subject.kind];
      playback.draw({ now: this.#numberOn(slider), max: sliders[slider].last, text });
    });
  }

  #drawFrame() {
    const { caption = "", indexes = [] } = this.frame;
    fill(this.caption, caption);
    this.playButtons.forEach((control, side) => (control.disabled = indexes[side] == null));
    fill(this.content, drawFrame(this.frames.table, this.frame));
  }

  #drawMarks() {
    this.playbacks.forEach((playback, slider) => {
      const { count } = this.opening.sliders[slider];
      const room = playback.points.clientWidth / Math.max(1, count - 1);
      const dots = Array.from({ length: count > MOST_DOTS ? 0 : count }, (_, position) => {
        const label = this.frames.at([position])?.label;
        const style = { left: playback.percent(position) };
        return h("div", { class: "point", title: label, style }, h("i"), room >= 44 && h("span", {}, label));
      });
      playback.points.style.setProperty("--room", `${Math.min(room - 4, 130)}px`);
      fill(playback.points, h("div", {}, this.#spans(playback, count)), h("div", {}, dots));
    });
  }

  /** The bars that mark where the runs differ. Bars that are within a pixel or two of each other are merged.
   * @param {Playback} playback @param {number} count */
  #spans(playback, count) {
    /** @type {import("./frames.js").Span[]} */
    const merged = [];
    for (const kind of ["differ", "part"]) {
      for (const span of this.frames.spans.filter(({ likeness }) => likeness === kind)) {
        const last = merged.at(-1);
        if (last?.likeness === kind && span.from - last.to <= Math.max(1, count / BUCKETS)) last.to = span.to;
        else merged.push({ ...span });
      }
    }
    return merged.map(({ likeness, from, to }) => {
      const title = SPAN_TITLES[/** @type {"differ" | "part"} */ (likeness)];
      const style = { left: playback.percent(from), width: playback.percent(to - from) };
      return h("div", { class: `span ${likeness}`, title, style, "data-from": from, "data-to": to });
    });
  }
}

/** @type {WeakMap<HTMLElement, Scrubber>} */
const mounted = new WeakMap();

/** Creates the scrubber, or passes it new data when Streamlit reruns the page.
 * @param {Component} component */
export default function mount(component) {
  const { data, parentElement } = component;
  /** @type {ScrubberData} */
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
    scrubber.playbacks[0].slider.focus({ preventScroll: true });
  whenRemoved(scrubber.element, () => {
    if (mounted.get(parentElement) === scrubber) mounted.delete(parentElement);
    scrubber.close();
  });
}
