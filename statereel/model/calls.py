"""What happened inside a node: its calls, and what it printed. Part of the stored records."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from statereel.model.values import Ref, Values

ReplayMode = Literal["tools", "models", "all"]
Answered = Literal["live", "recorded", "borrowed", "typed"]
"""A borrowed answer was recorded for another request, and a person chose to use it."""
Choice = Literal["live", "recorded", "typed"]
"""What a person can do about a miss."""
Readings = dict[str, list[str | int | float]]
"""What code got from the clock, from `uuid4` and from `random`: for each source, the values in their order."""


@dataclass
class Raised:
    type: str
    message: str
    module: str = ""
    details: Ref | None = None
    """Its arguments, attributes and cause, from which it can be built again."""
    numbers: dict[str, int] = field(default_factory=dict)
    """In a recording that has no `details`: its whole-number attributes, such as `status_code`."""


@dataclass(kw_only=True)
class _AnyCall:
    error: Raised | None = None
    was_cancelled: bool = False
    """Its caller gave it up, as on a timeout."""
    ms: float = 0.0
    answered: Answered = "live"
    excused: str = ""
    """How its request differed from the recorded one, where that was let pass."""
    order: int = 0
    """Its place among its task's calls."""
    task_number: int | None = None
    """In a `@task`: which of its caller's it is."""
    branch: list[int] = field(default_factory=list)
    """Its position in each `batch`, `gather` or thread pool that it was made in."""
    within: str | None = None
    """The name of the tool that made it."""


@dataclass
class ModelCall(_AnyCall):
    model: str
    messages: Ref
    tools: Ref | None = None
    usage: dict[str, int] | None = None
    params: Ref | None = None
    reply: Ref | None = None
    """None with no `error` either: the call did not end, or is from a recording that kept no replies."""
    alternatives: Ref | None = None
    """The further replies, where several were asked for."""
    chunks: Ref | None = None
    """For a call of `stream`: each chunk, as the fields in which it differs from the one before."""
    was_left: bool = False
    """The code stopped reading the stream before its end."""
    own_state: list[str] = field(default_factory=list)
    """Fields that the model changed during the call, such as a counter. They are not parameters."""


@dataclass
class ToolRun(_AnyCall):
    name: str
    wrote: list[str] = field(default_factory=list)
    args: Ref | None = None
    """Less what LangGraph injects. None in a recording that kept no arguments."""
    call_id: str | None = None
    result: Ref | None = None
    tuples: list[list[int | str]] = field(default_factory=list)
    """The path to each tuple in the result, which LangGraph's serializer would give back as a list."""
    # The rest tells whether the result still holds, and lets the call be given again with all that it did.
    offered: dict[str, Ref] = field(default_factory=dict)
    """By parameter, the state that was injected. Its source tells which parts the tool reads."""
    untouched: list[str] = field(default_factory=list)
    """Of its ToolRuntime's `state` and `context`, those that no code looked at during the call."""
    assigned: dict[str, Ref] = field(default_factory=dict)
    """The fields that it set in the injected state, where middleware around it may look."""
    mutated: dict[str, Ref] = field(default_factory=dict)
    """The fields whose list or dict it changed in place, with what it made of them."""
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


@dataclass
class HttpCall(_AnyCall):
    """A request that a node makes itself. statereel/codec/http_messages.py defines the form of both sides."""

    host: str
    request: Ref
    response: Ref | None = None
    digests: list[str] = field(default_factory=list)
    """Of the values that were left out of the request for a name such as `token`, and yet may be data."""


@dataclass
class Effect(_AnyCall):
    """A connection that a node opens, or a program that it starts. It has no answer that could be recorded."""

    effect: Literal["connection", "process"]
    target: str
    """The host, or the program."""
    detail: str = ""
    """The address, or the command line. Only a miss keeps it."""


Call = ModelCall | ToolRun | HttpCall | Effect


@dataclass
class Printed:
    stream: Literal["stdout", "stderr", "log"]
    text: Ref
    level: str = ""
    logger: str = ""


@dataclass
class Decided:
    """What a person chose for a call that had no recorded answer."""

    how: Choice
    call: Call
    """The request; and unless it is to be live, the answer too."""
    task: str = ""
    """The id of the task that made the call."""
    overrides: bool = False
    """The call has a recorded answer, which turned out to lack something."""


@dataclass
class Miss:
    """A call that replay had no answer for."""

    node: str
    wanted: Call
    reason: Literal["nothing", "differs", "repeated", "reads", "lost", "enters"] = "nothing"
    """statereel/model/misses.py puts each into words."""
    nearest: Call | None = None
    changed: dict[str, tuple[Ref | None, Ref | None]] = field(default_factory=dict)
    """For "reads": each part that the tool reads, as it was then and as it is now."""
    decided: list[Decided] = field(default_factory=list)
    """Earlier choices in this step, whose calls this miss came before."""
    task: str = ""
    note: str = ""
    """What else a person should know before choosing."""


def kind_of(call: Call) -> str:
    if isinstance(call, Effect):
        return call.effect
    return "model" if isinstance(call, ModelCall) else "tool" if isinstance(call, ToolRun) else "http"


def name_of(call: Call) -> str:
    """The model, the tool, the host or the program."""
    if isinstance(call, ModelCall):
        return call.model
    if isinstance(call, ToolRun):
        return call.name
    return call.host if isinstance(call, HttpCall) else call.target


def address_of(table: Values, call: HttpCall) -> str:
    """Its host, with the port if its URL names one."""
    authority = re.split("[/?#]", str(table.view(call.request)["url"]).partition("://")[2], maxsplit=1)[0]
    return authority.rpartition("@")[2]


def response_of(call: Call) -> Ref | None:
    if isinstance(call, ModelCall):
        return call.reply
    if isinstance(call, ToolRun):
        return call.result
    return call.response if isinstance(call, HttpCall) else None


def request_view(table: Values, call: Call) -> Any:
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
    """Scripts rely on these keys."""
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
