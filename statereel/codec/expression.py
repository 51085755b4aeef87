"""Reads a value written as a Python literal or as JSON, with message constructors. No code is run."""

import ast
from typing import Any

from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from statereel.codec.view import MESSAGE_CLASSES
from statereel.errors import Refused

_CONSTRUCTORS: dict[str, Any] = {cls.__name__: cls for cls in (*MESSAGE_CLASSES.values(), Overwrite)}
_NAMES = {"REMOVE_ALL_MESSAGES": REMOVE_ALL_MESSAGES, "null": None, "true": True, "false": False}


def evaluate(text: str, what: str) -> Any:
    try:
        return _value(ast.parse(text.strip(), mode="eval").body, what)
    except SyntaxError as error:
        raise Refused(
            f"{what} cannot be read: {error.msg} at line {error.lineno}. Write a Python or JSON value."
        ) from None
    except (ValueError, TypeError, RecursionError, MemoryError) as error:
        raise Refused(f"{what} cannot be built: {' '.join(str(error).split())[:300]}") from None


def _value(node: ast.expr, what: str) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        items = [_value(item, what) for item in node.elts]
        return items if isinstance(node, ast.List) else tuple(items)
    if isinstance(node, ast.Dict) and all(node.keys):
        return {_value(k, what): _value(v, what) for k, v in zip(node.keys, node.values, strict=True) if k}
    if isinstance(node, ast.Name) and node.id in _NAMES:
        return _NAMES[node.id]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _CONSTRUCTORS:
        keywords = {str(item.arg): _value(item.value, what) for item in node.keywords}
        return _CONSTRUCTORS[node.func.id](*(_value(item, what) for item in node.args), **keywords)
    try:
        return ast.literal_eval(node)
    except ValueError:
        allowed = ", ".join([*_CONSTRUCTORS, "REMOVE_ALL_MESSAGES"])
        raise Refused(
            f"{what} holds {ast.unparse(node)[:60]}, which is not a value. Use literals and {allowed}."
        ) from None
