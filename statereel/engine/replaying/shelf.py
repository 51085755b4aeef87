"""The recorded answers that are left.

Each run's calls with one request form a queue. The timeline that is being made takes from every run's queue at once. So
the third identical call gets the third answer, and one too many gets none.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice

from statereel.engine.recording.position import Place
from statereel.engine.replaying.matching import Fits, Matcher, own_answer
from statereel.engine.replaying.recorded import Recorded
from statereel.model.calls import Call, name_of


class Shelf:
    def __init__(self, matcher: Matcher, calls_by_run: list[list[Recorded]]) -> None:
        """The run whose answers are preferred comes first."""
        self._matcher = matcher
        self.everything = [item for calls in calls_by_run for item in calls]
        self.asking_or_entering = [item for item in self.everything if item.asks_or_enters]
        self._queues: list[dict[Hashable, list[Recorded]]] = []
        self._left: dict[str, dict[tuple[Place, str], dict[Recorded, None]]] = defaultdict(lambda: defaultdict(dict))
        """By run, then by where a call was made and what it called, in their order."""
        for calls in calls_by_run:
            self._queues.append(defaultdict(list))
            for item in (item for item in calls if item.is_answer):
                self._queues[-1][matcher.key(item.table, item.call)].append(item)
                self._left_beside(item)[item] = None

    def _left_beside(self, item: Recorded) -> dict[Recorded, None]:
        return self._left[item.run.id][item.place, name_of(item.call)]

    def take(self, key: Hashable, call: Call, place: Place, fits: Fits) -> list[Recorded]:
        """From each run, the next answer to this request."""
        taken = []
        for queues in self._queues:
            if found := own_answer(queues.get(key, []), call, place, fits):
                queues[key].remove(found)
                del self._left_beside(found)[found]
                taken.append(found)
        return taken

    def use_up(self, item: Recorded) -> None:
        """And its like in the other runs."""

        def is_its_like(other: Recorded) -> bool:
            if other.run is item.run and self.is_left(item):
                return other is item
            return self._matcher.has_same_parameters(item.table, item.call, other)

        self.take(self._matcher.key(item.table, item.call), item.call, item.place, is_its_like)

    def is_left(self, item: Recorded) -> bool:
        return item in self._left_beside(item)

    def next_at(self, place: Place, call: Call, most: int) -> Iterator[Recorded]:
        """Of each run, the first answers that are left of this model, tool or host at this place."""
        for by_place in self._left.values():
            yield from islice(by_place.get((place, name_of(call)), ()), most)
