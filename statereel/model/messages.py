"""Reads chat messages as JSON data, and pairs their tool calls with the results."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from statereel.model.values import Ref, Values

Message = dict[str, Any]
"""A LangChain message's JSON view, with keys such as "type", "id" and "content"."""
_CALL_BLOCKS = ("tool_use", "computer_call", "custom_tool_call", "local_shell_call", "apply_patch_call")
_BLOCK_IDS = ("id", "call_id", "index", "signature")


def messages_in(table: Values, ref: Ref | None) -> list[Message]:
    """Returns the messages in a list, or a single message as a list. They are shared, so do not change them."""
    if ref is None:
        return []
    items = table.items(ref) if table.kind(ref) == "list" else [ref]
    return [table.parsed(item) for item in items if table.kind(item) == "message"]


def is_text_block(block: Any) -> bool:
    return isinstance(block, str) or (isinstance(block, dict) and block.get("type") == "text")


def text_of(content: Any) -> str:
    """Returns the text of a message's content, without other blocks such as images."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "\n".join(b if isinstance(b, str) else str(b.get("text", "")) for b in content if is_text_block(b))


def calls_of(message: Message) -> list[dict[str, Any]]:
    """Returns a message's tool calls, including those whose arguments could not be parsed."""
    return [*(message.get("tool_calls") or []), *(message.get("invalid_tool_calls") or [])]


def call_text(call: dict[str, Any]) -> str:
    """Returns a tool call as it would be written in Python, such as `add(a=1, b=2)`."""
    args = call.get("args")
    named = args.items() if isinstance(args, dict) else []
    written = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sorted(named))
    return f"{call.get('name')}({written if isinstance(args, dict) else args or ''})"


def reply_text(message: Message) -> str:
    """Returns a message's text, followed by a line for each of its tool calls."""
    return "\n".join(filter(None, [text_of(message.get("content")), *map(call_text, calls_of(message))]))


def fingerprint(message: Message) -> str:
    """Returns a key for finding similar messages: the type, content, name and tool calls, without ids.

    To decide whether two messages are the same, use equality.py.
    """
    calls = [[call.get("name"), call.get("args")] for call in calls_of(message)]
    content = message.get("content")
    if isinstance(content, list):
        content = [{k: v for k, v in b.items() if k not in _BLOCK_IDS} if isinstance(b, dict) else b for b in content]
    return json.dumps([message.get("type"), content, message.get("name"), calls], sort_keys=True)


def _blocks(message: Message, *kinds: str) -> list[dict[str, Any]]:
    blocks = message["content"] if isinstance(message.get("content"), list) else ()
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in kinds]


def _calls_in_any_form(message: Message) -> list[dict[str, Any]]:
    """Returns a message's tool calls, with those that are only in a provider's own form, such as `computer_call`."""
    calls, outputs = calls_of(message), (message.get("additional_kwargs") or {}).get("tool_outputs")
    if not (outputs or isinstance(message.get("content"), list)):
        return calls
    blocks = [*_blocks(message, *_CALL_BLOCKS), *_blocks({"content": outputs}, *_CALL_BLOCKS)]
    own = {block.get("call_id") or block.get("id"): block.get("name") or block["type"] for block in blocks}
    known = {call.get("id") for call in calls}
    return [*calls, *({"id": id, "name": name} for id, name in own.items() if id not in known)]


@dataclass(frozen=True)
class Fault:
    """A tool call and a result that do not pair up."""

    kind: Literal["unanswered", "orphan", "late", "twice"]
    call_id: str
    position: int
    """The position in the history of the message that is at fault."""
    message_id: str | None
    tool: str = ""
    is_malformed: bool = False
    """Whether the call's arguments could not be parsed."""

    def __str__(self) -> str:
        call = f"{self.call_id} ({self.tool})" if self.tool else self.call_id
        if self.is_malformed:
            return f"Tool call {call} has no result: its arguments are malformed JSON, so no tool ran."
        return {
            "unanswered": f"Tool call {call} has no result.",
            "orphan": f"The result for {call} has no earlier tool call.",
            "late": f"Another message sits between tool call {call} and its result.",
            "twice": f"Tool call {call} is answered twice.",
        }[self.kind]


@dataclass
class Pairing:
    """Pairs tool calls with results one message at a time, so that a growing history is read only once."""

    count: int = 0
    """How many messages have been read."""
    broken: list[Fault] = field(default_factory=list)
    """The faults that no later message can resolve."""
    waiting: dict[str, Fault] = field(default_factory=dict)
    """The calls that have no result so far, by call id."""
    answered: dict[str, str] = field(default_factory=dict)
    """The tool's name for each call that has its result, by call id."""
    turn: int = -1
    """The position of the last message that is not a tool result."""

    def add(self, message: Message) -> None:
        results = _blocks(message, "tool_result") if message.get("type") == "human" else []
        for block in results:
            self._result({"id": message.get("id"), "tool_call_id": block.get("tool_use_id")})
        if message.get("type") == "tool":
            self._result(message)
        elif not results or len(results) < len(message["content"]):
            self.turn = self.count
            for call in _calls_in_any_form(message):
                call_id = str(call.get("id"))
                if call_id in self.waiting:
                    self.broken.append(self.waiting[call_id])
                is_malformed = call in (message.get("invalid_tool_calls") or ())
                fault = Fault(
                    "unanswered", call_id, self.count, message.get("id"), call.get("name") or "", is_malformed
                )
                self.waiting[call_id] = fault
        self.count += 1

    def _result(self, message: Message) -> None:
        call_id, where = str(message.get("tool_call_id")), (self.count, message.get("id"))
        if call := self.waiting.pop(call_id, None):
            self.answered[call_id] = call.tool
            if call.position != self.turn:
                self.broken.append(Fault("late", call_id, *where, call.tool))
        elif call_id in self.answered:
            self.broken.append(Fault("twice", call_id, *where, self.answered[call_id]))
        else:
            self.broken.append(Fault("orphan", call_id, *where, message.get("name") or ""))

    def copy(self) -> "Pairing":
        return replace(self, broken=list(self.broken), waiting=dict(self.waiting), answered=dict(self.answered))

    def faults(self) -> list[Fault]:
        return [*self.broken, *self.waiting.values()]

    def is_newest(self, fault: Fault) -> bool:
        """Returns whether this is an unanswered call that only results follow, so that it may still be answered."""
        return fault.kind == "unanswered" and fault.position == self.turn


@dataclass
class ListFollower:
    """Computes something from a whole stored list, and reads only the new items when the list has merely grown.

    A subclass holds the result, implements `restart` and `read`, and is given each version of the list by `move_to`.
    """

    ref: Ref | None = None
    """The version of the list that has been read."""

    def restart(self) -> None:
        """Clears the result, because the list will be read again from its start."""
        raise NotImplementedError

    def read(self, table: Values, items: list[Ref]) -> None:
        """Adds these items, which come next in the list, to the result."""
        raise NotImplementedError

    def items_after_trim(self, table: Values, old: Ref, new: Ref) -> list[Ref] | None:
        """Lets a subclass avoid a restart when `new` does not start with `old`, by returning the items left to read."""
        return None

    def move_to(self, table: Values, ref: Ref) -> None:
        """Brings the result up to date with this version of the list."""
        if ref == self.ref:
            return
        unread = table.appended(self.ref, ref) if self.ref else None
        if unread is None and self.ref:
            unread = self.items_after_trim(table, self.ref, ref)
        if unread is None:
            self.restart()
            unread = table.items(ref)
        self.read(table, unread)
        self.ref = ref
