// Shows the state's fields other than messages, the context, and the model and versions that the run used.
import { fold, h, link } from "../core/dom.js";
import { plural } from "../core/format.js";
import { MARKS } from "../messages/card.js";
import { brief, isContainer } from "../values/table.js";
import { extentOf, partsOf, tree, valueOf } from "../values/tree.js";
import { openLink } from "../values/viewer.js";
import { findingBadges } from "./findings.js";
import { writerLink } from "./who-wrote.js";

/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {import("../types.js").Snapshot} Snapshot */

const LONG_CONTEXT = 300;

/** A box for each field that has a value, then the names of the fields that are not set.
 * @param {Player} player @param {Snapshot} snapshot @param {string[]} skip @param {boolean} roomy whether they have the wide column */
export function fieldBoxes(player, snapshot, skip, roomy) {
  const { table } = player.run;
  const declared = player.run.graph(snapshot).fields ?? [];
  const changes = new Map(snapshot.changes?.map((change) => [change.field, change]));
  const names = [
    ...new Set([...declared.map((field) => field.name), ...Object.keys(snapshot.state), ...changes.keys()]),
  ].filter((name) => !skip.includes(name));
  const set = (/** @type {string} */ field) => player.edit({ op: "set", field });
  const box = (/** @type {string} */ name) => {
    const [ref, change, info] = [
      snapshot.state[name],
      changes.get(name),
      declared.find((field) => field.name === name),
    ];
    const mark =
      !change || change.before === change.after ? "" : !change.before ? "added" : !change.after ? "removed" : "changed";
    const size = snapshot.sizes?.[name];
    /** @param {import("./who-wrote.js").Part} [part] */
    const findWriter = (part) => {
      const key = typeof part?.key === "number" ? part.key : brief(part?.key);
      player.screen.writer.ask(part ? `${name}[${key}]` : name, name, part);
    };
    const before = change ? (change.before ?? null) : ref;
    const shown = () => ({ name, ref, before, findWriter });
    const open = openLink(table, shown, name);
    return h(
      "div",
      { class: `box field ${mark}`, "data-field": name },
      h(
        "div",
        "top",
        link(name, () => player.markField(name), {
          class: "link name",
          title: `${info?.type ?? "Any"}\nClick to mark where it changed`,
        }),
        info?.in_output === false && h("span", { class: "muted", title: "Not in the output schema" }, "private"),
        findingBadges(player, (finding) => finding.field === name && finding.at === snapshot.index),
        mark && h("span", `mark ${mark}`, MARKS[mark]),
        h(
          "span",
          "actions",
          size && open,
          player.canEdit && (ref || info) && link("Set", () => set(name), { "aria-label": `Set ${name}` }),
        ),
      ),
      size && h("div", "muted", `${extentOf(table, ref)}, ${size}`),
      !ref && h("span", "muted", "no longer in the state"),
      ref && (roomy || !size) && valueOf(table, ref, `field ${name}`, roomy),
      snapshot.invalid?.[name] && h("div", "flag", `⚠ ${snapshot.invalid[name]}`),
      h(
        "span",
        "actions quiet",
        writerLink(name, () => findWriter()),
        openLink(table, shown, name, "Raw"),
        !size && open,
      ),
    );
  };
  const absent = names.filter((name) => !(name in snapshot.state) && !changes.has(name));
  const chip = (/** @type {string} */ name) => {
    const fallback = declared.find((field) => field.name === name)?.default;
    const label = fallback ? `${name} (default ${fallback})` : name;
    return player.canEdit ? link(label, () => set(name), { "aria-label": `Set ${name}` }) : h("span", {}, label);
  };
  // Internal fields, such as an agent's jump_to, belong to a library or middleware. No caller can pass them in.
  const internal = absent.filter((name) =>
    declared.some((field) => field.name === name && !field.code && field.in_input === false),
  );
  const own = absent.filter((name) => !internal.includes(name));
  const chips = (/** @type {string[]} */ fields) => h("div", "absent muted", "Not set: ", fields.map(chip));
  return [
    ...names.filter((name) => !absent.includes(name)).map(box),
    own.length > 0 && chips(own),
    internal.length > 0 &&
      fold(
        h("span", "muted", plural(internal.length, "unused internal field")),
        () => chips(internal),
        "internal fields",
      ),
  ];
}

/** A heading and a box for each key of the invocation's context. Empty if there is no context.
 * @param {Player} player @param {Snapshot} snapshot */
export function contextBoxes(player, snapshot) {
  const { table, head } = player.run;
  /** @param {string | null | undefined} ref @returns {[string | number, string][]} */
  const entriesOf = (ref) => {
    const value = ref ? table.view(ref, 1) : null;
    if (!ref || value === null) return [];
    return isContainer(value) ? partsOf(table, ref) : [["context", ref]];
  };
  const { context, first } = player.run.invocation(snapshot);
  const entries = entriesOf(context);
  if (!entries.length) return [];
  const box = (/** @type {[string | number, string]} */ [key, ref]) => {
    const name = String(key);
    const shown = () => {
      const earlier = first === snapshot.index ? head.invocations[(snapshot.invocation ?? 0) - 1]?.context : context;
      return { name, ref, before: new Map(entriesOf(earlier)).get(key) ?? null };
    };
    const value = table.view(ref);
    const isLong = brief(value, LONG_CONTEXT).length === LONG_CONTEXT;
    const open = openLink(table, shown, `${name} of the context`);
    const ask = () => player.screen.writer.showAnswer(`${name} is context, passed to the invocation that began`, first);
    return h(
      "div",
      { class: "box context", "data-context": name },
      h("div", "top", h("span", "name", name), isLong && h("span", "actions", open)),
      isLong ? h("div", "line muted", extentOf(table, ref), ": ", brief(value)) : tree(value),
      h(
        "span",
        "actions quiet",
        writerLink(`${name} of the context`, ask),
        openLink(table, shown, name, "Raw"),
        !isLong && open,
      ),
    );
  };
  return [
    h(
      "div",
      "heading",
      h("span", { class: "title", title: "Given to invoke(), and never changed by the graph" }, "Context · not state"),
    ),
    ...entries.map(box),
  ];
}

/** Shows the model and the library versions that an invocation used.
 * @param {import("../types.js").SentInvocation} invocation */
export function modelAndVersions({ model, versions, interpreter }) {
  const all = [interpreter, ...Object.entries(versions).map((pair) => pair.join(" "))].filter(Boolean).join("\n");
  return [
    model && h("p", "muted", `Model: ${model}`),
    versions.langgraph &&
      h(
        "p",
        { class: "muted", title: all, "data-versions": true },
        `LangGraph ${versions.langgraph}`,
        versions.python && ` · Python ${versions.python}`,
      ),
  ];
}
