"""Checks for state that does not match its schema: undeclared keys, private fields, types, defaults and ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import eq

from statereel.checks import fixes
from statereel.checks.check import Check, FieldWrite, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    change_to,
    describe_value,
    entries_of,
    fits,
    is_empty,
    last_writer,
    node_info,
    node_path,
    parent_graph,
    shape_of,
    who,
    writer_of,
)
from statereel.compat.names import is_middleware_node
from statereel.errors import nearest
from statereel.model.changes import is_overwrite, skipped
from statereel.model.graph import CodeLine, FieldInfo, GraphInfo
from statereel.model.json_text import brief
from statereel.model.records import WHOLE_STATE, Finding, Severity, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref, excerpt

_VALIDATING = """try:
    type(state).model_validate({**dict(state), **update})
except ValidationError:
    return {}  # or correct the update, or raise here, where the cause is
return update"""


class DroppedKey(Check):
    """Finds a key that a node returned and LangGraph dropped, because the schema does not declare it."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        if task.handoff and task.handoff.arrived:
            yield from _dropped_by_parent(run, run.snapshots[at], task, task.handoff.update)
        if not task.dropped:
            return
        snapshot = run.snapshots[at]
        info, graph = node_info(run, snapshot, task.node), run.graph_at(snapshot)
        # Keys that were never meant for this state: a subgraph's own, a Send's, or a note to the router.
        given = run.table.entries(task.input) if task.input and run.table.kind(task.input) == "dict" else {}
        meant_elsewhere = {key for key, ref in task.dropped.items() if given.get(key) == ref}
        if info and info.subgraph:
            meant_elsewhere |= {item.name for item in info.subgraph.fields}
            meant_elsewhere |= {key for node in info.subgraph.nodes if node.writes for key in node.writes.to_parent}
        meant_elsewhere |= _fields_of_called_graph(run, at, task)
        meant_elsewhere |= set(info.router.fields) if info and info.router else set()
        for key in (key for key in task.dropped if key not in meant_elsewhere):
            schema = (graph and graph.schema) or "the state schema"
            message = (
                f"{node_path(snapshot, task.node)} returned {key!r}, which {schema} lacks, so LangGraph dropped it."
            )
            hint, fix = _where_it_belongs(run, snapshot, graph, key, task.dropped[key])
            subject = next((tool.name for tool in task.tools if key in tool.wrote), "")
            yield Finding("dropped-key", "warning", at, key, task.node, message + hint, fix, subject=subject)


def _fields_of_called_graph(run: Run, at: int, task: Task) -> set[str]:
    """Returns the fields of a graph that the node built or chose at run time.

    That graph's last snapshot comes just before the node's own.
    """
    inner = run.outline[at - 1] if at else None
    if inner is None or inner.path != (*run.outline[at].path, task.node):
        return set()
    return set(run.snapshots[at - 1].state)


def _dropped_by_parent(run: Run, snapshot: Snapshot, task: Task, update: list[tuple[str, Ref]]) -> Iterator[Finding]:
    parent = parent_graph(run, snapshot)
    for key, ref in update:
        # Many handoffs pass their whole state, so an unchanged value does not count.
        if parent and not parent.find_field(key) and key not in parent.managed and snapshot.state.get(key) != ref:
            if key in (run.graph_at(snapshot) or parent).managed:
                continue
            message = (
                f"{node_path(snapshot, task.node)} sent {key!r} to the parent, but {parent.schema or 'its schema'} "
                "lacks that key, so LangGraph dropped it."
            )
            fix = _declaring(run, parent, key, ref)
            yield Finding("dropped-key", "warning", snapshot.index, key, task.node, message, fix)


def _where_it_belongs(run: Run, snapshot: Snapshot, graph: GraphInfo | None, key: str, ref: Ref) -> tuple[str, str]:
    """Returns a hint to add to the message, and the fix."""
    parent = parent_graph(run, snapshot)
    if parent and (outer := parent.find_field(key)):
        kind = fixes.type_of(shape_of(run.table, ref), outer)
        code = fixes.declaration(graph, key, kind, shape_of(run.table, ref))
        advice = f"Declare it in {(graph and graph.schema) or 'the subgraph'} too."
        return " Only the parent graph declares it.", make_fix(advice, code)
    if close := _misspelt(run, graph, snapshot, key, ref):
        return f" Did you mean {close!r}?", make_fix("Use the declared name.", fixes.returning(close, "value"))
    return "", _declaring(run, graph, key, ref)


def _misspelt(run: Run, graph: GraphInfo | None, snapshot: Snapshot, key: str, ref: Ref) -> str | None:
    """Returns the field that the key is probably a misspelling of.

    A similar name is not enough if that field holds another kind of value, or if a node reads this key.
    """
    if graph is None:
        return nearest(key, snapshot.state)
    if any(key in node.reads.fields for node in graph.nodes):
        return None
    shape = shape_of(run.table, ref)
    shape = "list" if shape == "message" else shape
    return nearest(key, [item.name for item in graph.fields if not item.shapes or shape in ("", *item.shapes)])


