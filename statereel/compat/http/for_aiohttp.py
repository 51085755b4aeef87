"""aiohttp, where no one method makes a request: it connects, sends, and then starts the response."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from statereel.compat.http.exchange import (
    Exchange,
    Headers,
    Response,
    Tape,
    encoded,
    ending,
    head_of,
    header,
    hook,
    multipart,
    offer,
    peeked,
    sent_body,
    watch,
)


@dataclass
class _Underway:
    exchange: Exchange
    stack: AsyncExitStack
    """Leaves the interception."""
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
    """An answer that came first would cancel the task that writes the request, and some versions raise that."""
    if response._continue is not None:  # Expect: 100-continue
        response._continue.set_result(True)
    if response._writer is not None:
        await response._writer


def _override(reader: Any, **methods: Any) -> None:
    """A reader has slots, so its methods can be replaced only by giving it a class of its own."""
    kind = type(reader)
    reader.__class__ = type(kind.__name__, (kind,), {"__slots__": (), "__module__": kind.__module__, **methods})


def _watch_reader(reader: Any, tape: Tape) -> None:
    kind = type(reader)
    take_chunk, start = kind._read_nowait_chunk, reader._cursor

    def take(self: Any, size: int) -> bytes:
        piece = take_chunk(self, size)
        if (new := self._cursor - start - tape.size) > 0:  # a multipart reader puts bytes back
            tape.add(piece[-new:])
        tape.has_ended = self.at_eof()
        return piece

    def feed_eof(self: Any) -> None:
        kind.feed_eof(self)
        tape.has_ended = self.at_eof()

    def noting_errors(read: Any) -> Any:
        async def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return await read(self, *args, **kwargs)
            except Exception as error:
                # Any other, such as a line that is too long, follows from the body and will recur by itself.
                if error is self.exception() or isinstance(error, TimeoutError):
                    tape.fail(error)
                raise

        return method

    reads = {name: noting_errors(getattr(kind, name)) for name in ("read", "readany", "readchunk", "readuntil")}
    _override(reader, _read_nowait_chunk=take, feed_eof=feed_eof, **reads)


def _fill_reader(reader: Any, body: bytes, exchange: Exchange, answer: Response) -> None:
    """Goes around the parser, which would hold the body to the recorded Content-Length."""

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
            reader, tape = response.content, Tape()
            if answer is not None:
                if not reader.at_eof():
                    body = sent_body(exchange, answer) if is_encoded(call, answer.headers) else answer.body
                    _fill_reader(reader, body, exchange, answer)
                return started

            def attach() -> None:
                tape.begin(response.status, response.reason, response.raw_headers)
                tape.is_encoded, tape.has_ended = is_encoded(call, tape.head.headers), reader.at_eof()
                if not tape.has_ended:
                    _watch_reader(reader, tape)

            watch(exchange, tape, attach)
            return started
