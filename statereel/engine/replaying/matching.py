"""When a call asks the same as a recorded one, and which of several is its own."""

from collections.abc import Callable, Hashable, Iterable
from difflib import SequenceMatcher
from typing import Any

from statereel.engine.recording.position import Place
from statereel.engine.replaying.recorded import Recorded
from statereel.model.calls import Call, HttpCall, ModelCall, ToolRun, kind_of, name_of, request_view
from statereel.model.excuses import Excuses, Passed
from statereel.model.fingerprints import Fingerprints
from statereel.model.jsontext import dumps
from statereel.model.sameness import identical
from statereel.model.values import Ref, Values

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
