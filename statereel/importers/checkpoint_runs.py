"""Builds runs from a thread's saved checkpoints.

Forks become branches, and subgraph namespaces become nested snapshots. What the data does not say, such as a field's
reducer, is recorded as "unknown".
"""

import uuid
from collections import defaultdict
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt as LiveInterrupt

from statereel.codec.encoder import Encoder
from statereel.compat.names import ERROR, INTERRUPT, OVERWRITE, SENDS, START, TRIGGER
from statereel.importers.checkpoints import SavedCall, SavedCheckpoint, SavedModelCall, SavedTask, field_name
from statereel.importers.message_formats import read_message, with_messages
from statereel.model.calls import ModelCall, ToolRun
from statereel.model.changes import changes_between
from statereel.model.graph import TargetInfo
from statereel.model.json_text import dumps
from statereel.model.records import (
    Attempt,
    Checkpoint,
    Control,
    EditNote,
    Failure,
    Interrupt,
    Invocation,
    Outcome,
    PendingTasks,
    Route,
    Snapshot,
    SnapshotSource,
    Task,
    UnfinishedStep,
    Write,
    calls_in,
    to_data,
)
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Node, Ref
from statereel.storage.store import branch_of, new_run

UNKNOWN = "unknown"
_ONLY_WRITES = Node("object", dumps({"$type": "DeltaChannel", "repr": "only its writes are stored"}), "DeltaChannel")

CURRENT = "current"
"""The name of the branch of a forked thread that `get_state` would return."""


def opened_run(name: str, thread: str | None) -> Run:
    """Returns an empty run for imported data."""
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
    """Converts an item in any form that `invoke` accepts to messages. Any other item is returned unchanged."""
    given = ["human", item] if isinstance(item, str) else list(item) if isinstance(item, tuple) else item
    return read_message(given) or [item]


def task_record(encoder: Encoder, saved: SavedTask, history: Ref | None) -> Task:
    """Returns a traced task with its calls. `history` stands in for a request that the trace does not hold."""
    task = Task(saved.node or UNKNOWN, send=saved.send, called=saved.called)
    task.attempts = [Attempt(*attempt) for attempt in saved.attempts]

    def put(value: Any, slot: str) -> Ref | None:
        return None if value is None else encoder.put(value, slot)

    for order, call in enumerate(saved.calls):
        timing: dict[str, Any] = {"order": order, "ms": call.ms, "error": call.error}
        if isinstance(call, SavedModelCall):
            messages = put(call.messages, f"sent by {task.node}") or history or EMPTY_LIST
            made = ModelCall(call.model, messages, put(call.tools or None, "tools"), call.usage, **timing)
            made.params, made.reply = put(call.parameters or None, "parameters"), put(call.reply, "reply")
            made.is_inferred = call.messages is None
            task.calls.append(made)
        else:
            args, result = put(call.args, "args"), put(call.result, "result")
            task.tools.append(ToolRun(call.name, args=args, call_id=call.call_id, result=result, **timing))
    return task


