"""Where a message came into a run."""

from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref, Values


def position_of(snapshot: Snapshot, field: str, message: Ref) -> int | None:
    """Where the snapshot has this message: one with its id, or else its very self."""
    table, ref = snapshot.table, snapshot.state.get(field)
    if ref is None or table.kind(ref) != "list":
        return None
    items = table.items(ref)
    return next((i for i in reversed(range(len(items))) if _is_same(table, items[i], message)), None)


def added_at(run: Run, snapshot: Snapshot, field: str, message: Ref) -> Snapshot:
    """The snapshot that added a message of `snapshot`, in the innermost subgraph that can be edited."""
    lanes = run.lanes()
    found = _addition(lanes[snapshot.task][::-1], snapshot.index, field, message) or snapshot
    if found.task and found.source == "input":  # a subgraph is only handed what its parent had
        outer = [other for other in lanes.get(found.parent_task, []) if other.index < found.index]
        if outer and position_of(outer[-1], field, message) is not None:
            return added_at(run, outer[-1], field, message)
    return _innermost(run, lanes, found, field, message)


def _innermost(run: Run, lanes: dict[str | None, list[Snapshot]], step: Snapshot, field: str, message: Ref) -> Snapshot:
    if step.source != "step":
        return step
    steps = [other.index for other in lanes[step.task] if other.index < step.index and other.source != "edit"]
    during = run.snapshots[max(steps, default=0) : step.index]
    inner = [other for other in reversed(during) if other.task and other.parent_task == step.task]
    found = _addition(inner, step.index, field, message)
    if found is None or found.source == "input" or not _can_be_edited(run, found):
        return step
    return _innermost(run, lanes, found, field, message)


def _can_be_edited(run: Run, snapshot: Snapshot) -> bool:
    return run.graph_at(snapshot) is not None and not (snapshot.checkpoint and snapshot.checkpoint.restarts)


def _addition(newest_first: list[Snapshot], limit: int, field: str, message: Ref) -> Snapshot | None:
    for snapshot in newest_first:
        change = next((item for item in snapshot.changes if item.field == field and item.messages), None)
        if snapshot.index > limit or change is None:
            continue
        table = snapshot.table
        id = _id_of(table, message)
        if id is not None and id in change.added:
            return snapshot
        if id is None and message in table.delta(change.before or EMPTY_LIST, change.after or EMPTY_LIST)[1]:
            return snapshot
    return None


def _id_of(table: Values, ref: Ref) -> str | None:
    return table.parsed(ref).get("id") if table.kind(ref) == "message" else None


def _is_same(table: Values, one: Ref, other: Ref) -> bool:
    id = _id_of(table, other)
    return one == other if id is None else _id_of(table, one) == id
