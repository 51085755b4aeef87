"""A node cache in memory is no part of a checkpoint and dies with its process, so going on brings its entries back."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from langgraph.cache.base import FullKey, Namespace
from langgraph.cache.memory import InMemoryCache

from statereel.codec.serial import Lost, revive
from statereel.model.run import Run


class _Recalling(InMemoryCache[Any]):
    """The graph's own cache, with recorded entries behind it. Those must not outlast this call in the real one."""

    def __init__(self, own: InMemoryCache[Any], entries: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        super().__init__(serde=own.serde)
        super().set(entries)
        self._own = own

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return super().get(keys) | self._own.get(keys)

    def set(self, keys: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self._own.set(keys)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        super().clear(namespaces)
        self._own.clear(namespaces)


def cache_after(run: Run, own: Any) -> Any:
    """The cache to go on with. One that keeps its entries elsewhere is left as it is."""
    if type(own) is not InMemoryCache:
        return own
    entries: dict[FullKey, tuple[Any, int | None]] = {}
    for snapshot in (run.snapshots[index] for index, item in enumerate(run.outline) if item.has_cache_entries):
        for entry in (task.cache_entry for task in snapshot.tasks if task.cache_entry):
            with suppress(Lost):  # LangGraph could not have cached it either
                writes = [(key, revive(snapshot.table, ref)) for key, ref in entry.writes]
                entries[tuple(entry.namespace), entry.key] = writes, entry.ttl
    return _Recalling(own, entries) if entries else own
