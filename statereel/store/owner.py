"""Which process is recording a run, so that one left behind by a dead process reads as stopped."""

import os

import psutil


def _identity(pid: int) -> str | None:
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Process ids are reused. Time since boot, unlike the start time, survives a change of clock.
        return f"{pid}:{process.create_time() - psutil.boot_time():.0f}"
    except psutil.Error:
        return None


def this_process() -> str | None:
    return _identity(os.getpid())


def is_alive(owner: str | None) -> bool:
    if not owner:
        return False
    pid, started = owner.split(":")
    now = _identity(int(pid))
    return now is not None and abs(float(now.split(":")[1]) - float(started)) <= 2
