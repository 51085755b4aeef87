"""Reading threads from a checkpoint database, a page or a thread at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from statereel.readers.checkpoints import add_write, read_checkpoint
from statereel.readers.decode import Decoder
from statereel.readers.saved import Saved, ThreadRow

PAGE = 20


class CheckpointDatabase(ABC):
    name: str
    id_column = "checkpoint_id"
    keeps_history = True

    @abstractmethod
    def rows(self, query: str, *parameters: Any) -> Iterable[Any]:
        """`?` stands for a parameter."""

    @abstractmethod
    def checkpoints(self, thread: str, decoder: Decoder) -> Iterator[tuple[str, str, str | None, Any]]:
        """Namespace, id, parent, and a function that gives the checkpoint and its metadata."""

    @abstractmethod
    def writes(self, thread: str) -> Iterable[Any]:
        """Namespace, checkpoint id, task id, task path, channel, type and data, in the order applied."""

    def threads(self, search: str = "", page: int = 0) -> list[ThreadRow]:
        """Most recent first. Only the index is read."""
        pattern = "%" + search.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"
        query = (
            "SELECT thread_id, count(*) FROM checkpoints GROUP BY thread_id HAVING lower(thread_id) LIKE ? ESCAPE '!'"
            f" ORDER BY max({self.id_column}) DESC, thread_id LIMIT ? OFFSET ?"
        )
        return [ThreadRow(str(id), count) for id, count in self.rows(query, pattern, PAGE, page * PAGE)]

    def read(self, thread: str, skipped: Counter[str]) -> list[Saved]:
        decoder, found, lost_parents = Decoder(), dict[tuple[str, str], Saved](), dict[str | None, str | None]()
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
