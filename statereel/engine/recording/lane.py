"""Turns the steps of one call of a graph or subgraph into snapshots."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from langgraph.constants import START
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command
from pydantic import ValidationError

from statereel.adapter.loop import Loop, update_pairs
from statereel.adapter.names import ERROR, INTERRUPT, NULL_TASK, RESUME, Writes
from statereel.adapter.nodes import routers_of
from statereel.engine.recording.commands import places_in
from statereel.engine.recording.failures import failure_of
from statereel.engine.recording.position import Place, checkpoint_of
from statereel.engine.recording.readings import Tape
from statereel.engine.recording.state import as_saved, encode_state, record_control, untracked_fields
from statereel.engine.recording.tasks import LiveWrite, TaskReader
from statereel.engine.recording.validation import faults_by_field, type_faults
from statereel.model.diff import changes_between
from statereel.model.records import Checkpoint, Control, EditNote, Route, Snapshot, Source, Task, Unfinished, Write
from statereel.model.values import Ref

if TYPE_CHECKING:
    from statereel.engine.recording.recorder import Recorder

_KEPT_FROM_FAILED_TASKS = (INTERRUPT, RESUME)


@dataclass
class Address:
    """Where one call of a graph is in the run."""

    ns: str
    path: list[str] = field(default_factory=list)
    sends: list[int | None] = field(default_factory=list)
    branch: list[int] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)
    """The checkpoint id of each graph around it, by namespace."""
    root: str = ""
    """The namespace of the nearest graph that LangGraph takes for a root."""
    is_restored: bool = True
    """Whether it gets its checkpoints from the outermost graph's checkpointer."""
    graph: Ref | None = None
    """Its description, if it was chosen at run time."""


@dataclass
class _Step:
    """What a snapshot holds besides the state."""

    source: Source
    writes: dict[str, list[Write]]
    tasks: list[Task] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    control_before: Control | None = None
    note: EditNote | None = None
    is_undisturbed: bool = False
    """Whether none of the graph's code has run since the recorder last looked, when its nodes ended."""


