"""Finds the messages in a node's state, and pairs them with those that the node sent to a model."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from statereel.model.deltas import common_length
from statereel.model.json_text import dumps
from statereel.model.messages import Message, calls_of, is_text_block, text_of
from statereel.model.records import Snapshot, Task
from statereel.model.request_parts import is_system, own_name
from statereel.model.token_estimates import message_tokens
from statereel.model.values import Ref, Values

K = TypeVar("K")
V = TypeVar("V")
Mark = Literal["added", "shortened", "changed", "left out"]
"""What happened to a message on its way from the state to the model."""

_TYPES = {"user": "human", "human": "human", "assistant": "ai", "ai": "ai", "system": "system", "tool": "tool"}
_NOT_CONTENT = ("id", "call_id", "index", "signature", "cache_control")
_EDGE = 24
_MOST_OF_A_CUT_TEXT = 0.8
_DEEPEST = 2
_MOST_FIELDS = 50


class Memo(dict[K, V]):
    """A dict that computes what it lacks. Mapping `__getitem__` over a long list is faster than a cached function."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        value = self[key] = self._compute(key)
        return value


def as_message(table: Values, ref: Ref) -> Message | None:
    """Returns a message, or the one that a dict with a role or a (role, text) pair stands for. Otherwise None."""
    kind = table.kind(ref)
    if kind == "message":
        return table.parsed(ref)
    if table.is_scalar(ref) if table.is_leaf(ref) else kind == "list" and table.length(ref) != 2:
        return None
    if kind == "dict" and "role" not in table.entries(ref):
        return None
    match table.view(ref):
        case [str(role), str(content)] if role in _TYPES:
            return {"type": _TYPES[role], "content": content}
        case {"role": str(role), "content": content, **rest} if role in _TYPES:
            return {name: rest.get(name) for name in ("id", "tool_call_id")} | {
                "type": _TYPES[role],
                "content": content,
            }
    return None


def histories_in(table: Values, name: str, ref: Ref, depth: int = 0) -> dict[str, Ref]:
    """Returns the lists of messages and the single messages in a field's value, each under its dotted name."""
    kind = table.kind(ref)
    if kind == "list":
        is_chat = table.is_messages(ref) or ((last := table.last(ref)) and as_message(table, last))
        return {name: ref} if is_chat else {}
    if kind != "dict" or depth == _DEEPEST or table.length(table.parsed(ref)[0]) > _MOST_FIELDS:
        return {name: ref} if kind == "message" else {}
    found: dict[str, Ref] = {}
    for key, inner in table.entries(ref).items():
        found |= histories_in(table, f"{name}.{key}", inner, depth + 1)
    return found


def items_of(table: Values, ref: Ref) -> list[Ref]:
    """Returns the items of a list, or any other value as a list of one."""
    return table.items(ref) if table.kind(ref) == "list" else [ref]


def histories_of(table: Values, task: Task, before: Snapshot) -> dict[str, list[Ref]]:
    """Returns the messages that a task was given, by field. `before` is the snapshot at which its step began."""
    fields = before.state
    if task.input:
        fields = table.entries(task.input) if table.kind(task.input) == "dict" else {"input": task.input}
    found = (item for name, ref in fields.items() for item in histories_in(table, name, ref).items())
    return {name: items_of(table, ref) for name, ref in found}


class _Keys(NamedTuple):
    """The ways to recognize a message in another form, surest first. None never matches."""

    id: Hashable
    call_ids: Hashable
    content: Hashable
    opening: Hashable
    ending: Hashable


class Pairs(NamedTuple):
    """Which message each sent one came from."""

    origins: list[Ref | None]
    """For each sent message, the one that it is or was made from. None if it is new."""
    unsent: list[Ref]


