// Formats counts, times, lists of names and errors as text.

const NUMBER = new Intl.NumberFormat("en");

/** A count with its noun, such as "1 item" or "1,200 items".
 * @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${NUMBER.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A number such as "1,200".
 * @param {number} count */
export function number(count) {
  return NUMBER.format(count);
}

/** A share such as "61%".
 * @param {number} part @param {number} whole */
export function percent(part, whole) {
  return `${Math.round((100 * part) / (whole || 1))}%`;
}

/** A time such as "35 ms" or "1.2 s".
 * @param {number} ms */
export function duration(ms) {
  return ms < 1000 ? `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** Lists names and counts the repeats, as in "tools ×2, model".
 * @param {string[]} names */
export function counted(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => (count > 1 ? `${name} ×${count}` : name)).join(", ");
}

/** The message of anything that was thrown.
 * @param {unknown} error */
export function errorText(error) {
  return error instanceof Error ? error.message : String(error);
}
