"""Turns the steps of one graph or subgraph call into snapshots, each with its tasks and their writes."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage
from langgraph.constants import START
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command, PregelExecutableTask, Send
from pydantic import ValidationError

from statereel.compat.loop import Loop, update_pairs
from statereel.compat.names import ERROR, INTERRUPT, NULL_TASK, RESUME, RETURN, ROOT, SENDS, TRIGGER, Writes
from statereel.compat.nodes import (
    control_count,
    edge_count,
    gotos_in,
    is_called,
    places_in,
    routers_of,
    send_index,
    updates_in,
)
from statereel.model.changes import changes_between
from statereel.model.records import (
    CacheEntry,
    Checkpoint,
    Control,
    EditNote,
    Handoff,
    Interrupt,
    PendingTasks,
    Route,
    Snapshot,
    SnapshotSource,
    Task,
    Write,
)
from statereel.model.run import TaskPlace, checkpoint_of
from statereel.model.values import Ref
from statereel.recording.clock_readings import ReadingLog
from statereel.recording.failures import failure_of
from statereel.recording.live_state import (
    as_saved,
    encode_state,
    faults_by_field,
    record_control,
    type_faults,
    untracked_fields,
)

if TYPE_CHECKING:
    from statereel.recording.recorder import Recorder

_KEPT_FROM_FAILED_TASKS = (INTERRUPT, RESUME)


@dataclass
class _LiveWrite:
    """A write's record, together with the object that the node wrote."""

    value: Any
    record: Write


