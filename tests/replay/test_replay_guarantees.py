"""A real change shows in a replay, unchanged code replays as it ran, and nothing real happens twice unasked."""

import datetime as dt
import hashlib
import itertools
import json
import queue
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx
import openai
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from pydantic import Field, create_model

import statereel


class State(MessagesState):
    given: Any
    out: Any


def graph_of(node, **options):
    return StateGraph(State).add_node("work", node).add_edge(START, "work").compile(**options)


def returning(make):
    return graph_of(lambda state: {"out": make()})


def record(graph, given=None):
    run = statereel.run(graph, {"given": given, "messages": [("user", "hi")]})
    assert run.status == "done", run.error
    return run


BOOKED = []


@tool
def book(when: str) -> str:
    """Book a slot."""
    BOOKED.append(when)
    return "ok"


@pytest.fixture(autouse=True)
def nothing_booked_yet():
    BOOKED.clear()


@pytest.fixture
def server():
    """An OpenAI stand-in. It echoes the last message, and numbers its replies."""
    seen, count = [], itertools.count()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append(self.path)
            time.sleep(random.random() / 20)
            said = asked.get("messages", [{"content": ""}])[-1]["content"]
            reply = {"role": "assistant", "content": json.dumps({"name": f"{next(count)}: {said}"})}
            choice = {"index": 0, "message": reply, "delta": reply, "finish_reason": "stop"}
            vectors = [{"index": 0, "embedding": [0.5]}]
            body = json.dumps({"id": "c", "model": "m", "choices": [choice], "data": vectors})
            if said == "forbidden":
                body = json.dumps({"error": {"message": "filtered", "code": "content_filter"}})
            if asked.get("stream"):
                body = f"data: {body}\n\ndata: {body}\n\ndata: [DONE]\n\n"
            self.send_response(400 if said == "forbidden" else 200)
            self.send_header("Content-Type", "text/event-stream" if asked.get("stream") else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    running = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=running.serve_forever, daemon=True).start()
    running.seen, running.url = seen, f"http://127.0.0.1:{running.server_port}"
    running.model = lambda **more: ChatOpenAI(model="m", api_key="none", base_url=running.url, max_retries=0, **more)
    yield running
    running.shutdown()


# A real change must show.


@pytest.mark.parametrize(
    "before, after",
    [
        ("due 2026-03-01", "due 2031-01-09"),
        ("meet at 09:30", "meet at 21:30"),
        ("pay 3f2b8c1e-7a44-4d0b-9c55-0e6d1a2b3c4d", "pay 9d1e5f60-2b3a-4c7d-8e9f-a0b1c2d3e4f5"),
    ],
)
@pytest.mark.parametrize("use", [str, book.invoke], ids=["state", "argument"])
def test_a_changed_date_or_id_differs(before, after, use):
    assert record(returning(lambda: use(before))).replay(returning(lambda: use(after))).report


def test_a_changed_offset_from_now_differs():
    def due_in(days):
        return returning(lambda: str(dt.datetime.now() + dt.timedelta(days)))

    assert record(due_in(30)).replay(due_in(300)).report


def test_a_changed_output_schema_differs(server):
    def asking(description):
        schema = create_model("Person", name=(str, Field(description=description)))
        return returning(lambda: server.model().with_structured_output(schema).invoke("who?").name)

    assert record(asking("first name")).replay(asking("surname")).report


def test_any_changed_parameter_differs(server):
    def asking(penalty):
        return returning(lambda: server.model(frequency_penalty=penalty).invoke("who?").content)

    assert record(asking(0)).replay(asking(2)).report


# Unchanged code must replay as it ran.


def test_the_clock_and_new_ids_are_no_difference():
    graph = returning(lambda: [book.invoke(str(dt.datetime.now() + dt.timedelta(30))), str(uuid.uuid4()), time.time()])
    assert record(graph).replay().report == ""


@pytest.mark.parametrize(
    "prompts", [[f"sales 2024-03-0{day}" for day in range(1, 7)], ["vote"] * 6], ids=["dates", "same"]
)
def test_each_call_of_a_batch_gets_its_own_answer(server, prompts):
    run = record(returning(lambda: [reply.content for reply in server.model().batch(prompts)]))
    assert all(run.replay().output["out"] == run.output["out"] for _ in range(8))


