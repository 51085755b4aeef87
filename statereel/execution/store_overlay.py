"""Keeps a run from writing to the graph's own long-term store, and works out what a store held at a snapshot.

An overlay keeps the run's writes in memory, and reads everything else from the real store.
"""

import math
import threading
from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchOp

from statereel.codec.encoder import Encoder
from statereel.compat.patches.persistence import patch_every_checkpointer, patch_every_store
from statereel.loading.default_store import SuppliedStore
from statereel.model.continuation import was_traced
from statereel.model.long_term_store import uses, writes
from statereel.model.records import Snapshot, StoreAccess
from statereel.model.run import Run
from statereel.replay.deserialize import put_of, value_or_placeholder
from statereel.storage import Store


class StoreOverlays:
    """The overlays of one call, one for each real store that the graph uses.

    Creating it installs the patches that send store calls to an overlay and keep checkpointers from being written.
    """

    def __init__(self, store: BaseStore | None, memory: list[PutOp]) -> None:
        """`memory` is what the graph's `store` held at the snapshot, as far as the run shows."""
        self._overlays = {} if store is None else {id(store): _StoreOverlay(store, memory)}
        self._lock = threading.Lock()
        patch_every_store()
        patch_every_checkpointer()

    def overlay_for(self, store: BaseStore) -> BaseStore | None:
        """Returns the overlay for a real store, or None for a store that is already safe to write to."""
        if isinstance(store, SuppliedStore | _StoreOverlay):
            return None
        with self._lock:
            if id(store) not in self._overlays:
                self._overlays[id(store)] = _StoreOverlay(store, [])
            return self._overlays[id(store)]


def _index_of(real: BaseStore) -> dict[str, Any] | None:
    """Returns the real store's index config, so that the overlay's items are scored by the same embeddings."""
    config, embeddings = getattr(real, "index_config", None), getattr(real, "embeddings", None)
    if not config or embeddings is None:
        return None
    fields = config.get("fields") or config.get("text_fields")
    return {"dims": config.get("dims"), "embed": embeddings, "fields": fields}


class _StoreOverlay(BaseStore):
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
        """Returns the read to send to the real store, if any. It never refreshes a time to live, which is a write."""
        if isinstance(op, GetOp):
            return None if (op.namespace, op.key) in self._known else op._replace(refresh_ttl=False)
        if isinstance(op, SearchOp):
            return op._replace(offset=0, limit=op.offset + op.limit + len(self._known), refresh_ttl=False)
        return op._replace(offset=0, limit=op.offset + op.limit) if isinstance(op, ListNamespacesOp) else None

    def _joined(self, op: Op, real: Any) -> Result:
        """Returns the result of `op`, from the real store's result and the overlay's own items."""
        if isinstance(op, PutOp):
            self._known.add((op.namespace, op.key))
        if isinstance(op, PutOp | GetOp):
            return real or self._own.batch([op])[0]
        own: Any = self._own.batch([op._replace(offset=0, limit=op.offset + op.limit + len(self._known))])[0]
        if isinstance(op, ListNamespacesOp):
            return sorted({*real, *own})[op.offset :][: op.limit]
        # An item that the run has not changed keeps the rank and score that the real store gave it.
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


# What a store held at a snapshot


def starting_items(encoder: Encoder, store: SuppliedStore) -> list[StoreAccess]:
    """Returns the record of what a supplied store holds as a run begins."""
    return [
        StoreAccess(
            op="put",
            namespace="/".join(item.namespace),
            key=item.key,
            value=encoder.put(item.value, "store"),
            labels=list(item.namespace),
            index=item.index,
        )
        for item in store.items()
    ]


def puts_until(run: Run, snapshot: Snapshot) -> list[PutOp]:
    """Returns the puts that rebuild the store at a snapshot: what the run began with, and each write since."""
    made = [use.access for use in writes(run, until=snapshot.index)]
    return [put_of(run.table, access) for access in (*run.invocations[0].memory, *made)]


def store_before_run(store: Store, run: Run) -> list[PutOp]:
    """Returns what the graph's own store, or its program's, held before the run, as far as the run shows."""
    first = run.invocations[0]
    if not (was_traced(run) or first.store == "own") or not run.target_info(first).has_store:
        return []
    ids = {other.id for other in store.summaries(tree=run.tree)}
    while not run.invocations[-1].watched and run.parent and run.parent.run in ids:
        run = store.load(run.parent.run)  # it went further than this branch, and so shows more
    return items_as_first_seen(run)


def items_as_first_seen(run: Run) -> list[PutOp]:
    """Returns each item of the store as the run first found it."""
    first: dict[tuple[tuple[str, ...], str], PutOp] = {}
    for access in sorted((use.access for use in uses(run)), key=lambda access: access.order):
        for put in _shown_by(run, access) if access.order else ():  # an older recording has no order of reads
            first.setdefault((put.namespace, put.key), put)
    return list(first.values())


def _shown_by(run: Run, access: StoreAccess) -> list[PutOp]:
    """Returns the items that one access reveals. An item that is written before it is read counts as absent before."""
    if access.op == "search":
        found = value_or_placeholder(run.table, access.value)
        return [PutOp(tuple(item.get("namespace", access.labels)), item["key"], item["value"]) for item in found]
    if access.op == "get":
        return [put_of(run.table, access)]
    return [] if access.op == "list" else [PutOp(tuple(access.labels), access.key, None)]
