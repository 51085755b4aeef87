"""A description of a graph as it was when it ran, so that a run can be viewed and checked without its code.

loading/describe.py builds these records. They are stored, so their field names must not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from statereel.errors import Refused

InputKind = Literal["text", "integer", "number", "boolean", "choice", "messages", "json"]
"""Which kind of form control suits a field."""
ValueOrigin = Literal["empty", "new", "kept", "unknown"]
"""How a node's source makes a value that it returns for a field.

"empty" is an empty literal, "new" is made without the field's old value, and "kept" contains all of the old value.
"unknown" means that the source does not show which.
"""
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "text": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
}


@dataclass
class CodeLine:
    """A line of source code."""

    file: str
    line: int
    is_library: bool = False
    """Whether it is in an installed library rather than in the user's code."""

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
    """One field of the state schema."""

    name: str
    type: str = "Any"
    """Its annotation, as text."""
    kind: InputKind = "json"
    reducer: str | None = None
    channel: str = "LastValue"
    """The name of the LangGraph channel class that holds it."""
    default: str | None = None
    in_input: bool = True
    """Whether the input schema has it. `in_output` says the same of the output schema."""
    in_output: bool = True
    merges_by_id: bool | None = None
    """Whether its reducer works like `add_messages`: it replaces and removes messages by id.

    It is never None after `__post_init__`.
    """
    shapes: list[str] = field(default_factory=list)
    """The shapes that its type allows (see `shape_of` in checks/inspection.py). Empty if any, or unknown."""
    item_shapes: list[str] = field(default_factory=list)
    """For a list, the shapes that its items may have."""
    unused_default: str | None = None
    """A declared default that LangGraph ignores, as Python source."""
    unused_reducer: str | None = None
    """A reducer that LangGraph ignores because it is in the wrong place in the annotation."""
    code: CodeLine | None = None
    """Where it is declared; None if a library declares it."""

    def __post_init__(self) -> None:
        if self.merges_by_id is None:  # an older record has only the reducer's name
            self.merges_by_id = self.reducer == "add_messages"


@dataclass
class Reads:
    """The state fields that a function reads, according to its source."""

    fields: list[str] = field(default_factory=list)
    complete: bool = False
    """False if it may read more, because it passes the state to other code."""
    changes: list[str] = field(default_factory=list)
    """The fields that it assigns to, or changes in place."""


@dataclass
class Writes:
    """The state fields that a function returns, according to its source."""

    fields: list[str] = field(default_factory=list)
    complete: bool = False
    """False if it may write more, because it returns something that other code builds."""
    to_parent: list[str] = field(default_factory=list)
    """The fields of the parent graph that it writes with `Command(graph=Command.PARENT)`."""


@dataclass
class Returned:
    """Where and how a node's source makes the value that it returns for one field."""

    line: int
    origins: list[ValueOrigin] = field(default_factory=list)


@dataclass
class NodeInfo:
    """One node, with what its source shows about it."""

    name: str
    reads: Reads = field(default_factory=Reads)
    router: Reads | None = None
    """What the routers (conditional edges) after it read; None if it has no router."""
    tools: dict[str, Reads] = field(default_factory=dict)
    """What each of its tools reads, by the tool's name."""
    receives: list[str] = field(default_factory=list)
    """The fields of its input schema."""
    retries: bool = False
    """Whether it has a retry policy."""
    returns_state: bool = False
    """Whether it returns the whole state that it was given."""
    is_graph: bool = False
    """Whether the node is a compiled subgraph itself, rather than a function that calls one."""
    own_subgraph: Annotated["GraphInfo | None", Field(alias="subgraph")] = None
    """Read `subgraph` instead, which also covers `same_subgraph_as`."""
    writes: Writes | None = None
    """None in an older recording, which did not analyze writes."""
    code: CodeLine | None = None
    router_code: CodeLine | None = None
    tool_code: dict[str, CodeLine] = field(default_factory=dict)
    wrapper_code: dict[str, CodeLine] = field(default_factory=dict)
    """For each field that a middleware around its tool calls names, where that middleware is."""
    effects_before_interrupt: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For the node or each of its tools: a call that it makes for its effect before `interrupt()`, and that line."""
    returned: dict[str, Returned] = field(default_factory=dict)
    router_receives: list[str] | None = None
    """The fields of its router's input schema, if known."""
    swallows_interrupt: list[str] = field(default_factory=list)
    """The names of the node or its tools, if they call `interrupt()` inside a `try` that catches everything."""
    same_subgraph_as: list[str] = field(default_factory=list)
    """If an earlier node has the same subgraph, the path to that node from the outermost graph.

    A subgraph is stored once. With a copy for each node that uses it, a description could double with each level.
    """

    def share(self, subgraph: "GraphInfo | None") -> None:
        """Sets the subgraph that `same_subgraph_as` names."""
        self._shared = subgraph

    @property
    def subgraph(self) -> "GraphInfo | None":
        return self.own_subgraph or getattr(self, "_shared", None)

    @property
    def is_library(self) -> bool:
        return bool(self.code and self.code.is_library)

    def origins(self, name: str) -> list[ValueOrigin]:
        """Returns the ways in which the node's source makes its value for this field."""
        return self.returned[name].origins if name in self.returned else []


