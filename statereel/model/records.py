"""The records that make up a run: snapshots, the tasks and changes in them, invocations and findings.

These are plain dataclasses that are stored as JSON, in the SQLite store and in `.reel` files, so their field names and
`Literal` values must not change. A record never holds a state value itself. It holds a `Ref`, which points into the
run's table of values (values.py).
"""

import dataclasses
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, TypeAdapter

from statereel.model.calls import (
    Call,
    Effect,
    HttpCall,
    Miss,
    ModelCall,
    Printed,
    Readings,
    ReplayMode,
    ToolRun,
    call_json,
)
from statereel.model.json_text import dumps
from statereel.model.request_changes import Endpoint, RequestChange
from statereel.model.values import Ref, Values

Status = Literal["running", "done", "paused", "failed", "stopped"]
SnapshotSource = Literal["input", "step", "edit"]
"""What made a snapshot: the graph's input, a step of its nodes, or an edit."""
Severity = Literal["error", "warning", "note"]
InvocationKind = Literal["start", "turn", "continue", "resume", "attach", "open"]
"""Why the graph was invoked.

"start" is the first input, "turn" a later input on the same thread, "continue" is `invoke(None)`, and "resume" answers
an interrupt. "open" stands for saved data that was read from a file or a database, and "attach" for giving such data a
graph to run on.
"""
EditOrigin = Literal["person", "command", "fork", "unseen"]
"""Who made an edit.

"person" is the user. The others are a traced program's: a `Command` as input, time travel to an earlier checkpoint
("fork"), and a change of state that happened outside the recording ("unseen").
"""
WHOLE_STATE = "*"
"""Stands in for a field's name where a validator rejects the state as a whole."""
T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


# What happened in one step


@dataclass
class Failure:
    """An error that ended a task or an invocation."""

    type: str
    """The name of the exception's class, or statereel's own reason, such as "Stopped"."""
    message: str
    node: str | None = None
    traceback: str = ""
    advice: str = ""
    """What the user can do next."""
    channel: str = ""
    """The field whose reducer raised the error, if a reducer did."""


def stopped(message: str, type: str = "Stopped") -> Failure:
    """Returns the failure for a run that was stopped early and can be continued."""
    return Failure(type, message, advice="Continue from the last snapshot.")


@dataclass
class Interrupt:
    """A call of `interrupt(value)` that is waiting for an answer."""

    id: str
    value: Ref
    node: str = ""
    response_schema: Ref | None = None
    """The JSON schema of the expected answer, if the interrupt declares one."""


@dataclass
class Write:
    """One value that was written to a field, before the reducer merged it."""

    node: str | None
    """The node that wrote it; None for an input or an edit."""
    value: Ref
    send: int | None = None
    """The writer's `Task.send`."""
    after: Ref | None = None
    """What the reducer returned for this write. It is set only if the field got several writes in the step."""
    raw: Ref | None = None
    """What the node really returned, if LangGraph converted dicts, tuples or text into messages."""


@dataclass
class Change:
    """What happened to one field in one snapshot: its old value, the writes, the reducer and the new value."""

    field: str
    reducer: str | None = None
    """The reducer's name; None if the field has none, and "unknown" if saved data does not say."""
    writes: list[Write] = dataclasses.field(default_factory=list)
    before: Ref | None = None
    """None if the field had no value."""
    after: Ref | None = None
    messages: bool = False
    """Whether the field is a list of messages. If so, the next three fields list message ids."""
    added_ids: Annotated[list[str], Field(alias="added")] = dataclasses.field(default_factory=list)
    """Read `added` instead, which also covers `adds_all`."""
    replaced: list[str] = dataclasses.field(default_factory=list)
    removed: list[str] = dataclasses.field(default_factory=list)
    adds_all: bool = False
    """Whether an empty field was filled with a long history, as happens at each call of a subgraph.

    Those ids are not stored again in `added_ids`.
    """

    def bind(self, table: Values) -> None:
        """Sets the table that this change's refs point into."""
        self._table = table

    @property
    def added(self) -> list[str]:
        """The ids of the messages that were added."""
        if self.adds_all and self.after and self._table.kind(self.after) == "list":
            return self._table.message_ids(self._table.items(self.after))
        return self.added_ids


@dataclass
class Attempt:
    """One try at running a task. A retry policy can give a task several."""

    ms: float = 0.0
    error: str | None = None


