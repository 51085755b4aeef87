"""Checks for writes that are lost at a handoff, at the end of a subgraph, or in a node that calls tools."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    change_to,
    changes_a_chat,
    is_empty,
    join_names,
    last_writer,
    node_path,
    parent_graph,
    shape_of,
)
from statereel.model.graph import FieldInfo, GraphInfo
from statereel.model.records import Finding, Handoff, Snapshot, Task
from statereel.model.run import Run


class LostAtHandoff(Check):
    """Finds writes that were made in the same step as a Command for the parent graph.

    Such a Command ends the subgraph at once, and LangGraph applies nothing else from that step.
    """

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        winner = next((task for task in snapshot.tasks if task.handoff and task.handoff.arrived), None)
        if winner is None or winner.handoff is None:
            return
        for task in snapshot.tasks:
            gave_more = not _is_within(task.handoff, winner.handoff) if task.handoff else task.writes or task.tools
            if gave_more and not task.called:
                yield _lost(run, snapshot, task, [tool.name for tool in task.tools if not tool.within], winner)
        tools = [tool.name for tool in winner.tools if not tool.within]
        # Commands that only hold Sends are joined into one.
        if len(tools) > max(1, len(winner.handoff.goto)):
            yield _lost(run, snapshot, winner, tools, winner)


def _is_within(one: Handoff, other: Handoff) -> bool:
    return set(one.update) <= set(other.update) and set(one.goto) <= set(other.goto)


def _lost(run: Run, snapshot: Snapshot, task: Task, tools: list[str], winner: Task) -> Finding:
    writes = task.handoff.update if task.handoff and task is not winner else task.writes
    names, handing = [name for name, _ in writes], node_path(snapshot, winner.node)
    if task is winner:
        message = (
            f"{handing} ran {join_names(tools)} together. One handed off to the parent, so the results of the "
            "others are lost."
        )
    else:
        by = f"{winner.tools[0].name} in {handing}" if winner.tools else handing
        what = f" for {join_names(names)}" if names else ""
        message = (
            f"What {join_names(tools or [task.label])} returned{what} is lost: {by} handed off to the parent in the "
            "same step, and only that one Command arrives."
        )
    if tools:
        fix = fixes.one_call_at_a_time(run.graph_at(snapshot))
    else:
        fix = make_fix(
            "Hand off in a later step, and put what the parent needs in the Command's update.",
            f'builder.add_edge("{task.node}", "{winner.node}")',
        )
    name = names[0] if names else None
    subject = tools[0] if tools else ""
    return Finding("write-lost", "warning", snapshot.index, name, task.node, message, fix, subject=subject)


@dataclass
class LeftInSubgraph(Check):
    """Finds a value that a subgraph wrote and its parent never received."""

    written: dict[int, dict[str, tuple[int, str]]] = field(default_factory=dict)
    """By namespace, each field that a node changed, with the snapshot and the node. Chat histories are left out."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        if namespace.is_root or snapshot.source != "step":
            return
        for change in snapshot.changes:
            if (
                (node := last_writer(change))
                and change.before != change.after
                and not changes_a_chat(run.table, change)
            ):
                self.written.setdefault(namespace.first, {})[change.field] = snapshot.index, node
        if snapshot.next or namespace.first not in self.written:
            return
        graph, parent = run.graph_at(snapshot), parent_graph(run, snapshot)
        caller = parent.find_node(snapshot.path[-1]) if parent else None
        if graph is None or parent is None or caller is None:
            return
        for name, (at, node) in self.written[namespace.first].items():
            info, outer = graph.find_field(name), parent.find_field(name)
            if info is None or is_empty(snapshot.state.get(name)):
                continue
            if snapshot.handoff:
                if outer and outer.code and name not in dict(snapshot.handoff.update):
                    yield _left_at_handoff(snapshot, graph, name, at, node)
                continue
            stays = caller.is_graph and (info.in_output or info.code) and not (outer and info.in_output)
            if stays and (outer or (info.in_output and _is_unread(graph, info))):
                yield _not_returned_to_parent(run, snapshot, graph, parent, info, at, node)

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.written.pop(namespace.first, None)
        return ()


def _is_unread(graph: GraphInfo, info: FieldInfo) -> bool:
    routers = [node.router for node in graph.nodes if node.router and not node.is_library]
    readers = [*routers, *(node.reads for node in graph.nodes)]
    return all(reads.complete and info.name not in reads.fields for reads in readers)


def _left_at_handoff(snapshot: Snapshot, graph: GraphInfo, name: str, at: int, node: str) -> Finding:
    message = (
        f"What {node_path(snapshot, node)} wrote to {name} never reached the parent: the subgraph ended in a handoff "
        f"at snapshot {snapshot.index}, and the parent gets only that Command's update."
    )
    fix = make_fix(
        "Put the field into the update of the Command for the parent.",
        f'update["{name}"] = {fixes.read_field(graph, name)}',
    )
    return Finding("write-lost", "warning", at, name, node, message, fix)


def _not_returned_to_parent(
    run: Run, snapshot: Snapshot, graph: GraphInfo, parent: GraphInfo, info: FieldInfo, at: int, node: str
) -> Finding:
    name, shape = info.name, shape_of(run.table, snapshot.state[info.name])
    message = f"What {node_path(snapshot, node)} wrote to {name} stays in the subgraph: "
    if parent.find_field(name):
        message += "its output schema leaves the field out."
        advice, owner = "If the parent needs it, add it to the subgraph's output schema.", graph
    else:
        message += f"{parent.schema or 'the parent'} has no such field, and nothing in the subgraph read it."
        advice, owner = f"If the parent needs it, declare it in {parent.schema or 'its schema'}.", parent
    fix = make_fix(advice, fixes.declaration(owner, name, fixes.type_of(shape, info), shape))
    shares_nothing = not any(parent.find_field(item.name) for item in graph.fields if item.in_output)
    return Finding("write-lost", "warning" if shares_nothing else "note", at, name, node, message, fix)


class CommandNotApplied(Check):
    """Finds a tool that returned a Command, when the node that called the tool did not return it."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        for task in snapshot.tasks:
            for tool in task.tools:
                for name in tool.wrote:
                    if tool.within or task.called or snapshot.handoff or name in task.dropped:
                        continue
                    change = change_to(snapshot, name)
                    if change is None or not change.writes:
                        yield _not_applied(snapshot, task, tool.name, name)


def _not_applied(snapshot: Snapshot, task: Task, tool: str, name: str) -> Finding:
    message = (
        f"{tool} returned a Command that updates {name}, but {node_path(snapshot, task.node)} did not return it, so "
        "LangGraph never saw it."
    )
    fix = make_fix(
        "Use ToolNode, or return each tool's Command from the node.",
        'return [item if isinstance(item, Command) else Command(update={"messages": [item]}) for item in results]',
    )
    return Finding("write-lost", "warning", snapshot.index, name, task.node, message, fix, subject=tool)
