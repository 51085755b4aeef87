"""The viewing form of a value: JSON, with a marked placeholder for whatever JSON cannot hold."""

import dataclasses
import math
from collections import deque
from collections.abc import Mapping
from enum import Enum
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

from statereel.codec.foreign import Foreign
from statereel.limits import NESTING

_REPR_CHARS = 10_000
_MAX_INT_BITS = 10_000  # Python refuses to print integers much longer than this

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


def placeholder(value: Any, text: str | None = None) -> dict[str, str]:
    try:
        text = repr(value) if text is None else text
    except Exception as error:
        text = f"<repr failed: {type(error).__name__}>"
    return {"$type": type(value).__name__, "repr": text[:_REPR_CHARS] + "…" * (len(text) > _REPR_CHARS)}


def members(value: Any) -> dict[str, Any] | None:
    """The named parts of a mapping, a Pydantic model or a dataclass."""
    if isinstance(value, BaseModel):
        return {**vars(value), **(value.model_extra or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {item.name: getattr(value, item.name, None) for item in dataclasses.fields(value)}
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return dict(value)
    return None


def message_members(message: BaseMessage) -> dict[str, Any]:
    kind = next((name for name, cls in MESSAGE_CLASSES.items() if isinstance(message, cls)), message.type)
    parts = {
        key: part
        for key, part in (members(message) or {}).items()
        if key in _ALWAYS_SHOWN or not (part is None or (type(part) in (list, dict) and not part and key != "artifact"))
    }
    return {"type": kind, "id": message.id, **parts} | {"type": kind}


def view_of(value: Any, within: tuple[int, ...] = ()) -> Any:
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
    if id(value) in within:
        return placeholder(value, "<the value that contains this one>")
    if len(within) >= NESTING:
        return placeholder(value, f"<nested more than {NESTING} deep>")
    within = (*within, id(value))
    if isinstance(value, Foreign):
        name = f"{type(value).__module__}.{type(value).__name__}"
        if "Secret" in name:
            return {"$type": name, "repr": "**********"}
        return placeholder(value) | {"$type": name, "fields": view_of(value.data, within)}
    parts = message_members(value) if isinstance(value, BaseMessage) else members(value)
    if parts is not None:
        return {key: view_of(part, within) for key, part in parts.items()}
    if isinstance(value, list | tuple | deque):
        return [view_of(item, within) for item in list(value)]
    if isinstance(value, set | frozenset):
        return sorted((view_of(item, within) for item in list(value)), key=repr)
    return placeholder(value)


def is_json(value: Any, depth: int = 0) -> bool:
    """Whether the view rebuilds the value exactly."""
    kind = type(value)
    if kind is dict:
        return depth < NESTING - 2 and all(type(k) is str and is_json(v, depth + 1) for k, v in value.items())
    if kind is list:
        return depth < NESTING - 2 and all(is_json(item, depth + 1) for item in value)
    if kind is int:
        return bool(value.bit_length() <= _MAX_INT_BITS)
    return math.isfinite(value) if kind is float else value is None or kind in (str, bool)
