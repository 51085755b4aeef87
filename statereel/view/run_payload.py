"""Builds what the player receives about a run: its status, invocations, interrupts, misses and first snapshots."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict, cast

from statereel.model import json_text
from statereel.model.approvals import Action, Approval, DecisionType, approval_in
from statereel.model.calls import Call, Miss, ReplayMode, kind_of, name_of
from statereel.model.continuation import default_live, default_replay, run_departures, would_rerun
from statereel.model.graph import GraphInfo, holds_placeholder
from statereel.model.json_output import interpreter_of
from statereel.model.misses import miss_choices, miss_headline, miss_parts
from statereel.model.python_source import invocation_python
from statereel.model.records import (
    Failure,
    Interrupt,
    Invocation,
    InvocationKind,
    Outcome,
    Snapshot,
    Task,
    UnfinishedStep,
    to_data,
)
from statereel.model.request_diff import MadeChange, changes_made
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref, Values, refs_in
from statereel.view.branches import Branch, branch_tree
from statereel.view.diagram import Diagram, diagrams
from statereel.view.held_back import newest_messages, select_values
from statereel.view.outline import OutlinePayload, Overview, outline_payload, overview
from statereel.view.snapshot_payload import PathChange, WithValues, sent_snapshot, sent_values, values_in
from statereel.view.store_tab import Memory, memory

FIRST_BATCH = 64


class SentAction(TypedDict):
    """One tool call that is waiting for approval."""

    name: str
    argsPath: list[str | int]
    """The keys that lead to the arguments inside the interrupt's value, which the player already has."""
    description: str
    allowed: list[DecisionType]
    holdsObject: bool
    """Whether an argument is an object that JSON cannot hold, so that a form cannot send it back."""


class SentApproval(TypedDict):
    actions: list[SentAction]
    isBatch: bool


class Question(TypedDict):
    """An interrupt that is waiting for an answer."""

    id: str
    value: Ref
    node: str
    at: int
    """The snapshot before the step that called interrupt(), in the innermost graph."""
    approval: SentApproval | None


class Questions(TypedDict):
    """The interrupts at which a run paused. `predateEdit` means that the state was edited after they were raised."""

    interrupts: list[Question]
    predateEdit: bool
    answerFailed: bool
    answers: list[str]
    """The answers with which the run was resumed from here, as JSON."""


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


class ReuseSetting(TypedDict):
    """Which calls get their recorded answers, and which tools, hosts or programs are called for real anyway."""

    replay: ReplayMode | None
    live: list[str]


class SentGraph(TypedDict):
    root: GraphInfo
    hasSource: bool


class SentMiss(TypedDict):
    """A call that had no recorded answer, with the nearest recorded call and what the user can do about it."""

    headline: str
    wanted: Call
    nearest: Call | None
    differences: list[PathChange]
    kind: str
    name: str
    """The name of the model, tool, host or program."""
    note: str
    choices: list[str]


class Records(TypedDict):
    """The run's records other than snapshots. A poll of a running run leaves them out if they have not changed."""

    invocations: list[SentInvocation]
    graphs: dict[Ref, SentGraph]
    pending: dict[int, list[Task]]
    failures: dict[int, Failure]
    waiting: dict[int, Questions]
    misses: dict[int, SentMiss]
    departures: dict[int, list[str]]
    requestChanges: list[MadeChange]
    reuse: dict[str, ReuseSetting]
    """The defaults of the Reuse control: `atEnd`, `fromEarlier` to an earlier snapshot, and in a `harmless` demo."""


class Head(TypedDict):
    """The facts about a run that are sent with every poll."""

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


class Batch(WithValues):
    """Some snapshots, with the values in them that the player does not have yet."""

    snapshots: list[Snapshot]
    cacheToken: NotRequired[str]


class Payload(Batch):
    """The response to the player's first request for a run, and to each poll."""

    head: Head
    records: Records | None
    outline: OutlinePayload
    heldBack: NotRequired[list[Ref]]
    """The items of long lists that were left out, for the player to fetch later."""


class RunParts(TypedDict):
    """The data that needs a pass over the whole run.

    The app sends each part after the player's first draw, and an exported page contains all of them.
    """

    diagrams: dict[str, Diagram]
    overview: Overview | None
    memory: Memory | None


PARTS: dict[str, Callable[[Run], Any]] = {"diagrams": diagrams, "overview": overview, "memory": memory}


@dataclass
class AlreadySent:
    """What a player has already received of a run."""

    since: int = 0
    """The number of snapshots in its outline."""
    stamp: str = ""
    values: set[Ref] = field(default_factory=set)
    """The refs of the values that it has. What is inside them it has too, or knows to be held back."""


