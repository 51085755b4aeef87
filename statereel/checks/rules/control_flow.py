"""Checks for routing mistakes: extra or unknown destinations, dead ends, and joins that run twice or never."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks.check import Check, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import destinations, join_names, node_path, parent_graph
from statereel.compat.names import END, JOIN, START, is_unmapped_choice
from statereel.errors import nearest
from statereel.model.graph import GraphInfo, NodeInfo
from statereel.model.records import Finding, Route, Snapshot, Task
from statereel.model.run import Run


def _routes(snapshot: Snapshot) -> list[tuple[Task, Route]]:
    """Returns each node of a step with where it sent control, or nothing if that is not known."""
    saved = snapshot.checkpoint
    if snapshot.source != "step" or saved is None or saved.foreign or snapshot.handoff:
        return []
    tasks = [task for task in snapshot.tasks if not task.called]
    return list(zip(tasks, saved.routes, strict=True)) if len(tasks) == len(saved.routes) else []


def _shown(names: list[str]) -> str:
    return join_names("END" if name == END else name for name in names)


class BesideAnEdge(Check):
    """Finds a goto or a router on a node whose other edges also fire. Neither cancels those edges."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        for task, route in _routes(snapshot):
            if not task.goto and not route.fixed:
                continue
            graph = run.graph_at(snapshot)
            node = graph.find_node(task.node) if graph else None
            if graph is None or node is None or task.misrouted:
                continue
            plain = [name for name in destinations(route.fixed) if name not in task.goto]
            # An agent's own way to END is through its after_agent hooks.
            routed = [n for n in destinations(route.routed) if not (task.goto == [END] and n.endswith(".after_agent"))]
            if task.goto and (others := plain or [name for name in routed if name not in task.goto]):
                yield _goto_beside(snapshot, task, others, is_plain=bool(plain))
            elif node.router and plain and destinations(route.routed) != plain:
                yield _router_beside(snapshot, graph, node, route, plain)


def _goto_beside(snapshot: Snapshot, task: Task, others: list[str], is_plain: bool) -> Finding:
    message = (
        f"{node_path(snapshot, task.node)} returned Command(goto={_shown(task.goto)}), and its "
        f"{'plain edge' if is_plain else 'router'} also starts {join_names(others)}. A goto adds a destination; "
        "it does not cancel the node's edges."
    )
    if not is_plain:
        fix = make_fix(
            "Use either the goto or the router. To keep the router, write the choice to the state and have the "
            "router read it.",
            "return Command(update=update)",
        )
    elif task.tools:
        fix = make_fix(
            f'Remove add_edge("{task.node}", "{others[0]}"), and have the other tools return a goto as well.',
            "result = ToolMessage(text, tool_call_id=tool_call_id)\n"
            f'return Command(goto="{others[0]}", update={{"messages": [result]}})',
        )
    else:
        fix = make_fix(
            f'Remove add_edge("{task.node}", "{others[0]}"), and always return a goto from the node.',
            f'return Command(goto=destination or "{others[0]}", update=update)',
        )
    subject = task.tools[0].name if task.tools else ""
    return Finding("goto-beside-edge", "warning", snapshot.index, None, task.node, message, fix, subject=subject)


def _router_beside(snapshot: Snapshot, graph: GraphInfo, node: NodeInfo, route: Route, plain: list[str]) -> Finding:
    chosen = destinations(route.routed) or (["a Send"] if route.routed else [END])
    message = (
        f"The router after {node_path(snapshot, node.name)} chose {_shown(chosen)}, and a plain edge starts "
        f"{join_names(plain)} as well. A router does not cancel other edges."
    )
    is_a_choice = any(edge.source == node.name and edge.always for edge in graph.edges)
    fix = make_fix(
        f'If only one should run, remove add_edge("{node.name}", "{plain[0]}") and keep just this.',
        f'builder.add_conditional_edges("{node.name}", router)',
    )
    finding = Finding(
        "router-beside-edge", "warning" if is_a_choice else "note", snapshot.index, None, node.name, message, fix
    )
    return at_line(finding, node.router_code)


class UnknownDestination(Check):
    """Finds a goto or a router that chose something other than a node, or that is missing from the path map."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        error = task.error
        is_unmapped = error is not None and is_unmapped_choice(error.type, error.traceback)
        if not task.misrouted and not is_unmapped:
            return
        snapshot = run.snapshots[at]
        graph, parent = run.graph_at(snapshot), parent_graph(run, snapshot)
        node = graph.find_node(task.node) if graph else None
        if graph is None or (node and node.is_graph and is_unmapped and not node.router):
            return
        for name in [error.message.strip("'")] if error and is_unmapped else task.misrouted:
            is_goto = name in task.goto
            source = "START" if task.node == START else node_path(snapshot, task.node)
            message = f"{source if is_goto else f'The router after {source}'} chose {name!r}, "
            message += (
                "which is not in its path map."
                if is_unmapped
                else "which is not a node of this graph, so nothing runs."
            )
            names = [item.name for item in graph.nodes]
            if parent and parent.find_node(name) and not is_unmapped:
                code = f'return Command(graph=Command.PARENT, goto="{name}")'
                fix = make_fix("That node is in the parent graph.", code)
            elif is_unmapped and (name in names or name == END):
                listing = ", ".join(_literal(target) for target in [*_choices(graph, task.node), name])
                code = f"builder.add_conditional_edges({_literal(task.node)}, router, [{listing}])"
                fix = make_fix("List every destination that the router can return.", code)
            else:
                close = END if name.upper() == "END" else nearest(name, names) or next(iter(names), END)
                code = f"return Command(goto={_literal(close)})" if is_goto else f"return {_literal(close)}"
                fix = make_fix(f"Choose END or one of {join_names(names)}.", code)
            finding = Finding("unknown-destination", "error", at, None, task.node, message, fix, subject=name)
            # A misspelled END runs nothing, so the graph ends as its author intended.
            if name.upper() == "END" and not is_unmapped:
                finding.severity = "note"
            yield finding if is_goto or node is None else at_line(finding, node.router_code)


def _choices(graph: GraphInfo, node: str) -> list[str]:
    return [edge.target for edge in graph.edges if edge.source == node and edge.conditional]


def _literal(name: str) -> str:
    return "END" if name == END else f'"{name}"'


class DeadEnd(Check):
    """Finds a run that ended because a router chose nothing (no Sends, say), or was not run again after it raised."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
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
                    f"The router after {node_path(snapshot, task.node)} chose nothing, so the run ended without "
                    f"{join_names([*choices, *later])}."
                )
                following = _literal(later[0] if later else END)
                fix = make_fix(
                    f"When there is nothing to send, skip the workers. Add {following} to the router's path map too.",
                    f"return sends or {following}",
                )
                finding = Finding("dead-end", "note", snapshot.index, None, task.node, message, fix)
                yield at_line(finding, node.router_code)


