"""Puts live values into a table, skipping the work for list items that have not changed."""

import operator
import re
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Send
from pydantic import BaseModel

from statereel.adapter.names import OVERWRITE
from statereel.adapter.optional import Overwrite, timeout_of
from statereel.codec.serial import find_flaw, reveals, serialize
from statereel.codec.view import MESSAGE_CLASSES, is_json, message_members, placeholder, view_of
from statereel.limits import VALUE_BYTES
from statereel.model.jsontext import dumps
from statereel.model.values import Node, Ref, Values

_SMALL_CHARS = 400
_SPLIT_DEPTH = 8  # deeper values are kept whole, which also ends a cycle
_REMEMBERED_SLOTS = 512
_ATOMS = (str, int, float, bool, bytes, type(None))
_EMPTY: dict[type, Any] = {dict: {}, list: []}  # shared, so that comparing a long history touches less memory
_UNSAFE_JSON = re.compile(r"\d{19}|\\ud[89a-f]")  # integers past 64 bits and lone surrogates


@dataclass
class _Memory:
    """The last list seen in a slot. `live` follows each item; `frozen` is how it was."""

    items: list[Any]
    live: list[Any]
    frozen: list[Any]
    refs: list[Ref]
    ref: Ref | None = None
    messages: bool = False
    type: str = ""


