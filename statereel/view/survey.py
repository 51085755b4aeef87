"""What the Design page needs of all the snapshots of one graph, gathered in one pass that keeps none of them."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from statereel.model.records import Snapshot, Task
from statereel.model.run import Run
from statereel.model.sizes import state_sizes

_MOST_COLUMNS = 120
_MOST_POINTS = 400


def indexes_at(run: Run, path: list[str]) -> list[int]:
    wanted = tuple(path)
    return [index for index, item in enumerate(run.outline) if item.path == wanted]


def _writer(snapshot: Snapshot, node: str | None) -> str:
    if not node and snapshot.edit and snapshot.edit.origin != "person":
        return "input"
    return node or ("you" if snapshot.source == "edit" else "input")


def _sent_keys(snapshot: Snapshot, task: Task) -> set[str] | None:
    if task.send is None or task.input is None:
        return None
    table = snapshot.table
    payload = table.entries(task.input) if table.kind(task.input) == "dict" else table.view(task.input)
    return set(payload) if isinstance(payload, dict) else None


class Survey:
    """Of the graph itself, or of the subgraph at `path`. Its dicts of None are sets in order of appearance."""

    def __init__(self, run: Run, path: list[str]) -> None:
        self.indexes = indexes_at(run, path)
        self.fields: dict[str, None] = {}
        self.writers: dict[str, dict[str, None]] = {}
        self.ran_again: dict[str, None] = {}
        self.sent: dict[str, set[str] | None] = {}
        """By node, the keys of its Sends. None once it was given the state, or a Send whose keys are not known."""
        self._cells: dict[tuple[str, int], dict[str, Any]] = {}
        totals = [sum(sizes.values()) for sizes in state_sizes(run.table, self._noted(run))]
        stored = list(accumulate(totals))
        stride = -(-len(totals) // _MOST_POINTS)
        self.sizes = [
            {"snapshot": self.indexes[i], "state": totals[i], "stored": stored[i]}
            for i in range((len(totals) - 1) % stride, len(totals), stride)
        ]

    @property
    def write_map(self) -> list[dict[str, Any]]:
        """A cell for each field and snapshot with a write; a long run shares a column among several."""
        return list(self._cells.values())

    def _noted(self, run: Run) -> Iterator[Snapshot]:
        width = -(-len(self.indexes) // _MOST_COLUMNS)
        for i, index in enumerate(self.indexes):
            snapshot = run.snapshots[index]
            self._note(snapshot, column=self.indexes[i - i % width])
            yield snapshot

    def _note(self, snapshot: Snapshot, column: int) -> None:
        self.fields |= dict.fromkeys(snapshot.state)
        for task in snapshot.tasks:
            if task.ran_before + len(task.attempts) > 1 and not task.reused:
                self.ran_again[task.node] = None
            if not task.called and (earlier := self.sent.get(task.node, set())) is not None:
                keys = _sent_keys(snapshot, task)
                self.sent[task.node] = None if keys is None else earlier | keys
        for change in snapshot.changes:
            if not change.writes:
                continue
            writers = dict.fromkeys(_writer(snapshot, write.node) for write in change.writes)
            self.writers.setdefault(change.field, {}).update(writers)
            empty = {"field": change.field, "snapshot": column, "by": ", ".join(writers), "writes": 0}
            self._cells.setdefault((change.field, column), empty)["writes"] += len(change.writes)
