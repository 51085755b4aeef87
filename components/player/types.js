// Made from the types in statereel/view by `python -m tests.support.jsdoc`. Do not edit it.

/**
 * @typedef {object} AllRequests
 * @property {Record<string, SentRequest>} calls
 * @property {Array<SentPart>} parts
 * @property {Record<Ref, [string, string, string, Ref | null]>} lists
 * @property {Array<RequestSize>} sizes
 * @property {Record<number, Array<PromptSource>>} sources
 */

/**
 * @typedef {object} Attempt
 * @property {number} [ms]
 * @property {string} [error]
 */

/**
 * @typedef {object} Batch
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Array<Snapshot>} snapshots
 * @property {string} [cacheToken]
 */

/**
 * @typedef {object} Behaviour
 * @property {Array<string>} [calls]
 * @property {string} [says]
 * @property {string} [check]
 */

/**
 * @typedef {object} Branch
 * @property {string} id
 * @property {string} title
 * @property {string} cause
 * @property {number | null} at
 * @property {number} depth
 * @property {string} status
 */

/**
 * @typedef {object} CacheEntry
 * @property {Array<string>} namespace
 * @property {string} key
 * @property {Array<[string, Ref]>} writes
 * @property {number} [ttl]
 */

/**
 * @typedef {object} Cause
 * @property {"system" | "tool" | "message"} kind
 * @property {string} text
 * @property {Array<Place>} places
 */

/**
 * @typedef {object} CauseOrigin
 * @property {string} part
 * @property {string | null} message_id
 * @property {string | null} message_type
 * @property {number | null} at
 * @property {string | null} node
 * @property {string | null} file
 * @property {number | null} line
 */

/**
 * @typedef {object} Cell
 * @property {Ref} [value]
 * @property {Ref} [message]
 * @property {Array<Cell>} [stack]
 * @property {string} [note]
 * @property {string} [error]
 * @property {string} [label]
 * @property {string} [mark]
 * @property {boolean} [private]
 * @property {boolean} [folded]
 * @property {Ref} [paths]
 */

/**
 * @typedef {object} Change
 * @property {string} field
 * @property {string} [reducer]
 * @property {Array<Write>} [writes]
 * @property {Ref} [before]
 * @property {Ref} [after]
 * @property {boolean} [messages]
 * @property {Array<string>} [added]
 * @property {Array<string>} [replaced]
 * @property {Array<string>} [removed]
 * @property {boolean} [adds_all]
 * @property {Array<PathChange>} [paths]
 * @property {"overwrite" | "first"} [skipped]
 */

/**
 * @typedef {object} ChatPair
 * @property {Ref} left
 * @property {Ref} right
 * @property {Ref} stretches
 */

/**
 * @typedef {object} ChatStretch
 * @property {"same" | "replaced" | "unpaired"} kind
 * @property {[number, number]} left
 * @property {[number, number]} right
 * @property {Array<PathChange>} [paths]
 */

/**
 * @typedef {object} CodeLine
 * @property {string} file
 * @property {number} line
 * @property {boolean} [is_library]
 */

/**
 * @typedef {object} Comparison
 * @property {number} samples
 * @property {Behaviour | null} behaviour
 * @property {ExperimentCost} cost
 */

/**
 * @typedef {object} Cost
 * @property {number} [ms]
 * @property {number} [tokens]
 */

/**
 * @typedef {object} Decided
 * @property {"live" | "recorded" | "typed" | "sampled"} how
 * @property {ModelCall | ToolRun | HttpCall | Effect} call
 * @property {string} [task]
 * @property {boolean} [overrides]
 */

/**
 * @typedef {object} Diagram
 * @property {Array<number>} size
 * @property {Array<DiagramNode>} nodes
 * @property {Array<DiagramEdge>} edges
 */

/**
 * @typedef {object} DiagramEdge
 * @property {string} source
 * @property {string} target
 * @property {boolean} conditional
 * @property {Array<Array<number>>} curve
 * @property {Array<number>} tip
 */

