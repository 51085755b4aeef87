"""A request and its response in no client's terms, and what the hooks of all clients share."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, Protocol

from statereel import limits
from statereel.adapter.http_clients.bodies import Headers, decoded, encoded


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