class Lane:
    def __init__(self, recorder: "Recorder", loop: Loop, address: Address) -> None:
        self.loop, self.address = loop, address
        self.last = recorder.position.latest.get(address.ns) if address.is_restored else None
        self.steps = 0
        self.made = 0
        """Its snapshots of inputs and steps."""
        self.own_threads = 0
        """How many graphs its nodes have called on threads of their own."""
        self._recorder, self._encoder = recorder, recorder.encoder
        self._tasks = TaskReader(recorder, loop, address.ns)
        self._in_step = False
        self._step: _Step | None = None
        self._watching = ExitStack()
        self._last_control: Control | None = None
        self._error: BaseException | None = None
        self._tape: Tape | None = None
        # As restored, not as stored: rebuilding may reorder keys or fill in a default, and that is no change.
        self._state: dict[str, Ref] = (self.last.state if self.last else {}) | self._encode()

    @property
    def checkpoint_id(self) -> str:
        return self.loop.state.checkpoint["id"]

    def _encode(self, is_undisturbed: bool = False) -> dict[str, Ref]:
        with self._encoder.moment(same=is_undisturbed):
            return encode_state(self._encoder, self.loop.state, self.address.ns)

    def _control(self) -> Control:
        channels = self.loop.state
        return record_control(self._encoder, channels.bookkeeping(), self.address.ns, channels)

    def place(self, node: str = "", send: int | None = None) -> Place:
        return Place(tuple(self.address.path), tuple(self.address.sends), node, send, tuple(self.address.branch))

    # What the loop reports

    def tape(self, task_id: str | None = None) -> Tape:
        task = self.loop.find_task(task_id) if task_id else None
        if task is None or task.name == START:
            self._tape = self._tape or Tape({}, partial(self._recorder.source_of_readings, self.place(), None))
            return self._tape
        return self._recorder.tape_of(self._recorder.open_task(task.id))

    def began(self, has_new_checkpoint: bool) -> None:
        loop, command = self.loop, self.loop.input
        with self._recorder.lock:
            if isinstance(command, Command) and (command.update or command.goto) and not self.address.ns:
                writes = self._outside_writes(update_pairs(command))
                update = {name: made[-1].value for name, made in writes.items()}
                note = EditNote("command", "the program sent a Command", update, origin="command")
                note.goto = [self._encoder.put(place, "send") for place in places_in(command)]
                self._add(_Step("edit", writes, note=note))
            elif has_new_checkpoint and loop.source == "fork":
                self._add(_Step("edit", {}, note=EditNote("fork", "the program forked the thread", {}, origin="fork")))
            elif has_new_checkpoint and not loop.has_start:  # a StateGraph applies its input in a step of its own
                self._add(_Step("input", self._outside_writes(loop.input_writes())))

    def _outside_writes(self, given: Writes) -> dict[str, list[Write]]:
        fields, writes = self.loop.state.fields, defaultdict(list)
        for key, value in given:
            if key in fields:
                writes[fields[key]].append(Write(None, self._tasks.put(fields[key], value)))
        return writes

    def add_as_found(self) -> None:
        """The state that a checkpointer restored, which this recorder did not see being made."""
        self._add(_Step("edit", {}, note=EditNote("unseen", "", {}, origin="unseen"), is_undisturbed=True))

    def tasks_ready(self) -> None:
        self._in_step = True

    def converted(self, returned: Any, written: Any) -> None:
        self._tasks.note_conversion(returned, written)

    def before_writes(self) -> None:
        with self._recorder.lock:
            tasks, channels = self.loop.tasks(), self.loop.state
            records = [self._tasks.record(task, self._state) for task in tasks]
            saw_them_end = all(record.attempts and not record.reused for record in records)
            with self._encoder.moment(same=saw_them_end):
                live = self._tasks.writes(tasks)
            routes = [self._tasks.route(*pair) for pair in zip(tasks, records, strict=True) if not pair[1].called]
            step = _Step("step", {name: [write.record for write in writes] for name, writes in live.items()})
            step.routes = routes
            step.is_undisturbed = saw_them_end and channels.changes_nothing_in_place(live)
            if any(task.name == START for task in tasks):
                step.source = "input"
                # A router on START may have used the store, or named no node.
                telling = [record for record in records if record.store or record.misrouted]
                step.tasks = [Task(START, store=record.store, misrouted=record.misrouted) for record in telling]
            else:
                step.tasks = records
            if any(routers_of(channels.nodes[route.node]) for route in routes):
                step.control_before = self._last_control or self._control()
            self._step = step
            for key, name in channels.fields.items():
                if len(live.get(name, ())) > 1:
                    saw = partial(self._recorder.guarded, self._saw, name, live[name])
                    self._watching.enter_context(channels.watching(key, saw))

    def _saw(self, name: str, live: list[LiveWrite], written: Any, result: Any) -> None:
        write = next((write.record for write in live if write.value is written and write.record.after is None), None)
        if write:
            with self._recorder.lock:
                write.after = self._encoder.put(result, name, self.address.ns)

    def after_writes(self, applied: bool) -> None:
        self._watching.close()
        if not applied or self._step is None:
            return
        with self._recorder.lock:
            self._in_step = False
            if self._step.source == "step":
                self.steps += 1
            self._tasks.forget(self.loop.tasks())
            self._add(self._step)

    def left(self, error: BaseException | None) -> None:
        self._error = error
        with self._recorder.lock:
            if isinstance(error, ParentCommand) and self._in_step and self.address.ns:
                self._add_handoff(error.args[0])
            # A graph on a thread of its own returns its interrupts, so they do not pause this run.
            returns = error is None or (isinstance(error, GraphInterrupt) and not self.loop.is_subgraph)
            if self.address.ns and (returns or isinstance(error, ParentCommand)):
                self._recorder.lanes.pop(self.address.ns, None)
                self._encoder.forget(self.address.ns)

    # Snapshots

    def _add(self, step: _Step) -> None:
        channels, state = self.loop.state, self._encode(step.is_undisturbed)
        upcoming, faults = channels.next(), type_faults(channels)
        self._last_control = self._control()
        checkpoint = Checkpoint(
            id=self.checkpoint_id,
            control=self._last_control,
            parents=self.address.parents,
            before=step.control_before,
            routes=step.routes,
            finished=not upcoming,
            keys={name: key for key, name in channels.fields.items() if key != name},
            untracked=untracked_fields(channels),
            restarts=not self.address.is_restored,
        )
        self.last = Snapshot(
            index=-1,
            source=step.source,
            state=state,
            step=self.loop.step,
            path=self.address.path,
            task=self.address.ns or None,
            sends=self.address.sends,
            branch=self.address.branch,
            nodes=[task.node for task in step.tasks if not task.called and task.node != START],
            next=upcoming,
            changes=changes_between(self._encoder.table, self._state, state, step.writes, channels.reducer),
            tasks=step.tasks,
            invalid={name: fault["msg"] for name, fault in faults.items()},
            rejected={name: self._encoder.put(faults[name]["input"]) for name in faults.keys() & step.writes.keys()},
            edit=step.note,
            checkpoint=checkpoint,
            graph=self.address.graph,
            readings=self._tape.taken if self._tape else {},
        )
        self._state, self._tape = state, None
        if step.source != "edit":
            self.made += 1
        self._recorder.add(self.last)

    def _add_handoff(self, command: Command) -> None:
        """LangGraph applies none of this step's writes and makes no checkpoint, so the one before stays."""
        if self.last is None:
            return
        tasks, state = self.loop.tasks(), self._encode()
        records = self._tasks.handing_off(tasks, self._state, command)
        self._tasks.forget(tasks)
        self.last = replace(
            self.last,
            source="step",
            state=state,
            nodes=[task.node for task in records if not task.called],
            next=[],
            changes=changes_between(self._encoder.table, self._state, state, {}, self.loop.state.reducer),
            tasks=records,
            rejected={},
            edit=None,
            readings={},
            checkpoint=replace(checkpoint_of(self.last), parents=self.address.parents),
        )
        self._recorder.add(self.last)

    # A step that did not finish

    def is_at_its_snapshot(self) -> bool:
        if self.last is None or checkpoint_of(self.last).id != self.checkpoint_id:
            return False
        return self._recorder.position.is_current(self.address.parents)

    def pending_writes(self) -> list[tuple[str, str, Any]]:
        """What a checkpointer would hand back, less the writes of tasks that went on to fail."""
        pending = self.loop.pending_writes
        failed = {task for task, key, _ in pending if key == ERROR}
        for missed in (task for task in self.loop.tasks() if self._recorder.open_task(task.id).has_missed):
            failed.add(missed.id)
            # LangGraph keeps no answer of a task that raised, and the call is to be made with that same answer.
            pending += [(missed.id, key, value) for key, value in missed.writes if key == RESUME][-1:]
        return [
            (task, key, value)
            for task, key, value in pending
            if task != NULL_TASK and (task not in failed or key in _KEPT_FROM_FAILED_TASKS)
        ]

    def unfinished(self, failed: bool) -> Unfinished:
        assert self.last is not None
        step, pending = Unfinished(self.last.index), self.pending_writes()
        if self._in_step:
            step.tasks = [self._tasks.unapplied(task, self._state) for task in self.loop.tasks()]
        if failed and self._error and not any(task.error for task in step.tasks):
            failure = failure_of(self._error, secret=self._recorder.secret)
            if not self._in_step and failure.node:
                step.tasks = [Task(failure.node, error=failure)]  # its input could not be built
                if isinstance(self._error, ValidationError):
                    faults = faults_by_field(self._error, self._state)
                    step.invalid = {name: fault["msg"] for name, fault in faults.items()}
            elif all(task.writes or task.attempts for task in step.tasks):
                pending = []  # the writes themselves clashed, so continuing must run the nodes again
        channels, table = self.loop.state, self._encoder.table
        untracked = untracked_fields(channels)
        saved = [
            (task, key, self._encoder.put(as_saved(value, channels), "pending"))
            for task, key, value in pending
            if key not in untracked
        ]
        lost = {task for task, _, ref in saved if any(table.nodes[part].is_lost for part in table.reachable([ref]))}
        step.saved = [write for write in saved if write[0] not in lost]
        return step
