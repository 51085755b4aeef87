"""Patches the output streams and `logging`, to tell a listener what its task prints and logs.

`sys.stdout` stays the program's own object. While a task runs, that object gets its own `write` attribute, which calls
the real one. Logs are seen in `Logger.filter`, so no handler or level changes, and no frame of statereel's is on the
stack when a handler runs.
"""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from types import FrameType
from typing import Any, Literal, Protocol
from weakref import WeakValueDictionary

from langchain_core.runnables.config import var_child_runnable_config

from statereel.compat.interceptor import Interceptor, interceptor_in
from statereel.compat.loop import task_id_in

Stream = Literal["stdout", "stderr"]
_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
# Functions, by module. Output that is written from inside one was already recorded, or is a debugger's.
_NOT_THE_TASKS = {
    "logging": {"callHandlers"},
    "bdb": {"dispatch_line", "dispatch_call", "dispatch_return", "dispatch_exception", "dispatch_opcode"},
    __name__: {"__call__"},
}


class _Listener(Protocol):
    """Receives the output of one task."""

    interceptor: Interceptor
    task_id: str

    def wrote(self, stream: Stream, text: str, caller: FrameType) -> None: ...
    def logged(self, record: logging.LogRecord, caller: FrameType) -> None: ...


_lock = threading.RLock()
_listeners: WeakValueDictionary[tuple[int, str], _Listener] = WeakValueDictionary()
_taps: dict[int, "_Tap"] = {}


def listen(listener: _Listener) -> None:
    """Starts sending a task's output to the listener. The streams are looked up each time, as they may be replaced."""
    with _lock:
        _patch_logging()
        _listeners[id(listener.interceptor), listener.task_id] = listener
        for name in _STREAMS:
            stream = getattr(sys, name, None)
            if id(stream) not in _taps:
                with suppress(AttributeError, TypeError):  # there is no stream, or it takes no attributes
                    _taps[id(stream)] = _Tap(stream, name)


def stop_listening(listener: _Listener) -> None:
    """Removes the listener. After the last one, the streams get their own `write` back."""
    with _lock:
        _listeners.pop((id(listener.interceptor), listener.task_id), None)
        # The tasks of an abandoned call never report their end.
        if all(other.interceptor.is_over or other.interceptor.has_failed for other in _listeners.values()):
            while _taps:
                _taps.popitem()[1].remove()


class _Tap:
    """Replaces one stream's `write`."""

    def __init__(self, stream: Any, name: Stream) -> None:
        self._stream, self._name = stream, name
        self._write: Callable[..., Any] = stream.write
        self._was_own = "write" in vars(stream)
        vars(stream)["write"] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        written = self._write(*args, **kwargs)
        with suppress(Exception):
            caller = sys._getframe(1)
            if isinstance(args[0], str) and (listener := _listener_of(caller)):
                listener.interceptor.guarded(listener.wrote, self._name, args[0], caller)
        return written

    def remove(self) -> None:
        attributes = vars(self._stream)
        if attributes.get("write") is not self:
            return  # the program has replaced it since
        if self._was_own:
            attributes["write"] = self._write
        else:
            del attributes["write"]


@cache
def _patch_logging() -> None:
    original = logging.Logger.filter

    @wraps(original)
    def filter(logger: logging.Logger, record: logging.LogRecord) -> Any:
        passed: Any = original(logger, record)
        with suppress(Exception):
            caller = sys._getframe(1)
            if passed and (listener := _listener_of(caller)) and record.levelno >= _lowest_level(logger):
                # From Python 3.12 on, a filter may return another record.
                kept = passed if isinstance(passed, logging.LogRecord) else record
                listener.interceptor.guarded(listener.logged, kept, caller)
        return passed

    logging.Logger.filter = filter  # type: ignore[method-assign, assignment]


def _lowest_level(logger: logging.Logger) -> int:
    """Returns the lowest level that any handler of this logger accepts."""
    levels: list[int] = []
    current: logging.Logger | None = logger
    while current:
        levels += [handler.level for handler in current.handlers if not isinstance(handler, logging.NullHandler)]
        current = current.parent if current.propagate else None
    return min(levels, default=logging.WARNING)


def _listener_of(caller: FrameType) -> _Listener | None:
    config = var_child_runnable_config.get()
    if not config:
        return None
    frame: FrameType | None = caller
    while frame:
        if frame.f_code.co_name in _NOT_THE_TASKS.get(frame.f_globals.get("__name__", ""), ()):
            return None
        frame = frame.f_back
    return _listeners.get((id(interceptor_in(config.get("callbacks"))), task_id_in(config.get("metadata"))))
