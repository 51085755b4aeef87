"""Two snapshots, or two runs, side by side. Fresh ids alone are never a difference."""

from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from statereel.model.alignment import Row
from statereel.model.diff import path_changes_in
from statereel.model.messages import Message, fingerprint, messages_in
from statereel.model.records import Change, Snapshot
from statereel.model.run import Run
from statereel.model.sameness import (
    answered_calls,
    is_readdressed,
    same,
    same_messages,
    same_refs,
    says_the_same,
    substance,
)
from statereel.model.values import Ref, Values


@dataclass
class Match:
    """A message on the left, on the right, or on both."""

    left: Message | None
    right: Message | None
    same: bool = False
    parts: list[dict[str, str]] = field(default_factory=list)
    """Where a message on both sides differs, by path, other than in a plain text."""


@dataclass
class Difference:
    field: str
    left: Ref | None
    right: Ref | None
    matches: list[Match] | None = None


@dataclass
class Side:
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
    places = _places(left, right, left_run, right_run)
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
        # The result is as it was. If its call changed or went, the difference shows there.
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
    old, new = substance(one), substance(other)
    if isinstance(old.get("content"), str) and isinstance(new.get("content"), str):
        del old["content"], new["content"]
    return path_changes_in(old, new)


def _places(
    left: list[Message], right: list[Message], left_run: Run, right_run: Run
) -> list[tuple[int | None, int | None]]:
    """The position of each message and of its counterpart: by id where the runs share it, else by what it says."""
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
    """What the state does not hold: the graph, the context, the config and the model."""
    run = side.run
    invocation = run.invocations[side.snapshot.invocation if side.snapshot else 0]
    return {
        "graph": invocation.target.name if invocation.target else run.graph,
        "context": run.view(invocation.context) or {},
        "config": run.view(invocation.config) or {},
        "model": vars(invocation.endpoint) if invocation.endpoint else "the graph's own",
    }


def differing_settings(left: Side, right: Side) -> dict[str, tuple[Any, Any]]:
    old, new = settings_of(left), settings_of(right)
    return {name: (old[name], new[name]) for name in old if not same(old[name], new[name])}


def first_parting(left: Run, right: Run, rows: list[Row]) -> int | None:
    """The first row at which only one run did something, other nodes ran, or the states differ."""
    shared = max(_inherited(left, right), _inherited(right, left))
    for i, row in enumerate(rows):
        if not (row.left_place and row.right_place and all(row.moved)):
            return i
        if row.left_place.at == row.right_place.at < shared:
            continue
        one, other = row.left_place.read(), row.right_place.read()
        if set(one.nodes) != set(other.nodes):
            return i
        if any(_difference(Side(left, one), Side(right, other), name) for name in _fields_in_doubt(one, other)):
            return i
    return None


def _inherited(run: Run, other: Run) -> int:
    """How many snapshots at the start of `run` are known, without reading them, to be those of `other`."""
    if run.id == other.id:
        return len(run.snapshots)
    if run.parent and run.parent.run == other.id:
        return run.parent.at + 1
    if run.parent and other.parent and run.parent.run == other.parent.run:
        return min(run.parent.at, other.parent.at) + 1
    return 0


def _fields_in_doubt(left: Snapshot, right: Snapshot) -> set[str]:
    """Given that all before was the same. That spares reading a long history at each row."""
    if left.index == 0 or (left.path and left.source == "input") or left.state.keys() != right.state.keys():
        return {*left.state, *right.state}
    old, new = ({change.field: change for change in snapshot.changes} for snapshot in (left, right))
    doubted = set()
    for name in {*old, *new}:
        ends = _new_end(left.table, old.get(name)), _new_end(right.table, new.get(name))
        if ends[0] is None or ends[1] is None or not same_messages(ends[0], ends[1]):
            doubted.add(name)
        elif left.table.length(left.state[name]) != right.table.length(right.state[name]):
            doubted.add(name)  # one side appended the call that the other had before
    return doubted


def _new_end(table: Values, change: Change | None) -> list[Message] | None:
    """The messages that a change appended, from the call that they answer on. None if it is not that simple."""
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
