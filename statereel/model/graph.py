"""What a graph looked like when it ran, kept so that a run can be read without its code."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from statereel.errors import Refused

# What a graph looked like when it ran, kept so that a run can be read without its code.

InputKind = Literal["text", "integer", "number", "boolean", "choice", "messages", "json"]
Origin = Literal["empty", "new", "kept", "unknown"]
"""An empty literal; made without the field's old value; with all of the old value in it; or the source cannot tell."""


@dataclass
class CodeLine:
    file: str
    line: int
    is_library: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass
class FormField:
    """One key of an input or context schema."""

    name: str
    kind: InputKind = "json"
    type: str = "Any"
    required: bool = False
    has_default: bool = False
    default: Any = None
    choices: list[Any] = field(default_factory=list)
    description: str = ""


@dataclass
class FieldInfo:
    name: str
    type: str = "Any"
    kind: InputKind = "json"
    reducer: str | None = None
    channel: str = "LastValue"
    default: str | None = None
    in_input: bool = True
    in_output: bool = True
    merges_by_id: bool | None = None
    """A written message replaces the one with its id, and a RemoveMessage removes it. Never None once made."""
    shapes: list[str] = field(default_factory=list)
    """What its type allows, as named in checks/shapes.py. Empty where that is anything, or unknown."""
    item_shapes: list[str] = field(default_factory=list)
    unused_default: str | None = None
    """A default that LangGraph does not start the field from, as Python."""
    unused_reducer: str | None = None
    """A reducer that stands where LangGraph does not look for one."""
    code: CodeLine | None = None
    """None where a library declares it."""

    def __post_init__(self) -> None:
        if self.merges_by_id is None:  # an older record, whose reducer's name is all that tells
            self.merges_by_id = self.reducer == "add_messages"


@dataclass
class Reads:
    """The fields that a piece of source is seen to read."""

    fields: list[str] = field(default_factory=list)
    complete: bool = False
    """False where the source hands the state on, so that it may read more."""
    changes: list[str] = field(default_factory=list)
    """Those that it assigns to, or changes in place."""


@dataclass
class Writes:
    """The fields that a piece of source is seen to return."""

    fields: list[str] = field(default_factory=list)
    complete: bool = False
    """False where it returns something that is made elsewhere."""
    to_parent: list[str] = field(default_factory=list)
    """Fields of the graph around this one, written by `Command(graph=Command.PARENT)`."""


@dataclass
class Returned:
    """How a node's source makes what it returns for one field."""

    line: int
    origins: list[Origin] = field(default_factory=list)


@dataclass
class NodeInfo:
    name: str
    reads: Reads = field(default_factory=Reads)
    router: Reads | None = None
    tools: dict[str, Reads] = field(default_factory=dict)
    receives: list[str] = field(default_factory=list)
    retries: bool = False
    returns_state: bool = False
    is_graph: bool = False
    """The node is its subgraph, rather than a function that calls it."""
    subgraph: "GraphInfo | None" = None
    writes: Writes | None = None
    """None in a recording that did not look."""
    code: CodeLine | None = None
    router_code: CodeLine | None = None
    tool_code: dict[str, CodeLine] = field(default_factory=dict)
    returned: dict[str, Returned] = field(default_factory=dict)
    router_receives: list[str] | None = None
    swallows_interrupt: list[str] = field(default_factory=list)
    """The node's own name, or its tools', where `interrupt()` is called inside a `try` that catches everything."""

    @property
    def is_library(self) -> bool:
        return bool(self.code and self.code.is_library)

    def origins(self, name: str) -> list[Origin]:
        return self.returned[name].origins if name in self.returned else []


@dataclass
class Edge:
    source: str
    target: str
    conditional: bool = False
    waits: bool = False
    """One of several that were added as a list, so the target waits for them all."""
    always: bool = False
    """A conditional edge that was added as a plain one too."""

    @property
    def is_plain(self) -> bool:
        return self.always or not (self.conditional or self.waits)


@dataclass
class GraphInfo:
    fields: list[FieldInfo] = field(default_factory=list)
    nodes: list[NodeInfo] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    input_form: list[FormField] = field(default_factory=list)
    context_form: list[FormField] = field(default_factory=list)
    prompt_field: str | None = None
    bare_input: bool = False
    """The graph takes one value, not a dict of fields."""
    start_router: Reads | None = None
    name: str = ""
    """What it was compiled as, if anything."""
    schema: str = ""
    """The name of the state's class, for people to read."""
    style: Literal["keys", "dataclass", "pydantic"] = "keys"
    managed: list[str] = field(default_factory=list)
    """Keys that LangGraph fills in itself, such as `remaining_steps`."""

    def find_field(self, name: str) -> FieldInfo | None:
        return next((item for item in self.fields if item.name == name), None)

    def find_node(self, name: str) -> NodeInfo | None:
        return next((item for item in self.nodes if item.name == name), None)

    def inside(self, path: list[str]) -> "GraphInfo | None":
        """The subgraph at `path`; None where it is built at run time and so unknown."""
        if not path:
            return self
        node = self.find_node(path[0])
        return node.subgraph.inside(path[1:]) if node and node.subgraph else None

    def node_names(self) -> list[str]:
        inner = [name for node in self.nodes if node.subgraph for name in node.subgraph.node_names()]
        return list(dict.fromkeys([*(node.name for node in self.nodes), *inner]))


@dataclass
class Example:
    prompt: str | None = None
    input: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    message_id: str | None = None


@dataclass
class TryStep:
    label: str
    expect: str = ""


@dataclass
class TargetInfo:
    """A loaded target: its graph, and the guide that its file may carry."""

    graph: GraphInfo = field(default_factory=GraphInfo)
    takes_model: bool = False
    factory: dict[str, str] | None = None
    """If the target is a function: its parameters, each with what it is given."""
    is_async: bool = False
    has_store: bool = False
    lesson: str = ""
    source: str = ""
    pair: str | None = None
    """A demo that differs from this one in one line."""
    example: Example | None = None
    tries: list[TryStep] = field(default_factory=list)


# Checks the plain values of an input or a context against its form.

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "text": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
}


def check_values(form: list[FormField], values: dict[str, Any], what: str) -> None:
    for item in form:
        value = values.get(item.name)
        if wanted := wanted_instead(value, item.kind, item.choices):
            raise Refused(f"The {what} field {item.name!r} takes {wanted}, not {value!r:.60}. Change it and try again.")


def wanted_instead(value: Any, kind: InputKind, choices: Sequence[Any] = ()) -> str | None:
    """What a field of this kind takes, if the value is something else.

    Only scalars and choices are judged: annotations on containers are often looser than the code that uses them.
    """
    if type(value) not in (str, int, float, bool, list, dict):
        return None
    if kind == "choice" and choices and value not in choices:
        return "one of " + ", ".join(map(repr, choices))
    if kind in _TYPES and type(value) not in _TYPES[kind][0]:
        return _TYPES[kind][1]
    return None


def holds_placeholder(value: Any) -> bool:
    """Whether a viewed value has a part that JSON could not hold."""
    if isinstance(value, dict):
        return value.keys() >= {"$type", "repr"} or any(map(holds_placeholder, value.values()))
    return isinstance(value, list) and any(map(holds_placeholder, value))
