"""Patches LangChain's models and tools, so that an interceptor sees each call and can answer it.

Callbacks can only listen, and LangChain's cache misses a direct `.stream()`. So the methods that every call passes
through are patched. A call with no interceptor runs unchanged.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, aclosing, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult, Generation, LLMResult
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool

from statereel.compat.interceptor import Interceptor, Missed, Reply, interceptor_in
from statereel.compat.middleware import noting_overrides
from statereel.compat.patches.model_requests import changing, with_whole_history
from statereel.compat.task_context import changed_context, current_context, interceptor_of
from statereel.compat.tool_use import ToolUse
from statereel.compat.versions import find, subclasses_of

_message_to_events = find("langchain_core.language_models._compat_bridge", "message_to_events")

_END: Any = object()
_BASES: tuple[Any, ...] = (BaseChatModel, BaseLLM, BaseTool)
_LEADS_TO_LANGCHAIN = {"super", "invoke", "ainvoke", "generate_prompt", "agenerate_prompt", "_generate_with_cache"}


@dataclass(eq=False)
class _ModelStream:
    """One call of a model's `stream`."""

    model: Any
    saw: Callable[[Any], None] = lambda chunk: None
    """Called with each chunk. The interceptor sets it when the call starts."""
    has_started: bool = False
    replies: list[Reply] = field(default_factory=list)
    """In a replay, receives the recorded reply, because `invoke` cannot return its chunks."""


def patch_models_and_tools() -> None:
    """Patches the base classes of tools, chat models and text models."""
    hooks: list[tuple[type, str, Callable[..., Any]]] = [
        (BaseTool, "run", _intercepted_tool),
        (BaseTool, "arun", _intercepted_tool),
        (BaseChatModel, "generate", noting_overrides),
        (BaseChatModel, "agenerate", noting_overrides),
        (BaseChatModel, "_generate_with_cache", _generate),
        (BaseChatModel, "_agenerate_with_cache", _agenerate),
        (BaseChatModel, "stream", _stream),
        (BaseChatModel, "astream", _astream),
        (BaseChatModel, "_iter_v2_events", _events),
        (BaseChatModel, "_aiter_v2_events", _aevents),
        (BaseLLM, "_generate_helper", _complete),
        (BaseLLM, "_agenerate_helper", _acomplete),
        (BaseLLM, "stream", _stream),
        (BaseLLM, "astream", _astream),
    ]
    for kind, name, hook in hooks:
        if hasattr(kind, name):  # an older LangChain streams no events
            original = getattr(kind, name)
            setattr(kind, name, wraps(original)(hook(original)))


# Tools


def _intercepted_tool(original: Callable[..., Any], use: Callable[..., ToolUse] = ToolUse) -> Callable[..., Any]:
    """Wraps a method that runs a tool. `use` is called with the tool, its input and the call's keywords."""

    def run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        interceptor = interceptor_of(options.get("callbacks"))
        if interceptor is None:
            return original(tool, tool_input, *args, **options)
        try:
            with interceptor.tool_call(lambda: use(tool, tool_input, options)) as call:
                return call.gave(call.answer.value if call.answer else original(tool, tool_input, *args, **options))
        except Missed as missed:
            missed.wait()
            raise

    async def arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        interceptor = interceptor_of(options.get("callbacks"))
        if interceptor is None:
            return await original(tool, tool_input, *args, **options)
        try:
            with interceptor.tool_call(lambda: use(tool, tool_input, options)) as call:
                if call.answer:
                    return call.gave(call.answer.value)
                return call.gave(await original(tool, tool_input, *args, **options))
        except Missed as missed:
            await missed.await_settled()
            raise

    return arun if inspect.iscoroutinefunction(original) else run


# Models


def _reply(model: Any, sent: Any, manager: Any, options: dict[str, Any]) -> Reply | None:
    """Returns the recorded reply, or None if the model should be called."""
    interceptor = interceptor_of(manager)
    if interceptor is None or manager is None:
        return None
    if interceptor not in manager.handlers:
        manager.handlers = [*manager.handlers, interceptor]
        around = (var_child_runnable_config.get() or {}).get("metadata") or {}
        _announce(interceptor, model, sent, manager.run_id, {**around, **manager.metadata}, options)
    reply, stream = interceptor.model_answer(manager.run_id, model), current_context().stream
    if reply and stream and stream.model is model:
        stream.replies.append(reply)
    elif reply and reply.ending:
        raise reply.ending()
    return reply


