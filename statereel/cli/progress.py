"""Waits for a worker's job at the terminal, and handles the spinner, the time limit, Ctrl-C and debugger prompts."""

import select
import sys
import time
from contextlib import suppress
from typing import Any

from rich.console import Console
from rich.text import Text

from statereel.cli.output import print_notice
from statereel.model.records import stopped
from statereel.model.requests import RunExperiment
from statereel.worker.pool import POOL, Job

_LOADING_SECONDS = 60
_FIRST_COMMAND_SECONDS = 5
_POLL_SECONDS = 0.05
_LINE_SECONDS = 2


def run_to_end(request: Any, timeout: float | None, most_samples: int = 1) -> Job:
    """Submits a request and returns its job once that has finished or been stopped."""
    job, why = POOL.submit(request, is_attended=True), stopped("Stopped from the keyboard.")
    progress = _SampleProgress(request, most_samples) if most_samples > 1 else None
    try:
        try:
            _wait(job, timeout, progress)
        except KeyboardInterrupt:
            if progress is None or job.experiment is None:
                raise
            print_notice("Waiting for the replies that are on their way. Press Ctrl-C again to drop them.")
            job.stop_sending(why)
            _wait(job, timeout, progress)
    except KeyboardInterrupt:
        job.stop(why)
    if progress and job.experiment:
        progress.text(job)
    return job


class _SampleProgress:
    """Says how far an experiment is. Without a terminal there is no spinner, so it prints a line now and then."""

    def __init__(self, request: RunExperiment, most: int) -> None:
        self._id, self._printed_at, self._printed = request.add_to or request.id, time.monotonic(), ""
        self._total = f"of at most {most:,} calls" if request.kind == "why" else f"of {most:,} samples"

    def text(self, job: Job) -> str:
        if job.experiment != self._id:
            self._id = str(job.experiment)
            print_notice(f"Continuing the unfinished experiment {self._id}. To start over, add --fresh.")
        text = f"{job.samples:,} {self._total}. {job.note}".strip()
        if not sys.stderr.isatty() and text != self._printed and time.monotonic() > self._printed_at + _LINE_SECONDS:
            print_notice(text)
            self._printed_at, self._printed = time.monotonic(), text
        return text


def _wait(job: Job, timeout: float | None, progress: _SampleProgress | None) -> None:
    commands, since, has_started = _DebuggerInput(), time.monotonic(), False
    with Console(file=sys.stderr).status("Loading the graph") as status:
        while not job.done.is_set():
            if job.started.is_set() and not has_started:
                since, has_started = time.monotonic(), True
            if progress and job.experiment:
                status.update(Text(progress.text(job)))
            elif has_started:
                status.update("Waiting for the model" if job.experiment else f"Running: {job.snapshots} snapshots")
            if timeout is not None and time.monotonic() - since > timeout + (0 if has_started else _LOADING_SECONDS):
                job.stop(stopped(f"Stopped at the limit of {timeout:g} seconds.", "Timeout"))
            elif job.prompts.empty():
                (job.done if has_started else job.started).wait(_POLL_SECONDS)
            else:
                status.stop()
                asked = time.monotonic()
                job.answer(commands.answer(job.prompts.get()))
                since += time.monotonic() - asked  # time at the prompt does not count


class _DebuggerInput:
    """Reads debugger commands from standard input. The prompt is never written to a redirected standard output."""

    def __init__(self) -> None:
        self._ahead: str | None = None
        self._has_read = False

    def answer(self, prompt: str | None) -> str | None:
        """Returns the next command, or None if there is no input.

        With no prompt, it only checks whether there is any.
        """
        try:
            if not sys.stdin.isatty():
                return self._piped(prompt)
            return "" if prompt is None else _read_line(prompt)
        except (AttributeError, OSError, ValueError):  # standard input is closed, or is not text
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
    except (OSError, ValueError):  # Windows cannot select() on a pipe
        return True


def _read_line(prompt: str) -> str:
    """Reads a line at the terminal. Returns "" for Ctrl-D."""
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
