"""What a program's source says about importing it, and about what its functions return."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from statereel.engine.watching.sites import Place
from statereel.parsing import module_tree

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@lru_cache(maxsize=64)
def _tree(file: str) -> ast.Module:
    try:
        return module_tree(Path(file).read_bytes().decode("utf-8-sig", errors="replace"))
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def _is_main_guard(node: ast.AST) -> bool:
    test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
    return "__name__" in test and "__main__" in test


def runs_on_import(place: Place) -> bool:
    """Whether a module-level line is outside `if __name__ == "__main__"`."""
    line = place.end[0] or 0
    guards = [node for node in _tree(place.file).body if _is_main_guard(node)]
    return not any(node.lineno <= line <= (node.end_lineno or 0) for node in guards)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Without those of the functions and classes inside it, and of a main guard."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)) and not _is_main_guard(node):
            yield node
            yield from _own_nodes(node)


def _assignments(scope: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    for node in _own_nodes(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield ast.unparse(target), node.value


def is_set_on_import(file: str, name: str) -> bool:
    """As against set later, in a `lifespan` or under the main guard."""
    tree = _tree(file)
    is_entrypoint = any(isinstance(node, _FUNCTIONS) and node.name == name for node in tree.body)
    return is_entrypoint or any(
        key == name and not isinstance(value, ast.Constant) for key, value in _assignments(tree)
    )


def _bare(node: ast.expr) -> ast.expr:
    """Without what leaves a graph the same graph."""
    while True:
        if isinstance(node, ast.Await):
            node = node.value
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "with_config":
            node = node.func.value
        else:
            return node


def _is_call_at(node: ast.expr, place: Place) -> bool:
    return isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == place.end


def returns_that_call(place: Place) -> bool:
    """Whether the function returns or yields what the call under way there gives it."""
    for function in _tree(place.file).body:
        if isinstance(function, _FUNCTIONS) and function.name == place.code.co_name:
            names = {target for target, value in _assignments(function) if _is_call_at(_bare(value), place)}
            exits = [node for node in _own_nodes(function) if isinstance(node, ast.Return | ast.Yield)]
            results = [_bare(node.value) for node in exits if node.value]
            if any(_is_call_at(result, place) or ast.unparse(result) in names for result in results):
                return True
    return False


def call_at(place: Place) -> ast.Call | None:
    calls = (node for node in ast.walk(_tree(place.file)) if isinstance(node, ast.Call))
    return next((node for node in calls if _is_call_at(node, place)), None)
