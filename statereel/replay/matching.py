"""When a call asks the same as a recorded one, and which of several is its own."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from typing import Any

from langgraph.pregel import Pregel

from statereel.errors import Refused
from statereel.loading.schemas import declared_classes
from statereel.model.allowed_differences import Excuses, Passed
from statereel.model.calls import Call, HttpCall, ModelCall, ToolRun, kind_of, name_of, request_view
from statereel.model.continuation import holds_foreign_data
from statereel.model.equality import as_sent, class_of, identical, is_cut
from statereel.model.json_text import dumps
from statereel.model.records import Clock, Halt
from statereel.model.run import Place, Run
from statereel.model.values import Ref, Values
from statereel.replay.recorded_calls import Recorded, recorded_in, unfinished_calls, was_cut

# A short hash of a request's parts, by which a call finds the recorded call that asked exactly the same.

_sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Fingerprints:
    """Equal for two values, of any tables, that differ at most in key order and in what no model is sent.

    That is a message's id, its usage and its provider's metadata. Each part of a value is read once.
    """

    def __init__(self) -> None:
        self._prints: dict[Ref, bytes] = {}
        self._histories: dict[Ref, hashlib.blake2b] = {}

    def of(self, table: Values, ref: Ref | None) -> bytes:
        if ref is None:
            return b""
        if ref not in self._prints:
            digest = self._of_messages(table, ref) if table.is_messages(ref) else self._of_value(table, ref)
            self._prints[ref] = digest.digest()
        return self._prints[ref]

    def _of_value(self, table: Values, ref: Ref) -> hashlib.blake2b:
        """Whole, since a value that one run splits may be a little shorter in another, and not split."""
        view = as_sent(table.view(ref))
        text = class_of(table, ref) + _sorted_json(view)
        if '"$type"' in text and is_cut(view):  # the view leaves out a part, which the ref covers
            text += ref
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=16)

    def _of_messages(self, table: Values, ref: Ref) -> hashlib.blake2b:
        """A history goes on from the hash of the one that it extends."""
        base = table.parsed(ref)[0]
        tail = table.appended(base, ref) if base in self._histories else None
        digest = hashlib.blake2b(digest_size=16) if tail is None else self._histories[base].copy()
        digest.update(b"".join(self.of(table, item) for item in (table.items(ref) if tail is None else tail)))
        self._histories[ref] = digest
        return digest


# When a call asks the same as a recorded one, and which of several is its own.

Fits = Callable[[Recorded], bool]
"""What an answer must meet besides having the same request."""

_COMPARED_CHARS = 1000


def _parts(call: Call) -> list[Ref | None]:
    """Its request, but for a model's parameters."""
    if isinstance(call, ModelCall):
        return [call.messages, call.tools]
    return [call.args] if isinstance(call, ToolRun) else [call.request] if isinstance(call, HttpCall) else []


