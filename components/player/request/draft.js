// What the user has changed in a request and not yet discarded. statereel/server/experiment_routes.py reads it.

/** @type {Map<string, Draft>} kept for the life of the page, so that no move or failure loses what was typed */
const drafts = new Map();

/** The draft for one model call of a run.
 * @param {string} run @param {import("./data.js").CallAddress} address */
export function draftOf(run, { at, call }) {
  const key = `${run} ${at} ${call}`;
  if (!drafts.has(key)) drafts.set(key, new Draft());
  return /** @type {Draft} */ (drafts.get(key));
}

export class Draft {
  /** @type {Map<string, {part: string, text: number, value: string}>} */
  #texts = new Map();
  /** @type {Set<string>} the names of the messages and tools to leave out */
  dropped = new Set();
  /** @type {Map<string, string>} each changed parameter's value, as JSON text */
  params = new Map();
  /** A system prompt for a request that has none. */
  system = "";
  /** @type {string[]} the programs, hosts and tools that the node may use on its way to the call */
  allowed = [];

  /** @param {string} part @param {number} text its position in the part @returns {string | undefined} */
  text(part, text) {
    return this.#texts.get(`${text} ${part}`)?.value;
  }

  /** @param {string} part @param {number} text @param {string} typed @param {string} recorded */
  setText(part, text, typed, recorded) {
    // A text box turns every line break into \n.
    if (typed === recorded.replace(/\r\n?/g, "\n")) return void this.#texts.delete(`${text} ${part}`);
    const hasWindowsBreaks = recorded.includes("\r\n") && !/(^|[^\r])\n/.test(recorded);
    this.#texts.set(`${text} ${part}`, {
      part,
      text,
      value: hasWindowsBreaks ? typed.replace(/\r?\n/g, "\r\n") : typed,
    });
  }

  /** @param {import("../types.js").EditedText[]} texts */
  add(texts) {
    for (const item of texts) this.#texts.set(`${item.text} ${item.part}`, item);
  }

  /** @param {string} part */
  hasEdited(part) {
    return [...this.#texts.values()].some((item) => item.part === part);
  }

  /** @param {string} part */
  toggleDropped(part) {
    if (!this.dropped.delete(part)) this.dropped.add(part);
  }

  get count() {
    const texts = [...this.#texts.values()].filter(({ part }) => !this.dropped.has(part));
    return texts.length + this.dropped.size + this.params.size + Number(Boolean(this.system));
  }

  discard() {
    for (const changes of [this.#texts, this.dropped, this.params]) changes.clear();
    this.system = "";
  }

  toJSON() {
    const texts = [...this.#texts.values()].filter(({ part }) => !this.dropped.has(part));
    const params = Object.fromEntries(this.params);
    return { texts, system: this.system || null, dropped: [...this.dropped], params };
  }
}
