"""Records of what happened inside a node: its model calls, tool calls, HTTP requests and printed output.

As in records.py, the field names and `Literal` values are stored and must not change.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from statereel.model.graph import CodeLine
from statereel.model.values import Ref, Values

ReplayMode = Literal["tools", "models", "all"]
"""Which calls get their recorded answers instead of being made again."""
Answered = Literal["live", "recorded", "borrowed", "typed", "sampled"]
"""Where a call's answer came from.

A "borrowed" answer was recorded for another request, and the user chose to use it. A "typed" answer was entered by the
user, and a "sampled" one is a sample of an experiment, from which the user continued.
"""
Choice = Literal["live", "recorded", "typed"]
"""What the user can do about a miss: make the real call, use a recorded answer, or type one."""
Readings = dict[str, list[str | int | float]]
"""The values that code got from the clock, from `uuid4` and from `random`, in order, for each source."""


@dataclass
class Raised:
    """An exception that a call raised."""

    type: str
    message: str
    module: str = ""
    details: Ref | None = None
    """Its arguments, attributes and cause, from which replay rebuilds it."""
    numbers: dict[str, int] = field(default_factory=dict)
    """In an older recording without `details`: its integer attributes, such as `status_code`."""


@dataclass(kw_only=True)
class _CallBase:
    """The fields that every kind of call has."""

    error: Raised | None = None
    was_cancelled: bool = False
    """Whether its caller cancelled it, as on a timeout."""
    ms: float = 0.0
    answered: Answered = "live"
    excused: str = ""
    """If its request differed from the recorded one in an allowed way, how it differed."""
    order: int = 0
    """Sorts the calls of a task by when they started."""
    task_number: int | None = None
    """If a `@task` made the call, that task's position among those that its caller started."""
    branch: list[int] = field(default_factory=list)
    """Its position in each `batch`, `gather` or thread pool that it was made in."""
    within: str | None = None
    """The name of the tool that made this call, if a tool did."""


@dataclass
class Middleware:
    """A middleware that changed a model request on its way to the model."""

    name: str
    code: CodeLine
    """The line that made the change."""
    changed: list[str]
    """Which of "messages", "system", "tools" and "parameters" it changed."""
    messages: Ref | None = None
    """The messages that it passed on, if a later middleware changed them again."""
    added: Ref | None = None
    """If it only added to the system prompt, the start of what it added."""


@dataclass
class ModelCall(_CallBase):
    """One call of a chat model."""

    model: str
    messages: Ref
    tools: Ref | None = None
    """The definitions of the tools that were bound to the model."""
    usage: dict[str, int] | None = None
    """Token counts."""
    params: Ref | None = None
    """The model's parameters, such as its temperature."""
    reply: Ref | None = None
    """If this and `error` are both None, the call did not end, or an older recording kept no replies."""
    alternatives: Ref | None = None
    """The other replies, if several were requested."""
    chunks: Ref | None = None
    """For a call of `stream`: each chunk, stored as the fields in which it differs from the previous one."""
    was_left: bool = False
    """Whether the code stopped reading the stream before its end."""
    own_state: list[str] = field(default_factory=list)
    """The model's attributes that changed during the call, such as a counter. They are not parameters."""
    provider: str = ""
    """LangChain's name for the provider whose adapter sent it, such as "anthropic"."""
    middleware: list[Middleware] = field(default_factory=list)
    """Outermost first."""
    is_inferred: bool = False
    """Whether it is from a trace that lacks its request, so that `messages` is only the conversation before it."""
    original: "ModelCall | None" = None
    """If statereel changed the request or swapped the model: the request as the graph's code built it."""


@dataclass
class ToolRun(_CallBase):
    """One call of a tool."""

    name: str
    wrote: list[str] = field(default_factory=list)
    """The state fields that the `Command` which it returned updates."""
    args: Ref | None = None
    """Its arguments, without those that LangGraph injects. None in an older recording."""
    call_id: str | None = None
    """The id of the model's tool call that it answers."""
    result: Ref | None = None
    tuples: list[list[int | str]] = field(default_factory=list)
    """The path to each tuple in the result, because LangGraph's serializer turns tuples into lists."""
    # Replay uses the remaining fields to decide whether the result is still valid, and to repeat the call's effects.
    offered: dict[str, Ref] = field(default_factory=dict)
    """The state that was injected, by parameter. The tool's source shows which parts of it the tool reads."""
    untouched: list[str] = field(default_factory=list)
    """Which of its ToolRuntime's `state` and `context` no code looked at during the call."""
    assigned: dict[str, Ref] = field(default_factory=dict)
    """The fields that it set in the injected state, where middleware around it may read them."""
    mutated: dict[str, Ref] = field(default_factory=dict)
    """The fields whose list or dict it changed in place, each with the changed value."""
    read: dict[str, Ref | None] = field(default_factory=dict)
    """The channels that it read through its config, which is how deepagents reads its files."""
    sent: list[tuple[str, Ref]] = field(default_factory=list)
    """The channel writes that it made through its config."""
    answers: list[Ref] = field(default_factory=list)
    """What its calls of `interrupt` returned."""
    question: Ref | None = None
    """The value of the interrupt that ended the call, if one did."""
    entered: list[str] = field(default_factory=list)
    """The namespaces of the graphs that it called."""

    @property
    def has_ended(self) -> bool:
        return self.result is not None or self.error is not None


