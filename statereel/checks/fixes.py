"""Builds the fixes that findings show: a line of advice, and Python code to paste.

The test suite pastes each fix into a graph that has the bug and runs it, so the code must work as it is printed.
"""

import re
import textwrap

from statereel.model.graph import FieldInfo, GraphInfo

_IMPORTS = {
    "import json": ["json.loads"],
    "import operator": ["operator."],
    "from uuid import uuid4": ["uuid4("],
    "from dataclasses import field": ["field(default_factory"],
    "from typing import": ["Annotated", "Any", "TypedDict"],
    "from pydantic import": ["ValidationError"],
    "from langchain.agents.middleware import": ["ToolCallLimitMiddleware", "wrap_model_call"],
    "from langchain_core.messages import": [
        "AIMessage", "AnyMessage", "HumanMessage", "RemoveMessage", "SystemMessage", "ToolMessage",
        "convert_to_messages", "trim_messages",
    ],
    "from langchain_core.runnables import": ["RunnableLambda"],
    "from langgraph.channels import": ["UntrackedValue"],
    "from langgraph.checkpoint.memory import": ["InMemorySaver"],
    "from langgraph.errors import": ["GraphInterrupt"],
    "from langgraph.graph import": ["END", "add_messages"],
    "from langgraph.graph.message import": ["REMOVE_ALL_MESSAGES"],
    "from langgraph.prebuilt import": ["InjectedState", "ToolNode", "tools_condition"],
    "from langgraph.types import": ["Command", "Overwrite", "Send"],
}  # fmt: skip
"""The import statements that a fix may need, each with the names or text in the code that call for it."""
_TYPES = {"text": "str", "integer": "int", "number": "float", "boolean": "bool", "list": "list", "dict": "dict"}
_EMPTY = {"text": '""', "integer": "0", "number": "0.0", "boolean": "False", "list": "[]", "dict": "{}"}
_OPERATORS = {"integer": "add", "number": "add", "list": "add", "dict": "or_", "boolean": "or_"}
_CONVERSIONS = {
    ("message", "text"): "value.content",
    ("list", "text"): '"\\n".join(map(str, value))',
    ("text", "dict"): "json.loads(value)",
    ("record", "dict"): "dict(vars(value))",
    ("text", "message"): "AIMessage(value)",
    ("dict", "message"): "convert_to_messages([value])[0]",
    ("list", "message"): "convert_to_messages([value])[0]",
}
_ONE_AT_A_TIME = """@wrap_model_call
def one_at_a_time(request, handler):
    return handler(request.override(model_settings={"parallel_tool_calls": False}))

middleware = [one_at_a_time]"""


def make_fix(advice: str, code: str) -> str:
    """Returns a finding's fix: the advice as a comment, a comment for each import that is needed, and the code."""
    lines = [f"# {line}" for line in textwrap.wrap(advice, 100)]
    words = set(re.findall(r"\w+", code))
    for statement, names in _IMPORTS.items():
        if statement.endswith("import") and (used := [name for name in names if name in words]):
            lines.append(f"# Needs: {statement} {', '.join(used)}")
        elif not statement.endswith("import") and names[0] in code:
            lines.append(f"# Needs: {statement}")
    return "\n".join([*lines, code])


def one_call_at_a_time(graph: GraphInfo | None) -> str:
    """Returns the fix that turns off parallel tool calls."""
    advice = "Make the model call one tool at a time."
    model = graph.find_node("model") if graph else None
    if model and model.is_library:  # create_agent binds the tools anew, and drops what was bound with them
        return make_fix(
            f"{advice} Pass this middleware to create_agent. For an async agent, make it async.", _ONE_AT_A_TIME
        )
    return make_fix(advice, "model = model.bind_tools(tools, parallel_tool_calls=False)")


def read_field(graph: GraphInfo | None, name: str) -> str:
    """Returns the expression that reads a field, as a key or an attribute to suit the graph's state."""
    return f"state.{name}" if graph and graph.style != "keys" else f'state["{name}"]'


def returning(name: str, value: str) -> str:
    """Returns a node's `return` statement that writes `value` to the field."""
    return f'return {{"{name}": {value}}}'


def appending(graph: GraphInfo | None, name: str, items: str) -> str:
    """Returns a node's `return` statement that appends `items` to a list, whether or not it has a reducer."""
    info = graph.find_field(name) if graph else None
    return returning(name, f"{read_field(graph, name)} + {items}" if info and not info.reducer else items)


def empty(shape: str) -> str:
    """Returns the literal for an empty value of this shape."""
    return _EMPTY.get(shape, "None")


def type_of(shape: str, info: FieldInfo | None = None) -> str:
    """Returns the field's declared type if that is valid Python, and otherwise a type for the shape."""
    if info and info.type != "Any" and "'" not in info.type:
        return info.type
    return _TYPES.get(shape, "Any")


def declaration(graph: GraphInfo | None, name: str, annotation: str, shape: str) -> str:
    """Returns the line that declares a field in the state's class.

    Outside a TypedDict it gets a default, because a dataclass rejects a field without one after a field with one.
    """
    default = empty(shape)
    if graph and graph.style == "dataclass" and shape in ("list", "dict"):
        default = f"field(default_factory={shape})"
    return f"{name}: {annotation}" + (f" = {default}" if graph and graph.style != "keys" else "")


def redeclared(graph: GraphInfo | None, info: FieldInfo, kind: str, shape: str) -> str:
    """Returns the field's declaration with another type and the same reducer. A lambda is written as `reducer`."""
    if info.reducer:
        kind = f"Annotated[{kind}, {'reducer' if info.reducer == '<lambda>' else info.reducer}]"
    return declaration(graph, info.name, kind, shape)


def with_reducer(graph: GraphInfo | None, name: str, shape: str, is_chat: bool = False) -> str:
    """Returns the field's declaration with a reducer that suits values of this shape."""
    info = graph.find_field(name) if graph else None
    kind = type_of(shape, info)
    if is_chat:
        return declaration(graph, name, "Annotated[list[AnyMessage], add_messages]", "list")
    if info and info.shapes and shape not in info.shapes and not (shape == "integer" and "number" in info.shapes):
        shape = ""
    if kind.partition("[")[0] in ("set", "frozenset"):
        return declaration(graph, name, f"Annotated[{kind}, operator.or_]", "")
    if shape == "text" and not (info and info.kind == "choice"):
        reducer = 'lambda old, new: f"{old}\\n{new}" if old else new'
    elif shape not in _OPERATORS:
        reducer = "lambda old, new: new"
    elif info and "null" in info.shapes:
        reducer = f"lambda old, new: operator.{_OPERATORS[shape]}(old or {empty(shape)}, new or {empty(shape)})"
    else:
        reducer = f"operator.{_OPERATORS[shape]}"
    return declaration(graph, name, f"Annotated[{kind}, {reducer}]", shape)


def converted(shape: str, wanted: str, kind: str) -> str | None:
    """Returns an expression that converts `value` from `shape` to `wanted`, if one is known.

    `kind` is the declared type.
    """
    if (shape, wanted) in _CONVERSIONS:
        return _CONVERSIONS[shape, wanted]
    if wanted == "list":
        return "[value]"
    if (shape, wanted) == ("dict", "record"):
        return f"{kind.partition(' |')[0]}(**value)"
    if shape == "list":
        return "value[-1]"
    if (shape, wanted) == ("text", "boolean"):
        return 'value.lower() in ("true", "yes")'
    if wanted == "text" or (wanted in ("integer", "number") and shape in ("text", "number")):
        return f"{_TYPES[wanted]}(value)"
    return None
