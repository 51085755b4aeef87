"""A request and its response in no client's terms, and what the hooks of all clients share."""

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

# Reads a request's body without using it up, and applies or undoes a Content-Encoding.

Headers = list[tuple[str, str]]

_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}


def header(headers: Headers, name: str) -> str:
    return ", ".join(value for key, value in headers if key.lower() == name)


def _encodings(headers: Headers) -> list[str]:
    return [name.strip() for name in header(headers, "content-encoding").lower().split(",")]


def decoded(body: bytes, headers: Headers) -> tuple[bytes, bool]:
    """As much as can be decoded, stopping just over the size limit, and whether that was all."""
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
    for name in _encodings(headers) if body else ():
        if name in _WINDOW_BITS:
            body = zlib.compress(body, wbits=_WINDOW_BITS[name])
        elif name == "zstd":
            body = import_module("zstandard").compress(body)
        elif name == "br":
            body = import_module("brotli").compress(body, quality=1)
    return body


def peeked(body: Any, start: int | None = None) -> bytes | None:
    """The bytes of a body, or None if the program could tell that it was read. A file is read from `start`."""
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
    whole = bytearray()
    for piece in pieces:
        if piece is None or len(whole) > limits.VALUE_BYTES:
            return None
        whole += piece
    return bytes(whole)


def multipart(boundary: bytes, parts: Iterable[tuple[bytes, bytes | None]]) -> bytes | None:
    """Each part is its headers, with their blank line, and its content."""
    body = joined(piece for head, content in parts for piece in (b"--%s\r\n" % boundary, head, content, b"\r\n"))
    return joined([body, b"--%s--\r\n" % boundary])


# A request and its response in no client's terms, and what the hooks of all clients share.


@dataclass
class Request:
    method: str
    url: str
    headers: Headers
    body: bytes | None
    """With any Content-Encoding undone. None if reading it would use it up, or it is too large."""


@dataclass
class Response:
    status: int
    reason: str
    headers: Headers
    body: bytes
    """With any Content-Encoding undone."""
    is_whole: bool = True
    """False if the program stopped reading it, it broke off with `error`, or it could not be kept."""
    is_too_large: bool = False
    error: BaseException | None = None
    """Raised while the body was read, after `body`."""


class Exchange(Protocol):
    @property
    def answer(self) -> Response | None:
        """If there is one, the program gets it and nothing is sent."""

    def responded(self, so_far: Callable[[], Response]) -> None:
        """The head of a real response has arrived. `so_far` may be called at any time, from any thread."""

    def ran_out(self) -> BaseException:
        """What to raise when the program reads past the body of an answer that is not whole."""


class Interception(Protocol):
    """Surrounds a request until the head of its response has arrived."""

    def __enter__(self) -> Exchange: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> bool | None: ...
    async def __aenter__(self) -> Exchange: ...
    async def __aexit__(self, kind: Any, error: Any, traceback: Any, /) -> bool | None: ...


Intercept = Callable[[Callable[[], Request]], Interception | None]

intercept: Intercept = lambda read_request: None  # noqa: E731


def offer(
    upgrade: Any, read_head: Callable[[], tuple[str, Any, Iterable[Any]]], read_body: Callable[[], bytes | None]
) -> Interception | None:
    """`upgrade` is the request's Upgrade header, and `read_head` gives its method, URL and headers."""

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
    """Puts the decorated function in a method's place. It is called with the original method first."""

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
    lines = [f"HTTP/1.1 {answer.status} {answer.reason}", *(f"{name}: {value}" for name, value in answer.headers)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")


def sent_body(exchange: Exchange, answer: Response) -> bytes:
    """An answer's body as a server would send it, so that the client's own decoding runs."""
    try:
        return encoded(answer.body, answer.headers)
    except ImportError:  # recorded where there was a Brotli
        raise exchange.ran_out() from None


def ending(exchange: Exchange, answer: Response) -> BaseException | None:
    """What to raise after an answer's body, if anything."""
    if answer.error is not None:
        return answer.error
    return None if answer.is_whole else exchange.ran_out()


class Tape:
    """A copy of what the program reads of a real response."""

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
        if piece and self._error is not None:  # the program read on after an error, which a Response cannot tell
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
        """The body in what was read, whether that is all of it, and the error that cut it short."""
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


def watch(exchange: Exchange, tape: Tape, attach: Callable[[], None]) -> None:
    """Reports a real response. If the tape cannot be attached it stays empty, which is a miss later."""
    with suppress(Exception):
        attach()
    exchange.responded(tape.so_far)


# `langgraph_sdk.get_client()` with no url, which reaches the Agent Server in the graph's own process.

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
