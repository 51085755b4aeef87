"""Finds the snapshot and the node that wrote each version of a message."""

from typing import NamedTuple

from statereel.model.records import Change, Snapshot
from statereel.model.run import Run
from statereel.model.sent_messages import histories_in, items_of
from statereel.model.values import Ref


class Writer(NamedTuple):
    at: int
    node: str | None
    """None for the run's input and for an edit."""


class MessageWriters:
    """Reads a run's snapshots once, as far as it is asked to.

    A message that passes between a subgraph and its parent keeps the writer that made it.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._read = 0
        self._first: dict[Ref, Writer] = {}
        self._homes: dict[Ref, tuple[str | None, str]] = {}
        """The namespace and the field that each message was first written to."""
        self._again: dict[Ref, list[Writer]] = {}
        """All the writers of each message that was written there more than once."""

    def of(self, messages: list[Ref | None], at: int) -> list[Writer | None]:
        """Returns who had written each of these messages by snapshot `at`."""
        while self._read <= at:
            self._see(self._run.snapshots[self._read])
            self._read += 1
        writers = list(map(self._first.get, messages))  # type: ignore[arg-type]
        if self._read > at + 1:
            writers = [writer if writer and writer.at <= at else None for writer in writers]
        repeated = self._again.keys() & messages if self._again else ()
        if repeated:
            unused = {ref: [writer for writer in self._again[ref] if writer.at <= at] for ref in repeated}
            for position in reversed(range(len(messages))):
                if candidates := unused.get(messages[position] or ""):
                    writers[position] = candidates.pop()
        return writers

    def _see(self, snapshot: Snapshot) -> None:
        table = snapshot.table
        for change in snapshot.changes:
            if not change.after or change.after == change.before:
                continue
            histories = histories_in(table, change.field, change.after)
            earlier = histories_in(table, change.field, change.before) if histories and change.before else {}
            for name, ref in histories.items():
                are_lists = name in earlier and table.kind(earlier[name]) == table.kind(ref) == "list"
                if earlier.get(name) != ref:
                    new = table.delta(earlier[name], ref)[1] if are_lists else items_of(table, ref)
                    self._note(snapshot, change, (snapshot.task, name), new)

    def _note(self, snapshot: Snapshot, change: Change, home: tuple[str | None, str], new: list[Ref]) -> None:
        nodes = _nodes_by_message(snapshot, change)
        default = change.writes[-1].node if change.writes else "".join(snapshot.nodes[:1]) or None
        if snapshot.source != "step":  # a subgraph's input comes from the node that called it
            default = snapshot.path[-1] if snapshot.path and snapshot.source == "input" else None
        for ref in new:
            if self._homes.setdefault(ref, home) != home:
                continue
            writer = Writer(snapshot.index, nodes.get(ref, default))
            if ref in self._first:
                self._again.setdefault(ref, [self._first[ref]]).append(writer)
            else:
                self._first[ref] = writer


def _nodes_by_message(snapshot: Snapshot, change: Change) -> dict[Ref, str | None]:
    """If several nodes wrote to a field in one step, returns which of them brought each message."""
    table, nodes = snapshot.table, dict[Ref, str | None]()
    if len({write.node for write in change.writes}) > 1:
        for write in change.writes:
            for ref in items_of(table, write.after or write.value):
                nodes.setdefault(ref, write.node)
    return nodes