@dataclass
class HttpCall(_CallBase):
    """An HTTP request that a node made itself. codec/http_messages.py defines the stored request and response."""

    host: str
    request: Ref
    response: Ref | None = None
    digests: list[str] = field(default_factory=list)
    """Hashes of the values that were left out of the request because of a name such as `token`.

    They may be ordinary data, so replay still compares them.
    """


@dataclass
class Effect(_CallBase):
    """A connection that a node opened, or a program that it started. It has no answer that could be recorded."""

    effect: Literal["connection", "process"]
    target: str
    """The host, or the program."""
    detail: str = ""
    """The address, or the command line. It is stored only in a Miss."""


Call = ModelCall | ToolRun | HttpCall | Effect


@dataclass
class Printed:
    """Text that a node printed or logged."""

    stream: Literal["stdout", "stderr", "log"]
    text: Ref
    level: str = ""
    logger: str = ""


@dataclass
class Decided:
    """What the user chose to do about a call that had no recorded answer."""

    how: Choice | Literal["sampled"]
    call: Call
    """The request, with the answer unless the user chose to make the real call."""
    task: str = ""
    """The id of the task that made the call."""
    overrides: bool = False
    """Whether the choice replaces a recorded answer that turned out to be incomplete."""


@dataclass
class Miss:
    """A call that replay had no recorded answer for."""

    node: str
    wanted: Call
    """The call that the node tried to make."""
    reason: Literal["nothing", "differs", "repeated", "reads", "lost", "enters"] = "nothing"
    """Why no recorded answer fits. misses.py has a sentence for each reason."""
    nearest: Call | None = None
    """The recorded call that is most like it."""
    changed: dict[str, tuple[Ref | None, Ref | None]] = field(default_factory=dict)
    """For the reason "reads": each part of the state that the tool reads, with its recorded and current values."""
    decided: list[Decided] = field(default_factory=list)
    """The user's earlier choices in this step, for calls that had not been reached when this miss happened."""
    task: str = ""
    """The id of the task that made the call."""
    note: str = ""
    """Anything else that the user should know before choosing."""


def kind_of(call: Call) -> str:
    """Returns "model", "tool", "http", "connection" or "process"."""
    if isinstance(call, Effect):
        return call.effect
    return "model" if isinstance(call, ModelCall) else "tool" if isinstance(call, ToolRun) else "http"


def name_of(call: Call) -> str:
    """Returns the name of the model, tool, host or program that was called."""
    if isinstance(call, ModelCall):
        return call.model
    if isinstance(call, ToolRun):
        return call.name
    return call.host if isinstance(call, HttpCall) else call.target


def address_of(table: Values, call: HttpCall) -> str:
    """Returns the request's host, with the port if its URL has one."""
    authority = re.split("[/?#]", str(table.view(call.request)["url"]).partition("://")[2], maxsplit=1)[0]
    return authority.rpartition("@")[2]


def response_of(call: Call) -> Ref | None:
    if isinstance(call, ModelCall):
        return call.reply
    if isinstance(call, ToolRun):
        return call.result
    return call.response if isinstance(call, HttpCall) else None


def request_view(table: Values, call: Call) -> Any:
    """Returns what the call asked for, as plain JSON data."""

    def view(ref: Ref | None, default: Any) -> Any:
        return default if ref is None else table.view(ref)

    if isinstance(call, ToolRun):
        return view(call.args, None)
    if isinstance(call, HttpCall):
        return table.view(call.request)
    if isinstance(call, Effect):
        return call.detail
    return {"messages": view(call.messages, []), "tools": view(call.tools, []), "parameters": view(call.params, {})}


def call_json(table: Values, node: str, call: Call) -> dict[str, Any]:
    """Returns the call as the command line and the Python API show it. Users' scripts rely on these keys."""
    response = response_of(call)
    return {
        "kind": kind_of(call),
        "node": node,
        "name": name_of(call),
        "request": request_view(table, call),
        "response": None if response is None else table.view(response),
        "replayed": call.answered != "live",
        "answered": call.answered,
        "excused": call.excused,
        "error": call.error and {"type": call.error.type, "message": call.error.message},
        "ms": call.ms,
        "usage": call.usage if isinstance(call, ModelCall) else None,
    }