def _router_skipped(snapshot: Snapshot, task: Task) -> Finding:
    message = (
        f"The router after {node_path(snapshot, task.node)} raised, and continuing did not run it again: "
        "LangGraph had saved the node's writes and treated the task as done. So the run ended here."
    )
    fix = make_fix(
        "Remove the conditional edge and route inside the node, which does run again after a failure.",
        "return Command(update=update, goto=router(state))",
    )
    return Finding("dead-end", "warning", snapshot.index, None, task.node, message, fix)


def reached_from(graph: GraphInfo, starts: list[str], only_plain: bool = False) -> set[str]:
    """Returns the nodes that can be reached from `starts` along one or more edges."""
    reached, todo = set[str](), list(starts)
    while todo:
        source = todo.pop()
        for edge in graph.edges:
            if edge.source == source and edge.target not in reached and (edge.is_plain or not only_plain):
                reached.add(edge.target)
                todo.append(edge.target)
    return reached


def fix_to_wait_for(graph: GraphInfo, node: str, slower: str) -> str:
    """Returns the fix that makes a node wait for a slower branch."""
    sources = [edge.source for edge in graph.edges if edge.target == node and edge.is_plain]
    if len(sources) > 1 and set(sources) <= reached_from(graph, [START], only_plain=True):
        names = ", ".join(f'"{source}"' for source in sources)
        code = f'builder.add_edge([{names}], "{node}")'
        return make_fix(f"In place of the separate edges to {node}, add one that waits for them all.", code)
    code = f'builder.add_node("{node}", {node if node.isidentifier() else "node"}, defer=True)'
    return make_fix(f"Make {node} wait until {slower} and every other branch is done.", code)


@dataclass
class JoinRanTwice(Check):
    """Finds a node that several branches lead to, and that ran again when the slower branch reached it."""

    early: dict[int, dict[str, tuple[int, str]]] = field(default_factory=dict)
    """By namespace, each node that ran in parallel with one that leads to it: the snapshot, and that other node."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        if snapshot.source != "step":
            self.early.pop(namespace.first, None)
            return
        if (len(snapshot.nodes) < 2 and namespace.first not in self.early) or (graph := run.graph_at(snapshot)) is None:
            return
        names = list(dict.fromkeys(snapshot.nodes))
        for name in names:
            if name in self.early.get(namespace.first, ()):
                at, slower = self.early[namespace.first].pop(name)
                message = (
                    f"{node_path(snapshot, name)} ran before the branch through {slower} was done, and again at "
                    f"snapshot {snapshot.index}. Each edge starts a node by itself; only a list of sources makes it "
                    "wait."
                )
                yield Finding(
                    "join-ran-twice", "warning", at, None, name, message, fix_to_wait_for(graph, name, slower)
                )
            if len(names) > 1 and (slower_now := _slower(graph, name, names)):
                self.early.setdefault(namespace.first, {})[name] = snapshot.index, slower_now

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.early.pop(namespace.first, None)
        return ()


def _slower(graph: GraphInfo, node: str, beside: list[str]) -> str | None:
    """Returns a node in `beside` that leads to `node`.

    A loop may rightly run it again, so there only plain edges count.
    """
    if sum(edge.target == node for edge in graph.edges) < 2:
        return None
    is_in_a_loop = node in reached_from(graph, [node])
    if is_in_a_loop and sum(edge.target == node and edge.is_plain and edge.source != START for edge in graph.edges) < 2:
        return None
    others = (other for other in beside if other != node)
    return next((other for other in others if node in reached_from(graph, [other], only_plain=is_in_a_loop)), None)


class JoinNeverRan(Check):
    """Finds a run that ended while a node was still waiting for some of its sources."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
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
                    f"The run ended while {node_path(snapshot, node)} was waiting: its edge needs "
                    f"{join_names(missing)} too, and only {join_names(seen)} ran."
                )
                edges = "".join(f'\nbuilder.add_edge("{source}", "{node}")' for source in sources.split("+"))
                fix = make_fix(
                    "For branches that do not always run, use separate edges and a deferred node.",
                    f'builder.add_node("{node}", {node if node.isidentifier() else "node"}, defer=True){edges}',
                )
                yield Finding("join-never-ran", "warning", snapshot.index, None, node, message, fix)
