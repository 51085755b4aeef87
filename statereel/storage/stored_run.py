"""The snapshots and values of a stored run: reading them on demand, saving new ones, and deleting unused ones."""

import json
import sqlite3
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from statereel.errors import Gone
from statereel.model.records import Snapshot, to_json
from statereel.model.run import Outline, Timeline, outline_of
from statereel.model.values import Node, Ref, Values, refs_in
from statereel.storage import rows
from statereel.storage.database import Database
from statereel.storage.rows import (
    LINE,
    NODE_COLUMNS,
    SNAPSHOT_BODIES,
    Segment,
    cut,
    length_of,
    pack_node,
    pack_ref,
    row_ranges,
    snapshot_json,
    unpack_node,
    unpack_ref,
)

_KEPT_BYTES = 24_000_000
_BYTES_BESIDE_TEXT = 300
_NEIGHBOURS = 128
_LARGEST_NEIGHBOUR = 8_000
_LENGTH = "length(text) + coalesce(length(blob), 0)"
_SELECT = f"SELECT {NODE_COLUMNS} FROM nodes"

_ROWS = "SELECT outline FROM snapshots WHERE id BETWEEN ? AND ? ORDER BY id"
_OUTLINES = f"SELECT coalesce(group_concat(outline), '') FROM ({_ROWS})"
_PAGE = 128
_KEPT_PAGES = 128
_KEPT_SNAPSHOTS = 2_000
_KEPT_OUTLINES = 1_000
_shared_snapshots_lock = threading.Lock()


class StoredSnapshots(Timeline):
    """The snapshots of one run. They are read from the store in pages, and unpacked when first used."""

    def __init__(self, database: Database, table: Values, relative: "StoredSnapshots | None" = None) -> None:
        """Snapshots that it has in common with `relative` will be the same objects."""
        self.database = database
        self.run = ""
        self.source: str | None = None
        """The id of the run that this one replays."""
        self._table = table
        self._line = 0
        self._inherited: list[Segment] = []
        self._length = 0
        self._held: WeakValueDictionary[int, Snapshot] = WeakValueDictionary() if relative is None else relative._held
        self._recent: deque[Snapshot] = deque(maxlen=_KEPT_SNAPSHOTS)
        self._pages: dict[int, list[tuple[bytes, bytes | None]]] = {}
        self._outline: list[Outline] = []
        self._first_with: dict[Outline, int] = {}

    def locate(self, run: str, line: int, inherited: list[Segment], length: int) -> None:
        """Sets where the run's snapshots are stored, and how many there are."""
        self.run, self._line, self._inherited, self._length = run, line, inherited, length

    def __len__(self) -> int:
        return self._length

    def segments(self) -> list[Segment]:
        return cut([*self._inherited, (self._line, self._length)], self._length)

    def until(self, end: int) -> "StoredSnapshots":
        """Returns the first `end` snapshots, for a branch to start from."""
        start = StoredSnapshots(self.database, self._table, relative=self)
        inherited = cut(self.segments(), end)
        start.locate(self.run, 0, inherited, length_of(inherited))
        return start

    # Reading

    def _row(self, index: int) -> int:
        for line, until in self._inherited:
            if index < until:
                return line * LINE + index
        return self._line * LINE + index

    def _read(self, index: int) -> Snapshot:
        snapshot = self._held.get(self._row(index))
        if snapshot is None:
            with self.database.explained():
                snapshot = self._hold(index, rows.unpack_snapshot(*self._body(index)).bind(self._table))
        return snapshot

    def _hold(self, index: int, snapshot: Snapshot) -> Snapshot:
        with _shared_snapshots_lock:
            snapshot = self._held.setdefault(self._row(index), snapshot)
        self._recent.append(snapshot)
        return snapshot

    def _body(self, index: int) -> tuple[bytes, bytes | None]:
        number, place = divmod(index, _PAGE)
        page = self._pages.get(number, [])
        if place >= len(page):
            start, end = number * _PAGE, min((number + 1) * _PAGE, self._length)
            page = self._select(SNAPSHOT_BODIES, start, end)
            if len(page) != end - start:
                raise self._gone()
            if len(self._pages) >= _KEPT_PAGES:
                self._pages = {}
            self._pages[number] = page
        return page[place]

    def _select(self, query: str, start: int, end: int) -> list[tuple]:
        with self.database.transaction() as db:
            # If the data folder was emptied, another run may now have the same row ids.
            if db.execute("SELECT 1 FROM runs WHERE id = ?", (self.run,)).fetchone() is None:
                raise self._gone()
            return [row for part in row_ranges(self.segments(), start, end) for row in db.execute(query, part)]

    def _gone(self) -> Gone:
        return Gone(f"The snapshots of run {self.run} are no longer in {self.database.path}: it has been deleted.")

    def read_ahead(self) -> None:
        """Reads all snapshots without unpacking them, if they fit in the cache."""
        if self._length <= _PAGE * _KEPT_PAGES:
            for index in range(0, self._length, _PAGE):
                self._body(index)
            self.outline()

    def outline(self) -> list[Outline]:
        outline, length = self._outline, self._length
        if len(outline) < length:
            outline = list(outline)  # another thread may be doing the same
            with self.database.explained():
                for (packed,) in self._select(_OUTLINES, len(outline), length):
                    rows.extend_outline(outline, packed)
            if len(outline) != length:
                raise self._gone()
            self._outline = outline
        return outline

    def may_mention(self, index: int, text: str) -> bool:
        if not (text.isascii() and text.isprintable()) or '"' in text or "\\" in text:
            return True  # JSON has more than one way to write it
        with self.database.explained():
            body = snapshot_json(*self._body(index))
        return f'"{text}"'.encode() in body or b'"adds_all"' in body  # such a change does not list its ids

    # Writing

    def append(self, snapshot: Snapshot) -> None:
        index, outline = self._length, outline_of(snapshot)
        row = self._row(index), rows.pack_outline(outline, index, self._first_with)
        with saving_values(self.database, self._table) as db:
            line, base = _base_in(db, self.source, index) if self.source else (None, None)
            body = rows.pack_snapshot(to_json(snapshot), base)
            db.execute("INSERT INTO snapshots VALUES (?,?,?,?)", (*row, body, line))
        if len(self._first_with) > _KEPT_OUTLINES:
            self._first_with.clear()
        self._first_with.setdefault(outline, index)
        self._hold(index, snapshot.bind(self._table))
        self._length += 1


