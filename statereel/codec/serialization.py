"""Takes values apart for storing, and rebuilds them so that a run can continue. Nothing is pickled.

A large container, dataclass or Pydantic model is split into its parts, so that a later version can share the parts that
did not change. Any other value that is not plain JSON goes through LangGraph's own serializer.
"""

import dataclasses
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.types import Command, Send
from pydantic import BaseModel, RootModel

from statereel.base.limits import JSON_VALUES
from statereel.codec.api_keys import SEQUENCES, is_client, is_secret
from statereel.codec.foreign import foreign
from statereel.codec.json_view import MESSAGE_CLASSES, has_computed_fields, members
from statereel.codec.mutation_check import are_same_objects
from statereel.compat import serde
from statereel.compat.names import OVERWRITE
from statereel.compat.packed_classes import with_modules
from statereel.compat.versions import Overwrite, timeout_of
from statereel.model.values import Ref, Values

SMALL = 4_000
"""Up to about this many characters or numbers, storing a value whole is cheaper than splitting it."""
_SMALL_FIELD = 400

_DICTS = (dict, defaultdict, OrderedDict, Counter)
SCALARS = frozenset({int, float, bool, type(None)})

# How msgpack writes the name of a secret's class: the byte that gives a text's length, then the text.
_SECRET_CLASS = re.compile(rb"types(?:\xa6Secret|\xa9SecretStr|\xabSecretBytes)")


class NotRestorable(Exception):
    """Raised for a value that was recorded for viewing only. The argument is the name of its type."""


# Splitting a value into parts


class SplitValue(NamedTuple):
    """The items or fields of a value, and the type that they are rebuilt as."""

    values: list[Any]
    keys: list[Any] | None = None
    """None for a list or a tuple."""
    type: str = ""
    module: str = ""


def parts_of(value: Any) -> SplitValue | None:
    """Splits a value by one level. Returns None if it could not be rebuilt from its parts."""
    kind: type = type(value)
    if kind is list or kind is tuple:
        return SplitValue(list(value), type="tuple" if kind is tuple else "") if len(value) <= JSON_VALUES else None
    if kind in _DICTS:
        return _split_fields(dict(value), "" if kind is dict else kind.__name__)
    if kind is Send:
        timeout = {"timeout": timeout_of(value)} if timeout_of(value) else {}
        return _split_fields({"node": value.node, "arg": value.arg, **timeout}, "Send")
    if kind is Overwrite:
        return _split_fields({OVERWRITE: value.value}, "Overwrite")
    if _is_record_class(kind) and not is_client(value) and not is_secret(value):
        with suppress(Exception):  # raised by the user's code when a field is read
            return _split_fields(members(value) or {}, kind.__name__, kind.__module__)
    return None


def has_parts(parts: SplitValue, value: Any) -> bool:
    """Returns whether the value still holds the identical objects, under the same keys."""
    if parts.keys is None:
        return are_same_objects(parts.values, value)
    if isinstance(value, dict):
        return parts.keys == list(value) and are_same_objects(parts.values, value.values())
    now = parts_of(value)
    return now is not None and parts.keys == now.keys and are_same_objects(parts.values, now.values)


def _split_fields(parts: dict[Any, Any], type_name: str, module: str = "") -> SplitValue | None:
    if not set(map(type, parts)) <= {str}:
        return None
    return SplitValue(list(parts.values()), list(parts), type_name, module)


@lru_cache(maxsize=512)
def _is_record_class(kind: type) -> bool:
    """Returns whether this is a Pydantic model or a dataclass that LangGraph stores as just its fields."""
    if issubclass(kind, BaseMessage | RootModel):
        return False
    if issubclass(kind, BaseModel):
        return kind.model_dump is BaseModel.model_dump and not _has_custom_serialization(kind.__pydantic_core_schema__)
    return dataclasses.is_dataclass(kind) and not any(hasattr(kind, name) for name in ("model_dump", "dict", "_asdict"))