/**
 * @typedef {object} DiagramNode
 * @property {string} name
 * @property {string} label
 * @property {Array<number>} at
 * @property {Array<number>} size
 */

/**
 * @typedef {object} Edge
 * @property {string} source
 * @property {string} target
 * @property {boolean} [conditional]
 * @property {boolean} [waits]
 * @property {boolean} [always]
 */

/**
 * @typedef {object} Edit
 * @property {"append" | "replace" | "remove" | "remove_all" | "rewrite" | "update" | "put" | "delete"} op
 * @property {string} [field]
 * @property {string} [id]
 * @property {number} [position]
 * @property {any} [value]
 * @property {boolean} [overwrite]
 * @property {Ref} [version]
 * @property {Array<string>} [namespace]
 * @property {string} [key]
 */

/**
 * @typedef {object} EditMark
 * @property {string} label
 * @property {string} summary
 * @property {"person" | "command" | "fork" | "unseen"} origin
 */

/**
 * @typedef {object} EditNote
 * @property {string} label
 * @property {string} summary
 * @property {Record<string, Ref>} update
 * @property {string} [as_node]
 * @property {Array<Ref>} [goto]
 * @property {string} [routing]
 * @property {string} [guide]
 * @property {"person" | "command" | "fork" | "unseen"} [origin]
 * @property {StoreAccess} [store]
 */

/**
 * @typedef {object} Edited
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Snapshot} snapshot
 * @property {EditedItem | null} item
 */

/**
 * @typedef {object} EditedItem
 * @property {Array<string>} namespace
 * @property {string} key
 * @property {Ref | null} before
 * @property {Ref | null} after
 */

/**
 * @typedef {object} EditedText
 * @property {string} part
 * @property {number} text
 * @property {string} value
 */

/**
 * @typedef {object} Effect
 * @property {Raised} [error]
 * @property {boolean} [was_cancelled]
 * @property {number} [ms]
 * @property {"live" | "recorded" | "borrowed" | "typed" | "sampled"} [answered]
 * @property {string} [excused]
 * @property {number} [order]
 * @property {number} [task_number]
 * @property {Array<number>} [branch]
 * @property {string} [within]
 * @property {"connection" | "process"} effect
 * @property {string} target
 * @property {string} [detail]
 */

/**
 * @typedef {object} ExperimentCost
 * @property {number} calls
 * @property {number} tokens
 */

/**
 * @typedef {object} ExperimentsPayload
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Array<SentExperiment>} experiments
 * @property {boolean} [isBusy]
 * @property {boolean} [isStopping]
 * @property {string} [liveText]
 * @property {SentRefusal} [refusal]
 */

/**
 * @typedef {object} Failure
 * @property {string} type
 * @property {string} message
 * @property {string} [node]
 * @property {string} [traceback]
 * @property {string} [advice]
 * @property {string} [channel]
 */

/**
 * @typedef {object} FieldInfo
 * @property {string} name
 * @property {string} [type]
 * @property {"text" | "integer" | "number" | "boolean" | "choice" | "messages" | "json"} [kind]
 * @property {string} [reducer]
 * @property {string} [channel]
 * @property {string} [default]
 * @property {boolean} [in_input]
 * @property {boolean} [in_output]
 * @property {boolean} [merges_by_id]
 * @property {Array<string>} [shapes]
 * @property {Array<string>} [item_shapes]
 * @property {string} [unused_default]
 * @property {string} [unused_reducer]
 * @property {CodeLine} [code]
 */

/**
 * @typedef {object} Finding
 * @property {string} code
 * @property {"error" | "warning" | "note"} severity
 * @property {number} at
 * @property {string | null} field
 * @property {string | null} node
 * @property {string} message
 * @property {string} fix
 * @property {string} [message_id]
 * @property {string} [subject]
 * @property {string} [file]
 * @property {number} [line]
 * @property {number} [count]
 * @property {Array<string>} [other_messages]
 */

