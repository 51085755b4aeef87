"""HTTP requests and responses in a form that is the same for every client, and what the clients' patches share."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any, Protocol

from statereel.base import limits

Headers = list[tuple[str, str]]

_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}

ROOT_PATH = "/noauth"
"""The root path that langgraph_sdk gives the ASGI transport of a client with no url."""

# Headers and bodies


def header(headers: Headers, name: str) -> str:
    """Returns all values of the header with this lower-case name, joined by commas."""
    return ", ".join(value for key, value in headers if key.lower() == name)


def _encodings(headers: Headers) -> list[str]:
    return [name.strip() for name in header(headers, "content-encoding").lower().split(",")]


def decoded(body: bytes, headers: Headers) -> tuple[bytes, bool]:
    """Undoes a Content-Encoding, stopping just over the size limit. Also returns whether the whole body was decoded."""
    is_all = True
    for name in reversed(_encodings(headers)) if body else ():
        if name in _WINDOW_BITS:
            inflater = zlib.decompressobj(_WINDOW_BITS[name])
            body = inflater.decompress(body, limits.VALUE_BYTES + 1)
            is_all = is_all and inflater.eof and not inflater.unused_data
        elif name == "zstd":
            reader = import_module("zstandard").ZstdDecompressor().stream_reader(body, read_across_frames=True)
            body = reader.read(limits.VALUE_BYTES + 1)
        elif name == "br":
            body = import_module("brotli").Decompressor().process(body)
    return body, is_all


def encoded(body: bytes, headers: Headers) -> bytes:
    """Applies the Content-Encoding that the headers name."""
    for name in _encodings(headers) if body else ():
        if name in _WINDOW_BITS:
            body = zlib.compress(body, wbits=_WINDOW_BITS[name])
        elif name == "zstd":
            body = import_module("zstandard").compress(body)
        elif name == "br":
            body = import_module("brotli").compress(body, quality=1)
    return body


def peeked(body: Any, start: int | None = None) -> bytes | None:
    """Returns a body's bytes without using it up, or None if the program could notice. A file is read from `start`."""
    if body is None:
        return b""
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if type(body) in (list, tuple):
        return joined(peeked(piece) for piece in body)
    # Only Python's own files: another class may count what is read, as a progress bar does.
    if type(body).__module__ not in ("_io", "tempfile") or not body.seekable():
        return None
    place = body.tell()
    try:
        body.seek(place if start is None else start)
        return peeked(body.read(limits.VALUE_BYTES + 1))
    finally:
        body.seek(place)


def joined(pieces: Iterable[bytes | None]) -> bytes | None:
    """Joins the pieces, or returns None if one is missing or they are too large."""
    whole = bytearray()
    for piece in pieces:
        if piece is None or len(whole) > limits.VALUE_BYTES:
            return None
        whole += piece
    return bytes(whole)


def multipart(boundary: bytes, parts: Iterable[tuple[bytes, bytes | None]]) -> bytes | None:
    """Builds a multipart body. Each part is its headers, including their blank line, and its content."""
    body = joined(piece for head, content in parts for piece in (b"--%s\r\n" % boundary, head, content, b"\r\n"))
    return joined([body, b"--%s--\r\n" % boundary])


# Requests and responses


@dataclass
class Request:
    """An HTTP request, from any client."""

    method: str
    url: str
    headers: Headers
    body: bytes | None
    """The decoded body. None if reading it would use it up, or if it is too large."""


@dataclass
class Response:
    """An HTTP response, as far as the program read it."""

    status: int
    reason: str
    headers: Headers
    body: bytes
    """The body, with any Content-Encoding undone."""
    is_whole: bool = True
    """False if the program stopped reading it, it broke off with `error`, or it could not be kept."""
    is_too_large: bool = False
    error: BaseException | None = None
    """The error that was raised when the program tried to read past `body`."""


class Exchange(Protocol):
    """What a client's patch and the interceptor tell each other about one request."""

    @property
    def answer(self) -> Response | None:
        """The recorded response. If there is one, the program gets it and nothing is sent."""

    def responded(self, so_far: Callable[[], Response]) -> None:
        """Reports that a real response's headers have arrived. `so_far` may be called at any time, from any thread."""

    def ran_out(self) -> BaseException:
        """Returns the error to raise when the program reads past the end of a partly recorded body."""


class Interception(Protocol):
    """Surrounds a request until the headers of its response have arrived."""

    def __enter__(self) -> Exchange: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> bool | None: ...
    async def __aenter__(self) -> Exchange: ...
    async def __aexit__(self, kind: Any, error: Any, traceback: Any, /) -> bool | None: ...


Intercept = Callable[[Callable[[], Request]], Interception | None]

intercept: Intercept = lambda read_request: None  # noqa: E731


