"""What the hooks call. A watcher is a callback handler, so it reaches each graph that callbacks do."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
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
    """Ends a call that may not be made. No retry, fallback or `except Exception` takes it for a failure."""

    # Before it raises this again, an older LangChain's `agenerate` reads it as a result, since it is no Exception.
    generations: tuple[Any, ...] = ()
    llm_output = None

    def __init__(self, is_settled: Callable[[], bool]) -> None:
        """It is held back until `is_settled()`, or it would cancel the real calls beside it and lose their results."""
        super().__init__("This call has no recorded answer.")
        self.is_settled = is_settled

    def wait(self) -> None:
        while not self.is_settled() and asyncio._get_running_loop() is None:
            time.sleep(_POLL_SECONDS)

    async def await_settled(self) -> None:
        while not self.is_settled():
            await asyncio.sleep(_POLL_SECONDS)


class Stalled(Missed):
    """Holds up a call that was cancelled in the recording. It is a miss only if nobody cancels it again."""


class Given(NamedTuple):
    """Boxes what a tool call is answered with, which may be None."""

    value: Any


class Reply(NamedTuple):
    """What a model call is answered with."""

    messages: list[Any]
    """One, unless several were asked for."""
    chunks: list[Any] | None = None
    """If it was recorded as a stream."""
    ending: Callable[[], BaseException] | None = None
    """What to raise after those chunks, if the stream failed or was not read to its end."""


class ToolObserver(Protocol):
    answer: Given | None
    """If set, the tool is not run."""

    def gave(self, result: Any) -> Any: ...


class Observer(Protocol):
    """Follows one loop. What it raises goes to `Watcher.failed`, and never into the graph."""

    def tape(self, task_id: str | None = None) -> Any:
        """For what LangGraph and the reducers read while they handle this task's writes, or the step's."""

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

    is_replaying = False
    answers_models = False
    sends_whole_history = False
    """Whether the history may differ from the one that a provider has kept of the conversation."""
    is_over = False
    """Its call has ended, though a task that was left behind may still carry it."""
    has_left = False
    """The same, for one that `surrounded_by` was given."""

    def observe(self, loop: Loop) -> Observer | None:
        raise NotImplementedError

    def before_step(self, observer: Any) -> None:
        """A driver may raise into the graph from here, and from the next three."""

    def before_applying(self, observer: Any) -> None:
        pass

    def model_answer(self, run_id: UUID, model: Any) -> Reply | None:
        """The reply to a call that has started; None to call the model."""
        return None

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[ToolObserver]:
        raise NotImplementedError

    def http_call(self, read_request: Callable[[], Request], origin: Any) -> Interception | None:
        return None

    def effect(self, describe: Callable[[], tuple[str, str, str]], origin: Any) -> None:
        """A connection is about to be opened, or a program started. `describe` gives its kind, name and detail."""

    def tape_for(self, metadata: dict[str, Any], branch: tuple[int, ...]) -> Any:
        """Where a task's readings of the clock go."""

    def note_untaped(self, source: str, value: Any) -> None:
        """A reading was made where there is no tape: within a call, or while the graph is imported or built."""

    def is_running(self, task_id: str) -> bool:
        return False

    def claims_this_thread(self) -> bool:
        """Whether a call that is made here, with nothing to say whose it is, counts as one of its nodes'."""
        return False

    def owns_this_thread(self) -> bool:
        """The same for a whole graph, whose checkpoints must not be dropped on a guess."""
        return False

    def store_used(self, store: BaseStore, task_id: str, ops: list[Op], results: list[Any]) -> None:
        pass

    def stand_in_for(self, store: BaseStore) -> BaseStore | None:
        """The store that is to get a task's calls of this one, if any."""
        return None

    @property
    def is_shielding(self) -> bool:
        """Whether its nodes are kept from writing to any checkpointer."""
        return False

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


def watcher_in(callbacks: Any) -> Watcher | None:
    """The innermost one, where a recorded graph itself records another."""
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return next((handler for handler in reversed(handlers) if isinstance(handler, Watcher)), None)
