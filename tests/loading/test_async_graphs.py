"""Which thread and event loop a graph runs on, and when it is awaited."""

import asyncio
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import ContextVar
from uuid import uuid4

import anyio
import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.func import entrypoint
from langgraph.prebuilt import ToolNode

import statereel
from tests.support.graphs import asks, chain, last, said

BOUND = """
import asyncio, sqlite3
from typing import Any, TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    value: Any

at_import, loops = sqlite3.connect(":memory:"), []
asyncio.run(asyncio.sleep(0))

def build():
    at_build = sqlite3.connect(":memory:")

    async def query(state):
        loops.append(asyncio.get_running_loop())
        rows = [connection.execute("select 21").fetchone()[0] for connection in (at_import, at_build)]
        return {"value": [sum(rows), len(loops), len(set(loops))]}

    return StateGraph(State).add_node(query).add_edge(START, "query")
"""


@pytest.fixture
def bound(write, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return f"{write(f'bound_{uuid4().hex}.py', BOUND)}:build"


def test_a_warm_worker_keeps_one_thread_and_one_loop(cli, bound):
    assert [cli("run", bound, "--input", "{}")["output"]["value"] for _ in range(2)] == [[42, 1, 1], [42, 2, 1]]


def test_run_keeps_one_thread_and_one_loop_also_inside_a_running_loop(bound):
    async def notebook_cell():
        task = asyncio.current_task()
        run = statereel.run(bound, {})
        await asyncio.sleep(0)
        assert asyncio.current_task() is task
        return run

    assert statereel.run(bound, {}).output["value"] == [42, 1, 1]
    assert asyncio.run(notebook_cell()).output["value"] == [42, 2, 1]


def test_arun_imports_and_builds_on_the_thread_of_the_callers_loop(bound):
    assert asyncio.run(statereel.arun(bound, {})).output["value"] == [42, 1, 1]


def test_other_threads_share_one_loop():
    async def where(state):
        return {"value": id(asyncio.get_running_loop())}

    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: statereel.run(chain(where=where), {}), range(3)))
    assert len({run.output["value"] for run in runs}) == 1


class Raising(BaseTool):
    name: str = "look"
    description: str = "Looks."

    def _run(self):
        raise NotImplementedError("async only")

    async def _arun(self):
        return "awaited"


class Empty(Raising):
    def _run(self):
        """Not used."""


class Both(Raising):
    def _run(self):
        return "called"


@pytest.mark.parametrize(("tool", "by_run"), [(Raising, "awaited"), (Empty, "awaited"), (Both, "called")])
def test_a_tool_is_awaited_by_arun_and_by_run_if_it_has_no_sync_form(tool, by_run):
    graph, given = chain(tools=ToolNode([tool()])), {"messages": [asks("c1")]}
    assert said(last(statereel.run(graph, given)))[-1] == by_run
    assert said(last(asyncio.run(statereel.arun(graph, given))))[-1] == "awaited"


def test_arun_and_ainvoke_give_what_langgraphs_ainvoke_gives():
    user = ContextVar("user", default="nobody")

    async def awaited(state):
        return {"value": f"awaited for {user.get()}"}

    graph = chain(node=RunnableLambda(lambda state: {"value": "called"}, awaited)).compile()

    async def main():
        user.set("ada")
        run = await statereel.arun(graph, {})
        assert run.output == (await run.ainvoke(at=0)).output == await graph.ainvoke({})

    asyncio.run(main())


def test_a_connection_in_the_context_is_kept_for_continuing():
    lock = threading.Lock()
    graph = chain(node=lambda state, runtime: {"value": runtime.context["lock"] is lock})
    run = statereel.run(graph, {}, context={"lock": lock}).edit({"other": 1}, at=0)
    assert run.invoke().output["value"] and asyncio.run(run.ainvoke()).output["value"]


def test_many_aruns_at_once_leave_threads_for_their_sync_nodes():
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        graph = chain(node=lambda state: {"other": state["value"]}).compile()
        return await asyncio.gather(*(statereel.arun(graph, {"value": n}) for n in range(4)))

    assert [run.output["other"] for run in asyncio.run(main())] == [0, 1, 2, 3]


def with_task_group(node, events):
    @asynccontextmanager
    async def opened():
        async with anyio.create_task_group():
            yield chain(first=lambda state: {"value": 1}, node=node)
        events.append("closed")

    return opened


def test_cancelling_arun_cancels_the_node_closes_the_factory_and_stores_a_stopped_run(cli):
    events = []

    async def main():
        began = asyncio.Event()

        async def hang(state):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                events.append("cancelled")

        task = asyncio.create_task(statereel.arun(with_task_group(hang, events), {}))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert events == ["cancelled", "closed"]

    asyncio.run(main())
    run = statereel.load(cli("runs")[0]["id"])
    assert (run.status, run.error.message, last(run)["value"]) == ("stopped", "The caller was cancelled.", 1)


@pytest.mark.parametrize("in_node", [True, False])
def test_ctrl_c_stops_an_async_node_for_good(cli, in_node):
    events = []

    async def hang(state):
        try:
            if in_node:
                signal.raise_signal(signal.SIGINT)
            threading.Timer(0.05, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
            await asyncio.Event().wait()
        finally:
            events.append("ended")

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            statereel.run(with_task_group(hang, events), {})
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert events == ["ended", "closed"]
    run = statereel.load(cli("runs")[0]["id"])
    assert run.status == "stopped"

    async def fixed(state):
        return {"value": 2}

    assert run.invoke(graph=with_task_group(fixed, events)).output["value"] == 2


def test_an_async_node_that_exits_fails_its_run():
    async def leave(state):
        sys.exit(3)

    assert statereel.run(chain(leave=leave), {}).error.type == "SystemExit"
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(statereel.run, chain(leave=leave), {}).result().error.type == "SystemExit"


def test_a_prompt_goes_only_to_an_entrypoint_that_takes_text():
    @entrypoint()
    def chat(inputs: dict[str, list]):
        return len(inputs["messages"])

    @entrypoint()
    def shout(text: str | None):
        return text.upper()

    with pytest.raises(statereel.Refused, match=r"type dict\[str, list\].*as JSON"):
        statereel.run(chat, prompt="hi")
    assert statereel.run(chat, {"messages": ["hi"]}).output == 1
    assert statereel.run(shout, prompt="hi").output == "HI"
    with pytest.raises(statereel.Refused, match="not both"):
        statereel.run(shout, "ho", prompt="hi")
