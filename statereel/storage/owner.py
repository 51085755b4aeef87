"""Which process is recording a run, so that one left behind by a dead process reads as stopped."""

import os
from functools import cache

from statereel.bridge import host


def this_process() -> str | None:
    return _own_identity(os.getpid())


@cache
def _own_identity(pid: int) -> str | None:
    """By id, since a forked process is another."""
    return host.ask("process_identity", pid)


def is_alive(owner: str | None) -> bool:
    if not owner:
        return False
    pid, started = owner.split(":")
    now = this_process() if int(pid) == os.getpid() else host.ask("process_identity", int(pid))
    return now is not None and abs(float(now.split(":")[1]) - float(started)) <= 2