class Matcher:
    def __init__(self, excuses: Excuses) -> None:
        self.excuses, self.prints = excuses, Fingerprints()
        self._own_state: dict[str, set[str]] = {}

    def learn_from(self, recorded: Iterable[Recorded]) -> None:
        for call in (item.call for item in recorded):
            if isinstance(call, ModelCall) and call.own_state:
                self._own_state.setdefault(call.model, set()).update(call.own_state)

    def key(self, table: Values, call: Call) -> Hashable:
        """The same for two calls that ask the same, if `has_same_parameters` holds too."""
        return kind_of(call), name_of(call), *(self.prints.of(table, ref) for ref in _parts(call))

    def has_same_parameters(self, table: Values, call: Call, item: Recorded) -> bool:
        then = item.call
        if isinstance(call, HttpCall) and isinstance(then, HttpCall):
            return set(call.digests) <= set(then.digests)  # a replayed credential is a placeholder, and has none
        if not isinstance(call, ModelCall) or not isinstance(then, ModelCall) or call.params == then.params:
            return True
        return identical(*self._parameters(table, call, item))

    def _parameters(self, table: Values, call: Call, item: Recorded) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that count, as they were and as they are."""
        if not isinstance(call, ModelCall):
            return {}, {}
        then, now = (request_view(*side)["parameters"] for side in ((item.table, item.call), (table, call)))
        names = {*then, *now} - self._own_state.get(call.model, set())
        if item.invocation.clock is None:  # an older recording lacks some, and has only the name of a schema
            names = {name for name in names if name in then and type(then[name]) is type(now.get(name))}
        return {name: then[name] for name in names & then.keys()}, {name: now[name] for name in names & now.keys()}

    def is_exact(self, table: Values, call: Call, item: Recorded) -> bool:
        return self.key(table, call) == self.key(item.table, item.call) and self.has_same_parameters(table, call, item)

    def excused(self, table: Values, call: Call, item: Recorded) -> list[Passed] | None:
        """What has to be let pass for the two requests to be the same; None if they really differ."""
        if (kind_of(call), name_of(call)) != (kind_of(item.call), name_of(item.call)):
            return None
        if isinstance(call, HttpCall) and not self.has_same_parameters(table, call, item):
            return None
        passed = self.excuses.between_data(*self._parameters(table, call, item), request_name(call))
        for then, now in zip(_parts(item.call), _parts(call), strict=True):
            more = None if passed is None else self.between(item, then, table, now, request_name(call))
            passed = None if passed is None or more is None else passed + more
        return passed

    def is_made_again(self, table: Values, call: Call, item: Recorded) -> bool:
        """Whether a node that has started again is making the call that it made at this point before.

        Its code and its state are the same, so a time or a random word in the request may well be another.
        """
        then = item.call
        if (call.order, call.branch, call.within) != (then.order, then.branch, then.within):
            return False
        if isinstance(call, ToolRun) and isinstance(then, ToolRun) and call.call_id != then.call_id:
            return False
        lenient = Excuses(lambda: [item.run], self.excuses.now)
        lenient.is_probing = lenient.suspects_any_number = True
        return Matcher(lenient).excused(table, call, item) is not None

    def between(
        self, item: Recorded, then: Ref | None, table: Values, now: Ref | None, name: str
    ) -> list[Passed] | None:
        if then == now or self.prints.of(item.table, then) == self.prints.of(table, now):
            return []
        self.excuses.sources_in_step = item.task.readings if item.task else ()
        return self.excuses.between(item.table, then, table, now, name, is_request=True)

    def distance(self, table: Values, call: Call, item: Recorded) -> float:
        """The lower, the more alike the two requests are."""
        if isinstance(call, ModelCall) and isinstance(item.call, ModelCall):
            sent_now = {self.prints.of(table, ref) for ref in table.items(call.messages)}
            sent_then = {self.prints.of(item.table, ref) for ref in item.table.items(item.call.messages)}
            return len(sent_now ^ sent_then)
        now, then = dumps(request_view(table, call)), dumps(request_view(item.table, item.call))
        return -SequenceMatcher(None, now[:_COMPARED_CHARS], then[:_COMPARED_CHARS]).ratio()


def request_name(call: Call) -> str:
    """Stands where a field's name would."""
    return f"(request to {name_of(call)})"


def likeness(item: Recorded, call: Call, place: Place) -> tuple[bool, ...]:
    """Parallel calls arrive in any order, so each takes its own: by its id, and then by where it is made."""
    then = item.call
    has_its_id = not isinstance(call, ToolRun) or item.tool.call_id == call.call_id
    where = then.within == call.within, item.place == place, then.task_number == call.task_number
    return has_its_id, *where, then.branch == call.branch


def own_answer(queue: list[Recorded], call: Call, place: Place, fits: Fits) -> Recorded | None:
    if queue and all(likeness(queue[0], call, place)) and fits(queue[0]):  # as it mostly is
        return queue[0]
    return next(filter(fits, sorted(queue, key=lambda item: likeness(item, call, place), reverse=True)), None)


# The recorded answers that are left.
#
# Each run's calls with one request form a queue. The timeline that is being made takes from every run's queue at once.
# So the third identical call gets the third answer, and one too many gets none.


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


# The recorded calls that an invocation can draw on: those of its run, and of that run's branches.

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
        if holds_foreign_data(first):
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
