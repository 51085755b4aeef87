"""Services that need a library which a project's environment may lack.

They are implemented in services.py. A worker cannot import that module, so it passes each call to its parent
process.
"""

import subprocess
import sys
from collections.abc import Callable
from typing import Any, Literal

Service = Literal["data_folder", "process_identity", "parse_variables", "search_step"]

_relay: Callable[[Service, list[Any]], Any] | None = None


def relay_to(relay: Callable[[Service, list[Any]], Any]) -> None:
    """From now on, `ask` passes each call to this function."""
    global _relay
    _relay = relay


def ask(service: Service, *arguments: Any) -> Any:
    """Calls a function of services.py. Its arguments and its result are JSON data."""
    if _relay:
        return _relay(service, list(arguments))
    from statereel.bridge import services

    return getattr(services, service)(*arguments)


def detached() -> dict[str, Any]:
    """Returns the `subprocess.Popen` options for a process that Ctrl-C at the terminal does not reach."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}
