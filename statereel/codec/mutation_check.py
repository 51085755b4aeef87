"""Remembers the values that have been encoded, and detects changes in place, so that only changes are encoded again.

A mutation check is a pair: `then`, a frozen copy of a value's structure, and `now`, the live structure itself. While
nothing has changed, `then == now`. Python compares lists and dicts in C and skips items that are the same object, so
one `==` runs thousands of checks. Keep `then` on the left, so that no `__eq__` of the user's is called.
"""

import gc
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from operator import attrgetter, is_
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import ormsgpack
import xxhash
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from statereel.base.limits import NESTING, TANGLE_LINKS, VALUE_BYTES
from statereel.codec.json_view import members
from statereel.model.values import Ref

_IMMUTABLE_TYPES = (str, int, float, bytes, complex, range, date, time, timedelta, Decimal, UUID, Enum, PurePath, type)
_CONTAINERS = (dict, list, tuple, deque)
_NO_DICT: dict[Any, Any] = {}  # shared, so that comparing a long history touches less memory
_NO_LIST: list[Any] = []
_LONG_LIST = 16

_BLOCK = 128
_RUNS_BEFORE_FLATTENING = 8

_MOST_NAMES = 512
_MOST_SLOTS = 64  # for one name: each parallel subgraph call has its own
_FEW_ITEMS = 8


class MutationCheck(NamedTuple):
    then: Any
    now: Any


IMMUTABLE = MutationCheck(None, None)
"""The check for a value that cannot change. It always passes."""
UNCHECKABLE = MutationCheck(False, True)
"""The check for a value whose changes cannot be detected. It always fails, so the value is encoded each time."""


def is_unchanged(then: Any, now: Any) -> bool:
    """Runs a mutation check, or a list of them."""
    try:
        return bool(then == now)
    except Exception:  # another thread is changing the value, or a new part cannot be compared
        return False


class EqualIf:
    """Compares equal to whatever passes `test`.

    The test is `__eq__` itself, so one written in C costs no Python call.
    """

    __slots__ = ("__eq__",)

    def __init__(self, test: Callable[[Any], bool]) -> None:
        self.__eq__ = test  # type: ignore[method-assign, assignment, unused-ignore]


def _identical_to(value: Any) -> EqualIf:
    """Matches only this object. An equal copy could change unnoticed later, and 1 must not match True."""
    return EqualIf(partial(is_, value))


def _reads_as(read: Callable[[Any], Any], then: Any) -> EqualIf:
    """Matches a value for which `read` still returns `then`."""
    return EqualIf(lambda value: then == read(value))


class _InOrder(dict[Any, Any]):
    """Compares equal to a dict only if the keys are in the same order."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return dict.__eq__(self, other) is True and list(self) == list(other)  # type: ignore[call-overload]

    __hash__ = None


def is_array(value: Any) -> bool:
    """Returns whether the value is a NumPy array, without importing NumPy."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


class _TooManyLinks(Exception):
    pass


def mutation_check_for(value: Any) -> MutationCheck | None:
    """Returns a check that detects a change anywhere inside the value, or None for a tangle that is too costly.

    It does not detect that the value itself has been replaced by another.
    """
    if value is None or issubclass(type(value), _IMMUTABLE_TYPES):
        return IMMUTABLE
    try:
        # The order of keys in a message means nothing, and a plain dict is compared much faster.
        return _Freezer(dict if isinstance(value, BaseMessage) else _InOrder).check(value)
    except _TooManyLinks:
        return None
    except Exception:  # the user's code raises, or another thread is changing the value
        return UNCHECKABLE


class _Freezer:
    """Builds a mutation check. Nested dicts and lists are copied; an object or a repeated part gets its own check."""

    def __init__(self, mapping: type[dict[Any, Any]]) -> None:
        self._mapping = mapping
        self._met: set[int] = set()
        self._queued: set[int] = set()
        self._todo: list[Any] = []
        self._links = 0

    def check(self, root: Any) -> MutationCheck:
        self._queue(root)
        checks = [check for value in self._todo for check in self._checks(value)]  # the list grows on the way
        return checks[0] if len(checks) == 1 else _joined(checks)

    def _queue(self, value: Any) -> None:
        if (key := id(value)) not in self._queued:
            self._queued.add(key)
            self._met.add(key)
            self._todo.append(value)
            return
        self._links += 1
        if self._links > TANGLE_LINKS + len(self._met):
            raise _TooManyLinks

    def _checks(self, value: Any) -> list[MutationCheck]:
        if isinstance(value, _CONTAINERS):
            return [MutationCheck(self._copy(value, 0), value)]
        if isinstance(value, BaseModel) and not value.model_config.get("validate_assignment"):
            # Validating an assignment would give it a new __dict__, which this check would not see.
            own = [part for part in (vars(value), value.__pydantic_extra__) if part is not None]
            return [MutationCheck(self._fields(part), part) for part in own]
        if isinstance(value, BaseModel) or is_dataclass(value):
            if not hasattr(type(value), "__slots__"):
                return [MutationCheck(self._fields(vars(value)), vars(value))]
            return [MutationCheck(_reads_as(members, self._fields(members(value) or {})), value)]
        if isinstance(value, set | frozenset):
            for item in list(value):
                self._frozen(item, 0)  # queues the objects inside its items
            return [MutationCheck(frozenset(value), value)]
        if isinstance(value, bytearray):
            return [MutationCheck(bytes(value), value)]
        if is_array(value) and not value.dtype.hasobject:
            return [MutationCheck(_reads_as(_fingerprint, _fingerprint(value)), value)]
        return [UNCHECKABLE]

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
        elif isinstance(value, _IMMUTABLE_TYPES):
            return _identical_to(value)
        self._queue(value)
        return _identical_to(value)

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
    if array.nbytes > VALUE_BYTES:  # it is recorded as a placeholder, so its contents do not matter
        return array.shape, array.dtype
    return array.shape, array.dtype, xxhash.xxh3_128_digest(array.ravel(order="K").view("uint8"))