@dataclass
class Edge:
    """An edge between two nodes."""

    source: str
    target: str
    conditional: bool = False
    waits: bool = False
    """Whether it was added with a list of sources, so that the target waits for all of them."""
    always: bool = False
    """Whether this conditional edge was also added as a plain edge."""

    @property
    def is_plain(self) -> bool:
        """Whether the source always starts the target."""
        return self.always or not (self.conditional or self.waits)


@dataclass
class GraphInfo:
    """One graph or subgraph: its state fields, nodes and edges."""

    fields: list[FieldInfo] = field(default_factory=list)
    nodes: list[NodeInfo] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    input_form: list[FormField] = field(default_factory=list)
    context_form: list[FormField] = field(default_factory=list)
    prompt_field: str | None = None
    """The input field that takes the user's prompt, if there is one."""
    bare_input: bool = False
    """Whether the graph takes a single value instead of a dict of fields."""
    start_router: Reads | None = None
    """What the router after START reads, if there is one."""
    name: str = ""
    """The name that it was compiled with, if any."""
    schema: str = ""
    """The name of the state's class, for display."""
    style: Literal["keys", "dataclass", "pydantic"] = "keys"
    """What kind of class the state is. "keys" is a TypedDict or a plain dict."""
    managed: list[str] = field(default_factory=list)
    """Keys that LangGraph fills in itself, such as `remaining_steps`."""

    def find_field(self, name: str) -> FieldInfo | None:
        return next((item for item in self.fields if item.name == name), None)

    def find_node(self, name: str) -> NodeInfo | None:
        return next((item for item in self.nodes if item.name == name), None)

    def inside(self, path: list[str]) -> "GraphInfo | None":
        """Returns the subgraph at `path`, or None if it is built at run time and so is unknown."""
        graph: GraphInfo | None = self
        for name in path:
            node = graph.find_node(name) if graph else None
            graph = node.subgraph if node else None
        return graph

    def all_graphs(self) -> list["GraphInfo"]:
        """Returns this graph and its subgraphs at any depth. One that several nodes use is listed once."""
        found: dict[int, GraphInfo] = {}
        todo = [self]
        while todo:
            graph = todo.pop()
            if id(graph) not in found:
                found[id(graph)] = graph
                todo += [node.subgraph for node in reversed(graph.nodes) if node.subgraph]
        return list(found.values())

    def all_nodes(self) -> list[NodeInfo]:
        """Returns the nodes of `all_graphs`."""
        return [node for graph in self.all_graphs() for node in graph.nodes]

    def all_tools(self) -> list[str]:
        """Returns the names of its nodes' tools, and of those in its subgraphs."""
        return [name for node in self.all_nodes() for name in node.tools]

    def node_names(self) -> list[str]:
        """Returns the names of the nodes of this graph and of all its subgraphs, each once."""
        return list(dict.fromkeys(node.name for node in self.all_nodes()))


@dataclass
class Example:
    """The sample input that a graph's file offers."""

    prompt: str | None = None
    input: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    message_id: str | None = None


@dataclass
class GuidedExperiment:
    """A guided step that samples a model call, or searches its request."""

    kind: Literal["sample", "why"]
    most: int
    """The number of samples, or the budget."""
    at: int | None = None
    calls: str = ""
    says: str = ""
    rewrite: list[str] = field(default_factory=list)
    """The old text and the new one."""


@dataclass
class TryStep:
    """One guided step of a demo: what to try, and what to expect."""

    label: str
    expect: str = ""
    experiment: GuidedExperiment | None = None


@dataclass
class TargetInfo:
    """A loaded target: its graph, and the guide that its file may define."""

    graph: GraphInfo = field(default_factory=GraphInfo)
    takes_model: bool = False
    """Whether the target is a function that can be given a model."""
    factory: dict[str, str] | None = None
    """If the target is a function that builds the graph: its parameters, each with what it is given."""
    is_async: bool = False
    has_store: bool = False
    lesson: str = ""
    source: str = ""
    pair: str | None = None
    """The name of a demo that differs from this one in one line."""
    example: Example | None = None
    tries: list[TryStep] = field(default_factory=list)

    def __post_init__(self) -> None:
        for node in self.graph.all_nodes():
            if node.same_subgraph_as:
                node.share(self.graph.inside(node.same_subgraph_as))


# Checking the values of an input or a context against its form


def check_values(form: list[FormField], values: dict[str, Any], what: str) -> None:
    """Raises Refused if a value has the wrong type for its field. `what` names the form in the message."""
    for item in form:
        value = values.get(item.name)
        if wanted := wanted_instead(value, item.kind, item.choices):
            raise Refused(f"The {what} field {item.name!r} takes {wanted}, not {value!r:.60}. Change it and try again.")


def wanted_instead(value: Any, kind: InputKind, choices: Sequence[Any] = ()) -> str | None:
    """Describes what a field of this kind takes if `value` does not fit it, and otherwise returns None.

    Only scalars and choices are checked: annotations on containers are often looser than the code that uses them.
    """
    if type(value) not in (str, int, float, bool, list, dict):
        return None
    if kind == "choice" and choices and value not in choices:
        return "one of " + ", ".join(map(repr, choices))
    if kind in _TYPES and type(value) not in _TYPES[kind][0]:
        return _TYPES[kind][1]
    return None


def holds_placeholder(value: Any) -> bool:
    """Returns whether a value's JSON view has a placeholder for a part that JSON cannot hold."""
    if isinstance(value, dict):
        return value.keys() >= {"$type", "repr"} or any(map(holds_placeholder, value.values()))
    return isinstance(value, list) and any(map(holds_placeholder, value))
