"""Whether what a node returns for a field is built on that field's old value, going by its source."""

import ast
import inspect
from collections.abc import Iterable
from typing import Any

from statereel.engine.loading.syntax import own_nodes
from statereel.model.graph import Origin, Returned
from statereel.own_code import is_users_file


def returned_by(
    function: Any, tree: ast.AST, parameters: list[str], values: list[tuple[str, ast.expr]]
) -> dict[str, Returned]:
    """`values` has each field that the function returns, with the expression that makes it."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not parameters or not is_users_file(code.co_filename):
        return {}
    # A lambda's tree is part of its whole file's, while a function was parsed alone.
    offset = 0 if isinstance(tree, ast.Lambda) else code.co_firstlineno - 1
    found: dict[str, Returned] = {}
    for name, value in values:
        returned = found.setdefault(name, Returned(value.lineno + offset))
        origin = _Tracer(tree, parameters, name).origin(value)
        if origin not in returned.origins:
            returned.origins.append(origin)
    return found


class _Tracer:
    def __init__(self, tree: ast.AST, parameters: list[str], name: str) -> None:
        self._tree, self._parameters, self._name = tree, parameters, name
        self._followed: set[str] = set()

    def origin(self, value: ast.expr) -> Origin:
        if self._is_the_field(value):
            return "kept"
        match value:
            case ast.List([]) | ast.Dict([], []) | ast.Constant(None | ""):
                return "empty"
            case ast.Call(ast.Name("list" | "dict" | "set"), [], []):
                return "empty"
            case ast.Constant():
                return "new"
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._made_of(item.value for item in items if isinstance(item, ast.Starred))
            case ast.Dict(keys, values):
                return self._made_of(part for key, part in zip(keys, values, strict=True) if key is None)
            case ast.JoinedStr(parts):
                return self._made_of(part.value for part in parts if isinstance(part, ast.FormattedValue))
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right) | ast.IfExp(_, left, right):
                return self._made_of([left, right])
            case ast.BoolOp(_, parts):
                return self._made_of(parts)
            case ast.BinOp(part, ast.Sub()) | ast.Call(ast.Name("list" | "dict"), [part]):
                return self._made_of([part])
            case ast.Call(ast.Attribute(part, "copy")):
                return self._made_of([part])
            case ast.Name(variable):
                return self._variable(variable)
        return "unknown"

    def _is_the_field(self, value: ast.expr) -> bool:
        match value:
            case ast.Subscript(ast.Name(state), ast.Constant(key)) | ast.Call(
                ast.Attribute(ast.Name(state), "get"), [ast.Constant(key), *_]
            ):
                return state == self._parameters[0] and key == self._name
            case ast.Attribute(ast.Name(state), attribute):
                return state == self._parameters[0] and attribute == self._name
        return False

    def _made_of(self, parts: Iterable[ast.expr]) -> Origin:
        origins = set(map(self.origin, parts))
        return "kept" if "kept" in origins else "unknown" if "unknown" in origins else "new"

    def _variable(self, name: str) -> Origin:
        if name in self._followed:
            return "new"
        self._followed.add(name)
        nodes = list(own_nodes(self._tree))
        values = [value for node in nodes if (value := _assigned(node, name))]
        bindings = sum(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in nodes)
        if name in self._parameters or bindings > len(values):  # a loop's variable, say
            return "unknown"
        origin = self._made_of(values)
        is_filled_later = any(
            isinstance(node, ast.Attribute | ast.Subscript) and ast.unparse(node.value) == name for node in nodes
        )
        return "unknown" if is_filled_later and origin == "new" else origin


def _assigned(node: ast.AST, name: str) -> ast.expr | None:
    match node:
        case (
            ast.Assign([ast.Name(target)], value)
            | ast.AnnAssign(ast.Name(target), _, value)
            | ast.AugAssign(ast.Name(target), _, value)
        ) if target == name:
            return value
    return None
