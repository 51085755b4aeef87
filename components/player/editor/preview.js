// The editor's right-hand side: the ways to apply an edit, and the result that the real reducer gave.
import { capped, code, h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { changeBox } from "../inspector/changes.js";
import { namespaceText, oldAndNew } from "../inspector/store.js";
import { callsOf, callText, card, textOf, typeName } from "../messages/card.js";
import { rowsOf } from "../messages/rows.js";

/** @typedef {import("../types.js").SentPreview} Preview */
/** @typedef {import("../values/table.js").Message} Message */
/** @typedef {import("../core/dom.js").Child} Child */

/** The label of the button that drops the later messages and runs the graph again. */
export const RERUN = "Rerun from here";
/** The label of the button that changes one message and nothing else. */
export const KEEP = "Apply and keep the rest";
const MOST_LATER = 4;

/** @param {Child[]} content */
const warning = (...content) => h("div", "box finding warning", ...content);

/** @param {Message} message @param {string} fate @param {string} kind */
function line(message, fate, kind) {
  const said = textOf(message.content).slice(0, 120) || callsOf(message).map(callText).join(", ");
  return h(
    "div",
    { class: `fate ${kind}`, "data-fate": kind },
    h("span", "line", h("b", {}, typeName(message.type)), " ", said),
    h("span", `mark ${kind}`, fate),
  );
}

/** Shows the two ways to apply a message edit side by side, with the messages that each one keeps.
 * @param {Message[]} messages @param {number} position @param {Message} edited @param {Preview} preview */
function applyOptions(messages, position, edited, { rerun, notRunAgain }) {
  const dropped = new Set(rerun?.dropped);
  const later = messages.slice(position + 1);
  /** @param {string} name @param {boolean} drops @param {Child} about */
  const way = (name, drops, about) =>
    h(
      "div",
      { class: "box way", "data-way": drops ? "rerun" : "keep" },
      h("b", {}, name),
      about,
      position > 0 && h("div", "muted", `${position} before it: kept`),
      line(edited, "edited", "replaced"),
      ...capped(
        later,
        (message, i) =>
          drops && dropped.has(position + 1 + i) ? line(message, "dropped", "removed") : line(message, "kept", "kept"),
        MOST_LATER,
      ),
    );
  const then = rerun?.ends ? "where the graph had finished" : "and continues from there";
  const tools = counted(notRunAgain);
  return h(
    "div",
    "ways",
    way(KEEP, false, [
      h("div", {}, "Changes only this message. The messages after it stay as they are."),
      tools && h("div", "flag", `⚠ ${tools} will not run again, so its result stays as it is.`),
    ]),
    way(RERUN, true, h("div", {}, `Branches at snapshot ${rerun?.at}, which added this message, ${then}.`)),
  );
}

/** @param {import("../values/table.js").Table} table @param {import("../types.js").EditedItem} item @param {boolean} isMeantAsNew */
function itemPreview(table, { namespace, key, before, after }, isMeantAsNew) {
  const mark = after ? (before ? "changed" : "added") : "removed";
  return [
    isMeantAsNew && before && warning("⚠ An item already has this key, and will be replaced."),
    h(
      "div",
      `box store-item ${mark}`,
      h(
        "div",
        "top",
        h("span", "name", `${namespaceText(namespace)} · ${key}`),
        h("span", `mark ${mark}`, after ? mark : "deleted"),
      ),
      oldAndNew(table, before, after),
    ),
  ];
}

/** The whole preview: warnings, the changed messages and fields, and the same edit in Python.
 * @param {import("../core/run.js").RunData} run @param {import("../types.js").Snapshot} cursor
 * @param {import("./forms.js").Intent} intent @param {Preview} preview @returns {Child[]} */
export function previewPanel(run, cursor, intent, preview) {
  const { snapshot, nodes, objections, rerun, item } = preview;
  const { table } = run;
  table.add(nodes);
  const changes = snapshot.changes ?? [];
  const rows = changes.flatMap((change) =>
    change.messages ? rowsOf(table, change.after, change).filter((row) => row.mark) : [],
  );
  const [was, now] = [cursor.next, snapshot.next].map((next) => counted(next ?? []) || "nothing");
  const messages = rerun ? table.items(cursor.state[intent.field]).map((ref) => table.message(ref)) : [];
  const position = intent.position ?? 0;
  const edited = rows.find((row) => row.position === position);
  return [
    rerun && applyOptions(messages, position, edited ? table.message(edited.ref) : messages[position], preview),
    h("div", "heading", h("span", "title", item ? "Preview" : "Preview, from the real reducer")),
    item && itemPreview(table, item, intent.item?.key === undefined),
    !rerun &&
      preview.notRunAgain.length > 0 &&
      warning(`⚠ ${counted(preview.notRunAgain)} will not run again, so its result stays as it is.`),
    preview.asksAgain && warning("⚠ The pending question was asked before this edit, and may quote the old state."),
    objections.map(({ problem, verdict }) =>
      warning(h("b", {}, `⚠ ${problem}`), h("div", {}, `${verdict} You can still apply it.`)),
    ),
    Object.entries(snapshot.invalid ?? {}).map(([name, why]) => warning(`⚠ The schema rejects ${name}: ${why}`)),
    preview.mistyped.map((text) => warning(`⚠ ${text} You can still apply it.`)),
    ...capped(rows, (row) => card(table.message(row.ref), { mark: row.mark, before: row.before, copy: true }), 3),
    changes.map((change) => changeBox(table, snapshot, change, run.graph(cursor))),
    !rerun && h("p", "muted", `Next: ${now}${was === now ? "" : ` (it was ${was})`}. ${snapshot.edit?.routing ?? ""}`),
    h("div", "heading", h("span", "title", rerun ? "The same in Python, keeping the rest" : "The same in Python")),
    code(snapshot.edit?.python ?? ""),
  ];
}
