"""A list of threads: what it shows of each, and how it is searched and paged."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from statereel.errors import Refused
from statereel.importers.checkpoints import Saved
from statereel.importers.message_formats import read_message
from statereel.model.json_text import dumps
from statereel.model.messages import text_of

PAGE = 20
SEARCH_BATCH = 500
_DATE = re.compile(r"\d{4}-\d\d")
_ADDED_KEYS = ("source", "step", "parents", "writes", "counters_since_delta_snapshot")
_CALL_KEYS = ("thread_id", "thread_ts", "run_id", "run_attempt", "assistant_id")
_CALL_PREFIXES = ("__", "langgraph_", "checkpoint_", "ls_", "lc_")


@dataclass
class ThreadRow:
    id: str
    checkpoints: int | None = None
    """A server does not say."""
    updated: datetime | None = None
    last_message: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def time(self) -> str:
        return self.updated.astimezone().strftime("%Y-%m-%d %H:%M") if self.updated else ""

    @property
    def pairs(self) -> list[str]:
        return [f"{key}={_as_text(value)}" for key, value in self.metadata.items()]

    def matches(self, search: str) -> bool:
        """Only a date finds a time and only key=value a key, or a short search would find every thread."""
        texts = [self.id, self.last_message]
        texts += self.pairs if "=" in search else map(_as_text, self.metadata.values())
        if _DATE.match(search):
            texts.append(self.time)
        return any(search.casefold() in text.casefold() for text in texts)


class NoSteps(Refused):
    """A thread that was created and never run."""


class ThreadSource(ABC):
    """A checkpoint database or an Agent Server."""

    name: str

    @abstractmethod
    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        """All threads after the first `skip`, fetched `batch` at a time as they are asked for."""

    @abstractmethod
    def read(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Saved]:
        """Empty where there is no such thread."""

    def threads(self, search: str = "", page: int = 0) -> list[ThreadRow]:
        if not search:
            return list(islice(self.newest_first(skip=page * PAGE, batch=PAGE), PAGE))
        found = (row for row in self.newest_first(skip=0, batch=SEARCH_BATCH) if row.matches(search))
        return list(islice(found, page * PAGE, (page + 1) * PAGE))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def callers_own(settings: Any) -> dict[str, Any]:
    """A call's metadata or `configurable`, less what LangGraph and its server add to each."""
    if not isinstance(settings, dict):
        return {}
    return {
        key: value
        for key, value in settings.items()
        if key not in _CALL_KEYS and not key.startswith(_CALL_PREFIXES) and (key, value) != ("created_by", "system")
    }


def checkpoint_metadata(metadata: Any) -> dict[str, Any]:
    return {key: value for key, value in callers_own(metadata).items() if key not in _ADDED_KEYS}


def time_of(text: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None


def last_message(values: Any) -> str:
    """On one line. That of `messages`, or else of the first field that ends in a message."""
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
