"""Which of the person's own files a process has loaded, so that it can be replaced when one is saved."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from statereel.base.user_code import is_users_file

_NEVER_WATCHED = ("/proc/", "/sys/", "/dev/", str(Path(__file__).parents[1]) + os.sep)


def last_own_line(frames: traceback.StackSummary) -> str:
    own = [frame for frame in frames if is_users_file(frame.filename)]
    return f"{own[-1].filename}, line {own[-1].lineno}:\n    {own[-1].line}\n" if own else ""


class Sources:
    """Every module that is imported, and every file that is read while a graph is imported or built."""

    def __init__(self) -> None:
        self._report: Callable[[dict[str, Any]], None] | None = None
        self._process = os.getpid()
        self._loading = 0
        self._read: set[str] = set()
        self._written: set[str] = set()

    def watch(self, report: Callable[[dict[str, Any]], None]) -> None:
        """For a worker only: an audit hook cannot be removed. Reports come at once, since an import may never end."""
        self._report = report

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            # Every id() comes through here, and a bound method would be much slower to call.
            if event in ("open", "import", "os.rename", "os.remove") and os.getpid() == self._process:
                self._audit(event, arguments)

        sys.addaudithook(hook)

    @contextmanager
    def loading(self) -> Iterator[None]:
        self._loading += 1
        try:
            yield
        finally:
            self._loading -= 1

    def add(self, file: str | Path) -> None:
        """Call this before the file is read. One that is missing counts too, because it may yet be made."""
        path = os.path.abspath(file)
        if self._report is None or path in self._read or path in self._written:
            return
        if is_users_file(path) and not path.startswith(_NEVER_WATCHED) and not os.path.isdir(path):
            self._read.add(path)
            self._report({"source": path, "saved": os.stat(path).st_mtime_ns if os.path.exists(path) else None})

    def _drop(self, file: Any) -> None:
        """What the graph writes is its data. Reloading for that would empty its memory after each run."""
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


SOURCES = Sources()