def _has_custom_serialization(schema: Any) -> bool:
    """Returns whether a Pydantic core schema has a custom serializer or an excluded field anywhere in it."""
    if isinstance(schema, list | tuple):
        return any(map(_has_custom_serialization, schema))
    if not isinstance(schema, dict):
        return False
    how = schema.get("serialization")
    function = how.get("function") if isinstance(how, dict) else None
    if function and not str(getattr(function, "__module__", "")).startswith("pydantic."):
        return True
    return bool(schema.get("serialization_exclude")) or any(map(_has_custom_serialization, schema.values()))


def is_small(value: Any) -> bool:
    """Returns whether a value is small enough to store whole.

    A plain container counts as small only if it holds nothing but JSON, so that messages and tuples in it keep their
    types.
    """
    is_plain = type(value) in (dict, list, tuple, Send, Command, Overwrite)
    try:
        return _room_left(value, SMALL, only_json=is_plain) >= 0
    except Exception:  # the user's code raises, so the value cannot be split
        return True


def is_split_as_a_field(value: Any) -> bool:
    """Returns whether a field's value is split even if small, because changes and findings refer to its items."""
    return type(value) is list or (type(value) is dict and _room_left(value, _SMALL_FIELD, only_json=True) < 0)


def _room_left(value: Any, room: int, only_json: bool) -> int:
    """Returns `room` minus the value's size, stopping once that is negative. Each level costs room, so cycles end."""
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


# Serializing a value whole


def _for_serializer(value: Any) -> Any:
    """Returns the value, or a stand-in that deserializes to the same, so that the serializer runs no user code.

    LangGraph's serializer evaluates every computed field, and probes each object for five methods, which calls its
    `__getattr__`. Either could change the recorded program. Raises TypeError if that cannot be avoided.
    """
    kind: type = type(value)
    if value is None or issubclass(kind, str | int | float | bytes) or is_secret(value):
        return value
    if issubclass(kind, dict):
        return _with_fields(value, dict(dict.items(value)), _has_getattr(kind))
    if issubclass(kind, SEQUENCES):
        return _with_items(value, list(value))
    if _is_record_class(kind):  # type: ignore[arg-type]
        runs_user_code = has_computed_fields(kind) if issubclass(kind, BaseModel) else _has_getattr(kind)
        return _with_fields(value, members(value) or {}, runs_user_code)
    if has_computed_fields(kind) and kind.model_dump is BaseModel.model_dump:  # type: ignore[attr-defined]
        # The model has a custom serializer. With round_trip, Pydantic leaves the computed fields out.
        return foreign(kind.__module__, kind.__name__, value.model_dump(round_trip=True))
    if _has_getattr(kind) and not hasattr(kind, "model_dump"):
        raise TypeError(kind.__name__)
    return value


def _with_fields(value: Any, fields: dict[Any, Any], runs_user_code: bool) -> Any:
    kind, parts = type(value), {name: _for_serializer(part) for name, part in fields.items()}
    if not runs_user_code and are_same_objects(list(parts.values()), fields.values()):
        return value
    return parts if issubclass(kind, dict) else foreign(kind.__module__, kind.__name__, parts)


def _with_items(value: Any, items: list[Any]) -> Any:
    kind, parts = type(value), [_for_serializer(item) for item in items]
    if are_same_objects(parts, items):
        return value
    if hasattr(kind, "_fields"):
        return foreign(kind.__module__, kind.__name__, dict(zip(kind._fields, parts, strict=True)))
    return parts if issubclass(kind, list | tuple) else foreign(kind.__module__, kind.__name__, parts, by_keyword=False)


def _has_getattr(kind: type) -> bool:
    return any("__getattr__" in vars(base) for base in kind.__mro__)


