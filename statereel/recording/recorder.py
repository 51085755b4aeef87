"""Records one call of a graph: the snapshots of the graph and its subgraphs as they come, then how it ended."""

from typing import Any

from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, Op

from statereel.codec.encoder import Encoder
from statereel.compat.loop import Loop, task_id_in
from statereel.compat.names import INTERRUPT, NODE_KEY, START
from statereel.compat.nodes import called_task_number, send_index
from statereel.compat.patches.compiled_graphs import graph_of, identity_of
from statereel.compat.patches.persistence import patch_store_class
from statereel.compat.subgraphs import check_depth
from statereel.compat.task_context import current_context
from statereel.loading.describe import cached_description
from statereel.model.records import Failure, Interrupt, Outcome, Snapshot, UnfinishedStep, calls_in
from statereel.model.run import Position, TaskPlace
from statereel.model.values import Ref, Values
from statereel.recording.clock_readings import ReadingLog, ReadingSource
from statereel.recording.node_activity import OpenTask, plain_branch
from statereel.recording.outside_calls import OutsideCallRecorder
from statereel.recording.steps import Address, NamespaceRecorder


def _is_declared(graph: Pregel, around: Loop, node: str) -> bool:
    """Returns whether this graph is the subgraph that the enclosing graph's description lists for the node."""
    declared = around.nodes[node].subgraphs[:1] if node in around.nodes else []
    return any(isinstance(item, Pregel) and identity_of(item) is identity_of(graph) for item in declared)


def _description_of(loop: Loop, around: Loop, node: str, is_around_declared: bool, table: Values) -> Ref | None:
    """Describes a subgraph that a node chose while it ran, such as a tool's subagent.

    Returns None if the outermost graph's description already has it, or if it cannot be described.
    """
    graph = graph_of(loop)
    if graph is None or (is_around_declared and _is_declared(graph, around, node)):
        return None
    try:
        ref, nodes = cached_description(graph, is_async=False, has_store=False)
    except Exception:  # its type hints may not evaluate. Its steps are recorded all the same
        return None
    table.take(Values(nodes), [ref])
    return ref


