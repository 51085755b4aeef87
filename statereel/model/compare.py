"""Two snapshots, or two runs, side by side. Fresh ids alone are never a difference."""

from collections import Counter
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from statereel.model.messages import Message, fingerprint, messages_in
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref, Values


@dataclass
class Match:
    """A message on the left, on the right, or on both."""

    left: Message | None
    right: Message | None
    same: bool = False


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


@dataclass
class Row:
    """One moment of two runs. A side that has no snapshot of its own then stays where it was."""

    left: Snapshot | None
    right: Snapshot | None
    moved: list[bool] = field(default_factory=list)


def _is_chat(table: Values, ref: Ref | None) -> bool:
    if ref is None or table.kind(ref) != "list":
        return ref is None
    return all(table.kind(item) == "message" for item in table.items(ref))


def differences(left: Side, right: Side) -> list[Difference]:
    found = []
    for name in {**left.state, **right.state}:
        a, b = left.state.get(name), right.state.get(name)
        if a == b:
            continue
        sides = (left.run.table, a), (right.run.table, b)
        if any(table.is_messages(ref) for table, ref in sides) and all(_is_chat(*side) for side in sides):
            matches = match_messages(messages_in(*sides[0]), messages_in(*sides[1]), left.run, right.run)
            if not all(match.same for match in matches):
                found.append(Difference(name, a, b, matches))
        elif a is None or b is None or left.run.view(a) != right.run.view(b):
            found.append(Difference(name, a, b))
    return found


def match_messages(left: list[Message], right: list[Message], left_run: Run, right_run: Run) -> list[Match]:
    related, one_run = left_run.tree == right_run.tree, left_run.id == right_run.id
    shared = {m["id"] for m in left} & {m["id"] for m in right} - {None} if related else set()

    def key(message: Message) -> Any:
        return message["id"] if message["id"] in shared or (one_run and message["id"]) else (fingerprint(message),)

    keys = [[key(message) for message in side] for side in (left, right)]
    start = next((i for i, (a, b) in enumerate(zip(*keys, strict=False)) if a != b), min(map(len, keys)))
    blocks = [("equal", 0, start, 0, start)]
    rest = SequenceMatcher(None, keys[0][start:], keys[1][start:], autojunk=False).get_opcodes()
    blocks += [(tag, i + start, j + start, k + start, m + start) for tag, i, j, k, m in rest]
    matches = []
    for tag, i, j, k, m in blocks:
        old, new = left[i:j], right[k:m]
        if tag == "equal":
            matches += [
                Match(
                    a,
                    b,
                    a == b or ((a["id"] not in shared or not one_run) and fingerprint(a) == fingerprint(b)),
                )
                for a, b in zip(old, new, strict=True)
            ]
            continue
        # Independent runs share no ids, so the same kind of message in the same place is its counterpart.
        paired = 0
        while not related and paired < min(len(old), len(new)) and old[paired]["type"] == new[paired]["type"]:
            matches.append(Match(old[paired], new[paired]))
            paired += 1
        matches += [*(Match(a, None) for a in old[paired:]), *(Match(None, b) for b in new[paired:])]
    return matches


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


def _moments(run: Run) -> dict[tuple[Any, ...], Snapshot]:
    """Each snapshot under a key that arrival order does not affect, and that sorts in playing order."""
    lanes: dict[str | None, tuple[Any, ...]] = {None: ()}
    latest: dict[str | None, tuple[Any, ...]] = {}
    seen: Counter[tuple[Any, ...]] = Counter()
    moments = {}
    for snapshot in run.snapshots:
        if snapshot.task not in lanes or (snapshot.task and snapshot.source == "input"):
            send = snapshot.sends[-1] if snapshot.sends else None
            call = (*latest.get(snapshot.parent_task, ()), (snapshot.path[-1], -1 if send is None else send))
            lanes[snapshot.task] = (*call, (seen[call],))
            seen[call] += 1
        step = (*lanes[snapshot.task], (snapshot.step,))
        latest[snapshot.task] = (*step, (seen[step],))
        seen[step] += 1
        moments[latest[snapshot.task]] = snapshot
    return moments


def align(left: Run, right: Run) -> list[Row]:
    sides = _moments(left), _moments(right)
    latest: list[dict[tuple[Any, ...], Snapshot]] = [{}, {}]
    rows = []
    for key in sorted(sides[0].keys() | sides[1].keys()):
        for side, newest in zip(sides, latest, strict=True):
            newest |= {key[:-2]: side[key]} if key in side else {}
        rows.append(Row(latest[0].get(key[:-2]), latest[1].get(key[:-2]), [key in side for side in sides]))
    return rows


def first_parting(left: Run, right: Run, rows: list[Row]) -> int | None:
    for i, row in enumerate(rows):
        if not all(row.moved) or (
            not _same_writes(left, right, row) and differences(Side(left, row.left), Side(right, row.right))
        ):
            return i
    return None


def _same_writes(left: Run, right: Run, row: Row) -> bool:
    """Alike so far and alike in what this step added: that spares reading the whole state at each row."""
    added = []
    for run, snapshot in ((left, row.left), (right, row.right)):
        assert snapshot is not None
        step: dict[str, Any] = {}
        for change in snapshot.changes:
            tail = (
                run.table.appended(change.before, change.after)
                if change.messages and change.before and change.after
                else None
            )
            whole = tail is None or any(run.table.kind(ref) != "message" for ref in tail)
            step[change.field] = change.after if whole else [fingerprint(run.table.parsed(ref)) for ref in tail or ()]
        added.append((step, snapshot.state.keys()))
    return added[0] == added[1]
