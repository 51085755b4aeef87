"""Lists, searches and pages the threads of a database, a server or a trace file."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from statereel.errors import Refused
from statereel.importers.checkpoint_runs import thread_runs
from statereel.importers.checkpoints import SavedCheckpoint
from statereel.importers.message_formats import read_message
from statereel.model.json_text import dumps
from statereel.model.messages import text_of
from statereel.model.run import Run

PAGE = 20
SEARCH_BATCH = 500
_DATE = re.compile(r"\d{4}-\d\d")
_ADDED_KEYS = ("source", "step", "parents", "writes", "counters_since_delta_snapshot")
_CALL_KEYS = ("thread_id", "thread_ts", "run_id", "run_attempt", "assistant_id")
_CALL_PREFIXES = ("__", "langgraph_", "checkpoint_", "ls_", "lc_")


@dataclass
class ThreadRow:
    """What a list of threads shows for one thread."""

    id: str
    checkpoints: int | None = None
    """The number of checkpoints, or None for a server, which does not report it."""
    updated: datetime | None = None
    last_message: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    traces: list[str] = field(default_factory=list)
    """For a trace file, the ids of the thread's traces."""

    @property
    def time(self) -> str:
        return self.updated.astimezone().strftime("%Y-%m-%d %H:%M") if self.updated else ""

    @property
    def pairs(self) -> list[str]:
        return [f"{key}={_as_text(value)}" for key, value in self.metadata.items()]

    def matches(self, search: str) -> bool:
        """Returns whether the thread matches a search.

        The time is searched only for a date, and metadata keys only for key=value, or a short search would match every
        thread.
        """
        texts = [self.id, self.last_message, *self.traces]
        texts += self.pairs if "=" in search else map(_as_text, self.metadata.values())
        if _DATE.match(search):
            texts.append(self.time)
        return any(search.casefold() in text.casefold() for text in texts)


class NoSteps(Refused):
    """Raised for a thread that was created but never run."""


class ThreadSource(ABC):
    """A checkpoint database, an Agent Server or a file of traces."""

    name: str

    @abstractmethod
    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        """Yields all threads after the first `skip`, fetching `batch` at a time as they are needed."""

    @abstractmethod
    def runs(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Run]:
        """Returns a thread as a run and its branches, or an empty list if there is no such thread."""

    def threads(self, search: str = "", page: int = 0) -> list[ThreadRow]:
        """Returns one page of the threads that match `search`, newest first."""
        if not search:
            return list(islice(self.newest_first(skip=page * PAGE, batch=PAGE), PAGE))
        found = (row for row in self.newest_first(skip=0, batch=SEARCH_BATCH) if row.matches(search))
        return list(islice(found, page * PAGE, (page + 1) * PAGE))


class CheckpointSource(ThreadSource):
    """A source whose threads are made of checkpoints."""

    @abstractmethod
    def read(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[SavedCheckpoint]:
        """Returns a thread's checkpoints, or an empty list if there is no such thread."""

    def runs(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Run]:
        checkpoints = sorted(self.read(thread, skipped, notes), key=lambda saved: saved.id)
        return thread_runs(self.name, thread, checkpoints, notes)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def user_settings(settings: Any) -> dict[str, Any]:
    """Returns a call's metadata or `configurable`, without the keys that LangGraph and its server add."""
    if not isinstance(settings, dict):
        return {}
    return {
        key: value
        for key, value in settings.items()
        if key not in _CALL_KEYS and not key.startswith(_CALL_PREFIXES) and (key, value) != ("created_by", "system")
    }


def checkpoint_metadata(metadata: Any) -> dict[str, Any]:
    """Returns the part of a checkpoint's metadata that the user set."""
    return {key: value for key, value in user_settings(metadata).items() if key not in _ADDED_KEYS}


def time_of(text: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None


def last_message(values: Any) -> str:
    """Returns the last message as one line, from `messages` or else from the first field that ends in a message."""
    if not isinstance(values, dict):
        return ""
    for name in sorted(values, key=lambda name: name != "messages"):
        if not isinstance(values[name], list) or not values[name]:
            continue
        item = values[name][-1]
        if name == "messages" and isinstance(item, str):
            item = ["human", item]
        # Reading a message is slow, and a search does it for every thread.
        if isinstance(item, dict) and "additional_kwargs" in item:
            return _line(item)
        if messages := read_message(item):
            return _line(vars(messages[-1]))
    return ""


def _line(message: dict[str, Any]) -> str:
    calls = [f"{call.get('name')}({dumps(call.get('args'))})" for call in message.get("tool_calls") or []]
    return " ".join([*text_of(message.get("content")).split(), *calls])
