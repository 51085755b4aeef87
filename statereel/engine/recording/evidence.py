"""What each task did that its writes do not show: attempts, raw return, model calls, tools, store."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langgraph.constants import END, START
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command, Send
from pydantic import BaseModel

from statereel.codec.encoder import Encoder
from statereel.codec.view import members
from statereel.engine.recording.failures import without_key
from statereel.model.records import Attempt, ModelCall, StoreAccess, Task, ToolRun
from statereel.model.values import Ref

_USAGE = ("input_tokens", "output_tokens", "total_tokens")


@dataclass
class Witness:
    """A task's record in the making."""

    task: Task
    inputs: dict[str, Ref] | None = None
    returned: Any = None


@dataclass
class _Running:
    witness: Witness
    started: float
    input: Any
    slot: str


def commands_in(returned: Any) -> list[Command]:
    return [
        item for item in (returned if isinstance(returned, list | tuple) else [returned]) if isinstance(item, Command)
    ]


def updates_in(returned: Any) -> dict[str, Any]:
    """The keys that a node or tool returned, whether or not the state has them."""
    items = returned if commands_in(returned) and isinstance(returned, list | tuple) else [returned]
    updates = [item.update if isinstance(item, Command) and not item.graph else item for item in items]
    return {str(key): value for update in updates if isinstance(update, dict) for key, value in update.items()}


def gotos_in(returned: Any) -> list[str]:
    places: list[Any] = [returned] if isinstance(returned, Send) else []
    for command in commands_in(returned):
        places += [command.goto] if isinstance(command.goto, str | Send) else command.goto
    return [place.node if isinstance(place, Send) else str(place) for place in places]


def control_count(gotos: list[str]) -> int:
    return sum(place != END for place in gotos)


def _task_id(metadata: dict[str, Any] | None) -> str:
    return str((metadata or {}).get("langgraph_checkpoint_ns", "")).rpartition(":")[2]


class Evidence(BaseCallbackHandler):
    run_inline = True

    def __init__(self, encoder: Encoder, lock: threading.RLock, secret: str | None) -> None:
        self._encoder, self._lock, self._secret = encoder, lock, secret
        self._witnesses: dict[str, Witness] = {}
        self._running: dict[UUID, _Running] = {}
        self._calls: dict[UUID, ModelCall] = {}
        self._tools: dict[UUID, ToolRun] = {}

    def witness(self, task_id: str) -> Witness:
        with self._lock:
            return self._witnesses.setdefault(task_id, Witness(Task("", task_id)))

    def forget(self, task_id: str) -> None:
        self._witnesses.pop(task_id, None)

    def _fields(self, value: Any, slot: str, put: Callable[[Any, str], Ref]) -> dict[str, Ref] | None:
        parts = (
            members(value)
            if type(value) is dict or isinstance(value, BaseModel) or hasattr(value, "__dataclass_fields__")
            else None
        )
        return None if parts is None else {k: put(v, f"{slot}/{k}") for k, v in parts.items()}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        is_task = any(tag.startswith("graph:step:") for tag in kwargs.get("tags") or ())
        if not is_task and metadata.get("langgraph_path", (None,))[-1] is True:
            # A @task has no such tag: it is the outermost run that bears its id.
            is_task = all(running.witness.task.id != _task_id(metadata) for running in list(self._running.values()))
        if not is_task or metadata.get("langgraph_node") == START:
            return
        # The state's own slots, so that a list which the node merely received is not encoded again.
        slot = metadata.get("langgraph_checkpoint_ns", "").rpartition("|")[0]
        with self._lock:
            witness = self.witness(_task_id(metadata))
            if not witness.task.attempts:
                witness.inputs = self._fields(inputs, slot, self._encoder.put_input)
                if witness.inputs is None:
                    witness.task.input = self._encoder.put(inputs, f"{slot}/input")
            witness.task.attempts.append(Attempt())
            self._running[run_id] = _Running(witness, time.perf_counter(), inputs, slot)

    def _end(self, run_id: UUID, returned: Any, error: BaseException | None) -> None:
        running = self._running.pop(run_id, None)
        if running is None:
            return
        witness = running.witness
        attempt = witness.task.attempts[-1]
        attempt.ms = round((time.perf_counter() - running.started) * 1000, 1)
        if error is not None and not isinstance(error, GraphBubbleUp):
            attempt.error = without_key(f"{type(error).__name__}: {error}", self._secret, error)
        witness.returned = error.args[0] if isinstance(error, ParentCommand) else returned
        with self._lock:
            now, was = self._fields(running.input, running.slot, self._encoder.put) or {}, witness.inputs or {}
        witness.task.mutated = {name: now.get(name) for name in {**was, **now} if was.get(name) != now.get(name)}

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, outputs, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, None, error)

    def on_chat_model_start(self, serialized: Any, messages: list[Any], *, run_id: UUID, **kwargs: Any) -> None:
        metadata, params = kwargs.get("metadata") or {}, kwargs.get("invocation_params") or {}
        name = params.get("model") or params.get("model_name") or metadata.get("ls_model_name") or params.get("_type")
        slot, tools = f"model/{metadata.get('langgraph_node')}", params.get("tools")
        with self._lock:
            sent = self._encoder.put(list(messages[0]), slot)
            call = ModelCall(str(name), sent, self._encoder.put(tools, f"{slot}/tools") if tools else None)
            self.witness(_task_id(metadata)).task.calls.append(call)
            self._calls[run_id] = call

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.pop(run_id, None)
        first = next((item for batch in response.generations for item in batch), None)
        usage = getattr(getattr(first, "message", None), "usage_metadata", None)
        if call and usage:
            call.usage = {key: int(usage[key]) for key in _USAGE if key in usage}

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        self._tools[run_id] = ToolRun(str((serialized or {}).get("name") or kwargs.get("name")))
        self.witness(_task_id(kwargs.get("metadata"))).task.tools.append(self._tools[run_id])

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if tool := self._tools.pop(run_id, None):
            tool.wrote = list(updates_in(commands_in(output)))

    def on_store(self, metadata: dict[str, Any] | None, access: StoreAccess, value: Any) -> None:
        with self._lock:
            access.value = None if value is None else self._encoder.put(value, "store")
            self.witness(_task_id(metadata)).task.store.append(access)


class Tokens(BaseCallbackHandler):
    """Passes on a model's text as it comes. The two `tap_` methods are what makes models stream."""

    run_inline = True

    def __init__(self, sink: Callable[[str], None]) -> None:
        self._sink = sink

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        message = getattr(kwargs.get("chunk"), "message", None)
        if text := str(message.text if message is not None else token):
            self._sink(text)

    def tap_output_iter(self, run_id: UUID, output: Iterator[Any]) -> Iterator[Any]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output