def _announce(
    interceptor: Interceptor, model: Any, sent: Any, run_id: Any, metadata: Any, options: dict[str, Any]
) -> None:
    """Reports the start of a model call to an interceptor that LangChain's callbacks did not reach."""
    is_chat = isinstance(model, BaseChatModel)
    params = model._get_invocation_params(**options) if is_chat else dict(model.dict()) | options
    start = interceptor.on_chat_model_start if is_chat else interceptor.on_llm_start
    start(model._serialized, [sent], run_id=run_id, metadata=metadata, invocation_params=params)


def _sync_reply(*arguments: Any) -> Reply | None:
    try:
        return _reply(*arguments)
    except Missed as missed:
        missed.wait()
        raise


async def _async_reply(*arguments: Any) -> Reply | None:
    try:
        return _reply(*arguments)
    except Missed as missed:
        await missed.await_settled()
        raise


def _inside(interceptor: Interceptor | None, stream: _ModelStream | None = None) -> AbstractContextManager[None]:
    """Marks a block as the model's own code, whose requests and clock readings are not recorded."""
    return changed_context(is_in_a_call=True, is_in_a_model=True, stream=stream) if interceptor else nullcontext()


def _to_call(model: Any, interceptor: Interceptor | None) -> Any:
    return with_whole_history(model) if interceptor and interceptor.sends_whole_history else model


def _result(reply: Reply, manager: Any) -> ChatResult:
    for number, message in enumerate(reply.messages):
        message.id = message.id or f"lc_run--{manager.run_id}-{number}"
    return ChatResult(generations=[ChatGeneration(message=message) for message in reply.messages])


