"""Finds the watcher of a model or tool call, also where the call does not carry its callbacks.

A node may give a chain other callbacks, or call it on a thread of its own, and a reducer has none. Replay must not lose
sight of such a call, or it would be made for real.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from statereel.adapter.watcher import Watcher, watcher_in

_surrounding: ContextVar[Watcher | None] = ContextVar("statereel_watcher", default=None)
_present: list[Watcher] = []
"""A task or a thread may keep its copy of the context for longer than the watcher is there."""


@contextmanager
def surrounded_by(watcher: Watcher) -> Iterator[None]:
    token = _surrounding.set(watcher)
    _present.append(watcher)
    try:
        yield
    finally:
        _present.remove(watcher)
        _surrounding.reset(token)


def watcher_of(callbacks: Any) -> Watcher | None:
    inherited = (var_child_runnable_config.get() or {}).get("callbacks")
    if watcher := watcher_in(callbacks) or watcher_in(inherited):
        return watcher
    if _surrounding.get() in _present:
        return _surrounding.get()
    return next((other for other in list(Watcher.active) if other.claims_this_thread()), None)


def wrap_pools() -> None:
    """A pool's threads may be older than the call that they work for, and get no context from it."""
    original: Any = ThreadPoolExecutor.submit

    @wraps(original)
    def submit(pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if watcher := _surrounding.get():
            function = partial(_call_within, watcher, function)
        return original(pool, function, *args, **kwargs)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]


def _call_within(watcher: Watcher, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _surrounding.set(watcher)
    try:
        return function(*args, **kwargs)
    finally:
        _surrounding.reset(token)