def _declaring(run: Run, graph: GraphInfo | None, key: str, ref: Ref) -> str:
    shape = shape_of(run.table, ref)
    advice = f"Declare it in {(graph and graph.schema) or 'the state schema'}."
    if graph and graph.nodes and all(node.is_library or node.tools for node in graph.nodes):
        advice = "Declare it in a subclass of AgentState, and give that to the agent as state_schema."
    return make_fix(advice, fixes.declaration(graph, key, fixes.type_of(shape), shape))


class DroppedInput(Check):
    """Finds a key of the input that LangGraph dropped, because the input schema does not declare it."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        invocation = run.invocations[snapshot.invocation]
        graph = run.graph_at(snapshot) if snapshot.source == "input" and namespace.is_root else None
        if graph is None or not graph.schema or invocation.input is None:
            return
        taken = {change.field for change in snapshot.changes if change.writes}
        for key in entries_of(run.table, invocation.input) or ():
            if key in taken or key in graph.managed or key.startswith("__"):
                continue
            info = graph.find_field(key)
            if info and info.in_input:
                continue
            schema = "the input schema" if info else graph.schema
            message = f"The input has {key!r}, which {schema} lacks, so LangGraph dropped it."
            close = None if info else nearest(key, [item.name for item in graph.fields if item.name not in taken])
            if close:
                message += f" Did you mean {close!r}?"
                fix = make_fix("Use the declared name.", f'given["{close}"] = given.pop("{key}")')
            else:
                fix = make_fix(f"Declare it in {schema}.", fixes.declaration(graph, key, fixes.type_of("", info), ""))
            finding = Finding("dropped-key", "warning", snapshot.index, key, None, message, fix)
            yield at_line(finding, _among_the_inputs(graph, close))


def _among_the_inputs(graph: GraphInfo, close: str | None) -> CodeLine | None:
    """Returns the line of the field that was probably meant, or else of the last field in the input schema."""
    declared = [item for item in graph.fields if item.code and (item.name == close if close else item.in_input)]
    return declared[-1].code if declared else None


@dataclass
class PrivateFieldStreamed(Check):
    """Finds a field that the output schema leaves out, but that streaming still sends to clients."""

    reported: set[str] = field(default_factory=set)

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        graph = run.graph_at(snapshot) if namespace.is_root and snapshot.source == "step" else None
        if graph is None or graph.bare_input:
            return
        for change in snapshot.changes:
            name, info = change.field, graph.find_field(change.field)
            if info and not info.in_output and change.writes and name not in self.reported:
                self.reported.add(name)
                node = graph.find_node(last_writer(change) or "")
                if node and (node.is_library or is_middleware_node(node.name)) and info.code is None:
                    continue
                public = [item.name for item in graph.fields if item.in_output]
                message = f"{name} is not in the output schema, yet the values and updates streams send it to clients."
                fields = "".join(
                    f"\n    {key}: {fixes.type_of('', graph.find_field(key))}" for key in _public_fields(graph)
                )
                fix = make_fix(
                    f"Stream with output_keys={public!r}. Or, for every caller, serve it as a subgraph, whose fields "
                    "stream only with subgraphs=True.",
                    f"class Public(TypedDict):{fields}\n\n"
                    'graph = StateGraph(Public).add_node("agent", graph).set_entry_point("agent").compile()',
                )
                yield Finding("private-field-streamed", "note", snapshot.index, name, last_writer(change), message, fix)


def _public_fields(graph: GraphInfo) -> list[str]:
    """Returns the fields that callers send or receive.

    If the input schema is the whole state, only the prompt counts as sent.
    """
    has_own_input = not all(item.in_input for item in graph.fields)
    given = {graph.prompt_field} if not has_own_input else {item.name for item in graph.fields if item.in_input}
    return [item.name for item in graph.fields if item.in_output or item.name in given]


def _fix_by_converting(run: Run, info: FieldInfo | None, ref: Ref | None) -> str | None:
    """Returns a fix that converts the value to the declared type, if its shape is what is wrong."""
    shape = shape_of(run.table, ref)
    if info is None or fits(shape, info.shapes):
        return None
    value = fixes.converted(shape, next(item for item in info.shapes if item != "null"), info.type)
    return value and make_fix(f"Return what the schema declares: {info.type}.", fixes.returning(info.name, value))


def _invalid(run: Run, at: int, name: str, ref: Ref | None, node: str | None, message: str) -> Finding:
    graph = run.graph_at(run.snapshots[at])
    fix = _fix_by_converting(run, graph.find_field(name) if graph else None, ref) or make_fix(
        "Pydantic checks a node's input, never its output. Check before you return.", _VALIDATING
    )
    return Finding("invalid-state", "error", at, name, node, message, fix)


@dataclass
class InvalidState(Check):
    """Finds a value that the Pydantic state schema rejects.

    A validator runs only when the next node starts, which makes an unfinished step, so the findings wait for
    `conclude`.
    """

    suspects: list[int] = field(default_factory=list)
    """The indexes of the snapshots at which a field's type began to reject its value."""
    rejected: dict[int, list[str]] = field(default_factory=dict)
    """By namespace, the fields that are invalid in its latest snapshot."""
    edited: dict[str, int] = field(default_factory=dict)
    """For each field, the index of the last edit that changed it."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        earlier = self.rejected.pop(namespace.first, ())
        if snapshot.invalid:
            self.rejected[namespace.first] = list(snapshot.invalid)
            if snapshot.invalid.keys() - earlier:
                self.suspects.append(snapshot.index)
        if snapshot.source == "edit":
            self.edited |= {
                change.field: snapshot.index for change in snapshot.changes if change.before != change.after
            }
        return ()

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.rejected.pop(namespace.first, None)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        rejected_next = {step.at for unfinished in run.unfinished_steps for step in unfinished.steps if step.invalid}
        for at in sorted({*self.suspects, *rejected_next}):
            yield from (item for item in _newly_invalid(run, run.snapshots[at]) if not self._was_repaired(run, item))
        for at, tasks in run.pending().items():
            for task in tasks:
                yield from _rejected_by_router(run, at, task)

    def _was_repaired(self, run: Run, finding: Finding) -> bool:
        edit = self.edited.get(finding.field or "", -1)
        return edit > finding.at and run.invalid_at(run.snapshots[edit]).keys().isdisjoint({finding.field, WHOLE_STATE})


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
            finding = _invalid(run, snapshot.index, change.field, change.after, node, message)
            if snapshot.source == "input" and not snapshot.task and run.failure_after(snapshot.index):
                finding.severity = "note"  # rejecting a bad input is the schema's job
            yield finding


def _rejected_by_router(run: Run, at: int, task: Task) -> Iterator[Finding]:
    """Finds a write that was rejected when the router read the state, which fails the step without a snapshot."""
    if task.error is None or task.error.type != "ValidationError":
        return
    reason = task.error.message
    for name, ref in task.writes:
        if f" {name}: " in reason or f" {name}." in reason:
            message = f"{task.node} set {name} to {brief(run.view(ref), 60)}, which the schema forbids: {reason}."
            yield _invalid(run, at, name, ref, task.node, message)


class WrongType(Check):
    """Finds a value of another type than its field declares.

    Nothing validates a TypedDict or a dataclass. A Pydantic state is left to InvalidState.
    """

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, info, table = written.change, written.field, written.run.table
        if (
            not info.shapes
            or not change.after
            or change.after == change.before
            or info.name in written.snapshot.invalid
        ):
            return
        if written.graph.style == "pydantic" or (written.node and written.node.is_library and info.code is None):
            return
        shape = shape_of(table, change.after)
        if fits(shape, info.shapes):
            if shape == "list" and info.item_shapes and not info.merges_by_id:
                yield from _wrong_items(written)
        elif _is_from_subgraph(written):
            return
        elif not (change.reducer and shape_of(table, change.before) == shape) and not is_overwrite(table, change.after):
            message = (
                f"{info.name} is declared as {info.type}, but {written.whom} made it "
                f"{describe_value(table, change.after)}: {excerpt(table, change.after, 50)}. LangGraph does not "
                "check or convert it."
            )
            fix = _fix_by_converting(written.run, info, change.after) or _fix_by_redeclaring(written.graph, info, shape)
            yield written.finding("wrong-type", _severity(shape, info.shapes), message, fix)

    def is_repaired(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        change, graph = change_to(edit, finding.field), run.graph_at(edit)
        info = graph.find_field(finding.field or "") if graph else None
        if change is None or info is None or fits(shape_of(run.table, change.before), info.shapes):
            return False
        return fits(shape_of(run.table, change.after), info.shapes)


def _is_from_subgraph(written: FieldWrite) -> bool:
    """Returns whether a subgraph that declares the same type returned it. The node inside then gets the finding."""
    node = written.node
    inner = node.subgraph.find_field(written.field.name) if node and node.is_graph and node.subgraph else None
    return inner is not None and inner.shapes == written.field.shapes


def _fix_by_redeclaring(graph: GraphInfo, info: FieldInfo, shape: str) -> str:
    return make_fix(
        "Declare the type that the field really holds.", fixes.redeclared(graph, info, fixes.type_of(shape), shape)
    )


def _severity(shape: str, allowed: list[str]) -> Severity:
    """Returns "note" for a dict in place of an object or the reverse, which is often intended."""
    alike = {"dict", "record", "message"}
    return "note" if shape in alike and alike.intersection(allowed) else "warning"


def _wrong_items(written: FieldWrite) -> Iterator[Finding]:
    change, info, table = written.change, written.field, written.run.table
    assert change.after is not None
    if table.kind(change.after) != "list" or (last := table.last(change.after)) is None:
        return
    value = written.write.value
    is_spread = shape_of(table, value) == "text" and bool(change.reducer) and len(table.view(value)) > 1
    if is_spread and shape_of(table, last) == "text" and table.view(last) == table.view(value)[-1]:
        message = f"{written.who} wrote a str to the list {info.name}, and {change.reducer} added it letter by letter."
        yield written.finding(
            "wrong-type", "warning", message, make_fix("Write a list.", fixes.returning(info.name, "[value]"))
        )
        return
    shape = shape_of(table, last)
    if fits(shape, info.item_shapes):
        return
    is_whole_write = table.view(value) == table.view(last)
    is_last_written = table.kind(value) == "list" and table.last(value) == last
    if not is_whole_write and (_is_from_subgraph(written) or not is_last_written):
        return
    is_nested = shape == "list" and table.type(last) != "tuple"
    message = (
        f"{info.name} is declared as {info.type}, but {written.whom} put {describe_value(table, last)} into it: "
        f"{excerpt(table, last, 50)}. LangGraph does not check or convert it."
    )
    kind = info.type.partition("[")[2].removesuffix(" | None").removesuffix("]")
    if is_nested and _is_from_subgraph(written):
        fix = make_fix(
            "The reducer takes one item, and a subgraph returns its whole list. Call it in a node.",
            fixes.returning(info.name, f'subgraph.invoke({{}})["{info.name}"][-1]'),
        )
    elif is_nested:
        fix = make_fix("Write the items, not a list of them in a list.", fixes.returning(info.name, "items"))
    elif item := fixes.converted(shape, info.item_shapes[0], kind):
        fix = make_fix(f"Make each item a {kind}.", fixes.returning(info.name, f"[{item} for value in items]"))
    else:
        fix = _fix_by_redeclaring(written.graph, info, "list")
    yield written.finding("wrong-type", "warning" if is_nested else "note", message, fix)


class DefaultIgnored(Check):
    """Finds a field that started without its declared default, because LangGraph ignores that default."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        graph = run.graph_at(snapshot) if snapshot.index == namespace.first and snapshot.source == "input" else None
        for info in graph.fields if graph else ():
            change = change_to(snapshot, info.name)
            is_given = (change and change.writes) or not is_empty(snapshot.state.get(info.name))
            # Code that reads a missing field falls back on an empty value, or fails and has a finding of its own.
            is_harmless = not info.reducer and info.unused_default in ("0", "0.0", "''", "[]", "{}", "False", "None")
            if graph and info.unused_default and not is_given and not is_harmless:
                yield _default_ignored(run, snapshot, graph, info)


