"""Reads a program's events from standard input, and stores them in batches until the program ends."""

import json
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from statereel import limits, notices
from statereel.intake.calls import Call
from statereel.model.events import Began, Ended, Event, Flush, event_in, read_frame
from statereel.model.records import Outcome, stopped
from statereel.store import Store, home

_PAUSE_SECONDS = 0.02
_IDLE_SECONDS = 2
_PROGRAM_ENDED = Ended(Outcome("stopped", error=stopped("The program ended during this call.")))


class _Inbox:
    """Empties the pipe whatever the store is doing, up to a limit."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self._bytes = 0
        self._changed = threading.Condition()
        self._has_ended = False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        while frame := read_frame(sys.stdin.buffer):
            with self._changed:
                self._changed.wait_for(lambda: self._bytes < limits.UNSTORED_BYTES)
                self._frames.append(frame)
                self._bytes += len(frame)
                self._changed.notify_all()
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def take(self, timeout: float | None) -> tuple[list[bytes], bool]:
        """What has come, and whether that is all."""
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._has_ended, timeout)
            frames, self._frames, self._bytes = self._frames, [], 0
            self._changed.notify_all()
            return frames, self._has_ended


class Intake:
    def __init__(self) -> None:
        self.calls: dict[int, Call] = {}
        """Those that have not ended, or whose end is not stored yet. Oldest first."""
        self.stores: dict[str | None, Store] = {}
        self._runs_of: dict[int, dict[str, None]] = defaultdict(dict)

    def take(self, event: Event) -> None:
        if isinstance(event.record, Flush):
            self._answer(event.record)
            return
        if isinstance(event.record, Began):
            self.calls[event.call] = Call(event.record, self._store)
        if event.call in self.calls:  # else the program could not describe it, and has said so
            self.calls[event.call].add(event)

    def _answer(self, flush: Flush) -> None:
        self.store_all(may_wait=False)
        ids = list(self._runs_of[flush.block])
        if flush.is_last:
            del self._runs_of[flush.block]
        if not self.calls:
            self.close_stores()
        with suppress(OSError):  # the program has ended meanwhile
            os.write(sys.stdout.fileno(), json.dumps(ids).encode() + b"\n")

    def store_all(self, may_wait: bool) -> None:
        held_up: set[tuple[str | None, str]] = set()
        for id, call in list(self.calls.items()):
            began, had_run = call.began, call.run is not None
            if not had_run and (began.thread, began.graph) in held_up:
                continue  # a thread's turns keep their order
            call.store_news(may_wait)
            if call.is_waiting and began.thread:
                held_up.add((began.thread, began.graph))
            if call.run and not had_run:
                notices.write(notices.RUNS, f"{call.run.id} {began.home or home()}\n", mode="a")
                if began.block is not None:
                    self._runs_of[began.block][call.run.id] = None
            if call.is_finished:
                del self.calls[id]

    def _store(self, folder: str | None) -> Store:
        if folder not in self.stores or not self.stores[folder].is_in_place():
            self.stores[folder] = Store(Path(folder) if folder else home())
        return self.stores[folder]

    def close_stores(self) -> None:
        """The data folder may be deleted while the program is idle."""
        while self.stores:
            self.stores.popitem()[1].__exit__()


def _is_waiting(intake: Intake) -> bool:
    return any(call.is_waiting for call in intake.calls.values())


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor may end all at once, and the program's end is ours
    marker = sys.argv[-1]
    notices.write(marker, "started")
    inbox, intake, has_ended = _Inbox(), Intake(), False
    while not has_ended or _is_waiting(intake):
        frames, has_ended = inbox.take(0 if _is_waiting(intake) else _IDLE_SECONDS)
        for frame in frames:
            intake.take(event_in(frame))
        if has_ended:
            for id, call in intake.calls.items():
                if not call.has_ended:
                    call.add(Event(id, _PROGRAM_ENDED, {}))
        intake.store_all(may_wait=True)
        if not frames and not intake.calls:
            intake.close_stores()
        if (frames and not has_ended) or _is_waiting(intake):
            time.sleep(_PAUSE_SECONDS)  # more will have come by then, and one transaction takes them all
    intake.close_stores()
    notices.remove(marker)
