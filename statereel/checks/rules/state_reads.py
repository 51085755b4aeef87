"""Checks for nodes, routers and tools that do not get the value which their author expects them to read.

Which fields each one reads is known from its source.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    before_step,
    change_to,
    is_chat,
    is_empty,
    join_names,
    last_writer,
    node_info,
    node_path,
    parent_graph,
    shape_of,
)
from statereel.checks.rules.control_flow import fix_to_wait_for, reached_from
from statereel.compat.names import is_middleware_node, is_unmapped_choice
from statereel.errors import nearest
from statereel.model.graph import GraphInfo, NodeInfo, Reads
from statereel.model.records import Failure, Finding, Severity, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref, excerpt

_AS_ATTRIBUTE = re.compile(r"'dict' object has no attribute '(\w+)'")
_AS_KEY = re.compile(r"'(\w+)' object (?:is not subscriptable|has no attribute 'get'|does not support item assignment)")
_REQUIRED = re.compile(r"(?:rejects|;) (\w+): Field required|required positional arguments?: '(\w+)'")
_SCALARS = ("text", "integer", "number", "boolean")


def _sent_keys(run: Run, task: Task) -> list[str] | None:
    """Returns the keys of the payload if a Send started the task with a dict or a model, and otherwise None."""
    if task.send is None or task.input is None or run.table.kind(task.input) != "dict":
        return None
    return list(run.table.entries(task.input))


class HiddenField(Check):
    """Finds a node, a router or a tool that reads a field which it is never given."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        snapshot = run.snapshots[at]
        graph = run.graph_at(snapshot)
        node = graph.find_node(task.node) if graph and graph.schema else None
        if graph is None or node is None or task.called:
            return
        sent = _sent_keys(run, task)
        if not node.is_library and not node.is_graph and (sent is not None or task.send is None):
            for name in _unseen(graph, node.reads, node.receives if sent is None else sent):
                yield from _hidden(run, snapshot, graph, task, name, "node" if sent is None else "send")
        if node.router and node.router_receives is not None and not (node.router_code and node.router_code.is_library):
            for name in _unseen(graph, node.router, [*node.router_receives, *task.dropped]):
                for finding in _hidden(run, snapshot, graph, task, name, "router"):
                    yield at_line(finding, node.router_code)
        for tool in task.tools:
            code = node.tool_code.get(tool.name)
            if tool.name in node.tools and code and not code.is_library:
                for name in _unseen(graph, node.tools[tool.name], [item.name for item in graph.fields]):
                    yield from (at_line(item, code) for item in _hidden(run, snapshot, graph, task, name, tool.name))


def _unseen(graph: GraphInfo, reads: Reads, given: list[str]) -> list[str]:
    return [name for name in reads.fields if name not in given and name not in graph.managed + reads.changes]


def _hidden(run: Run, snapshot: Snapshot, graph: GraphInfo, task: Task, name: str, reader: str) -> Iterator[Finding]:
    """`reader` is "node", "send" for a node that a Send started, "router", or a tool's name."""
    who = {"node": "", "send": "", "router": "The router after "}.get(reader, f"The tool {reader} in ")
    message, has_failed = (
        f"{who}{node_path(snapshot, task.node)} reads {name}, but never gets it: ",
        task.error is not None,
    )
    parent, info = parent_graph(run, snapshot), graph.find_field(name)
    severity: Severity = "warning"
    if info and is_empty(snapshot.state.get(name)) and not has_failed:
        return
    if info and reader == "send":
        message += "a node that a Send starts gets only what the Send holds."
        fix = make_fix("Put it into each Send.", f'payload["{name}"] = {fixes.read_field(graph, name)}')
    elif info:
        message += "the schema in its first parameter's annotation lacks the field."
        if reader == "router":
            message += " A router without one gets the schema of its node."
        code = fixes.declaration(graph, name, fixes.type_of("", info), shape_of(run.table, snapshot.state.get(name)))
        fix = make_fix("Declare the field in that schema, or annotate the function with one that has it.", code)
    elif reader == "send":
        return
    else:
        outer = parent.find_field(name) if parent else None
        close = None if outer else nearest(name, [item.name for item in graph.fields])
        message += f"{graph.schema} does not declare it" + (", only the parent's schema does." if outer else ".")
        if close:
            message += f" Did you mean {close!r}?"
            fix = make_fix("Use the declared name.", f"value = {fixes.read_field(graph, close)}")
        else:
            fix = make_fix(
                f"Declare it in {graph.schema}.", fixes.declaration(graph, name, fixes.type_of("", outer), "")
            )
        severity = "warning" if outer or close or has_failed else "note"
    yield Finding("hidden-field", "error" if has_failed else severity, snapshot.index, name, task.node, message, fix)


