// Describes the host: the page around the player, which loads runs and carries out what the user asks for.

/** @typedef {{since: number, stamp: string, cacheToken: string}} Held what the player already has of a run */
/** @typedef {{text: string, changed: boolean, is_model: boolean}} Setting */
/** @typedef {import("../request/data.js").CallAddress} CallAddress */
/** @typedef {import("../types.js").ExperimentsPayload} ExperimentsPayload */
/** @typedef {import("../types.js").RunParts} RunParts */
/** @typedef {{findings: import("../types.js").Finding[], undecided: string[]}} Checked */

/**
 * What the player needs from the page around it. The app provides all of it (app.js). An exported page (page.js) has no
 * `act`, so it is view-only, and its `load` returns every snapshot at once.
 * @typedef {object} Host
 * @property {(run: string, held: Held, at: number | null) => Promise<import("../types.js").Payload>} load
 * @property {(run: string, indexes: number[], cacheToken: string) => Promise<import("../types.js").Batch>} [snapshots]
 * @property {(run: string, refs: string[], cacheToken: string) => Promise<import("../types.js").Batch>} [values]
 *   some of the values that were held back, and at least the first
 * @property {(run: string) => Promise<Checked>} findings
 * @property {<Name extends keyof RunParts>(run: string, name: Name) => Promise<RunParts[Name]>} part
 * @property {(run: string, call: CallAddress | null, awaited: string) => Promise<ExperimentsPayload>} experiments
 *   of one call, or of the run. `awaited` is the id of one that the player has started
 * @property {(run: string, call: CallAddress, cacheToken: string) => Promise<import("../types.js").OneRequest>} request
 * @property {(run: string, call: CallAddress) => Promise<import("../types.js").AllRequests["sources"]>} requestSources
 * @property {(run: string) => Promise<import("../types.js").RequestSize[]>} requestSizes
 * @property {(run: string, at: number) => string} address
 * @property {() => string} [addressEnding] a suffix for the page's own URL, which a shared link leaves out
 * @property {(run: string) => Promise<import("../types.js").Outcomes | null>} [outcomes]
 * @property {(run: string, action: string, body: object) => Promise<any>} [act]
 * @property {(event: string, details?: object) => void} [notify]
 */

/** The server understood a request and rejected it, as opposed to a request that failed to get through. */
export class RequestRejected extends Error {}
