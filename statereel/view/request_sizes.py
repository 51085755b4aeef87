"""Works out the size of each request in a run, by kind of part."""

from typing import Any, TypedDict

from statereel.model.model_calls import FoundCall, model_calls_in
from statereel.model.run import Run
from statereel.model.sent_messages import Memo, MessageFacts, items_of
from statereel.model.token_estimates import cached_tokens, counted_tokens, scaled, tool_tokens
from statereel.model.values import Ref, Values

_MOST_ESTIMATE_ERROR = 1.5


class RequestSize(TypedDict):
    """The tokens of one request. `system`, `tools`, `messages` and `unknown` add up to `tokens`."""

    at: int
    call: int
    node: str
    tokens: int
    counted: bool
    """Whether `tokens` is the provider's count. The shares are always estimates."""
    system: int
    tools: int
    messages: int
    unknown: int
    """For saved messages, what the provider counted beyond them: a system prompt or tools that were not saved."""
    cached: int | None


def tools_in(table: Values, ref: Ref | None) -> list[Any]:
    tools = table.view(ref) if ref else []
    return tools if isinstance(tools, list) else [tools]


class RequestSizer:
    """Measures requests. For one that extends its node's previous request, only the new messages are read."""

    def __init__(self, facts: MessageFacts) -> None:
        self._facts, self._table = facts, facts.table
        self._tools = Memo[Ref | None, int](lambda ref: sum(map(tool_tokens, tools_in(facts.table, ref))))
        self._latest: dict[tuple[str | None, str], tuple[Ref, int, int]] = {}

    def size(self, found: FoundCall) -> RequestSize:
        call, unknown = found.call, 0
        system, messages = self._message_estimates(found)
        estimates = [system, self._tools[call.tools], messages]
        counted = counted_tokens(call) if any(estimates) else None
        if counted and found.task is None and counted > sum(estimates) * _MOST_ESTIMATE_ERROR:
            unknown = counted - sum(estimates)
        total = counted or sum(estimates)
        system, tools, messages = scaled(estimates, total - unknown)
        return RequestSize(
            at=found.at,
            call=found.number,
            node=found.label,
            tokens=total,
            counted=bool(counted),
            system=system,
            tools=tools,
            messages=messages,
            unknown=unknown,
            cached=cached_tokens(self._table, call),
        )

    def _message_estimates(self, found: FoundCall) -> tuple[int, int]:
        """Returns the estimates for the system prompt and for the other messages."""
        facts, ref, key = self._facts, found.call.messages, (found.snapshot.task, found.label)
        earlier, system, whole = self._latest.get(key, (None, 0, 0))
        new = self._table.appended(earlier, ref) if earlier and self._table.kind(ref) == "list" else None
        if new is None:
            new, system, whole = items_of(self._table, ref), 0, 0
        prompt = None if system else next(filter(facts.is_system.__getitem__, new), None)
        system = facts.tokens[prompt] if prompt else system
        whole += sum(map(facts.tokens.__getitem__, new))
        if self._table.kind(ref) == "list":
            self._latest[key] = ref, system, whole
        return system, whole - system


def request_sizes(run: Run) -> list[RequestSize]:
    """Returns the size of each model call's request. Saved messages count once for each reply."""
    sizer, sizes, replies = RequestSizer(MessageFacts(run.table)), [], set[Ref | None]([None])
    for found in model_calls_in(run):
        if found.task or found.call.reply not in replies:
            sizes.append(sizer.size(found))
            replies.add(found.call.reply)
    return sizes
