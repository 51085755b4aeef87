"""Puts live values into a table, and encodes only what has changed since it last saw them."""

from collections.abc import Iterable
from functools import partial
from itertools import count
from operator import is_
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

from langchain_core.messages import BaseMessage
from pydantic_core import PydanticSerializationError, to_json

from statereel.base.limits import VALUE_BYTES
from statereel.codec.foreign import foreign
from statereel.codec.json_view import (
    MESSAGE_CLASSES,
    TOO_TANGLED,
    Look,
    are_json_scalars,
    is_json,
    look_at,
    message_members,
    placeholder,
)
from statereel.codec.mutation_check import STILL, UNKNOWN, Guard, Passes, guard_of, holds, is_array
from statereel.codec.serialization import find_flaw, reveals, serialize, serialize_object
from statereel.codec.splitting import (
    SCALARS,
    SMALL,
    Encoded,
    Parts,
    Row,
    are_same_objects,
    has_parts,
    is_small,
    is_split_as_a_field,
    parts_of,
)
from statereel.model.deltas import common_length
from statereel.model.json_text import dumps
from statereel.model.values import Kind, Node, Ref, Values

# The last value seen in each place, which the next one there is likely to resemble.

_MOST_NAMES = 512
_MOST_PLACES = 64  # for one name: parallel subgraphs each have their own
_FEW_ITEMS = 8


class Slots:
    def __init__(self) -> None:
        self._by_name: dict[str, dict[tuple[str, str], Encoded]] = {}

    def own(self, name: str, ns: str, role: str) -> Encoded | None:
        return self._by_name[name].get((ns, role)) if name in self._by_name else None

    def like(self, value: Any, name: str, ns: str, role: str) -> Encoded | None:
        """Its own place's last value, unless another place of that name has more of it.

        So a whole list that a node returns, or that a subgraph is given, builds on the field's.
        """
        places = self._by_name.get(name)
        if not places:
            return None
        own = places.get((ns, role))
        if type(value) in (list, dict) and len(value) > _FEW_ITEMS:
            first = next(iter(value.values() if type(value) is dict else value))
            for other in (own, *reversed(places.values())):
                if other and other.row and len(other.row.items) > _FEW_ITEMS and other.row.items[0] is first:
                    return other
        return own or next(reversed(places.values()))

    def keep(self, encoded: Encoded, name: str, ns: str, role: str) -> None:
        places = self._by_name.get(name, {})
        _renew(places, (ns, role), encoded, _MOST_PLACES)
        _renew(self._by_name, name, places, _MOST_NAMES)

    def forget(self, ns: str) -> None:
        """The newest value of each name stays: the graph around the subgraph is about to get it."""
        for places in self._by_name.values():
            for place in list(places)[:-1]:
                if place[0] == ns:
                    del places[place]
            if (newest := next(reversed(places)))[0] == ns:
                places["", "from a subgraph"] = places.pop(newest)


def _renew(entries: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]


# A value that is kept whole, as one node.

_CONSTANTS = {None: "=null", True: "=true", False: "=false"}
_STANDARD_MESSAGES = frozenset(MESSAGE_CLASSES.values())


def json_text(data: Any) -> str:
    """As `dumps`, and many times faster for numbers and long texts."""
    try:
        return to_json(data).decode()
    except PydanticSerializationError:  # a lone surrogate
        return dumps(data)


def atom_ref(table: Values, value: Any) -> Ref:
    """For None, a number or a short text. A step has dozens of these, so the usual ones take a short way."""
    kind = type(value)
    if value is None or kind is bool:
        return _CONSTANTS[value]
    if kind is int and value.bit_length() < 64:
        return f"={value}"
    if kind is str and value.isascii():
        return table.add_leaf(Node("json", json_text(value)))
    return table.add_leaf(leaf_of(value).node)


class Leaf(NamedTuple):
    node: Node
    is_tangle: bool = False


def leaf_of(value: Any) -> Leaf:
    if _raw_size(value) > VALUE_BYTES:
        return Leaf(_too_large(value))
    kind: Kind = "message" if issubclass(type(value), BaseMessage) else "object"
    try:
        data = message_members(value) if type(value) in _STANDARD_MESSAGES else value
        if is_json(data):
            flaw = find_flaw(value) if serialize(data) is None else None  # an integer past 64 bits, say
            node = Node("message" if kind == "message" else "json", json_text(data), flaw=flaw)
            return Leaf(node if len(node.text) <= VALUE_BYTES else _too_large(value))
        look = look_at(value)
    except Exception:  # a value whose own code raises, or that another thread is changing
        keys: set[str] = set()
        look = Look(placeholder(value, keys=keys), keys)
    if kind == "message" and "$type" in look.view:
        kind = "object"
    return Leaf(_with_blob(value, kind, look), look.is_tangle)