/**
 * @typedef {object} FirstDifference
 * @property {number} at
 * @property {number} call
 * @property {"same" | "extended" | "changed" | "added" | "removed"} how
 * @property {string | null} part
 * @property {string} summary
 * @property {string} before
 * @property {string} after
 */

/**
 * @typedef {object} FormField
 * @property {string} name
 * @property {"text" | "integer" | "number" | "boolean" | "choice" | "messages" | "json"} [kind]
 * @property {string} [type]
 * @property {boolean} [required]
 * @property {boolean} [has_default]
 * @property {any} [default]
 * @property {Array<any>} [choices]
 * @property {string} [description]
 */

/**
 * @typedef {object} Frame
 * @property {Array<string>} headings
 * @property {Array<FrameSection>} sections
 * @property {Array<number | null>} [indexes]
 * @property {string} [label]
 * @property {string} [caption]
 * @property {string} [graph]
 */

/**
 * @typedef {object} FrameBatch
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Array<[Array<number>, Frame]>} frames
 */

/**
 * @typedef {object} FrameSection
 * @property {string} title
 * @property {Array<Array<Cell>>} rows
 * @property {ChatPair} [chats]
 */

/**
 * @typedef {object} FrameSlider
 * @property {string} name
 * @property {string} parameter
 * @property {number} count
 * @property {number} last
 */

/**
 * @typedef {object} FrameSubject
 * @property {"together" | "apart" | "clients"} kind
 * @property {Array<string>} runs
 * @property {Array<string>} path
 * @property {string} version
 */

/**
 * @typedef {object} GraphInfo
 * @property {Array<FieldInfo>} [fields]
 * @property {Array<NodeInfo>} [nodes]
 * @property {Array<Edge>} [edges]
 * @property {Array<FormField>} [input_form]
 * @property {Array<FormField>} [context_form]
 * @property {string} [prompt_field]
 * @property {boolean} [bare_input]
 * @property {Reads} [start_router]
 * @property {string} [name]
 * @property {string} [schema]
 * @property {"keys" | "dataclass" | "pydantic"} [style]
 * @property {Array<string>} [managed]
 */

/**
 * @typedef {object} GraphRun
 * @property {Array<Snapshot>} [snapshots]
 * @property {Outcome} [outcome]
 * @property {UnfinishedStep} [unfinished]
 */

/**
 * @typedef {object} GuidedSetup
 * @property {number} at
 * @property {number} call
 * @property {"try" | "sample" | "why"} kind
 * @property {number} most
 * @property {Behaviour | null} behaviour
 * @property {Array<EditedText>} texts
 */

/**
 * @typedef {object} Handoff
 * @property {string} graph
 * @property {Array<[string, Ref]>} [update]
 * @property {Array<Ref>} [goto]
 * @property {boolean} [arrived]
 */

/**
 * @typedef {object} Head
 * @property {string} id
 * @property {string} graph
 * @property {string | null} thread
 * @property {Outcome} outcome
 * @property {Record<number, string>} notes
 * @property {string} viewOnly
 * @property {boolean} isExample
 * @property {Array<Branch>} branches
 * @property {string} stamp
 * @property {string} [liveText]
 */

/**
 * @typedef {object} HistoryCut
 * @property {number} at
 * @property {number} before
 * @property {number} after
 * @property {RequestCut} [request]
 */

/**
 * @typedef {object} HttpCall
 * @property {Raised} [error]
 * @property {boolean} [was_cancelled]
 * @property {number} [ms]
 * @property {"live" | "recorded" | "borrowed" | "typed" | "sampled"} [answered]
 * @property {string} [excused]
 * @property {number} [order]
 * @property {number} [task_number]
 * @property {Array<number>} [branch]
 * @property {string} [within]
 * @property {string} host
 * @property {Ref} request
 * @property {Ref} [response]
 * @property {Array<string>} [digests]
 */

/**
 * @typedef {object} Interrupt
 * @property {string} id
 * @property {Ref} value
 * @property {string} [node]
 * @property {Ref} [response_schema]
 */

