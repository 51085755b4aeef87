"""Checks for messages that were lost when they were merged by id, and for a RemoveMessage that removed nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks import fixes
from statereel.checks.check import Check, FieldWrite, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    MessageFollower,
    as_message,
    field_path,
    is_subgraph_input,
    join_names,
    last_writer,
    message_writer,
    new_messages,
    node_info,
    role_and_text,
)
from statereel.compat.names import is_middleware_node
from statereel.model.messages import Message, messages_in
from statereel.model.records import Change, Finding, Severity, Snapshot
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref

_FRESH_ID = "Leave the id out, or generate a new one, unless the message is meant to replace another."


class SameId(Check):
    """Finds a message that replaced another because they share an id, when that does not look intended."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table = written.change, written.run.table
        if not written.field.merges_by_id or not change.messages or written.write is not change.writes[-1]:
            return
        if change.replaced:
            yield from _replacements(written, change)
        elif written.snapshot.source == "input" and change.before == change.after and not change.removed:
            yield from _known_already(written)
        sizes = [table.length(write.value) if table.kind(write.value) == "list" else 1 for write in change.writes]
        # A subgraph returns the whole history, which would be too slow to search for this.
        if sum(sizes) > len(change.added) + len(change.replaced) and not (written.node and written.node.subgraph):
            old = table.length(change.before) if change.before and table.kind(change.before) == "list" else 0
            if sum(sizes) <= max(old, 20):
                yield from _same_id_in_one_step(written, change)


def _same_id_in_one_step(written: FieldWrite, change: Change) -> Iterator[Finding]:
    came = [message for write in change.writes for message in messages_in(written.run.table, write.value)]
    lines = {(message["id"], role_and_text(message)) for message in came if message["id"] in change.added}
    for id, count in Counter(id for id, (kind, _) in lines if kind != "remove").items():
        if count > 1:
            message = (
                f"{count} different messages of this step have the id {id!r}, so {change.field} kept only the last."
            )
            yield _same_id_finding(written, "warning", message, id)


def _replacements(written: FieldWrite, change: Change) -> Iterator[Finding]:
    table = written.run.table
    gone, came = (
        {message["id"]: message for ref in refs for message in messages_in(table, ref)}
        for refs in table.delta(change.before or EMPTY_LIST, change.after or EMPTY_LIST)
    )
    for id in change.replaced:
        was_moved = any(role_and_text(gone[id]) == role_and_text(message) for message in came.values())
        if not was_moved and (severity := _by_accident(written, gone[id], came[id])):
            message = (
                f"{written.who} wrote a new {came[id]['type']} message with the id {id!r}, so it replaced the earlier "
                f"{gone[id]['type']} message of that id and was not appended."
            )
            yield _same_id_finding(written, severity, message, id)


def _by_accident(written: FieldWrite, old: Message, new: Message) -> Severity | None:
    """Returns the severity if replacing `old` with `new` looks accidental, and None if it looks intended."""
    if role_and_text(old) == role_and_text(new) or (
        written.node and written.node.is_library and not (written.task and written.task.calls)
    ):
        return None
    task, table = written.task, written.run.table
    replies = [reply["id"] for call in (task.calls if task else ()) for reply in messages_in(table, call.reply)]
    if new["id"] in replies:
        return "warning"
    if old["type"] != new["type"] or written.snapshot.source == "input":
        return "note"
    never_reads_it = (
        written.node and written.node.reads.complete and written.field.name not in written.node.reads.fields
    )
    if not never_reads_it:
        return None
    history = messages_in(table, written.change.before)
    is_of_an_earlier_turn = any(message["type"] == "human" for message in history[history.index(old) + 1 :])
    return "note" if is_of_an_earlier_turn else None


def _same_id_finding(written: FieldWrite, severity: Severity, message: str, id: str) -> Finding:
    finding = written.finding("write-lost", severity, message, make_fix(_FRESH_ID, "message.id = str(uuid4())"))
    finding.message_id = id
    return finding


