"""Each HTTP client against a real server: as it is, watched, and answered from what was watched."""

import asyncio
import gzip
import io
import json
import subprocess
import sys
import threading
import urllib.request
import zlib

import pytest

from statereel.base import limits
from statereel.codec.http_messages import WITHHELD, holds_withheld, request_data, response_data, response_from
from statereel.compat.http import wrap_http_clients
from tests.support.paths import ROOT
from tests.support.requirements import free_port
from tests.support.web import PATIENCE, WAYS, Reply, WebServer, json_reply, way_named


class Miss(BaseException):
    pass


class Call:
    answer = error = so_far = None

    def __init__(self, request):
        self.request = request

    def __enter__(self):
        if self.error:
            raise self.error
        return self

    def __exit__(self, kind, error, traceback):
        self.error, self.has_left = error, True

    async def __aenter__(self):
        return self.__enter__()

    async def __aexit__(self, *exception):
        self.__exit__(*exception)

    def responded(self, so_far):
        assert self.so_far is None
        self.so_far = so_far

    def ran_out(self):
        return Miss()


class Recorder:
    def __init__(self, web):
        self.web, self.calls, self.recorded = web, [], None

    def __call__(self, read_request):
        self.calls.append(call := Call(read_request()))
        if self.recorded is not None:
            earlier = self.recorded.pop(0)
            assert request_data(call.request) == request_data(earlier.request)
            call.error = earlier.error
            if earlier.so_far:
                call.answer = response_from(json.loads(json.dumps(response_data(earlier.so_far(), earlier.request))))
                call.answer.error = earlier.so_far().error
        return call

    def replay(self, program):
        assert self.calls and all(call.has_left for call in self.calls)
        self.recorded, self.calls, heard = self.calls, [], len(self.web.heard)
        try:
            return program()
        finally:
            assert len(self.web.heard) == heard and not self.recorded

    def same(self, program):
        """What the program gives, which must be the same unwatched, watched and replayed."""
        wrap_http_clients(lambda read_request: None)
        plain = outcome(program)
        wrap_http_clients(self)
        self.calls, self.recorded = [], None
        assert outcome(program) == plain
        assert outcome(lambda: self.replay(program)) == plain
        return plain


def outcome(program):
    try:
        return program()
    except AssertionError:
        raise
    except Exception as error:
        return type(error)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def recorder(web):
    previous = wrap_http_clients(recorder := Recorder(web))
    yield recorder
    wrap_http_clients(previous)


@pytest.fixture(params=WAYS)
def way(request):
    return way_named(request.param)


SQUEEZED = gzip.compress(b"squeezed " * 50)
REPLIES = {
    "empty": (Reply(), b""),
    "no content": (Reply(status=204), b""),
    "binary": (Reply(bytes(range(256)) * 4000), bytes(range(256)) * 4000),
    "until it hangs up": (Reply(b"all of it", headers=(("Connection", "close"),)), b"all of it"),
    "gzip in chunks": (Reply([SQUEEZED[:9], SQUEEZED[9:]], headers=(("Content-Encoding", "gzip"),)), b"squeezed " * 50),
    "odd headers": (Reply(b"x", headers=(("X-A", "1"), ("X-A", "2"), ("X-B", "caf\xe9"))), b"x"),
    "/text": (None, "héllo\nworld\n".encode()),
    "/redirect": (None, "héllo\nworld\n".encode()),
    "/gzip": (None, b"squeezed " * 50),
    "/events": (None, b"data: 1\n\ndata: 2\n\n"),
    "/missing": (None, b"no such thing"),
}


@pytest.mark.parametrize("name", REPLIES)
def test_a_response_is_the_same_watched_and_replayed(way, web, recorder, name):
    web.routes["/it"], body = REPLIES[name]
    assert recorder.same(lambda: way(web.url + (name if name.startswith("/") else "/it"))).body == body
    assert len(recorder.calls) == (2 if name == "/redirect" else 1)
    assert recorder.calls[-1].answer.is_whole and recorder.calls[-1].answer.body == body


