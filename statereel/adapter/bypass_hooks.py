"""Watches a model or a tool whose class has an `invoke` of its own that never calls LangChain's.

No callback and no other hook would hear of such a call, so that method is taken for the call itself.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tools import BaseTool

from statereel.adapter.call_hooks import announce, watched_tool
from statereel.adapter.subclasses import subclasses_of
from statereel.adapter.surrounding import here, watcher_of, working
from statereel.adapter.tool_use import ToolUse
from statereel.adapter.watcher import Watcher

_BASES: tuple[Any, ...] = (BaseChatModel, BaseLLM, BaseTool)
_LEADS_TO_LANGCHAIN = {"super", "invoke", "ainvoke", "generate_prompt", "agenerate_prompt", "_generate_with_cache"}


def wrap_bypassing_classes() -> None:
    """Those that exist, and those that are defined later. Call this once."""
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
            hook: Any = wraps(method)(_by_position(code.co_varnames[1], _tool(method) if is_tool else _model(method)))
            hook._statereel = True
            setattr(kind, name, hook)


def _by_position(parameter: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    """A caller may name the input."""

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

    return watched_tool(method, use)


def _model(method: Callable[..., Any]) -> Callable[..., Any]:
    def invoke(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        if (watcher := watcher_of(None)) is None:
            return method(model, input, *args, **options)
        with _model_call(watcher, model, input, options) as replies:
            replies[:] = replies or [method(model, input, *args, **options)]
        return replies[0]

    async def ainvoke(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        if (watcher := watcher_of(None)) is None:
            return await method(model, input, *args, **options)
        with _model_call(watcher, model, input, options) as replies:
            replies[:] = replies or [await method(model, input, *args, **options)]
        return replies[0]

    return ainvoke if inspect.iscoroutinefunction(method) else invoke


@contextmanager
def _model_call(watcher: Watcher, model: Any, input: Any, options: dict[str, Any]) -> Iterator[list[Any]]:
    """Gives a list that holds the recorded reply, or else is to get the real one."""
    run_id, is_chat = uuid4(), isinstance(model, BaseChatModel)

    def start() -> None:
        prompt = model._convert_input(input)
        keywords = {key: value for key, value in options.items() if key != "config"}
        announce(
            watcher, model, prompt.to_messages() if is_chat else prompt.to_string(), run_id, here().metadata, keywords
        )

    watcher.guarded(start)
    try:
        reply = watcher.model_answer(run_id, model)
        replies = [] if reply is None else [reply.messages[0] if is_chat else reply.messages[0].content]
        with working(is_in_a_call=True, stream=None):
            yield replies
    except BaseException as error:
        watcher.on_llm_error(error, run_id=run_id)
        raise
    given = AIMessage(replies[0]) if isinstance(replies[0], str) else replies[0]
    # Anything else is kept as no reply, and so is a miss in a replay.
    generations = [ChatGeneration(message=given)] if isinstance(given, BaseMessage) else []
    watcher.on_llm_end(LLMResult(generations=[list(generations)]), run_id=run_id)
