"""Patches aiohttp, where a request passes through three methods: one connects, one sends, one starts the response."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from statereel.compat.http.exchange import (
    Exchange,
    Headers,
    Response,
    ResponseCapture,
    encoded,
    ending,
    head_of,
    header,
    hook,
    multipart,
    offer,
    peeked,
    report_response,
    sent_body,
)


@dataclass
class _Underway:
    exchange: Exchange
    stack: AsyncExitStack
    """Closing it exits the request's interception."""
    decompresses: bool = True


class _NoTransport(asyncio.Transport):
    def _ignore(self, *args: Any) -> None:
        pass

    write = close = abort = _ignore  # type: ignore[assignment]

    def is_closing(self) -> bool:
        return False


def _body(payload: Any) -> bytes | None:
    if hasattr(payload, "_parts"):
        return multipart(
            payload.boundary.encode(), ((part._binary_headers, _body(part)) for part, *_ in payload._parts)
        )
    if payload is None or isinstance(payload, bytes | bytearray):
        return peeked(payload)
    # A file that is sent again, after a redirect, is rewound to where it began.
    return None if payload._value is None else peeked(payload._value, getattr(payload, "_start_position", None))


def _sent_body(request: Any) -> bytes | None:
    body = _body(request.body)
    return encoded(body, list(request.headers.items())) if body and request.compress else body


async def _finish_sending(response: Any) -> None:
    """Waits until the request is written. An earlier response would cancel that task, and some versions then raise."""
    if response._continue is not None:  # Expect: 100-continue
        response._continue.set_result(True)
    if response._writer is not None:
        await response._writer


def _override(reader: Any, **methods: Any) -> None:
    """Replaces methods of one reader. It has slots, so that takes giving it a class of its own."""
    kind = type(reader)
    reader.__class__ = type(kind.__name__, (kind,), {"__slots__": (), "__module__": kind.__module__, **methods})


def _capture_reader(reader: Any, capture: ResponseCapture) -> None:
    kind = type(reader)
    take_chunk, start = kind._read_nowait_chunk, reader._cursor

    def take(self: Any, size: int) -> bytes:
        piece = take_chunk(self, size)
        if (new := self._cursor - start - capture.size) > 0:  # a multipart reader puts bytes back
            capture.add(piece[-new:])
        capture.has_ended = self.at_eof()
        return piece

    def feed_eof(self: Any) -> None:
        kind.feed_eof(self)
        capture.has_ended = self.at_eof()

    def noting_errors(read: Any) -> Any:
        async def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return await read(self, *args, **kwargs)
            except Exception as error:
                # Any other error, such as a line that is too long, comes from the body and recurs in a replay.
                if error is self.exception() or isinstance(error, TimeoutError):
                    capture.fail(error)
                raise

        return method

    reads = {name: noting_errors(getattr(kind, name)) for name in ("read", "readany", "readchunk", "readuntil")}
    _override(reader, _read_nowait_chunk=take, feed_eof=feed_eof, **reads)


def _fill_reader(reader: Any, body: bytes, exchange: Exchange, answer: Response) -> None:
    """Gives the reader a recorded body directly. The parser would insist on the recorded Content-Length."""

    async def wait(self: Any, name: str) -> None:
        raise ending(exchange, answer) or EOFError()

    is_chunked = "chunked" in header(answer.headers, "transfer-encoding").lower()
    if is_chunked:
        reader.begin_http_chunk_receiving()
    reader.feed_data(body)
    if is_chunked:
        reader.end_http_chunk_receiving()
    if answer.is_whole and answer.error is None:
        reader.feed_eof()
    else:
        _override(reader, _wait=wait)


def hook_aiohttp(aiohttp: Any) -> None:
    handler = aiohttp.client_proto.ResponseHandler
    known_encodings = {"gzip", "deflate", "br"} | ({"zstd"} if hasattr(aiohttp.http_parser, "HAS_ZSTD") else set())
    underway: dict[Any, _Underway] = {}  # by its protocol until it is sent, then by its connection

    class ReplayingHandler(handler):  # type: ignore[misc, valid-type]
        def _ignore(self, *args: Any, **kwargs: Any) -> None:
            pass

        pause_reading = resume_reading = _reschedule_timeout = _ignore

    def no_connection(connector: Any, request: Any) -> Any:
        loop = asyncio.get_running_loop()
        protocol = ReplayingHandler(loop)
        protocol.connection_made(_NoTransport())
        protocol.force_close()  # keeps it out of the pool
        return aiohttp.connector.Connection(connector, request.connection_key, protocol, loop)

    def is_encoded(call: _Underway, headers: Headers) -> bool:
        return not (call.decompresses and header(headers, "content-encoding").lower() in known_encodings)

    @hook(aiohttp.BaseConnector, "connect")
    async def connect(original: Any, connector: Any, req: Any, *args: Any, **kwargs: Any) -> Any:
        interception = offer(
            req.headers.get("upgrade"), lambda: (req.method, req.url, req.headers.items()), lambda: _sent_body(req)
        )
        if interception is None:
            return await original(connector, req, *args, **kwargs)
        async with AsyncExitStack() as stack:
            exchange = await stack.enter_async_context(interception)
            if exchange.answer is None:
                connection = await original(connector, req, *args, **kwargs)
            else:
                connection = no_connection(connector, req)
            underway[connection.protocol] = _Underway(exchange, stack.pop_all())
            return connection

    @hook(handler, "set_response_params")
    def set_response_params(original: Any, protocol: Any, **params: Any) -> None:
        if call := underway.get(protocol):
            call.decompresses = params.get("auto_decompress", True)
        original(protocol, **params)

    @hook(aiohttp.ClientRequest, "send")
    async def send(original: Any, request: Any, conn: Any) -> Any:
        protocol = conn.protocol
        try:
            response = await original(request, conn)
        except BaseException:
            if call := underway.pop(protocol, None):
                async with call.stack:
                    raise
            raise
        if call := underway.pop(protocol, None):  # a failed upload may already have taken the protocol away
            underway[conn] = call
        return response

    @hook(aiohttp.ClientResponse, "start")
    async def start(original: Any, response: Any, connection: Any) -> Any:
        if (call := underway.pop(connection, None)) is None:
            return await original(response, connection)
        async with call.stack:
            exchange, answer = call.exchange, call.exchange.answer
            if answer is not None:
                await _finish_sending(response)
                connection.protocol.data_received(head_of(answer))
            started = await original(response, connection)
            reader, capture = response.content, ResponseCapture()
            if answer is not None:
                if not reader.at_eof():
                    body = sent_body(exchange, answer) if is_encoded(call, answer.headers) else answer.body
                    _fill_reader(reader, body, exchange, answer)
                return started

            def attach() -> None:
                capture.begin(response.status, response.reason, response.raw_headers)
                capture.is_encoded, capture.has_ended = is_encoded(call, capture.head.headers), reader.at_eof()
                if not capture.has_ended:
                    _capture_reader(reader, capture)

            report_response(exchange, capture, attach)
            return started
