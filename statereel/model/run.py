"""A run: an append-only line of snapshots."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, overload

from statereel.errors import Refused
from statereel.model.calls import Miss
from statereel.model.graph import GraphInfo, TargetInfo
from statereel.model.records import (
    Checkpoint,
    Failure,
    Halt,
    Invocation,
    Outcome,
    Parent,
    Snapshot,
    Source,
    Status,
    Task,
    from_data,
)
from statereel.model.values import Ref, Values

# A run's snapshots where they are read on demand, and the outline that tells which ones are worth reading.


class Outline(NamedTuple):
    """What a snapshot is, without its values. Snapshots that are alike share one. The store keeps these in order."""

    source: Source
    invocation: int
    task: str | None
    path: tuple[str, ...]
    sends: tuple[int | None, ...]
    nodes: tuple[str, ...]
    next: tuple[str, ...]
    has_edit: bool
    has_puts: bool
    """A task or an edit put something in the graph's store, or deleted from it."""
    has_cache_entries: bool
    has_handoff: bool


def outline_of(snapshot: Snapshot) -> Outline:
    has_puts = bool(snapshot.edit and snapshot.edit.store)
    has_cache_entries = has_handoff = False
    for task in snapshot.tasks:
        if task.store and any(access.is_write for access in task.store):
            has_puts = True
        if task.cache_entry:
            has_cache_entries = True
        if task.handoff and task.handoff.arrived:
            has_handoff = True
    return Outline(
        source=snapshot.source,
        invocation=snapshot.invocation,
        task=snapshot.task,
        path=tuple(snapshot.path),
        sends=tuple(snapshot.sends),
        nodes=tuple(snapshot.nodes),
        next=tuple(snapshot.next),
        has_edit=snapshot.edit is not None,
        has_puts=has_puts,
        has_cache_entries=has_cache_entries,
        has_handoff=has_handoff,
    )


class Timeline(Sequence[Snapshot]):
    """Works like a list that only grows. An index gives the same object for as long as someone holds it."""

    @abstractmethod
    def _read(self, index: int) -> Snapshot: ...

    @abstractmethod
    def append(self, snapshot: Snapshot) -> None:
        """Stores it too, with the values that the run has gained."""

    @abstractmethod
    def outline(self) -> list[Outline]: ...

    @abstractmethod
    def until(self, end: int) -> "Timeline":
        """The start of this one, with nothing read."""

    @abstractmethod
    def may_mention(self, index: int, text: str) -> bool:
        """False if no name or id in that snapshot is this text. It is quicker than reading the snapshot."""

    @overload
    def __getitem__(self, index: int) -> Snapshot: ...

    @overload
    def __getitem__(self, index: slice) -> list[Snapshot]: ...

    def __getitem__(self, index: int | slice) -> Snapshot | list[Snapshot]:
        indexes = range(len(self))
        if isinstance(index, slice):
            return [self._read(each) for each in indexes[index]]
        if not -len(indexes) <= index < len(indexes):
            raise IndexError("list index out of range")
        return self._read(indexes[index])

    def __iter__(self) -> Iterator[Snapshot]:
        return map(self._read, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | Timeline):
            return NotImplemented
        return len(self) == len(other) and all(one == two for one, two in zip(self, other, strict=True))

    def __add__(self, other: Sequence[Snapshot]) -> list[Snapshot]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Snapshot]) -> list[Snapshot]:
        return [*other, *self]

    def copy(self) -> list[Snapshot]:
        return list(self)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain list, which needs no data folder."""
        return list, (), None, iter(self)


# A run: an append-only line of snapshots.


@dataclass
class RunSummary:
    """What a list of runs shows, read without opening any of them."""

    id: str
    graph: str
    tree: str
    """The id of the first run of this family of branches, which share one table of values."""
    outcome: Outcome = field(default_factory=Outcome)
    parent: Parent | None = None
    thread: str | None = None
    name: str = ""
    cause: str = ""
    """For a branch, the action that started it."""
    prompt: str = ""
    notes: dict[int, str] = field(default_factory=dict)
    pristine: bool = False
    """A recording of the target's own example that nothing has been done to."""
    view_only: str = ""
    """Why the run cannot be edited or continued, if so."""
    created: float = 0.0
    length: int = 0
    tally: dict[str, int] | None = None
    """Findings by severity, once counted."""

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def error(self) -> Failure | None:
        return self.outcome.error

    @property
    def title(self) -> str:
        return self.name or self.cause or "main"