# What the encoder remembers


@dataclass(eq=False, slots=True, weakref_slot=True)
class Encoded:
    """A live value that has been encoded, with what is needed to reuse its ref while it stays unchanged."""

    value: Any
    ref: Ref
    check: MutationCheck = IMMUTABLE
    children: "EncodedItems | None" = None
    """Its items or the values of its fields, if it was split."""
    keys: "EncodedItems | None" = None
    is_message: bool = False
    is_settled: bool = True
    """False if LangGraph itself may still change it, as when it gives an id to a message that has none."""
    moment: int = 0
    """The last moment (see `Encoder.moment`) in which it was found unchanged."""
    visit: int = 0
    """The number of the last call of `Encoder.put` that reached it."""
    repeats: int = 0
    """How many times it refers again to a split value that it already contains. A high count means a tangle."""

    def mark_unchanged(self, moment: int) -> None:
        self.moment = max(self.moment, moment)
        if self.children:
            self.children.moment = max(self.children.moment, moment)


_CHECK_OF = attrgetter("check")


def _joined(checks: Iterable[MutationCheck]) -> MutationCheck:
    sides = tuple(zip(*checks, strict=True))
    return MutationCheck(*sides) if sides else IMMUTABLE


class _FlatCheck:
    """The mutation checks of some messages, in a form that is quicker to run.

    Comparing two dicts looks up every key, and reads two hash tables that are seldom in the processor's cache. This
    gets the values of all the messages' fields as one list, most of which are compared by their address alone.
    The fields' names are not compared, since the class fixes them. It may fail although nothing has changed, as when
    fields are reordered.
    """

    def __init__(self, items: list[Encoded]) -> None:
        self._fields: list[dict[str, Any]] = []
        self._values: list[Any] = []
        self._empty: list[Any] = []
        self._rest = _joined([check for item in items for check in self._take(item)])

    def _take(self, item: Encoded) -> Iterator[MutationCheck]:
        """Takes in what it can of an item's check, and yields the rest."""
        if not item.is_message:
            yield item.check
            return
        for then, now in zip(*item.check, strict=True) if type(item.check.then) is tuple else [item.check]:
            if type(then) is dict and now is vars(item.value):
                self._fields.append(now)
                self._values += [now[name] if self._takes(part, now[name]) else part for name, part in then.items()]
            elif not self._takes(then, now):
                yield MutationCheck(then, now)

    def _takes(self, then: Any, now: Any) -> bool:
        """Returns whether this is an empty dict or list, which then only has to stay empty."""
        if (then is _NO_DICT or then is _NO_LIST) and type(now) is type(then):
            self._empty.append(now)
            return True
        return False

    def passes(self) -> bool:
        # The referents of a dict whose keys are strings are its values.
        values = gc.get_referents(*self._fields)
        return is_unchanged(self._values, values) and not any(self._empty) and is_unchanged(*self._rest)


class _Block:
    """Compares equal to anything while some consecutive items are unchanged. Versions of a long list share it."""

    def __init__(self, items: list[Encoded]) -> None:
        self._items, self._check = items, _joined(map(_CHECK_OF, items))
        self._flat: _FlatCheck | None = None
        self._runs = 0

    def __eq__(self, other: object) -> bool:
        if self._flat and self._flat.passes():
            return True
        self._flat = None
        if not is_unchanged(*self._check):
            return False
        self._runs += 1  # flattening pays only if the block lasts, which it does not in a sliding window
        if self._runs % _RUNS_BEFORE_FLATTENING == 0 and any(item.is_message for item in self._items):
            self._flat = _FlatCheck(self._items)
        return True

    __hash__ = None  # type: ignore[assignment]


