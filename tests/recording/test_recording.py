"""Recording keeps the evidence and changes nothing."""

import asyncio
import collections
import datetime
import sqlite3
import threading
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.tools import tool
from langchain_core.messages import AIMessage
from langgraph.channels import UntrackedValue
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

import statereel
from statereel.base import limits
from statereel.codec.encoder import Encoder
from statereel.codec.serialization import deserialize
from statereel.demos.calculator import calculator
from statereel.model.values import Values
from statereel.offline import OfflineModel
from tests.support.graphs import State, chain, last, said, side_by_side


class Order(BaseModel):
    number: int


def test_the_graphs_own_checkpointer_is_never_written():
    saver = InMemorySaver()
    inner = chain(a=lambda s: {"value": 1}).compile(checkpointer=saver)
    run = statereel.run(chain(inner=inner).compile(checkpointer=saver), {})
    run.edit({"value": 2}).invoke({})
    assert not saver.storage and not saver.writes


def test_a_reducer_is_called_no_more_often_than_without_recording():
    calls = []

    def counting(old, new):
        calls.append(new)
        return old + new

    graph = side_by_side(
        TypedDict("S", {"n": Annotated[int, counting]}), b=lambda s: {"n": 2}, a=lambda s: {"n": 1}
    ).compile()
    graph.invoke({"n": 10})
    alone, calls[:] = list(calls), []
    run = statereel.run(graph, {"n": 10})
    assert calls == alone
    assert [(write.node, run.view(write.after)) for write in run.snapshots[1].changes[0].writes] == [
        ("a", 11),
        ("b", 13),
    ]


def test_a_node_that_mutates_its_input_does_not_rewrite_the_past():
    def meddle(state):
        state["value"].append(2)
        state["messages"][0].content = "changed"

    run = statereel.run(chain(meddle=meddle), {"value": [1], "messages": [("user", "hi")]})
    assert [(s.values["value"], said(s.values)) for s in run.snapshots] == [([1], ["hi"]), ([1, 2], ["changed"])]


def test_a_sync_node_stays_on_the_thread_of_its_sqlite_connection():
    db = sqlite3.connect(":memory:")
    inner = chain(read=lambda s: {"value": db.execute("SELECT 7").fetchone()[0]}).compile()
    assert statereel.run(chain(inner=inner), {}).output["value"] == 7


def test_sends_are_applied_by_index_with_their_payloads():
    builder = StateGraph(State).add_node("work", lambda s: {"log": [s["n"]]})
    run = statereel.run(builder.add_conditional_edges(START, lambda s: [Send("work", {"n": n}) for n in range(12)]), {})
    step = run.snapshots[1]
    assert [(task.send, run.view(task.input)) for task in step.tasks] == [(n, {"n": n}) for n in range(12)]
    assert [run.view(write.after) for write in step.changes[0].writes] == [list(range(n + 1)) for n in range(12)]


async def async_node(state):
    return {"value": "async"}


async def async_router(state):
    return "__end__"


@tool("calculator")
async def async_tool(a: int, b: int) -> int:
    """Add."""
    return a + b


@wrap_model_call
async def async_middleware(request, handler):
    return await handler(request)


@wrap_model_call
def sync_middleware(request, handler):
    return handler(request)


@pytest.mark.parametrize(
    ("graph", "is_async"),
    [
        (chain(a=async_node), True),
        (chain(inner=chain(a=async_node).compile()), True),
        (chain(a=lambda s: {}).add_conditional_edges("a", async_router), True),
        (create_agent(OfflineModel(), [async_tool]), True),
        (create_agent(OfflineModel(), [calculator], middleware=[async_middleware]), True),
        (create_agent(OfflineModel(), [calculator], middleware=[sync_middleware]), False),
    ],
)
def test_sync_or_async_is_decided_before_running(graph, is_async):
    run = statereel.run(graph, {"messages": [("user", "1 plus 2")]})
    assert (run.status, run.target_info(run.invocations[0]).is_async) == ("done", is_async)
    assert run.edit(append="more", at=0).invoke().status == "done"
    assert asyncio.run(statereel.arun(graph, {"messages": [("user", "1 plus 2")]})).status == "done"


