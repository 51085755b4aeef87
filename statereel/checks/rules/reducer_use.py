"""Checks for writes that do not suit their field's reducer, and for fields that probably need a reducer."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks import fixes
from statereel.checks.check import Check, FieldWrite, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    chat_in,
    describe_value,
    entries_of,
    is_chat,
    is_empty,
    join_names,
    last_writer,
    role_and_text,
    shape_of,
)
from statereel.model.changes import is_overwrite, skipped
from statereel.model.graph import FieldInfo, GraphInfo
from statereel.model.json_text import cut
from statereel.model.records import Failure, Finding, PendingTasks, Severity, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref, excerpt

_CLASH = re.compile(r"At key '(.*?)':")
_STANDARD = ("operator.add", "operator.or_", "add_messages")
_MOST_LISTED = 4
_TaskWrites = list[tuple[Task, Ref]]


def _writes_to(step: PendingTasks, name: str) -> _TaskWrites:
    return [(task, ref) for task in step.tasks for written, ref in task.writes if written == name]


def _misplaced_reducer_hint(info: FieldInfo | None) -> str:
    """Returns a sentence to add to a message if LangGraph ignores the field's reducer, and otherwise ""."""
    if not info or not info.unused_reducer:
        return ""
    return f" Its {info.unused_reducer} is ignored: a reducer counts only as the last item of the outermost Annotated."


