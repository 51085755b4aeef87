"""What the processes of a traced program tell one another. They may run on different Pythons.

The program sends events to the collector through a pipe. Both report to `statereel record` through status files in a
folder that it made. So a problem that every worker of a service has is shown once, and is not hidden with a test's
captured output.
"""

import hashlib
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import ormsgpack

from statereel.model.records import Invocation, Outcome, Snapshot, UnfinishedStep, from_json, to_json
from statereel.model.values import Node, Ref

FOLDER_VARIABLE = "STATEREEL_RECORDING"
PYTHON_VARIABLE = "STATEREEL_RECORDING_PYTHON"
BOUND_VARIABLE = "STATEREEL_RECORDING_BOUND"

# The names of the status files. startup/sitecustomize.py writes the first, and has its own copy of that name.
STARTED, HOOKED, CALLED, RUNS = "started", "hooked", "called", "runs"
SAID, WRITING = ".said", ".writing"

_START_SECONDS = 30


# Events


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
    """Whether the caller asked for this checkpoint by its id."""


@dataclass
class Began:
    """The first event of a call."""

    graph: str
    invocation: Invocation
    """The collector fills in its `first`."""
    home: str | None = None
    """The data folder; None for the usual one."""
    block: int | None = None
    """The id of the `with record()` block that the call was made in."""
    thread: str | None = None
    test: str = ""
    has_checkpointer: bool = False
    restored: Restored | None = None


@dataclass
class Ended:
    """The last event of a call. Its snapshot indexes count from the start of the call, not of the run."""

    outcome: Outcome
    unfinished: UnfinishedStep | None = None


@dataclass
class Flush:
    """Asks the collector to store all earlier events, then reply with one line: a JSON list of the block's run ids."""

    block: int
    is_last: bool = False


Record = Began | Snapshot | Ended | Flush
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Began, Snapshot, Ended, Flush)}


class Event(NamedTuple):
    """One message from the program to the collector. `call` numbers the calls of one process."""

    call: int
    record: Record
    nodes: dict[Ref, Node]
    """The encoded values that no earlier event of this call has sent."""


def framed(event: Event) -> bytes:
    """Serializes an event for the pipe, with its length in front."""
    nodes = [(ref, *node) for ref, node in event.nodes.items()]
    body = ormsgpack.packb([event.call, type(event.record).__name__, to_json(event.record), nodes])
    return len(body).to_bytes(8) + body


def read_frame(stream: IO[bytes]) -> bytes | None:
    """Reads one event's bytes. Returns None at the end, even if a killed program left half a frame."""
    length = int.from_bytes(stream.read(8))
    body = stream.read(length)
    return body if length and len(body) == length else None


def event_in(body: bytes) -> Event:
    """Deserializes the bytes that `read_frame` returned."""
    call, kind, record, nodes = ormsgpack.unpackb(body)
    return Event(call, from_json(_KINDS[kind], record), {ref: Node(*node) for ref, *node in nodes})


# Status files


_folder = os.environ.get(FOLDER_VARIABLE)
_open = open  # a test may mock the builtin, and count its calls
_said: set[str] = set()


def say(text: str) -> None:
    """Shows the user a message, only once, through `statereel record` or else on standard error."""
    if text not in _said:
        _said.add(text)
        if not write(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] + SAID, text + "\n"):
            with suppress(OSError, ValueError):  # standard error is closed
                print(f"statereel: {text}", file=sys.stderr, flush=True)


def write(name: str, text: str = "", mode: str = "w") -> bool:
    """Writes a status file. Returns False if there is no `statereel record` to read it."""
    if _folder is None:
        return False
    try:
        with _open(Path(_folder, name), mode, encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError:
        return False
    return True


def is_a_collector_starting() -> bool:
    """Returns whether some process's collector is still starting. Its status file is empty until it has started."""
    with suppress(OSError):
        files = [file.stat() for file in Path(_folder).glob(f"*{WRITING}")] if _folder else []
        return any(not file.st_size and time.time() - file.st_mtime < _START_SECONDS for file in files)
    return False


def remove(name: str) -> None:
    """Removes a status file."""
    if _folder is not None:
        with suppress(OSError):
            Path(_folder, name).unlink()
