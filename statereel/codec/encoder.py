"""Puts live values into a value table, and encodes only what has changed since it last saw them.

This runs for every value of every recorded step, so avoid adding work here. Even `id()` is slow, because each call goes
through the recorder's audit hook.
"""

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
    ValueView,
    are_json_scalars,
    build_view,
    is_json,
    message_members,
    placeholder,
)
from statereel.codec.mutation_check import (
    IMMUTABLE,
    UNCHECKABLE,
    Encoded,
    EncodedItems,
    EqualIf,
    MutationCheck,
    PreviousValues,
    are_same_objects,
    is_array,
    is_unchanged,
    mutation_check_for,
)
from statereel.codec.serialization import (
    SCALARS,
    SMALL,
    SplitValue,
    contains_secret,
    find_flaw,
    has_parts,
    is_small,
    is_split_as_a_field,
    parts_of,
    serialize,
    serialize_object,
)
from statereel.model.deltas import common_length
from statereel.model.json_text import dumps
from statereel.model.values import Kind, Node, Ref, Values

_CONSTANTS = {None: "=null", True: "=true", False: "=false"}
_STANDARD_MESSAGES = frozenset(MESSAGE_CLASSES.values())

_SPLIT_DEPTH = 24  # deeper values are stored whole
_MOST_TANGLES = 1  # in one value. Each may contain all the others, so a value with more is stored whole
_MOST_REPEATS = 2_000  # counted inside parts that are themselves repeated, which makes a value's size explode
_SHORT_TEXT = 100
_MANY_NUMBERS = 32


class Encoder:
    """Adds live values to a table, and remembers them so that unchanged parts are not encoded again."""

    def __init__(self, table: Values) -> None:
        self.table = table
        self._slots = PreviousValues()
        self._known: WeakValueDictionary[int, Encoded] = WeakValueDictionary()
        """Every value that the slots hold, at any depth, by its id."""
        self._clock = count(1)
        self._moment: int | None = None
        self._last_moment = next(self._clock)

    def put(self, value: Any, name: str = "", ns: str = "", role: str = "") -> Ref:
        """Adds a value to the table and returns its ref.

        The other arguments help to find an earlier version of it: `name` is the field that the value belongs to, `ns`
        the namespace of its graph, and `role` what it is used for there, such as a write.
        """
        if _is_atom(value):
            return _atom_ref(self.table, value)
        known = self._slots.own(name, ns, role)
        if known and known.value is value and known.moment == self._moment and known.is_settled:
            return known.ref
        visit = next(self._clock)
        walk = _ValueWalk(self.table, self._known, visit=visit, moment=self._moment or visit)
        encoded = walk.encode(value, self._slots.like(value, name, ns, role))
        self._slots.keep(encoded, name, ns, role)
        return encoded.ref

    def put_fields(self, refs: dict[str, Ref]) -> Ref:
        """Adds a dict whose values are already in the table, and returns its ref."""
        keys = self.table.add_list([self.table.add_json(key) for key in refs])
        return self.table.add_dict(keys, self.table.add_list(list(refs.values())))

    def moment(self, same: bool = False) -> Self:
        """Returns a context manager for a moment: a block in which no value changes, so each is checked only once.

        Pass `same` to continue the previous moment, if no value can have changed since then.
        """
        if not same:
            self._last_moment = next(self._clock)
        return self

    def __enter__(self) -> None:
        self._moment = self._last_moment

    def __exit__(self, *exception: object) -> None:
        self._moment = None

    def forget(self, ns: str) -> None:
        """Releases the values of a subgraph call that has ended."""
        self._slots.forget(ns)


class _Tangled(Exception):
    """Raised while splitting, to say that the enclosing value with this id has to be stored whole."""

    def __init__(self, value_id: int) -> None:
        self.value_id = value_id