def run_payload(
    run: Run, family: list[RunSummary], held: AlreadySent | None = None, near: int | None = None
) -> Payload:
    """Returns what the player does not have yet.

    It includes all new snapshots or, if `near` is given, only the last one and a batch around that index. The first
    such payload holds back the items of long lists, and then has no batch.
    """
    held = held or AlreadySent()
    head = Head(
        id=run.id,
        graph=run.graph,
        thread=run.thread,
        outcome=to_data(run.outcome) | {"status": run.status},
        notes=run.notes,
        viewOnly=run.view_only,
        isExample=run.pristine,
        branches=branch_tree(family),
        stamp=f"{run.status} {len(run.invocations)} {len(run.unfinished_steps)}",
    )
    # Only the records about continuing depend on where the run ends, and a running run cannot be continued.
    records = _records(run) if run.status != "running" or head["stamp"] != held.stamp else None
    new = range(held.since, len(run.snapshots))
    outline = outline_payload(run, held.since)
    if near is not None and records and new and not held.since:
        first = [run.snapshots[index] for index in _nearest(new, near, 1)]
        snapshots = [sent_snapshot(run, snapshot) for snapshot in first]
        roots = [*refs_in(json_text.dumps([head, records, snapshots])), *newest_messages(first[0])]
        now, later = select_values(run.table, roots, held.values, holds_back=True)
        if later:
            nodes = sent_values(run.table, now)["nodes"]
            # The player builds its forms only once, so what they show cannot wait.
            forms = [records["waiting"], records["misses"], records["invocations"]]
            whole = values_in(run.table, forms, held.values)["nodes"]
            nodes |= {ref: node for ref, node in whole.items() if ref not in nodes}
            held.values.update(nodes)
            later = [ref for ref in later if ref not in nodes]
            return Payload(
                head=head, records=records, outline=outline, snapshots=snapshots, nodes=nodes, heldBack=later
            )
    batch = batch_payload(run, new if near is None else _nearest(new, near, FIRST_BATCH), held, [head, records])
    return Payload(head=head, records=records, outline=outline, snapshots=batch["snapshots"], nodes=batch["nodes"])


def batch_payload(run: Run, indexes: Iterable[int], held: AlreadySent, also: object = None) -> Batch:
    """Returns these snapshots, with the values in them and in `also` that the player does not have yet."""
    snapshots, shown = [], set[Ref]()
    for index in sorted(indexes):
        snapshots.append(sent_snapshot(run, run.at(index)))
        shown.update(newest_messages(run.at(index)))
    return Batch(snapshots=snapshots, **new_values(run.table, [also, snapshots, [*shown]], held))


def new_values(table: Values, payload: list, held: AlreadySent) -> WithValues:
    """Returns the values in `payload` that the player does not have yet, and notes that it has them now."""
    values = values_in(table, payload, held.values)
    held.values.update(values["nodes"])
    return values


def _nearest(indexes: range, near: int, count: int) -> list[int]:
    if near < 0:
        near += indexes.stop
    start = max(indexes.start, min(near - count // 2, indexes.stop - count))
    return sorted({*range(start, min(start + count, indexes.stop)), *indexes[-1:]})


def _records(run: Run) -> Records:
    asked = {last: run.question_at(last) for last in {unfinished.last for unfinished in run.unfinished_steps}}
    return {
        "invocations": [_invocation(run, invocation) for invocation in run.invocations],
        "graphs": {item.info: _graph(run, item) for item in run.invocations},
        "pending": {at: [to_data(task) for task in tasks] for at, tasks in run.pending().items()},
        "failures": {
            s.at: to_data(error)
            for unfinished in run.unfinished_steps
            for s in unfinished.steps
            if (error := run.failure_after(s.at))
        },
        "waiting": {at: questions(run, unfinished) for at, unfinished in asked.items() if unfinished},
        "misses": {at: _miss(run, miss) for at in asked if (miss := run.miss_at(at))},
        "departures": run_departures(run),
        "requestChanges": [to_data(made) for made in changes_made(run)],
        "reuse": {
            "atEnd": _default_reuse(run, would_rerun(run, len(run.snapshots) - 1)),
            "fromEarlier": _default_reuse(run, is_going_back=True),
            "harmless": _default_reuse(run, is_going_back=False),
        },
    }


def _default_reuse(run: Run, is_going_back: bool) -> ReuseSetting:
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


def questions(run: Run, unfinished: UnfinishedStep) -> Questions:
    """Describes the interrupts of an unfinished step, and any answers that they got."""
    return Questions(
        interrupts=[_question(run, unfinished, item) for item in unfinished.interrupts],
        predateEdit=unfinished.is_carried,
        answerFailed=unfinished is not run.unfinished_step_at(unfinished.last),
        answers=[json_text.dumps(answer) for answer in _answers(run, unfinished)],
    )


def _answers(run: Run, unfinished: UnfinishedStep) -> list[object]:
    if unfinished.last == len(run.snapshots) - 1:
        return []
    ids, found = [item.id for item in unfinished.interrupts], []
    for invocation in run.invocations:
        if invocation.kind == "resume" and invocation.first == unfinished.last + 1:
            given = run.view(invocation.input)
            by_id = [given[id] for id in ids if id in given] if isinstance(given, dict) else []
            found += by_id or [given]
    return found


def _question(run: Run, unfinished: UnfinishedStep, item: Interrupt) -> Question:
    approval = approval_in(run.view(item.value), run.view(item.response_schema))
    return Question(
        id=item.id,
        value=item.value,
        node=item.node,
        at=_asked_at(run, unfinished, item),
        approval=_approval(approval) if approval else None,
    )


def _asked_at(run: Run, unfinished: UnfinishedStep, item: Interrupt) -> int:
    """Returns the snapshot before the innermost step that an interrupt stopped. It also stops every parent graph."""
    stopped = [
        step.at
        for step in unfinished.steps
        for task in step.tasks
        if any(other.id == item.id for other in task.interrupts)
    ]
    return max(stopped, key=lambda at: len(run.outline[at].path), default=unfinished.last)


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
