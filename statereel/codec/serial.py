"""The resuming form of a value, which is LangGraph's own serialization. No pickle."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ormsgpack
from langgraph.types import Send

from statereel.adapter import serde
from statereel.adapter.names import OVERWRITE
from statereel.adapter.optional import Overwrite
from statereel.adapter.packed import with_modules
from statereel.codec.foreign import foreign
from statereel.codec.stand_ins import for_serializer
from statereel.codec.view import MESSAGE_CLASSES, members
from statereel.model.values import Ref, Values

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
