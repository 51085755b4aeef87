"""What each task did that its writes do not show: attempts, raw return, model calls, tools, store."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Any
from uuid import UUID

from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.store.base import GetOp, Op, PutOp, SearchOp
from pydantic import BaseModel

from statereel.adapter.hooks import Watcher
from statereel.adapter.loop import is_node_run, is_within_called_task, namespace_around, task_id_in
from statereel.adapter.names import NODE_KEY
from statereel.codec.encoder import Encoder
from statereel.codec.view import members
from statereel.engine.recording.commands import commands_in, updates_in
from statereel.engine.recording.failures import without_key
from statereel.model.calls import ModelCall, ToolRun
from statereel.model.records import Attempt, StoreAccess, Task
from statereel.model.values import Ref

_USAGE = ("input_tokens", "output_tokens", "total_tokens")


@dataclass
class OpenTask:
    """A task's record in the making."""

    record: Task
    inputs: dict[str, Ref] | None = None
    returned: Any = None


@dataclass
class _Attempt:
    task: OpenTask
    started: float
    input: Any
    namespace: str


def _callback(method: Callable[..., None]) -> Callable[..., None]:
    """LangChain would only log what a callback raises, and the run would read as whole."""

    @wraps(method)
    def guarded(self: "Activity", *args: Any, **kwargs: Any) -> None:
        self.guarded(lambda: method(self, *args, **kwargs))

    return guarded


class Activity(Watcher):
    def __init__(self, encoder: Encoder, secret: str | None) -> None:
        self.encoder, self.secret = encoder, secret
        self.lock = threading.RLock()  # parallel subgraphs and callbacks arrive on several threads
        self._tasks: dict[str, OpenTask] = {}
        self._attempts: dict[UUID, _Attempt] = {}
        self._calls: dict[UUID, ModelCall] = {}
        self._tools: dict[UUID, ToolRun] = {}

    def open_task(self, id: str) -> OpenTask:
        with self.lock:
            if id not in self._tasks:
                self._tasks[id] = OpenTask(Task("", id))
            return self._tasks[id]

    def forget_task(self, id: str) -> None:
        self._tasks.pop(id, None)

    def missed(self) -> None:
        for attempt in list(self._attempts.values()):
            attempt.task.record.missed_a_graph = True

    # Nodes

    @_callback
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        is_node = is_node_run(kwargs.get("tags"), metadata)
        if not is_node and not self._begins_called_task(metadata):
            return
        namespace = namespace_around(metadata)
        with self.lock, self.encoder.moment(same=is_node):
            task = self.open_task(task_id_in(metadata))
            if not task.record.attempts:
                task.inputs = self._fields(inputs, namespace)
                if task.inputs is None:
                    task.record.input = self.encoder.put(inputs, "input", namespace)
            task.record.attempts.append(Attempt())
            self._attempts[run_id] = _Attempt(task, started=time.perf_counter(), input=inputs, namespace=namespace)

    def _begins_called_task(self, metadata: dict[str, Any]) -> bool:
        """A @task has no tag of its own: it is the outermost run that bears its id."""
        if not is_within_called_task(metadata):
            return False
        return all(attempt.task.record.id != task_id_in(metadata) for attempt in list(self._attempts.values()))

    @_callback
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, outputs, None)

    @_callback
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, None, error)

    def _end(self, run_id: UUID, returned: Any, error: BaseException | None) -> None:
        attempt = self._attempts.pop(run_id, None)
        if attempt is None:
            return
        task = attempt.task
        task.record.attempts[-1].ms = round((time.perf_counter() - attempt.started) * 1000, 1)
        if error is not None and not isinstance(error, GraphBubbleUp):
            task.record.attempts[-1].error = without_key(f"{type(error).__name__}: {error}", self.secret, error)
        task.returned = error.args[0] if isinstance(error, ParentCommand) else returned
        with self.lock, self.encoder.moment():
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

    # Models

    @_callback
    def on_chat_model_start(self, serialized: Any, messages: list[Any], *, run_id: UUID, **kwargs: Any) -> None:
        metadata, params = kwargs.get("metadata") or {}, kwargs.get("invocation_params") or {}
        name = params.get("model") or params.get("model_name") or metadata.get("ls_model_name") or params.get("_type")
        name = name or (serialized or {}).get("name")
        namespace, role, tools = namespace_around(metadata), f"sent by {metadata.get(NODE_KEY)}", params.get("tools")
        with self.lock:
            sent = self.encoder.put(list(messages[0]), "messages", namespace, role)
            call = ModelCall(str(name), sent, tools=self.encoder.put(tools, "tools", role=role) if tools else None)
            self.open_task(task_id_in(metadata)).record.calls.append(call)
            self._calls[run_id] = call

    @_callback
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.pop(run_id, None)
        first = next((item for batch in response.generations for item in batch), None)
        usage = getattr(getattr(first, "message", None), "usage_metadata", None)
        if call and usage:
            call.usage = {key: int(usage[key]) for key in _USAGE if usage.get(key) is not None}

    # Tools and the store

    @_callback
    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        self._tools[run_id] = ToolRun(str((serialized or {}).get("name") or kwargs.get("name")))
        self.open_task(task_id_in(kwargs.get("metadata"))).record.tools.append(self._tools[run_id])

    @_callback
    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if tool := self._tools.pop(run_id, None):
            tool.wrote = list(updates_in(commands_in(output)))

    def note_store_use(self, task_id: str, op: Op, result: Any) -> None:
        access, value = _access(op, result)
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
