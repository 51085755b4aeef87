"""What recording keeps. Every `Ref` points into the run's table of values."""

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
from statereel.model.values import Ref, Values

Status = Literal["running", "done", "paused", "failed", "stopped"]
Source = Literal["input", "step", "edit"]
Severity = Literal["error", "warning", "note"]
InvocationKind = Literal["start", "turn", "continue", "resume", "attach", "open"]
EditOrigin = Literal["person", "command", "fork", "unseen"]
"""The last three are a recorded program's: a `Command` as input, time travel, and state that was only found."""
WHOLE_STATE = "*"
T = TypeVar("T")


@dataclass
class Failure:
    type: str
    message: str
    node: str | None = None
    traceback: str = ""
    advice: str = ""
    channel: str = ""
    """The field whose reducer raised it."""


def stopped(message: str, type: str = "Stopped") -> Failure:
    return Failure(type, message, advice="Continue from the last snapshot.")


@dataclass
class Interrupt:
    id: str
    value: Ref
    node: str = ""
    response_schema: Ref | None = None


@dataclass
class Write:
    node: str | None
    value: Ref
    send: int | None = None
    after: Ref | None = None
    """What the reducer returned for this write, where the field had several."""
    raw: Ref | None = None
    """What was returned, where LangGraph turned dicts, tuples or text into messages."""


@dataclass
class Change:
    field: str
    reducer: str | None = None
    writes: list[Write] = dataclasses.field(default_factory=list)
    before: Ref | None = None
    after: Ref | None = None
    messages: bool = False
    added_ids: Annotated[list[str], Field(alias="added")] = dataclasses.field(default_factory=list)
    replaced: list[str] = dataclasses.field(default_factory=list)
    removed: list[str] = dataclasses.field(default_factory=list)
    adds_all: bool = False
    """It filled an empty field with a long history, as each call of a subgraph does. Those ids are not stored again."""

    def bind(self, table: Values) -> None:
        self._table = table

    @property
    def added(self) -> list[str]:
        if self.adds_all and self.after and self._table.kind(self.after) == "list":
            return self._table.message_ids(self._table.items(self.after))
        return self.added_ids


@dataclass
class Attempt:
    ms: float = 0.0
    error: str | None = None


@dataclass
class StoreAccess:
    op: Literal["get", "put", "delete", "search", "list"]
    namespace: str
    key: str = ""
    value: Ref | None = None
    # The rest lets a put be made again, or a read be given the same.
    labels: list[str] = field(default_factory=list)
    """The namespace's parts, which may hold a slash."""
    index: list[str] | Literal[False] | None = None
    order: int = 0
    tool: int | None = None
    """The `order` of the tool run that made it."""

    @property
    def is_write(self) -> bool:
        return self.op in ("put", "delete")


@dataclass
class CacheEntry:
    namespace: list[str]
    key: str
    writes: list[tuple[str, Ref]]
    ttl: int | None = None


@dataclass
class Handoff:
    """A `Command` for the graph around this one, which ends the subgraph."""

    graph: str
    update: list[tuple[str, Ref]] = field(default_factory=list)
    goto: list[Ref] = field(default_factory=list)
    arrived: bool = False
    """Of several in one step, only one does."""


@dataclass
class Task:
    """One execution of a node, or of a `@task` that a node called."""

    node: str
    id: str = ""
    send: int | None = None
    called: bool = False
    number: int | None = None
    """For a `@task` that has `readings`: which of its caller's it is."""
    input: Ref | None = None
    """None where the node got exactly the state of the snapshot before."""
    attempts: list[Attempt] = field(default_factory=list)
    ran_before: int = 0
    cached: bool = False
    cache_entry: CacheEntry | None = None
    reused: bool = False
    goto: list[str] = field(default_factory=list)
    misrouted: list[str] = field(default_factory=list)
    """Where it or its router sent control, though the graph has no such node."""
    dropped: dict[str, Ref] = field(default_factory=dict)
    mutated: dict[str, Ref | None] = field(default_factory=dict)
    """Fields of its input that it changed in place, each with what it made of it."""
    result: Ref | None = None
    calls: list[ModelCall] = field(default_factory=list)
    tools: list[ToolRun] = field(default_factory=list)
    requests: list[HttpCall] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    readings: Readings = field(default_factory=dict)
    store: list[StoreAccess] = field(default_factory=list)
    printed: list[Printed] = field(default_factory=list)
    handoff: Handoff | None = None
    missed_a_graph: bool = False
    """While it ran, a graph was called without this run's callbacks, and so not recorded."""
    # The rest is set only where the step's writes were not applied; otherwise the changes hold them.
    writes: list[tuple[str, Ref]] = field(default_factory=list)
    error: Failure | None = None
    interrupts: list[Interrupt] = field(default_factory=list)
    has_missed: bool = False
    """One of its calls had no recorded answer."""

    @property
    def label(self) -> str:
        return self.node if self.send is None else f"{self.node}[{self.send}]"

    @property
    def all_calls(self) -> list[Call]:
        """Its model calls, tool calls and HTTP requests, in the order of their starting."""
        calls: list[Call] = [*self.calls, *self.tools, *self.requests]
        return sorted(calls, key=lambda call: call.order)

    def after(self, earlier: "Task | None", has_result: bool) -> "Task":
        """This task, given what it did before the run halted. With a result and no attempt, LangGraph reused that."""
        if earlier is None:
            return self
        if has_result and not self.attempts:
            return dataclasses.replace(earlier, reused=True, writes=self.writes, error=None, interrupts=[])
        attempts = 0 if earlier.has_missed else len(earlier.attempts)  # that it starts again is replay's doing
        return dataclasses.replace(self, ran_before=earlier.ran_before + attempts)