@dataclass(eq=False, slots=True)
class EncodedItems:
    """The encoded items of a split value, as parallel lists, so that long ranges are compared and copied in C."""

    items: list[Any]
    encoded: list[Encoded] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    blocks: dict[int, _Block | None] = field(default_factory=dict)
    """The check of each full block of items, by its first position. Numbers need none."""
    ref: Ref = ""
    has_messages: bool = False
    is_settled: bool = True
    moment: int = 0

    def item_at(self, position: int) -> Encoded | None:
        if not 0 <= position < len(self.items):
            return None
        self.encoded[position].mark_unchanged(self.moment)  # checking the whole list checked this item too
        return self.encoded[position]

    def add(self, item: Encoded) -> None:
        self.encoded.append(item)
        self.refs.append(item.ref)
        self.has_messages = self.has_messages or item.is_message
        self.is_settled = self.is_settled and item.is_settled

    def add_numbers(self, refs: list[Ref]) -> None:
        """Appends numbers, which cannot change and so need no mutation check."""
        self.encoded += [_NUMBER] * len(refs)
        self.refs += refs

    def take(self, other: "EncodedItems", start: int, end: int) -> None:
        """Appends the items from `start` up to `end` of an earlier version, without encoding them again."""
        is_all = end - start == len(other.items)
        if other.blocks and start == len(self.encoded):
            self.blocks |= {at: block for at, block in other.blocks.items() if start <= at <= end - _BLOCK}
        encoded = other.encoded if is_all else other.encoded[start:end]
        self.encoded += encoded
        self.refs += other.refs if is_all else other.refs[start:end]
        if other.has_messages and not self.has_messages:
            self.has_messages = any(map(attrgetter("is_message"), encoded))
        if self.is_settled and not other.is_settled:
            self.is_settled = all(map(attrgetter("is_settled"), encoded))

    def finish(self) -> MutationCheck:
        """Returns one check of all the items. Call it after the last has been added."""
        covered = len(self.encoded) - len(self.encoded) % _BLOCK
        rest = _joined(map(_CHECK_OF, self.encoded[covered:]))
        if not covered:
            return rest
        for at in range(0, covered, _BLOCK):
            if at not in self.blocks:
                items = self.encoded[at : at + _BLOCK]
                self.blocks[at] = None if items.count(_NUMBER) == _BLOCK else _Block(items)
        return MutationCheck([rest.then, *self.blocks.values()], [rest.now, *[None] * len(self.blocks)])

    def count_unchanged(self, start: int, most: int) -> int:
        """Counts the items from `start` on, up to `most`, that pass their checks."""
        at, end = start, start + most
        while at < end:
            if at in self.blocks and at + _BLOCK <= end and is_unchanged(self.blocks[at], None):
                at += _BLOCK
            elif is_unchanged(*self.encoded[at].check):
                at += 1
            else:
                break
        return at - start


_NUMBER = Encoded(None, "=null")


def are_same_objects(one: list[Any], other: Collection[Any]) -> bool:
    return len(one) == len(other) and all(map(is_, one, other))


class PreviousValues:
    """The last value encoded in each slot, which the next value in that slot is likely to resemble.

    A slot is the `name`, `ns` and `role` that are passed to `Encoder.put`.
    """

    def __init__(self) -> None:
        self._by_name: dict[str, dict[tuple[str, str], Encoded]] = {}

    def own(self, name: str, ns: str, role: str) -> Encoded | None:
        return self._by_name[name].get((ns, role)) if name in self._by_name else None

    def like(self, value: Any, name: str, ns: str, role: str) -> Encoded | None:
        """Returns the earlier value that `value` most likely resembles.

        That is the last value of its own slot, unless another slot of this name starts with the same item. So a whole
        list that a node returns, or that a subgraph receives, is stored as a change to the field's list.
        """
        slots = self._by_name.get(name)
        if not slots:
            return None
        own = slots.get((ns, role))
        if type(value) in (list, dict) and len(value) > _FEW_ITEMS:
            first = next(iter(value.values() if type(value) is dict else value))
            for other in (own, *reversed(slots.values())):
                if (
                    other
                    and other.children
                    and len(other.children.items) > _FEW_ITEMS
                    and other.children.items[0] is first
                ):
                    return other
        return own or next(reversed(slots.values()))

    def keep(self, encoded: Encoded, name: str, ns: str, role: str) -> None:
        slots = self._by_name.get(name, {})
        _renew(slots, (ns, role), encoded, _MOST_SLOTS)
        _renew(self._by_name, name, slots, _MOST_NAMES)

    def forget(self, ns: str) -> None:
        """Drops a subgraph call's slots, except each name's newest value, which the parent graph is about to get."""
        for slots in self._by_name.values():
            for slot in list(slots)[:-1]:
                if slot[0] == ns:
                    del slots[slot]
            if (newest := next(reversed(slots)))[0] == ns:
                slots["", "from a subgraph"] = slots.pop(newest)


def _renew(entries: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    """Stores an entry as the newest, and drops the oldest beyond `most`. This is faster than RecentCache."""
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]
