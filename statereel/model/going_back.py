"""What going on from a snapshot may touch when nobody has said. The app, the command line and Python share this."""

from statereel.model.calls import ReplayMode
from statereel.model.records import Invocation
from statereel.model.run import Run


def last_call(run: Run) -> Invocation:
    """The run's latest invocation that did more than name a graph for an edit."""
    return next((item for item in reversed(run.invocations) if item.kind != "attach"), run.invocations[-1])


def goes_back(run: Run, at: int) -> bool:
    """Whether what follows this snapshot may have happened already: in this run, in its parent, or somewhere else."""
    last = last_call(run)
    if at != len(run.snapshots) - 1 or last.watched or last.foreign or last.kind in ("open", "attach"):
        return True
    is_only_edited = run.parent and all(item.source == "edit" for item in run.outline[run.parent.at + 1 :])
    return bool(is_only_edited) and last.first <= at


def default_replay(run: Run, is_going_back: bool) -> ReplayMode | None:
    """A run goes on as it last did. Going back also holds back the tools."""
    last = last_call(run).replay
    if not is_going_back:
        return last
    return "all" if last in ("models", "all") else "tools"


def default_live(run: Run, is_going_back: bool) -> list[str]:
    """Leave to call something for real holds for what follows, and not for doing it a second time."""
    last = last_call(run)
    return [] if is_going_back or last.foreign else last.live  # a file has no say in what is called for real


def thread_id_of(run: Run) -> str:
    """The one that statereel gives the graph. A branch, a replay and a reel all keep it."""
    return next((item.thread_id for item in reversed(run.invocations) if item.thread_id), run.tree)


def is_experiment(run: Run) -> bool:
    """Whether the run has left the line that statereel really ran, and so must never write the graph's own store."""
    return run.parent is not None or any(
        item.is_shielded or item.watched or item.foreign or item.kind == "open" for item in run.invocations
    )
