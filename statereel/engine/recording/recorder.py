"""Records one invocation: every lane's snapshots as they come, then how it ended."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from langgraph.checkpoint.base import CheckpointTuple

from statereel.adapter.hooks import RecordingSaver
from statereel.adapter.loop import Loop
from statereel.codec.encoder import Encoder
from statereel.engine.driving.thread import Thread
from statereel.engine.recording.evidence import Evidence
from statereel.engine.recording.failures import Stopped
from statereel.engine.recording.lane import Lane
from statereel.model.records import Failure, Halt, Interrupt, Snapshot
from statereel.model.requests import Options
from statereel.model.run import Run
from statereel.store import Store


@dataclass
class Progress:
    """How a caller follows an invocation and stops it."""

    started: Callable[[Run], None] = lambda run: None
    snapshot: Callable[[Snapshot], None] = lambda snapshot: None
    token: Callable[[str], None] | None = None
    stop: list[Failure] = field(default_factory=list)
    """Put a reason here, from any thread, and the run stops before its next step."""


class Recorder:
    def __init__(
        self, store: Store, run: Run, thread: Thread, options: Options, progress: Progress, key: str | None
    ) -> None:
        self._key = key
        self._store, self._run, self._options, self._progress = store, run, options, progress
        self._open: dict[str, tuple[Loop, Lane]] = {}
        self.thread = thread
        self.lock = threading.RLock()  # parallel subgraphs and callbacks arrive on several threads
        self.encoder = Encoder(run.table)
        self.evidence = Evidence(self.encoder, self.lock, key)
        self.sends: dict[str, int] = {}
        self.earlier = {task.id: task for step in thread.unfinished.values() for task in step.tasks}
        self.saver = RecordingSaver(self._observe, self._checkpoint)

    def _observe(self, loop: Loop) -> Lane:
        with self.lock:
            loop.pause_before(self._options.pause_before)
            lane = Lane(self, loop)
            self._open[loop.ns] = (loop, lane)
            return lane

    def _checkpoint(self, ns: str) -> CheckpointTuple | None:
        with self.lock:
            # A lane that is still open is a subgraph whose node is being retried.
            return self.thread.checkpoint(ns, self._open[ns][1].pending_writes() if ns in self._open else None)

    def close(self, ns: str) -> None:
        with self.lock:
            self._open.pop(ns, None)

    def check_limits(self, steps: int) -> None:
        limit = self._options.max_steps
        if steps >= limit and not self._progress.stop:
            advice = "Continue to run more, or raise the limit with --max-steps or in the app's settings."
            self._progress.stop.append(Failure("StepLimit", f"Stopped at the limit of {limit:,} steps.", advice=advice))
        if self._progress.stop:
            raise Stopped(self._progress.stop[0])

    def add(self, snapshot: Snapshot) -> None:
        snapshot.index = len(self._run.snapshots)
        snapshot.invocation = len(self._run.invocations) - 1
        self._store.add_snapshot(self._run, snapshot)
        self.thread.latest[snapshot.task or ""] = snapshot
        self._progress.snapshot(snapshot)

    def halt(self, error: Failure | None, failed: bool) -> Halt:
        with self.lock:
            lanes = [lane for _, lane in self._open.values() if lane.is_at_its_snapshot()]
            steps = [lane.unfinished(self._key, failed) for lane in lanes]
        waiting: dict[str, Interrupt] = {}
        for item in (item for step in steps for task in step.tasks for item in task.interrupts):
            # Each enclosing node reports a subgraph's interrupts too, in any order; the innermost comes last.
            waiting.pop(item.id, None)
            waiting[item.id] = item
        return Halt(len(self._run.snapshots) - 1, steps, list(waiting.values()), error)
