"""Where a try branches, what it is called, and what counts as a change."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import CachePolicy, interrupt

import statereel
from statereel.demos import calculator
from statereel.model.run_names import difference_name
from statereel.server.editor_requests import added_at
from tests.support.graphs import State, answers, asks, chain, last


def added(run, position):
    end = run.snapshots[-1]
    return added_at(run, end, "messages", run.table.items(end.state["messages"])[position])


def test_a_message_is_traced_to_the_step_that_added_it_through_edits_and_turns():
    run = statereel.run("calculator")
    run = run.edit(replace=(last(run)["messages"][2]["id"], "21")).edit(append="note").invoke(prompt="1 plus 2")
    assert [added(run, position).index for position in range(9)] == [0, 1, 2, 3, 5, 6, 7, 8, 9]


def test_a_message_is_traced_into_the_subgraph_that_added_it():
    inner = chain(MessagesState, agent=calculator.graph()).compile()
    run = statereel.run(chain(MessagesState, team=inner, close=lambda s: {"messages": ["bye"]}), prompt="1 plus 2")
    places = [added(run, position) for position in range(5)]
    assert [place.story for place in places] == [
        "input",
        "team › agent › model",
        "team › agent › tools",
        "team › agent › model",
        "close",
    ]
    rerun = run.edit(replace=(last(run)["messages"][2]["id"], "4"), at=places[2].index).invoke()
    assert [message["content"] for message in rerun.output["messages"]][-2:] == ["1 plus 2 is 4.", "bye"]


def test_a_message_with_no_id_is_traced_too():
    schema = TypedDict("S", {"messages": Annotated[list, operator.add]})
    graph = chain(schema, a=lambda s: {"messages": [AIMessage("one")]}, b=lambda s: {"messages": [AIMessage("two")]})
    run = statereel.run(graph, prompt="hi")
    assert [added(run, position).index for position in range(3)] == [0, 1, 2]


def test_tries_from_an_inherited_snapshot_are_siblings():
    run = statereel.run("calculator")
    id = last(run)["messages"][2]["id"]
    first = run.edit(replace=(id, "99"), at=2).invoke()
    second, earlier = first.edit(replace=(id, "77"), at=2), first.edit(append="x", at=1)
    assert [vars(item.parent) for item in (second, earlier)] == [{"run": run.id, "at": 2}, {"run": run.id, "at": 1}]
    assert first.edit(append="x", at=3).parent.run == first.id


def test_branches_are_named_after_what_was_tried():
    run = statereel.run("calculator")
    request, result = last(run)["messages"][1:3]
    calls = [request["tool_calls"][0] | {"args": {"a": 100, "b": 8}}]
    branches = [
        run.edit(replace=(result["id"], "99"), at=2),
        run.edit({"messages": [request | {"tool_calls": calls}]}, at=1),
        run.edit(append="a note", at=1),
        run.edit(remove=result["id"], at=2),
        run.invoke(prompt="1 plus 1", at=0),
        statereel.run("counter").edit({"count": 5}, at=1),
        statereel.run("approval").invoke(resume="yes").invoke(resume="no", at=1),
    ]
    assert [branch.title for branch in branches] == [
        "20 → 99",
        "a: 12 → 100",
        "+ a note",
        "− 20",
        "sent 1 plus 1",
        "count: 1 → 5",
        "answered no",
    ]


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("Dear customer, we will refund you $500.", "Dear customer, we will refund you $50.", "$500 → $50"),
        ("A long sentence that goes on and on", "A long sentence that goes on and on again", "on → on again"),
        ({"a": 1, "b": 2, "c": 3}, {"a": 0, "b": 0, "c": 0}, "a: 1 → 0, b: 2 → 0 and 1 more"),
        (1, True, "1 → true"),
        ("same", "same", ""),
    ],
)
def test_a_name_quotes_only_what_differs(before, after, name):
    assert difference_name(before, after) == name


def test_rebuilding_a_value_is_no_change():
    call = {"type": "tool_call", "id": "c", "args": {}, "name": "look"}  # not the order that LangChain rebuilds
    request = asks("c", id="m").model_copy(update={"tool_calls": [call]})
    run = statereel.run(chain(a=lambda s: {"messages": [request]}, b=lambda s: {"messages": [answers("c")]}), {})
    step, edit = run.invoke(at=1).snapshots[-1], run.preview({"value": 1}, at=1)
    assert [(change.field, change.replaced) for change in step.changes] == [("messages", [])]
    assert [change.field for change in edit.changes] == ["value"] and not step.tasks[0].mutated


def test_a_question_is_open_again_after_an_answer_that_failed():
    run = statereel.run(chain(a=lambda s: {"value": [interrupt("one"), interrupt("two")["ok"]]}), {})
    failed = run.invoke(resume=1).invoke(resume="yes").invoke(resume="still wrong")
    assert failed.status == "failed"
    assert failed.edit({"other": 1}).invoke(resume={"ok": True}).output["value"] == [1, True]


def test_a_cache_in_memory_is_as_it_was_at_the_cursor():
    calls = []

    def graph():
        builder = StateGraph(State).add_edge(START, "look")
        builder.add_node(
            "look", lambda s: calls.append(1) or {"log": [1]}, cache_policy=CachePolicy(key_func=lambda s: "key")
        )
        builder.add_node("next", lambda s: {}).add_edge("look", "next")
        return builder.add_conditional_edges("next", lambda s: "look" if len(s["log"]) < 2 else []).compile(
            cache=InMemoryCache()
        )

    run = statereel.run(graph, {})
    assert run.invoke(at=2).output == run.output and len(calls) == 1
    assert run.invoke(at=0).output == run.output and len(calls) == 2


def test_continuing_leaves_no_old_entry_in_the_graphs_own_cache():
    cache, calls = InMemoryCache(), []
    builder = StateGraph(State).add_node("look", lambda s: calls.append(1), cache_policy=CachePolicy())
    graph = builder.add_edge(START, "look").compile(cache=cache)
    run = statereel.run(graph, {"value": 1})
    cache.clear()
    run.invoke({"value": 1})
    before = len(calls)
    graph.invoke({"value": 1})
    assert (before, len(calls)) == (1, 2)


def test_a_branch_that_gives_a_field_its_first_value_does_not_call_the_old_one_null():
    run = statereel.run(chain(a=lambda state: {"value": 1}), {})
    assert run.edit({"value": 10}, at=0).title == "value: not set → 10"
