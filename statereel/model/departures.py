"""Where going on from a snapshot differs from going on in a plain LangGraph thread. docs/editing.md has the reasons."""

from collections.abc import Iterator

from statereel.model.records import Halt, Snapshot, calls_in
from statereel.model.run import Run


def departures(run: Run, snapshot: Snapshot) -> list[str]:
    return [*run_departures(run).get(snapshot.index, []), *own_departures(snapshot)]


def own_departures(snapshot: Snapshot) -> list[str]:
    """Those that hold whatever follows it."""
    if snapshot.checkpoint and snapshot.checkpoint.restarts:
        return ["This graph keeps no checkpoints in the run, so going on starts it from its input."]
    return []


def run_departures(run: Run) -> dict[int, list[str]]:
    """By snapshot, those that come of what the run did later. This reads no snapshot."""
    found: dict[int, list[str]] = {}
    for at, text in (*_after_halts(run), *_in_subgraphs(run)):
        if text not in found.setdefault(at, []):
            found[at].append(text)
    return found


def _after_halts(run: Run) -> Iterator[tuple[int, str]]:
    for earlier, halt in zip([None, *run.halts], run.halts, strict=False):
        was_answered = earlier is not None and earlier.last == halt.last and _asks_anew(run, earlier, halt)
        if was_answered and halt.error:
            yield halt.last, "A new answer here replaces the one that failed. LangGraph would use the first again."
        elif was_answered:
            text = (
                "Going on with no answer asks this again. After Command(resume=value), LangGraph's invoke(None) may "
                "instead give this question the answer that the one before it used."
            )
            yield halt.last, text
        for step in halt.steps:
            for task in step.tasks:
                if task.error and task.writes:
                    text = (
                        f"The router after {task.node} raised. Going on here runs both again. LangGraph's invoke(None) "
                        f"would keep what {task.node} wrote, and skip the router and the nodes that it would choose."
                    )
                    yield step.at, text


def _asks_anew(run: Run, earlier: Halt, halt: Halt) -> bool:
    """Whether an answer was given at this snapshot, and the same step then failed or asked something else."""
    if not earlier.interrupts or not any(i.kind == "resume" and i.first == halt.last + 1 for i in run.invocations):
        return False
    before = {item.id: item.value for item in earlier.interrupts}
    return bool(halt.error) or any(before.get(item.id) != item.value for item in halt.interrupts)


def _in_subgraphs(run: Run) -> Iterator[tuple[int, str]]:
    newest = {entry.task: index for index, entry in enumerate(run.outline) if entry.task}
    # A subgraph that keeps its own history has no task id in its namespace.
    own_history = {task: index for task, index in newest.items() if not calls_in(task)[-1][1]}
    for index, entry in enumerate(run.outline[: max(own_history.values(), default=0)]):
        if entry.task is None and not entry.next:
            later = [task for task, last in own_history.items() if last > index]
            text = (
                f"A new turn from here gives {later[0]} the history that it had at this snapshot. In a fork of a "
                "LangGraph thread, a subgraph with checkpointer=True also keeps the turns that came after."
            )
            yield index, text