class Recorder(OutsideCallRecorder):
    """Records the graph call that has it among its callbacks, and changes nothing about that call.

    A subclass says in `keep` where the snapshots go. After an error of its own, a recorder stops recording.
    """

    def __init__(self, table: Values, position: Position, count: int, secret: str | None = None) -> None:
        """`count` is how many snapshots come before this call's."""
        super().__init__(Encoder(table), secret)
        self.position, self.count = position, count
        self.namespaces: dict[str, NamespaceRecorder] = {}
        """The recorder of each graph or subgraph call that has not finished, by namespace."""
        self.fault: Exception | None = None

    def keep(self, snapshot: Snapshot) -> None:
        """Stores or sends a new snapshot."""
        raise NotImplementedError

    def failed(self, error: Exception) -> None:
        self.fault = self.fault or error

    @property
    def has_failed(self) -> bool:
        return self.fault is not None

    def observe(self, loop: Loop) -> NamespaceRecorder | None:
        if loop.store is not None:
            patch_store_class(type(loop.store))
        with self.lock:
            address = self._address(loop)
            check_depth(graph_of(loop), len(address.parents))
            namespace = NamespaceRecorder(self, loop, address)
            self.namespaces[namespace.address.ns] = namespace
            if tool := self.tool_within(loop.caller):
                tool.entered.append(namespace.address.ns)
            return namespace

    def _address(self, loop: Loop) -> Address:
        if not self.namespaces:
            return Address(ns="")
        parent = next(
            (namespace for namespace in self.namespaces.values() if namespace.loop.find_task(loop.caller)),
            self.namespaces[""],
        )
        around, caller = parent.address, parent.loop.find_task(loop.caller)
        if loop.is_subgraph:
            ns, root = _joined(around.root, loop.ns), around.root
        else:
            # LangGraph gives it no namespace. It numbers a node's further calls from 1, so a leading 0 is free.
            parent.own_threads += 1
            ns = root = _joined(around.ns, f"{caller.name if caller else 'graph'}:{loop.caller}|0{parent.own_threads}")
        node = caller.name if caller else ""
        known = dict(zip(calls_in(around.ns), around.sends, strict=True))
        return Address(
            ns=ns,
            path=[node for node, _ in calls_in(ns)],
            sends=[known[call] if call in known else self._send_index(call[1]) for call in calls_in(ns)],
            branch=[*around.branch, *plain_branch(current_context().branch)],
            parents=around.parents | {around.ns: parent.checkpoint_id},
            root=root,
            is_restored=around.is_restored
            and loop.is_subgraph
            and loop.has_checkpointer == parent.loop.has_checkpointer,
            graph=_description_of(loop, parent.loop, node, around.graph is None, self.encoder.table),
        )

    def _send_index(self, task_id: str) -> int | None:
        found = (namespace.loop.find_task(task_id) for namespace in self.namespaces.values())
        return next((send_index(task) for task in found if task), None)

    def place_of(self, task_id: str, metadata: dict[str, Any]) -> TaskPlace:
        """Returns the position in the run of the task with this id."""
        for namespace in list(self.namespaces.values()):
            if task := namespace.loop.find_task(task_id):
                return namespace.place(task.name, send_index(task))
        return TaskPlace(path=(), sends=(), node=str(metadata.get(NODE_KEY, "")), send=None)

    def source_of_readings(self, place: TaskPlace, task_number: int | None) -> ReadingSource:
        """Returns the recorded clock readings that a task should get. There are none, unless a subclass replays."""
        return ReadingSource()

    def reading_log_for(self, metadata: dict[str, Any], branch: tuple[int, ...]) -> ReadingLog | None:
        id = task_id_in(metadata)
        if self.is_running(id):
            task = self.open_task(id)
            task.record.number = called_task_number(metadata)
            return self.reading_log_of(task).for_branch(plain_branch(branch))
        if metadata.get(NODE_KEY) == START:  # its routers belong to the input's snapshot
            return next(
                (
                    namespace.reading_log(id)
                    for namespace in list(self.namespaces.values())
                    if namespace.loop.find_task(id)
                ),
                None,
            )
        return None

    def reading_log_of(self, task: OpenTask) -> ReadingLog:
        record = task.record
        with self.lock:
            task.reading_log = task.reading_log or ReadingLog(
                record.readings, lambda: self.source_of_readings(self.place_of(record.id, {}), record.number)
            )
        return task.reading_log

    def store_used(self, store: BaseStore, task_id: str, ops: list[Op], results: list[Any]) -> None:
        root = self.namespaces.get("")
        if root and root.loop.store is store:
            tool = self.tool_within(task_id)
            for op, result in zip(ops, results, strict=True):
                self.note_store_use(task_id, op, result, tool.order if tool else None)

    def add(self, snapshot: Snapshot) -> None:
        """Numbers a new snapshot and keeps it."""
        snapshot.index = self.count
        self.keep(snapshot)
        self.count += 1
        self.position.latest[snapshot.task or ""] = snapshot

    def returned(self, output: Any) -> Outcome:
        """Returns the outcome of a call that returned this output."""
        if isinstance(output, dict):
            output = {key: value for key, value in output.items() if key != INTERRUPT}
        with self.lock:
            return Outcome("paused" if self.position.latest[""].next else "done", self.encoder.put(output, "output"))

    def unfinished_step(self, error: Failure | None, failed: bool) -> UnfinishedStep:
        """Returns the record of a call that ended early: its unfinished steps, its interrupts and its error."""
        with self.lock:
            steps = [
                namespace.unfinished(failed) for namespace in self.namespaces.values() if namespace.is_at_its_snapshot()
            ]
        waiting: dict[str, Interrupt] = {}
        for task in (task for step in steps for task in step.tasks):
            for item in task.interrupts:
                # Each enclosing node reports a subgraph's interrupts too, in any order; the innermost comes last.
                waiting.pop(item.id, None)
                waiting[item.id] = item
        return UnfinishedStep(self.count - 1, steps, list(waiting.values()), error)


def _joined(outer: str, inner: str) -> str:
    return f"{outer}|{inner}" if outer else inner
