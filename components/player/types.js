// The shapes that statereel/view/payload.py sends. A key that has its default is left out.

/**
 * @typedef {string} Ref
 * @typedef {Record<Ref, [kind: string, text: string, type: string, base?: Ref | null]>} Nodes
 * @typedef {{id?: string | null, name?: string, args?: any, error?: string}} ToolCall
 * @typedef {{type: string, id: string | null, content: any, name?: string | null, tool_calls?: ToolCall[],
 *   invalid_tool_calls?: ToolCall[], tool_call_id?: string, status?: string}} Message
 * @typedef {{node: string | null, value: Ref, send?: number, after?: Ref, raw?: Ref}} Write
 * @typedef {{path: string, before?: string, after?: string}} PathChange
 * @typedef {{field: string, reducer?: string, writes?: Write[], before?: Ref, after?: Ref, messages?: boolean,
 *   added?: string[], adds_all?: boolean, replaced?: string[], removed?: string[], paths?: PathChange[]}} Change
 * @typedef {{type: string, message: string, node?: string, traceback?: string, advice?: string}} Failure
 * @typedef {{id: string, value: Ref, node?: string}} Interrupt
 * @typedef {{interrupts: Interrupt[], predateEdit: boolean, answerFailed: boolean}} Questions
 * @typedef {"tools" | "models" | "all"} ReplayMode
 * @typedef {"recorded" | "typed"} Answered left out for a call that was really made
 * @typedef {{error?: {type: string, message: string}, ms?: number, answered?: Answered, order?: number}} Called
 * @typedef {Called & {model: string, messages: Ref, tools?: Ref, usage?: Record<string, number>, params?: Ref,
 *   reply?: Ref}} ModelCall
 * @typedef {Called & {name: string, args?: Ref, result?: Ref}} ToolRun
 * @typedef {{stream: "stdout" | "stderr" | "log", text: Ref, level?: string, logger?: string}} Printed
 * @typedef {{headline: string, wanted: ModelCall | ToolRun, nearest: ModelCall | ToolRun | null,
 *   differences: PathChange[]}} Miss
 * @typedef {{op: string, namespace: string, key?: string, value?: Ref}} StoreAccess
 * @typedef {{update?: [string, Ref][], goto?: Ref[], arrived?: boolean}} Handoff
 * @typedef {{node: string, send?: number, called?: boolean, input?: Ref, attempts?: {ms?: number, error?: string}[],
 *   ran_before?: number, cached?: boolean, reused?: boolean, goto?: string[], dropped?: Record<string, Ref>,
 *   mutated?: Record<string, Ref | null>, result?: Ref, calls?: ModelCall[], tools?: ToolRun[],
 *   store?: StoreAccess[], writes?: [string, Ref][], error?: Failure, interrupts?: Interrupt[],
 *   printed?: Printed[], handoff?: Handoff, missed_a_graph?: boolean}} Task
 * @typedef {{label: string, summary: string, origin: string}} EditMark
 * @typedef {EditMark & {routing: string, python: string}} EditNote
 * @typedef {{source: "input" | "step" | "edit", path?: string[], task?: string, parent?: string,
 *   sends?: (number | null)[], nodes?: string[], edit?: EditMark}} Entry a snapshot in outline
 * @typedef {{index: number, source: "input" | "step" | "edit", state: Record<string, Ref>, invocation?: number,
 *   path?: string[], task?: string, parent?: string, sends?: (number | null)[], nodes?: string[], next?: string[],
 *   changes?: Change[], tasks?: Task[], invalid?: Record<string, string>, edit?: EditNote,
 *   departures?: string[]}} Snapshot
 * @typedef {{name: string, type?: string, kind?: string, reducer?: string, channel?: string, default?: string,
 *   in_output?: boolean, merges_by_id?: boolean}} FieldInfo
 * @typedef {{fields?: FieldInfo[], nodes?: {name: string, subgraph?: GraphInfo}[], prompt_field?: string}} GraphInfo
 * @typedef {{kind: string, first: number, graph: Ref, target: string | null, context: Ref | null,
 *   model: string | null, python: string, versions: Record<string, string>, interpreter: string | null,
 *   watched: boolean, replay: ReplayMode | null, live: string[]}} Invocation
 * @typedef {{id: string, title: string, cause: string, at: number | null, depth: number, status: string}} Branch
 * @typedef {{snapshots: Snapshot[], nodes: Nodes, receipt?: string}} Batch
 * @typedef {{invocations: Invocation[], graphs: Record<Ref, {root: GraphInfo, hasSource: boolean}>,
 *   pending: Record<number, Task[]>, failures: Record<number, Failure>, departures: Record<number, string[]>,
 *   waiting: Record<number, Questions>, misses: Record<number, Miss>}} Records
 *   left out of a poll while they have not changed
 * @typedef {{id: string, graph: string, thread: string | null, viewOnly: string, notes: Record<number, string>,
 *   outcome: {status: string, output?: Ref, error?: Failure}, branches: Branch[], stamp: string,
 *   liveText?: string} & Records} Head
 * @typedef {Batch & {head: Head, outline: {since: number, entries: Entry[], order: number[]}}} Payload
 * @typedef {{since: number, stamp: string, receipt: string}} Held what the player has of a run
 * @typedef {{code: string, severity: "error" | "warning" | "note", at: number, field: string | null,
 *   node: string | null, message: string, fix: string, message_id: string | null}} Finding
 * @typedef {[number, number]} Point
 * @typedef {{size: Point, nodes: {name: string, label: string, at: Point, size: Point}[],
 *   edges: {source: string, target: string, conditional: boolean, curve: Point[], tip: Point}[]}} Diagram
 * @typedef {{label: string, edit: object}} Mend
 * @typedef {{snapshot: Snapshot, nodes: Nodes, objections: {problem: string, verdict: string}[], mendable: boolean,
 *   offerOverwrite: boolean, branches: boolean, asksAgain: boolean, notRunAgain: string[],
 *   rerun: {at: number, dropped: number[], ends: boolean} | null}} Preview
 * @typedef {{original: string, title: string, rows: {field: string, old: string, new: string}[], more: number}} Outcomes
 * @typedef {{text: string, changed: boolean}} Setting
 */

/**
 * Where the player lives: the app, or an exported page, which has no `act` and loads every snapshot at once.
 * @typedef {object} Host
 * @property {(run: string, held: Held, at: number | null) => Promise<Payload>} load
 * @property {(run: string, indexes: number[], receipt: string) => Promise<Batch>} [snapshots]
 * @property {(run: string) => Promise<Finding[]>} findings
 * @property {(run: string) => Promise<Record<string, Diagram>>} diagrams
 * @property {(run: string, at: number) => string} address
 * @property {() => string} [addressEnding] what the page's own address has, and a link to a moment does not
 * @property {(run: string) => Promise<Outcomes | null>} [outcomes]
 * @property {(run: string, action: string, body: object) => Promise<any>} [act]
 * @property {(event: string, details?: object) => void} [tell]
 */

export {};
