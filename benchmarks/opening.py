"""Listing a large file of traces, and opening one long trace, each as a command in a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measures import Table, megabytes, seconds
from tests.support.spans import chat_span, otlp

_REPEATS = 3


def _many_traces(count: int) -> list[object]:
    """Each trace has five model calls, whose history grows by two messages of 200 characters."""
    said = [f"{number} " + "The tide comes in twice a day. " * 6 + "x" * 12 for number in range(10)]
    return [
        chat_span(f"{trace:032x}", trace * 10 + turn, said[: 2 * turn + 1], said[2 * turn + 1])
        for trace in range(count // 5)
        for turn in range(5)
    ]


def _one_trace(count: int) -> list[object]:
    """Each model call is sent the last five messages."""
    said = [f"Message {number}" for number in range(2 * count + 4)]
    return [chat_span("t", turn, said[2 * turn : 2 * turn + 5], said[2 * turn + 5]) for turn in range(count)]


def _command(*arguments: object) -> tuple[float, int]:
    """Returns the command's seconds and its peak memory."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "statereel", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def measure(folder: Path) -> Table:
    rows = [["A file of traces", "spans", "size", "time", "peak memory"]]
    cases = [
        ("list", _many_traces, 2_400),
        ("list", _many_traces, 24_000),
        ("open", _one_trace, 300),
        ("open", _one_trace, 3_000),
    ]
    for action, make, count in cases:
        path = folder / "traces.json"
        if (writer := os.fork()) == 0:  # a child starts with its parent's peak memory, so this one must stay small
            path.write_text(json.dumps(otlp(make(count))), encoding="utf-8")
            os._exit(0)
        os.waitpid(writer, 0)
        times, peaks = zip(
            *(_command("open", path, *["--list"][: action == "list"]) for _ in range(_REPEATS)), strict=True
        )
        name = "list its threads" if action == "list" else "open one long trace"
        rows.append([name, f"{count:,}", megabytes(path.stat().st_size), seconds(times), megabytes(max(peaks))])
    return rows