@dataclass
class ReadTooEarly(Check):
    """Finds a node that read an empty field, which a parallel branch then wrote."""

    missed: dict[int, dict[str, tuple[int, str, list[str]]]] = field(default_factory=dict)
    """By namespace and field: the snapshot, the reader, and the nodes that ran in parallel with it."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        if snapshot.source != "step":
            self.missed.pop(namespace.first, None)
            return
        if (len(snapshot.nodes) < 2 and namespace.first not in self.missed) or (
            graph := run.graph_at(snapshot)
        ) is None:
            return
        self._note_empty_reads(graph, snapshot, namespace)
        missed = self.missed.get(namespace.first, {})
        for change in snapshot.changes:
            if change.field in missed and (node := last_writer(change)) and not is_empty(change.after):
                at, reader, beside = missed.pop(change.field)
                if node in beside or (node in reached_from(graph, beside) - reached_from(graph, [reader])):
                    yield _too_early(snapshot, graph, change.field, at, reader, node)

    def _note_empty_reads(self, graph: GraphInfo, snapshot: Snapshot, namespace: Namespace) -> None:
        names = list(dict.fromkeys(snapshot.nodes))
        for name in names if len(names) > 1 else ():
            node = graph.find_node(name)
            if node is None or node.is_library or node.is_graph or _was_sent(snapshot, name):
                continue
            for read in node.reads.fields:
                writes_it = node.writes is None or read in node.writes.fields
                if is_empty(before_step(snapshot, read)) and not writes_it and read in node.receives:
                    beside = [other for other in names if other != name]
                    self.missed.setdefault(namespace.first, {}).setdefault(read, (snapshot.index, name, beside))

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.missed.pop(namespace.first, None)
        return ()


def _was_sent(snapshot: Snapshot, node: str) -> bool:
    return any(task.node == node and task.send is not None for task in snapshot.tasks)


def _too_early(snapshot: Snapshot, graph: GraphInfo, name: str, at: int, reader: str, slower: str) -> Finding:
    when = "in the same step" if at == snapshot.index else f"only at snapshot {snapshot.index}"
    message = (
        f"{node_path(snapshot, reader)} read {name} while it was still empty. {slower}, on a parallel branch, wrote it "
        f"{when}, and a node sees only the state from before its step."
    )
    # It may be intended: in a loop, to read the last round's value, and with a reducer, to read what there is so far.
    info = graph.find_field(name)
    severity: Severity = "note" if (info and info.reducer) or reader in reached_from(graph, [reader]) else "warning"
    return Finding("read-too-early", severity, at, name, reader, message, fix_to_wait_for(graph, reader, slower))


class StaleRead(Check):
    """Finds a tool that read a field in the same step in which another tool call wrote it."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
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
                        f"{reader.name} read {name} in the step in which {tool.name} wrote it, so it got the old value."
                    )
                    fix = fixes.one_call_at_a_time(run.graph_at(snapshot))
                    change = change_to(snapshot, name)
                    is_shared_out = tool.name == reader.name and change and change.reducer  # each adds its own part
                    severity: Severity = "note" if is_shared_out else "warning"
                    yield Finding(
                        "stale-read", severity, snapshot.index, name, task.node, message, fix, subject=reader.name
                    )


