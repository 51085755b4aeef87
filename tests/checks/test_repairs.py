"""Each Repair is applied as the app applies it. The finding goes, and the history is right."""

import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.graph import add_messages

import statereel
from statereel.checks.repairs import PLACEHOLDER, repairs_for
from statereel.execution.actions import perform
from statereel.execution.session import Session
from statereel.model.requests import ApplyEdit, Cursor
from statereel.storage import Store
from tests.support.bugs import says, schema
from tests.support.graphs import answers, asks, chain, codes, last, said, side_by_side


def repaired(run, graph, label):
    [repair] = [repair for repair in repairs_for(run, run.snapshots[-1], "messages") if repair.label.startswith(label)]
    with Store() as store:
        made = perform(Session(store, graph=graph), ApplyEdit(Cursor(run.id, None), repair.edit))
    return statereel.load(made.id, graph)


def hi():
    return HumanMessage("hi")


def turns(*inputs):
    def play(graph):
        run = statereel.run(graph, {"messages": inputs[0]()})
        for given in inputs[1:]:
            run = run.invoke({"messages": given()})
        return run

    return play


UNANSWERED = turns(lambda: [hi(), asks("c"), AIMessage("Bye")])
LATE = turns(lambda: [hi(), asks("c"), HumanMessage("Hurry"), answers("c")])
REPAIRS = [
    ("unanswered-tool-call", "Add a placeholder", UNANSWERED, ["hi", "", PLACEHOLDER, "Bye"]),
    ("unanswered-tool-call", "Remove the call", UNANSWERED, ["hi", "Bye"]),
    ("orphan-tool-result", "Drop the orphan", turns(lambda: [hi(), answers("c")]), ["hi"]),
    ("tool-result-order", "Move the result", LATE, ["hi", "", "found", "Hurry"]),
    ("tool-result-order", "Remove the call", LATE, ["hi", "Hurry"]),
    (
        "tool-result-order",
        "Drop the repeated result",
        turns(lambda: [hi(), asks("c"), answers("c"), answers("c", "again")]),
        ["hi", "", "found"],
    ),
    (
        "history-resent",
        "Drop the repeats",
        turns(lambda: [hi(), AIMessage("Hello")], lambda: [hi(), AIMessage("Hello"), HumanMessage("more")]),
        ["hi", "Hello", "more"],
    ),
    (
        "message-repeated",
        "Drop the repeated system",
        turns(lambda: [SystemMessage("Brief"), hi()], lambda: [SystemMessage("Brief"), HumanMessage("more")]),
        ["Brief", "hi", "more"],
    ),
]


@pytest.mark.parametrize("reducer", [add_messages, operator.add], ids=["add_messages", "add"])
@pytest.mark.parametrize(("code", "label", "play", "right"), REPAIRS, ids=[f"{r[0]}-{r[1]}" for r in REPAIRS])
def test_a_repair_mends_its_finding(code, label, play, right, reducer):
    graph = chain(schema(messages=Annotated[list, reducer]), idle=lambda state: {}).compile()
    run = play(graph)
    assert codes(run) == [code]
    fixed = repaired(run, graph, label)
    assert (codes(fixed), said(last(fixed))) == ([], right)


ADDED = schema(messages=Annotated[list, operator.add])


def doubles(text):
    return lambda state: {"messages": state["messages"] + [AIMessage(text)]}


@pytest.mark.parametrize(
    ("builder", "count", "right"),
    [
        (chain(ADDED, a=doubles("a")), 3, ["hi", "a"]),
        (chain(ADDED, a=doubles("a"), b=doubles("b")), 7, ["hi", "a", "b"]),
        (chain(ADDED, a=doubles("same"), b=doubles("same"), c=doubles("same")), 15, ["hi", "same", "same", "same"]),
        (side_by_side(ADDED, a=doubles("a"), b=doubles("b")), 5, ["hi", "a", "b"]),
        (chain(ADDED, a=says(AIMessage("a")), b=doubles("b"), c=says(hi())), 6, ["hi", "a", "b", "hi"]),
    ],
)
def test_every_doubling_is_undone_and_nothing_else(builder, count, right):
    graph = builder.compile()
    run = statereel.run(graph, {"messages": [hi()]})
    assert len(last(run)["messages"]) == count and "list-doubled" in codes(run)
    fixed = repaired(run, graph, "Drop the repeats")
    assert (codes(fixed), said(last(fixed))) == ([], right)


def test_a_doubling_after_a_repair_is_reported_again():
    graph = chain(ADDED, a=doubles("a")).compile()
    fixed = repaired(statereel.run(graph, {"messages": [hi()]}), graph, "Drop the repeats")
    assert [(item.code, item.at) for item in fixed.invoke(prompt="more").findings] == [("list-doubled", 4)]


def test_stored_removals_are_applied():
    graph = chain(ADDED, forget=says(RemoveMessage(id="old"))).compile()
    run = statereel.run(graph, {"messages": [HumanMessage("old", id="old"), hi()]})
    fixed = repaired(run, graph, "Apply the stored removals")
    assert (codes(run), codes(fixed), said(last(fixed))) == (["remove-not-applied"], [], ["hi"])


def test_an_invalid_value_is_reported_until_an_edit_makes_it_valid():
    run = statereel.run("validated")
    assert codes(run) == ["invalid-state"] == codes(still := run.edit({"retries": "two"}))
    assert codes(still.edit({"retries": 2})) == []
