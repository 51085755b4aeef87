"""Sends a recorded model request again, apart from its graph. No tool runs, and the state stays as it is."""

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
from statereel.execution.request_scope import change_for_call
from statereel.execution.runner import TokenHandler
from statereel.execution.session import Session
from statereel.loading.endpoint_model import NamedModel
from statereel.loading.event_loop import EventLoop, current_loop
from statereel.model.calls import ModelCall
from statereel.model.continuation import holds_foreign_data
from statereel.model.experiments import Experiment, Sample, Variant
from statereel.model.model_calls import FoundCall, find_call
from statereel.model.records import Failure
from statereel.model.request_changes import Endpoint, RequestChange
from statereel.model.request_parts import RequestData, message_names
from statereel.model.requests import Cursor, Options, Resend
from statereel.model.run import Run
from statereel.model.values import Ref, Values
from statereel.recording.call_recorder import usage_of
from statereel.recording.failures import model_failure
from statereel.recording.model_parameters import model_name, parameters_of
from statereel.replay.outside_steps import despite_missing_keys

_POLL_SECONDS = 0.02


def resend(session: Session, request: Resend) -> str:
    """Sends one request once, stores the try with the run, and returns the try's id."""
    store, run = session.store, session.store.load(request.cursor.run)
    found = find_call(run, request.cursor.at, request.call)
    change = change_for_call(run, found, request.change, scope=None)
    change.endpoint = endpoint_for(run, found, request.options)
    variant = Variant("changed" if change else "original", change)
    experiment = Experiment(request.id, "try", found.at, found.number, [variant], time.time())
    with sender_for(session, request.cursor, run, found, request.options, [change.endpoint]) as sender:
        sent = sender.request_with(change)
        variant.sent = sender.record_of(sent)
        store.save_experiment(run, experiment)
        with ended_on_error(session, run, experiment):
            session.progress.experiment(experiment)
            answer = sender.loop.run(until_stopped(session, ask(sent, request.timeout, session.progress.token)))
            store.add_sample(run, experiment, sample := sender.sample_of(answer))
            experiment.status, experiment.error = "failed" if sample.error else "done", sample.error
    return experiment.id


def endpoint_for(run: Run, found: FoundCall, options: Options) -> Endpoint | None:
    """Returns the model to send to, which by default is the one that answered. None is the graph's own."""
    if options.endpoint or options.offline:
        return options.endpoint
    invocation = found.invocation(run)
    return (
        None
        if invocation.foreign or not invocation.endpoint or invocation.endpoint.is_uncalled
        else invocation.endpoint
    )


class _Ended(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@contextmanager
def ended_on_error(session: Session, run: Run, experiment: Experiment) -> Iterator[None]:
    """Stores how an experiment ended, whether its block finishes, is stopped, or raises."""
    try:
        yield
    except _Ended as ended:
        experiment.status, experiment.error = "stopped", replace(ended.failure, advice="")
    except BaseException as error:
        is_stop = isinstance(error, KeyboardInterrupt)
        experiment.status = "stopped" if is_stop else "failed"
        experiment.error = Failure(type(error).__name__, "Stopped from the keyboard." if is_stop else str(error))
        raise
    finally:
        session.store.save_experiment(run, experiment)


async def until_stopped(session: Session, work: Any) -> Any:
    """Awaits the work, and cancels it as soon as the caller asks for a stop."""
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            if session.progress.stop:
                raise _Ended(session.progress.stop[0])
            await asyncio.wait([task], timeout=_POLL_SECONDS)
    finally:
        task.cancel()
    return task.result()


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
            return changed(self._for_others, [change], named, parameters=self._recorded.parameters)
        assert self._for_own is not None
        request = changed(self._for_own, [change])
        request.model = with_whole_history(request.model)
        if get_llm_cache() or request.model.cache:  # a cached reply says nothing about the model
            request.model = request.model.model_copy(update={"cache": False})
        return request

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

    def sample_of(self, answer: "Answer") -> Sample:
        sample = Sample(ms=answer.ms)
        if answer.reply is not None:
            sample.reply, sample.usage = self._table.add_leaf(leaf_of(answer.reply).node), usage_of(answer.reply)
        elif answer.error is not None:
            sample.error = model_failure(answer.error, [named.api_key for named in self.named.values()])
        return sample


def _restored_message(table: Values, ref: Ref) -> BaseMessage:
    try:
        message: BaseMessage = deserialize(table, ref)
    except NotRestorable:  # it held an object that could not be saved, such as an artifact. Models are not sent those
        message = to_message(table.view(ref))
    return message


@contextmanager
def sender_for(
    session: Session, cursor: Cursor, run: Run, found: FoundCall, options: Options, endpoints: list[Endpoint | None]
) -> Iterator[Sender]:
    """Gets ready to send a recorded request to these models, where None stands for the graph's own."""
    if run.view_only:
        raise Refused(f"Run {run.id} is view-only. {run.view_only}")
    if holds_foreign_data(run):
        run.table.classes = set()
    target = cursor.target or found.invocation(run).target or run.invocations[-1].target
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
        how = replace(options, endpoint=None if None in endpoints else endpoints[0], offline=None in endpoints)
        entering = partial(own_model, session, replace(cursor, target=target), found, how)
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
        for endpoint in filter(None, endpoints):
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