@dataclass
class StoreAccess:
    """One read or write of LangGraph's long-term store."""

    op: Literal["get", "put", "delete", "search", "list"]
    namespace: str
    """The namespace's labels, joined by slashes."""
    key: str = ""
    value: Ref | None = None
    # The remaining fields let replay repeat a put, or give a read the same result.
    labels: list[str] = field(default_factory=list)
    """The namespace's labels one by one, since a label may itself contain a slash."""
    index: list[str] | Literal[False] | None = None
    """The `index` argument of a put."""
    order: int = 0
    """Sorts accesses by when they happened."""
    tool: int | None = None
    """The `order` of the tool call that made this access, if a tool did."""

    @property
    def is_write(self) -> bool:
        return self.op in ("put", "delete")


@dataclass
class CacheEntry:
    """The writes that a node with a cache policy put into the graph's cache."""

    namespace: list[str]
    key: str
    writes: list[tuple[str, Ref]]
    ttl: int | None = None


@dataclass
class Handoff:
    """A `Command` for the parent graph, which ends the subgraph that returned it."""

    graph: str
    """The command's `graph` argument, as LangGraph resolved it."""
    update: list[tuple[str, Ref]] = field(default_factory=list)
    goto: list[Ref] = field(default_factory=list)
    arrived: bool = False
    """Whether the parent received it. Of several handoffs in one step, only one arrives."""


@dataclass
class Task:
    """One execution of a node, or of a `@task` that a node called."""

    node: str
    id: str = ""
    """LangGraph's task id."""
    send: int | None = None
    """If a `Send` started this task, the position of that `Send` in the step."""
    called: bool = False
    """True for a `@task`, and False for a node."""
    number: int | None = None
    """For a `@task` that has `readings`: its position among the tasks that its caller started."""
    input: Ref | None = None
    """What the node was given; None if that was exactly the state of the previous snapshot."""
    attempts: list[Attempt] = field(default_factory=list)
    ran_before: int = 0
    """How many times it had already run, before an interrupt or a failure made it start again."""
    cached: bool = False
    """Whether its writes came from the graph's cache."""
    cache_entry: CacheEntry | None = None
    reused: bool = False
    """Whether LangGraph reused the writes that it saved in an unfinished step, instead of running it again."""
    goto: list[str] = field(default_factory=list)
    """The destinations in the `Command(goto=...)` that it returned."""
    misrouted: list[str] = field(default_factory=list)
    """Destinations that it or its router chose, but that are not nodes of the graph."""
    dropped: dict[str, Ref] = field(default_factory=dict)
    """Keys that it returned and LangGraph ignored, because the state schema does not have them."""
    mutated: dict[str, Ref | None] = field(default_factory=dict)
    """The fields of its input that it changed in place, each with the changed value."""
    result: Ref | None = None
    """What a `@task` returned."""
    calls: list[ModelCall] = field(default_factory=list)
    """Its model calls. `all_calls` also includes the tool calls and HTTP requests."""
    tools: list[ToolRun] = field(default_factory=list)
    requests: list[HttpCall] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    readings: Readings = field(default_factory=dict)
    store: list[StoreAccess] = field(default_factory=list)
    printed: list[Printed] = field(default_factory=list)
    handoff: Handoff | None = None
    missed_a_graph: bool = False
    """Whether it called a graph without passing this run's callbacks, so that the call was not recorded."""
    # The remaining fields are set only if the step's writes were not applied. Otherwise see `Snapshot.changes`.
    writes: list[tuple[str, Ref]] = field(default_factory=list)
    error: Failure | None = None
    interrupts: list[Interrupt] = field(default_factory=list)
    has_missed: bool = False
    """Whether one of its calls was a miss: replay had no recorded answer for it."""

    @property
    def label(self) -> str:
        """The node's name, with the position of its `Send` if it has one: "worker[2]"."""
        return self.node if self.send is None else f"{self.node}[{self.send}]"

    @property
    def all_calls(self) -> list[Call]:
        """Its model calls, tool calls and HTTP requests, in the order in which they started."""
        calls: list[Call] = [*self.calls, *self.tools, *self.requests]
        return sorted(calls, key=lambda call: call.order)

    def after(self, earlier: "Task | None", has_result: bool) -> "Task":
        """Returns this task combined with `earlier`, its record from a step that did not finish.

        A task that has a result but no attempt did not run again: LangGraph reused its earlier writes.
        """
        if earlier is None:
            return self
        if has_result and not self.attempts:
            return dataclasses.replace(earlier, reused=True, writes=self.writes, error=None, interrupts=[])
        attempts = 0 if earlier.has_missed else len(earlier.attempts)  # a restart after a miss does not count
        return dataclasses.replace(self, ran_before=earlier.ran_before + attempts)


