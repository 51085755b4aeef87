"""Builds snapshots from saved checkpoints, saying "unknown" for what the data does not hold."""

import uuid
from collections import defaultdict
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt as LiveInterrupt

from statereel.adapter.names import ERROR, INTERRUPT, OVERWRITE, SENDS, START, TRIGGER
from statereel.codec.encoder import Encoder
from statereel.model.diff import changes_between
from statereel.model.graph import TargetInfo
from statereel.model.jsontext import dumps
from statereel.model.records import (
    Checkpoint,
    Control,
    EditNote,
    Failure,
    Halt,
    Interrupt,
    Invocation,
    Outcome,
    Route,
    Snapshot,
    Source,
    Task,
    Unfinished,
    Write,
    calls_in,
    to_data,
)
from statereel.model.run import Run
from statereel.model.values import Node, Ref
from statereel.readers.checkpoints import field_name
from statereel.readers.messages import read_message, with_messages
from statereel.readers.saved import Saved, SavedCall, SavedTask
from statereel.store.runs import new_run

UNKNOWN = "unknown"
_ONLY_WRITES = Node("object", dumps({"$type": "DeltaChannel", "repr": "only its writes are stored"}), "DeltaChannel")


def opened_run(name: str, thread: str | None) -> Run:
    run = new_run(name)
    run.thread = thread
    run.invocations.append(Invocation("open", 0, run.table.add_json(to_data(TargetInfo())), foreign=True))
    return run


def is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False


def _as_messages(item: Any) -> list[Any]:
    """An item in any form that `invoke` takes; what is no message stays as it is."""
    given = ["human", item] if isinstance(item, str) else list(item) if isinstance(item, tuple) else item
    return read_message(given) or [item]