class _ValueWalk:
    """Encodes one value for one call of `Encoder.put`.

    A large value is split into its parts. A part that is still the same object, and passes its mutation check, keeps
    its ref. A changed part is encoded with `like`, the earlier value in its position, and shares what it can with that.
    """

    def __init__(self, table: Values, known: WeakValueDictionary[int, Encoded], visit: int, moment: int) -> None:
        self._table, self._known, self._visit, self._moment = table, known, visit, moment
        self._within: list[int] = []
        self._tangles = self._repeats = self._nested_repeats = 0

    def encode(self, value: Any, like: Encoded | None) -> Encoded:
        kind = type(value)
        if _is_atom(value):
            return Encoded(value, _atom_ref(self._table, value))
        if not self._within and is_split_as_a_field(value) and is_small(value):
            # Inside another value it would be stored whole, so only its slot remembers this split form.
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
        if not is_unchanged(*encoded.check):
            return False
        encoded.mark_unchanged(self._moment)
        return True

    def _count_repeats(self, encoded: Encoded) -> None:
        """Counts a reused part, and stops the splitting if the value turns out to be a tangle."""
        self._repeats += encoded.repeats
        if encoded.children and encoded.visit == self._visit:
            self._repeats += 1
            self._nested_repeats += encoded.repeats
            if self._nested_repeats > _MOST_REPEATS:
                raise _Tangled(self._within[0])
        encoded.visit = self._visit

    # Storing a value whole

    def _text(self, text: str, like: Encoded | None) -> Encoded:
        """Encodes a long text. If it extends the earlier text, only the new ending is stored."""
        if like is None or type(like.value) is not str or not SMALL < len(like.value) < len(text) <= VALUE_BYTES:
            return self._leaf(text, like)
        if not text.startswith(like.value):
            return self._leaf(text, like)
        node, tail = self._table.nodes[like.ref], text[len(like.value) :]
        if node.kind != "json" or node.flaw or serialize(tail) is None:  # too large, or with a lone surrogate
            return self._leaf(text, like)
        return Encoded(text, self._table.add_longer(like.ref, tail))

    def _leaf(self, value: Any, like: Encoded | None) -> Encoded:
        check = mutation_check_for(value)  # first, so that a concurrent change is detected next time
        is_message = issubclass(type(value), BaseMessage)
        if check or is_message:
            node, is_tangle = leaf_of(value)
        else:
            node, is_tangle, check = _too_tangled(value), True, IMMUTABLE  # its placeholder never changes
        if is_tangle and not is_message:
            self._count_tangle()
        return Encoded(
            value,
            self._table.add_leaf(node, like.ref if like else None),
            check or UNCHECKABLE,
            is_message=is_message,
            is_settled=not is_message or value.id is not None,
            moment=self._moment,
        )

    def _count_tangle(self) -> None:
        self._tangles += 1
        if self._tangles > _MOST_TANGLES and self._within:
            raise _Tangled(self._within[0])

    # Splitting a value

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

    def _from_parts(self, value: Any, parts: SplitValue, like: Encoded | None) -> Encoded:
        if like is None or like.children is None or (like.keys is None) != (parts.keys is None):
            old, old_keys = EncodedItems([]), EncodedItems([])
        else:
            old, old_keys = like.children, like.keys or EncodedItems([])
        children = self._encode_items(parts.values, old, parts.keys, old_keys.items)
        then, now = children.finish()
        check = MutationCheck((EqualIf(partial(has_parts, parts)), then), (value, now))
        encoded = Encoded(value, "", check, children, is_settled=children.is_settled, moment=self._moment)
        if parts.keys is None:
            encoded.ref = self._add(children, old, parts.type)
            return encoded
        if old_keys.ref and old_keys.items == parts.keys:
            encoded.keys = old_keys
        else:
            encoded.keys = self._encode_items(parts.keys, old_keys)
            self._add(encoded.keys, old_keys)
        encoded.ref = self._table.add_dict(encoded.keys.ref, self._add(children, old), parts.type, parts.module)
        return encoded

    def _add(self, children: EncodedItems, old: EncodedItems, type: str = "") -> Ref:
        type = type or ("messages" if children.has_messages else "")
        children.ref = self._table.add_list(children.refs, old.ref or None, type, base_items=old.refs)
        return children.ref

    def _encode_items(
        self, items: list[Any], old: EncodedItems, keys: list[str] | None = None, old_keys: list[str] | None = None
    ) -> EncodedItems:
        """Encodes a list of items, reusing each unchanged range of `old`, even if that range has moved."""
        children, by_id, by_key = (
            EncodedItems(items, moment=self._moment),
            _Index(map(id, old.items)),
            _Index(old_keys or ()),
        )
        may_be_numbers = True
        start = 0  # where the next item is expected in `old`
        while (at := len(children.refs)) < len(items):
            item = items[at]
            if start < len(old.items) and old.items[start] is not item and self._may_be_old(item):
                start = by_id.get(id(item), start)
            if length := self._unchanged_from(items, at, old, start):
                children.take(old, start, start + length)
            if length < _MANY_NUMBERS and may_be_numbers and type(item) in SCALARS:
                may_be_numbers = False
                children.add_numbers(_number_refs(items[len(children.refs) :]))
            if len(children.refs) == at:
                slot = by_key.get(keys[at], -1) if keys and start < len(old.items) else start
                neighbour = children.encoded[-1] if at else None  # a new item may resemble the one before it
                children.add(self.encode(item, old.item_at(slot) or neighbour))
            start += len(children.refs) - at
        return children

    def _may_be_old(self, item: Any) -> bool:
        """Returns False for an item that is certainly new, which saves a search through the old items."""
        return _is_atom(item) or id(item) in self._known

    def _unchanged_from(self, items: list[Any], at: int, old: EncodedItems, start: int) -> int:
        """Counts the items from `at` on that are the same objects as those of `old` from `start` on, and unchanged."""
        if start >= len(old.items) or old.items[start] is not items[at]:
            return 0
        is_all = at == start == 0 and len(items) >= len(old.items) and all(map(is_, old.items, items))
        length = len(old.items) if is_all else common_length(old.items, start, items, at, are_same_objects)
        return length if old.moment == self._moment and old.is_settled else old.count_unchanged(start, length)


