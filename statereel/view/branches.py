"""A run's family, as the player lists it."""

from collections import Counter
from typing import TypedDict

from statereel.model.compare import Side, differences
from statereel.model.json_text import brief
from statereel.model.messages import Message, calls_of, messages_in, text_of
from statereel.model.records import Snapshot, Status
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref

# A run's family, as the player lists it.


class Branch(TypedDict):
    id: str
    title: str
    cause: str
    at: int | None
    depth: int
    status: str


def branch_name(run: RunSummary) -> str:
    """Empty for a run that is no branch. A branch stays one when the run that it left is deleted."""
    return run.title if run.parent or run.cause else ""


def branch_tree(family: list[RunSummary]) -> list[Branch]:
    """Depth first, oldest first."""
    ids = {run.id for run in family}
    children: dict[str | None, list[RunSummary]] = {}
    for run in sorted(family, key=lambda run: run.created):
        children.setdefault(run.parent.run if run.parent and run.parent.run in ids else None, []).append(run)
    titles, seen = {}, Counter[str]()
    for run in sorted(family, key=lambda run: run.created):
        seen[run.title] += 1
        titles[run.id] = run.title if seen[run.title] == 1 else f"{run.title} ({seen[run.title]})"
    rows: list[Branch] = []
    todo = [(run, 0) for run in reversed(children.get(None, []))]
    while todo:
        run, depth = todo.pop()
        at = run.parent.at if run.parent else None
        rows.append(
            {
                "id": run.id,
                "title": titles[run.id],
                "cause": run.cause if run.name else "",
                "at": at,
                "depth": depth,
                "status": run.status,
            }
        )
        todo += [(child, depth + 1) for child in reversed(children.get(run.id, []))]
    return rows


# How a branch ended, beside how the run that it left ended.

_MOST_FIELDS = 4
_CHARS = 2000


class OutcomeRow(TypedDict):
    field: str
    old: str
    new: str


class Outcomes(TypedDict):
    original: str
    title: str
    turn: int | None
    """The last turn that both runs have, counted from 1. None if it is the last of each."""
    rows: list[OutcomeRow]
    more: int


def outcomes(original: Run, branch: Run) -> Outcomes | None:
    """None until the graph has run on the branch, and while it waits at a miss."""
    assert branch.parent is not None
    since = branch.outline[branch.parent.at + 1 :]
    if branch.status == "running" or not (branch.error or any(item.source == "step" for item in since)):
        return None
    if branch.miss_at(len(branch.outline) - 1):
        return None
    old_ends, new_ends = _turn_ends(original), _turn_ends(branch)
    turn = min(len(old_ends), len(new_ends))
    old_end, new_end = old_ends[turn - 1], new_ends[turn - 1]
    if new_end <= branch.parent.at + 1 and turn < len(new_ends):
        return None  # all that it did is in turns that the original does not have
    sides = Side(original, _last(original, old_end)), Side(branch, _last(branch, new_end))
    rows: list[OutcomeRow] = []
    old_status, new_status = _status(original, old_end), _status(branch, new_end)
    if old_status != new_status:
        rows.append({"field": "status", "old": old_status, "new": new_status})
    found = sorted(differences(*sides), key=lambda difference: difference.matches is None)
    for difference in found[:_MOST_FIELDS]:
        old, new = _said(original, difference.left), _said(branch, difference.right)
        rows.append({"field": difference.field, "old": old, "new": new})
    return {
        "original": original.id,
        "title": original.title,
        "turn": None if len(old_ends) == len(new_ends) else turn,
        "rows": rows,
        "more": len(found[_MOST_FIELDS:]),
    }


def _turn_ends(run: Run) -> list[int]:
    """For each turn, the index that follows its last snapshot."""
    inputs = [index for index, item in enumerate(run.outline) if index and item.source == "input" and not item.task]
    return [*inputs, len(run.outline)]


def _last(run: Run, end: int) -> Snapshot | None:
    outermost = run.indexes_in(None, end)
    return run.snapshots[outermost[-1]] if outermost else None


def _status(run: Run, end: int) -> Status:
    """As the run stood before snapshot `end` was made."""
    if end == len(run.outline):
        return run.status
    halt = next((halt for halt in reversed(run.halts) if halt.last == end - 1), None)
    if halt and halt.error:
        return "failed" if halt.error.traceback else "stopped"
    return "paused" if halt or run.outline[end - 1].next else "done"


def _said(run: Run, ref: Ref | None) -> str:
    if ref is None:
        return "absent"
    if run.table.is_messages(ref) and (messages := messages_in(run.table, ref)):
        return _text(messages[-1])[:_CHARS]
    value = run.view(ref)
    return value[:_CHARS] if isinstance(value, str) else brief(value, _CHARS)


def _text(message: Message) -> str:
    calls = [f"{call.get('name')}({brief(call.get('args'))})" for call in calls_of(message)]
    return text_of(message.get("content")) or ", ".join(calls)
