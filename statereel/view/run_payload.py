"""What the player is sent of a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict, cast

from statereel.model import json_text
from statereel.model.approvals import Action, Approval, DecisionType, approval_in
from statereel.model.calls import Call, Miss, ReplayMode, kind_of, name_of
from statereel.model.continuation import default_live, default_replay, goes_back, run_departures
from statereel.model.graph import GraphInfo, holds_placeholder
from statereel.model.json_output import interpreter_of
from statereel.model.misses import miss_choices, miss_headline, miss_parts
from statereel.model.python_source import invocation_python
from statereel.model.records import (
    Failure,
    Halt,
    Interrupt,
    Invocation,
    InvocationKind,
    Outcome,
    Snapshot,
    Task,
    to_data,
)
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref, Values
from statereel.view.branches import Branch, branch_tree
from statereel.view.diagram import Diagram, diagrams
from statereel.view.outline import OutlinePayload, Overview, outline_payload, overview
from statereel.view.snapshot_payload import PathChange, Valued, sent_snapshot, values_in
from statereel.view.store_tab import Memory, memory

# What a paused run is waiting for.


class SentAction(TypedDict):
    name: str
    argsPath: list[str | int]
    """The keys that lead to its arguments in the interrupt's value, which the player has already."""
    description: str
    allowed: list[DecisionType]
    holdsObject: bool
    """An argument is more than JSON can hold, so a form cannot give it back."""


class SentApproval(TypedDict):
    actions: list[SentAction]
    isBatch: bool


class Question(TypedDict):
    id: str
    value: Ref
    node: str
    at: int
    """The snapshot before the step that asked, in the innermost graph."""
    approval: SentApproval | None


class Questions(TypedDict):
    interrupts: list[Question]
    predateEdit: bool
    answerFailed: bool
    answers: list[str]
    """As JSON, those with which the run went on from here."""


def questions(run: Run, halt: Halt) -> Questions:
    return Questions(
        interrupts=[_question(run, halt, item) for item in halt.interrupts],
        predateEdit=halt.is_carried,
        answerFailed=halt is not run.halt_at(halt.last),
        answers=[json_text.dumps(answer) for answer in _answers(run, halt)],
    )


def _answers(run: Run, halt: Halt) -> list[object]:
    if halt.last == len(run.snapshots) - 1:
        return []
    ids, found = [item.id for item in halt.interrupts], []
    for invocation in run.invocations:
        if invocation.kind == "resume" and invocation.first == halt.last + 1:
            given = run.view(invocation.input)
            by_id = [given[id] for id in ids if id in given] if isinstance(given, dict) else []
            found += by_id or [given]
    return found


def _question(run: Run, halt: Halt, item: Interrupt) -> Question:
    approval = approval_in(run.view(item.value), run.view(item.response_schema))
    return Question(
        id=item.id,
        value=item.value,
        node=item.node,
        at=_asked_at(run, halt, item),
        approval=_approval(approval) if approval else None,
    )


def _asked_at(run: Run, halt: Halt, item: Interrupt) -> int:
    """An interrupt rises through every graph around its own, and stops a step in each."""
    stopped = [
        step.at for step in halt.steps for task in step.tasks if any(other.id == item.id for other in task.interrupts)
    ]
    return max(stopped, key=lambda at: len(run.outline[at].path), default=halt.last)


def _approval(approval: Approval) -> SentApproval:
    actions = [
        _action(action, ["action_requests", i, "args"] if approval.is_batch else ["args"])
        for i, action in enumerate(approval.actions)
    ]
    return SentApproval(actions=actions, isBatch=approval.is_batch)


def _action(action: Action, args_path: list[str | int]) -> SentAction:
    return SentAction(
        name=action.name,
        argsPath=args_path,
        description=action.description,
        allowed=action.allowed,
        holdsObject=holds_placeholder(action.args),
    )


# What the player is sent of a run.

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


# What takes the whole run to work out. The app sends each part after the first picture, and a page holds them all.


class Parts(TypedDict):
    diagrams: dict[str, Diagram]
    overview: Overview | None
    memory: Memory | None


PARTS: dict[str, Callable[[Run], Any]] = {"diagrams": diagrams, "overview": overview, "memory": memory}
