"""Subgraphs that are chosen at run time, and where a graph's code is written."""

import inspect
from functools import partial, wraps
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph

import statereel
from statereel.view.diagram import diagrams
from statereel.view.outline import outline_payload
from tests.support import real_agents


class State(TypedDict):
    n: int


def one_node(node, function, name=None):
    return StateGraph(State).add_node(node, function).add_edge(START, node).compile(name=name)


def add(state, by=1):
    return {"n": state["n"] + by}


def names_in(run):
    return [entry.get("names") for entry in outline_payload(run, 0)["entries"] if entry["source"] == "input"]


def nodes_drawn(run, snapshot):
    return [node["name"] for node in diagrams(run)[snapshot.graph]["nodes"]]


def test_each_graph_that_a_node_picks_has_its_own_name_and_diagram():
    graphs = {"inner": one_node("count", add, "counter")}
    graphs["outer"] = one_node("pass_on", lambda state: graphs["inner"].invoke(state), "manager")
    graphs["plain"] = one_node("bump", add)
    run = statereel.run(one_node("pick", lambda state: graphs["plain"].invoke(graphs["outer"].invoke(state))), {"n": 0})
    assert run.output == {"n": 2}
    assert names_in(run) == [None, ["manager"], ["manager", "counter"], None]
    steps = [snapshot for snapshot in run.snapshots if snapshot.task and snapshot.nodes]
    assert [nodes_drawn(run, step) for step in steps] == [["__start__", *step.nodes, "__end__"] for step in steps]
    assert [step.nodes for step in steps] == [["count"], ["pass_on"], ["bump"]]


def test_a_second_graph_is_not_taken_for_the_one_that_langgraph_found_in_the_node():
    first, second = one_node("a", add), one_node("b", add)
    run = statereel.run(one_node("both", lambda state: second.invoke(first.invoke(state))), {"n": 0})
    for step in (snapshot for snapshot in run.snapshots if snapshot.task and snapshot.nodes):
        assert [node.name for node in run.graph_at(step).nodes] == step.nodes


def test_a_subgraph_that_is_a_node_is_not_described_twice():
    run = statereel.run(one_node("inner", one_node("count", add, "counter")), {"n": 0})
    assert [snapshot.graph for snapshot in run.snapshots] == [None] * 4


def test_subagents_go_by_their_names_also_in_a_masked_export(tmp_path):
    run = real_agents.record_deep()
    assert sorted(filter(None, names_in(run))) == [["critic"], ["searcher"], ["searcher"]]
    run.export(tmp_path / "run.reel", redact=["files"])
    again = statereel.load(tmp_path / "run.reel")
    assert names_in(again) == names_in(run)
    inner = next(snapshot for snapshot in again.snapshots if snapshot.task)
    assert {"model", "tools"} <= set(nodes_drawn(again, inner))
    assert again.graph_at(inner).find_node("tools").tool_code["search"].file.endswith("real_agents.py")


def logged(function):
    @wraps(function)
    def wrapper(state):
        return function(state)

    return wrapper


class Adder:
    def __call__(self, state):
        return add(state)

    async def later(self, state):
        return add(state)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (add, add),
        (logged(add), add),
        (partial(add, by=2), add),
        (Adder(), Adder.__call__),
        (Adder().later, Adder.later),
    ],
)
def test_a_node_has_the_line_of_its_own_function_and_none_of_the_persons_folders(given, written):
    run = statereel.run(one_node("node", given), {"n": 0})
    code = run.graph_at(run.at()).nodes[0].code
    assert (str(code), code.is_library) == (
        f"tests/recording/test_runtime_subgraphs.py:{inspect.getsourcelines(written)[1]}",
        False,
    )
