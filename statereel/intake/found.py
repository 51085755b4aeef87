"""Snapshots that no node made: the state that a call found in its checkpointer, a fork, or a `Command`."""

from statereel.adapter.names import START
from statereel.model.diff import changes_between
from statereel.model.events import Restored
from statereel.model.records import EditNote, Snapshot
from statereel.model.run import Run


def is_known(before: Snapshot, found: Snapshot) -> bool:
    """Whether the run has this state already. The checkpoint that only takes an input in is no snapshot of its own."""
    assert before.checkpoint and found.checkpoint
    return before.checkpoint.id == found.checkpoint.id or (found.next == [START] and found.state == before.state)


def as_unseen(run: Run, before: Snapshot | None, found: Snapshot, restored: Restored | None) -> Snapshot:
    if before is None:
        label, summary = "earlier", "earlier history, which was not recorded"
    elif restored and restored.source == "update" and found.task is None:
        label, summary = "unseen", "changed by update_state, which was not recorded"
    else:
        label, summary = "unseen", "changed outside this recording"
    found.edit = EditNote(label, summary, {}, origin="unseen")
    found.changes = changes_between(run.table, before.state if before else {}, found.state, {}, lambda name: "unknown")
    return with_routes_of(before, found)


def with_routes_of(before: Snapshot | None, snapshot: Snapshot) -> Snapshot:
    """An edit asks the routers that led here. Where those are not known, the graph is searched for them then."""
    assert snapshot.checkpoint and snapshot.edit
    if before and before.checkpoint and snapshot.edit.origin != "unseen" and before.next == snapshot.next:
        snapshot.checkpoint.routes, snapshot.checkpoint.before = before.checkpoint.routes, before.checkpoint.before
        snapshot.checkpoint.foreign = before.checkpoint.foreign
    else:
        snapshot.checkpoint.foreign = True
    return snapshot
