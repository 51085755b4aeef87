"""Matches a call to the recorded calls that made the same request, and tracks which recorded answers are left.

In each run, the calls with the same request form a queue. A new call takes from every run's queue at once. So the third
identical call gets the third answer, and one call too many gets none.
"""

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
from statereel.model.allowed_differences import AllowedDifference, DifferenceRules
from statereel.model.calls import Call, HttpCall, ModelCall, ToolRun, kind_of, name_of, request_view
from statereel.model.continuation import holds_foreign_data
from statereel.model.equality import as_sent, class_of, identical, is_cut
from statereel.model.json_text import dumps
from statereel.model.records import Clock, UnfinishedStep
from statereel.model.run import Run, TaskPlace
from statereel.model.values import Ref, Values
from statereel.replay.recorded_calls import RecordedCall, recorded_in, unfinished_calls, was_stopped

_sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


Fits = Callable[[RecordedCall], bool]
"""A condition that a recorded call must meet, besides having the same request."""

_COMPARED_CHARS = 1000

_MOST_COMPARED = 200
_MOST_TRIED_LOOSELY = 16


class _Fingerprints:
    """Short hashes of the parts of requests, by which a call finds the recorded calls that asked the same.

    Two values, from any tables, get the same hash if they differ only in key order and in what is never sent to a
    model: a message's id, its usage and its provider's metadata. Each part of a value is read once.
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
        """Hashes the value whole, since one run may store it split into parts and another run in one piece."""
        view = as_sent(table.view(ref))
        text = class_of(table, ref) + _sorted_json(view)
        if '"$type"' in text and is_cut(view):  # the view leaves out a part, which the ref covers
            text += ref
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=16)

    def _of_messages(self, table: Values, ref: Ref) -> hashlib.blake2b:
        """Hashes a message list, continuing from the hash of the list that it extends."""
        base = table.parsed(ref)[0]
        tail = table.appended(base, ref) if base in self._histories else None
        digest = hashlib.blake2b(digest_size=16) if tail is None else self._histories[base].copy()
        digest.update(b"".join(self.of(table, item) for item in (table.items(ref) if tail is None else tail)))
        self._histories[ref] = digest
        return digest


def _parts(call: Call) -> list[Ref | None]:
    """Returns the parts of the call's request, except for a model's parameters."""
    if isinstance(call, ModelCall):
        return [call.messages, call.tools]
    return [call.args] if isinstance(call, ToolRun) else [call.request] if isinstance(call, HttpCall) else []


class CallMatcher:
    """Compares the request of a call with that of a recorded call."""

    def __init__(self, rules: DifferenceRules) -> None:
        self.rules, self.prints = rules, _Fingerprints()
        self._own_state: dict[str, set[str]] = {}

    def learn_from(self, recorded: Iterable[RecordedCall]) -> None:
        """Notes the parameters that are a model's own changing state, so that they are not compared."""
        for call in (item.call for item in recorded):
            if isinstance(call, ModelCall) and call.own_state:
                self._own_state.setdefault(call.model, set()).update(call.own_state)

    def key(self, table: Values, call: Call) -> Hashable:
        """Returns a key that is equal for two calls with the same request, leaving aside `has_same_parameters`."""
        return kind_of(call), name_of(call), *(self.prints.of(table, ref) for ref in _parts(call))

    def has_same_parameters(self, table: Values, call: Call, item: RecordedCall) -> bool:
        then = item.call
        if isinstance(call, HttpCall) and isinstance(then, HttpCall):
            return set(call.digests) <= set(then.digests)  # a replayed credential is a placeholder, and has none
        if not isinstance(call, ModelCall) or not isinstance(then, ModelCall) or call.params == then.params:
            return True
        return identical(*self._parameters(table, call, item))

    def _parameters(self, table: Values, call: Call, item: RecordedCall) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the model parameters that are compared: those of the recorded call, and those of the new one."""
        if not isinstance(call, ModelCall):
            return {}, {}
        then, now = (request_view(*side)["parameters"] for side in ((item.table, item.call), (table, call)))
        names = {*then, *now} - self._own_state.get(call.model, set())
        if item.invocation.clock is None:  # an older recording lacks some, and has only the name of a schema
            names = {name for name in names if name in then and type(then[name]) is type(now.get(name))}
        return {name: then[name] for name in names & then.keys()}, {name: now[name] for name in names & now.keys()}

    def is_exact(self, table: Values, call: Call, item: RecordedCall) -> bool:
        return self.key(table, call) == self.key(item.table, item.call) and self.has_same_parameters(table, call, item)

    def allowed_differences(self, table: Values, call: Call, item: RecordedCall) -> list[AllowedDifference] | None:
        """Returns the allowed differences between the two requests, or None if they really differ."""
        if (kind_of(call), name_of(call)) != (kind_of(item.call), name_of(item.call)):
            return None
        if isinstance(call, HttpCall) and not self.has_same_parameters(table, call, item):
            return None
        allowed = self.rules.between_data(*self._parameters(table, call, item), request_name(call))
        for then, now in zip(_parts(item.call), _parts(call), strict=True):
            more = None if allowed is None else self.between(item, then, table, now, request_name(call))
            allowed = None if allowed is None or more is None else allowed + more
        return allowed

    def is_made_again(self, table: Values, call: Call, item: RecordedCall) -> bool:
        """Returns whether a node that has started again is making the call that it made at this point before.

        Its code and its state are unchanged, so a time or a random word in the request is allowed to differ.
        """
        then = item.call
        if (call.order, call.branch, call.within) != (then.order, then.branch, then.within):
            return False
        if isinstance(call, ToolRun) and isinstance(then, ToolRun) and call.call_id != then.call_id:
            return False
        lenient = DifferenceRules(lambda: [item.run], self.rules.now)
        lenient.is_probing = lenient.suspects_any_number = True
        return CallMatcher(lenient).allowed_differences(table, call, item) is not None

    def between(
        self, item: RecordedCall, then: Ref | None, table: Values, now: Ref | None, name: str
    ) -> list[AllowedDifference] | None:
        """Returns the allowed differences between a recorded value and a new one, or None if they really differ."""
        if then == now or self.prints.of(item.table, then) == self.prints.of(table, now):
            return []
        self.rules.sources_in_step = item.task.readings if item.task else ()
        return self.rules.between(item.table, then, table, now, name, is_request=True)

    def distance(self, table: Values, call: Call, item: RecordedCall) -> float:
        """Returns a number that is lower the more alike the two requests are."""
        if isinstance(call, ModelCall) and isinstance(item.call, ModelCall):
            sent_now = {self.prints.of(table, ref) for ref in table.items(call.messages)}
            sent_then = {self.prints.of(item.table, ref) for ref in item.table.items(item.call.messages)}
            return len(sent_now ^ sent_then)
        now, then = dumps(request_view(table, call)), dumps(request_view(item.table, item.call))
        return -SequenceMatcher(None, now[:_COMPARED_CHARS], then[:_COMPARED_CHARS]).ratio()


def request_name(call: Call) -> str:
    """Returns the label that a request has in a report, in place of a field's name."""
    return f"(request to {name_of(call)})"