class _SnapshotBuilder:
    """Adds a snapshot for each checkpoint to a run or its branches, which share its table."""

    def __init__(self, run: Run) -> None:
        self.encoder = Encoder(run.table)
        self.rebuilt: set[str] = set()
        """Message fields that the data holds only as writes."""
        self._live: dict[str, dict[str, Any]] = {}
        self._sends: dict[str, int | None] = {}
        self._calls: dict[int, SavedCall] = {}
        """The server call behind each invocation, by the invocation's `id()`. Branches share their invocations."""

    def begin_call(self, run: Run, call: SavedCall, tips: list[tuple[Snapshot, SavedCheckpoint]]) -> None:
        """Starts an invocation for `call`, unless the run is already in it.

        `tips` are where the previous call ended.
        """
        if self._calls.get(id(run.invocations[-1])) is call:
            return
        if not run.snapshots:
            run.invocations.clear()
        elif (unfinished := self._unfinished_step(run, tips)) and (unfinished.interrupts or unfinished.error):
            run.unfinished_steps.append(unfinished)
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
        self,
        run: Run,
        saved: SavedCheckpoint,
        parent: SavedCheckpoint | None,
        before: Snapshot | None,
        following: SavedCheckpoint | None,
    ) -> Snapshot:
        """Appends and returns the snapshot for `saved`. `before` is the previous snapshot in the same namespace."""
        tasks = self._tasks(saved, parent)
        self._sends |= {task.id: task.send for task in saved.tasks}
        applies_input = parent is None or (parent.source == "input" and any(task.node == START for task in tasks))
        is_input = applies_input or saved.source == "input"
        source: SnapshotSource = "edit" if saved.source in ("update", "fork") else "input" if is_input else "step"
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
            checkpoint=self._checkpoint(
                saved, state, upcoming, [task.node for task in tasks if task.node and not task.called]
            ),
        )
        history = before.state.get("messages") if before else None
        snapshot.tasks = [task_record(self.encoder, task, history) for task in tasks if task.attempts or task.calls]
        if any(task.calls for task in snapshot.tasks):
            run.invocations[-1].keeps_calls = True
        if source == "edit":
            update = {name: made[-1].value for name, made in writes.items()}
            if saved.source == "fork":
                snapshot.edit = EditNote("fork", "the program forked the thread", update, origin="fork")
            else:
                snapshot.edit = EditNote("update", "the program called update_state", update, origin="command")
        run.snapshots.append(snapshot.bind(run.table))
        return snapshot

    def _put(self, value: Any, slot: str) -> Ref:
        return self.encoder.table.add_leaf(value) if isinstance(value, Node) else self.encoder.put(value, slot)

    def _ran(self, saved: SavedCheckpoint, parent: SavedCheckpoint | None) -> list[str]:
        """Works out which nodes ran: those that saw a new trigger version, and the targets of waiting Sends."""
        pulled = sorted(node for node, versions in saved.seen.items() if parent and parent.seen.get(node) != versions)
        pulled = [node for node in pulled if node != START] or pulled  # one checkpoint may hold a whole turn
        return [*pulled, *(send.node for send in (parent.control.get(SENDS, []) if parent else []))]

    def _tasks(self, saved: SavedCheckpoint, parent: SavedCheckpoint | None) -> list[SavedTask]:
        """Returns the tasks of the step that produced a checkpoint, with their nodes' names where those are known."""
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

    def _values(self, saved: SavedCheckpoint, parent: SavedCheckpoint | None, tasks: list[SavedTask]) -> dict[str, Any]:
        values, earlier = dict(saved.values), self._live.get(parent.id, {}) if parent else {}
        for name in saved.unstored:
            writes = [value for task in tasks for key, value in task.writes if key == name]
            # A value that disappeared without a write was ephemeral, unless it was a DeltaChannel's snapshot.
            if writes or name in self.rebuilt or earlier.get(name) is _ONLY_WRITES:
                values[name] = self._merged(name, earlier.get(name, []), writes)
        self._live[saved.id] = values
        return values

    def _merged(self, name: str, value: Any, writes: list[Any]) -> Any:
        """Rebuilds a field from its writes, as add_messages would. Any other kind of field gets a placeholder."""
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

    def _checkpoint(
        self, saved: SavedCheckpoint, state: dict[str, Ref], upcoming: list[str], ran: list[str]
    ) -> Checkpoint:
        """Builds the control data that a graph needs to continue from here: a trigger for each node that is next."""
        table = self.encoder.table
        triggered = {key.rpartition(":")[2] for key in saved.control} | {
            send.node for send in saved.control.get(SENDS, [])
        }
        if saved.partial:  # a node that a Send starts gets no trigger, even though the Send's argument is unknown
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
        checkpoint.partial, checkpoint.restarts = saved.partial, saved.restarts
        checkpoint.routes = [Route(node, [TRIGGER + node]) for node in dict.fromkeys(ran)]
        return checkpoint

    def finish(self, run: Run, tips: list[tuple[Snapshot, SavedCheckpoint]]) -> None:
        """Sets the run's outcome from the pending writes of `tips`, the newest checkpoint of the graph and each
        subgraph.
        """
        unfinished = self._unfinished_step(run, tips)
        error, waiting = (unfinished.error, unfinished.interrupts) if unfinished else (None, [])
        paused = any(snapshot.next for snapshot, _ in tips if snapshot.task is None)
        run.outcome = Outcome("failed" if error else "paused" if paused else "done", None, error, list(waiting))
        if unfinished:
            run.unfinished_steps.append(unfinished)

    def _unfinished_step(self, run: Run, tips: list[tuple[Snapshot, SavedCheckpoint]]) -> UnfinishedStep | None:
        steps = [self._unfinished(snapshot, saved) for snapshot, saved in tips if snapshot.next]
        tasks = [task for step in steps for task in step.tasks]
        waiting = {item.id: item for task in tasks for item in task.interrupts}
        error = next((task.error for task in reversed(tasks) if task.error), None)
        return UnfinishedStep(len(run.snapshots) - 1, steps, list(waiting.values()), error) if tasks else None

    def _unfinished(self, snapshot: Snapshot, saved: SavedCheckpoint) -> PendingTasks:
        step = PendingTasks(snapshot.index)
        for task in (task for task in saved.tasks if task.id.strip("0-")):
            only = snapshot.next[0] if len(set(snapshot.next)) == 1 else UNKNOWN
            record, special = task_record(self.encoder, task, snapshot.state.get("messages")), dict(task.writes)
            record.node, record.id = task.node or only, task.id
            writes = kept = task.writes
            if saved.partial:
                # The task's writes to control channels are missing. If it counted as done, no node would follow it.
                kept = [(key, value) for key, value in writes if key == INTERRUPT]
                if INTERRUPT in special or ERROR in special:
                    writes = []  # these writes belong to a later call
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


