"""Patches the clock, `uuid4` and `random`, so that what a node reads can be recorded and returned again in a replay.

Outside a recorded task, each function behaves as before. A name that was imported before the patches were installed, as
by `from time import time`, still refers to the original function.
"""

import copyreg
import ctypes
import datetime as dt
import gc
import importlib
import importlib.util
import os
import pkgutil
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import BuiltinFunctionType, FrameType
from typing import Any, Protocol

from statereel.base.user_code import is_users_frame, module_of
from statereel.compat.task_context import current_context

WALL_CLOCKS = ("time", "time_ns", "datetime", "datetime aware", "datetime utcnow", "datetime today")
STOPWATCHES = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
_OF_A_MOMENT = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
"""Functions of `time` that use the current time when they get only this many arguments."""
_TRACERS = ("langchain_core.callbacks", "langchain_core.tracers", "langchain_core.runnables", "langsmith", "statereel")
"""The UUIDs that these modules make identify a trace or a statereel run, and are not the graph's own."""

_VERSION_4 = uuid.UUID(int=0, version=4).int
_FIXED_BITS = 0xF000_C000 << 48

_MOST_BITS = 1024

_real_time, _real_localtime = time.time, time.localtime
_places: dict[int, str] = {}
"""For the id of each original function of `time`, its importable name."""
_in_place: list[tuple[Any, str, Any, Any]] = []
"""Each patch as (owner, attribute name, original, replacement)."""


class _ReadingLog(Protocol):
    """Records a task's readings. `recording.clock_readings.ReadingLog` implements it."""

    def read(self, source: str, real: Any) -> Any:
        """Returns the value that the code should get, given that the source has just returned `real`."""

    def note_seeded(self) -> None: ...


def _current_log() -> _ReadingLog | None:
    context = current_context()
    if context.reading_log:
        return context.reading_log()
    if context.interceptor is None or context.is_in_a_call or not context.metadata:
        return None
    return context.interceptor.guarded(context.interceptor.reading_log_for, context.metadata, context.branch)


def _read(source: str, real: Any, caller: FrameType) -> Any:
    """Returns the reading for the caller. Libraries get the real clock, which they need for timeouts and signatures."""
    if not is_users_frame(caller):
        return real
    if log := _current_log():
        return log.read(source, real)
    if interceptor := current_context().interceptor:
        interceptor.note_unlogged_reading(source, real)
    return real


def patch_clocks() -> None:
    """Installs this module's patches."""
    _make_way_for_time_machine()
    for name in ("time", "time_ns", *STOPWATCHES):
        _hook(time, name, partial(_clock, name))
    for name, most in _OF_A_MOMENT.items():
        _hook(time, name, partial(_of_a_moment, name, most))
    for owner, name in ((dt.datetime, "now"), (dt.datetime, "utcnow"), (dt.date, "today")):
        # A test's frozen clock may have put a subclass in the module, so the class is found by what defines it.
        real = next(kind for kind in reversed(owner.__mro__) if name in vars(kind))
        _in_place.append((real, name, vars(real)[name], _now(name, vars(real)[name])))
    generator = vars(random)["_inst"]
    for holder in (random, generator):  # the other functions of the module call these two on its generator
        _hook(holder, "random", _random)
        _hook(holder, "getrandbits", _random)
    _hook(random, "seed", _seed)
    _in_place.append((uuid, "os", os, _OsForUuid()))
    copyreg.pickle(BuiltinFunctionType, _pickle_builtin)
    _switch(on=True)


def _hook(owner: Any, name: str, make: Callable[[Any], Callable[..., Any]]) -> None:
    plain = getattr(owner, name)
    function = make(plain)
    place = f"{'time' if owner is time else 'random'}:{name}"
    # A callable object, not a function: like a builtin, it gets no `self` when it is stored in a class.
    members = {
        "__call__": function,
        "__name__": name,
        "__doc__": plain.__doc__,
        "__reduce__": lambda _: _by_name(place),
    }
    _in_place.append((owner, name, plain, type(name, (), members)()))
    if owner is time:
        _places[id(plain)] = place


def _by_name(place: str) -> tuple[Any, ...]:
    return pkgutil.resolve_name, (place,)


def _pickle_builtin(function: Any) -> Any:
    """Pickles an original function by name. Pickle would reject it, since its module now has another by that name."""
    return _by_name(_places[id(function)]) if id(function) in _places else function.__reduce__()