def test_the_api_works_inside_a_running_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def where(state):
            return {"value": asyncio.get_running_loop() is loop}

        awaited = await statereel.arun(chain(where=where), {})
        with pytest.raises(statereel.Refused, match="nope"):
            await awaited.ainvoke({"nope": 1})
        return awaited.output["value"], (await awaited.ainvoke({})).status, statereel.run(chain(where=where), {}).status

    assert asyncio.run(main()) == (True, "done", "done")


def test_an_entrypoint_is_recorded_paused_and_resumed():
    calls = []

    @task
    def double(n):
        calls.append(n)
        return n * 2

    @entrypoint()
    def flow(n, *, previous=None):
        return [previous, double(n).result(), interrupt("sure?")]

    run = statereel.run(flow, 4).invoke(resume="yes")
    assert (run.output, calls) == ([None, 8, "yes"], [4])
    assert [run.view(task.result) for task in run.snapshots[-1].tasks if task.called] == [8]
    assert run.invoke(1).invoke(resume="no").output == [[None, 8, "yes"], 2, "no"]


def test_unusual_channels():
    schema = TypedDict("S", {"messages": Annotated[list, TranscriptChannel], "live": Annotated[object, UntrackedValue]})
    run = statereel.run(
        chain(schema, a=lambda s: {"messages": [AIMessage("hi")], "live": threading.Lock()}), prompt="one"
    )
    assert last(run)["live"]["$type"] == "lock" and not [f for f in run.findings if f.severity != "note"]
    assert said(last(run.edit(append="two").invoke(prompt="three"))) == ["one", "hi", "two", "three", "hi"]


def test_a_subgraph_with_its_own_history_or_none():
    counting = chain(
        TypedDict("S", {"value": int, "visits": int}),
        count=lambda s: {"visits": s.get("visits", 0) + 1, "value": s.get("visits", 0) + 1},
    )
    run = statereel.run(chain(inner=counting.compile(checkpointer=True)), {}).invoke({}, pause_before="inner").invoke()
    assert run.output["value"] == 2
    opaque = statereel.run(chain(inner=counting.compile(checkpointer=False)), {})
    assert (opaque.output["value"], [s.path for s in opaque.snapshots]) == (1, [[], ["inner"], ["inner"], []])


