"""LangGraph's serializer, and which classes it may build."""

import inspect
import logging
from collections.abc import Collection, Iterator
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from statereel.adapter.optional import find

ClassName = tuple[str, str]

BY_KEYWORD = (jsonplus.EXT_CONSTRUCTOR_KW_ARGS, jsonplus.EXT_PYDANTIC_V1, jsonplus.EXT_PYDANTIC_V2)
BY_POSITION, NUMPY_ARRAY = jsonplus.EXT_CONSTRUCTOR_POS_ARGS, jsonplus.EXT_NUMPY_ARRAY
# A database may come from a newer LangGraph than ours, and a stored code keeps its meaning.
DELTA_SNAPSHOT = getattr(jsonplus, "EXT_DELTA_SNAPSHOT", 7)
TRANSCRIPT_REF = getattr(jsonplus, "EXT_TRANSCRIPT_REF", 8)

_WRITER = JsonPlusSerializer()
_ALLOWLIST = "allowed_msgpack_modules"
_HAS_ALLOWLIST = _ALLOWLIST in inspect.signature(JsonPlusSerializer).parameters
_PATHS = ("Path", "PosixPath", "WindowsPath")
_HARMLESS = {
    "builtins": ("set", "frozenset"),
    "collections": ("deque",),
    "datetime": ("datetime", "date", "time", "timedelta", "timezone"),
    "decimal": ("Decimal",),
    "ipaddress": ("IPv4Address", "IPv4Interface", "IPv4Network", "IPv6Address", "IPv6Interface", "IPv6Network"),
    "pathlib": _PATHS,
    "pathlib._local": _PATHS,
    "re": ("compile",),
    "uuid": ("UUID",),
    "zoneinfo": ("ZoneInfo",),
    "langchain_core.documents.base": ("Document",),
    "langchain_core.messages.ai": ("AIMessage", "AIMessageChunk"),
    "langchain_core.messages.chat": ("ChatMessage", "ChatMessageChunk"),
    "langchain_core.messages.function": ("FunctionMessage", "FunctionMessageChunk"),
    "langchain_core.messages.human": ("HumanMessage", "HumanMessageChunk"),
    "langchain_core.messages.modifier": ("RemoveMessage",),
    "langchain_core.messages.system": ("SystemMessage", "SystemMessageChunk"),
    "langchain_core.messages.tool": ("ToolMessage", "ToolMessageChunk"),
    "langgraph.types": ("Send", "Interrupt", "Command"),
}
"""What a serializer with an allowlist always builds, for one that has none."""

# Which classes may be built is decided by the caller of `loads`, so LangGraph's advice on that would mislead.
logging.getLogger(jsonplus.__name__).addFilter(lambda record: _ALLOWLIST not in str(record.msg))


class NotAllowed(Exception):
    """The data names a class that may not be built. The argument is its name."""


def dumps(value: Any) -> tuple[str, bytes]:
    kind, data = _WRITER.dumps_typed(value)
    return kind, bytes(data)


def loads(kind: str, data: bytes, *, classes: Collection[ClassName] | None) -> Any:
    """Builds only harmless types and `classes`. None lets the data name any class: for our own recordings alone."""
    options: dict[str, Any] = {}
    if _HAS_ALLOWLIST:
        options[_ALLOWLIST] = True if classes is None else classes or None
    elif classes is not None and kind == "msgpack":
        _check_classes(data, classes)
    return JsonPlusSerializer(**options).loads_typed((kind, data))


def missing_library_class(data: bytes) -> str | None:
    """A class of LangGraph's or LangChain's that the data names and this version lacks. It would be read as None."""
    for _, module, name, _ in _named_in(data):
        if module.partition(".")[0] in ("langgraph", "langchain", "langchain_core") and not find(module, name):
            return f"{module}.{name}"
    return None


def _check_classes(data: bytes, classes: Collection[ClassName]) -> None:
    for code, module, name, rest in _named_in(data):
        if code == jsonplus.EXT_METHOD_SINGLE_ARG:
            is_allowed = (module, name, rest[1]) == ("datetime", "datetime", "fromisoformat")
        else:
            is_allowed = name in _HARMLESS.get(module, ()) or (module, name) in classes
        if not is_allowed:
            raise NotAllowed(name)


def _named_in(data: bytes) -> Iterator[tuple[int, str, str, list[Any]]]:
    """Each class at any depth: how it would be built, its module, its name and its arguments. Builds nothing."""
    extensions: list[tuple[int, bytes]] = []

    def unpack(packed: bytes) -> Any:
        return ormsgpack.unpackb(
            packed, ext_hook=lambda *extension: extensions.append(extension), option=ormsgpack.OPT_NON_STR_KEYS
        )

    unpack(data)
    while extensions:
        code, packed = extensions.pop()
        parts = unpack(packed)
        if code not in (NUMPY_ARRAY, DELTA_SNAPSHOT, TRANSCRIPT_REF):
            yield code, str(parts[0]), str(parts[1]), parts[2:]
