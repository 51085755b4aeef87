"""One Agent Server with threads of each kind, and stand-ins for what may be at an address instead."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from langgraph_sdk import get_sync_client

from tests.support import served
from tests.support.agent_server import agent_server

KEY = "k3y-of-this-server"
INPUTS = {
    "chat": {"messages": ["tea"]},
    "agent": {"messages": ["1 plus 2"]},
    "loop": {"count": 0, "until": 120},
    "nested": {"log": []},
    "fan": {"until": 12},
    "joining": {"log": []},
    "failing": {"count": 0},
    "functional": {"n": 2},
    "calling": {"log": []},
    "keeping": {"log": []},
    "beside": {"log": []},
    "commanding": {"log": []},
}


@dataclass
class Served:
    address: str
    threads: dict[str, str]
    """Ids by name. Each graph has a thread of its name, with one call on its input."""


@contextmanager
def serving_threads(folder):
    shutil.copy(served.__file__, folder)
    graphs = {name: f"./served.py:{name}" for name in INPUTS}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with agent_server(folder, jobs=20) as address, get_sync_client(url=address, api_key=None) as client:
        for number in range(22):
            client.threads.create(metadata={"batch": f"idle-{number:02}"})
        with ThreadPoolExecutor(20) as pool:
            made = {name: pool.submit(_called, client, name) for name in INPUTS}
            made |= {use.__name__: pool.submit(use, client) for use in (answered, approved, turns, forked)}
        yield Served(address, {name: thread.result() for name, thread in made.items()})


def _called(client, graph, metadata=None, **options):
    thread = client.threads.create(metadata=metadata)["thread_id"]
    client.runs.wait(thread, graph, input=INPUTS[graph], raise_error=False, **options)
    return thread


def answered(client):
    thread = _called(client, "nested")
    config = {"configurable": {"x-copied": KEY, "x-region": "north"}}  # as a server that copies headers leaves it
    client.runs.wait(thread, "nested", command={"resume": "yes"}, config=config)
    return thread


def approved(client):
    thread = _called(client, "agent")
    client.runs.wait(thread, "agent", command={"resume": {"decisions": [{"type": "approve"}]}})
    return thread


def turns(client):
    thread = _called(client, "chat", {"team": "Red"}, context={"greeting": "Hi"})
    config = {"configurable": {"mark": "!"}, "tags": ["late"]}
    client.runs.wait(thread, "chat", input={"messages": ["pie"]}, config=config, metadata={"user_id": "u7"})
    return thread


def forked(client):
    thread = _called(client, "chat")
    asked = client.threads.get_history(thread)[2]["checkpoint"]
    edited = client.threads.update_state(thread, {"messages": ["jam"]}, as_node="__start__", checkpoint=asked)
    client.runs.wait(thread, "chat", checkpoint=edited["checkpoint"], context={"greeting": "Yo"})
    return thread


@contextmanager
def stand_in(answer):
    """Yields an address and the requests that it got. `answer` turns an httpx request into a response, or into None."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append(httpx.Request(self.command, self.path, headers=self.headers.items(), content=body))
            if (response := answer(requests[-1])) is None:
                return
            self.send_response(response.status_code)
            for name in {"content-type", "location"} & response.headers.keys():
                self.send_header(name, response.headers[name])
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@contextmanager
def locked(address):
    """The server at `address`, behind a gate that wants KEY."""

    def answer(request):
        if request.headers.get("x-api-key") != KEY and request.headers.get("authorization") != f"Bearer {KEY}":
            return httpx.Response(403, json={"detail": f"Bad key in {dict(request.headers)}"})
        return onward.request(request.method, request.url, content=request.content)

    with httpx.Client(base_url=address, trust_env=False) as onward, stand_in(answer) as gate:
        yield gate
