"""Describes a graph: its fields, nodes and edges, where their code is, and the guide in its file.

The description is stored with each run, so that the run can be read without importing the graph.
"""

import ast
import dataclasses
import inspect
import linecache
import sys
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage
from langgraph.constants import END, START
from langgraph.pregel import Pregel
from pydantic import BaseModel

from statereel.base.user_code import is_users_file, module_tree, source_of
from statereel.compat.channels import graph_fields, merges_by_id, reducer_name
from statereel.compat.middleware import tool_wrappers
from statereel.compat.names import ROOT, UNNAMED_GRAPH
from statereel.compat.nodes import ToolNode
from statereel.compat.patches.compiled_graphs import identity_of
from statereel.compat.subgraphs import all_graphs, check_depth, subgraph_of
from statereel.errors import Refused
from statereel.loading import schemas
from statereel.loading.definition import Definition
from statereel.loading.load import LoadedGraph
from statereel.loading.schemas import options_of, unwrap_type
from statereel.loading.source_analysis import (
    effect_before_interrupt,
    function_of,
    merge_reads,
    merge_writes,
    returns_state,
    state_reads,
    state_writes,
    swallows_interrupt,
    syntax_tree_of,
    tool_reads,
    tool_writes,
)
from statereel.model.graph import (
    CodeLine,
    Edge,
    Example,
    FieldInfo,
    FormField,
    GraphInfo,
    GuidedExperiment,
    NodeInfo,
    Reads,
    TargetInfo,
    TryStep,
    Writes,
)
from statereel.model.json_text import brief, cut
from statereel.model.records import from_data, to_data
from statereel.model.values import Node, Ref, Values

# Where code is written


def code_line(runnable: Any) -> CodeLine | None:
    """Returns where the function of a node, router or tool is defined. Returns None for a graph or a chain."""
    function = function_of(runnable) or _partial_in(runnable) or vars(type(runnable)).get("_run")
    while isinstance(function, partial):
        function = function.func
    if function is None:
        return None
    if not inspect.isroutine(function):  # an object that is called
        function = type(function).__call__
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    if code is None or code.co_filename.startswith("<"):
        return None
    return _line_of(function)


def _line_of(function: Any) -> CodeLine:
    return line_at(function.__code__.co_filename, function.__module__ or "", function.__code__.co_firstlineno)


def line_at(file: str, module: str, line: int) -> CodeLine:
    """Returns a line of a module's source file."""
    return CodeLine(_short_path(Path(file), module), line, is_library=not is_users_file(file))


def field_line(schema: Any, name: str) -> CodeLine | None:
    """Returns where the user's code declares a field, in this class or in one that it extends."""
    if not isinstance(schema, type):
        return None
    file = getattr(sys.modules.get(schema.__module__), "__file__", None)
    if not file or not is_users_file(file):
        return None
    declared = _declared_in("".join(linecache.getlines(file)))
    line, bases = declared.get((schema.__name__, name)), getattr(schema, "__orig_bases__", schema.__bases__)
    if line is None and bases == (dict,):  # on Python 3.11 a TypedDict forgets what it extends
        line = next((line for (_, other), line in declared.items() if other == name), None)
    if line:
        return CodeLine(_short_path(Path(file), schema.__module__), line)
    return next(filter(None, (field_line(base, name) for base in bases)), None)


@lru_cache(maxsize=8)
def _declared_in(source: str) -> dict[tuple[str, str], int]:
    """Maps each (class, annotated name) in a file to its line."""
    try:
        classes = [node for node in ast.walk(module_tree(source)) if isinstance(node, ast.ClassDef)]
    except SyntaxError:  # it was saved again since it was imported
        return {}
    return {
        (owner.name, item.target.id): item.lineno
        for owner in classes
        for item in owner.body
        if isinstance(item, ast.AnnAssign) and isinstance(item.target, ast.Name)
    }


def _partial_in(runnable: Any) -> Any:
    """Returns the `partial` that a runnable wraps. It avoids `getattr`, which runs code on some runnables."""
    parts = getattr(runnable, "__dict__", {})
    return next((parts[name] for name in ("func", "afunc") if isinstance(parts.get(name), partial)), None)


def _short_path(file: Path, module: str) -> str:
    """Returns the path from the top of its package, so that an export reveals none of the user's folders."""
    depth = module.count(".") + (2 if file.name == "__init__.py" else 1)
    return "/".join(file.parts[-depth:])


