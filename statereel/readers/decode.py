"""LangGraph's stored values, read without importing or calling what they name."""

import json
from contextlib import suppress
from typing import Any

import ormsgpack
from langgraph.types import Interrupt, Send

from statereel.adapter import packed, serde
from statereel.adapter.names import OVERWRITE
from statereel.codec.foreign import foreign
from statereel.readers.messages import read_message

# LangGraph's strict reader builds its short list of harmless types from these, and nothing else.
_STANDARD = ("builtins", "collections", "datetime", "decimal", "ipaddress", "pathlib", "re", "uuid", "zoneinfo")


class Decoder:
    """Each checkpoint repeats the messages of the last, so equal bytes give the very same object."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, bytes], Any] = {}

    def value(self, kind: str | None, data: Any) -> Any:
        """Raises for what is damaged, encrypted or pickled."""
        if kind in ("null", "empty"):
            return None
        if kind in ("bytes", "bytearray"):
            return bytes(data)
        if kind == "msgpack":
            return self._unpack(bytes(data))
        if kind in ("json", None):
            return json.loads(data, object_hook=_from_json)
        raise ValueError(f"stored as {kind}")

    def _unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS)

    def _extension(self, code: int, data: bytes) -> Any:
        if (code, data) not in self._made:
            self._made[code, data] = self._build(code, data)
        return self._made[code, data]

    def _build(self, code: int, data: bytes) -> Any:
        parts = self._unpack(data)
        if code == packed.DELTA_SNAPSHOT:
            return parts
        if code == packed.NUMPY_ARRAY:
            return foreign("numpy", "ndarray", {"dtype": parts[0], "shape": parts[1]})
        if code == packed.TRANSCRIPT_REF:
            return foreign("langgraph.channels", "Transcript", {"id": parts[0], "length": parts[1]})
        module, name, arguments = str(parts[0]), str(parts[1]), parts[2]
        if module.partition(".")[0] in _STANDARD:
            with suppress(serde.NotAllowed):
                built = serde.loads("msgpack", ormsgpack.packb(ormsgpack.Ext(code, data)), classes=())
                if type(built).__name__.lower().lstrip("_") in (name.lower(), "pattern"):
                    return built
        if code in packed.BY_KEYWORD:
            return _object(module, name, [], arguments)
        return _object(module, name, arguments if code == packed.BY_POSITION else [arguments], {})


def glance(kind: str | None, data: Any) -> Any:
    """Enough of a value for a list of threads, and far quicker: an object is just its fields."""
    if kind == "msgpack":
        return ormsgpack.unpackb(bytes(data), ext_hook=_fields, option=ormsgpack.OPT_NON_STR_KEYS)
    if kind in ("json", None):
        return json.loads(data)
    return None


def _fields(code: int, data: bytes) -> Any:
    parts = glance("msgpack", data)
    if code == packed.DELTA_SNAPSHOT:
        return parts
    return parts[2] if code in packed.BY_KEYWORD else None


def _from_json(data: dict[str, Any]) -> Any:
    if data.get("lc") not in (1, 2) or data.get("type") != "constructor" or not isinstance(data.get("id"), list):
        return data
    *module, name = map(str, data["id"])
    return _object(".".join(module), name, data.get("args") or [], data.get("kwargs") or {})


def _object(module: str, name: str, args: list[Any], fields: dict[str, Any]) -> Any:
    if module.startswith("langchain") and (messages := read_message(fields | {"type": name})):
        return messages[-1] if len(messages) == 1 else foreign(module, name, fields)
    if module.startswith("langgraph") and name == "Send":
        return Send(*args[:2]) if args else Send(fields["node"], fields["arg"])
    if module.startswith("langgraph") and name == "Interrupt":
        return Interrupt(fields.get("value"), id=str(fields.get("id", "")))
    if module.startswith("langgraph") and name == "Overwrite":
        return {OVERWRITE: fields.get("value")}
    if module == "builtins" and name in ("set", "frozenset") and args:
        return list(args[0])
    return foreign(
        module, name, fields if fields or not args else args[0] if len(args) == 1 else args, bool(fields or not args)
    )
