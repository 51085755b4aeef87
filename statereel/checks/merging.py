"""A write and a reducer that do not suit each other."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from statereel.checks.check import Check
from statereel.checks.lanes import Lane
from statereel.checks.reading import new_messages, node_info, writer
from statereel.model.graph import GraphInfo, Reads
from statereel.model.jsontext import brief
from statereel.model.messages import Message, messages_in, text_of
from statereel.model.records import Change, Finding, Snapshot, Task, Unfinished, Write
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST

_CLASH = re.compile(r"At key '(.*?)':")


class ConflictingWrites(Check):
    def conclude(self, run: Run) -> Iterator[Finding]:
        for halt in run.halts:
            if halt.error and halt.error.type == "InvalidUpdateError" and (clash := _CLASH.match(halt.error.message)):
                for step in halt.steps:
                    yield from _conflicts(run, step, named=clash[1])


def _conflicts(run: Run, step: Unfinished, named: str) -> Iterator[Finding]:
    graph = run.graph_at(run.snapshots[step.at])
    single = {item.name for item in graph.fields if item.channel == "LastValue"} if graph else set()
    for name in sorted(single | {named}):
        made = [(task, ref) for task in step.tasks for written, ref in task.writes if written == name]
        if len(made) > 1:
            told = "; ".join(f"{task.label} wrote {brief(run.view(ref), 60)}" for task, ref in made)
            message = f"{name} has no reducer and got {len(made)} writes in one step: {told}."
            fix = f"# Give the field a reducer, and write only what is new.\n{name}: Annotated[list, operator.add]"
            yield Finding("conflicting-writes", "error", step.at, name, made[0][0].node, message, fix)


class ListDoubled(Check):
    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        if snapshot.source != "step":
            return
        for change in snapshot.changes:
            for write in change.writes:
                if change.reducer and _repeats_the_list(run, snapshot, change, write):
                    yield _doubled(run, snapshot, change, write)


def _doubled(run: Run, snapshot: Snapshot, change: Change, write: Write) -> Finding:
    name, info = change.field, node_info(run, snapshot, write.node)
    message = f"{write.node} returned all of {name}, and {change.reducer} appended it: the old items are there twice."
    fix = f'# Return only what is new.\nreturn {{"{name}": [new_item]}}'
    if info and info.is_graph:
        fix = (
            "# A subgraph returns its whole state. Hand up only what it added.\n"
            f'return {{"{name}": subgraph.invoke(state)["{name}"][len(state["{name}"]):]}}'
        )
    return Finding("list-doubled", "warning", snapshot.index, name, write.node, message, fix)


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


@dataclass
class HistoryResent(Check):
    """Messages that any edit removed do not count, so the verdict waits for the end."""

    suspects: list[tuple[int, Change]] = field(default_factory=list)
    """Inputs that said two things or more which the history held already."""
    edited_out: set[str] = field(default_factory=set)

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        if snapshot.edit:
            self.edited_out.update(id for change in snapshot.changes for id in change.removed)
        if snapshot.source != "input":
            return ()
        for change in snapshot.changes:
            if change.messages and change.before not in (None, EMPTY_LIST) and not change.removed:
                came = _said([message for _, message in new_messages(run, change)])
                earlier = set(_said(messages_in(run.table, change.before))) if len(came) > 1 else set()
                if sum(line in earlier for line in came) > 1:
                    self.suspects.append(
                        (snapshot.index, Change(change.field, before=change.before, after=change.after))
                    )
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        told: set[str] = set()
        for at, change in self.suspects:
            if change.field in told:
                continue
            came = [message for _, message in new_messages(run, change) if message["id"] not in self.edited_out]
            if _repeats_turns(messages_in(run.table, change.before), came):
                told.add(name := change.field)
                message = f"The input sent earlier messages again without their ids, so {name} holds them twice."
                fix = (
                    "# The thread has the history. Send only the new message.\n"
                    f'graph.invoke({{"{name}": [new_message]}}, config)'
                )
                yield Finding("history-resent", "warning", at, name, None, message, fix, came[0]["id"])


def _repeats_turns(history: list[Message], came: list[Message]) -> bool:
    said = _said(history)
    # An exchange with the model, or two different turns: a person may well repeat a line of their own.
    earlier = {pair for pair in pairwise(said) if "ai" in (pair[0][0], pair[1][0])}
    earlier |= {pair for pair in pairwise(line for line in said if line[0] == "human") if pair[0] != pair[1]}
    return not earlier.isdisjoint(pairwise(_said(came)))


@dataclass
class OverwrittenUnread(Check):
    unread: dict[int, dict[str, str]] = field(default_factory=dict)
    """By lane, the fields that nothing has read since they were written, each with its writer."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterator[Finding]:
        unread = self.unread.pop(lane.first, {})
        graph = run.graph_at(snapshot)
        if snapshot.source != "step" or graph is None:
            return  # a caller or a person has seen the state
        unread = _still_unread(unread, graph, snapshot.tasks, by_router=False)
        for change in snapshot.changes:
            name, node, info = change.field, writer(change), graph.find_field(change.field)
            if node and info and info.channel == "LastValue":
                if name in unread:
                    message = (
                        f"{node} replaced the {name} that {unread[name]} wrote before any node read it. If both "
                        "should count, a reducer is missing."
                    )
                    fix = f"{name}: Annotated[{info.type}, operator.add]"
                    yield Finding("overwritten-unread", "note", snapshot.index, name, node, message, fix)
                unread[name] = node
        self.unread[lane.first] = _still_unread(unread, graph, snapshot.tasks, by_router=True)

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        self.unread.pop(lane.first, None)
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
