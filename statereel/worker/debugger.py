"""Runs pdb in a worker, which has no terminal. pdb writes to standard error, and the parent reads the commands.

Only `pdb.set_trace` is replaced. `breakpoint()` calls that by default, so PYTHONBREAKPOINT works as usual.
"""

import io
import os
import pdb
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from types import FrameType
from typing import Any

from statereel.model.records import Failure, stopped
from statereel.recording.failures import Stopped

_STEP_SECONDS = 1.0


class Console(io.TextIOBase):
    """The debugger's input and output, for one request."""

    def __init__(self, ask: Callable[[str | None], str | None], is_attended: bool, stop: list[Failure]) -> None:
        """`ask` returns the line typed at a prompt, or None if no user is there.

        With no prompt, it only checks for one.
        """
        self._ask, self._is_attended, self.stop = ask, is_attended, stop
        self._unfinished = ""
        self._has_told = False
        self._turn = threading.Condition()
        self._stepping: int | None = None
        self._stepping_until = 0.0

    @property
    def is_attended(self) -> bool:
        return self._is_attended

    def write(self, text: str) -> int:
        """Writes whole lines to the terminal. An unfinished line is held back, since it may be a prompt."""
        lines, newline, self._unfinished = (self._unfinished + text).rpartition("\n")
        _flush_prints()
        with open(2, "w", errors="backslashreplace", closefd=False) as terminal:
            terminal.write(lines + newline)
        return len(text)

    def readline(self, size: int | None = -1) -> str:  # type: ignore[override]
        prompt, self._unfinished = self._unfinished, ""
        return self._answer_to(prompt) or ""

    def _answer_to(self, prompt: str | None) -> str | None:
        answer = self._ask(prompt) if self._is_attended else None
        self._is_attended = answer is not None
        return answer

    def has_user(self) -> bool:
        """Returns whether a user is there to type commands."""
        with self._turn:
            return self._answer_to(None) is not None

    def tell_once(self, text: str, file: Any) -> None:
        if not self._has_told:
            self._has_told = True
            print(f"statereel: {text}", file=file)

    def take_turn(self, converse: Callable[[], bool]) -> None:
        """Lets one thread at a time use the debugger. `converse` returns whether the user is stepping through it.

        A thread that is being stepped keeps its turn, unless a step takes long.
        """
        thread = threading.get_ident()
        with self._turn:
            while self._stepping not in (None, thread) and time.monotonic() < self._stepping_until:
                self._turn.wait(self._stepping_until - time.monotonic())
            self._stepping = None
            try:
                if converse():
                    self._stepping, self._stepping_until = thread, time.monotonic() + _STEP_SECONDS
            finally:
                self._turn.notify_all()


class _Debugger(pdb.Pdb):
    """pdb on a Console. Quitting it stops the run."""

    def __init__(self, console: Console) -> None:
        stream: Any = console
        super().__init__(stdin=stream, stdout=stream, skip=["statereel.*"], nosigint=True)
        self._console = console
        self._is_stepping = True

    def interaction(self, frame: Any, traceback: Any) -> None:
        interact = super().interaction

        def converse() -> bool:
            if self._console.stop:
                raise Stopped(self._console.stop[0])
            self._is_stepping = True
            if self._console.is_attended:
                interact(frame, traceback)
            else:
                self.set_continue()
            return self._is_stepping

        self._console.take_turn(converse)

    def set_continue(self) -> None:
        self._is_stepping = False
        super().set_continue()

    def do_quit(self, arg: str) -> bool:
        """q(uit)
        Stop the run. Its snapshots so far are kept, and it can be continued.
        """
        # Not pdb's BdbQuit, which a retry policy would retry and a tool node would pass to the model.
        self._console.stop.append(stopped("Stopped in the debugger."))
        raise Stopped(self._console.stop[0])

    do_q = do_exit = do_quit

    def do_EOF(self, arg: str) -> bool:
        """EOF
        Ctrl-D stops the run. At the end of piped commands, the run continues.
        """
        if self._console.is_attended:
            return self.do_quit(arg)
        self._console.tell_once("The debugger has no more input, so the run continues.", self._console)
        self.set_continue()
        return True

    def do_interact(self, arg: str) -> None:
        """interact
        Start an interactive interpreter with the names of the current frame.
        """
        stdin, sys.stdin = sys.stdin, self._console
        try:
            with redirect_stdout(self.stdout):
                super().do_interact(arg)
        finally:
            sys.stdin = stdin


def attach(console: Console) -> None:
    """Makes `breakpoint()` and `pdb.set_trace()` use this console."""

    def set_trace(*, header: str | None = None, commands: list[str] | None = None) -> None:
        frame = sys._getframe(1)
        if not console.has_user():
            # To the node's own stream, so that the app shows it with what the node printed.
            console.tell_once(_passed_over(frame), sys.stderr)
            return
        debugger = _Debugger(console)
        debugger.rcLines.extend(commands or ())
        if header is not None:
            debugger.message(header)
        debugger.set_trace(frame)

    pdb.set_trace = set_trace


def _passed_over(frame: FrameType) -> str:
    place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return (
        f"Passed over the breakpoint at {place}, since the debugger has no input here. "
        "To stop there, use statereel run, continue or replay in a terminal."
    )


def _flush_prints() -> None:
    """Flushes what the node has printed, so that it appears before the debugger's next output."""
    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()
