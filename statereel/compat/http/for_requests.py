"""Patches requests and urllib, which both read a response through `http.client`.

Only the socket's file is wrapped or replaced, so every way of reading a body still runs the client's own code.
"""

import io
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from statereel.compat.http.exchange import (
    Exchange,
    Response,
    ResponseCapture,
    ending,
    head_of,
    hook,
    offer,
    peeked,
    report_response,
    sent_body,
)


class _SocketCapture(ResponseCapture):
    """Keeps the bytes as they came from the socket, including chunk sizes. It has ended once the server hangs up."""

    is_chunked = False
    length: int | None = None

    def attach(self, response: Any) -> None:
        self.is_chunked, self.length = response.chunked, response.length
        if response.fp is not None:
            response.fp = _CapturedFile(response.fp, self)

    def unframed(self, read: bytes, has_ended: bool) -> tuple[bytes, bool, BaseException | None]:
        if self.length is not None:
            body, is_whole = read, len(read) >= self.length
        elif self.is_chunked:
            body, is_whole = _unchunked(read)
        else:
            body, is_whole = read, has_ended
        is_cut = has_ended and not is_whole
        return body, is_whole, EOFError("The server hung up before the end of the body.") if is_cut else None


def _unchunked(read: bytes) -> tuple[bytes, bool]:
    file = io.BytesIO(read)
    chunks: list[bytes] = []
    while (line := file.readline()).endswith(b"\n"):
        if not (size := int(line.partition(b";")[0], 16)):
            return b"".join(chunks), True
        chunks.append(file.read(size))
        file.read(2)
    return b"".join(chunks), False


class _CapturedFile:
    """Wraps a socket's file, and copies what is read from it."""

    def __init__(self, file: Any, capture: ResponseCapture) -> None:
        self._file, self._capture = file, capture

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_file"), name)

    def _call(self, read: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return read(argument)
        except Exception as error:
            self._capture.fail(error)
            raise

    def _keep(self, piece: bytes, is_last: bool) -> bytes:
        self._capture.add(piece)
        self._capture.has_ended |= is_last
        return piece

    def read(self, size: int | None = -1) -> bytes:
        piece = self._call(self._file.read, size)
        return self._keep(piece, len(piece) != size)

    def read1(self, size: int = -1) -> bytes:
        piece = self._call(self._file.read1, size)
        return self._keep(piece, not piece and size != 0)

    def readline(self, size: int | None = -1) -> bytes:
        piece = self._call(self._file.readline, size)
        return self._keep(piece, not piece.endswith(b"\n") and len(piece) != size)

    def readinto(self, buffer: Any) -> int:
        count = self._call(self._file.readinto, buffer)
        with memoryview(buffer) as view:
            self._keep(bytes(view.cast("B")[:count]), count < view.nbytes)
        return count

    def peek(self, size: int = 0) -> bytes:
        return self._call(self._file.peek, size)


class _ReplayedSocket(io.RawIOBase):
    def __init__(self, sent: bytes, ending: Callable[[], BaseException | None]) -> None:
        self._sent, self._ending = io.BytesIO(sent), ending

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._sent.readinto(buffer)
        error = None if count else self._ending()
        if error is None or isinstance(error, EOFError):  # each client raises its own error for a hang-up
            return count
        raise error


def _replayed(exchange: Exchange, answer: Response, method: str) -> Any:
    """Returns a recorded response as an `http.client.HTTPResponse`."""
    socket = SimpleNamespace(makefile=lambda mode: io.BytesIO(head_of(answer)))
    response = sys.modules["http.client"].HTTPResponse(socket, method=method)
    response.begin()
    body = sent_body(exchange, answer)
    is_whole = answer.is_whole and answer.error is None
    if response.chunked:
        body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + (b"0\r\n\r\n" if is_whole else b"")
    elif response.length is not None:  # the header stays as recorded
        response.length = len(body) if is_whole else max(response.length, len(body) + 1)
    response.fp = io.BufferedReader(_ReplayedSocket(body, lambda: ending(exchange, answer)))
    return response


def hook_urllib(urllib: Any) -> None:
    @hook(urllib.AbstractHTTPHandler, "do_open")
    def do_open(original: Any, handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        interception = offer(
            req.get_header("Upgrade"),
            lambda: (req.get_method(), req.full_url, req.header_items()),
            lambda: peeked(req.data),
        )
        if interception is None:
            return original(handler, http_class, req, **options)
        with interception as exchange:
            if exchange.answer is not None:
                response = _replayed(exchange, exchange.answer, req.get_method())
                response.url, response.msg = req.get_full_url(), response.reason
                return response
            response, capture = original(handler, http_class, req, **options), _SocketCapture()

            def attach() -> None:
                capture.begin(response.status, response.reason, response.headers.items())
                capture.attach(response)

            report_response(exchange, capture, attach)
            return response


def hook_requests(requests: Any) -> None:
    def replayed(exchange: Exchange, answer: Response, request: Any) -> Any:
        inner = _replayed(exchange, answer, request.method)
        raw = sys.modules["urllib3"].HTTPResponse(
            body=inner,
            headers=answer.headers,
            status=answer.status,
            version=inner.version,
            reason=answer.reason,
            preload_content=False,
            decode_content=False,
            original_response=inner,
            request_method=request.method,
            request_url=request.path_url,
        )
        raw.length_remaining = inner.length
        return raw

    @hook(requests.adapters.HTTPAdapter, "send")
    def send(original: Any, adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
        interception = offer(
            request.headers.get("upgrade"),
            lambda: (request.method, request.url, request.headers.items()),
            lambda: peeked(request.body),
        )
        if interception is None:
            return original(adapter, request, *args, **options)
        with interception as exchange:
            if exchange.answer is not None:
                return adapter.build_response(request, replayed(exchange, exchange.answer, request))
            response, capture = original(adapter, request, *args, **options), _SocketCapture()

            def attach() -> None:
                capture.begin(response.status_code, response.reason, response.raw.headers.items())
                if not response.raw.tell():  # a caching adapter may have read it already
                    capture.attach(response.raw._original_response)

            report_response(exchange, capture, attach)
            return response
