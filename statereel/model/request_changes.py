"""A change to model requests, and how it is applied. Sending a request again and rerunning a graph both use it.

The records here are stored, so their field names must not change.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from statereel.errors import Refused, unknown
from statereel.model.json_text import brief
from statereel.model.message_edits import updated_call_copies, with_text
from statereel.model.messages import Message, calls_of
from statereel.model.request_parts import (
    SYSTEM,
    TOOL_PREFIX,
    RequestData,
    TextChange,
    message_names,
    tool_name,
    with_message_texts,
    with_tool_texts,
)

_NO_ADDRESS, _NO_PROVIDER = "http://localhost/v1", "never-called:"


@dataclass
class Endpoint:
    """A model to use in place of the graph's own. The API key is never stored."""

    base_url: str
    """The address of an OpenAI-compatible API. If it is empty, `model` is a name for `init_chat_model`."""
    model: str
    temperature: float | None = None
    max_tokens: int | None = None

    @property
    def is_provider(self) -> bool:
        """Whether `model` is a name for `init_chat_model`."""
        return self.base_url in ("", _NO_PROVIDER)

    @property
    def is_uncalled(self) -> bool:
        return self.base_url in (_NO_ADDRESS, _NO_PROVIDER)

    def uncalled(self) -> "Endpoint":
        """Returns the same model with nowhere to send to, for a replay in which its answers are recorded."""
        return replace(self, base_url=_NO_PROVIDER if self.is_provider else _NO_ADDRESS)


STAND_IN_ENDPOINT = Endpoint(_NO_ADDRESS, "never-called")
"""The endpoint for building a graph whose model will not be called."""


@dataclass
class Rewrite:
    """Replaces the text `old` with `new`."""

    old: str
    new: str
    part: str = ""
    """The name of the only part to change. If it is empty, the text is replaced wherever it stands."""
    text: int | None = None
    """The position of the only text to change, among those of that part."""


@dataclass
class Scope:
    """Says which model calls get a change: those of one node, or only one of them."""

    node: str
    path: list[str] = field(default_factory=list)
    """The nodes that lead to the node's subgraph."""
    call: int | None = None
    """For only one call: how many model calls its task had made before it, not counting those that failed."""
    # The remaining fields tell that call apart from those that run in parallel with it.
    sends: list[int | None] = field(default_factory=list)
    """The position of each Send that leads to its task."""
    branch: list[int] = field(default_factory=list)
    """Its position in each `batch`, `gather` or thread pool, from the outermost graph inwards."""
    task_number: int | None = None
    visit: int = field(default=0, compare=False)
    """How many runs of the node to pass over first."""

    def covers(self, call: "Scope") -> bool:
        """Returns whether the one call that `call` describes is among these calls."""
        return self == call if self.call is not None else (self.node, self.path) == (call.node, call.path)

    def whole_node(self) -> "Scope":
        return Scope(self.node, self.path)


@dataclass
class RequestChange:
    """What to change in a model request before it is sent."""

    system: str | None = None
    """A new system prompt. An empty one removes it."""
    rewrites: list[Rewrite] = field(default_factory=list)
    drop_messages: list[str] = field(default_factory=list)
    """The ids of messages to leave out, or their names in `request_parts.py`."""
    drop_tools: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    """New values for the model's parameters. None removes one."""
    endpoint: Endpoint | None = None
    """Another model to send the request to."""
    scope: Scope | None = None
    """None stands for every model call."""

    @property
    def changes_request(self) -> bool:
        """Whether it changes anything but the model."""
        return bool(self.system is not None or self.rewrites or self.drop_messages or self.drop_tools or self.params)

    @property
    def is_for_one_call(self) -> bool:
        return self.scope is not None and self.scope.call is not None

    def covers(self, call: Scope) -> bool:
        return self.scope is None or self.scope.covers(call)

    def __bool__(self) -> bool:
        return self.changes_request or self.endpoint is not None


# Applying a change

POSITION = "position in the request"
"""The key under which a changed message holds its position in the original request. A new message has none."""


def changed_request(request: RequestData, changes: Iterable[RequestChange]) -> RequestData:
    """Returns the request with the changes made, one after the other. What does not match is passed over.

    A message that is unchanged stays the same object. For a changed one, see POSITION.
    """
    positions = {id(message): position for position, message in enumerate(request.messages)}

    def placed(old: Message, new: Message) -> Message:
        return new if new is old or id(old) not in positions else new | {POSITION: positions[id(old)]}

    for change in changes:
        named = dict(zip(message_names(request.messages), request.messages, strict=True))
        edited = _with_system(_without_messages(named, change.drop_messages), change.system)
        tools = [tool for tool in request.tools if tool_name(tool) not in change.drop_tools]
        parameters = request.parameters | change.params
        for rewrite in change.rewrites:
            for name in [rewrite.part] if rewrite.part else edited:
                if name in edited:
                    edited[name] = with_message_texts(edited[name], _replacer(rewrite))
            tools = [_rewritten_tool(tool, rewrite) for tool in tools]
            parameters |= _rewritten_parameters(parameters, rewrite)
        messages = [placed(named[name], new) if name in named else new for name, new in edited.items()]
        request = RequestData(messages, tools, parameters)
    return request


def _replacer(rewrite: Rewrite) -> TextChange:
    """Returns the function to pass each text of one part through, in order."""
    position = -1

    def replaced(text: str) -> str:
        nonlocal position
        position += 1
        if rewrite.text not in (None, position):
            return text
        return text.replace(rewrite.old, rewrite.new) if rewrite.old else text or rewrite.new

    return replaced