@dataclass
class EditNote:
    """Describes the edit that made a snapshot."""

    label: str
    """The kind of edit, in a few words."""
    summary: str
    update: dict[str, Ref]
    """What was written to each field."""
    as_node: str | None = None
    """With `goto`, the arguments that make `update_state` do the same edit; None if it cannot."""
    goto: list[Ref] = field(default_factory=list)
    routing: str = ""
    """If the snapshot's `next` does not follow from the edited state, a sentence that says why."""
    guide: str | None = None
    """The label of the demo's guided step that made the edit, if one did."""
    origin: EditOrigin = "person"
    store: StoreAccess | None = None
    """Set for an edit of the long-term store, which leaves the state unchanged."""


# Snapshots, and what LangGraph needs to continue from them


@dataclass
class Control:
    """LangGraph's bookkeeping of which nodes run next."""

    channels: dict[str, Ref]
    """The values of the channels that are not state fields, such as those that trigger nodes."""
    versions: Ref
    """The checkpoint's `channel_versions`."""
    seen: Ref
    """The checkpoint's `versions_seen`."""


@dataclass
class Route:
    """Where one task of a step sent control. It is kept so that an edit can run the task's routers again."""

    node: str
    triggers: list[str] = field(default_factory=list)
    """The channels that started the task."""
    fixed: list[tuple[str, Ref]] = field(default_factory=list)
    """The channel writes of its plain edges and of `Command(goto=...)`."""
    routed: list[tuple[str, Ref]] = field(default_factory=list)
    """The channel writes of its routers (conditional edges)."""


@dataclass
class Checkpoint:
    """Everything except the state that LangGraph needs to continue from a snapshot."""

    id: str
    control: Control
    parents: dict[str, str] = field(default_factory=dict)
    """The checkpoint id of each enclosing graph, by namespace."""
    before: Control | None = None
    """The bookkeeping before this step's `routes` were applied, so that an edit can route again."""
    routes: list[Route] = field(default_factory=list)
    finished: bool = False
    """Whether no node was next when it was made. An edit does not restart a finished graph."""
    keys: dict[str, str] = field(default_factory=dict)
    """For each field that is shown under another name than its channel's, the channel's name."""
    untracked: list[str] = field(default_factory=list)
    """The fields that no checkpointer saves."""
    foreign: bool = False
    """Whether it was rebuilt from saved data, which does not say which writes came from a router."""
    partial: bool = False
    """Whether it came from an Agent Server, which gives values only as JSON and leaves out Sends, joins and waiting
    deferred nodes.
    """
    restarts: bool = False
    """Whether its subgraph has no checkpointer, or one of its own.

    LangGraph cannot continue from inside such a subgraph.
    """


@dataclass
class Snapshot:
    """The state of the graph, or of a subgraph, after one input, step or edit, and how it came about."""

    index: int
    """Its position in the run's snapshots, which include those of subgraphs."""
    source: SnapshotSource
    state: dict[str, Ref]
    step: int = 0
    """LangGraph's step number."""
    invocation: int = 0
    """The position in `Run.invocations` of the invocation that it belongs to."""
    path: list[str] = field(default_factory=list)
    """The nodes that lead from the root graph to its subgraph. It is empty for the root graph."""
    task: str | None = None
    """The subgraph call's checkpoint namespace, which distinguishes parallel calls; None for the root graph."""
    sends: list[int | None] = field(default_factory=list)
    """For each node in `path`, its `Task.send`."""
    branch: list[int] = field(default_factory=list)
    """The position of its subgraph call in each `batch`, `gather` or thread pool that the call was made in."""
    nodes: list[str] = field(default_factory=list)
    """The nodes that ran in this step."""
    next: list[str] = field(default_factory=list)
    """The nodes that will run in the next step."""
    changes: list[Change] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    invalid: dict[str, str] = field(default_factory=dict)
    """The fields that the Pydantic state schema rejects, each with the reason.

    A model validator's key is WHOLE_STATE.
    """
    rejected: dict[str, Ref] = field(default_factory=dict)
    """For each invalid field that this step wrote, the part of the value that the schema rejects."""
    edit: EditNote | None = None
    checkpoint: Checkpoint | None = None
    """None if the snapshot can only be viewed."""
    graph: Ref | None = None
    """The TargetInfo of a subgraph that was chosen at run time, and so is missing from the invocation's."""
    readings: Readings = field(default_factory=dict)
    """The readings of its reducers, such as the ids that `add_messages` generated."""

    def bind(self, table: Values) -> "Snapshot":
        """Sets `table`, which this snapshot's refs point into, and returns the snapshot."""
        self.table = table
        for change in self.changes:
            change.bind(table)
        return self

    @property
    def story(self) -> str:
        """A short label: the subgraph path, then the nodes that ran or the summary of the edit."""
        made = self.edit.summary if self.edit else ", ".join(dict.fromkeys(self.nodes)) or self.source
        return " › ".join([*self.path, made])

    @property
    def handoff(self) -> Handoff | None:
        """The command that ended this subgraph, if this step did."""
        return next((task.handoff for task in self.tasks if task.handoff and task.handoff.arrived), None)

    @property
    def parent_task(self) -> str | None:
        """The namespace of the graph that called this subgraph; None if that is the root graph."""
        return parent_of(self.task)

    @property
    def calls(self) -> list[dict[str, Any]]:
        """This step's model calls, tool calls and HTTP requests as plain JSON data."""
        return [call_json(self.table, task.node, call) for task in self.tasks for call in task.all_calls]

    @property
    def values(self) -> dict[str, Any]:
        """The whole state as plain JSON data."""
        return {name: self.table.view(ref) for name, ref in self.state.items()}


