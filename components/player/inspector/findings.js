// Shows findings in three places: as a badge on a field or message, as a box at their snapshot, and in the header's
// menu.
import { button, code, fold, h, link } from "../core/dom.js";
import { SEVERITY_SIGNS } from "../core/run.js";
import { codeLine } from "./calls.js";

/** @typedef {import("../core/player.js").Player} Player */
/** @typedef {import("../types.js").Finding} Finding */

const REPAIRABLE = [
  "unanswered-tool-call",
  "orphan-tool-result",
  "tool-result-order",
  "history-resent",
  "list-doubled",
  "message-repeated",
  "remove-not-applied",
];

/** @param {Finding} finding */
function times({ count = 1 }) {
  return count > 1 && h("span", { class: "muted", title: "This is the first of them." }, ` ${count} times`);
}

/** A badge for each finding that passes the `concerns` test. A click goes to the finding's snapshot.
 * @param {Player} player @param {(finding: Finding) => boolean} concerns */
export function findingBadges(player, concerns) {
  return player.run.findings.filter(concerns).map((finding) =>
    link(SEVERITY_SIGNS[finding.severity], () => player.go(finding.at), {
      class: `link badge ${finding.severity}`,
      title: finding.message,
      "aria-label": finding.code,
    }),
  );
}

/** One finding in full, with its fix, and a Repair link if the editor can repair the history.
 * @param {Player} player @param {Finding} finding */
export function findingBox(player, finding) {
  const { field } = finding;
  const canRepair =
    field &&
    player.canEdit &&
    REPAIRABLE.includes(finding.code) &&
    player.run.messageFields(player.run.snapshots[player.run.last]).includes(field);
  const repair = () => {
    player.go(player.run.last); // repair the history that the model would get next
    player.edit({ op: "repair", field: field ?? "" });
  };
  return h(
    "div",
    { class: `box finding ${finding.severity}`, "data-finding": finding.code },
    h(
      "div",
      "top",
      h("b", {}, `${SEVERITY_SIGNS[finding.severity]} ${finding.code}`),
      times(finding),
      h("span", "gap"),
      canRepair && link("Repair…", repair),
    ),
    h("div", "text", finding.message),
    finding.file && finding.line && h("div", {}, codeLine({ file: finding.file, line: finding.line })),
    fold("How to fix it", () => code(finding.fix), "fix"),
  );
}

/** The items of the Findings menu, followed by notes on what could not be checked.
 * @param {Player} player @param {() => void} close */
export function findingList(player, close) {
  const jump = (/** @type {Finding} */ finding) => {
    close();
    player.go(finding.at);
  };
  const items = player.run.findings.map((finding) =>
    button(
      [
        h("b", finding.severity, `${SEVERITY_SIGNS[finding.severity]} ${finding.code}`),
        h("span", "muted", ` at ${finding.at}`),
        times(finding),
        h("div", "text", finding.message),
      ],
      () => jump(finding),
      { class: "item" },
    ),
  );
  const limits = player.run.analysis.undecided.map((sentence) => h("p", "text muted undecided", sentence));
  return [!items.length && h("p", "undecided", "No findings in what could be checked."), ...items, ...limits];
}