def _base_in(db: sqlite3.Connection, source: str, index: int) -> tuple[int | None, bytes | None]:
    """Returns the line and the body of the base for a replay's snapshot, unless its source is shorter or deleted."""
    for own, inherited in db.execute("SELECT line, inherited FROM runs WHERE id = ?", (source,)).fetchall():
        row, _ = next(row_ranges([*json.loads(inherited), (own, LINE)], index, index + 1))
        query = f"SELECT coalesce(base, id / {LINE}) FROM snapshots WHERE id = ?"
        for (line,) in db.execute(query, (row,)).fetchall():
            return line, _body_of(db, line * LINE + index)
    return None, None


def _body_of(db: sqlite3.Connection, row: int) -> bytes:
    return bytes(db.execute("SELECT body FROM snapshots WHERE id = ?", (row,)).fetchone()[0])


class _Missing(Gone, KeyError):
    __str__ = Exception.__str__


class StoredNodes(MutableMapping[Ref, Node]):
    """The nodes of one tree's value table, read from the store when first used.

    It holds the nodes that are not saved yet, and caches up to twice `_KEPT_BYTES` of the most recently used.
    """

    def __init__(self, database: Database, tree: int, is_new: bool = False) -> None:
        self.database, self.tree = database, tree
        self._is_only_writer = is_new
        """Whether only this object has written to the tree, so that no node is stored in a form it does not know."""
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
        """Adds a node unless the tree has it already.

        One value can be written as a patch of different bases. Mixing those forms could make a cycle, so the first form
        is kept.
        """
        known = self._recent.get(ref) or self._unsaved.get(ref) or self._older.get(ref)
        if known is None and not self._is_only_writer and _has_base(default):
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
        """Reads a node, and caches the small nodes written around the same time, which are usually needed next."""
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
        """Returns whether all of the tree's nodes would fit in the cache."""
        query = f"SELECT total(size) FROM (SELECT {_LENGTH} + ?1 AS size FROM nodes WHERE tree = ?2 LIMIT ?3)"
        with self.database.transaction() as db:
            most = _KEPT_BYTES // _BYTES_BESIDE_TEXT + 1
            return bool(db.execute(query, (_BYTES_BESIDE_TEXT, self.tree, most)).fetchone()[0] <= _KEPT_BYTES)

    def insert(self, db: sqlite3.Connection, nodes: dict[Ref, Node]) -> bool:
        """Writes nodes to the store, and returns whether all of them were new to it."""
        query = f"INSERT OR IGNORE INTO nodes (tree, {NODE_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)"
        return db.executemany(query, [(self.tree, *pack_node(*item)) for item in nodes.items()]).rowcount == len(nodes)

    def mark_saved(self, nodes: dict[Ref, Node], were_new: bool) -> None:
        """Marks nodes as saved. One that the store already had is not cached, since it may be there in another form."""
        self._is_only_writer = self._is_only_writer and were_new
        for ref, node in nodes.items():
            if were_new or not _has_base(node):
                self._keep(ref, node)
            self._unsaved.pop(ref, None)

    def _all(self) -> Iterator[tuple[Ref, Node]]:
        """Yields all nodes in the order they were written, so each comes after those that it refers to."""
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
        """Makes a copy or a pickle a plain dict, which needs no data folder."""
        return dict, (), None, None, self._all()


