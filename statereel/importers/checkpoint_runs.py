"""Builds snapshots from saved checkpoints, saying "unknown" for what the data does not hold."""

import uuid
from collections import defaultdict
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt as LiveInterrupt

from statereel.codec.encoder import Encoder
from statereel.compat.names import ERROR, INTERRUPT, OVERWRITE, SENDS, START, TRIGGER
from statereel.importers.checkpoints import Saved, SavedCall, SavedTask, field_name
from statereel.importers.message_formats import lowered, read_message, with_messages
from statereel.model.changes import changes_between
from statereel.model.graph import TargetInfo
from statereel.model.json_text import dumps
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
from statereel.storage.store import branch_of, new_run

# Builds snapshots from saved checkpoints, saying "unknown" for what the data does not hold.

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


# One thread's checkpoints as a run: forks become branches, and subgraph namespaces nested snapshots.

CURRENT = "current"


def thread_runs(name: str, thread: str | None, checkpoints: list[Saved], notes: list[str]) -> list[Run]:
    """`checkpoints` are oldest first."""
    return _Thread(checkpoints, opened_run(name, thread)).runs(notes)


class _Thread:
    def __init__(self, checkpoints: list[Saved], run: Run) -> None:
        self.main, self.builder = run, Builder(run)
        # Ids are ordered by time, and get_state gives the newest checkpoint, whichever fork it is on.
        self.newest = max((saved.id for saved in checkpoints if not saved.ns), default=None)
        self.current: Run | None = None
        self.age = {saved.id: i for i, saved in enumerate(checkpoints)}
        self.by_id = {saved.id: saved for saved in checkpoints}
        self.children: dict[tuple[str, str | None], list[Saved]] = defaultdict(list)
        self.nested: dict[str, list[Saved]] = defaultdict(list)
        for saved in checkpoints:
            known = saved.parent in self.age and self.age[saved.parent] < self.age[saved.id]
            self.children[saved.ns, saved.parent if known else None].append(saved)
            if saved.ns and saved.parents:
                self.nested[saved.parents[max(saved.parents, key=len)]].append(saved)

    def runs(self, notes: list[str]) -> list[Run]:
        runs: list[Run] = []
        forks: list[tuple[Run | None, int, Saved]] = [(None, -1, saved) for saved in self.children["", None]]
        while forks:
            origin, at, saved = forks.pop(0)
            if origin and at >= 0:
                run = branch_of(origin, at, "forked")
                run.halts = [halt for halt in run.halts if halt.last < at]
            else:
                run = opened_run(self.main.graph, self.main.thread) if runs else self.main
                run.tree, run.table = self.main.tree, self.main.table
            self._follow(run, saved, forks)
            if run.snapshots:
                runs.append(run)
        if len(runs) > 1 and any(run is self.current for run in runs):
            self._name_lines(runs)
            notes.append(f'A forked thread has several lines. The one named "{CURRENT}" is what get_state gives.')
        notes += [
            f"{name} is stored only as writes; it is shown as add_messages would merge them."
            for name in self.builder.rebuilt
        ]
        return runs

    def _name_lines(self, runs: list[Run]) -> None:
        abandoned = [run for run in runs if run is not self.current]
        for run in runs:
            run.name = CURRENT
        for number, run in enumerate(abandoned, 1):
            run.name = f"abandoned {number}" if len(abandoned) > 1 else "abandoned"

    def _follow(self, run: Run, first: Saved, forks: list[tuple[Run | None, int, Saved]]) -> None:
        """The oldest line from `first` on; each other child waits its turn as a fork."""
        latest = {snapshot.task or "": snapshot for snapshot in run.snapshots}
        tips: list[tuple[Snapshot, Saved]] = []
        parent = self.by_id.get(first.parent or "")
        if parent and first.source == "loop":
            self._add_nested(run, parent, first, latest)
        saved: Saved | None = first
        while saved:
            if saved.id == self.newest:
                self.current = run
            children = self.children["", saved.id]
            following, others = next(iter(children), None), children[1:]
            tips = self._add(run, saved, following, latest) or tips
            forks += [(run, latest[""].index if "" in latest else -1, other) for other in others]
            tips += self._add_nested(run, saved, following, latest)
            saved = following
        self.builder.finish(run, tips)

    def _add(
        self, run: Run, saved: Saved, following: Saved | None, latest: dict[str, Snapshot]
    ) -> list[tuple[Snapshot, Saved]]:
        if saved.source == "input":
            entrypoints = [task.node for task in saved.tasks if task.node and task.node != START and not task.called]
            if not entrypoints:
                return []  # the state before its input is applied, which the next checkpoint does
            saved.values, saved.next = saved.values | {"input": saved.input}, entrypoints
            saved.keys = saved.keys | {"input": START}
        if saved.call:
            self.builder.begin_call(run, saved.call, self._standing(latest))
        latest[saved.ns] = self.builder.add(
            run, saved, self.by_id.get(saved.parent or ""), latest.get(saved.ns), following
        )
        return [(latest[saved.ns], saved)]

    def _standing(self, latest: dict[str, Snapshot]) -> list[tuple[Snapshot, Saved]]:
        """The newest checkpoint of the graph, and of each subgraph call that has begun since."""
        outer = latest.get("")
        since = [snapshot for snapshot in latest.values() if outer and snapshot.index >= outer.index]
        return [(snapshot, self.by_id[snapshot.checkpoint.id]) for snapshot in since if snapshot.checkpoint]

    def _add_nested(
        self, run: Run, outer: Saved, until: Saved | None, latest: dict[str, Snapshot]
    ) -> list[tuple[Snapshot, Saved]]:
        """The subgraph checkpoints between `outer` and its child `until`; returns the newest of each call."""
        siblings = [self.age[saved.id] for saved in self.children[outer.ns, outer.id]]
        end = self.age[until.id] if until else len(self.age)
        start = max([self.age[outer.id], *(age for age in siblings if age < end)])
        tips: dict[str, list[tuple[Snapshot, Saved]]] = {}
        for saved in (
            saved
            for saved in self.nested[outer.id]
            if start < self.age[saved.id] < end and len(saved.ns) > len(outer.ns)
        ):
            following = next((child for child in self.children[saved.ns, saved.id] if self.age[child.id] < end), None)
            tips[saved.ns] = self._add(run, saved, following, latest) + self._add_nested(run, saved, following, latest)
        return [tip for found in tips.values() for tip in found]


