"""Lines two runs up by what they did: turn with turn, step with step, worker with worker."""

import math
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, zip_longest
from typing import NamedTuple, TypeVar

from statereel.model.messages import fingerprint, messages_in
from statereel.model.records import Snapshot, parent_of
from statereel.model.run import Run
from statereel.model.timeline import Outline
from statereel.model.values import Ref

T = TypeVar("T")


class Place(NamedTuple):
    """Stands for a snapshot, so that lining up a long run reads and holds next to none."""

    run: Run
    at: int

    def read(self) -> Snapshot:
        return self.run.snapshots[self.at]


@dataclass(slots=True)
class Row:
    """One moment of two runs. A side that did nothing then stays where it was, or is None if that is elsewhere."""

    left_place: Place | None
    right_place: Place | None
    moved: list[bool] = field(default_factory=list)

    @property
    def left(self) -> Snapshot | None:
        return self.left_place.read() if self.left_place else None

    @property
    def right(self) -> Snapshot | None:
        return self.right_place.read() if self.right_place else None


@dataclass(slots=True)
class _Step:
    """A step or an input, with the subgraph calls that it made and the edits that followed it."""

    nodes: frozenset[str] = frozenset()
    calls: list["_Call"] = field(default_factory=list)
    place: Place | None = None
    """None where the step did not finish."""
    edits: list[Place] = field(default_factory=list)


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
        if before := last.edits[-1] if last.edits else last.place:
            self.turns[-1].append(_Step(_as_set(before.run.outline[before.at].next)))
        return self.turns[-1][-1]

    def add(self, place: Place, item: Outline) -> None:
        if item.source == "input" or not self.turns:
            self.turns.append([_Step(place=place)])
        elif item.source == "edit":
            self.turns[-1][-1].edits.append(place)
        else:
            step = self.open_step()
            step.place, step.nodes = place, _as_set(item.nodes)


@lru_cache(maxsize=256)
def _as_set(nodes: tuple[str, ...]) -> frozenset[str]:
    """Shared, since a long loop has the same few."""
    return frozenset(nodes)


def align(left: Run, right: Run) -> list[Row]:
    """Every snapshot of both runs once, in the order of their making as far as parallel workers allow."""
    rows = _call_rows(_calls(left), _calls(right))
    last_left = last_right = None
    for row in rows:
        last_left = row.left_place if row.moved[0] else last_left
        last_right = row.right_place if row.moved[1] else last_right
        # To stay on a snapshot that it has since left would be to go back.
        if row.left_place is not last_left:
            row.left_place = None
        if row.right_place is not last_right:
            row.right_place = None
    return rows


def _calls(run: Run) -> _Call:
    root = _Call()
    by_task: dict[str | None, _Call] = {None: root}
    by_path: dict[tuple[str, ...], _Call] = {}
    for index, item in enumerate(run.outline):
        # A subgraph with a checkpointer of its own has one `task` for all its calls, and it holds no task ids.
        if item.task and (item.task not in by_task or item.source == "input"):
            call = _Call(item.path[-1], item.sends[-1] if item.sends else None)
            around = by_task.get(parent_of(item.task)) or by_path.get(item.path[:-1], root)
            around.open_step().calls.append(call)
            by_task[item.task] = by_path[item.path] = call
        by_task[item.task].add(Place(run, index), item)
    return root


def _call_rows(left: _Call | None, right: _Call | None) -> list[Row]:
    rows: list[Row] = []
    stays = Row(None, None)

    def add(one: Place | None, other: Place | None) -> None:
        nonlocal stays
        if one or other:
            stays = Row(one or stays.left_place, other or stays.right_place, [one is not None, other is not None])
            rows.append(stays)

    for left_turn, right_turn in zip_longest(left.turns if left else [], right.turns if right else []):
        for left_step, right_step in _in_order(left_turn or [], right_turn or [], lambda step: step.nodes):
            one, other = left_step or _Step(), right_step or _Step()
            if one.calls or other.calls:
                rows += _interleaved([_call_rows(*pair) for pair in _counterparts(one.calls, other.calls)])
            add(one.place, other.place)
            for edits in _in_order(one.edits, other.edits, _given):
                add(*edits)
    return rows


def _given(place: Place | None) -> Hashable:
    """What an input or an edit wrote, less its ids."""
    if place is None:
        return None
    snapshot = place.read()

    def said(ref: Ref) -> Hashable:
        return tuple(map(fingerprint, messages_in(snapshot.table, ref))) or ref

    return frozenset((change.field, said(write.value)) for change in snapshot.changes for write in change.writes)


def _branch(place: Place | None) -> Hashable:
    return place and tuple(place.read().branch)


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
        lambda call: (call.node, call.send, _given(call.turns[0][0].place), _branch(call.turns[0][0].place)),
        lambda call: (call.node, call.send, _given(call.turns[0][0].place)),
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
        (row.right_place.at, row.left_place.at)
        for rows in workers
        for row in rows
        if row.left_place and row.right_place and all(row.moved)
    )
    # For each of those in the right run's order, the earliest left index of it and all that follow it.
    earliest = list(accumulate((index for _, index in reversed(both)), min, initial=math.inf))[::-1]
    placed: list[tuple[tuple[float, int], Row]] = []
    for rows in workers:
        previous = -1
        for row in rows:
            if row.left_place and row.moved[0]:
                previous = row.left_place.at
                placed.append(((previous, -1), row))
            elif row.right_place:
                before = earliest[bisect(both, (row.right_place.at, 0))]
                placed.append(((max(previous, before - 1), row.right_place.at), row))
    return [row for _, row in sorted(placed, key=lambda item: item[0])]
