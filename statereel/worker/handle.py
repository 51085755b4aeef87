"""One worker process, as its parent holds it."""

import glob
import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from statereel.detached import detached

_BOOT = Path(__file__).with_name("boot.py")


def saved_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def unchanged(sources: dict[str, int | None]) -> bool:
    return all(saved_at(path) == at for path, at in sources.items())


class Worker:
    def __init__(self, python: str | None, *preload: str) -> None:
        """`python` is None for statereel's own."""
        self.python = python
        # Nothing is written to a project's environment, so its bytecode is kept with us.
        self._bytecode = platformdirs.user_cache_path("statereel", appauthor=False) / "bytecode" if python else None
        # -P keeps the script's folder off the path: the target decides what goes there.
        flags = ["-P", "-B"] if python else ["-P"]
        self.process = subprocess.Popen(
            [python or sys.executable, *flags, str(_BOOT), str(self._bytecode or ""), *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(python),
            **detached(),
        )
        threading.Thread(target=self._end_orphans, daemon=True).start()
        self._sending = threading.Lock()
        self.project: str | None = None
        self.sources: dict[str, int | None] = {}
        """The files that it has loaded. Replaced and never changed, since other threads read it."""
        self.is_retired = False

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        with self._sending, suppress(OSError, ValueError):  # a dead worker shows as the end of its output
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def note_source(self, path: str, saved: int | None) -> None:
        self.sources = self.sources | {path: saved}

    def forget_source(self, path: str) -> None:
        self.sources = {other: saved for other, saved in self.sources.items() if other != path}

    def is_fit(self) -> bool:
        return not self.is_retired and self.process.poll() is None and unchanged(self.sources)

    def kill(self) -> None:
        if self.process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self.process.pid).children(recursive=True):
                    child.kill()
            self.process.kill()

    def close(self) -> None:
        self.kill()
        self.process.wait()
        for path, saved in self.sources.items():
            if path.endswith(".py") and saved_at(path) != saved:
                # Python trusts bytecode to the second, and a file may be saved twice in one.
                with suppress(OSError):
                    self._remove_bytecode(Path(path))
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close() if pipe else None

    def _remove_bytecode(self, source: Path) -> None:
        if self._bytecode is None:
            os.unlink(importlib.util.cache_from_source(str(source)))
            return
        folder = self._bytecode / source.parent.relative_to(source.anchor)
        for compiled in folder.glob(f"{glob.escape(source.stem)}.*.pyc"):
            compiled.unlink()

    def _end_orphans(self) -> None:
        """What a dead worker started would live on and hold its pipes open. It is all in the worker's process group."""
        self.process.wait()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)


def _environment(python: str | None) -> dict[str, str]:
    """A virtual environment is activated, so that a graph which starts `python` or one of its tools gets its own."""
    environment = dict(os.environ)
    if python and (Path(python).parents[1] / "pyvenv.cfg").is_file():
        programs = Path(python).parent
        environment["VIRTUAL_ENV"] = str(programs.parent)
        environment["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
    return environment