@dataclass(repr=False)
class Run(RunSummary):
    snapshots: list[Snapshot] | Timeline = field(default_factory=list)
    """A stored run reads them on demand. A slice reads all that it spans."""
    invocations: list[Invocation] = field(default_factory=list)
    halts: list[Halt] = field(default_factory=list)
    table: Values = field(default_factory=Values)
    _infos: dict[Ref, TargetInfo] = field(default_factory=dict)
    _outlined: tuple[object, list[Outline]] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.graph}, {self.status}, {len(self.snapshots)} snapshots>"

    def summary(self) -> RunSummary:
        return RunSummary(**{item.name: getattr(self, item.name) for item in fields(RunSummary)})

    @property
    def outline(self) -> list[Outline]:
        """One for each snapshot, without reading any. Shared between callers: never change it."""
        if isinstance(self.snapshots, Timeline):
            return self.snapshots.outline()
        if self._outlined is None or self._outlined[0] is not self.snapshots:
            self._outlined = self.snapshots, []
        outline = self._outlined[1]
        outline += map(outline_of, self.snapshots[len(outline) :])
        return outline

    def view(self, ref: Ref | None) -> Any:
        return None if ref is None else self.table.view(ref)

    @property
    def output(self) -> Any:
        """What the latest `invoke()` returned, as plain JSON data."""
        return self.view(self.outcome.output)

    @property
    def context(self) -> Any:
        return self.view(self.invocations[-1].context) or {}

    @property
    def metadata(self) -> dict[str, Any]:
        """That of the latest invocation's config."""
        config = self.view(self.invocations[-1].call_config)
        return config.get("metadata") or {} if isinstance(config, dict) else {}

    @property
    def is_watched(self) -> bool:
        """Whether it began in a program's own call, here and not in a file from elsewhere."""
        return self.invocations[0].watched and not self.invocations[0].foreign

    @property
    def interrupts(self) -> list[dict[str, Any]]:
        return [{"id": item.id, "value": self.view(item.value)} for item in self.outcome.interrupts]

    def at(self, index: int | None = None) -> Snapshot:
        """Snapshot `index`, counted from the end if negative; by default the last."""
        count = len(self.snapshots)
        if not count:
            raise Refused(f"Run {self.id} has no snapshot: its input was never applied. Start a new run.")
        if index is not None and not -count <= index < count:
            raise Refused(f"Run {self.id} has no snapshot {index}. Choose from 0 to {count - 1}.")
        return self.snapshots[-1 if index is None else index]

    def is_last(self, snapshot: Snapshot) -> bool:
        return snapshot.index == len(self.snapshots) - 1 and snapshot is self.snapshots[-1]

    def invocation_at(self, snapshot: Snapshot) -> Invocation:
        """The invocation whose settings an action at this snapshot reuses."""
        own = self.invocations[snapshot.invocation]
        # Saved data has no settings, so those that a person attached to it hold all the way back.
        is_opened = own.foreign or own.kind == "open"
        if self.is_last(snapshot) or (is_opened and not self.invocations[-1].foreign):
            return self.invocations[-1]
        return own

    def target_info(self, invocation: Invocation) -> TargetInfo:
        return self.info(invocation.info)

    def info(self, ref: Ref) -> TargetInfo:
        if ref not in self._infos:
            self._infos[ref] = from_data(TargetInfo, self.table.parsed(ref))
        return self._infos[ref]

    def graph_at(self, snapshot: Snapshot) -> GraphInfo | None:
        """The graph or subgraph whose state the snapshot holds."""
        if snapshot.graph:
            return self.info(snapshot.graph).graph
        return self.target_info(self.invocations[snapshot.invocation]).graph.inside(snapshot.path)

    def halt_at(self, index: int) -> Halt | None:
        """Where the thread stood at this snapshot: as it is now at the end, else as it first asked or stopped."""
        halts = [halt for halt in self.halts if halt.last == index]
        if not halts:
            return None
        if index == len(self.snapshots) - 1:
            return halts[-1]
        asking = [halt for halt in halts if halt.interrupts]
        return ([halt for halt in asking if not halt.is_carried] or asking or halts)[0]

    def miss_at(self, index: int) -> Miss | None:
        """The call that replay had no answer for in the step after this snapshot, if that is how the run stands."""
        halt = self.halt_at(index)
        return halt.miss if halt and not halt.is_carried else None

    def question_at(self, index: int) -> Halt | None:
        """The halt that an answer at this snapshot resumes. A question whose answer ended badly is open again."""
        halt = self.halt_at(index)
        if halt and halt.error:
            asked = [other for other in self.halts if other.last == index and other.interrupts and not other.error]
            halt = asked[-1] if asked else halt
        return halt if halt and halt.interrupts else None

    def invalid_at(self, snapshot: Snapshot) -> dict[str, str]:
        """The fields that the schema rejects: by their types, or by a validator when the next node was to get them."""
        steps = [step for halt in self.halts for step in halt.steps if step.at == snapshot.index and not step.carried]
        return {name: reason for step in steps for name, reason in step.invalid.items()} | snapshot.invalid

    def failure_after(self, index: int) -> Failure | None:
        """What ended the step that followed this snapshot, if anything did."""
        failed = [halt for halt in self.halts if any(step.at == index and not step.carried for step in halt.steps)]
        return next((halt.error for halt in reversed(failed) if halt.error), None)

    def pending(self) -> dict[int, list[Task]]:
        """By snapshot, the tasks of the latest following step that did not finish."""
        return {step.at: step.tasks for halt in self.halts for step in halt.steps if step.tasks and not step.carried}

    def all_tasks(self) -> list[Task]:
        """Those of every snapshot, then those of the steps that did not finish. This reads the whole run."""
        finished = [task for snapshot in self.snapshots for task in snapshot.tasks]
        return finished + [task for halt in self.halts for step in halt.steps for task in step.tasks]

    def note_loaded_as(self, module: str) -> None:
        """The name that the graph's file has now, where its recorded classes are to be looked for."""
        self.table.modules = {item.module: module for item in self.invocations if item.module not in ("", module)}

    def indexes_in(self, task: str | None, end: int) -> list[int]:
        """Of one lane's snapshots before `end`."""
        return [index for index, item in enumerate(self.outline[:end]) if item.task == task]

    def lanes(self) -> dict[str | None, list[Snapshot]]:
        """The snapshots of the graph itself (None) and of each subgraph call."""
        lanes: dict[str | None, list[Snapshot]] = {}
        for snapshot in self.snapshots:
            lanes.setdefault(snapshot.task, []).append(snapshot)
        return lanes


