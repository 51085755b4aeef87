"""Patches compiled graphs, so that their step loop and their nodes report to an interceptor.

LangGraph's streams are not enough for recording. They pass live objects, and only after the next nodes have started.
They also leave out reducers, the order of writes and undeclared subgraphs. A loop with no interceptor runs unchanged.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial, wraps
from typing import Any
from weakref import WeakValueDictionary

from langgraph._internal._runnable import RunnableSeq
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel, _loop

from statereel.compat.interceptor import Interceptor, Observer, interceptor_in
from statereel.compat.loop import Loop, RestoringSaver
from statereel.compat.names import NAMESPACE_KEY
from statereel.compat.task_context import changed_context

_called: WeakValueDictionary[int, Pregel] = WeakValueDictionary()
_for_other_calls: Callable[[Loop], Interceptor | None] | None = None

# The step loop


def patch_step_loop() -> None:
    _wrap("_first", _first)
    _wrap("tick", _tick)
    _wrap("put_writes", _put_writes)
    _wrap("after_tick", _after_tick)
    _wrap("_suppress_interrupt", _leave)


def intercept_other_calls(make_interceptor: Callable[[Loop], Interceptor | None]) -> None:
    """Sets the function that may supply an interceptor for each graph call that has none. It must not raise."""
    global _for_other_calls
    _for_other_calls = make_interceptor


def _wrap(name: str, hook: Callable[..., Any]) -> None:
    """Replaces a method of the loop. `hook` gets the interceptor, the observer, the original call and its arguments."""
    original = getattr(_loop.PregelLoop, name)

    @wraps(original)
    def method(loop: Any, *args: Any, **kwargs: Any) -> Any:
        if "_statereel" not in vars(loop):
            loop._statereel = _attach(loop)
        if loop._statereel is None:
            return original(loop, *args, **kwargs)
        return hook(*loop._statereel, partial(original, loop, *args, **kwargs), loop, *args)

    setattr(_loop.PregelLoop, name, method)


def _attach(loop: Any) -> tuple[Interceptor, Observer] | None:
    """Finds the loop's interceptor and its observer. This runs once for each loop, at its first patched method."""
    interceptor = interceptor_in(loop.manager)
    if interceptor is None:
        for other in list(Interceptor.active):
            other.guarded(other.note_unrecorded_graph)
            if other.has_store_overlay and other.owns_this_thread() and loop.checkpointer:
                Loop(loop).save_to(RestoringSaver(lambda ns: None))
                return None
    if (
        _for_other_calls
        and loop.manager
        and (interceptor is None or (interceptor.is_over and not interceptor.is_too_deep))
    ):
        interceptor = _for_other_calls(Loop(loop))
        if interceptor:
            # New lists, since the old ones may be shared with the caller.
            loop.manager.handlers = [*loop.manager.handlers, interceptor]
            loop.manager.inheritable_handlers = [*loop.manager.inheritable_handlers, interceptor]
    if interceptor is None:
        return None
    observer = interceptor.guarded(lambda: interceptor.observe(Loop(loop)))
    return None if observer is None else (interceptor, observer)


def _first(interceptor: Interceptor, observer: Observer, original: Callable[[], Any], loop: Any) -> Any:
    before = loop.checkpoint["id"]
    with changed_context(reading_log=observer.reading_log):
        updated = original()
    interceptor.guarded(observer.began, loop.checkpoint["id"] != before)
    return updated


def _tick(interceptor: Interceptor, observer: Observer, original: Callable[[], bool], loop: Any) -> bool:
    interceptor.before_step(observer)
    more = original()
    if more:
        interceptor.before_tasks(observer)
        interceptor.guarded(observer.tasks_ready)
    return more


def _put_writes(
    interceptor: Interceptor, observer: Observer, original: Callable[[], None], loop: Any, task_id: str, writes: Any
) -> None:
    returned = list(writes)
    with changed_context(reading_log=partial(observer.reading_log, task_id)):
        original()
    for (_, before), (_, after) in zip(returned, list(writes), strict=False):
        if before is not after:
            interceptor.guarded(observer.converted, before, after)


def _after_tick(interceptor: Interceptor, observer: Observer, original: Callable[[], None], loop: Any) -> None:
    interceptor.before_applying(observer)
    interceptor.guarded(observer.before_writes)
    applied = False
    try:
        with changed_context(reading_log=observer.reading_log):
            original()
        applied = True
    except GraphInterrupt:  # interrupt_after: the step itself is complete
        applied = True
        raise
    finally:
        interceptor.guarded(observer.after_writes, applied)


def _leave(
    interceptor: Interceptor, observer: Observer, original: Callable[[], Any], loop: Any, *exception: Any
) -> Any:
    interceptor.guarded(observer.left, exception[1])
    return original()


# Nodes


def patch_nodes() -> None:
    """Sets the TaskContext for all parts of a node.

    LangGraph sets no config while it reads the state for a node's routers, although that calls reducers.
    """
    invoke, ainvoke = RunnableSeq.invoke, RunnableSeq.ainvoke

    @wraps(invoke)
    def invoke_as_task(node: Any, input: Any, config: Any = None, **options: Any) -> Any:
        with _as_task(config):
            return invoke(node, input, config, **options)

    @wraps(ainvoke)
    async def ainvoke_as_task(node: Any, input: Any, config: Any = None, **options: Any) -> Any:
        with _as_task(config):
            return await ainvoke(node, input, config, **options)

    RunnableSeq.invoke, RunnableSeq.ainvoke = invoke_as_task, ainvoke_as_task  # type: ignore[method-assign, assignment]


def _as_task(config: Any) -> AbstractContextManager[None]:
    interceptor = interceptor_in(config.get("callbacks")) if config else None
    if interceptor is None or NAMESPACE_KEY not in (metadata := config.get("metadata") or {}):
        return nullcontext()
    return changed_context(
        interceptor=interceptor, metadata=metadata, branch=(), is_in_a_call=False, stream=None, reading_log=None
    )


# Which graph a loop belongs to


def patch_graph_calls() -> None:
    """Remembers each graph that is called, because a step loop has no reference to its graph."""
    defaults = Pregel._defaults

    @wraps(defaults)
    def before_call(graph: Pregel, *args: Any, **kwargs: Any) -> Any:
        _called[id(graph.nodes)] = graph
        return defaults(graph, *args, **kwargs)

    Pregel._defaults = before_call  # type: ignore[method-assign, assignment]


def patch_compiling(compiled: Callable[[Pregel], None]) -> None:
    """Calls `compiled`, which must not raise, with each graph that is compiled from now on."""
    validate = Pregel.validate

    @wraps(validate)
    def after_compiling(graph: Pregel) -> Any:
        result = validate(graph)
        compiled(graph)
        return result

    Pregel.validate = after_compiling  # type: ignore[method-assign, assignment]


def graph_of(loop: Loop) -> Pregel | None:
    """Returns the compiled graph that this loop is running."""
    return _called.get(id(loop.nodes))


def identity_of(graph: Pregel) -> Any:
    """Returns an object that a graph shares with its copies, such as `with_config` makes, and with no other graph."""
    return next(iter(graph.nodes.values()), graph)
