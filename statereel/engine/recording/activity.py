"""What each task did that its writes do not show: attempts, raw return, changes in place, store."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import partial, wraps
from time import perf_counter
from typing import Any
from uuid import UUID

from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.store.base import GetOp, Op, PutOp, SearchOp
from pydantic import BaseModel

from statereel.adapter.loop import is_node_run, is_within_called_task, namespace_around, task_id_in
from statereel.adapter.watcher import Missed, Watcher
from statereel.codec.encoder import Encoder
from statereel.codec.view import members
from statereel.engine.recording.failures import without_key
from statereel.engine.recording.printing import Transcript
from statereel.engine.recording.readings import Tape
from statereel.model.records import Attempt, StoreAccess, Task
from statereel.model.values import Ref


@dataclass
class OpenTask:
    """A task's record in the making."""

    record: Task
    inputs: dict[str, Ref] | None = None
    returned: Any = None
    unsettled: list[Callable[[], None]] = field(default_factory=list)
    """What completes its record, once its writes are known."""
    tape: Tape | None = None
    running: int = 0
    """How many of its attempts are under way."""
    has_missed: bool = False
    has_handed_off: bool = False
    """LangGraph then runs its routers under the node's own tags, which is no new attempt."""


@dataclass
class _Attempt:
    task: OpenTask
    started: float
    input: Any
    namespace: str
    transcript: Transcript


def plain_branch(branch: tuple[int, ...]) -> list[int]:
    """Less its last zeros: a single item goes through a pool in a sync graph, and through nothing in an async one."""
    kept = list(branch)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def callback(method: Callable[..., None]) -> Callable[..., None]:
    """LangChain would only log what a callback raises, and the run would read as whole."""

    @wraps(method)
    def guarded(self: "Activity", *args: Any, **kwargs: Any) -> None:
        self.guarded(partial(method, self, *args, **kwargs))

    return guarded


class Activity(Watcher):
    def __init__(self, encoder: Encoder, secret: str | None) -> None:
        self.encoder, self.secret = encoder, secret
        self.lock = threading.RLock()  # parallel subgraphs and callbacks arrive on several threads
        self._tasks: dict[str, OpenTask] = {}
        self._attempts: dict[UUID, _Attempt] = {}

    def open_task(self, id: str) -> OpenTask:
        with self.lock:
            if id not in self._tasks:
                self._tasks[id] = OpenTask(Task("", id))
            return self._tasks[id]

    @property
    def is_in_a_node(self) -> bool:
        return bool(self._attempts)

    def is_running(self, task_id: str) -> bool:
        task = self._tasks.get(task_id)
        return task is not None and task.running > 0

    def task_of(self, metadata: Any) -> OpenTask:
        """A call from a bare thread names none, and is given to the node that started last."""
        attempts = list(self._attempts.values())
        return attempts[-1].task if attempts and not task_id_in(metadata) else self.open_task(task_id_in(metadata))

    def forget_task(self, id: str) -> None:
        self._tasks.pop(id, None)

    def missed(self) -> None:
        for attempt in list(self._attempts.values()):
            attempt.task.record.missed_a_graph = True

    # Nodes

    @callback
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        is_node = is_node_run(kwargs.get("tags"), metadata)
        if not is_node and not self._begins_called_task(metadata):
            return
        namespace = namespace_around(metadata)
        with self.lock, self.encoder.moment(same=is_node):
            task = self.open_task(task_id_in(metadata))
            if task.has_handed_off:
                return
            if not task.record.attempts:
                task.inputs = self._fields(inputs, namespace)
                if task.inputs is None:
                    task.record.input = self.encoder.put(inputs, "input", namespace)
            task.record.attempts.append(Attempt())
            task.running += 1
            self._attempts[run_id] = _Attempt(
                task,
                started=perf_counter(),
                input=inputs,
                namespace=namespace,
                transcript=Transcript(self, task_id_in(metadata)),
            )

    def _begins_called_task(self, metadata: dict[str, Any]) -> bool:
        """A @task has no tag of its own: it is the outermost run that bears its id."""
        if not is_within_called_task(metadata):
            return False
        return all(attempt.task.record.id != task_id_in(metadata) for attempt in list(self._attempts.values()))

    @callback
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, outputs, None)

    @callback
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, None, error)

    def _end(self, run_id: UUID, returned: Any, error: BaseException | None) -> None:
        attempt = self._attempts.pop(run_id, None)
        if attempt is None:
            return
        task = attempt.task
        task.running -= 1
        task.record.attempts[-1].ms = round((perf_counter() - attempt.started) * 1000, 1)
        if error is not None and not isinstance(error, GraphBubbleUp | Missed):
            task.record.attempts[-1].error = without_key(f"{type(error).__name__}: {error}", self.secret, error)
        task.has_handed_off = isinstance(error, ParentCommand)
        task.returned = error.args[0] if isinstance(error, ParentCommand) else returned
        with self.lock, self.encoder.moment():
            task.record.printed += attempt.transcript.close(self.encoder, self.secret)
            now = self._fields(attempt.input, attempt.namespace) or {}
        was = task.inputs or {}
        task.record.mutated = {name: now.get(name) for name in {**was, **now} if was.get(name) != now.get(name)}

    def _fields(self, given: Any, namespace: str) -> dict[str, Ref] | None:
        if type(given) is not dict and not isinstance(given, BaseModel) and not is_dataclass(given):
            return None
        parts = members(given)
        return (
            None if parts is None else {name: self.encoder.put(part, name, namespace) for name, part in parts.items()}
        )

    # The store

    def note_store_use(self, task_id: str, op: Op, result: Any, tool: int | None) -> None:
        access, value = _access(op, result)
        access.tool = tool
        with self.lock:
            access.value = None if value is None else self.encoder.put(value, "store")
            self.open_task(task_id).record.store.append(access)


def _access(op: Op, result: Any) -> tuple[StoreAccess, Any]:
    if isinstance(op, PutOp):
        access = StoreAccess(
            op="delete" if op.value is None else "put",
            namespace="/".join(op.namespace),
            key=op.key,
            labels=list(op.namespace),
            index=op.index,
            order=time.time_ns(),
        )
        return access, op.value
    if isinstance(op, GetOp):
        access = StoreAccess("get", "/".join(op.namespace), op.key, labels=list(op.namespace), order=time.time_ns())
        return access, result.value if result else None
    if isinstance(op, SearchOp):
        prefix = op.namespace_prefix
        found = [{"key": item.key, "value": item.value} for item in result]
        for shown, item in zip(found, result, strict=True):
            if tuple(item.namespace) != tuple(prefix):
                shown["namespace"] = list(item.namespace)
        return StoreAccess("search", "/".join(prefix), op.query or "", labels=list(prefix), order=time.time_ns()), found
    return StoreAccess("list", ""), ["/".join(namespace) for namespace in result]
