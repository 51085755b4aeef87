"""The table of content-addressed values that a run points into.

A ref is "=" and a short JSON text, or "#" and the hash of a node. Equal values have equal refs.
A list node names an earlier list and the ranges it keeps of it, so size follows what changed.
"""

import base64
import hashlib
import json
import re
from collections import Counter, OrderedDict
from collections.abc import Container, Iterable, Iterator, MutableMapping
from typing import Annotated, Any, Literal, NamedTuple

from statereel.model.jsontext import dumps

Ref = Annotated[str, "ref"]
Kind = Literal["json", "message", "object", "list", "dict"]
Part = Ref | list[int]

EMPTY_LIST: Ref = "=[]"
_INLINE_CHARS = 40
_CACHED_LISTS = 16


class Node(NamedTuple):
    kind: Kind
    text: str
    """JSON: the view of a leaf; [base, length, parts] of a list; [keys, values] of a dict."""
    type: str = ""
    blob: bytes | None = None
    """LangGraph's serialization, where the view alone cannot rebuild the value."""
    flaw: str | None = None
    """Set where a checkpointer would fail: the path inside this leaf, a space, and the type there."""

    @property
    def is_lost(self) -> bool:
        """Kept for viewing only."""
        return self.kind in ("object", "message") and bool(self.type) and self.blob is None


def address(*pieces: str, blob: bytes | None = None) -> Ref:
    digest = hashlib.sha256("\0".join(pieces).encode())
    digest.update(blob or b"")
    return "#" + base64.urlsafe_b64encode(digest.digest()[:12]).decode()


def refs_in(json_text: str) -> list[Ref]:
    """Every ref in some records' JSON. Text that merely looks like one is in no table, and so harmless."""
    return re.findall(r'"(#[\w-]{16})"', json_text)


def _parts(base: list[Ref], items: list[Ref]) -> list[Part]:
    if base and items[: len(base)] == base:
        return [[0, len(base)], *items[len(base) :]]
    position = {ref: i for i, ref in enumerate(base)}
    parts: list[Part] = []
    for ref in items:
        last = parts[-1] if parts else None
        if isinstance(last, list) and last[1] < len(base) and base[last[1]] == ref:
            last[1] += 1
        elif ref in position:
            parts.append([position[ref], position[ref] + 1])
        else:
            parts.append(ref)
    return parts


