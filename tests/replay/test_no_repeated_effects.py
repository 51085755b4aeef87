"""Going back does nothing real a second time: HTTP requests, connections, programs, threads and the store."""

import asyncio
import json
import multiprocessing
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing.pool import ThreadPool

import httpx
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import interrupt

import statereel
from statereel.errors import Refused
from statereel.storage.rows import NODE_COLUMNS, unpack_node
from tests.replay.test_replay import (  # noqa: F401
    Model,
    in_a_node,
    marks,
    miss_of,
    nothing_called_yet,
    poll,
    real,
    refund,
    shop,
    with_tools,
)
from tests.support.graphs import chain, last, said
from tests.support.web import WAYS, Reply, WebServer, json_reply, way_named


@pytest.fixture
def web():
    with WebServer() as running:
        yield running


def recorded(work):
    run = statereel.run(in_a_node(work), {"other": 1})
    assert run.status == "done", run.error
    return run


# HTTP requests


@pytest.mark.parametrize("name", WAYS)
def test_a_nodes_request_is_shown_replayed_and_asked_about(web, name):
    def work(state):
        got = way_named(name)(f"{web.url}/count", "POST", body=f"pay {state['other']}".encode())
        return [got.status, got.body.decode(), way_named(name)(f"{web.url}/redirect").url]

    run = recorded(work)
    call = run.snapshots[1].calls[0]
    assert (call["kind"], call["name"], call["request"]["method"]) == ("http", "127.0.0.1", "POST")
    assert (run.replay().report, last(run.invoke(at=0)), len(web.heard)) == ("", last(run), 3)
    missed = run.edit({"other": 2}, at=0).invoke()
    assert (miss_of(missed).reason, "pay+2" in missed.error.message.replace(" ", "+"), len(web.heard)) == (
        "differs",
        True,
        3,
    )
    assert marks(missed.invoke(on_miss="live")) == [("http", "live"), ("http", "recorded"), ("http", "recorded")]
    assert len(web.heard) == 4


