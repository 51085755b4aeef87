"""Builds variants of a recorded model request, and sends them apart from the graph. No tool runs."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.messages import AIMessage, BaseMessage

from statereel.codec.encoder import Encoder, leaf_of
from statereel.codec.serialization import NotRestorable, deserialize
from statereel.codec.typed_values import to_message
from statereel.compat.interceptor import ModelRequest
from statereel.compat.patches.model_requests import as_input, with_whole_history
from statereel.errors import Refused
from statereel.execution.call_settings import named_model
from statereel.execution.changed_requests import changed
from statereel.execution.own_model import check_has_its_key, own_model
from statereel.execution.runner import TokenHandler
from statereel.execution.session import Session
from statereel.loading.endpoint_model import NamedModel
from statereel.loading.event_loop import EventLoop, current_loop
from statereel.model.calls import ModelCall
from statereel.model.continuation import holds_foreign_data
from statereel.model.experiment_plans import Source
from statereel.model.model_calls import FoundCall
from statereel.model.records import Target
from statereel.model.request_changes import RequestChange
from statereel.model.request_parts import RequestData, message_names
from statereel.model.requests import Cursor, Options
from statereel.model.run import Run
from statereel.model.values import Ref, Values
from statereel.recording.model_parameters import model_name, parameters_of
from statereel.replay.outside_steps import despite_missing_keys

# Building the request


class Sender:
    """Builds variants of one recorded request for their models, and records them and their answers."""

    def __init__(self, run: Run, found: FoundCall, own: ModelRequest | None, loop: EventLoop) -> None:
        """`own` is what the graph's code was about to send. It is None if the graph was not reached."""
        self.loop, self._table, self._call = loop, run.table, found.call
        self.named: dict[str, NamedModel] = {}
        """The models that the variants name, by the text of their Endpoint."""
        self._refs = run.table.items(found.call.messages)
        self._recorded = RequestData.of(run.table, found.call)
        messages = [_restored_message(run.table, ref) for ref in self._refs]
        # What is on screen is what is sent, even if today's code would build other messages or tools.
        tools = {"tools": self._recorded.tools} if self._recorded.tools else {}
        self._for_others = ModelRequest(own and own.model, messages, tools, is_async=False)
        self._for_own = own and replace(own, messages=messages, options=self._with_recorded_tools(own.options))

    def _with_recorded_tools(self, options: dict[str, Any]) -> dict[str, Any]:
        call, tools = self._call, self._recorded.tools
        is_in_another_form = call.original is not None and call.original.model != call.model
        if is_in_another_form or not all(isinstance(tool, dict) for tool in options.get("tools") or ()):
            return options
        return options | {"tools": tools} if tools else {key: part for key, part in options.items() if key != "tools"}

    def request_with(self, change: RequestChange) -> ModelRequest:
        """Returns the recorded request with a change made, for the model that the change names."""
        if change.endpoint:
            named = self.named[repr(change.endpoint)]
            return uncached(changed(self._for_others, [change], named, parameters=self._recorded.parameters))
        assert self._for_own is not None
        request = changed(self._for_own, [change])
        return uncached(replace(request, model=with_whole_history(request.model)))

    def record_of(self, request: ModelRequest) -> ModelCall:
        """Records a request as its differences from the recorded one."""
        table, recorded = self._table, self._call
        unchanged = {id(message): ref for message, ref in zip(self._for_others.messages, self._refs, strict=True)}
        earlier = dict(zip(message_names(self._recorded.messages), self._refs, strict=True))
        names = message_names([vars(message) for message in request.messages])
        refs = [
            unchanged.get(id(message)) or table.add_leaf(leaf_of(message).node, like=earlier.get(name))
            for name, message in zip(names, request.messages, strict=True)
        ]
        parameters, tools = parameters_of(request.model, request.options), request.options.get("tools")
        return ModelCall(
            model_name(request.model, request.options),
            table.add_list(refs, base=recorded.messages, type="messages"),
            tools=recorded.tools if tools == self._recorded.tools else Encoder(table).put(tools) if tools else None,
            params=table.add_json(parameters) if parameters else None,
        )

    @property
    def keys(self) -> list[str | None]:
        """The API keys that an error must not quote."""
        return [named.api_key for named in self.named.values()]


