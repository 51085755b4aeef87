"""Reading threads from a checkpoint database, a page or a thread at a time."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from statereel.readers.checkpoints import add_write, read_checkpoint
from statereel.readers.decode import Decoder, glance
from statereel.readers.listing import ThreadRow, ThreadSource, checkpoint_metadata, last_message, time_of
from statereel.readers.saved import Saved

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What a glance at a damaged row raises."""


class CheckpointDatabase(ThreadSource):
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

    @abstractmethod
    def newest(self, threads: list[str]) -> Iterator[tuple[str, Any]]:
        """Each thread, and a function that gives a glance at its newest checkpoint and that one's metadata."""

    @abstractmethod
    def newest_write(self, thread: str, channel: str) -> Iterable[Any]:
        """Its type and data, if there is one."""

    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        """The order comes from the index alone. Of each thread, one checkpoint is read."""
        query = (
            "SELECT thread_id, count(*) FROM checkpoints GROUP BY thread_id"
            f" ORDER BY max({self.id_column}) DESC, thread_id LIMIT ? OFFSET ?"
        )
        # Ordering takes as long for a batch as for all, so whoever wants more than one batch gets the rest at once.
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
            with suppress(*_DAMAGE):  # the thread is listed all the same, and opening it says what is wrong
                checkpoint, metadata = loaders[row.id]()
                row.metadata = checkpoint_metadata(metadata)
                row.updated = time_of(checkpoint.get("ts"))
                row.last_message = last_message(checkpoint["channel_values"])
                if not row.last_message and "messages" in checkpoint["channel_versions"]:
                    row.last_message = self._last_written_message(row.id)
            yield row

    def _last_written_message(self, thread: str) -> str:
        """A DeltaChannel leaves only writes."""
        for kind, data in list(self.newest_write(thread, "messages")):
            write = glance(kind, data)
            return last_message({"messages": write}) or last_message({"messages": [write]})
        return ""

    def read(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Saved]:
        if not self.keeps_history:
            notes.append("ShallowPostgresSaver keeps only a thread's newest state, so there are no earlier steps.")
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