def thread_runs(name: str, thread: str | None, checkpoints: list[SavedCheckpoint], notes: list[str]) -> list[Run]:
    """Returns a thread as a run and its branches.

    `checkpoints` are oldest first, and `notes` gains remarks for the user.
    """
    return _Thread(checkpoints, opened_run(name, thread)).runs(notes)


class _Thread:
    """Walks the tree of a thread's checkpoints, and builds one run for each path through it."""

    def __init__(self, checkpoints: list[SavedCheckpoint], run: Run) -> None:
        self.main, self.builder = run, _SnapshotBuilder(run)
        # Ids are ordered by time, and get_state gives the newest checkpoint, whichever fork it is on.
        self.newest = max((saved.id for saved in checkpoints if not saved.ns), default=None)
        self.current: Run | None = None
        self.age = {saved.id: i for i, saved in enumerate(checkpoints)}
        self.by_id = {saved.id: saved for saved in checkpoints}
        self.children: dict[tuple[str, str | None], list[SavedCheckpoint]] = defaultdict(list)
        self.nested: dict[str, list[SavedCheckpoint]] = defaultdict(list)
        for saved in checkpoints:
            known = saved.parent in self.age and self.age[saved.parent] < self.age[saved.id]
            self.children[saved.ns, saved.parent if known else None].append(saved)
            if saved.ns and saved.parents:
                self.nested[saved.parents[max(saved.parents, key=len)]].append(saved)

    def runs(self, notes: list[str]) -> list[Run]:
        runs: list[Run] = []
        forks: list[tuple[Run | None, int, SavedCheckpoint]] = [(None, -1, saved) for saved in self.children["", None]]
        while forks:
            origin, at, saved = forks.pop(0)
            if origin and at >= 0:
                run = branch_of(origin, at, "forked")
                run.unfinished_steps = [unfinished for unfinished in run.unfinished_steps if unfinished.last < at]
            else:
                run = opened_run(self.main.graph, self.main.thread) if runs else self.main
                run.tree, run.table = self.main.tree, self.main.table
            self._follow(run, saved, forks)
            if run.snapshots:
                runs.append(run)
        if len(runs) > 1 and any(run is self.current for run in runs):
            self._name_branches(runs)
            notes.append(f'A forked thread has several branches. get_state returns the one named "{CURRENT}".')
        notes += [
            f"{name} is stored only as writes; it is shown as add_messages would merge them."
            for name in self.builder.rebuilt
        ]
        return runs

    def _name_branches(self, runs: list[Run]) -> None:
        abandoned = [run for run in runs if run is not self.current]
        for run in runs:
            run.name = CURRENT
        for number, run in enumerate(abandoned, 1):
            run.name = f"abandoned {number}" if len(abandoned) > 1 else "abandoned"

    def _follow(self, run: Run, first: SavedCheckpoint, forks: list[tuple[Run | None, int, SavedCheckpoint]]) -> None:
        """Adds `first` to the run, then its oldest child, and so on. Other children are appended to `forks`."""
        latest = {snapshot.task or "": snapshot for snapshot in run.snapshots}
        tips: list[tuple[Snapshot, SavedCheckpoint]] = []
        parent = self.by_id.get(first.parent or "")
        if parent and first.source == "loop":
            self._add_nested(run, parent, first, latest)
        saved: SavedCheckpoint | None = first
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
        self, run: Run, saved: SavedCheckpoint, following: SavedCheckpoint | None, latest: dict[str, Snapshot]
    ) -> list[tuple[Snapshot, SavedCheckpoint]]:
        if saved.source == "input":
            entrypoints = [task.node for task in saved.tasks if task.node and task.node != START and not task.called]
            if not entrypoints:
                return []  # the state before its input is applied, which the next checkpoint does
            saved.values, saved.next = saved.values | {"input": saved.input}, entrypoints
            saved.keys = saved.keys | {"input": START}
        if saved.call:
            self.builder.begin_call(run, saved.call, self._current_tips(latest))
        latest[saved.ns] = self.builder.add(
            run, saved, self.by_id.get(saved.parent or ""), latest.get(saved.ns), following
        )
        return [(latest[saved.ns], saved)]

    def _current_tips(self, latest: dict[str, Snapshot]) -> list[tuple[Snapshot, SavedCheckpoint]]:
        """Returns the newest checkpoint of the graph, and of each subgraph call that has begun since."""
        outer = latest.get("")
        since = [snapshot for snapshot in latest.values() if outer and snapshot.index >= outer.index]
        return [(snapshot, self.by_id[snapshot.checkpoint.id]) for snapshot in since if snapshot.checkpoint]

    def _add_nested(
        self, run: Run, outer: SavedCheckpoint, until: SavedCheckpoint | None, latest: dict[str, Snapshot]
    ) -> list[tuple[Snapshot, SavedCheckpoint]]:
        """Adds the subgraph checkpoints between `outer` and its child `until`, and returns the newest of each call."""
        siblings = [self.age[saved.id] for saved in self.children[outer.ns, outer.id]]
        end = self.age[until.id] if until else len(self.age)
        start = max([self.age[outer.id], *(age for age in siblings if age < end)])
        tips: dict[str, list[tuple[Snapshot, SavedCheckpoint]]] = {}
        for saved in (
            saved
            for saved in self.nested[outer.id]
            if start < self.age[saved.id] < end and len(saved.ns) > len(outer.ns)
        ):
            following = next((child for child in self.children[saved.ns, saved.id] if self.age[child.id] < end), None)
            tips[saved.ns] = self._add(run, saved, following, latest) + self._add_nested(run, saved, following, latest)
        return [tip for found in tips.values() for tip in found]