@pytest.mark.parametrize("path", ["/gzip", "/events"])
def test_head_has_no_body(way, web, recorder, path):
    assert recorder.same(lambda: way(web.url + path, "HEAD")).body == b""


@pytest.mark.parametrize("encoding", ["deflate", "zstd", "br"])
def test_other_encodings_are_undone(way, web, recorder, encoding):
    module = zlib if encoding == "deflate" else pytest.importorskip({"zstd": "zstandard", "br": "brotli"}[encoding])
    web.routes["/it"] = Reply(module.compress(b"plain"), headers=(("Content-Encoding", encoding),))
    if isinstance(got := outcome(lambda: way(web.url + "/it")), type):
        pytest.skip("the client refuses this encoding")
    assert recorder.calls[0].so_far().body == b"plain"
    assert recorder.replay(lambda: way(web.url + "/it")).body in (got.body, module.compress(b"plain"))


def test_a_stream_arrives_piece_by_piece(way, web, recorder):
    seen, waits = threading.Event(), []

    def pieces():
        yield b"one\n"
        waits.append(seen.wait(PATIENCE))
        yield b"two\n"

    web.routes["/it"] = Reply(pieces())
    assert way(web.url + "/it", on_line=lambda line: seen.set()).body == b"one\ntwo\n"
    assert waits == [True] and recorder.calls[0].so_far().is_whole
    assert recorder.replay(lambda: way(web.url + "/it", on_line=lambda line: None)).body == b"one\ntwo\n"


@pytest.mark.parametrize("reads_on", [False, True])
def test_what_was_not_read_is_a_miss(way, web, recorder, reads_on):
    done = threading.Event()

    def pieces():
        yield b"one\n"
        done.wait(PATIENCE)

    web.routes["/it"] = Reply(pieces())
    way(web.url + "/it", on_line=lambda line: True)
    response = recorder.calls[0].so_far()
    done.set()
    assert (response.body, response.is_whole, response.error) == (b"one\n", False, None)
    if reads_on:
        with pytest.raises(Miss):
            recorder.replay(lambda: way(web.url + "/it"))
    else:
        assert recorder.replay(lambda: way(web.url + "/it", on_line=lambda line: True)).body == b"one\n"


@pytest.mark.parametrize("reply", [Reply([b"first\n", None]), Reply(b"short", headers=(("Content-Length", "99"),))])
def test_a_body_that_breaks_off_does_so_again(way, web, recorder, reply):
    web.routes["/it"] = reply
    recorder.same(lambda: way(web.url + "/it"))
    assert recorder.calls[0].answer.error and not recorder.calls[0].answer.is_whole


def test_a_timeout_comes_after_what_was_read(web, recorder):
    requests, done = pytest.importorskip("requests"), threading.Event()

    def pieces(heard):
        yield b"one\n"
        done.wait(PATIENCE)

    def program():
        response = requests.get(web.url + "/it", stream=True, timeout=PATIENCE)
        lines = response.iter_lines()
        first = next(lines)
        if response.raw.connection:
            response.raw.connection.sock.settimeout(0.01)
        return first, outcome(lambda: next(lines))

    web.routes["/it"] = lambda heard: Reply(pieces(heard))
    assert recorder.same(program) == (b"one", requests.ConnectionError)
    done.set()


def test_a_refused_connection_is_seen_and_raised_again(way, recorder):
    url = f"http://127.0.0.1:{free_port()}/"
    assert recorder.same(lambda: way(url)) is type(recorder.calls[0].error)


def test_a_miss_passes_through_the_client(way, web, recorder):
    def intercept(read_request):
        call = Call(None)
        call.error = Miss()
        return call

    wrap_http_clients(intercept)
    with pytest.raises(Miss):
        way(web.url)
    assert not web.heard