def _default_ignored(run: Run, snapshot: Snapshot, graph: GraphInfo, info: FieldInfo) -> Finding:
    ref, name = snapshot.state.get(info.name), info.name
    start = f"starts from {run.table.text(ref)}" if ref else "starts with no value"
    why = "a TypedDict has no defaults" if graph.style == "keys" else "a field with a reducer starts empty"
    message = f"{name} {start}, not from its default of {info.unused_default}: {why}."
    fix = make_fix("Give the starting value in a thread's first input.", f'given["{name}"] = {info.unused_default}')
    severity: Severity = "warning" if info.reducer else "note"
    return Finding("default-ignored", severity, snapshot.index, name, None, message, fix)


class MissingId(Check):
    """Finds items that are not messages with an id, because the write skipped `add_messages`."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table = written.change, written.run.table
        if not written.field.merges_by_id or not change.after or not (how := skipped(table, change, written.field)):
            return
        items = table.items(change.after) if table.kind(change.after) == "list" else [change.after]
        bare = [item for item in items if table.kind(item) != "message" or table.parsed(item)["id"] is None]
        if bare and (how == "first" or is_overwrite(table, written.write.value)):
            why = "Overwrite skips add_messages" if how == "overwrite" else "a field's first write skips add_messages"
            message = (
                f"{written.who} left {len(bare)} item(s) in {change.field} that are not messages with an id, because "
                f"{why}. Nothing can replace or remove them by id."
            )
            if how == "overwrite":
                clearing = "[RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages]"
                fix = make_fix("Replace the history through the reducer.", fixes.returning(change.field, clearing))
            else:
                declared = fixes.with_reducer(written.graph, change.field, "list", is_chat=True)
                fix = make_fix("Declare a plain list, which starts empty.", declared)
            yield written.finding("missing-id", "warning", message, fix)
