"""The model and tool calls of each task: what was asked, and what came back."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, message_chunk_to_message
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from pydantic import BaseModel

from statereel.adapter.loop import namespace_around
from statereel.adapter.names import NODE_KEY, Writes
from statereel.adapter.nodes import called_task_number
from statereel.adapter.tool_use import ToolUse, is_runtime
from statereel.adapter.watcher import Given, Missed
from statereel.codec.encoder import Encoder
from statereel.codec.keys import keys_in_text
from statereel.codec.leaves import leaf_of
from statereel.codec.view import members
from statereel.engine.recording.activity import Activity, OpenTask, callback
from statereel.engine.recording.commands import commands_in, updates_in
from statereel.engine.recording.failures import without_key
from statereel.model.calls import Call, ModelCall, Raised, ToolRun, name_of
from statereel.model.values import Node, Ref

_USAGE = ("input_tokens", "output_tokens", "total_tokens")
_NOT_PARAMS = ("_type", "model", "model_name", "tools", "stream", "streaming", "stream_options")
_SET_LATER = ("id", "name")


@dataclass(eq=False)
class OpenCall:
    call: Call
    task: OpenTask
    metadata: dict[str, Any]
    use: ToolUse | None = None
    outer: "OpenCall | None" = None
    """The tool call that it is made within."""
    started: float = field(default_factory=time.perf_counter)
    is_answered: bool = False
    """Whether it has been decided who answers it."""


@dataclass
class _Tool:
    answer: Given | None = None
    gave: Callable[[Any], Any] = lambda result: result


_tool: ContextVar[OpenCall | None] = ContextVar("statereel_tool", default=None)


class Calls(Activity):
    def __init__(self, encoder: Encoder, secret: str | None) -> None:
        super().__init__(encoder, secret)
        self.under_way: set[OpenCall] = set()
        self._models: dict[UUID, OpenCall] = {}

    def answer(self, opened: OpenCall | None) -> Given | None:
        """What to give in place of making the call. It is None if the call could not be recorded."""
        return None

    def _open(self, call: Call, metadata: dict[str, Any], use: ToolUse | None = None) -> OpenCall:
        opened = OpenCall(call, self.task_of(metadata), metadata, use, outer=_tool.get())
        record = opened.task.record
        call.order = len(record.calls) + len(record.tools)
        call.task_number = called_task_number(metadata)
        call.within = name_of(opened.outer.call) if opened.outer else None
        if isinstance(call, ModelCall):
            record.calls.append(call)
        else:
            record.tools.append(call)
        self.under_way.add(opened)
        return opened

    def _close(self, opened: OpenCall, error: BaseException | None = None) -> None:
        opened.call.ms = round((time.perf_counter() - opened.started) * 1000, 1)
        if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            text = without_key(str(error), self.secret, error)
            opened.call.error = Raised(
                type(error).__name__, text, module=type(error).__module__, numbers=_numbers(error)
            )
        elif isinstance(error, Missed):
            opened.task.has_missed = True
        self.under_way.discard(opened)

    def _keep_response(self, opened: OpenCall, value: Any, name: str) -> None:
        """A message is about to get an id and to join the state. Kept only then, it is stored once."""
        as_given = leaf_of(value).node if isinstance(value, BaseMessage) else None
        later = {key: getattr(value, key) for key in _SET_LATER} if as_given else {}
        if as_given or commands_in(value):
            opened.task.unsettled.append(lambda: setattr(opened.call, name, self._settled(value, as_given, later)))
        else:
            setattr(opened.call, name, self.encoder.put(value, name))

    def _settled(self, value: Any, as_given: Node | None, later: dict[str, Any]) -> Ref:
        if as_given is None:
            return self.encoder.put(value, "command")
        is_named_since = any(getattr(value, key) != part for key, part in later.items())
        if is_named_since and leaf_of(value.model_copy(update=later)).node == as_given:
            return self.encoder.put(value, "response")
        return self.encoder.table.add_leaf(as_given)

    # Models

    @callback
    def on_chat_model_start(self, serialized: Any, messages: list[Any], *, run_id: UUID, **kwargs: Any) -> None:
        metadata, params = kwargs.get("metadata") or {}, kwargs.get("invocation_params") or {}
        name = params.get("model") or params.get("model_name") or metadata.get("ls_model_name") or params.get("_type")
        role, tools, rest = f"sent by {metadata.get(NODE_KEY)}", params.get("tools"), _params(params)
        with self.lock:
            call = ModelCall(
                model=str(name or (serialized or {}).get("name")),
                messages=self.encoder.put(list(messages[0]), "messages", namespace_around(metadata), role),
                tools=self.encoder.put(tools, "tools", role=role) if tools else None,
                params=self.encoder.put(rest, "params", role=role) if rest else None,
            )
            self._models[run_id] = self._open(call, metadata)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **kwargs)

    def model_answer(self, run_id: UUID) -> AIMessage | None:
        opened = self._models.get(run_id)
        if not self.replays_models or (opened and opened.is_answered):
            return None
        given = self.answer(opened)
        return given.value if given else None

    @callback
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        opened = self._models.pop(run_id, None)
        first = next((item for batch in response.generations for item in batch), None)
        if opened is None or first is None or not isinstance(opened.call, ModelCall):
            return
        reply = message_chunk_to_message(getattr(first, "message", None) or AIMessage(first.text))
        if usage := getattr(reply, "usage_metadata", None):
            opened.call.usage = {key: int(usage[key]) for key in _USAGE if usage.get(key) is not None}
        with self.lock:
            self._keep_response(opened, reply, "reply")
        self._close(opened)

    @callback
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if opened := self._models.pop(run_id, None):
            self._close(opened, error)

    # Tools

    def tool_within(self, task_id: str) -> ToolRun | None:
        """The tool that this code runs in, if it is that task's."""
        opened = _tool.get()
        if (
            opened in self.under_way
            and opened
            and opened.task.record.id == task_id
            and isinstance(opened.call, ToolRun)
        ):
            return opened.call
        return None

    @contextmanager
    def tool_call(self, use: Callable[[], ToolUse]) -> Iterator[_Tool]:
        opened: OpenCall | None = self.guarded(lambda: self._tool_began(use()))
        if opened is None:
            yield _Tool(self.answer(None))
            return
        token = _tool.set(opened)
        try:
            yield _Tool(self.answer(opened), gave=partial(self._tool_gave, opened))
        except BaseException as error:
            self.guarded(self._tool_ended, opened, error)
            raise
        finally:
            _tool.reset(token)

    def _tool_began(self, use: ToolUse) -> OpenCall:
        namespace = namespace_around(use.metadata)
        with self.lock, self.encoder.moment():
            run = ToolRun(use.tool.name, args=self.encoder.put(use.arguments, "arguments"), call_id=use.call_id)
            for parameter, value in use.injected().items():
                run.offered[parameter] = self._offered(value.state if is_runtime(value) else value, namespace)
            use.watch(partial(self.guarded, self._read, run, namespace), partial(self.guarded, self._sent, run))
            return self._open(run, use.metadata, use)

    def _offered(self, value: Any, namespace: str) -> Ref:
        fields = members(value) if type(value) is dict or isinstance(value, BaseModel) or is_dataclass(value) else None
        if fields is None:
            return self.encoder.put(value, "injected", namespace)
        return self.encoder.put_fields({name: self.encoder.put(part, name, namespace) for name, part in fields.items()})

    def _read(self, run: ToolRun, namespace: str, channel: str, value: Any) -> None:
        if channel not in run.read and all(channel != key for key, _ in run.sent):
            with self.lock:
                run.read[channel] = None if value is None else self.encoder.put(value, channel, namespace, role="read")

    def _sent(self, run: ToolRun, writes: Writes) -> None:
        with self.lock:
            run.sent += [(channel, self.encoder.put(value, channel, role="write")) for channel, value in writes]

    def _tool_gave(self, opened: OpenCall, result: Any) -> Any:
        self.guarded(self._tool_ended, opened, None, result)
        return result

    def _tool_ended(self, opened: OpenCall, error: BaseException | None, result: Any = None) -> None:
        run, use = opened.call, opened.use
        assert isinstance(run, ToolRun) and use is not None
        with self.lock:
            run.answers = [self.encoder.put(answer, "answer") for answer in use.answers()]
            if error is None:
                run.wrote = list(updates_in(commands_in(result)))
                self._keep_response(opened, result, "result")
            elif isinstance(error, GraphInterrupt) and use.has_asked and error.args[0]:
                run.question = self.encoder.put(error.args[0][0].value, "interrupt")
        self._close(opened, error)


def _numbers(error: Exception) -> dict[str, int]:
    response = vars(error).get("response")
    attributes = {"status_code": getattr(response, "status_code", None), **vars(error)}
    if isinstance(error, OSError):
        attributes["errno"] = error.errno
    return {name: value for name, value in attributes.items() if type(value) is int and value.bit_length() < 32}


def _params(params: dict[str, Any]) -> dict[str, Any]:
    """Less what is recorded elsewhere, and what may hold a key."""
    kept = {}
    for name, value in params.items():
        is_secret = "header" in name or (isinstance(value, str) and keys_in_text(name, value))
        if name not in _NOT_PARAMS and value is not None and not is_secret:
            kept[name] = value.__name__ if isinstance(value, type) else value
    return kept
