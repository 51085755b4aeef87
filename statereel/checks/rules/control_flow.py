"""Control that goes where its author did not send it, or nowhere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks.check import Check, Lane, at_line
from statereel.checks.fixes import cure
from statereel.checks.inspection import destinations, graph_around, listed, place
from statereel.compat.names import END, JOIN, START, is_unmapped_choice
from statereel.errors import nearest
from statereel.model.graph import GraphInfo, NodeInfo
from statereel.model.records import Finding, Route, Snapshot, Task
from statereel.model.run import Run

# Control that goes where its author did not send it, or nowhere.


def _routes(snapshot: Snapshot) -> list[tuple[Task, Route]]:
    """Where each node of a step sent control."""
    saved = snapshot.checkpoint
    if snapshot.source != "step" or saved is None or saved.foreign or snapshot.handoff:
        return []
    tasks = [task for task in snapshot.tasks if not task.called]
    return list(zip(tasks, saved.routes, strict=True)) if len(tasks) == len(saved.routes) else []


def _shown(names: list[str]) -> str:
    return listed("END" if name == END else name for name in names)


class BesideAnEdge(Check):
    """Neither a goto nor a router cancels a node's other edges."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        for task, route in _routes(snapshot):
            if not task.goto and not route.fixed:
                continue
            graph = run.graph_at(snapshot)
            node = graph.find_node(task.node) if graph else None
            if graph is None or node is None or task.misrouted:
                continue
            plain = [name for name in destinations(route.fixed) if name not in task.goto]
            if task.goto and (others := plain or [n for n in destinations(route.routed) if n not in task.goto]):
                yield _goto_beside(snapshot, task, others, is_plain=bool(plain))
            elif node.router and plain and destinations(route.routed) != plain:
                yield _router_beside(snapshot, graph, node, route, plain)


def _goto_beside(snapshot: Snapshot, task: Task, others: list[str], is_plain: bool) -> Finding:
    message = (
        f"{place(snapshot, task.node)} returned Command(goto={_shown(task.goto)}), and its "
        f"{'plain edge' if is_plain else 'router'} also starts {listed(others)}. A goto adds a destination and "
        "cancels none."
    )
    if not is_plain:
        fix = cure(
            "Let one of them choose. To keep the router, write the choice to the state and have the router read it.",
            "return Command(update=update)",
        )
    elif task.tools:
        fix = cure(
            f'Remove add_edge("{task.node}", "{others[0]}"), and let the ordinary tools say where to go too.',
            "result = ToolMessage(text, tool_call_id=tool_call_id)\n"
            f'return Command(goto="{others[0]}", update={{"messages": [result]}})',
        )
    else:
        fix = cure(
            f'Remove add_edge("{task.node}", "{others[0]}"), and choose in the node every time.',
            f'return Command(goto=destination or "{others[0]}", update=update)',
        )
    subject = task.tools[0].name if task.tools else ""
    return Finding("goto-beside-edge", "warning", snapshot.index, None, task.node, message, fix, subject=subject)


def _router_beside(snapshot: Snapshot, graph: GraphInfo, node: NodeInfo, route: Route, plain: list[str]) -> Finding:
    chosen = destinations(route.routed) or (["a Send"] if route.routed else [END])
    message = (
        f"The router after {place(snapshot, node.name)} chose {_shown(chosen)}, and a plain edge starts "
        f"{listed(plain)} as well. A router cancels no other edge."
    )
    is_a_choice = any(edge.source == node.name and edge.always for edge in graph.edges)
    fix = cure(
        f'If only one should run, remove add_edge("{node.name}", "{plain[0]}") and keep just this.',
        f'builder.add_conditional_edges("{node.name}", router)',
    )
    finding = Finding(
        "router-beside-edge", "warning" if is_a_choice else "note", snapshot.index, None, node.name, message, fix
    )
    return at_line(finding, node.router_code)