# A thread's history, as Agent Server or `get_state_history` lists it.


def is_state(item: Any) -> bool:
    data = lowered(item)
    return isinstance(data.get("values"), dict) and bool(
        data.keys() & {"checkpoint", "checkpoint_id", "config", "next"}
    )


def _place(state: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Where a state says it is: the server's `checkpoint`, or the library's `config`."""
    found = next((lowered(state[key]) for key in keys if state.get(key)), {})
    return lowered(found.get("configurable")) or found


def read_history(states: list[dict[str, Any]], name: str, notes: list[str]) -> list[Run]:
    threads: dict[str | None, list[Saved]] = {}
    for i, state in enumerate(states):
        place, metadata = _place(state, "checkpoint", "config"), lowered(state.get("metadata"))
        id = place.get("checkpoint_id") or state.get("checkpoint_id")
        parent = _place(state, "parent_checkpoint", "parent_config").get("checkpoint_id") or state.get(
            "parent_checkpoint_id"
        )
        step = metadata.get("step")
        saved = Saved(
            str(id or f"{len(states) - i:09d}"), str(parent) if parent else None if id else f"{len(states) - i - 1:09d}"
        )
        saved.step, saved.source = (
            step if isinstance(step, int) else len(states) - i,
            str(metadata.get("source", "loop")).lower(),
        )
        saved.values = {
            "messages" if key.lower() == "messages" else key: with_messages(value)
            for key, value in state["values"].items()
        }
        saved.next = [str(node) for node in _list(state.get("next"))]
        saved.tasks = [_task(lowered(task), i) for i, task in enumerate(_list(state.get("tasks")))]
        thread = place.get("thread_id")
        threads.setdefault(str(thread) if thread else None, []).append(saved)
    ordered = {thread: sorted(found, key=lambda saved: (saved.step, saved.id)) for thread, found in threads.items()}
    return [run for thread, found in ordered.items() for run in thread_runs(name, thread, found, notes)]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _task(task: dict[str, Any], position: int) -> SavedTask:
    result = task.get("result")
    writes = (
        [("messages" if key.lower() == "messages" else key, with_messages(value)) for key, value in result.items()]
        if isinstance(result, dict)
        else []
    )
    return SavedTask(
        str(task.get("id") or position + 1),
        str(task["name"]) if task.get("name") else None,
        writes=writes + halting_writes(task),
    )


def halting_writes(task: dict[str, Any]) -> list[tuple[str, Any]]:
    """A task's interrupts and its error, as a checkpointer holds them."""
    writes: list[tuple[str, Any]] = []
    if asked := [lowered(item) for item in _list(task.get("interrupts"))]:
        writes.append((INTERRUPT, [LiveInterrupt(item.get("value"), id=str(item.get("id", ""))) for item in asked]))
    if task.get("error"):
        writes.append((ERROR, task["error"]))
    return writes