/**
 * @typedef {object} ItemVersion
 * @property {number} since
 * @property {Ref | null} value
 * @property {"held" | "read" | "wrote" | "added" | "changed" | "deleted"} how
 * @property {number} at
 * @property {string | null} by
 * @property {boolean} isUnfinished
 */

/**
 * @typedef {object} MadeChange
 * @property {string} scope
 * @property {string} name
 * @property {Array<PartDiff>} diffs
 * @property {number} [at]
 * @property {number} [call]
 */

/**
 * @typedef {object} Memory
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {"supplied" | "own" | "program" | "unknown"} kind
 * @property {Array<StoreItem>} items
 * @property {number} last
 */

/**
 * @typedef {object} Middleware
 * @property {string} name
 * @property {CodeLine} code
 * @property {Array<string>} changed
 * @property {Ref} [messages]
 * @property {Ref} [added]
 */

/**
 * @typedef {object} Miss
 * @property {string} node
 * @property {ModelCall | ToolRun | HttpCall | Effect} wanted
 * @property {"nothing" | "differs" | "repeated" | "reads" | "lost" | "enters"} [reason]
 * @property {ModelCall | ToolRun | HttpCall | Effect} [nearest]
 * @property {Record<string, [Ref | null, Ref | null]>} [changed]
 * @property {Array<Decided>} [decided]
 * @property {string} [task]
 * @property {string} [note]
 */

/**
 * @typedef {object} ModelCall
 * @property {Raised} [error]
 * @property {boolean} [was_cancelled]
 * @property {number} [ms]
 * @property {"live" | "recorded" | "borrowed" | "typed" | "sampled"} [answered]
 * @property {string} [excused]
 * @property {number} [order]
 * @property {number} [task_number]
 * @property {Array<number>} [branch]
 * @property {string} [within]
 * @property {string} model
 * @property {Ref} messages
 * @property {Ref} [tools]
 * @property {Record<string, number>} [usage]
 * @property {Ref} [params]
 * @property {Ref} [reply]
 * @property {Ref} [alternatives]
 * @property {Ref} [chunks]
 * @property {boolean} [was_left]
 * @property {Array<string>} [own_state]
 * @property {string} [provider]
 * @property {Array<Middleware>} [middleware]
 * @property {boolean} [is_inferred]
 * @property {ModelCall} [original]
 */

/**
 * @typedef {object} NodeInfo
 * @property {string} name
 * @property {Reads} [reads]
 * @property {Reads} [router]
 * @property {Record<string, Reads>} [tools]
 * @property {Array<string>} [receives]
 * @property {boolean} [retries]
 * @property {boolean} [returns_state]
 * @property {boolean} [is_graph]
 * @property {GraphInfo | null} [subgraph]
 * @property {Writes} [writes]
 * @property {CodeLine} [code]
 * @property {CodeLine} [router_code]
 * @property {Record<string, CodeLine>} [tool_code]
 * @property {Record<string, CodeLine>} [wrapper_code]
 * @property {Record<string, [string, number]>} [effects_before_interrupt]
 * @property {Record<string, Returned>} [returned]
 * @property {Array<string>} [router_receives]
 * @property {Array<string>} [swallows_interrupt]
 * @property {Array<string>} [same_subgraph_as]
 */

/**
 * @typedef {object} OneRequest
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Requests} requests
 * @property {string} [cacheToken]
 */

/**
 * @typedef {object} Outcome
 * @property {"running" | "done" | "paused" | "failed" | "stopped"} [status]
 * @property {Ref} [output]
 * @property {Failure} [error]
 * @property {Array<Interrupt>} [interrupts]
 */

/**
 * @typedef {object} OutcomeRow
 * @property {string} field
 * @property {string} old
 * @property {string} new
 */

/**
 * @typedef {object} Outcomes
 * @property {string} original
 * @property {string} title
 * @property {number | null} turn
 * @property {Array<OutcomeRow>} rows
 * @property {number} more
 * @property {Comparison | null} comparison
 */

