"""Reads the run that a link names while the browser is still starting Streamlit, when the server would be idle."""

import threading
from contextlib import suppress

from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from statereel.errors import Refused
from statereel.server import run_cache
from statereel.view.run_payload import run_payload


class ReadAheadMiddleware:
    """ASGI middleware that starts reading a run as soon as Play's page is asked for."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == "/":
            query = QueryParams(scope["query_string"])
            if id := query.get("run"):
                threading.Thread(target=_read, args=(id, query.get("at", "-1")), daemon=True).start()
        await self._app(scope, receive, send)


def _read(id: str, at: str) -> None:
    """Builds the player's first payload, only to fill the caches. The page itself reports a bad link."""
    with suppress(Refused, ValueError), run_cache.reading(id) as run:
        run_payload(run, [], near=int(at))
