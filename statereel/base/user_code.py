"""Tells the user's own code from that of Python, installed libraries and statereel, and parses its source."""

import ast
import gc
import inspect
import os
import sysconfig
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path, PurePath
from types import FrameType, FunctionType
from typing import Any, TypeVar

_PACKAGE = Path(__file__).parents[1]
_LIBRARY_FOLDERS = {
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    os.path.dirname(os.__file__),
    str(_PACKAGE),
}
_DEMOS = str(_PACKAGE / "demos") + os.sep


@lru_cache(maxsize=20_000)  # each newly recorded graph asks about every loaded module
def is_users_file(path: str | None) -> bool:
    """Whether a file belongs to the user's own project."""
    if path and path.startswith(_DEMOS):  # they stand for the user's own code, wherever statereel is installed
        return True
    if not path or "site-packages" in path or "dist-packages" in path:
        return False
    file = PurePath(path)  # compares as the system does: Windows has both Lib and lib
    return file.is_absolute() and not any(map(file.is_relative_to, _LIBRARY_FOLDERS))


def is_users_frame(frame: FrameType) -> bool:
    return _is_users_module(frame.f_globals)


def is_statereel_frame(frame: FrameType) -> bool:
    return module_of(frame).startswith("statereel.") and not is_users_frame(frame)


def is_users_function(function: object) -> bool:
    return type(function) is FunctionType and _is_users_module(function.__globals__)


def _is_users_module(names: dict[str, object]) -> bool:
    """Judges a module by its globals. Code typed at a prompt or in a notebook has no file, and its module is
    `__main__`.
    """
    file = names.get("__file__")
    return is_users_file(file) if type(file) is str else names.get("__name__") == "__main__"


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


T = TypeVar("T")
_collector = threading.RLock()


def _undisturbed(parse: Callable[[], T]) -> T:
    """Runs a parse so that it is safe on any thread.

    CPython 3.11 has one depth counter for all threads while it turns a parse into objects. A garbage collection
    in the middle runs Python code, so another parse can reset the counter, and the first one ends in a
    SystemError. The other parse may be a library's, so a lock alone would not prevent this.
    """
    try:
        return parse()
    except SystemError:
        pass  # rare, so garbage collection is switched off only for the second try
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
    """As `inspect.getsource`, which parses the whole file to find a class."""
    return _undisturbed(lambda: inspect.getsource(thing))