/**
 * @typedef {object} OutlineEntry
 * @property {"input" | "step" | "edit"} source
 * @property {Array<string>} [path]
 * @property {Array<string>} [names]
 * @property {string} [task]
 * @property {string} [parent]
 * @property {Array<number | null>} [sends]
 * @property {Array<string>} [nodes]
 * @property {EditMark} [edit]
 */

/**
 * @typedef {object} OutlinePayload
 * @property {number} since
 * @property {Array<OutlineEntry>} entries
 * @property {Array<number>} order
 */

/**
 * @typedef {object} Overview
 * @property {boolean} isSampled
 * @property {Cost} cost
 * @property {Array<StepSummary>} steps
 * @property {Record<number, SpanSummary>} spans
 * @property {Array<[number, number]>} sizes
 * @property {Array<HistoryCut>} cuts
 */

/**
 * @typedef {object} PartDiff
 * @property {string} part
 * @property {string} title
 * @property {Array<string>} lines
 */

/**
 * @typedef {object} PathChange
 * @property {string} path
 * @property {string} [before]
 * @property {string} [after]
 */

/**
 * @typedef {object} Payload
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Array<Snapshot>} snapshots
 * @property {string} [cacheToken]
 * @property {Head} head
 * @property {Records | null} records
 * @property {OutlinePayload} outline
 * @property {Array<Ref>} [heldBack]
 */

/**
 * @typedef {object} PendingTasks
 * @property {number} at
 * @property {Array<Task>} [tasks]
 * @property {Array<[string, string, Ref]>} [saved]
 * @property {boolean} [carried]
 * @property {Record<string, string>} [invalid]
 */

/**
 * @typedef {object} Place
 * @property {string} part
 * @property {number} text
 * @property {string} quote
 * @property {number} [nth]
 * @property {string} [blank]
 */

/**
 * @typedef {object} Printed
 * @property {"stdout" | "stderr" | "log"} stream
 * @property {Ref} text
 * @property {string} [level]
 * @property {string} [logger]
 */

/**
 * @typedef {object} PromptSource
 * @property {number} text
 * @property {number} start
 * @property {number} end
 * @property {string} file
 * @property {number} line
 */

/**
 * @typedef {object} Question
 * @property {string} id
 * @property {Ref} value
 * @property {string} node
 * @property {number} at
 * @property {SentApproval | null} approval
 */

/**
 * @typedef {object} Questions
 * @property {Array<Question>} interrupts
 * @property {boolean} predateEdit
 * @property {boolean} answerFailed
 * @property {Array<string>} answers
 */

/**
 * @typedef {object} Raised
 * @property {string} type
 * @property {string} message
 * @property {string} [module]
 * @property {Ref} [details]
 * @property {Record<string, number>} [numbers]
 */

/**
 * @typedef {object} Reads
 * @property {Array<string>} [fields]
 * @property {boolean} [complete]
 * @property {Array<string>} [changes]
 */

/**
 * @typedef {object} Records
 * @property {Array<SentInvocation>} invocations
 * @property {Record<Ref, SentGraph>} graphs
 * @property {Record<number, Array<Task>>} pending
 * @property {Record<number, Failure>} failures
 * @property {Record<number, Questions>} waiting
 * @property {Record<number, SentMiss>} misses
 * @property {Record<number, Array<string>>} departures
 * @property {Array<MadeChange>} requestChanges
 * @property {Record<string, ReuseSetting>} reuse
 */

/** @typedef {string} Ref */

/**
 * @typedef {object} Repair
 * @property {string} label
 * @property {Edit} edit
 */

/** @typedef {"tools" | "models" | "all"} ReplayMode */

/**
 * @typedef {object} RequestCut
 * @property {number} dropped
 * @property {number} shortened
 * @property {number} repeats
 */

/**
 * @typedef {object} RequestSize
 * @property {number} at
 * @property {number} call
 * @property {string} node
 * @property {number} tokens
 * @property {boolean} counted
 * @property {number} system
 * @property {number} tools
 * @property {number} messages
 * @property {number} unknown
 * @property {number | null} cached
 */