def _generate(original: Callable[..., Any]) -> Callable[..., Any]:
    def generate(model: Any, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        if reply := _sync_reply(model, messages, run_manager, options | {"stop": stop}):
            return _result(reply, run_manager)
        with _inside(interceptor := interceptor_of(run_manager)):
            return original(_to_call(model, interceptor), messages, stop=stop, run_manager=run_manager, **options)

    return generate


def _agenerate(original: Callable[..., Any]) -> Callable[..., Any]:
    async def agenerate(model: Any, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        if reply := await _async_reply(model, messages, run_manager, options | {"stop": stop}):
            return _result(reply, run_manager)
        with _inside(interceptor := interceptor_of(run_manager)):
            return await original(_to_call(model, interceptor), messages, stop=stop, run_manager=run_manager, **options)

    return agenerate


def _with_interceptor(config: Any, interceptor: Interceptor) -> Any:
    """Adds the interceptor to callbacks that a node has replaced. A stream is recorded only through callbacks."""
    if interceptor_in(ensure_config(config).get("callbacks")):
        return config
    return merge_configs(ensure_config(config), {"callbacks": [interceptor]})


def _as_chunk(whole: Any) -> Any:
    if not isinstance(whole, AIMessage):
        return whole
    parts: dict[str, Any] = {key: part for key, part in whole if key != "type"}
    if "chunk_position" in AIMessageChunk.model_fields:
        parts["chunk_position"] = "last"
    return AIMessageChunk(**parts).model_copy(update={"usage_metadata": whole.usage_metadata})


def _answered_chunks(stream: _ModelStream, whole: Any) -> Iterator[Any]:
    """Yields the chunks as they were recorded, or else the whole reply as one chunk."""
    reply = stream.replies[0] if stream.replies else Reply([])
    for chunk in [_as_chunk(whole)] if reply.chunks is None else reply.chunks:
        stream.saw(chunk)
        yield chunk
    if reply.ending:
        raise reply.ending()


def _stream(original: Callable[..., Any]) -> Callable[..., Any]:
    def stream(model: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        interceptor, this = interceptor_of((config or {}).get("callbacks")), _ModelStream(model)
        if interceptor is None:
            yield from original(model, input, config, **options)
        elif interceptor.answers_models:
            with _inside(interceptor, this):
                whole = model.invoke(input, config, **options)
            yield from _answered_chunks(this, whole)
        else:
            with closing(
                original(_to_call(model, interceptor), input, _with_interceptor(config, interceptor), **options)
            ) as chunks:
                for chunk in _read_inside(chunks, interceptor, this):
                    this.saw(chunk)
                    yield chunk

    return stream


def _astream(original: Callable[..., Any]) -> Callable[..., Any]:
    async def answered(
        interceptor: Interceptor, model: Any, input: Any, config: Any, options: Any
    ) -> AsyncIterator[Any]:
        with _inside(interceptor, this := _ModelStream(model)):
            whole = await model.ainvoke(input, config, **options)
        for chunk in _answered_chunks(this, whole):
            yield chunk

    async def live(interceptor: Interceptor, model: Any, input: Any, config: Any, options: Any) -> AsyncIterator[Any]:
        this = _ModelStream(model)
        async with aclosing(
            original(_to_call(model, interceptor), input, _with_interceptor(config, interceptor), **options)
        ) as chunks:
            async for chunk in _aread_inside(chunks, interceptor, this):
                this.saw(chunk)
                yield chunk

    def astream(model: Any, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        interceptor = interceptor_of((config or {}).get("callbacks"))
        if interceptor is None:
            return original(model, input, config, **options)
        if interceptor.answers_models:
            return answered(interceptor, model, input, config, options)
        return live(interceptor, model, input, config, options)

    return astream


def _read_inside(
    items: Iterator[Any], interceptor: Interceptor | None, stream: _ModelStream | None = None
) -> Iterator[Any]:
    """Yields the items. Only fetching one counts as the model's code, since the node's code runs between items."""
    while True:
        with _inside(interceptor, stream):
            item = next(items, _END)
        if item is _END:
            return
        yield item


async def _aread_inside(
    items: Any, interceptor: Interceptor | None, stream: _ModelStream | None = None
) -> AsyncIterator[Any]:
    while True:
        with _inside(interceptor, stream):
            item = await anext(items, _END)
        if item is _END:
            return
        yield item


def _recorded_events(message: Any, stream: Any) -> Iterator[Any]:
    """Yields a recorded reply as events. LangChain leaves out `additional_kwargs`, which a live stream has."""
    extras = {"additional_kwargs": dict(message.additional_kwargs)} if message.additional_kwargs else {}
    for event in _message_to_events(message, message_id=stream.message_id):
        yield event | extras if event["event"] == "message-finish" else event


def _events(original: Callable[..., Any]) -> Callable[..., Any]:
    def events(model: Any, messages: Any, *, run_manager: Any, stream: Any, **options: Any) -> Iterator[Any]:
        reply, interceptor = _sync_reply(model, messages, run_manager, options), interceptor_of(run_manager)
        if reply is None:
            made = original(_to_call(model, interceptor), messages, run_manager=run_manager, stream=stream, **options)
            with closing(made):
                yield from _read_inside(made, interceptor)
            return
        for event in _recorded_events(reply.messages[0], stream):
            stream.dispatch(event)
            run_manager.on_stream_event(event)
            yield event

    return events


def _aevents(original: Callable[..., Any]) -> Callable[..., Any]:
    def events(model: Any, messages: Any, *, run_manager: Any, stream: Any, **options: Any) -> AsyncIterator[Any]:
        interceptor = interceptor_of(run_manager)

        def really() -> Any:
            return original(_to_call(model, interceptor), messages, run_manager=run_manager, stream=stream, **options)

        async def intercepted() -> AsyncIterator[Any]:
            reply = await _async_reply(model, messages, run_manager, options)
            if reply is None:
                async with aclosing(really()) as made:
                    async for event in _aread_inside(made, interceptor):
                        yield event
                return
            for event in _recorded_events(reply.messages[0], stream):
                stream.dispatch(event)
                await run_manager.on_stream_event(event)
                yield event

        return intercepted() if interceptor else really()

    return events


def _completed(reply: Reply) -> LLMResult:
    return LLMResult(generations=[[Generation(text=str(message.content)) for message in reply.messages]])


def _complete(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the call of a text completion model. In a replay, each of its prompts is a separate call."""

    def complete(model: Any, prompts: Any, stop: Any, managers: Any, *args: Any, **options: Any) -> Any:
        interceptor = interceptor_of(managers[0]) if managers else None
        replies = [_sync_reply(model, *pair, {}) for pair in zip(prompts, managers, strict=True)] if interceptor else []
        with _inside(interceptor):
            if not any(replies):
                return original(model, prompts, stop, managers, *args, **options)
            results = []
            for prompt, manager, reply in zip(prompts, managers, replies, strict=True):
                if reply:
                    results.append(_completed(reply))
                    manager.on_llm_end(results[-1])
                else:
                    results.append(original(model, [prompt], stop, [manager], *args, **options))
        return LLMResult(generations=[result.generations[0] for result in results])

    return complete


def _acomplete(original: Callable[..., Any]) -> Callable[..., Any]:
    async def complete(model: Any, prompts: Any, stop: Any, managers: Any, *args: Any, **options: Any) -> Any:
        interceptor = interceptor_of(managers[0]) if managers else None
        replies = (
            [await _async_reply(model, *pair, {}) for pair in zip(prompts, managers, strict=True)]
            if interceptor
            else []
        )
        with _inside(interceptor):
            if not any(replies):
                return await original(model, prompts, stop, managers, *args, **options)
            results = []
            for prompt, manager, reply in zip(prompts, managers, replies, strict=True):
                if reply:
                    results.append(_completed(reply))
                    await manager.on_llm_end(results[-1])
                else:
                    results.append(await original(model, [prompt], stop, [manager], *args, **options))
        return LLMResult(generations=[result.generations[0] for result in results])

    return complete


# Classes with their own `invoke`


def patch_custom_invokes() -> None:
    """Patches each model or tool class, defined now or later, whose own `invoke` never calls LangChain's.

    No callback and no other patch would see such a call, so that method is treated as the call itself.
    """
    for base in _BASES:
        for kind in subclasses_of(base):
            _wrap_class(kind)
        _follow_subclasses(base)


def _follow_subclasses(base: Any) -> None:
    inherited = base.__pydantic_init_subclass__.__func__

    def on_subclass(kind: type, **options: Any) -> None:
        inherited(kind, **options)
        _wrap_class(kind)

    base.__pydantic_init_subclass__ = classmethod(on_subclass)


def _wrap_class(kind: type) -> None:
    is_tool = issubclass(kind, BaseTool)
    for name in ("invoke", "ainvoke", "run", "arun") if is_tool else ("invoke", "ainvoke"):
        method = vars(kind).get(name)
        if not inspect.isfunction(method) or hasattr(method, "_statereel"):
            continue
        code = inspect.unwrap(method).__code__
        if _LEADS_TO_LANGCHAIN.isdisjoint(code.co_names) and code.co_argcount > 1:
            intercepted = _tool(method) if is_tool else changing(_model(method), name)
            hook: Any = wraps(method)(_by_position(code.co_varnames[1], intercepted))
            hook._statereel = True
            setattr(kind, name, hook)


def _by_position(parameter: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    """Passes the input to `hook` by position, even if the caller gave it as a keyword."""

    def call(thing: Any, *args: Any, **options: Any) -> Any:
        return hook(thing, *(args or [options.pop(parameter)]), **options)

    async def acall(thing: Any, *args: Any, **options: Any) -> Any:
        return await call(thing, *args, **options)

    return acall if inspect.iscoroutinefunction(hook) else call


def _tool(method: Callable[..., Any]) -> Callable[..., Any]:
    def use(tool: BaseTool, given: Any, options: dict[str, Any]) -> ToolUse:
        if isinstance(given, dict) and given.get("type") == "tool_call":
            return ToolUse(tool, given["args"], {"tool_call_id": given.get("id")})
        return ToolUse(tool, given, {"tool_call_id": options.get("tool_call_id")})

    return _intercepted_tool(method, use)


def _model(method: Callable[..., Any]) -> Callable[..., Any]:
    def invoke(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        if (interceptor := interceptor_of(None)) is None:
            return method(model, input, *args, **options)
        with _model_call(interceptor, model, input, args, options) as replies:
            replies[:] = replies or [method(model, input, *args, **options)]
        return replies[0]

    async def ainvoke(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        if (interceptor := interceptor_of(None)) is None:
            return await method(model, input, *args, **options)
        with _model_call(interceptor, model, input, args, options) as replies:
            replies[:] = replies or [await method(model, input, *args, **options)]
        return replies[0]

    return ainvoke if inspect.iscoroutinefunction(method) else invoke


@contextmanager
def _model_call(
    interceptor: Interceptor, model: Any, input: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Iterator[list[Any]]:
    """Records one model call.

    Yields a list that holds the recorded reply, or else is empty and must get the real one.
    """
    config = args[0] if args else options.get("config")
    run_id = (config.get("run_id") if isinstance(config, dict) else None) or uuid4()
    is_chat = isinstance(model, BaseChatModel)

    def start() -> None:
        prompt = model._convert_input(input)
        keywords = {key: value for key, value in options.items() if key != "config"}
        _announce(
            interceptor,
            model,
            prompt.to_messages() if is_chat else prompt.to_string(),
            run_id,
            current_context().metadata,
            keywords,
        )

    interceptor.guarded(start)
    try:
        reply = interceptor.model_answer(run_id, model)
        replies = [] if reply is None else [reply.messages[0] if is_chat else reply.messages[0].content]
        with _inside(interceptor):
            yield replies
    except BaseException as error:
        interceptor.on_llm_error(error, run_id=run_id)
        raise
    given = AIMessage(replies[0]) if isinstance(replies[0], str) else replies[0]
    # A result that is not a message is recorded as no reply, so it is a miss in a replay.
    generations = [ChatGeneration(message=given)] if isinstance(given, BaseMessage) else []
    interceptor.on_llm_end(LLMResult(generations=[list(generations)]), run_id=run_id)
