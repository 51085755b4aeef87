"""Finds the `create_agent` middleware that changes a model request or wraps a tool call, which no callback reports."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import CodeType, FrameType
from typing import Any, NamedTuple

from statereel.base.user_code import is_users_frame, is_users_function, module_of
from statereel.compat.task_context import current_context

_TYPES, _FACTORY = "langchain.agents.middleware.types", "langchain.agents.factory"
_NODE_RUNNER = "langgraph._internal._runnable"
_OVERRIDES = "_statereel_overrides"


class Override(NamedTuple):
    """One call of `ModelRequest.override` by a middleware."""

    middleware: str
    place: tuple[str, str, int]
    """The file, module and line of the call."""
    before: Any
    after: Any


current_overrides: ContextVar[Sequence[Override]] = ContextVar("statereel_overrides", default=())
"""How middleware changed the request of the model call that is being made, in order."""


def patch_overrides() -> None:
    """Makes each `ModelRequest` remember how it came about. It does nothing until the program has imported that."""
    kind: Any = getattr(sys.modules.get(_TYPES), "ModelRequest", None)
    original: Any = getattr(kind, "override", None)
    if original is None or hasattr(original, _OVERRIDES):
        return

    @wraps(original)
    def override(request: Any, **changes: Any) -> Any:
        changed = original(request, **changes)
        if current_context().interceptor:
            own = _override_by(sys._getframe(1), request, changed)
            vars(changed)[_OVERRIDES] = [*vars(request).get(_OVERRIDES, ()), *own]
        return changed

    setattr(override, _OVERRIDES, True)
    kind.override = override


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame and module_of(frame) != _NODE_RUNNER:
        yield frame
        frame = frame.f_back


def _first_argument(frame: FrameType) -> Any:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None


def _override_by(caller: FrameType, before: Any, after: Any) -> list[Override]:
    users = None
    for frame in _callers(caller):
        users, kind = users or (frame if is_users_frame(frame) else None), type(_first_argument(frame))
        if any(base.__name__ == "AgentMiddleware" for base in kind.__mro__):
            shown = users or caller
            return [
                Override(kind.__name__, (shown.f_code.co_filename, module_of(shown), shown.f_lineno), before, after)
            ]
    return []


def noting_overrides(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a chat model's `generate` or `agenerate`, since an async call's callbacks no longer have its stack."""

    def generate(*args: Any, **options: Any) -> Any:
        with _noted():
            return original(*args, **options)

    async def agenerate(*args: Any, **options: Any) -> Any:
        with _noted():
            return await original(*args, **options)

    return agenerate if inspect.iscoroutinefunction(original) else generate


@contextmanager
def _noted() -> Iterator[None]:
    frames = _callers(sys._getframe() if current_context().interceptor else None)
    # The agent's own function, unless a middleware is calling a model itself, as for a summary.
    agents = next((frame for frame in frames if module_of(frame) == _FACTORY), None)
    is_the_call = agents and agents.f_code.co_name.startswith("_execute_model")
    token = current_overrides.set(getattr(_first_argument(agents), _OVERRIDES, ()) if agents and is_the_call else ())
    try:
        yield
    finally:
        current_overrides.reset(token)


def tool_wrappers(node: Any) -> Iterator[tuple[Any, set[str]]]:
    """Yields the function of each of the user's middleware around a ToolNode's calls, with the strings in its code."""
    waiting, seen = [getattr(node, name, None) for name in ("_wrap_tool_call", "_awrap_tool_call")], set[int]()
    for item in waiting:
        if id(item) in seen:
            continue
        seen.add(id(item))
        function = inspect.unwrap(item.__func__) if inspect.ismethod(item) else item
        if is_users_function(function):
            others = vars(type(item.__self__)).values() if inspect.ismethod(item) else ()
            codes = [other.__code__ for other in (function, *others) if inspect.isfunction(other)]
            yield function, {text for code in codes for text in _strings_in(code)}
        elif inspect.isfunction(function):
            waiting += inspect.getclosurevars(function).nonlocals.values()


def _strings_in(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple):
        for part in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _strings_in(part)
