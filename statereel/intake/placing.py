"""Where a program's call belongs: at the end of its thread's run, on a branch of it, or in a run of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from statereel.model.events import Began, Restored
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.timeline import Timeline
from statereel.store import Store

_MOST_RUNS = 50
_IN_FLIGHT_SECONDS = 10


class NotYet(Exception):
    """Another process may be about to store the turn that this call follows."""


@dataclass
class Place:
    run: Run
    at: int
    cause: str = "a call beside another"
    """The name that a branch there gets."""


def place_for(store: Store, began: Began, may_wait: bool) -> Place | None:
    """None for a new run, as for a thread that its checkpointer has nothing of."""
    if began.thread is None or (began.has_checkpointer and began.restored is None):
        return None
    runs = _Runs(store, began.thread, began.graph)
    if began.restored is None:
        # Nothing ties the turns of a graph with no checkpointer together but the id, which every test may use.
        return next((_end_of(run) for run in runs if run.status != "running" and run.name == began.test[-200:]), None)
    restored = began.restored
    is_in_flight = may_wait and restored.step > 0 and restored.age < _IN_FLIGHT_SECONDS
    place = _at_checkpoint(runs, restored.id)
    if place is None and restored.parent and restored.source in ("update", "input", "fork"):
        place = _at_checkpoint(runs, restored.parent)
    if is_in_flight and (place is None or (place.run.status == "running" and _is_end(place))):
        raise NotYet
    if place is None:
        return _by_step(runs, restored)
    if not _is_end(place) and place.run.status != "running":
        if not restored.is_time_travel and restored.source == "loop":
            return _end_of(place.run)  # the checkpointer lost the last steps, as when the program was killed
        place.cause = "time travel"
    return place


class _Runs:
    """The program's own runs on a thread, the latest first, each loaded when it is first come to."""

    def __init__(self, store: Store, thread: str, graph: str) -> None:
        self._store, self._thread, self._graph = store, thread, graph
        self._loaded: dict[str, Run] = {}

    def __iter__(self) -> Iterator[Run]:
        for summary in self._store.on_thread(self._thread, self._graph, limit=_MOST_RUNS):
            if summary.id not in self._loaded:
                self._loaded[summary.id] = self._store.load(summary.id)
            run = self._loaded[summary.id]
            if run.is_watched and run.invocations[-1].watched and run.snapshots:
                yield run


def _end_of(run: Run) -> Place:
    return Place(run, len(run.snapshots) - 1)


def _is_end(place: Place) -> bool:
    return place.at == len(place.run.snapshots) - 1


def _own_indexes(run: Run) -> list[int]:
    """Of the graph itself, newest first."""
    return run.indexes_in(None, end=len(run.snapshots))[::-1]


def _newest(run: Run, indexes: list[int], is_it: Callable[[Snapshot], bool]) -> Place | None:
    """At the graph's last snapshot, that is after the subgraph calls which are under way there."""
    at = next((index for index in indexes if is_it(run.snapshots[index])), None)
    if at is None:
        return None
    return _end_of(run) if at == _own_indexes(run)[0] else Place(run, at)


def _at_checkpoint(runs: _Runs, id: str) -> Place | None:
    def is_it(snapshot: Snapshot) -> bool:
        return snapshot.checkpoint is not None and snapshot.checkpoint.id == id

    for run in runs:
        if place := _newest(run, _own_indexes(run)[:1], is_it):
            return place
    for run in runs:
        snapshots = run.snapshots
        assert isinstance(snapshots, Timeline)
        if place := _newest(run, [index for index in _own_indexes(run) if snapshots.may_mention(index, id)], is_it):
            return place
    return None


def _by_step(runs: _Runs, restored: Restored) -> Place | None:
    """The checkpoint was never seen, so its step is all that tells what it may follow."""
    run = next(iter(runs), None)
    if run is None:
        return None
    place = _newest(run, _own_indexes(run), lambda snapshot: snapshot.step < restored.step)
    if place and not _is_end(place):
        place.cause = "time travel"
    return place
