"""Parses Python source, from any thread.

CPython 3.11 keeps one depth counter for all threads while it turns a parse into objects. A garbage collection in the
middle of that runs Python code, so another parse can get in and reset the counter, and the first ends in a SystemError.
The other may be a library's, so a lock alone would not keep it out.
"""

import ast
import gc
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_collector = threading.RLock()


def _undisturbed(parse: Callable[[], T]) -> T:
    try:
        return parse()
    except SystemError:
        pass  # rare, so only now is the collector touched, which is the whole program's
    with _collector:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return parse()
        finally:
            if was_enabled:
                gc.enable()


def module_tree(source: str) -> ast.Module:
    return _undisturbed(lambda: ast.parse(source))


def expression_tree(source: str) -> ast.expr:
    return _undisturbed(lambda: ast.parse(source, mode="eval")).body


def source_of(thing: Any) -> str:
    """`inspect` finds a class by parsing its file."""
    return _undisturbed(lambda: inspect.getsource(thing))
