"""Imports a source: detects its kind from its address or content, reads it, and stores all of its runs or none."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from statereel.base import limits
from statereel.checks import tally
from statereel.errors import Refused, unknown
from statereel.importers.checkpoint_runs import CURRENT
from statereel.importers.databases import SQLITE_HEADER, is_postgres, open_postgres, open_sqlite
from statereel.importers.message_files import EXPECTED, read_conversations
from statereel.importers.reel_reader import GZIP_HEADER, is_reel, read_reel, unpack
from statereel.importers.thread_list import PAGE, NoSteps, ThreadRow, ThreadSource
from statereel.importers.traces.trace_file import TraceFile, read_traces
from statereel.model import json_text
from statereel.model.messages import messages_in, text_of
from statereel.model.run import Run
from statereel.storage import Store

_SCHEME = r"[\w+]+://"
_BEFORE_HOST = re.compile(rf"({_SCHEME}[^:/?]*):(?!\d+/[^@]*\?)(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"(?<=[?&])password=([^&]*)&?")


@dataclass
class Opened:
    """The runs that were imported, with notes for the user and counts of what could not be read."""

    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def first(self) -> Run:
        """The run to show first. For a forked thread, that is its current branch."""
        branches = [run for run in self.runs if run.tree == self.runs[0].tree]
        return next((run for run in branches if run.name == CURRENT), branches[0])

    @property
    def report(self) -> list[str]:
        counts = ", ".join(f"{count} × {what}" for what, count in self.skipped.items() if count)
        return [*([f"Skipped, because it could not be read: {counts}."] if counts else []), *dict.fromkeys(self.notes)]


def _file(source: str) -> tuple[Path, bytes]:
    """Returns a source's path and the file's first bytes."""
    if is_url(source):
        # Not quoted: it may hold a password.
        raise Refused(
            "statereel can only read postgresql:// URLs and Agent Server addresses. Download the file, and open that."
        )
    try:
        path = Path(source.removeprefix("sqlite:///")).expanduser().resolve()
        with path.open("rb") as file:
            return path, file.read(len(SQLITE_HEADER))
    except (OSError, ValueError) as error:
        shown = "that source" if "password" in source.lower() or "@" in source else source
        raise Refused(f"Cannot read {shown}: {getattr(error, 'strerror', error)}. Check the path.") from None


@contextmanager
def _thread_source(source: str, key: str) -> Iterator[ThreadSource]:
    if is_server(source):
        from statereel.importers.agent_server import open_server  # imports the SDK, which no file should wait for

        with open_server(source, key) as server:
            yield server
        return
    if is_postgres(source):
        with open_postgres(source) as postgres:
            yield postgres
        return
    path, start = _file(source)
    if start != SQLITE_HEADER:
        with _threads_in(_contents(path), path.name) as traces:
            yield traces
        return
    with open_sqlite(path, path.name) as sqlite:
        yield sqlite


def _contents(path: Path) -> bytes:
    _check_size(path.stat().st_size, path.name)
    with path.open("rb") as file:
        return file.read(limits.FILE_BYTES + 1)


@contextmanager
def _threads_in(data: bytes, name: str) -> Iterator[ThreadSource]:
    """Opens the contents of a SQLite file or of a trace file."""
    _check_size(len(data), name)
    if is_database(data):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "upload").write_bytes(data)
            with open_sqlite(path, name) as database:
                yield database
    elif traces := traces_in(data, name):
        yield traces
    else:
        raise Refused(f"{name} has no threads to list: only databases, servers and traces do. Open it whole.")


def traces_in(data: bytes, name: str) -> TraceFile | None:
    """Returns the traces in a file's contents, or None if it holds something else."""
    _check_size(len(data), name)
    data = unpack(data, name) if data.startswith(GZIP_HEADER) else data
    traces = None if is_database(data) or is_reel(data) else read_traces(_text(data, name), name)
    return traces if traces and traces.by_thread else None


def _text(data: bytes, name: str) -> str:
    try:
        return json_text.decode(data, name)
    except Refused as refusal:
        raise Refused(f"{refusal} {EXPECTED}") from None


def is_database(data: bytes) -> bool:
    return data.startswith(SQLITE_HEADER)


def list_threads(source: str, search: str = "", page: int = 0, key: str = "") -> list[ThreadRow]:
    """Returns one page of the threads in a database or on an Agent Server, newest first."""
    with _thread_source(source, key) as database:
        return database.threads(search, page)


def list_threads_in_bytes(data: bytes, name: str, search: str = "", page: int = 0) -> list[ThreadRow]:
    """Like `list_threads`, for the contents of a file."""
    with _threads_in(data, name) as database:
        return database.threads(search, page)


