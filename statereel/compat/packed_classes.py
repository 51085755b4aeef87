"""Finds the classes that are named in LangGraph's msgpack data, without building them or importing LangGraph."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import ormsgpack

ClassName = tuple[str, str]

# msgpack extension codes. They are in stored data, so each keeps its meaning.
BY_POSITION, BY_METHOD, BY_KEYWORD = 1, 3, (2, 4, 5)
NUMPY_ARRAY, DELTA_SNAPSHOT, TRANSCRIPT_REF = 6, 7, 8

ALLOWLIST = "allowed_msgpack_modules"
"""The serializer's option, which an older langgraph-checkpoint lacks."""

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
"""The classes that LangGraph's allowlist always permits. statereel applies this list on versions with no allowlist."""


def unlisted_class(data: bytes, classes: Collection[ClassName] = ()) -> str | None:
    """Returns the name of a class in the data that is neither harmless nor one of `classes`, if there is one."""
    for code, module, name, rest in named_in(data):
        if code == BY_METHOD:
            is_allowed = (module, name, rest[1]) == ("datetime", "datetime", "fromisoformat")
        else:
            is_allowed = name in _HARMLESS.get(module, ()) or (module, name) in classes
        if not is_allowed:
            return name
    return None


def is_harmless(data: bytes) -> bool:
    """Returns whether the data is well formed and names only harmless classes."""
    try:
        return unlisted_class(data) is None
    except (ValueError, TypeError, LookupError):  # damaged
        return False


def named_in(data: bytes) -> Iterator[tuple[int, str, str, list[Any]]]:
    """Yields the extension code, module, name and arguments of each class in the data, at any depth."""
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


def with_modules(data: bytes, renamed: dict[str, str]) -> bytes:
    """Returns the same data with the modules of its classes renamed."""

    def extension(code: int, packed: bytes) -> ormsgpack.Ext:
        if code in (NUMPY_ARRAY, DELTA_SNAPSHOT, TRANSCRIPT_REF):
            return ormsgpack.Ext(code, packed)
        module, *rest = unpack(packed)
        return ormsgpack.Ext(code, pack([renamed.get(module, module), *rest]))

    unpack = partial(ormsgpack.unpackb, ext_hook=extension, option=ormsgpack.OPT_NON_STR_KEYS)
    pack = partial(ormsgpack.packb, option=ormsgpack.OPT_NON_STR_KEYS)
    return pack(unpack(data))
