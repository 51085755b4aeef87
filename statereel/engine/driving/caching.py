"""A node cache in memory is no part of a checkpoint and dies with its process, so going on fills it again."""

from contextlib import suppress
from typing import Any

from langgraph.cache.memory import InMemoryCache

from statereel.codec.serial import Lost, revive
from statereel.model.records import Snapshot


def refill(cache: Any, snapshots: list[Snapshot]) -> None:
    """Puts back what these snapshots had cached. A cache that keeps its entries elsewhere is left as it is."""
    if type(cache) is not InMemoryCache:
        return
    entries: dict[Any, Any] = {}
    for snapshot in snapshots:
        for entry in (task.cache_entry for task in snapshot.tasks if task.cache_entry):
            with suppress(Lost):  # LangGraph could not have cached it either
                writes = [(key, revive(snapshot.table, ref)) for key, ref in entry.writes]
                entries[tuple(entry.namespace), entry.key] = writes, entry.ttl
    present = cache.get(list(entries))
    cache.set({key: entry for key, entry in entries.items() if key not in present})
