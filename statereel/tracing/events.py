"""What a recorded program sends to the process that stores it. The two may be different Pythons."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import ormsgpack

from statereel.model.records import Halt, Invocation, Outcome, Snapshot, from_json, to_json
from statereel.model.values import Node, Ref

# What a recorded program sends to the process that stores it. The two may be different Pythons.


@dataclass
class Restored:
    """The checkpoint that the program's checkpointer gave a call to start from."""

    id: str
    step: int
    parent: str | None = None
    source: str | None = None
    age: float = 0.0
    """Seconds since it was saved."""
    is_time_travel: bool = False
    """The caller named it."""


@dataclass
class Began:
    graph: str
    invocation: Invocation
    """Its `first` is not known yet."""
    home: str | None = None
    """The data folder; None for the usual one."""
    block: int | None = None
    """Which `with record()` it was made in."""
    thread: str | None = None
    test: str = ""
    has_checkpointer: bool = False
    restored: Restored | None = None


@dataclass
class Ended:
    """Like the call's snapshots, it counts those from 0, wherever in a run they will stand."""

    outcome: Outcome
    halt: Halt | None = None


@dataclass
class Flush:
    """Answered by one line, once all before it is stored: the JSON list of the runs that the block has written to."""

    block: int
    is_last: bool = False


Record = Began | Snapshot | Ended | Flush
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Began, Snapshot, Ended, Flush)}


class Event(NamedTuple):
    call: int
    record: Record
    nodes: dict[Ref, Node]
    """The values that no earlier event of this call brought."""


def framed(event: Event) -> bytes:
    nodes = [(ref, *node) for ref, node in event.nodes.items()]
    body = ormsgpack.packb([event.call, type(event.record).__name__, to_json(event.record), nodes])
    return len(body).to_bytes(8) + body


def read_frame(stream: IO[bytes]) -> bytes | None:
    """None at the end, also where a killed program left half a frame."""
    length = int.from_bytes(stream.read(8))
    body = stream.read(length)
    return body if length and len(body) == length else None


def event_in(body: bytes) -> Event:
    call, kind, record, nodes = ormsgpack.unpackb(body)
    return Event(call, from_json(_KINDS[kind], record), {ref: Node(*node) for ref, *node in nodes})


# How the processes under one `statereel record` tell it what happened: by files in a folder that it made.
#
# So a trouble that every worker of a service has is said once, and is not swallowed with a test's output.

FOLDER_VARIABLE = "STATEREEL_RECORDING"
PYTHON_VARIABLE = "STATEREEL_RECORDING_PYTHON"

# The names of the files. startup/sitecustomize.py writes the first, and has its own copy of that name.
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
