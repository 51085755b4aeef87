"""Runs every check over a run, and saves the progress so that only new snapshots are checked later."""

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
from statereel.checks.check import Check, FieldWrite, Namespace, at_line
from statereel.checks.inspection import is_opened, join_names, unfinished_tasks
from statereel.checks.rules.refusals import unexplained_failure
from statereel.errors import Refused
from statereel.model.continuation import was_opened
from statereel.model.graph import CodeLine, GraphInfo
from statereel.model.json_text import cut
from statereel.model.records import Finding, Snapshot, calls_in, from_data, to_data
from statereel.model.run import Run, RunSummary

if TYPE_CHECKING:
    from statereel.storage import Store


_HOOKS = ("see", "see_write", "see_task", "is_repaired", "end_namespace", "conclude")
_MOST_MESSAGES = 200  # ids in a finding's `other_messages`
_ROOT = ""
T = TypeVar("T")
MILESTONE = 500
"""Progress is also saved at multiples of this many snapshots, so that a branch can start from there."""
_MILESTONE_BYTES = 100  # the most to store for each snapshot, so large progress is saved less often
_BATCH = 50  # checking snapshots one at a time, between a graph's steps, takes several times as long
_FINDINGS, _PROGRESS = "findings", "checks"
_LONG_RUN = 200  # snapshots
_GC_THRESHOLD = 50_000
_gc_lock = threading.Lock()
_MOST_NAMED_NODES = 6


# One pass of every check over a run


@dataclass
class _Found:
    """A finding, with what is needed to sort and count it."""

    finding: Finding
    rank: int
    """Its check's position in CHECKS."""
    last: int
    """The index of the latest snapshot at which it was found."""


class _FindingCollector:
    """Calls the checks, and merges repeated findings into the earliest one with a count."""

    def __init__(self, run: Run, found: dict[str, _Found]) -> None:
        self._run, self.found = run, found

    def call(self, hooks: list[tuple[int, Any]], at: int, *arguments: Any) -> None:
        """Calls each of these check methods and keeps its findings. One that raises gets a "check-failed" note."""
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
        fix = "# This is a bug in statereel, not in your graph. Please report it, with an export of this run."
        self._keep(rank, Finding("check-failed", "note", at, None, None, message, fix, subject=name))

    def _keep(self, rank: int, finding: Finding) -> None:
        fault = repr((finding.code, finding.severity, finding.field, finding.node, finding.subject))
        known = self.found.get(fault)
        if known is None:
            self.found[fault] = _Found(_with_location(self._run, finding), rank, last=finding.at)
            return
        old = known.finding
        first, later = (_with_location(self._run, finding), old) if finding.at < old.at else (old, finding)
        others = old.other_messages
        if later.message_id and later.message_id != first.message_id and len(others) < _MOST_MESSAGES:
            others = [*others, later.message_id]
        count = old.count + (finding.at not in (old.at, known.last))
        self.found[fault] = _Found(replace(first, count=count, other_messages=others), known.rank, last=finding.at)


def _with_location(run: Run, finding: Finding) -> Finding:
    """Gives a finding that has no line of source the best one available.

    That is its tool's or its middleware's, or else where its node returns the field, or else the node's, or else the
    field's declaration.
    """
    if finding.file or not 0 <= finding.at < len(run.snapshots):
        return finding
    graph = run.graph_at(run.snapshots[finding.at])
    if graph is None:
        return finding
    node, info = graph.find_node(finding.node or ""), graph.find_field(finding.field or "")
    places = []
    if node:
        places.append(node.tool_code.get(finding.subject))
        if finding.field in node.wrapper_code and not _is_written_by_a_tool(run, finding):
            places.append(node.wrapper_code[finding.field])
        if node.code and finding.field in node.returned:
            places.append(CodeLine(node.code.file, node.returned[finding.field].line))
        places.append(node.code)
    places.append(info.code if info else None)
    places += [other.tool_code.get(finding.subject) for other in graph.nodes]
    tasks = [*run.snapshots[finding.at].tasks, *run.pending().get(finding.at, ())] if node and node.tool_code else []
    places += [node.tool_code.get(tool.name) for task in tasks for tool in task.tools] if node else ()
    return at_line(finding, next((place for place in places if place and not place.is_library), None))


