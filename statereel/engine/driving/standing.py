"""Which of a run's snapshots an action can start from. A long run has few such, and only those are read."""

from statereel.model.records import Snapshot, calls_in
from statereel.model.run import Run


def live_snapshots(run: Run, at: int) -> list[Snapshot]:
    """Up to `at`, the newest snapshot of the graph and of each subgraph call that going on could enter."""
    newest = {item.task: index for index, item in enumerate(run.outline[: at + 1])}
    since = _step_began(run, newest[None]) if None in newest and len(newest) > 1 else 0
    return [run.snapshots[index] for task, index in newest.items() if index >= since or outlasts_its_step(task)]


def _step_began(run: Run, index: int) -> int:
    """An edit keeps its checkpoint's id, and so the subgraph calls that were under way."""
    checkpoint = run.snapshots[index].checkpoint
    for earlier in reversed(run.indexes_in(None, end=index)):
        other = run.snapshots[earlier].checkpoint
        if checkpoint is None or other is None or other.id != checkpoint.id:
            break
        index = earlier
    return index


def outlasts_its_step(task: str | None) -> bool:
    """A subgraph with a memory of its own has no task id in its namespace, so a later step may enter it again."""
    return not task or not calls_in(task)[-1][1]