class ConflictingWrites(Check):
    """Explains the error that LangGraph raises when a field without a reducer gets several writes in one step."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        for unfinished in run.unfinished_steps:
            if (
                unfinished.error
                and unfinished.error.type == "InvalidUpdateError"
                and (clash := _CLASH.match(unfinished.error.message))
            ):
                for step in unfinished.steps:
                    yield from _conflicts(run, step, named=clash[1])


def _conflicts(run: Run, step: PendingTasks, named: str) -> Iterator[Finding]:
    graph = run.graph_at(run.snapshots[step.at])
    single = {item.name for item in graph.fields if item.channel == "LastValue"} if graph else set()
    made = {name: writes for name in sorted(single | {named}) if len(writes := _writes_to(step, name)) > 1}
    for name, writes in made.items():
        listing = "; ".join(f"{task.label} wrote {excerpt(run.table, ref, 60)}" for task, ref in writes[:_MOST_LISTED])
        listing += f"; and {len(writes) - _MOST_LISTED:,} more" * (len(writes) > _MOST_LISTED)
        message = f"{name} has no reducer and got {len(writes)} writes in one step: {listing}."
        message += _misplaced_reducer_hint(graph.find_field(name) if graph else None)
        fix = _fix_for_conflict(run, step, graph, name, writes)
        yield Finding("conflicting-writes", "error", step.at, name, writes[0][0].node, message, fix)


def _fix_for_conflict(run: Run, step: PendingTasks, graph: GraphInfo | None, name: str, writes: _TaskWrites) -> str:
    old = run.snapshots[step.at].state.get(name)
    idle = [task for task, ref in writes if ref == old]
    node = graph.find_node(idle[0].node) if graph and idle else None
    if node and (node.is_graph or node.returns_state or node.subgraph):
        changed = [key for key, ref in idle[0].writes if ref != run.snapshots[step.at].state.get(key)]
        if node.subgraph and node.subgraph.schema.isidentifier():
            fields = "".join(f"\n    {key}: {fixes.type_of('', node.subgraph.find_field(key))}" for key in changed)
            return make_fix(
                f"{node.name} returns {name} unchanged. Give each subgraph an output schema with only the fields "
                "that it writes.",
                f"class Output(TypedDict):{fields or ' pass'}\n\n"
                f"builder = StateGraph({node.subgraph.schema}, output_schema=Output)",
            )
        entries = ", ".join(f'"{key}": {fixes.read_field(graph, key)}' for key in changed)
        return make_fix(f"{node.name} returns its whole state. Return only what it changed.", f"return {{{entries}}}")
    ref = writes[0][1]
    return make_fix(
        "Give the field a reducer, and write only what is new.",
        fixes.with_reducer(graph, name, shape_of(run.table, ref), is_chat=run.table.is_messages(ref)),
    )


class UpdateRefused(Check):
    """Explains a reducer that raised, or a node that returned something other than an update.

    LangGraph's own error names neither the field nor the node.
    """

    def conclude(self, run: Run) -> Iterator[Finding]:
        for unfinished in run.unfinished_steps:
            error = unfinished.error
            if error is None or not unfinished.steps or unfinished.is_carried or _CLASH.match(error.message):
                continue
            for step in unfinished.steps:
                if error.channel:
                    yield from _refused_by_reducer(run, step, error)
                for task in step.tasks:
                    if task.error and task.error.message.startswith("Expected dict, got"):
                        yield from _no_update(run, step, task, task.error)


def _no_update(run: Run, step: PendingTasks, task: Task, error: Failure) -> Iterator[Finding]:
    graph = run.graph_at(run.snapshots[step.at])
    node = graph.find_node(task.node) if graph else None
    if node and node.subgraph:
        return
    got = cut(error.message.removeprefix("Expected dict, got "))
    message = f"{task.node} returned {got}, but a node must return a dict of fields, a Command or None."
    if got.startswith("[Send(") or (graph and graph.find_node(got)):
        fix = make_fix(
            "Only a router returns a destination. A node routes by returning a Command.", "return Command(goto=value)"
        )
    else:
        names = [item.name for item in graph.fields] if graph else []
        code = fixes.returning(names[0], "value") if len(names) == 1 else "return {field_name: value}"
        fix = make_fix("Name the field that the value is for.", code)
    yield Finding("update-refused", "error", step.at, None, task.node, message, fix)


def _refused_by_reducer(run: Run, step: PendingTasks, error: Failure) -> Iterator[Finding]:
    table, snapshot, name = run.table, run.snapshots[step.at], error.channel
    graph = run.graph_at(snapshot)
    info, writes, old = graph.find_field(name) if graph else None, _writes_to(step, name), snapshot.state.get(name)
    if info is None or not (writes or not step.tasks):
        return
    unlike = [(task, ref) for task, ref in writes if shape_of(table, ref) != shape_of(table, old)]
    named_in_error = [(task, ref) for task, ref in writes if any(id in error.message for id in _ids(run, ref))]
    task, ref = next(iter(named_in_error or unlike or writes), (None, None))
    what = f"{describe_value(table, ref)}, {excerpt(table, ref, 60)}" if ref else "its write"
    message = (
        f"{task.label if task else 'The input'} gave {name} {what}. Its reducer, {info.reducer}, got that and the old "
        f"value, {excerpt(table, old, 40)}, and raised {error.type}: {cut(error.message, 160)}"
    )
    fix = _fix_for_refused_write(run, graph, info, old, ref, error)
    yield Finding("update-refused", "error", step.at, name, task.node if task else None, message, fix)


def _ids(run: Run, ref: Ref) -> list[str]:
    return run.table.message_ids(run.table.items(ref) if run.table.kind(ref) == "list" else [ref])


def _fix_for_refused_write(
    run: Run, graph: GraphInfo | None, info: FieldInfo, old: Ref | None, ref: Ref | None, error: Failure
) -> str:
    name, had, got = info.name, shape_of(run.table, old), shape_of(run.table, ref)
    if "doesn't exist" in error.message:
        return make_fix(
            "Remove only ids that the history still has.",
            f"known = {{message.id for message in {fixes.read_field(graph, name)}}}\n"
            + fixes.returning(name, "[RemoveMessage(id=id) for id in ids if id in known]"),
        )
    if got == "null":
        return make_fix(
            "None is passed to the reducer like any other value. To keep the field unchanged, do not return it.",
            f'return {{}} if value is None else {{"{name}": value}}',
        )
    if had == "null":
        return make_fix("The field holds None, so the reducer must expect that.", _none_safe(graph, info, got))
    if info.merges_by_id:
        return make_fix("Write only messages to this field.", fixes.returning(name, "[AIMessage(str(value))]"))
    if had != got and (value := fixes.converted(got, had, info.type)):
        return make_fix("Write the kind of value that the field holds.", fixes.returning(name, value))
    return make_fix("Use a reducer that suits the type.", fixes.with_reducer(graph, name, got))


def _none_safe(graph: GraphInfo | None, info: FieldInfo, shape: str) -> str:
    sign = "|" if shape == "dict" else "+"
    reducer = f"lambda old, new: (old or {fixes.empty(shape)}) {sign} new"
    return fixes.declaration(graph, info.name, f"Annotated[{fixes.type_of(shape, info)}, {reducer}]", shape)


class LostInReducer(Check):
    """Finds a write that is missing from the value which the reducer returned."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table, value = written.change, written.run.table, written.write.value
        if not change.reducer or written.field.channel != "BinaryOperatorAggregate" or is_empty(value):
            return
        if change.reducer in _STANDARD and len(change.writes) == 1:
            return
        if is_overwrite(table, value) or (written.field.code is None and written.node and written.node.is_library):
            return
        if loss := _loss(written):
            severity, how, fix = loss
            message = f"What {written.whom} wrote to {change.field}, {excerpt(table, value, 50)}, is not there: {how}."
            yield written.finding("write-lost", severity, message, fix)


