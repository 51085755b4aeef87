"""Reads threads from the databases of SqliteSaver, PostgresSaver and ShallowPostgresSaver, without writing to them."""

import re
import sqlite3
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from statereel.errors import Refused
from statereel.importers.checkpoints import Decoder, SavedCheckpoint, add_write, decode_preview, read_checkpoint
from statereel.importers.thread_list import CheckpointSource, ThreadRow, checkpoint_metadata, last_message, time_of
from statereel.storage.database import sqlite_uri

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""The errors that `decode_preview` can raise for a damaged row."""

SQLITE_HEADER = b"SQLite format 3\0"

_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_PARTS = re.compile(r"(?:[^:@/]*(?::(?P<password>.*))?@)?(?P<place>[^@?]*)(?P<query>\?[^@]*)?", re.DOTALL)


class CheckpointDatabase(CheckpointSource):
    """Lists and reads threads. A subclass supplies the queries for one kind of database."""

    id_column = "checkpoint_id"
    keeps_history = True

    @abstractmethod
    def rows(self, query: str, *parameters: Any) -> Iterable[Any]:
        """Runs a query, in which `?` stands for a parameter."""

    @abstractmethod
    def checkpoints(self, thread: str, decoder: Decoder) -> Iterator[tuple[str, str, str | None, Any]]:
        """Yields each checkpoint's namespace, id and parent, and a function that loads it and its metadata."""

    @abstractmethod
    def writes(self, thread: str) -> Iterable[Any]:
        """Returns each write's namespace, checkpoint id, task id, task path, channel, type and data, in order."""

    @abstractmethod
    def newest(self, threads: list[str]) -> Iterator[tuple[str, Any]]:
        """Yields each thread, with a function that loads a preview of its newest checkpoint and metadata."""

    @abstractmethod
    def newest_write(self, thread: str, channel: str) -> Iterable[Any]:
        """Returns one row with the type and data of the newest write to a channel, or no rows."""

    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        """Yields the threads. They are ordered by the index alone, and only one checkpoint of each is read."""
        query = (
            "SELECT thread_id, count(*) FROM checkpoints GROUP BY thread_id"
            f" ORDER BY max({self.id_column}) DESC, thread_id LIMIT ? OFFSET ?"
        )
        # Sorting takes as long for one batch as for all threads, so after the first batch, all the rest are fetched.
        first = list(self.rows(query, batch, skip))
        yield from self._described(first)
        if len(first) == batch:
            rest = list(self.rows(query, 2**62, skip + batch))
            for start in range(0, len(rest), batch):
                yield from self._described(rest[start : start + batch])

    def _described(self, counts: list[Any]) -> Iterator[ThreadRow]:
        loaders = dict(self.newest([str(id) for id, _ in counts]))
        for id, count in counts:
            row = ThreadRow(str(id), count)
            with suppress(*_DAMAGE):  # the thread is still listed, and opening it reports the damage
                checkpoint, metadata = loaders[row.id]()
                row.metadata = checkpoint_metadata(metadata)
                row.updated = time_of(checkpoint.get("ts"))
                row.last_message = last_message(checkpoint["channel_values"])
                if not row.last_message and "messages" in checkpoint["channel_versions"]:
                    row.last_message = self._last_written_message(row.id)
            yield row

    def _last_written_message(self, thread: str) -> str:
        """Returns the last message from the newest write, for a DeltaChannel, which stores only writes."""
        for kind, data in list(self.newest_write(thread, "messages")):
            write = decode_preview(kind, data)
            return last_message({"messages": write}) or last_message({"messages": [write]})
        return ""

    def read(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[SavedCheckpoint]:
        if not self.keeps_history:
            notes.append("ShallowPostgresSaver keeps only a thread's newest state, so there are no earlier steps.")
        decoder, found, lost_parents = (
            Decoder(),
            dict[tuple[str, str], SavedCheckpoint](),
            dict[str | None, str | None](),
        )
        for ns, id, parent, load in self.checkpoints(thread, decoder):
            parent = lost_parents.get(parent, parent)
            try:
                found[ns, id] = read_checkpoint(ns, id, parent, *load())
            except Exception:  # whatever a damaged, encrypted or pickled row makes a parser raise
                lost_parents[id] = parent
                skipped["checkpoint"] += 1
        for ns, id, task, path, channel, kind, data in self.writes(thread):
            try:
                if (ns, id) in found:
                    add_write(found[ns, id], task, path or "", channel, decoder.value(kind, data))
            except Exception:
                skipped["write"] += 1
        return list(found.values())


# SQLite


@contextmanager
def open_sqlite(path: Path, name: str) -> Iterator["SqliteCheckpoints"]:
    """Opens a SqliteSaver file read-only.

    SqliteSaver itself is not used, because it alters an old file by reading it.
    """
    with path.open("rb") as file:
        uses_wal = file.read(20)[18:19] == b"\2"
    # Even a read-only connection leaves -wal and -shm files behind. With no -wal there, nothing needs them.
    at_rest = uses_wal and not path.with_name(path.name + "-wal").exists()
    before = path.stat().st_mtime_ns
    uri = sqlite_uri(path) + ("?mode=ro&immutable=1" if at_rest else "?mode=ro")
    try:
        with closing(sqlite3.connect(uri, timeout=10, uri=True)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("BEGIN")  # a consistent view, even while another program writes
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
            return decode_preview(kind, checkpoint), decode_preview("json", metadata or "{}")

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


# PostgreSQL


def is_postgres(source: str) -> bool:
    return bool(_URL.match(source.strip()))


@contextmanager
def open_postgres(url: str) -> Iterator["PostgresCheckpoints"]:
    """Connects in a session that the server keeps read-only. No error message includes the password."""
    rest = _URL.sub("", url.strip(), count=1)
    parts = _PARTS.fullmatch(rest)
    name = f"postgresql://{parts['place']}" if parts else "that PostgreSQL URL"
    try:
        import psycopg
    except ImportError:
        raise Refused(
            "Reading PostgreSQL needs psycopg. Install statereel again with its [postgres] extra, "
            "or beside it: pip install 'psycopg[binary]'."
        ) from None
    password = (parts["password"] if parts else rest) or ""
    if re.search(r"[@/]", password):  # psycopg would read part of it as the host, and quote that part
        raise Refused("The password in the URL contains @ or /. Write them as %40 and %2F.")
    try:
        settings: dict[str, Any] = {"connect_timeout": 10} | psycopg.conninfo.conninfo_to_dict(f"postgresql://{rest}")
    except psycopg.Error:  # its message quotes the URL
        raise Refused("The URL cannot be read. Write it as postgresql://user:password@host:5432/database.") from None
    settings["options"] = f"{settings.get('options', '')} -c default_transaction_read_only=on"
    try:
        with psycopg.connect(**settings) as db:
            db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ  # a consistent view during others' writes
            yield PostgresCheckpoints(db, name)
    except psycopg.errors.UndefinedTable:
        raise Refused(
            f"{name} has no LangGraph checkpoints table. Check the database's name and search_path."
        ) from None
    except psycopg.Error as error:
        cause = str(error).splitlines()[0]
        for secret in filter(None, {password, unquote(password)}):
            cause = cause.replace(secret, "…")
        advice = "Check the URL and that the server is running."
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            advice = "Connect as a user who may read the checkpoint tables."
        elif isinstance(error, psycopg.errors.UndefinedColumn):
            advice = "Its tables are not those of PostgresSaver or ShallowPostgresSaver. Check the database's name."
        raise Refused(f"Cannot read {name}: {cause}. {advice}") from None


class PostgresCheckpoints(CheckpointDatabase):
    def __init__(self, db: Any, name: str) -> None:
        self._db, self.name = db, name
        # ShallowPostgresSaver keeps one row for each graph of a thread, and one value for each channel.
        self.keeps_history = self._has_column("checkpoints", "checkpoint_id")
        if not self.keeps_history:
            self.id_column = "checkpoint->>'id'"

    def _has_column(self, table: str, column: str) -> bool:
        query = "SELECT 1 FROM pg_attribute WHERE attrelid = ?::text::regclass AND attname = ?"
        return bool(list(self.rows(query, table, column)))

    def rows(self, query: str, *parameters: Any) -> Iterable[Any]:
        return self._db.cursor(binary=True).stream(query.replace("?", "%s"), parameters)

    def checkpoints(self, thread: str, decoder: Decoder) -> Iterator[tuple[str, str, str | None, Any]]:
        blobs: dict[tuple[str, str, str], Any] = {}
        version_column = "version" if self.keeps_history else "''::text"
        query = (
            f"SELECT checkpoint_ns, channel, {version_column}, type, blob FROM checkpoint_blobs"
            " WHERE thread_id = ? AND type <> 'empty'"
        )
        for ns, channel, version, kind, blob in self.rows(query, thread):
            try:
                blobs[ns, channel, version] = decoder.value(kind, blob)
            except Exception as damage:
                blobs[ns, channel, version] = damage

        def load(ns: str, checkpoint: dict[str, Any], metadata: dict[str, Any]) -> tuple[Any, Any]:
            keys = {
                channel: (ns, channel, str(version) if self.keeps_history else "")
                for channel, version in checkpoint["channel_versions"].items()
            }
            values = {channel: blobs[key] for channel, key in keys.items() if key in blobs}
            for damage in (value for value in values.values() if isinstance(value, Exception)):
                raise damage
            # Simple values sit in the checkpoint itself.
            return checkpoint | {"channel_values": values | checkpoint.get("channel_values", {})}, metadata

        parent_column = "parent_checkpoint_id" if self.keeps_history else "NULL::text"
        query = (
            f"SELECT checkpoint_ns, {self.id_column}, {parent_column}, checkpoint, metadata FROM checkpoints"
            " WHERE thread_id = ? ORDER BY 2"
        )
        for ns, id, parent, checkpoint, metadata in self.rows(query, thread):
            yield ns, id, parent, partial(load, ns, checkpoint, metadata)

    def newest(self, threads: list[str]) -> Iterator[tuple[str, Any]]:
        def load(checkpoint: dict[str, Any], metadata: Any, blobs: list[Any]) -> tuple[Any, Any]:
            values = {channel: decode_preview(kind, blob) for channel, kind, blob in blobs}
            return checkpoint | {"channel_values": values}, metadata

        same_version = "AND b.version = v.value" if self.keeps_history else ""
        # Only the values that may hold messages are sent.
        query = f"""
            SELECT t.id, c.checkpoint, c.metadata, ARRAY(
                SELECT (b.channel, b.type, b.blob)
                FROM jsonb_each_text(c.checkpoint->'channel_versions') v, LATERAL (
                    SELECT * FROM checkpoint_blobs b
                    WHERE b.thread_id = t.id AND b.checkpoint_ns = '' AND b.channel = v.key {same_version} LIMIT 1
                ) b
                WHERE b.channel = 'messages' OR position('langchain_core.messages' IN b.blob) > 0
            )
            FROM unnest(?::text[]) t(id), LATERAL (
                SELECT checkpoint, metadata FROM checkpoints WHERE thread_id = t.id AND checkpoint_ns = ''
                ORDER BY {self.id_column} DESC LIMIT 1
            ) c
        """
        # Compiling this query would take far longer than running it.
        self._db.execute("SELECT set_config(name, 'off', true) FROM pg_settings WHERE name = 'jit'")
        for thread, *stored in self.rows(query, threads):
            yield thread, partial(load, *stored)

    def newest_write(self, thread: str, channel: str) -> Iterable[Any]:
        return self.rows(
            "SELECT type, blob FROM checkpoint_writes WHERE thread_id = ? AND checkpoint_ns = '' AND channel = ?"
            " ORDER BY checkpoint_id DESC LIMIT 1",
            thread,
            channel,
        )

    def writes(self, thread: str) -> Iterable[Any]:
        path = "task_path" if self._has_column("checkpoint_writes", "task_path") else "''::text"
        return self.rows(
            f'SELECT checkpoint_ns, checkpoint_id, task_id, {path} COLLATE "C", channel, type, blob'
            " FROM checkpoint_writes WHERE thread_id = ? ORDER BY 1, 2, 4, 3, idx",
            thread,
        )
