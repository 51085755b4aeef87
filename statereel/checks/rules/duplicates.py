"""Checks for an old value, or a write, that ends up in the new value twice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from statereel.checks import fixes
from statereel.checks.check import Check, FieldWrite, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    as_message,
    change_to,
    chat_in,
    is_empty,
    node_info,
    role_and_text,
    shape_of,
    who,
)
from statereel.model.graph import GraphInfo, NodeInfo, Reads
from statereel.model.messages import Message, calls_of, fingerprint
from statereel.model.records import Change, Finding, Snapshot, Write
from statereel.model.run import Run
from statereel.model.values import Ref, Values, excerpt


def copies_in(table: Values, items: Sequence[Ref]) -> set[int]:
    """Returns the positions of the items that were added when the list was appended to itself, once or more."""
    keys = [fingerprint(message) if (message := as_message(table, item)) else item for item in items]
    copies, end = set[int](), len(keys)
    while size := _doubled_start(keys, items, end):
        for start in range(size, end - size + 1):
            # Parallel nodes each add a copy, with their own items between.
            is_copy = items[start] == items[0] if size == 1 else keys[start : start + size] == keys[:size]
            if is_copy and start not in copies:
                copies.update(range(start, start + size))
        end = size
    return copies


def _doubled_start(keys: list[str], items: Sequence[Ref], end: int) -> int:
    """Returns the length of the longest start of `keys[:end]` that is immediately repeated.

    A single item counts only if its repeat is identical, including its id.
    """
    for size in range(end // 2, 1, -1):
        if keys[size] == keys[0] and keys[:size] == keys[size : 2 * size]:
            return size
    return int(end > 1 and items[0] == items[1])


def _is_undoubled(run: Run, edit: Snapshot, finding: Finding) -> bool:
    change, table = change_to(edit, finding.field), run.table
    if not change or not change.before or not change.after or change.before == change.after:
        return False
    if not table.kind(change.before) == table.kind(change.after) == "list":
        return True
    is_shorter = table.length(change.after) < table.length(change.before)
    return is_shorter and not copies_in(table, table.items(change.after))


def _fix_for_subgraph(graph: GraphInfo | None, name: str, share: str) -> str:
    """Returns the fix for a subgraph that returns old data.

    `share` is code for the new part, with {} for the old value.
    """
    return make_fix(
        "A subgraph returns its whole state. Call it in a node, and return only what it added.",
        f"result = subgraph.invoke(state)\n{fixes.returning(name, share.format(fixes.read_field(graph, name)))}",
    )


class ListDoubled(Check):
    """Finds a write that contains the whole old list, which the reducer then appends to that list."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        if snapshot.edit and snapshot.edit.origin == "unseen":
            yield from _doubled_from_outside(run, snapshot)
        if snapshot.source == "edit" or (snapshot.task and snapshot.source == "input"):
            return
        for change in snapshot.changes:
            for write in change.writes:
                if change.reducer and _repeats_the_list(run, snapshot, change, write):
                    yield _doubled(run, snapshot, change, write)

    def is_repaired(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        return _is_undoubled(run, edit, finding)


def _doubled_from_outside(run: Run, snapshot: Snapshot) -> Iterator[Finding]:
    """Looks only at the resulting list, because what a traced program passed to `update_state` is not recorded."""
    table, graph = run.table, run.graph_at(snapshot)
    for change in snapshot.changes:
        info, before, after = graph.find_field(change.field) if graph else None, change.before, change.after
        if not (info and info.reducer and before and after and table.kind(before) == table.kind(after) == "list"):
            continue
        tail, old = table.appended(before, after) or [], table.items(before)
        # Such an update is usually meant to change the last item, so that one may differ.
        kept = old[:-1] if len(old) > 2 else old
        if len(old) > 1 and len(tail) >= len(old) and tail[: len(kept)] == kept:
            message = (
                f"An update wrote all of {info.name}, and {info.reducer} appended it: the old items are there twice."
            )
            code = f'graph.update_state(config, {{"{info.name}": Overwrite(items)}})'
            fix = make_fix("update_state goes through the reducer too. To replace the list, use Overwrite.", code)
            yield Finding("list-doubled", "warning", snapshot.index, info.name, None, message, fix)


def _doubled(run: Run, snapshot: Snapshot, change: Change, write: Write) -> Finding:
    name, info = change.field, node_info(run, snapshot, write.node)
    message = (
        f"{who(snapshot, write.node)} {'returned' if write.node else 'gave'} all of {name}, and {change.reducer} "
        "appended it: the old items are there twice."
    )
    fix = make_fix("Return only what is new.", fixes.returning(name, "new_items"))
    if info and info.is_graph:
        fix = _fix_for_subgraph(run.graph_at(snapshot), name, f'result["{name}"][len({{}}):]')
    elif snapshot.source == "input":
        fix = make_fix("The thread already has the old items. Send only what is new.", f'given["{name}"] = new_items')
    return Finding("list-doubled", "warning", snapshot.index, name, write.node, message, fix)


def _repeats_the_list(run: Run, snapshot: Snapshot, change: Change, write: Write) -> bool:
    table, before, after = run.table, change.before, change.after
    if not before or not after or any(table.kind(ref) != "list" for ref in (before, write.value, after)):
        return False
    old, written = table.length(before), table.length(write.value)
    if not 0 < old <= written or table.length(after) < old + written:
        return False
    if snapshot.source == "input":  # HistoryResent reports this for a chat history
        return old > 1 and not as_message(table, table.last(before)) and table.appended(before, write.value) is not None
    info = node_info(run, snapshot, write.node)
    if info and info.origins(change.field) == ["new"]:
        return False
    if table.appended(before, write.value) is None:  # messages that were built again have new ids
        if not change.messages or len(change.writes) != 1 or old < 2:
            return False
        earlier, later = chat_in(table, before), chat_in(table, after)[old : 2 * old]
        return len(earlier) == len(later) and all(map(_is_a_copy, earlier, later))
    reads = info.reads if info and write.send is None else Reads()
    if reads.complete and change.field not in reads.fields:
        return False  # it never read the list, so the match is a coincidence
    # One repeated item, or a few equal ones, may be a coincidence, unless the node is known to return its input.
    is_convincing = written > old or (written > 1 and len(set(table.items(before))) > 1)
    return is_convincing or bool(info and write.send is None and _returns_old_value(info, change.field))


def _is_a_copy(old: Message, new: Message) -> bool:
    """Allows for a copy that was built from only the role and the content, and so has lost its tool calls."""
    return role_and_text(old) == role_and_text(new) and (not calls_of(new) or fingerprint(old) == fingerprint(new))


def _returns_old_value(info: NodeInfo, name: str) -> bool:
    return info.is_graph or info.returns_state or info.origins(name) == ["kept"]


class ValueDoubled(Check):
    """Finds a number or a string that includes its old value and is returned to a reducer that adds."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, node, table = written.change, written.node, written.run.table
        if not change.reducer or node is None or is_empty(change.before) or not _has_the_old_value(written, node):
            return
        if shape_of(table, change.before) not in ("integer", "number", "text") or not _is_a_sum(written):
            return
        name, shown = change.field, [excerpt(table, ref, 30) for ref in (change.before, written.write.value)]
        message = (
            f"{written.who} returned {shown[1]} for {name}, which includes the old {shown[0]}, and {change.reducer} "
            f"added that to the old value again: {excerpt(table, change.after, 40)}."
        )
        fix = make_fix("Return only what is to be added.", fixes.returning(name, "increase"))
        if node.is_graph:
            is_text = shape_of(table, change.before) == "text"
            share = f'result["{name}"]' + ("[len({}):]" if is_text else " - {}")
            fix = _fix_for_subgraph(written.graph, name, share)
        yield written.finding("value-doubled", "warning", message, fix)

    def is_repaired(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        return _is_undoubled(run, edit, finding)


def _has_the_old_value(written: FieldWrite, node: NodeInfo) -> bool:
    name = written.field.name
    if written.write.send is not None:
        return False
    if node.is_graph and node.subgraph:
        inner = node.subgraph.find_field(name)
        return bool(inner and inner.in_input and (inner.reducer or written.write.value == written.change.before))
    if written.origins:
        return written.origins == ["kept"]
    returns_its_input = node.returns_state or node.subgraph is not None
    return returns_its_input and (written.write.value == written.change.before or name in node.reads.changes)


def _is_a_sum(written: FieldWrite) -> bool:
    run, change = written.run, written.change
    if change.reducer == "operator.add":
        return True
    total: Any = run.view(change.before)
    try:
        for write in change.writes:
            total += run.view(write.value)
    except TypeError:
        return False
    return bool(total == run.view(change.after))


class AppliedTwice(Check):
    """Finds a list that gained the written items twice, because a node or a reducer changed it in place."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table, write = written.change, written.run.table, written.write
        if not change.reducer or not change.before or not change.after:
            return
        if any(table.kind(ref) != "list" for ref in (change.before, write.value, change.after)):
            return
        gained = table.length(change.after) - table.length(change.before)
        if gained <= table.length(write.value) or len(change.writes) > gained or _repeats_start(written):
            return
        lists = [other.value for other in change.writes if table.kind(other.value) == "list"]
        if gained <= sum(map(table.length, lists)):
            return
        given = Counter(item for ref in lists for item in table.items(ref))
        extra = Counter(table.delta(change.before, change.after)[1]) - given
        if extra and extra.keys() <= given.keys() and not extra.keys().isdisjoint(table.items(write.value)):
            yield _applied_twice(written)

    def is_repaired(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        change = change_to(edit, finding.field)
        return bool(change and change.before and change.after and run.table.delta(change.before, change.after)[0])


def _repeats_start(written: FieldWrite) -> bool:
    return _repeats_the_list(written.run, written.snapshot, written.change, written.write)


def _applied_twice(written: FieldWrite) -> Finding:
    name, task, reducer = written.field.name, written.task, written.change.reducer
    message = f"What {written.whom} wrote is in {name} twice. "
    # A router runs inside its node's task, so a reducer's change in place then looks like the node's.
    node = written.node
    may_be_reducer = node and node.router and name not in node.reads.changes and reducer != "operator.add"
    if task and name in task.mutated and not may_be_reducer:
        message += f"It put the items into its input in place, and {reducer} then appended them again."
        fix = make_fix("Do not change the input, and return only what is new.", fixes.returning(name, "new_items"))
    else:
        message += f"{reducer} changes the old list in place, and LangGraph also calls it to show a router the state."
        fix = make_fix("A reducer must build a new value.", fixes.with_reducer(written.graph, name, "list"))
    return written.finding("applied-twice", "warning", message, fix)
