// The player's state: everything that it remembers apart from the run, such as the cursor and the open tab.
// It changes only through the actions listed here.

/** @typedef {import("../types.js").ReplayMode} ReplayMode */
/** @typedef {import("../header/search.js").Marked} Marked */
/** @typedef {ReadonlySet<string> | "all"} OpenNamespaces the subgraph calls whose snapshots are on the timeline */
/** @typedef {"compact" | "full" | "raw"} MessageView */
/** @typedef {import("../request/data.js").CallAddress} CallAddress */
/** @typedef {import("../request/part-list.js").PartOrder} PartOrder */
/** @typedef {Readonly<Fields>} State */
/**
 * @typedef {object} Fields
 * @property {number} at the snapshot on screen, which is the one that every action uses
 * @property {number | null} awaited where the cursor will go once that snapshot has loaded
 * @property {boolean} isFollowing the cursor stays at the end as the run grows
 * @property {boolean} isBusy a request to the host is under way
 * @property {string} notice an error or message to show under the timeline
 * @property {boolean} isNoticeOfLoading the notice is about a snapshot that failed to load, so the next move clears it
 * @property {Marked | null} marked
 * @property {OpenNamespaces} open
 * @property {boolean} showsQuietSteps show the middleware steps that changed nothing
 * @property {string | null} tab of the left column; null until the user chooses
 * @property {string} messageField
 * @property {MessageView | null} messageView null until the user chooses
 * @property {CallAddress | null} modelCall the call at the cursor whose request is shown in place of the state
 * @property {PartOrder} partOrder
 * @property {import("./host.js").Setting[]} using the sidebar's settings, which continuing will use
 * @property {string | null} demoRun a run of a demo, whose tools are safe to call again in it and in its branches
 * @property {Readonly<Record<string, {stamp: string, replay: ReplayMode | null}>>} reuse by run, until that run changes
 * @property {Readonly<Record<string, string[]>>} liveTools by graph, the tools that are always called for real
 */

/**
 * @typedef {{type: "runOpened", at: number, namespaces: string[], isFollowing: boolean, isSameRun: boolean, notice: string}
 *   | {type: "runGrew", at: number, namespaces: string[]}
 *   | {type: "moved", at: number, namespaces: string[], isAtEnd: boolean}
 *   | {type: "snapshotAwaited", at: number}
 *   | {type: "snapshotNotLoaded", notice: string}
 *   | {type: "endFollowed"}
 *   | {type: "cursorHeld"}
 *   | {type: "requestSent"}
 *   | {type: "requestAnswered"}
 *   | {type: "noticeShown", notice: string}
 *   | {type: "marked", marked: Marked | null}
 *   | {type: "subgraphsOpened", open: OpenNamespaces}
 *   | {type: "quietStepsToggled"}
 *   | {type: "tabChosen", tab: string}
 *   | {type: "messageFieldChosen", field: string}
 *   | {type: "messageViewChosen", view: MessageView}
 *   | {type: "modelCallOpened", at: number, call: number, namespaces: string[]}
 *   | {type: "modelCallClosed"}
 *   | {type: "partOrderChosen", order: PartOrder}
 *   | {type: "settingsGiven", using: State["using"], demoRun: string | null}
 *   | {type: "reuseChosen", run: string, stamp: string, replay: ReplayMode | null}
 *   | {type: "liveToolsChosen", graph: string, tools: string[]}} Action
 *   `namespaces` are the subgraph calls around that snapshot
 */

/** The state of a new player. A visit to another page destroys the player, so some choices are copied from the
 * previous one.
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
    modelCall: null,
    partOrder: "in order",
    using: [],
    demoRun: null,
    reuse: earlier?.reuse ?? {},
    liveTools: earlier?.liveTools ?? {},
  };
}

/** Returns the state after an action. It never changes the state that it is given.
 * @param {State} state @param {Action} action @returns {State} */
export function reduce(state, action) {
  switch (action.type) {
    case "runOpened": {
      const { at, isFollowing, notice, isSameRun } = action;
      const open = including(isSameRun ? state.open : new Set(), action.namespaces);
      const modelCall = isSameRun && at === state.at && !isFollowing ? state.modelCall : null;
      return {
        ...state,
        at,
        awaited: null,
        isFollowing,
        notice,
        isNoticeOfLoading: false,
        marked: null,
        open,
        modelCall,
      };
    }
    case "runGrew":
      return state.isFollowing && !state.modelCall
        ? { ...state, at: action.at, open: including(state.open, action.namespaces) }
        : state;
    case "moved": {
      const notice = state.isNoticeOfLoading ? "" : state.notice;
      const open = including(state.open, action.namespaces);
      const modelCall = action.at === state.at ? state.modelCall : null;
      return { ...state, at: action.at, awaited: null, isFollowing: action.isAtEnd, notice, open, modelCall };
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
    case "noticeShown":
      return { ...state, notice: action.notice, isNoticeOfLoading: false };
    case "marked":
      return { ...state, marked: action.marked };
    case "subgraphsOpened":
      return { ...state, open: action.open };
    case "quietStepsToggled":
      return { ...state, showsQuietSteps: !state.showsQuietSteps };
    case "tabChosen":
      return { ...state, tab: action.tab };
    case "messageFieldChosen":
      return { ...state, messageField: action.field };
    case "messageViewChosen":
      return { ...state, messageView: action.view };
    case "modelCallOpened": {
      const { at, call } = action;
      const open = including(state.open, action.namespaces);
      return { ...state, at, awaited: null, isFollowing: false, open, modelCall: { at, call } };
    }
    case "modelCallClosed":
      return { ...state, modelCall: null };
    case "partOrderChosen":
      return { ...state, partOrder: action.order };
    case "settingsGiven":
      return { ...state, using: action.using, demoRun: action.demoRun };
    case "reuseChosen":
      return { ...state, reuse: { ...state.reuse, [action.run]: { stamp: action.stamp, replay: action.replay } } };
    case "liveToolsChosen":
      return { ...state, liveTools: { ...state.liveTools, [action.graph]: action.tools } };
  }
}

/** Opens more subgraph calls. Returns the same object if they are open already, so that the timeline is not rebuilt.
 * @param {OpenNamespaces} open @param {string[]} namespaces @returns {OpenNamespaces} */
function including(open, namespaces) {
  if (open === "all" || namespaces.every((namespace) => open.has(namespace))) return open;
  return new Set([...open, ...namespaces]);
}
