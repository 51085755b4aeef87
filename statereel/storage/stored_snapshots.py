"""The snapshots of one run, read as they are asked for."""

import threading
from collections import deque
from weakref import WeakValueDictionary

from statereel.errors import Gone
from statereel.model.records import Snapshot
from statereel.model.run import Outline, Timeline, outline_of
from statereel.model.values import Values
from statereel.storage import rows
from statereel.storage.database import Database
from statereel.storage.rows import LINE, Stretch, cut, length_of, row_ranges
from statereel.storage.stored_values import saving_values

_PAGE = 128
_KEPT_PAGES = 128
_KEPT_SNAPSHOTS = 2_000
_KEPT_OUTLINES = 1_000
_sharing = threading.Lock()


class StoredSnapshots(Timeline):
    def __init__(self, database: Database, table: Values, relative: "StoredSnapshots | None" = None) -> None:
        """Those that it has in common with `relative` are the same objects."""
        self.database = database
        self.run = ""
        self._table = table
        self._line = 0
        self._inherited: list[Stretch] = []
        self._length = 0
        self._held: WeakValueDictionary[int, Snapshot] = WeakValueDictionary() if relative is None else relative._held
        self._recent: deque[Snapshot] = deque(maxlen=_KEPT_SNAPSHOTS)
        self._pages: dict[int, list[bytes]] = {}
        self._outline: list[Outline] = []
        self._first_with: dict[Outline, int] = {}

    def locate(self, run: str, line: int, inherited: list[Stretch], length: int) -> None:
        self.run, self._line, self._inherited, self._length = run, line, inherited, length

    def __len__(self) -> int:
        return self._length

    def stretches(self) -> list[Stretch]:
        return cut([*self._inherited, (self._line, self._length)], self._length)

    def until(self, end: int) -> "StoredSnapshots":
        start = StoredSnapshots(self.database, self._table, relative=self)
        inherited = cut(self.stretches(), end)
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
                snapshot = self._hold(index, rows.unpack_snapshot(self._body(index)).bind(self._table))
        return snapshot

    def _hold(self, index: int, snapshot: Snapshot) -> Snapshot:
        with _sharing:
            snapshot = self._held.setdefault(self._row(index), snapshot)
        self._recent.append(snapshot)
        return snapshot

    def _body(self, index: int) -> bytes:
        number, place = divmod(index, _PAGE)
        page = self._pages.get(number, [])
        if place >= len(page):
            start, end = number * _PAGE, min((number + 1) * _PAGE, self._length)
            page = [body for (body,) in self._select("body", start, end)]
            if len(page) != end - start:
                raise self._gone()
            if len(self._pages) >= _KEPT_PAGES:
                self._pages = {}
            self._pages[number] = page
        return page[place]

    def _select(self, columns: str, start: int, end: int) -> list[tuple]:
        with self.database.transaction() as db:
            # A data folder that was emptied and begun again numbers other runs alike.
            if db.execute("SELECT 1 FROM runs WHERE id = ?", (self.run,)).fetchone() is None:
                raise self._gone()
            query = f"SELECT {columns} FROM (SELECT * FROM snapshots WHERE id BETWEEN ? AND ? ORDER BY id)"
            return [row for part in row_ranges(self.stretches(), start, end) for row in db.execute(query, part)]

    def _gone(self) -> Gone:
        return Gone(f"The snapshots of run {self.run} are no longer in {self.database.path}: it has been deleted.")

    def read_ahead(self) -> None:
        """Reads them all, still packed, if they fit in what is kept."""
        if self._length <= _PAGE * _KEPT_PAGES:
            for index in range(0, self._length, _PAGE):
                self._body(index)
            self.outline()

    def outline(self) -> list[Outline]:
        outline, length = self._outline, self._length
        if len(outline) < length:
            outline = list(outline)  # another thread may be doing the same
            with self.database.explained():
                for (packed,) in self._select("coalesce(group_concat(outline), '')", len(outline), length):
                    rows.extend_outline(outline, packed)
            if len(outline) != length:
                raise self._gone()
            self._outline = outline
        return outline

    def may_mention(self, index: int, text: str) -> bool:
        if not (text.isascii() and text.isprintable()) or '"' in text or "\\" in text:
            return True  # JSON has more than one way to write it
        with self.database.explained():
            body = rows.snapshot_json(self._body(index))
        return f'"{text}"'.encode() in body or b'"adds_all"' in body  # such a change does not list its ids

    # Writing

    def append(self, snapshot: Snapshot) -> None:
        index, outline = self._length, outline_of(snapshot)
        row = self._row(index), rows.pack_outline(outline, index, self._first_with), rows.pack_snapshot(snapshot)
        with saving_values(self.database, self._table) as db:
            db.execute("INSERT INTO snapshots VALUES (?,?,?)", row)
        if len(self._first_with) > _KEPT_OUTLINES:
            self._first_with.clear()
        self._first_with.setdefault(outline, index)
        self._hold(index, snapshot.bind(self._table))
        self._length += 1