@dataclass
class LeftFromLastTurn(Check):
    """Finds a value from an earlier turn that a later turn reads or returns.

    A thread keeps every field, and only the author knows which were meant for one turn, so this is only a note.
    """

    written: dict[str, str] = field(default_factory=dict)
    """The fields whose value a node wrote, each with that node. Chat histories are left out."""
    left: list[str] = field(default_factory=list)
    """Those of the fields that this turn has not replaced yet."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        graph = run.graph_at(snapshot) if namespace.is_root else None
        if graph is None:
            return
        nodes = [node for name in dict.fromkeys(snapshot.nodes) if (node := graph.find_node(name))] if self.left else []
        for node in nodes:
            # A middleware's fields are how it carries values from turn to turn.
            if not node.is_library and not node.is_graph and not is_middleware_node(node.name):
                yield from self._read_by(run, snapshot, graph, node, node.reads)
        self._note_writes(run, snapshot, graph)
        for node in nodes:
            if node.router and not (node.router_code and node.router_code.is_library):
                yield from self._read_by(run, snapshot, graph, node, node.router)
        if snapshot.source == "step" and not snapshot.next:
            yield from self._returned(run, snapshot, graph)

    def _note_writes(self, run: Run, snapshot: Snapshot, graph: GraphInfo) -> None:
        for change in snapshot.changes:
            name, node = change.field, last_writer(change)
            is_added_to = change.reducer in ("operator.add", "operator.or_") and not is_empty(change.after)
            if name in self.left and not is_added_to:
                self.left.remove(name)
            is_callers = node is None and not (is_added_to and all(is_empty(write.value) for write in change.writes))
            if is_empty(change.after) or is_callers:
                self.written.pop(name, None)
            elif node and not change.messages and not is_chat(run.table, change.after):
                self.written[name] = node
        if snapshot.source == "input":
            self.left = [name for name in self.written if not is_empty(snapshot.state.get(name))]

    def _read_by(
        self, run: Run, snapshot: Snapshot, graph: GraphInfo, node: NodeInfo, reads: Reads
    ) -> Iterator[Finding]:
        is_router = reads is node.router
        for name in [name for name in self.left if name in reads.fields]:
            self.left.remove(name)
            if not is_router and "kept" in node.origins(name) and not _is_read_by_router(graph, name):
                continue  # it builds on the old value on purpose
            reader = f"The router after {node.name}" if is_router else node.name
            finding = self._finding(run, snapshot, graph, name, node.name, f"{reader} read {name}")
            yield at_line(finding, node.router_code) if is_router else finding

    def _returned(self, run: Run, snapshot: Snapshot, graph: GraphInfo) -> Iterator[Finding]:
        for name in self.left:
            info = graph.find_field(name)
            if info and info.in_output and (info.code or name == "structured_response"):
                yield self._finding(run, snapshot, graph, name, None, f"The turn ended and returned {name}")
        self.left = []

    def _finding(
        self, run: Run, snapshot: Snapshot, graph: GraphInfo, name: str, node: str | None, what: str
    ) -> Finding:
        ref, info = snapshot.state.get(name), graph.find_field(name)
        message = (
            f"{what}, which still holds what {self.written.get(name, 'a node')} wrote in an earlier turn. It is now "
            f"{excerpt(run.table, ref, 50)}."
        )
        empty = fixes.empty(shape_of(run.table, ref))
        code = f'given["{name}"] = {f"Overwrite({empty})" if info and info.reducer else empty}'
        fix = make_fix("If it is meant for one turn only, reset it in each turn's input.", code)
        return Finding("left-from-last-turn", "note", snapshot.index, name, node, message, fix)


def _is_read_by_router(graph: GraphInfo, name: str) -> bool:
    return any(node.router and name in node.router.fields for node in graph.nodes)


class MissingField(Check):
    """Explains a node or a router that raised because a field had no value, or was accessed in the wrong way."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        if task.error is None:
            return
        snapshot = run.snapshots[at]
        graph = run.graph_at(snapshot)
        node = graph.find_node(task.node) if graph else None
        if graph is None or node is None or node.is_graph:
            return
        for name in _absent(run, snapshot, graph, node, task, task.error):
            yield _has_no_value(run, snapshot, graph, task, name)
        yield from _wrong_access(run, snapshot, graph, task, task.error)


def _absent(run: Run, snapshot: Snapshot, graph: GraphInfo, node: NodeInfo, task: Task, error: Failure) -> list[str]:
    """Returns the fields in the error that the node should get but that have no value. HiddenField reports others."""
    if error.type == "KeyError" and not is_unmapped_choice(error.type, error.traceback):
        names = [error.message.strip("'")]
    else:
        names = [one or other for one, other in _REQUIRED.findall(error.message)]
    if (sent := _sent_keys(run, task)) is not None:
        return [name for name in names if name not in sent and name in node.reads.fields and not graph.find_field(name)]
    written = {name for name, _ in task.writes}
    given = [*node.receives, *(node.router_receives or ())]
    return [name for name in names if name in given and name not in snapshot.state and name not in written]


