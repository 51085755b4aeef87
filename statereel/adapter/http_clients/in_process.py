"""`langgraph_sdk.get_client()` with no url, which reaches the Agent Server in the graph's own process."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from statereel.adapter.http_clients.exchange import Request

ROOT_PATH = "/noauth"
"""What langgraph_sdk gives the ASGI transport of such a client."""


class NotServed(Exception):
    """The stand-in has no answer to this kind of request."""


class StandIn(Protocol):
    """Takes the server's place where statereel runs the graph."""

    def is_recorded(self, request: Request) -> bool:
        """Whether replay has a real server's answer to it."""

    async def answer(self, request: Request) -> tuple[int, Any]:
        """The status and the JSON. Raises NotServed."""


_current: ContextVar[StandIn | None] = ContextVar("statereel_agent_server", default=None)
_serving: list[StandIn] = []


@contextmanager
def served_by(server: StandIn) -> Iterator[None]:
    token = _current.set(server)
    _serving.append(server)
    try:
        yield
    finally:
        _serving.remove(server)
        _current.reset(token)


def stand_in() -> StandIn | None:
    """A task that was started with an empty context gets that of the latest graph."""
    return _current.get() or next(iter(_serving[-1:]), None)
