"""The Design page: writers and readers from the source, and what a client gets, against LangGraph."""

from typing import TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

import statereel
from statereel.loading.describe import describe_graph
from statereel.view.design_report import Design
from statereel.view.frames import ClientFrames, client_views, pause_views
from tests.support.graphs import State, chain, side_by_side


def column(run, name):
    return {row["field"]: row[name] for row in Design(run, []).field_rows()}


def test_writers_whose_writes_did_not_land_are_told_apart():
    assert column(statereel.run("parallel"), "written by") == {"count": "input; did not land: first, second"}
    assert column(statereel.run("approval"), "written by")["messages"] == "input, draft; in the source: review"
    builder = StateGraph(State).add_node("taken", lambda state: {"value": 1})
    builder.add_node("passed", lambda state: {"value": 2}).add_node("hidden", lambda state: elsewhere(state))
    run = statereel.run(builder.add_conditional_edges(START, lambda state: "taken"), {})
    assert column(run, "written by")["value"] == "taken; in the source: passed; unknown: hidden"
    assert column(run, "written by")["other"] == "unknown: hidden"


def elsewhere(state):
    return {}


def built_up(state):
    def helper():
        return {"messages": []}

    update = {"value": helper()}
    if state.get("log"):
        update["other"] = 1
        return None
    update.update(log=[])
    return update


def handed_on(state):
    update = {"value": 1}
    elsewhere(update)
    return update


def commands(state):
    return Command(update=dict({"value": 1}, log=[]), goto=END) if state else {"log": []} | {"other": 1}


def unpacked(state):
    update, _ = elsewhere(state)
    update["value"] = 1
    return update


@tool
def remember() -> Command:
    """Writes to the state."""
    return Command(update={"other": 1})


@pytest.mark.parametrize(
    ("node", "fields", "complete"),
    [
        (built_up, "log other value", True),
        (handed_on, "value", False),
        (commands, "log other value", True),
        (unpacked, "value", False),
        (lambda state: {**state, "value": 1}, "log messages other value", True),
        (lambda state: {state["value"]: 1}, "", False),
        (ToolNode([remember]), "messages other", True),
    ],
)
def test_what_a_nodes_source_writes(node, fields, complete):
    writes = describe_graph(chain(node=node).compile()).nodes[0].writes
    assert (writes.fields, writes.complete) == (fields.split(), complete)


class Public(TypedDict):
    out: int


class Whole(Public):
    private: int


def test_a_subgraph_writes_its_output_and_what_it_hands_to_its_parent():
    inner = StateGraph(Whole, output_schema=Public).add_edge(START, "up")
    inner.add_node("up", lambda state: Command(graph=Command.PARENT, update={"value": 1}))
    [node] = describe_graph(chain(inner=inner.compile()).compile()).nodes
    assert node.writes.fields == ["out", "value"] and node.subgraph.nodes[0].writes.fields == []


def test_a_router_on_start_is_a_reader():
    builder = StateGraph(State).add_node("a", lambda state: {})
    builder.add_conditional_edges(START, lambda state: "a" if state["value"] else END)
    assert column(statereel.run(builder, {"value": 1}), "read by")["value"] == "START's router"


class Scored(BaseModel):
    score: int = 0
    label: str = ""

    @property
    def is_good(self):
        return self.doubled > 1

    @property
    def doubled(self):
        return self.twice()

    def twice(self):
        return self.score * 2


@pytest.mark.parametrize(
    ("judge", "read_by", "codes"),
    [
        (lambda state: {"label": str(state.is_good)}, "judge", []),
        (lambda state: {"label": str(state.model_dump())}, "unknown: judge", []),
        (lambda state: {"label": str(state.__dict__)}, "unknown: judge", []),
        (lambda state: {"label": state.label}, "", ["overwritten-unread"]),
    ],
)
def test_a_field_is_read_through_properties_and_methods(judge, read_by, codes):
    graph = chain(Scored, first=lambda state: {"score": 1}, judge=judge, second=lambda state: {"score": 2})
    run = statereel.run(graph, {})
    assert column(run, "read by")["score"] == read_by
    assert [finding.code for finding in run.findings] == codes


def asking():
    builder = StateGraph(Whole, output_schema=Public)
    builder.add_sequence([("a", lambda state: {"private": 1}), ("b", lambda state: {"out": 2, "private": 2})])
    return builder.add_node("c", lambda state: {"out": interrupt("q")}).add_edge(START, "a").add_edge("b", "c")


def flat(chunk):
    return [
        (name, [item.value for item in value] if name == "__interrupt__" else value) for name, value in chunk.items()
    ]


