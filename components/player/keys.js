// The keys that work anywhere on the page.
import { isTextBoxAway } from "./preserve.js";

/** @typedef {Record<string, (() => void) | undefined>} Keys by `event.key` */

/** @param {import("./player.js").Player} player */
export function listenToKeys(player) {
  const { screen } = player;
  listen(player.listening.signal, (target) => {
    if (!player.reel?.outline.length) return {};
    return {
      ...screen.timeline.transport.keys(target),
      Escape: screen.isPresenting ? () => screen.present(false) : undefined,
      "/": () => screen.header.search.focus(),
      f: () => screen.present(!screen.isPresenting),
    };
  });
}

/** Not while the person types, nor a key that some control has used.
 * @param {AbortSignal} signal @param {(target: HTMLElement) => Keys} keysAt */
export function listen(signal, keysAt) {
  const press = (/** @type {KeyboardEvent} */ event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    const isTyping =
      isTextBoxAway() ||
      target.closest("input, textarea, select, [role=combobox], [role=listbox]") ||
      document.querySelector("dialog[open], [role=dialog]");
    if (isTyping || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    const act = keysAt(target)[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  };
  // A clicked button would keep the keyboard, and Space would press it again instead of playing.
  const release = (/** @type {MouseEvent} */ event) => {
    const pressed = /** @type {Element} */ (event.target).closest("button");
    if (event.detail && !pressed?.closest("[aria-expanded], .menu, dialog, [role=dialog]")) pressed?.blur();
  };
  document.addEventListener("keydown", press, { signal });
  document.addEventListener("click", release, { signal });
}
