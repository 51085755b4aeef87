"""Reads a request's body without using it up, and applies or undoes a Content-Encoding."""

import zlib
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from statereel import limits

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