class _Index:
    """Maps each key to its position. The map is built at the first lookup."""

    def __init__(self, keys: Iterable[Any]) -> None:
        self._keys = keys
        self._positions: dict[Any, int] | None = None

    def get(self, key: Any, default: int) -> int:
        if self._positions is None:
            self._positions = dict(zip(self._keys, count()))
        return self._positions.get(key, default)


def _is_atom(value: Any) -> bool:
    """Returns whether the value is None, a number or a short text, which is cheaper to encode than to remember."""
    kind = type(value)
    return kind in SCALARS or (kind is str and len(value) <= _SHORT_TEXT)


def _number_refs(items: list[Any]) -> list[Ref]:
    """Returns the refs of a long list of plain numbers in one step, or an empty list for anything else."""
    if len(items) < _MANY_NUMBERS or not set(map(type, items)) <= SCALARS:
        return []
    if not are_json_scalars(items) or serialize(items) is None:
        return []
    return ("=" + json_text(items)[1:-1].replace(",", ",=")).split(",")


# Values that are stored whole


def json_text(data: Any) -> str:
    """Returns the same text as `dumps`, many times faster for numbers and long texts."""
    try:
        return to_json(data).decode()
    except PydanticSerializationError:  # a lone surrogate
        return dumps(data)


def _atom_ref(table: Values, value: Any) -> Ref:
    """Returns the ref of None, a number or a short text. A step has dozens, so the common ones have a fast path."""
    kind = type(value)
    if value is None or kind is bool:
        return _CONSTANTS[value]
    if kind is int and value.bit_length() < 64:
        return f"={value}"
    if kind is str and value.isascii():
        return table.add_leaf(Node("json", json_text(value)))
    return table.add_leaf(leaf_of(value).node)


class Leaf(NamedTuple):
    """The node for a value that is stored whole."""

    node: Node
    is_tangle: bool = False


def leaf_of(value: Any) -> Leaf:
    """Encodes a value whole: its view, and its blob if the view alone cannot rebuild it."""
    if _raw_size(value) > VALUE_BYTES:
        return Leaf(_too_large(value))
    kind: Kind = "message" if issubclass(type(value), BaseMessage) else "object"
    try:
        data = message_members(value) if type(value) in _STANDARD_MESSAGES else value
        if is_json(data):
            flaw = find_flaw(value) if serialize(data) is None else None  # an integer past 64 bits, say
            node = Node("message" if kind == "message" else "json", json_text(data), flaw=flaw)
            return Leaf(node if len(node.text) <= VALUE_BYTES else _too_large(value))
        shown = build_view(value)
    except Exception:  # the user's code raises, or another thread is changing the value
        keys: set[str] = set()
        shown = ValueView(placeholder(value, keys=keys), keys)
    if kind == "message" and "$type" in shown.view:
        kind = "object"
    return Leaf(_with_blob(value, kind, shown), shown.is_tangle)


def _with_blob(value: Any, kind: Kind, shown: ValueView) -> Node:
    """Returns the node for a value that is not plain JSON. The blob is left out if it would store a key."""
    text, name = json_text(shown.view), type(value).__name__
    if len(text) > VALUE_BYTES:
        return _too_large(value)
    if shown.is_tangle:
        return Node(kind, text, name, flaw=f" {name}")
    if type(value) in (set, frozenset) and are_json_scalars(list(value)):
        # Serialize the sorted view: a set's order changes as it grows, and from process to process.
        blob = serialize(foreign("builtins", name, shown.view, by_keyword=False))
    else:
        blob = serialize_object(value)
    if blob is None:
        return Node(kind, text, name, flaw=find_flaw(value))
    if len(blob) > VALUE_BYTES:
        return _too_large(value)
    return Node(kind, text, name, blob=None if contains_secret(blob, shown.keys) else blob)


def _raw_size(value: Any) -> int:
    if issubclass(type(value), str | bytes | bytearray):
        return len(value)
    return int(value.nbytes) if is_array(value) else 0


def _too_tangled(value: Any) -> Node:
    return _with_blob(value, "object", ValueView(placeholder(value, TOO_TANGLED), set(), is_tangle=True))


def _too_large(value: Any) -> Node:
    text = dumps(placeholder(value, f"<over {VALUE_BYTES // 10**6} MB, and not recorded>"))
    return Node("object", text, f"{type(value).__name__} over the size limit")
