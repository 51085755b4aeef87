"""Writes that do not fit the state's schemas."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import eq

from statereel.checks.check import Check
from statereel.checks.lanes import Lane
from statereel.checks.reading import node_info, who, writer, writer_of
from statereel.errors import nearest
from statereel.model.jsontext import brief
from statereel.model.records import WHOLE_STATE, Finding, Snapshot, Task
from statereel.model.run import Run


def _invalid(at: int, name: str | None, node: str | None, message: str) -> Finding:
    fix = (
        "# Pydantic checks a node's input, never its output. Check before you return.\n"
        "State.model_validate({**state.model_dump(), **update})\nreturn update"
    )
    return Finding("invalid-state", "error", at, name, node, message, fix)


@dataclass
class InvalidState(Check):
    """A validator speaks only when the next node starts, in a halt, so the verdict waits for the end."""

    suspects: list[int] = field(default_factory=list)
    """Snapshots at which a field's type began to reject its value."""
    rejected: dict[int, list[str]] = field(default_factory=dict)
    """By lane, the fields that its latest snapshot rejects."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        earlier = self.rejected.pop(lane.first, ())
        if snapshot.invalid:
            self.rejected[lane.first] = list(snapshot.invalid)
            if snapshot.invalid.keys() - earlier:
                self.suspects.append(snapshot.index)
        return ()

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        self.rejected.pop(lane.first, None)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        halted = {step.at for halt in run.halts for step in halt.steps if step.invalid}
        for at in sorted({*self.suspects, *halted}):
            yield from _newly_invalid(run, run.snapshots[at])
        for at, tasks in run.pending().items():
            for task in tasks:
                yield from _rejected_by_router(run, at, task)


def _newly_invalid(run: Run, snapshot: Snapshot) -> Iterator[Finding]:
    outline = run.outline
    earlier = next((at for at in reversed(range(snapshot.index)) if outline[at].task == snapshot.task), None)
    known = {} if earlier is None else run.invalid_at(run.snapshots[earlier])
    changes = {change.field: change for change in snapshot.changes}
    for name, reason in run.invalid_at(snapshot).items():
        change = changes.get(name) or (next(iter(changes.values()), None) if name == WHOLE_STATE else None)
        if change and name not in known:
            value = brief(run.view(change.after), 60)
            node = writer_of(run, change, partial(eq, run.view(snapshot.rejected.get(name))))
            message = f"{who(snapshot, node)} set {change.field} to {value}, which the schema forbids: {reason}."
            yield _invalid(snapshot.index, change.field, node, message)


def _rejected_by_router(run: Run, at: int, task: Task) -> Iterator[Finding]:
    """A router reads the state inside its node's task, so there the step fails and makes no snapshot."""
    if task.error is None or task.error.type != "ValidationError":
        return
    reason = task.error.message
    for name, ref in task.writes:
        if f" {name}: " in reason or f" {name}." in reason:
            message = f"{task.node} set {name} to {brief(run.view(ref), 60)}, which the schema forbids: {reason}."
            yield _invalid(at, name, task.node, message)


class DroppedKey(Check):
    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        if not task.dropped:
            return
        snapshot = run.snapshots[at]
        info, graph = node_info(run, snapshot, task.node), run.graph_at(snapshot)
        # Keys that were never meant for this state: a subgraph's own, a Send's, or a note to the router.
        given = run.table.entries(task.input) if task.input and run.table.kind(task.input) == "dict" else {}
        meant_elsewhere = {key for key, ref in task.dropped.items() if given.get(key) == ref}
        meant_elsewhere |= {item.name for item in info.subgraph.fields} if info and info.subgraph else set()
        meant_elsewhere |= set(info.router.fields) if info and info.router else set()
        for key in (key for key in task.dropped if key not in meant_elsewhere):
            message = f"{task.node} returned {key!r}, which the state schema lacks, so LangGraph dropped it."
            if close := nearest(key, [item.name for item in graph.fields] if graph else snapshot.state):
                message += f" Did you mean {close!r}?"
                fix = f'return {{"{close}": value}}'
            else:
                fix = (
                    "class State(TypedDict):  # for create_agent: state_schema=State\n"
                    f"    {key}: {type(run.view(task.dropped[key])).__name__}"
                )
            yield Finding("dropped-key", "warning", at, key, task.node, message, fix)


@dataclass
class PrivateFieldStreamed(Check):
    told: set[str] = field(default_factory=set)

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        graph = run.graph_at(snapshot) if lane.is_root and snapshot.source == "step" else None
        if graph is None or graph.bare_input:
            return
        for change in snapshot.changes:
            name, info = change.field, graph.find_field(change.field)
            if info and not info.in_output and change.writes and name not in self.told:
                self.told.add(name)
                public = [item.name for item in graph.fields if item.in_output]
                message = f"{name} is not in the output schema, yet the values and updates streams send it to clients."
                fix = (
                    f'# In the caller:\ngraph.stream(input, stream_mode="values", output_keys={public!r})\n'
                    "# Or for every caller: serve it as a subgraph, whose fields stream only with subgraphs=True.\n"
                    'StateGraph(Public).add_node("agent", graph).add_edge(START, "agent")'
                )
                yield Finding("private-field-streamed", "note", snapshot.index, name, writer(change), message, fix)
