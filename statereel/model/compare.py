"""Compares two runs: aligns their snapshots, then finds the fields and messages that differ.

Runs are aligned by what they did: turn with turn, step with step, and subgraph call with subgraph call. Newly generated
ids alone never count as a difference.
"""

import math
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple, TypeVar

from statereel.model.changes import path_changes_in
from statereel.model.deltas import common_length
from statereel.model.equality import (
    answered_calls,
    is_readdressed,
    normalize_message,
    same,
    same_messages,
    same_refs,
    says_the_same,
)
from statereel.model.messages import Message, fingerprint, messages_in
from statereel.model.records import Change, Snapshot, parent_of, to_data
from statereel.model.request_diff import scope_phrase
from statereel.model.run import Outline, Run
from statereel.model.values import Ref, Values

T = TypeVar("T")


# Aligning two runs


class SnapshotHandle(NamedTuple):
    """Points to a snapshot without reading it, so that aligning a long run needs little memory."""

    run: Run
    at: int

    def read(self) -> Snapshot:
        return self.run.snapshots[self.at]


@dataclass(slots=True)
class AlignedRow:
    """Two snapshots, one from each run, that correspond to each other.

    A run that did nothing at this point repeats its previous snapshot, or has None if that was in another subgraph
    call.
    """

    left_place: SnapshotHandle | None
    right_place: SnapshotHandle | None
    moved: list[bool] = field(default_factory=list)
    """For the left and the right run, whether its snapshot is new in this row."""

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
    calls: list["_GraphCall"] = field(default_factory=list)
    place: SnapshotHandle | None = None
    """None where the step did not finish."""
    edits: list[SnapshotHandle] = field(default_factory=list)


@dataclass
class _GraphCall:
    """The root graph, or one call of a subgraph, with its steps grouped into turns."""

    node: str = ""
    send: int | None = None
    turns: list[list[_Step]] = field(default_factory=list)

    def open_step(self) -> _Step:
        """Returns the step that is in progress, and starts one if the last has finished."""
        if not self.turns:
            self.turns.append([_Step()])
        last = self.turns[-1][-1]
        if before := last.edits[-1] if last.edits else last.place:
            self.turns[-1].append(_Step(_as_set(before.run.outline[before.at].next)))
        return self.turns[-1][-1]

    def add(self, place: SnapshotHandle, item: Outline) -> None:
        if item.source == "input" or not self.turns:
            self.turns.append([_Step(place=place)])
        elif item.source == "edit":
            self.turns[-1][-1].edits.append(place)
        else:
            step = self.open_step()
            step.place, step.nodes = place, _as_set(item.nodes)


@lru_cache(maxsize=256)
def _as_set(nodes: tuple[str, ...]) -> frozenset[str]:
    """Caches the sets, since a long loop repeats the same few."""
    return frozenset(nodes)


class Alignment(Sequence[AlignedRow]):
    """The rows of two runs. The first `in_step` pair equal indexes, and are made only when they are read."""

    def __init__(self, left: Run, right: Run, in_step: int, rest: list[AlignedRow]) -> None:
        self._left, self._right, self.in_step, self.rest = left, right, in_step, rest

    def __len__(self) -> int:
        return self.in_step + len(self.rest)

    def __getitem__(self, position: Any) -> Any:
        at = range(len(self))[position]
        if isinstance(at, range):
            return [self[each] for each in at]
        if at >= self.in_step:
            return self.rest[at - self.in_step]
        return AlignedRow(SnapshotHandle(self._left, at), SnapshotHandle(self._right, at), [True, True])


def _in_step(left: Run, right: Run) -> int:
    """Returns the index of the last snapshot up to which both runs ran the same nodes, with no subgraph or edit."""
    alike = left.outline[: common_length(left.outline, 0, right.outline, 0)]
    plain = next((at for at, item in enumerate(alike) if item.task or item.source == "edit"), len(alike))
    return max(0, plain - 1)


def align(left: Run, right: Run) -> Alignment:
    """Returns rows that cover every snapshot of both runs, in order as far as parallel subgraph calls allow."""
    start = _in_step(left, right)
    rows = _call_rows(_call_tree(left, start), _call_tree(right, start))
    last_left = last_right = None
    for row in rows:
        last_left = row.left_place if row.moved[0] else last_left
        last_right = row.right_place if row.moved[1] else last_right
        # A run that has moved on to another snapshot must not appear to return to this one.
        if row.left_place is not last_left:
            row.left_place = None
        if row.right_place is not last_right:
            row.right_place = None
    return Alignment(left, right, start, rows)


