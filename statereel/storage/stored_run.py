"""The values of one tree of runs, read as they are asked for."""

import json
import sqlite3
from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from contextlib import contextmanager
from typing import Any

from statereel.errors import Gone
from statereel.model.values import Node, Ref, Values, refs_in
from statereel.storage.database import Database
from statereel.storage.rows import (
    LINE,
    NODE_COLUMNS,
    Stretch,
    pack_node,
    pack_ref,
    snapshot_json,
    unpack_node,
    unpack_ref,
)

# The values of one tree of runs, read as they are asked for.

_KEPT_BYTES = 24_000_000
_BYTES_BESIDE_TEXT = 300
_NEIGHBOURS = 128
_LARGEST_NEIGHBOUR = 8_000
_LENGTH = "length(text) + coalesce(length(blob), 0)"
_SELECT = f"SELECT {NODE_COLUMNS} FROM nodes"


class _Missing(Gone, KeyError):
    __str__ = Exception.__str__


class StoredNodes(MutableMapping[Ref, Node]):
    """Holds those that are not saved yet, and up to twice `_KEPT_BYTES` of those that were used last."""

    def __init__(self, database: Database, tree: int, is_new: bool = False) -> None:
        self.database, self.tree = database, tree
        self._is_alone = is_new
        """Whether all that it has saved came from it alone, so that the store has those in no other form."""
        self._unsaved: dict[Ref, Node] = {}
        self._recent: dict[Ref, Node] = {}
        self._older: dict[Ref, Node] = {}
        self._recent_bytes = 0

    def __getitem__(self, ref: Ref) -> Node:
        node = self._recent.get(ref) or self._find(ref)
        if node is None:
            raise _Missing(f"A value of this run is no longer in {self.database.path}: the run has been deleted.")
        return node

    def __contains__(self, ref: object) -> bool:
        return ref in self._recent or (isinstance(ref, str) and self._find(ref) is not None)

    def __setitem__(self, ref: Ref, node: Node) -> None:
        self._unsaved[ref] = node

    def __delitem__(self, ref: Ref) -> None:
        raise TypeError("Values are deleted with their runs.")

    def setdefault(self, ref: Ref, default: Node) -> Node:
        """A value can be written against different bases. A mix of those forms may be a cycle, so the first holds."""
        known = self._recent.get(ref) or self._unsaved.get(ref) or self._older.get(ref)
        if known is None and not self._is_alone and _has_base(default):
            known = self._find(ref)
        return known or self._unsaved.setdefault(ref, default)

    def _find(self, ref: Ref) -> Node | None:
        if ref in self._unsaved:
            return self._unsaved[ref]
        node = self._older.get(ref)
        if node is None and ref.startswith("#"):
            node = self._read(ref)
        if node is not None:
            self._keep(ref, node)
        return node

    def _read(self, ref: Ref) -> Node | None:
        """With the small ones that were written around the same time, which are mostly wanted next."""
        with self.database.transaction() as db:
            query = f"SELECT id, {NODE_COLUMNS} FROM nodes WHERE tree = ? AND ref = ?"
            row = db.execute(query, (self.tree, pack_ref(ref))).fetchone()
            if row is None:
                return None
            first = row[0] - row[0] % _NEIGHBOURS
            query = f"{_SELECT} WHERE id BETWEEN ? AND ? AND +tree = ? AND {_LENGTH} < {_LARGEST_NEIGHBOUR}"
            for neighbour in db.execute(query, (first, first + _NEIGHBOURS - 1, self.tree)).fetchall():
                self._keep(*unpack_node(neighbour))
            return unpack_node(row[1:])[1]

    def _keep(self, ref: Ref, node: Node) -> None:
        if ref in self._recent:
            return
        if self._recent_bytes > _KEPT_BYTES:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        self._recent[ref] = node
        self._recent_bytes += _size(node)

    def is_small(self) -> bool:
        """Whether all of them would fit in what is kept."""
        query = f"SELECT total(size) FROM (SELECT {_LENGTH} + ?1 AS size FROM nodes WHERE tree = ?2 LIMIT ?3)"
        with self.database.transaction() as db:
            most = _KEPT_BYTES // _BYTES_BESIDE_TEXT + 1
            return bool(db.execute(query, (_BYTES_BESIDE_TEXT, self.tree, most)).fetchone()[0] <= _KEPT_BYTES)

    def insert(self, db: sqlite3.Connection, nodes: dict[Ref, Node]) -> bool:
        """Whether all of them were new to the store."""
        query = f"INSERT OR IGNORE INTO nodes (tree, {NODE_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)"
        return db.executemany(query, [(self.tree, *pack_node(*item)) for item in nodes.items()]).rowcount == len(nodes)

    def release(self, nodes: dict[Ref, Node], were_new: bool) -> None:
        """These are saved. One that the store had already may be there in another form, so it is read again."""
        self._is_alone = self._is_alone and were_new
        for ref, node in nodes.items():
            if were_new or not _has_base(node):
                self._keep(ref, node)
            self._unsaved.pop(ref, None)

    def _all(self) -> Iterator[tuple[Ref, Node]]:
        """In the order of writing, so each comes after those that it points to."""
        unsaved = dict(self._unsaved)
        with self.database.transaction() as db:
            ids = sorted(id for (id,) in db.execute("SELECT id FROM nodes WHERE tree = ?", (self.tree,)))
        for start in range(0, len(ids), _NEIGHBOURS):
            some = ids[start : start + _NEIGHBOURS]
            with self.database.transaction() as db:
                query = f"{_SELECT} WHERE id IN ({','.join('?' * len(some))}) AND +tree = ? ORDER BY id"
                found = [unpack_node(row) for row in db.execute(query, (*some, self.tree))]
            for ref, node in found:
                unsaved.pop(ref, None)
                yield ref, node
        yield from unsaved.items()

    def __iter__(self) -> Iterator[Ref]:
        return (ref for ref, _ in self._all())

    def __len__(self) -> int:
        return sum(1 for _ in self._all())

    def __bool__(self) -> bool:
        return True  # without counting

    def items(self) -> ItemsView[Ref, Node]:
        return _Items(self)

    def values(self) -> ValuesView[Node]:
        return _Nodes(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain dict, which needs no data folder."""
        return dict, (), None, None, self._all()


@contextmanager
def saving_values(database: Database, table: Values) -> Iterator[sqlite3.Connection]:
    """One transaction, which also saves the values that the table has gained."""
    with database.transaction(write=True) as db:
        yield db
        unsaved, nodes = dict(table.unsaved), stored_nodes(table)
        were_new = not unsaved or nodes.insert(db, unsaved)
    nodes.release(unsaved, were_new)
    for ref in unsaved:
        table.unsaved.pop(ref, None)


def stored_nodes(table: Values) -> StoredNodes:
    assert isinstance(table.nodes, StoredNodes)
    return table.nodes


class _Items(ItemsView[Ref, Node]):
    _mapping: StoredNodes

    def __iter__(self) -> Iterator[tuple[Ref, Node]]:
        return self._mapping._all()


class _Nodes(ValuesView[Node]):
    _mapping: StoredNodes

    def __iter__(self) -> Iterator[Node]:
        return (node for _, node in self._mapping._all())


def _has_base(node: Node) -> bool:
    return node.base is not None or (node.kind == "list" and not node.text.startswith("[null"))


def _size(node: Node) -> int:
    return len(node.text) + len(node.blob or b"") + _BYTES_BESIDE_TEXT


# Dropping what no run points to any more.


def _used_lines(db: sqlite3.Connection, tree: int) -> dict[int, int]:
    """How far into each line the tree's runs reach."""
    ends: dict[int, int] = {}
    for own, inherited in db.execute("SELECT line, inherited FROM runs WHERE tree = ?", (tree,)):
        for line, until in [*json.loads(inherited), (own, LINE)]:
            ends[line] = max(until, ends.get(line, 0))
    return ends


def sweep_snapshots(db: sqlite3.Connection, tree: int, freed: list[Stretch]) -> None:
    ends = _used_lines(db, tree)
    for line, _ in freed:
        unused = line * LINE + ends.get(line, 0), (line + 1) * LINE - 1
        db.execute("DELETE FROM snapshots WHERE id BETWEEN ? AND ?", unused)


def sweep_values(db: sqlite3.Connection, nodes: StoredNodes) -> None:
    if not _used_lines(db, nodes.tree):
        db.execute("DELETE FROM nodes WHERE tree = ?", (nodes.tree,))
        return
    used = Values(nodes).reachable(_roots(db, nodes.tree))
    stored = db.execute("SELECT id, ref FROM nodes WHERE tree = ?", (nodes.tree,))
    db.executemany("DELETE FROM nodes WHERE id = ?", [(id,) for id, ref in stored if unpack_ref(ref) not in used])


def _roots(db: sqlite3.Connection, tree: int) -> Iterator[Ref]:
    for line, until in _used_lines(db, tree).items():
        query = "SELECT body FROM snapshots WHERE id BETWEEN ? AND ?"
        for (body,) in db.execute(query, (line * LINE, line * LINE + until - 1)):
            yield from set(refs_in(snapshot_json(body).decode()))
    for query in (
        "SELECT body FROM runs WHERE tree = ?",
        "SELECT records.body FROM records JOIN runs ON runs.id = run WHERE tree = ?",
    ):
        for (body,) in db.execute(query, (tree,)):
            yield from refs_in(body)
