"""Keeps a run's checking in the store, so that it goes on from where it was."""

import gc
import hashlib
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from statereel.checks.catalog import CHECKS
from statereel.checks.check import Check, Lanes, Written, located
from statereel.checks.inspection import is_opened, listed, unfinished_tasks
from statereel.errors import Refused
from statereel.model.graph import GraphInfo
from statereel.model.json_text import cut
from statereel.model.records import Finding, Snapshot, from_data, to_data
from statereel.model.run import Run, RunSummary

if TYPE_CHECKING:
    from statereel.storage import Store


# Reading a long run back makes many objects and no garbage, and collecting it would take a third of the time.

_LONG = 200  # snapshots
_THRESHOLD = 50_000
_changing = threading.Lock()


@contextmanager
def collecting_less(snapshots: int) -> Iterator[None]:
    """The collector is the whole program's, so one thread at a time changes it, and puts it back."""
    if snapshots < _LONG or not _changing.acquire(blocking=False):
        yield
        return
    threshold, *older = gc.get_threshold()
    gc.set_threshold(threshold and max(threshold, _THRESHOLD), *older)
    try:
        yield
    finally:
        gc.set_threshold(threshold, *older)
        _changing.release()


# One pass of every check over a run, which can be put down as text and taken up again.

_HOOKS = ("see", "see_write", "see_task", "is_mended", "end_lane", "conclude")
_MOST_MESSAGES = 200


@dataclass
class _Found:
    finding: Finding
    rank: int
    """Its check's position in CHECKS."""
    last: int


class _Tally:
    """Keeps the earliest finding of each fault, and counts the snapshots at which it shows."""

    def __init__(self, run: Run, found: dict[str, _Found]) -> None:
        self._run, self.found = run, found

    def ask(self, hooks: list[tuple[int, Any]], at: int, *arguments: Any) -> None:
        for rank, hook in hooks:
            try:
                for finding in hook(*arguments):
                    self._keep(rank, finding)
            except Exception as error:
                self.note_failure(rank, at, error)

    def note_failure(self, rank: int, at: int, error: Exception) -> None:
        name = CHECKS[rank].__name__
        message = (
            f"The check {name} failed with {type(error).__name__}: {cut(str(error))}. It may have missed "
            "something here. The other checks are not affected."
        )
        fix = "# The fault is statereel's, not your graph's. Please report it, with an export of this run."
        self._keep(rank, Finding("check-failed", "note", at, None, None, message, fix, subject=name))

    def _keep(self, rank: int, finding: Finding) -> None:
        fault = repr((finding.code, finding.severity, finding.field, finding.node, finding.subject))
        known = self.found.get(fault)
        if known is None:
            self.found[fault] = _Found(located(self._run, finding), rank, last=finding.at)
            return
        old = known.finding
        first, later = (located(self._run, finding), old) if finding.at < old.at else (old, finding)
        others = old.other_messages
        if later.message_id and later.message_id != first.message_id and len(others) < _MOST_MESSAGES:
            others = [*others, later.message_id]
        count = old.count + (finding.at not in (old.at, known.last))
        self.found[fault] = _Found(replace(first, count=count, other_messages=others), known.rank, last=finding.at)


@dataclass
class _Place:
    seen: int = 0
    lanes: Lanes = field(default_factory=Lanes)
    found: dict[str, _Found] = field(default_factory=dict)


