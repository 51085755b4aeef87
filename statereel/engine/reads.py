"""Which fields a function's source reads from the state."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from langgraph.prebuilt import ToolNode

from statereel.engine.internals import injected_state
from statereel.model.graph import Reads


def merged(parts: list[Reads]) -> Reads:
    return Reads(sorted({name for part in parts for name in part.fields}), all(part.complete for part in parts))


def function_of(runnable: Any) -> Any:
    function = (
        getattr(runnable, "func", None) or getattr(runnable, "afunc", None) or getattr(runnable, "coroutine", None)
    )
    return None if isinstance(function, partial) else function


def state_reads(runnable: Any) -> Reads:
    """For a node or a router, whose first parameter is the state."""
    function = function_of(runnable)
    try:
        first = next(iter(inspect.signature(function).parameters))
    except (TypeError, ValueError, StopIteration):
        return Reads()
    return _reads(function, [first], None)


def returns_state(runnable: Any) -> bool:
    """Whether a node may return its input whole: `return state`, or `{**state, ...}`."""
    tree = _definition(function_of(runnable))
    parameters = getattr(getattr(tree, "args", None), "args", [])
    if tree is None or not parameters:
        return False
    results = (
        [tree.body] if isinstance(tree, ast.Lambda) else [n.value for n in ast.walk(tree) if isinstance(n, ast.Return)]
    )
    spread = [
        value
        for node in results
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if key is None
    ]
    return any(isinstance(node, ast.Name) and node.id == parameters[0].arg for node in (*results, *spread))


def tool_reads(node: ToolNode) -> dict[str, Reads]:
    found = {}
    for name, tool in node.tools_by_name.items():
        state, runtime, _ = injected_state(node, name)
        whole = [parameter for parameter, field in state.items() if field is None]
        named = Reads([field for field in state.values() if field], True)
        found[name] = merged([named, _reads(function_of(tool), whole, runtime)]) if whole or runtime else named
    return found


@lru_cache(maxsize=8)
def _lambdas(source: str) -> list[Any]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]


def _definition(function: Callable[..., Any]) -> ast.AST | None:
    try:
        function = inspect.unwrap(function)
        if function.__name__ != "<lambda>":
            return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        # Several lambdas may share a line: ours is the innermost one around all of its instructions.
        spots: list[Any] = [(line, column) for line, _, column, end in function.__code__.co_positions() if end]
        around = [
            node
            for node in _lambdas("".join(inspect.findsource(function)[0]))
            if all(
                (node.body.lineno, node.body.col_offset) <= spot < (node.end_lineno, node.end_col_offset)
                for spot in spots
            )
        ]
        return around[-1] if around and spots else None
    except (OSError, TypeError, SyntaxError, AttributeError):
        return None


def _reads(function: Any, states: list[str], runtime: str | None) -> Reads:
    tree = _definition(function)
    if tree is None:
        return Reads()
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    found: list[str | None] = []
    wholes = {*states, f"{runtime}.state"}
    aliases = {
        node: node.targets[0].id
        for node in parents
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and ast.unparse(node.value) in wholes
    }
    states, naming = [*states, *aliases.values()], {part for node in aliases for part in ast.walk(node)}
    for node in parents:
        if not isinstance(node, ast.Name) or node in naming:
            continue
        parent = parents[node]
        if node.id in states:
            found += _use(node, parents)
        elif node.id == runtime and not isinstance(parent, ast.Attribute):
            found.append(None)
        elif node.id == runtime and isinstance(parent, ast.Attribute) and parent.attr == "state":
            found += _use(parent, parents)
    return Reads(sorted({name for name in found if name}), None not in found)


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _use(state: ast.AST, parents: dict[ast.AST, ast.AST]) -> list[str | None]:
    """The field that this mention of the state reads; None where the source cannot tell."""
    parent = parents[state]
    is_assigned = isinstance(parent, ast.Subscript | ast.Attribute) and isinstance(parent.ctx, ast.Store)
    if is_assigned and not isinstance(parents[parent], ast.AugAssign):
        return []
    if isinstance(parent, ast.Subscript) and parent.value is state:
        return [_text(parent.slice)]
    if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.In | ast.NotIn) and parent.left is not state:
        return [_text(parent.left)]
    if isinstance(parent, ast.Attribute):
        call = parents[parent]
        if isinstance(call, ast.Call) and call.func is parent:
            return [_text(call.args[0]) if parent.attr == "get" and call.args else None]
        return [parent.attr]
    return [None]
