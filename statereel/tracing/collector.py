"""The process that reads a traced program's events from standard input, and stores them until the program ends.

Only the collector sees the store, so it decides which run each call belongs to, and numbers the call's snapshots within
that run.
"""

import json
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from statereel.base import limits
from statereel.checks import by_severity
from statereel.checks.checker import Checker
from statereel.compat.names import START
from statereel.errors import Refused, StoreError
from statereel.model.changes import changes_between
from statereel.model.records import EditNote, Failure, Outcome, Snapshot, Task, UnfinishedStep, stopped
from statereel.model.run import Run, Timeline
from statereel.model.run_names import prompt_in
from statereel.storage import Store, home
from statereel.storage.store import new_run
from statereel.tracing import events
from statereel.tracing.bound_keeper import BoundKeeper
from statereel.tracing.events import Began, Ended, Event, Flush, Restored, event_in, read_frame

_MOST_RUNS = 50
_IN_FLIGHT_SECONDS = 10
_WAIT_SECONDS = 3
_PAUSE_SECONDS = 0.02
_IDLE_SECONDS = 2
_PROGRAM_ENDED = Ended(Outcome("stopped", error=stopped("The program ended during this call.")))


# Snapshots that no node made: the state that a call found in its checkpointer, a fork, or a `Command`


def _is_known(before: Snapshot, found: Snapshot) -> bool:
    """Returns whether the run already has this state. A checkpoint that only takes in an input gets no snapshot."""
    assert before.checkpoint and found.checkpoint
    return before.checkpoint.id == found.checkpoint.id or (found.next == [START] and found.state == before.state)


def _as_unseen(run: Run, before: Snapshot | None, found: Snapshot, restored: Restored | None) -> Snapshot:
    """Turns a state that was made outside the recording into an edit of the snapshot before it."""
    if before is None:
        label, summary = "earlier", "earlier history, which was not recorded"
    elif restored and restored.source == "update" and found.task is None:
        label, summary = "unseen", "changed by update_state, which was not recorded"
    else:
        label, summary = "unseen", "changed outside this recording"
    found.edit = EditNote(label, summary, {}, origin="unseen")
    found.changes = changes_between(run.table, before.state if before else {}, found.state, {}, lambda name: "unknown")
    return _with_routes_of(before, found)


def _with_routes_of(before: Snapshot | None, snapshot: Snapshot) -> Snapshot:
    """Copies the routes of the snapshot before, so that an edit here can ask the same routers again.

    If they are not known, the checkpoint is marked as foreign, and an edit searches the graph for them.
    """
    assert snapshot.checkpoint and snapshot.edit
    if before and before.checkpoint and snapshot.edit.origin != "unseen" and before.next == snapshot.next:
        snapshot.checkpoint.routes, snapshot.checkpoint.before = before.checkpoint.routes, before.checkpoint.before
        snapshot.checkpoint.foreign = before.checkpoint.foreign
    else:
        snapshot.checkpoint.foreign = True
    return snapshot


# Where a call belongs: at the end of its thread's run, on a branch of that run, or in a new run


class _NotYet(Exception):
    """Another process may be about to store the turn that this call follows."""


@dataclass
class _RunPosition:
    """The snapshot of a stored run that a call continues from."""

    run: Run
    at: int
    cause: str = "a call beside another"
    """The name of the branch, if the call starts one there."""


def _position_for(store: Store, began: Began, may_wait: bool) -> _RunPosition | None:
    """Returns where the call continues a stored run, or None if it starts a new one, as on an empty thread.

    If `may_wait`, raises NotYet when the turn before may still be on its way from another process.
    """
    if began.thread is None or (began.has_checkpointer and began.restored is None):
        return None
    runs = _Runs(store, began.thread, began.graph)
    if began.restored is None:
        # With no checkpointer only the thread id links the turns, and different tests may use the same id.
        return next((_end_of(run) for run in runs if run.status != "running" and run.name == began.test[-200:]), None)
    restored = began.restored
    is_in_flight = may_wait and restored.step > 0 and restored.age < _IN_FLIGHT_SECONDS
    position = _at_checkpoint(runs, restored.id)
    if position is None and restored.parent and restored.source in ("update", "input", "fork"):
        position = _at_checkpoint(runs, restored.parent)
    if is_in_flight and (position is None or (position.run.status == "running" and _is_end(position))):
        raise _NotYet
    if position is None:
        return _by_step(runs, restored)
    if not _is_end(position) and position.run.status != "running":
        if not restored.is_time_travel and restored.source == "loop":
            return _end_of(position.run)  # the checkpointer lost the last steps, as when the program was killed
        position.cause = "time travel"
    return position


