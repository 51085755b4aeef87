"""What the player is sent of a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict, cast

from statereel.model.calls import Call, Miss, ReplayMode, kind_of, name_of
from statereel.model.contract import interpreter_of
from statereel.model.departures import run_departures
from statereel.model.going_back import default_live, default_replay, goes_back
from statereel.model.graph import GraphInfo
from statereel.model.misses import miss_choices, miss_headline, miss_parts
from statereel.model.python import invocation_python
from statereel.model.records import Failure, Invocation, InvocationKind, Outcome, Snapshot, Task, to_data
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref, Values
from statereel.view.branches import Branch, branch_tree
from statereel.view.outline import OutlinePayload, outline_payload
from statereel.view.questions import Questions, questions
from statereel.view.snapshots import PathChange, sent_snapshot
from statereel.view.values import Valued, values_in

FIRST_BATCH = 64


class SentInvocation(TypedDict):
    kind: InvocationKind
    first: int
    graph: Ref
    target: str | None
    context: Ref | None
    model: str | None
    python: str
    versions: dict[str, str]
    interpreter: str | None
    watched: bool


class Reusing(TypedDict):
    replay: ReplayMode | None
    live: list[str]


class SentGraph(TypedDict):
    root: GraphInfo
    hasSource: bool


class SentMiss(TypedDict):
    headline: str
    wanted: Call
    nearest: Call | None
    differences: list[PathChange]
    kind: str
    name: str
    """Of the model, the tool, the host or the program."""
    note: str
    choices: list[str]


class Records(TypedDict):
    """Left out of a poll while they have not changed."""

    invocations: list[SentInvocation]
    graphs: dict[Ref, SentGraph]
    pending: dict[int, list[Task]]
    failures: dict[int, Failure]
    waiting: dict[int, Questions]
    misses: dict[int, SentMiss]
    departures: dict[int, list[str]]
    reuse: dict[str, Reusing]
    """What Reuse starts as: `atEnd`, `goingBack`, and anywhere in a `harmless` demo."""


class Head(TypedDict):
    id: str
    graph: str
    thread: str | None
    outcome: Outcome
    notes: dict[int, str]
    viewOnly: str
    isExample: bool
    branches: list[Branch]
    stamp: str
    liveText: NotRequired[str]


class Batch(Valued):
    snapshots: list[Snapshot]
    receipt: NotRequired[str]


class Payload(Batch):
    head: Head
    records: Records | None
    outline: OutlinePayload


@dataclass
class Held:
    """What a player has of a run already."""

    since: int = 0
    """How much of the outline."""
    stamp: str = ""
    values: set[Ref] = field(default_factory=set)
    """With all that they hold. What a payload brings is added."""


def run_payload(run: Run, family: list[RunSummary], held: Held | None = None, near: int | None = None) -> Payload:
    """What the player lacks. Of the new snapshots that is all, or else the last and those `near` one."""
    held = held or Held()
    head = Head(
        id=run.id,
        graph=run.graph,
        thread=run.thread,
        outcome=to_data(run.outcome) | {"status": run.status},
        notes=run.notes,
        viewOnly=run.view_only,
        isExample=run.pristine,
        branches=branch_tree(family),
        stamp=f"{run.status} {len(run.invocations)} {len(run.halts)}",
    )
    # Some records depend on where the run ends, but only those about going on, which a running run does not offer.
    records = _records(run) if run.status != "running" or head["stamp"] != held.stamp else None
    new = range(held.since, len(run.snapshots))
    snapshots = [sent_snapshot(run, run.snapshots[index]) for index in (new if near is None else _nearest(new, near))]
    values = _new_values(run.table, [head, records, snapshots], held)
    return Payload(head=head, records=records, snapshots=snapshots, outline=outline_payload(run, held.since), **values)


def batch_payload(run: Run, indexes: Iterable[int], held: Held) -> Batch:
    snapshots = [sent_snapshot(run, run.at(index)) for index in sorted(indexes)]
    return Batch(snapshots=snapshots, **_new_values(run.table, snapshots, held))


def _new_values(table: Values, payload: list, held: Held) -> Valued:
    values = values_in(table, payload, held.values)
    held.values.update(values["nodes"])
    return values


def _nearest(indexes: range, near: int) -> list[int]:
    if near < 0:
        near += indexes.stop
    start = max(indexes.start, min(near - FIRST_BATCH // 2, indexes.stop - FIRST_BATCH))
    return sorted({*range(start, min(start + FIRST_BATCH, indexes.stop)), *indexes[-1:]})


def _records(run: Run) -> Records:
    asked = {last: run.question_at(last) for last in {halt.last for halt in run.halts}}
    return {
        "invocations": [_invocation(run, invocation) for invocation in run.invocations],
        "graphs": {item.info: _graph(run, item) for item in run.invocations},
        "pending": {at: [to_data(task) for task in tasks] for at, tasks in run.pending().items()},
        "failures": {
            s.at: to_data(error) for halt in run.halts for s in halt.steps if (error := run.failure_after(s.at))
        },
        "waiting": {at: questions(run, halt) for at, halt in asked.items() if halt},
        "misses": {at: _miss(run, miss) for at in asked if (miss := run.miss_at(at))},
        "departures": run_departures(run),
        "reuse": {
            "atEnd": _reusing(run, goes_back(run, len(run.snapshots) - 1)),
            "goingBack": _reusing(run, is_going_back=True),
            "harmless": _reusing(run, is_going_back=False),
        },
    }


def _reusing(run: Run, is_going_back: bool) -> Reusing:
    return {"replay": default_replay(run, is_going_back), "live": default_live(run, is_going_back)}


def _miss(run: Run, miss: Miss) -> SentMiss:
    return {
        "headline": miss_headline(miss),
        "wanted": to_data(miss.wanted),
        "nearest": to_data(miss.nearest) if miss.nearest else None,
        "differences": cast(list[PathChange], miss_parts(run, miss)),
        "kind": kind_of(miss.wanted),
        "name": name_of(miss.wanted),
        "note": miss.note,
        "choices": miss_choices(miss),
    }


def _invocation(run: Run, invocation: Invocation) -> SentInvocation:
    endpoint = invocation.endpoint
    is_a_call = invocation.kind not in ("attach", "open") or invocation.input is not None
    offline = (
        "offline, rule-based"
        if run.target_info(invocation).example and run.target_info(invocation).takes_model
        else None
    )
    return {
        "kind": invocation.kind,
        "first": invocation.first,
        "graph": invocation.info,
        "target": invocation.target.name if invocation.target else None,
        "context": invocation.context,
        "model": endpoint.model if endpoint else offline,
        "python": invocation_python(run, invocation) if is_a_call else "",
        "versions": invocation.versions,
        "interpreter": interpreter_of(invocation),
        "watched": invocation.watched,
    }


def _graph(run: Run, invocation: Invocation) -> SentGraph:
    info = run.target_info(invocation)
    return {"root": to_data(info.graph), "hasSource": bool(info.source)}
