"""Where the code of a node, a router, a tool or a field is written."""

import ast
import inspect
import linecache
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from statereel.engine.loading.syntax import function_of
from statereel.model.graph import CodeLine
from statereel.own_code import is_users_file
from statereel.parsing import module_tree


def code_line(runnable: Any) -> CodeLine | None:
    """None for what is no function, such as a graph or a chain."""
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
    file = _short_path(Path(code.co_filename), function.__module__ or "")
    return CodeLine(file, code.co_firstlineno, is_library=not is_users_file(code.co_filename))


def field_line(schema: Any, name: str) -> CodeLine | None:
    """Where the person's own code declares a field, in this class or in one that it extends."""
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
    """The line of each annotated name, by class and name."""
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
    """Looked up without `getattr`, which some runnables answer by running code."""
    parts = getattr(runnable, "__dict__", {})
    return next((parts[name] for name in ("func", "afunc") if isinstance(parts.get(name), partial)), None)


def _short_path(file: Path, module: str) -> str:
    """From the top of its package, so that an export names none of the person's folders."""
    depth = module.count(".") + (2 if file.name == "__init__.py" else 1)
    return "/".join(file.parts[-depth:])
