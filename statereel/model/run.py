"""A run: the snapshots of one thread in the order in which they were made, and the invocations that made them.

A run only grows. Acting at an earlier snapshot starts a branch, which is another run.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, overload

from statereel.errors import Refused
from statereel.model.calls import Miss
from statereel.model.experiments import Experiment
from statereel.model.graph import GraphInfo, TargetInfo
from statereel.model.records import (
    Checkpoint,
    Failure,
    Invocation,
    Outcome,
    Parent,
    Snapshot,
    SnapshotSource,
    Status,
    Task,
    UnfinishedStep,
    from_data,
)
from statereel.model.values import Ref, Values


class Outline(NamedTuple):
    """A snapshot's place in the graph, without its values, so that a long run can be scanned without reading it.

    The fields are those of Snapshot. The store saves them by position, and snapshots that are alike share an outline.
    """

    source: SnapshotSource
    invocation: int
    task: str | None
    path: tuple[str, ...]
    sends: tuple[int | None, ...]
    nodes: tuple[str, ...]
    next: tuple[str, ...]
    has_edit: bool
    has_puts: bool
    """Whether a task or an edit wrote to the long-term store, or deleted from it."""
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
    """A stored run's snapshots, which are read on demand. It works like a list that only grows.

    An index gives the same object for as long as something holds a reference to that object.
    """

    @abstractmethod
    def _read(self, index: int) -> Snapshot: ...

    @abstractmethod
    def append(self, snapshot: Snapshot) -> None:
        """Adds the snapshot and stores it, together with the run's new values."""

    @abstractmethod
    def outline(self) -> list[Outline]: ...

    @abstractmethod
    def until(self, end: int) -> "Timeline":
        """Returns the first `end` snapshots as a timeline, without reading them."""

    @abstractmethod
    def may_mention(self, index: int, text: str) -> bool:
        """Returns False if that snapshot has no name or id equal to `text`. This is faster than reading it."""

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
        """Makes a copy or a pickle a plain list, which does not depend on the data folder."""
        return list, (), None, iter(self)


