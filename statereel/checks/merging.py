"""A write and a reducer that do not suit each other."""

import re
from collections.abc import Iterator
from itertools import pairwise

from statereel.checks.reading import arrivals, message_writer, node_info, who, writer
from statereel.model.graph import Reads
from statereel.model.jsontext import brief
from statereel.model.messages import Message, messages_in, text_of
from statereel.model.records import Change, Finding, Snapshot, Task, Write
from statereel.model.run import Run

_CLASH = re.compile(r"At key '(.*?)':")


def _reducer_fix(name: str) -> str:
    return f"# Give the field a reducer, and write only what is new.\n{name}: Annotated[list, operator.add]"


def conflicting_writes(run: Run) -> Iterator[Finding]:
    for halt in run.halts:
        clash = _CLASH.match(halt.error.message) if halt.error and halt.error.type == "InvalidUpdateError" else None
        for step in halt.steps if clash else ():
            graph = run.graph_at(run.snapshots[step.at])
            single = {item.name for item in graph.fields if item.channel == "LastValue"} if graph else set()
            writes = [(name, task, ref) for task in step.tasks for name, ref in task.writes]
            for name in sorted(single | {clash[1] if clash else ""}):
                made = [(task, ref) for field, task, ref in writes if field == name]
                if len(made) > 1:
                    told = "; ".join(f"{task.label} wrote {brief(run.view(ref), 60)}" for task, ref in made)
                    message = f"{name} has no reducer and got {len(made)} writes in one step: {told}."
                    yield Finding(
                        "conflicting-writes",
                        "error",
                        step.at,
                        name,
                        made[0][0].node,
                        message,
                        _reducer_fix(name),
                    )


def remove_not_applied(run: Run) -> Iterator[Finding]:
    table, lanes = run.table, run.lanes()
    for lane in lanes.values():
        stuck: dict[str, Finding] = {}
        for snapshot in lane:
            for change in (change for change in snapshot.changes if change.messages):
                for ref in arrivals(run, change):
                    if table.kind(ref) == "message" and (removal := table.parsed(ref))["type"] == "remove":
                        how = f"{change.reducer} does not know it" if change.reducer else "the field has no reducer"
                        message = f"RemoveMessage({removal['id']}) was stored in {change.field}, not applied: {how}."
                        fix = f"{change.field}: Annotated[list[AnyMessage], add_messages]"
                        stuck[ref] = Finding(
                            "remove-not-applied",
                            "error",
                            snapshot.index,
                            change.field,
                            message_writer(run, change, removal["id"]),
                            message,
                            fix,
                            removal["id"],
                        )
                if snapshot.source == "edit" and change.after:
                    left = set(table.items(change.after))
                    stuck = {ref: item for ref, item in stuck.items() if ref in left or item.field != change.field}
        yield from stuck.values()
        if lane[0].task:
            yield from _kept_by_parent(run, lane, lanes)


def _kept_by_parent(run: Run, lane: list[Snapshot], lanes: dict[str | None, list[Snapshot]]) -> Iterator[Finding]:
    removals = [(s, change) for s in lane if s.source == "step" for change in s.changes if change.removed]
    outer = lanes.get(lane[0].parent_task, []) if removals else []
    parent = next(
        (snapshot for snapshot in outer if snapshot.index > lane[-1].index and snapshot.source == "step"),
        None,
    )
    for snapshot, change in removals if parent else ():
        assert parent is not None
        name, handed_up = change.field, lane[-1].state.get(change.field)
        # A node that calls a subgraph and returns part of its result keeps its own history on purpose.
        if not any(write.value == handed_up for item in parent.changes if item.field == name for write in item.writes):
            continue
        info = node_info(run, parent, lane[0].path[-1])
        if handed_up and run.table.length(handed_up) < 2 and not (info and info.is_graph):
            continue  # its last message and its whole list are the same thing
        edited_out = {
            id for s in outer if s.source == "edit" and s.index > parent.index for c in s.changes for id in c.removed
        }
        alive = {message["id"] for message in messages_in(run.table, parent.state.get(name))} - edited_out
        alive -= {message["id"] for message in messages_in(run.table, handed_up)}
        if kept := [id for id in change.removed if id in alive]:
            message = (
                f"{writer(change)} removed {len(kept)} message(s) inside {lane[0].path[-1]}, but the parent still "
                "has them: a subgraph hands up its final list, which is merged by id."
            )
            fix = (
                "# Send the removal to the parent graph.\n"
                f'return Command(graph=Command.PARENT, update={{"{name}": [RemoveMessage(id=old.id)]}})'
            )
            yield Finding("remove-not-applied", "error", snapshot.index, name, writer(change), message, fix, kept[0])


