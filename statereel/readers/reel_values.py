"""Checks the values of a reel, which anyone may have written. A few bytes of it can stand for a great many."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import ormsgpack

from statereel import limits
from statereel.model.appends import as_append, is_string, text_length
from statereel.model.patches import length_of
from statereel.model.reelfile import ReelNode
from statereel.model.values import EMPTY_LIST, Node, Ref, Values

_LONGEST_BLOB = 2 * limits.VALUE_BYTES
_LARGEST_VALUE = 4 * limits.UNPACKED_BYTES


def checked_table(nodes: dict[str, ReelNode]) -> Values:
    """Raises, with any kind of exception, if a node is not sound."""
    checker = _Checker()
    for ref, node in nodes.items():
        blob = None if node.blob is None else b64decode(node.blob)
        checker.add(ref, Node(node.kind, node.text, node.type, blob, node.flaw, node.base))
    return checker.table


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _checked_length(parts: Sequence[Any], new_part: type, base_length: int) -> int:
    """Of the sequence that these parts make."""
    _require(isinstance(parts, list))
    for part in parts:
        if not isinstance(part, new_part):
            start, end = part
            _require(type(part) is list and type(start) is type(end) is int and 0 <= start < end <= base_length)
    return length_of(parts)


class _Checker:
    def __init__(self) -> None:
        self.table = Values()
        self._depths: dict[Ref, int] = {}
        self._blob_lengths: dict[Ref, int] = {}
        self._lists_of_strings = {EMPTY_LIST}
        self._room_to_expand = limits.UNPACKED_BYTES

    def add(self, ref: Ref, node: Node) -> None:
        table = self.table
        table.nodes[ref] = table.unsaved[ref] = node
        _require(ref.startswith("#") and (node.base is None or table.is_leaf(ref)))
        # Each node may point only at earlier ones, so there is no cycle.
        _require(all(child != ref and table.has(child) for child in table.children(ref)))
        if node.kind == "list":
            self._list(ref)
        elif node.kind == "dict":
            self._dict(ref)
        elif node.base is not None:
            self._patch(ref, node, node.base)
        else:
            self._blob_lengths[ref] = len(node.blob or b"")
            self._leaf(ref)
        _require(self._depths.get(ref, 0) <= limits.JSON_NESTING and table.size(ref) <= _LARGEST_VALUE)

    def _list(self, ref: Ref) -> None:
        table = self.table
        base, length, parts = table.parsed(ref)
        _require(base is None or table.kind(base) == "list")
        items = [part for part in parts if isinstance(part, str)]
        kept = _checked_length(parts, str, table.length(base) if base else 0) - length_of(items)
        _require(length == kept + len(items) <= limits.JSON_VALUES)
        self._depths[ref] = max([self._depths.get(base, 1), *(self._depths.get(item, 0) + 1 for item in items)])
        if (base or EMPTY_LIST) in self._lists_of_strings and all(is_string(table, item) for item in items):
            self._lists_of_strings.add(ref)

    def _dict(self, ref: Ref) -> None:
        table = self.table
        keys, values, *module = table.parsed(ref)
        _require(table.kind(keys) == table.kind(values) == "list" and table.length(keys) == table.length(values))
        _require(keys in self._lists_of_strings or all(is_string(table, key) for key in table.items(keys)))
        self._lists_of_strings.add(keys)
        self._depths[ref] = self._depths.get(values, 1)
        if module:  # whether its class may be built is decided when a graph is there
            [name] = module
            _require(isinstance(name, str) and name and table.type(ref))

    def _leaf(self, ref: Ref) -> None:
        value = self.table.view(ref)
        _require(self.table.kind(ref) != "message" or {"type", "id", "content"} <= value.keys())

    def _patch(self, ref: Ref, node: Node, base: Ref) -> None:
        table, patch = self.table, self.table.patch(ref)
        _require(base in self._blob_lengths)  # an earlier leaf
        length = _checked_length(patch.parts, str, text_length(table, base))
        _require(0 < length <= limits.VALUE_BYTES and type(patch.size) is int and length <= patch.size <= 4 * length)
        _require(isinstance(patch.opening, str) and len(patch.opening) == 1)
        blob_parts = ormsgpack.unpackb(node.blob) if node.blob else []
        self._blob_lengths[ref] = _checked_length(blob_parts, bytes, self._blob_lengths[base])
        _require(self._blob_lengths[ref] <= _LONGEST_BLOB)
        if as_append(table, ref):  # which has parsed all that is new
            _require(patch.opening == '"')
        elif length <= self._room_to_expand:
            # Only its whole text shows that a patch makes JSON. An honest reel can hold far too much to try them all.
            self._room_to_expand -= length
            _require(table.text(ref)[0] == patch.opening)
            self._leaf(ref)