@dataclass
class RunSummary:
    """The facts about a run that a list of runs shows. They can be read without loading the run."""

    id: str
    graph: str
    """The graph's name."""
    tree: str
    """The id of the run that this one ultimately branched from, or its own. A tree shares one table of values."""
    outcome: Outcome = field(default_factory=Outcome)
    parent: Parent | None = None
    thread: str | None = None
    """The `thread_id`, for a run that was traced or opened from saved data."""
    name: str = ""
    """The name that the user gave it, if any."""
    cause: str = ""
    """For a branch, the action that started it."""
    prompt: str = ""
    """The text of its first input."""
    notes: dict[int, str] = field(default_factory=dict)
    """The user's notes, by snapshot index."""
    pristine: bool = False
    """Whether it is a recording of the target's own example that the user has not changed."""
    view_only: str = ""
    """If the run cannot be edited or continued, the reason."""
    created: float = 0.0
    length: int = 0
    """The number of snapshots."""
    tally: dict[str, int] | None = None
    """The number of findings of each severity; None until they have been counted."""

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
    """A run with its snapshots, its invocations and the values that they point to."""

    snapshots: list[Snapshot] | Timeline = field(default_factory=list)
    """A stored run reads these on demand. A slice reads every snapshot in it."""
    invocations: list[Invocation] = field(default_factory=list)
    unfinished_steps: list[UnfinishedStep] = field(default_factory=list)
    """Each step that did not finish, oldest first."""
    experiments: list[Experiment] = field(default_factory=list)
    """Oldest first. `Store.load` leaves this empty: see `Store.experiments`."""
    table: Values = field(default_factory=Values)
    _infos: dict[Ref, TargetInfo] = field(default_factory=dict)
    _outlined: tuple[object, list[Outline]] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.graph}, {self.status}, {len(self.snapshots)} snapshots>"

    def summary(self) -> RunSummary:
        return RunSummary(**{item.name: getattr(self, item.name) for item in fields(RunSummary)})

    @property
    def outline(self) -> list[Outline]:
        """The outline of each snapshot, without reading any. The list is shared, so do not change it."""
        if isinstance(self.snapshots, Timeline):
            return self.snapshots.outline()
        if self._outlined is None or self._outlined[0] is not self.snapshots:
            self._outlined = self.snapshots, []
        outline = self._outlined[1]
        outline += map(outline_of, self.snapshots[len(outline) :])
        return outline

    def view(self, ref: Ref | None) -> Any:
        """Returns the value behind a ref as plain JSON data."""
        return None if ref is None else self.table.view(ref)

    @property
    def output(self) -> Any:
        """What the latest `invoke()` returned, as plain JSON data."""
        return self.view(self.outcome.output)

    @property
    def context(self) -> Any:
        """The latest invocation's context, as plain JSON data."""
        return self.view(self.invocations[-1].context) or {}

    @property
    def metadata(self) -> dict[str, Any]:
        """The `metadata` of the latest invocation's config."""
        config = self.view(self.invocations[-1].call_config)
        return config.get("metadata") or {} if isinstance(config, dict) else {}

    @property
    def is_traced(self) -> bool:
        """Whether the run began as a traced program's own call on this machine, rather than coming from a file."""
        return self.invocations[0].watched and not self.invocations[0].foreign

    @property
    def interrupts(self) -> list[dict[str, Any]]:
        return [{"id": item.id, "value": self.view(item.value)} for item in self.outcome.interrupts]

    def at(self, index: int | None = None) -> Snapshot:
        """Returns snapshot `index`, counted from the end if it is negative. The default is the last snapshot."""
        count = len(self.snapshots)
        if not count:
            raise Refused(f"Run {self.id} has no snapshot: its input was never applied. Start a new run.")
        if index is not None and not -count <= index < count:
            raise Refused(f"Run {self.id} has no snapshot {index}. Choose from 0 to {count - 1}.")
        return self.snapshots[-1 if index is None else index]

    def is_last(self, snapshot: Snapshot) -> bool:
        return snapshot.index == len(self.snapshots) - 1 and snapshot is self.snapshots[-1]

    def invocation_at(self, snapshot: Snapshot) -> Invocation:
        """Returns the invocation whose settings an action at this snapshot reuses."""
        own = self.invocations[snapshot.invocation]
        # Saved data has no settings, so those that the user attached apply to its earlier snapshots too.
        is_opened = own.foreign or own.kind == "open"
        if self.is_last(snapshot) or (is_opened and not self.invocations[-1].foreign):
            return self.invocations[-1]
        return own

    def target_info(self, invocation: Invocation) -> TargetInfo:
        return self.info(invocation.info)

    def info(self, ref: Ref) -> TargetInfo:
        """Returns the TargetInfo behind a ref. It is parsed only once."""
        if ref not in self._infos:
            self._infos[ref] = from_data(TargetInfo, self.table.parsed(ref))
        return self._infos[ref]

    def graph_at(self, snapshot: Snapshot) -> GraphInfo | None:
        """Returns the graph or subgraph whose state the snapshot holds, or None if that is unknown."""
        if snapshot.graph:
            return self.info(snapshot.graph).graph
        return self.target_info(self.invocations[snapshot.invocation]).graph.inside(snapshot.path)

    def unfinished_step_at(self, index: int) -> UnfinishedStep | None:
        """Returns the unfinished step that followed this snapshot, if there is one.

        There can be several. At the end of the run this is the latest. Elsewhere it is the first that has interrupts,
        preferring one that no edit copied, or else simply the first.
        """
        found = [unfinished for unfinished in self.unfinished_steps if unfinished.last == index]
        if not found:
            return None
        if index == len(self.snapshots) - 1:
            return found[-1]
        asking = [unfinished for unfinished in found if unfinished.interrupts]
        return ([unfinished for unfinished in asking if not unfinished.is_carried] or asking or found)[0]

    def miss_at(self, index: int) -> Miss | None:
        """Returns the call that replay had no answer for, if that stopped the step after this snapshot."""
        unfinished = self.unfinished_step_at(index)
        return unfinished.miss if unfinished and not unfinished.is_carried else None

    def question_at(self, index: int) -> UnfinishedStep | None:
        """Returns the unfinished step whose interrupts an answer at this snapshot would resume.

        If the run failed after an answer, the same interrupts can be answered again.
        """
        unfinished = self.unfinished_step_at(index)
        if unfinished and unfinished.error:
            asked = [
                other for other in self.unfinished_steps if other.last == index and other.interrupts and not other.error
            ]
            unfinished = asked[-1] if asked else unfinished
        return unfinished if unfinished and unfinished.interrupts else None

    def invalid_at(self, snapshot: Snapshot) -> dict[str, str]:
        """Returns the fields that the state schema rejects at this snapshot, each with the reason.

        That includes those which a validator rejected only when the next node was about to start.
        """
        steps = [
            step
            for unfinished in self.unfinished_steps
            for step in unfinished.steps
            if step.at == snapshot.index and not step.carried
        ]
        return {name: reason for step in steps for name, reason in step.invalid.items()} | snapshot.invalid

    def failure_after(self, index: int) -> Failure | None:
        """Returns the error that ended the step after this snapshot, if one did."""
        failed = [
            unfinished
            for unfinished in self.unfinished_steps
            if any(step.at == index and not step.carried for step in unfinished.steps)
        ]
        return next((unfinished.error for unfinished in reversed(failed) if unfinished.error), None)

    def pending(self) -> dict[int, list[Task]]:
        """Returns, by snapshot index, the tasks of the latest step after that snapshot which did not finish."""
        return {
            step.at: step.tasks
            for unfinished in self.unfinished_steps
            for step in unfinished.steps
            if step.tasks and not step.carried
        }

    def all_tasks(self) -> list[Task]:
        """Returns the tasks of every snapshot, then those of unfinished steps. This reads the whole run."""
        finished = [task for snapshot in self.snapshots for task in snapshot.tasks]
        return finished + [
            task for unfinished in self.unfinished_steps for step in unfinished.steps for task in step.tasks
        ]

    def note_loaded_as(self, module: str) -> None:
        """Notes the module name that the graph's file has now, so that its recorded classes are looked up there."""
        self.table.modules = {item.module: module for item in self.invocations if item.module not in ("", module)}

    def indexes_in(self, task: str | None, end: int) -> list[int]:
        """Returns the indexes below `end` of the snapshots in the namespace `task`."""
        return [index for index, item in enumerate(self.outline[:end]) if item.task == task]

    def snapshots_by_namespace(self) -> dict[str | None, list[Snapshot]]:
        """Returns the snapshots of the root graph (under None) and of each subgraph call."""
        grouped: dict[str | None, list[Snapshot]] = {}
        for snapshot in self.snapshots:
            grouped.setdefault(snapshot.task, []).append(snapshot)
        return grouped