@contextmanager
def saving_values(database: Database, table: Values) -> Iterator[sqlite3.Connection]:
    """Runs a block in a transaction that also saves the table's new values."""
    with database.transaction(write=True) as db:
        yield db
        unsaved, nodes = dict(table.unsaved), stored_nodes(table)
        were_new = not unsaved or nodes.insert(db, unsaved)
    nodes.mark_saved(unsaved, were_new)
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


# Deleting what no run uses any more


def _used_lines(db: sqlite3.Connection, tree: int) -> dict[int, int]:
    """Returns, for each line, the index up to which the tree's runs use it."""
    ends: dict[int, int] = {}
    for own, inherited in db.execute("SELECT line, inherited FROM runs WHERE tree = ?", (tree,)):
        for line, until in [*json.loads(inherited), (own, LINE)]:
            ends[line] = max(until, ends.get(line, 0))
    return ends


def delete_unused_snapshots(db: sqlite3.Connection, tree: int, freed: list[Segment]) -> None:
    """Deletes the snapshots in the `freed` segments that no run of the tree uses any more."""
    ends = _used_lines(db, tree)
    for line in dict(freed):
        _replace_bases(db, line, ends)
        unused = line * LINE + ends.get(line, 0), (line + 1) * LINE - 1
        db.execute("DELETE FROM snapshots WHERE id BETWEEN ? AND ?", unused)


def _replace_bases(db: sqlite3.Connection, line: int, ends: dict[int, int]) -> None:
    """Makes replays do without a line's unused snapshots. The oldest replay becomes the base of the others."""
    dependants: dict[int, list[int]] = defaultdict(list)
    for other, until in sorted(ends.items()):
        span = other * LINE + ends.get(line, 0), other * LINE + until - 1
        for (row,) in db.execute("SELECT id FROM snapshots WHERE id BETWEEN ? AND ? AND base = ?", (*span, line)):
            dependants[row % LINE].append(row)
    update = "UPDATE snapshots SET body = ?, base = ? WHERE id = ?"
    for index, (heir, *others) in dependants.items():
        old = _body_of(db, line * LINE + index)
        db.execute("DELETE FROM snapshots WHERE id = ?", (line * LINE + index,))  # first, in case the disk is full
        with suppress(zlib.error):  # what is damaged stays so, and must not keep a run from being deleted
            new = rows.pack_snapshot(snapshot_json(_body_of(db, heir), old))
            db.execute(update, (new, None, heir))
            for row in others:
                db.execute(update, (rows.pack_snapshot(snapshot_json(_body_of(db, row), old), new), heir // LINE, row))


def delete_unused_values(db: sqlite3.Connection, nodes: StoredNodes) -> None:
    """Deletes the nodes that no run of the tree refers to any more."""
    if not _used_lines(db, nodes.tree):
        db.execute("DELETE FROM nodes WHERE tree = ?", (nodes.tree,))
        return
    try:
        used = Values(nodes).reachable(_roots(db, nodes.tree))
    except zlib.error:  # a run that stays is damaged, so it is not known which values it needs
        return
    stored = db.execute("SELECT id, ref FROM nodes WHERE tree = ?", (nodes.tree,))
    db.executemany("DELETE FROM nodes WHERE id = ?", [(id,) for id, ref in stored if unpack_ref(ref) not in used])


def _roots(db: sqlite3.Connection, tree: int) -> Iterator[Ref]:
    for line, until in _used_lines(db, tree).items():
        for packed in db.execute(SNAPSHOT_BODIES, (line * LINE, line * LINE + until - 1)):
            yield from set(refs_in(snapshot_json(*packed).decode()))
    for query in (
        "SELECT body FROM runs WHERE tree = ?",
        "SELECT records.body FROM records JOIN runs ON runs.id = run WHERE tree = ?",
    ):
        for (body,) in db.execute(query, (tree,)):
            yield from refs_in(body)