@dataclass
class EditNote:
    label: str
    summary: str
    update: dict[str, Ref]
    as_node: str | None = None
    """With `goto`, how `update_state` makes the same edit; None where it cannot."""
    goto: list[Ref] = field(default_factory=list)
    routing: str = ""
    """Set where `next` does not follow from the edited state, and says why."""
    guide: str | None = None
    origin: EditOrigin = "person"
    store: StoreAccess | None = None
    """For an edit of the long-term store, which leaves the state as it is."""


@dataclass
class Control:
    """LangGraph's bookkeeping: the channels that trigger nodes, and who has seen which version."""

    channels: dict[str, Ref]
    versions: Ref
    seen: Ref


@dataclass
class Route:
    """Where one task of a step sent control, so that an edit can ask its routers again."""

    node: str
    triggers: list[str] = field(default_factory=list)
    fixed: list[tuple[str, Ref]] = field(default_factory=list)
    """Plain edges and `Command(goto)`."""
    routed: list[tuple[str, Ref]] = field(default_factory=list)


@dataclass
class Checkpoint:
    """With the snapshot's state, all that LangGraph needs to go on from here."""

    id: str
    control: Control
    parents: dict[str, str] = field(default_factory=dict)
    before: Control | None = None
    routes: list[Route] = field(default_factory=list)
    finished: bool = False
    keys: dict[str, str] = field(default_factory=dict)
    """The channel of each field that is shown under another name."""
    untracked: list[str] = field(default_factory=list)
    """Fields that no checkpointer keeps."""
    foreign: bool = False
    """Made up from saved data, which does not say which writes were a router's."""
    partial: bool = False
    """An Agent Server gave it, with values as JSON and without its Sends, joins and waiting deferred nodes."""
    restarts: bool = False
    """Its subgraph has no checkpointer, or one of its own, so LangGraph cannot go on from inside it."""


@dataclass
class Snapshot:
    index: int
    source: Source
    state: dict[str, Ref]
    step: int = 0
    invocation: int = 0
    path: list[str] = field(default_factory=list)
    task: str | None = None
    """The subgraph's checkpoint namespace, which tells parallel workers apart."""
    sends: list[int | None] = field(default_factory=list)
    branch: list[int] = field(default_factory=list)
    """The position of its subgraph's call in each `batch`, `gather` or thread pool on the way to it."""
    nodes: list[str] = field(default_factory=list)
    next: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    invalid: dict[str, str] = field(default_factory=dict)
    """Fields whose value the Pydantic state schema rejects, with its reason; WHOLE_STATE for a model validator."""
    rejected: dict[str, Ref] = field(default_factory=dict)
    """For those that this step wrote, the part that it rejects."""
    edit: EditNote | None = None
    checkpoint: Checkpoint | None = None
    graph: Ref | None = None
    """The TargetInfo of a subgraph that was chosen at run time, which the invocation's does not hold."""
    readings: Readings = field(default_factory=dict)
    """Those of its reducers, such as the ids that `add_messages` made."""

    def bind(self, table: Values) -> "Snapshot":
        self.table = table
        for change in self.changes:
            change.bind(table)
        return self

    @property
    def story(self) -> str:
        made = self.edit.summary if self.edit else ", ".join(dict.fromkeys(self.nodes)) or self.source
        return " › ".join([*self.path, made])

    @property
    def handoff(self) -> Handoff | None:
        """The command that ended this subgraph, if this step did."""
        return next((task.handoff for task in self.tasks if task.handoff and task.handoff.arrived), None)

    @property
    def parent_task(self) -> str | None:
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
    """The `task` of the graph around a subgraph. A node's second call of a subgraph ends in "|1"."""
    return re.sub(r"\|?[^|]*(\|\d+)?$", "", task, count=1) or None if task else None


def calls_in(ns: str) -> list[tuple[str, str]]:
    """The node and task id of each subgraph call that leads to a checkpoint namespace."""
    parts = [part.partition(":") for part in ns.split("|") if part and not part.isdigit()]
    return [(node, task) for node, _, task in parts]


@dataclass
class Unfinished:
    """The step after snapshot `at`, which failed, was interrupted or was stopped."""

    at: int
    tasks: list[Task] = field(default_factory=list)
    saved: list[tuple[str, str, Ref]] = field(default_factory=list)
    """LangGraph's pending writes: task id, channel, value."""
    carried: bool = False
    """Taken over by an edit from the snapshot before it."""
    invalid: dict[str, str] = field(default_factory=dict)
    """Why the state's own validators refused to build the next node's input, by field."""