def _is_written_by_a_tool(run: Run, finding: Finding) -> bool:
    tasks = [*run.snapshots[finding.at].tasks, *run.pending().get(finding.at, ())]
    return any(finding.field in tool.wrote for task in tasks for tool in task.tools)


@dataclass
class _OpenNamespaces:
    """The root graph and the subgraph calls that may still get another snapshot."""

    by_name: dict[str, Namespace] = field(default_factory=dict)

    def of(self, snapshot: Snapshot) -> Namespace:
        name = snapshot.task or _ROOT
        if name not in self.by_name:
            # A @task that calls a subgraph has no snapshots, and so no namespace here.
            outer = self.by_name.get(snapshot.parent_task or _ROOT) or self.by_name.get(_ROOT)
            # A subgraph with its own checkpointer has no task id, and its namespace continues at its next call.
            if outer and any(task_id for _, task_id in calls_in(name.removeprefix(outer.name))):
                outer.inner.append(name)
            self.by_name[name] = Namespace(name, first=snapshot.index)
        return self.by_name[name]

    def ended_by(self, snapshot: Snapshot, namespace: Namespace) -> list[Namespace]:
        """Closes the subgraph calls that this snapshot's step made, and returns them."""
        if snapshot.source != "step" or not namespace.inner:
            return []
        ended, still_open = [], []
        for name in namespace.inner:
            if namespace.is_root or calls_in(name)[-1][0] in snapshot.nodes:
                ended += self._close(name)
            else:
                still_open.append(name)
        namespace.inner = still_open
        return ended

    def _close(self, name: str) -> list[Namespace]:
        namespace = self.by_name.pop(name)
        return [namespace, *(closed for inner in namespace.inner for closed in self._close(inner))]


@dataclass
class _PassState:
    """The part of the progress that belongs to no single check."""

    seen: int = 0
    namespaces: _OpenNamespaces = field(default_factory=_OpenNamespaces)
    found: dict[str, _Found] = field(default_factory=dict)