def _call_tree(run: Run, start: int) -> _GraphCall:
    """Groups a run's snapshots from `start` on into nested graph calls, and returns the root."""
    root = _GraphCall()
    by_task: dict[str | None, _GraphCall] = {None: root}
    by_path: dict[tuple[str, ...], _GraphCall] = {}
    for index, item in enumerate(run.outline[start:], start):
        # A subgraph with a checkpointer of its own has one `task` for all its calls, and it holds no task ids.
        if item.task and (item.task not in by_task or item.source == "input"):
            call = _GraphCall(item.path[-1], item.sends[-1] if item.sends else None)
            around = by_task.get(parent_of(item.task)) or by_path.get(item.path[:-1], root)
            around.open_step().calls.append(call)
            by_task[item.task] = by_path[item.path] = call
        by_task[item.task].add(SnapshotHandle(run, index), item)
    return root


def _call_rows(left: _GraphCall | None, right: _GraphCall | None) -> list[AlignedRow]:
    rows: list[AlignedRow] = []
    stays, no_step = AlignedRow(None, None), _Step()

    def add(one: SnapshotHandle | None, other: SnapshotHandle | None) -> None:
        nonlocal stays
        if one or other:
            stays = AlignedRow(
                one or stays.left_place, other or stays.right_place, [one is not None, other is not None]
            )
            rows.append(stays)

    for left_turn, right_turn in zip_longest(left.turns if left else [], right.turns if right else []):
        for left_step, right_step in _paired_in_order(left_turn or [], right_turn or [], lambda step: step.nodes):
            one, other = left_step or no_step, right_step or no_step
            if one.calls or other.calls:
                rows += _interleaved([_call_rows(*pair) for pair in _counterparts(one.calls, other.calls)])
            add(one.place, other.place)
            if one.edits or other.edits:
                for edits in _paired_in_order(one.edits, other.edits, _written_key):
                    add(*edits)
    return rows


def _written_key(place: SnapshotHandle | None) -> Hashable:
    """Returns a key for what an input or an edit wrote, without message ids."""
    if place is None:
        return None
    snapshot = place.read()

    def said(ref: Ref) -> Hashable:
        return tuple(map(fingerprint, messages_in(snapshot.table, ref))) or ref

    return frozenset((change.field, said(write.value)) for change in snapshot.changes for write in change.writes)


def _branch(place: SnapshotHandle | None) -> Hashable:
    return place and tuple(place.read().branch)


def _paired_in_order(
    left: list[T], right: list[T], key: Callable[[T], Hashable]
) -> Iterator[tuple[T | None, T | None]]:
    """Pairs items with equal keys as early as possible, so that the first rounds of two loops meet.

    The items between two such pairs are paired by position.
    """
    keys = [key(item) for item in left], [key(item) for item in right]
    i = j = 0
    while meeting := _next_meeting(keys[0], keys[1], i, j):
        yield from zip_longest(left[i : meeting[0]], right[j : meeting[1]])
        yield left[meeting[0]], right[meeting[1]]
        i, j = meeting[0] + 1, meeting[1] + 1
    yield from zip_longest(left[i:], right[j:])


def _next_meeting(left: list[Hashable], right: list[Hashable], i: int, j: int) -> tuple[int, int] | None:
    """Returns the nearest positions, from `i` and `j` onwards, that hold the same key."""
    if i >= len(left) or j >= len(right):
        return None
    if left[i] == right[j]:
        return i, j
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


def _counterparts(left: list[_GraphCall], right: list[_GraphCall]) -> list[tuple[_GraphCall | None, _GraphCall | None]]:
    """Pairs the subgraph calls of each node by Send position. Their input decides between equal positions."""
    likenesses: list[Callable[[_GraphCall], Hashable]] = [
        lambda call: (call.node, call.send, _written_key(call.turns[0][0].place), _branch(call.turns[0][0].place)),
        lambda call: (call.node, call.send, _written_key(call.turns[0][0].place)),
        lambda call: (call.node, call.send),
        lambda call: call.node,
    ]
    left, right = (sorted(calls, key=lambda call: call.send or 0) for calls in (left, right))
    pairs: list[tuple[_GraphCall | None, _GraphCall | None]] = []
    for likeness in likenesses:
        waiting: dict[Hashable, deque[_GraphCall]] = defaultdict(deque)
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


