"""Tells a person's own code from that of Python, of installed libraries and of statereel."""

import os
import sysconfig
from functools import lru_cache
from pathlib import Path, PurePath
from types import FrameType, FunctionType

_PACKAGE = Path(__file__).parent
_LIBRARY_FOLDERS = {
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    os.path.dirname(os.__file__),
    str(_PACKAGE),
}
_DEMOS = str(_PACKAGE / "demos") + os.sep


@lru_cache(maxsize=20_000)  # each newly recorded graph asks about every loaded module
def is_users_file(path: str | None) -> bool:
    if path and path.startswith(_DEMOS):  # they stand for the person's own code, wherever statereel is installed
        return True
    if not path or "site-packages" in path or "dist-packages" in path:
        return False
    file = PurePath(path)  # compares as the system does: Windows has both Lib and lib
    return file.is_absolute() and not any(map(file.is_relative_to, _LIBRARY_FOLDERS))


def is_users_frame(frame: FrameType) -> bool:
    return _is_users_module(frame.f_globals)


def is_users_function(function: object) -> bool:
    return type(function) is FunctionType and _is_users_module(function.__globals__)


def _is_users_module(names: dict[str, object]) -> bool:
    """Code that was typed at a prompt or in a notebook has no file, and its module is `__main__`."""
    file = names.get("__file__")
    return is_users_file(file) if type(file) is str else names.get("__name__") == "__main__"


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""
