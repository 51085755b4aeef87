"""The resuming form of a value, which is LangGraph's own serialization. No pickle."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ormsgpack
from langgraph.types import Send
from pydantic import BaseModel

from statereel.codec.api_keys import SEQUENCES, is_secret
from statereel.codec.foreign import foreign
from statereel.codec.json_view import MESSAGE_CLASSES, has_computed_fields, members
from statereel.codec.splitting import are_same_objects, is_record_class
from statereel.compat import serde
from statereel.compat.names import OVERWRITE
from statereel.compat.packed_classes import with_modules
from statereel.compat.versions import Overwrite
from statereel.model.values import Ref, Values

# Keeps LangGraph's serializer from running the code of a value's class, which may change the recorded program.
#
# It computes each computed field, and asks each object for five methods that it may lack, which calls `__getattr__`.


def for_serializer(value: Any) -> Any:
    """The value, or a stand-in that is read back as the same. Raises if only the value's own code could say."""
    kind: type = type(value)
    if value is None or issubclass(kind, str | int | float | bytes) or is_secret(value):
        return value
    if issubclass(kind, dict):
        return _with_fields(value, dict(dict.items(value)), _has_getattr(kind))
    if issubclass(kind, SEQUENCES):
        return _with_items(value, list(value))
    if is_record_class(kind):  # type: ignore[arg-type]
        has_own_code = has_computed_fields(kind) if issubclass(kind, BaseModel) else _has_getattr(kind)
        return _with_fields(value, members(value) or {}, has_own_code)
    if has_computed_fields(kind) and kind.model_dump is BaseModel.model_dump:  # type: ignore[attr-defined]
        # Its author says how it is written. For a round trip, Pydantic leaves the computed fields out.
        return foreign(kind.__module__, kind.__name__, value.model_dump(round_trip=True))
    if _has_getattr(kind) and not hasattr(kind, "model_dump"):
        raise TypeError(kind.__name__)
    return value


def _with_fields(value: Any, fields: dict[Any, Any], has_own_code: bool) -> Any:
    kind, parts = type(value), {name: for_serializer(part) for name, part in fields.items()}
    if not has_own_code and are_same_objects(list(parts.values()), fields.values()):
        return value
    return parts if issubclass(kind, dict) else foreign(kind.__module__, kind.__name__, parts)


def _with_items(value: Any, items: list[Any]) -> Any:
    kind, parts = type(value), [for_serializer(item) for item in items]
    if are_same_objects(parts, items):
        return value
    if hasattr(kind, "_fields"):
        return foreign(kind.__module__, kind.__name__, dict(zip(kind._fields, parts, strict=True)))
    return parts if issubclass(kind, list | tuple) else foreign(kind.__module__, kind.__name__, parts, by_keyword=False)


def _has_getattr(kind: type) -> bool:
    return any("__getattr__" in vars(base) for base in kind.__mro__)


# The resuming form of a value, which is LangGraph's own serialization. No pickle.

# How msgpack writes the name of a secret's class: the byte that gives a text's length, then the text.
_SECRET_CLASS = re.compile(rb"types(?:\xa6Secret|\xa9SecretStr|\xabSecretBytes)")


class Lost(Exception):
    """The value was recorded for viewing only. The argument is its type."""


def serialize(value: Any) -> bytes | None:
    try:
        kind, data = serde.dumps(value)
    except Exception:
        return None
    return kind.encode() + b":" + data


def serialize_object(value: Any) -> bytes | None:
    """For what may hold objects of the person's classes."""
    try:
        return serialize(for_serializer(value))
    except Exception:
        return None


def reveals(blob: bytes, keys: set[str]) -> bool:
    """Whether a serialized value holds one of these keys, or a secret that its view did not come upon."""
    return bool(_SECRET_CLASS.search(blob)) or any(key.encode(errors="replace") in blob for key in keys)


def find_flaw(value: Any, depth: int = 0) -> str:
    """For a value that does not serialize: the path to the part at fault, a space, and its type."""
    parts = {}
    with suppress(Exception):  # the value's own code
        if isinstance(value, list | tuple):
            parts = {f"[{i}]": part for i, part in enumerate(value)}
        else:
            parts = {f".{key}": part for key, part in (members(value) or {}).items()}
    for step, part in parts.items():
        if depth < 8 and serialize_object(part) is None:
            return step + find_flaw(part, depth + 1)
    return f" {type(value).__name__}"


def revive(table: Values, ref: Ref) -> Any:
    """A new live copy of a recorded value."""
    return _build(table, ref, _load)


def _build(table: Values, ref: Ref, from_blob: Callable[[Values, str, bytes], Any]) -> Any:
    kind, name = table.kind(ref), table.type(ref)
    if kind == "json":
        return table.view(ref)
    if kind == "list":
        items = [_build(table, item, from_blob) for item in table.items(ref)]
        return tuple(items) if name == "tuple" else items
    if kind == "dict" and (module := table.module(ref)):
        # Written as LangGraph writes an instance, so that its reader builds the class, and only if it is allowed.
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
            raise Lost(name)  # never written by us, and its reader has an allowlist of its own
        return from_blob(table, label.decode(), data)
    if kind == "message" and not name:
        return message_from_view(table.view(ref))
    raise Lost(name)


def _load(table: Values, label: str, data: bytes) -> Any:
    if label == "msgpack" and any(module.encode() in data for module in table.modules):
        data = with_modules(data, table.modules)
    try:
        return serde.loads(label, data, classes=table.classes)
    except serde.NotAllowed as error:
        raise Lost(str(error)) from None


def _as_packed(table: Values, label: str, data: bytes) -> Any:
    """What packs to the same bytes again, with no class built on the way."""
    if label != "msgpack":
        return _load(table, label, data)
    return ormsgpack.unpackb(data, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)


def message_from_view(view: dict[str, Any]) -> Any:
    parts = {key: part for key, part in view.items() if key != "type"}
    if view["type"] == "remove":
        del parts["content"]
    # LangChain's cache leaves a usage with no token counts, which its own validation refuses.
    usage = parts.pop("usage_metadata", None)
    message = MESSAGE_CLASSES[view["type"]](**parts)
    return message.model_copy(update={"usage_metadata": usage}) if usage else message