def offer(
    upgrade: Any, read_head: Callable[[], tuple[str, Any, Iterable[Any]]], read_body: Callable[[], bytes | None]
) -> Interception | None:
    """Offers a request to the interceptor. Returns None if it should just be sent, as a WebSocket's always is.

    `upgrade` is the request's Upgrade header, and `read_head` returns its method, URL and headers.
    """

    def read_request() -> Request:
        method, url, pairs = read_head()
        request = Request(method, str(url).partition("#")[0], text_pairs(pairs), None)
        try:
            body = read_body()
            if body is not None:
                body, is_whole = decoded(body, request.headers)
                if is_whole and len(body) <= limits.VALUE_BYTES:
                    request.body = body
        except Exception:  # the client will report what is wrong with it
            pass
        return request

    return None if upgrade and "websocket" in _text(upgrade).lower() else intercept(read_request)


def hook(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a method with the decorated function, which gets the original method as its first argument."""

    def install(function: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        if getattr(original, "_statereel", None) is True:  # httpx2 can also be imported as httpx
            return

        def method(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        async def async_method(*args: Any, **kwargs: Any) -> Any:
            return await function(original, *args, **kwargs)

        wrapper: Any = wraps(original)(async_method if iscoroutinefunction(function) else method)
        wrapper._statereel = True
        setattr(owner, name, wrapper)

    return install


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def text_pairs(pairs: Iterable[Any]) -> Headers:
    return [(_text(name), _text(value)) for name, value in pairs]


def head_of(answer: Response) -> bytes:
    """Returns the status line and the headers as a server would send them."""
    lines = [f"HTTP/1.1 {answer.status} {answer.reason}", *(f"{name}: {value}" for name, value in answer.headers)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")


def sent_body(exchange: Exchange, answer: Response) -> bytes:
    """Returns a recorded body as a server would send it, so that the client's own decoding runs."""
    try:
        return encoded(answer.body, answer.headers)
    except ImportError:  # it was recorded in an environment that had Brotli
        raise exchange.ran_out() from None


def ending(exchange: Exchange, answer: Response) -> BaseException | None:
    """Returns the error to raise after a recorded body, if any."""
    if answer.error is not None:
        return answer.error
    return None if answer.is_whole else exchange.ran_out()


class ResponseCapture:
    """Keeps a copy of what the program reads of a real response."""

    def __init__(self) -> None:
        self.head = Response(0, "", [], b"", is_whole=False)
        self.size = 0
        self.is_encoded = True
        self.has_ended = False
        self._bytes = bytearray()
        self._error: BaseException | None = None
        self._is_cut = False

    def begin(self, status: int, reason: str | None, headers: Iterable[Any]) -> None:
        self.head = Response(status, reason or "", text_pairs(headers), b"", is_whole=False)

    def add(self, piece: bytes) -> None:
        if piece and self._error is not None:  # the program read on after an error, which a Response cannot express
            self._error, self._is_cut = None, True
        self.size += len(piece)
        if self.size > limits.VALUE_BYTES:
            self._bytes = bytearray()
        elif not self._is_cut:
            self._bytes += piece

    def fail(self, error: BaseException) -> None:
        if self._error is None and not self._is_cut:
            self._error = error

    def unframed(self, read: bytes, has_ended: bool) -> tuple[bytes, bool, BaseException | None]:
        """Returns the body in the bytes that were read, whether it is complete, and the error that cut it short."""
        return read, has_ended, None

    def so_far(self) -> Response:
        # In this order, since another thread may still be reading.
        has_ended, error, read = self.has_ended, self._error, bytes(self._bytes)
        if self.size > limits.VALUE_BYTES:
            return replace(self.head, is_too_large=True)
        try:
            body, is_whole, cut = self.unframed(read, has_ended and not self._is_cut)
            body, is_all = decoded(body, self.head.headers) if self.is_encoded else (body, True)
        except Exception:  # malformed, or compressed in a way that cannot be undone here
            return replace(self.head)
        if len(body) > limits.VALUE_BYTES:
            return replace(self.head, is_too_large=True)
        error = cut if error is None else error
        return replace(self.head, body=body, is_whole=is_whole and is_all and error is None, error=error)


def report_response(exchange: Exchange, capture: ResponseCapture, attach: Callable[[], None]) -> None:
    """Reports a real response. If attaching the capture fails it stays empty, and a replay of the request is a miss."""
    with suppress(Exception):
        attach()
    exchange.responded(capture.so_far)


# Requests from `langgraph_sdk.get_client()` with no url, which go to an Agent Server in the graph's own process


class NotServed(Exception):
    """The stand-in server has no answer to this kind of request."""


class StandIn(Protocol):
    """Takes the place of the Agent Server when statereel runs the graph."""

    def is_recorded(self, request: Request) -> bool:
        """Returns whether the replay has a real server's answer to the request."""

    async def answer(self, request: Request) -> tuple[int, Any]:
        """Returns the status and the JSON body, or raises NotServed."""


_current: ContextVar[StandIn | None] = ContextVar("statereel_agent_server", default=None)
_serving: list[StandIn] = []


@contextmanager
def served_by(server: StandIn) -> Iterator[None]:
    """Within the block, sends requests for the in-process Agent Server to `server`."""
    token = _current.set(server)
    _serving.append(server)
    try:
        yield
    finally:
        _serving.remove(server)
        _current.reset(token)


def stand_in() -> StandIn | None:
    """Returns the current stand-in server. A task that was started with an empty context gets the latest graph's."""
    return _current.get() or next(iter(_serving[-1:]), None)
