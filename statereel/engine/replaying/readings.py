"""Gives each task what its counterpart in the recording read from the clock, from `uuid4` and from `random`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

from statereel.engine.recording.position import Place
from statereel.engine.replaying.recorded import place_of, tasks_in, tasks_in_halt, was_cut
from statereel.model.calls import Readings
from statereel.model.records import Halt
from statereel.model.run import Run

Key = tuple[Place, int | None]
"""A task's place, and its number if it is a `@task`."""


def _readings_in(run: Run) -> dict[Key, list[Readings]]:
    found: dict[Key, list[Readings]] = defaultdict(list)
    for snapshot, tasks, is_applied in tasks_in(run):
        if is_applied and snapshot.readings:
            found[place_of(snapshot), None].append(snapshot.readings)
        for task in (task for task in tasks if task.readings):
            found[place_of(snapshot, task), task.number].append(task.readings)
    return found


class RecordedReadings:
    """The third time that a node reads anything, it gets what it read the third time in the recording."""

    def __init__(
        self, sources: Callable[[], list[Run]], timeline: Callable[[], Run | None], first_replay: Run | None = None
    ) -> None:
        """Neither is asked for until something is read. What the timeline has already counts as used.

        A second replay also gets the ids and random numbers of the first. The recording would have kept those, so where
        it lacks them the code is new, and must not look like noise.
        """
        self._first_replay = _readings_in(first_replay) if first_replay else {}
        self._sources, self._timeline = sources, timeline
        self._tried: dict[Key, Readings] = {}
        self._was_cut = False

    def resume(self, run: Run, halt: Halt | None) -> None:
        """A node that starts again has to make the same requests, or it would not get the answers that it has had."""
        tasks = tasks_in_halt(run, halt, finished=False) if halt else ()
        self._tried = {(place_of(snapshot, task), task.number): task.readings for snapshot, task in tasks}
        self._was_cut = halt is not None and was_cut(halt)

    @cached_property
    def _recorded(self) -> list[dict[Key, list[Readings]]]:
        return list(map(_readings_in, self._sources()))

    @cached_property
    def _used(self) -> Counter[Key]:
        timeline = self._timeline()
        return Counter({key: len(items) for key, items in _readings_in(timeline).items()} if timeline else {})

    def take(self, key: Key) -> Readings:
        position, tried = self._used[key], self._tried.pop(key, {})
        self._used[key] += 1
        found = next((run[key][position] for run in self._recorded if position < len(run.get(key, ()))), {})
        for earlier in self._first_replay.get(key, [])[position : position + 1]:
            found = {
                source: values for source, values in earlier.items() if source.startswith(("uuid", "random"))
            } | found
        if not self._was_cut:
            return found or tried
        return found | {source: [*values, *found.get(source, [])[len(values) :]] for source, values in tried.items()}