class _Runs:
    """The traced runs on a thread, latest first. Each is loaded when an iteration first reaches it."""

    def __init__(self, store: Store, thread: str, graph: str) -> None:
        self._store, self._thread, self._graph = store, thread, graph
        self._loaded: dict[str, Run] = {}

    def __iter__(self) -> Iterator[Run]:
        for summary in self._store.on_thread(self._thread, self._graph, limit=_MOST_RUNS):
            if summary.id not in self._loaded:
                self._loaded[summary.id] = self._store.load(summary.id)
            run = self._loaded[summary.id]
            if run.is_traced and run.invocations[-1].watched and run.snapshots:
                yield run


def _end_of(run: Run) -> _RunPosition:
    return _RunPosition(run, len(run.snapshots) - 1)


def _is_end(position: _RunPosition) -> bool:
    return position.at == len(position.run.snapshots) - 1


def _own_indexes(run: Run) -> list[int]:
    """Returns the indexes of the outermost graph's snapshots, newest first."""
    return run.indexes_in(None, end=len(run.snapshots))[::-1]


def _newest(run: Run, indexes: list[int], is_it: Callable[[Snapshot], bool]) -> _RunPosition | None:
    """Returns the first of these snapshots that matches.

    If that is the outermost graph's last snapshot, returns the end of the run, after any unfinished subgraph calls.
    """
    at = next((index for index in indexes if is_it(run.snapshots[index])), None)
    if at is None:
        return None
    return _end_of(run) if at == _own_indexes(run)[0] else _RunPosition(run, at)


def _at_checkpoint(runs: _Runs, id: str) -> _RunPosition | None:
    def is_it(snapshot: Snapshot) -> bool:
        return snapshot.checkpoint is not None and snapshot.checkpoint.id == id

    for run in runs:
        if position := _newest(run, _own_indexes(run)[:1], is_it):
            return position
    for run in runs:
        snapshots = run.snapshots
        assert isinstance(snapshots, Timeline)
        if position := _newest(run, [index for index in _own_indexes(run) if snapshots.may_mention(index, id)], is_it):
            return position
    return None


def _by_step(runs: _Runs, restored: Restored) -> _RunPosition | None:
    """Places a call whose checkpoint was never recorded, by the checkpoint's step number alone."""
    run = next(iter(runs), None)
    if run is None:
        return None
    position = _newest(run, _own_indexes(run), lambda snapshot: snapshot.step < restored.step)
    if position and not _is_end(position):
        position.cause = "time travel"
    return position


# Storing one call


