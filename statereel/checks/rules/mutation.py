"""Checks for state that was changed in place instead of by a write."""

from collections.abc import Iterator
from typing import Any

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import node_info, node_path
from statereel.model.graph import NodeInfo
from statereel.model.records import Change, Finding, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref

_CHANGED_ONLY_BY_WRITES = ("LastValue", "BinaryOperatorAggregate")


class MutatedInPlace(Check):
    """Finds a node that changed its input in place and did not return the change."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        if snapshot.index == namespace.first:
            return
        for name, tasks in _mutators(run, snapshot, namespace):
            if any(name in _changes_by_readers(node_info(run, snapshot, task.node), task) for task in snapshot.tasks):
                continue  # ChangedByReader names the one that did it
            nodes = " or ".join(dict.fromkeys(task.node for task in tasks))
            message = (
                f"{nodes} changed {name} in place and did not return it. That skips the reducer and the "
                "streams, and a checkpointer may lose the change or put it in the step before."
            )
            fix = make_fix("Do not change the input. Return the new value.", fixes.returning(name, "new_value"))
            yield Finding("mutated-in-place", "warning", snapshot.index, name, tasks[0].node, message, fix)


def _mutators(run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[tuple[str, list[Task]]]:
    """Yields each field that was changed in place, with the tasks that may have done it."""
    changes = {change.field: change for change in snapshot.changes}
    # A Send's payload is the worker's own, and a dropped key has its own finding.
    sharing = [task for task in snapshot.tasks if task.send is None]
    seen = {name: None for task in sharing for name in task.mutated if name not in task.dropped}
    for name in seen:
        # Parallel nodes share their input, so each sees what any of them did to it.
        tasks = _suspects(run, snapshot, [task for task in sharing if name in task.mutated], name)
        if not any(_returned(run, changes.get(name), task, task.mutated[name]) for task in tasks):
            yield name, tasks
    # Tools and workers can reach the state in other ways, so look for changes that have no write. That works only
    # within an invocation, because values are deserialized again between invocations.
    if not snapshot.tasks or namespace.invocation != snapshot.invocation:
        return
    for name, change in changes.items():
        if name not in seen and change.before and change.after and not change.writes:
            graph = run.graph_at(snapshot)
            if graph and (info := graph.find_field(name)) and info.channel in _CHANGED_ONLY_BY_WRITES:
                yield name, _suspects(run, snapshot, snapshot.tasks, name)


def _suspects(run: Run, snapshot: Snapshot, tasks: list[Task], name: str) -> list[Task]:
    return [task for task in tasks if _may_touch(run, snapshot, task, name)] or tasks


def _may_touch(run: Run, snapshot: Snapshot, task: Task, name: str) -> bool:
    info = node_info(run, snapshot, task.node)
    return not info or not info.reads.complete or name in info.reads.fields


def _returned(run: Run, change: Change | None, task: Task, mutated: Ref | None) -> bool:
    """Returns whether the task's writes include the change that it made in place."""
    table = run.table
    writes = [write.value for write in change.writes if write.node == task.node] if change else []
    if not change or not writes:
        return False
    sides = [change.before, mutated, *writes]
    if not change.reducer or mutated == change.after or any(not ref or table.kind(ref) != "list" for ref in sides):
        return True

    def without_id(ref: Ref) -> Any:
        return str(table.parsed(ref) | {"id": None}) if table.kind(ref) == "message" else ref

    assert change.before and mutated
    written = {without_id(item) for write in writes for item in table.items(write)}
    return all(without_id(item) in written for item in table.delta(change.before, mutated)[1])


def _changes_by_readers(info: NodeInfo | None, task: Task) -> dict[str, str | None]:
    """Returns the fields that the source of a tool or the router changes, each with the tool's name or None."""
    if info is None or not (info.router or task.tools):
        return {}
    changes: dict[str, str | None] = dict.fromkeys(info.router.changes) if info.router else {}
    for tool in task.tools:
        if tool.name in info.tools:
            changes |= {name: tool.name for name in info.tools[tool.name].changes if name not in tool.wrote}
    return changes


class ChangedByReader(Check):
    """Finds a router or a tool that changes the state, which it may only read."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        snapshot = run.snapshots[at]
        info = node_info(run, snapshot, task.node)
        for name, tool in _changes_by_readers(info, task).items():
            assert info is not None
            code = info.tool_code.get(tool) if tool else info.router_code
            if code and code.is_library:
                continue
            culprit = f"The tool {tool}" if tool else f"The router after {node_path(snapshot, task.node)}"
            message = (
                f"{culprit} changes {name} in the state that it is given. That is not a write: an assignment is lost, "
                "and a change in place leaks into later nodes, bypassing the reducer, the streams and the checkpoint."
            )
            if tool:
                fix = make_fix(
                    "A tool writes by returning a Command.",
                    "result = ToolMessage(text, tool_call_id=tool_call_id)\n"
                    f'return Command(update={{"{name}": new_value, "messages": [result]}})',
                )
            else:
                fix = make_fix(
                    "A router cannot write. Remove it, and have the node both route and write with a Command.",
                    f'return Command(goto=destination, update={{"{name}": new_value}})',
                )
            finding = Finding("mutated-in-place", "warning", at, name, task.node, message, fix, subject=tool or "")
            yield at_line(finding, code)