class MessageFacts:
    """What is known of each message by its ref. Each fact is worked out once, however many requests hold it."""

    def __init__(self, table: Values) -> None:
        self.table = table
        self.names = Memo[Ref, str](lambda ref: own_name(self.message(ref)))
        self.tokens = Memo[Ref, int](lambda ref: message_tokens(self.message(ref)))
        self.is_system = Memo[Ref, bool](lambda ref: is_system(self.message(ref)))
        self._keys = Memo[Ref, _Keys](lambda ref: _keys_of(self.message(ref)))

    def message(self, ref: Ref) -> Message:
        return as_message(self.table, ref) or {"type": "value", "content": dumps(self.table.view(ref))}

    def reads_the_same(self, one: Ref, other: Ref) -> bool:
        """Returns whether a model reads two messages alike, whatever their ids and metadata."""
        return one == other or self._keys[one].content == self._keys[other].content

    def mark(self, sent: Ref, origin: Ref | None) -> Mark | None:
        """Says how a sent message differs from the one that it was made from."""
        if origin is None:
            return "added"
        if self.reads_the_same(sent, origin):
            return None
        return "shortened" if self.tokens[sent] < self.tokens[origin] else "changed"

    def pair_requests(self, later: list[Ref], earlier: list[Ref]) -> Pairs:
        """Pairs the messages of two requests. If the node passes messages on as they are, a new one is really new."""
        return self.pair(later, earlier, by_text=set(later).isdisjoint(earlier))

    def pair(self, sent: list[Ref], held: list[Ref], by_text: bool = True) -> Pairs:
        """Pairs the messages of a request with those that it was built from, by their ids and then by their texts."""
        in_held, in_sent = set(held), set(sent)
        origins: list[Ref | None] = list(sent)
        if len(in_held) == len(held) and len(in_sent) == len(sent):
            unpaired = [position for position, ref in enumerate(sent) if ref not in in_held]
            unsent = [ref for ref in held if ref not in in_sent]
        else:  # equal messages have to be counted
            unpaired, unsent = _pair_by(lambda ref: ref, sent, list(range(len(sent))), held, origins)
        for way in _Keys._fields if by_text else ("id", "call_ids"):
            if unpaired and unsent:
                key_of = partial(self._key, way)
                fits = self._is_remade if way in ("opening", "ending") else None
                unpaired, unsent = _pair_by(key_of, sent, unpaired, unsent, origins, fits)
        for position in unpaired:
            origins[position] = None
        return Pairs(origins, unsent)

    def _key(self, way: str, ref: Ref) -> Hashable:
        return getattr(self._keys[ref], way)

    def _is_remade(self, sent: Ref, held: Ref) -> bool:
        """Returns whether one text is the other, cut or with more around it, rather than one from the same template."""
        short, long = sorted((text_of(self.message(ref).get("content")) for ref in (sent, held)), key=len)
        shared = common_length(short, 0, long, 0) + common_length(short[::-1], 0, long[::-1], 0)
        return short in long or (2 * shared >= len(short) and len(short) < _MOST_OF_A_CUT_TEXT * len(long))


def _pair_by(
    key_of: Callable[[Ref], Hashable],
    sent: list[Ref],
    positions: list[int],
    held: list[Ref],
    origins: list[Ref | None],
    fits: Callable[[Ref, Ref], bool] | None = None,
) -> tuple[list[int], list[Ref]]:
    """Fills in `origins` where keys are equal, and returns the positions and the held messages that remain.

    It works from the end, because a trimmed history keeps its newest messages.
    """
    wanted: dict[Hashable, list[int]] = {}
    for position in positions:
        if (key := key_of(sent[position])) is not None:
            wanted.setdefault(key, []).append(position)
    if not wanted:
        return positions, held
    paired, remaining = set(), []
    for ref in reversed(held):
        if (waiting := wanted.get(key_of(ref))) and (fits is None or fits(sent[waiting[-1]], ref)):
            paired.add(waiting[-1])
            origins[waiting.pop()] = ref
        else:
            remaining.append(ref)
    return [position for position in positions if position not in paired], remaining[::-1]


def _keys_of(message: Message) -> _Keys:
    kind, content, calls = message.get("type"), message.get("content"), calls_of(message)
    text = text_of(content)
    blocks = [_bare(block) for block in content if not is_text_block(block)] if isinstance(content, list) else []
    asked = [[call.get("name"), call.get("args")] for call in calls]
    call_ids = message.get("tool_call_id") or "".join(str(call.get("id") or "") for call in calls)
    return _Keys(
        id=str(message["id"]) if message.get("id") else None,
        call_ids=f"{kind} {call_ids}" if call_ids else None,
        content=hash((kind, text, dumps([blocks, asked]) if blocks or asked else "")),
        opening=f"{kind} {text[:_EDGE]}" if len(text) >= _EDGE else None,
        ending=f"{kind} {text[-_EDGE:]}" if len(text) >= _EDGE else None,
    )


def _bare(block: Any) -> Any:
    return (
        {name: part for name, part in block.items() if name not in _NOT_CONTENT} if isinstance(block, dict) else block
    )
