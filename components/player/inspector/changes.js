// Explains how a step changed one field: the old value, each write, the reducer and the new value.
import { capped, h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { withSend } from "../core/run.js";
import { callsOf, callText, shortId, textOf, typeName } from "../messages/card.js";
import { brief, REMOVE_ALL } from "../values/table.js";
import { openLink } from "../values/viewer.js";

/** @typedef {import("../values/table.js").Table} Table */
/** @typedef {import("../types.js").Change} Change */
/** @typedef {import("../core/dom.js").Child} Child */

const MOST_PATHS = 20;
const LONG_MESSAGE = 200;
const SKIPS = {
  overwrite: "skipped, because Overwrite replaces the value",
  first: "not called: the field had no value, so the write became its value",
};

/** A label and its content, as one row of a box.
 * @param {Child} label @param {Child[]} content */
export function row(label, ...content) {
  return [h("div", "label", label), h("div", {}, ...content)];
}

/** @param {Table} table @param {string} ref */
function writtenMessages(table, ref) {
  const items = table.kind(ref) === "message" ? [ref] : table.type(ref) === "messages" ? table.items(ref) : null;
  return items?.map((item) => table.message(item));
}

/** @param {import("../values/table.js").Message} message */
function messageLine(message) {
  if (message.type === "remove")
    return h(
      "code",
      "line",
      `RemoveMessage(${message.id === REMOVE_ALL ? "REMOVE_ALL_MESSAGES" : shortId(String(message.id))})`,
    );
  const said = textOf(message.content).slice(0, 80) || callsOf(message).map(callText).join(", ");
  return h(
    "div",
    "line",
    `${typeName(message.type)} `,
    h("code", {}, message.id === null ? "no id" : shortId(String(message.id))),
    " ",
    h("span", "muted", said),
  );
}

/** A short form of a written value, with an Open link if it does not fit.
 * @param {Table} table @param {string} ref @param {string} name @returns {Child[]} */
export function written(table, ref, name = "the write") {
  const messages = writtenMessages(table, ref);
  const open = openLink(table, () => ({ name, ref }), name);
  if (messages) {
    const isLong = (/** @type {import("../values/table.js").Message} */ message) =>
      textOf(message.content).length > LONG_MESSAGE ||
      callsOf(message).some((call) => callText(call).length > LONG_MESSAGE);
    return [...capped(messages, messageLine, 4), messages.slice(0, 20).some(isLong) && h("div", {}, open)];
  }
  const line = table.brief(ref, table.kind(ref) === "list" ? 56 : 120);
  const isCut = table.kind(ref) === "list" ? !line.endsWith("]") : line.includes("…");
  return [h("code", {}, line), isCut && [" ", open]];
}

/** Says what the reducer did to a list of messages, judging by its result.
 * @param {Table} table @param {Change} change @param {import("../types.js").FieldInfo | undefined} info */
function outcome(table, change, info) {
  const writes = change.writes ?? [];
  if (!change.messages) return "";
  const sent = writes.flatMap((write) => writtenMessages(table, write.value) ?? []);
  const [added, replaced, removed] = [table.added(change), change.replaced, change.removed].map(
    (ids) => ids?.length ?? 0,
  );
  // Older recordings, and subgraphs that are built at run time, have only the reducer's name.
  if (!(info?.merges_by_id ?? change.reducer === "add_messages")) {
    const known = new Set(table.items(change.before).map((item) => table.message(item).id));
    return table.added(change).some((id) => known.has(id) || id === REMOVE_ALL)
      ? "it does not match ids, so the write was appended"
      : "";
  }
  const cleared = sent.some((message) => message.id === REMOVE_ALL);
  const parts = [
    cleared
      ? "REMOVE_ALL_MESSAGES, so only what follows it stays"
      : removed && `${plural(removed, "id")} found, so removed`,
    !cleared && replaced && `${plural(replaced, "known id")}, so replaced in place`,
    !cleared && added && `${plural(added, "new id")}, so appended`,
  ];
  return parts.filter(Boolean).join("; ") || "known ids with the same content, so nothing changed";
}

/** @param {Table} table @param {Change} change @param {import("../types.js").FieldInfo | undefined} info @param {boolean} isKnown */
function reducerRow(table, change, info, isKnown) {
  if (!change.writes?.length) {
    const gone =
      info?.channel === "EphemeralValue"
        ? "an EphemeralValue lasts for one snapshot"
        : info?.channel === "UntrackedValue"
          ? "an UntrackedValue is not saved"
          : "";
    const why = change.after
      ? "a node changed it in place"
      : gone || (isKnown && !info ? "the schema no longer has this field" : "the field was cleared");
    return row("no write", change.reducer === "unknown" ? "none was stored" : why);
  }
  if (!change.reducer) return row("reducer", "none: the write overwrites");
  if (change.skipped) return row("reducer", SKIPS[change.skipped]);
  const what = outcome(table, change, info);
  return row(
    "reducer",
    change.reducer === "unknown"
      ? "unknown: it was not recorded"
      : [h("code", {}, change.reducer), what && `: ${what}`],
  );
}

/** One changed path inside a value, such as "~ user.name Ada → Bo".
 * @param {import("../types.js").PathChange} change */
export function pathLine({ path, before, after }) {
  const sign = before === undefined ? "added" : after === undefined ? "removed" : "changed";
  const text = sign === "changed" ? `${before} → ${after}` : (after ?? before);
  return h(
    "div",
    "path",
    h("code", `mark ${sign}`, `${{ added: "+", removed: "−", changed: "~" }[sign]} ${path}`),
    " ",
    h("code", {}, text),
  );
}

/** The box for one changed field under "Why it changed".
 * @param {Table} table @param {import("../types.js").Snapshot} snapshot @param {Change} change @param {import("../types.js").GraphInfo} graph */
export function changeBox(table, snapshot, change, graph) {
  const size = (/** @type {string | undefined} */ ref) =>
    change.messages && ref ? plural(table.length(ref), "message") : table.brief(ref, 56);
  const writeRow = (/** @type {import("../types.js").Write} */ write) =>
    row(
      write.node
        ? withSend(write.node, write.send)
        : snapshot.source === "edit"
          ? snapshot.edit?.origin === "person"
            ? "you"
            : snapshot.edit?.label === "command"
              ? "Command"
              : "program"
          : snapshot.source === "input"
            ? "input"
            : "a node",
      ...written(table, write.value, `the write to ${change.field}`),
      write.raw &&
        h(
          "div",
          "muted",
          "converted from ",
          h("code", {}, rawForms(table, write.raw)),
          ", and given an id if it had none",
        ),
      write.after && h("div", "muted", "so far: ", h("code", {}, size(write.after))),
    );
  const paths = change.paths ?? [];
  return h(
    "div",
    { class: "box equation", "data-change": change.field },
    h("div", "name wide", change.field),
    row("before", h("code", {}, size(change.before))),
    ...capped(change.writes ?? [], writeRow),
    reducerRow(
      table,
      change,
      graph.fields?.find((field) => field.name === change.field),
      Boolean(graph.fields),
    ),
    row("after", h("code", "strong", size(change.after))),
    paths.length > 0 &&
      h(
        "div",
        "wide",
        ...capped(paths.slice(0, MOST_PATHS), pathLine, 4),
        paths.length > MOST_PATHS && h("div", "muted", "and more"),
      ),
  );
}

/** The items of a write as they were before LangGraph converted them to messages.
 * @param {Table} table @param {string} ref */
function rawForms(table, ref) {
  const items = table.kind(ref) === "list" && table.type(ref) !== "tuple" ? table.items(ref) : [ref];
  const form = (/** @type {string} */ item) =>
    table.type(item) === "tuple"
      ? `(${table
          .view(item)
          .map((/** @type {any} */ part) => brief(part, 24))
          .join(", ")})`
      : table.brief(item, 44);
  return items
    .filter((item) => table.kind(item) !== "message")
    .slice(0, 3)
    .map(form)
    .join(", ");
}
