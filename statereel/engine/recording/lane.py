"""Turns the steps of one call of a graph or subgraph into snapshots."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage
from langgraph.channels.untracked_value import UntrackedValue
from langgraph.constants import START
from langgraph.errors import ParentCommand
from langgraph.types import PregelExecutableTask

from statereel.adapter.loop import Loop
from statereel.adapter.names import ERROR, INTERRUPT, NULL_TASK, RESUME, RETURN, ROOT
from statereel.adapter.nodes import edge_count, is_called, routers_of, send_index
from statereel.engine.driving.thread import checkpoint_of, record_control
from statereel.engine.recording.evidence import control_count, gotos_in, updates_in
from statereel.engine.recording.failures import failure_of
from statereel.engine.recording.state import encode_state, schema_faults
from statereel.model.diff import changes_between
from statereel.model.records import (
    CacheEntry,
    Checkpoint,
    Control,
    Interrupt,
    Route,
    Snapshot,
    Source,
    Task,
    Unfinished,
    Write,
    calls_in,
)
from statereel.model.values import Ref

if TYPE_CHECKING:
    from statereel.engine.recording.recorder import Recorder

_KEPT_FROM_UNFINISHED_TASKS = (INTERRUPT, RESUME)


class Lane:
    def __init__(self, recorder: "Recorder", loop: Loop) -> None:
        self._recorder, self._loop = recorder, loop
        self._encoder, self._lock = recorder.encoder, recorder.lock
        self._steps = 0
        self._in_step = False
        self._last_control: Control | None = None
        self._error: BaseException | None = None
        self._returned: dict[int, tuple[Any, Any]] = {}
        self._last = recorder.thread.latest.get(loop.ns)
        # As restored, not as stored: rebuilding may reorder keys or fill in a default, and that is no change.
        self._state: dict[str, Ref] = (self._last.state if self._last else {}) | self._encode()
        loop.forget_dropped_channels()
        if self._last and not recorder.thread.is_current(checkpoint_of(self._last).parents):
            loop.start_anew()

    def _encode(self) -> dict[str, Ref]:
        return encode_state(self._encoder, self._loop.state, self._loop.ns)

    def _control(self) -> Control:
        return record_control(self._encoder, self._loop.state.bookkeeping(), f"{self._loop.ns}/control")

    # What the loop reports

    def took_input(self) -> None:
        if self._loop.has_start:
            return  # a StateGraph applies its input in a step of its own
        with self._lock:
            fields = self._loop.state.fields
            given = [(fields[key], value) for key, value in self._loop.input_writes() if key in fields]
            writes = {name: [Write(None, self._put_write(name, value))] for name, value in given}
            self._snapshot("input", writes, [], [], None)

    def before_tasks(self) -> None:
        if self._last is None or self._last.next:
            self._recorder.check_limits(self._steps)

    def tasks_ready(self) -> None:
        self._in_step = True
        for task in self._loop.tasks():
            if (index := send_index(task)) is not None:
                self._recorder.sends[task.id] = index

    def converted(self, returned: Any, written: Any) -> None:
        items = returned if isinstance(returned, list) else [returned]
        if not all(isinstance(item, BaseMessage) for item in items):
            self._returned[id(written)] = (returned, written)

    def step(self, apply: Callable[[], None]) -> None:
        with self._lock:
            tasks = self._loop.tasks()
            is_input = any(task.name == START for task in tasks)
            records = [self._task(task) for task in tasks]
            writes, live = self._writes(tasks)
            routes = [self._route(*pair) for pair in zip(tasks, records, strict=True) if not pair[1].called]
            nodes = self._loop.state.nodes
            has_routers = any(routers_of(nodes[route.node]) for route in routes)
            before = (self._last_control or self._control()) if has_routers else None
            with ExitStack() as stack:
                for key, name in self._loop.state.fields.items():
                    if len(writes.get(name, ())) > 1:
                        saw = partial(self._saw, name, live[name])
                        stack.enter_context(self._loop.state.watching(key, saw))
                apply()
            self._in_step = False
            self._steps += not is_input
            self._returned.clear()
            for task in tasks:
                self._recorder.evidence.forget(task.id)
            kept = [] if is_input else [replace(record, id="") for record in records]
            self._snapshot("input" if is_input else "step", writes, kept, routes, before)

    def left(self, error: BaseException | None) -> None:
        self._error = error
        if error is None or isinstance(error, ParentCommand):
            self._recorder.close(self._loop.ns)

    # A finished step

    def _task(self, task: PregelExecutableTask) -> Task:
        witness = self._recorder.evidence.witness(task.id)
        earlier = self._recorder.earlier.get(task.id)
        if not witness.task.attempts and earlier and task.writes:
            return replace(earlier, reused=True, writes=[], error=None, interrupts=[])
        record = replace(witness.task, node=task.name, send=send_index(task))
        record.called = is_called(task)
        record.cached = bool(task.cache_key and task.writes and not record.attempts)
        if task.cache_key and task.writes:
            writes = self._encoder.put(list(task.writes), "cache")
            record.cache_entry = CacheEntry(list(task.cache_key.ns), task.cache_key.key, writes, task.cache_key.ttl)
        record.ran_before = earlier.ran_before + len(earlier.attempts) if earlier else 0
        if witness.inputs is not None and (record.send is not None or witness.inputs != self._state):
            record.input = self._encoder.put_fields(witness.inputs)
        if record.called:
            results = [value for key, value in task.writes if key == RETURN]
            record.result = self._encoder.put(results[0], "result") if results else None
        elif self._loop.has_start and ROOT not in self._loop.state.fields:
            known = {**self._loop.state.channels, **self._loop.state.managed}
            updates = updates_in(witness.returned)
            record.dropped = {k: self._encoder.put(v, "dropped") for k, v in updates.items() if k not in known}
            record.goto = gotos_in(witness.returned)
        return record

    def _writes(
        self, tasks: list[PregelExecutableTask]
    ) -> tuple[dict[str, list[Write]], dict[str, list[tuple[Any, Write]]]]:
        writes: dict[str, list[Write]] = defaultdict(list)
        live: dict[str, list[tuple[Any, Write]]] = defaultdict(list)
        fields = self._loop.state.fields
        for task in tasks:
            for key, value in task.writes:
                if name := fields.get(key):
                    node = None if task.name == START else task.name
                    write = Write(node, self._put_write(name, value), send_index(task))
                    if id(value) in self._returned:
                        write.raw = self._encoder.put(self._returned[id(value)][0], "raw")
                    writes[name].append(write)
                    live[name].append((value, write))
        return writes, live

    def _put_write(self, name: str, value: Any) -> Ref:
        # A long write is most often the whole list again, so it shares the field's own memory.
        whole = isinstance(value, list) and len(value) > 8
        return self._encoder.put(value, f"{self._loop.ns}/{name}" + "/write" * (not whole))

    def _saw(self, name: str, live: list[tuple[Any, Write]], written: Any, result: Any) -> None:
        write = next((write for value, write in live if value is written and write.after is None), None)
        if write:
            write.after = self._encoder.put(result, f"{self._loop.ns}/{name}")

    def _route(self, task: PregelExecutableTask, record: Task) -> Route:
        state = self._loop.state
        control = [
            (key, self._encoder.put(value, f"{self._loop.ns}/send"))
            for key, value in task.writes
            if key in state.channels and key not in state.fields
        ]
        node = state.nodes[task.name]
        # A task writes its goto first, then its plain edges, then what its routers chose.
        fixed = control_count(record.goto) + edge_count(node) if routers_of(node) else len(control)
        return Route(task.name, list(task.triggers), control[:fixed], control[fixed:])

    def _snapshot(
        self,
        source: Source,
        writes: dict[str, list[Write]],
        tasks: list[Task],
        routes: list[Route],
        before: Control | None,
    ) -> None:
        loop, channels, state = self._loop, self._loop.state, self._encode()
        upcoming, faults = channels.next(), schema_faults(channels)
        calls = calls_in(loop.ns)
        untracked = channels.fields_of_kind(UntrackedValue)
        keys = {name: key for key, name in channels.fields.items() if key != name}
        self._last_control = self._control()
        checkpoint = Checkpoint(
            channels.checkpoint["id"],
            self._last_control,
            loop.parents,
            before,
            routes,
            not upcoming,
            keys,
            untracked,
        )
        self._last = Snapshot(
            index=-1,
            source=source,
            state=state,
            step=loop.step,
            path=[name for name, _ in calls],
            task=loop.ns or None,
            sends=[self._recorder.sends.get(id) for _, id in calls],
            nodes=[task.node for task in tasks if not task.called],
            next=upcoming,
            changes=changes_between(self._encoder.table, self._state, state, writes, channels.reducer),
            tasks=tasks,
            invalid={name: fault["msg"] for name, fault in faults.items()},
            rejected={name: self._encoder.put(faults[name]["input"]) for name in faults.keys() & writes.keys()},
            checkpoint=checkpoint,
        )
        self._state = state
        self._recorder.add(self._last)

    # A step that did not finish

    def is_at_its_snapshot(self) -> bool:
        same = self._last and checkpoint_of(self._last).id == self._loop.state.checkpoint["id"]
        return bool(same) and self._recorder.thread.is_current(self._loop.parents)

    def pending_writes(self) -> list[tuple[str, str, Any]]:
        """What a checkpointer would hand back, less the writes of tasks that went on to fail."""
        pending = self._loop.pending_writes
        failed = {task for task, key, _ in pending if key == ERROR}
        return [
            (task, key, value)
            for task, key, value in pending
            if task != NULL_TASK and (task not in failed or key in _KEPT_FROM_UNFINISHED_TASKS)
        ]

    def unfinished(self, secret: str | None, failed: bool) -> Unfinished:
        assert self._last is not None
        tasks = [self._unfinished_task(task, secret) for task in self._loop.tasks()] if self._in_step else []
        pending = self.pending_writes()
        if failed and self._error and not any(task.error for task in tasks):
            failure = failure_of(self._error, secret=secret)
            if not self._in_step and failure.node:
                tasks = [Task(failure.node, error=failure)]  # its input could not be built
            elif all(task.writes or task.attempts for task in tasks):
                pending = []  # the writes themselves clashed, so continuing must run the nodes again
        saved = [(task, key, self._encoder.put(value, "pending")) for task, key, value in pending]
        table = self._encoder.table
        lost = {task for task, _, ref in saved if any(table.nodes[r].is_lost for r in table.reachable([ref]))}
        return Unfinished(self._last.index, tasks, [write for write in saved if write[0] not in lost])

    def _unfinished_task(self, task: PregelExecutableTask, secret: str | None) -> Task:
        record, fields = self._task(task), self._loop.state.fields
        record.id = task.id
        record.writes = [(fields[k], self._put_write(fields[k], value)) for k, value in task.writes if k in fields]
        for id, key, value in self._loop.pending_writes:
            if id == task.id and key == ERROR and isinstance(value, Exception):
                record.error = failure_of(value, task.name, secret)
            elif id == task.id and key == INTERRUPT:
                record.interrupts = [Interrupt(i.id, self._encoder.put(i.value, "interrupt"), task.name) for i in value]
        return record
