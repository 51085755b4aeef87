"""The text of an object, made without running code of the person's that does more than format.

A `__repr__` may load, count or cache something. The program would then do, when it is recorded, what it does not do
otherwise.
"""

import dis
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from pydantic import BaseModel

from statereel.codec.keys import SEQUENCES, held_by
from statereel.own_code import is_users_function

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_MOST_PARTS, _DEEPEST = 3_000, 4
_FORMATTING_BUILTINS = {"type", "len", "repr", "str", "vars"}
_FORMATTING_ATTRIBUTES = {"__class__", "__name__", "__qualname__", "__dict__", "join", "format", "items"}


def text_of(value: Any, depth: int = 0) -> str:
    """Its repr if that only formats what the value holds, or else its public fields."""
    if _has_harmless_repr(value):
        return repr(value)
    kind = type(value)
    if issubclass(kind, Enum):
        return Enum.__repr__(value)
    if depth >= _DEEPEST:
        return f"{kind.__name__}(…)"
    if issubclass(kind, dict):
        pairs = [f"{text_of(key, depth + 1)}: {text_of(part, depth + 1)}" for key, part in dict.items(value)]
        return "{" + ", ".join(pairs) + "}"
    if issubclass(kind, SEQUENCES):
        return "[" + ", ".join(text_of(part, depth + 1) for part in value) + "]"
    fields = [f"{name}={text_of(part, depth + 1)}" for name, part in held_by(value) if not name.startswith("_")]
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
        # What holds a part may format it in any of the three ways.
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
    """None if it does more than read attributes and format them."""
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