def _loss(written: FieldWrite) -> tuple[Severity, str, str] | None:
    """If the write was lost, returns the severity, the reason in words, and the fix."""
    change, table, value, name = written.change, written.run.table, written.write.value, written.field.name
    shape, others = shape_of(table, value), [write for write in change.writes if write is not written.write]
    reducer = make_fix("Use a reducer that keeps both sides.", fixes.with_reducer(written.graph, name, shape))
    if skipped(table, change, written.field) == "overwrite":
        node = next(write.node for write in others if is_overwrite(table, write.value))
        fix = make_fix("Overwrite in an earlier step.", f'builder.add_edge("{node}", "{written.write.node}")')
        return "note", f"{node} used Overwrite in the same step", fix
    if change.after == "=null":
        return "note" if "null" in written.field.shapes else "warning", f"{change.reducer} returned None", reducer
    if shape == "dict" and others:
        mine, after = table.view(value), table.view(change.after) if change.after else None
        theirs = [view for write in others if isinstance(view := table.view(write.value), dict)]
        replaced = [
            key
            for key, part in mine.items()
            if isinstance(after, dict) and after.get(key) != part
            if any(key in view and view[key] == after.get(key) for view in theirs)
        ]
        if replaced:
            fix = make_fix("Give each writer a key of its own.", fixes.returning(name, "{own_key: value}"))
            return "note", f"another write of the same step has {join_names(map(repr, replaced))} too", fix
    if change.reducer in _STANDARD or change.reducer in ("max", "min") or _is_in(written, change.after):
        return None
    if any(write.value == change.after for write in others):
        return "note", f"{change.reducer} kept only one of this step's {len(change.writes)} writes", reducer
    if change.after == change.before and shape in ("list", "dict", "text") and not change.messages:
        return "note", f"{change.reducer} returned the old value", reducer
    return None


def _is_in(written: FieldWrite, whole: Ref | None) -> bool:
    """Returns whether the written value is part of `whole`, as far as that can be known."""
    table, value = written.run.table, written.write.value
    if whole is None or whole == value:
        return whole == value
    if written.change.after != written.change.before and len(written.change.writes) == 1:
        return True  # it had an effect, and nothing more can be known about a custom reducer
    if table.kind(whole) == "list":
        return set(table.items(value) if table.kind(value) == "list" else [value]) <= set(table.items(whole))
    mine, after = entries_of(table, value), entries_of(table, whole)
    return mine is not None and after is not None and table.view(value).items() <= table.view(whole).items()


