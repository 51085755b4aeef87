"""Caches what can be computed again from a run, such as the progress of its checks.

A replay mostly has the same results as its source, and then stores only their hash. If the source is deleted or
changes, the result is missing, and is computed again.
"""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator

_SHORTEST_COMPRESSED = 1_000
_HASH_MARK = b"#"  # no zlib stream starts with it


def read_derived(db: sqlite3.Connection, run: str, name: str) -> str | None:
    (packed,) = db.execute("SELECT text FROM derived WHERE run = ? AND name = ?", (run, name)).fetchone() or (None,)
    if isinstance(packed, bytes) and packed.startswith(_HASH_MARK):
        packed = next((other for other in _of_sources(db, run, name) if _hash(other) == packed), None)
    return zlib.decompress(packed).decode() if isinstance(packed, bytes) else packed


def save_derived(db: sqlite3.Connection, run: str, name: str, text: str) -> None:
    packed = text if len(text) < _SHORTEST_COMPRESSED else zlib.compress(text.encode(), level=1)
    if isinstance(packed, bytes) and packed in _of_sources(db, run, name):
        packed = _hash(packed)
    db.execute("INSERT OR REPLACE INTO derived SELECT id, ?, ? FROM runs WHERE id = ?", (name, packed, run))


def _of_sources(db: sqlite3.Connection, run: str, name: str) -> Iterator[bytes]:
    """Yields the compressed results of the run's source, of that run's source, and so on."""
    query = "SELECT source, text FROM runs LEFT JOIN derived ON run = source AND name = ? WHERE id = ?"
    while run and (row := db.execute(query, (name, run)).fetchone()):
        run, packed = row
        if isinstance(packed, bytes):
            yield packed


def _hash(packed: bytes) -> bytes:
    return _HASH_MARK + hashlib.sha256(packed).digest()