def _switch(on: bool) -> None:
    """Puts all the replacements in place, or all the originals."""
    for owner, name, plain, hook in _in_place:
        if isinstance(owner, type):
            # A class that is written in C refuses `setattr`, so change its dictionary and tell Python.
            gc.get_referents(vars(owner))[0][name] = hook if on else plain
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
        else:
            setattr(owner, name, hook if on else plain)


def _clock(name: str, plain: Callable[[], Any]) -> Callable[..., Any]:
    def clock(_: Any) -> Any:
        caller = sys._getframe(0).f_back
        return _read(name, plain(), caller) if caller else plain()

    return clock


def _of_a_moment(name: str, most: int, plain: Callable[..., Any]) -> Callable[..., Any]:
    def of_a_moment(_: Any, *args: Any) -> Any:
        caller = sys._getframe(0).f_back
        if caller and len(args) == most:
            real = _real_time()
            if (moment := _read("time", real, caller)) != real:
                args = (*args, _real_localtime(moment) if name in ("asctime", "strftime") else moment)
        return plain(*args)

    return of_a_moment


def _now(name: str, plain: Any) -> Any:
    def now(kind: Any, *args: Any, **kwargs: Any) -> Any:
        real, caller = plain(kind, *args, **kwargs), sys._getframe(0).f_back
        if caller is None or not is_users_frame(caller):
            return real
        source = f"datetime {name}" if name != "now" else "datetime aware" if real.tzinfo else "datetime"
        # With its time of day, so that a clock which is set back by less than a day gives the right date.
        text = (real if hasattr(real, "hour") else dt.datetime.now()).isoformat()
        given = _read(source, text, caller)
        return real if given == text else _like(real, dt.datetime.fromisoformat(given))

    now.__name__ = now.__qualname__ = name
    return classmethod(now)


def _like(real: Any, moment: dt.datetime) -> Any:
    """Returns the moment in the class and the time zone of the value that the code asked for."""
    if not hasattr(real, "hour"):
        return type(real)(moment.year, moment.month, moment.day)
    if real.tzinfo:
        moment = moment.astimezone(real.tzinfo)
    return type(real).combine(moment.date(), moment.time(), real.tzinfo)


def _random(plain: Callable[..., Any]) -> Callable[..., Any]:
    def draw(_: Any, *bits: int) -> Any:
        real, caller = plain(*bits), sys._getframe(0).f_back
        while caller and module_of(caller) == "random":
            caller = caller.f_back
        if caller is None or (bits and bits[0] > _MOST_BITS):
            return real
        return _read(f"random {bits[0]} bits" if bits else "random", real, caller)

    return draw


def _seed(plain: Callable[..., None]) -> Callable[..., Any]:
    def seed(_: Any, *args: Any, **kwargs: Any) -> None:
        plain(*args, **kwargs)
        if any(item is not None for item in (*args[:1], kwargs.get("a"))) and (log := _current_log()):
            log.note_seeded()

    return seed


class _OsForUuid:
    """Replaces `os` inside the `uuid` module, which affects `uuid4` under every name that it was imported by."""

    def __getattr__(self, name: str) -> Any:
        return getattr(os, name)

    def urandom(self, size: int) -> bytes:
        real, within = os.urandom(size), sys._getframe(1)
        caller = within.f_back
        if within.f_code.co_name != "uuid4" or caller is None:
            return real
        module, is_own = module_of(caller), is_users_frame(caller)
        if not is_own and module.startswith(_TRACERS):
            return real
        digits = f"{int.from_bytes(real) & ~_FIXED_BITS | _VERSION_4:032x}"  # the id that uuid4 makes of these bytes
        if log := _current_log():
            return bytes.fromhex(log.read("uuid" if is_own else f"uuid of {module.partition('.')[0]}", digits))
        if interceptor := current_context().interceptor:
            interceptor.note_unlogged_reading("uuid", digits)
        return real


def _make_way_for_time_machine() -> None:
    """Puts the originals back while time-machine patches or unpatches.

    That package looks these functions up by name and writes into them as C structures, so it would crash on
    statereel's.
    """
    if importlib.util.find_spec("_time_machine") is None:
        return
    module: Any = importlib.import_module("_time_machine")

    @contextmanager
    def unhooked() -> Iterator[None]:
        _switch(on=False)
        try:
            yield
        finally:
            _switch(on=True)

    module.patch, module.unpatch = unhooked()(module.patch), unhooked()(module.unpatch)
