"""The table that holds all of a run's state values, each stored once under the hash of its content.

A ref is either "=" followed by a short JSON text, or "#" followed by the hash of a value in the table. Equal values
have equal refs. Lists and dicts hold refs to their items; every other value is a leaf. A list or a long leaf is stored
as ranges of an earlier one plus what is new, so the table grows only by what changed.

A value's "view" is its plain JSON form, for display. Its "blob" is LangGraph's serialization, for continuing a run.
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

Ref = Annotated[str, "ref"]
Kind = Literal["json", "message", "object", "list", "dict"]
Part = Ref | deltas.Range
"""A piece of a stored list: a new item, or a range of the list that it is based on."""

EMPTY_LIST: Ref = "=[]"
_INLINE_CHARS = 40
_SHORTEST_PATCHED = 1_000
_LARGE_LEAF = 16_000
_SHORT_LIST = 8
_MOST_PARSED = 50_000


class Node(NamedTuple):
    """One entry of the table. It has nothing to do with the nodes of a graph."""

    kind: Kind
    text: str
    """JSON. For a leaf, its view or its TextDelta; for a list, [base, length, parts]; for a dict, [keys, values].

    A dict that holds the fields of a Pydantic model or a dataclass has a third item, the module of its class.
    """
    type: str = ""
    """The name of the value's class if the view does not show it, or "messages" for a list of messages."""
    blob: bytes | None = None
    """LangGraph's serialization, if the view cannot rebuild the value. With a `base`, a patch in msgpack."""
    flaw: str | None = None
    """Set if a checkpointer could not serialize this leaf: the path inside it, a space, and the type there."""
    base: Ref | None = None
    """The leaf that this one is a patch of. Use `Values.text` and `Values.blob` to read such a leaf."""

    @property
    def is_lost(self) -> bool:
        """Whether the value can only be viewed, because it could not be serialized."""
        return self.kind in ("object", "message") and bool(self.type) and self.blob is None


class TextDelta(NamedTuple):
    """A leaf's JSON text, stored as ranges of its base's text and new pieces."""

    opening: str
    """The first character of the whole text, which shows what kind of JSON it is."""
    size: int
    """The size of the whole text, in bytes."""
    parts: list[str | deltas.Range]
    """New pieces, and ranges of the base in code points."""


def address(*pieces: str, blob: bytes | None = None) -> Ref:
    """Returns the ref for this content."""
    digest = hashlib.sha256("\0".join(pieces).encode())
    if blob:
        digest.update(blob if len(blob) < _LARGE_LEAF else xxhash.xxh3_128_digest(blob))
    return _ref_of(digest)


def _ref_of(digest: Any) -> Ref:
    return "#" + base64.urlsafe_b64encode(digest.digest()[:12]).decode()


def refs_in(json_text: str) -> list[Ref]:
    """Returns every "#" ref in the JSON of some records.

    Text that only looks like a ref is harmless, because no table has it.
    """
    return re.findall(r'"(#[\w-]{16})"', json_text)


