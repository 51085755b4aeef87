"""Rejects requests that do not come from the app's own pages.

On loopback it checks the Host and Origin headers. An app that is shared with other machines requires a token.
"""

import secrets
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from statereel.project.app_options import APP_OPTIONS
from statereel.project.endpoints import is_loopback_host

# Images in messages must never be fetched, and no other site may put the app in a frame for clickjacking.
_POLICY = "img-src 'self' data: blob:; frame-ancestors 'self'"
_RECONNECTING = ("/_stcore/health", "/_stcore/host-config")


class AccessMiddleware:
    """ASGI middleware that checks every request, and adds the Content-Security-Policy header to responses."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        answer = None if scope["type"] == "lifespan" else _intercept(HTTPConnection(scope))
        if answer is None:
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await answer(scope, receive, send)


def _is_token(given: str | None) -> bool:
    return secrets.compare_digest((given or "").encode(), (APP_OPTIONS.token or "").encode())


def _intercept(request: HTTPConnection) -> Response | None:
    """Returns a refusal, or the redirect that moves the token into a cookie. None lets the request through."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != host.lower():
        return PlainTextResponse(
            "statereel answers only its own pages. A proxy must pass on the Host header, port included.", 403
        )
    if APP_OPTIONS.token is None:
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
        if is_loopback_host(name) and (request.client is None or is_loopback_host(request.client.host)):
            return None
        return PlainTextResponse(
            "statereel serves this machine only. To share it, use --host, or --public-url behind a proxy.",
            403,
        )
    # Cookies ignore ports, so two apps on one host need two names.
    cookie = f"statereel-{(request.scope.get('server') or ('', 0))[1]}"
    if _is_token(request.query_params.get("token")):
        if request.scope["type"] == "websocket" or "text/html" not in request.headers.get("accept", ""):
            return None
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        path = "/" + request.scope["path"].lstrip("/\\")
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        # Behind a TLS proxy, the browser must not send the token to that host's plain ports.
        is_tls = request.headers.get("x-forwarded-proto") == "https" or request.scope["scheme"] == "https"
        response.set_cookie(cookie, APP_OPTIONS.token, httponly=True, samesite="lax", secure=is_tls)
        return response
    if _is_token(request.cookies.get(cookie)):
        return None
    if cookie in request.cookies and request.scope["path"] in _RECONNECTING:
        # Streamlit reports any 403 as a CORS problem. For other statuses it shows the body, if that is JSON.
        return JSONResponse("statereel was restarted and has a new token.\nOpen the link that it printed.", 401)
    return PlainTextResponse("This statereel needs its token. Open the link that it printed when it started.", 403)
