"""Databases that PostgresSaver or ShallowPostgresSaver wrote, through a connection that the server keeps read-only."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

from statereel.errors import Refused
from statereel.readers.database import CheckpointDatabase
from statereel.readers.decode import Decoder, glance

_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_PARTS = re.compile(r"(?:[^:@/]*(?::(?P<password>.*))?@)?(?P<place>[^@?]*)(?P<query>\?[^@]*)?", re.DOTALL)


def is_postgres(source: str) -> bool:
    return bool(_URL.match(source.strip()))


@contextmanager
def open_postgres(url: str) -> Iterator["PostgresCheckpoints"]:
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
    if re.search(r"[@/]", password):  # the driver would read part of it as the host, and quote that part
        raise Refused("The password in the URL holds @ or /. Write them as %40 and %2F.")
    try:
        settings: dict[str, Any] = {"connect_timeout": 10} | psycopg.conninfo.conninfo_to_dict(f"postgresql://{rest}")
    except psycopg.Error:  # its message quotes the URL
        raise Refused("The URL cannot be read. Write it as postgresql://user:password@host:5432/database.") from None
    settings["options"] = f"{settings.get('options', '')} -c default_transaction_read_only=on"
    try:
        with psycopg.connect(**settings) as db:
            db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ  # one view while its owner goes on writing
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
            values = {channel: glance(kind, blob) for channel, kind, blob in blobs}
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