/**
 * @typedef {object} Requests
 * @property {Record<string, SentRequest>} calls
 * @property {Array<SentPart>} parts
 * @property {Record<Ref, [string, string, string, Ref | null]>} lists
 */

/**
 * @typedef {object} Rerun
 * @property {number} at
 * @property {Array<number>} dropped
 * @property {boolean} ends
 */

/**
 * @typedef {object} Returned
 * @property {number} line
 * @property {Array<"empty" | "new" | "kept" | "unknown">} [origins]
 */

/**
 * @typedef {object} ReuseSetting
 * @property {"tools" | "models" | "all" | null} replay
 * @property {Array<string>} live
 */

/**
 * @typedef {object} RunParts
 * @property {Record<string, Diagram>} diagrams
 * @property {Overview | null} overview
 * @property {Memory | null} memory
 */

/**
 * @typedef {object} Sample
 * @property {number} [variant]
 * @property {Ref} [reply]
 * @property {Failure} [error]
 * @property {Record<string, number>} [usage]
 * @property {number} [ms]
 * @property {boolean} [hit]
 * @property {Array<number>} [left_out]
 * @property {number} [attempt]
 * @property {"done" | "new call" | "question" | "error" | "limit"} [ending]
 * @property {string} [detail]
 * @property {Array<string>} [path]
 * @property {number} [model_calls]
 * @property {Array<ModelCall | ToolRun | HttpCall | Effect>} [calls]
 * @property {Array<Ref>} [said]
 * @property {Record<string, Ref>} [written]
 * @property {GraphRun} [graph_run]
 */

/**
 * @typedef {object} ScrubberData
 * @property {FrameSubject} subject
 * @property {Array<FrameSlider>} sliders
 * @property {number | null} firstDifference
 * @property {FrameBatch} first
 * @property {string} cacheToken
 * @property {string} stamp
 */

/**
 * @typedef {object} SentAction
 * @property {string} name
 * @property {Array<string | number>} argsPath
 * @property {string} description
 * @property {Array<"approve" | "edit" | "reject" | "respond">} allowed
 * @property {boolean} holdsObject
 */

/**
 * @typedef {object} SentApproval
 * @property {Array<SentAction>} actions
 * @property {boolean} isBatch
 */

/**
 * @typedef {object} SentCause
 * @property {Cause} cause
 * @property {CauseOrigin} origin
 */

/**
 * @typedef {object} SentEdit
 * @property {string} label
 * @property {string} summary
 * @property {"person" | "command" | "fork" | "unseen"} origin
 * @property {string} routing
 * @property {string} python
 */

/**
 * @typedef {object} SentExperiment
 * @property {string} id
 * @property {"try" | "sample" | "why"} kind
 * @property {number} at
 * @property {number | null} call
 * @property {"running" | "done" | "failed" | "stopped"} status
 * @property {Failure | null} error
 * @property {Array<SentVariant>} variants
 * @property {boolean} isAgainst
 * @property {boolean} canGrow
 * @property {Behaviour | null} behaviour
 * @property {string} test
 * @property {number} most
 * @property {number} taken
 * @property {number} modelCalls
 * @property {SentResult | null} result
 * @property {Array<Sample>} samples
 * @property {Array<SentGrouping>} groupings
 * @property {string} stage
 * @property {Array<SentCause>} causes
 */

/**
 * @typedef {object} SentGraph
 * @property {GraphInfo} root
 * @property {boolean} hasSource
 */

/**
 * @typedef {object} SentGrouping
 * @property {"tool" | "path" | "text"} by
 * @property {Array<SentOutcome>} outcomes
 */

/**
 * @typedef {object} SentInvocation
 * @property {"start" | "turn" | "continue" | "resume" | "attach" | "open"} kind
 * @property {number} first
 * @property {Ref} graph
 * @property {string | null} target
 * @property {Ref | null} context
 * @property {string | null} model
 * @property {string} python
 * @property {Record<string, string>} versions
 * @property {string | null} interpreter
 * @property {boolean} watched
 */

