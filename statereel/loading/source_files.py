"""Tracks which of the user's files a worker has loaded, so that the worker can be replaced when one is saved."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from statereel.base.user_code import is_users_file

_NEVER_WATCHED = ("/proc/", "/sys/", "/dev/", str(Path(__file__).parents[1]) + os.sep)


def last_own_line(frames: traceback.StackSummary) -> str:
    """Returns the file, line number and text of the innermost frame in the user's own code, or an empty string."""
    own = [frame for frame in frames if is_users_file(frame.filename)]
    return f"{own[-1].filename}, line {own[-1].lineno}:\n    {own[-1].line}\n" if own else ""


class SourceFiles:
    """Reports each of the user's modules that is imported, and each file that is read while a graph is imported or
    built.
    """

    def __init__(self) -> None:
        self._report: Callable[[dict[str, Any]], None] | None = None
        self._process = os.getpid()
        self._loading = 0
        self._read: set[str] = set()
        self._written: set[str] = set()

    def watch(self, report: Callable[[dict[str, Any]], None]) -> None:
        """Starts reporting. Only a worker calls this, because an audit hook cannot be removed.

        Each file is reported at once, since an import may never finish.
        """
        self._report = report

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            # Every id() comes through here, and a bound method would be much slower to call.
            if event in ("open", "import", "os.rename", "os.remove") and os.getpid() == self._process:
                self._audit(event, arguments)

        sys.addaudithook(hook)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Within this block, files that are merely read count as source too, such as a prompt template."""
        self._loading += 1
        try:
            yield
        finally:
            self._loading -= 1

    def add(self, file: str | Path) -> None:
        """Reports a file. Call it before reading the file. A missing file is reported too, since it may be created
        later.
        """
        path = os.path.abspath(file)
        if self._report is None or path in self._read or path in self._written:
            return
        if is_users_file(path) and not path.startswith(_NEVER_WATCHED) and not os.path.isdir(path):
            self._read.add(path)
            self._report({"source": path, "saved": os.stat(path).st_mtime_ns if os.path.exists(path) else None})

    def has_any_saved_since(self, moment: float) -> bool:
        """Returns whether one of the user's files that this process has loaded was saved after this time."""
        modules = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType)
        paths = (path for path in (*self._read - self._written, *filter(is_users_file, modules)) if path)
        return any(os.path.exists(path) and os.stat(path).st_mtime > moment for path in paths)

    def _drop(self, file: Any) -> None:
        """Stops tracking a file that the graph writes. It holds data, and a reload after each run would empty the
        graph's memory.
        """
        path = os.path.abspath(os.fsdecode(file))
        if path.endswith(".py") or path in self._written:
            return
        self._written.add(path)
        if path in self._read and self._report:
            self._report({"written": path})

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        with suppress(OSError, TypeError, ValueError):  # a descriptor or a bad path; raised, it would fail the call
            if event == "open":
                self._opened(os.fsdecode(arguments[0]), flags=arguments[2])
            elif event == "import" and arguments[1]:
                self.add(arguments[1])  # a compiled extension
            elif event == "os.rename":
                self._drop(arguments[1])
            elif event == "os.remove":
                self._drop(arguments[0])

    def _opened(self, path: str, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._drop(path)
        elif path.endswith(".pyc"):
            # Every import looks for its bytecode first, also one that comes late or is about to fail.
            self.add(importlib.util.source_from_cache(path))
        elif self._loading:
            self.add(path)


SOURCE_FILES = SourceFiles()