def parent_of(task: str | None) -> str | None:
    """Returns the namespace that encloses this one, or None for the root graph.

    When a node calls a subgraph for the second time, the namespace ends in "|1".
    """
    return re.sub(r"\|?[^|]*(\|\d+)?$", "", task, count=1) or None if task else None


def calls_in(ns: str) -> list[tuple[str, str]]:
    """Returns the node and task id of each subgraph call that leads to a checkpoint namespace."""
    parts = [part.partition(":") for part in ns.split("|") if part and not part.isdigit()]
    return [(node, task) for node, _, task in parts]


# Steps that did not finish


@dataclass
class PendingTasks:
    """The part of an UnfinishedStep that lies in one namespace: the root graph, or one subgraph call."""

    at: int
    """The index of the snapshot that these tasks followed."""
    tasks: list[Task] = field(default_factory=list)
    saved: list[tuple[str, str, Ref]] = field(default_factory=list)
    """LangGraph's pending writes: task id, channel, value."""
    carried: bool = False
    """Whether an edit copied this from the snapshot before the edit."""
    invalid: dict[str, str] = field(default_factory=dict)
    """By field, why the state schema's validators rejected the next node's input."""


@dataclass
class UnfinishedStep:
    """How an invocation ended early: its next step failed, was interrupted, was paused or was stopped."""

    last: int
    """The index of the run's newest snapshot at the time."""
    steps: list[PendingTasks] = field(default_factory=list)
    """The pending tasks of the root graph and of each subgraph call that was in progress."""
    interrupts: list[Interrupt] = field(default_factory=list)
    error: Failure | None = None
    miss: Miss | None = None
    """The call that replay had no answer for, if that is what stopped the step."""

    @property
    def is_carried(self) -> bool:
        """Whether an edit copied it. If so, its interrupts were raised on the state from before that edit."""
        return any(step.carried for step in self.steps)


# Invocations, and how a run ended


@dataclass
class Target:
    """Where a graph's code is, and how to load it."""

    name: str
    location: str
    """An absolute file path or a module name."""
    attribute: str | None = None
    """The name of the graph, or of the function that builds it, in that file or module."""
    folder: str | None = None
    """The folder in which the user named the target. It is added to the import path."""
    python: str | None = None
    """The interpreter that runs its code; None for statereel's own."""
    is_programs: bool = False
    """Whether it was found in a traced program. If so, its checkpointer and store are never written to."""


@dataclass
class Clock:
    """When an invocation was made, in seconds since 1970."""

    started: float
    loaded: float
    """When its graph's module was imported, as nearly as is known."""
    utc_offset: int = 0


