"""The table of content-addressed values that a run points into.

A ref is "=" and a JSON text, or "#" and the hash of a value. Equal values have equal refs. A list, or a long leaf,
is kept as ranges of an earlier one plus what is new, so size follows what changed.
"""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, MutableMapping
from typing import Annotated, Any, Literal, NamedTuple

import ormsgpack
import xxhash

from statereel.model import deltas
from statereel.model.deltas import length_of
from statereel.model.json_text import dumps
from statereel.model.recent_cache import RecentCache

# The table of content-addressed values that a run points into.

Ref = Annotated[str, "ref"]
Kind = Literal["json", "message", "object", "list", "dict"]
Part = Ref | deltas.Range

EMPTY_LIST: Ref = "=[]"
_INLINE_CHARS = 40
_SHORTEST_PATCHED = 1_000
_LARGE_LEAF = 16_000
_SHORT_LIST = 8
_MOST_PARSED = 50_000


class Node(NamedTuple):
    kind: Kind
    text: str
    """JSON: the view of a leaf, or its Patch; [base, length, parts] of a list; [keys, values] of a dict.

    The dict of a model's or a dataclass's fields has a third item, the module of its class.
    """
    type: str = ""
    blob: bytes | None = None
    """LangGraph's serialization, where the view alone cannot rebuild the value. With a base, its parts in msgpack."""
    flaw: str | None = None
    """Set where a checkpointer would fail: the path inside this leaf, a space, and the type there."""
    base: Ref | None = None
    """The leaf that this one is a patch of. Read such a leaf by `Values.text` and `Values.blob`."""

    @property
    def is_lost(self) -> bool:
        """Kept for viewing only."""
        return self.kind in ("object", "message") and bool(self.type) and self.blob is None


class Patch(NamedTuple):
    opening: str
    """The whole text's first character, which tells what kind of JSON it is."""
    size: int
    """The whole text's bytes."""
    parts: list[str | deltas.Range]
    """Ranges count code points."""


def address(*pieces: str, blob: bytes | None = None) -> Ref:
    digest = hashlib.sha256("\0".join(pieces).encode())
    if blob:
        digest.update(blob if len(blob) < _LARGE_LEAF else xxhash.xxh3_128_digest(blob))
    return _ref_of(digest)


def _ref_of(digest: Any) -> Ref:
    return "#" + base64.urlsafe_b64encode(digest.digest()[:12]).decode()


def refs_in(json_text: str) -> list[Ref]:
    """Every ref in some records' JSON. Text that merely looks like one is in no table, and so harmless."""
    return re.findall(r'"(#[\w-]{16})"', json_text)


