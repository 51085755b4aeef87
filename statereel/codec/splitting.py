"""Which values are kept part by part, so that a later version can share the parts that did not change."""

import dataclasses
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter, is_
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.types import Command, Send
from pydantic import BaseModel, RootModel

from statereel.base.limits import JSON_VALUES
from statereel.codec.api_keys import is_client, is_secret
from statereel.codec.json_view import members
from statereel.codec.mutation_check import STILL, Guard
from statereel.compat.names import OVERWRITE
from statereel.compat.versions import Overwrite, timeout_of
from statereel.model.values import Ref

# What the encoder remembers of a live value, so that it need not encode it again.


@dataclass(eq=False, slots=True, weakref_slot=True)
class Encoded:
    value: Any
    ref: Ref
    guard: Guard = STILL
    row: "Row | None" = None
    """Its items or its fields' values, if it was split."""
    keys: "Row | None" = None
    is_message: bool = False
    is_settled: bool = True
    """False where LangGraph itself may yet change it, as it does a message that has no id."""
    moment: int = 0
    """When its guard was last seen to hold."""
    visit: int = 0
    """The last call of `put` that came upon it."""
    repeats: int = 0
    """How often it holds a split part that it holds already."""

    def held_at(self, moment: int) -> None:
        self.moment = max(self.moment, moment)
        if self.row:
            self.row.moment = max(self.row.moment, moment)


@dataclass(eq=False, slots=True)
class Row:
    """A list of encoded items, column by column, so that long stretches are compared and copied in C."""

    items: list[Any]
    encoded: list[Encoded] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    then: list[Any] = field(default_factory=list)
    now: list[Any] = field(default_factory=list)
    ref: Ref = ""
    has_messages: bool = False
    is_settled: bool = True
    moment: int = 0

    def item_at(self, position: int) -> Encoded | None:
        if not 0 <= position < len(self.items):
            return None
        self.encoded[position].held_at(self.moment)  # the row's guard includes it
        return self.encoded[position]

    def add(self, item: Encoded) -> None:
        self.encoded.append(item)
        self.refs.append(item.ref)
        self.then.append(item.guard.then)
        self.now.append(item.guard.now)
        self.has_messages = self.has_messages or item.is_message
        self.is_settled = self.is_settled and item.is_settled

    def add_numbers(self, refs: list[Ref]) -> None:
        self.encoded += [_NUMBER] * len(refs)
        self.refs += refs
        self.then += [None] * len(refs)
        self.now += [None] * len(refs)

    def take(self, other: "Row", start: int, end: int) -> None:
        is_all = end - start == len(other.items)
        encoded = other.encoded if is_all else other.encoded[start:end]
        self.encoded += encoded
        self.refs += other.refs if is_all else other.refs[start:end]
        self.then += other.then if is_all else other.then[start:end]
        self.now += other.now if is_all else other.now[start:end]
        if other.has_messages and not self.has_messages:
            self.has_messages = any(map(attrgetter("is_message"), encoded))
        if self.is_settled and not other.is_settled:
            self.is_settled = all(map(attrgetter("is_settled"), encoded))


_NUMBER = Encoded(None, "=null")


def are_same_objects(one: list[Any], other: Collection[Any]) -> bool:
    return len(one) == len(other) and all(map(is_, one, other))


# Which values are kept part by part, so that a later version can share the parts that did not change.

SMALL = 4_000
"""Up to about so many characters or numbers, one node is cheaper than a node for each part."""
_SMALL_FIELD = 400

_DICTS = (dict, defaultdict, OrderedDict, Counter)
SCALARS = frozenset({int, float, bool, type(None)})


class Parts(NamedTuple):
    values: list[Any]
    keys: list[Any] | None = None
    """None for a list or a tuple."""
    type: str = ""
    module: str = ""