# How big the state is, counted as bytes of JSON.


def growth(table: Values, before: Ref, after: Ref) -> int:
    """How much larger `after` is. Of lists and dicts, only what differs is read."""
    if before == after:
        return 0
    kinds = table.kind(before), table.kind(after)
    if kinds == ("dict", "dict"):
        return sum(growth(table, *pair) for pair in zip(table.children(before), table.children(after), strict=True))
    if kinds != ("list", "list"):
        return table.size(after) - table.size(before)
    gone, came = table.delta(before, after)
    # Any pairing gives the same sum, and what came is most often a new version of what went.
    paired = min(len(gone), len(came))
    changed = sum(growth(table, *pair) for pair in zip(gone, came, strict=False))
    return changed + table.room(came[paired:]) - table.room(gone[paired:])


def state_sizes(table: Values, snapshots: Iterable[Snapshot]) -> Iterator[dict[str, int]]:
    """For each snapshot, the size of each field."""
    latest: dict[str, tuple[Ref, int]] = {}
    for snapshot in snapshots:
        for name, ref in snapshot.state.items():
            before, size = latest.get(name) or (ref, table.size(ref))
            latest[name] = ref, size + growth(table, before, ref)
        yield {name: latest[name][1] for name in snapshot.state}


def in_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"


# Where a run stands: the newest snapshot of the graph and of each subgraph call, and the steps that did not finish.


class Place(NamedTuple):
    """Where a task is: its subgraph's path and Sends, then its node and its own Send. Reducers have no node."""

    path: tuple[str, ...]
    sends: tuple[int | None, ...]
    node: str
    send: int | None
    branch: tuple[int, ...] = ()
    """As a snapshot's."""


def checkpoint_of(snapshot: Snapshot) -> Checkpoint:
    if snapshot.checkpoint is None:
        raise Refused(f"Snapshot {snapshot.index} was kept for viewing only. Start a new run instead.")
    return snapshot.checkpoint


class Position:
    def __init__(self, snapshots: list[Snapshot], halt: Halt | None = None) -> None:
        self.latest = {snapshot.task or "": snapshot for snapshot in snapshots}
        """By namespace."""
        self.halt = halt
        self.unfinished = {step.at: step for step in halt.steps} if halt else {}
        self.earlier_tasks = {task.id: task for step in self.unfinished.values() for task in step.tasks}

    def is_current(self, parents: dict[str, str]) -> bool:
        """Whether a subgraph call belongs to the step that its parents are at."""
        return all(ns in self.latest and checkpoint_of(self.latest[ns]).id == id for ns, id in parents.items())