@pytest.mark.parametrize("path", ["/text", "/it"])
def test_what_is_too_large_is_passed_on_and_not_kept(way, web, recorder, monkeypatch, path):
    monkeypatch.setattr(limits, "VALUE_BYTES", 100)
    web.routes["/text"] = Reply(b"x" * 450)
    web.routes["/it"] = Reply(SQUEEZED, headers=(("Content-Encoding", "gzip"),))
    assert len(way(web.url + path, "POST", body=b"y" * 101).body) == 450
    [call] = recorder.calls
    assert call.request.body is None and call.so_far().is_too_large and call.so_far().body == b""
    with pytest.raises(Miss):
        recorder.replay(lambda: way(web.url + path, "POST", body=b"y" * 101))


def test_a_body_that_cannot_be_decoded_is_not_kept(way, web, recorder):
    web.routes["/it"] = Reply(b"not gzip at all", headers=(("Content-Encoding", "gzip"),))
    assert isinstance(outcome(lambda: way(web.url + "/it")), type)
    assert all(call.error or not call.so_far().is_whole for call in recorder.calls)


def test_the_request_is_read(way, web, recorder):
    recorder.same(lambda: way(web.url + "/text?a=1#part", "PUT", {"X-Mine": "yes"}, b"sent"))
    request = recorder.calls[0].request
    assert (request.method, request.url, request.body) == ("PUT", web.url + "/text?a=1", b"sent")
    assert request_data(request)["headers"]["x-mine"] == "yes"


@pytest.mark.parametrize("name", ["httpx", "httpx2", "requests", "urllib", "aiohttp"])
def test_a_file_is_read_and_still_sent(name, web, recorder):
    def program():
        (file := io.BytesIO(b"skip, sent")).seek(6)
        return way_named(name)(web.url + "/text", "POST", {"Content-Length": "4"}, file)

    recorder.same(program)
    assert recorder.calls[0].request.body == web.heard[-1].body == b"sent"


@pytest.mark.parametrize("name", WAYS)
def test_a_generator_is_left_unread(name, web, recorder):
    async def pieces():
        yield b"sent"

    way_named(name)(web.url, "POST", body=pieces() if "async" in name or name == "aiohttp" else iter([b"sent"]))
    assert recorder.calls[0].request.body is None and web.heard[0].body == b"sent"


@pytest.mark.parametrize("name", ["httpx", "httpx2", "requests", "aiohttp"])
def test_a_multipart_form_is_read_and_still_sent(name, web, recorder):
    client = pytest.importorskip(name)

    async def with_aiohttp(fields):
        async with client.ClientSession() as session, session.post(web.url + "/text", data=fields) as response:
            return await response.read()

    def program():
        fields, files = {"password": "pw", "size": "9"}, {"file": io.BytesIO(b"in a file")}
        if name == "aiohttp":
            return asyncio.run(with_aiohttp(fields | files))
        return client.post(web.url + "/text", data=fields, files=files).content

    recorder.same(program)
    assert len(recorder.calls[0].request.body) == len(web.heard[-1].body) and b"in a file" in web.heard[-1].body
    text = request_data(recorder.calls[0].request)["text"]
    assert f"\r\n{WITHHELD}\r\n--boundary" in text and "\r\n9\r\n" in text and "in a file" in text


@pytest.mark.parametrize("name", ["httpx", "requests", "aiohttp"])
def test_a_replayed_cookie_is_sent_as_the_placeholder(name, web, recorder):
    client = pytest.importorskip(name)
    web.routes["/in"] = Reply(status=302, headers=(("Set-Cookie", "sid=abc; Path=/"), ("Location", "/text?token=t")))

    async def with_aiohttp():
        async with client.ClientSession(cookie_jar=client.CookieJar(unsafe=True)) as session:
            await (await session.get(web.url + "/in")).read()

    def program():
        if name == "aiohttp":
            return asyncio.run(with_aiohttp())
        return client.get(web.url + "/in", **({"follow_redirects": True} if name == "httpx" else {}))

    program()
    recorder.replay(program)
    request = recorder.calls[1].request
    assert holds_withheld(request) and WITHHELD in dict(request.headers)["Cookie"]