class _CollectedCall:
    """One graph call of the program, with those of its events that are not stored yet."""

    def __init__(self, began: Began, open_store: Callable[[str | None], Store]) -> None:
        self.began, self._open_store = began, open_store
        self.run: Run | None = None
        self.has_ended = self.is_finished = self.is_waiting = False
        self._events: list[Event] = []
        self._indexes: dict[int, int] = {}
        """Maps each snapshot's index within the call to its index in the run."""
        self._earlier_tasks: dict[str, Task] = {}
        self._checker: Checker | None = None
        self._trouble: Failure | None = None
        self._is_marked = False
        self._waits_until = time.monotonic() + _WAIT_SECONDS

    def add(self, event: Event) -> None:
        self.has_ended = self.has_ended or isinstance(event.record, Ended)
        if self._trouble is None:
            self._events.append(event)

    def store_new_events(self, may_wait: bool) -> None:
        """Stores the events that have arrived, unless the call has to wait for the turn before it."""
        self.is_waiting, had_run = False, self.run is not None
        may_wait = may_wait and time.monotonic() < self._waits_until
        try:
            if self._events:
                self._store_events(self._open_store(self.began.home), may_wait)
        except _NotYet:
            self.is_waiting = True
            if events.is_a_collector_starting():
                self._waits_until = time.monotonic() + _WAIT_SECONDS
        except Exception as error:
            self._give_up(error)
            self.run = self.run if had_run else None  # it was rolled back
        if self._trouble and self.run and not self._is_marked:
            self._mark_incomplete(self.run, self._trouble)
        self.is_finished = self.has_ended and not self._events and (self._is_marked or not (self._trouble and self.run))

    def _give_up(self, error: Exception) -> None:
        if isinstance(error, Refused):
            cause = str(error)
        else:
            cause = f"Storing failed with a {type(error).__name__} in statereel's own code. Please report this."
        events.say(f"{cause} The program continues, and its recording is incomplete.")
        self._trouble = Failure("Incomplete", f"This recording is incomplete. {cause}", advice="The program continued.")
        self._events = []

    def _mark_incomplete(self, run: Run, trouble: Failure) -> None:
        """Marks the run as incomplete. This is retried until it works, since a full disk rejects it too."""
        try:
            store = self._open_store(self.began.home)
            store.set_outcome(store.load(run.id), Outcome("stopped", error=trouble))
            self._is_marked = True
        except StoreError:
            pass
        except Refused:  # it is gone
            self._is_marked = True

    def _store_events(self, store: Store, may_wait: bool) -> None:
        with store.one_transaction():
            if self.run is None:
                self.run = self._begin(store, may_wait)
                self._checker = Checker(store, self.run)
            run, waiting, self._events = self.run, self._events, []
            for _, record, nodes in waiting:
                run.table.add_nodes(nodes)
                if isinstance(record, Snapshot):
                    self._add_snapshot(store, run, record)
                elif isinstance(record, Ended):
                    self._end(store, run, record)

    def _begin(self, store: Store, may_wait: bool) -> Run:
        began, invocation = self.began, self.began.invocation
        position = _position_for(store, began, may_wait)
        if position is None:
            run = new_run(began.graph)
            run.thread, run.name = began.thread, began.test[-200:]
            run.table.add_nodes(self._events[0].nodes)
            if began.restored is None and invocation.kind == "turn":
                invocation.kind = "start"
            run.prompt = prompt_in(run.view(invocation.input), run.target_info(invocation).graph)[:200]
            run.invocations.append(invocation)
            store.create(run)
            return run
        run = store.claim(position.run, position.at, position.cause, by_program=True)
        unfinished = run.unfinished_step_at(position.at) if invocation.kind != "turn" else None
        self._earlier_tasks = {
            task.id: task for step in (unfinished.steps if unfinished else ()) for task in step.tasks
        }
        invocation.first = len(run.snapshots)
        run.table.add_nodes(self._events[0].nodes)
        store.add_record(run, invocation)
        store.set_outcome(run, Outcome("running"))
        return run

    def _add_snapshot(self, store: Store, run: Run, snapshot: Snapshot) -> None:
        counted = snapshot.index
        if snapshot.edit:
            before = self._before(run, snapshot)
            if snapshot.edit.origin != "unseen":
                snapshot = _with_routes_of(before, snapshot)
            elif before and _is_known(before, snapshot):
                self._indexes[counted] = before.index
                return
            else:
                snapshot = _as_unseen(run, before, snapshot, self.began.restored)
        snapshot.tasks = [replace(self._resumed(task, has_result=True), id="") for task in snapshot.tasks]
        snapshot.index = self._indexes[counted] = len(run.snapshots)
        snapshot.invocation = len(run.invocations) - 1
        store.add_snapshot(run, snapshot)
        self._check(lambda checker: checker.see(snapshot))

    def _before(self, run: Run, snapshot: Snapshot) -> Snapshot | None:
        earlier = run.indexes_in(snapshot.task, end=len(run.snapshots))
        return run.snapshots[earlier[-1]] if earlier else None

    def _resumed(self, task: Task, has_result: bool) -> Task:
        return task.after(self._earlier_tasks.get(task.id), has_result)

    def _end(self, store: Store, run: Run, ended: Ended) -> None:
        unfinished = ended.unfinished
        if unfinished is None and ended.outcome.error:
            unfinished = UnfinishedStep(0, error=ended.outcome.error)
        if unfinished:
            unfinished.last = len(run.snapshots) - 1
            for step in unfinished.steps:
                step.at = self._indexes[step.at]
                step.tasks = [self._resumed(task, has_result=bool(task.writes)) for task in step.tasks]
            store.add_record(run, unfinished)
        store.set_outcome(run, ended.outcome)
        self._check(lambda checker: store.set_tally(run.id, by_severity(checker.findings())))

    def _check(self, action: Callable[[Checker], None]) -> None:
        try:
            if self._checker:
                action(self._checker)
        except Exception:
            self._checker = None  # keep recording. Checking the stored run later raises the same error


