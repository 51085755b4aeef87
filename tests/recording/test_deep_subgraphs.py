"""Subgraphs that are nested deep, up to the limit and past it. Each program runs under a cap on memory and time."""

import json
import subprocess
import sys

import pytest

import statereel
from statereel.base.limits import SUBGRAPH_LEVELS
from statereel.storage import Store
from tests.support.services import RECORD

pytestmark = pytest.mark.slow

GRAPHS = """
import json, resource, sys, threading
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    i: int

def alone(node):
    return StateGraph(State).add_node("only", node).add_edge(START, "only").compile()

def nested(depth):
    '''Three nodes use each subgraph, and the last of them runs.'''
    graph = alone(lambda state: {"i": state["i"] + 1})
    for _ in range(depth):
        builder = StateGraph(State).add_node("a", graph).add_node("b", graph).add_node("c", graph)
        graph = builder.add_edge(START, "c").compile()
    return graph

def calling_itself(depth):
    made = []
    made.append(alone(lambda state: made[0].invoke({"i": state["i"] + 1}) if state["i"] < depth else state))
    return made[0]
"""

COUNT = """
import statereel

calls = 0
def count(frame, event, argument):
    global calls
    calls += event == "call" and "statereel" in frame.f_globals.get("__name__", "")

def work(depth):
    before, graph = calls, nested(depth)
    with statereel.record() as recording:
        graph.invoke({"i": 0})
    [run] = recording.runs
    run.findings
    for name in ("reel", "html"):
        run.export(f"{depth}.{name}", redact=["i"])
    statereel.run(graph, {"i": 0})
    return (calls - before) / len(run.snapshots)

threading.setprofile(count)
sys.setprofile(count)
work(1)
print(json.dumps([work(depth) for depth in (8, 16, 30)]))
"""


@pytest.fixture
def program(write, tmp_path):
    def program(main, *before):
        command = [*before, sys.executable, str(write("app.py", GRAPHS + main))]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    return program


def runs():
    with Store() as store:
        return [statereel.load(run.id) for run in reversed(store.summaries())]


def test_the_work_for_each_snapshot_does_not_grow_with_depth(program):
    shallow, *deeper = json.loads(program(COUNT).stdout)
    assert max(deeper) < 1.5 * shallow


def test_a_run_at_the_limit_is_whole_and_can_be_checked_exported_and_opened(program, cli, tmp_path):
    program(f"nested({SUBGRAPH_LEVELS}).invoke({{'i': 0}})", *RECORD)
    [run] = runs()
    assert (run.status, len(run.snapshots)) == ("done", 2 * (SUBGRAPH_LEVELS + 1))
    cli("show", run.id)
    cli("check", run.id)
    for name in ("run.html", "run.json", "run.reel"):
        run.export(tmp_path / name, redact=["i"])
    cli("open", tmp_path / "run.reel")
    with Store() as store:
        for stored in (store.load(item.id) for item in store.summaries()):
            graph = stored.target_info(stored.invocations[0]).graph
            assert [node.name for node in graph.inside(["c"] * SUBGRAPH_LEVELS).nodes] == ["only"]
            assert len(graph.all_graphs()) == SUBGRAPH_LEVELS + 1


@pytest.mark.parametrize("graph", [f"nested({SUBGRAPH_LEVELS + 1})", "nested(155)", "calling_itself(70)"])
def test_past_the_limit_a_recorded_program_is_warned_and_unharmed(program, graph):
    main = f"print({graph}.invoke({{'i': 0}}), nested(1).invoke({{'i': 0}}))"
    done = program(main, *RECORD)
    assert done.stdout == program(main).stdout
    assert done.stderr.count(f"nested more than {SUBGRAPH_LEVELS} deep") == 1 and "bug" not in done.stderr
    deep, after = runs()
    assert (deep.status, deep.error.type, after.status) == ("stopped", "Incomplete", "done")


def test_past_the_limit_a_run_is_refused_or_stopped(program):
    main = f"""
import statereel
try:
    statereel.run(nested({SUBGRAPH_LEVELS + 1}), {{"i": 0}})
except statereel.Refused as refusal:
    print(refusal)
print(statereel.run(calling_itself(70), {{"i": 0}}).error.message)
"""
    assert program(main).stdout.count(f"nested more than {SUBGRAPH_LEVELS} deep") == 2
