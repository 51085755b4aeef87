"""The SQLite file: where it is, opening it, and saying what is wrong with it."""

import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote

from pydantic import ValidationError

from statereel import host
from statereel.errors import StoreError
from statereel.store.migrations import MIGRATIONS

_WAIT_SECONDS = 30
_UNREADABLE = (zlib.error, json.JSONDecodeError, UnicodeDecodeError, ValidationError)


def home() -> Path:
    named = os.environ.get("STATEREEL_HOME")
    return Path(named).expanduser().resolve() if named else Path(host.ask("data_folder"))


def sqlite_uri(path: PurePath) -> str:
    """Not `as_uri()`: that makes the server of a Windows network path the URI's host, which SQLite refuses."""
    text = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text}" if text.startswith("/") else f"file:///{text}"


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / "runs.sqlite"
        self._cannot_write = ""
        self._lock = threading.RLock()
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                version = self._connect("")
            except sqlite3.OperationalError as error:
                if not self.path.is_file() or error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
                # Reading in WAL mode writes a helper file. On a full or read-only disk, do without.
                self._cannot_write = self._explain(error)
                at_rest = not any(log.stat().st_size for log in folder.glob("runs.sqlite-wal"))
                version = self._connect("?mode=ro&immutable=1" if at_rest else "?mode=ro&readonly_shm=1")
            if version != len(MIGRATIONS):
                self._migrate()

    def _connect(self, query: str) -> int:
        uri = sqlite_uri(self.path) + query
        self._db = sqlite3.connect(uri, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        try:
            self._db.execute("PRAGMA foreign_keys = ON")
            self._db.execute("PRAGMA synchronous = NORMAL")
            return self._version()
        except sqlite3.Error:
            self._db.close()
            raise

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
        if write and self._cannot_write:
            raise StoreError(self._cannot_write)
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
        except (sqlite3.DatabaseError, OSError, *_UNREADABLE) as error:
            raise StoreError(self._explain(error)) from error

    def _explain(self, error: Exception) -> str:
        name = getattr(error, "sqlite_errorname", "")
        elsewhere = "or set STATEREEL_HOME to another folder."
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return f"Cannot write {self.path}: the disk is full or failing ({error}). Free some space, {elsewhere}"
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or isinstance(error, _UNREADABLE):
            return f"{self.path} is damaged ({error}). Move it aside to start a new one, {elsewhere}"
        if name.startswith("SQLITE_BUSY"):
            return f"Another program keeps {self.path} locked. Close that program, {elsewhere}"
        return f"Cannot use {self.path} ({error}). Make the folder writable, {elsewhere}"