def test_a_retried_subgraph_runs_what_it_runs_on_a_plain_thread():
    calls = []

    def flaky(state):
        calls.append("flaky")
        if calls.count("flaky") == 1:
            raise ConnectionError

    inner = (
        side_by_side(steady=lambda s: calls.append("steady"), pad=lambda s: None)
        .add_node(flaky)
        .add_edge("steady", "flaky")
    )
    outer = StateGraph(State).add_node(
        "inner", inner.compile(), retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    outer.add_edge(START, "inner").compile(checkpointer=InMemorySaver()).invoke(
        {}, {"configurable": {"thread_id": "1"}}
    )
    alone, calls[:] = list(calls), []
    assert statereel.run(outer, {}).status == "done" and calls == alone


def test_the_store_shows_on_the_task_that_used_it():
    def remember(state, runtime):
        runtime.store.put(("users", "7"), "name", {"name": "Ada"})
        return {"value": runtime.store.get(("users", "7"), "name").value}

    run = statereel.run(chain(remember=remember), {})
    accesses = [(a.op, a.namespace, a.key, run.view(a.value)) for a in run.snapshots[1].tasks[0].store]
    assert accesses == [(op, "users/7", "name", {"name": "Ada"}) for op in ("put", "get")]


def test_a_looping_graph_stops_at_the_limit_and_can_continue():
    run = statereel.run(chain(spin=lambda s: Command(goto="spin")), {})
    assert (run.status, run.error.type, len(run.snapshots)) == ("stopped", "StepLimit", 1001)
    assert run.snapshots[1].tasks[0].goto == ["spin"] and len(run.invoke(max_steps=3).snapshots) == 1004
    assert statereel.run(chain(only=lambda s: {}), {}, max_steps=1).status == "done"


def test_a_node_that_raises_keeps_the_snapshots_the_traceback_and_its_siblings_work():
    calls = []

    def divide(state):
        finished.wait(5)
        return {"other": 1 / state["value"]}

    finished = threading.Event()
    run = statereel.run(
        side_by_side(divide=divide, steady=lambda s: (calls.append(1), finished.set(), {"log": [1]})[2]), {"value": 0}
    )
    assert (run.status, run.error.type, run.error.node, len(run.snapshots)) == (
        "failed",
        "ZeroDivisionError",
        "divide",
        1,
    )
    assert '1 / state["value"]' in run.error.traceback
    assert run.invoke().status == "failed" and calls == [1]
    assert statereel.load(run.id, run.attached).edit({"value": 2}).invoke().output["other"] == 0.5


cycle = [1]
cycle.append(cycle)
deep = []
for _ in range(2000):
    deep = [deep]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (float("nan"), "'$type': 'float', 'repr': 'nan'"),
        (2**70, str(2**70)),
        pytest.param(10**5000, "an integer of", id="huge"),
        pytest.param("\ud800x", "\\ud800x", id="surrogate"),
        (b"\xff\x00", "'$type': 'bytes'"),
        pytest.param(cycle, "contains this one", id="cycle"),
        pytest.param(deep, "nested more than", id="deep"),
        ({1: "a"}, "{1: 'a'}"),
        (datetime.date(2026, 1, 2), "'$type': 'date'"),
        (collections.Counter("aab"), "{'a': 2, 'b': 1}"),
        ({"order": Order(number=4), "pair": (1, 2)}, "{'order': {'number': 4}, 'pair': [1, 2]}"),
    ],
)
def test_any_value_displays(value, shown, cli):
    run = statereel.run(chain(a=lambda s: {"value": value}, b=lambda s: {"other": s["value"] is value}), {})
    assert run.output["other"] is True
    assert shown in repr(cli.values({"id": run.id})["value"])
    assert cli("check", run.id) is not None and "iframe" in run._repr_html_()


def test_a_value_that_cannot_be_saved_blocks_continuing_until_it_is_replaced(monkeypatch):
    run = statereel.run(chain(a=lambda s: {"value": threading.Lock()}, b=lambda s: {}), {})
    with pytest.raises(statereel.Refused, match="value holds a lock"):
        run.invoke(at=1)
    assert run.edit({"value": 1}, at=1).invoke().status == "done"
    monkeypatch.setattr("statereel.codec.encoder.VALUE_BYTES", 1_000_000)
    assert "not recorded" in last(statereel.run(chain(a=lambda s: {"value": "x" * 1_000_001}), {}))["value"]["repr"]
    assert limits.VALUE_BYTES > 10_000_000


def test_objects_come_back_as_objects():
    graph = chain(a=lambda s: {"value": [Order(number=4), (1, {2})]}, b=lambda s: {"other": repr(s["value"])})
    assert statereel.run(graph, {}).invoke(at=1).output["other"] == "[Order(number=4), (1, {2})]"


def test_a_large_field_that_never_changes_is_stored_once(home):
    statereel.run("long-run", {"steps": 50, "large": "x" * 1_000_000})
    assert 1_000_000 < sum(path.stat().st_size for path in home.iterdir()) < 1_500_000


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=500),
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=30,
)


@settings(max_examples=150)
@given(st.lists(JSON, min_size=1, max_size=14), st.lists(st.lists(st.integers(0, 13), max_size=20), max_size=8))
def test_lists_that_share_items_read_back_whole_from_a_cold_table(items, versions):
    encoder = Encoder(Values())
    lists = [[items[i % len(items)] for i in version] for version in versions]
    refs = [encoder.put(value, "slot") for value in lists]
    cold = Values(dict(encoder.table.nodes))
    assert [repr(deserialize(cold, ref)) for ref in reversed(refs)] == [repr(value) for value in reversed(lists)]


def test_a_prompt_needs_a_place_to_go():
    with pytest.raises(statereel.Refused, match="no single text input"):
        statereel.run("counter", prompt="hi")
    assert said(last(statereel.run(chain(MessagesState, a=lambda s: {}), prompt="hi"))) == ["hi"]