def open_source(
    store: Store, source: str, threads: Sequence[str] = (), search: str = "", page: int = 0, key: str = ""
) -> Opened:
    """Imports from a path, a PostgreSQL URL, or an Agent Server's address with its API `key`.

    It imports the named `threads`. If none are named, it imports all of a file, or one page of a database's or server's
    threads that match `search`.
    """
    if not is_postgres(source) and not is_server(source):
        path, start = _file(source)
        if start != SQLITE_HEADER:
            return open_bytes(store, _contents(path), path.name, threads, search, page)
    with _thread_source(source, key) as database:
        return open_threads(store, database, threads, search, page)


def open_threads(store: Store, source: ThreadSource, threads: Sequence[str], search: str = "", page: int = 0) -> Opened:
    """Like `open_source`, for a source that is already open."""
    return _save_runs(store, _read_threads(source, threads, search, page))


def open_bytes(
    store: Store, data: bytes, name: str, threads: Sequence[str] = (), search: str = "", page: int = 0
) -> Opened:
    """Like `open_source`, for the contents of a file called `name`."""
    if is_database(data):
        with _threads_in(data, name) as database:
            return open_threads(store, database, threads, search, page)
    _check_size(len(data), name)
    opened = Opened()
    data = unpack(data, name) if data.startswith(GZIP_HEADER) else data
    if is_reel(data):
        opened.runs = read_reel(data, name)
    elif name.lower().endswith(".reel"):
        raise Refused(f"{name} is not a reel, or is cut off or damaged. Export it again.")
    elif (traces := read_traces(text := _text(data, name), name)) and traces.by_thread:
        return open_threads(store, traces, threads, search, page)
    else:
        try:
            opened.runs = read_conversations(text, name, opened.skipped, opened.notes)
        except Refused:
            if traces is None:
                raise
            raise Refused(
                f"{name} has {traces.span_count:,} span(s), but none is of a model, a tool or a LangGraph node. "
                "statereel reads the GenAI, OpenInference, OpenLLMetry, Langfuse and LangSmith conventions."
            ) from None
    for thread in set(threads) - {run.thread for run in opened.runs}:
        raise unknown("thread", thread, dict.fromkeys(run.thread for run in opened.runs if run.thread))
    opened.runs = [run for run in opened.runs if not threads or run.thread in threads]
    return _save_runs(store, opened)


def _check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise Refused(f"{name} is larger than {limits.FILE_BYTES // 10**6} MB. Split it, and open a part.")


def _read_threads(database: ThreadSource, threads: Sequence[str], search: str, page: int) -> Opened:
    opened = Opened()
    chosen = list(threads) or [row.id for row in database.threads(search, page)]
    if not threads and len(chosen) == PAGE:
        opened.notes.append(
            f"Read one page of {PAGE} threads, newest first. Name a thread, search, or ask for the next page."
        )
    for thread in chosen:
        damaged = opened.skipped["checkpoint"]
        try:
            runs = database.runs(thread, opened.skipped, opened.notes)
        except NoSteps as empty:
            if len(chosen) == 1:
                raise
            opened.notes.append(str(empty))
            continue
        if not runs and damaged == opened.skipped["checkpoint"]:
            raise unknown("thread", thread, [row.id for row in database.threads()])
        opened.runs += runs
    if not opened.runs:
        why = (
            " ".join(opened.report) + " Pickled and encrypted checkpoints are never read."
            if opened.skipped["checkpoint"]
            else " ".join(opened.report[-1:]) or "Check the search and the page, or run its graph first."
        )
        raise Refused(f"No thread could be read from {database.name}. {why}")
    return opened


def _save_runs(store: Store, opened: Opened) -> Opened:
    """Fills in each run's prompt and counts of findings, and stores the runs."""
    for run in opened.runs:
        chats = [ref for ref in run.snapshots[-1].state.values() if run.table.is_messages(ref)] if run.snapshots else []
        asked = [message for ref in chats[:1] for message in messages_in(run.table, ref) if message["type"] == "human"]
        run.prompt = run.prompt or (text_of(asked[0]["content"])[:200] if asked else "")
        run.tally, run.length = tally(run), len(run.snapshots)
    store.add_finished_runs(opened.runs)
    return opened


# Addresses


def is_url(source: str) -> bool:
    return bool(re.match(_SCHEME, source)) and not source.startswith("sqlite://")


def is_server(source: str) -> bool:
    return source.strip().lower().startswith(("http://", "https://"))


def split_password(source: str) -> tuple[str, str]:
    """Returns a URL without its password, so that it can be shown, and the password. A path is returned unchanged."""
    password = ""
    if not is_url(source):
        return source, password
    if found := _IN_QUERY.search(source):
        source, password = _IN_QUERY.sub("", source).rstrip("?&"), found[1]
    if found := _BEFORE_HOST.match(source):
        source, password = f"{found[1]}@{source[found.end() :]}", password or found[2]
    return source, unquote(password)


def with_password(url: str, password: str) -> str:
    if not password:
        return url
    return f"{url}{'&' if '?' in url else '?'}password={quote(password, safe='')}"
