"""The few services that take a library which a project's environment may lack.

They are statereel's own, in `services.py`. A worker cannot import that, so it passes each call on to its parent.
"""

import subprocess
import sys
from collections.abc import Callable
from typing import Any, Literal

# The few services that take a library which a project's environment may lack.

Service = Literal["data_folder", "process_identity", "parse_variables"]

_relay: Callable[[Service, list[Any]], Any] | None = None


def relay_to(relay: Callable[[Service, list[Any]], Any]) -> None:
    global _relay
    _relay = relay


def ask(service: Service, *arguments: Any) -> Any:
    """The arguments and the answer are JSON data."""
    if _relay:
        return _relay(service, list(arguments))
    from statereel.bridge import services

    return getattr(services, service)(*arguments)


# Starting a process that Ctrl-C at the terminal does not reach.


def detached() -> dict[str, Any]:
    """Options for `subprocess.Popen`. Windows ignores `start_new_session`."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}
