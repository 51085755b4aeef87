"""One loopback server that answers the real clients of OpenAI (both APIs), Anthropic, Gemini and Ollama.

    with Providers() as server:
        server.reply = lambda request: Reply(f"You said: {request.turns[-1].text}")
        CLIENTS["anthropic"](server, temperature=0).invoke("Hello")
        assert server.requests[-1].body["temperature"] == 0

`server.reply` is a `Reply`, a `Failure`, or a function from a `Request` to either. Set `server.key` to require a key.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

from tests.support.provider_protocols import PROTOCOLS, Rejected, Request, check_pairs

ARGUMENTS, THOUGHT, ANSWER = {"a": 12, "b": 8}, "Let me add them.", "It is done."


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # of (tool name, arguments)
    thinking: str = ""
    structured: dict | None = None  # sent as JSON text if the request has a schema, else as a call of its last tool
    input_tokens: int | None = None  # includes the cached ones; by default, a quarter of the request's bytes
    output_tokens: int = 7
    cached_tokens: int = 0  # Ollama does not report these
    hang: str | None = None  # "before" any answer, or "midway" through a stream's text, until `server.release()`


@dataclass
class Failure:
    status: int
    message: str
    retry_after: float | None = None


def calculating(request):
    """Calls calculator(12, 8) if that tool is offered and the history has no result yet. Otherwise answers in text."""
    if "calculator" in request.tools and all(turn.role != "tool" for turn in request.turns):
        return Reply(THOUGHT, [("calculator", ARGUMENTS)], thinking="Hm.")
    return Reply(ANSWER)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # the client was stopped, or timed out
            super().handle()

    def do_GET(self):
        self.send_json(200, {"object": "list", "data": [{"id": "m", "object": "model"}]})

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        name = next((name for name, each in PROTOCOLS.items() if self.path.partition("?")[0].endswith(each.paths)), "")
        if not name:
            return self.send_json(404, {"error": {"message": f"No such path: {self.path}"}})
        protocol, headers = PROTOCOLS[name], {key.lower(): value for key, value in self.headers.items()}
        request = Request(name, self.path, headers, json.loads(data))
        reply = self.choose_reply(protocol, request)
        if isinstance(reply, Failure):
            return self.send_json(reply.status, protocol.error(reply.status, reply.message), reply.retry_after)
        if reply.input_tokens is None:
            reply = replace(reply, input_tokens=max(len(data) // 4, reply.cached_tokens))
        if reply.structured is not None and (request.schema or not request.tools):
            reply = replace(reply, text=json.dumps(reply.structured))
        elif reply.structured is not None:
            reply = replace(reply, calls=[(request.tools[-1], reply.structured)])
        if reply.hang == "before" or (reply.hang and not request.streamed):
            self.server.hang()
        if request.streamed:
            return self.send_stream(protocol, request, reply)
        return self.send_json(200, protocol.whole(request, reply))

    def choose_reply(self, protocol, request):
        server = self.server
        try:
            protocol.read(request)
            if server.strict:
                protocol.check(request)
                check_pairs(request.turns)
            reply = server.reply
        except Rejected as rejected:
            reply = Failure(400, str(rejected))
        except (KeyError, TypeError, AttributeError) as error:
            reply = Failure(400, f"Malformed request: {error!r}")
        server.requests.append(request)
        if server.key not in (None, request.key):
            return Failure(protocol.wrong_key_status, f"Incorrect API key provided: {request.key}")
        return reply(request) if callable(reply) else reply

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_json(self, status, body, retry_after=None):
        data = json.dumps(body).encode()
        wait = {} if retry_after is None else {"Retry-After": retry_after}
        self.send_head(status, {"Content-Type": "application/json", "Content-Length": len(data)} | wait)
        self.wfile.write(data)

    def send_stream(self, protocol, request, reply):
        self.send_head(200, {"Content-Type": protocol.stream_type, "Transfer-Encoding": "chunked"})
        must_hang = reply.hang == "midway"
        for event, is_text in protocol.stream(request, reply):
            data = protocol.frame(event).encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if must_hang and is_text:
                must_hang = False
                self.server.hang()
        self.wfile.write(b"0\r\n\r\n")


class Providers(ThreadingHTTPServer):
    """With `strict`, it rejects calls and results that do not pair, and another provider's blocks or signatures."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, reply=calculating, *, key=None, strict=True, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.flags = ["--base-url", f"{self.url}/v1", "--model", "m"]
        self.reply, self.key, self.strict, self.requests = reply, key, strict, []
        self.hanging, self._released = threading.Event(), threading.Event()

    def hang(self):
        released = self._released
        self.hanging.set()
        released.wait(60)

    def release(self):
        """Lets the requests that hang now go on. Later ones hang again."""
        released, self._released = self._released, threading.Event()
        self.hanging.clear()
        released.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._released.set()
        self.shutdown()
        self.server_close()


def _client(package, name, server, path="", **options):
    defaults = {"model": "m", "base_url": server.url + path, "api_key": server.key or "none", "max_retries": 0}
    return getattr(import_module(package), name)(**defaults | options)


def _ollama(server, api_key=None, **options):
    from langchain_ollama import ChatOllama

    key = api_key or server.key
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return ChatOllama(**{"model": "m", "base_url": server.url, "client_kwargs": {"headers": headers}} | options)


_openai = partial(_client, "langchain_openai", "ChatOpenAI", path="/v1", stream_usage=True)
# Each takes a server, and any options of that client. It has the server's key and does not retry.
CLIENTS = {
    "chat": _openai,
    "responses": partial(_openai, use_responses_api=True),
    "anthropic": partial(_client, "langchain_anthropic", "ChatAnthropic"),
    "gemini": partial(_client, "langchain_google_genai", "ChatGoogleGenerativeAI"),
    "ollama": _ollama,
}
