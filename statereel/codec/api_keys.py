"""Finds the API keys and passwords inside live objects, such as a model client, so that none is recorded.

Plain text in a dict, a message, or the user's own dataclass or model counts as data and is recorded: the graph needs it
to continue. Exports mask it instead.
"""

import dataclasses
import re
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from statereel.codec.foreign import Foreign

_KEY_NAME = re.compile(
    r"(?:(?:api|access|secret|private|subscription|admin|account)[_-]?key|secret|passw(?:or)?d|credentials?|cookie|"
    r"authorization|(?<![a-z])auth|auth[_-]header|[a-z][_-]token)(?:[_-]?value)?$",
    re.IGNORECASE,
)
_VAGUE_NAME = re.compile(r"(?<![a-z])(?:key|token)$", re.IGNORECASE)
_LONG_AND_RANDOM = re.compile(r"(?=\D*\d)\S{16,}")
_IN_URL = re.compile(
    r"://[^\s:/@]*:(?!\d+/)([^\s@]{1,200})@|[?&](?:api[_-]?key|key|(?:access_)?token)=([^\s&#'\"]{8,})"
)
_SHORTEST_KEY = 6  # a shorter key would match by chance, and is a dummy such as "none"
_MOST_PARTS = 3_000  # objects searched in one value, nearest first: a client can reach the whole process
_PLAIN = frozenset({type(None), bool, int, float, date, datetime, time, timedelta, Decimal, UUID})
_PLAIN_DATA = _PLAIN | {str, bytes}
_NO_PARTS = (type, ModuleType, FunctionType, Enum, PurePath)
SEQUENCES = (list, tuple, set, frozenset, deque)


def is_secret(value: Any) -> bool:
    """Returns whether the value is a SecretStr, or anything else with `get_secret_value`."""
    if isinstance(value, Foreign):
        return value.is_secret
    kind: type = type(value)
    return _is_secret_class(kind)


@lru_cache(maxsize=512)
def _is_secret_class(kind: type) -> bool:
    return hasattr(kind, "get_secret_value")


def is_client(value: Any) -> bool:
    """Returns whether this is a model, tool or API wrapper, whose settings would be recorded as if they were data."""
    kind: type = type(value)
    return _is_client_class(kind)


@lru_cache(maxsize=512)
def _is_client_class(kind: type) -> bool:
    if issubclass(kind, Mapping):
        return not issubclass(kind, dict)  # headers, or the environment
    private = getattr(kind, "__private_attributes__", ())
    return (
        issubclass(kind, Runnable | Embeddings)
        or kind.__name__.endswith(("Client", "APIWrapper"))
        or any(name.endswith("client") for name in private)
    )


def keys_in(value: Any) -> set[str]:
    """Returns the text of each secret in a value, and whatever its objects hold under a name such as `api_key`."""
    if type(value) in _PLAIN_DATA:
        return set()
    found: set[str] = set()
    seen: dict[int, Any] = {}  # keeps each part alive, so that its id is not reused
    todo: deque[tuple[str, Any, bool]] = deque([("", value, False)])
    room = _MOST_PARTS
    while todo:
        name, part, in_object = todo.popleft()
        if isinstance(part, str | bytes):
            if in_object:
                found |= keys_in_text(name, part)
        elif is_secret(part):
            found.add(_text(part.data if isinstance(part, Foreign) else part.get_secret_value()))
        elif not isinstance(part, _NO_PARTS) and id(part) not in seen:
            seen[id(part)] = part
            in_object = in_object or not is_data(part)
            if in_object:
                room -= 1
                if room < 0:
                    continue
            skipped = _PLAIN if in_object else _PLAIN_DATA
            todo.extend([(key, item, in_object) for key, item in held_by(part, name) if type(item) not in skipped])
    return found - {""}


def keys_in_addresses(text: str) -> set[str]:
    """Returns the passwords and keys in the URLs of a text."""
    if "://" not in text:
        return set()
    return {match[1] or match[2] for match in _IN_URL.finditer(text)}


def without_keys(text: str, keys: Iterable[str]) -> str:
    """Returns the text with "[key]" in place of each of these keys."""
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "[key]").replace(repr(key)[1:-1], "[key]")
    return text


def is_data(value: Any) -> bool:
    """Returns whether this is a plain value, a container, or a dataclass or model that is not a client."""
    if type(value) in _PLAIN or isinstance(value, (bytes, bytearray, dict, Foreign, *SEQUENCES)):
        return True
    return (isinstance(value, BaseModel) or dataclasses.is_dataclass(value)) and not is_client(value)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def keys_in_text(name: str, value: str | bytes) -> set[str]:
    """Returns the keys in an attribute's text: those in URLs, and the whole text if `name` is a key's name."""
    text = _text(value)
    keys = keys_in_addresses(text)
    is_named = _KEY_NAME.search(name) or (_VAGUE_NAME.search(name) and _LONG_AND_RANDOM.fullmatch(text))
    if is_named and len(text) >= _SHORTEST_KEY:
        keys.add(text.removeprefix("Bearer "))
    return keys


def held_by(value: Any, name: str = "") -> list[tuple[str, Any]]:
    """Returns a value's items or attributes, each with its name. No property is called."""
    if isinstance(value, Mapping):
        try:
            return [(key if isinstance(key, str) else "", item) for key, item in list(value.items())]
        except Exception:  # raised by the user's mapping class
            return []
    if isinstance(value, SEQUENCES):
        items = list(value)
        if isinstance(value, tuple) and len(items) == 2 and isinstance(items[0], str | bytes):
            if _KEY_NAME.search(name):
                return [(name, items[1])]  # a user and a password
            return [(name, items[0]), (_text(items[0]), items[1])]  # perhaps a header
        return [(name, item) for item in items]
    if isinstance(value, MethodType):
        return [("", value.__self__)]
    parts = [(str(key), item) for key, item in list((_attribute(value, "__dict__") or {}).items())]
    slots = [slot for kind in type(value).__mro__ for slot in vars(kind).get("__slots__", ()) if slot != "__dict__"]
    if isinstance(value, partial):
        slots += ["func", "args", "keywords"]
    if isinstance(value, BaseException):
        slots.append("args")
    return parts + [(slot, _attribute(value, slot)) for slot in slots]


def _attribute(value: Any, name: str) -> Any:
    try:
        return object.__getattribute__(value, name)
    except Exception:
        return None