def parts_of(value: Any) -> Parts | None:
    """None for a value that cannot be put together again from its parts."""
    kind: type = type(value)
    if kind is list or kind is tuple:
        return Parts(list(value), type="tuple" if kind is tuple else "") if len(value) <= JSON_VALUES else None
    if kind in _DICTS:
        return _named(dict(value), "" if kind is dict else kind.__name__)
    if kind is Send:
        timeout = {"timeout": timeout_of(value)} if timeout_of(value) else {}
        return _named({"node": value.node, "arg": value.arg, **timeout}, "Send")
    if kind is Overwrite:
        return _named({OVERWRITE: value.value}, "Overwrite")
    if is_record_class(kind) and not is_client(value) and not is_secret(value):
        with suppress(Exception):  # a field's own code
            return _named(members(value) or {}, kind.__name__, kind.__module__)
    return None


def has_parts(parts: Parts, value: Any) -> bool:
    """Whether the value still holds these very objects, under the same keys."""
    if parts.keys is None:
        return are_same_objects(parts.values, value)
    if isinstance(value, dict):
        return parts.keys == list(value) and are_same_objects(parts.values, value.values())
    now = parts_of(value)
    return now is not None and parts.keys == now.keys and are_same_objects(parts.values, now.values)


def _named(parts: dict[Any, Any], type_name: str, module: str = "") -> Parts | None:
    if not set(map(type, parts)) <= {str}:
        return None
    return Parts(list(parts.values()), list(parts), type_name, module)


@lru_cache(maxsize=512)
def is_record_class(kind: type) -> bool:
    """A model or a dataclass that LangGraph stores as just its fields."""
    if issubclass(kind, BaseMessage | RootModel):
        return False
    if issubclass(kind, BaseModel):
        return kind.model_dump is BaseModel.model_dump and not _has_own_form(kind.__pydantic_core_schema__)
    return dataclasses.is_dataclass(kind) and not any(hasattr(kind, name) for name in ("model_dump", "dict", "_asdict"))


def _has_own_form(schema: Any) -> bool:
    """Whether a serializer or an exclusion of the author's is anywhere in a Pydantic core schema."""
    if isinstance(schema, list | tuple):
        return any(map(_has_own_form, schema))
    if not isinstance(schema, dict):
        return False
    how = schema.get("serialization")
    function = how.get("function") if isinstance(how, dict) else None
    if function and not str(getattr(function, "__module__", "")).startswith("pydantic."):
        return True
    return bool(schema.get("serialization_exclude")) or any(map(_has_own_form, schema.values()))


def is_small(value: Any) -> bool:
    """A plain container is small only if it holds JSON, so that messages and tuples in it stay what they are."""
    is_plain = type(value) in (dict, list, tuple, Send, Command, Overwrite)
    try:
        return _room_left(value, SMALL, only_json=is_plain) >= 0
    except Exception:  # its own code raises, so it cannot be split
        return True


def is_split_as_a_field(value: Any) -> bool:
    """A field's own list or dict is split though it is small: changes and findings speak of its items."""
    return type(value) is list or (type(value) is dict and _room_left(value, _SMALL_FIELD, only_json=True) < 0)


def _room_left(value: Any, room: int, only_json: bool) -> int:
    """Negative as soon as the value proves large. Each step takes room, so a cycle ends too."""
    kind = type(value)
    if kind is str or kind is bytes:
        return room - len(value) - 2
    if kind in SCALARS:
        return room - 1
    if kind is not dict and kind is not list:
        if only_json:
            return -1
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            value = members(value) or {}
        elif not isinstance(value, dict | tuple):
            return room - max(40, getattr(value, "nbytes", 0) if kind.__module__ == "numpy" else 0)
    if len(value) > room:
        return -1
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    if parts and type(parts[0]) in SCALARS and set(map(type, parts)) <= SCALARS:
        return room - len(parts)
    room -= 20
    for part in parts:
        room = _room_left(part, room - 1, only_json) if room > 0 else -1
        if room < 0:
            break
    return room
