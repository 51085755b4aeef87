"""Lists a run's branches for the player, and compares how a branch and its original run ended."""

from collections import Counter
from typing import TypedDict

from statereel.errors import Refused
from statereel.model.compare import Side, differences
from statereel.model.experiment_plans import ExperimentCost, cost_of, likely_behaviour, planned, sources_of
from statereel.model.experiments import Behaviour
from statereel.model.json_text import brief
from statereel.model.messages import Message, calls_of, messages_in, text_of
from statereel.model.records import Snapshot, Status, to_data
from statereel.model.requests import DEFAULT_SAMPLES, Cursor, RunExperiment
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref

_MOST_FIELDS = 4
_MOST_CHARS = 2000


class Branch(TypedDict):
    """One row of the player's list of branches."""

    id: str
    title: str
    cause: str
    at: int | None
    depth: int
    status: str


class OutcomeRow(TypedDict):
    field: str
    old: str
    new: str


class Comparison(TypedDict):
    """The experiment that would tell whether a branch ends differently by more than chance."""

    samples: int
    behaviour: Behaviour | None
    cost: ExperimentCost


class Outcomes(TypedDict):
    """What differs between the end of a branch and the end of the run that it branched from."""

    original: str
    title: str
    turn: int | None
    """The turn that is compared, counted from 1: the last one that both runs have. None if both end there."""
    rows: list[OutcomeRow]
    more: int
    """How many differing fields are not in `rows`."""
    comparison: Comparison | None


def branch_name(run: RunSummary) -> str:
    """Returns a branch's title, or "" if the run is not a branch. A branch whose parent was deleted still counts."""
    return run.title if run.parent or run.cause else ""


def branch_tree(family: list[RunSummary]) -> list[Branch]:
    """Lists related runs depth first, with siblings oldest first. Repeated titles get a number."""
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


def outcomes(original: Run, branch: Run) -> Outcomes | None:
    """Compares how the two runs ended.

    Returns None until the graph has run on the branch, and while the branch is waiting at a miss.
    """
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
        return None  # the branch only added turns that the original does not have
    sides = Side(original, _last_snapshot(original, old_end)), Side(branch, _last_snapshot(branch, new_end))
    rows: list[OutcomeRow] = []
    old_status, new_status = _status(original, old_end), _status(branch, new_end)
    if old_status != new_status:
        rows.append({"field": "status", "old": old_status, "new": new_status})
    found = sorted(differences(*sides), key=lambda difference: difference.matches is None)
    for difference in found[:_MOST_FIELDS]:
        old, new = _value_text(original, difference.left), _value_text(branch, difference.right)
        rows.append({"field": difference.field, "old": old, "new": new})
    return {
        "original": original.id,
        "title": original.title,
        "turn": None if len(old_ends) == len(new_ends) else turn,
        "rows": rows,
        "more": len(found[_MOST_FIELDS:]),
        "comparison": _comparison(original, branch),
    }


def _comparison(original: Run, branch: Run) -> Comparison | None:
    """Returns None if no model was called since the branch began, or one of the two cannot be run on from there."""
    request = RunExperiment(Cursor(branch.id), "sample", most=DEFAULT_SAMPLES, whole=True, against=original.id)
    try:
        experiment = planned(request, branch, lambda id: original)
    except Refused:
        return None
    sources = sources_of(experiment, branch, lambda id: original)
    if not any(source.recorded_calls() for source in sources):
        return None
    likely = likely_behaviour(sources)
    return {
        "samples": request.most,
        "behaviour": likely and to_data(likely),
        "cost": to_data(cost_of(experiment, sources)),
    }


def _turn_ends(run: Run) -> list[int]:
    """Returns, for each turn, the index after its last snapshot."""
    inputs = [index for index, item in enumerate(run.outline) if index and item.source == "input" and not item.task]
    return [*inputs, len(run.outline)]


def _last_snapshot(run: Run, end: int) -> Snapshot | None:
    outermost = run.indexes_in(None, end)
    return run.snapshots[outermost[-1]] if outermost else None


def _status(run: Run, end: int) -> Status:
    """Returns the status that the run had just before snapshot `end` was made."""
    if end == len(run.outline):
        return run.status
    unfinished = next((unfinished for unfinished in reversed(run.unfinished_steps) if unfinished.last == end - 1), None)
    if unfinished and unfinished.error:
        return "failed" if unfinished.error.traceback else "stopped"
    return "paused" if unfinished or run.outline[end - 1].next else "done"


def _value_text(run: Run, ref: Ref | None) -> str:
    if ref is None:
        return "absent"
    if run.table.is_messages(ref) and (messages := messages_in(run.table, ref)):
        return _message_text(messages[-1])[:_MOST_CHARS]
    value = run.view(ref)
    return value[:_MOST_CHARS] if isinstance(value, str) else brief(value, _MOST_CHARS)


def _message_text(message: Message) -> str:
    calls = [f"{call.get('name')}({brief(call.get('args'))})" for call in calls_of(message)]
    return text_of(message.get("content")) or ", ".join(calls)
