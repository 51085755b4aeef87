"""The recorded answers that an invocation can draw on: those of its run, and of that run's branches.

Each run's calls with one request form a queue. The timeline that is being made takes from every queue in turn, also for
the calls that it has inherited. So the third identical call gets the third answer, and one too many gets none.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from langgraph.pregel import Pregel

from statereel.engine.loading.schemas import declared_classes
from statereel.engine.recording.position import Position
from statereel.engine.replaying.recorded import Address, Recorded, recorded_in, recorded_in_halt, was_cut
from statereel.errors import Refused
from statereel.model.calls import Call, ModelCall, ToolRun, name_of, request_view
from statereel.model.jsontext import dumps
from statereel.model.misses import DECIDING_PARAMS, meant_in
from statereel.model.run import Run
from statereel.model.steady import Steady
from statereel.model.values import Values
from statereel.store import Store

Queues = dict[Hashable, list[Recorded]]
_MOST_COMPARED, _COMPARED_CHARS = 200, 1000


class _Shelf(NamedTuple):
    queues: list[Queues]
    everything: list[Recorded]
    unusual: list[Recorded]


def _is_unusual(item: Recorded) -> bool:
    return isinstance(item.call, ToolRun) and bool(item.call.question or item.call.entered)


class Library:
    """Reads nothing until a call is made."""

    def __init__(self, store: Store, run: Run, sources: list[str | None], graph: Pregel) -> None:
        """`run` is the timeline, as it stands before its first new call. `sources` name runs, the best first."""
        self._store, self._run, self._graph = store, run, graph
        self._sources = [*(id for id in sources if id), run.id]
        self._length, self._halts = len(run.snapshots), len(run.halts)
        self._halted: list[Recorded] = []

    def resume(self, run: Run, position: Position) -> None:
        """The step that halted runs again, and gets the answers that it had."""
        halt = position.halt
        halts = [other for other in run.halts if halt and other.last == halt.last and was_cut(other)]
        fullest = [list(recorded_in_halt(run, other, finished=False)) for other in (*halts, halt) if other]
        self._halted = max(reversed(fullest), key=lambda calls: sum(item.is_answer for item in calls), default=[])
        self._run = run

    @cached_property
    def _runs(self) -> list[Run]:
        runs: dict[str, Run] = {}
        for id in (id for id in self._sources if id not in runs):
            with suppress(Refused):  # it has been deleted
                first, *others = self._store.load_family(id)
                if first.invocations[0].foreign or first.invocations[0].has_foreign_data:
                    first.table.classes = declared_classes(self._graph)
                first.table.modules = self._run.table.modules
                family = {run.id: run for run in others}
                runs[first.id] = run = first
                while run.parent and run.parent.run in family:
                    run = runs.setdefault(run.parent.run, family[run.parent.run])
                for other in reversed(others):
                    runs.setdefault(other.id, other)
        return [run for run in runs.values() if not run.view_only]

    @cached_property
    def steady(self) -> Steady:
        return Steady(meant_in([self._run, *self._runs]))

    @cached_property
    def _shelf(self) -> "_Shelf":
        queues: list[Queues] = []
        everything: list[Recorded] = []
        inherited: list[Recorded] = []
        for run in self._runs:
            if run.id == self._run.id:  # as it was: the store may have some of this invocation by now
                run.snapshots, run.halts = run.snapshots[: self._length], run.halts[: self._halts]
            found = list(recorded_in(run))
            if run.id == self._run.id:
                inherited = list(found)
            elif run.halts and run.halts[-1].last == len(run.snapshots) - 1 and was_cut(run.halts[-1]):
                found += recorded_in_halt(run, run.halts[-1], finished=False)
            queues.append(self._by_request(item for item in found if item.is_answer))
            everything += found
        for item in (item for item in inherited if item.is_answer):
            self._take_from(queues, self.request(item.table, item.call), item.address, item.call, lambda other: True)
        return _Shelf(queues, everything, list(filter(_is_unusual, everything)))

    def _by_request(self, found: Iterable[Recorded]) -> Queues:
        queues: Queues = defaultdict(list)
        for item in found:
            queues[self.request(item.table, item.call)].append(item)
        return queues

    def request(self, table: Values, call: Call) -> Hashable:
        """The same for two calls that ask the same."""
        steady = self.steady
        if isinstance(call, ToolRun):
            return call.name, steady.fingerprint(table, call.args)
        params = table.view(call.params) if call.params else {}
        deciding = steady.view({key: params[key] for key in sorted(params.keys() & DECIDING_PARAMS)})
        return (
            call.model,
            steady.fingerprint(table, call.messages),
            steady.fingerprint(table, call.tools),
            dumps(deciding),
        )

    def unusual(self) -> list[Recorded]:
        """The tool calls that asked a question or called a graph, whether or not they ended."""
        return [*filter(_is_unusual, self._halted), *self._shelf.unusual]

    def take(self, table: Values, call: Call, address: Address, fits: Callable[[Recorded], bool]) -> Recorded | None:
        request = self.request(table, call)
        found = self._take_from(self._shelf.queues, request, address, call, fits)
        again = [item for item in self._halted if item.is_answer and self.request(item.table, item.call) == request]
        if halted := _best(again, address, call, fits):
            self._halted.remove(halted)
        return found or halted

    def _take_from(
        self, queues: list[Queues], request: Hashable, address: Address, call: Call, fits: Callable[[Recorded], bool]
    ) -> Recorded | None:
        taken = []
        for queue in (each.get(request, []) for each in queues):
            if best := _best(queue, address, call, fits):
                queue.remove(best)
                taken.append(best)
        return taken[0] if taken else None

    def is_left(self, item: Recorded) -> bool:
        return any(item in each.get(self.request(item.table, item.call), ()) for each in self._shelf.queues)

    def use_up(self, item: Recorded) -> None:
        self._take_from(
            self._shelf.queues, self.request(item.table, item.call), item.address, item.call, lambda other: True
        )

    def nearest(self, table: Values, call: Call, node: str, only_left: bool = False) -> Recorded | None:
        """Of the same tool or, for a model, of the same node if it has any. One that is left comes first."""
        alike = [
            item
            for item in (*self._halted, *self._shelf.everything)
            if item.is_answer and type(item.call) is type(call)
        ]
        if isinstance(call, ToolRun):
            alike = [item for item in alike if name_of(item.call) == call.name]
        else:
            alike = [item for item in alike if item.address[2] == node] or alike
        request = self.request(table, call)
        same = [item for item in alike if self.request(item.table, item.call) == request]
        left = [item for item in alike if self.is_left(item)]
        candidates = [item for item in same if item in left] or (left if only_left else same[-1:] or left or alike)
        return min(candidates[:_MOST_COMPARED], key=lambda item: self._distance(table, call, item), default=None)

    def _distance(self, table: Values, call: Call, item: Recorded) -> float:
        other = item.call
        if isinstance(call, ModelCall) and isinstance(other, ModelCall):
            sent = {self.steady.fingerprint(table, ref) for ref in table.items(call.messages)}
            return len(sent ^ {self.steady.fingerprint(item.table, ref) for ref in item.table.items(other.messages)})
        now, then = dumps(request_view(table, call)), dumps(request_view(item.table, other))
        return -SequenceMatcher(None, now[:_COMPARED_CHARS], then[:_COMPARED_CHARS]).ratio()


def _best(queue: list[Recorded], address: Address, call: Call, fits: Callable[[Recorded], bool]) -> Recorded | None:
    """Parallel calls arrive in any order, so each takes its own: by its id, its very arguments, then its place."""

    def rank(item: Recorded) -> tuple[bool, bool, bool]:
        other = item.call
        if isinstance(call, ToolRun) and isinstance(other, ToolRun):
            return call.call_id == other.call_id, call.args == other.args, item.address == address
        return True, True, item.address == address

    if queue and all(rank(queue[0])) and fits(queue[0]):  # as it mostly is
        return queue[0]
    return next(filter(fits, sorted(queue, key=rank, reverse=True)), None)
