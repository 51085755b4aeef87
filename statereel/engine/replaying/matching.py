"""When a call asks the same as a recorded one, and which of several is its own."""

from collections.abc import Callable, Hashable
from difflib import SequenceMatcher

from statereel.engine.replaying.recorded import Address, Recorded
from statereel.model.calls import Call, ModelCall, ToolRun, request_view
from statereel.model.jsontext import dumps
from statereel.model.misses import DECIDING_PARAMS
from statereel.model.steady import Steady
from statereel.model.values import Values

Fits = Callable[[Recorded], bool]
"""What an answer must meet besides having the same request."""

_COMPARED_CHARS = 1000


def request_key(steady: Steady, table: Values, call: Call) -> Hashable:
    """The same for two calls that ask the same."""
    if isinstance(call, ToolRun):
        return call.name, steady.fingerprint(table, call.args)
    params = table.view(call.params) if call.params else {}
    deciding = steady.view({key: params[key] for key in sorted(params.keys() & DECIDING_PARAMS)})
    return call.model, steady.fingerprint(table, call.messages), steady.fingerprint(table, call.tools), dumps(deciding)


def own_answer(queue: list[Recorded], call: Call, address: Address, fits: Fits) -> Recorded | None:
    """Parallel calls arrive in any order, so each takes its own: by its id, its very arguments, then its place."""

    def likeness(item: Recorded) -> tuple[bool, ...]:
        place = item.call.within == call.within, item.address == address, item.call.task_number == call.task_number
        if isinstance(call, ToolRun):
            return item.tool.call_id == call.call_id, item.tool.args == call.args, *place
        return place

    if queue and all(likeness(queue[0])) and fits(queue[0]):  # as it mostly is
        return queue[0]
    return next(filter(fits, sorted(queue, key=likeness, reverse=True)), None)


def distance(steady: Steady, table: Values, call: Call, item: Recorded) -> float:
    """The lower, the more alike the two requests are."""
    if isinstance(call, ModelCall) and isinstance(item.call, ModelCall):
        sent_now = {steady.fingerprint(table, ref) for ref in table.items(call.messages)}
        sent_then = {steady.fingerprint(item.table, ref) for ref in item.table.items(item.call.messages)}
        return len(sent_now ^ sent_then)
    now, then = dumps(request_view(table, call)), dumps(request_view(item.table, item.call))
    return -SequenceMatcher(None, now[:_COMPARED_CHARS], then[:_COMPARED_CHARS]).ratio()
