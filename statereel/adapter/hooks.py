"""Calls a watcher from LangGraph's step loop.

Streams hand over live references, and only after the next nodes have started; they also leave out reducers, the order
of writes and unknown subgraphs. A watcher is a callback handler, so it reaches each graph that callbacks do, whatever
that graph's checkpointer. A loop with no watcher runs as it always does.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, ClassVar, Protocol
from weakref import WeakSet

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.errors import GraphInterrupt
from langgraph.pregel import _loop
from langgraph.store.base import BaseStore, Op

from statereel.adapter.loop import Loop
from statereel.adapter.selfcheck import check


class Observer(Protocol):
    """Follows one loop. What it raises goes to `Watcher.failed`, and never into the graph."""

    def began(self, has_new_checkpoint: bool) -> None: ...
    def tasks_ready(self) -> None: ...
    def converted(self, returned: Any, written: Any) -> None: ...
    def before_writes(self) -> None: ...
    def after_writes(self, applied: bool) -> None: ...
    def left(self, error: BaseException | None) -> None: ...


class Watcher(BaseCallbackHandler):
    """Put one among a call's callbacks, after `install()`."""

    run_inline = True
    active: ClassVar[WeakSet["Watcher"]] = WeakSet()
    """Those that want to hear of `missed` calls."""

    is_over = False
    """Its call has ended, though a task that was left behind may still carry it."""

    def observe(self, loop: Loop) -> Observer | None:
        raise NotImplementedError

    def before_step(self, observer: Any) -> None:
        """The one place from which a driver may raise into the graph."""

    def store_used(self, store: BaseStore, task_id: str, ops: list[Op], results: list[Any]) -> None:
        pass

    def stand_in_for(self, store: BaseStore) -> BaseStore | None:
        """The store that is to get a task's calls of this one, if any."""
        return None

    def missed(self) -> None:
        """A graph was called in this process with none of the watchers' callbacks."""

    def failed(self, error: Exception) -> None:
        raise NotImplementedError

    @property
    def has_failed(self) -> bool:
        raise NotImplementedError

    def guarded(self, action: Callable[..., Any], *args: Any) -> Any:
        if self.has_failed or self.is_over:
            return None
        try:
            return action(*args)
        except Exception as error:
            self.failed(error)
            return None


_for_unwatched: Callable[[Loop], Watcher | None] | None = None


def offer_unwatched(watcher_for: Callable[[Loop], Watcher | None]) -> None:
    """Has each call that comes with no watcher offered to this function, which must not raise."""
    global _for_unwatched
    _for_unwatched = watcher_for


def watcher_in(callbacks: Any) -> Watcher | None:
    """The innermost one, where a recorded graph itself records another."""
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return next((handler for handler in reversed(handlers) if isinstance(handler, Watcher)), None)


@cache
def install() -> None:
    check()
    hooks: dict[str, Callable[..., Any]] = {
        "_first": _first,
        "tick": _tick,
        "put_writes": _put_writes,
        "after_tick": _after_tick,
        "_suppress_interrupt": _leave,
    }
    for name, hook in hooks.items():
        _wrap(name, hook)


def _wrap(name: str, hook: Callable[..., Any]) -> None:
    original = getattr(_loop.PregelLoop, name)

    @wraps(original)
    def method(loop: Any, *args: Any, **kwargs: Any) -> Any:
        if "_statereel" not in vars(loop):
            loop._statereel = _attach(loop)
        if loop._statereel is None:
            return original(loop, *args, **kwargs)
        return hook(*loop._statereel, partial(original, loop, *args, **kwargs), loop, *args)

    setattr(_loop.PregelLoop, name, method)


def _attach(loop: Any) -> tuple[Watcher, Observer] | None:
    watcher = watcher_in(loop.manager)
    if watcher is None:
        for other in list(Watcher.active):
            other.guarded(other.missed)
    if _for_unwatched and loop.manager and (watcher is None or watcher.is_over):
        watcher = _for_unwatched(Loop(loop))
        if watcher:
            # New lists, since the old ones may be shared with the caller.
            loop.manager.handlers = [*loop.manager.handlers, watcher]
            loop.manager.inheritable_handlers = [*loop.manager.inheritable_handlers, watcher]
    if watcher is None:
        return None
    observer = watcher.guarded(lambda: watcher.observe(Loop(loop)))
    return None if observer is None else (watcher, observer)


def _first(watcher: Watcher, observer: Observer, original: Callable[[], Any], loop: Any) -> Any:
    before = loop.checkpoint["id"]
    updated = original()
    watcher.guarded(observer.began, loop.checkpoint["id"] != before)
    return updated


def _tick(watcher: Watcher, observer: Observer, original: Callable[[], bool], loop: Any) -> bool:
    watcher.before_step(observer)
    more = original()
    if more:
        watcher.guarded(observer.tasks_ready)
    return more


def _put_writes(
    watcher: Watcher, observer: Observer, original: Callable[[], None], loop: Any, task_id: str, writes: Any
) -> None:
    returned = list(writes)
    original()
    for (_, before), (_, after) in zip(returned, list(writes), strict=False):
        if before is not after:
            watcher.guarded(observer.converted, before, after)


def _after_tick(watcher: Watcher, observer: Observer, original: Callable[[], None], loop: Any) -> None:
    watcher.guarded(observer.before_writes)
    applied = False
    try:
        original()
        applied = True
    except GraphInterrupt:  # interrupt_after: the step itself is complete
        applied = True
        raise
    finally:
        watcher.guarded(observer.after_writes, applied)


def _leave(watcher: Watcher, observer: Observer, original: Callable[[], Any], loop: Any, *exception: Any) -> Any:
    watcher.guarded(observer.left, exception[1])
    return original()