def _known_already(written: FieldWrite) -> Iterator[Finding]:
    for message in messages_in(written.run.table, written.write.value)[-1:]:
        if message["type"] == "human":
            text = f"The input added nothing to {written.field.name}, which already has a message with its id."
            yield _same_id_finding(written, "note", text, message["id"])


class MessageAltered(Check):
    """Finds a message that lost parts in the reducer, as happens when `add_messages` is given a `format`."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table, value = written.change, written.run.table, written.write.value
        if not written.field.merges_by_id or not change.messages or not change.after:
            return
        sent, stored = table.last(value) if table.kind(value) == "list" else value, table.last(change.after)
        if sent == stored or written.write is not change.writes[-1] or not sent or table.kind(sent) != "message":
            return
        old, new = table.parsed(sent), as_message(table, stored)
        if (
            new is None
            or role_and_text(old) != role_and_text(new)
            or old["id"] in (None, new["id"], *change.replaced, *change.added)
        ):
            return
        if change.before != change.after:
            lost = [
                key for key in ("id", "additional_kwargs", "artifact") if _has(old, key) and old[key] != new.get(key)
            ]
            message = (
                f"The message that {written.whom} wrote lost its {join_names(lost)} in {change.field}: the reducer "
                "built it again, as add_messages does when it is given a format."
            )
            declared = fixes.with_reducer(written.graph, change.field, "list", is_chat=True)
            fix = make_fix("Remove the format argument. A chat model converts messages itself.", declared)
            yield written.finding("write-lost", "warning" if len(lost) > 1 else "note", message, fix)


def _has(message: Message, key: str) -> bool:
    part = message.get(key)
    return any(part.values()) if isinstance(part, dict) else bool(part)


@dataclass
class _RemovalsInList(MessageFollower):
    """The RemoveMessages in a list."""

    found: list[Ref] = field(default_factory=list)

    def restart(self) -> None:
        self.found = []

    def read_message(self, ref: Ref, message: Message) -> None:
        if message["type"] == "remove":
            self.found.append(ref)


@dataclass
class RemovalStored(Check):
    """Finds a RemoveMessage that was stored as an item of the list, unless an edit later took it out."""

    stuck: dict[int, dict[Ref, Finding]] = field(default_factory=dict)
    """By namespace, the finding for each stored RemoveMessage."""
    subgraph_inputs: dict[str, _RemovalsInList] = field(default_factory=dict)

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for change in snapshot.changes:
            if not change.messages:
                continue
            for ref in self._new_removals(run, snapshot, change):
                self.stuck.setdefault(namespace.first, {})[ref] = _stored(
                    run, snapshot, change, run.table.parsed(ref)["id"]
                )
            if snapshot.source == "edit" and change.after and (stuck := self.stuck.get(namespace.first)):
                left = set(run.table.items(change.after))
                self.stuck[namespace.first] = {
                    ref: finding for ref, finding in stuck.items() if ref in left or finding.field != change.field
                }
        return ()

    def _new_removals(self, run: Run, snapshot: Snapshot, change: Change) -> list[Ref]:
        if change.after and is_subgraph_input(snapshot, change):
            removals = self.subgraph_inputs.setdefault(field_path(snapshot, change), _RemovalsInList())
            removals.move_to(run.table, change.after)
            return removals.found
        return [ref for ref, message in new_messages(run.table, change) if message["type"] == "remove"]

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        return self.stuck.pop(namespace.first, {}).values()

    def conclude(self, run: Run) -> Iterator[Finding]:
        for stuck in self.stuck.values():
            yield from stuck.values()


def _stored(run: Run, snapshot: Snapshot, change: Change, id: str) -> Finding:
    how = f"{change.reducer} does not handle it" if change.reducer else "the field has no reducer"
    message = f"RemoveMessage({id}) was stored in {change.field}, not applied: {how}."
    declared = fixes.with_reducer(run.graph_at(snapshot), change.field, "list", is_chat=True)
    fix = make_fix("Use add_messages, which applies a RemoveMessage.", declared)
    node = message_writer(run, change, id)
    return Finding("remove-not-applied", "error", snapshot.index, change.field, node, message, fix, id)


@dataclass
class _Removal:
    """The messages that one step of a subgraph removed from one field."""

    at: int
    name: str
    node: str | None
    ids: list[str]
    kept: list[str] = field(default_factory=list)
    """Those of the ids that the parent still has."""


@dataclass
class _SubgraphCall:
    """A call of a subgraph that removed messages."""

    node: str
    parent: str | None
    removals: list[_Removal] = field(default_factory=list)
    state: dict[str, Ref] | None = None
    """Its latest state, or None once the parent's step has received that."""

    def return_to_parent(self, run: Run, parent: Snapshot) -> None:
        """Notes which of the removed messages the parent still has after the step that made this call."""
        assert self.state is not None
        for name in {removal.name for removal in self.removals}:
            alive = self._left_in_parent(run, parent, name, self.state.get(name))
            for removal in self.removals:
                if removal.name == name:
                    removal.kept = [id for id in removal.ids if id in alive]
        self.state = None

    def _left_in_parent(self, run: Run, parent: Snapshot, name: str, returned: Ref | None) -> set[str]:
        # A node that calls a subgraph and returns part of its result keeps its own history on purpose.
        if not any(write.value == returned for item in parent.changes if item.field == name for write in item.writes):
            return set()
        info = node_info(run, parent, self.node)
        if returned and run.table.length(returned) < 2 and not (info and info.is_graph):
            return set()  # its last message and its whole list are the same thing
        alive = {message["id"] for message in messages_in(run.table, parent.state.get(name))}
        return alive - {message["id"] for message in messages_in(run.table, returned)}


