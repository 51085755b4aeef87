"""Lets a watcher keep what a node reads from the clock, from `uuid4` and from `random`, and give it back in a replay.

Outside a watched task each function does just what it did. A name that was imported before these hooks came, as by
`from time import time`, still means the plain function.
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
from statereel.compat.task_context import here

WALL_CLOCKS = ("time", "time_ns", "datetime", "datetime aware", "datetime utcnow", "datetime today")
STOPWATCHES = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
_OF_A_MOMENT = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
"""Functions of `time` that mean now when they get no more than this many arguments."""
_TRACERS = ("langchain_core.callbacks", "langchain_core.tracers", "langchain_core.runnables", "langsmith", "statereel")
"""Their ids name a trace or a run of ours, and are not the graph's."""

_VERSION_4 = uuid.UUID(int=0, version=4).int
_FIXED_BITS = 0xF000_C000 << 48

_MOST_BITS = 1024

_real_time, _real_localtime = time.time, time.localtime
_places: dict[int, str] = {}
"""By the id of each plain function of `time`, its name."""
_in_place: list[tuple[Any, str, Any, Any]] = []
"""Each hook's owner and name, the plain attribute, and the hook."""


class Tape(Protocol):
    def read(self, source: str, real: Any) -> Any:
        """The value that the code is to get, where the source has just given `real`."""

    def note_seeded(self) -> None: ...


def _tape() -> Tape | None:
    origin = here()
    if origin.tape:
        return origin.tape()
    if origin.watcher is None or origin.is_in_a_call or not origin.metadata:
        return None
    return origin.watcher.guarded(origin.watcher.tape_for, origin.metadata, origin.branch)


def _read(source: str, real: Any, caller: FrameType) -> Any:
    """Libraries keep the real clock: they time out and sign requests by it."""
    if not is_users_frame(caller):
        return real
    if tape := _tape():
        return tape.read(source, real)
    if watcher := here().watcher:
        watcher.note_untaped(source, real)
    return real


def patch_clocks() -> None:
    """Call this once."""
    _make_way_for_time_machine()
    for name in ("time", "time_ns", *STOPWATCHES):
        _hook(time, name, partial(_clock, name))
    for name, most in _OF_A_MOMENT.items():
        _hook(time, name, partial(_of_a_moment, name, most))
    for owner, name in ((dt.datetime, "now"), (dt.datetime, "utcnow"), (dt.date, "today")):
        # A test's frozen clock may have put a subclass in the module, so the class is found by what defines it.
        real = next(kind for kind in reversed(owner.__mro__) if name in vars(kind))
        _in_place.append((real, name, vars(real)[name], _now(name, vars(real)[name])))
    generator = random.random.__self__  # type: ignore[attr-defined]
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
    # Like a builtin, and unlike a function, this can be kept in a class without getting a `self`.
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
    """Pickle refuses a function that is no longer the one which its module has under that name."""
    return _by_name(_places[id(function)]) if id(function) in _places else function.__reduce__()


def _switch(on: bool) -> None:
    for owner, name, plain, hook in _in_place:
        if isinstance(owner, type):
            # A class that is written in C refuses `setattr`, so its dictionary is changed, and Python is told.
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
    """The moment, in the class and the time zone of the value that the code asked for."""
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
        if any(item is not None for item in (*args[:1], kwargs.get("a"))) and (tape := _tape()):
            tape.note_seeded()

    return seed


class _OsForUuid:
    """What the `uuid` module has for `os`. That reaches `uuid4` under every name that it was imported by."""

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
        if tape := _tape():
            return bytes.fromhex(tape.read("uuid" if is_own else f"uuid of {module.partition('.')[0]}", digits))
        if watcher := here().watcher:
            watcher.note_untaped("uuid", digits)
        return real


def _make_way_for_time_machine() -> None:
    """That package looks these functions up by name, and writes into them as C structures. Ours would crash it."""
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
