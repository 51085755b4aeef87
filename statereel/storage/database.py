"""Opens the SQLite file, runs transactions on it, and turns its errors into messages that say what to do."""

import json
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from urllib.parse import quote

from pydantic import ValidationError

from statereel.bridge import host
from statereel.errors import Gone, StoreError
from statereel.storage.migrations import MIGRATIONS

_WAIT_SECONDS = 30
_WAIT_FOR_MIGRATION_SECONDS = 600
_ELSEWHERE = "or set STATEREEL_HOME to another folder."
_SPARE_BYTES = 256_000
_LOG_BYTES = 4_000_000  # about where SQLite starts the log anew
_DISK_FULL_CODES = ("SQLITE_FULL", "SQLITE_IOERR")
_UNREADABLE = (zlib.error, json.JSONDecodeError, UnicodeDecodeError, ValidationError)
_STORAGE_ERRORS = (sqlite3.DatabaseError, OSError, *_UNREADABLE)
_copying = threading.Lock()


class DiskFull(StoreError):
    """Raised when a write fails, or would fail, because the disk is full or faulty."""


def home() -> Path:
    """Returns the data folder: STATEREEL_HOME, or else the platform's folder for application data."""
    named = os.environ.get("STATEREEL_HOME")
    return Path(named).expanduser().resolve() if named else Path(host.ask("data_folder"))


def sqlite_uri(path: PurePath) -> str:
    """Returns a file's URI. `as_uri()` would make the server of a Windows network path a host, which SQLite rejects."""
    text = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text}" if text.startswith("/") else f"file:///{text}"


