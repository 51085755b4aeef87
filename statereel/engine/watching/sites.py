"""Where in a program's own code a graph was compiled, and where it is called. Both are read off the stack."""

import inspect
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langgraph.pregel import Pregel

from statereel.adapter.graph_hooks import identity_of
from statereel.own_code import is_users_file

MODULE_LEVEL = "<module>"
_MOST_PLACES = 8
_LONGEST_LITERAL = 200


class Argument(NamedTuple):
    """What is known of a value without keeping it."""

    literal: str | None
    """Its source, if it is plain enough to be written in a target."""
    is_default: bool
    is_dict: bool


class Place(NamedTuple):
    """A call that is under way in the program's own code."""

    code: CodeType
    offset: int
    module: str
    arguments: tuple[tuple[str, Argument], ...] = ()
    """Those of the function itself, if its module can name it."""
    is_called_by_next: bool = False
    """No library stands between this place and the next one out."""

    @property
    def file(self) -> str:
        return self.code.co_filename

    @property
    def is_module_level(self) -> bool:
        return self.code.co_name == MODULE_LEVEL

    @property
    def end(self) -> tuple[int | None, int | None]:
        """The line and the column at which the call's expression ends."""
        _, line, _, column = list(self.code.co_positions())[self.offset // 2]
        return line, column


Site = tuple[Place, ...]
"""Innermost first."""


class Calling(NamedTuple):
    functions: frozenset[CodeType]
    """Those that are under way."""
    importing: Site
    """The module-level lines that are under way. Importing such a module might call the graph again."""


_sites: WeakKeyDictionary[object, Site] = WeakKeyDictionary()


def note_compiled(graph: Pregel) -> None:
    with suppress(Exception):  # the graph is then just not importable
        if identity_of(graph) not in _sites:
            _sites[identity_of(graph)] = _site(sys._getframe())


def site_of(graph: Pregel) -> Site | None:
    """None if it was compiled before recording began."""
    return _sites.get(identity_of(graph))


def calling_now() -> Calling:
    frames = list(_users_frames(sys._getframe()))
    if threading.current_thread() is not threading.main_thread():
        frames += _users_frames(sys._current_frames().get(threading.main_thread().ident or 0))
    return Calling(
        functions=frozenset(frame.f_code for frame in frames),
        importing=tuple(_place(frame) for frame in frames if frame.f_code.co_name == MODULE_LEVEL),
    )


def _users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if is_users_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _place(frame: FrameType) -> Place:
    return Place(frame.f_code, frame.f_lasti, module=frame.f_globals.get("__name__", ""))


def _site(innermost: FrameType) -> Site:
    places = []
    for frame in _users_frames(innermost):
        is_direct = frame.f_back is not None and is_users_file(frame.f_back.f_code.co_filename)
        places.append(_place(frame)._replace(arguments=_arguments(frame), is_called_by_next=is_direct))
        if places[-1].is_module_level or len(places) == _MOST_PLACES:
            break
    return tuple(places)


def function_at(module_globals: dict[str, Any], code: CodeType) -> Any:
    """The module-level function that runs this code, as it is under its decorators; None if there is none."""
    named = module_globals.get(code.co_qualname)
    function = inspect.unwrap(named) if callable(named) else None
    return function if getattr(function, "__code__", None) is code else None


def _arguments(frame: FrameType) -> tuple[tuple[str, Argument], ...]:
    function = function_at(frame.f_globals, frame.f_code)
    if function is None:
        return ()
    parameters, values = _parameters(function), frame.f_locals
    found = []
    for name, parameter in parameters.items():
        value = values.get(name, parameter)
        is_rest = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_default = value is parameter.default or (is_rest and not value)
        found.append((name, Argument(None if is_rest else _literal(value), is_default, isinstance(value, dict))))
    return tuple(found)


@lru_cache(maxsize=256)
def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _literal(value: Any) -> str | None:
    items = value if type(value) in (list, tuple) and len(value) < _LONGEST_LITERAL else [value]
    if not all(item is None or type(item) in (str, int, float, bool) for item in items):
        return None
    return text if len(text := repr(value)) <= _LONGEST_LITERAL else None
