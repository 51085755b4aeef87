"""Finds the request that came before another, and where the two first differ."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple, TypedDict

from statereel.model.deltas import common_length
from statereel.model.json_text import dumps
from statereel.model.messages import calls_of, text_of
from statereel.model.model_calls import FoundCall, model_calls_at
from statereel.model.recent_cache import RecentCache
from statereel.model.request_parts import SYSTEM, TOOL_PREFIX, tool_name
from statereel.model.run import Run
from statereel.model.sent_messages import Memo, MessageFacts, items_of
from statereel.model.values import Ref
from statereel.view.request_sizes import tools_in

_MOST_CANDIDATES = 16
_CONTEXT, _EXCERPT = 20, 60


class FirstDifference(TypedDict):
    """Where a request first differs from the one before it, in the order in which providers cache a prompt."""

    at: int
    call: int
    """With `at`, the address of the earlier request."""
    how: Literal["same", "extended", "changed", "added", "removed"]
    part: str | None
    """The name of the first part that differs. If it was removed, the name that it had."""
    summary: str
    before: str
    after: str
    """For a changed part, `before` and `after` are the text around the first character that differs."""


class _Ends(NamedTuple):
    first: Ref | None
    last: Ref | None


class PreviousRequests:
    """Compares each request with an earlier one of the same node."""

    def __init__(self, run: Run, facts: MessageFacts) -> None:
        self._run, self._facts = run, facts
        self._pending = run.pending()
        self._calls = RecentCache[int, list[FoundCall]](4 * _MOST_CANDIDATES)
        self._ends = Memo[Ref, _Ends](self._ends_of)
        self._places: dict[tuple[str | tuple[str, ...] | None, str], list[int]] = {}
        """The snapshots at which each node ran: under its namespace, and under its path for all calls of a subgraph."""
        for index, item in enumerate(run.outline):
            for node in {*item.nodes, *(task.node for task in self._pending.get(index, ()))}:
                self._places.setdefault((item.task, node), []).append(index)
                self._places.setdefault((item.path, node), []).append(index)

    def _ends_of(self, messages: Ref) -> _Ends:
        items = items_of(self._run.table, messages)
        return _Ends(items[0], items[-1]) if items else _Ends(None, None)

    def _calls_at(self, at: int) -> list[FoundCall]:
        return self._calls.keep(at, self._calls.get(at) or model_calls_at(self._run, at, self._pending))

    def _earlier(self, found: FoundCall, where: str | tuple[str, ...] | None) -> Iterator[FoundCall]:
        """Yields the node's earlier calls, newest first. Tasks that ran in parallel with it are not earlier."""
        assert found.task
        places = self._places.get((where, found.node), [])
        end = bisect_left(places, found.at)
        for at in [found.at, *reversed(places[max(0, end - _MOST_CANDIDATES) : end])]:
            for other in reversed(self._calls_at(at)[: found.number if at == found.at else None]):
                is_parallel = at == found.at and other.is_unfinished == found.is_unfinished and other.task != found.task
                is_same_node = other.task and (other.node, other.task.send) == (found.node, found.task.send)
                if is_same_node and not is_parallel and other.snapshot.graph == found.snapshot.graph:
                    yield other

    def before(self, found: FoundCall) -> FoundCall | None:
        """Returns the request that this one follows.

        A node may have several conversations, such as its agent's and one for summaries, so the most alike is chosen.
        """
        if found.task is None:
            return None
        call, ends = found.call, self._ends
        sent = set(items_of(self._run.table, call.messages))

        def likeness(other: FoundCall) -> tuple[bool, ...]:
            first, last = ends[other.call.messages]
            goes_on = other.call.reply in sent or last in sent
            return (
                goes_on,
                first == ends[call.messages].first,
                other.call.tools == call.tools,
                other.call.model == call.model,
            )

        for where in (found.snapshot.task, tuple(found.snapshot.path)):
            if candidates := list(islice(self._earlier(found, where), _MOST_CANDIDATES)):
                return max(candidates, key=likeness)
        return None

    def first_difference(self, found: FoundCall, names: list[str]) -> FirstDifference | None:
        """Compares the tools, then the system prompt, then the messages. `names` are those of the call's messages."""
        earlier = self.before(found)
        if earlier is None:
            return None
        result = FirstDifference(
            at=earlier.at, call=earlier.number, how="same", part=None, summary="Nothing differs.", before="", after=""
        )
        if earlier.call.model != found.call.model:
            _note(result, "changed", "model", "the model", earlier.call.model, found.call.model)
        elif not self._compare_tools(result, earlier.call.tools, found.call.tools):
            self._compare_messages(result, earlier.call.messages, found.call.messages, names)
        return result

    def _compare_tools(self, result: FirstDifference, before: Ref | None, after: Ref | None) -> bool:
        if before == after:
            return False
        old, new = (tools_in(self._run.table, ref) for ref in (before, after))
        same = common_length(old, 0, new, 0)
        was, now = ([tool_name(tool) for tool in tools[same:]] for tools in (old, new))
        if was and was[0] not in now:
            _note(result, "removed", TOOL_PREFIX + was[0], f"the tool {was[0]}")
        elif now and now[0] not in was:
            _note(result, "added", TOOL_PREFIX + now[0], f"the tool {now[0]}")
        elif now and now[0] == was[0]:
            _note(result, "changed", TOOL_PREFIX + now[0], f"the tool {now[0]}", dumps(old[same]), dumps(new[same]))
        elif now:
            _note(result, "changed", TOOL_PREFIX + now[0], "the order of the tools", ", ".join(was), ", ".join(now))
        return bool(was or now)

    def _compare_messages(self, result: FirstDifference, before: Ref, after: Ref, names: list[str]) -> None:
        facts = self._facts
        old, new = (items_of(facts.table, ref) for ref in (before, after))
        same = common_length(old, 0, new, 0)
        while same < min(len(old), len(new)) and facts.reads_the_same(old[same], new[same]):
            same += 1
        if same == len(old):
            if count := len(new) - same:
                added = "1 message was" if count == 1 else f"{count:,} messages were"
                result.update({"how": "extended", "part": names[same], "summary": f"Only {added} added at the end."})
            return
        had_prompt = same == 0 and facts.is_system[old[0]]
        has_prompt = names[same : same + 1] == [SYSTEM]
        title = f"message {same + 1 - (SYSTEM in names[:same]):,}"
        origins, gone = facts.pair_requests(new[same:], old[same:])
        if had_prompt and not has_prompt:
            _note(result, "removed", SYSTEM, "the system prompt")
        elif has_prompt and not facts.is_system[old[same]]:
            _note(result, "added", SYSTEM, "the system prompt")
        elif old[same] in gone and not has_prompt and (not origins or origins[0]):
            _note(result, "removed", facts.names[old[same]], f"what was {title}")
        elif old[same] in origins[1:] and origins[0] is None:
            _note(result, "added", names[same], title)
        else:
            texts = self._text(old[same]), self._text(new[same])
            _note(result, "changed", names[same], "the system prompt" if has_prompt else title, *texts)

    def _text(self, ref: Ref) -> str:
        message = self._facts.message(ref)
        calls = (f" {call.get('name')}({dumps(call.get('args'))})" for call in calls_of(message))
        return text_of(message.get("content")) + "".join(calls)


def _note(
    result: FirstDifference,
    how: Literal["changed", "added", "removed"],
    part: str,
    title: str,
    old: str = "",
    new: str = "",
) -> None:
    start = max(0, common_length(old, 0, new, 0) - _CONTEXT)
    summary = f"The first difference: {title} {'changed' if how == 'changed' else f'was {how}'}."
    result.update({"how": how, "part": part, "summary": summary})
    if old != new:
        result["before"], result["after"] = (
            "…" * (start > 0) + text[start : start + _EXCERPT] + "…" * (len(text) > start + _EXCERPT)
            for text in (old, new)
        )