class Builder:
    """Adds to a run, and to its branches, which share its table."""

    def __init__(self, run: Run) -> None:
        self.encoder = Encoder(run.table)
        self.rebuilt: set[str] = set()
        """Message fields that the data holds only as writes."""
        self._live: dict[str, dict[str, Any]] = {}
        self._sends: dict[str, int | None] = {}
        self._calls: dict[int, SavedCall] = {}
        """By the identity of the invocation that was made from each, which branches share."""

    def begin_call(self, run: Run, call: SavedCall, tips: list[tuple[Snapshot, Saved]]) -> None:
        """Unless the run is in that call already. `tips` are where the call before it ended."""
        if self._calls.get(id(run.invocations[-1])) is call:
            return
        if not run.snapshots:
            run.invocations.clear()
        elif (halt := self._halt(run, tips)) and (halt.interrupts or halt.error):
            run.halts.append(halt)
        invocation = Invocation(
            kind="open",
            first=len(run.snapshots),
            info=run.table.add_json(to_data(TargetInfo(call.graph))),
            input=None if call.input is None else self.encoder.put(call.input, "input"),
            context=self.encoder.put(call.context, "context") if call.context else None,
            config=self.encoder.put(call.config, "config") if call.config else None,
            call_config=self.encoder.put(call.call_config, "call config") if call.call_config else None,
            versions=call.versions,
            foreign=True,
        )
        run.invocations.append(invocation)
        self._calls[id(invocation)] = call

    def add(
        self, run: Run, saved: Saved, parent: Saved | None, before: Snapshot | None, following: Saved | None
    ) -> Snapshot:
        tasks = self._tasks(saved, parent)
        self._sends |= {task.id: task.send for task in saved.tasks}
        applies_input = parent is None or (parent.source == "input" and any(task.node == START for task in tasks))
        is_input = applies_input or saved.source == "input"
        source: Source = "edit" if saved.source in ("update", "fork") else "input" if is_input else "step"
        values = self._values(saved, parent, tasks)
        state = {name: self._put(value, f"{saved.ns}/{name}") for name, value in values.items()}
        writes: dict[str, list[Write]] = defaultdict(list)
        for task in tasks:
            for name, value in self._field_writes(task, values):
                node = (task.node or UNKNOWN) if source == "step" else None
                writes[name].append(Write(node, self._put(value, f"{saved.ns}/{name}/write"), task.send))
        ran = [task for task in tasks if not task.called] if source == "step" else []
        upcoming = saved.next
        if (
            following
            and following.source == "loop"
            and (known := [task.node for task in self._tasks(following, saved) if not task.called])
        ):
            upcoming = [node for node in known if node] if all(known) else upcoming or self._ran(following, saved)
        calls = calls_in(saved.ns)
        snapshot = Snapshot(
            len(run.snapshots),
            source,
            state,
            saved.step,
            invocation=len(run.invocations) - 1,
            path=[name for name, _ in calls],
            task=saved.ns or None,
            sends=[self._sends.get(id) for _, id in calls],
            nodes=[task.node for task in ran if task.node]
            if all(task.node for task in ran)
            else self._ran(saved, parent),
            next=upcoming,
            changes=changes_between(run.table, before.state if before else {}, state, writes, lambda name: UNKNOWN),
            checkpoint=self._checkpoint(saved, state, upcoming, [task.node for task in tasks if task.node]),
        )
        if source == "edit":
            update = {name: made[-1].value for name, made in writes.items()}
            if saved.source == "fork":
                snapshot.edit = EditNote("fork", "the program forked the thread", update, origin="fork")
            else:
                snapshot.edit = EditNote("update", "the program called update_state", update, origin="command")
        run.snapshots.append(snapshot.bind(run.table))
        return snapshot

    def _put(self, value: Any, slot: str) -> Ref:
        return self.encoder.table.add_leaf(value) if value is _ONLY_WRITES else self.encoder.put(value, slot)

    def _ran(self, saved: Saved, parent: Saved | None) -> list[str]:
        """The nodes whose triggers have moved on, and the Sends that were waiting."""
        pulled = sorted(node for node, versions in saved.seen.items() if parent and parent.seen.get(node) != versions)
        pulled = [node for node in pulled if node != START] or pulled  # one checkpoint may hold a whole turn
        return [*pulled, *(send.node for send in (parent.control.get(SENDS, []) if parent else []))]

    def _tasks(self, saved: Saved, parent: Saved | None) -> list[SavedTask]:
        """The tasks of the step that made a checkpoint, named as far as the data allows."""
        if saved.made_by or parent is None or saved.source != "loop":
            return saved.made_by
        tasks = [task for task in parent.tasks if task.id.strip("0-")]
        ran = self._ran(saved, parent)
        if len(set(ran)) == 1:
            return [SavedTask(t.id, t.node or ran[0], t.send, t.called, t.writes) for t in tasks] or [
                SavedTask(node=node) for node in ran
            ]
        return tasks or [SavedTask(node=node) for node in ran]

    def _field_writes(self, task: SavedTask, fields: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(name, value) for key, value in task.writes if (name := field_name(key)) and name in fields]

    def _values(self, saved: Saved, parent: Saved | None, tasks: list[SavedTask]) -> dict[str, Any]:
        values, earlier = dict(saved.values), self._live.get(parent.id, {}) if parent else {}
        for name in saved.unstored:
            writes = [value for task in tasks for key, value in task.writes if key == name]
            # A value that was there and went with no write was ephemeral, unless it was a DeltaChannel's snapshot.
            if writes or name in self.rebuilt or earlier.get(name) is _ONLY_WRITES:
                values[name] = self._merged(name, earlier.get(name, []), writes)
        self._live[saved.id] = values
        return values

    def _merged(self, name: str, value: Any, writes: list[Any]) -> Any:
        from langgraph.graph import add_messages  # slow to import, and few threads need it

        for write in writes:
            if isinstance(write, dict) and OVERWRITE in write:
                value, write = [], write[OVERWRITE]
            items = write if isinstance(write, list) else [write]
            items = with_messages(items) if name != "messages" else [m for item in items for m in _as_messages(item)]
            if not isinstance(value, list) or not all(isinstance(item, BaseMessage) for item in items):
                return _ONLY_WRITES
            try:
                value = add_messages(value, deepcopy(items))
            except ValueError:
                return _ONLY_WRITES
            self.rebuilt |= {name} if items else set()
        return value

    def _checkpoint(self, saved: Saved, state: dict[str, Ref], upcoming: list[str], ran: list[str]) -> Checkpoint:
        """Enough bookkeeping for an attached graph to go on: a trigger for each node that is next."""
        table = self.encoder.table
        triggered = {key.rpartition(":")[2] for key in saved.control} | {
            send.node for send in saved.control.get(SENDS, [])
        }
        if saved.partial:  # a Send is no trigger, though what it carried is not known
            triggered = {task.node or UNKNOWN for task in saved.tasks if task.send is not None}
            triggered -= {task.node for task in saved.tasks if task.send is None}
        channels = {TRIGGER + node: None for node in upcoming if node not in triggered} | saved.control
        keys = saved.keys
        versions = dict.fromkeys([START, *channels, *(keys.get(name, name) for name in state)], 1)
        control = Control(
            {key: self.encoder.put(value) for key, value in channels.items()}, table.add_json(versions), "={}"
        )
        id = saved.id if is_uuid(saved.id) else str(uuid.uuid4())
        checkpoint = Checkpoint(id, control, saved.parents, finished=not upcoming, keys=keys, foreign=True)
        checkpoint.partial = saved.partial
        checkpoint.routes = [Route(node, [TRIGGER + node]) for node in dict.fromkeys(ran)]
        return checkpoint

    def finish(self, run: Run, tips: list[tuple[Snapshot, Saved]]) -> None:
        """Says how the thread stands, from the writes that are pending on the newest checkpoint of each graph."""
        halt = self._halt(run, tips)
        error, waiting = (halt.error, halt.interrupts) if halt else (None, [])
        paused = any(snapshot.next for snapshot, _ in tips if snapshot.task is None)
        run.outcome = Outcome("failed" if error else "paused" if paused else "done", None, error, list(waiting))
        if halt:
            run.halts.append(halt)

    def _halt(self, run: Run, tips: list[tuple[Snapshot, Saved]]) -> Halt | None:
        steps = [self._unfinished(snapshot, saved) for snapshot, saved in tips if snapshot.next]
        tasks = [task for step in steps for task in step.tasks]
        waiting = {item.id: item for task in tasks for item in task.interrupts}
        error = next((task.error for task in reversed(tasks) if task.error), None)
        return Halt(len(run.snapshots) - 1, steps, list(waiting.values()), error) if tasks else None

    def _unfinished(self, snapshot: Snapshot, saved: Saved) -> Unfinished:
        step = Unfinished(snapshot.index)
        for task in (task for task in saved.tasks if task.id.strip("0-")):
            only = snapshot.next[0] if len(set(snapshot.next)) == 1 else UNKNOWN
            record, special = Task(task.node or only, task.id, task.send, task.called), dict(task.writes)
            writes = kept = task.writes
            if saved.partial:
                # Without its writes to control channels, a task that counted as done would lead nowhere.
                kept = [(key, value) for key, value in writes if key == INTERRUPT]
                if INTERRUPT in special or ERROR in special:
                    writes = []  # they are those of a later call
            record.writes = [(name, self.encoder.put(value)) for key, value in writes if (name := field_name(key))]
            if ERROR in special:
                text = str(special[ERROR])
                record.error = Failure(
                    text.partition("(")[0][:60] or "Error", text, record.node, "The data holds no traceback."
                )
            else:
                step.saved += [(task.id, key, self.encoder.put(value)) for key, value in kept]
            asked = special.get(INTERRUPT, [])
            for item in asked if isinstance(asked, list | tuple) else [asked]:
                if isinstance(item, LiveInterrupt):
                    record.interrupts.append(Interrupt(item.id, self.encoder.put(item.value), record.node))
            step.tasks.append(record)
        return step