def _interleaved(workers: list[list[AlignedRow]]) -> list[AlignedRow]:
    """Merges the rows of parallel calls in the left run's order.

    Rows that only the right run has go where it made them.
    """
    both = sorted(
        (row.right_place.at, row.left_place.at)
        for rows in workers
        for row in rows
        if row.left_place and row.right_place and all(row.moved)
    )
    # For each of those in the right run's order, the earliest left index of it and all that follow it.
    earliest = list(accumulate((index for _, index in reversed(both)), min, initial=math.inf))[::-1]
    placed: list[tuple[tuple[float, int], AlignedRow]] = []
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


# Comparing two snapshots


@dataclass
class Match:
    """A message that is in the left history, in the right one, or in both."""

    left: Message | None
    right: Message | None
    same: bool = False
    parts: list[dict[str, str]] = field(default_factory=list)
    """For a message on both sides, the paths at which it differs, apart from plain text content."""


@dataclass
class Difference:
    """A field whose value differs between two snapshots."""

    field: str
    left: Ref | None
    right: Ref | None
    matches: list[Match] | None = None
    """For a list of messages, each message with its counterpart."""


@dataclass
class Side:
    """One side of a comparison: a run, and its snapshot if it has one at this point."""

    run: Run
    snapshot: Snapshot | None

    @property
    def state(self) -> dict[str, Ref]:
        return self.snapshot.state if self.snapshot else {}


def _is_chat(table: Values, ref: Ref | None) -> bool:
    if ref is None or table.kind(ref) != "list":
        return ref is None
    return all(table.kind(item) == "message" for item in table.items(ref))


def differences(left: Side, right: Side) -> list[Difference]:
    found = (_difference(left, right, name) for name in {**left.state, **right.state})
    return [difference for difference in found if difference]


def _difference(left: Side, right: Side, name: str) -> Difference | None:
    a, b = left.state.get(name), right.state.get(name)
    if a == b:
        return None
    sides = (left.run.table, a), (right.run.table, b)
    if any(table.is_messages(ref) for table, ref in sides) and all(_is_chat(*side) for side in sides):
        old, new = messages_in(*sides[0]), messages_in(*sides[1])
        if same_messages(old, new):
            return None
        return Difference(name, a, b, match_messages(old, new, left.run, right.run))
    if a and b and same_refs(left.run.table, a, right.run.table, b):
        return None
    return Difference(name, a, b)


def match_messages(left: list[Message], right: list[Message], left_run: Run, right_run: Run) -> list[Match]:
    """Pairs the messages of two histories, and says how each pair differs."""
    places = _paired_positions(left, right, left_run, right_run)
    paired = {i: j for i, j in places if i is not None and j is not None}
    alike = {i for i, j in paired.items() if says_the_same(left[i], right[j])}
    callers_alike = alike, {paired[i] for i in alike}
    answered = answered_calls(left), answered_calls(right)

    def answers_another_call(i: int, j: int) -> bool:
        one, other = answered[0].get(i), answered[1].get(j)
        if one is None and other is None:
            return is_readdressed(left[i], right[j])
        if one and other and (paired.get(one[0]), one[1]) == other:
            return False
        if left[i].get("tool_call_id") != right[j].get("tool_call_id"):
            return True
        # The result is unchanged. If its call was changed or removed, the difference is shown on the call.
        return bool((one and one[0] in callers_alike[0]) or (other and other[0] in callers_alike[1]))

    matches = []
    for i, j in places:
        if i is None or j is None:
            matches.append(Match(None if i is None else left[i], None if j is None else right[j]))
            continue
        parts = [] if i in alike else _differing_parts(left[i], right[j])
        if answers_another_call(i, j):
            old, new = _answering(left[i], answered[0].get(i)), _answering(right[j], answered[1].get(j))
            parts.append({"path": ".tool_call_id", "before": old, "after": new})
        matches.append(Match(left[i], right[j], i in alike and not parts, parts))
    return matches


def _answering(result: Message, call: tuple[int, int] | None) -> str:
    place = f"call {call[1] + 1} of message {call[0] + 1}" if call else "no such call"
    return f"{result.get('tool_call_id')} ({place})"


def _differing_parts(one: Message, other: Message) -> list[dict[str, str]]:
    old, new = normalize_message(one), normalize_message(other)
    if isinstance(old.get("content"), str) and isinstance(new.get("content"), str):
        del old["content"], new["content"]
    return path_changes_in(old, new)


