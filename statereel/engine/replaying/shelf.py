"""The recorded answers that are left.

Each run's calls with one request form a queue. The timeline that is being made takes from every run's queue at once. So
the third identical call gets the third answer, and one too many gets none.
"""

from collections import defaultdict
from collections.abc import Hashable

from statereel.engine.replaying.matching import Fits, own_answer, request_key
from statereel.engine.replaying.recorded import Address, Recorded
from statereel.model.calls import Call
from statereel.model.steady import Steady


class Shelf:
    def __init__(self, steady: Steady, calls_by_run: list[list[Recorded]]) -> None:
        """The run whose answers are preferred comes first."""
        self._steady = steady
        self.everything = [item for calls in calls_by_run for item in calls]
        self.asking_or_entering = [item for item in self.everything if item.asks_or_enters]
        self._queues = [self._by_request(calls) for calls in calls_by_run]

    def _by_request(self, calls: list[Recorded]) -> dict[Hashable, list[Recorded]]:
        queues = defaultdict(list)
        for item in calls:
            if item.is_answer:
                queues[self._key(item)].append(item)
        return queues

    def _key(self, item: Recorded) -> Hashable:
        return request_key(self._steady, item.table, item.call)

    def take(self, key: Hashable, call: Call, address: Address, fits: Fits) -> Recorded | None:
        taken = []
        for queues in self._queues:
            if found := own_answer(queues.get(key, []), call, address, fits):
                queues[key].remove(found)
                taken.append(found)
        return taken[0] if taken else None

    def use_up(self, item: Recorded) -> None:
        self.take(self._key(item), item.call, item.address, fits=lambda other: True)

    def is_left(self, item: Recorded) -> bool:
        key = self._key(item)
        return any(item in queues.get(key, ()) for queues in self._queues)