@dataclass
class Invocation:
    """One call of the graph, like one `invoke()`, with the settings that it ran with."""

    kind: InvocationKind
    first: int
    """The index that its first snapshot has, or would have had if its input had been applied."""
    info: Ref
    """The TargetInfo that describes the graph as it was then."""
    target: Target | None = None
    input: Ref | None = None
    context: Ref | None = None
    config: Ref | None = None
    """The `configurable` part of the RunnableConfig."""
    endpoint: Endpoint | None = None
    """The model that answered in place of the graph's own."""
    request_changes: list[RequestChange] = field(default_factory=list)
    """What was changed in its model requests before they were sent, in order."""
    pause_before: list[str] = field(default_factory=list)
    foreign: bool = False
    """Whether it came from a file or a database. If so, its endpoint is shown but never called."""
    guide: str | None = None
    """The label of the demo's guided step that made this call, if one did."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of Python and of the libraries that it ran on, by package name."""
    call_config: Ref | None = None
    """The rest of the RunnableConfig, such as `metadata`."""
    memory: list[StoreAccess] = field(default_factory=list)
    """If statereel supplied the long-term store, the items that were in it when the run began."""
    store: Literal["supplied", "own"] | None = None
    """Whether statereel supplied the long-term store or the graph has its own; None if unknown or absent."""
    watched: bool = False
    """Whether a traced program made this call itself, and statereel only recorded it."""
    module: str = ""
    """The module name under which that program had loaded the target's file, such as `__main__`."""
    is_from_nothing: bool = False
    """Whether that program's graph has no checkpointer, so that this turn started with empty state."""
    keeps_calls: bool = False
    """Whether its calls were recorded with their arguments and answers. Older recordings lack them."""
    replay: ReplayMode | None = None
    """Which kinds of call were given recorded answers; None if all calls were real."""
    live: list[str] = field(default_factory=list)
    """The tools, hosts and programs that were really called, even though `replay` includes tools."""
    has_foreign_data: bool = False
    """Whether it replays a file from elsewhere, whose values may name any class."""
    answers_from: str | None = None
    """The id of an unrelated run whose recorded answers it also used."""
    is_shielded: bool = False
    """Whether it had a store overlay: it only read the graph's own store, and its writes stayed in the run."""
    thread_id: str = ""
    """The thread id that statereel gave the graph, unless `config` names another."""
    clock: Clock | None = None
    """None in an older recording, which has no readings, no HTTP requests and only some model parameters."""


@dataclass
class Parent:
    """Where a branch started: the id of its parent run, and the index of the last snapshot that they share."""

    run: str
    at: int


@dataclass
class Outcome:
    """How the run's latest invocation ended, or that it is still running."""

    status: Status = "running"
    output: Ref | None = None
    error: Failure | None = None
    interrupts: list[Interrupt] = field(default_factory=list)


# Findings


@dataclass
class Finding:
    """A likely bug that a check found in a run."""

    code: str
    """The kind of bug, one of `CODES` in checks/catalog.py."""
    severity: Severity
    at: int
    """The index of the first snapshot that shows it."""
    field: str | None
    node: str | None
    message: str
    fix: str
    """Advice as a Python comment, followed by code to paste."""
    message_id: str | None = None
    """The id of the chat message that it is about, if any."""
    subject: str = ""
    """Distinguishes findings that have the same code, field and node. It is often a tool's name."""
    file: str | None = None
    line: int | None = None
    count: int = 1
    """The number of snapshots at which it was found."""
    other_messages: list[str] = dataclasses.field(default_factory=list)
    """The ids of further messages that have the same fault."""

    def __getitem__(self, key: str) -> Any:
        """Allows `finding["code"]`, so that code written for a finding's JSON also works on this object."""
        return vars(self)[key]


# Records to and from JSON


def prepare_json(*kinds: type) -> None:
    """Builds the JSON converters for these types now, so that their first use is not slow."""
    for kind in kinds:
        _adapter(kind)


def to_data(record: Any, without: set[str] | None = None) -> Any:
    """Returns a record as JSON data, leaving out fields that have their default and those named in `without`."""
    return _adapter(type(record)).dump_python(record, exclude=without, exclude_defaults=True, by_alias=True)


def from_data(kind: type[T], data: Any) -> T:
    """Builds a record of this type from what `to_data` returned. Raises ValueError if the data does not fit."""
    return _adapter(kind).validate_python(data)


def to_json(record: Any) -> bytes:
    """Like `to_data`, but returns JSON text in UTF-8."""
    try:
        return _adapter(type(record)).dump_json(record, exclude_defaults=True, by_alias=True)
    except ValueError:  # Pydantic cannot write a lone surrogate
        return dumps(to_data(record)).encode()


def from_json(kind: type[T], text: bytes | str) -> T:
    """Like `from_data`, but reads JSON text."""
    try:
        return _adapter(kind).validate_json(text)
    except ValueError:  # Pydantic cannot parse a lone surrogate; any other error is raised again below
        return from_data(kind, json.loads(text))