class UnknownDestination(Check):
    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        error = task.error
        is_unmapped = error is not None and is_unmapped_choice(error.type, error.traceback)
        if not task.misrouted and not is_unmapped:
            return
        snapshot = run.snapshots[at]
        graph, parent = run.graph_at(snapshot), graph_around(run, snapshot)
        node = graph.find_node(task.node) if graph else None
        if graph is None or (node and node.is_graph and is_unmapped and not node.router):
            return
        for name in [error.message.strip("'")] if error and is_unmapped else task.misrouted:
            is_goto = name in task.goto
            source = "START" if task.node == START else place(snapshot, task.node)
            message = f"{source if is_goto else f'The router after {source}'} chose {name!r}, "
            message += "which its path map lacks." if is_unmapped else "which is no node here, so nothing runs."
            names = [item.name for item in graph.nodes]
            if parent and parent.find_node(name) and not is_unmapped:
                code = f'return Command(graph=Command.PARENT, goto="{name}")'
                fix = cure("That node is in the parent graph.", code)
            elif is_unmapped and (name in names or name == END):
                listing = ", ".join(_literal(target) for target in [*_choices(graph, task.node), name])
                code = f"builder.add_conditional_edges({_literal(task.node)}, router, [{listing}])"
                fix = cure("List every choice.", code)
            else:
                close = END if name.upper() == "END" else nearest(name, names) or next(iter(names), END)
                code = f"return Command(goto={_literal(close)})" if is_goto else f"return {_literal(close)}"
                fix = cure(f"Choose END or one of {listed(names)}.", code)
            finding = Finding("unknown-destination", "error", at, None, task.node, message, fix, subject=name)
            # A router that means the end and spells it otherwise gets what it meant.
            if name.upper() == "END" and not is_unmapped:
                finding.severity = "note"
            yield finding if is_goto or node is None else at_line(finding, node.router_code)


def _choices(graph: GraphInfo, node: str) -> list[str]:
    return [edge.target for edge in graph.edges if edge.source == node and edge.conditional]


def _literal(name: str) -> str:
    return "END" if name == END else f'"{name}"'


