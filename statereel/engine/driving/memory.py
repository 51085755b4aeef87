"""What a store that we supply held at a snapshot: what the run began with, and each put since."""

from langgraph.store.base import PutOp

from statereel.codec.encoder import Encoder
from statereel.engine.loading.stores import SuppliedStore
from statereel.engine.replaying.reviving import put_of, revived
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
    """A step that failed or paused has made its puts all the same."""
    here = run.halt_at(snapshot.index)
    count = next((i + 1 for i, halt in enumerate(run.halts) if halt is here), 0)
    halts = [halt for i, halt in enumerate(run.halts) if halt.last < snapshot.index or i < count]
    putting = [index for index, item in enumerate(run.outline[: snapshot.index + 1]) if item.has_puts]
    tasks = [task for index in putting for task in run.snapshots[index].tasks]
    tasks += [task for halt in halts for step in halt.steps for task in step.tasks]
    made = [access for task in tasks for access in task.store if access.op in ("put", "delete")]
    made.sort(key=lambda access: access.order)
    return [put_of(run.table, access) for access in (*run.invocations[0].memory, *made)]


def as_program_found(store: Store, run: Run) -> list[PutOp]:
    """A recorded program's store before its run, as far as that run shows."""
    if not run.is_watched or not run.target_info(run.invocations[0]).has_store:
        return []
    ids = {other.id for other in store.summaries(tree=run.tree)}
    while not run.invocations[-1].watched and run.parent and run.parent.run in ids:
        run = store.load(run.parent.run)  # it went further than this branch, and so shows more
    return as_found(run)


def as_found(run: Run) -> list[PutOp]:
    """Each item of the store as the run first came upon it."""
    tasks = run.all_tasks()
    first: dict[tuple[tuple[str, ...], str], PutOp] = {}
    for access in sorted((access for task in tasks for access in task.store), key=lambda access: access.order):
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