def _paired_positions(
    left: list[Message], right: list[Message], left_run: Run, right_run: Run
) -> list[tuple[int | None, int | None]]:
    """Pairs message positions by id if the runs share that id, and otherwise by content."""
    related, one_run = left_run.tree == right_run.tree, left_run.id == right_run.id
    shared = {m["id"] for m in left} & {m["id"] for m in right} - {None} if related else set()

    def key(message: Message) -> Any:
        return message["id"] if message["id"] in shared or (one_run and message["id"]) else (fingerprint(message),)

    keys = [[key(message) for message in side] for side in (left, right)]
    start = next((i for i, (a, b) in enumerate(zip(*keys, strict=False)) if a != b), min(map(len, keys)))
    places: list[tuple[int | None, int | None]] = [(i, i) for i in range(start)]
    for tag, *bounds in SequenceMatcher(None, keys[0][start:], keys[1][start:], autojunk=False).get_opcodes():
        i, left_end, j, right_end = (start + bound for bound in bounds)
        # Independent runs share no ids, so the same kind of message in the same place is its counterpart.
        while (
            i < left_end and j < right_end and (tag == "equal" or (not related and left[i]["type"] == right[j]["type"]))
        ):
            places.append((i, j))
            i, j = i + 1, j + 1
        places += [*((k, None) for k in range(i, left_end)), *((None, k) for k in range(j, right_end))]
    return places


def settings_of(side: Side) -> dict[str, Any]:
    """Returns the settings that are not part of the state: the graph, context, config, model and request changes."""
    run = side.run
    invocation = run.invocations[side.snapshot.invocation if side.snapshot else 0]
    changes = [
        to_data(replace(change, scope=None)) | {"for": scope_phrase(change)} for change in invocation.request_changes
    ]
    return {
        "graph": invocation.target.name if invocation.target else run.graph,
        "context": run.view(invocation.context) or {},
        "config": run.view(invocation.config) or {},
        "model": vars(invocation.endpoint) if invocation.endpoint else "the graph's own",
        "request": changes or "as the code built it",
    }


def differing_settings(left: Side, right: Side) -> dict[str, tuple[Any, Any]]:
    """Returns each setting that differs, with its left and right values."""
    old, new = settings_of(left), settings_of(right)
    return {name: (old[name], new[name]) for name in old if not same(old[name], new[name])}


def first_divergence(left: Run, right: Run, rows: Alignment) -> int | None:
    """Returns the index of the first row in which only one run moved, other nodes ran, or the states differ."""
    shared = max(_inherited(left, right), _inherited(right, left))
    for i in range(min(shared, rows.in_step), len(rows)):
        row = rows[i]
        if not (row.left_place and row.right_place and all(row.moved)):
            return i
        if row.left_place.at == row.right_place.at < shared:
            continue
        one, other = row.left_place.read(), row.right_place.read()
        if set(one.nodes) != set(other.nodes):
            return i
        if any(_difference(Side(left, one), Side(right, other), name) for name in _fields_to_compare(one, other)):
            return i
    return None


def _inherited(run: Run, other: Run) -> int:
    """Returns how many snapshots at the start of `run` are known to be shared with `other`, without reading any."""
    if run.id == other.id:
        return len(run.snapshots)
    if run.parent and run.parent.run == other.id:
        return run.parent.at + 1
    if run.parent and other.parent and run.parent.run == other.parent.run:
        return min(run.parent.at, other.parent.at) + 1
    return 0


def _fields_to_compare(left: Snapshot, right: Snapshot) -> set[str]:
    """Returns the fields that may differ, given that all earlier rows were the same.

    This avoids reading a long history again at each row.
    """
    if left.index == 0 or (left.path and left.source == "input") or left.state.keys() != right.state.keys():
        return {*left.state, *right.state}
    old, new = ({change.field: change for change in snapshot.changes} for snapshot in (left, right))
    doubted = set()
    for name in {*old, *new}:
        ends = _appended_messages(left.table, old.get(name)), _appended_messages(right.table, new.get(name))
        if ends[0] is None or ends[1] is None or not same_messages(ends[0], ends[1]):
            doubted.add(name)
        elif left.table.length(left.state[name]) != right.table.length(right.state[name]):
            doubted.add(name)  # one side appended the call that the other had before
    return doubted


def _appended_messages(table: Values, change: Change | None) -> list[Message] | None:
    """Returns the messages that a change appended, starting from the call that they answer.

    Returns None if the change did more than append, or if a result's call is further back.
    """
    if not (change and change.messages and change.before and change.after):
        return None
    tail = table.appended(change.before, change.after)
    if not tail:
        return None
    items = table.items(change.after)
    start = len(items) - len(tail)
    while start > 0 and table.kind(items[start]) == "message" and table.parsed(items[start])["type"] == "tool":
        start -= 1
    if any(table.kind(item) != "message" for item in items[start:]):
        return None
    end = [table.parsed(item) for item in items[start:]]
    results = sum(message["type"] == "tool" for message in end)
    return end if len(answered_calls(end)) == results else None