class Values:
    def __init__(self, nodes: MutableMapping[Ref, Node] | None = None) -> None:
        self.nodes = nodes if nodes is not None else {}
        self.unsaved: dict[Ref, Node] = {}
        self.classes: set[tuple[str, str]] | None = None
        """For data from elsewhere, the only classes that may be built from it."""
        self._added: set[Ref] = set()
        self._parsed: dict[Ref, Any] = {}
        self._lists: OrderedDict[Ref, list[Ref]] = OrderedDict()
        self._sizes: dict[Ref, int] = {}

    # Writing

    def _add(self, ref: Ref, node: Node) -> Ref:
        # Offered to the store even when loaded: another run's copy may be deleted meanwhile.
        if ref not in self._added:
            self._added.add(ref)
            self.unsaved[ref] = node
            self.nodes.setdefault(ref, node)
        return ref

    def add_leaf(self, node: Node) -> Ref:
        if node.kind == "json" and node.flaw is None and len(node.text) <= _INLINE_CHARS:
            return "=" + node.text
        return self._add(address(node.kind, node.type, node.text, blob=node.blob), node)

    def add_json(self, value: Any) -> Ref:
        return self.add_leaf(Node("json", dumps(value)))

    def add_list(self, items: list[Ref], base: Ref | None = None, type: str = "") -> Ref:
        if not items and not type:
            return EMPTY_LIST
        ref = address("list", type, "\0".join(items))
        if ref not in self._added:
            parts = _parts(self.items(base), items) if base else list[Part](items)
            shares = any(isinstance(part, list) for part in parts)
            self._add(ref, Node("list", dumps([base if shares else None, len(items), parts]), type))
        self._remember(ref, items)
        return ref

    def add_dict(self, keys: Ref, values: Ref, type: str = "") -> Ref:
        return self.add_leaf(Node("dict", dumps([keys, values]), type))

    # Reading

    def kind(self, ref: Ref) -> Kind:
        if ref[0] == "=":
            return "list" if ref == EMPTY_LIST else "json"
        return self.nodes[ref].kind

    def type(self, ref: Ref) -> str:
        return "" if ref[0] == "=" else self.nodes[ref].type

    def parsed(self, ref: Ref) -> Any:
        """A node's JSON, shared between callers: never change it."""
        if ref not in self._parsed:
            self._parsed[ref] = json.loads(ref[1:] if ref[0] == "=" else self.nodes[ref].text)
        return self._parsed[ref]

    def view(self, ref: Ref) -> Any:
        """The whole value as plain JSON data, the caller's to keep."""
        kind = self.kind(ref)
        if kind == "list":
            return [self.view(item) for item in self.items(ref)]
        if kind == "dict":
            return {key: self.view(item) for key, item in self.entries(ref).items()}
        return json.loads(ref[1:] if ref[0] == "=" else self.nodes[ref].text)

    def length(self, ref: Ref) -> int:
        return 0 if ref == EMPTY_LIST else int(self.parsed(ref)[1])

    def entries(self, ref: Ref) -> dict[str, Ref]:
        keys, values = self.parsed(ref)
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
            items = _apply(items, parts)
        self._remember(ref, items)
        return items

    def _remember(self, ref: Ref, items: list[Ref]) -> None:
        if len(items) > 8:  # short lists are cheap to rebuild and would crowd out the long ones
            self._lists[ref] = items
            self._lists.move_to_end(ref)
            if len(self._lists) > _CACHED_LISTS:
                self._lists.popitem(last=False)

    def appended(self, before: Ref, after: Ref) -> list[Ref] | None:
        """The new tail, if the list `after` is the list `before` with items added."""
        if after != EMPTY_LIST:
            base, _, parts = self.parsed(after)
            whole = base == before and parts[0] == [0, self.length(before)]
            if whole and all(isinstance(part, str) for part in parts[1:]):
                return list(parts[1:])
        old, new = self.items(before), self.items(after)
        return new[len(old) :] if new[: len(old)] == old else None

    def delta(self, before: Ref, after: Ref) -> tuple[list[Ref], list[Ref]]:
        """The items that left a list and those that came."""
        if (tail := self.appended(before, after)) is not None:
            return [], tail
        old, new = Counter(self.items(before)), Counter(self.items(after))
        return list((old - new).elements()), list((new - old).elements())

    def has(self, ref: Ref) -> bool:
        if ref.startswith("="):
            self.parsed(ref)  # raises unless it is JSON
        return ref.startswith("=") or ref in self.nodes

    def is_leaf(self, ref: Ref) -> bool:
        return self.kind(ref) not in ("list", "dict")

    def is_scalar(self, ref: Ref) -> bool:
        return (ref[1] if ref[0] == "=" else self.nodes[ref].text[0]) not in "[{"

    def is_messages(self, ref: Ref | None) -> bool:
        return ref is not None and self.type(ref) == "messages"

    def children(self, ref: Ref) -> Iterator[Ref]:
        kind = self.kind(ref)
        if kind == "dict":
            yield from self.parsed(ref)
        elif kind == "list" and ref != EMPTY_LIST:
            base, _, parts = self.parsed(ref)
            yield from (part for part in (base, *parts) if isinstance(part, str))

    def reachable(self, roots: Iterable[Ref], beyond: Container[Ref] = ()) -> set[Ref]:
        seen: set[Ref] = set()
        todo = list(roots)
        while todo:
            ref = todo.pop()
            if ref in self.nodes and ref not in seen and ref not in beyond:
                seen.add(ref)
                todo.extend(self.children(ref))
        return seen

    def size(self, ref: Ref, like: Ref | None = None) -> int:
        """Bytes of JSON. `like` is an earlier value of the same list, which saves adding it all up."""
        if ref not in self._sizes:
            kind = self.kind(ref)
            if kind == "list" and like in self._sizes and like and self.kind(like) == "list":
                gone, came = self.delta(like, ref)
                size = self._sizes[like] + self._sum(came) - self._sum(gone)
            elif kind == "list":
                size = 1 + self._sum(self.items(ref))
            elif kind == "dict":
                size = sum(map(self.size, self.parsed(ref)))
            else:
                size = len((ref[1:] if ref[0] == "=" else self.nodes[ref].text).encode())
            self._sizes[ref] = size
        return self._sizes[ref]

    def _sum(self, items: list[Ref]) -> int:
        return sum(map(self.size, items)) + len(items)


def _apply(items: list[Ref], parts: list[Part]) -> list[Ref]:
    head = parts[0] if parts else None
    keep = head[1] if isinstance(head, list) and head[0] == 0 else 0
    tail: list[Ref] = []
    for part in parts[1:] if keep else parts:
        if isinstance(part, str):
            tail.append(part)
        else:
            tail.extend(items[part[0] : part[1]])
    items[keep:] = tail  # in place, so a long chain of appends costs its total length once
    return items
