"""Waits for a request at the terminal: the spinner, the time limit, Ctrl-C, and the commands for a debugger."""

import select
import sys
import time
from contextlib import suppress
from typing import Any

from rich.console import Console

from statereel.model.records import stopped
from statereel.worker.pool import POOL, Job

_LOADING_SECONDS = 60
_FIRST_COMMAND_SECONDS = 5
_POLL_SECONDS = 0.05


def follow(request: Any, timeout: float | None) -> Job:
    """The job, once it is done."""
    job = POOL.submit(request, is_attended=True)
    try:
        _wait(job, timeout)
    except KeyboardInterrupt:
        job.stop(stopped("Stopped from the keyboard."))
    return job


def _wait(job: Job, timeout: float | None) -> None:
    commands, since, has_started = _Commands(), time.monotonic(), False
    with Console(file=sys.stderr).status("Loading the graph") as status:
        while not job.done.is_set():
            if job.started.is_set() and not has_started:
                since, has_started = time.monotonic(), True
            if has_started:
                status.update(f"Running: {job.snapshots} snapshots")
            if timeout is not None and time.monotonic() - since > timeout + (0 if has_started else _LOADING_SECONDS):
                job.stop(stopped(f"Stopped at the limit of {timeout:g} seconds.", "Timeout"))
            elif job.prompts.empty():
                (job.done if has_started else job.started).wait(_POLL_SECONDS)
            else:
                status.stop()
                asked = time.monotonic()
                job.answer(commands.answer(job.prompts.get()))
                since += time.monotonic() - asked  # time at the prompt does not count


class _Commands:
    """Standard input, as a debugger's. The prompt never goes to a standard output that is being kept."""

    def __init__(self) -> None:
        self._ahead: str | None = None
        self._has_read = False

    def answer(self, prompt: str | None) -> str | None:
        """None where nobody is there. No prompt only asks whether anybody is."""
        try:
            if not sys.stdin.isatty():
                return self._piped(prompt)
            return "" if prompt is None else _typed(prompt)
        except (AttributeError, OSError, ValueError):  # it is closed, or is no text
            return None

    def _piped(self, prompt: str | None) -> str | None:
        if prompt is None:
            if self._ahead is None and not self._has_read and _has_input(0):
                self._ahead = sys.stdin.readline()
            return None if self._ahead == "" else ""
        print(prompt, end="", file=sys.stderr, flush=True)
        line, self._ahead = self._ahead, None
        # A pipe that was merely inherited, as in CI, stays open and silent.
        if line is None and (self._has_read or _has_input(_FIRST_COMMAND_SECONDS)):
            line = sys.stdin.readline()
        self._has_read = True
        print((line or "").rstrip("\n"), file=sys.stderr, flush=True)
        return line or None


def _has_input(seconds: float) -> bool:
    try:
        return bool(select.select([sys.stdin], [], [], seconds)[0])
    except (OSError, ValueError):  # Windows cannot tell
        return True


def _typed(prompt: str) -> str:
    """Empty for Ctrl-D."""
    while True:
        try:
            if sys.stdout.isatty():
                with suppress(ImportError):
                    import readline  # noqa: F401  (gives `input` its history and editing)
                return input(prompt) + "\n"
            print(prompt, end="", file=sys.stderr, flush=True)
            if line := sys.stdin.readline():
                return line
            raise EOFError
        except EOFError:
            print(file=sys.stderr)
            return ""
        except KeyboardInterrupt:
            print("\n--KeyboardInterrupt--", file=sys.stderr)
