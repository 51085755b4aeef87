"""Takes a model call's request apart, and compares it with the state that its node had."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, Literal

from statereel.model.message_writers import MessageWriters, Writer
from statereel.model.model_calls import FoundCall
from statereel.model.request_diff import PartDiff, request_diff
from statereel.model.request_parts import SYSTEM, TOOL_PREFIX, message_texts, numbered, tool_name, tool_texts
from statereel.model.run import Run
from statereel.model.sent_messages import Mark, Memo, MessageFacts, histories_of, items_of
from statereel.model.token_estimates import tool_tokens
from statereel.model.values import Ref
from statereel.project.prompt_sources import ProjectFiles, PromptSource, find_sources
from statereel.view.previous_request import FirstDifference, PreviousRequests
from statereel.view.request_sizes import RequestSize, RequestSizer, tools_in

PartKind = Literal["system", "tool", "message"]
IMPLIED = (
    "This request was not recorded, so it is inferred from the saved messages. "
    "Its tools and parameters are unknown, and so is any system prompt or trimming that the code added."
)


@dataclass(eq=False)
class RequestPart:
    """The system prompt, a tool or a message. Requests share the parts that they have in common."""

    kind: PartKind
    name: str
    """As in model/request_parts.py."""
    ref: Ref
    """The message. For a tool, the list of tools, in which it is at `position`."""
    estimate: int
    """Its tokens, before they are scaled to the provider's count."""
    position: int = 0
    mark: Mark | None = None
    origin: Ref | None = None
    """If it was shortened or changed, the message as the state has it."""
    at: int | None = None
    node: str | None = None
    """With `at`, who wrote the message, if the state has it."""
    field: str = ""
    """For a message that was left out, the field that holds it."""
    is_edited: bool = False
    """Whether statereel changed or added it after the graph's code had built the request."""


@dataclass
class Request:
    """One request, taken apart."""

    found: FoundCall
    size: RequestSize
    parts: list[RequestPart]
    """A leading system prompt, then the tools, then the messages."""
    left_out: list[RequestPart]
    difference: FirstDifference | None
    changes: list[PartDiff]
    """What statereel changed before the request was sent."""


