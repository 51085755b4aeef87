"""The few services that take a library which a project's environment may lack.

They are statereel's own, in `services.py`. A worker cannot import that, so it passes each call on to its parent.
"""

from collections.abc import Callable
from typing import Any, Literal

Service = Literal["data_folder", "process_identity", "parse_variables"]

_relay: Callable[[Service, list[Any]], Any] | None = None


def relay_to(relay: Callable[[Service, list[Any]], Any]) -> None:
    global _relay
    _relay = relay


def ask(service: Service, *arguments: Any) -> Any:
    """The arguments and the answer are JSON data."""
    if _relay:
        return _relay(service, list(arguments))
    from statereel import services

    return getattr(services, service)(*arguments)