def _connection(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _run_migrations(db: sqlite3.Connection) -> None:
    for migration in MIGRATIONS[_version(db) :]:
        migration(db)
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


@dataclass
class _MigratedCopy:
    """An older store that cannot be written, migrated in memory."""

    stamp: object
    db: sqlite3.Connection
    lock: "threading.RLock" = field(default_factory=threading.RLock)


_last_copy: list[_MigratedCopy] = []


def _migrated_copy(original: sqlite3.Connection, stamp: object) -> _MigratedCopy:
    """Returns an in-memory copy in the current format.

    The copy is reused until `stamp` changes, because the app opens the store for every request.
    """
    with _copying:
        if not _last_copy or _last_copy[0].stamp != stamp:
            db = _connection(":memory:")
            db.execute("PRAGMA temp_store = MEMORY")
            original.backup(db)
            with db:
                db.execute("BEGIN")
                _run_migrations(db)
            _last_copy[:] = [_MigratedCopy(stamp, db)]
        return _last_copy[0]


class Database:
    """The connection to the SQLite file, which threads may share.

    After `close` it opens a new connection for each transaction, because a run outlives the store that loaded it.
    """

    _db: sqlite3.Connection

    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / "runs.sqlite"
        self._file = str(self.path)  # each commit calls os.stat, which is faster with a str
        self._cannot_write: StoreError | None = None
        self._is_deleting, self._pages, self._page_size, self._inode = False, 0, 0, 0
        self._lock = threading.RLock()
        self._copy: _MigratedCopy | None = None
        self._is_connected = False
        with self.explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._open("")

    def _open(self, query: str) -> None:
        try:
            if self._connect(query) != len(MIGRATIONS):
                self._migrate()
        except sqlite3.OperationalError as error:
            self._disconnect()
            if not self.path.is_file() or error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            self._cannot_write = self._explain(error)
            self._open_to_read()
        except BaseException:
            self._disconnect()
            raise

    def _open_to_read(self) -> None:
        # Reading in WAL mode normally writes a -shm file, which a full or read-only disk does not allow.
        logs = [log for log in self.path.parent.glob("runs.sqlite-wal") if log.stat().st_size]
        if self._connect("?mode=ro&readonly_shm=1" if logs else "?mode=ro&immutable=1") == len(MIGRATIONS):
            return
        try:
            self._check_not_newer()
            self._copy = _migrated_copy(self._db, [(file, file.stat().st_mtime_ns) for file in (self.path, *logs)])
        finally:
            self._disconnect()
        self._db, self._lock = self._copy.db, self._copy.lock

    def _connect(self, query: str) -> int:
        self._db = _connection(sqlite_uri(self.path) + query)
        self._is_connected, self._inode = True, os.stat(self.path).st_ino
        try:
            self._db.execute("PRAGMA foreign_keys = ON")
            self._db.execute("PRAGMA synchronous = NORMAL")
            return _version(self._db)
        except sqlite3.Error:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        if self._is_connected:
            self._is_connected = False
            self._db.close()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _check_not_newer(self) -> None:
        if _version(self._db) > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer statereel. Upgrade, or set STATEREEL_HOME to another folder."
            )

    def _migrate(self) -> None:
        """Upgrades the file in one transaction, so that killing the process leaves the old version intact."""
        self._check_not_newer()
        self._db.execute(f"PRAGMA busy_timeout = {_WAIT_FOR_MIGRATION_SECONDS * 1000}")
        had_data = _version(self._db) > 0
        if not had_data:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._use_wal()
        with self._db:  # commits, or rolls back
            self._db.execute("BEGIN IMMEDIATE")
            self._check_not_newer()
            _run_migrations(self._db)
        self._db.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000}")
        if had_data:
            with suppress(StoreError):  # shrinking only frees disk space
                self.shrink()

    def _use_wal(self) -> None:
        # SQLite does not wait for this lock, and several processes may be creating the file at once.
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
        """Runs a block in a transaction, or in the one that is already open. Errors are raised as StoreError."""
        with self._lock:
            is_temporary = not self._is_connected and self._copy is None
            try:
                if is_temporary:
                    self._reopen()
                if write and self._cannot_write:
                    raise self._cannot_write.with_traceback(None)
                if self._db.in_transaction:
                    yield self._db
                    return
                try:
                    self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield self._db
                    if write:
                        if not self.is_in_place():
                            raise self._gone()
                        self._check_room()
                    self._db.execute("COMMIT")
                finally:
                    if self._db.in_transaction:
                        self._db.execute("ROLLBACK")
            except _STORAGE_ERRORS as error:
                raise self._explain(error) from error
            finally:
                if is_temporary:
                    self._disconnect()

    def _reopen(self) -> None:
        if not self.path.is_file():
            raise self._gone()
        self._open("?mode=rw")

    def is_in_place(self) -> bool:
        """Returns False if the open file has been deleted or replaced. SQLite would keep writing to the old one."""
        try:
            return not self._is_connected or os.stat(self._file).st_ino == self._inode
        except FileNotFoundError:
            return False

    def _gone(self) -> Gone:
        return Gone(f"{self.path} has been deleted or moved, and this run with it.")

    def _check_room(self) -> None:
        """Raises DiskFull unless new pages fit twice, in the write-ahead log and in the file.

        Otherwise the log could not be moved into the file, and until it is, no run can be deleted to free space.
        """
        pages = self._db.execute("PRAGMA page_count").fetchone()[0]
        if pages > self._pages and not self._is_deleting:
            self._page_size = self._page_size or self._db.execute("PRAGMA page_size").fetchone()[0]
            growth = pages * self._page_size - os.stat(self._file).st_size
            if growth > 0 and shutil.disk_usage(self._file).free < 2 * growth + _SPARE_BYTES:
                raise self._full("too little room is left")
        self._pages = pages

    def even_if_full(self, delete: Callable[[], None]) -> None:
        """Calls `delete`. If the disk has no room for its write-ahead log, calls it again with the log in memory."""
        with self._lock:
            self._is_deleting = True
            try:
                delete()
            except DiskFull:
                if self._copy:  # it has to be migrated first, which takes room
                    raise
                with self.explained(), self._without_log():
                    delete()
            finally:
                self._is_deleting = False

    @contextmanager
    def _without_log(self) -> Iterator[None]:
        self._disconnect()
        self._db, self._is_connected = _connection(sqlite_uri(self.path) + "?mode=rw"), True
        self._cannot_write = None
        try:
            for pragma in (
                "locking_mode = EXCLUSIVE",
                "journal_mode = MEMORY",
                "temp_store = MEMORY",
                "foreign_keys = ON",
            ):
                self._db.execute(f"PRAGMA {pragma}")
            try:
                yield
                self.shrink()
            finally:
                self._db.execute("PRAGMA journal_mode = WAL")
        finally:
            self._disconnect()
            self._open("?mode=rw")

    def shrink(self) -> None:
        """Gives the space of deleted rows back to the file system."""
        with self._lock, self.explained():
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def shrink_a_little(self, pages: int) -> None:
        """Is `shrink` for a recording process: it gives back only so many pages, and does not wait for readers."""
        with self._lock, self.explained():
            self._db.executescript(
                f"PRAGMA journal_size_limit = {_LOG_BYTES}; PRAGMA incremental_vacuum({pages});"
                "PRAGMA wal_checkpoint(PASSIVE);"
            )

    def size(self) -> int:
        """Returns the bytes of the file and its write-ahead log."""
        total = 0
        for name in (self._file, f"{self._file}-wal"):
            with suppress(OSError):
                total += os.stat(name).st_size
        return total

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns errors from SQLite, the disk or damaged data into a StoreError that says what to do."""
        try:
            yield
        except _STORAGE_ERRORS as error:
            raise self._explain(error) from error

    def _full(self, cause: object) -> DiskFull:
        advice = "Free some space" if self._is_deleting else "Free some space, for example with `statereel delete`"
        return DiskFull(f"Cannot write {self.path}: the disk is full or failing ({cause}). {advice}, {_ELSEWHERE}")

    def _explain(self, error: Exception) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(_DISK_FULL_CODES):
            return self._full(error)
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or isinstance(error, _UNREADABLE):
            return StoreError(f"{self.path} is damaged ({error}). Move it aside to start a new one, {_ELSEWHERE}")
        if name.startswith("SQLITE_BUSY"):
            return StoreError(f"Another program keeps {self.path} locked. Close that program, {_ELSEWHERE}")
        return StoreError(f"Cannot use {self.path} ({error}). Make the folder writable, {_ELSEWHERE}")