class Values:
    def __init__(self, nodes: MutableMapping[Ref, Node] | None = None) -> None:
        self.nodes = nodes if nodes is not None else {}
        self.unsaved: dict[Ref, Node] = {}
        self.classes: set[tuple[str, str]] | None = None
        """For data from elsewhere, the only classes that may be built from it."""
        self.modules: dict[str, str] = {}
        """For a module that the data names, the name that its file has been loaded under now."""
        self._added: set[Ref] = set()
        self._parsed: dict[Ref, Any] = {}
        self._sizes: dict[Ref, int] = {}
        self._last_delta: tuple[tuple[Ref, Ref], tuple[list[Ref], list[Ref]]] | None = None
        self._lists = RecentCache[Ref, list[Ref]](32)
        self._texts = RecentCache[Ref, str](8)
        self._blobs = RecentCache[Ref, bytes](4)
        self._large_leaves = RecentCache[Ref, None](3)
        self._digests = RecentCache[Ref, Any](64)
        """The hash of a list or a text so far, so that what is appended is all that needs hashing."""

    # Writing

    def _add(self, ref: Ref, node: Node) -> Ref:
        # Offered to the store even when loaded: another run's copy may be deleted meanwhile.
        if ref not in self._added:
            self._added.add(ref)
            self.unsaved[ref] = node
            self.nodes.setdefault(ref, node)  # with a second form, two nodes could be each other's base
        return ref

    def add_nodes(self, nodes: dict[Ref, Node]) -> None:
        """Those of another table, each after the ones that it points to."""
        for ref, node in nodes.items():
            self._add(ref, node)

    def take(self, other: "Values", refs: Iterable[Ref]) -> None:
        """Brings these values over from another table."""
        todo = [(ref, False) for ref in refs]
        while todo:
            ref, has_its_parts = todo.pop()
            if has_its_parts:
                self._add(ref, other.nodes[ref])
            elif ref[0] == "#" and ref not in self.nodes:
                todo += [(ref, True), *((part, False) for part in other.children(ref))]

    def add_leaf(self, node: Node, like: Ref | None = None) -> Ref:
        """`node` is whole. It is kept as a patch if it has much in common with `like`, or with a recent large leaf."""
        if node.kind == "json" and node.flaw is None and len(node.text) <= _INLINE_CHARS:
            return "=" + node.text
        ref, length = address(node.kind, node.type, node.text, blob=node.blob), _length(node)
        if ref in self._added or length < _SHORTEST_PATCHED:
            return self._add(ref, node)
        bases = [like] if like and like[0] == "#" and self.is_leaf(like) else []
        if length >= _LARGE_LEAF:  # an image, say, both as a node returned it and in its message
            bases += [other for other in reversed(self._large_leaves) if other != like]
            self._large_leaves.keep(ref, None)
        made = next(filter(None, (self._as_patch(node, base) for base in bases)), None)
        if made:
            self._texts.keep(ref, node.text)
            if node.blob:
                self._blobs.keep(ref, node.blob)
        return self._add(ref, made or node)

    def _as_patch(self, node: Node, base: Ref) -> Node | None:
        text = deltas.text_parts(self.text(base), node.text)
        blob = deltas.text_parts(self.blob(base) or b"", node.blob or b"")
        if deltas.kept_by(text) + deltas.kept_by(blob) < min(_length(node) // 2, _LARGE_LEAF):
            return None
        patch = Patch(node.text[0], size=len(node.text.encode()), parts=text)
        return node._replace(text=dumps(patch), blob=node.blob and ormsgpack.packb(blob), base=base)

    def add_longer(self, base: Ref, tail: str) -> Ref:
        """The string `base`, which has a node, with `tail` appended. It costs what the tail does."""
        node, added = self.nodes[base], dumps(tail)[1:-1]
        length = deltas.length_of(self.patch(base).parts) if node.base else len(node.text)
        if base in self._digests:
            digest = self._digests[base].copy()
        else:
            digest = hashlib.sha256(f"json\0\0{self.text(base)[:-1]}".encode())
        digest.update(added.encode())
        closed = digest.copy()
        closed.update(b'"')
        ref = _ref_of(closed)
        self._digests.keep(ref, digest)
        patch = Patch('"', size=self.size(base) + len(added.encode()), parts=[[0, length - 1], added + '"'])
        return self._add(ref, Node("json", dumps(patch), base=base))

    def add_json(self, value: Any) -> Ref:
        return self.add_leaf(Node("json", dumps(value)))

    def add_list(
        self, items: list[Ref], base: Ref | None = None, type: str = "", base_items: list[Ref] | None = None
    ) -> Ref:
        """`items` becomes the table's: never change it. `base_items` saves reading the base."""
        if not items and not type:
            return EMPTY_LIST
        old = (base_items or self.items(base)) if base and len(items) > _SHORT_LIST else []
        parts = deltas.list_parts(old, items)
        ranges = [part for part in parts if isinstance(part, list)]
        if base and base in self._digests and ranges == parts[:1] == [[0, len(old)]] and self.type(base) == type:
            digest = self._digests[base].copy()
            digest.update("\0".join(["", *items[len(old) :]]).encode())
        else:
            digest = hashlib.sha256("\0".join(["list", type, *(items or [""])]).encode())
        ref = _ref_of(digest)
        if ref not in self._added:
            self._add(ref, Node("list", dumps([base if ranges else None, len(items), parts]), type))
        if len(items) > _SHORT_LIST:  # short ones are cheap to rebuild, and would crowd out the long ones
            self._lists.keep(ref, items)
            self._digests.keep(ref, digest)
        return ref

    def add_dict(self, keys: Ref, values: Ref, type: str = "", module: str = "") -> Ref:
        text = dumps([keys, values, module] if module else [keys, values])
        return self._add(address("dict", type, text), Node("dict", text, type))

    # Reading

    def kind(self, ref: Ref) -> Kind:
        if ref[0] == "=":
            return "list" if ref == EMPTY_LIST else "json"
        return self.nodes[ref].kind

    def type(self, ref: Ref) -> str:
        return "" if ref[0] == "=" else self.nodes[ref].type

    def module(self, ref: Ref) -> str:
        """For the fields of a model or a dataclass, the module of the class that `type` names."""
        return "".join(self.parsed(ref)[2:]) if self.kind(ref) == "dict" else ""

    def patch(self, ref: Ref) -> Patch:
        """For a node that has a base."""
        return Patch(*json.loads(self.nodes[ref].text))

    def text(self, ref: Ref) -> str:
        """A node's whole JSON."""
        if ref[0] == "=":
            return ref[1:]
        chain, start = self._chain(ref, self._texts)
        text = self._texts[start] if start in self._texts else self.nodes[start].text
        if not chain:
            return text
        return self._texts.keep(ref, deltas.patched(text, (self.patch(link).parts for link in chain)))

    def blob(self, ref: Ref) -> bytes | None:
        """A leaf's whole serialization, if it has one."""
        if ref[0] == "=" or self.nodes[ref].blob is None:
            return None
        chain, start = self._chain(ref, self._blobs)
        blob = self._blobs[start] if start in self._blobs else self.nodes[start].blob or b""
        if not chain:
            return blob
        packed = (self.nodes[link].blob for link in chain)
        parts: Iterator[list[Any]] = (ormsgpack.unpackb(item) if item else [] for item in packed)
        return self._blobs.keep(ref, deltas.patched(blob, parts))

    def _chain(self, ref: Ref, known: Container[Ref]) -> tuple[list[Ref], Ref]:
        """The patches that lead to a leaf, oldest first, and the leaf that they start from."""
        chain = []
        while ref not in known and (base := self.nodes[ref].base):
            chain.append(ref)
            ref = base
        return chain[::-1], ref

    def parsed(self, ref: Ref) -> Any:
        """A node's JSON, shared between callers: never change it."""
        if ref in self._parsed:
            return self._parsed[ref]
        text = self.text(ref)
        value = json.loads(text)
        if len(self._parsed) >= _MOST_PARSED:
            self._parsed.clear()
        if len(text) < _SHORTEST_PATCHED or ref[0] == "=" or not self.nodes[ref].base:  # its versions would add up
            self._parsed[ref] = value
        return value

    def view(self, ref: Ref) -> Any:
        """The whole value as plain JSON data, the caller's to keep."""
        kind = self.kind(ref)
        if kind == "list":
            return [self.view(item) for item in self.items(ref)]
        if kind == "dict":
            return {key: self.view(item) for key, item in self.entries(ref).items()}
        return json.loads(self.text(ref))

    def length(self, ref: Ref) -> int:
        return 0 if ref == EMPTY_LIST else int(self.parsed(ref)[1])

    def entries(self, ref: Ref) -> dict[str, Ref]:
        keys, values = self.parsed(ref)[:2]
        return dict(zip(map(self.parsed, self.items(keys)), self.items(values), strict=True))

    def items(self, ref: Ref) -> list[Ref]:
        """The refs in a list, shared between callers: never change it."""
        chain: list[list[Part]] = []
        base: Ref | None = ref
        while base and base != EMPTY_LIST and base not in self._lists:
            base, _, parts = self.parsed(base)
            chain.append(parts)
        items = self._lists.get(base or "", [])
        if chain:
            items = list(items)
        for parts in reversed(chain):
            deltas.patch_list(items, parts)
        return self._lists.keep(ref, items) if len(items) > _SHORT_LIST else items

    def last(self, ref: Ref) -> Ref | None:
        """A list's last item, mostly without spelling the list out."""
        if not self.length(ref):
            return None
        part = self.parsed(ref)[2][-1]
        return part if isinstance(part, str) else self.items(ref)[-1]

    def appended(self, before: Ref, after: Ref) -> list[Ref] | None:
        """The new tail, if the list `after` is the list `before` with items added."""
        # Mostly `after` was made from `before` by a few appends, and then neither need be spelled out.
        tails, link, length = [], after, self.length(before)
        while self.length(link) > length:
            base, _, parts = self.parsed(link)
            if not base or parts[0] != [0, self.length(base)] or not all(isinstance(part, str) for part in parts[1:]):
                break
            tails.append(parts[1:])
            link = base
        if link == before:
            return [item for tail in reversed(tails) for item in tail]
        old, new = self.items(before), self.items(after)
        return new[len(old) :] if new[: len(old)] == old else None

    def delta(self, before: Ref, after: Ref) -> tuple[list[Ref], list[Ref]]:
        """The items that left a list and those that came, shared between callers: never change them."""
        last = self._last_delta  # several checks ask for the same one in turn
        if last is None or last[0] != (before, after):
            last = self._last_delta = (before, after), self._delta(before, after)
        return last[1]

    def _delta(self, before: Ref, after: Ref) -> tuple[list[Ref], list[Ref]]:
        if (tail := self.appended(before, after)) is not None:
            return [], tail
        same = deltas.common_length(self.items(before), 0, self.items(after), 0)
        old, new = self.items(before)[same:], self.items(after)[same:]
        in_old, in_new = set(old), set(new)
        if len(in_old) == len(old) and len(in_new) == len(new):
            return [item for item in old if item not in in_new], [item for item in new if item not in in_old]
        return list((Counter(old) - Counter(new)).elements()), list((Counter(new) - Counter(old)).elements())

    def has(self, ref: Ref) -> bool:
        if ref.startswith("="):
            self.parsed(ref)  # raises unless it is JSON
        return ref.startswith("=") or ref in self.nodes

    def is_leaf(self, ref: Ref) -> bool:
        return self.kind(ref) not in ("list", "dict")

    def is_scalar(self, ref: Ref) -> bool:
        is_patch = ref[0] == "#" and self.nodes[ref].base
        return (self.patch(ref).opening if is_patch else self.text(ref)[0]) not in "[{"

    def is_messages(self, ref: Ref | None) -> bool:
        return ref is not None and self.type(ref) == "messages"

    def message_ids(self, items: list[Ref]) -> list[str]:
        found = (self.parsed(item).get("id") for item in items if self.kind(item) == "message")
        return [id for id in found if id is not None]

    def children(self, ref: Ref) -> Iterator[Ref]:
        kind = self.kind(ref)
        if kind == "dict":
            yield from self.parsed(ref)[:2]
        elif kind == "list" and ref != EMPTY_LIST:
            base, _, parts = self.parsed(ref)
            yield from (part for part in (base, *parts) if isinstance(part, str))
        elif ref[0] == "#" and (base := self.nodes[ref].base):
            yield base

    def reachable(self, roots: Iterable[Ref], beyond: Container[Ref] = ()) -> set[Ref]:
        seen: set[Ref] = set()
        todo = list(roots)
        while todo:
            ref = todo.pop()
            if ref[0] == "#" and ref not in seen and ref not in beyond and ref in self.nodes:
                seen.add(ref)
                todo.extend(self.children(ref))
        return seen

    def size(self, ref: Ref) -> int:
        """Bytes of JSON."""
        if ref[0] == "=":
            return 1 if ref == EMPTY_LIST else len(ref.encode()) - 1
        if ref not in self._sizes:
            self._sizes[ref] = self._size(ref)
        return self._sizes[ref]

    def _size(self, ref: Ref) -> int:
        node = self.nodes[ref]
        if node.kind == "dict":
            return sum(map(self.size, self.children(ref)))
        if node.kind != "list":
            return self.patch(ref).size if node.base else len(node.text.encode())
        if (base := self.parsed(ref)[0]) in self._sizes:
            gone, came = self.delta(base, ref)
            return self._sizes[base] + self.room(came) - self.room(gone)
        return 1 + self.room(self.items(ref))

    def room(self, items: list[Ref]) -> int:
        """What they take up in a list, each with its comma."""
        return sum(map(self.size, items)) + len(items)


def _length(node: Node) -> int:
    return len(node.text) + len(node.blob or b"")


# The start of a stored value's JSON, without reading the rest.


def excerpt(table: Values, ref: Ref | None, width: int) -> str:
    """What `brief` gives for the value's view."""
    text = ""
    for piece in _pieces(table, ref or "=null"):
        text += piece[: width + 1]
        if len(text) > width:
            return text[: width - 1] + "…"
    return text


def _pieces(table: Values, ref: Ref) -> Iterator[str]:
    kind = table.kind(ref)
    if kind == "list":
        yield "["
        for position, item in enumerate(table.items(ref)):
            if position:
                yield ","
            yield from _pieces(table, item)
        yield "]"
    elif kind == "dict":
        keys, values = map(table.items, table.children(ref))
        yield "{"
        for position, (key, item) in enumerate(zip(keys, values, strict=True)):
            if position:
                yield ","
            yield f"{dumps(table.parsed(key))}:"
            yield from _pieces(table, item)
        yield "}"
    else:
        yield dumps(table.view(ref))


# Strings that are stored as an earlier string with more at its end, which can be read without building them.


def text_length(table: Values, ref: Ref) -> int:
    """The characters of a leaf's whole JSON."""
    node = table.nodes[ref]
    return length_of(table.patch(ref).parts) if node.base else len(node.text)


def is_string(table: Values, ref: Ref) -> bool:
    if table.kind(ref) != "json":
        return False
    is_patch = ref[0] == "#" and table.nodes[ref].base
    return (table.patch(ref).opening if is_patch else table.text(ref)[0]) == '"'


def as_append(table: Values, ref: Ref) -> tuple[Ref, str] | None:
    """The earlier string and what was added to it, if that is how this value is stored."""
    base = table.nodes[ref].base if ref[0] == "#" else None
    if not base or table.kind(ref) != "json" or not is_string(table, base):
        return None
    match table.patch(ref).parts:
        case [[0, kept], str(rest)] if kept == text_length(table, base) - 1:
            return base, json.loads('"' + rest)
    return None
