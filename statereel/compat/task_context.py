"""Finds the interceptor and the task that running code belongs to, even where LangChain's callbacks do not reach.

A node may give a chain other callbacks, or pass work to a thread, and a reducer has no config at all. A replay must
still see a call that is made there, or the call would be made for real.
"""

import asyncio
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from itertools import count
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables.config import var_child_runnable_config

from statereel.base.user_code import is_users_frame, module_of
from statereel.compat.interceptor import Interceptor, interceptor_in
from statereel.compat.loop import task_id_in
from statereel.compat.names import NAMESPACE_KEY


@dataclass(slots=True)
class TaskContext:
    """Says which interceptor, task and call the running code belongs to. Instances are shared, so never change one."""

    stamp: int = 0
    """Rises with each new context. If both the ContextVar and the thread hold one, the later one applies."""
    interceptor: Interceptor | None = None
    tool: Any = None
    """The interceptor's record of the tool call that the code runs in, even through a subagent."""
    # The fields below are reset for each task.
    metadata: dict[str, Any] = field(default_factory=dict)
    """The metadata of the task's config."""
    branch: tuple[int, ...] = ()
    """The code's position in each `asyncio.gather` or thread pool between the task and here."""
    is_in_a_call: bool = False
    """Whether it runs inside a model call, tool call, request or store call, whose internals are not recorded."""
    is_in_a_model: bool = False
    """Whether that call is a model's. A model that calls another model has already had its request changed."""
    stream: Any = None
    """The model's stream that is being read."""
    reading_log: Callable[[], Any] | None = None
    """Returns the log for the clock readings that LangGraph and the reducers make between tasks."""


class _Inherited(threading.local):
    context = TaskContext()
    """The context of the code that started this thread, or that submitted the job which it is running."""


_context: ContextVar[TaskContext] = ContextVar("statereel_task_context", default=TaskContext())  # noqa: B039 (it is never changed)
_inherited = _Inherited()
_stamps = count(1)
_MOST_SUBMITTERS = 1000
_submitted: WeakKeyDictionary[Any, Counter[Any]] = WeakKeyDictionary()


def current_context() -> TaskContext:
    """Returns the context of the running code."""
    context, inherited = _context.get(), _inherited.context
    if inherited.stamp > context.stamp:
        context = inherited
    config = var_child_runnable_config.get()
    metadata = config.get("metadata") if config else None
    # Between the parts of a subgraph's node, the config is still that of the task around it.
    if (
        not config
        or not metadata
        or context.metadata.get(NAMESPACE_KEY, "").startswith(metadata.get(NAMESPACE_KEY, ""))
    ):
        return context
    interceptor = interceptor_in(config.get("callbacks"))
    if interceptor is None and not (context.interceptor and context.interceptor.is_running(task_id_in(metadata))):
        return context  # a graph that the interceptor does not record
    return TaskContext(context.stamp, interceptor or context.interceptor, context.tool, metadata)


def _changed(old: TaskContext, **changes: Any) -> TaskContext:
    """Works like `dataclasses.replace`, which is too slow for several calls in each step."""
    new = TaskContext(
        next(_stamps),
        old.interceptor,
        old.tool,
        old.metadata,
        old.branch,
        old.is_in_a_call,
        old.is_in_a_model,
        old.stream,
        old.reading_log,
    )
    for name, value in changes.items():
        setattr(new, name, value)
    return new


class changed_context:
    """A context manager that runs its block with these fields of the TaskContext changed."""

    __slots__ = ("_changes", "_token")

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def __enter__(self) -> None:
        self._token = _context.set(_changed(current_context(), **self._changes))

    def __exit__(self, *exception: object) -> None:
        _context.reset(self._token)


@contextmanager
def intercepted_by(interceptor: Interceptor) -> Iterator[None]:
    """Sends the calls that are made within the block to this interceptor, even if they have none of its callbacks."""
    try:
        with changed_context(interceptor=interceptor, tool=None, is_in_a_call=False):
            yield
    finally:
        interceptor.has_left = True


def interceptor_of(callbacks: Any) -> Interceptor | None:
    """Returns the interceptor for a model call, a tool call or a store call that was given these callbacks."""
    around = (var_child_runnable_config.get() or {}).get("callbacks")
    return interceptor_in(callbacks) or interceptor_in(around) or interceptor_for(current_context())


def interceptor_for(context: TaskContext) -> Interceptor | None:
    """Returns the context's interceptor while that is active, or else one that claims the current thread."""
    interceptor = context.interceptor
    if interceptor and not interceptor.has_left and not interceptor.is_over:
        return interceptor
    if Interceptor.active and (
        claiming := next((item for item in list(Interceptor.active) if item.claims_this_thread()), None)
    ):
        return claiming
    # Work that a replayed node left running must not make real calls once the replay is over.
    return interceptor if interceptor and interceptor.is_replaying and context.metadata else None


def patch_threads() -> None:
    """Passes the TaskContext to new threads and pool jobs, which inherit no ContextVars, and numbers parallel work."""
    submit: Any = ThreadPoolExecutor.submit
    start, gather = threading.Thread.start, asyncio.gather

    @wraps(submit)
    def submit_with_context(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if (context := current_context()).interceptor:
            branch = context.branch
            if context.metadata and not module_of(sys._getframe(1)).startswith(("asyncio", "uvloop")):
                branch = (*branch, _position_in(pool, context))  # asyncio's own pool just runs a blocking call
            function = partial(_run_as, _changed(context, branch=branch), function)
        return submit(pool, function, *args, **kwargs)

    @wraps(start)
    def start_with_context(thread: Any) -> None:
        # A thread that a library starts may later serve other callers, or belong to a tracer.
        if (
            (context := current_context()).interceptor
            and context.metadata
            and _is_started_by_own_code(sys._getframe(1))
        ):
            thread.run = partial(_run_as, _changed(context), thread.run)
        start(thread)

    @wraps(gather)
    def gather_in_branches(*work: Any, **options: Any) -> Any:
        context = current_context() if len(work) > 1 and asyncio._get_running_loop() else None
        if context is None or not context.metadata or context.is_in_a_call:
            return gather(*work, **options)
        tasks: dict[int, Any] = {}
        for position, item in enumerate(work):
            if asyncio.iscoroutine(item) and id(item) not in tasks:
                with changed_context(branch=(*context.branch, position)):
                    tasks[id(item)] = asyncio.ensure_future(item)  # as `gather` would, and a task copies the context
        return gather(*(tasks.get(id(item), item) for item in work), **options)

    ThreadPoolExecutor.submit = submit_with_context  # type: ignore[method-assign]
    threading.Thread.start = start_with_context  # type: ignore[method-assign, assignment]
    asyncio.gather = gather_in_branches


def _is_started_by_own_code(caller: FrameType | None) -> bool:
    while caller and module_of(caller).startswith("multiprocessing"):  # its ThreadPool has no `submit`
        caller = caller.f_back
    return caller is not None and is_users_frame(caller)


def _position_in(pool: Any, context: TaskContext) -> int:
    """Returns how many jobs this branch of this task has submitted to the pool before."""
    counts, who = _submitted.setdefault(pool, Counter()), (context.metadata.get(NAMESPACE_KEY), context.branch)
    if len(counts) > _MOST_SUBMITTERS:
        counts.clear()
    counts[who] += 1
    return counts[who] - 1


def _run_as(context: TaskContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    before, _inherited.context = _inherited.context, context
    try:
        return function(*args, **kwargs)
    finally:
        _inherited.context = before