@dataclass
class Halt:
    """How an invocation ended short of the end, with snapshot `last` the newest at the time."""

    last: int
    steps: list[Unfinished] = field(default_factory=list)
    interrupts: list[Interrupt] = field(default_factory=list)
    error: Failure | None = None
    miss: Miss | None = None

    @property
    def is_carried(self) -> bool:
        """An edit took it over, so its questions were asked of the state before that edit."""
        return any(step.carried for step in self.steps)


@dataclass
class Endpoint:
    """An OpenAI-compatible model. Its key is never part of a record."""

    base_url: str
    model: str
    temperature: float | None = None
    max_tokens: int | None = None


@dataclass
class Target:
    name: str
    location: str
    """An absolute file path or a module name."""
    attribute: str | None = None
    folder: str | None = None
    """Where the person named it, which goes on the import path."""
    python: str | None = None
    """The interpreter that runs its code; None for statereel's own."""
    is_programs: bool = False
    """It was found in a recorded program, so its checkpointer and store are never written."""


@dataclass
class Clock:
    """When an invocation was made, in seconds since 1970."""

    started: float
    loaded: float
    """When its graph's module was imported, as nearly as is known."""
    utc_offset: int = 0


@dataclass
class Invocation:
    kind: InvocationKind
    first: int
    """The index that its first snapshot has, or would have had."""
    info: Ref
    target: Target | None = None
    input: Ref | None = None
    context: Ref | None = None
    config: Ref | None = None
    endpoint: Endpoint | None = None
    pause_before: list[str] = field(default_factory=list)
    foreign: bool = False
    """It came in a file or a database, so its endpoint is shown but never called."""
    guide: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """Of Python and the libraries that it ran on, by package name."""
    call_config: Ref | None = None
    """The rest of the RunnableConfig, such as `metadata`; `config` is its `configurable`."""
    memory: list[StoreAccess] = field(default_factory=list)
    """What a store that we supplied held when the run began."""
    store: Literal["supplied", "own"] | None = None
    """Whose store the graph had, where it had one and that is known."""
    watched: bool = False
    """A program made this call itself, and it was only recorded."""
    module: str = ""
    """The name under which that program had loaded the target's file, such as `__main__`."""
    is_from_nothing: bool = False
    """That program's graph has no checkpointer, so the turn did not start from the one before."""
    keeps_calls: bool = False
    """Its calls have their arguments and answers, which an earlier release did not record."""
    replay: ReplayMode | None = None
    live: list[str] = field(default_factory=list)
    """Tools, hosts and programs that were called for real, though `replay` names tools."""
    has_foreign_data: bool = False
    """It replays a file, whose values may name any class."""
    answers_from: str | None = None
    """A run of another family, whose recorded answers it drew on as well."""
    is_shielded: bool = False
    """It only read the graph's own store, and its writes were kept with the run."""
    thread_id: str = ""
    """The one that statereel gave the graph, unless `config` names another."""
    clock: Clock | None = None
    """None in a recording that kept no readings and no HTTP requests, and only some of a model's parameters."""


@dataclass
class Parent:
    run: str
    at: int


@dataclass
class Outcome:
    status: Status = "running"
    output: Ref | None = None
    error: Failure | None = None
    interrupts: list[Interrupt] = field(default_factory=list)


@dataclass
class Finding:
    code: str
    severity: Severity
    at: int
    field: str | None
    node: str | None
    message: str
    fix: str
    message_id: str | None = None
    subject: str = ""
    """Tells apart findings of one code, field and node."""
    file: str | None = None
    line: int | None = None
    count: int = 1
    """At how many snapshots it was found. `at` is the first."""
    other_messages: list[str] = dataclasses.field(default_factory=list)
    """The ids of more messages that have the same fault."""

    def __getitem__(self, key: str) -> Any:
        """`finding["code"]` as well as `finding.code`, so that code for the JSON form works on this one."""
        return vars(self)[key]


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def prepare_json(*kinds: type) -> None:
    for kind in kinds:
        _adapter(kind)


def to_data(record: Any, without: set[str] | None = None) -> Any:
    """A record as JSON data, less whatever has its default."""
    return _adapter(type(record)).dump_python(record, exclude=without, exclude_defaults=True, by_alias=True)


def from_data(kind: type[T], data: Any) -> T:
    return _adapter(kind).validate_python(data)


def to_json(record: Any) -> bytes:
    try:
        return _adapter(type(record)).dump_json(record, exclude_defaults=True, by_alias=True)
    except ValueError:  # a lone surrogate
        return dumps(to_data(record)).encode()


def from_json(kind: type[T], text: bytes | str) -> T:
    try:
        return _adapter(kind).validate_json(text)
    except ValueError:  # a lone surrogate, or else it fails again
        return from_data(kind, json.loads(text))