def _rewritten_tool(tool: Any, rewrite: Rewrite) -> Any:
    if rewrite.part not in ("", TOOL_PREFIX + tool_name(tool)):
        return tool
    changed = with_tool_texts(tool, _replacer(rewrite))
    return tool if changed == tool else changed


def _rewritten_parameters(parameters: dict[str, Any], rewrite: Rewrite) -> dict[str, str]:
    """Rewrites the parameters that hold prose, such as OpenAI's `instructions`. A single word is a setting."""
    prose = {name: value for name, value in parameters.items() if isinstance(value, str) and len(value.split()) > 1}
    return {} if rewrite.part else {name: _replacer(rewrite)(value) for name, value in prose.items()}


def _with_system(named: dict[str, Message], text: str | None) -> dict[str, Message]:
    if text is None:
        return named
    if not text:
        return {name: message for name, message in named.items() if name != SYSTEM}
    if SYSTEM not in named:
        return {SYSTEM: {"type": "system", "id": None, "content": text}} | named
    content = with_text(named[SYSTEM]["content"], text)
    return named if content == named[SYSTEM]["content"] else named | {SYSTEM: named[SYSTEM] | {"content": content}}


def _without_messages(named: dict[str, Message], names: list[str]) -> dict[str, Message]:
    """Leaves messages out. A tool call and its result go together, since a provider rejects either one alone."""
    dropped = {name for name, message in named.items() if name in names or message.get("id") in names}
    if not dropped:
        return dict(named)
    # Call ids may repeat from turn to turn, so a result belongs to the nearest call before it.
    callers: dict[Any, str] = {}
    unanswered: dict[str, set[Any]] = {}
    for name, message in named.items():
        callers |= {call.get("id"): name for call in calls_of(message)}
        caller = callers.get(message.get("tool_call_id")) if message.get("type") == "tool" else None
        if caller in dropped:
            dropped.add(name)
        elif caller and name in dropped:
            unanswered.setdefault(caller, set()).add(message["tool_call_id"])
    kept = {name: message for name, message in named.items() if name not in dropped}
    for name, ids in unanswered.items():
        old = kept[name]
        new = old | {key: [call for call in old.get(key) or [] if call.get("id") not in ids] for key in _CALL_LISTS}
        kept[name] = new | updated_call_copies(old, new)
        if not calls_of(new) and not _has_text(kept[name]):
            del kept[name]
    return kept


_CALL_LISTS = ("tool_calls", "invalid_tool_calls")


def _has_text(message: Message) -> bool:
    return any(text.strip() for text in RequestData([message]).texts().popitem()[1])


# Checking a change


def check_matches(change: RequestChange, requests: list[RequestData]) -> None:
    """Refuses a change that has a part which would change none of these requests."""
    which = "the request" if len(requests) == 1 else "any request"
    for name in change.drop_tools:
        if name not in (tools := _all_of(map(tool_name, request.tools) for request in requests)):
            raise unknown(f"tool in {which} named", name, tools)
    for name in change.drop_messages:
        names = _all_of(message_names(request.messages) for request in requests)
        if name not in names and not any(item.get("id") == name for other in requests for item in other.messages):
            raise unknown(f"message in {which} with the id", name, names)
    parameters = _all_of(request.parameters for request in requests)
    for name, value in change.params.items():
        if value is None and name not in parameters:
            raise unknown(f"parameter in {which} named", name, parameters)
    if change.system == "" and not any(SYSTEM in message_names(request.messages) for request in requests):
        raise Refused(f"There is no system prompt in {which}, so there is none to remove.")
    requests = [changed_request(request, [replace(change, rewrites=[])]) for request in requests]
    for rewrite in change.rewrites:
        if not rewrite.old and not rewrite.part:
            raise Refused("The text to replace is empty. Give a few words that stand in the request.")
        if rewrite.old == rewrite.new:
            raise Refused(f"The new text is the same as the old: {brief(rewrite.old)}. Give a different one.")
        changed = [changed_request(request, [RequestChange(rewrites=[rewrite])]) for request in requests]
        if changed == requests:
            raise Refused(
                f"{brief(rewrite.old)} is not in {which}, so there is nothing to replace. "
                "Copy the text exactly, with its capitals and line breaks."
            )
        requests = changed


def _all_of(groups: Iterable[Iterable[str]]) -> dict[str, None]:
    return dict.fromkeys(name for names in groups for name in names)


# Making a change from an edited text


def rewrites_between(old: str, new: str, part: str, text: int) -> list[Rewrite]:
    """Returns rewrites that turn one text of a part into `new`, and hold only the lines that differ.

    They also fit a later request whose other lines have changed, as when its system prompt has the time.
    """
    rewrite = partial(Rewrite, part=part, text=text)
    if old == new:
        return []
    rewrites = [rewrite(before, after) for before, after in _differing_lines(old, new)]
    result = old
    for item in rewrites:
        result = result.replace(item.old, item.new)
    return rewrites if old and result == new else [rewrite(old, new)]


def _differing_lines(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yields each group of lines that differs, with enough lines around it to stand only once in `old`."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            around = 0
            while True:
                above, below = "".join(before[max(start - around, 0) : start]), "".join(before[end : end + around])
                found = above + "".join(before[start:end]) + below
                if found == old or (found.strip() and old.count(found) == 1):
                    break
                around = 2 * around or 1
            yield found, above + "".join(after[new_start:new_end]) + below


def narrowed(change: RequestChange, request: RequestData) -> RequestChange:
    """Returns the same change to this request, with a new system prompt given as the lines that differ."""
    texts = request.texts().get(SYSTEM, [])
    if not change.system or len(texts) != 1 or SYSTEM in change.drop_messages:
        return change
    lines = rewrites_between(texts[0], change.system, SYSTEM, 0)
    return replace(change, system=None, rewrites=[*lines, *change.rewrites])
