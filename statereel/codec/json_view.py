"""Builds the view of a value: JSON for display, with a marked placeholder for whatever JSON cannot hold."""

import dataclasses
import dis
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from pydantic import BaseModel

from statereel.base.limits import NESTING, TANGLE_LINKS
from statereel.base.user_code import is_users_function
from statereel.codec.api_keys import (
    SEQUENCES,
    held_by,
    is_client,
    is_data,
    is_secret,
    keys_in,
    keys_in_addresses,
    without_keys,
)
from statereel.codec.foreign import Foreign

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_MOST_PARTS, _DEEPEST = 3_000, 4
_FORMATTING_BUILTINS = {"type", "len", "repr", "str", "vars"}
_FORMATTING_ATTRIBUTES = {"__class__", "__name__", "__qualname__", "__dict__", "join", "format", "items"}

TOO_TANGLED = "<objects that point at each other too often to record>"
_REPR_CHARS = 10_000
_MAX_INT_BITS = 10_000  # Python refuses to print integers much longer than this
_REPEATS_FOR_A_PART, _FREE_REPEATS = 4, 10_000  # up to this many repeated parts do not make a tangle

MESSAGE_CLASSES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "ai": AIMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
    "function": FunctionMessage,
    "chat": ChatMessage,
    "remove": RemoveMessage,
}
_ALWAYS_SHOWN = ("id", "content", "name", "additional_kwargs", "tool_calls")


def placeholder(value: Any, text: str | None = None, keys: set[str] | None = None) -> dict[str, str]:
    """Returns the view of a value that JSON cannot hold.

    It shows `text`, or else the value's repr without the API keys in it. Those keys are added to `keys`.
    """
    try:
        if text is None:
            text, held = _safe_repr(value), keys_in(value)
            if not is_data(value):
                held |= keys_in_addresses(text[: 2 * _REPR_CHARS])
            if keys is not None:
                keys |= held
            text = without_keys(text, held)
    except Exception as error:
        text = f"<repr failed: {type(error).__name__}>"
    if len(text) > _REPR_CHARS:
        text = text[:_REPR_CHARS] + "…"
    return {"$type": type(value).__name__, "repr": text}