def _likeness(item: RecordedCall, call: Call, place: TaskPlace) -> tuple[bool, ...]:
    """Ranks a recorded call by its id, and then by where it was made, since parallel calls arrive in any order."""
    then = item.call
    has_its_id = not isinstance(call, ToolRun) or item.tool.call_id == call.call_id
    where = then.within == call.within, item.place == place, then.task_number == call.task_number
    return has_its_id, *where, then.branch == call.branch


def _own_answer(queue: list[RecordedCall], call: Call, place: TaskPlace, fits: Fits) -> RecordedCall | None:
    """Returns the recorded call in the queue that fits this call best."""
    if queue and all(_likeness(queue[0], call, place)) and fits(queue[0]):  # the usual case
        return queue[0]
    return next(filter(fits, sorted(queue, key=lambda item: _likeness(item, call, place), reverse=True)), None)


class _AnswerQueues:
    """The recorded answers that have not been used yet, by run and by request."""

    def __init__(self, matcher: CallMatcher, calls_by_run: list[list[RecordedCall]]) -> None:
        """`calls_by_run` starts with the run whose answers are preferred."""
        self._matcher = matcher
        self.everything = [item for calls in calls_by_run for item in calls]
        self.asking_or_entering = [item for item in self.everything if item.asks_or_enters]
        self._by_run: list[dict[Hashable, list[RecordedCall]]] = []
        self._left: dict[str, dict[tuple[TaskPlace, str], dict[RecordedCall, None]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        """By run, then by where a call was made and what it called, in their order."""
        for calls in calls_by_run:
            self._by_run.append(defaultdict(list))
            for item in (item for item in calls if item.is_answer):
                self._by_run[-1][matcher.key(item.table, item.call)].append(item)
                self._left_beside(item)[item] = None

    def _left_beside(self, item: RecordedCall) -> dict[RecordedCall, None]:
        return self._left[item.run.id][item.place, name_of(item.call)]

    def take(self, key: Hashable, call: Call, place: TaskPlace, fits: Fits) -> list[RecordedCall]:
        """Removes and returns each run's next answer to this request."""
        taken = []
        for queues in self._by_run:
            if found := _own_answer(queues.get(key, []), call, place, fits):
                queues[key].remove(found)
                del self._left_beside(found)[found]
                taken.append(found)
        return taken

    def use_up(self, item: RecordedCall) -> None:
        """Removes this answer, and the answer to the same request in each other run."""

        def is_its_like(other: RecordedCall) -> bool:
            if other.run is item.run and self.is_left(item):
                return other is item
            return self._matcher.has_same_parameters(item.table, item.call, other)

        self.take(self._matcher.key(item.table, item.call), item.call, item.place, is_its_like)

    def is_left(self, item: RecordedCall) -> bool:
        return item in self._left_beside(item)

    def next_at(self, place: TaskPlace, call: Call, most: int) -> Iterator[RecordedCall]:
        """Yields each run's first unused answers from this model, tool or host at this place."""
        for by_place in self._left.values():
            yield from islice(by_place.get((place, name_of(call)), ()), most)


class RecordedAnswers:
    """The recorded answers that an invocation can use: those of its run and of that run's branches.

    Nothing is read from the store until a call is made.
    """

    def __init__(
        self,
        load_family: Callable[[str], list[Run]],
        run: Run,
        sources: list[str | None],
        graph: Pregel,
        rules: DifferenceRules | Clock,
    ) -> None:
        """`run` is the run being recorded, before its first new call. `sources` are run ids, the preferred first.

        The replay of a whole run passes its shared `rules`. Any other invocation passes its clock instead.
        """
        self._load_family, self._run, self._graph = load_family, run, graph
        self._sources = [*(id for id in sources if id), run.id]
        self._snapshot_count, self._unfinished_count = len(run.snapshots), len(run.unfinished_steps)
        self.matcher = CallMatcher(
            rules if isinstance(rules, DifferenceRules) else DifferenceRules(lambda: self.own_line, rules)
        )
        self._own_ids: set[str] = set()
        self.tried: list[RecordedCall] = []
        """The calls of the unfinished step that now runs again."""
        self.last_try: UnfinishedStep | None = None

    def resume(self, run: Run, unfinished: UnfinishedStep | None) -> None:
        """Prepares to run an unfinished step again, with the answers of the try that got furthest."""
        self._run, self.tried, self.last_try = run, [], None
        if unfinished is None:
            return
        stopped_here = [other for other in run.unfinished_steps if other.last == unfinished.last and was_stopped(other)]
        tries = [(unfinished_calls(run, other), other) for other in (unfinished, *reversed(stopped_here))]
        self.tried, self.last_try = max(tries, key=lambda pair: sum(item.is_answer for item in pair[0]))
        self.matcher.learn_from(self.tried)

    # Reading the runs

    @cached_property
    def _runs(self) -> list[Run]:
        runs: dict[str, Run] = {}
        for id in self._sources:
            if id not in runs:
                for run in self._family(id):
                    runs.setdefault(run.id, run)
        if mine := runs.get(self._run.id):  # as it was: the store may have some of this invocation by now
            mine.snapshots, mine.unfinished_steps = (
                mine.snapshots[: self._snapshot_count],
                mine.unfinished_steps[: self._unfinished_count],
            )
        return [run for run in runs.values() if not run.view_only]

    def _family(self, id: str) -> list[Run]:
        """Returns the run, then the runs that it branched from, then its other relatives with the newest first."""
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
        """The runs that the new run continues from or replays, and their parents."""
        return [run for run in self._runs if run.id in self._own_ids]

    @property
    def timeline(self) -> Run | None:
        """The run being recorded, as it was before its first new call."""
        return next((run for run in self._runs if run.id == self._run.id), None)

    def _counts(self, item: RecordedCall) -> bool:
        """Returns whether an answer may be used. One that the user typed or borrowed in another branch may not."""
        return item.call.answered == "live" or item.run.id in self._own_ids or item.run.id == self._run.id

    @cached_property
    def _queues(self) -> _AnswerQueues:
        """The unused answers. Those of the calls that the run has inherited count as used."""
        calls = {run.id: self._calls_of(run) for run in self._runs}
        queues = _AnswerQueues(self.matcher, list(calls.values()))
        self.matcher.learn_from(queues.everything)
        for item in calls.get(self._run.id, ()):
            if item.is_answer:
                queues.use_up(item)
        return queues

    def _calls_of(self, run: Run) -> list[RecordedCall]:
        calls, last = list(recorded_in(run)), run.unfinished_steps[-1] if run.unfinished_steps else None
        if run.id != self._run.id and last and last.last == len(run.snapshots) - 1 and was_stopped(last):
            calls += unfinished_calls(run, last)
        return calls

    def asking_or_entering(self) -> list[RecordedCall]:
        """Returns the tool calls that raised an interrupt or called a graph, whether or not they ended."""
        queued = filter(self._counts, self._queues.asking_or_entering)
        return [*(item for item in self.tried if item.asks_or_enters), *queued]

    # Finding an answer

    def take_tried(self, table: Values, call: Call, place: TaskPlace, fits: Fits) -> RecordedCall | None:
        """Takes the answer that this same call got before its node started again."""
        same = [item for item in self.tried if item.is_answer and self.matcher.is_exact(table, call, item)]
        if found := _own_answer(same, call, place, fits):
            self.tried.remove(found)
        return found

    def take_made_again(self, table: Values, call: Call, task_id: str) -> RecordedCall | None:
        """Like `take_tried`, for a request that holds something which changes each time, such as the time."""
        own = (item for item in self.tried if item.is_answer and item.task and item.task.id == task_id)
        if found := next((item for item in own if self.matcher.is_made_again(table, call, item)), None):
            self.tried.remove(found)
        return found

    def take(self, table: Values, call: Call, place: TaskPlace, fits: Fits) -> RecordedCall | None:
        """Takes the next answer to exactly this request. A real call's answer comes before a typed or borrowed one."""

        def answers_it(item: RecordedCall) -> bool:
            return self.matcher.has_same_parameters(table, call, item) and fits(item)

        taken = filter(self._counts, self._queues.take(self.matcher.key(table, call), call, place, answers_it))
        return min(taken, key=lambda item: item.call.answered in ("typed", "borrowed"), default=None)

    def take_allowed(
        self, table: Values, call: Call, place: TaskPlace, fits: Fits
    ) -> tuple[RecordedCall, list[AllowedDifference]] | None:
        """Takes the next answer at this place whose request has only allowed differences, and returns those too."""
        tried = [item for item in self.tried if item.is_answer and item.place == place]
        left = [*tried, *filter(self._counts, self._queues.next_at(place, call, _MOST_TRIED_LOOSELY))]
        alike = [item for item in left if type(item.call) is type(call)]
        for item in sorted(alike, key=lambda item: _likeness(item, call, place), reverse=True):
            if (allowed := self.matcher.allowed_differences(table, call, item)) is not None and fits(item):
                self.tried.remove(item) if item in tried else self._queues.use_up(item)
                return item, allowed
        return None

    def take_nearest(self, table: Values, call: Call, node: str) -> RecordedCall | None:
        """Takes the unused answer whose request is most like this one."""
        left = [item for item in self._of_its_kind(call, node) if self._queues.is_left(item)]
        same = [item for item in left if self.matcher.is_exact(table, call, item)]
        if found := self._closest(table, call, same or left):
            self._queues.use_up(found)
        return found

    def is_left(self, item: RecordedCall) -> bool:
        return self._queues.is_left(item)

    def nearest(self, table: Values, call: Call, node: str) -> RecordedCall | None:
        """Returns the most similar recorded call, preferring the same request, and then an unused answer."""
        alike = self._of_its_kind(call, node)
        same = [item for item in alike if self.matcher.is_exact(table, call, item)]
        if same:
            return self._closest(table, call, list(filter(self._queues.is_left, same)) or same[-1:])
        return self._closest(table, call, list(filter(self._queues.is_left, alike)) or alike)

    def _of_its_kind(self, call: Call, node: str) -> list[RecordedCall]:
        """Returns the answers of the same tool or host. For a model, those of the same node if it has any."""
        answers = [item for item in (*self.tried, *self._queues.everything) if item.is_answer and self._counts(item)]
        alike = [item for item in answers if type(item.call) is type(call)]
        if isinstance(call, ModelCall):
            return [item for item in alike if item.place.node == node] or alike
        return [item for item in alike if name_of(item.call) == name_of(call)]

    def _closest(self, table: Values, call: Call, candidates: list[RecordedCall]) -> RecordedCall | None:
        return min(candidates[:_MOST_COMPARED], key=lambda item: self.matcher.distance(table, call, item), default=None)