def _has_no_value(run: Run, snapshot: Snapshot, graph: GraphInfo, task: Task, name: str) -> Finding:
    message = f"{node_path(snapshot, task.node)} failed because {name} has no value: "
    info = graph.find_field(name)
    if info is None:
        message += "the Send that started it does not hold that key."
        fix = make_fix("Put it into each Send.", f'payload["{name}"] = value')
    else:
        writers = [node.name for node in graph.nodes if node.writes and name in node.writes.fields]
        message += "the input did not give one" if info.in_input else "the input schema leaves it out"
        message += f", and {join_names(writers)} has not written it yet." if writers else ", and no node wrote it."
        empty = fixes.empty(next(iter(info.shapes), ""))
        if graph.style == "keys":
            fix = make_fix("Give it in the input, or read it with a fallback.", f'value = state.get("{name}", {empty})')
        else:
            shape = next(iter(info.shapes), "")
            fix = make_fix("Give it a default.", fixes.redeclared(graph, info, fixes.type_of(shape, info), shape))
    return Finding("missing-field", "error", snapshot.index, name, task.node, message, fix)


def _wrong_access(run: Run, snapshot: Snapshot, graph: GraphInfo, task: Task, error: Failure) -> Iterator[Finding]:
    reader, sent = node_path(snapshot, task.node), _sent_keys(run, task)
    by_attribute, by_key = _AS_ATTRIBUTE.fullmatch(error.message), _AS_KEY.fullmatch(error.message)
    if by_attribute and (
        by_attribute[1] in (sent or ()) or (graph.style == "keys" and graph.find_field(by_attribute[1]))
    ):
        name = by_attribute[1]
        why = "a Send's payload arrives as it was sent" if sent is not None else "a TypedDict is a plain dict"
        message = f"{reader} read {name} as an attribute, but it was given a dict: {why}."
        fix = make_fix("Read it by key.", f'value = state["{name}"]')
        yield Finding("missing-field", "error", snapshot.index, name, task.node, message, fix)
    elif by_key and by_key[1] == graph.schema:
        node = graph.find_node(task.node)
        name = next(iter(node.reads.fields if node else ()), "field")
        message = f"{reader} used the state as a dict, but it was given a {graph.schema} object."
        fix = make_fix("Read fields as attributes.", f"value = state.{name}")
        yield Finding(
            "missing-field", "error", snapshot.index, name if graph.find_field(name) else None, task.node, message, fix
        )


@dataclass
class NotStored(Check):
    """Finds a default, or a validator's result, that the schema makes for each node but the state never holds."""

    defaults: dict[int, dict[str, Ref]] = field(default_factory=dict)
    """By namespace, what the last node was given for each field that has no value."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        for task in snapshot.tasks:
            if task.input is None or task.send is not None or task.called or run.table.kind(task.input) != "dict":
                continue
            graph = run.graph_at(snapshot)
            if graph is None or graph.style == "keys":
                continue
            for name, given in run.table.entries(task.input).items():
                change, stored = change_to(snapshot, name), before_step(snapshot, name)
                if given == stored or not graph.find_field(name) or (change and change.writes):
                    continue
                if stored is None:
                    earlier = self.defaults.setdefault(namespace.first, {}).get(name, given)
                    self.defaults[namespace.first][name] = given
                    if earlier != given:
                        how = "each node gets a new default"
                        is_read = any(name in node.reads.fields for node in graph.nodes)
                        yield _not_stored(
                            run, snapshot, graph, task, name, given, "warning" if is_read else "note", how
                        )
                elif shape_of(run.table, given) in _SCALARS and run.view(given) != run.view(stored):
                    how = f"the schema converts it for each node, and the state keeps {excerpt(run.table, stored, 40)}"
                    yield _not_stored(run, snapshot, graph, task, name, given, "note", how)

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.defaults.pop(namespace.first, None)
        return ()


def _not_stored(
    run: Run, snapshot: Snapshot, graph: GraphInfo, task: Task, name: str, given: Ref, severity: Severity, how: str
) -> Finding:
    message = (
        f"{node_path(snapshot, task.node)} was given {name} = {excerpt(run.table, given, 40)}, which the state does "
        f"not hold: {how}."
    )
    fix = make_fix(
        "Have the first node write what it was given.", f'update["{name}"] = {fixes.read_field(graph, name)}'
    )
    return Finding("not-stored", severity, snapshot.index, name, None, message, fix)