# The size of the state, in bytes of JSON


def growth(table: Values, before: Ref, after: Ref) -> int:
    """Returns how many bytes larger `after` is than `before`. In lists and dicts, only what differs is read."""
    if before == after:
        return 0
    kinds = table.kind(before), table.kind(after)
    if kinds == ("dict", "dict"):
        return sum(growth(table, *pair) for pair in zip(table.children(before), table.children(after), strict=True))
    if kinds != ("list", "list"):
        return table.size(after) - table.size(before)
    gone, came = table.delta(before, after)
    # Any pairing gives the same sum, and an added item is most often a new version of a removed one.
    paired = min(len(gone), len(came))
    changed = sum(growth(table, *pair) for pair in zip(gone, came, strict=False))
    return changed + table.room(came[paired:]) - table.room(gone[paired:])


def state_sizes(table: Values, snapshots: Iterable[Snapshot]) -> Iterator[dict[str, int]]:
    """Yields the size of each field for each snapshot."""
    latest: dict[str, tuple[Ref, int]] = {}
    for snapshot in snapshots:
        for name, ref in snapshot.state.items():
            before, size = latest.get(name) or (ref, table.size(ref))
            latest[name] = ref, size + growth(table, before, ref)
        yield {name: latest[name][1] for name in snapshot.state}


def in_bytes(size: float) -> str:
    """Formats a size for display, such as "1.5 MB"."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"


# Where execution stands


class TaskPlace(NamedTuple):
    """Identifies a task across runs: its subgraph's path and Sends, then its node and its own Send.

    The place of a step's reducers has no node.
    """

    path: tuple[str, ...]
    sends: tuple[int | None, ...]
    node: str
    send: int | None
    branch: tuple[int, ...] = ()
    """See `Snapshot.branch`."""


def checkpoint_of(snapshot: Snapshot) -> Checkpoint:
    """Returns the snapshot's checkpoint. Raises Refused if the snapshot can only be viewed."""
    if snapshot.checkpoint is None:
        raise Refused(f"Snapshot {snapshot.index} was kept for viewing only. Start a new run instead.")
    return snapshot.checkpoint


class Position:
    """A point to continue from: the newest snapshot of each namespace, and the unfinished step if there is one."""

    def __init__(self, snapshots: list[Snapshot], unfinished: UnfinishedStep | None = None) -> None:
        self.latest = {snapshot.task or "": snapshot for snapshot in snapshots}
        """The newest snapshot of each namespace. The root graph's is under the empty string."""
        self.unfinished_step = unfinished
        self.pending = {step.at: step for step in unfinished.steps} if unfinished else {}
        """The pending tasks of each namespace, by the index of the snapshot that they followed."""
        self.earlier_tasks = {task.id: task for step in self.pending.values() for task in step.tasks}

    def is_current(self, parents: dict[str, str]) -> bool:
        """Returns whether a subgraph call with these parent checkpoints belongs to the step in progress."""
        return all(ns in self.latest and checkpoint_of(self.latest[ns]).id == id for ns, id in parents.items())
