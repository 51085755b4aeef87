"""Lets the browser fetch the first page's modules while Streamlit's own script is starting.

Otherwise each is asked for only once the page has been drawn that far, and the player's come last of all.
"""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class EarlyScriptsMiddleware:
    """ASGI middleware that adds a script element for each address to the end of the app's front page."""

    def __init__(self, app: ASGIApp, addresses: list[str]) -> None:
        self._app = app
        self._elements = "".join(f'<script type="module" src="{address}"></script>' for address in addresses).encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"], scope["path"]) != ("GET", "/"):
            await self._app(scope, receive, send)
            return
        del MutableHeaders(scope=scope)["Accept-Encoding"]  # nothing can be added to a compressed page
        added = b""

        async def send_with_scripts(message: Message) -> None:
            nonlocal added
            if message["type"] == "http.response.start" and message["status"] == 200:
                added = self._elements
                del MutableHeaders(scope=message)["Content-Length"]
            elif message["type"] == "http.response.body" and not message.get("more_body"):
                message["body"] = message.get("body", b"") + added
            await send(message)

        await self._app(scope, receive, send_with_scripts)
