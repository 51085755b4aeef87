"""Sends a traced program's events to the collector process. Posting never blocks, so an event loop may do it.

A thread in the program could not store them fast enough: SQLite releases the GIL at each statement, and a busy event
loop gives it back only after 5 ms. Also, what is already in the pipe survives if the program is killed.
"""

import asyncio
import atexit
import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired

from statereel.base import limits
from statereel.bridge.host import detached
from statereel.tracing import events
from statereel.tracing.events import Event, Flush, framed

_IMPORT_PACKAGE = str(Path(__file__).parents[1] / "bridge" / "import_package.py")
_RUN_COLLECTOR = "import runpy, sys; runpy.run_path(sys.argv[1]); from statereel.tracing.collector import main; main()"
_ENVIRONMENT = dict(os.environ)  # a test may have cleared it by the time of its first call
_OWN_PYTHON = _ENVIRONMENT.get(events.PYTHON_VARIABLE)
_PATIENCE_SECONDS = 5
_FLUSH_SECONDS = 60
_PIPE_BYTES = 1 << 20
_LAZY_BYTES = 20_000  # a guess at the memory that an event holds until it is serialized
FALLEN_BEHIND = "Storing has fallen behind the program, so some calls are recorded in part or not at all."


def is_on_event_loop() -> bool:
    return asyncio._get_running_loop() is not None


def own_fault_notice(error: BaseException) -> str:
    """Returns the message for an error in statereel's own code.

    It names the file and line but not the error's text, which may differ each time or quote the program's data.
    """
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return (
        f"Recording failed because of a bug in statereel ({type(error).__name__} at "
        f"{os.path.basename(frame.f_code.co_filename)}:{line}). The program continues, and its recording is incomplete."
    )


class SendQueue:
    """A queue of events, with a thread that starts the collector and writes them to its pipe."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], object], int]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._waiting_bytes = 0
        self._is_stalled = self._is_closed = False
        self._collector: Popen[bytes] | None = None
        self._said: set[str] = set()
        threading.Thread(target=self._work, name="statereel", daemon=True).start()

    # From any thread

    def has_room(self) -> bool:
        """Returns whether more events may be posted. If too many are waiting, it tells the user."""
        if self._waiting_bytes > limits.UNSTORED_BYTES:
            self.say(FALLEN_BEHIND)
            return False
        return not self._is_closed

    def post(self, event: Event) -> None:
        frame = framed(event)
        self._put(partial(self._write, frame), len(frame))

    def post_later(self, make: Callable[[], Event]) -> None:
        """Posts an event that is built on the queue's thread, because building it reads files."""
        self._put(lambda: self._write(framed(make())), _LAZY_BYTES)

    def say(self, text: str) -> None:
        """Shows the user a message once, from the queue's thread."""
        if text not in self._said:
            self._said.add(text)
            self._put(partial(events.say, text))

    def start(self) -> None:
        """Starts the collector in the background, unless it is running."""
        self._put(self._started)

    def _put(self, job: Callable[[], object], size: int = 0) -> None:
        with self._lock:
            self._waiting_bytes += size
        self._jobs.put((job, size))

    # These block, so never call them from an event loop

    def wait_until_sent(self) -> None:
        """Waits until the queue is empty. After one timeout it stops waiting, until the collector has caught up."""
        if not self._is_stalled:
            self._is_stalled = not self._wait_for(self._caught_up, _PATIENCE_SECONDS)

    def flush(self, request: Flush, into: list[str]) -> None:
        """Waits until all that was posted is stored, and adds the ids of the runs that the block has written to."""
        if not self._wait_for(lambda: into.extend(self._ask(request)), _FLUSH_SECONDS):
            events.say("Storing is slow, so some calls may appear later.")

    def close(self) -> None:
        """Sends what is left, closes the pipe, and waits for the collector to finish."""
        self._wait_for(self._hang_up, _FLUSH_SECONDS)
        if self._collector:
            with suppress(TimeoutExpired):
                self._collector.wait(_FLUSH_SECONDS)

    def _wait_for(self, job: Callable[[], object], seconds: float) -> bool:
        done = threading.Event()
        self._put(job)
        self._put(done.set)
        return done.wait(seconds)

    # On the queue's thread

    def _work(self) -> None:
        while True:
            self._do(*self._jobs.get())

    def _do(self, job: Callable[[], object], size: int) -> None:
        try:
            job()
        except Exception as error:
            events.say(own_fault_notice(error))
        with self._lock:
            self._waiting_bytes -= size

    def _caught_up(self) -> None:
        self._is_stalled = False

    def _started(self) -> "Popen[bytes] | None":
        if self._collector is None and not self._is_closed:
            try:
                self._collector = _start_collector()
            except OSError as error:
                self._give_up(f"could not be started ({error})")
        return None if self._is_closed else self._collector

    def _write(self, frame: bytes) -> None:
        collector, rest = self._started(), memoryview(frame)
        try:
            while collector and collector.stdin and rest:
                rest = rest[collector.stdin.write(rest) :]
        except OSError:
            self._give_up("has ended")

    def _ask(self, request: Flush) -> list[str]:
        self._write(framed(Event(0, request, {})))
        collector = self._started()
        ids: list[str] = json.loads(collector.stdout.readline() or "[]") if collector and collector.stdout else []
        return ids

    def _give_up(self, what: str) -> None:
        events.say(f"The process that stores the recording {what}. The program continues without being recorded.")
        events.remove(f"{os.getpid()}{events.WRITING}")
        self._hang_up()

    def _hang_up(self) -> None:
        self._is_closed = True
        for pipe in (self._collector.stdin, self._collector.stdout) if self._collector else ():
            if pipe:
                pipe.close()


def _start_collector() -> "Popen[bytes]":
    """Starts the collector in its own session, so that it can still store its events after a Ctrl-C or a kill."""
    # statereel's own interpreter must not follow the program's PYTHONPATH.
    python = [_OWN_PYTHON, "-I"] if _OWN_PYTHON else [sys.executable, "-P"]
    marker = f"{os.getpid()}{events.WRITING}"
    events.write(events.CALLED)
    events.write(marker)
    command = [*python, "-c", _RUN_COLLECTOR, _IMPORT_PACKAGE, marker]
    collector = Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0, env=_ENVIRONMENT, **detached())
    if sys.platform == "linux" and collector.stdin:
        import fcntl

        with suppress(OSError):  # room for the first calls, while it is still starting
            fcntl.fcntl(collector.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return collector


_queues: dict[int, SendQueue] = {}
"""The queue of each process id.

A forked child keeps its parent's, since dropping it would warn of a running process.
"""
_making = threading.Lock()


def current_queue() -> SendQueue:
    """Returns this process's send queue, and creates it on first use."""
    with _making:
        if os.getpid() not in _queues:
            made = _queues[os.getpid()] = SendQueue()
            if multiprocessing := sys.modules.get("multiprocessing.util"):  # whose children skip `atexit`
                multiprocessing.Finalize(None, made.close, exitpriority=0)
        return _queues[os.getpid()]


def _close() -> None:
    if os.getpid() in _queues:
        _queues[os.getpid()].close()


def _after_fork() -> None:
    """Closes the inherited pipe in a forked child.

    Left open, it would keep the collector from seeing the parent end.
    """
    global _making
    _making = threading.Lock()
    for inherited in _queues.values():
        inherited._hang_up()


atexit.register(_close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