class _InOrder(dict[Any, Any]):
    """Equal to a dict only if the keys come in the same order."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and dict.__eq__(self, other) and list(self) == list(other)

    __hash__ = None


def _live(item: Any) -> Any:
    if not isinstance(item, BaseModel):
        return item
    # Validating an assignment gives the model a new __dict__, so the one seen now would not follow it.
    return _Fields(item) if item.model_config.get("validate_assignment") else (vars(item), item.model_extra)


class _Fields:
    def __init__(self, model: BaseModel) -> None:
        self.model = model

    def now(self) -> tuple[Any, Any]:
        return vars(self.model), self.model.model_extra

    def __eq__(self, other: object) -> bool:
        return self.now() == other

    __hash__ = None  # type: ignore[assignment]


def _frozen(value: Any, mapping: type = _InOrder, depth: int = 0) -> Any:
    if type(value) is _Fields:
        value = value.now()
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind in _EMPTY and not value:
        return _EMPTY[kind]
    if depth < _SPLIT_DEPTH and kind is dict:
        return mapping({key: _frozen(part, mapping, depth + 1) for key, part in list(value.items())})
    if depth < _SPLIT_DEPTH and kind in (list, tuple):
        return kind(_frozen(part, mapping, depth + 1) for part in value)
    return object()  # equal to nothing, so the item is encoded anew each time


def _same(live: Any, frozen: Any) -> bool:
    try:
        return bool(live == frozen)
    except Exception:
        return False


def _room_left(value: Any, room: int) -> int:
    """Negative as soon as the value proves large, or more than JSON."""
    kind = type(value)
    if kind is str:
        return room - len(value) - 2
    if kind not in (dict, list):
        return room - 4 if kind in _ATOMS else -1
    if len(value) > room:
        return -1
    for part in (*value, *value.values()) if kind is dict else value:
        room = _room_left(part, room - 4) if room > 0 else -1
        if room < 0:
            break
    return room


class Encoder:
    def __init__(self, table: Values) -> None:
        self.table = table
        self._lists: dict[str, _Memory] = {}
        self._state_slots: set[str] = set()
        self._texts: dict[str, tuple[str, Ref]] = {}

    def put(self, value: Any, slot: str = "", within: tuple[int, ...] = ()) -> Ref:
        """`slot` names the place that the value comes from; a list shares items with its predecessor there."""
        kind = type(value)
        if kind is str and len(value) > _SMALL_CHARS:
            return self._text(value, slot)
        if len(within) < _SPLIT_DEPTH and id(value) not in within:
            within = (*within, id(value))
            if kind in (list, tuple):
                return self._list(list(value), slot, within, "tuple" if kind is tuple else "")
            if kind is Send:
                timeout = {"timeout": timeout_of(value)} if timeout_of(value) else {}
                return self._dict({"node": value.node, "arg": value.arg, **timeout}, slot, within, "Send")
            if kind is Overwrite:
                return self._dict({OVERWRITE: value.value}, slot, within, "Overwrite")
            if kind is dict and _room_left(value, _SMALL_CHARS) < 0 and all(type(k) is str for k in value):
                return self._dict(dict(value), slot, within, "")
        return self.table.add_leaf(_leaf(value))

    def put_state(self, value: Any, slot: str) -> Ref:
        self._state_slots.add(slot)
        return self.put(value, slot)

    def put_input(self, value: Any, slot: str) -> Ref:
        """What a node is about to get. A list that the last snapshot has just read need not be read again."""
        last = self._lists.get(slot) if type(value) is list and slot in self._state_slots else None
        is_same = last and not last.type and len(last.items) == len(value) and all(map(operator.is_, last.items, value))
        return last.ref if last and last.ref and is_same else self.put(value, slot)

    def put_fields(self, refs: dict[str, Ref]) -> Ref:
        """A dict whose values are in the table already."""
        keys = self.table.add_list([self.table.add_json(key) for key in refs])
        return self.table.add_dict(keys, self.table.add_list(list(refs.values())))

    def _text(self, text: str, slot: str) -> Ref:
        last = self._texts.get(slot)
        if last is None or last[0] is not text:
            last = _keep(self._texts, slot, (text, self.table.add_leaf(_leaf(text))))
        return last[1]

    def _dict(self, parts: dict[str, Any], slot: str, within: tuple[int, ...], type: str) -> Ref:
        keys = self._list(list(parts), f"{slot}/keys", within, "")
        values = self._list(list(parts.values()), f"{slot}/values", within, "", list(parts))
        return self.table.add_dict(keys, values, type)

    def _list(
        self, items: list[Any], slot: str, within: tuple[int, ...], type: str, names: list[str] | None = None
    ) -> Ref:
        last = self._lists.get(slot) or _Memory([], [], [], [])
        kept = len(last.items)
        if kept <= len(items) and all(map(operator.is_, last.items, items)) and _same(last.live, last.frozen):
            if kept == len(items) and last.ref and last.type == type:
                return last.ref
            now = _Memory(items, list(last.live), list(last.frozen), list(last.refs), None, last.messages)
            earlier: dict[int, int] = {}
        else:
            now, kept = _Memory(items, [], [], []), 0
            earlier = {id(item): i for i, item in enumerate(last.items)}
        for position, item in enumerate(items[kept:], kept):
            i = earlier.get(id(item))
            if i is not None and _same(last.live[i], last.frozen[i]):
                live, frozen, ref = last.live[i], last.frozen[i], last.refs[i]
            else:
                live = _live(item)
                # The order of keys in a message means nothing, and a plain dict is compared much faster.
                frozen = _frozen(live, dict if isinstance(item, BaseMessage) else _InOrder)
                ref = self.put(item, f"{slot}/{names[position] if names else ''}", within)
            now.live.append(live)
            now.frozen.append(frozen)
            now.refs.append(ref)
            now.messages = now.messages or isinstance(item, BaseMessage)
        now.ref = self.table.add_list(now.refs, last.ref, type or ("messages" if now.messages else ""))
        now.type = type
        _keep(self._lists, slot, now)
        return now.ref


def _keep(memory: dict[str, Any], slot: str, entry: Any) -> Any:
    memory.pop(slot, None)
    memory[slot] = entry
    if len(memory) > _REMEMBERED_SLOTS:
        del memory[next(iter(memory))]
    return entry


def _leaf(value: Any) -> Node:
    keys: set[str] = set()
    try:
        message = isinstance(value, BaseMessage)
        standard = type(value) in MESSAGE_CLASSES.values()
        exact = standard and is_json(message_members(value)) if message else is_json(value)
        text = None if isinstance(value, str | bytes) and len(value) > VALUE_BYTES else dumps(view_of(value, keys))
    except Exception:  # a value whose own code raises, or that another thread is changing
        message, exact, text = False, False, dumps(placeholder(value, keys=keys))
    if text is None or len(text) > VALUE_BYTES:
        kind = type(value).__name__
        return Node(
            "object",
            dumps(placeholder(value, f"<over {VALUE_BYTES // 10**6} MB, and not recorded>")),
            f"{kind} over the size limit",
        )
    if exact:
        flawed = _UNSAFE_JSON.search(text) and serialize(value) is None
        return Node("message" if message else "json", text, flaw=find_flaw(value) if flawed else None)
    blob = serialize(value)
    flaw = find_flaw(value) if blob is None else None
    if blob and reveals(blob, keys):
        blob = None
    return Node("message" if message else "object", text, type(value).__name__, blob, flaw)
