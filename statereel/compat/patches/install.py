"""Calls a watcher from LangGraph's step loop.

Streams hand over live references, and only after the next nodes have started; they also leave out reducers, the order
of writes and unknown subgraphs. A loop with no watcher runs as it always does.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.pregel import _loop

from statereel.compat.loop import Loop, RestoringSaver
from statereel.compat.patches.clock import wrap_clocks
from statereel.compat.patches.compiled_graphs import watch_calls
from statereel.compat.patches.connections import wrap_outside
from statereel.compat.patches.model_and_tool_calls import wrap_bypassing_classes, wrap_calls
from statereel.compat.selfcheck import check
from statereel.compat.task_context import working, wrap_nodes, wrap_threads
from statereel.compat.watcher import Observer, Watcher, watcher_in

_for_unwatched: Callable[[Loop], Watcher | None] | None = None


def offer_unwatched(watcher_for: Callable[[Loop], Watcher | None]) -> None:
    """Has each call that comes with no watcher offered to this function, which must not raise."""
    global _for_unwatched
    _for_unwatched = watcher_for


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
    wrap_calls()
    wrap_bypassing_classes()
    wrap_nodes()
    wrap_threads()
    wrap_clocks()
    wrap_outside()
    watch_calls()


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
            if other.is_shielding and other.owns_this_thread() and loop.checkpointer:
                Loop(loop).save_to(RestoringSaver(lambda ns: None))
                return None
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
    with working(tape=observer.tape):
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
    with working(tape=partial(observer.tape, task_id)):
        original()
    for (_, before), (_, after) in zip(returned, list(writes), strict=False):
        if before is not after:
            watcher.guarded(observer.converted, before, after)


def _after_tick(watcher: Watcher, observer: Observer, original: Callable[[], None], loop: Any) -> None:
    watcher.before_applying(observer)
    watcher.guarded(observer.before_writes)
    applied = False
    try:
        with working(tape=observer.tape):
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
