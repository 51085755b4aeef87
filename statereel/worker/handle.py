"""One worker process, as its parent holds it."""

import importlib.util
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def saved_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def unchanged(sources: dict[str, int | None]) -> bool:
    return all(saved_at(path) == at for path, at in sources.items())


class Worker:
    def __init__(self, *preload: str) -> None:
        # -P keeps the working folder off the path: the target decides what goes there.
        command = [sys.executable, "-P", "-m", "statereel.worker.process", *preload]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment())
        self.project: str | None = None
        self.sources: dict[str, int | None] = {}
        """The files that it has loaded. Replaced and never changed, since other threads read it."""
        self.is_retired = False

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # a dead worker shows as the end of its output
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
                    os.unlink(importlib.util.cache_from_source(path))
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close() if pipe else None


def _environment() -> dict[str, str]:
    """From a checkout that is not installed, the worker has to be told where statereel is."""
    root = Path(__file__).parents[2]
    if not (root / "pyproject.toml").is_file():
        return dict(os.environ)
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)]))}
