"""The interface between the patches and the code that records or replays a graph.

The patches report each step and each call to an Interceptor, which records it, and in a replay answers it.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol
from uuid import UUID
from weakref import WeakSet

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.store.base import BaseStore, Op

from statereel.compat.http import Interception, Request
from statereel.compat.loop import Loop
from statereel.compat.tool_use import ToolUse

_POLL_SECONDS = 0.01


class Missed(BaseException):
    """Raised in place of a call that has no recorded answer and may not be made for real.

    It is a BaseException, so that no retry, fallback or `except Exception` treats it as a failure.
    """

    # This is not an Exception, so an older LangChain's `agenerate` reads it as a result before it re-raises it.
    generations: tuple[Any, ...] = ()
    llm_output = None

    def __init__(self, is_settled: Callable[[], bool]) -> None:
        """It is raised only once `is_settled()`.

        Any sooner, it would cancel parallel real calls and lose their results.
        """
        super().__init__("This call has no recorded answer.")
        self.is_settled = is_settled

    def wait(self) -> None:
        while not self.is_settled() and asyncio._get_running_loop() is None:
            time.sleep(_POLL_SECONDS)

    async def await_settled(self) -> None:
        while not self.is_settled():
            await asyncio.sleep(_POLL_SECONDS)


class Stalled(Missed):
    """Blocks a call that was cancelled in the recording.

    It counts as a miss only if the call is not cancelled again.
    """


class CallAnswer(NamedTuple):
    """The value to return in place of making a call. It is wrapped because it may be None."""

    value: Any


class Reply(NamedTuple):
    """The recorded answer to a model call."""

    messages: list[Any]
    """One message, unless the call asked for several."""
    chunks: list[Any] | None = None
    """The chunks, if the call was recorded as a stream."""
    ending: Callable[[], BaseException] | None = None
    """Makes the error to raise after the chunks, if the stream failed or was not read to its end."""


@dataclass
class ModelRequest:
    """A model call that is about to be made."""

    model: Any
    messages: list[Any]
    options: dict[str, Any]
    """The call's keywords, such as `tools` and `stop`."""
    is_async: bool


class ToolObserver(Protocol):
    """Follows one tool call. `gave` is called with the tool's result, and returns it."""

    answer: CallAnswer | None
    """If set, the tool is not run and this is its result."""

    def gave(self, result: Any) -> Any: ...


class Observer(Protocol):
    """Follows the step loop of one graph or subgraph call. What it raises goes to `failed`, never into the graph."""

    def reading_log(self, task_id: str | None = None) -> Any:
        """Returns the log for clock readings made while this task's writes, or else the step's, are handled."""

    def began(self, has_new_checkpoint: bool) -> None:
        """The loop has taken its input, or resumed."""

    def tasks_ready(self) -> None:
        """A step's tasks are about to run."""

    def converted(self, returned: Any, written: Any) -> None:
        """LangGraph replaced a value that a node returned, as when it turns a dict into a message."""

    def before_writes(self) -> None:
        """The step's tasks have finished, and their writes are about to be applied."""

    def after_writes(self, applied: bool) -> None:
        """The step's writes were applied, or applying them failed."""

    def left(self, error: BaseException | None) -> None:
        """The loop has ended, normally or with this error."""


class Interceptor(BaseCallbackHandler):
    """The base of everything that records, replays or blocks a graph's calls.

    After `install()`, put one among the callbacks of a call. As a callback handler it reaches every subgraph.
    """

    run_inline = True
    active: ClassVar[WeakSet["Interceptor"]] = WeakSet()
    """The interceptors that are told when a graph is called without any interceptor, and that may claim a thread."""
    changing: ClassVar[WeakSet["Interceptor"]] = WeakSet()
    """The interceptors whose `change_request` is called."""

    is_replaying = False
    answers_models = False
    """Whether model calls get recorded answers."""
    sends_whole_history = False
    """Whether models must send all messages, because the history that the provider has kept may be out of date."""
    is_too_deep = False
    """Whether it gave up on subgraphs that are nested too deep. The graphs inside its call are then left alone."""
    is_over = False
    """Whether its graph call has ended. A task that was left running may still refer to it."""
    has_left = False
    """Whether its `intercepted_by` block has ended."""

    def observe(self, loop: Loop) -> Observer | None:
        """Returns the observer for a graph or subgraph call that is beginning, or None to ignore the call."""
        raise NotImplementedError

    def before_step(self, observer: Any) -> None:
        """Called before each step. This and the next five methods may raise into the graph, to stop or pause it."""

    def before_tasks(self, observer: Any) -> None:
        """Called when a step's tasks are known, before they run."""

    def before_applying(self, observer: Any) -> None:
        """Called before a step's writes are applied."""

    def change_request(self, request: ModelRequest, run_id: UUID, metadata: Any) -> ModelRequest | None:
        """Returns the request to send in place of this one, or None. It may be asked twice about one `run_id`."""
        return None

    def model_answer(self, run_id: UUID, model: Any) -> Reply | None:
        """Returns the reply to a model call that has started, or None to call the model."""
        return None

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[ToolObserver]:
        """Returns a context manager that surrounds one tool call. `use` describes the call."""
        raise NotImplementedError

    def http_call(self, read_request: Callable[[], Request], context: Any) -> Interception | None:
        """Returns a context manager that surrounds one HTTP request, or None to ignore the request."""
        return None

    def effect(self, describe: Callable[[], tuple[str, str, str]], context: Any) -> None:
        """Called before a connection is opened or a program started. `describe` returns its kind, name and detail."""

    def reading_log_for(self, metadata: dict[str, Any], branch: tuple[int, ...]) -> Any:
        """Returns the log for the clock readings of the task with this metadata, if it has one."""

    def note_unlogged_reading(self, source: str, value: Any) -> None:
        """Called for a reading that no log takes: one inside a call, or while the graph is imported or built."""

    def is_running(self, task_id: str) -> bool:
        return False

    def claims_this_thread(self) -> bool:
        """Returns whether a call on this thread, with no context to identify it, counts as made by one of its nodes."""
        return False

    def owns_this_thread(self) -> bool:
        """Like `claims_this_thread` but stricter, since it decides whether a graph's checkpoints are dropped."""
        return False

    def store_used(self, store: BaseStore, task_id: str, ops: list[Op], results: list[Any]) -> None:
        """Called after a task has used a long-term store."""

    def overlay_for(self, store: BaseStore) -> BaseStore | None:
        """Returns the overlay that gets a task's calls to this store, if there is one."""
        return None

    @property
    def has_store_overlay(self) -> bool:
        """Whether the run has a store overlay. Its nodes' writes to any checkpointer are then dropped."""
        return False

    def note_unrecorded_graph(self) -> None:
        """Called when a graph starts in this process with no interceptor among its callbacks."""

    def failed(self, error: Exception) -> None:
        """Called with an error that the interceptor itself raised."""
        raise NotImplementedError

    @property
    def has_failed(self) -> bool:
        raise NotImplementedError

    def guarded(self, action: Callable[..., Any], *args: Any) -> Any:
        """Calls `action`, and passes what it raises to `failed`. Does nothing after a failure or the call's end."""
        if self.has_failed or self.is_over:
            return None
        try:
            return action(*args)
        except Exception as error:
            self.failed(error)
            return None


def interceptor_in(callbacks: Any) -> Interceptor | None:
    """Returns the interceptor among these callbacks. If a recorded graph records another, that is the innermost."""
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return next((handler for handler in reversed(handlers) if isinstance(handler, Interceptor)), None)