class TaskReader:
    """Builds the records of a step's tasks, and of what they wrote, from LangGraph's live tasks."""

    def __init__(self, recorder: "Recorder", loop: Loop, ns: str) -> None:
        self._recorder, self._encoder, self._loop, self._ns = recorder, recorder.encoder, loop, ns
        self._converted: dict[int, tuple[Any, Any]] = {}

    def note_conversion(self, returned: Any, written: Any) -> None:
        """Remembers what a node returned, where LangGraph converted that to messages before writing it."""
        items = returned if isinstance(returned, list) else [returned]
        if not all(isinstance(item, BaseMessage) for item in items):
            self._converted[id(written)] = (returned, written)

    def forget(self, tasks: list[PregelExecutableTask]) -> None:
        self._converted.clear()
        for task in tasks:
            self._recorder.forget_task(task.id)

    def record(self, task: PregelExecutableTask, state: dict[str, Ref]) -> Task:
        """Returns the task's record. `state` is the state that the step began with."""
        seen = self._recorder.open_task(task.id)
        while seen.unsettled:
            seen.unsettled.pop()()
        record = Task(**vars(seen.record)).after(self._recorder.position.earlier_tasks.get(task.id), bool(task.writes))
        if record.reused:
            return record
        record.node, record.send, record.called = task.name, send_index(task), is_called(task)
        if task.cache_key and task.writes:
            record.cached = not record.attempts
            record.cache_entry = CacheEntry(
                namespace=list(task.cache_key.ns),
                key=task.cache_key.key,
                writes=[(key, self._encoder.put(value, "cache")) for key, value in task.writes],
                ttl=task.cache_key.ttl,
            )
        if seen.inputs is not None and (record.send is not None or seen.inputs != state):
            record.input = self._encoder.put_fields(seen.inputs)
        channels = self._loop.state
        if record.called:
            results = [value for key, value in task.writes if key == RETURN]
            record.result = self._encoder.put(results[0], "result") if results else None
        elif self._loop.has_start and ROOT not in channels.fields:
            known = {**channels.channels, **channels.managed}
            dropped = {key: value for key, value in updates_in(seen.returned).items() if key not in known}
            record.dropped = {key: self._encoder.put(value, "dropped") for key, value in dropped.items()}
            record.goto = gotos_in(seen.returned)
            record.misrouted = self._misrouted(task)
        return record

    def _misrouted(self, task: PregelExecutableTask) -> list[str]:
        """Returns the destinations of the task that are not nodes of the graph."""
        places = [key.removeprefix(TRIGGER) for key, _ in task.writes if key.startswith(TRIGGER)]
        places += [value.node for key, value in task.writes if key == SENDS and isinstance(value, Send)]
        return [place for place in dict.fromkeys(places) if place not in self._loop.state.nodes]

    def writes(self, tasks: list[PregelExecutableTask]) -> dict[str, list[_LiveWrite]]:
        """Returns the tasks' writes by field, in the order in which they are applied."""
        found: dict[str, list[_LiveWrite]] = defaultdict(list)
        fields = self._loop.state.fields
        for task in tasks:
            for key, value in task.writes:
                if name := fields.get(key):
                    write = Write(None if task.name == START else task.name, self.put(name, value), send_index(task))
                    if id(value) in self._converted:
                        write.raw = self._encoder.put(self._converted[id(value)][0], name, self._ns, role="raw")
                    found[name].append(_LiveWrite(value, write))
        return found

    def put(self, name: str, written: Any) -> Ref:
        return self._encoder.put(written, name, self._ns, role="write")

    def route(self, task: PregelExecutableTask, record: Task) -> Route:
        """Returns the task's writes to control channels, split into fixed ones and those that its routers chose."""
        channels = self._loop.state
        control = [
            (key, self._encoder.put(as_saved(value, channels), "send", self._ns))
            for key, value in task.writes
            if key in channels.channels and key not in channels.fields
        ]
        node = channels.nodes[task.name]
        # A task writes its goto first, then its plain edges, then what its routers chose.
        fixed = control_count(record.goto) + edge_count(node) if routers_of(node) else len(control)
        return Route(task.name, triggers=list(task.triggers), fixed=control[:fixed], routed=control[fixed:])

    def unapplied(self, task: PregelExecutableTask, state: dict[str, Ref]) -> Task:
        """Returns the record of a task in a step whose writes LangGraph did not apply."""
        record, fields = self.record(task, state), self._loop.state.fields
        record.id = task.id
        record.has_missed = self._recorder.open_task(task.id).has_missed
        if record.has_missed:
            return record  # what it wrote after a miss is not what the graph would really do
        record.writes = [(fields[key], self.put(fields[key], value)) for key, value in task.writes if key in fields]
        for id, key, value in self._loop.pending_writes:
            if id == task.id and key == ERROR and isinstance(value, Exception):
                record.error = failure_of(value, task.name, self._recorder.secret)
            elif id == task.id and key == INTERRUPT:
                record.interrupts = [self._interrupt(item, task.name) for item in value]
        return record

    def _interrupt(self, asked: Any, node: str) -> Interrupt:
        record = Interrupt(asked.id, self._encoder.put(asked.value, "interrupt"), node)
        if schema := getattr(asked, "response_schema", None):  # older versions have none
            record.response_schema = self._encoder.put(schema, "interrupt")
        return record

    def handing_off(self, tasks: list[PregelExecutableTask], state: dict[str, Ref], raised: Command) -> list[Task]:
        """Returns the tasks of a step that ended with a `Command` for the parent graph.

        If several tasks returned such a command, LangGraph raises only one, and only that one is marked as arrived.
        """
        records, has_arrived = [], False
        for task in tasks:
            record, command = self.unapplied(task, state), self._recorder.open_task(task.id).returned
            if isinstance(command, Command) and command.graph:
                arrived = not has_arrived and command.update is raised.update and command.goto is raised.goto
                has_arrived = has_arrived or arrived
                record.goto = []  # they are the parent's nodes
                record.handoff = Handoff(
                    graph=raised.graph or "",
                    update=[(key, self.put(key, value)) for key, value in update_pairs(command)],
                    goto=[self._encoder.put(place, "send", self._ns) for place in places_in(command)],
                    arrived=arrived,
                )
            records.append(replace(record, id=""))
        return records


@dataclass
class Address:
    """Where one graph or subgraph call is within the run."""

    ns: str
    path: list[str] = field(default_factory=list)
    sends: list[int | None] = field(default_factory=list)
    branch: list[int] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)
    """The checkpoint id of each enclosing graph, by namespace."""
    root: str = ""
    """The namespace of the nearest enclosing graph that LangGraph treats as a root."""
    is_restored: bool = True
    """Whether it gets its checkpoints from the outermost graph's checkpointer."""
    graph: Ref | None = None
    """The graph's description, if a node chose the graph while it ran."""


@dataclass
class _Step:
    """What a snapshot holds besides the state."""

    source: SnapshotSource
    writes: dict[str, list[Write]]
    tasks: list[Task] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    control_before: Control | None = None
    note: EditNote | None = None
    is_undisturbed: bool = False
    """Whether no code of the graph's can have changed a value since the nodes ended and the state was last encoded."""


