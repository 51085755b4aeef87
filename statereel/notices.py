"""How the processes under one `statereel record` tell it what happened: by files in a folder that it made.

So a trouble that every worker of a service has is said once, and is not swallowed with a test's output.
"""

import hashlib
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "STATEREEL_RECORDING"
PYTHON_VARIABLE = "STATEREEL_RECORDING_PYTHON"

# The names of the files. statereel/startup/sitecustomize.py writes the first, and has its own copy of that name.
STARTED, HOOKED, CALLED, RUNS = "started", "hooked", "called", "runs"
SAID, WRITING = ".said", ".writing"

_START_SECONDS = 30

_folder = os.environ.get(FOLDER_VARIABLE)
_open = open  # a test may mock the builtin, and count its calls
_said: set[str] = set()


def say(text: str) -> None:
    """Once, however often it is asked."""
    if text not in _said:
        _said.add(text)
        if not write(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] + SAID, text + "\n"):
            with suppress(OSError, ValueError):  # standard error is closed
                print(f"statereel: {text}", file=sys.stderr, flush=True)


def write(name: str, text: str = "", mode: str = "w") -> bool:
    """False where there is no `record` to read it."""
    if _folder is None:
        return False
    try:
        with _open(Path(_folder, name), mode, encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError:
        return False
    return True


def is_an_intake_starting() -> bool:
    """Its file is empty until it has started."""
    with suppress(OSError):
        files = [file.stat() for file in Path(_folder).glob(f"*{WRITING}")] if _folder else []
        return any(not file.st_size and time.time() - file.st_mtime < _START_SECONDS for file in files)
    return False


def remove(name: str) -> None:
    if _folder is not None:
        with suppress(OSError):
            Path(_folder, name).unlink()
