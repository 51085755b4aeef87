// On the Play page: keeps the run on screen up to date, links to the newest run, and offers "Follow newest".
import { isFollowing, onPage } from "../app.js";
import { button, fill, h, link } from "../core/dom.js";
import { Notifications } from "./notifications.js";

/** @typedef {import("./notifications.js").Latest} Latest */
/** @typedef {import("../app.js").Component<{run: string | null, graph: string | null}>} Component */

const OWN_RUN_MS = 500;
const PAGE_CONTROLS = ".st-key-pages button, [data-testid=stSidebarUserContent]";

/** @type {WeakMap<HTMLElement, Following>} */
const mounted = new WeakMap();

/** The link to the newest run and the "Follow newest" button, at the top right of the page. */
class Following {
  /** @param {Component} component */
  constructor(component) {
    this.component = component;
    /** @type {Latest | null} the first notification after the page opened */
    this.first = null;
    /** The stamp that the run on screen is up to date with. */
    this.caughtUp = "";
    this.isOffered = false;
    /** @type {string | null} */
    this.unopened = null;
    this.hasTyped = false;
    this.newest = link("", () => this.showNewest(), { class: "link newest" });
    this.toggle = button("Follow newest", () => this.set(!isFollowing()), {
      class: "follow",
      title: "Show whichever run was last started or extended, until you scrub, type or edit",
    });
    this.element = h("div", { class: "notifications", hidden: true }, this.newest, this.toggle);
    component.parentElement.append(this.element);
    this.notifications = new Notifications(this.element, (latest) => this.take(latest));
    this.notifications.on("userTookControl", () => this.set(false));
    // Each new run reruns the page, which could swallow a click on one of the page's own controls.
    this.notifications.on("pointerdown", ({ target }) => {
      if (target instanceof Element && target.closest(PAGE_CONTROLS)) this.set(false);
    });
    this.notifications.on("input", () => {
      this.hasTyped = true;
      this.set(false);
    });
  }

  /** Turns following on or off. The choice is kept in the URL, so it survives a reload and ends when a link opens
   * another run.
   * @param {boolean} on */
  set(on) {
    if (on === isFollowing()) return;
    setInAddress("follow", on ? "1" : null);
    // The newest run may still be loading, and must not replace the run that the user has just started to work with.
    if (!on && onPage.player?.run && onPage.player.isLoading) onPage.player.sync();
    this.draw();
    this.notifications.offer();
  }

  showNewest() {
    const run = this.notifications.latest?.run;
    this.isOffered = true;
    if (run && onPage.player) onPage.player.open(run, null);
    else if (run) openPageAt(run);
  }

  /** Handles a notification. Returns false if it has to wait, because the player is busy or the user is typing.
   * @param {Latest} latest */
  take(latest) {
    const { player } = onPage;
    const { data } = this.component;
    this.first ??= latest;
    if (player ? player.state.isBusy || player.isLoading : data.run) return false;
    const isNew = latest.updated > this.first.updated;
    this.isOffered ||= !latest.onlyDemos;
    // If this page started the demo run, it opens it within a moment. Offer the run only if that does not happen.
    if (isNew && !this.isOffered) setTimeout(() => ((this.unopened = latest.run), this.draw()), OWN_RUN_MS);
    this.draw();
    if (!player?.run) {
      const isAwaited = isNew && latest.graph === data.graph && !this.hasTyped;
      if (!player && latest.run && (isFollowing() || isAwaited)) openPageAt(latest.run);
      return true;
    }
    if (isInUse(player.element)) return false;
    const { run } = player;
    if (isFollowing() && latest.run && (latest.run !== run.head.id || !player.state.isFollowing))
      player.showRun(latest.run, null);
    else if (latest.stamp !== this.caughtUp) player.catchUp();
    this.caughtUp = latest.stamp;
    return true;
  }

  draw() {
    const { latest } = this.notifications;
    this.isOffered ||= isFollowing();
    this.element.hidden = !this.isOffered && (!this.unopened || onPage.opened.has(this.unopened));
    this.toggle.setAttribute("aria-pressed", String(isFollowing()));
    this.newest.hidden = isFollowing() || !latest?.run || latest.run === onPage.player?.run?.head.id;
    const name = `Newest: ${latest?.graph}${latest?.thread ? ` · thread ${latest.thread}` : ""}`;
    if (this.newest.title !== name) fill(this.newest, (this.newest.title = name));
  }
}

/** Whether the user has selected text in the element, or is typing in it.
 * @param {HTMLElement} element */
function isInUse(element) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && element.contains(selection.anchorNode);
  const box = element.querySelector(":is(input:not([type=search]), textarea):focus");
  return isSelected || Boolean(/** @type {HTMLInputElement | null} */ (box)?.value);
}

/** @param {string} name @param {string | null} value */
function setInAddress(name, value) {
  const address = new URL(location.href);
  if (value === null) address.searchParams.delete(name);
  else address.searchParams.set(name, value);
  history.replaceState(history.state, "", address);
}

/** Reruns the page with a run in its URL, for a page that has no player yet.
 * @param {string} run */
function openPageAt(run) {
  if (new URLSearchParams(location.search).get("run") === run) return;
  setInAddress("run", run);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Creates the controls, or passes them new data when Streamlit reruns the page.
 * @param {Component} component */
export default function mount(component) {
  const following = mounted.get(component.parentElement) ?? new Following(component);
  mounted.set(component.parentElement, following);
  following.component = component;
  following.draw();
  following.notifications.offer();
}
