"""Tells whether a live value has been changed in place, without encoding it again.

A guard is a pair: `then`, a frozen copy of the value's structure, and `now`, the live structure itself. While nothing
has changed, `then == now`. Python compares lists and dicts in C and stops at items that are the same object, so
thousands of guards are checked by one `==`. Keep `then` on the left: then no `__eq__` of the user's is asked.
"""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from operator import is_
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import ormsgpack
import xxhash
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from statereel.base.limits import NESTING, TANGLE_LINKS, VALUE_BYTES
from statereel.codec.json_view import members

_UNCHANGING = (str, int, float, bytes, complex, range, date, time, timedelta, Decimal, UUID, Enum, PurePath, type)
_CONTAINERS = (dict, list, tuple, deque)
_NO_DICT: dict[Any, Any] = {}  # shared, so that comparing a long history touches less memory
_NO_LIST: list[Any] = []
_LONG_LIST = 16


class Guard(NamedTuple):
    then: Any
    now: Any


STILL = Guard(None, None)
"""For a value that cannot change."""
UNKNOWN = Guard(False, True)
"""For a value whose changes cannot be seen. It is encoded anew each time."""


def holds(then: Any, now: Any) -> bool:
    try:
        return bool(then == now)
    except Exception:  # another thread is changing it, or a new part does not compare
        return False


class Passes:
    """Equal to whatever passes a test. The test is the method itself, so one written in C costs no Python call."""

    __slots__ = ("__eq__",)

    def __init__(self, test: Callable[[Any], bool]) -> None:
        self.__eq__ = test  # type: ignore[method-assign, assignment, unused-ignore]


def _only(value: Any) -> Passes:
    """Not equal to a copy, whose later changes would go unseen; nor is 1 equal to True."""
    return Passes(partial(is_, value))


def _reads_as(read: Callable[[Any], Any], then: Any) -> Passes:
    return Passes(lambda value: then == read(value))


class _InOrder(dict[Any, Any]):
    """Equal to a dict only if the keys come in the same order."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return dict.__eq__(self, other) is True and list(self) == list(other)  # type: ignore[call-overload]

    __hash__ = None


def is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


class _TooManyLinks(Exception):
    pass


def guard_of(value: Any) -> Guard | None:
    """Follows all that the value holds, but not its being swapped for another. None for too costly a tangle."""
    if value is None or issubclass(type(value), _UNCHANGING):
        return STILL
    try:
        # The order of keys in a message means nothing, and a plain dict is compared much faster.
        return _Freezer(dict if isinstance(value, BaseMessage) else _InOrder).guard(value)
    except _TooManyLinks:
        return None
    except Exception:  # a value whose own code raises, or that another thread is changing
        return UNKNOWN


class _Freezer:
    """Copies nested dicts and lists as they are. Each object, and each part met twice, gets a guard of its own."""

    def __init__(self, mapping: type[dict[Any, Any]]) -> None:
        self._mapping = mapping
        self._met: set[int] = set()
        self._queued: set[int] = set()
        self._todo: list[Any] = []
        self._links = 0

    def guard(self, root: Any) -> Guard:
        self._queue(root)
        guards = [guard for value in self._todo for guard in self._guards(value)]  # the list grows on the way
        if len(guards) == 1:
            return guards[0]
        return Guard(*zip(*guards, strict=True)) if guards else STILL

    def _queue(self, value: Any) -> None:
        if (key := id(value)) not in self._queued:
            self._queued.add(key)
            self._met.add(key)
            self._todo.append(value)
            return
        self._links += 1
        if self._links > TANGLE_LINKS + len(self._met):
            raise _TooManyLinks

    def _guards(self, value: Any) -> list[Guard]:
        if isinstance(value, _CONTAINERS):
            return [Guard(self._copy(value, 0), value)]
        if isinstance(value, BaseModel) and not value.model_config.get("validate_assignment"):
            # Validating an assignment would give it a new __dict__, which this one would not follow.
            own = [part for part in (vars(value), value.__pydantic_extra__) if part is not None]
            return [Guard(self._fields(part), part) for part in own]
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            if not hasattr(type(value), "__slots__"):
                return [Guard(self._fields(vars(value)), vars(value))]
            return [Guard(_reads_as(members, self._fields(members(value) or {})), value)]
        if isinstance(value, set | frozenset):
            for item in list(value):
                self._frozen(item, 0)  # for what its items hold
            return [Guard(frozenset(value), value)]
        if isinstance(value, bytearray):
            return [Guard(bytes(value), value)]
        if is_array(value) and not value.dtype.hasobject:
            return [Guard(_reads_as(_fingerprint, _fingerprint(value)), value)]
        return [UNKNOWN]

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self._frozen(part, 0) for name, part in list(fields.items())} or _NO_DICT

    def _frozen(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is str or kind is bytes or (kind is float and not value.is_integer()):
            return value
        if isinstance(value, _CONTAINERS):
            key = id(value)
            if not value or (key not in self._met and depth < NESTING):
                self._met.add(key)
                return self._copy(value, depth + 1)
        elif isinstance(value, _UNCHANGING):
            return _only(value)
        self._queue(value)
        return _only(value)

    def _copy(self, value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            copy = {key: self._frozen(part, depth) for key, part in list(value.items())}
            return self._mapping(copy) if len(copy) > 1 else copy or _NO_DICT
        if not isinstance(value, list):
            items = [self._frozen(part, depth) for part in list(value)]
            return tuple(items) if isinstance(value, tuple) else deque(items)
        if len(value) > _LONG_LIST:
            items, kinds = list(value), set(map(type, value))
            if kinds == {str} or (kinds == {float} and not any(map(float.is_integer, items))):
                return items
            if kinds <= {int, float, bool}:
                return _reads_as(ormsgpack.packb, ormsgpack.packb(items))
        return [self._frozen(part, depth) for part in list(value)] or _NO_LIST


def _fingerprint(array: Any) -> tuple[Any, ...]:
    if array.nbytes > VALUE_BYTES:  # it is a placeholder, whatever it holds
        return array.shape, array.dtype
    return array.shape, array.dtype, xxhash.xxh3_128_digest(array.ravel(order="K").view("uint8"))