class CheckProgress:
    """Every check, part of the way through a run. It can be saved with `dumps` and resumed with `loads`."""

    def __init__(self, state: _PassState | None = None, checks: list[Check] | None = None) -> None:
        self._state = state or _PassState()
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
        """How many snapshots have been checked."""
        return self._state.seen

    def see(self, run: Run, snapshot: Snapshot) -> None:
        """Shows the run's next snapshot to every check."""
        state, hooks, at = self._state, self._hooks, snapshot.index
        namespace, collector = state.namespaces.of(snapshot), _FindingCollector(run, state.found)
        if snapshot.source == "edit":
            self._drop_repaired(run, snapshot, collector)
        collector.call(hooks["see"], at, run, snapshot, namespace)
        for written in _writes(run, snapshot):
            collector.call(hooks["see_write"], at, written)
        for task in snapshot.tasks:
            collector.call(hooks["see_task"], at, run, at, task)
        for ended in state.namespaces.ended_by(snapshot, namespace):
            collector.call(hooks["end_namespace"], at, ended)
        namespace.invocation = snapshot.invocation
        state.seen += 1

    def _drop_repaired(self, run: Run, edit: Snapshot, collector: _FindingCollector) -> None:
        for rank, is_repaired in self._hooks["is_repaired"]:
            try:
                for fault, item in list(collector.found.items()):
                    if item.rank == rank and is_repaired(run, edit, item.finding):
                        del collector.found[fault]
            except Exception as error:
                collector.note_failure(rank, edit.index, error)

    def findings(self, run: Run) -> list[Finding]:
        """Returns the whole run's findings in the order of their snapshots, without advancing this progress."""
        if not len(run.snapshots):
            return []
        whole = self
        if self.seen < len(run.snapshots):
            # Use a copy, because the last snapshot may have to be checked again (see `_settled_count`).
            whole = CheckProgress.loads(self.dumps()) if self.seen else CheckProgress()
            with _less_garbage_collection(len(run.snapshots) - self.seen):
                for index in range(self.seen, len(run.snapshots)):
                    whole.see(run, run.snapshots[index])
        collector = _FindingCollector(run, dict(whole._state.found))
        for at, task in unfinished_tasks(run):
            collector.call(whole._hooks["see_task"], at, run, at, task)
        collector.call(whole._hooks["conclude"], len(run.snapshots) - 1, run)
        found = [
            item.finding for item in sorted(collector.found.values(), key=lambda item: (item.finding.at, item.rank))
        ]
        failure = unexplained_failure(run, found)
        return [*found, _with_location(run, failure)] if failure else found

    def dumps(self) -> str:
        states = [to_data(check) if is_dataclass(check) else None for check in self._checks]
        return json.dumps([to_data(self._state), states], default=list, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> Self:
        """Raises ValueError or TypeError if `dumps` did not make the text."""
        pass_state, states = json.loads(text)
        checks = [
            from_data(kind, state) if is_dataclass(kind) else kind() for kind, state in zip(CHECKS, states, strict=True)
        ]
        return cls(from_data(_PassState, pass_state), checks)


def _writes(run: Run, snapshot: Snapshot) -> Iterator[FieldWrite]:
    """Yields the writes for `Check.see_write`.

    The user's edits are left out because they had a preview, and a subgraph's input because it repeats its parent's
    state.
    """
    is_by_user = snapshot.edit is not None and snapshot.edit.origin == "person"
    if is_by_user or (snapshot.task and snapshot.source == "input") or (graph := run.graph_at(snapshot)) is None:
        return
    for change in snapshot.changes:
        if change.reducer != "unknown" and (info := graph.find_field(change.field)):
            for write in change.writes:
                node = graph.find_node(write.node) if write.node else None
                yield FieldWrite(run, snapshot, graph, info, change, write, node)


def _settled_count(run: Run) -> int:
    """Returns how many snapshots will be checked the same way however the run is continued.

    The last snapshot of saved data does not count, because checks treat it differently for being the last.
    """
    count = len(run.snapshots)
    if count and was_opened(run) and is_opened(run, run.snapshots[-1]):
        return count - 1
    return count


# Keeping the progress in the store


class Checker:
    """Checks a stored run, and saves the progress and the findings in the store.

    The run must be the same as in the store, so do not use this for a redacted copy.
    """

    def __init__(self, store: "Store", run: Run) -> None:
        self._store, self._run = store, run
        self._progress: CheckProgress | None = None
        self._kept = 0
        """How many snapshots the newest progress in the store covers."""
        self._next_milestone = 0
        self._unchecked: list[Snapshot] = []
        """Keeps these snapshots in memory, so that the run does not have to read them from the store."""

    def see(self, snapshot: Snapshot) -> None:
        """Takes a snapshot that was just recorded, to check it while it and its values are still in memory."""
        self._unchecked.append(snapshot)
        if len(self._unchecked) >= _BATCH:
            self._up_to(snapshot.index + 1)

    def findings(self) -> list[Finding]:
        """Returns the run's findings, from the store if the run has not grown since they were saved."""
        run = self._run
        extent = [len(run.snapshots), len(run.invocations), len(run.unfinished_steps)]
        if (known := self._read(run.id, _FINDINGS, _findings_in)) and known[0] == extent:
            return known[1]
        progress = self._up_to(_settled_count(run))
        found = progress.findings(run)
        if progress.seen > self._kept:
            self._write(_PROGRESS, progress.dumps())
            self._kept = progress.seen
        if not known or known[0] < extent:
            self._write(_FINDINGS, json.dumps([extent, [to_data(finding) for finding in found]]))
        return found

    def _up_to(self, count: int) -> CheckProgress:
        progress = self._progress = self._progress or self._restore(count)
        with _less_garbage_collection(count - progress.seen):
            for index in range(progress.seen, count):
                progress.see(self._run, self._run.snapshots[index])
                if progress.seen % MILESTONE == 0 and progress.seen >= self._next_milestone:
                    text = progress.dumps()
                    self._write(f"{_PROGRESS}@{progress.seen}", text)
                    self._next_milestone = progress.seen + len(text) // _MILESTONE_BYTES
        self._unchecked.clear()
        return progress

    def _restore(self, count: int) -> CheckProgress:
        """Loads the furthest progress within the first `count` snapshots, from this run or an ancestor."""
        run: RunSummary = self._run
        best, visited = CheckProgress(), set[str]()
        while count > best.seen and run.id not in visited:
            visited.add(run.id)
            newest = self._read(run.id, _PROGRESS, CheckProgress.loads)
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

    def _milestone(self, run_id: str, after: int, within: int) -> CheckProgress | None:
        for seen in range(within - within % MILESTONE, after, -MILESTONE):
            if progress := self._read(run_id, f"{_PROGRESS}@{seen}", CheckProgress.loads):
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
    """Returns a hash of the source of the checks and the model. Progress saved by other code is not used."""
    checks, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted([*checks.rglob("*.py"), *checks.with_name("model").glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@contextmanager
def _less_garbage_collection(snapshots: int) -> Iterator[None]:
    """Runs the garbage collector less often while a long run is checked.

    Reading a run makes many objects and no garbage, so collecting would take a third of the time. The setting is
    global, so only one thread at a time changes it.
    """
    if snapshots < _LONG_RUN or not _gc_lock.acquire(blocking=False):
        yield
        return
    threshold, *older = gc.get_threshold()
    gc.set_threshold(threshold and max(threshold, _GC_THRESHOLD), *older)
    try:
        yield
    finally:
        gc.set_threshold(threshold, *older)
        _gc_lock.release()


# What could not be checked


def undecided(run: Run) -> list[str]:
    """Returns a sentence for each thing that could not be checked, so that "no findings" does not mislead."""
    sentences = []
    if not len(run.snapshots) and run.outcome.error:
        sentences.append(
            f"The run failed before its first snapshot, so nothing was checked: {cut(run.outcome.error.message, 200)}"
        )
    if opened := [invocation for invocation in run.invocations if invocation.kind == "open"]:
        if any(invocation.keeps_calls for invocation in opened):
            sentences.append(
                "A trace has no schemas, reducers or source, so only its values and its calls were checked."
            )
        else:
            sentences.append("Saved data has no schemas, source or model requests, so only its values were checked.")
    elif not all(invocation.keeps_calls or invocation.kind == "attach" for invocation in run.invocations):
        sentences.append("This recording lacks the replies and results of its calls, so those were not checked.")
    ran = {(item.path, name) for item in run.outline for name in item.nodes}
    graphs = [run.target_info(item).graph for item in run.invocations[-1:] if item.kind != "open"]
    names = sorted({name for graph in graphs for path, name in ran if _has_unknown_reads(graph, path, name)})
    if names:
        more = [f"{len(names) - _MOST_NAMED_NODES} more"] if len(names) > _MOST_NAMED_NODES else []
        sentences.append(
            f"The source does not show every field that is read by {join_names(names[:_MOST_NAMED_NODES] + more)}, "
            "so those reads were checked only in part."
        )
    return sentences


def _has_unknown_reads(graph: GraphInfo, path: tuple[str, ...], name: str) -> bool:
    inner = graph.inside(list(path))
    node = inner.find_node(name) if inner else None
    if node is None or node.is_graph or node.is_library:
        return False
    is_own_router = node.router is not None and not (node.router_code and node.router_code.is_library)
    return not node.reads.complete or bool(is_own_router and node.router and not node.router.complete)