class Values:
    """A table of values. Even reading updates its caches, so only one thread may use it at a time."""

    def __init__(self, nodes: MutableMapping[Ref, Node] | None = None) -> None:
        self.nodes = nodes if nodes is not None else {}
        self.unsaved: dict[Ref, Node] = {}
        """The nodes that were added and that the store has not saved yet."""
        self.classes: set[tuple[str, str]] | None = None
        """For data from elsewhere, the only classes that may be deserialized from it."""
        self.modules: dict[str, str] = {}
        """Maps a module name in the data to the name under which that file is loaded now."""
        self._added: set[Ref] = set()
        self._parsed: dict[Ref, Any] = {}
        self._sizes: dict[Ref, int] = {}
        self._last_appended: tuple[tuple[Ref, Ref], list[Ref] | None] | None = None
        self._last_delta: tuple[tuple[Ref, Ref], tuple[list[Ref], list[Ref]]] | None = None
        self._lists = RecentCache[Ref, list[Ref]](32)
        self._texts = RecentCache[Ref, str](8)
        self._blobs = RecentCache[Ref, bytes](4)
        self._large_leaves = RecentCache[Ref, None](3)
        self._digests = RecentCache[Ref, Any](64)
        """The hash state of recent lists and strings, so that only what is appended has to be hashed."""

    # Writing

    def _add(self, ref: Ref, node: Node) -> Ref:
        # Even a node that was loaded is saved again, because the run that stored it may be deleted meanwhile.
        if ref not in self._added:
            self._added.add(ref)
            self.unsaved[ref] = node
            self.nodes.setdefault(ref, node)  # replacing it could make two nodes each other's base
        return ref

    def add_nodes(self, nodes: dict[Ref, Node]) -> None:
        """Adds nodes from another table. Each must come after the nodes that it points to."""
        for ref, node in nodes.items():
            self._add(ref, node)

    def take(self, other: "Values", refs: Iterable[Ref]) -> None:
        """Copies these values, and all that they point to, from another table."""
        todo = [(ref, False) for ref in refs]
        while todo:
            ref, has_its_parts = todo.pop()
            if has_its_parts:
                self._add(ref, other.nodes[ref])
            elif ref[0] == "#" and ref not in self.nodes:
                todo += [(ref, True), *((part, False) for part in other.children(ref))]

    def add_leaf(self, node: Node, like: Ref | None = None) -> Ref:
        """Adds a complete leaf and returns its ref.

        It is stored as a patch if it has much in common with `like`, or with a recent large leaf.
        """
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
        patch = TextDelta(node.text[0], size=len(node.text.encode()), parts=text)
        return node._replace(text=dumps(patch), blob=node.blob and ormsgpack.packb(blob), base=base)

    def add_longer(self, base: Ref, tail: str) -> Ref:
        """Adds the string `base` with `tail` appended, at the cost of only the tail. `base` must be a "#" ref."""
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
        patch = TextDelta('"', size=self.size(base) + len(added.encode()), parts=[[0, length - 1], added + '"'])
        return self._add(ref, Node("json", dumps(patch), base=base))

    def add_json(self, value: Any) -> Ref:
        return self.add_leaf(Node("json", dumps(value)))

    def add_list(
        self, items: list[Ref], base: Ref | None = None, type: str = "", base_items: list[Ref] | None = None
    ) -> Ref:
        """Adds a list, stored as changes to the list `base` if it is long.

        The table keeps `items`, so do not change it afterwards. Passing `base_items` saves reading the base.
        """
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
        """Adds a dict, given the refs of its list of keys and its list of values."""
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
        """For the fields of a Pydantic model or a dataclass, returns the module of the class that `type` names."""
        return "".join(self.parsed(ref)[2:]) if self.kind(ref) == "dict" else ""

    def patch(self, ref: Ref) -> TextDelta:
        """Returns the patch of a leaf that has a base."""
        return TextDelta(*json.loads(self.nodes[ref].text))

    def text(self, ref: Ref) -> str:
        """Returns a node's complete JSON text, with any patches applied."""
        if ref[0] == "=":
            return ref[1:]
        chain, start = self._chain(ref, self._texts)
        text = self._texts[start] if start in self._texts else self.nodes[start].text
        if not chain:
            return text
        return self._texts.keep(ref, deltas.patched(text, (self.patch(link).parts for link in chain)))

    def blob(self, ref: Ref) -> bytes | None:
        """Returns a leaf's complete serialization, if it has one."""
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
        """Returns the patches that lead to a leaf, oldest first, and the leaf that they start from."""
        chain = []
        while ref not in known and (base := self.nodes[ref].base):
            chain.append(ref)
            ref = base
        return chain[::-1], ref

    def parsed(self, ref: Ref) -> Any:
        """Returns a node's parsed JSON. The result is shared between callers, so do not change it."""
        if ref in self._parsed:
            return self._parsed[ref]
        text = self.text(ref)
        value = json.loads(text)
        if len(self._parsed) >= _MOST_PARSED:
            self._parsed.clear()
        if (
            len(text) < _SHORTEST_PATCHED or ref[0] == "=" or not self.nodes[ref].base
        ):  # caching a long patched text would fill memory
            self._parsed[ref] = value
        return value

    def view(self, ref: Ref) -> Any:
        """Returns the whole value as plain JSON data, which the caller may change."""
        kind = self.kind(ref)
        if kind == "list":
            return [self.view(item) for item in self.items(ref)]
        if kind == "dict":
            return {key: self.view(item) for key, item in self.entries(ref).items()}
        return json.loads(self.text(ref))

    def length(self, ref: Ref) -> int:
        """Returns the number of items in a list."""
        return 0 if ref == EMPTY_LIST else int((self._parsed.get(ref) or self.parsed(ref))[1])

    def entries(self, ref: Ref) -> dict[str, Ref]:
        """Returns the keys of a dict, each with the ref of its value."""
        keys, values = self.parsed(ref)[:2]
        return dict(zip(map(self.parsed, self.items(keys)), self.items(values), strict=True))

    def items(self, ref: Ref) -> list[Ref]:
        """Returns the refs in a list. The result is shared between callers, so do not change it."""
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
        """Returns a list's last item, usually without building the whole list."""
        if not self.length(ref):
            return None
        part = self.parsed(ref)[2][-1]
        return part if isinstance(part, str) else self.items(ref)[-1]

    def appended(self, before: Ref, after: Ref) -> list[Ref] | None:
        """Returns the added items if the list `after` starts with the list `before`, and otherwise None."""
        last = self._last_appended  # the recorder and several checks ask for the same one in turn
        if last is None or last[0] != (before, after):
            last = self._last_appended = (before, after), self._appended(before, after)
        return None if last[1] is None else list(last[1])

    def _appended(self, before: Ref, after: Ref) -> list[Ref] | None:
        # Usually `after` was made from `before` by a few appends, and then neither list has to be built.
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
        """Returns the items that were removed from a list and those that were added. Do not change the result."""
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
        """Returns whether the ref can be read from this table. Raises ValueError for an "=" ref that is not JSON."""
        if ref.startswith("="):
            self.parsed(ref)  # raises unless it is JSON
        return ref.startswith("=") or ref in self.nodes

    def is_leaf(self, ref: Ref) -> bool:
        return self.kind(ref) not in ("list", "dict")

    def is_scalar(self, ref: Ref) -> bool:
        is_patch = ref[0] == "#" and self.nodes[ref].base
        return (self.patch(ref).opening if is_patch else self.text(ref)[0]) not in "[{"

    def is_messages(self, ref: Ref | None) -> bool:
        """Returns whether the value is a list of LangChain messages."""
        return ref is not None and self.type(ref) == "messages"

    def message_ids(self, items: list[Ref]) -> list[str]:
        found = (self.parsed(item).get("id") for item in items if self.kind(item) == "message")
        return [id for id in found if id is not None]

    def children(self, ref: Ref) -> Iterator[Ref]:
        """Yields the refs that this value's node points to directly, including its base."""
        kind = self.kind(ref)
        if kind == "dict":
            yield from self.parsed(ref)[:2]
        elif kind == "list" and ref != EMPTY_LIST:
            base, _, parts = self.parsed(ref)
            yield from (part for part in (base, *parts) if isinstance(part, str))
        elif ref[0] == "#" and (base := self.nodes[ref].base):
            yield base

    def reachable(self, roots: Iterable[Ref], beyond: Container[Ref] = ()) -> set[Ref]:
        """Returns the "#" refs that are needed to read `roots`, without entering those in `beyond`."""
        seen: set[Ref] = set()
        todo = list(roots)
        while todo:
            ref = todo.pop()
            if ref[0] == "#" and ref not in seen and ref not in beyond and ref in self.nodes:
                seen.add(ref)
                todo.extend(self.children(ref))
        return seen

    def size(self, ref: Ref) -> int:
        """Returns the size of the value's JSON in bytes."""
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
        """Returns the bytes that these items take up in a list's JSON, each with its comma."""
        return sum(map(self.size, items)) + len(items)


def _length(node: Node) -> int:
    return len(node.text) + len(node.blob or b"")


# Reading part of a value without building all of it


def excerpt(table: Values, ref: Ref | None, width: int) -> str:
    """Returns the start of the value's JSON, cut to `width` characters."""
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


def text_length(table: Values, ref: Ref) -> int:
    """Returns the number of characters in a leaf's complete JSON."""
    node = table.nodes[ref]
    return length_of(table.patch(ref).parts) if node.base else len(node.text)


def is_string(table: Values, ref: Ref) -> bool:
    if table.kind(ref) != "json":
        return False
    is_patch = ref[0] == "#" and table.nodes[ref].base
    return (table.patch(ref).opening if is_patch else table.text(ref)[0]) == '"'


def as_append(table: Values, ref: Ref) -> tuple[Ref, str] | None:
    """If a string is stored as an earlier string plus an ending, returns the earlier ref and that ending."""
    base = table.nodes[ref].base if ref[0] == "#" else None
    if not base or table.kind(ref) != "json" or not is_string(table, base):
        return None
    match table.patch(ref).parts:
        case [[0, kept], str(rest)] if kept == text_length(table, base) - 1:
            return base, json.loads('"' + rest)
    return None
