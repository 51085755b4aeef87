"""The records of one step's tasks, and of what they wrote."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage
from langgraph.constants import START
from langgraph.types import Command, PregelExecutableTask, Send

from statereel.adapter.loop import Loop, update_pairs
from statereel.adapter.names import ERROR, INTERRUPT, RETURN, ROOT, SENDS, TRIGGER
from statereel.adapter.nodes import edge_count, is_called, routers_of, send_index
from statereel.engine.recording.commands import control_count, gotos_in, places_in, updates_in
from statereel.engine.recording.failures import failure_of
from statereel.engine.recording.state import as_saved
from statereel.model.records import CacheEntry, Handoff, Interrupt, Route, Task, Write
from statereel.model.values import Ref

if TYPE_CHECKING:
    from statereel.engine.recording.recorder import Recorder


@dataclass
class LiveWrite:
    value: Any
    record: Write


class TaskReader:
    def __init__(self, recorder: "Recorder", loop: Loop, ns: str) -> None:
        self._recorder, self._encoder, self._loop, self._ns = recorder, recorder.encoder, loop, ns
        self._converted: dict[int, tuple[Any, Any]] = {}

    def note_conversion(self, returned: Any, written: Any) -> None:
        items = returned if isinstance(returned, list) else [returned]
        if not all(isinstance(item, BaseMessage) for item in items):
            self._converted[id(written)] = (returned, written)

    def forget(self, tasks: list[PregelExecutableTask]) -> None:
        self._converted.clear()
        for task in tasks:
            self._recorder.forget_task(task.id)

    def record(self, task: PregelExecutableTask, state: dict[str, Ref]) -> Task:
        """`state` is what the step began with."""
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
        places = [key.removeprefix(TRIGGER) for key, _ in task.writes if key.startswith(TRIGGER)]
        places += [value.node for key, value in task.writes if key == SENDS and isinstance(value, Send)]
        return [place for place in dict.fromkeys(places) if place not in self._loop.state.nodes]

    def writes(self, tasks: list[PregelExecutableTask]) -> dict[str, list[LiveWrite]]:
        """By field, in the order that they are applied."""
        found: dict[str, list[LiveWrite]] = defaultdict(list)
        fields = self._loop.state.fields
        for task in tasks:
            for key, value in task.writes:
                if name := fields.get(key):
                    write = Write(None if task.name == START else task.name, self.put(name, value), send_index(task))
                    if id(value) in self._converted:
                        write.raw = self._encoder.put(self._converted[id(value)][0], name, self._ns, role="raw")
                    found[name].append(LiveWrite(value, write))
        return found

    def put(self, name: str, written: Any) -> Ref:
        return self._encoder.put(written, name, self._ns, role="write")

    def route(self, task: PregelExecutableTask, record: Task) -> Route:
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
        """A task of a step whose writes LangGraph did not apply."""
        record, fields = self.record(task, state), self._loop.state.fields
        record.id = task.id
        record.has_missed = self._recorder.open_task(task.id).has_missed
        if record.has_missed:
            return record  # whatever it made of that is not what the graph would do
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
        """The tasks of a step that a command for the parent ended. Of several such commands, only one is raised."""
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
