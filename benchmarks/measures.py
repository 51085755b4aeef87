"""Clocks, sizes and their wording."""

import re
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

Table = list[list[str]]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def seconds(times: Iterable[float]) -> str:
    return f"{statistics.median(times):.2f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.{2 if size < 1e7 else 0}f} MB"


def on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def peak_memory(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024
