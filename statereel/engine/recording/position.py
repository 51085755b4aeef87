"""Where a run stands: the newest snapshot of the graph and of each subgraph call, and the steps that did not finish."""

from typing import NamedTuple

from statereel.errors import Refused
from statereel.model.records import Checkpoint, Halt, Snapshot


class Place(NamedTuple):
    """Where a task is: its subgraph's path and Sends, then its node and its own Send. Reducers have no node."""

    path: tuple[str, ...]
    sends: tuple[int | None, ...]
    node: str
    send: int | None
    branch: tuple[int, ...] = ()
    """As a snapshot's."""


def checkpoint_of(snapshot: Snapshot) -> Checkpoint:
    if snapshot.checkpoint is None:
        raise Refused(f"Snapshot {snapshot.index} was kept for viewing only. Start a new run instead.")
    return snapshot.checkpoint


class Position:
    def __init__(self, snapshots: list[Snapshot], halt: Halt | None = None) -> None:
        self.latest = {snapshot.task or "": snapshot for snapshot in snapshots}
        """By namespace."""
        self.halt = halt
        self.unfinished = {step.at: step for step in halt.steps} if halt else {}
        self.earlier_tasks = {task.id: task for step in self.unfinished.values() for task in step.tasks}

    def is_current(self, parents: dict[str, str]) -> bool:
        """Whether a subgraph call belongs to the step that its parents are at."""
        return all(ns in self.latest and checkpoint_of(self.latest[ns]).id == id for ns, id in parents.items())
