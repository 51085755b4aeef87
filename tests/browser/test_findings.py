"""A finding's line, count and Repair, and the reducers that did not run."""

import operator
import re
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from playwright.sync_api import expect

import statereel
from tests.support.bugs import says, schema
from tests.support.graphs import answers, chain

DOUBLING = """
import operator
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph

class State(TypedDict):
    messages: Annotated[list, operator.add]

def reply(state):
    return {"messages": state["messages"] + [AIMessage(f"Reply {len(state['messages'])}")]}

builder = StateGraph(State).add_node(reply).add_edge(START, "reply")
graph = builder.add_conditional_edges("reply", lambda state: END if len(state["messages"]) > 3 else "reply").compile()
"""


def test_a_repeated_finding_has_a_count_and_a_line_and_repair_undoes_it_all(screen, write):
    page = screen.open(statereel.run(f"{write('doubling.py', DOUBLING)}:graph", prompt="hi"), 1).page
    box = page.locator("[data-finding=list-doubled]")
    screen.shows("2 times", box)
    screen.click("doubling.py:11", box)
    assert page.evaluate("navigator.clipboard.readText()") == "doubling.py:11"
    screen.click("Repair…", box)
    screen.apply()
    screen.shows("Messages · 3")
    expect(screen.button(re.compile("finding"))).to_be_hidden()


@pytest.mark.parametrize(("key", "label"), [("n", "Partly checked"), ("typo", "1 finding")])
def test_the_menu_says_what_could_not_be_checked(screen, key, label):
    graph = chain(schema(n=int), count=lambda state: {key: len(repr(state))})
    screen.open(statereel.run(graph, {"n": 0}))
    screen.button(re.compile(label)).click()
    screen.shows("does not show every field that is read by count", screen.page.get_by_role("group", name="Findings"))


def test_each_message_with_the_same_fault_has_a_badge(screen):
    graph = chain(a=says(answers("c", id="1"), AIMessage("Next", id="2"), answers("d", id="3")), b=lambda s: {})
    screen.open(statereel.run(graph, {"messages": ["hi"]}))
    expect(screen.cards.get_by_role("button", name="orphan-tool-result")).to_have_count(2)


def test_why_it_changed_names_a_reducer_only_where_it_ran(screen):
    fields = schema(first=Annotated[list | None, operator.add], log=Annotated[list, operator.add])
    graph = chain(fields, a=lambda s: {"first": [1], "log": {"__overwrite__": [2]}}, b=lambda s: {"first": [2]})
    screen.open(statereel.run(graph, {"log": [1]}), 1)
    screen.shows("not called: the field had no value", screen.why.locator("[data-change=first]"))
    screen.shows("skipped, because Overwrite", screen.why.locator("[data-change=log]"))
    expect(screen.why).not_to_contain_text("operator.add")
    screen.slider.press("ArrowRight")
    screen.shows("operator.add", screen.why.locator("[data-change=first]"))