def test_a_body_may_be_read_undecoded(web, recorder):
    requests, aiohttp = pytest.importorskip("requests"), pytest.importorskip("aiohttp")

    async def with_aiohttp():
        async with aiohttp.ClientSession(auto_decompress=False) as session, session.get(web.url + "/gzip") as response:
            return gzip.decompress(await response.read())

    assert recorder.same(lambda: asyncio.run(with_aiohttp())) == b"squeezed " * 50
    raw = recorder.same(lambda: gzip.decompress(requests.get(web.url + "/gzip", stream=True).raw.read()))
    assert raw == b"squeezed " * 50


@pytest.mark.parametrize("path", ["/text", "/events"])
def test_each_way_to_read_from_urllib_is_watched(web, recorder, path):
    def program():
        with urllib.request.urlopen(web.url + path) as response:
            response.readinto(buffer := bytearray(2))
            return buffer, response.read1(1), response.readline(), response.read(2), response.read()

    recorder.same(program)


def test_a_replayed_aiohttp_connection_is_not_used_again(web, recorder):
    aiohttp = pytest.importorskip("aiohttp")

    async def program(then):
        async with aiohttp.ClientSession() as session:
            first = await (await session.post(web.url + "/count", json={}, expect100=True)).json()
            then()
            return first, await (await session.get(web.url + "/count")).json()

    asyncio.run(program(lambda: None))
    recorder.recorded = recorder.calls
    assert asyncio.run(program(lambda: setattr(recorder, "recorded", None))) == ({"count": 1}, {"count": 3})


def test_a_websocket_is_left_alone(way, web, recorder):
    way(web.url + "/text", headers={"Upgrade": "websocket"})
    assert not recorder.calls and web.heard


def test_a_client_is_hooked_when_it_is_imported_and_not_before(web):
    pytest.importorskip("aiohttp")
    program = f"""
import sys
from statereel.compat.http import wrap_http_clients
seen = []
wrap_http_clients(lambda read_request: seen.append(read_request().url))
assert not {{"httpx", "httpx2", "requests", "urllib3", "urllib.request", "aiohttp"}} & set(sys.modules)
from tests.support.web import WAYS
for name in ("httpx", "requests", "urllib", "aiohttp"):
    WAYS[name]("{web.url}/text")
assert len(seen) == 4, seen
assert type(sys.modules["httpx"].__loader__).__name__ == "SourceFileLoader"
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


def events(*values):
    pieces = [f"event: {value.get('type', 'message')}\ndata: {json.dumps(value)}\n\n".encode() for value in values]
    return Reply(pieces, headers=(("Content-Type", "text/event-stream"),))


def as_openai(heard):
    if not json.loads(heard.body)["stream"]:
        return json_reply({"choices": [{"message": {"content": "Hello"}}]})
    reply = events(*({"choices": [{"delta": {"content": text}}]} for text in ("Hel", "lo")))
    reply.body.append(b"data: [DONE]\n\n")
    return reply


def as_anthropic(heard):
    if not json.loads(heard.body)["stream"]:
        return json_reply({"content": [{"type": "text", "text": "Hello"}]})
    deltas = [{"type": "text_delta", "text": text} for text in ("Hel", "lo")]
    return events(*({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["OpenAI", "AsyncOpenAI", "Anthropic", "AsyncAnthropic"])
def test_a_providers_client(name, stream, web, recorder):
    sdk = pytest.importorskip(name.removeprefix("Async").lower())
    web.routes |= {"/chat/completions": as_openai, "/v1/messages": as_anthropic}

    def ask(client):
        create = client.chat.completions.create if "OpenAI" in name else client.messages.create
        return create(model="m", max_tokens=5, messages=[{"role": "user", "content": "Hi"}], stream=stream)

    async def ask_async(client):
        async with client:
            answer = await ask(client)
            return [part async for part in answer] if stream else [answer]

    def program():
        client = getattr(sdk, name)(base_url=web.url, api_key="sk-made-up-1234")
        parts = asyncio.run(ask_async(client)) if "Async" in name else ask(client) if stream else [ask(client)]
        return [part.to_dict() for part in parts]

    assert "Hel" in str(recorder.same(program))
    stored = request_data(recorder.calls[0].request)
    assert stored["json"]["max_tokens"] == 5 and "sk-made-up" not in str(stored)
