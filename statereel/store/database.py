"""The SQLite file: where it is, opening it, and saying what is wrong with it."""

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from statereel.errors import StoreError
from statereel.store.migrations import MIGRATIONS

_WAIT_SECONDS = 30


def home() -> Path:
    named = os.environ.get("STATEREEL_HOME")
    return Path(named).expanduser().resolve() if named else platformdirs.user_data_path("statereel", False)


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "runs.sqlite"
        self._lock = threading.RLock()
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA foreign_keys = ON")
            self._db.execute("PRAGMA synchronous = NORMAL")
            if self._version() != len(MIGRATIONS):
                self._migrate()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self) -> None:
        if self._version() > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer statereel. Upgrade, or set STATEREEL_HOME to another folder."
            )
        self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._use_wal()
        with self.transaction(write=True) as db:
            for statements in MIGRATIONS[self._version() :]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _use_wal(self) -> None:
        # SQLite does not wait for this lock, and several processes may be making the file at once.
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield self._db
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def shrink(self) -> None:
        with self._lock, self._explained():
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError, zlib.error) as error:
            raise StoreError(self._explain(error)) from error

    def _explain(self, error: Exception) -> str:
        name = getattr(error, "sqlite_errorname", "")
        elsewhere = "or set STATEREEL_HOME to another folder."
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return f"Cannot write {self.path}: the disk is full or failing ({error}). Free some space, {elsewhere}"
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or isinstance(error, zlib.error):
            return f"{self.path} is damaged ({error}). Move it aside to start a new one, {elsewhere}"
        if name.startswith("SQLITE_BUSY"):
            return f"Another program keeps {self.path} locked. Close that program, {elsewhere}"
        return f"Cannot use {self.path} ({error}). Make the folder writable, {elsewhere}"