def uncached(request: ModelRequest) -> ModelRequest:
    """Returns the request with LangChain's cache turned off, since a cached reply says nothing about the model."""
    cache = getattr(request.model, "cache", False)
    if cache is False or (cache is None and get_llm_cache() is None):
        return request
    return replace(request, model=request.model.model_copy(update={"cache": False}))


def _restored_message(table: Values, ref: Ref) -> BaseMessage:
    try:
        message: BaseMessage = deserialize(table, ref)
    except NotRestorable:  # it held an object that could not be saved, such as an artifact. Models are not sent those
        message = to_message(table.view(ref))
    return message


@contextmanager
def sender_for(session: Session, source: Source, target: Target | None, models: list[Options]) -> Iterator[Sender]:
    """Gets ready to send a recorded request to the model of each of these options."""
    run, found, endpoints = source.run, source.found, [options.endpoint for options in models]
    assert found is not None
    if run.view_only:
        raise Refused(f"Run {run.id} is view-only. {run.view_only}")
    if holds_foreign_data(run):
        run.table.classes = set()
    target = target or found.invocation(run).target or run.invocations[-1].target
    has_graph = found.task is not None and (target is not None or session.graph is not None)
    if None in endpoints and not has_graph:
        lacks = "this run has no graph" if found.task else "saved data does not say which model call it was"
        raise Refused(
            f"The graph's own model cannot be used, because {lacks}. "
            "Name a model: --model, with --base-url for an OpenAI-compatible endpoint, or Model in the app's sidebar."
        )
    with ExitStack() as stack:
        own, loop = None, current_loop()
        # The graph is entered for a named model too, in order to know which key is the graph's own.
        how = next((options for options in models if options.endpoint is None), models[0])
        entering = partial(own_model, session, Cursor(run.id, found.at, target), found, how)
        try:
            if has_graph and None in endpoints:
                reached = stack.enter_context(entering())
                check_has_its_key(reached.request.model)
                own, loop = reached.request, reached.loop
            elif has_graph:
                own = despite_missing_keys(lambda: stack.enter_context(entering())).request
        except Refused:
            if None in endpoints:
                raise
        sender = Sender(run, found, own, loop)
        for endpoint, options in ((options.endpoint, options) for options in models if options.endpoint):
            sender.named[repr(endpoint)] = named = named_model(endpoint, options, target)
            if has_graph and own is None and named.is_key_shared:  # it may be the graph's key for another server
                named.api_key = None
            named.check()
        yield sender


# Sending it


@dataclass
class Answer:
    """What came of sending a request: a reply, or an error."""

    reply: BaseMessage | None
    error: Exception | None
    ms: float


async def ask(request: ModelRequest, timeout: float, on_text: Callable[[str], None] | None = None) -> Answer:
    """Sends a request in the way that the graph's code does, sync or async. `on_text` gets the reply as it arrives."""
    is_wanted, started = True, time.perf_counter()

    def pass_on(text: str) -> None:
        if not is_wanted:
            raise InterruptedError  # which ends the stream of a sync model, whose thread cannot be cancelled
        assert on_text is not None
        on_text(text)

    handler = TokenHandler(pass_on)
    handler.raise_error = True
    call = request.model.ainvoke if request.is_async else partial(in_own_thread, request.model.invoke)
    reply, error = None, None
    try:
        async with asyncio.timeout(timeout) as limit:
            reply = await call(as_input(request), {"callbacks": [handler] if on_text else []}, **request.options)
    except Exception as raised:
        error = TimeoutError(f"The model did not answer within {timeout:g} seconds.") if limit.expired() else raised
    finally:
        is_wanted = False
    reply = AIMessage(reply, id=None) if isinstance(reply, str) else reply
    return Answer(reply, error, round((time.perf_counter() - started) * 1000, 1))


def in_own_thread(function: Callable[..., Any], *args: Any, **options: Any) -> "asyncio.Future[Any]":
    """Like `asyncio.to_thread`, but a call that hangs does not keep the process from ending."""
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function(*args, **options))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="statereel-model", daemon=True).start()
    return asyncio.wrap_future(result)