/**
 * @typedef {object} SentMiss
 * @property {string} headline
 * @property {ModelCall | ToolRun | HttpCall | Effect} wanted
 * @property {ModelCall | ToolRun | HttpCall | Effect | null} nearest
 * @property {Array<PathChange>} differences
 * @property {string} kind
 * @property {string} name
 * @property {string} note
 * @property {Array<string>} choices
 */

/**
 * @typedef {object} SentObjection
 * @property {string} problem
 * @property {string} verdict
 */

/**
 * @typedef {object} SentOutcome
 * @property {string} label
 * @property {Array<number>} samples
 */

/**
 * @typedef {object} SentPart
 * @property {"system" | "tool" | "message"} kind
 * @property {string} name
 * @property {Ref} ref
 * @property {number} estimate
 * @property {Array<Array<string | number>>} texts
 * @property {number} [position]
 * @property {"added" | "shortened" | "changed" | "left out"} [mark]
 * @property {Ref} [origin]
 * @property {number} [at]
 * @property {string} [node]
 * @property {string} [field]
 * @property {boolean} [isEdited]
 */

/**
 * @typedef {object} SentPlan
 * @property {ExperimentCost | null} cost
 * @property {string} problem
 * @property {Array<string>} variants
 * @property {Behaviour | null} likely
 * @property {Array<string>} tools
 * @property {Array<string>} checks
 */

/**
 * @typedef {object} SentPreview
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 * @property {Snapshot} snapshot
 * @property {EditedItem | null} item
 * @property {Array<SentObjection>} objections
 * @property {Array<string>} mistyped
 * @property {boolean} canRepair
 * @property {boolean} offerOverwrite
 * @property {boolean} branches
 * @property {boolean} asksAgain
 * @property {Array<string>} notRunAgain
 * @property {Rerun | null} rerun
 */

/**
 * @typedef {object} SentRefusal
 * @property {string} message
 * @property {string} [needs]
 */

/**
 * @typedef {object} SentRequest
 * @property {RequestSize} size
 * @property {string} model
 * @property {Ref} parts
 * @property {Ref} leftOut
 * @property {FirstDifference | null} difference
 * @property {Array<PartDiff>} changes
 * @property {string} [implied]
 * @property {Ref} [reply]
 */

/**
 * @typedef {object} SentResult
 * @property {string} headline
 * @property {string} detail
 * @property {boolean} isClear
 * @property {number | null} samplesWanted
 */

/**
 * @typedef {object} SentVariant
 * @property {string} name
 * @property {string} model
 * @property {Array<PartDiff>} diff
 * @property {string} change
 * @property {number} hits
 * @property {number} tested
 * @property {Array<number> | null} interval
 */

/**
 * @typedef {object} Snapshot
 * @property {number} index
 * @property {"input" | "step" | "edit"} source
 * @property {Record<string, Ref>} state
 * @property {number} [step]
 * @property {number} [invocation]
 * @property {Array<string>} [path]
 * @property {string} [task]
 * @property {Array<number | null>} [sends]
 * @property {Array<number>} [branch]
 * @property {Array<string>} [nodes]
 * @property {Array<string>} [next]
 * @property {Array<Change>} [changes]
 * @property {Array<Task>} [tasks]
 * @property {Record<string, string>} [invalid]
 * @property {Record<string, Ref>} [rejected]
 * @property {SentEdit} [edit]
 * @property {Ref} [graph]
 * @property {string} [parent]
 * @property {Array<string>} [departures]
 * @property {Record<string, Array<Unpaired>>} [unpaired]
 * @property {Record<string, string>} [sizes]
 * @property {boolean} [impliesRequest]
 */

/**
 * @typedef {object} SpanSummary
 * @property {number} [ms]
 * @property {number} [tokens]
 * @property {string} prompt
 */