def test_the_thread_id_is_the_same():
    assert (
        record(graph_of(lambda state, config: {"out": "/data/" + config["configurable"]["thread_id"]})).replay().report
        == ""
    )


def test_message_ids_are_the_same():
    graph = graph_of(lambda state: {"out": hashlib.sha256(state["messages"][0].id.encode()).hexdigest()})
    assert record(graph).replay().report == ""


def test_an_error_is_the_same(server):
    @tool
    def look(key: str) -> str:
        """Look a key up."""
        return {}[key]

    def work(state):
        try:
            look.invoke("x")
        except KeyError as error:
            seen = repr(error)
        try:
            server.model().invoke("forbidden")
        except openai.BadRequestError as error:
            return {"out": [seen, error.code]}

    assert record(graph_of(work)).replay().output["out"] == ["KeyError('x')", "content_filter"]


def test_a_stream_that_was_left_early(server):
    assert record(returning(lambda: next(iter(server.model().stream("hi"))).content)).replay().report == ""


def test_a_cache_hit_with_no_usage(server):
    model = server.model(cache=InMemoryCache())
    model.invoke("hi")
    assert record(graph_of(lambda state: {"messages": [model.invoke("hi")]})).replay().report == ""


def test_a_tool_in_a_pool_of_a_recorded_program():
    def work(state):
        with ThreadPoolExecutor() as pool:
            return {"out": pool.submit(book.invoke, "noon").result()}

    graph = graph_of(work)
    with statereel.record() as recording:
        graph.invoke({"given": 1})
    assert recording.runs[0].replay(graph).report == ""


def test_an_answer_too_large_to_keep_is_a_miss():
    @tool
    def dump() -> str:
        """Return a lot."""
        return "x" * 60_000_000

    assert record(returning(lambda: len(dump.invoke({})))).invoke(at=0, replay="tools").status == "stopped"


# Nothing real happens twice unasked.


def test_going_back_in_python_calls_no_tool():
    run = record(returning(lambda: book.invoke("noon")))
    assert (run.invoke(at=0).status, BOOKED) == ("done", ["noon"])


def test_going_back_leaves_the_graphs_store():
    store = InMemoryStore()
    run = record(graph_of(lambda state: store.put(("users",), "limit", {"n": state["given"]}), store=store), given=100)
    run.edit({"given": 1}, at=0).invoke(replay="all")
    assert store.get(("users",), "limit").value == {"n": 100}


@pytest.mark.parametrize("way", ["httpx", "openai", "embeddings"])
def test_a_nodes_own_request_is_replayed(server, way):
    client = openai.OpenAI(api_key="none", base_url=server.url)
    embedder = OpenAIEmbeddings(api_key="none", base_url=server.url, check_embedding_ctx_length=False)
    ask = {
        "httpx": lambda: httpx.post(server.url + "/charge", json={}, trust_env=False).text,
        "openai": lambda: client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}]).id,
        "embeddings": lambda: embedder.embed_query("hi"),
    }[way]
    assert (record(returning(ask)).replay().report, len(server.seen)) == ("", 1)


def test_a_tool_on_a_worker_thread_is_not_called():
    jobs = queue.Queue()

    def serve():
        while True:
            job = jobs.get()
            try:
                book.invoke(job)
            finally:
                jobs.task_done()

    threading.Thread(target=serve, daemon=True).start()
    record(graph_of(lambda state: jobs.put("noon") or jobs.join())).replay()
    assert BOOKED == ["noon"]


def test_a_node_that_restarts_keeps_the_calls_that_it_made(server):
    graph = returning(lambda: [book.invoke("noon"), server.model().invoke("done?").content])
    run = statereel.run(graph, {"given": 1}, replay="models").invoke(answer="Done.")
    assert (run.status, BOOKED) == ("done", ["noon"])


def test_a_borrowed_answer_is_no_recording():
    run = record(graph_of(lambda state: {"out": book.invoke(state["given"])}), given="noon")
    run.edit({"given": "night"}, at=0).invoke(replay="tools").invoke(on_miss="recorded")
    assert run.edit({"given": "night"}, at=0).invoke(replay="tools").status == "stopped"