@pytest.mark.parametrize("name", WAYS)
@pytest.mark.parametrize("path", ["/broken", "/missing", "/gzip", "/events", None])
def test_a_failure_a_stream_and_a_compressed_body_come_back_as_they_were(web, name, path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = web.url + path if path else f"http://127.0.0.1:{unused.getsockname()[1]}"

        def work(state):
            try:
                return repr(way_named(name)(url))
            except Exception as error:
                return [type(error).__name__, isinstance(error, OSError), str(error)]

        run = recorded(work)
    again = run.replay()
    assert (again.report, again.excused, len(web.heard)) == ("", [], int(path is not None))


@pytest.mark.parametrize("name", WAYS)
def test_a_recorded_response_still_streams_and_is_a_miss_past_what_was_read(web, name):
    seen = threading.Event()

    def pieces():
        yield b"one\n"
        assert seen.wait(30)
        yield b"two\n"

    web.routes["/slow"] = lambda heard: Reply(pieces())
    run = recorded(lambda state: way_named(name)(f"{web.url}/slow", on_line=lambda line: True).body.decode())
    seen.set()
    assert (last(run)["value"], run.replay().report) == ("one\n", "")
    assert miss_of(run.replay(in_a_node(lambda state: way_named(name)(f"{web.url}/slow").body))).reason == "lost"


def test_a_response_that_is_too_large_is_one_message_and_no_request(web):
    web.routes["/big"] = Reply(b"x" * 51_000_000)
    missed = recorded(lambda state: len(httpx.get(f"{web.url}/big").content)).invoke(at=0)
    assert ("over 50 MB" in missed.error.message, miss_of(missed).reason, len(web.heard)) == (True, "lost", 1)


def all_that_is_stored(home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as database:
        return repr([unpack_node(row) for row in database.execute(f"SELECT {NODE_COLUMNS} FROM nodes")])


def test_credentials_are_not_stored_and_a_real_call_gets_a_real_one(web, home):
    web.routes["/login"] = json_reply({"access_token": "SECRET-token"})
    web.routes["/pay"] = lambda heard: json_reply({"paid": heard.headers["authorization"] == "Bearer SECRET-token"})

    def work(state):
        login = httpx.post(f"{web.url}/login?api_key=SECRET-key", json={"user": "ada", "password": "SECRET-word"})
        headers = {"Authorization": f"Bearer {login.json()['access_token']}", "X-Api-Key": "SECRET-header"}
        return httpx.post(f"{web.url}/pay", json={"n": state["other"]}, headers=headers).json()

    run = recorded(work)
    assert "ada" in all_that_is_stored(home) and "SECRET" not in all_that_is_stored(home)
    assert run.replay().report == ""
    asking_again = run.edit({"other": 2}, at=0).invoke().invoke(on_miss="live")
    assert (miss_of(asking_again).reason, len(web.heard)) == ("lost", 2)
    assert last(asking_again.invoke(on_miss="live"))["value"] == {"paid": True}
    assert [heard.path[:4] for heard in web.heard] == ["/log", "/pay", "/log", "/pay"]

    kept = recorded(lambda state: httpx.post(f"{web.url}/login").json())
    assert miss_of(kept.invoke(at=0)).reason == "lost"  # and never a placeholder in the state


def test_the_traffic_of_tools_tracers_and_stores_is_left_out(web):
    class Tracer(BaseCallbackHandler):
        def on_tool_end(self, *arguments, **details):
            httpx.post(f"{web.url}/trace")

        on_chain_end = on_tool_end

    @tool
    def fetch() -> int:
        """Makes a request of its own."""
        return httpx.get(f"{web.url}/tool").status_code

    def embed(texts):
        return [[float(httpx.get(f"{web.url}/embed").status_code)] for _ in texts]

    def work(state):
        get_store().search(("notes",), query="tea")
        return {"value": fetch.invoke({})}

    store = InMemoryStore(index={"dims": 1, "embed": embed})
    store.put(("notes",), "a", {"text": "tea"})
    run = statereel.run(chain(work=work).compile(store=store).with_config(callbacks=[Tracer()]), {"value": 0})
    assert marks(run) == [("tool", "live")] and {heard.path for heard in web.heard} == {"/trace", "/tool", "/embed"}
    assert run.replay().report == ""


def test_a_recorded_programs_requests_are_replayed(web):
    async def work(state):
        async with httpx.AsyncClient() as client:
            replies = await asyncio.gather(*(client.post(f"{web.url}/count") for _ in range(4)))
        return {"value": [reply.json() for reply in replies]}

    graph = chain(work=work).compile()
    with statereel.record() as recording:
        asyncio.run(graph.ainvoke({"value": 0}))
    assert (recording.runs[0].replay(graph).report, len(web.heard)) == ("", 4)


def test_a_host_is_live_by_name_or_by_the_project_and_a_misspelt_one_is_refused(web, tmp_path, monkeypatch):
    run = recorded(lambda state: [httpx.post(web.url + "/text").status_code, poll.invoke({})])
    assert marks(run.invoke(at=0, live="127.0.0.1")) == [("http", "live"), ("tool", "recorded")]
    assert marks(run.invoke(at=0, live=web.url.removeprefix("http://")))[0] == ("http", "live")
    for name, meant in (("127.0.0.2", "127.0.0.1"), ("pol", "poll")):
        with pytest.raises(Refused, match=f"Did you mean '{meant}'"):
            run.replay(live=[name])
    assert len(web.heard) == 3
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.statereel.replay]\nlive = ["poll", "of.another.graph"]')
    assert marks(run.invoke(at=0)) == [("http", "recorded"), ("tool", "live")]


def test_a_response_can_be_typed_or_borrowed(web):
    run = recorded(lambda state: httpx.post(f"{web.url}/count", json=state["other"]).json())
    assert last(run.edit({"other": 2}, at=0).invoke().invoke(answer='{"count": 9}'))["value"] == {"count": 9}
    borrowed = run.edit({"other": 3}, at=0).invoke().invoke(on_miss="recorded")
    assert (last(borrowed)["value"], marks(borrowed), len(web.heard)) == ({"count": 1}, [("http", "borrowed")], 1)


# What cannot be replayed


def by_socket(web):
    with socket.create_connection(("localhost", web.server_port)) as line:
        line.sendall(b"POST /x HTTP/1.0\r\n\r\n")
        line.recv(1)


async def by_asyncio(web):
    reader, writer = await asyncio.open_connection("127.0.0.1", web.server_port)
    writer.write(b"POST /x HTTP/1.0\r\n\r\n")
    await reader.read(1)
    writer.close()


def by_urllib3(web):
    import urllib3

    urllib3.request("POST", web.url)


def posting(web):
    return f"import urllib.request as u; u.urlopen('{web.url}', b'')"


async def by_async_program(web):
    await (await asyncio.create_subprocess_exec(sys.executable, "-c", posting(web))).wait()


EFFECTS = {
    "a socket": by_socket,
    "asyncio": lambda web: asyncio.run(by_asyncio(web)),
    "urllib3": by_urllib3,
    "a program": lambda web: subprocess.run([sys.executable, "-c", posting(web)]),
    "a shell": lambda web: os.system(f'{sys.executable} -c "{posting(web)}"'),
    "a program of asyncio's": lambda web: asyncio.run(by_async_program(web)),
}


@pytest.mark.parametrize("effect", EFFECTS.values(), ids=EFFECTS)
def test_a_connection_or_a_program_asks_first(web, effect):
    def work(state):
        try:
            effect(web)
        except Exception:
            return "fell back"

    run = recorded(work)
    missed = run.invoke(at=0)
    name = miss_of(missed).wanted.target
    assert ("cannot be replayed" in missed.error.message, f"--live {name}" in run.replay().error.advice) == (True, True)
    with pytest.raises(Refused, match="no answer that could be given"):
        missed.invoke(answer="ok")
    assert len(web.heard) == 1
    assert (missed.invoke(on_miss="live").status, len(web.heard)) == ("done", 2)
    assert (run.replay(live=[name]).report, len(web.heard)) == ("", 3)


def test_a_miss_after_a_program_says_that_continuing_repeats_it(web):
    run = recorded(lambda state: EFFECTS["a program"](web) and refund.invoke({"n": state["other"]}))
    missed = run.edit({"other": 2}, at=0).invoke().invoke(on_miss="live")
    assert "once more starts the program python" in missed.error.message
    assert missed.invoke(on_miss="live").status == "done"


def test_what_a_replayed_node_leaves_running_makes_no_call(web):
    go, threads = threading.Event(), []

    def later():
        go.wait(30)
        try:
            poll.invoke({})
        except BaseException:
            real["held back"] += 1

    def work(state):
        threads.append(threading.Thread(target=later))
        threads[-1].start()

    recorded(work).replay()
    go.set()
    for thread in threads:
        thread.join()
    assert real == {"poll": 1, "held back": 1}


def test_a_tool_whose_subagent_asked_a_question_asks_before_it_runs_again():
    inner = chain(ask=lambda state: {"value": interrupt("Sure?")}).compile()

    @tool
    def expert() -> str:
        """Does something real, then asks a subagent."""
        real["expert"] += 1
        return inner.invoke({"value": 0})["value"]

    run = statereel.run(shop(expert), prompt="expert").invoke(resume="yes")
    asked_at = next(halt.last for halt in run.unfinished_steps)
    real.clear()
    assert miss_of(run.replay()).reason == "enters"
    missed = run.invoke(at=asked_at, resume="no")
    assert (miss_of(missed).reason, real) == ("enters", {})
    answered = missed.invoke(on_miss="live")
    assert (said(last(answered))[2], real["expert"]) == ("no", 1)
    assert [other.replay(live=["expert"]).report for other in (run, answered)] == ["", ""]


# One default, and each real call once


def test_two_parallel_misses_each_run_once_and_are_marked_as_real():
    run = statereel.run(with_tools(refund), prompt="refund 1; refund 2", replay="tools")
    run = run.invoke(on_miss="live").invoke(on_miss="live", replay="tools", live=["refund"])
    assert (run.status, real["refund"], marks(run)[1:3]) == ("done", 2, [("tool", "live")] * 2)


def test_a_real_model_call_is_not_paid_again_when_a_later_miss_restarts_its_node():
    run = recorded(lambda state: [Model().invoke("hi").content, refund.invoke({"n": state["other"]})])
    done = run.edit({"other": 2}, at=0).invoke().invoke(on_miss="live")
    assert (real, marks(done)) == ({"model": 2, "refund": 2}, [("model", "live"), ("tool", "live")])


def test_the_end_of_ones_own_run_is_live_and_none_asks_for_real_calls():
    run = statereel.run(shop(), prompt="refund 5").invoke(prompt="refund 6")
    assert (run.invoke(at=1).status, real["refund"]) == ("done", 2)
    assert (run.invoke(at=1, replay="none").status, real["refund"]) == ("done", 3)
    with_leave = run.invoke(at=1, live=["refund"])
    assert (with_leave.invoke(at=1).status, real["refund"]) == ("done", 4)


def test_the_end_of_an_opened_thread_and_of_a_reel_asks_first(cli, tmp_path):
    history = [HumanMessage("hello").model_dump(), {"type": "ai", "content": "Hi."}]
    (tmp_path / "chat.json").write_text(json.dumps(history))
    statereel.run(shop(), prompt="hello").export(tmp_path / "run.reel")
    for id in (cli("open", tmp_path / "chat.json")[0]["id"], tmp_path / "run.reel"):
        assert miss_of(statereel.load(id, shop()).invoke(prompt="refund 5")).reason == "nothing"
    assert "refund" not in real


# The graph's own store


def counting(store):
    def work(state):
        item = get_store().get(("users",), "visits")
        get_store().put(("users",), "visits", {"n": (item.value["n"] if item else 0) + state["other"]})
        return {"value": get_store().get(("users",), "visits").value["n"]}

    return chain(work=work).compile(store=store)


def test_the_graphs_store_is_only_read_however_the_run_came(tmp_path):
    with SqliteStore.from_conn_string(str(tmp_path / "store.sqlite")) as store:
        store.setup()
        graph = counting(store)
        with statereel.record() as recording:
            graph.invoke({"other": 1})
        recording.runs[0].export(tmp_path / "run.reel")
        own = statereel.run(graph, {"other": 10})
        replay = recording.runs[0].replay(graph)
        for run in (recording.runs[0], statereel.load(tmp_path / "run.reel"), replay, own):
            branch = run.edit({"other": 100}, at=0, graph=graph).invoke(replay="none")
            assert last(branch)["value"] == (101 if run is own else 100)  # it reads the store as it was then
            assert last(branch.invoke({"other": 5}))["value"] == last(branch)["value"] + 5
            other_thread = branch.invoke({"other": 1}, new_thread=True)
            assert last(other_thread.invoke({"other": 1}))["value"] == last(other_thread)["value"] + 1
        for run in (statereel.load(tmp_path / "run.reel"), replay):
            assert run.invoke({"other": 100}, graph=graph).status == "done"
        assert store.get(("users",), "visits").value == {"n": 11}
        assert last(own.invoke({"other": 1}))["value"] == store.get(("users",), "visits").value["n"] == 12


def test_what_an_experiment_puts_is_ranked_by_the_real_index():
    def embed(texts):
        return [[float("pizza" in text or "pasta" in text), float("volvo" in text), 0.1] for text in texts]

    def work(state):
        get_store().put(("notes",), state["other"], {"text": state["other"]})
        return {
            "value": [[item.key, item.score > 0] for item in get_store().search(("notes",), query="pizza", limit=1)]
        }

    store = InMemoryStore(index={"dims": 3, "embed": embed})
    store.put(("notes",), "pasta", {"text": "pasta"})
    run = statereel.run(chain(work=work).compile(store=store), {"other": "tea"})
    assert last(run.edit({"other": "volvo"}, at=0).invoke())["value"] == [["pasta", True]]


def test_an_edit_and_its_preview_repeat_nothing_that_a_router_does(web, tmp_path, monkeypatch):
    def route(state, runtime):
        httpx.post(f"{web.url}/audit")
        runtime.store.put(("routes",), "last", {"other": state["other"]})
        return "b" if state["other"] == 1 else "__end__"

    store, builder = InMemoryStore(), chain(a=lambda state: {}).add_node("b", lambda state: {"value": 1})
    run = statereel.run(builder.add_conditional_edges("a", route).compile(store=store), {"other": 1})
    preview = run.preview({"other": 2}, at=1)
    assert (preview.next, "sends an HTTP request to 127.0.0.1" in preview.edit.routing) == (["b"], True)
    assert (run.edit({"other": 2}, at=1).invoke().replay().report, len(web.heard)) == ("", 1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.statereel.replay]\nlive = ["127.0.0.1"]')
    assert (run.preview({"other": 2}, at=1).next, store.get(("routes",), "last").value) == ([], {"other": 1})


def test_work_for_a_pool_of_multiprocessing_is_held_back(web):
    def in_threads(state):
        with ThreadPool(2) as pool:
            return [reply.status_code for reply in pool.map(httpx.post, [f"{web.url}/text"] * 2)]

    def in_a_process(state):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(abs, -1).result()

    assert (recorded(in_threads).replay().report, len(web.heard)) == ("", 2)
    assert miss_of(recorded(in_a_process).invoke(at=0)).wanted.target == "multiprocessing"


def test_a_node_that_starts_again_with_other_noise_keeps_its_calls_and_the_choice(web):
    def work(state):
        reply = Model().invoke(f"at {time.clock_gettime(time.CLOCK_MONOTONIC)}").content
        return [reply, httpx.post(f"{web.url}/text", json=[secrets.token_hex(8), state["other"]]).status_code]

    done = recorded(work).edit({"other": 2}, at=0).invoke().invoke(on_miss="live")
    assert (done.status, real["model"], len(web.heard)) == ("done", 2, 2)


@pytest.mark.parametrize("values", [("ETH", "BTC"), ("0x" + "a1" * 20, "0x" + "b2" * 20)], ids=["symbol", "address"])
def test_a_token_that_is_data_still_counts(web, values):
    graph = in_a_node(lambda state: httpx.get(f"{web.url}/count", params={"token": state["other"]}).json())
    run = statereel.run(graph, {"other": values[0]})
    assert run.replay().report == ""
    assert miss_of(run.edit({"other": values[1]}, at=0).invoke()).reason == "differs"


def test_credentials_in_an_error_and_in_a_command_line_are_not_stored(home):
    import requests

    def work(state):
        with socket.socket() as unused, pytest.raises(requests.ConnectionError):
            unused.bind(("127.0.0.1", 0))
            requests.get(f"http://127.0.0.1:{unused.getsockname()[1]}/?api_key=SECRET-key")

    def start(state):
        subprocess.run([sys.executable, "-c", "", "-H", "Authorization: Bearer SECRET-a", "--password", "SECRET-b"])

    recorded(work)
    message = recorded(start).invoke(at=0).error.message
    assert "--password" in message and "SECRET" not in message + all_that_is_stored(home)


def test_a_call_that_timed_out_times_out_again():
    @tool
    async def slow() -> str:
        """Never answers in time."""
        real["slow"] += 1
        await asyncio.sleep(60)

    async def work(state):
        try:
            return {"value": await asyncio.wait_for(slow.ainvoke({}), 0.2)}
        except TimeoutError:
            return {"value": "gave up"}

    run = statereel.run(chain(work=work).compile(), {"value": 0})
    assert (run.replay().report, run.replay().replay().report, real) == ("", "", {"slow": 1})
