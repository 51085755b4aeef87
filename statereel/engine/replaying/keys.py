"""A model client wants a key when it is built, even if it is never called."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from statereel.engine.loading.variables import missing_variable
from statereel.errors import Refused

T = TypeVar("T")

_STAND_IN = "statereel-had-no-key"
_USUAL = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")


@contextmanager
def _set(name: str) -> Iterator[None]:
    os.environ[name] = _STAND_IN
    try:
        yield
    finally:
        if os.environ.get(name) == _STAND_IN:
            del os.environ[name]


@contextmanager
def stand_in_keys(are_wanted: bool) -> Iterator[None]:
    """For the clients that nodes build. Enter it once the graph is imported, which may load a .env."""
    with ExitStack() as stack:
        for name in _USUAL:
            if are_wanted and name not in os.environ:
                stack.enter_context(_set(name))
        yield


def despite_missing_keys(action: Callable[[], T]) -> T:
    """For those that are built on import. A stand-in that was set beforehand would hide the key in a .env."""
    with ExitStack() as stack:
        while True:
            try:
                return action()
            except Refused as refusal:
                name = missing_variable(refusal.__cause__) if refusal.__cause__ else None
                if name is None or name in os.environ or not name.endswith("_API_KEY"):
                    raise
                stack.enter_context(_set(name))