def members(value: Any) -> dict[str, Any] | None:
    """Returns the fields of a mapping, a Pydantic model or a dataclass, or None for any other value."""
    if type(value) is dict:  # most states are, and isinstance with BaseModel is slow
        return dict(value) if set(map(type, value)) <= {str} else None
    if isinstance(value, BaseModel):
        fields, declared = vars(value), type(value).__pydantic_fields__
        if len(fields) > len(declared):  # a cached_property keeps its result there too
            fields = {name: part for name, part in fields.items() if name in declared}
        return {**fields, **(value.__pydantic_extra__ or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {item.name: getattr(value, item.name, None) for item in dataclasses.fields(value)}
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return dict(value)
    return None


def message_members(message: BaseMessage) -> dict[str, Any]:
    """Returns the fields of a message that its view shows, which leaves out most empty ones."""
    kind = next((name for name, cls in MESSAGE_CLASSES.items() if isinstance(message, cls)), message.type)
    parts = {
        key: part
        for key, part in (members(message) or {}).items()
        if key in _ALWAYS_SHOWN or not (part is None or (type(part) in (list, dict) and not part and key != "artifact"))
    }
    return {"type": kind, "id": message.id, **parts} | {"type": kind}


def view_of(value: Any) -> Any:
    """Returns the value as JSON data, for display."""
    return build_view(value).view


@dataclasses.dataclass
class ValueView:
    """A value's view, and what was found while building it."""

    view: Any
    keys: set[str]
    """The API keys that were left out of the view, so that the caller can keep them out of the blob too."""
    is_tangle: bool = False
    """Whether its objects refer to each other so often that serializing it might never end."""


def build_view(value: Any) -> ValueView:
    """Builds a value's view. In a tangle each object is shown once; if even that is too much, it is a placeholder."""
    with suppress(_Tangle):
        viewer = _Viewer(once=False)
        return ValueView(viewer.view(value), viewer.keys | keys_in(viewer.too_deep or None))
    try:
        view = _Viewer(once=True).view(value)
    except _Tangle:
        view = placeholder(value, TOO_TANGLED)
    return ValueView(view, set(), is_tangle=True)


class _Tangle(Exception):
    """Raised when a value repeats its parts too often."""


class _Viewer:
    """Builds the view of one value. With `once`, a repeated part is shown only the first time."""

    def __init__(self, once: bool) -> None:
        self.keys: set[str] = set()
        self.too_deep: list[Any] = []
        self._once = once
        self._within: set[int] = set()
        self._seen: dict[int, Any] = {}  # keeps each part alive, so that its id is not reused
        self._repeats = 0
        self._has_cycle = False

    def view(self, value: Any) -> Any:
        if value is None or type(value) in (str, bool):
            return value
        if isinstance(value, Enum):
            return placeholder(value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int):
            bits = value.bit_length()
            return int(value) if bits <= _MAX_INT_BITS else placeholder(value, f"<an integer of {bits:,} bits>")
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else placeholder(value)
        if type(value) not in (dict, list) and is_secret(value):
            self.keys |= keys_in(value)
            return placeholder(value, "<a secret, not recorded>")
        key = id(value)  # once, since each call of id() goes through the audit hook
        if key in self._seen and (instead := self._count_repeat(value)):
            return placeholder(value, instead)
        if len(self._within) >= NESTING:
            self._count_repeat(value)
            self.too_deep.append(value)
            return placeholder(value, f"<nested more than {NESTING} deep>")
        self._within.add(key)
        view = self._with_parts(value, key)
        self._within.remove(key)
        return view

    def _count_repeat(self, value: Any) -> str | None:
        """Counts a repeated part. Returns the text to show in its place, or None to show it in full."""
        is_cycle = id(value) in self._within
        self._has_cycle = self._has_cycle or is_cycle
        self._repeats += 1
        if self._once:
            most = TANGLE_LINKS
        else:
            most = _REPEATS_FOR_A_PART * len(self._seen) + (0 if self._has_cycle else _FREE_REPEATS)
        if self._repeats > most:
            raise _Tangle
        if is_cycle:
            return "<the value that contains this one>"
        return "<shown above>" if self._once else None

    def _with_parts(self, value: Any, key: int) -> Any:
        if type(value) is list:  # first, because isinstance is slow for Pydantic's classes
            self._seen[key] = value
            return self._items(value)
        if isinstance(value, Foreign):
            name = f"{type(value).__module__}.{type(value).__name__}"
            return placeholder(value) | {"$type": name, "fields": self.view(value.data)}
        parts = message_members(value) if isinstance(value, BaseMessage) else members(value)
        if parts is None and not isinstance(value, list | tuple | deque | set | frozenset | dict):
            return placeholder(value, keys=self.keys)
        self._seen[key] = value
        if parts is not None:
            if type(value) is not dict and is_client(value) and (held := keys_in(value)):
                self.keys |= held
                return placeholder(value, _client_text(value, parts))
            return {name: self.view(part) for name, part in parts.items()}
        if isinstance(value, dict):  # JSON cannot hold its keys
            self._items(value.values())  # detects a tangle, whose repr would never end either
            return placeholder(value, f"<{len(value):,} entries>" if self._once else None, self.keys)
        items = self._items(value)
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items

    def _items(self, values: Iterable[Any]) -> list[Any]:
        items = list(values)
        return items if are_json_scalars(items) else [self.view(item) for item in items]


def _client_text(client: Any, settings: dict[str, Any]) -> str:
    model = settings.get("model_name") or settings.get("model")
    name = f"{type(client).__name__} for {model}" if isinstance(model, str) else type(client).__name__
    return f"<{name}, not recorded because it holds a key>"


def is_json(value: Any) -> bool:
    """Returns whether the view rebuilds the value exactly. For a tangle it returns False, at a bounded cost."""
    level, seen, repeats = [value], set(), 0
    for _ in range(NESTING - 1):
        parts: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is dict or kind is list:
                if not item:
                    continue
                repeats += (address := id(item)) in seen
                seen.add(address)
                if repeats > _FREE_REPEATS or (kind is dict and not all(type(key) is str for key in item)):
                    return False
                if kind is dict or not are_json_scalars(item):
                    parts += item.values() if kind is dict else item
            elif not _is_json_scalar(item):
                return False
        if not parts:
            return True
        level = parts
    return False


def _is_json_scalar(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() <= _MAX_INT_BITS)
    return math.isfinite(value) if kind is float else value is None or kind in (str, bool)


def are_json_scalars(items: list[Any]) -> bool:
    """Returns whether all items are JSON scalars. It is fast for the long lists of one type that real data has."""
    kinds = set(map(type, items))
    if kinds == {float}:
        return all(map(math.isfinite, items))
    if kinds == {int}:
        return max(map(int.bit_length, items)) <= _MAX_INT_BITS
    return kinds == {str} or all(map(_is_json_scalar, items))


# A repr that has no side effects


def _safe_repr(value: Any, depth: int = 0) -> str:
    """Returns the value's repr if that only formats its fields, and otherwise a text made from its public fields.

    A `__repr__` may load, count or cache something. Calling it would make the program behave differently when it is
    recorded.
    """
    if _has_harmless_repr(value):
        return repr(value)
    kind = type(value)
    if issubclass(kind, Enum):
        return Enum.__repr__(value)
    if depth >= _DEEPEST:
        return f"{kind.__name__}(…)"
    if issubclass(kind, dict):
        pairs = [f"{_safe_repr(key, depth + 1)}: {_safe_repr(part, depth + 1)}" for key, part in dict.items(value)]
        return "{" + ", ".join(pairs) + "}"
    if issubclass(kind, SEQUENCES):
        return "[" + ", ".join(_safe_repr(part, depth + 1) for part in value) + "]"
    fields = [f"{name}={_safe_repr(part, depth + 1)}" for name, part in held_by(value) if not name.startswith("_")]
    return f"{kind.__name__}({', '.join(fields)})"


def _has_harmless_repr(value: Any) -> bool:
    todo, seen = [value], {id(value)}
    for part in todo:  # the list grows on the way
        kind: type = type(part)
        if kind in _PLAIN or kind.__repr__ is object.__repr__ is kind.__str__:
            continue
        if has_computed_fields(kind):  # Pydantic's repr computes them
            return False
        held = held_by(part)
        # A container may format its parts through any of these three methods.
        methods = ("__repr__",) if part is value else ("__repr__", "__str__", "__format__")
        for method in filter(is_users_function, (getattr(kind, name) for name in methods)):
            fields = {name for name, item in held if not callable(item) and not issubclass(type(item), Iterator)}
            if (read := _attributes_read_by(method)) is None or not read <= fields | _FORMATTING_ATTRIBUTES:
                return False
        for _, item in held:
            if type(item) not in _PLAIN and id(item) not in seen and len(todo) < _MOST_PARTS:
                seen.add(id(item))
                todo.append(item)
    return True


@lru_cache(maxsize=512)
def _attributes_read_by(method: FunctionType) -> frozenset[str] | None:
    """Returns the attributes that a method reads, or None if it does more than read and format them."""
    if method.__closure__:
        return None
    codes, names = [method.__code__], set()
    for code in codes:  # the list grows on the way
        codes += [item for item in code.co_consts if isinstance(item, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                names.add(step.argval)
            elif step.opname.endswith(("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")) or (
                step.opcode in dis.hasname
                and not (step.opname == "LOAD_GLOBAL" and step.argval in _FORMATTING_BUILTINS)
            ):
                return None
    return frozenset(names)


def has_computed_fields(kind: type) -> bool:
    return issubclass(kind, BaseModel) and bool(kind.__pydantic_computed_fields__)
