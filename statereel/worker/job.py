"""Follows one request in a worker: its progress, its answer, or the worker's end."""

import json
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from statereel import host
from statereel.errors import Refused
from statereel.model.records import Failure, Outcome, stopped, to_data
from statereel.store import Store
from statereel.worker.handle import Worker

_GRACE_SECONDS = 0.7
_LIVE_CHARS = 4000


def _event_in(line: bytes) -> dict[str, Any]:
    """There is none in a line that a kill cut off, or in what an environment's own start-up code printed."""
    try:
        event = json.loads(line)
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


class Job:
    """A request on its way. `wait` gives its result, or raises the refusal."""

    def __init__(self, worker: Worker, folder: Path, release: Callable[["Job", Worker], None]) -> None:
        self.run: str | None = None
        self.snapshots = 0
        self.live_text = ""
        self.failure: Failure | None = None
        """Why the worker ended in mid-run, if it did."""
        self.started = threading.Event()
        self.done = threading.Event()
        self.prompts: queue.Queue[str | None] = queue.Queue()
        """A debugger's, each waiting for `answer`. Only an attended request has any."""
        self._worker, self._folder, self._release = worker, folder, release
        self._answer: dict[str, Any] = {}
        self._stopped: Failure | None = None
        self._busy_at = ""
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def sources(self) -> dict[str, int | None]:
        """The files that its worker has loaded so far."""
        return self._worker.sources

    def wait(self) -> Any:
        self.done.wait()
        if "refused" in self._answer:
            raise Refused(self._answer["refused"])
        return self._answer["result"]

    def answer(self, answer: Any) -> None:
        self._worker.send({"answer": answer})

    def stop(self, why: Failure) -> None:
        """Between steps if that is soon, else by force: every snapshot is in the store already."""
        with self._lock:
            if self._answer:
                return
            self._stopped, self._busy_at = why, ""
            self._worker.send({"stop": to_data(why)})
        if not self.done.wait(_GRACE_SECONDS):
            with self._lock:
                if not self._answer:
                    self._worker.kill()
        self.done.wait()

    def _follow(self) -> None:
        answer: dict[str, Any] = {}
        try:
            for line in self._worker.process.stdout or ():
                event = _event_in(line)
                if "started" in event:
                    self.run = event["started"]
                    self.started.set()
                elif "snapshot" in event:
                    self.snapshots, self.live_text = event["snapshot"] + 1, ""
                elif "token" in event:
                    self.live_text = (self.live_text + event["token"])[-_LIVE_CHARS:]
                elif "source" in event:
                    self._worker.note_source(event["source"], event["saved"])
                elif "written" in event:
                    self._worker.forget_source(event["written"])
                elif "ask" in event:
                    self.answer(host.ask(event["ask"], *event["arguments"]))
                elif "prompt" in event:
                    self.prompts.put(event["prompt"])
                elif "busy_at" in event:
                    self._busy_at = event["busy_at"]
                elif event:
                    answer = event
                    break
        finally:
            with self._lock:
                if "refused" in answer and self.run:
                    # The store failed in mid-run. Only the worker's end shows the run as stopped.
                    self._stopped = stopped(answer["refused"], "StoreError")
                    self._worker.kill()
                    answer = {}
                if answer.get("unfit"):
                    self._worker.is_retired = True
                self._answer = answer or self._after_death()
            self._release(self, self._worker)
            self.started.set()
            self.done.set()

    def _after_death(self) -> dict[str, Any]:
        status = self._worker.process.wait()
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        failure = self._stopped or stopped(f"The process that ran the graph {cause}.", "WorkerExit")
        if self.run is None:
            where = f"it was at {self._busy_at}" if self._busy_at else "look at what its file does on import."
            return {"refused": f"{failure.message} The graph had not started: {where}".strip()}
        self.failure = failure
        with suppress(Refused), Store(self._folder) as store:  # a full disk cannot be told that it is full
            store.abandon(self.run, Outcome("stopped", error=failure))
        return {"result": self.run}
