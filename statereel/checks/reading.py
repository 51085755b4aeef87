"""Ways of walking a run that several checks share."""

from collections.abc import Iterator

from statereel.model.graph import NodeInfo
from statereel.model.records import Change, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref


def node_info(run: Run, snapshot: Snapshot, name: str | None) -> NodeInfo | None:
    graph = run.graph_at(snapshot)
    return graph.find_node(name) if graph and name else None


def all_tasks(run: Run) -> Iterator[tuple[Snapshot, Task]]:
    """Each task with the snapshot that it made or, if its step did not finish, the one that it followed."""
    pending = run.pending()
    for snapshot in run.snapshots:
        for task in (*snapshot.tasks, *pending.get(snapshot.index, ())):
            yield snapshot, task


def arrivals(run: Run, change: Change) -> list[Ref]:
    """The items that a change brought into a list."""
    before, after = change.before or EMPTY_LIST, change.after or EMPTY_LIST
    return run.table.delta(before, after)[1] if run.table.kind(before) == run.table.kind(after) == "list" else []


def writer(change: Change | None) -> str | None:
    return change.writes[-1].node if change and change.writes else None


def who(snapshot: Snapshot, node: str | None) -> str:
    return node or ("Your edit" if snapshot.source == "edit" else "The input")