def _with_blob(value: Any, kind: Kind, look: Look) -> Node:
    text, name = json_text(look.view), type(value).__name__
    if len(text) > VALUE_BYTES:
        return _too_large(value)
    if look.is_tangle:
        return Node(kind, text, name, flaw=f" {name}")
    if type(value) in (set, frozenset) and are_json_scalars(list(value)):
        # A set's own order changes as it grows, and from process to process.
        blob = serialize(foreign("builtins", name, look.view, by_keyword=False))
    else:
        blob = serialize_object(value)
    if blob is None:
        return Node(kind, text, name, flaw=find_flaw(value))
    if len(blob) > VALUE_BYTES:
        return _too_large(value)
    return Node(kind, text, name, blob=None if reveals(blob, look.keys) else blob)


def _raw_size(value: Any) -> int:
    if issubclass(type(value), str | bytes | bytearray):
        return len(value)
    return int(value.nbytes) if is_array(value) else 0


def too_tangled(value: Any) -> Node:
    return _with_blob(value, "object", Look(placeholder(value, TOO_TANGLED), set(), is_tangle=True))


def _too_large(value: Any) -> Node:
    text = dumps(placeholder(value, f"<over {VALUE_BYTES // 10**6} MB, and not recorded>"))
    return Node("object", text, f"{type(value).__name__} over the size limit")


# One value's way into the table.
#
# A large value is split into its parts. A part that is still the same object, and whose guard holds, keeps its ref. One
# that has changed is told which earlier value stood in its place, and shares what it can with that.

_SPLIT_DEPTH = 24  # deeper values are kept whole
_MOST_TANGLES = 1  # in one value. Each may hold all the others, so with more the value is kept whole
_MOST_REPEATS = 2_000  # inside parts that are repeats themselves, which is how a value's size explodes
_SHORT_TEXT = 100
_MANY_NUMBERS = 32


class _Tangled(Exception):
    """The value with this id, which is being split, has to be kept whole."""

    def __init__(self, value_id: int) -> None:
        self.value_id = value_id