class ClearIgnored(Check):
    """Finds an empty write that was probably meant to clear a field, but that the reducer merged instead."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, value, node = written.change, written.write.value, written.node
        if not change.reducer or not is_empty(value) or is_empty(change.before) or is_empty(change.after):
            return
        if written.field.channel == "Topic" or (severity := _meant_to_clear(written)) is None:
            return
        name, table = change.field, written.run.table
        message = (
            f"{written.who} wrote {table.text(value)} to {name}, which {change.reducer} merged with the old value: "
            f"{name} still holds {excerpt(table, change.before, 50)}."
        )
        if written.field.merges_by_id:
            clearing = "[RemoveMessage(id=REMOVE_ALL_MESSAGES)]"
        else:
            clearing = f"Overwrite({fixes.empty(shape_of(table, change.before))})"
        code = f'update["{name}"] = {clearing}' if node else f'given["{name}"] = {clearing}'
        fix = make_fix("To clear the field, write this instead. To keep it unchanged, do not write it.", code)
        yield written.finding("clear-ignored", severity, message, fix)


def _meant_to_clear(written: FieldWrite) -> Severity | None:
    """Returns the severity, or None if the empty write probably just means "nothing new"."""
    node, name = written.node, written.field.name
    if written.write.node is None:
        return "warning" if written.snapshot.source == "edit" else "note"
    is_zero = written.write.value in ("=0", "=0.0") and written.origins == ["new"]
    if node is None or not (is_zero or "empty" in written.origins):
        return None
    is_chat_field = is_chat(written.run.table, written.change.before)
    if len(written.origins) > 1:
        return None if is_chat_field else "note"
    # A node that reads the items and always writes an empty value is trying to consume them.
    return "warning" if name in node.reads.fields and not is_chat_field and not is_zero else "note"


class ReducerSkipped(Check):
    """Finds a first write that was stored without calling the reducer, because the field's type has no empty value."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, info, table = written.change, written.field, written.run.table
        if change.before is not None or info.code is None or skipped(table, change, info) != "first":
            return
        is_stored_whole = is_overwrite(table, written.write.value)
        if not is_stored_whole and (change.reducer in _STANDARD or change.reducer == "<lambda>"):
            return
        shape = next((shape for shape in info.shapes if shape != "null"), "")
        message = (
            f"{change.reducer} did not run: LangGraph cannot make an empty {info.type} to start from, so it stored "
            f"{written.whom}'s {'Overwrite object' if is_stored_whole else 'write'} in {info.name} as it was."
        )
        kind = fixes.type_of(shape or shape_of(table, written.write.value))
        fix = make_fix("Declare a type that has an empty value.", fixes.redeclared(written.graph, info, kind, shape))
        severity: Severity = "warning" if is_stored_whole else "note"
        yield at_line(written.finding("reducer-skipped", severity, message, fix), info.code)


class HistoryWiped(Check):
    """Finds a chat history that a write replaced, or that was lost between turns for lack of a checkpointer."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        is_later_turn = snapshot.source == "input" and namespace.is_root and snapshot.index > 0
        if is_later_turn and run.invocations[snapshot.invocation].is_from_nothing:
            message = (
                f"This is a later turn on thread {run.thread}, but its state is empty: the graph was compiled "
                "without a checkpointer, so a thread_id keeps no state."
            )
            fix = make_fix("Give the graph a checkpointer.", "graph = builder.compile(checkpointer=InMemorySaver())")
            chats = [name for name, ref in snapshot.state.items() if is_chat(run.table, ref)]
            caller_sends_history = any(
                item["type"] == "ai" for name in chats for item in chat_in(run.table, snapshot.state[name])
            )
            if not caller_sends_history:
                severity: Severity = "warning" if chats else "note"
                yield Finding("history-wiped", severity, snapshot.index, next(iter(chats), None), None, message, fix)

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table, info = written.change, written.run.table, written.field
        if info.merges_by_id or change.reducer == "operator.add" or not change.before or not change.after:
            return
        if change.after != written.write.value or not is_chat(table, change.before):
            return
        if table.kind(change.after) == "list" and table.appended(change.before, change.after) is not None:
            return
        if info.channel not in ("LastValue", "BinaryOperatorAggregate") or is_overwrite(table, written.write.value):
            return
        if severity := _wiped(written):
            how = f"{change.reducer} keeps only the write" if change.reducer else "the field has no reducer"
            message = (
                f"{written.who} replaced all {table.length(change.before)} message(s) of {info.name} with "
                f"{table.length(change.after) if table.kind(change.after) == 'list' else 1}: {how}."
                + _misplaced_reducer_hint(info)
            )
            declared = fixes.with_reducer(written.graph, info.name, "list", is_chat=table.is_messages(change.before))
            fix = make_fix("Give the history a reducer, and write only new messages.", declared)
            yield written.finding("history-wiped", severity, message, fix)


def _wiped(written: FieldWrite) -> Severity | None:
    """Returns the severity, or None if replacing the history looks intended."""
    table, change = written.run.table, written.change
    old, new = chat_in(table, change.before), chat_in(table, change.after)
    lines = {role_and_text(message) for message in old if message["type"] != "system"}
    if not lines or (written.write.node and not lines.isdisjoint(map(role_and_text, new))):
        return None  # it was trimmed
    if written.write.node is None:
        answers = {line for line in lines if line[0] == "ai"}
        return "warning" if answers and answers.isdisjoint(map(role_and_text, new)) else None
    if is_empty(change.after):
        return None
    is_summary = any(message["type"] == "system" for message in new)
    is_history = any(word in change.field for word in ("message", "history", "chat", "conversation"))
    # At least as many messages as before suggests a rewrite, and a list of unknown origin may come from the old one.
    is_made_from_it = len(new) >= len(old) > 1 or "unknown" in written.origins
    has_human = any(kind == "human" for kind, _ in lines)
    is_meant = is_summary or is_made_from_it or change.reducer
    return "warning" if is_history and has_human and not is_meant else "note"


class ValueReplaced(Check):
    """Finds a write that replaced a field without a reducer, when it was probably meant to add to it."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, info, table = written.change, written.field, written.run.table
        if info.channel != "LastValue" or is_empty(change.before) or change.before == change.after:
            return
        if is_chat(table, change.before) or not (lost := _lost(written)):
            return
        message = f"{written.who} replaced {info.name}, which has no reducer: {lost}.{_misplaced_reducer_hint(info)}"
        if written.write.node is None:
            fix = make_fix(
                "To keep the thread's value, leave the field out of a later input.", f'del given["{info.name}"]'
            )
        else:
            declared = fixes.with_reducer(written.graph, info.name, shape_of(table, change.after))
            fix = make_fix("If the write should add to the old value, give the field a reducer.", declared)
        yield written.finding("value-replaced", "warning" if info.unused_reducer else "note", message, fix)


