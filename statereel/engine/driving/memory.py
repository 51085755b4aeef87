"""What a store that we supply held at a snapshot: what the run began with, and each put since."""

from langgraph.store.base import PutOp

from statereel.codec.encoder import Encoder
from statereel.engine.loading.stores import SuppliedStore
from statereel.engine.replaying.reviving import put_of, revived
from statereel.model.memory import uses, writes
from statereel.model.records import Snapshot, StoreAccess
from statereel.model.run import Run
from statereel.store import Store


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
    made = [use.access for use in writes(run, until=snapshot.index)]
    return [put_of(run.table, access) for access in (*run.invocations[0].memory, *made)]


def as_run_found(store: Store, run: Run) -> list[PutOp]:
    """A store that is the graph's own or its program's, as it was before the run, as far as the run shows."""
    first = run.invocations[0]
    if not (first.watched or first.store == "own") or not run.target_info(first).has_store:
        return []
    ids = {other.id for other in store.summaries(tree=run.tree)}
    while not run.invocations[-1].watched and run.parent and run.parent.run in ids:
        run = store.load(run.parent.run)  # it went further than this branch, and so shows more
    return as_found(run)


def as_found(run: Run) -> list[PutOp]:
    """Each item of the store as the run first came upon it."""
    first: dict[tuple[tuple[str, ...], str], PutOp] = {}
    for access in sorted((use.access for use in uses(run)), key=lambda access: access.order):
        for put in _shown_by(run, access) if access.order else ():  # an older recording does not place its reads
            first.setdefault((put.namespace, put.key), put)
    return list(first.values())


def _shown_by(run: Run, access: StoreAccess) -> list[PutOp]:
    """An item that is put before it is read is taken to have been absent."""
    if access.op == "search":
        found = revived(run.table, access.value)
        return [PutOp(tuple(item.get("namespace", access.labels)), item["key"], item["value"]) for item in found]
    if access.op == "get":
        return [put_of(run.table, access)]
    return [] if access.op == "list" else [PutOp(tuple(access.labels), access.key, None)]
