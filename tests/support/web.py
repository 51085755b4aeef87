"""A web server on loopback, and a way to make a request with each HTTP client."""

import asyncio
import gzip
import importlib
import json
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

PATIENCE = 30  # seconds until a test that would hang fails


@dataclass
class Heard:
    method: str
    path: str
    headers: dict
    body: bytes


@dataclass
class Reply:
    """A body that is not bytes is sent in chunks, one for each piece. A piece that is None hangs up."""

    body: object = b""
    status: int = 200
    headers: tuple = (("Content-Type", "text/plain; charset=utf-8"),)
    reason: str | None = None


def json_reply(value, status=200, headers=()):
    return Reply(json.dumps(value).encode(), status, (("Content-Type", "application/json"), *headers))


def echo(heard):
    return json_reply(vars(heard) | {"body": heard.body.decode("latin-1")})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        heard = Heard(self.command, self.path, headers, self.read_body())
        self.server.heard.append(heard)
        route = self.server.routes.get(urlsplit(self.path).path, echo)
        reply = route(heard) if callable(route) else route
        self.send_response_only(reply.status, reply.reason)
        for name, value in reply.headers:
            self.send_header(name, value)
        is_plain = isinstance(reply.body, bytes)
        if {"Content-Length", "Connection"} & dict(reply.headers).keys():  # the reply does its own framing
            self.close_connection = True
        else:
            self.send_header(*(("Content-Length", len(reply.body)) if is_plain else ("Transfer-Encoding", "chunked")))
        self.end_headers()
        if self.command == "HEAD":
            return
        if is_plain:
            self.wfile.write(reply.body)
            return
        for piece in reply.body:
            if piece is None:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer


class WebServer(ThreadingHTTPServer):
    """`routes` maps a path to a Reply, or to a function from a Heard to one. Any other path echoes the request."""

    def __init__(self, routes=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.heard = []
        self.routes = {
            "/text": Reply("héllo\nworld\n".encode()),
            "/count": lambda heard: json_reply({"count": len(self.heard)}),
            "/gzip": Reply(gzip.compress(b"squeezed " * 50, 0), headers=(("Content-Encoding", "gzip"),)),
            "/events": Reply([b"data: 1\n\n", b"data: 2\n\n"], headers=(("Content-Type", "text/event-stream"),)),
            "/redirect": Reply(status=302, headers=(("Location", "/text"),)),
            "/missing": Reply(b"no such thing", 404, reason="Nowhere"),
            "/broken": Reply([b"first\n", None]),
            **(routes or {}),
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


@dataclass
class Got:
    status: int
    reason: str
    headers: dict
    url: str
    body: bytes


def _got(status, reason, headers, url, body):
    return Got(status, reason, {name.lower(): value for name, value in headers.items()}, str(url), body)


def _read(response, lines, on_line):
    """The body, or as much as was read before `on_line` returned true."""
    if on_line is None:
        return response()
    body = b""
    for line in lines():
        body += (line := (line.encode() if isinstance(line, str) else line).rstrip(b"\n") + b"\n")
        if on_line(line):
            break
    return body


async def _aread(response, lines, on_line):
    if on_line is None:
        return await response()
    body = b""
    async for line in lines():
        body += (line := (line.encode() if isinstance(line, str) else line).rstrip(b"\n") + b"\n")
        if on_line(line):
            break
    return body


def _httpx(package, url, method="GET", headers=None, body=None, on_line=None):
    with (
        importlib.import_module(package).Client(follow_redirects=True, timeout=PATIENCE, verify=False) as client,
        client.stream(method, url, headers=headers, content=body) as r,
    ):
        return _got(r.status_code, r.reason_phrase, r.headers, r.url, _read(r.read, r.iter_lines, on_line))


async def _async_httpx(package, url, method="GET", headers=None, body=None, on_line=None):
    async with (
        importlib.import_module(package).AsyncClient(follow_redirects=True, timeout=PATIENCE, verify=False) as client,
        client.stream(method, url, headers=headers, content=body) as r,
    ):
        return _got(r.status_code, r.reason_phrase, r.headers, r.url, await _aread(r.aread, r.aiter_lines, on_line))


def _requests(url, method="GET", headers=None, body=None, on_line=None):
    import requests

    with requests.request(method, url, headers=headers, data=body, stream=True, timeout=PATIENCE) as r:
        return _got(r.status_code, r.reason, r.headers, r.url, _read(lambda: r.content, r.iter_lines, on_line))


def _urllib(url, method="GET", headers=None, body=None, on_line=None):
    try:
        r = urllib.request.urlopen(urllib.request.Request(url, body, headers or {}, method=method), timeout=PATIENCE)
    except urllib.error.HTTPError as error:
        r = error
    with r:
        read = _read(r.read, lambda: r, on_line)
        is_gzip = r.headers["Content-Encoding"] == "gzip"
        return _got(r.status, r.reason, r.headers, r.url, gzip.decompress(read) if is_gzip else read)


async def _aiohttp(url, method="GET", headers=None, body=None, on_line=None):
    import aiohttp

    async with aiohttp.ClientSession() as session, session.request(method, url, headers=headers, data=body) as r:
        return _got(r.status, r.reason, r.headers, r.url, await _aread(r.read, lambda: r.content, on_line))


# Each is called as `way(url, method="GET", headers=None, body=None, on_line=None)`, and gives a Got.
SYNC_WAYS = {
    "httpx": partial(_httpx, "httpx"),
    "httpx2": partial(_httpx, "httpx2"),
    "requests": _requests,
    "urllib": _urllib,
}
ASYNC_WAYS = {
    "httpx async": partial(_async_httpx, "httpx"),
    "httpx2 async": partial(_async_httpx, "httpx2"),
    "aiohttp": _aiohttp,
}


def _waited_for(way, *args, **kwargs):
    return asyncio.run(way(*args, **kwargs))


WAYS = SYNC_WAYS | {name: partial(_waited_for, way) for name, way in ASYNC_WAYS.items()}


def way_named(name):
    """Skips the test where that client is not installed."""
    pytest.importorskip(name.split()[0])
    return WAYS[name]
