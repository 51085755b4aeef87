"""Running the graph on from a snapshot many times."""

import itertools
import operator
import os
import random
import time
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.config import get_store
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Send, interrupt

import statereel
from statereel.errors import Refused
from tests.experiments.test_sampling import outcomes
from tests.support.echo import Echo
from tests.support.library import NOTE, Librarian


def test_recorded_tools_answer_and_a_new_call_ends_its_sample(cli, run, provider, effects):
    provider.reply = Librarian([5, 4, None])
    found = cli("sample", run.id, "--whole", "--at", 2, "-n", 6, "--calls", "waive")
    assert outcomes(found["variants"][0]) == {"waive(fee=5)": 2, "waive(fee=4)": 2, "no tool call": 2}
    assert (found["calls"], found["variants"][0]["hits"], len(provider.requests)) == (8, 4, 8)
    assert effects() == ["look_up", "waive"] and len(cli("runs")) == 1
    by_path = cli("experiments", run.id, found["id"], "--group-by", "path")
    assert set(outcomes(by_path["variants"][0])) == {"model → tools → model", "model → ended by a new call", "model"}

    whole, cut_short = (run.invoke(sample=(found["id"], number)) for number in (0, 1))
    assert len(provider.requests) == 8
    assert (whole.status, whole.parent.at, whole.output["messages"][-1]["content"]) == ("done", 2, "It is waived.")
    assert whole.replay().report == ""
    assert cut_short.error.type == "ReplayMiss" and effects() == ["look_up", "waive"]
    assert cut_short.invoke(on_miss="live").status == "done" and effects()[2:] == ["waive"]


def test_an_edit_is_compared_with_its_original_from_where_they_part(run, provider):
    result = run.snapshots[2].values["messages"][-1]["id"]
    branch = run.edit(at=2, replace=(result, "The fee is $5.")).invoke()
    provider.reply = Librarian([5])
    found = branch.sample(whole=True, against=run, n=5, check=lambda state: "waived" in state["messages"][-1].content)
    assert [(item["name"], item["hits"]) for item in found["variants"]] == [("branch", 0), ("original", 5)]
    assert found["p_value"] < 0.05 and "more often in the original" in found["summary"]
    assert branch.invoke(sample=(found["id"], 1)).parent.run == run.id


def test_a_branch_is_sampled_with_its_own_changed_requests(run, provider):
    branch = run.invoke(at=2, rewrite=(NOTE, ""))
    provider.reply = Librarian([5])
    for found in (
        run.sample(whole=True, against=branch, n=2, calls="waive"),
        run.sample(2, whole=True, rewrite=(NOTE, ""), n=2, calls="waive"),
    ):
        assert [item["hits"] for item in found["variants"]] == [2, 0]


def test_samples_of_older_code_are_not_continued(cli, run, agent):
    first = cli("sample", run.id, "--whole", "-n", 1)
    assert cli("sample", run.id, "--add-to", first["id"], "-n", 2)["variants"][0]["samples"] == 2
    os.utime(Path(agent.rpartition(":")[0]), (time.time() + 5,) * 2)
    assert "has changed since" in cli.refusal("sample", run.id, "--add-to", first["id"], "-n", 3)


class Trail(TypedDict):
    seen: Annotated[list, operator.add]


def test_chance_is_drawn_anew_and_no_cache_or_store_is_touched():
    store = InMemoryStore()

    def toss(state):
        get_store().put(("tosses",), "last", {"count": len(store.search(("tosses",)))})
        return {"seen": [random.choice(["heads", "tails"])]}

    builder = StateGraph(Trail).add_node(toss, cache_policy=CachePolicy()).add_edge(START, "toss")
    run = statereel.run(builder.compile(store=store, cache=InMemoryCache()), {"seen": []})
    found = run.sample(whole=True, n=40, check=lambda state: state["seen"] == ["heads"])
    assert set(outcomes(found["variants"][0])) == {'seen = ["heads"]', 'seen = ["tails"]'}
    assert 0 < found["variants"][0]["hits"] < 40 and found["calls"] == 0
    assert store.get(("tosses",), "last").value == {"count": 0}


def test_a_sample_ends_at_its_limit_of_calls_even_in_a_fan_out():
    model = Echo(lambda messages, options: "Again.")
    widths = itertools.chain([1], itertools.repeat(50))
    builder = StateGraph(Trail).add_node("ask", lambda state: {"seen": [model.invoke("Go").content]})
    builder.add_node("plan", lambda state: {}).add_edge(START, "plan")
    builder.add_conditional_edges("plan", lambda state: [Send("ask", state)] * next(widths))
    run = statereel.run(builder.compile(), {"seen": []})
    found = run.sample(whole=True, n=2, max_calls=3, group_by="path")
    assert outcomes(found["variants"][0]) == {"plan → ended by the limit": 2}
    assert (len(model.heard), found["calls"]) == (1 + 6, 6)


def test_interrupts_errors_and_subgraphs_are_outcomes():
    replies = itertools.cycle(["ask", "done", "ask", "crash"])
    model = Echo(lambda messages, options: next(replies))

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    def act(state):
        said = state["messages"][-1].content
        return {"messages": [AIMessage(str(interrupt("Sure?") if said == "ask" else 1 / (said != "crash")))]}

    inner = StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile()
    builder = StateGraph(MessagesState).add_node("inner", inner).add_node(act)
    graph = builder.add_edge(START, "inner").add_edge("inner", "act").add_edge("act", END).compile()
    run = statereel.run(graph, prompt="Go").invoke(resume="yes")
    found = run.sample(whole=True, n=3, group_by="path")
    endings = [label.partition("inner → ")[2] for label in outcomes(found["variants"][0])]
    assert endings == ["act", "ended by an interrupt", "ended by an error"]
    assert run.invoke(sample=(found["id"], 1)).invoke(resume="no").output["messages"][-1]["content"] == "no"
    assert "ZeroDivisionError" in run.samples()["error"][2]
    waited_at = run.unfinished_steps[0].last
    assert outcomes(run.sample(waited_at, whole=True, n=2)["variants"][0]) == {"yes": 2}
    with pytest.raises(Refused, match="not from a model call"):
        run.sample(0, 0, whole=True)