def list_doubled(run: Run) -> Iterator[Finding]:
    for snapshot in run.snapshots:
        for change in snapshot.changes if snapshot.source == "step" else ():
            for write in change.writes if change.reducer else ():
                if _repeats_the_list(run, snapshot, change, write):
                    name, info = change.field, node_info(run, snapshot, write.node)
                    message = (
                        f"{write.node} returned all of {name}, and {change.reducer} appended it: the old items are "
                        "there twice."
                    )
                    fix = f'# Return only what is new.\nreturn {{"{name}": [new_item]}}'
                    if info and info.is_graph:
                        fix = (
                            "# A subgraph returns its whole state. Hand up only what it added.\n"
                            f'return {{"{name}": subgraph.invoke(state)["{name}"][len(state["{name}"]):]}}'
                        )
                    yield Finding("list-doubled", "warning", snapshot.index, name, write.node, message, fix)


def _said(messages: list[Message]) -> list[tuple[str, str]]:
    return [(message["type"], text_of(message["content"])) for message in messages]


def _repeats_the_list(run: Run, snapshot: Snapshot, change: Change, write: Write) -> bool:
    table, before, after = run.table, change.before, change.after
    if not before or not after or any(table.kind(ref) != "list" for ref in (before, write.value, after)):
        return False
    old, written = table.length(before), table.length(write.value)
    if not 0 < old <= written or table.length(after) < old + written:
        return False
    if table.appended(before, write.value) is None:  # messages that were built again have new ids
        if not change.messages or len(change.writes) != 1 or old < 2:
            return False
        return _said(messages_in(table, before)) == _said(messages_in(table, after)[old : 2 * old])
    info = node_info(run, snapshot, write.node)
    reads = info.reads if info and write.send is None else Reads()
    if reads.complete and change.field not in reads.fields:
        return False  # it never saw the list, so the likeness is chance
    # One item written twice is a log entry, unless the node hands its whole input on.
    return written > 1 or bool(info and write.send is None and (info.is_graph or info.returns_state))


def history_resent(run: Run) -> Iterator[Finding]:
    table = run.table
    edited_out = {
        id for snapshot in run.snapshots if snapshot.edit for change in snapshot.changes for id in change.removed
    }
    for snapshot in run.snapshots:
        for change in snapshot.changes if snapshot.source == "input" else ():
            new = arrivals(run, change) if change.messages and change.before else []
            came = [
                table.parsed(ref)
                for ref in new
                if table.kind(ref) == "message" and table.parsed(ref)["id"] not in edited_out
            ]
            if len(came) < 2 or change.removed:
                continue
            said = _said(messages_in(table, change.before))
            # An exchange with the model, or two different turns: a person may well repeat a line of their own.
            earlier = {pair for pair in pairwise(said) if "ai" in (pair[0][0], pair[1][0])}
            earlier |= {pair for pair in pairwise(line for line in said if line[0] == "human") if pair[0] != pair[1]}
            if earlier & set(pairwise(_said(came))):
                message = (
                    f"{who(snapshot, None)} sent earlier messages again without their ids, so {change.field} holds "
                    "them twice."
                )
                fix = (
                    "# The thread has the history. Send only the new message.\n"
                    f'graph.invoke({{"{change.field}": [new_message]}}, config)'
                )
                yield Finding(
                    "history-resent",
                    "warning",
                    snapshot.index,
                    change.field,
                    None,
                    message,
                    fix,
                    came[0]["id"],
                )


def overwritten_unread(run: Run) -> Iterator[Finding]:
    for lane in run.lanes().values():
        unread: dict[str, str] = {}
        for snapshot in lane:
            graph = run.graph_at(snapshot)
            if snapshot.source != "step" or graph is None:
                unread = {}  # a caller or a person has seen the state
                continue
            unread = _still_unread(unread, [_reads(run, snapshot, task, False) for task in snapshot.tasks])
            for change in snapshot.changes:
                name, node, info = change.field, writer(change), graph.find_field(change.field)
                if node and info and info.channel == "LastValue":
                    if name in unread:
                        message = (
                            f"{node} replaced the {name} that {unread[name]} wrote before any node read it. If both "
                            "should count, a reducer is missing."
                        )
                        yield Finding(
                            "overwritten-unread",
                            "note",
                            snapshot.index,
                            name,
                            node,
                            message,
                            f"{name}: Annotated[{info.type}, operator.add]",
                        )
                    unread[name] = node
            unread = _still_unread(unread, [_reads(run, snapshot, task, True) for task in snapshot.tasks])


def _reads(run: Run, snapshot: Snapshot, task: Task, router: bool) -> Reads:
    info = node_info(run, snapshot, task.node)
    if task.called or (info and router and info.router is None):
        return Reads([], True)
    return (info and (info.router if router else info.reads)) or Reads()


def _still_unread(unread: dict[str, str], reads: list[Reads]) -> dict[str, str]:
    return {name: node for name, node in unread.items() if all(r.complete and name not in r.fields for r in reads)}
