// A call that had no recorded answer: how it differs from the nearest, and what the person can do about it.
import { callLine, requestOf, responseOf } from "./calls.js";
import { button, clipped, fold, h } from "./dom.js";
import { marked } from "./outcome.js";
import { replyForm, resultForm } from "./typed.js";

/** @type {Map<string, import("./typed.js").AnswerForm>} by miss; what was typed outlasts scrubbing and refusals */
const forms = new Map();

/** @type {Record<string, string>} by the kind of call */
const SUBJECTS = { tool: "tool", http: "host", connection: "host", process: "program" };

/** @param {import("./types.js").PathChange} change */
function difference({ path, before, after }) {
  const side = (/** @type {string | undefined} */ text, /** @type {"del" | "ins"} */ kind) =>
    text === undefined ? h("span", "muted", "nothing") : h("code", {}, marked(before ?? "", after ?? "", kind));
  return h(
    "div",
    { class: "equation", "data-differs": path },
    h("div", "name wide", path || "the request"),
    h("div", "label", "recorded"),
    side(before, "del"),
    h("div", "label", "now"),
    side(after, "ins"),
  );
}

/** @param {import("./player.js").Player} player @param {import("./types.js").SentMiss} miss */
export function missBox(player, { headline, wanted, nearest, differences, kind, name, note, choices }) {
  const { reel, reuse } = player;
  const { at, isBusy } = player.state;
  const { table } = reel;
  const isModel = "model" in wanted;
  const key = JSON.stringify([reel.head.id, at, wanted]);
  const typedLabel = kind === "http" ? "The response's body" : "The tool's result";
  const newForm = () => (isModel ? replyForm(wanted.tools ? table.view(wanted.tools) : []) : resultForm(typedLabel));
  // Whoever plays the model comes here to type.
  if (isModel && !nearest && !forms.has(key)) forms.set(key, newForm());
  const form = forms.get(key);
  const beginTyping = () => {
    forms.set(key, newForm());
    player.screen.footer.drawAgain();
    forms.get(key)?.focus();
  };
  /** @param {string} how @param {object} [typed] */
  const decide = (how, typed) => player.goOn({ decision: { how, ...typed } });
  const sendTyped = async () => (await decide("typed", form?.read())) && forms.delete(key);
  const always = async () => {
    const live = [...reuse.now().live, name];
    if (await player.goOn({ decision: { how: "live" }, live })) reuse.setLive(live);
  };
  /** @param {string} label @param {() => any} act @param {object} [more] */
  const choice = (label, act, more) => button(label, act, { disabled: isBusy, ...more });
  return h(
    "div",
    { class: "box miss", role: "group", "aria-label": "A call with no recorded answer" },
    h("b", "text", `${at === reel.last ? "" : "The run first stopped here: "}${headline}`),
    note && h("div", "text", note),
    h(
      "div",
      "miss-parts",
      h(
        "div",
        { class: "scroll", tabindex: 0 },
        !isModel && h("code", {}, clipped(callLine(table, wanted), 300)),
        differences.map(difference),
        isModel && fold("What the model would be sent", () => requestOf(table, wanted), "wanted", !nearest),
      ),
      nearest &&
        h(
          "div",
          { class: "scroll", tabindex: 0, "data-nearest": true },
          h("div", "label", "The nearest recorded answer"),
          responseOf(table, nearest),
        ),
      form && h("div", "scroll typing", form.element),
    ),
    h(
      "div",
      "top",
      choice("effect" in wanted ? "Allow it" : "Call it for real", () => decide("live")),
      !isModel &&
        choice(`Always for this ${SUBJECTS[kind]}`, always, {
          title: `Let ${name} through, now and whenever the graph asks for it`,
        }),
      nearest && choice("Use the recorded answer", () => decide("recorded")),
      h("span", "gap"),
      choices.includes("typed") &&
        (form ? choice("Use this answer", sendTyped, { class: "primary" }) : choice("Type the answer", beginTyping)),
    ),
  );
}
