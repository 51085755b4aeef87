"""An OpenAI-compatible server on loopback, as strict about tool calls as OpenAI is."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "content": None,
        "tool_calls": [{"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}],
    }


def calculating(request):
    last = request["messages"][-1]
    if last["role"] == "user" and "plus" in last["content"]:
        return call("calculator", a=12, b=8)
    return {"content": f"The server heard: {last['content']}"}


def broken(messages):
    owed = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "messages with role 'tool' must be a response to a preceding message with 'tool_calls'"
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        else:
            owed = {item["id"] for item in message.get("tool_calls") or ()}
    return owed and "an assistant message with 'tool_calls' must be followed by tool messages for each 'tool_call_id'"


def raw(kind, body, status="200 OK", length=None):
    """Without a length, the answer ends where the connection closes."""
    stated = "" if length is None else f"Content-Length: {length}\r\n"
    return f"HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nRetry-After-Ms: 1\r\n{stated}\r\n{body}".encode()


PAGE = "<!DOCTYPE html><html><head><title>Sign in</title></head><body>Who are you?</body></html>"
HALF = 'data: {"id": "c", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "The ans"}}]}\n\n'
RAW = {
    "page": raw("text/html", PAGE),
    "error page": raw("text/html", PAGE, "502 Bad Gateway"),
    "empty stream": raw("text/event-stream", ""),
    "only done": raw("text/event-stream", "data: [DONE]\n\n"),
    "closes between events": raw("text/event-stream", HALF),
    "closes in an event": raw("text/event-stream", HALF + 'data: {"id": "c", "cho\n\n'),
    "error event": raw("text/event-stream", HALF + 'data: {"error": {"message": "Out of memory"}}\n\n'),
    "empty body": raw("application/json", ""),
    "half a body": raw("application/json", '{"choices": [{"mess'),
    "short of its length": raw("application/json", '{"choices": [{"mess', length=500),
    "other json": raw("application/json", '{"status": "ok"}'),
    "no choices": raw("application/json", '{"choices": []}'),
    "error as success": raw("application/json", '{"error": {"message": "Out of memory"}}'),
    "no answer": b"",
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def is_let_in(self):
        given = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.keys.append(given)
        if self.server.key not in (None, given):
            self.answer(401, {"error": {"message": f"Incorrect API key provided: {given}"}})
        return self.server.key in (None, given)

    def do_GET(self):
        if self.is_let_in():
            self.answer(200, {"object": "list", "data": [{"id": name, "object": "model"} for name in ("tiny", "huge")]})

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        if not self.is_let_in():
            return None
        if server.fault == "hang":
            return server.released.wait(60)
        if server.fault == 429:
            return self.answer(429, {"error": {"message": "Rate limit reached"}})
        if server.fault in RAW:
            return self.wfile.write(RAW[server.fault])
        if problem := broken(request["messages"]):
            return self.answer(400, {"error": {"message": problem, "type": "invalid_request_error"}})
        message = {"role": "assistant"} | server.reply(request)
        finish = "tool_calls" if message.get("tool_calls") else "stop"
        head = {"id": f"chatcmpl-{uuid.uuid4().hex[:8]}", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return self.answer(200, head | {"object": "chat.completion", "choices": [choice], "usage": usage})
        return self.stream(head | {"object": "chat.completion.chunk"}, message, finish, usage)

    def stream(self, head, message, finish, usage):
        self.protocol_version = "HTTP/1.1"
        self.send_response(200)
        for name, value in {
            "Content-Type": "text/event-stream",
            "Transfer-Encoding": "chunked",
            "Connection": "close",
        }.items():
            self.send_header(name, value)
        self.end_headers()

        def event(data):
            body = f"data: {data if isinstance(data, str) else json.dumps(head | data)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(body), body))

        def delta(change, reason=None):
            event({"choices": [{"index": 0, "delta": change, "finish_reason": reason}]})

        text = message["content"] or ""
        delta({"role": "assistant", "content": text[:10]})
        if self.server.fault == "cut":
            return
        if self.server.fault == "slow" and text:
            self.server.released.wait(60)
        delta({"content": text[10:]})
        for i, item in enumerate(message.get("tool_calls") or ()):
            delta({"tool_calls": [item | {"index": i}]})
        delta({}, finish)
        event({"choices": [], "usage": usage})
        event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--base-url", self.url, "--model", "tiny"]
        self.reply, self.key, self.fault = calculating, None, None
        self.requests, self.keys, self.released = [], [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
