"""From a node, a router or a tool to the syntax tree of its function."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from langchain_core.runnables import RunnableWithFallbacks

from statereel.parsing import module_tree, source_of


def function_of(runnable: Any) -> Any:
    if isinstance(runnable, RunnableWithFallbacks):  # its __getattr__ evaluates type hints, and may raise
        return None
    function = (
        getattr(runnable, "func", None) or getattr(runnable, "afunc", None) or getattr(runnable, "coroutine", None)
    )
    return None if isinstance(function, partial) else function


@lru_cache(maxsize=8)
def _lambdas(source: str) -> list[Any]:
    return [node for node in ast.walk(module_tree(source)) if isinstance(node, ast.Lambda)]


def definition(function: Callable[..., Any]) -> ast.AST | None:
    try:
        function = inspect.unwrap(function)
        if function.__name__ != "<lambda>":
            return module_tree(textwrap.dedent(source_of(function))).body[0]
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


def constant_text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
