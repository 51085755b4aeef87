"""Patches httpx and httpx2 at their network transports, below redirects, cookies and decoding.

The transport by which `langgraph_sdk.get_client()` reaches an Agent Server in the same process is patched too.
"""

import json
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from statereel.compat.http.exchange import (
    ROOT_PATH,
    Exchange,
    Interception,
    NotServed,
    Request,
    Response,
    ResponseCapture,
    StandIn,
    ending,
    hook,
    multipart,
    offer,
    peeked,
    report_response,
    sent_body,
    stand_in,
    text_pairs,
)

_WRITES = ("PUT", "PATCH", "DELETE")


class _Captured:
    """Wraps a real response's stream, and copies what is read from it."""

    def __init__(self, stream: Any, capture: ResponseCapture) -> None:
        self._stream, self._capture = stream, capture

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._stream:
                self._capture.add(piece)
                yield piece
        except Exception as error:
            self._capture.fail(error)
            raise
        self._capture.has_ended = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._stream:
                self._capture.add(piece)
                yield piece
        except Exception as error:
            self._capture.fail(error)
            raise
        self._capture.has_ended = True

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Replayed:
    """The stream of a recorded response."""

    def __init__(self, exchange: Exchange, answer: Response) -> None:
        self._exchange, self._answer = exchange, answer

    def __iter__(self) -> Iterator[bytes]:
        if body := sent_body(self._exchange, self._answer):
            yield body
        if (error := ending(self._exchange, self._answer)) is not None:
            raise error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


def _body(stream: Any) -> bytes | None:
    kind = type(stream).__name__
    if kind == "MultipartStream":
        return multipart(stream.boundary, ((field.render_headers(), _content(field)) for field in stream.fields))
    return peeked(stream._stream) if kind in ("ByteStream", "IteratorByteStream") else None


def _content(field: Any) -> bytes | None:
    return peeked(field.file, start=0) if hasattr(field, "file") else field.render_data()


def _offer(request: Any) -> Interception | None:
    return offer(
        request.headers.get("upgrade"),
        lambda: (request.method, request.url, request.headers.raw),
        lambda: _body(request.stream),
    )


def hook_agent_server(module: Any) -> None:
    """Patches the Agent Server's own transport, which does not call httpx's."""
    hook_httpx(sys.modules["httpx"], module.ASGITransport)


def hook_httpx(httpx: Any, in_process: type | None = None) -> None:
    """Patches the transports of httpx or httpx2. `in_process` is patched in place of its ASGI transport, if given."""
    # A client checks the class of a stream.
    captured_sync = type("WatchedStream", (_Captured, httpx.SyncByteStream), {})
    captured_async = type("WatchedStream", (_Captured, httpx.AsyncByteStream), {})
    replayed_stream = type("ReplayedStream", (_Replayed, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    def replayed(exchange: Exchange, answer: Response) -> Any:
        return httpx.Response(
            answer.status,
            headers=[(name.encode("latin-1"), value.encode("latin-1")) for name, value in answer.headers],
            stream=replayed_stream(exchange, answer),
            extensions={"http_version": b"HTTP/1.1", "reason_phrase": answer.reason.encode("latin-1")},
        )

    def captured(exchange: Exchange, response: Any, captured_stream: type) -> Any:
        capture = ResponseCapture()

        def attach() -> None:
            capture.begin(response.status_code, response.reason_phrase, response.headers.raw)
            response.stream = captured_stream(response.stream, capture)

        report_response(exchange, capture, attach)
        return response

    @hook(httpx.HTTPTransport, "handle_request")
    def handle_request(original: Any, transport: Any, request: Any) -> Any:
        if (interception := _offer(request)) is None:
            return original(transport, request)
        with interception as exchange:
            if exchange.answer is not None:
                return replayed(exchange, exchange.answer)
            return captured(exchange, original(transport, request), captured_sync)

    async def handle_async_request(original: Any, transport: Any, request: Any) -> Any:
        if (interception := _offer(request)) is None:
            return await original(transport, request)
        async with interception as exchange:
            if exchange.answer is not None:
                return replayed(exchange, exchange.answer)
            return captured(exchange, await original(transport, request), captured_async)

    async def from_stand_in(server: StandIn, sent: Request, request: Any) -> Any:
        try:
            status, data = await server.answer(sent)
        except NotServed as reason:
            raise httpx.ConnectError(str(reason), request=request) from None
        return httpx.Response(status, content=b"" if status == 204 else json.dumps(data, default=str).encode())

    async def handle_in_process(original: Any, transport: Any, request: Any) -> Any:
        if transport.root_path != ROOT_PATH:
            return await original(transport, request)
        if transport.app is not None or (server := stand_in()) is None:
            return await handle_async_request(original, transport, request)
        sent = Request(request.method, str(request.url), text_pairs(request.headers.raw), await request.aread())
        if not server.is_recorded(sent):
            return await from_stand_in(server, sent, request)
        if request.method in _WRITES:  # a later read may have no recorded answer
            with suppress(NotServed):
                await server.answer(sent)
        return await handle_async_request(lambda *_: from_stand_in(server, sent, request), transport, request)

    hook(httpx.AsyncHTTPTransport, "handle_async_request")(handle_async_request)
    hook(in_process or httpx.ASGITransport, "handle_async_request")(handle_in_process)