# What a schema declares

_SHAPES: dict[Any, str] = {str: "text", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_PLAIN = (str, int, float, bool, list, dict, tuple, set, type(None))


def name_of(schema: type) -> str:
    """Returns a schema's name for messages. `create_agent` makes a class whose name the user has never seen."""
    return "the agent's state schema" if schema.__name__ == "StateSchema" else schema.__name__


def style_of(schema: Any) -> Literal["keys", "dataclass", "pydantic"]:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return "pydantic"
    return "dataclass" if dataclasses.is_dataclass(schema) else "keys"


def add_declarations(fields: list[FieldInfo], schemas: list[Any]) -> None:
    """Adds what the schemas declare and LangGraph does not enforce: types, unused defaults and misplaced reducers.

    If several schemas declare a field, the first one counts.
    """
    left = {info.name: info for info in fields}
    for schema in schemas:
        hints = {}
        with suppress(Exception):  # a name that is imported only for type checking
            hints = get_type_hints(schema, include_extras=True)
        for name in hints.keys() & left.keys():
            info, hint = left.pop(name), hints[name]
            info.shapes, info.item_shapes = _shapes(hint), _item_shapes(hint)
            info.code = field_line(schema, name)
            info.unused_default = _unused_default(schema, info) if info.code else None
            info.unused_reducer = _reducer_in(hint) if info.channel == "LastValue" else None


def _shapes(hint: Any) -> list[str]:
    shapes = [_shape(option) for option in options_of(hint)]
    return list(dict.fromkeys(shapes)) if all(shapes) else []


def _shape(hint: Any) -> str:
    """Returns the broad kind of a type, such as "list" or "text", or an empty string if it is unknown."""
    kind = get_origin(hint) or hint
    if kind is Literal:
        shapes = {_SHAPES.get(type(choice), "") for choice in get_args(hint)}
        return shapes.pop() if len(shapes) == 1 else ""
    if not isinstance(kind, type):
        return ""
    if kind in _SHAPES:
        return _SHAPES[kind]
    if issubclass(kind, BaseMessage):
        return "message"
    if issubclass(kind, Mapping):
        return "dict"
    if issubclass(kind, Sequence | AbstractSet) and not issubclass(kind, str | bytes):
        return "list"
    return "record" if style_of(kind) != "keys" else ""


def _item_shapes(hint: Any) -> list[str]:
    lists = [option for option in options_of(hint) if get_origin(option) in (list, Sequence) and get_args(option)]
    return _shapes(get_args(lists[0])[0]) if len(lists) == 1 else []


def _unused_default(schema: Any, info: FieldInfo) -> str | None:
    """Returns a default that LangGraph ignores: a TypedDict has no defaults, and a field with a reducer starts
    empty.
    """
    style = style_of(schema)
    if style == "keys":
        default, factory = vars(schema).get(info.name, dataclasses.MISSING), None
    elif info.channel != "BinaryOperatorAggregate" or "null" in info.shapes:
        return None
    else:
        spec = schema.model_fields[info.name] if style == "pydantic" else schema.__dataclass_fields__[info.name]
        default, factory = spec.default, spec.default_factory
    if type(default) in _PLAIN:
        return cut(repr(default)) if default or not info.reducer else None
    made = syntax_tree_of(factory) if inspect.isfunction(factory) else None
    if isinstance(made, ast.Lambda) and (getattr(made.body, "elts", None) or getattr(made.body, "keys", None)):
        return cut(ast.unparse(made.body))
    return None


def _reducer_in(hint: Any) -> str | None:
    """Finds a reducer in a place where LangGraph ignores it. LangGraph reads only the last item of the outermost
    Annotated.
    """
    if get_origin(hint) is Annotated:
        for item in hint.__metadata__:
            if inspect.isroutine(item):
                name = item.__name__.replace("_add_messages", "add_messages")
                return f"operator.{name}" if item.__module__ == "_operator" else str(name)
    is_wrapper = unwrap_type(hint) is not hint or len(options_of(hint)) > 1
    return next(filter(None, map(_reducer_in, get_args(hint))), None) if is_wrapper else None


# The description


def _try_step(step: dict[str, Any]) -> TryStep:
    made = TryStep(step["label"], step.get("expect", ""))
    for kind in step.keys() & {"sample", "why"}:
        given = {key: step[key] for key in ("at", "calls", "says", "rewrite") if key in step}
        try:
            made.experiment = from_data(GuidedExperiment, given | {"kind": kind, "most": step[kind]})
        except ValueError:
            raise Refused(
                f'In the step "{made.label}" of GUIDE, `{kind}` and `at` take numbers, `calls` and `says` take text, '
                "and `rewrite` takes two texts."
            ) from None
    return made


def example_of(definition: Definition) -> Example | None:
    """Returns the example input in the target's `GUIDE`, if it has one."""
    guide = definition.guide
    return (
        Example(guide.get("prompt"), guide.get("input", {}), guide.get("context", {}), guide.get("id"))
        if guide
        else None
    )


def describe(definition: Definition, loaded: LoadedGraph) -> TargetInfo:
    """Describes a loaded target: its graph, how it is called, and its guide."""
    info = TargetInfo(
        describe_graph(loaded.graph),
        definition.takes_model,
        definition.factory,
        loaded.is_async,
        loaded.store is not None,
    )
    info.example = example_of(definition)
    if definition.guide and definition.module:
        # Only a file with a guide is meant to be shown: any other may hold secrets.
        info.lesson = " ".join((definition.module.__doc__ or "").split())
        info.source = source_of(definition.module)
        info.pair = definition.guide.get("pair")
        info.tries = list(map(_try_step, definition.guide.get("try", [])))
    return info


_Met = dict[int, tuple[list[str], GraphInfo]]
"""Each subgraph that has been described, by its id, with the path to the first node that uses it."""


def describe_graph(graph: Pregel) -> GraphInfo:
    """Describes a graph and its subgraphs without running any of their code. Raises TooDeep past the limit."""
    check_depth(graph)
    return _graph(graph, [], {})


def _graph(graph: Pregel, path: list[str], met: _Met) -> GraphInfo:
    builder = getattr(graph, "builder", None)
    info = GraphInfo(context_form=schemas.form_of(graph.context_schema))
    info.name = "" if graph.name == UNNAMED_GRAPH else graph.name or ""
    info.bare_input = builder is None and isinstance(graph.input_channels, str)
    if builder is not None and ROOT not in builder.channels:
        inputs, outputs = builder.schemas[builder.input_schema], builder.schemas[builder.output_schema]
        declared = {item.name: item for schema in reversed(builder.schemas) for item in schemas.form_of(schema)}
        declared |= {item.name: item for item in schemas.form_of(builder.state_schema)}
        info.input_form = [item for item in schemas.form_of(builder.input_schema) if item.name in builder.channels]
    else:
        info.bare_input = info.bare_input or builder is not None
        inputs, outputs = (
            _keys(graph.input_channels if builder is None else ROOT),
            _keys(graph.output_channels),
        )
        declared = {}
    for key, name in graph_fields(graph).items():
        field = _field(name, graph.channels[key], declared.get(name))
        field.in_input, field.in_output = key in inputs, key in outputs
        info.fields.append(field)
        if not declared and field.in_input:
            info.input_form.append(FormField(name, field.kind, field.type))
    if builder is not None and declared:
        add_declarations(info.fields, [builder.state_schema, *builder.schemas])
        info.schema, info.style = name_of(builder.state_schema), style_of(builder.state_schema)
        info.managed = list(builder.managed)
    for item in info.input_form:
        known = info.find_field(item.name)
        item.kind = "messages" if known and known.kind == "messages" else item.kind
    info.prompt_field = _prompt_field(info.input_form)
    info.nodes = [_node(graph, name, path, met) for name in graph.nodes if name != START]
    info.edges = _edges(graph)
    info.start_router = _router_reads(builder, START, getattr(builder, "state_schema", None))
    return info


def _keys(channels: Any) -> list[str]:
    return [channels] if isinstance(channels, str) else list(channels)


def _field(name: str, channel: Any, declared: FormField | None) -> FieldInfo:
    kind = declared.kind if declared else schemas.kind_of(channel.ValueType)[0]
    if merges_by_id(channel) or (name == "messages" and kind == "json"):
        kind = "messages"
    return FieldInfo(
        name=name,
        type=declared.type if declared else schemas.type_name(channel.ValueType),
        kind=kind,
        reducer=reducer_name(channel),
        channel=type(channel).__name__,
        default=brief(declared.default) if declared and declared.has_default else None,
        merges_by_id=merges_by_id(channel),
    )


def _prompt_field(form: list[FormField]) -> str | None:
    """Chooses the input field that a typed prompt goes into."""
    chats = [item.name for item in form if item.kind == "messages"]
    if chats:
        return "messages" if "messages" in chats else chats[0]
    texts = [item for item in form if item.kind == "text"]
    texts = [item for item in texts if item.required] if len(texts) > 1 else texts
    return texts[0].name if len(texts) == 1 else None


def _add_subgraph(info: NodeInfo, subgraph: Pregel, path: list[str], met: _Met) -> None:
    if id(subgraph) in met:
        info.same_subgraph_as, described = met[id(subgraph)]
        info.share(described)
    else:
        info.own_subgraph = _graph(subgraph, path, met)
        met[id(subgraph)] = path, info.own_subgraph


def _node(graph: Pregel, name: str, path: list[str], met: _Met) -> NodeInfo:
    node = graph.nodes[name]
    fields = graph_fields(graph)
    info = NodeInfo(name, receives=[fields[key] for key in _keys(node.channels) if key in fields])
    info.retries = bool(node.retry_policy or graph.retry_policy)
    info.is_graph, info.returns_state = isinstance(node.bound, Pregel), returns_state(node.bound)
    if (subgraph := subgraph_of(graph, name)) is not None:
        _add_subgraph(info, subgraph, [*path, name], met)
    builder = getattr(graph, "builder", None)
    schema = builder.nodes[name].input_schema if builder and name in builder.nodes else None
    if isinstance(node.bound, ToolNode):
        # If the state has no such field, the ToolNode was given another key.
        chat, is_known = ["messages"], "messages" in fields.values()
        info.tools = tool_reads(node.bound, schema)
        info.reads = merge_reads([Reads(chat, is_known), *info.tools.values()])
        info.writes = merge_writes([Writes(chat, is_known), tool_writes(node.bound)])
    elif isinstance(node.bound, Pregel) and info.subgraph:
        info.reads = Reads([item.name for item in info.subgraph.input_form], True)
        info.writes = Writes([item.name for item in info.subgraph.fields if item.in_output], True)
    elif builder:
        info.reads = state_reads(node.bound, schema)
        info.writes, info.returned = state_writes(node.bound, schema, info.receives)
    else:
        info.reads = Reads(info.receives, True)
    if info.writes and info.subgraph:
        handed_up = [name for inner in info.subgraph.nodes if inner.writes for name in inner.writes.to_parent]
        info.writes = merge_writes([info.writes, Writes(handed_up, True)])
    info.router = _router_reads(builder, name, schema)
    if builder and info.router:
        given = [builder.schemas[branch.input_schema or schema] for branch in builder.branches[name].values()]
        info.router_receives = [key for key in fields if any(key in channels for channels in given)]
    _add_code_lines(info, node.bound, builder)
    if isinstance(node.bound, ToolNode):
        for function, strings in tool_wrappers(node.bound):
            info.wrapper_code = (
                dict.fromkeys(strings & {*fields.values()} - {"messages"}, _line_of(function)) | info.wrapper_code
            )
    parts = node.bound.tools_by_name if isinstance(node.bound, ToolNode) else {name: node.bound}
    info.swallows_interrupt = [part for part, runnable in parts.items() if swallows_interrupt(runnable)]
    effects = {part: effect_before_interrupt(runnable) for part, runnable in parts.items()}
    info.effects_before_interrupt = {part: effect for part, effect in effects.items() if effect}
    return info


def _add_code_lines(info: NodeInfo, runnable: Any, builder: Any) -> None:
    info.code = code_line(runnable)
    if info.router:
        info.router_code = code_line(next(iter(builder.branches[info.name].values())).path)
    if isinstance(runnable, ToolNode):
        info.tool_code = {name: line for name, tool in runnable.tools_by_name.items() if (line := code_line(tool))}


def _router_reads(builder: Any, source: str, schema: Any) -> Reads | None:
    """Returns what a node's routers read. A router gets the schema that it is annotated with, or else that of its
    node.
    """
    branches = builder.branches.get(source) if builder else None
    if not branches:
        return None
    return merge_reads([state_reads(branch.path, branch.input_schema or schema) for branch in branches.values()])


def _edges(graph: Pregel) -> list[Edge]:
    """Reads the edges from the builder, because `get_graph()` finds them by running reducers and routers."""
    builder = getattr(graph, "builder", None)
    if builder is None:
        return [edge for name in graph.nodes for edge in (Edge(START, name), Edge(name, END))]
    edges = dict.fromkeys(sorted(builder.edges), False)
    waiting = [(start, end) for starts, end in sorted(builder.waiting_edges) for start in starts]
    edges |= dict.fromkeys(waiting, False)
    for source, branches in builder.branches.items():
        edges |= {(source, end): True for branch in branches.values() for end in (branch.ends or {}).values()}
    edges |= {(name, end): True for name, spec in builder.nodes.items() for end in spec.ends or ()}
    return [
        Edge(edge[0], edge[1], conditional, waits=edge in waiting, always=conditional and edge in builder.edges)
        for edge, conditional in edges.items()
    ]


# Caching descriptions

_MOST_CACHED = 64

_structures: WeakKeyDictionary[object, object] = WeakKeyDictionary()
_described: dict[object, tuple[Ref, dict[Ref, Node]]] = {}


def cached_description(graph: Pregel, is_async: bool, has_store: bool) -> tuple[Ref, dict[Ref, Node]]:
    """Returns the ref of a graph's `TargetInfo`, and the stored values that hold it.

    The result is cached by structure: describing takes tens of milliseconds, and a service may build its graph
    for each request.
    """
    identity = identity_of(graph)
    if identity not in _structures:
        _structures[identity] = _structure(graph)
    key = _structures[identity], is_async, has_store
    if key not in _described:
        if len(_described) >= _MOST_CACHED:
            _described.clear()
        table, info = Values(), TargetInfo(describe_graph(graph), is_async=is_async, has_store=has_store)
        _described[key] = table.add_json(to_data(info)), table.unsaved
    return _described[key]


def _structure(graph: Pregel) -> object:
    """Returns a key made of everything that a description depends on. Two builds of one graph have equal keys.

    It is flat, and names each subgraph by its number, since hashing nested keys would follow every path to a subgraph.
    """
    graphs = all_graphs(graph)
    numbers = {id(item): number for number, item in enumerate(graphs)}
    return tuple(_own_structure(item, numbers) for item in graphs)


def _own_structure(graph: Pregel, numbers: dict[int, int]) -> object:
    channels = [(key, type(item), reducer_name(item), repr(item.ValueType)) for key, item in _fields(graph)]
    nodes = [
        (
            name,
            str(node.channels),
            bool(node.retry_policy),
            _code(node.bound),
            numbers.get(id(subgraph_of(graph, name))),
        )
        for name, node in graph.nodes.items()
    ]
    builder = getattr(graph, "builder", None)
    return (graph.name, *channels, *nodes, _schema(graph.context_schema), _wiring(builder) if builder else None)


def _fields(graph: Pregel) -> list[tuple[str, Any]]:
    return [(key, graph.channels[key]) for key in graph.stream_channels_list]


def _wiring(builder: Any) -> object:
    routers = [
        (source, _code(branch.path), str(branch.ends))
        for source, branches in builder.branches.items()
        for branch in branches.values()
    ]
    gotos = [str(spec.ends) for spec in builder.nodes.values()]
    schemas = [builder.input_schema, builder.output_schema, *builder.schemas]
    return frozenset(builder.edges), frozenset(builder.waiting_edges), *routers, *gotos, *map(_schema, schemas)


def _code(runnable: Any) -> object:
    if isinstance(runnable, Pregel):
        return Pregel
    if isinstance(runnable, ToolNode):
        return tuple((name, _code(tool)) for name, tool in runnable.tools_by_name.items())
    function = function_of(runnable)
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return (code, code.co_filename) if code else type(runnable)  # equal code may be in two files


def _schema(schema: Any) -> object:
    """Returns a schema's part of that key. A TypedDict counts by its content, since `create_agent` makes new ones
    each time.
    """
    if hasattr(schema, "__required_keys__"):
        return schema.__module__, schema.__qualname__, tuple(schema.__annotations__), schema.__required_keys__
    return schema
