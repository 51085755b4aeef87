"""What a paused run is waiting for."""

from typing import TypedDict

from statereel.model import jsontext
from statereel.model.approvals import Action, Approval, DecisionType, approval_in
from statereel.model.forms import holds_placeholder
from statereel.model.records import Halt, Interrupt
from statereel.model.run import Run
from statereel.model.values import Ref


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
        answers=[jsontext.dumps(answer) for answer in _answers(run, halt)],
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
