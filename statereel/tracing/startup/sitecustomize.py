"""`statereel record` puts this folder on PYTHONPATH, so every Python that it starts runs this file first.

It waits for the program to import LangGraph, and only then imports statereel. It must run on any Python 3.
"""

import importlib
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))
_FOLDER = os.environ.get("STATEREEL_RECORDING")


class _AfterLangGraph:
    """An import hook that finds no module itself. It starts tracing when an import of LangGraph has finished."""

    def __init__(self) -> None:
        self._depth = 0

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if not name.startswith("langgraph."):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else ():
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    self._follow(spec.loader)
                return spec
        return None

    def _follow(self, loader: "Any") -> None:
        original = loader.exec_module

        def exec_module(module: "Any") -> None:
            self._depth += 1
            try:
                original(module)
            finally:
                self._depth -= 1
            if not self._depth and "langgraph.pregel" in sys.modules and self in sys.meta_path:
                sys.meta_path.remove(self)
                _hook()

        # `warnings` skips frames with such a file name, so a warning still points at the program's import line.
        if hasattr(exec_module.__code__, "replace"):
            exec_module.__code__ = exec_module.__code__.replace(co_filename="<statereel in importlib._bootstrap>")
        loader.exec_module = exec_module


def _note(name: str, text: str = "") -> None:
    """Writes a status file for `statereel record`, like `events.write`, which cannot be imported yet."""
    try:
        with open(os.path.join(_FOLDER or "", name), "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError:
        pass  # `record` has ended, and this process outlived it


def _hook() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        version = ".".join(map(str, sys.version_info[:2]))
        _note("python.said", sys.executable + " is Python " + version + ", and recording needs 3.11 or later.\n")
        return
    try:
        importlib.import_module("runpy").run_path(os.path.join(_PACKAGE, "bridge", "import_package.py"))
        importlib.import_module("statereel.tracing.start").record_everything()
    except Exception as error:
        _note("import.said", "Cannot record in " + sys.executable + ": " + repr(error) + ". The program continues.\n")


def _run_the_programs_own() -> None:
    """Runs the program's own `sitecustomize`, if it has one. Python imports only the first, which is this file."""
    this_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        sys.modules[__name__] = this_module
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if _FOLDER:
        _note("started")
        sys.meta_path.insert(0, _AfterLangGraph())
    _run_the_programs_own()
