"""Keeps the recordings of traced programs within a size or an age, by deleting the oldest threads whole.

A thread here is all the runs that share one table of values. If a person made or worked on any of them, all stay.
"""

import math
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from statereel.storage.database import Database
from statereel.storage.owners import is_alive
from statereel.storage.rows import LINE

TOO_LARGE = (
    "The data folder is larger than keep-size, and nothing more may be deleted. What is left is running, waiting on "
    "an interrupt, the latest recording, or was made or worked on by hand."
)
_DAY = 86_400
_TREES_AT_ONCE = 500
_PAGES_AT_ONCE = 1_000
_SECONDS_AT_ONCE = 0.1
_PAUSE_SECONDS = 0.02
_ROW_BYTES = 30  # a row's header and its index entries, roughly

# Each tree is listed by the run that was written last. A run that waits for an answer goes only by its age.
_PRUNABLE = """
    SELECT tree, updated FROM runs last WHERE NOT by_hand AND NOT EXISTS (
        SELECT 1 FROM runs WHERE tree = last.tree AND (
            by_hand OR (updated, line) > (last.updated, last.line) OR NOT json_valid(body)
            OR (last.updated >= :cutoff AND json_extract(body, '$.outcome.status') = 'paused')))"""
_WEIGHTS = (
    f"SELECT tree, total(length(text) + coalesce(length(blob), 0) + {2 * _ROW_BYTES}) FROM nodes GROUP BY tree",
    f"""SELECT tree, total(length(snapshots.body) + length(outline) + {_ROW_BYTES}) FROM runs
        JOIN snapshots ON snapshots.id BETWEEN line * {LINE} AND (line + 1) * {LINE} - 1 GROUP BY tree""",
    f"SELECT tree, total(length(body) + {6 * _ROW_BYTES}) FROM runs GROUP BY tree",
    "SELECT tree, total(length(records.body)) FROM records JOIN runs ON id = run GROUP BY tree",
    "SELECT tree, total(length(text)) FROM derived JOIN runs ON id = run GROUP BY tree",
)


@dataclass(frozen=True)
class Bound:
    """How much to keep. None means no limit."""

    size: int | None = None
    """The bytes of the whole store."""
    days: float | None = None


class Pruner:
    """Applies a bound to a store, in transactions so short that a recording never waits long."""

    def __init__(
        self, database: Database, bound: Bound, delete: Callable[[sqlite3.Connection, list[str]], None]
    ) -> None:
        self._database, self._delete = database, delete
        self._size = bound.size or math.inf
        self._cutoff = time.time() - bound.days * _DAY if bound.days else -math.inf
        self.deleted: list[str] = []
        """The ids of the runs that it has deleted, oldest first."""

    def is_stuck(self) -> bool:
        """Returns whether the store is too large, and holds nothing that may be deleted."""
        with self._database.transaction() as db:
            used = _used_bytes(db)
            oldest = list(islice(self._oldest_first(db), 1))
            return used > self._size and not any(self._is_beyond(db, updated, used) for _, updated in oldest)

    def preview(self) -> list[str]:
        """Returns the ids that `prune` would delete. How much space each thread frees can only be estimated."""
        ids: list[str] = []
        with self._database.transaction() as db:
            left: float = _used_bytes(db)
            shares = _shares(db, left) if left > self._size else {}
            for tree, updated in self._oldest_first(db):
                if not self._is_beyond(db, updated, left):
                    break
                ids += _runs_of(db, tree)
                left -= shares.get(tree, 0)
        return ids

    def prune(self) -> None:
        """Deletes all that is beyond the bound, and gives the space back."""
        while self.prune_some(_SECONDS_AT_ONCE):
            time.sleep(_PAUSE_SECONDS)  # lets a recording have the write lock
        if self.deleted:
            self._database.even_if_full(self._database.shrink)

    def prune_some(self, seconds: float) -> bool:
        """Deletes for about so long, and gives some space back. Returns whether there may be more to do."""
        with self._database.transaction() as db:
            trees = [tree for tree, _ in islice(self._oldest_first(db), _TREES_AT_ONCE)]
        count = len(self.deleted)
        if trees:
            self._database.even_if_full(lambda: self._delete_trees(trees, seconds))
        free = self._free_pages()
        if free:
            self._database.even_if_full(lambda: self._database.shrink_a_little(_PAGES_AT_ONCE))
        return len(self.deleted) > count or 0 < self._free_pages() < free

    def _free_pages(self) -> int:
        with self._database.transaction() as db:
            return _pragma(db, "freelist_count")

    def _oldest_first(self, db: sqlite3.Connection) -> Iterator[tuple[int, float]]:
        """Yields the trees that may have to go, each with the time when it was last written."""
        before = math.inf if _used_bytes(db) > self._size else self._cutoff
        query = f"{_PRUNABLE} AND updated < :before ORDER BY updated"
        with closing(db.execute(query, {"cutoff": self._cutoff, "before": before})) as found:
            yield from ((tree, updated) for tree, updated in found if not is_being_written(db, tree))

    def _is_beyond(self, db: sqlite3.Connection, updated: float, used: float) -> bool:
        if updated < self._cutoff:
            return True
        # The latest recording stays, or a store that is full of other runs would show nothing of a service.
        later = "SELECT 1 FROM runs WHERE updated > ? AND NOT by_hand"
        return used > self._size and db.execute(f"{later} LIMIT 1", (updated,)).fetchone() is not None

    def _delete_trees(self, trees: list[int], seconds: float) -> None:
        deleted: list[str] = []
        with self._database.transaction(write=True) as db:
            deadline = time.monotonic() + seconds
            for tree in trees:
                # Since it was listed, it may have taken a turn or got a note, or another process has made room.
                found = db.execute(f"{_PRUNABLE} AND tree = :tree", {"cutoff": self._cutoff, "tree": tree}).fetchall()
                if not found or is_being_written(db, tree):
                    continue
                if not self._is_beyond(db, found[0][1], _used_bytes(db)):
                    break
                ids = _runs_of(db, tree)
                self._delete(db, ids)
                deleted += ids
                if time.monotonic() > deadline:
                    break
        self.deleted += deleted


def mark_by_hand(db: sqlite3.Connection, run: str) -> None:
    """Notes that a person has worked on the run, so that no bound deletes it."""
    db.execute("UPDATE runs SET by_hand = 1 WHERE id = ?", (run,))


def is_being_written(db: sqlite3.Connection, tree: int) -> bool:
    """Returns whether a process is recording into one of the runs that share this table of values."""
    query = "SELECT DISTINCT owner FROM runs WHERE tree = ? AND owner IS NOT NULL"
    return any(is_alive(owner) for (owner,) in db.execute(query, (tree,)).fetchall())


def _runs_of(db: sqlite3.Connection, tree: int) -> list[str]:
    return [id for (id,) in db.execute("SELECT id FROM runs WHERE tree = ? ORDER BY line", (tree,))]


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _used_bytes(db: sqlite3.Connection) -> int:
    return (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")


def _shares(db: sqlite3.Connection, used: float) -> dict[int, float]:
    """Divides the bytes in use among the trees, in proportion to the length of their rows."""
    weights: Counter[int] = Counter()
    for query in _WEIGHTS:
        weights.update(dict(db.execute(query).fetchall()))
    total = weights.total()
    return {tree: used * weight / total for tree, weight in weights.items()}
