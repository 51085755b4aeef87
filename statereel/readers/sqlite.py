"""Files that SqliteSaver wrote. SqliteSaver itself alters an old file just by reading it, so it is not used."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from statereel.errors import Refused
from statereel.readers.database import CheckpointDatabase
from statereel.readers.decode import Decoder, glance
from statereel.store.database import sqlite_uri

SQLITE_HEADER = b"SQLite format 3\0"


@contextmanager
def open_sqlite(path: Path, name: str) -> Iterator["SqliteCheckpoints"]:
    with path.open("rb") as file:
        uses_wal = file.read(20)[18:19] == b"\2"
    # Even a read-only connection leaves -wal and -shm files behind. With no -wal there, nothing needs them.
    at_rest = uses_wal and not path.with_name(path.name + "-wal").exists()
    before = path.stat().st_mtime_ns
    uri = sqlite_uri(path) + ("?mode=ro&immutable=1" if at_rest else "?mode=ro")
    try:
        with closing(sqlite3.connect(uri, timeout=10, uri=True)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("BEGIN")  # one view of the file while its owner goes on writing
            yield SqliteCheckpoints(db, name)
    except sqlite3.Error as error:
        raise Refused(
            f"{name} cannot be read as a SQLite database: {error}. Try a fresh copy, with its -wal file."
        ) from None
    if at_rest and path.stat().st_mtime_ns != before:
        raise Refused(f"{name} was written to while it was being read. Open it again.")


class SqliteCheckpoints(CheckpointDatabase):
    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db, self.name = db, name
        query = "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.name = ? AND t.type = 'table'"
        self._columns = {table: {row[0] for row in db.execute(query, (table,))} for table in ("checkpoints", "writes")}
        if not {"thread_id", "checkpoint"} <= self._columns["checkpoints"]:
            raise Refused(
                f"{name} is a SQLite database with no LangGraph checkpoints table. Open the file that "
                "SqliteSaver wrote."
            )
        self._is_first_layout = "thread_ts" in self._columns["checkpoints"]
        self.id_column = "thread_ts" if self._is_first_layout else "checkpoint_id"

    def rows(self, query: str, *parameters: Any) -> Iterable[Any]:
        return self._db.execute(query, parameters)

    def _column(self, table: str, name: str, otherwise: str) -> str:
        return name if name in self._columns[table] else otherwise

    def checkpoints(self, thread: str, decoder: Decoder) -> Iterator[tuple[str, str, str | None, Any]]:
        def load(kind: str, checkpoint: bytes, metadata: bytes | None) -> tuple[Any, Any]:
            return decoder.value(kind, checkpoint), decoder.value("json", metadata) if metadata else {}

        column = partial(self._column, "checkpoints")
        parent = "parent_ts" if self._is_first_layout else "parent_checkpoint_id"
        wanted = [
            column("checkpoint_ns", "''"),
            self.id_column,
            parent,
            column("type", "'json'"),
            "checkpoint",
            column("metadata", "NULL"),
        ]
        # Sorting here would copy every checkpoint to a temporary file; ids put them in order later.
        for ns, id, before, *stored in self.rows(
            f"SELECT {', '.join(wanted)} FROM checkpoints WHERE thread_id = ?", thread
        ):
            yield ns, id, before, partial(load, *stored)

    def newest(self, threads: list[str]) -> Iterator[tuple[str, Any]]:
        def load(thread: str) -> tuple[Any, Any]:
            [(kind, checkpoint, metadata)] = self.rows(query, thread)
            return glance(kind, checkpoint), glance("json", metadata or "{}")

        column = partial(self._column, "checkpoints")
        kind, metadata, ns = column("type", "'json'"), column("metadata", "NULL"), column("checkpoint_ns", "''")
        query = (
            f"SELECT {kind}, checkpoint, {metadata} FROM checkpoints WHERE thread_id = ? AND {ns} = ''"
            f" ORDER BY {self.id_column} DESC LIMIT 1"
        )
        return ((thread, partial(load, thread)) for thread in threads)

    def newest_write(self, thread: str, channel: str) -> Iterable[Any]:
        if not {"checkpoint_ns", "type"} <= self._columns["writes"]:
            return []
        return self.rows(
            "SELECT type, value FROM writes WHERE thread_id = ? AND checkpoint_ns = '' AND channel = ?"
            " ORDER BY checkpoint_id DESC LIMIT 1",
            thread,
            channel,
        )

    def writes(self, thread: str) -> Iterable[Any]:
        if not self._columns["writes"]:
            return []
        column = partial(self._column, "writes")
        wanted = [
            column("checkpoint_ns", "''"),
            self.id_column,
            "task_id",
            column("task_path", "''"),
            "channel",
            column("type", "'json'"),
            "value",
        ]
        return self.rows(f"SELECT {', '.join(wanted)} FROM writes WHERE thread_id = ? ORDER BY 1, 2, 4, 3, idx", thread)
