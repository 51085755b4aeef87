"""Records each task's model calls and tool calls: what was asked, and what came back."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from time import perf_counter
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, message_chunk_to_message
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from pydantic import BaseModel

from statereel.codec.encoder import Encoder, leaf_of
from statereel.codec.exceptions import exception_data
from statereel.codec.http_messages import without_credentials
from statereel.codec.json_view import members
from statereel.compat.interceptor import CallAnswer, Missed, ModelRequest, Reply, Stalled
from statereel.compat.loop import namespace_around, task_id_in
from statereel.compat.middleware import current_overrides, patch_overrides
from statereel.compat.names import NODE_KEY, Writes
from statereel.compat.nodes import called_task_number, commands_in, updates_in
from statereel.compat.task_context import changed_context, current_context
from statereel.compat.tool_use import ToolUse, is_runtime
from statereel.loading.describe import line_at
from statereel.model.calls import Call, Effect, HttpCall, Middleware, ModelCall, Raised, ToolRun, name_of
from statereel.model.values import Node, Ref
from statereel.recording.failures import key_remover
from statereel.recording.model_parameters import (
    model_name,
    parameters_of,
    recorded_parameters,
    reported_name,
    settings_of,
)
from statereel.recording.node_activity import NodeRecorder, OpenTask, callback, plain_branch

_USAGE = ("input_tokens", "output_tokens", "total_tokens")
_SET_LATER = ("id", "name")
_DEEPEST_TUPLE = 5
_ADDED_TEXT = 300
_REQUEST_PARTS = {
    "messages": ("messages",),
    "system": ("system_prompt",),
    "tools": ("tools",),
    "parameters": ("model_settings", "tool_choice"),
}


@dataclass(eq=False)
class OpenCall:
    """A model call, tool call, request or other effect that is still being recorded."""

    call: Call
    task: OpenTask
    metadata: dict[str, Any]
    use: ToolUse | None = None
    outer: "OpenCall | None" = None
    """The tool call that it is made within."""
    started: float = field(default_factory=perf_counter)
    is_answered: bool = False
    """Whether the replay has already decided between a recorded answer and a real call."""
    state: dict[str, Any] = field(default_factory=dict)
    """For a tool, the fields of the state that was injected, as they were when it started."""
    was_given: bool = False
    """Whether it gets a recorded answer instead of being made."""


@dataclass
class _OpenModel:
    opened: OpenCall
    call: ModelCall
    reported: dict[str, Any]
    model: Any = None
    """The model object. Callbacks do not get it, so it is set just after the call has started."""
    settings: dict[str, Any] = field(default_factory=dict)
    chunks: list[dict[str, Any]] | None = None


@dataclass
class _Tool:
    answer: CallAnswer | None = None
    gave: Callable[[Any], Any] = lambda result: result


class CallRecorder(NodeRecorder):
    """The second layer of `Recorder`: it records model calls and tool calls."""

    def __init__(self, encoder: Encoder, secret: str | None) -> None:
        super().__init__(encoder, secret)
        self.under_way: set[OpenCall] = set()
        self._models: dict[UUID, _OpenModel] = {}
        self._originals: dict[UUID, ModelCall] = {}
        patch_overrides()

    def answer(self, opened: OpenCall | None, sent: Any = None) -> CallAnswer | None:
        """Returns the answer to use instead of making the call, or None to make it. A subclass that replays overrides
        it.

        `opened` is None if the call could not be recorded. `sent` is an HTTP request as it would be sent, with its
        credentials.
        """
        return None

    def note_real_reply(self, reply: BaseMessage) -> None:
        """Called with each reply that came from a real model."""

    def metadata_of_task(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """Returns the metadata of the task that is making a call. The call's own may not name a running task."""
        context = current_context()
        is_elsewhere = not self.is_running(task_id_in(metadata)) and context.interceptor is self
        return context.metadata or metadata if is_elsewhere else metadata

    def open_call(self, call: Call, metadata: dict[str, Any], use: ToolUse | None = None) -> OpenCall:
        """Adds a call that is starting to the record of its task."""
        context, metadata = current_context(), self.metadata_of_task(metadata)
        opened = OpenCall(call, self.task_of(metadata), metadata, use, outer=context.tool)
        record = opened.task.record
        call.order = len(record.calls) + len(record.tools) + len(record.requests)
        call.task_number, call.branch = called_task_number(metadata), plain_branch(context.branch)
        call.within = name_of(opened.outer.call) if opened.outer else None
        if isinstance(call, ModelCall):
            record.calls.append(call)
        elif isinstance(call, HttpCall):
            record.requests.append(call)
        elif isinstance(call, ToolRun):
            record.tools.append(call)
        if not isinstance(call, Effect):
            self.under_way.add(opened)
        return opened

    def close_call(self, opened: OpenCall, error: BaseException | None = None) -> None:
        """Records how long the call took, and the error that ended it, if any."""
        opened.call.ms = round((perf_counter() - opened.started) * 1000, 1)
        self.under_way.discard(opened)
        if isinstance(error, asyncio.CancelledError | Stalled):
            opened.call.was_cancelled = True
        elif isinstance(error, Missed):
            opened.task.has_missed = True
        elif isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            opened.call.error = self.raised(error, opened.call)

    def raised(self, error: Exception, call: Call) -> Raised:
        """Returns the record of an error that a call raised, with credentials removed."""
        remove_keys = key_remover(self.secret, error)
        # The error of a request quotes its URL.
        clean = (lambda text: without_credentials(remove_keys(text))) if isinstance(call, HttpCall) else remove_keys
        details = exception_data(error, clean)
        with self.lock:
            ref = self.encoder.table.add_json(details)
        return Raised(type(error).__name__, details["str"], module=type(error).__module__, details=ref)

    def _keep_response(self, opened: OpenCall, value: Any, name: str) -> None:
        """Records a response.

        A message is encoded later, once it has its id and is in the state, so it is stored once.
        """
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
        name = reported_name(params, metadata) or (serialized or {}).get("name")
        with self.lock:
            call = self._model_call(str(name), messages[0], params.get("tools"), metadata, "sent")
            call.original = self._originals.pop(run_id, None)
            call.provider, call.middleware = str(metadata.get("ls_provider") or ""), self._middleware(metadata)
            started = self._models[run_id] = _OpenModel(self.open_call(call, metadata), call, params)
        if (stream := current_context().stream) and not stream.has_started:
            stream.has_started = True
            self._note_parameters(started, stream.model)
            stream.saw = self._chunk_keeper(started)

    def _model_call(self, name: str, messages: list[Any], tools: Any, metadata: Any, how: str) -> ModelCall:
        role = f"{how} by {metadata.get(NODE_KEY)}"
        return ModelCall(
            model=name,
            messages=self.encoder.put(list(messages), "messages", namespace_around(metadata), role),
            tools=self.encoder.put(tools, "tools", role=role) if tools else None,
        )

    def _middleware(self, metadata: Any) -> list[Middleware]:
        """Returns the middleware that changed the request of the model call that is starting."""
        found: list[Middleware] = []
        for name, place, given, passed in reversed(current_overrides.get()):
            changed = [part for part, keys in _REQUEST_PARTS.items() if _differ(given, passed, keys)]
            middleware = Middleware(name, line_at(*place), changed)
            if "messages" in changed and any("messages" in later.changed for later in found):
                role = f"passed by {name}"
                middleware.messages = self.encoder.put(
                    list(passed.messages), "messages", namespace_around(metadata), role
                )
            old, new = given.system_prompt or "", passed.system_prompt or ""
            if "system" in changed and old in new:
                middleware.added = self.encoder.table.add_json(new.replace(old, "", 1).strip()[:_ADDED_TEXT])
            found += [middleware] if changed else []
        return found[::-1]

    def note_original(self, request: ModelRequest, run_id: UUID, metadata: Any) -> None:
        """Records the request that the code built, for a call that is about to start with a changed one."""
        name, parameters = model_name(request.model, request.options), parameters_of(request.model, request.options)
        with self.lock:
            call = self._model_call(name, request.messages, request.options.get("tools"), metadata, "built")
            call.params = self.encoder.table.add_json(parameters) if parameters else None
            self._originals[run_id] = call

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0], id=None)]], **kwargs)

    def _note_parameters(self, started: _OpenModel, model: Any) -> None:
        if started.model is None:
            started.model, started.settings = model, settings_of(model)
            parameters = recorded_parameters(started.reported, started.settings)
            with self.lock:
                started.call.params = self.encoder.table.add_json(parameters) if parameters else None

    def _chunk_keeper(self, started: _OpenModel) -> Callable[[Any], None]:
        chunks, before = list[dict[str, Any]](), dict[str, Any]()
        started.chunks = chunks

        def keep(chunk: Any) -> None:
            parts = {"text": chunk} if isinstance(chunk, str) else vars(chunk)
            changed = {name: part for name, part in parts.items() if name not in before or before[name] != part}
            chunks.append(deepcopy(changed))  # the node may change what it is given
            before.update(chunks[-1])

        def settle() -> None:
            started.call.chunks = self.encoder.put(chunks, "chunks") if chunks else None
            # The node may still hold the stream, and then no callback has reported its end.
            started.call.was_left = started.call.was_left or started.opened in self.under_way
            self.under_way.discard(started.opened)

        started.opened.task.unsettled.append(settle)
        return partial(self.guarded, keep)

    def model_answer(self, run_id: UUID, model: Any) -> Reply | None:
        started = self._models.get(run_id)
        if started:
            self.guarded(self._note_parameters, started, model)
        if not self.answers_models or (started and started.opened.is_answered):
            return None
        given = self.answer(started.opened if started else None)
        return given.value if given else None

    @callback
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if (started := self._models.pop(run_id, None)) is None:
            return
        generations = [item for batch in response.generations for item in batch]
        replies = [
            message_chunk_to_message(getattr(item, "message", None) or AIMessage(item.text, id=None))
            for item in generations
        ]
        call = started.call
        if replies:
            call.usage = usage_of(replies[0])
            with self.lock:
                self._keep_response(started.opened, replies[0], "reply")
                call.alternatives = self.encoder.put(replies[1:], "alternatives") if replies[1:] else None
            if call.answered == "live":
                self.note_real_reply(replies[0])
        self._model_ended(started, None)

    @callback
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if started := self._models.pop(run_id, None):
            started.call.was_left = bool(started.chunks) and not isinstance(error, Exception)
            self._model_ended(started, error)

    def _model_ended(self, started: _OpenModel, error: BaseException | None) -> None:
        if started.model is None:
            self._note_parameters(started, object)
        elif started.call.answered == "live" and (now := settings_of(started.model)) != started.settings:
            then = started.settings
            started.call.own_state = sorted(name for name in {*then, *now} if then.get(name) != now.get(name))
        self.close_call(started.opened, error)

    # Tools

    def tool_within(self, task_id: str) -> ToolRun | None:
        """Returns the tool call that the current code runs in, if that call belongs to this task."""
        opened = current_context().tool
        return opened.call if opened in self.under_way and opened.task.record.id == task_id else None

    @contextmanager
    def tool_call(self, use: Callable[[], ToolUse]) -> Iterator[_Tool]:
        opened: OpenCall | None = self.guarded(lambda: self._tool_began(use()))
        if opened is None:
            yield _Tool(self.answer(None))
            return
        try:
            with changed_context(interceptor=self, tool=opened, is_in_a_call=True, is_in_a_model=False, stream=None):
                yield _Tool(self.answer(opened), gave=partial(self._tool_gave, opened))
        except BaseException as error:
            self.guarded(self._tool_ended, opened, error)
            raise

    def _tool_began(self, use: ToolUse) -> OpenCall:
        namespace = namespace_around(use.metadata)
        with self.lock, self.encoder.moment():
            run = ToolRun(use.tool.name, args=self.encoder.put(use.arguments, "arguments"), call_id=use.call_id)
            for parameter, value in use.injected().items():
                run.offered[parameter] = self._offered(value.state if is_runtime(value) else value, namespace)
            use.watch(partial(self.guarded, self._read, run, namespace), partial(self.guarded, self._sent, run))
            use.watch_runtime()
            opened = self.open_call(run, use.metadata, use)
            opened.state = dict(use.state())
            return opened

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

    def _note_changes(self, opened: OpenCall, run: ToolRun, state: dict[str, Any]) -> None:
        """Records the fields of the injected state that the tool changed in place or assigned."""
        table, namespace = self.encoder.table, namespace_around(opened.metadata)
        offered = {
            name: ref
            for part in run.offered.values()
            if table.kind(part) == "dict"
            for name, ref in table.entries(part).items()
        }
        with self.encoder.moment():
            for name, value in list(state.items()):
                is_the_same_object = name in opened.state and opened.state[name] is value
                if (ref := self.encoder.put(value, name, namespace)) != offered.get(name):
                    (run.mutated if is_the_same_object else run.assigned)[name] = ref

    def _tool_ended(self, opened: OpenCall, error: BaseException | None, result: Any = None) -> None:
        run, use = opened.call, opened.use
        assert isinstance(run, ToolRun) and use is not None
        untouched = use.untouched()
        if not opened.was_given:  # otherwise the tool did not run, and the recorded call says what it reads
            run.untouched = untouched
        with self.lock:
            if opened.state and ("state" not in untouched or opened.was_given):
                self._note_changes(opened, run, use.state())
            run.answers = [self.encoder.put(answer, "answer") for answer in use.answers()]
            if error is None:
                run.wrote = list(updates_in(commands_in(result)))
                run.tuples = list(_tuples_in(result, []))
                self._keep_response(opened, result, "result")
            elif isinstance(error, GraphInterrupt) and use.has_asked and error.args[0]:
                run.question = self.encoder.put(error.args[0][0].value, "interrupt")
        self.close_call(opened, error)


def _differ(one: Any, other: Any, names: tuple[str, ...]) -> bool:
    pairs = ((getattr(one, name, None), getattr(other, name, None)) for name in names)
    return any(old is not new and old != new for old, new in pairs)


def usage_of(reply: BaseMessage) -> dict[str, int] | None:
    """Returns a reply's token counts, if its provider gave any."""
    usage = getattr(reply, "usage_metadata", None)
    return {key: int(usage[key]) for key in _USAGE if usage.get(key) is not None} if usage else None


def _tuples_in(value: Any, path: list[int | str]) -> Iterator[list[int | str]]:
    """Yields the path of each tuple in a result, so that a replay can return a tuple where JSON has a list."""
    kind = type(value)
    if kind is tuple:
        yield path
    if kind in (list, tuple, dict) and len(path) < _DEEPEST_TUPLE:
        for key, part in value.items() if kind is dict else enumerate(value):
            if type(part) in (list, tuple, dict) and type(key) in (int, str):
                yield from _tuples_in(part, [*path, key])
