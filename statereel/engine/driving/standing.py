"""Which of a run's snapshots an action can start from. A long run has few such, and only those are read."""

from statereel.model.records import Snapshot, calls_in
from statereel.model.run import Run


def live_snapshots(run: Run, at: int) -> list[Snapshot]:
    """Up to `at`, the newest snapshot of the graph and of each subgraph call that going on could enter."""
    outline = run.outline[: at + 1]
    # An edit keeps its checkpoint, and so the subgraph calls that were under way.
    steps = (i for i in range(at, -1, -1) if outline[i].task is None and outline[i].source != "edit")
    step = next(steps, 0)
    newest = {item.task: index for index, item in enumerate(outline)}
    return [run.snapshots[index] for task, index in newest.items() if index >= step or outlasts_its_step(task)]


def outlasts_its_step(task: str | None) -> bool:
    """A subgraph with a memory of its own has no task id in its namespace, so a later step may enter it again."""
    return not task or not calls_in(task)[-1][1]
