"""What the encoder remembers of a live value, so that it need not encode it again."""

from collections.abc import Collection
from dataclasses import dataclass, field
from operator import attrgetter, is_
from typing import Any

from statereel.codec.guards import STILL, Guard
from statereel.model.values import Ref


@dataclass(eq=False, slots=True, weakref_slot=True)
class Encoded:
    value: Any
    ref: Ref
    guard: Guard = STILL
    row: "Row | None" = None
    """Its items or its fields' values, if it was split."""
    keys: "Row | None" = None
    is_message: bool = False
    is_settled: bool = True
    """False where LangGraph itself may yet change it, as it does a message that has no id."""
    moment: int = 0
    """When its guard was last seen to hold."""
    visit: int = 0
    """The last call of `put` that came upon it."""
    repeats: int = 0
    """How often it holds a split part that it holds already."""

    def held_at(self, moment: int) -> None:
        self.moment = max(self.moment, moment)
        if self.row:
            self.row.moment = max(self.row.moment, moment)


@dataclass(eq=False, slots=True)
class Row:
    """A list of encoded items, column by column, so that long stretches are compared and copied in C."""

    items: list[Any]
    encoded: list[Encoded] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    then: list[Any] = field(default_factory=list)
    now: list[Any] = field(default_factory=list)
    ref: Ref = ""
    has_messages: bool = False
    is_settled: bool = True
    moment: int = 0

    def item_at(self, position: int) -> Encoded | None:
        if not 0 <= position < len(self.items):
            return None
        self.encoded[position].held_at(self.moment)  # the row's guard includes it
        return self.encoded[position]

    def add(self, item: Encoded) -> None:
        self.encoded.append(item)
        self.refs.append(item.ref)
        self.then.append(item.guard.then)
        self.now.append(item.guard.now)
        self.has_messages = self.has_messages or item.is_message
        self.is_settled = self.is_settled and item.is_settled

    def add_numbers(self, refs: list[Ref]) -> None:
        self.encoded += [_NUMBER] * len(refs)
        self.refs += refs
        self.then += [None] * len(refs)
        self.now += [None] * len(refs)

    def take(self, other: "Row", start: int, end: int) -> None:
        is_all = end - start == len(other.items)
        encoded = other.encoded if is_all else other.encoded[start:end]
        self.encoded += encoded
        self.refs += other.refs if is_all else other.refs[start:end]
        self.then += other.then if is_all else other.then[start:end]
        self.now += other.now if is_all else other.now[start:end]
        if other.has_messages and not self.has_messages:
            self.has_messages = any(map(attrgetter("is_message"), encoded))
        if self.is_settled and not other.is_settled:
            self.is_settled = all(map(attrgetter("is_settled"), encoded))


_NUMBER = Encoded(None, "=null")


def are_same_objects(one: list[Any], other: Collection[Any]) -> bool:
    return len(one) == len(other) and all(map(is_, one, other))