class RequestReader:
    """Reads the requests of one run. Keep it to read several, and make a new one when the run has changed."""

    def __init__(self, run: Run) -> None:
        self.run, self.facts = run, MessageFacts(run.table)
        self._sizer, self._writers = RequestSizer(self.facts), MessageWriters(run)
        self._previous = PreviousRequests(run, self.facts)
        self._tools = Memo[Ref | None, list[Any]](lambda ref: tools_in(run.table, ref))
        self._tool_parts = Memo[Ref, list[RequestPart]](self._parts_of_tools)
        self._sent_parts = Memo[tuple[str, Ref, Ref | None, Writer | None], RequestPart](self._sent_part)
        self._unsent_parts = Memo[tuple[str, Ref, Writer | None], RequestPart](self._unsent_part)
        self._edited_parts = Memo[tuple[str, Ref, RequestPart | None], RequestPart](self._edited_part)

    def read(self, found: FoundCall) -> Request:
        call, table = found.call, self.run.table
        built = items_of(table, (call.original or call).messages)
        start = self._start(found)
        histories = histories_of(table, found.task, self.run.snapshots[start]) if found.task else {"": built}
        origins, unsent = self.facts.pair(built, _distinct(histories))
        names = self._names(built)
        keys = zip(names, built, origins, self._writers.of(origins, start), strict=True)
        messages = list(map(self._sent_parts.__getitem__, keys))
        if call.original:
            sent, as_built = items_of(table, call.messages), dict(zip(built, messages, strict=True))
            names, earlier = self._names(sent), self.facts.pair(sent, built).origins
            prompt = next((part for part in messages if part.kind == "system"), None)
            messages = [
                self._edited_parts[name, ref, prompt if name == SYSTEM else as_built.get(origin or "")]
                for name, ref, origin in zip(names, sent, earlier, strict=True)
            ]
        lead = int(names[:1] == [SYSTEM])
        return Request(
            found,
            self._sizer.size(found),
            parts=[*messages[:lead], *(self._tool_parts[call.tools] if call.tools else ()), *messages[lead:]],
            left_out=self._left_out(histories, origins, unsent, start) if unsent else [],
            difference=self._previous.first_difference(found, names),
            changes=request_diff(table, call.original, call) if call.original else [],
        )

    def content(self, part: RequestPart) -> Any:
        """Returns the message, or the tool's definition. It is shared, so do not change it."""
        return self._tools[part.ref][part.position] if part.kind == "tool" else self.facts.message(part.ref)

    def texts(self, part: RequestPart) -> list[str]:
        return (tool_texts if part.kind == "tool" else message_texts)(self.content(part))

    def sources(
        self, parts: Iterable[RequestPart], project: ProjectFiles | None
    ) -> dict[RequestPart, list[PromptSource]]:
        """Finds the lines of the project that these parts come from. What a person or a model said is not looked up."""
        if project is None:
            return {}
        texts = {part: self.texts(part) for part in sorted(filter(self._is_prompt, parts), key=_is_message)}
        return {
            part: found for part, found in zip(texts, find_sources(project, list(texts.values())), strict=True) if found
        }

    def _is_prompt(self, part: RequestPart) -> bool:
        if part.kind != "message":
            return True
        is_by_code = bool(part.mark or part.node) and part.mark != "left out"
        return self.facts.is_system[part.ref] or (is_by_code and self.content(part).get("type") == "human")

    def _start(self, found: FoundCall) -> int:
        """Returns the index of the snapshot whose state the call's node had."""
        if found.is_unfinished or found.task is None:
            return found.at
        outline = self.run.outline
        return next((at for at in range(found.at - 1, -1, -1) if outline[at].task == found.snapshot.task), found.at)

    def _names(self, messages: list[Ref]) -> list[str]:
        """Returns what `message_names` does, from the cached facts."""
        names = list(map(self.facts.names.__getitem__, messages))
        if prompt := next(filter(self.facts.is_system.__getitem__, messages), None):
            names[messages.index(prompt)] = SYSTEM
        return names if len(set(names)) == len(names) else numbered(names)

    def _left_out(
        self, histories: dict[str, list[Ref]], origins: list[Ref | None], unsent: list[Ref], start: int
    ) -> list[RequestPart]:
        fields: Iterable[str] = repeat(next(iter(histories)))
        if len(histories) > 1:  # another field may have another version of a message that was sent
            sent_names = {self.facts.names[ref] for ref in origins if ref}
            unsent = [ref for ref in unsent if self.facts.names[ref] not in sent_names]
            field_of = {ref: name for name, history in reversed(histories.items()) for ref in history}
            fields = map(field_of.__getitem__, unsent)
        # Of equal messages, the newest are the ones that count as sent.
        writers = self._writers.of([*unsent, *origins], start)
        return list(map(self._unsent_parts.__getitem__, zip(fields, unsent, writers, strict=False)))

    def _parts_of_tools(self, ref: Ref) -> list[RequestPart]:
        return [
            RequestPart("tool", TOOL_PREFIX + tool_name(tool), ref, tool_tokens(tool), position)
            for position, tool in enumerate(self._tools[ref])
        ]

    def _sent_part(self, key: tuple[str, Ref, Ref | None, Writer | None]) -> RequestPart:
        name, ref, origin, writer = key
        part = RequestPart("system" if name == SYSTEM else "message", name, ref, self.facts.tokens[ref])
        if origin or name != SYSTEM:  # a system prompt is seldom in the state, so that is no news
            part.mark = self.facts.mark(ref, origin)
        part.origin = origin if part.mark else None
        part.at, part.node = writer or (None, None)
        return part

    def _unsent_part(self, key: tuple[str, Ref, Writer | None]) -> RequestPart:
        field, ref, writer = key
        part = RequestPart("message", self.facts.names[ref], ref, self.facts.tokens[ref], mark="left out", field=field)
        part.at, part.node = writer or (None, None)
        return part

    def _edited_part(self, key: tuple[str, Ref, RequestPart | None]) -> RequestPart:
        """Returns a message as it was sent, with the marks of the one that the graph's code had built."""
        name, ref, built = key
        part = built or RequestPart("system" if name == SYSTEM else "message", name, ref, 0)
        is_edited = built is None or not self.facts.reads_the_same(ref, built.ref)
        return replace(part, name=name, ref=ref, estimate=self.facts.tokens[ref], is_edited=is_edited)


def _is_message(part: RequestPart) -> bool:
    return part.kind == "message"


def _distinct(histories: dict[str, list[Ref]]) -> list[Ref]:
    """Joins the fields' messages. One that is in several fields counts once."""
    first, *others = histories.values() or [[]]
    if not others:
        return first
    seen = set(first)
    return [*first, *(ref for ref in dict.fromkeys(chain(*others)) if ref not in seen)]
