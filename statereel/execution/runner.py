"""A recorder that also steers: it hands each graph its starting point, and pauses and stops it."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.store.base import BaseStore
from langgraph.types import Command

from statereel.compat.loop import Loop, RestoringSaver
from statereel.compat.names import NODE_KEY
from statereel.compat.patches.install import install
from statereel.compat.task_context import here
from statereel.compat.watcher import Given, Missed
from statereel.execution.restore import checkpoint_at, revive_named
from statereel.execution.store_overlay import Shield
from statereel.model.messages import text_of
from statereel.model.records import Failure, Snapshot, calls_in
from statereel.model.requests import Options
from statereel.model.run import Place, Position, Run, checkpoint_of
from statereel.recording.call_recorder import OpenCall
from statereel.recording.clock_readings import Source
from statereel.recording.failures import Stopped, own_fault
from statereel.recording.recorder import Recorder
from statereel.recording.steps import Lane
from statereel.replay.replayer import Replayer
from statereel.storage import Store

# Which of a run's snapshots an action can start from. A long run has few such, and only those are read.


def live_snapshots(run: Run, at: int) -> list[Snapshot]:
    """Up to `at`, the newest snapshot of the graph and of each subgraph call that going on could enter."""
    newest = {item.task: index for index, item in enumerate(run.outline[: at + 1])}
    since = _step_began(run, newest[None]) if None in newest and len(newest) > 1 else 0
    return [run.snapshots[index] for task, index in newest.items() if index >= since or outlasts_its_step(task)]


def _step_began(run: Run, index: int) -> int:
    """An edit keeps its checkpoint's id, and so the subgraph calls that were under way."""
    checkpoint = run.snapshots[index].checkpoint
    for earlier in reversed(run.indexes_in(None, end=index)):
        other = run.snapshots[earlier].checkpoint
        if checkpoint is None or other is None or other.id != checkpoint.id:
            break
        index = earlier
    return index


def outlasts_its_step(task: str | None) -> bool:
    """A subgraph with a memory of its own has no task id in its namespace, so a later step may enter it again."""
    return not task or not calls_in(task)[-1][1]


# A recorder that also steers: it hands each graph its starting point, and pauses and stops it.


@dataclass
class Progress:
    """How a caller follows an invocation and stops it."""

    started: Callable[[Run], None] = lambda run: None
    snapshot: Callable[[Snapshot], None] = lambda snapshot: None
    token: Callable[[str], None] | None = None
    stop: list[Failure] = field(default_factory=list)
    """Put a reason here, from any thread, and the run stops before its next step."""


@dataclass
class Cut:
    """Where an invocation is to pause, by how many snapshots it has made."""

    own: int
    inner: dict[tuple[tuple[str, ...], tuple[int | None, ...]], int]
    """For each subgraph call that is then under way, by its path and its Sends."""

    def is_reached(self, root: Lane, lane: Lane) -> bool:
        if root.made < self.own:
            return False
        if lane is root:
            return not self.inner
        count = self.inner.get((tuple(lane.address.path), tuple(lane.address.sends)))
        return count is not None and lane.made >= count