@dataclass
class RemovalKeptByParent(Check):
    """Finds messages that a subgraph removed and its parent still has, unless an edit removed them there too."""

    calls: dict[int, _SubgraphCall] = field(default_factory=dict)
    """The subgraph calls in progress that removed messages, by namespace."""
    ended: list[_SubgraphCall] = field(default_factory=list)

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        if not namespace.is_root:
            self._see_inside(snapshot, namespace)
        if snapshot.source == "step":
            for call in self.calls.values():
                if call.parent == snapshot.task and call.state is not None:
                    call.return_to_parent(run, snapshot)
        elif snapshot.source == "edit":
            edited_out = {id for change in snapshot.changes for id in change.removed}
            for call, removal in self._removals():
                if call.parent == snapshot.task:
                    removal.kept = [id for id in removal.kept if id not in edited_out]
        return ()

    def _see_inside(self, snapshot: Snapshot, namespace: Namespace) -> None:
        for change in snapshot.changes:
            if change.removed and snapshot.source == "step":
                call = self.calls.setdefault(
                    namespace.first, _SubgraphCall(node=snapshot.path[-1], parent=snapshot.parent_task)
                )
                call.removals.append(_Removal(snapshot.index, change.field, last_writer(change), change.removed))
        if namespace.first in self.calls:
            self.calls[namespace.first].state = snapshot.state

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        call = self.calls.pop(namespace.first, None)
        if call and any(removal.kept for removal in call.removals):
            self.ended.append(call)
        return ()

    def _removals(self) -> Iterator[tuple[_SubgraphCall, _Removal]]:
        for call in (*self.ended, *self.calls.values()):
            if call.state is None:
                yield from ((call, removal) for removal in call.removals if removal.kept)

    def conclude(self, run: Run) -> Iterator[Finding]:
        for call, removal in self._removals():
            name, node, kept = removal.name, removal.node, removal.kept
            message = (
                f"{node} removed {len(kept)} message(s) inside {call.node}, but the parent still has them: a "
                "subgraph returns its final list, which is merged by id."
            )
            fix = make_fix(
                "Send the removal to the parent graph. That ends the subgraph, so add its new messages too.",
                f'return Command(graph=Command.PARENT, update={{"{name}": [RemoveMessage(id=old.id)]}})',
            )
            # A library's middleware trims for its own model, which works whatever the parent keeps.
            severity: Severity = "note" if node and is_middleware_node(node) else "error"
            yield Finding("remove-not-applied", severity, removal.at, name, node, message, fix, kept[0])
