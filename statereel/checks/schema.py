"""Writes that do not fit the state's schemas."""

from collections.abc import Iterator
from functools import partial
from operator import eq

from statereel.checks.reading import all_tasks, node_info, who, writer, writer_of
from statereel.errors import nearest
from statereel.model.jsontext import brief
from statereel.model.records import WHOLE_STATE, Finding
from statereel.model.run import Run


def _invalid(at: int, name: str | None, node: str | None, message: str) -> Finding:
    fix = (
        "# Pydantic checks a node's input, never its output. Check before you return.\n"
        "State.model_validate({**state.model_dump(), **update})\nreturn update"
    )
    return Finding("invalid-state", "error", at, name, node, message, fix)


def invalid_state(run: Run) -> Iterator[Finding]:
    halted = {step.at for halt in run.halts for step in halt.steps}
    for lane in run.lanes().values():
        known: dict[str, str] = {}
        for snapshot in lane:
            changes = {change.field: change for change in snapshot.changes}
            invalid = run.invalid_at(snapshot) if snapshot.index in halted else snapshot.invalid
            for name, reason in invalid.items():
                change = changes.get(name) or (next(iter(changes.values()), None) if name == WHOLE_STATE else None)
                if change and name not in known:
                    value = brief(run.view(change.after), 60)
                    node = writer_of(run, change, partial(eq, run.view(snapshot.rejected.get(name))))
                    message = (
                        f"{who(snapshot, node)} set {change.field} to {value}, which the schema forbids: {reason}."
                    )
                    yield _invalid(snapshot.index, change.field, node, message)
            known = invalid
    for at, tasks in run.pending().items():
        # A router reads the state inside its node's task, so there the step fails and makes no snapshot.
        for task in (task for task in tasks if task.error and task.error.type == "ValidationError"):
            for name, ref in task.writes:
                if task.error and (f" {name}: " in task.error.message or f" {name}." in task.error.message):
                    message = (
                        f"{task.node} set {name} to {brief(run.view(ref), 60)}, which the schema forbids: "
                        f"{task.error.message}."
                    )
                    yield _invalid(at, name, task.node, message)


def dropped_key(run: Run) -> Iterator[Finding]:
    for snapshot, task in all_tasks(run):
        if not task.dropped:
            continue
        info, graph = node_info(run, snapshot, task.node), run.graph_at(snapshot)
        # Keys that were never meant for this state: a subgraph's own, a Send's, or a note to the router.
        given = run.table.entries(task.input) if task.input and run.table.kind(task.input) == "dict" else {}
        meant_elsewhere = {key for key, ref in task.dropped.items() if given.get(key) == ref}
        meant_elsewhere |= {item.name for item in info.subgraph.fields} if info and info.subgraph else set()
        meant_elsewhere |= set(info.router.fields) if info and info.router else set()
        for key in (key for key in task.dropped if key not in meant_elsewhere):
            close = nearest(key, [item.name for item in graph.fields] if graph else snapshot.state)
            message = f"{task.node} returned {key!r}, which the state schema lacks, so LangGraph dropped it."
            declare = (
                "class State(TypedDict):  # for create_agent: state_schema=State\n"
                f"    {key}: {type(run.view(task.dropped[key])).__name__}"
            )
            fix = f'return {{"{close}": value}}' if close else declare
            yield Finding(
                "dropped-key",
                "warning",
                snapshot.index,
                key,
                task.node,
                message + (f" Did you mean {close!r}?" if close else ""),
                fix,
            )


def private_field_streamed(run: Run) -> Iterator[Finding]:
    told: set[str] = set()
    for snapshot in run.lanes().get(None, []):
        graph = run.graph_at(snapshot)
        for change in snapshot.changes if graph and snapshot.source == "step" else ():
            info = graph.find_field(change.field) if graph else None
            if (
                graph
                and info
                and not info.in_output
                and change.writes
                and change.field not in told
                and not graph.bare_input
            ):
                told.add(change.field)
                public = [item.name for item in graph.fields if item.in_output]
                message = (
                    f"{change.field} is not in the output schema, yet the values and updates streams send it to "
                    "clients."
                )
                fix = (
                    f'# In the caller:\ngraph.stream(input, stream_mode="values", output_keys={public!r})\n'
                    "# Or for every caller: serve it as a subgraph, whose fields stream only with subgraphs=True.\n"
                    'StateGraph(Public).add_node("agent", graph).add_edge(START, "agent")'
                )
                yield Finding(
                    "private-field-streamed",
                    "note",
                    snapshot.index,
                    change.field,
                    writer(change),
                    message,
                    fix,
                )
