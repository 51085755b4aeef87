"""The recorded calls that an invocation can draw on: those of its run, and of that run's branches."""

from collections.abc import Callable
from functools import cached_property

from langgraph.pregel import Pregel

from statereel.engine.loading.schemas import declared_classes
from statereel.engine.recording.position import Place
from statereel.engine.replaying.matching import Fits, Matcher, likeness, own_answer
from statereel.engine.replaying.recorded import Recorded, recorded_in, unfinished_calls, was_cut
from statereel.engine.replaying.shelf import Shelf
from statereel.errors import Refused
from statereel.model.calls import Call, ModelCall, name_of
from statereel.model.excuses import Excuses, Passed
from statereel.model.records import Clock, Halt
from statereel.model.run import Run
from statereel.model.values import Values

_MOST_COMPARED = 200
_MOST_EXCUSED = 16


class Library:
    """Reads nothing until a call is made."""

    def __init__(
        self,
        load_family: Callable[[str], list[Run]],
        run: Run,
        sources: list[str | None],
        graph: Pregel,
        excuses: Excuses | Clock,
    ) -> None:
        """`run` is the timeline, as it stands before its first new call. `sources` name runs, the best first.

        `excuses` are those of a whole replay; any other invocation gives its clock.
        """
        self._load_family, self._run, self._graph = load_family, run, graph
        self._sources = [*(id for id in sources if id), run.id]
        self._snapshot_count, self._halt_count = len(run.snapshots), len(run.halts)
        self.matcher = Matcher(excuses if isinstance(excuses, Excuses) else Excuses(lambda: self.own_line, excuses))
        self._own_ids: set[str] = set()
        self.tried: list[Recorded] = []
        """The calls of the step that halted and now runs again."""
        self.last_try: Halt | None = None

    def resume(self, run: Run, halt: Halt | None) -> None:
        """The step that halted runs again, and gets the answers of the try at it that got furthest."""
        self._run, self.tried, self.last_try = run, [], None
        if halt is None:
            return
        cut_here = [other for other in run.halts if other.last == halt.last and was_cut(other)]
        tries = [(unfinished_calls(run, other), other) for other in (halt, *reversed(cut_here))]
        self.tried, self.last_try = max(tries, key=lambda pair: sum(item.is_answer for item in pair[0]))
        self.matcher.learn_from(self.tried)

    # What it holds

    @cached_property
    def _runs(self) -> list[Run]:
        runs: dict[str, Run] = {}
        for id in self._sources:
            if id not in runs:
                for run in self._family(id):
                    runs.setdefault(run.id, run)
        if mine := runs.get(self._run.id):  # as it was: the store may have some of this invocation by now
            mine.snapshots, mine.halts = mine.snapshots[: self._snapshot_count], mine.halts[: self._halt_count]
        return [run for run in runs.values() if not run.view_only]

    def _family(self, id: str) -> list[Run]:
        """The run, those that it branched from, then the others with the newest first."""
        try:
            first, *others = self._load_family(id)
        except Refused:  # it has been deleted
            return []
        if first.invocations[0].foreign or first.invocations[0].has_foreign_data:
            first.table.classes = declared_classes(self._graph)
        first.table.modules = self._run.table.modules
        by_id, line = {run.id: run for run in others}, [first]
        while (parent := line[-1].parent) and parent.run in by_id:
            line.append(by_id.pop(parent.run))
        self._own_ids.update(run.id for run in line)
        return [*line, *reversed(by_id.values())]

    @property
    def own_line(self) -> list[Run]:
        """The runs that the timeline comes from: those that it goes on from or replays, and their parents."""
        return [run for run in self._runs if run.id in self._own_ids]

    @property
    def timeline(self) -> Run | None:
        """As it stood before its first new call."""
        return next((run for run in self._runs if run.id == self._run.id), None)

    def _counts(self, item: Recorded) -> bool:
        """Of another branch only a real call does: what a person typed or borrowed there was meant for that branch."""
        return item.call.answered == "live" or item.run.id in self._own_ids or item.run.id == self._run.id

    @cached_property
    def _shelf(self) -> Shelf:
        """The calls that the timeline has inherited count as made."""
        calls = {run.id: self._calls_of(run) for run in self._runs}
        shelf = Shelf(self.matcher, list(calls.values()))
        self.matcher.learn_from(shelf.everything)
        for item in calls.get(self._run.id, ()):
            if item.is_answer:
                shelf.use_up(item)
        return shelf

    def _calls_of(self, run: Run) -> list[Recorded]:
        calls, last = list(recorded_in(run)), run.halts[-1] if run.halts else None
        if run.id != self._run.id and last and last.last == len(run.snapshots) - 1 and was_cut(last):
            calls += unfinished_calls(run, last)
        return calls

    def asking_or_entering(self) -> list[Recorded]:
        """The tool calls that asked a question or called a graph, whether or not they ended."""
        shelved = filter(self._counts, self._shelf.asking_or_entering)
        return [*(item for item in self.tried if item.asks_or_enters), *shelved]

    # Finding an answer

    def take_tried(self, table: Values, call: Call, place: Place, fits: Fits) -> Recorded | None:
        """The answer that this very call got before its node started again."""
        same = [item for item in self.tried if item.is_answer and self.matcher.is_exact(table, call, item)]
        if found := own_answer(same, call, place, fits):
            self.tried.remove(found)
        return found

    def take_made_again(self, table: Values, call: Call, task_id: str) -> Recorded | None:
        """The same, where its request holds something that is another each time."""
        own = (item for item in self.tried if item.is_answer and item.task and item.task.id == task_id)
        if found := next((item for item in own if self.matcher.is_made_again(table, call, item)), None):
            self.tried.remove(found)
        return found

    def take(self, table: Values, call: Call, place: Place, fits: Fits) -> Recorded | None:
        """The next answer to exactly this request. One that a real call gave comes before a typed or borrowed one."""

        def answers_it(item: Recorded) -> bool:
            return self.matcher.has_same_parameters(table, call, item) and fits(item)

        taken = filter(self._counts, self._shelf.take(self.matcher.key(table, call), call, place, answers_it))
        return min(taken, key=lambda item: item.call.answered in ("typed", "borrowed"), default=None)

    def take_excused(self, table: Values, call: Call, place: Place, fits: Fits) -> tuple[Recorded, list[Passed]] | None:
        """The next answer at this place whose request differs only in ways that are let pass."""
        tried = [item for item in self.tried if item.is_answer and item.place == place]
        left = [*tried, *filter(self._counts, self._shelf.next_at(place, call, _MOST_EXCUSED))]
        alike = [item for item in left if type(item.call) is type(call)]
        for item in sorted(alike, key=lambda item: likeness(item, call, place), reverse=True):
            if (passed := self.matcher.excused(table, call, item)) is not None and fits(item):
                self.tried.remove(item) if item in tried else self._shelf.use_up(item)
                return item, passed
        return None

    def take_nearest(self, table: Values, call: Call, node: str) -> Recorded | None:
        left = [item for item in self._of_its_kind(call, node) if self._shelf.is_left(item)]
        same = [item for item in left if self.matcher.is_exact(table, call, item)]
        if found := self._closest(table, call, same or left):
            self._shelf.use_up(found)
        return found

    def is_left(self, item: Recorded) -> bool:
        return self._shelf.is_left(item)

    def nearest(self, table: Values, call: Call, node: str) -> Recorded | None:
        """One with the same request comes first, and then one that is left."""
        alike = self._of_its_kind(call, node)
        same = [item for item in alike if self.matcher.is_exact(table, call, item)]
        if same:
            return self._closest(table, call, list(filter(self._shelf.is_left, same)) or same[-1:])
        return self._closest(table, call, list(filter(self._shelf.is_left, alike)) or alike)

    def _of_its_kind(self, call: Call, node: str) -> list[Recorded]:
        """The answers of the same tool or host or, for a model, those of the same node if it has any."""
        answers = [item for item in (*self.tried, *self._shelf.everything) if item.is_answer and self._counts(item)]
        alike = [item for item in answers if type(item.call) is type(call)]
        if isinstance(call, ModelCall):
            return [item for item in alike if item.place.node == node] or alike
        return [item for item in alike if name_of(item.call) == name_of(call)]

    def _closest(self, table: Values, call: Call, candidates: list[Recorded]) -> Recorded | None:
        return min(candidates[:_MOST_COMPARED], key=lambda item: self.matcher.distance(table, call, item), default=None)
