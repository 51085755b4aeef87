"""Identifies the process that is writing a run or an experiment, so that one whose process died shows as stopped."""

import os
from functools import cache

from statereel.bridge import host


def this_process() -> str | None:
    """Returns this process's id and start time, as stored with a run or an experiment that it is writing."""
    return _own_identity(os.getpid())


@cache
def _own_identity(pid: int) -> str | None:
    """Is cached by process id, because a forked process has a different identity."""
    return host.ask("process_identity", pid)


def is_alive(owner: str | None) -> bool:
    """Returns whether that process still exists. If not, what it was writing is shown as stopped."""
    if not owner:
        return False
    pid, started = owner.split(":")
    now = this_process() if int(pid) == os.getpid() else host.ask("process_identity", int(pid))
    return now is not None and abs(float(now.split(":")[1]) - float(started)) <= 2
