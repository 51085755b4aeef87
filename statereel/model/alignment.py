"""Lines two runs up by what they did: turn with turn, step with step, worker with worker."""

import math
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import TypeVar

from statereel.model.messages import fingerprint, messages_in
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref

T = TypeVar("T")


@dataclass
class Row:
    """One moment of two runs. A side that did nothing then stays where it was, or is None if that is elsewhere."""

    left: Snapshot | None
    right: Snapshot | None
    moved: list[bool] = field(default_factory=list)


@dataclass
class _Step:
    """A step or an input, with the subgraph calls that it made and the edits that followed it."""

    nodes: frozenset[str] = frozenset()
    calls: list["_Call"] = field(default_factory=list)
    snapshot: Snapshot | None = None
    """None where the step did not finish."""
    edits: list[Snapshot] = field(default_factory=list)


@dataclass
class _Call:
    """The graph itself, or one call of a subgraph."""

    node: str = ""
    send: int | None = None
    turns: list[list[_Step]] = field(default_factory=list)

    def open_step(self) -> _Step:
        """The step that is under way."""
        if not self.turns:
            self.turns.append([_Step()])
        last = self.turns[-1][-1]
        if before := last.edits[-1] if last.edits else last.snapshot:
            self.turns[-1].append(_Step(frozenset(before.next)))
        return self.turns[-1][-1]

    def add(self, snapshot: Snapshot) -> None:
        if snapshot.source == "input" or not self.turns:
            self.turns.append([_Step(snapshot=snapshot)])
        elif snapshot.source == "edit":
            self.turns[-1][-1].edits.append(snapshot)
        else:
            step = self.open_step()
            step.snapshot, step.nodes = snapshot, frozenset(snapshot.nodes)


def align(left: Run, right: Run) -> list[Row]:
    """Every snapshot of both runs once, in the order of their making as far as parallel workers allow."""
    rows = _call_rows(_outline(left), _outline(right))
    last_left = last_right = None
    for row in rows:
        last_left = row.left if row.moved[0] else last_left
        last_right = row.right if row.moved[1] else last_right
        # To stay on a snapshot that it has since left would be to go back.
        if row.left is not last_left:
            row.left = None
        if row.right is not last_right:
            row.right = None
    return rows


def _outline(run: Run) -> _Call:
    root = _Call()
    by_task: dict[str | None, _Call] = {None: root}
    by_path: dict[tuple[str, ...], _Call] = {}
    for snapshot in run.snapshots:
        # A subgraph with a checkpointer of its own has one `task` for all its calls, and it holds no task ids.
        if snapshot.task and (snapshot.task not in by_task or snapshot.source == "input"):
            call = _Call(snapshot.path[-1], snapshot.sends[-1] if snapshot.sends else None)
            around = by_task.get(snapshot.parent_task) or by_path.get(tuple(snapshot.path[:-1]), root)
            around.open_step().calls.append(call)
            by_task[snapshot.task] = by_path[tuple(snapshot.path)] = call
        by_task[snapshot.task].add(snapshot)
    return root


def _call_rows(left: _Call | None, right: _Call | None) -> list[Row]:
    rows: list[Row] = []
    stays = Row(None, None)

    def add(one: Snapshot | None, other: Snapshot | None) -> None:
        nonlocal stays
        if one or other:
            stays = Row(one or stays.left, other or stays.right, [one is not None, other is not None])
            rows.append(stays)

    for left_turn, right_turn in zip_longest(left.turns if left else [], right.turns if right else []):
        for left_step, right_step in _in_order(left_turn or [], right_turn or [], lambda step: step.nodes):
            one, other = left_step or _Step(), right_step or _Step()
            rows += _interleaved([_call_rows(*pair) for pair in _counterparts(one.calls, other.calls)])
            add(one.snapshot, other.snapshot)
            for edits in _in_order(one.edits, other.edits, _given):
                add(*edits)
    return rows


def _given(snapshot: Snapshot | None) -> Hashable:
    """What an input or an edit wrote, less its ids."""
    if snapshot is None:
        return None

    def said(ref: Ref) -> Hashable:
        return tuple(map(fingerprint, messages_in(snapshot.table, ref))) or ref

    return frozenset((change.field, said(write.value)) for change in snapshot.changes for write in change.writes)


def _in_order(left: list[T], right: list[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T | None, T | None]]:
    """Pairs like items as early as it can, so that a loop's first rounds meet. What lies between goes side by side."""
    keys = [key(item) for item in left], [key(item) for item in right]
    i = j = 0
    while meeting := _next_meeting(keys[0], keys[1], i, j):
        yield from zip_longest(left[i : meeting[0]], right[j : meeting[1]])
        yield left[meeting[0]], right[meeting[1]]
        i, j = meeting[0] + 1, meeting[1] + 1
    yield from zip_longest(left[i:], right[j:])


def _next_meeting(left: list[Hashable], right: list[Hashable], i: int, j: int) -> tuple[int, int] | None:
    """The nearest positions from `i` and `j` on that hold the same key."""
    seen_left: dict[Hashable, int] = {}
    seen_right: dict[Hashable, int] = {}
    while i < len(left) or j < len(right):
        if i < len(left):
            seen_left.setdefault(left[i], i)
        if j < len(right):
            seen_right.setdefault(right[j], j)
        latest = [*left[i : i + 1], *right[j : j + 1]]
        meetings = [(seen_left[key], seen_right[key]) for key in latest if key in seen_left and key in seen_right]
        if meetings:
            return min(meetings, key=sum)
        i, j = i + 1, j + 1
    return None


def _counterparts(left: list[_Call], right: list[_Call]) -> list[tuple[_Call | None, _Call | None]]:
    """Calls of one node pair by their Send index. Their input decides among those that share one."""
    likenesses: list[Callable[[_Call], Hashable]] = [
        lambda call: (call.node, call.send, _given(call.turns[0][0].snapshot)),
        lambda call: (call.node, call.send),
        lambda call: call.node,
    ]
    left, right = (sorted(calls, key=lambda call: call.send or 0) for calls in (left, right))
    pairs: list[tuple[_Call | None, _Call | None]] = []
    for likeness in likenesses:
        waiting: dict[Hashable, deque[_Call]] = defaultdict(deque)
        for call in right:
            waiting[likeness(call)].append(call)
        alone = []
        for call in left:
            if alike := waiting[likeness(call)]:
                pairs.append((call, alike.popleft()))
            else:
                alone.append(call)
        left, right = alone, [call for calls in waiting.values() for call in calls]
    return [*pairs, *((call, None) for call in left), *((None, call) for call in right)]


def _interleaved(workers: list[list[Row]]) -> list[Row]:
    """Parallel workers' rows in the left run's order, with those that only the right has where it made them."""
    both = sorted(
        (row.right.index, row.left.index)
        for rows in workers
        for row in rows
        if row.left and row.right and all(row.moved)
    )
    # For each of those in the right run's order, the earliest left index of it and all that follow it.
    earliest = list(accumulate((index for _, index in reversed(both)), min, initial=math.inf))[::-1]
    placed: list[tuple[tuple[float, int], Row]] = []
    for rows in workers:
        previous = -1
        for row in rows:
            if row.left and row.moved[0]:
                previous = row.left.index
                placed.append(((previous, -1), row))
            elif row.right:
                before = earliest[bisect(both, (row.right.index, 0))]
                placed.append(((max(previous, before - 1), row.right.index), row))
    return [row for _, row in sorted(placed, key=lambda item: item[0])]
