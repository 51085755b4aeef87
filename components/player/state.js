// What the player remembers apart from the run itself. It changes only here, by a closed set of named actions.

/** @typedef {import("./types.js").ReplayMode} ReplayMode */
/** @typedef {import("./search.js").Marked} Marked */
/** @typedef {ReadonlySet<string> | "all"} OpenLanes the subgraph calls whose snapshots are on the timeline */
/** @typedef {"compact" | "full" | "raw"} MessageView */

/**
 * @typedef {object} Fields
 * @property {number} at the snapshot on screen, which is the one that every action uses
 * @property {number | null} awaited where the cursor will go once that snapshot has come
 * @property {boolean} isFollowing the cursor moves on with the run's end
 * @property {boolean} isBusy the host has been asked to do something
 * @property {string} notice
 * @property {boolean} isNoticeOfLoading so that the next move clears it
 * @property {Marked | null} marked
 * @property {OpenLanes} open
 * @property {boolean} showsQuietSteps those of middleware that changed nothing
 * @property {string | null} tab of the left column; null until the person chooses
 * @property {string} messageField
 * @property {MessageView | null} messageView null until the person chooses
 * @property {import("./host.js").Setting[]} using what going on will use
 * @property {string | null} demoRun a run that goes on with a demo whose tools are harmless, as its branches then do
 * @property {Readonly<Record<string, {stamp: string, replay: ReplayMode | null}>>} reuse by run, until it goes on
 * @property {Readonly<Record<string, string[]>>} liveTools by graph, those that are always called for real
 */
/** @typedef {Readonly<Fields>} State */

/**
 * @typedef {{type: "runOpened", at: number, lanes: string[], isFollowing: boolean, isSameRun: boolean, notice: string}
 *   | {type: "runGrew", at: number, lanes: string[]}
 *   | {type: "moved", at: number, lanes: string[], isAtEnd: boolean}
 *   | {type: "snapshotAwaited", at: number}
 *   | {type: "snapshotNotLoaded", notice: string}
 *   | {type: "endFollowed"}
 *   | {type: "cursorHeld"}
 *   | {type: "requestSent"}
 *   | {type: "requestAnswered"}
 *   | {type: "said", notice: string}
 *   | {type: "marked", marked: Marked | null}
 *   | {type: "lanesOpened", open: OpenLanes}
 *   | {type: "quietStepsToggled"}
 *   | {type: "tabChosen", tab: string}
 *   | {type: "messageFieldChosen", field: string}
 *   | {type: "messageViewChosen", view: MessageView}
 *   | {type: "settingsGiven", using: State["using"], demoRun: string | null}
 *   | {type: "reuseChosen", run: string, stamp: string, replay: ReplayMode | null}
 *   | {type: "liveToolsChosen", graph: string, tools: string[]}} Action
 *   `lanes` are the subgraph calls around that snapshot
 */

/** A visit to another page takes the player away, but not the person's choices.
 * @param {State | null} earlier @returns {State} */
export function initialState(earlier) {
  return {
    at: -1,
    awaited: null,
    isFollowing: true,
    isBusy: false,
    notice: "",
    isNoticeOfLoading: false,
    marked: null,
    open: new Set(),
    showsQuietSteps: false,
    tab: earlier?.tab ?? null,
    messageField: "messages",
    messageView: earlier?.messageView ?? null,
    using: [],
    demoRun: null,
    reuse: earlier?.reuse ?? {},
    liveTools: earlier?.liveTools ?? {},
  };
}

/** @param {State} state @param {Action} action @returns {State} */
export function reduce(state, action) {
  switch (action.type) {
    case "runOpened": {
      const { at, isFollowing, notice, isSameRun } = action;
      const open = including(isSameRun ? state.open : new Set(), action.lanes);
      return { ...state, at, awaited: null, isFollowing, notice, isNoticeOfLoading: false, marked: null, open };
    }
    case "runGrew":
      return state.isFollowing ? { ...state, at: action.at, open: including(state.open, action.lanes) } : state;
    case "moved": {
      const notice = state.isNoticeOfLoading ? "" : state.notice;
      const open = including(state.open, action.lanes);
      return { ...state, at: action.at, awaited: null, isFollowing: action.isAtEnd, notice, open };
    }
    case "snapshotAwaited":
      return { ...state, awaited: action.at, isFollowing: false };
    case "snapshotNotLoaded":
      return { ...state, awaited: null, notice: action.notice, isNoticeOfLoading: true };
    case "endFollowed":
      return { ...state, isFollowing: true };
    case "cursorHeld":
      return { ...state, isFollowing: false };
    case "requestSent":
      return { ...state, isBusy: true };
    case "requestAnswered":
      return { ...state, isBusy: false };
    case "said":
      return { ...state, notice: action.notice, isNoticeOfLoading: false };
    case "marked":
      return { ...state, marked: action.marked };
    case "lanesOpened":
      return { ...state, open: action.open };
    case "quietStepsToggled":
      return { ...state, showsQuietSteps: !state.showsQuietSteps };
    case "tabChosen":
      return { ...state, tab: action.tab };
    case "messageFieldChosen":
      return { ...state, messageField: action.field };
    case "messageViewChosen":
      return { ...state, messageView: action.view };
    case "settingsGiven":
      return { ...state, using: action.using, demoRun: action.demoRun };
    case "reuseChosen":
      return { ...state, reuse: { ...state.reuse, [action.run]: { stamp: action.stamp, replay: action.replay } } };
    case "liveToolsChosen":
      return { ...state, liveTools: { ...state.liveTools, [action.graph]: action.tools } };
  }
}

/** The same object if they are open already, which spares the timeline a rebuild.
 * @param {OpenLanes} open @param {string[]} lanes @returns {OpenLanes} */
function including(open, lanes) {
  if (open === "all" || lanes.every((lane) => open.has(lane))) return open;
  return new Set([...open, ...lanes]);
}
