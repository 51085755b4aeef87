"""What a store that we supply held at a snapshot: what the run began with, and each put since."""

from typing import Any

from langgraph.store.base import PutOp

from statereel.codec.encoder import Encoder
from statereel.codec.serial import Lost, revive
from statereel.engine.loading.stores import SuppliedStore
from statereel.model.records import Snapshot, StoreAccess
from statereel.model.run import Run


def starting_items(encoder: Encoder, store: SuppliedStore) -> list[StoreAccess]:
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
    """A step that failed or paused has made its puts all the same."""
    here = run.halt_at(snapshot.index)
    count = next((i + 1 for i, halt in enumerate(run.halts) if halt is here), 0)
    halts = [halt for i, halt in enumerate(run.halts) if halt.last < snapshot.index or i < count]
    putting = [index for index, item in enumerate(run.outline[: snapshot.index + 1]) if item.has_puts]
    tasks = [task for index in putting for task in run.snapshots[index].tasks]
    tasks += [task for halt in halts for step in halt.steps for task in step.tasks]
    made = [access for task in tasks for access in task.store if access.op in ("put", "delete")]
    made.sort(key=lambda access: access.order)
    return [_put(run, access) for access in (*run.invocations[0].memory, *made)]


def _put(run: Run, access: StoreAccess) -> PutOp:
    value: Any = None
    if access.value:
        try:
            value = revive(run.table, access.value)
        except Lost:  # the graph then meets the placeholder, which says what stood there
            value = run.view(access.value)
    return PutOp(tuple(access.labels or access.namespace.split("/")), access.key, value, access.index)