def _lost(written: FieldWrite) -> str | None:
    """Says what was lost from the old value if the write looks like an addition, and otherwise returns None."""
    table, before, after = written.run.table, written.change.before, written.change.after
    assert before is not None
    if written.write.node is None:
        is_reset = written.snapshot.source == "input" and is_empty(after) and after != "=null"
        # Resetting a value at each turn is the cure for left-from-last-turn, unless a node builds on it.
        is_built_on = any("kept" in node.origins(written.field.name) for node in written.graph.nodes)
        return f"the thread held {excerpt(table, before, 50)}" if is_reset and is_built_on else None
    if after is None or "kept" in written.origins or (written.node and written.node.is_library):
        return None
    if written.field.unused_reducer:
        return f"it held {excerpt(table, before, 50)}"
    if (written.node and written.node.is_graph) or is_empty(after):
        return None
    if table.kind(before) == table.kind(after) == "list":
        if written.origins == ["new"] and set(table.items(before)).isdisjoint(table.items(after)):
            return f"its {table.length(before)} earlier item(s) are gone"
    elif (old := entries_of(table, before)) and (new := entries_of(table, after)):
        never_reads_it = (
            written.node and written.node.reads.complete and written.field.name not in written.node.reads.fields
        )
        if (written.origins == ["new"] or never_reads_it) and (gone := [key for key in old if key not in new]):
            return f"the key(s) {join_names(map(repr, gone[:5]))} are gone"
    return None


@dataclass
class OverwrittenUnread(Check):
    """Finds a value that one node wrote and another replaced before anything read it."""

    unread: dict[int, dict[str, str]] = field(default_factory=dict)
    """By namespace, the fields that nothing has read since they were written, each with its writer."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        unread = self.unread.pop(namespace.first, {})
        graph = run.graph_at(snapshot)
        if snapshot.source != "step" or graph is None:
            return  # the caller or the user has seen the state
        unread = _still_unread(unread, graph, snapshot.tasks, by_router=False)
        for change in snapshot.changes:
            name, node, info = change.field, last_writer(change), graph.find_field(change.field)
            if node and info and info.channel == "LastValue":
                code = graph.find_node(node)
                if name in unread and not (code and code.is_library and info.code is None):
                    message = (
                        f"{node} replaced the {name} that {unread[name]} wrote before any node read it. If both "
                        "should count, a reducer is missing."
                    )
                    shape, is_history = shape_of(run.table, change.after), run.table.is_messages(change.after)
                    fix = make_fix("Give the field a reducer.", fixes.with_reducer(graph, name, shape, is_history))
                    yield Finding("overwritten-unread", "note", snapshot.index, name, node, message, fix)
                if is_empty(change.after):  # a starting value is there to be replaced
                    unread.pop(name, None)
                else:
                    unread[name] = node
        self.unread[namespace.first] = _still_unread(unread, graph, snapshot.tasks, by_router=True)

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.unread.pop(namespace.first, None)
        return ()


def _still_unread(unread: dict[str, str], graph: GraphInfo, tasks: list[Task], by_router: bool) -> dict[str, str]:
    for task in tasks:
        if not unread or task.called:
            continue
        info = graph.find_node(task.node)
        if info is None:
            return {}
        if reads := info.router if by_router else info.reads:
            unread = {name: node for name, node in unread.items() if reads.complete and name not in reads.fields}
    return unread