# The process


class _Inbox:
    """Reads the pipe on its own thread, up to a size limit, so that a slow store does not block the program."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self._bytes = 0
        self._changed = threading.Condition()
        self._has_ended = False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        while frame := read_frame(sys.stdin.buffer):
            with self._changed:
                self._changed.wait_for(lambda: self._bytes < limits.UNSTORED_BYTES)
                self._frames.append(frame)
                self._bytes += len(frame)
                self._changed.notify_all()
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def take(self, timeout: float | None) -> tuple[list[bytes], bool]:
        """Returns the frames that have arrived, and whether the pipe has closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._has_ended, timeout)
            frames, self._frames, self._bytes = self._frames, [], 0
            self._changed.notify_all()
            return frames, self._has_ended


class _Collector:
    """Holds the program's calls, and stores their events in batches."""

    def __init__(self) -> None:
        self.calls: dict[int, _CollectedCall] = {}
        """The calls that have not ended, or whose end is not stored yet, oldest first."""
        self.stores: dict[str | None, Store] = {}
        self._runs_of: dict[int, dict[str, None]] = defaultdict(dict)

    def take(self, event: Event) -> None:
        if isinstance(event.record, Flush):
            self._answer(event.record)
            return
        if isinstance(event.record, Began):
            self.calls[event.call] = _CollectedCall(event.record, self.store)
        if event.call in self.calls:  # otherwise the program failed to describe the graph, and reported that
            self.calls[event.call].add(event)

    def _answer(self, flush: Flush) -> None:
        self.store_all(may_wait=False)
        ids = list(self._runs_of[flush.block])
        if flush.is_last:
            del self._runs_of[flush.block]
        if not self.calls:
            self.close_stores()
        with suppress(OSError):  # the program has ended meanwhile
            os.write(sys.stdout.fileno(), json.dumps(ids).encode() + b"\n")

    def store_all(self, may_wait: bool) -> None:
        held_up: set[tuple[str | None, str]] = set()
        for id, call in list(self.calls.items()):
            began, had_run = call.began, call.run is not None
            if not had_run and (began.thread, began.graph) in held_up:
                continue  # a thread's turns keep their order
            call.store_new_events(may_wait)
            if call.is_waiting and began.thread:
                held_up.add((began.thread, began.graph))
            if call.run and not had_run:
                events.write(events.RUNS, f"{call.run.id} {began.home or home()}\n", mode="a")
                if began.block is not None:
                    self._runs_of[began.block][call.run.id] = None
            if call.is_finished:
                del self.calls[id]

    def store(self, folder: str | None) -> Store:
        if folder not in self.stores or not self.stores[folder].is_in_place():
            self.stores[folder] = Store(Path(folder) if folder else home())
        return self.stores[folder]

    def close_stores(self) -> None:
        """Closes the stores, so that the data folder can be deleted while the program is idle."""
        while self.stores:
            self.stores.popitem()[1].__exit__()


def _is_waiting(collector: _Collector) -> bool:
    return any(call.is_waiting for call in collector.calls.values())


def main() -> None:
    """Runs the collector until the program closes the pipe."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor may signal all processes. End with the program instead
    marker = sys.argv[-1]
    events.write(marker, "started")
    inbox, collector, has_ended = _Inbox(), _Collector(), False
    keeper = BoundKeeper(lambda: collector.store(None))
    while not has_ended or _is_waiting(collector):
        frames, has_ended = inbox.take(0 if _is_waiting(collector) or keeper.is_behind else _IDLE_SECONDS)
        started = time.monotonic()
        for frame in frames:
            collector.take(event_in(frame))
        if has_ended:
            for id, call in collector.calls.items():
                if not call.has_ended:
                    call.add(Event(id, _PROGRAM_ENDED, {}))
        collector.store_all(may_wait=True)
        keeper.take_turn(stored_for=time.monotonic() - started if frames else 0)
        if not frames and not collector.calls:
            collector.close_stores()
        if (frames and not has_ended) or _is_waiting(collector) or keeper.is_behind:
            time.sleep(_PAUSE_SECONDS)  # more will have come by then, and one transaction takes them all
    keeper.finish()
    collector.close_stores()
    events.remove(marker)
