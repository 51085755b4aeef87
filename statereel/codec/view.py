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
from statereel.codec.keys import is_client, is_data, is_secret, keys_in, keys_in_addresses, without_keys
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


def placeholder(value: Any, text: str | None = None, keys: set[str] | None = None) -> dict[str, str]:
    """Shows `text`, or else the value's repr less the keys that it holds, which are added to `keys`."""
    try:
        if text is None:
            text, held = repr(value), keys_in(value)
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


def view_of(value: Any, keys: set[str] | None = None, within: tuple[int, ...] = ()) -> Any:
    """`keys` gains each key that the view leaves out, so that the caller can keep it from being stored."""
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
    keys = set() if keys is None else keys
    if type(value) not in (dict, list) and is_secret(value):
        keys |= keys_in(value)
        return placeholder(value, "<a secret, not recorded>")
    if id(value) in within:
        return placeholder(value, "<the value that contains this one>")
    if len(within) >= NESTING:
        keys |= keys_in(value)
        return placeholder(value, f"<nested more than {NESTING} deep>")
    within = (*within, id(value))
    if isinstance(value, Foreign):
        name = f"{type(value).__module__}.{type(value).__name__}"
        return placeholder(value) | {"$type": name, "fields": view_of(value.data, keys, within)}
    parts = message_members(value) if isinstance(value, BaseMessage) else members(value)
    if parts is not None:
        if type(value) is not dict and is_client(value) and (held := keys_in(value)):
            keys |= held
            return placeholder(value, _client_text(value, parts))
        return {key: view_of(part, keys, within) for key, part in parts.items()}
    if isinstance(value, list | tuple | deque):
        return [view_of(item, keys, within) for item in list(value)]
    if isinstance(value, set | frozenset):
        return sorted((view_of(item, keys, within) for item in list(value)), key=repr)
    return placeholder(value, keys=keys)


def _client_text(client: Any, settings: dict[str, Any]) -> str:
    model = settings.get("model_name") or settings.get("model")
    name = f"{type(client).__name__} for {model}" if isinstance(model, str) else type(client).__name__
    return f"<{name}, not recorded because it holds a key>"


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
