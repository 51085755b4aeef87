// On a page that lists runs: has it drawn again when they have changed.
import { fill, h } from "./dom.js";
import { News } from "./news.js";

/** @typedef {import("./app.js").Component<{stamp: string, isHeld: boolean}>} Component */

/** @type {WeakMap<HTMLElement, Listing>} */
const mounted = new WeakMap();

class Listing {
  /** @param {Component} component */
  constructor(component) {
    this.component = component;
    this.asked = "";
    this.element = h("div", "news");
    component.parentElement.append(this.element);
    this.news = new News(this.element, ({ stamp }) => this.take(stamp));
    this.news.on("keydown", () => this.news.touch());
    // Rows must not move under a pointer that is on its way to one.
    for (const name of ["pointermove", "pointerup", "wheel"])
      this.news.on(name, ({ target }) => {
        if (target instanceof Element && target.closest("[data-testid=stDataFrame]")) this.news.touch();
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

/** @param {Component} component */
export default function mount(component) {
  const listing = mounted.get(component.parentElement) ?? new Listing(component);
  mounted.set(component.parentElement, listing);
  listing.component = component;
  listing.news.offer();
}
