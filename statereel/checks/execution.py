"""What nodes and tools did besides writing."""

from collections.abc import Iterator
from typing import Any

from statereel.checks.check import Check
from statereel.checks.lanes import Lane
from statereel.checks.reading import node_info
from statereel.model.records import Change, Finding, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref

_CHANGED_ONLY_BY_WRITES = ("LastValue", "BinaryOperatorAggregate")
_IN_TURN = "# Make the model call one tool at a time.\nmodel.bind_tools(tools, parallel_tool_calls=False)"
_RETRIED = (
    "a retry",
    """# Retry only the call that fails, inside the node; or give the effect a key from the state.
reply = RunnableLambda(fetch).with_retry().invoke(request)""",
)
_RESUMED = (
    "going on after a pause or a failure",
    """# Put side effects in a @task, whose result is reused; or pause between nodes, so that none restarts.
builder.compile(interrupt_before=["send"])""",
)


class MutatedInPlace(Check):
    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        if snapshot.index == lane.first:
            return
        for name, tasks in _mutators(run, snapshot, lane):
            nodes = " or ".join(dict.fromkeys(task.node for task in tasks))
            message = (
                f"{nodes} changed {name} in place and did not return it. That skips the reducer and the "
                "streams, and a checkpointer may lose the change or put it in the step before."
            )
            fix = f'# Leave the input alone, and return the change.\nreturn {{"{name}": new_value}}'
            yield Finding("mutated-in-place", "warning", snapshot.index, name, tasks[0].node, message, fix)


def _mutators(run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[tuple[str, list[Task]]]:
    changes = {change.field: change for change in snapshot.changes}
    # A Send's payload is the worker's own, and a dropped key has its own finding.
    sharing = [task for task in snapshot.tasks if task.send is None]
    seen = {name: None for task in sharing for name in task.mutated if name not in task.dropped}
    for name in seen:
        # Parallel nodes share their input, so each sees what any of them did to it.
        tasks = _suspects(run, snapshot, [task for task in sharing if name in task.mutated], name)
        if not any(_returned(run, changes.get(name), task, task.mutated[name]) for task in tasks):
            yield name, tasks
    # A tool or a worker reaches the state by other ways. Between invocations, though, values were rebuilt.
    if not snapshot.tasks or lane.invocation != snapshot.invocation:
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
    table = run.table
    writes = [write.value for write in change.writes if write.node == task.node] if change else []
    if not change or not writes:
        return False
    sides = [change.before, mutated, *writes]
    if not change.reducer or mutated == change.after or any(not ref or table.kind(ref) != "list" for ref in sides):
        return True

    def essence(ref: Ref) -> Any:
        return str(table.parsed(ref) | {"id": None}) if table.kind(ref) == "message" else ref

    assert change.before and mutated
    written = {essence(item) for write in writes for item in table.items(write)}
    return all(essence(item) in written for item in table.delta(change.before, mutated)[1])


class StaleRead(Check):
    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        runs = [(task, tool) for task in snapshot.tasks for tool in task.tools]
        if len(runs) < 2:
            return
        changed = {change.field for change in snapshot.changes if change.before != change.after and not change.messages}
        writers = [(tool, name) for _, tool in runs for name in tool.wrote if name in changed]
        for task, reader in runs:
            info = node_info(run, snapshot, task.node)
            reads = info.tools[reader.name].fields if info and reader.name in info.tools else []
            for tool, name in writers:
                if tool is not reader and name in reads:
                    message = (
                        f"{reader.name} read {name} in the step in which {tool.name} wrote it, so it got the value "
                        "from before."
                    )
                    yield Finding(
                        "stale-read", "warning", snapshot.index, name, task.node, message, _IN_TURN, subject=reader.name
                    )


class NodeRanAgain(Check):
    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        times = task.ran_before + len(task.attempts)
        if times < 2 or not task.attempts or task.reused:
            return
        info = node_info(run, run.snapshots[at], task.node)
        if info and info.is_graph:
            return  # a subgraph goes on where it was; its own nodes speak for themselves
        why, fix = _RETRIED if len(task.attempts) > 1 else _RESUMED
        message = f"{task.node} ran {times} times: {why} starts it from its first line, side effects and all."
        yield Finding("node-ran-again", "note", at, None, task.node, message, fix)
