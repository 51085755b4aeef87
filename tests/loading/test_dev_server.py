"""A project gets from statereel what it gets from a real `langgraph dev`."""

import json
import subprocess
import sys
import threading
from uuid import UUID

import httpx
import pytest
from langgraph.graph import START, StateGraph

import statereel
from tests.support.agent_server import agent_server

pytestmark = pytest.mark.slow

PROJECT = """
import asyncio
from contextvars import Context
from typing import TypedDict
from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph_sdk import get_client

client = get_client()

class State(TypedDict, total=False):
    ask: str
    factory: dict
    node: dict
    answers: dict

def public(config):
    given = config["configurable"]
    return {key: given[key] for key in given if not key.startswith(("__", "checkpoint_", "langgraph_request_id"))}

async def make(config):
    built = public(config) | {
        "for_execution": config["configurable"]["__is_for_execution__"],
        "has_store": get_store() is not None,
        "is_current": get_config()["configurable"].get("thread_id") == config["configurable"].get("thread_id"),
    }
    if not built["for_execution"]:
        return StateGraph(State).add_node("placeholder", lambda state: {}).add_edge(START, "placeholder")
    thread = built["thread_id"]
    await asyncio.create_task(client.threads.update(thread, metadata={"sandbox": "box-1"}), context=Context())

    def look(state, config):
        ids = {key: config["metadata"][key] for key in ("thread_id", "run_id", "graph_id", "assistant_id")}
        return {"factory": built, "node": public(config) | {"metadata": ids}}

    async def ask(state):
        if state["ask"] == "crons":
            await client.crons.search()
        await get_store().aput(("notes", "a"), "brief", {"n": 1}, ttl=60)
        await client.store.put_item(("notes", "b"), "kept", {"n": 2})
        await client.store.put_item(("notes", "b"), "gone", {"n": 3})
        await client.store.delete_item(("notes", "b"), "gone")
        metadata = (await client.threads.get(thread))["metadata"]
        answers = {
            "metadata": [metadata.get("sandbox"), metadata.get("owner")],
            "got": (await client.store.get_item(("notes", "a"), "brief"))["value"],
            "missing": await client.store.get_item(("notes", "b"), "gone"),
            "found": [item["key"] for item in (await client.store.search_items(["notes"], filter={"n": 2}))["items"]],
            "namespaces": await client.store.list_namespaces(prefix=["notes"]),
        }
        return {"answers": answers}

    return StateGraph(State).add_sequence([look, ask]).add_edge(START, "look")
"""


@pytest.fixture
def project(write):
    write("project/like_server.py", PROJECT)
    listed = {"dependencies": ["."], "graphs": {"clerk": "./like_server.py:make"}, "store": {"ttl": {"default_ttl": 5}}}
    return write("project/langgraph.json", json.dumps(listed))


def without_ids(values):
    text = json.dumps(values)
    for name in ("thread_id", "run_id"):
        text = text.replace(str(UUID(values["factory"][name])), name)
    return json.loads(text)


def test_a_run_gets_what_the_server_gives_and_one_recorded_there_continues(cli, project):
    record = [sys.executable, "-m", "statereel", "record", "--"]
    with (
        agent_server(project.parent, prefix=record) as address,
        httpx.Client(base_url=address, trust_env=False) as http,
    ):
        thread = http.post("/threads", json={"metadata": {"owner": "ada"}}).json()["thread_id"]
        body = {"assistant_id": "clerk", "input": {"ask": "hi"}, "config": {"configurable": {"tone": "dry"}}}
        real = http.post(f"/threads/{thread}/runs/wait", json=body, timeout=120).json()
    [recorded] = cli("runs")
    assert real["answers"]["metadata"] == ["box-1", "ada"]
    assert cli.values(cli("replay", recorded["id"])) == real
    assert cli.values(cli("continue", recorded["id"], "--at", 0)) == real
    turn = cli.values(cli("continue", recorded["id"], "--input", '{"ask": "again"}'))
    assert turn["factory"]["thread_id"] == thread and turn["factory"]["run_id"] != real["factory"]["run_id"]

    real["answers"]["metadata"] = ["box-1", None]  # only that server knew the owner
    assert turn["answers"] == real["answers"]
    own = cli("run", project, "--input", '{"ask": "hi"}', "--config", '{"tone": "dry"}')
    assert without_ids(cli.values(own)) == without_ids(real)


def test_a_branch_and_a_replay_keep_the_ids_and_a_new_thread_does_not(cli, project):
    run = statereel.run(str(project), {"ask": "hi"})
    first = run.output
    assert run.invoke(at=0).output == run.edit({"ask": "hi"}, at=0).invoke().output == first
    other = run.invoke({"ask": "hi"}, new_thread=True).output
    assert other["factory"]["thread_id"] == other["node"]["thread_id"] != first["node"]["thread_id"]
    second = run.invoke({"ask": "again"})
    assert second.output["node"]["run_id"] != first["node"]["run_id"]
    assert cli.values(cli("replay", second.id)) == second.output


def test_a_request_that_only_a_server_can_answer_says_so(cli, project):
    run = cli("run", project, "--input", '{"ask": "crons"}', status=1)
    assert "POST /runs/crons/search needs an Agent Server" in run["error"]["message"]


def test_an_event_loop_policy_that_is_set_on_import_is_used(cli, write):
    source = """
        import asyncio
        from langgraph.func import entrypoint

        class Own(asyncio.SelectorEventLoop): ...

        class Policy(asyncio.DefaultEventLoopPolicy):
            def new_event_loop(self):
                return Own()

        asyncio.set_event_loop_policy(Policy())

        @entrypoint()
        async def graph(given):
            return type(asyncio.get_running_loop()).__name__
    """
    assert cli.values(cli("run", write("policy.py", source), "--input", "{}"))["output"] == "Own"


def test_a_miss_in_a_background_task_prints_no_traceback(cli, write):
    source = """
        import asyncio, gc, os
        from langgraph.func import entrypoint

        async def errand():
            os.system("exit 0")

        @entrypoint()
        async def graph(given):
            await asyncio.wait([asyncio.create_task(errand())])
            gc.collect()
    """
    run = cli("run", write("errand.py", source), "--input", "{}")
    done = subprocess.run([sys.executable, "-m", "statereel", "replay", run["id"]], capture_output=True, text=True)
    assert "starts the program exit" in done.stdout and "Traceback" not in done.stderr


def test_live_objects_under_private_names_in_a_context_do_not_bar_continuing():
    def note(state, runtime):
        return {"user": runtime.context["user"], "tenant": runtime.context["__tenant"]}

    graph = StateGraph(dict).add_node(note).add_edge(START, "note").compile()
    with statereel.record() as recording:
        output = graph.invoke({}, context={"user": "ada", "__tenant": "acme", "__journal": threading.Lock()})
    assert statereel.load(recording.runs[0].id, graph).invoke(at=0).output == output
