"""LangGraph's checkpoints, rebuilt from snapshots.

Each keeps its own checkpoint id. Task ids, namespaces and interrupt ids derive from those, so they come out the same.
"""

from typing import Any

from langgraph.checkpoint.base import Checkpoint, CheckpointTuple

from statereel.codec.serialization import Lost, revive
from statereel.compat.channels import Bookkeeping, make_checkpoint
from statereel.compat.names import NO_WRITE, saved_place
from statereel.errors import Refused
from statereel.model.records import Control, Snapshot
from statereel.model.run import Position, checkpoint_of
from statereel.model.values import Ref, Values


def revive_named(table: Values, name: str, ref: Ref) -> Any:
    try:
        return revive(table, ref)
    except Lost as lost:
        raise Refused(
            f"{name} holds a {lost} that could not be saved, so the graph cannot go on from here. "
            "Set the field to something else, or start a new run."
        ) from None


def revive_control(table: Values, control: Control) -> Bookkeeping:
    channels = {key: revive_named(table, "A Send payload", ref) for key, ref in control.channels.items()}
    return Bookkeeping(channels, table.view(control.versions), table.view(control.seen))


def revive_state(snapshot: Snapshot, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """By channel."""
    saved = checkpoint_of(snapshot)
    return {
        saved.keys.get(name, name): revive_named(snapshot.table, f"The field {name}", ref)
        for name, ref in snapshot.state.items()
        if name not in saved.untracked and name not in without
    }


def checkpoint_with(snapshot: Snapshot, values: dict[str, Any]) -> Checkpoint:
    saved = checkpoint_of(snapshot)
    return make_checkpoint(saved.id, dict(values), revive_control(snapshot.table, saved.control))


def revive_checkpoint(snapshot: Snapshot) -> Checkpoint:
    return checkpoint_with(snapshot, revive_state(snapshot))


def check_revivable(position: Position) -> None:
    """Refuse now what would otherwise fail once the graph has started."""
    for snapshot in position.latest.values():
        saved = checkpoint_of(snapshot)
        if position.is_current(saved.parents) and not saved.restarts:
            revive_checkpoint(snapshot)


def checkpoint_at(position: Position, ns: str, pending: list[tuple[str, str, Any]] | None) -> CheckpointTuple | None:
    """What a checkpointer would give for this namespace. With no `pending` writes, the recorded ones."""
    snapshot = position.latest.get(ns)
    if snapshot is None:
        return None
    saved = checkpoint_of(snapshot)
    if pending is None:
        step = position.unfinished.get(snapshot.index)
        pending = [(task, key, revive(snapshot.table, ref)) for task, key, ref in (step.saved if step else [])]
    if not pending and any(task.interrupts for task in position.earlier_tasks.values()):
        # LangGraph looks for an answer by id only in a graph with pending writes, and a saver may have lost them all.
        pending = [NO_WRITE]
    return CheckpointTuple(
        config=saved_place(ns, saved.id),
        checkpoint=revive_checkpoint(snapshot),
        metadata={"source": "loop", "step": snapshot.step, "parents": saved.parents},
        pending_writes=pending,
    )