class Driver(Recorder):
    def __init__(
        self, store: Store, run: Run, position: Position, options: Options, progress: Progress, secret: str | None
    ) -> None:
        super().__init__(run.table, position, count=len(run.snapshots), secret=secret)
        self._store, self._run, self._options, self._progress = store, run, options, progress
        self._handoffs = _handoffs(position)
        self.saver = RestoringSaver(self._checkpoint)
        self.shield: Shield | None = None
        self.replayer: Replayer | None = None
        self.cut: Cut | None = None
        self.other_threads: set[threading.Thread] = set()
        """Those that were there before it, and may be running another graph."""

    def __enter__(self) -> "Driver":
        install()
        self.active.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.active.discard(self)

    def _checkpoint(self, ns: str) -> CheckpointTuple | None:
        with self.lock:
            # A lane that is still open is a subgraph whose node is being retried.
            pending = self.lanes[ns].pending_writes() if ns in self.lanes else None
            found: CheckpointTuple | None = self.guarded(checkpoint_at, self.position, ns, pending)
        self._stop_on_fault()
        return found

    def _stop_on_fault(self) -> None:
        if self.fault:
            raise Stopped(own_fault(self.fault))

    def replay_with(self, replayer: Replayer) -> None:
        self.replayer, self.is_replaying, self.answers_models = replayer, True, replayer.answers_models

    def answer(self, opened: OpenCall | None, sent: Any = None) -> Given | None:
        return self.replayer.answer(opened, sent) if self.replayer else None

    def source_of_readings(self, place: Place, task_number: int | None) -> Source:
        found = self.guarded(self.replayer.source_of_readings, (place, task_number)) if self.replayer else None
        return found or Source()

    def note_real_reply(self, reply: BaseMessage) -> None:
        if self.replayer:
            self.replayer.new_ids.note_reply(vars(reply))

    def note_untaped(self, source: str, value: Any) -> None:
        if self.replayer and source == "uuid":
            self.replayer.new_ids.outside_nodes.add(value)

    def claims_this_thread(self) -> bool:
        """A node may have handed work to any thread through a queue, also to one that is older than this call."""
        if threading.current_thread() not in self.other_threads:
            return self.is_in_a_node or self.is_replaying
        is_in_another_graph = NODE_KEY in ((var_child_runnable_config.get() or {}).get("metadata") or {})
        return (self.is_in_a_node or self.is_replaying) and not is_in_another_graph

    def owns_this_thread(self) -> bool:
        return self.is_in_a_node and (here().watcher is self or threading.current_thread() not in self.other_threads)

    def before_applying(self, observer: Lane) -> None:
        """A node may have caught even what a miss raises."""
        if self.replayer is None:
            return
        for task in observer.loop.tasks():
            self.replayer.check_writes(task.id, task.writes)
            if self.open_task(task.id).has_missed:
                raise Missed(lambda: True)

    def stand_in_for(self, store: BaseStore) -> BaseStore | None:
        return self.shield.stand_in_for(store) if self.shield else None

    @property
    def is_shielding(self) -> bool:
        return self.shield is not None

    def observe(self, loop: Loop) -> Lane | None:
        if self not in self.active:
            return None  # a thread that outlived the call
        if self.shield and loop.has_checkpointer:
            loop.save_to(self.saver)  # a graph that a node calls may have the program's own
        lane = super().observe(loop)
        assert lane is not None
        if lane.address.is_restored:  # any other would start from its input again, and pause at the same place
            loop.pause_before(self._options.pause_before)
            loop.forget_dropped_channels()
        if lane.last and not self.position.is_current(checkpoint_of(lane.last).parents):
            loop.start_anew()
        return lane

    def before_step(self, observer: Lane) -> None:
        self._stop_on_fault()
        if command := self._handoffs.pop(observer.address.ns, None):
            raise ParentCommand(command)
        if observer.last and not observer.last.next and observer.checkpoint_id == checkpoint_of(observer.last).id:
            return  # it is about to finish
        if self.cut and self.cut.is_reached(self.lanes[""], observer):
            raise GraphInterrupt()
        limit, stop = self._options.max_steps, self._progress.stop
        if observer.steps >= limit and not stop:
            advice = "Continue to run more, or raise the limit with --max-steps or in the app's settings."
            stop.append(Failure("StepLimit", f"Stopped at the limit of {limit:,} steps.", advice=advice))
        if stop:
            raise Stopped(stop[0])

    def keep(self, snapshot: Snapshot) -> None:
        snapshot.invocation = len(self._run.invocations) - 1
        for task in snapshot.tasks:
            task.id = ""  # only a step that did not finish needs it
        self._store.add_snapshot(self._run, snapshot)

    def add(self, snapshot: Snapshot) -> None:
        super().add(snapshot)
        if snapshot.task is None and snapshot.source == "step":  # its subgraph calls are over
            self.position.latest = {ns: last for ns, last in self.position.latest.items() if outlasts_its_step(ns)}
        self._progress.snapshot(snapshot)


def _handoffs(position: Position) -> dict[str, Command]:
    """Going on from a subgraph's last step hands over its recorded command, so that the step need not run again."""
    found = {}
    for ns, snapshot in position.latest.items():
        handoff, saved, table = snapshot.handoff, checkpoint_of(snapshot), snapshot.table
        if handoff and position.is_current(saved.parents) and not saved.restarts:
            found[ns] = Command(
                graph=handoff.graph,
                update=[(key, revive_named(table, f"The update of {key}", ref)) for key, ref in handoff.update] or None,
                goto=[revive_named(table, "A Send payload", ref) for ref in handoff.goto],
            )
    return found


class Tokens(BaseCallbackHandler):
    """Passes on a model's text as it comes. The two `tap_` methods are what makes models stream."""

    run_inline = True

    def __init__(self, sink: Callable[[str], None]) -> None:
        self._sink = sink

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        message = getattr(kwargs.get("chunk"), "message", None)
        if text := text_of(message.content) if message is not None else str(token):
            self._sink(text)

    def tap_output_iter(self, run_id: UUID, output: Iterator[Any]) -> Iterator[Any]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output
