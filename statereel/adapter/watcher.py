"""What the hooks call. A watcher is a callback handler, so it reaches each graph that callbacks do."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple, Protocol
from uuid import UUID
from weakref import WeakSet

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.store.base import BaseStore, Op

from statereel.adapter.loop import Loop
from statereel.adapter.tool_use import ToolUse


class Missed(BaseException):
    """Ends a call that may not be made. No retry, fallback or `except Exception` takes it for a failure."""

    def __init__(self, is_settled: Callable[[], bool]) -> None:
        """It is held back until `is_settled()`, or it would cancel the real calls beside it and lose their results."""
        super().__init__("This call has no recorded answer.")
        self.is_settled = is_settled


class Given(NamedTuple):
    """Boxes what a tool call is answered with, which may be None."""

    value: Any


class ToolObserver(Protocol):
    answer: Given | None
    """If set, the tool is not run."""

    def gave(self, result: Any) -> Any: ...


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

    replays_models = False
    is_over = False
    """Its call has ended, though a task that was left behind may still carry it."""

    def observe(self, loop: Loop) -> Observer | None:
        raise NotImplementedError

    def before_step(self, observer: Any) -> None:
        """A driver may raise into the graph from here, and from the next three."""

    def before_applying(self, observer: Any) -> None:
        pass

    def model_answer(self, run_id: UUID) -> AIMessage | None:
        """The reply to a call that has started; None to call the model."""
        return None

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[ToolObserver]:
        raise NotImplementedError

    def claims_this_thread(self) -> bool:
        """Whether a call that is made here with no config at all is one of its nodes'."""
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
