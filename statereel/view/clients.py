"""What the caller of a graph gets at a snapshot: from invoke(), and from each kind of stream."""

from typing import NamedTuple

from statereel.adapter.names import INTERRUPT
from statereel.model.records import Halt, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref


class Entry(NamedTuple):
    node: str
    """Empty for a field's whole value; else the node whose write this is."""
    field: str
    value: Ref


Views = dict[str, list[Entry] | None]
"""By "invoke", "values", "updates" and "output_keys"; None where nothing is sent."""


def client_views(run: Run, snapshot: Snapshot) -> Views:
    """As the snapshot's own step ends."""
    state = [Entry("", name, ref) for name, ref in snapshot.state.items()]
    writes = [
        Entry(write.node or "", change.field, write.value) for change in snapshot.changes for write in change.writes
    ]
    views: Views = {"invoke": _returned(run, snapshot, state), "values": None, "updates": None, "output_keys": None}
    if snapshot.source == "edit":
        return views
    if _streamed(run, snapshot, writes):
        views["values"] = _streamed(run, snapshot, state)
    if snapshot.source == "step":
        views["updates"] = sorted(_streamed(run, snapshot, writes), key=lambda entry: entry.node)
    if _returned(run, snapshot, writes):
        views["output_keys"] = views["invoke"]
    return views


def pause_views(run: Run, snapshot: Snapshot) -> Views | None:
    """As the run pauses in the next step, if it did."""
    pause = _pause_after(run, snapshot)
    if pause is None:
        return None
    halt, tasks = pause
    state = [Entry("", name, ref) for name, ref in snapshot.state.items()]
    asked = {item.id: run.view(item.value) for task in tasks for item in task.interrupts}
    interrupt = Entry("", INTERRUPT, run.table.add_json([{"value": value, "id": id} for id, value in asked.items()]))
    # Nodes that finished beside the one that paused are in no snapshot yet, but LangGraph reports them.
    finished = [Entry(task.node, name, ref) for task in tasks if not task.reused for name, ref in task.writes]
    views: Views = {"invoke": None, "values": None, "updates": None, "output_keys": None}
    if updates := _streamed(run, snapshot, finished) + ([interrupt] if asked or not snapshot.path else []):
        views["updates"] = updates
    if asked:
        views["values"] = [*_streamed(run, snapshot, state), interrupt, *_streamed(run, snapshot, finished)]
        views["output_keys"] = [*_returned(run, snapshot, state), interrupt, *_returned(run, snapshot, finished)]
    if not snapshot.path:  # a subgraph returns nothing: the graph around it pauses too
        returned = _output(run, halt) or _returned(run, snapshot, [*state, *finished])
        views["invoke"] = [*returned, interrupt] if asked else returned
    return views


def _pause_after(run: Run, snapshot: Snapshot) -> tuple[Halt, list[Task]] | None:
    for halt in reversed(run.halts):
        for step in halt.steps:
            if step.at == snapshot.index and not step.carried and halt.error is None:
                return halt, [task for task in step.tasks if not task.called]
    return None


def _output(run: Run, halt: Halt) -> list[Entry]:
    """What invoke() really returned. Only the latest call's is kept."""
    ref, table = run.outcome.output, run.table
    if halt is not run.halts[-1] or run.status != "paused" or ref is None:
        return []
    if table.kind(ref) == "dict":
        return [Entry("", name, value) for name, value in table.entries(ref).items()]
    output = table.view(ref)
    if not isinstance(output, dict):
        return []
    return [Entry("", name, table.add_json(value)) for name, value in output.items()]


def _returned(run: Run, snapshot: Snapshot, entries: list[Entry]) -> list[Entry]:
    graph = run.graph_at(snapshot)
    private = {item.name for item in graph.fields if not item.in_output} if graph else set()
    return [entry for entry in entries if entry.field not in private]


def _streamed(run: Run, snapshot: Snapshot, entries: list[Entry]) -> list[Entry]:
    """A subgraph is called with invoke(), which narrows its streams to its output schema."""
    return _returned(run, snapshot, entries) if snapshot.path else entries