class Progress:
    def __init__(self, place: _Place | None = None, checks: list[Check] | None = None) -> None:
        self._place = place or _Place()
        self._checks = checks or [kind() for kind in CHECKS]
        self._hooks = {method: self._overriding(method) for method in _HOOKS}

    def _overriding(self, method: str) -> list[tuple[int, Callable[..., Any]]]:
        return [
            (rank, getattr(check, method))
            for rank, check in enumerate(self._checks)
            if getattr(type(check), method) is not getattr(Check, method)
        ]

    @property
    def seen(self) -> int:
        """How many snapshots."""
        return self._place.seen

    def see(self, run: Run, snapshot: Snapshot) -> None:
        place, hooks, at = self._place, self._hooks, snapshot.index
        lane, tally = place.lanes.of(snapshot), _Tally(run, place.found)
        if snapshot.source == "edit":
            self._drop_mended(run, snapshot, tally)
        tally.ask(hooks["see"], at, run, snapshot, lane)
        for written in _writes(run, snapshot):
            tally.ask(hooks["see_write"], at, written)
        for task in snapshot.tasks:
            tally.ask(hooks["see_task"], at, run, at, task)
        for ended in place.lanes.ended_by(snapshot, lane):
            tally.ask(hooks["end_lane"], at, ended)
        lane.invocation = snapshot.invocation
        place.seen += 1

    def _drop_mended(self, run: Run, edit: Snapshot, tally: _Tally) -> None:
        for rank, is_mended in self._hooks["is_mended"]:
            try:
                for fault, item in list(tally.found.items()):
                    if item.rank == rank and is_mended(run, edit, item.finding):
                        del tally.found[fault]
            except Exception as error:
                tally.note_failure(rank, edit.index, error)

    def findings(self, run: Run) -> list[Finding]:
        """In timeline order. A fault that a loop repeats is reported where it first shows, with a count."""
        if not len(run.snapshots):
            return []
        whole = self
        if self.seen < len(run.snapshots):
            # On a copy, because what is made of an unsettled snapshot must not be kept.
            whole = Progress.loads(self.dumps()) if self.seen else Progress()
            with collecting_less(len(run.snapshots) - self.seen):
                for index in range(self.seen, len(run.snapshots)):
                    whole.see(run, run.snapshots[index])
        tally = _Tally(run, dict(whole._place.found))
        for at, task in unfinished_tasks(run):
            tally.ask(whole._hooks["see_task"], at, run, at, task)
        tally.ask(whole._hooks["conclude"], len(run.snapshots) - 1, run)
        return [item.finding for item in sorted(tally.found.values(), key=lambda item: (item.finding.at, item.rank))]

    def dumps(self) -> str:
        states = [to_data(check) if is_dataclass(check) else None for check in self._checks]
        return json.dumps([to_data(self._place), states], default=list, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> Self:
        """Raises ValueError or TypeError if `dumps` did not make the text."""
        place, states = json.loads(text)
        checks = [
            from_data(kind, state) if is_dataclass(kind) else kind() for kind, state in zip(CHECKS, states, strict=True)
        ]
        return cls(from_data(_Place, place), checks)


def _writes(run: Run, snapshot: Snapshot) -> Iterator[Written]:
    """Less a person's edit, which had a preview, and a subgraph's input, which is its parent's state again."""
    is_persons = snapshot.edit is not None and snapshot.edit.origin == "person"
    if is_persons or (snapshot.task and snapshot.source == "input") or (graph := run.graph_at(snapshot)) is None:
        return
    for change in snapshot.changes:
        if change.reducer != "unknown" and (info := graph.find_field(change.field)):
            for write in change.writes:
                node = graph.find_node(write.node) if write.node else None
                yield Written(run, snapshot, graph, info, change, write, node)


def settled(run: Run) -> int:
    """How many snapshots will mean the same however the run goes on. Saved data ends where it is last."""
    count = len(run.snapshots)
    if count and run.invocations[0].kind == "open" and is_opened(run, run.snapshots[-1]):
        return count - 1
    return count


# Keeps a run's checking in the store, so that it goes on from where it was.

T = TypeVar("T")
MILESTONE = 500
"""Progress is also kept at multiples of this many snapshots, for branches to start from."""
_MILESTONE_BYTES = 100  # for each snapshot at most, so a larger state is kept less often
_BATCH = 50  # one at a time, between a graph's steps, takes several times as long
_FINDINGS, _PROGRESS = "findings", "checks"


class Checker:
    """For a run that is as the store has it, unlike a redacted copy."""

    def __init__(self, store: "Store", run: Run) -> None:
        self._store, self._run = store, run
        self._progress: Progress | None = None
        self._kept = 0
        """How far the newest progress in the store goes."""
        self._next_milestone = 0
        self._unchecked: list[Snapshot] = []
        """Held so that the run need not read them back."""

    def see(self, snapshot: Snapshot) -> None:
        """Takes a snapshot that was just recorded, to check it while it and its values are still in memory."""
        self._unchecked.append(snapshot)
        if len(self._unchecked) >= _BATCH:
            self._up_to(snapshot.index + 1)

    def findings(self) -> list[Finding]:
        run = self._run
        extent = [len(run.snapshots), len(run.invocations), len(run.halts)]
        if (known := self._read(run.id, _FINDINGS, _findings_in)) and known[0] == extent:
            return known[1]
        progress = self._up_to(settled(run))
        found = progress.findings(run)
        if progress.seen > self._kept:
            self._write(_PROGRESS, progress.dumps())
            self._kept = progress.seen
        if not known or known[0] < extent:
            self._write(_FINDINGS, json.dumps([extent, [to_data(finding) for finding in found]]))
        return found

    def _up_to(self, count: int) -> Progress:
        progress = self._progress = self._progress or self._restore(count)
        with collecting_less(count - progress.seen):
            for index in range(progress.seen, count):
                progress.see(self._run, self._run.snapshots[index])
                if progress.seen % MILESTONE == 0 and progress.seen >= self._next_milestone:
                    text = progress.dumps()
                    self._write(f"{_PROGRESS}@{progress.seen}", text)
                    self._next_milestone = progress.seen + len(text) // _MILESTONE_BYTES
        self._unchecked.clear()
        return progress

    def _restore(self, count: int) -> Progress:
        """The furthest progress within the first `count` snapshots: the run's own, or that of one it branched from."""
        run: RunSummary = self._run
        best, visited = Progress(), set[str]()
        while count > best.seen and run.id not in visited:
            visited.add(run.id)
            newest = self._read(run.id, _PROGRESS, Progress.loads)
            if newest and run is self._run:
                self._kept = newest.seen
            if newest and best.seen < newest.seen <= count:
                best = newest
            shared = min(count, run.parent.at + 1) if run.parent else 0
            best = self._milestone(run.id, after=best.seen, within=count) or best
            if run.parent is None or shared <= best.seen:
                break
            try:
                run, count = self._store.summary(run.parent.run), shared
            except Refused:
                break  # it has been deleted since this run was read
        return best

    def _milestone(self, run_id: str, after: int, within: int) -> Progress | None:
        for seen in range(within - within % MILESTONE, after, -MILESTONE):
            if progress := self._read(run_id, f"{_PROGRESS}@{seen}", Progress.loads):
                return progress
        return None

    def _read(self, run_id: str, name: str, parse: Callable[[str], T]) -> T | None:
        version, _, text = (self._store.derived(run_id, name) or "").partition("\n")
        try:
            return parse(text) if version == code_version() else None
        except (ValueError, TypeError):
            return None

    def _write(self, name: str, text: str) -> None:
        self._store.keep_derived(self._run.id, name, f"{code_version()}\n{text}")


def _findings_in(text: str) -> tuple[list[int], list[Finding]]:
    return from_data(tuple[list[int], list[Finding]], json.loads(text))


@cache
def code_version() -> str:
    """Changes with the checks, and with the model that they read a run through."""
    checks, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted([*checks.rglob("*.py"), *checks.with_name("model").glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


# What the checks could not look at in a run, so that "no findings" is not taken for more than it says.

_MOST_NAMED = 6


def undecided(run: Run) -> list[str]:
    told = []
    if any(invocation.kind == "open" for invocation in run.invocations):
        told.append("Saved data has no schemas, source or raw returns, so only its values were checked.")
    ran = {(item.path, name) for item in run.outline for name in item.nodes}
    graphs = [run.target_info(item).graph for item in run.invocations[-1:] if item.kind != "open"]
    names = sorted({name for graph in graphs for path, name in ran if _has_unknown_reads(graph, path, name)})
    if names:
        more = [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
        told.append(
            f"The source does not show all that {listed(names[:_MOST_NAMED] + more)} read(s), so those reads were "
            "checked only in part."
        )
    return told


def _has_unknown_reads(graph: GraphInfo, path: tuple[str, ...], name: str) -> bool:
    inner = graph.inside(list(path))
    node = inner.find_node(name) if inner else None
    if node is None or node.is_graph or node.is_library:
        return False
    is_own_router = node.router is not None and not (node.router_code and node.router_code.is_library)
    return not node.reads.complete or bool(is_own_router and node.router and not node.router.complete)
