"""Finds the watcher and the task that running code works for, also where it does not carry their callbacks.

A node may give a chain other callbacks, or hand work to a thread, and a reducer has no config at all. Replay must not
lose sight of a call that is made there, or it would be made for real.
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
from statereel.compat.loop import task_id_in
from statereel.compat.names import NAMESPACE_KEY
from statereel.compat.watcher import Watcher, watcher_in


@dataclass(slots=True)
class Origin:
    """On whose behalf code is running. It is shared, so it is never changed."""

    stamp: int = 0
    """A thread's context and what it was handed may both have an Origin. The later one holds."""
    watcher: Watcher | None = None
    tool: Any = None
    """The watcher's record of the tool call that this is within, also through a subagent."""
    # The rest starts anew with each task.
    metadata: dict[str, Any] = field(default_factory=dict)
    """That of the task's config."""
    branch: tuple[int, ...] = ()
    """The position in each `gather` or thread pool on the way here."""
    is_in_a_call: bool = False
    """Within a model call, a tool call, a request or a use of the store, whose inner workings are not recorded."""
    stream: Any = None
    """The model's stream that is being read."""
    tape: Callable[[], Any] | None = None
    """Gives the tape for what LangGraph and the reducers read between tasks."""


class _Handed(threading.local):
    origin = Origin()
    """By the code that started this thread, or that submitted the job which it is on."""


_origin: ContextVar[Origin] = ContextVar("statereel_origin", default=Origin())  # noqa: B039 (it is never changed)
_handed = _Handed()
_stamps = count(1)
_MOST_SUBMITTERS = 1000
_submitted: WeakKeyDictionary[Any, Counter[Any]] = WeakKeyDictionary()


def here() -> Origin:
    origin, handed = _origin.get(), _handed.origin
    if handed.stamp > origin.stamp:
        origin = handed
    config = var_child_runnable_config.get()
    metadata = config.get("metadata") if config else None
    # Between the parts of a subgraph's node, the config is still that of the task around it.
    if not config or not metadata or origin.metadata.get(NAMESPACE_KEY, "").startswith(metadata.get(NAMESPACE_KEY, "")):
        return origin
    watcher = watcher_in(config.get("callbacks"))
    if watcher is None and not (origin.watcher and origin.watcher.is_running(task_id_in(metadata))):
        return origin  # a graph that the watcher does not follow
    return Origin(origin.stamp, watcher or origin.watcher, origin.tool, metadata)


def _changed(old: Origin, **changes: Any) -> Origin:
    """As `dataclasses.replace`, which is too slow for several calls in each step."""
    new = Origin(next(_stamps), old.watcher, old.tool, old.metadata, old.branch, old.is_in_a_call, old.stream, old.tape)
    for name, value in changes.items():
        setattr(new, name, value)
    return new


class working:
    """A context manager that runs its block with these fields of the Origin changed."""

    __slots__ = ("_changes", "_token")

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def __enter__(self) -> None:
        self._token = _origin.set(_changed(here(), **self._changes))

    def __exit__(self, *exception: object) -> None:
        _origin.reset(self._token)


@contextmanager
def surrounded_by(watcher: Watcher) -> Iterator[None]:
    try:
        with working(watcher=watcher, tool=None, is_in_a_call=False):
            yield
    finally:
        watcher.has_left = True


def watcher_of(callbacks: Any) -> Watcher | None:
    """For a model call, a tool call or a use of the store."""
    inherited = (var_child_runnable_config.get() or {}).get("callbacks")
    return watcher_in(callbacks) or watcher_in(inherited) or watcher_for(here())


def watcher_for(origin: Origin) -> Watcher | None:
    watcher = origin.watcher
    if watcher and not watcher.has_left and not watcher.is_over:
        return watcher
    if Watcher.active and (
        claiming := next((item for item in list(Watcher.active) if item.claims_this_thread()), None)
    ):
        return claiming
    # What a replayed node has left running must not become real once the replay is over.
    return watcher if watcher and watcher.is_replaying and origin.metadata else None


def patch_threads() -> None:
    """A thread gets no context from the code that it works for, so it is handed the Origin. Call this once."""
    submit: Any = ThreadPoolExecutor.submit
    start, gather = threading.Thread.start, asyncio.gather

    @wraps(submit)
    def submit_with_origin(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if (origin := here()).watcher:
            branch = origin.branch
            if origin.metadata and not module_of(sys._getframe(1)).startswith(("asyncio", "uvloop")):
                branch = (*branch, _position_in(pool, origin))  # asyncio's pool only stands in for a plain call
            function = partial(_run_as, _changed(origin, branch=branch), function)
        return submit(pool, function, *args, **kwargs)

    @wraps(start)
    def start_with_origin(thread: Any) -> None:
        # A library's thread may go on to serve other callers, or be a tracer's.
        if (origin := here()).watcher and origin.metadata and _is_started_by_own_code(sys._getframe(1)):
            thread.run = partial(_run_as, _changed(origin), thread.run)
        start(thread)

    @wraps(gather)
    def gather_in_branches(*work: Any, **options: Any) -> Any:
        origin = here() if len(work) > 1 and asyncio._get_running_loop() else None
        if origin is None or not origin.metadata or origin.is_in_a_call:
            return gather(*work, **options)
        tasks: dict[int, Any] = {}
        for position, item in enumerate(work):
            if asyncio.iscoroutine(item) and id(item) not in tasks:
                with working(branch=(*origin.branch, position)):
                    tasks[id(item)] = asyncio.ensure_future(item)  # as `gather` would, and a task copies the context
        return gather(*(tasks.get(id(item), item) for item in work), **options)

    ThreadPoolExecutor.submit = submit_with_origin  # type: ignore[method-assign]
    threading.Thread.start = start_with_origin  # type: ignore[method-assign, assignment]
    asyncio.gather = gather_in_branches


def _is_started_by_own_code(caller: FrameType | None) -> bool:
    while caller and module_of(caller).startswith("multiprocessing"):  # its ThreadPool has no `submit`
        caller = caller.f_back
    return caller is not None and is_users_frame(caller)


def _position_in(pool: Any, origin: Origin) -> int:
    """How many jobs this branch of this task has given the pool before."""
    counts, who = _submitted.setdefault(pool, Counter()), (origin.metadata.get(NAMESPACE_KEY), origin.branch)
    if len(counts) > _MOST_SUBMITTERS:
        counts.clear()
    counts[who] += 1
    return counts[who] - 1


def _run_as(origin: Origin, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    before, _handed.origin = _handed.origin, origin
    try:
        return function(*args, **kwargs)
    finally:
        _handed.origin = before
