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


stand_in: ContextVar[StandIn | None] = ContextVar("statereel_agent_server", default=None)


@contextmanager
def served_by(server: StandIn) -> Iterator[None]:
    token = stand_in.set(server)
    try:
        yield
    finally:
        stand_in.reset(token)
