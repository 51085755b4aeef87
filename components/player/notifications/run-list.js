// On a page that lists runs: asks Streamlit to draw the page again when the runs have changed.
import { fill, h } from "../core/dom.js";
import { Notifications } from "./notifications.js";

/** @typedef {import("../app.js").Component<{stamp: string, isHeld: boolean}>} Component */

/** @type {WeakMap<HTMLElement, Listing>} */
const mounted = new WeakMap();

/** Reruns the page after a notification, or says why it is waiting to do so. */
class Listing {
  /** @param {Component} component */
  constructor(component) {
    this.component = component;
    this.asked = "";
    this.element = h("div", "notifications");
    component.parentElement.append(this.element);
    this.notifications = new Notifications(this.element, ({ stamp }) => this.take(stamp));
    this.notifications.on("keydown", () => this.notifications.touch());
    // Rows must not move under a pointer that is on its way to one.
    for (const name of ["pointermove", "pointerup", "wheel"])
      this.notifications.on(name, ({ target }) => {
        if (target instanceof Element && target.closest("[data-testid=stDataFrame]")) this.notifications.touch();
      });
  }

  /** @param {string} stamp */
  take(stamp) {
    const { data } = this.component;
    const isBehind = stamp !== data.stamp;
    fill(this.element, isBehind && data.isHeld && h("span", "muted", "Changes will show once no row is ticked."));
    if (isBehind && !data.isHeld && stamp !== this.asked) {
      this.asked = stamp;
      this.component.setTriggerValue("changed", stamp);
    }
    return true;
  }
}

/** Starts listening, or passes on new data when Streamlit reruns the page.
 * @param {Component} component */
export default function mount(component) {
  const listing = mounted.get(component.parentElement) ?? new Listing(component);
  mounted.set(component.parentElement, listing);
  listing.component = component;
  listing.notifications.offer();
}