class NamespaceRecorder:
    """Records one graph or subgraph call. It is the `Observer` of that call's step loop."""

    def __init__(self, recorder: "Recorder", loop: Loop, address: Address) -> None:
        self.loop, self.address = loop, address
        self.last = recorder.position.latest.get(address.ns) if address.is_restored else None
        self.steps = 0
        self.made = 0
        """How many snapshots of inputs and steps it has made."""
        self.own_threads = 0
        """How many graphs its nodes have called on separate LangGraph threads."""
        self._recorder, self._encoder = recorder, recorder.encoder
        self._tasks = TaskReader(recorder, loop, address.ns)
        self._in_step = False
        self._step: _Step | None = None
        self._watching = ExitStack()
        self._last_control: Control | None = None
        self._error: BaseException | None = None
        self._reading_log: ReadingLog | None = None
        # Start from the restored values: deserializing may reorder keys or fill in a default, which is not a change.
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

    def place(self, node: str = "", send: int | None = None) -> TaskPlace:
        """Returns the position in the run of one of this call's nodes."""
        return TaskPlace(tuple(self.address.path), tuple(self.address.sends), node, send, tuple(self.address.branch))

    # What the loop reports

    def reading_log(self, task_id: str | None = None) -> ReadingLog:
        task = self.loop.find_task(task_id) if task_id else None
        if task is None or task.name == START:
            self._reading_log = self._reading_log or ReadingLog(
                {}, partial(self._recorder.source_of_readings, self.place(), None)
            )
            return self._reading_log
        return self._recorder.reading_log_of(self._recorder.open_task(task.id))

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
        """Adds a snapshot of the state that a checkpointer restored, which this recorder did not see being made."""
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
                notable = [record for record in records if record.store or record.misrouted]
                step.tasks = [Task(START, store=record.store, misrouted=record.misrouted) for record in notable]
            else:
                step.tasks = records
            if any(routers_of(channels.nodes[route.node]) for route in routes):
                step.control_before = self._last_control or self._control()
            self._step = step
            for key, name in channels.fields.items():
                if len(live.get(name, ())) > 1:
                    saw = partial(self._recorder.guarded, self._saw, name, live[name])
                    self._watching.enter_context(channels.watching(key, saw))

    def _saw(self, name: str, live: list[_LiveWrite], written: Any, result: Any) -> None:
        """Records a field's value after one of several writes to it."""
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
            # A graph on a separate LangGraph thread returns its interrupts, so they do not pause this run.
            returns = error is None or (isinstance(error, GraphInterrupt) and not self.loop.is_subgraph)
            if self.address.ns and (returns or isinstance(error, ParentCommand)):
                self._recorder.namespaces.pop(self.address.ns, None)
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
            readings=self._reading_log.taken if self._reading_log else {},
        )
        self._state, self._reading_log = state, None
        if step.source != "edit":
            self.made += 1
        self._recorder.add(self.last)

    def _add_handoff(self, command: Command) -> None:
        """Adds a step that ended with a `Command` for the parent graph.

        LangGraph applies none of this step's writes and makes no checkpoint, so the snapshot keeps the previous
        checkpoint.
        """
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
        """Returns whether the loop, and each loop around it, is still at the checkpoint of its last snapshot."""
        if self.last is None or checkpoint_of(self.last).id != self.checkpoint_id:
            return False
        return self._recorder.position.is_current(self.address.parents)

    def pending_writes(self) -> list[tuple[str, str, Any]]:
        """Returns the pending writes that a checkpointer would restore, without those of tasks that later failed."""
        pending = self.loop.pending_writes
        failed = {task for task, key, _ in pending if key == ERROR}
        for missed in (task for task in self.loop.tasks() if self._recorder.open_task(task.id).has_missed):
            failed.add(missed.id)
            # LangGraph drops the resume value of a task that raised, but the missed call must get the same value.
            pending += [(missed.id, key, value) for key, value in missed.writes if key == RESUME][-1:]
        return [
            (task, key, value)
            for task, key, value in pending
            if task != NULL_TASK and (task not in failed or key in _KEPT_FROM_FAILED_TASKS)
        ]

    def unfinished(self, failed: bool) -> PendingTasks:
        """Returns the record of the step that this call did not finish, with the writes needed to continue it."""
        assert self.last is not None
        step, pending = PendingTasks(self.last.index), self.pending_writes()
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
