"""Puts live values into a table, and encodes only what has changed since it last saw them."""

from itertools import count
from typing import Any, Self
from weakref import WeakValueDictionary

from statereel.codec.encoded import Encoded
from statereel.codec.leaves import atom_ref
from statereel.codec.slots import Slots
from statereel.codec.walk import Walk, is_atom
from statereel.model.values import Ref, Values


class Encoder:
    def __init__(self, table: Values) -> None:
        self.table = table
        self._slots = Slots()
        self._known: WeakValueDictionary[int, Encoded] = WeakValueDictionary()
        """By id, whatever the slots hold at any depth."""
        self._clock = count(1)
        self._moment: int | None = None
        self._last_moment = next(self._clock)

    def put(self, value: Any, name: str = "", ns: str = "", role: str = "") -> Ref:
        """`name` is the field or the like that the value belongs to, `ns` its graph, and `role` its use there."""
        if is_atom(value):
            return atom_ref(self.table, value)
        known = self._slots.own(name, ns, role)
        if known and known.value is value and known.moment == self._moment and known.is_settled:
            return known.ref
        visit = next(self._clock)
        walk = Walk(self.table, self._known, visit=visit, moment=self._moment or visit)
        encoded = walk.encode(value, self._slots.like(value, name, ns, role))
        self._slots.keep(encoded, name, ns, role)
        return encoded.ref

    def put_fields(self, refs: dict[str, Ref]) -> Ref:
        """A dict whose values are in the table already."""
        keys = self.table.add_list([self.table.add_json(key) for key in refs])
        return self.table.add_dict(keys, self.table.add_list(list(refs.values())))

    def moment(self, same: bool = False) -> Self:
        """For `with`. Within one moment each value is checked once. `same` says that none can have changed since."""
        if not same:
            self._last_moment = next(self._clock)
        return self

    def __enter__(self) -> None:
        self._moment = self._last_moment

    def __exit__(self, *exception: object) -> None:
        self._moment = None

    def forget(self, ns: str) -> None:
        """Lets go of the values of a subgraph call that has ended."""
        self._slots.forget(ns)
