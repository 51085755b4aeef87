"""Recognizes the interrupts of LangChain's HumanInTheLoopMiddleware, and the decisions that answer them."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from statereel.model.records import UnfinishedStep
from statereel.model.run_names import short
from statereel.model.values import Values

DecisionType = Literal["approve", "edit", "reject", "respond"]

_DECISIONS: tuple[DecisionType, ...] = get_args(DecisionType)
_DONE = {"approve": "approved", "edit": "edited", "reject": "rejected", "respond": "responded to"}
_STOCK_DESCRIPTION = "Tool execution requires approval"


@dataclass
class Action:
    """A tool call that is waiting for approval, with the decisions that are allowed for it."""

    name: str
    args: dict[str, Any]
    description: str
    allowed: list[DecisionType]


@dataclass
class Approval:
    """The tool calls that one interrupt asks the user to approve."""

    actions: list[Action]
    is_batch: bool
    """Whether the answer is a list of decisions. In the middleware's `per_call` mode it is a single decision."""


def approval_in(value: Any, response_schema: Any = None) -> Approval | None:
    """Reads an interrupt's JSON value as an approval request. Returns None unless it has exactly that form."""
    match value:
        case {"action_requests": [*requests], "review_configs": [*configs], **rest} if not rest:
            if not requests or len(requests) != len(configs):
                return None
            found = [_batched(request, config) for request, config in zip(requests, configs, strict=True)]
            actions = [action for action in found if action]
            return Approval(actions, is_batch=True) if len(actions) == len(found) else None
        case {"type": "tool_approval", "tool_call_id": str(), **request}:
            # Without a schema every decision is offered. LangGraph still rejects one that is not allowed.
            allowed = list(_DECISIONS) if response_schema is None else _allowed_by(response_schema)
            action = _action(request, allowed)
            return Approval([action], is_batch=False) if action else None
    return None


def _batched(request: Any, config: Any) -> Action | None:
    match config:
        case {"action_name": name, "allowed_decisions": [*allowed]}:
            action = _action(request, allowed)
            return action if action and action.name == name else None
    return None


def _action(request: Any, allowed: list[Any]) -> Action | None:
    if not allowed or any(decision not in _DECISIONS for decision in allowed):
        return None
    match request:
        case {"name": str(name), "args": dict(args)} if isinstance(text := request.get("description", ""), str):
            # Unless it is given a description, the middleware makes one that repeats the call.
            text = text.removesuffix(f"\n\nTool: {name}\nArgs: {args}")
            return Action(
                name=name,
                args=args,
                description="" if text == _STOCK_DESCRIPTION else text,
                allowed=[decision for decision in _DECISIONS if decision in allowed],
            )
    return None


def _allowed_by(schema: Any) -> list[Any]:
    match schema:
        case {"discriminator": {"mapping": dict(by_type)}}:
            return list(by_type)
        case {"properties": {"type": {"const": only}}}:
            return [only]
    return []


def answers_name(table: Values, unfinished: UnfinishedStep, answers: dict[str, Any]) -> str:
    """Returns a name for the branch that these answers start, such as "approved send_email" or "answered yes".

    `answers` is keyed by interrupt id.
    """
    subjects: dict[str, list[str]] = {}
    for item in unfinished.interrupts:
        if item.id not in answers:
            continue
        answer = answers[item.id]
        decided = _decided(approval_in(table.view(item.value)), answer)
        for verb, subject in decided or [("answered", short(answer))]:
            subjects.setdefault(verb, []).append(subject)
    return ", ".join(f"{verb} {', '.join(names)}" for verb, names in subjects.items())


def _decided(approval: Approval | None, answer: Any) -> list[tuple[str, str]]:
    """Returns a verb and a tool's name for each action, or nothing unless the answer decides every action."""
    if approval is None or not isinstance(answer, dict):
        return []
    decisions = answer.get("decisions") if approval.is_batch else [answer]
    if not isinstance(decisions, list) or len(decisions) != len(approval.actions):
        return []
    if not all(isinstance(decision, dict) and decision.get("type") in _DECISIONS for decision in decisions):
        return []
    return [(_DONE[item["type"]], action.name) for item, action in zip(decisions, approval.actions, strict=True)]