class Walk:
    def __init__(self, table: Values, known: WeakValueDictionary[int, Encoded], visit: int, moment: int) -> None:
        self._table, self._known, self._visit, self._moment = table, known, visit, moment
        self._within: list[int] = []
        self._tangles = self._repeats = self._nested_repeats = 0

    def encode(self, value: Any, like: Encoded | None) -> Encoded:
        kind = type(value)
        if is_atom(value):
            return Encoded(value, atom_ref(self._table, value))
        if not self._within and is_split_as_a_field(value) and is_small(value):
            # As a part of something else it would be a leaf, so this form is known to its slot alone.
            return like if like and like.value is value and self._is_unchanged(like) else self._split(value, like)
        key = id(value)
        known = self._known.get(key)
        if known and self._is_unchanged(known):
            self._count_repeats(known)
            return known
        if key in self._within:
            raise _Tangled(key)
        if kind is str:
            encoded = self._text(value, like)
        elif issubclass(kind, BaseMessage) or len(self._within) >= _SPLIT_DEPTH or is_small(value):
            encoded = self._leaf(value, known or like)
        else:
            encoded = self._split(value, known or like)
        encoded.visit = self._visit
        self._known[key] = encoded
        return encoded

    def _is_unchanged(self, encoded: Encoded) -> bool:
        if encoded.moment == self._moment and (encoded.is_settled or encoded.visit == self._visit):
            return True
        if not holds(*encoded.guard):
            return False
        encoded.held_at(self._moment)
        return True

    def _count_repeats(self, encoded: Encoded) -> None:
        self._repeats += encoded.repeats
        if encoded.row and encoded.visit == self._visit:
            self._repeats += 1
            self._nested_repeats += encoded.repeats
            if self._nested_repeats > _MOST_REPEATS:
                raise _Tangled(self._within[0])
        encoded.visit = self._visit

    # Whole

    def _text(self, text: str, like: Encoded | None) -> Encoded:
        if like is None or type(like.value) is not str or not SMALL < len(like.value) < len(text) <= VALUE_BYTES:
            return self._leaf(text, like)
        if not text.startswith(like.value):
            return self._leaf(text, like)
        node, tail = self._table.nodes[like.ref], text[len(like.value) :]
        if node.kind != "json" or node.flaw or serialize(tail) is None:  # too large, or with a lone surrogate
            return self._leaf(text, like)
        return Encoded(text, self._table.add_longer(like.ref, tail))

    def _leaf(self, value: Any, like: Encoded | None) -> Encoded:
        guard = guard_of(value)  # first, so that what another thread changes meanwhile is seen the next time
        is_message = issubclass(type(value), BaseMessage)
        if guard or is_message:
            node, is_tangle = leaf_of(value)
        else:
            node, is_tangle, guard = too_tangled(value), True, STILL  # it reads the same, whatever changes in it
        if is_tangle and not is_message:
            self._count_tangle()
        return Encoded(
            value,
            self._table.add_leaf(node, like.ref if like else None),
            guard or UNKNOWN,
            is_message=is_message,
            is_settled=not is_message or value.id is not None,
            moment=self._moment,
        )

    def _count_tangle(self) -> None:
        self._tangles += 1
        if self._tangles > _MOST_TANGLES and self._within:
            raise _Tangled(self._within[0])

    # Part by part

    def _split(self, value: Any, like: Encoded | None) -> Encoded:
        parts = parts_of(value)
        if parts is None:
            return self._leaf(value, like)
        repeats = self._repeats
        self._within.append(id(value))
        try:
            encoded = self._from_parts(value, parts, like)
        except _Tangled as tangled:
            if tangled.value_id != id(value):
                raise
            encoded = None
        finally:
            self._within.pop()
        if encoded is None:
            return self._leaf(value, like)
        encoded.repeats = self._repeats - repeats
        return encoded

    def _from_parts(self, value: Any, parts: Parts, like: Encoded | None) -> Encoded:
        if like is None or like.row is None or (like.keys is None) != (parts.keys is None):
            old, old_keys = Row([]), Row([])
        else:
            old, old_keys = like.row, like.keys or Row([])
        row = self._row(parts.values, old, parts.keys, old_keys.items)
        guard = Guard((Passes(partial(has_parts, parts)), row.then), (value, row.now))
        encoded = Encoded(value, "", guard, row, is_settled=row.is_settled, moment=self._moment)
        if parts.keys is None:
            encoded.ref = self._add(row, old, parts.type)
            return encoded
        if old_keys.ref and old_keys.items == parts.keys:
            encoded.keys = old_keys
        else:
            encoded.keys = self._row(parts.keys, old_keys)
            self._add(encoded.keys, old_keys)
        encoded.ref = self._table.add_dict(encoded.keys.ref, self._add(row, old), parts.type, parts.module)
        return encoded

    def _add(self, row: Row, old: Row, type: str = "") -> Ref:
        type = type or ("messages" if row.has_messages else "")
        row.ref = self._table.add_list(row.refs, old.ref or None, type, base_items=old.refs)
        return row.ref

    def _row(self, items: list[Any], old: Row, keys: list[str] | None = None, old_keys: list[str] | None = None) -> Row:
        """Takes stretches of the old row wherever they are now, and encodes the rest."""
        row, by_id, by_key = Row(items, moment=self._moment), _Index(map(id, old.items)), _Index(old_keys or ())
        may_be_numbers = True
        start = 0  # where the next item is expected in the old row
        while (at := len(row.refs)) < len(items):
            item = items[at]
            if start < len(old.items) and old.items[start] is not item and self._may_be_old(item):
                start = by_id.get(id(item), start)
            if length := self._unchanged_from(items, at, old, start):
                row.take(old, start, start + length)
            if length < _MANY_NUMBERS and may_be_numbers and type(item) in SCALARS:
                may_be_numbers = False
                row.add_numbers(_number_refs(items[len(row.refs) :]))
            if len(row.refs) == at:
                place = by_key.get(keys[at], -1) if keys and start < len(old.items) else start
                neighbour = row.encoded[-1] if at else None  # with no predecessor, it may resemble that
                row.add(self.encode(item, old.item_at(place) or neighbour))
            start += len(row.refs) - at
        return row

    def _may_be_old(self, item: Any) -> bool:
        """Looking an item up costs a pass over the old row, which a new item would waste."""
        return is_atom(item) or id(item) in self._known

    def _unchanged_from(self, items: list[Any], at: int, old: Row, start: int) -> int:
        """How many items from here on are the old row's very objects, as they were."""
        if start >= len(old.items) or old.items[start] is not items[at]:
            return 0
        is_all = at == start == 0 and len(items) >= len(old.items) and all(map(is_, old.items, items))
        length = len(old.items) if is_all else common_length(old.items, start, items, at, are_same_objects)
        if (old.moment == self._moment and old.is_settled) or (is_all and holds(old.then, old.now)):
            return length
        return common_length(old.then, start, old.now, start, holds, most=length)


class _Index:
    """The position of each key, worked out when one is first asked for."""

    def __init__(self, keys: Iterable[Any]) -> None:
        self._keys = keys
        self._positions: dict[Any, int] | None = None

    def get(self, key: Any, default: int) -> int:
        if self._positions is None:
            self._positions = dict(zip(self._keys, count()))
        return self._positions.get(key, default)


def is_atom(value: Any) -> bool:
    """Cheaper to encode than to remember."""
    kind = type(value)
    return kind in SCALARS or (kind is str and len(value) <= _SHORT_TEXT)


def _number_refs(items: list[Any]) -> list[Ref]:
    """For many plain numbers at once; for anything else, none."""
    if len(items) < _MANY_NUMBERS or not set(map(type, items)) <= SCALARS:
        return []
    if not are_json_scalars(items) or serialize(items) is None:
        return []
    return ("=" + json_text(items)[1:-1].replace(",", ",=")).split(",")


# Puts live values into a table, and encodes only what has changed since it last saw them.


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