def shown(run, entries):
    return [
        (name, [item["value"] for item in run.view(ref)] if name == "__interrupt__" else run.view(ref))
        for _, name, ref in entries or ()
        if name
    ]


@pytest.mark.parametrize(("nested", "pause"), [(False, None), (False, ["c"]), (True, None)])
def test_a_paused_run_and_a_subgraph_show_what_langgraph_sends(nested, pause):
    builder = chain(Whole, sub=asking().compile()) if nested else asking()
    run = statereel.run(builder, {"out": 0}, pause_before=pause)

    def call(method, **how):
        graph = builder.compile(checkpointer=InMemorySaver())
        return getattr(graph, method)({"out": 0}, {"configurable": {"thread_id": "1"}}, interrupt_before=pause, **how)

    for inside in {False, nested}:
        snapshots = [snapshot for snapshot in run.snapshots if bool(snapshot.path) == inside]
        views = [*(client_views(run, snapshot) for snapshot in snapshots), pause_views(run, snapshots[-1])]
        for kind, how in {"values": {}, "output_keys": {"output_keys": ["out"]}, "updates": {}}.items():
            mode = "updates" if kind == "updates" else "values"
            real = [
                chunk for ns, chunk in call("stream", stream_mode=mode, subgraphs=True, **how) if bool(ns) == inside
            ]
            if kind == "updates":
                real = [chunk if "__interrupt__" in chunk else next(iter(chunk.values())) or {} for chunk in real]
            assert [shown(run, view[kind]) for view in views if view[kind] is not None] == list(map(flat, real))
        assert all(pause_views(run, snapshot) is None for snapshot in snapshots[:-1])
        assert shown(run, views[-1]["invoke"]) == ([] if inside else flat(call("invoke")))


def test_invoke_returns_what_finished_beside_the_pause():
    builder = side_by_side(ask=lambda state: {"value": interrupt("q")}, done=lambda state: {"log": [2]})
    run = statereel.run(builder, {"log": [1]})
    real = builder.compile(checkpointer=InMemorySaver()).invoke({"log": [1]}, {"configurable": {"thread_id": "1"}})
    views = pause_views(run, run.at())
    assert shown(run, views["invoke"]) == flat(real)
    assert shown(run, views["updates"]) == [("log", [2]), ("__interrupt__", ["q"])]


def test_a_subgraph_reads_what_its_nodes_read_of_what_it_is_given():
    assert column(statereel.run("incident"), "read by")["rca_analyses_list"] == "report"
    inner = chain(reads=lambda state: {"other": state.get("value")}).compile()
    read_by = column(statereel.run(chain(outer=chain(inner=inner).compile()), {}), "read by")
    assert (read_by["value"], read_by["log"]) == ("outer", "")
    sending = StateGraph(State).add_node("worker", inner)
    sending.add_conditional_edges(START, lambda state: [Send("worker", {"log": []})], ["worker"])
    assert column(statereel.run(sending, {"value": 1}), "read by")["value"] == ""


def test_fields_and_reducers_are_those_of_the_snapshots_own_graph(cli):
    def fields(id, at):
        return {row["field"]: row["reducer"] for row in Design(statereel.load(id), [], at=at).field_rows()}

    id = cli("continue", statereel.run("evolve").id, "--graph", "evolve-v2")["id"]
    assert fields(id, 1).keys() ^ fields(id, 2).keys() == {"fax", "priority"} and "fax" in fields(id, 1)
    id = cli("continue", statereel.run("parallel").id, "--graph", "parallel-add")["id"]
    assert (fields(id, 0), fields(id, 1)) == ({"count": "none"}, {"count": "operator.add"})


@pytest.mark.parametrize("pauses", [False, True])
def test_a_node_that_writes_nothing_has_none_for_its_update(pauses):
    builder = side_by_side(quiet=lambda state: None, work=lambda state: {"value": interrupt("q") if pauses else 1})
    run = statereel.run(builder, {"log": []})
    graph = builder.compile(checkpointer=InMemorySaver())
    real = list(graph.stream({"log": []}, {"configurable": {"thread_id": "1"}}, stream_mode="updates"))
    updates = (pause_views if pauses else client_views)(run, run.at())["updates"]
    assert len(updates) == len(real) and {"quiet": None} in real
    assert [{node: run.view(ref)} for node, name, ref in updates if not name] == [{"quiet": None}]
    assert {"note": '{"quiet": None}'} in ClientFrames(run, []).frame(run.at().index)["sections"][0]["rows"][0][2][
        "stack"
    ]