/**
 * @typedef {object} StepSummary
 * @property {number} [ms]
 * @property {number} [tokens]
 * @property {string} [label]
 * @property {boolean} [isReplayed]
 * @property {boolean} [isQuiet]
 */

/**
 * @typedef {object} StoreAccess
 * @property {"get" | "put" | "delete" | "search" | "list"} op
 * @property {string} namespace
 * @property {string} [key]
 * @property {Ref} [value]
 * @property {Array<string>} [labels]
 * @property {Array<string> | false} [index]
 * @property {number} [order]
 * @property {number} [tool]
 */

/**
 * @typedef {object} StoreItem
 * @property {Array<string>} namespace
 * @property {string} key
 * @property {Array<ItemVersion>} versions
 */

/**
 * @typedef {object} Task
 * @property {string} node
 * @property {string} [id]
 * @property {number} [send]
 * @property {boolean} [called]
 * @property {number} [number]
 * @property {Ref} [input]
 * @property {Array<Attempt>} [attempts]
 * @property {number} [ran_before]
 * @property {boolean} [cached]
 * @property {CacheEntry} [cache_entry]
 * @property {boolean} [reused]
 * @property {Array<string>} [goto]
 * @property {Array<string>} [misrouted]
 * @property {Record<string, Ref>} [dropped]
 * @property {Record<string, Ref | null>} [mutated]
 * @property {Ref} [result]
 * @property {Array<ModelCall>} [calls]
 * @property {Array<ToolRun>} [tools]
 * @property {Array<HttpCall>} [requests]
 * @property {Array<Effect>} [effects]
 * @property {Record<string, Array<string | number | number>>} [readings]
 * @property {Array<StoreAccess>} [store]
 * @property {Array<Printed>} [printed]
 * @property {Handoff} [handoff]
 * @property {boolean} [missed_a_graph]
 * @property {Array<[string, Ref]>} [writes]
 * @property {Failure} [error]
 * @property {Array<Interrupt>} [interrupts]
 * @property {boolean} [has_missed]
 */

/**
 * @typedef {object} ToolRun
 * @property {Raised} [error]
 * @property {boolean} [was_cancelled]
 * @property {number} [ms]
 * @property {"live" | "recorded" | "borrowed" | "typed" | "sampled"} [answered]
 * @property {string} [excused]
 * @property {number} [order]
 * @property {number} [task_number]
 * @property {Array<number>} [branch]
 * @property {string} [within]
 * @property {string} name
 * @property {Array<string>} [wrote]
 * @property {Ref} [args]
 * @property {string} [call_id]
 * @property {Ref} [result]
 * @property {Array<Array<number | string>>} [tuples]
 * @property {Record<string, Ref>} [offered]
 * @property {Array<string>} [untouched]
 * @property {Record<string, Ref>} [assigned]
 * @property {Record<string, Ref>} [mutated]
 * @property {Record<string, Ref | null>} [read]
 * @property {Array<[string, Ref]>} [sent]
 * @property {Array<Ref>} [answers]
 * @property {Ref} [question]
 * @property {Array<string>} [entered]
 */

/**
 * @typedef {object} UnfinishedStep
 * @property {number} last
 * @property {Array<PendingTasks>} [steps]
 * @property {Array<Interrupt>} [interrupts]
 * @property {Failure} [error]
 * @property {Miss} [miss]
 */

/**
 * @typedef {object} Unpaired
 * @property {number} position
 * @property {string} call
 * @property {"waiting" | "missing" | "orphan"} state
 */

/**
 * @typedef {object} WithValues
 * @property {Record<Ref, [string, string, string, Ref | null] | [string, string, string, Ref | null, Array<string | [number, number]>]>} nodes
 */

/**
 * @typedef {object} Write
 * @property {string | null} node
 * @property {Ref} value
 * @property {number} [send]
 * @property {Ref} [after]
 * @property {Ref} [raw]
 */

/**
 * @typedef {object} Writes
 * @property {Array<string>} [fields]
 * @property {boolean} [complete]
 * @property {Array<string>} [to_parent]
 */

export {};
