"""What happened inside a node: its model and tool calls, and what it printed. Part of the stored records."""

from dataclasses import dataclass, field
from typing import Any, Literal

from statereel.model.values import Ref, Values

ReplayMode = Literal["tools", "models", "all"]
Answered = Literal["live", "recorded", "typed"]


@dataclass
class Raised:
    type: str
    message: str
    module: str = ""
    numbers: dict[str, int] = field(default_factory=dict)
    """Those of its attributes, such as `status_code`, which handlers and retry policies go by."""


@dataclass
class ModelCall:
    model: str
    messages: Ref
    tools: Ref | None = None
    usage: dict[str, int] | None = None
    params: Ref | None = None
    reply: Ref | None = None
    """None with no `error` either: the call did not end, or is from a recording that kept no replies."""
    error: Raised | None = None
    ms: float = 0.0
    answered: Answered = "live"
    order: int = 0
    """Its place among its task's model and tool calls."""
    task_number: int | None = None
    """In a `@task`: which of its caller's it is."""
    within: str | None = None
    """The name of the tool that made it."""


@dataclass
class ToolRun:
    name: str
    wrote: list[str] = field(default_factory=list)
    args: Ref | None = None
    """Less what LangGraph injects. None in a recording that kept no arguments."""
    call_id: str | None = None
    result: Ref | None = None
    error: Raised | None = None
    ms: float = 0.0
    answered: Answered = "live"
    order: int = 0
    task_number: int | None = None
    within: str | None = None
    # The rest tells whether the result still holds, and lets the call be given again with all that it did.
    offered: dict[str, Ref] = field(default_factory=dict)
    """By parameter, the state that was injected. Its source tells which parts the tool reads."""
    read: dict[str, Ref | None] = field(default_factory=dict)
    """The channels that it read through its config, as the files of deepagents are."""
    sent: list[tuple[str, Ref]] = field(default_factory=list)
    """What it wrote the same way."""
    answers: list[Ref] = field(default_factory=list)
    """What its calls of `interrupt` returned."""
    question: Ref | None = None
    """The interrupt that ended it."""
    entered: list[str] = field(default_factory=list)
    """The namespaces of the graphs that it called."""

    @property
    def has_ended(self) -> bool:
        return self.result is not None or self.error is not None


Call = ModelCall | ToolRun


@dataclass
class Printed:
    stream: Literal["stdout", "stderr", "log"]
    text: Ref
    level: str = ""
    logger: str = ""


@dataclass
class Decided:
    """What a person chose for a call that had no recorded answer."""

    how: Answered
    call: Call
    """The request; and unless it is to be live, the answer too."""


@dataclass
class Miss:
    """A call that replay had no answer for."""

    node: str
    wanted: Call
    reason: Literal["nothing", "differs", "repeated", "reads"] = "nothing"
    """No such call is recorded; the nearest has another request; it was recorded less often; it read another state."""
    nearest: Call | None = None
    changed: dict[str, tuple[Ref | None, Ref | None]] = field(default_factory=dict)
    """For "reads": each part that the tool reads, as it was then and as it is now."""
    decided: list[Decided] = field(default_factory=list)
    """Earlier choices in this step, whose calls this miss came before."""


def name_of(call: Call) -> str:
    return call.model if isinstance(call, ModelCall) else call.name


def response_of(call: Call) -> Ref | None:
    return call.reply if isinstance(call, ModelCall) else call.result


def request_view(table: Values, call: Call) -> Any:
    def view(ref: Ref | None, default: Any) -> Any:
        return default if ref is None else table.view(ref)

    if isinstance(call, ToolRun):
        return view(call.args, None)
    return {"messages": view(call.messages, []), "tools": view(call.tools, []), "parameters": view(call.params, {})}


def call_json(table: Values, node: str, call: Call) -> dict[str, Any]:
    """Scripts rely on these keys."""
    response = response_of(call)
    return {
        "kind": "model" if isinstance(call, ModelCall) else "tool",
        "node": node,
        "name": name_of(call),
        "request": request_view(table, call),
        "response": None if response is None else table.view(response),
        "replayed": call.answered != "live",
        "answered": call.answered,
        "error": call.error and {"type": call.error.type, "message": call.error.message},
        "ms": call.ms,
        "usage": call.usage if isinstance(call, ModelCall) else None,
    }