class DeadEnd(Check):
    """A router chose nothing, as with an empty list of Sends, or was never asked again after it raised."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        if snapshot.next:
            return
        graph = run.graph_at(snapshot)
        for task, route in _routes(snapshot):
            node = graph.find_node(task.node) if graph else None
            if graph is None or node is None or not node.router or route.fixed or route.routed or task.goto:
                continue
            choices = _choices(graph, task.node)
            if task.reused and task.attempts and task.attempts[-1].error:
                yield at_line(_router_skipped(snapshot, task), node.router_code)
            elif choices and END not in choices and not task.misrouted:
                later = [edge.target for edge in graph.edges if edge.source in choices and edge.target != END]
                message = (
                    f"The router after {place(snapshot, task.node)} chose nothing, so the run ended without "
                    f"{listed([*choices, *later])}."
                )
                following = _literal(later[0] if later else END)
                fix = cure(
                    f"With no work to send, go straight on. Add {following} to the router's path map too.",
                    f"return sends or {following}",
                )
                finding = Finding("dead-end", "note", snapshot.index, None, task.node, message, fix)
                yield at_line(finding, node.router_code)


def _router_skipped(snapshot: Snapshot, task: Task) -> Finding:
    message = (
        f"The router after {place(snapshot, task.node)} raised, and going on did not ask it again: LangGraph had "
        "saved the node's writes and took the task for done. So the run ended here."
    )
    fix = cure(
        "Drop the conditional edge and choose inside the node, which starts again if it fails.",
        "return Command(update=update, goto=router(state))",
    )
    return Finding("dead-end", "warning", snapshot.index, None, task.node, message, fix)


# A node behind several branches that runs twice, or never.


def reached_from(graph: GraphInfo, starts: list[str], only_plain: bool = False) -> set[str]:
    """By one edge or more."""
    reached, todo = set[str](), list(starts)
    while todo:
        source = todo.pop()
        for edge in graph.edges:
            if edge.source == source and edge.target not in reached and (edge.is_plain or not only_plain):
                reached.add(edge.target)
                todo.append(edge.target)
    return reached


def waiting_for(graph: GraphInfo, node: str, slower: str) -> str:
    """The fix that makes a node wait for a slower branch."""
    sources = [edge.source for edge in graph.edges if edge.target == node and edge.is_plain]
    if len(sources) > 1 and set(sources) <= reached_from(graph, [START], only_plain=True):
        names = ", ".join(f'"{source}"' for source in sources)
        code = f'builder.add_edge([{names}], "{node}")'
        return cure(f"In place of the separate edges to {node}, add one that waits for them all.", code)
    code = f'builder.add_node("{node}", {node if node.isidentifier() else "node"}, defer=True)'
    return cure(f"Make {node} wait until {slower} and every other branch is done.", code)


@dataclass
class JoinRanTwice(Check):
    early: dict[int, dict[str, tuple[int, str]]] = field(default_factory=dict)
    """By lane, each node that ran beside one which leads to it: the snapshot, and that other node."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        if snapshot.source != "step":
            self.early.pop(lane.first, None)
            return
        if (len(snapshot.nodes) < 2 and lane.first not in self.early) or (graph := run.graph_at(snapshot)) is None:
            return
        names = list(dict.fromkeys(snapshot.nodes))
        for name in names:
            if name in self.early.get(lane.first, ()):
                at, slower = self.early[lane.first].pop(name)
                message = (
                    f"{place(snapshot, name)} ran before the branch through {slower} was done, and again at snapshot "
                    f"{snapshot.index}. Each edge starts a node by itself; only a list of sources makes it wait."
                )
                yield Finding("join-ran-twice", "warning", at, None, name, message, waiting_for(graph, name, slower))
            if len(names) > 1 and (slower_now := _slower(graph, name, names)):
                self.early.setdefault(lane.first, {})[name] = snapshot.index, slower_now

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        self.early.pop(lane.first, None)
        return ()


def _slower(graph: GraphInfo, node: str, beside: list[str]) -> str | None:
    """In a loop a node may well run again, so there only plain edges count: they always fire."""
    if sum(edge.target == node for edge in graph.edges) < 2:
        return None
    is_in_a_loop = node in reached_from(graph, [node])
    if is_in_a_loop and sum(edge.target == node and edge.is_plain and edge.source != START for edge in graph.edges) < 2:
        return None
    others = (other for other in beside if other != node)
    return next((other for other in others if node in reached_from(graph, [other], only_plain=is_in_a_loop)), None)


class JoinNeverRan(Check):
    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        saved = snapshot.checkpoint
        if snapshot.next or snapshot.source != "step" or saved is None or snapshot.handoff:
            return
        for key, ref in saved.control.channels.items():
            if not key.startswith(JOIN):
                continue
            sources, _, node = key.removeprefix(JOIN).rpartition(":")
            seen = run.view(ref)
            seen = seen[0] if seen and isinstance(seen[0], list) else seen  # a deferred node's has a flag too
            if seen and (missing := [source for source in sources.split("+") if source not in seen]):
                message = (
                    f"The run ended while {place(snapshot, node)} was waiting: its edge needs {listed(missing)} too, "
                    f"and only {listed(seen)} ran."
                )
                edges = "".join(f'\nbuilder.add_edge("{source}", "{node}")' for source in sources.split("+"))
                fix = cure(
                    "For branches that do not always run, use separate edges and a deferred node.",
                    f'builder.add_node("{node}", {node if node.isidentifier() else "node"}, defer=True){edges}',
                )
                yield Finding("join-never-ran", "warning", snapshot.index, None, node, message, fix)