def serialize(value: Any) -> bytes | None:
    """Returns the blob for a value, or None if LangGraph cannot serialize it."""
    try:
        kind, data = serde.dumps(value)
    except Exception:
        return None
    return kind.encode() + b":" + data


def serialize_object(value: Any) -> bytes | None:
    """Like `serialize`, for a value that may contain instances of the user's classes."""
    try:
        return serialize(_for_serializer(value))
    except Exception:
        return None


def contains_secret(blob: bytes, keys: set[str]) -> bool:
    """Returns whether a blob holds one of these keys, or a secret that was not found while building the view."""
    return bool(_SECRET_CLASS.search(blob)) or any(key.encode(errors="replace") in blob for key in keys)


def find_flaw(value: Any, depth: int = 0) -> str:
    """Says why a value cannot be serialized: the path to the part that fails, a space, and that part's type."""
    parts = {}
    with suppress(Exception):  # raised by the user's code
        if isinstance(value, list | tuple):
            parts = {f"[{i}]": part for i, part in enumerate(value)}
        else:
            parts = {f".{key}": part for key, part in (members(value) or {}).items()}
    for step, part in parts.items():
        if depth < 8 and serialize_object(part) is None:
            return step + find_flaw(part, depth + 1)
    return f" {type(value).__name__}"


# Deserializing


def deserialize(table: Values, ref: Ref) -> Any:
    """Returns a new live copy of a recorded value. Raises NotRestorable if it was recorded for viewing only."""
    return _build(table, ref, _load)


def _build(table: Values, ref: Ref, from_blob: Callable[[Values, str, bytes], Any]) -> Any:
    kind, name = table.kind(ref), table.type(ref)
    if kind == "json":
        return table.view(ref)
    if kind == "list":
        items = [_build(table, item, from_blob) for item in table.items(ref)]
        return tuple(items) if name == "tuple" else items
    if kind == "dict" and (module := table.module(ref)):
        # Serialized as LangGraph would serialize the instance, so that LangGraph builds the class, if it is allowed.
        fields = {key: _build(table, item, _as_packed) for key, item in table.entries(ref).items()}
        instance = foreign(module, name, fields)
        return instance if from_blob is _as_packed else from_blob(table, *serde.dumps(instance))
    if kind == "dict":
        parts = {key: _build(table, item, from_blob) for key, item in table.entries(ref).items()}
        if name == "Send":
            return Send(**parts)
        return Overwrite(parts[OVERWRITE]) if name == "Overwrite" else parts
    if (blob := table.blob(ref)) is not None:
        label, _, data = blob.partition(b":")
        if label == b"json":
            raise NotRestorable(name)  # statereel never writes this form, and LangGraph reads it with another allowlist
        return from_blob(table, label.decode(), data)
    if kind == "message" and not name:
        return message_from_view(table.view(ref))
    raise NotRestorable(name)


def _load(table: Values, label: str, data: bytes) -> Any:
    if label == "msgpack" and any(module.encode() in data for module in table.modules):
        data = with_modules(data, table.modules)
    try:
        return serde.loads(label, data, classes=table.classes)
    except serde.NotAllowed as error:
        raise NotRestorable(str(error)) from None


def _as_packed(table: Values, label: str, data: bytes) -> Any:
    """Unpacks a blob without building any class, into data that packs to the same bytes again."""
    if label != "msgpack":
        return _load(table, label, data)
    return ormsgpack.unpackb(data, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)


def message_from_view(view: dict[str, Any]) -> Any:
    """Rebuilds a standard LangChain message from its view."""
    parts = {key: part for key, part in view.items() if key != "type"}
    if view["type"] == "remove":
        del parts["content"]
    # LangChain's cache leaves usage_metadata with no token counts, which LangChain's validation rejects.
    usage = parts.pop("usage_metadata", None)
    message = MESSAGE_CLASSES[view["type"]](**parts)
    return message.model_copy(update={"usage_metadata": usage}) if usage else message
