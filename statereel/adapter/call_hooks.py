"""Lets a watcher see each tool call, and answer a model or a tool call in its place.

Callbacks can only listen, and LangChain's cache misses a direct `.stream()`. So the methods that every call passes
through are wrapped. A call with no watcher runs as it always does.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatResult, Generation, LLMResult
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool

from statereel.adapter.optional import find
from statereel.adapter.surrounding import watcher_of, wrap_pools
from statereel.adapter.tool_use import ToolUse
from statereel.adapter.watcher import Missed, watcher_in

_POLL_SECONDS = 0.01
_message_to_events = find("langchain_core.language_models._compat_bridge", "message_to_events")


def wrap_calls() -> None:
    hooks: list[tuple[type, str, Callable[..., Any]]] = [
        (BaseTool, "run", _run),
        (BaseTool, "arun", _arun),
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
    wrap_pools()


def _wait(missed: Missed) -> None:
    while not missed.is_settled() and asyncio._get_running_loop() is None:
        time.sleep(_POLL_SECONDS)


async def _await(missed: Missed) -> None:
    while not missed.is_settled():
        await asyncio.sleep(_POLL_SECONDS)


# Tools


def _run(original: Callable[..., Any]) -> Callable[..., Any]:
    def run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        watcher = watcher_of(options.get("callbacks"))
        if watcher is None:
            return original(tool, tool_input, *args, **options)
        try:
            with watcher.tool_call(lambda: ToolUse(tool, tool_input, options)) as call:
                return call.gave(call.answer.value if call.answer else original(tool, tool_input, *args, **options))
        except Missed as missed:
            _wait(missed)
            raise

    return run


def _arun(original: Callable[..., Any]) -> Callable[..., Any]:
    async def arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        watcher = watcher_of(options.get("callbacks"))
        if watcher is None:
            return await original(tool, tool_input, *args, **options)
        try:
            with watcher.tool_call(lambda: ToolUse(tool, tool_input, options)) as call:
                if call.answer:
                    return call.gave(call.answer.value)
                return call.gave(await original(tool, tool_input, *args, **options))
        except Missed as missed:
            await _await(missed)
            raise

    return arun


# Models


def _reply(model: Any, sent: Any, manager: Any, options: dict[str, Any]) -> AIMessage | None:
    """None where the model is to be called."""
    watcher = watcher_of(manager)
    if watcher is None or manager is None:
        return None
    if watcher not in manager.handlers:
        manager.handlers = [*manager.handlers, watcher]
        params = model._get_invocation_params(**options) if isinstance(model, BaseChatModel) else dict(model.dict())
        around = (var_child_runnable_config.get() or {}).get("metadata") or {}
        start = watcher.on_chat_model_start if isinstance(model, BaseChatModel) else watcher.on_llm_start
        start(
            model._serialized,
            [sent],
            run_id=manager.run_id,
            metadata={**around, **manager.metadata},
            invocation_params=params,
        )
    return watcher.model_answer(manager.run_id)


def _sync_reply(*arguments: Any) -> AIMessage | None:
    try:
        return _reply(*arguments)
    except Missed as missed:
        _wait(missed)
        raise


async def _async_reply(*arguments: Any) -> AIMessage | None:
    try:
        return _reply(*arguments)
    except Missed as missed:
        await _await(missed)
        raise


def _result(reply: AIMessage, manager: Any) -> ChatResult:
    reply.id = reply.id or f"lc_run--{manager.run_id}-0"
    return ChatResult(generations=[ChatGeneration(message=reply)])


def _generate(original: Callable[..., Any]) -> Callable[..., Any]:
    def generate(model: Any, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        reply = _sync_reply(model, messages, run_manager, options | {"stop": stop})
        if reply is None:
            return original(model, messages, stop=stop, run_manager=run_manager, **options)
        return _result(reply, run_manager)

    return generate


def _agenerate(original: Callable[..., Any]) -> Callable[..., Any]:
    async def agenerate(model: Any, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        reply = await _async_reply(model, messages, run_manager, options | {"stop": stop})
        if reply is None:
            return await original(model, messages, stop=stop, run_manager=run_manager, **options)
        return _result(reply, run_manager)

    return agenerate


def _is_replayed(config: Any) -> bool:
    watcher = watcher_of((config or {}).get("callbacks"))
    return watcher is not None and watcher.replays_models


def _heard(config: Any) -> Any:
    """A stream is recorded through its callbacks alone, so the watcher joins those that a node has put in its place."""
    watcher = watcher_of((config or {}).get("callbacks"))
    if watcher is None or watcher_in(ensure_config(config).get("callbacks")):
        return config
    return merge_configs(ensure_config(config), {"callbacks": [watcher]})


def _as_chunk(whole: Any) -> Any:
    if not isinstance(whole, AIMessage):
        return whole
    parts: dict[str, Any] = {key: part for key, part in whole if key != "type"}
    if "chunk_position" in AIMessageChunk.model_fields:
        parts["chunk_position"] = "last"
    return AIMessageChunk(**parts)


def _stream(original: Callable[..., Any]) -> Callable[..., Any]:
    def stream(model: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        if _is_replayed(config):
            yield _as_chunk(model.invoke(input, config, **options))
        else:
            yield from original(model, input, _heard(config), **options)

    return stream


def _astream(original: Callable[..., Any]) -> Callable[..., Any]:
    def astream(model: Any, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        async def whole() -> AsyncIterator[Any]:
            yield _as_chunk(await model.ainvoke(input, config, **options))

        return whole() if _is_replayed(config) else original(model, input, _heard(config), **options)

    return astream


def _events(original: Callable[..., Any]) -> Callable[..., Any]:
    def events(model: Any, messages: Any, *, run_manager: Any, stream: Any, **options: Any) -> Iterator[Any]:
        reply = _sync_reply(model, messages, run_manager, options)
        if reply is None:
            yield from original(model, messages, run_manager=run_manager, stream=stream, **options)
            return
        for event in _message_to_events(reply, message_id=stream.message_id):
            stream.dispatch(event)
            run_manager.on_stream_event(event)
            yield event

    return events


def _aevents(original: Callable[..., Any]) -> Callable[..., Any]:
    def events(model: Any, messages: Any, *, run_manager: Any, stream: Any, **options: Any) -> AsyncIterator[Any]:
        async def replayed() -> AsyncIterator[Any]:
            reply = await _async_reply(model, messages, run_manager, options)
            if reply is None:
                async for event in original(model, messages, run_manager=run_manager, stream=stream, **options):
                    yield event
                return
            for event in _message_to_events(reply, message_id=stream.message_id):
                stream.dispatch(event)
                await run_manager.on_stream_event(event)
                yield event

        if _is_replayed({"callbacks": run_manager}):
            return replayed()
        return original(model, messages, run_manager=run_manager, stream=stream, **options)

    return events


def _completed(reply: AIMessage) -> LLMResult:
    return LLMResult(generations=[[Generation(text=str(reply.content))]])


def _complete(original: Callable[..., Any]) -> Callable[..., Any]:
    """For a model that completes text. Replayed, each of its prompts is a call of its own."""

    def complete(model: Any, prompts: Any, stop: Any, managers: Any, *args: Any, **options: Any) -> Any:
        if not managers or not _is_replayed({"callbacks": managers[0]}):
            return original(model, prompts, stop, managers, *args, **options)
        results = []
        for prompt, manager in zip(prompts, managers, strict=True):
            if reply := _sync_reply(model, prompt, manager, {}):
                results.append(_completed(reply))
                manager.on_llm_end(results[-1])
            else:
                results.append(original(model, [prompt], stop, [manager], *args, **options))
        return LLMResult(generations=[result.generations[0] for result in results])

    return complete


def _acomplete(original: Callable[..., Any]) -> Callable[..., Any]:
    async def complete(model: Any, prompts: Any, stop: Any, managers: Any, *args: Any, **options: Any) -> Any:
        if not managers or not _is_replayed({"callbacks": managers[0]}):
            return await original(model, prompts, stop, managers, *args, **options)
        results = []
        for prompt, manager in zip(prompts, managers, strict=True):
            if reply := await _async_reply(model, prompt, manager, {}):
                results.append(_completed(reply))
                await manager.on_llm_end(results[-1])
            else:
                results.append(await original(model, [prompt], stop, [manager], *args, **options))
        return LLMResult(generations=[result.generations[0] for result in results])

    return complete
