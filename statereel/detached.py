"""Starting a process that Ctrl-C at the terminal does not reach."""

import subprocess
import sys
from typing import Any


def detached() -> dict[str, Any]:
    """Options for `subprocess.Popen`. Windows ignores `start_new_session`."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}
