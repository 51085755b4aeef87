"""Keeps an experiment from writing to the graph's own long-term store and checkpointer."""

import math
import threading
from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchOp

from statereel.adapter.saver_hooks import guard_every_saver
from statereel.adapter.store_hooks import watch_every_class
from statereel.engine.loading.stores import SuppliedStore


class Shield:
    def __init__(self, store: BaseStore | None, memory: list[PutOp]) -> None:
        """`memory` is what the graph's `store` held at the snapshot, as far as the run shows."""
        self._overlays = {} if store is None else {id(store): _Overlay(store, memory)}
        self._lock = threading.Lock()
        watch_every_class()
        guard_every_saver()

    def stand_in_for(self, store: BaseStore) -> BaseStore | None:
        if isinstance(store, SuppliedStore | _Overlay):
            return None
        with self._lock:
            if id(store) not in self._overlays:
                self._overlays[id(store)] = _Overlay(store, [])
            return self._overlays[id(store)]


def _index_of(real: BaseStore) -> dict[str, Any] | None:
    """So that what an experiment puts is scored by the same embeddings as the real store's items."""
    config, embeddings = getattr(real, "index_config", None), getattr(real, "embeddings", None)
    if not config or embeddings is None:
        return None
    fields = config.get("fields") or config.get("text_fields")
    return {"dims": config.get("dims"), "embed": embeddings, "fields": fields}


class _Overlay(BaseStore):
    """Keeps what is put or deleted, and reads everything else from the real store."""

    supports_ttl = True

    def __init__(self, real: BaseStore, memory: list[PutOp]) -> None:
        self._real, self._own = real, SuppliedStore(memory, _index_of(real))
        self._known = {(put.namespace, put.key) for put in memory}

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        results = []
        for op in ops:
            read = self._to_read(op)
            results.append(self._joined(op, self._real.batch([read])[0] if read else None))
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        results = []
        for op in ops:
            read = self._to_read(op)
            results.append(self._joined(op, (await self._real.abatch([read]))[0] if read else None))
        return results

    def _to_read(self, op: Op) -> Op | None:
        """Refreshing an item's time to live would be a write."""
        if isinstance(op, GetOp):
            return None if (op.namespace, op.key) in self._known else op._replace(refresh_ttl=False)
        if isinstance(op, SearchOp):
            return op._replace(offset=0, limit=op.offset + op.limit + len(self._known), refresh_ttl=False)
        return op._replace(offset=0, limit=op.offset + op.limit) if isinstance(op, ListNamespacesOp) else None

    def _joined(self, op: Op, real: Any) -> Result:
        if isinstance(op, PutOp):
            self._known.add((op.namespace, op.key))
        if isinstance(op, PutOp | GetOp):
            return real or self._own.batch([op])[0]
        own: Any = self._own.batch([op._replace(offset=0, limit=op.offset + op.limit + len(self._known))])[0]
        if isinstance(op, ListNamespacesOp):
            return sorted({*real, *own})[op.offset :][: op.limit]
        # What the real store still has as it was keeps its rank and score there.
        values = {(item.namespace, item.key): item.value for item in self._own.items()}
        kept = [item for item in real if self._holds(item, values)]
        places = {(item.namespace, item.key) for item in kept}
        found = [*(item for item in own if (item.namespace, item.key) not in places), *kept]
        if op.query:
            found.sort(key=lambda item: -math.inf if item.score is None else item.score, reverse=True)
        return found[op.offset :][: op.limit]

    def _holds(self, item: Any, own_values: dict[Any, Any]) -> bool:
        place = item.namespace, item.key
        return place not in self._known or own_values.get(place) == item.value
