"""The LangGraph thread as it stood at a snapshot, rebuilt from the run.

That is the newest snapshot of the graph and of each subgraph call up to the cursor, under their own
checkpoint ids. Task ids, namespaces and interrupt ids derive from those, so they come out the same.
"""

from typing import Any

from langgraph.checkpoint.base import Checkpoint as LangGraphCheckpoint
from langgraph.checkpoint.base import CheckpointTuple

from statereel.adapter.channels import Bookkeeping, make_checkpoint
from statereel.codec.encoder import Encoder
from statereel.codec.serial import Lost, revive
from statereel.errors import Refused
from statereel.model.records import Checkpoint, Control, Halt, Snapshot
from statereel.model.values import Ref, Values


def record_control(encoder: Encoder, books: Bookkeeping, slot: str) -> Control:
    return Control(
        {key: encoder.put(value, f"{slot}/{key}") for key, value in books.channels.items()},
        encoder.put(books.versions, f"{slot}/versions"),
        encoder.put(books.seen, f"{slot}/seen"),
    )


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


def checkpoint_of(snapshot: Snapshot) -> Checkpoint:
    if snapshot.checkpoint is None:
        raise Refused(f"Snapshot {snapshot.index} was kept for viewing only. Start a new run instead.")
    return snapshot.checkpoint


def revive_checkpoint(snapshot: Snapshot, without: tuple[str, ...] = ()) -> LangGraphCheckpoint:
    table, saved = snapshot.table, checkpoint_of(snapshot)
    books = revive_control(table, saved.control)
    values = {
        saved.keys.get(name, name): revive_named(table, f"The field {name}", ref)
        for name, ref in snapshot.state.items()
        if name not in saved.untracked and name not in without
    }
    return make_checkpoint(saved.id, values, books)


class Thread:
    def __init__(self, snapshots: list[Snapshot], halt: Halt | None = None) -> None:
        self.latest = {snapshot.task or "": snapshot for snapshot in snapshots}
        self.unfinished = {step.at: step for step in halt.steps} if halt else {}

    def is_current(self, parents: dict[str, str]) -> bool:
        """Whether a subgraph call belongs to the step that its parents are at."""
        return all(ns in self.latest and checkpoint_of(self.latest[ns]).id == id for ns, id in parents.items())

    def check(self) -> None:
        """Refuse now what would otherwise fail once the graph has started."""
        for snapshot in self.latest.values():
            if self.is_current(checkpoint_of(snapshot).parents):
                revive_checkpoint(snapshot)

    def checkpoint(self, ns: str, pending: list[tuple[str, str, Any]] | None = None) -> CheckpointTuple | None:
        snapshot = self.latest.get(ns)
        if snapshot is None:
            return None
        saved = checkpoint_of(snapshot)
        if pending is None:
            step = self.unfinished.get(snapshot.index)
            pending = [(task, key, revive(snapshot.table, ref)) for task, key, ref in (step.saved if step else [])]
        return CheckpointTuple(
            {"configurable": {"checkpoint_ns": ns, "checkpoint_id": saved.id}},
            revive_checkpoint(snapshot),
            {"source": "loop", "step": snapshot.step, "parents": saved.parents},
            None,
            pending,
        )
