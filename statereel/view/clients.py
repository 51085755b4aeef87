"""What the caller of a graph gets at a snapshot: from invoke(), and from each kind of stream."""

from collections import defaultdict
from typing import NamedTuple

from statereel.adapter.names import INTERRUPT, RESUME
from statereel.model.records import Halt, Snapshot, Unfinished
from statereel.model.run import Run
from statereel.model.values import Ref

_NONE = "=null"


class Entry(NamedTuple):
    node: str
    """Empty for a field's whole value; else the node whose write this is."""
    field: str
    """Empty where the node wrote nothing that is streamed, so that its update is None."""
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
        updates = _streamed(run, snapshot, writes) + _empty_updates(run, snapshot)
        views["updates"] = sorted(updates, key=lambda entry: entry.node)
    if _returned(run, snapshot, writes):
        views["output_keys"] = views["invoke"]
    return views


def pause_views(run: Run, snapshot: Snapshot) -> Views | None:
    """As the run pauses in the next step, if it did."""
    pause = _pause_after(run, snapshot)
    if pause is None:
        return None
    halt, step = pause
    tasks = [task for task in step.tasks if not task.called]
    state = [Entry("", name, ref) for name, ref in snapshot.state.items()]
    asked = {item.id: run.view(item.value) for task in tasks for item in task.interrupts}
    interrupt = Entry("", INTERRUPT, run.table.add_json([{"value": value, "id": id} for id, value in asked.items()]))
    # Nodes that finished beside the one that paused are in no snapshot yet, but LangGraph reports them.
    finished = [Entry(task.node, name, ref) for task in tasks if not task.reused for name, ref in task.writes]
    views: Views = {"invoke": None, "values": None, "updates": None, "output_keys": None}
    ended = {id for id, channel, _ in step.saved if channel not in (INTERRUPT, RESUME)}
    empty = [
        Entry(task.node, "", _NONE)
        for task in tasks
        if task.id in ended and not task.reused and not _is_streamed(run, snapshot, [name for name, _ in task.writes])
    ]
    if updates := _streamed(run, snapshot, finished) + empty + ([interrupt] if asked or not snapshot.path else []):
        views["updates"] = updates
    if asked:
        views["values"] = [*_streamed(run, snapshot, state), interrupt, *_streamed(run, snapshot, finished)]
        views["output_keys"] = [*_returned(run, snapshot, state), interrupt, *_returned(run, snapshot, finished)]
    if not snapshot.path:  # a subgraph returns nothing: the graph around it pauses too
        returned = _output(run, halt) or _returned(run, snapshot, [*state, *finished])
        views["invoke"] = [*returned, interrupt] if asked else returned
    return views


def _empty_updates(run: Run, snapshot: Snapshot) -> list[Entry]:
    written: dict[tuple[str | None, int | None], list[str]] = defaultdict(list)
    for change in snapshot.changes:
        for write in change.writes:
            written[write.node, write.send].append(change.field)
    return [
        Entry(task.node, "", _NONE)
        for task in snapshot.tasks
        if not (task.called or task.handoff or _is_streamed(run, snapshot, written[task.node, task.send]))
    ]


def _is_streamed(run: Run, snapshot: Snapshot, fields: list[str]) -> bool:
    return bool(_streamed(run, snapshot, [Entry("", name, _NONE) for name in fields]))


def _pause_after(run: Run, snapshot: Snapshot) -> tuple[Halt, Unfinished] | None:
    for halt in reversed(run.halts):
        for step in halt.steps:
            if step.at == snapshot.index and not step.carried and halt.error is None:
                return halt, step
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
