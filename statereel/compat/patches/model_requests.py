"""Patches LangChain's models, so that an interceptor can change a request, or the model that it goes to.

The change is made before LangChain tells any callback about the call. So the recorder, a tracer and a cache all see the
request that is really sent. While no interceptor changes requests, each call runs unchanged.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import ensure_config

from statereel.compat.interceptor import Interceptor, ModelRequest
from statereel.compat.task_context import changed_context, current_context, interceptor_of

_ABOUT_THE_RUN = ("callbacks", "tags", "metadata", "run_name", "run_id")
"""The keywords of `generate` that are not sent to the model."""


def patch_model_requests() -> None:
    """Patches each method through which a request enters a chat model or a text model."""
    for kind in (BaseChatModel, BaseLLM):
        for name in ("generate", "agenerate"):
            setattr(kind, name, _changing_batch(getattr(kind, name)))
        for name in ("stream", "astream", "_chat_model_stream_v3", "_achat_model_stream_v3"):
            if hasattr(kind, name):
                setattr(kind, name, changing(getattr(kind, name), name))


def _changer(callbacks: Any) -> Interceptor | None:
    """Returns the interceptor of a call, if it changes requests."""
    interceptor = interceptor_of(callbacks) if Interceptor.changing else None
    return interceptor if interceptor in Interceptor.changing else None


def _changed(interceptor: Interceptor, request: ModelRequest, about: dict[str, Any]) -> ModelRequest | None:
    """Returns the request to send instead, or None. `about` gets a run id, by which the interceptor knows the call."""
    with changed_context(is_in_a_call=True):  # the id is not one of the node's readings
        about["run_id"] = about.get("run_id") or uuid4()
        metadata = about.get("metadata") or current_context().metadata
        return interceptor.change_request(request, about["run_id"], metadata)


def as_input(request: ModelRequest) -> Any:
    """Returns a request's messages in the form that its model takes. A text model takes one prompt."""
    if isinstance(request.model, BaseLLM):
        return "\n\n".join(str(message.content) for message in request.messages)
    return request.messages


def with_whole_history(model: Any) -> Any:
    """Returns the model, or a copy that sends the whole history.

    Some models send only the newest messages, with the id under which their provider keeps the others.
    """
    shortcuts = {name: False for name, value in vars(model).items() if name.startswith("use_previous_") and value}
    return model.model_copy(update=shortcuts) if shortcuts else model


# `stream`, and an `invoke` that a subclass wrote itself


def changing(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wraps a method that takes one input and a config."""

    @wraps(original)
    def method(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        config = args[0] if args else options.get("config")
        interceptor = _changer((config or {}).get("callbacks"))
        if interceptor is None:
            return original(model, input, *args, **options)
        config, sent = dict(ensure_config(config)), {key: value for key, value in options.items() if key != "config"}
        messages = model._convert_input(input).to_messages()
        request = _changed(interceptor, ModelRequest(model, messages, sent, name.lstrip("_")[0] == "a"), config)
        if request is None:
            return original(model, input, *args, **options)
        if type(request.model) is type(model):
            return original(request.model, as_input(request), config, **request.options)
        answer = getattr(_as_callers_kind(model, request), name)
        return answer(request.messages, config, **request.options)

    @wraps(original)
    async def amethod(*args: Any, **options: Any) -> Any:
        return await method(*args, **options)

    return amethod if inspect.iscoroutinefunction(original) else method


def _as_callers_kind(model: Any, request: ModelRequest) -> Any:
    """Returns the new model in a form that gives text, if the code called a text model."""
    if not isinstance(model, BaseLLM):
        return request.model
    from langchain_core.output_parsers import StrOutputParser

    options, request.options = request.options, {}
    return request.model.bind(**options) | StrOutputParser()


# `generate`, which `invoke` and `batch` call


def _changing_batch(original: Callable[..., Any]) -> Callable[..., Any]:
    is_async = inspect.iscoroutinefunction(original)
    signature = inspect.signature(original)

    def calls(interceptor: Interceptor, *args: Any, **options: Any) -> Any:
        """Yields the result of each request in the batch, or for an async model what to await for it."""
        given = signature.bind(*args, **options).arguments
        model, batch = given.pop("self"), given.pop("messages" if "messages" in given else "prompts")
        given |= given.pop("kwargs", {})
        for position, item in enumerate(batch):
            about = {key: _own_part(key, given[key], position) for key in _ABOUT_THE_RUN if key in given}
            sent = {key: value for key, value in given.items() if key not in _ABOUT_THE_RUN}
            messages = [HumanMessage(item, id=None)] if isinstance(item, str) else list(item)
            request = _changed(interceptor, ModelRequest(model, messages, sent, is_async), about)
            if request is None:
                yield original(model, [item], **sent, **about)
            elif type(request.model) is type(model):
                yield original(request.model, [as_input(request)], **request.options, **about)
            else:
                yield getattr(request.model, original.__name__)([request.messages], **request.options, **about)

    @wraps(original)
    def generate(*args: Any, **options: Any) -> Any:
        interceptor = _changer(_own_part("callbacks", options.get("callbacks"), 0)) if Interceptor.changing else None
        return _joined(list(calls(interceptor, *args, **options))) if interceptor else original(*args, **options)

    @wraps(original)
    async def agenerate(*args: Any, **options: Any) -> Any:
        interceptor = _changer(_own_part("callbacks", options.get("callbacks"), 0)) if Interceptor.changing else None
        if interceptor is None:
            return await original(*args, **options)
        return _joined([await result for result in calls(interceptor, *args, **options)])

    return agenerate if is_async else generate


def _own_part(key: str, value: Any, position: int) -> Any:
    """Returns one request's share of a keyword. A text model's `batch` passes a list with an item for each prompt."""
    if not isinstance(value, list) or not value:
        return None if key == "run_id" and position else value
    is_one_list = (key == "tags" and isinstance(value[0], str)) or hasattr(value[0], "on_llm_start")
    return value if is_one_list and not hasattr(value[0], "handlers") else value[position]


def _joined(results: list[LLMResult]) -> LLMResult:
    if len(results) == 1:
        return results[0]
    return LLMResult(generations=[generations for result in results for generations in result.generations])
