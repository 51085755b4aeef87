"""The event loop that runs a graph's async parts, and the thread on which its code is imported and built.

The two share a thread, as they do in the graph's own program, because something that a module opens, such as a
SQLite connection, may be bound to that thread. The loop outlives a run, because a module's async clients stay
bound to the first loop that they use.

There are three kinds, since the caller may be on the main thread, on another thread, or async itself.
"""

import asyncio
import atexit
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from statereel.compat.interceptor import Missed

T = TypeVar("T")
_this_thread = threading.local()
_making_loop = threading.Lock()


class EventLoop(ABC):
    """Lets sync code run async work on an event loop."""

    is_callers = False
    """True if the caller is async, and so expects the behaviour of `ainvoke`."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    @abstractmethod
    def run(self, work: Awaitable[T]) -> T:
        """Runs async work, and blocks until it has a result."""

    def call(self, function: Callable[[], T]) -> T:
        """Calls sync code that imports or builds a graph, on the thread where that belongs."""
        return function()

    @contextmanager
    def enter(self, manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
        """Enters an async context manager. One task both enters and leaves it, as a task group inside it requires."""
        entered: asyncio.Future[T] = self._loop.create_future()
        leave = asyncio.Event()

        async def hold() -> None:
            async with manager as value:
                entered.set_result(value)
                await leave.wait()

        async def start() -> asyncio.Task[None]:
            holder = asyncio.create_task(hold())
            either: list[asyncio.Future[Any]] = [holder, entered]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                holder.cancel()
                raise
            if not entered.done():
                holder.result()
            return holder

        async def finish(holder: asyncio.Task[None]) -> None:
            leave.set()
            await holder

        holder = self.run(start())
        try:
            yield entered.result()
        finally:
            self._clean_up(finish(holder))

    def _clean_up(self, work: Awaitable[None]) -> None:
        self.run(work)


class _MainLoop(EventLoop):
    """A loop that runs on the main thread, only while that thread waits for a result."""

    def run(self, work: Awaitable[T]) -> T:
        with _running_loop_set_aside():
            task = self._loop.create_task(_awaited(work))
            try:
                self._run_until_done(task, expected=None)
            except BaseException as interruption:  # Ctrl-C: the task must not wake up in the next run
                task.cancel()
                self._run_until_done(task, expected=interruption)
                if not task.cancelled():
                    task.exception()  # or asyncio logs it as lost
                raise
        return task.result()

    def _run_until_done(self, task: asyncio.Task[Any], expected: BaseException | None) -> None:
        """Restarts the loop as needed: SystemExit and KeyboardInterrupt stop it at each task that they pass through."""
        finished = self._loop.create_task(asyncio.wait([task]))
        while not finished.done():
            try:
                self._loop.run_until_complete(finished)
            except (SystemExit, KeyboardInterrupt) as error:
                if isinstance(error, KeyboardInterrupt) and error is not expected:
                    finished.cancel()
                    raise

    @property
    def is_running(self) -> bool:
        return self._loop.is_running()

    def close(self) -> None:
        """Cancels what is left. `asyncio.Runner.close` would start a thread, which Python 3.12 forbids at exit."""
        if left := asyncio.all_tasks(self._loop):
            for task in left:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(left))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()


class _BackgroundLoop(EventLoop):
    """A loop on a thread of its own, shared by all other threads, since they may run graphs with the same clients at
    once.
    """

    def run(self, work: Awaitable[T]) -> T:
        return asyncio.run_coroutine_threadsafe(_awaited(work), self._loop).result()


class CallersLoop(EventLoop):
    """The running loop of an async caller, lent to the thread that runs a graph for that caller."""

    is_callers = True

    def __init__(self) -> None:
        super().__init__(asyncio.get_running_loop())
        self._task: asyncio.Task[Any] | None = None
        self._cancelled: BaseException | None = None

    async def lend(self, work: Callable[[], T], on_cancel: BaseException) -> T:
        """Runs `work` on a new thread, and awaits it.

        If the caller is cancelled, the graph is cancelled too, and `run` raises `on_cancel` inside `work`.
        """

        def borrow() -> T:
            _this_thread.loop = self
            return work()

        # Not the loop's own executor: many runs at once would leave no thread for their graphs' sync nodes.
        executor = ThreadPoolExecutor(1, "statereel")
        running = self._loop.run_in_executor(executor, copy_context().run, borrow)
        executor.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self._cancelled = on_cancel
            if self._task:
                self._task.cancel()
            with suppress(BaseException):  # the runner stores how the run ended, and closes what it opened
                await asyncio.shield(running)
            raise

    def run(self, work: Awaitable[T]) -> T:
        return asyncio.run_coroutine_threadsafe(self._until_cancelled(work), self._loop).result()

    async def _until_cancelled(self, work: Awaitable[T]) -> T:
        self._task = asyncio.ensure_future(work)
        if self._cancelled:
            self._task.cancel()
        try:
            return await self._task
        except asyncio.CancelledError:
            if self._cancelled:
                raise self._cancelled from None
            raise

    def call(self, function: Callable[[], T]) -> T:
        result: Future[T] = Future()

        def call_here() -> None:
            try:
                with _running_loop_set_aside():  # the code may call asyncio.run
                    result.set_result(function())
            except BaseException as error:
                result.set_exception(error)

        self._loop.call_soon_threadsafe(call_here)
        return result.result()

    def _clean_up(self, work: Awaitable[None]) -> None:
        asyncio.run_coroutine_threadsafe(_awaited(work), self._loop).result()


def current_loop() -> EventLoop:
    """Returns the loop that this thread should use for a graph."""
    if lent := getattr(_this_thread, "loop", None):
        return lent
    # A project may set a policy as it is imported, as async psycopg needs on Windows. Each kind gets its own loop.
    policy: Any = type(_event_loop_policy())
    if threading.current_thread() is threading.main_thread() and not _main_loop(policy).is_running:
        return _main_loop(policy)
    with _making_loop:
        return _background_loop(policy)


def _event_loop_policy() -> object:
    """Returns the policy without a warning. Python 3.14 deprecates the public name, and 3.16 has no policies."""
    quiet = getattr(asyncio.events, "_get_event_loop_policy", None)
    return (quiet or getattr(asyncio, "get_event_loop_policy", object))()


def _new_loop() -> asyncio.AbstractEventLoop:
    def report(loop: asyncio.AbstractEventLoop, about: dict[str, Any]) -> None:
        if not isinstance(about.get("exception"), Missed):  # in a node's background task; the run reports it
            loop.default_exception_handler(about)

    loop = asyncio.new_event_loop()
    loop.set_exception_handler(report)
    return loop


@cache
def _main_loop(policy: type) -> _MainLoop:
    loop = _MainLoop(_new_loop())
    atexit.register(loop.close)
    return loop


@cache
def _background_loop(policy: type) -> _BackgroundLoop:
    loop = _new_loop()

    def keep_running() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # a node's; it reaches that node's caller too
                loop.run_forever()

    threading.Thread(target=keep_running, name="statereel-loop", daemon=True).start()
    return _BackgroundLoop(loop)


@contextmanager
def _running_loop_set_aside() -> Iterator[None]:
    """Lets another loop run on this thread while its own loop, such as a notebook's, is blocked in a call to
    statereel.
    """
    outer = asyncio._get_running_loop()
    if outer is None:
        yield
        return
    task = asyncio.current_task()
    if task:
        asyncio._leave_task(outer, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if task:
            asyncio._enter_task(outer, task)


async def _awaited(work: Awaitable[T]) -> T:
    return await work
