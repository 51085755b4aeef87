"""A long history opens without its older messages, and whatever needs them fetches them."""

import pytest
from langchain_core.messages import AIMessage
from playwright.sync_api import expect

import statereel
from tests.support.graphs import chain
from tests.support.long_runs import counting_run

SOURCE = """
import operator
from typing import Annotated
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph

class State(MessagesState):
    notes: Annotated[list, operator.add]

def say(state):
    n = len(state["messages"])
    return {"messages": [AIMessage(f"Answer **{n}** end{n}.", id=f"m{n}")], "notes": [f"{'a long note ' * 5}{n}!"]}

graph = StateGraph(State).add_node(say).add_edge(START, "say")
graph = graph.add_conditional_edges("say", lambda state: END if len(state["messages"]) == 200 else "say").compile()
"""


@pytest.fixture
def opened(screen, tmp_path):
    """The background fetch has failed, so nothing more arrives unless the user asks for it."""
    (path := tmp_path / "talk.py").write_text(SOURCE)
    run = statereel.run(f"{path}:graph", {"messages": []}, max_steps=300)
    screen.page.route("**/values", lambda route: route.abort())
    with screen.page.expect_event("requestfailed", lambda request: request.url.endswith("/values")):
        screen.open(run)
    screen.page.wait_for_load_state("networkidle")
    screen.shows("end199.", screen.page.locator("[data-message-id=m199]"))
    screen.page.unroute("**/values")
    return screen


def test_scrolling_and_jumping_fetch_older_messages(opened):
    page = opened.page
    for _ in range(2):
        count = page.locator(".messages .card").count()
        page.get_by_role("button", name="earlier messages").dispatch_event("click")
        expect(page.locator(".messages .card")).to_have_count(count + 60)
    opened.shows("end80.", page.locator("[data-message-id=m80]"))
    page.get_by_role("slider").press("Home")
    opened.is_at(0)
    page.keyboard.press("ArrowRight")
    opened.shows("end0.", page.locator("[data-message-id=m0]"))


def test_a_search_reads_every_message(opened):
    opened.type("Search text, ids and nodes", "Answer 7 end7.")
    opened.shows("found at 1 snapshot")
    expect(opened.page.locator(".marked")).not_to_contain_text("so far")


def test_the_viewer_copies_all_of_a_long_list(opened):
    opened.click("Open notes")
    opened.click("Copy", opened.page.locator(".viewer"))
    copied = opened.page.evaluate("async () => JSON.parse(await navigator.clipboard.readText())")
    assert copied == [f"{'a long note ' * 5}{n}!" for n in range(200)]


def test_the_editor_opens_and_its_edit_keeps_every_message(opened):
    opened.click("+ Append")
    opened.editor.locator("textarea").first.fill("One more")
    opened.apply()
    opened.shows("Messages · 201")


def test_panels_stay_blank_until_they_have_what_they_show(screen):
    history = [AIMessage(f"Answer {n}", id=f"m{n}") for n in range(200)]
    run = statereel.run(chain(fix=lambda state: {"messages": [AIMessage("Better", id="m5")]}), {"messages": history})
    held = []
    screen.page.route("**/values", lambda route: held.append(route))
    with screen.page.expect_request("**/values"):
        screen.page.goto(f"{screen.url}?run={run.id}")
    expect(screen.page.locator(".middle")).to_have_css("opacity", "0")
    assert len(held) == 1
    held[0].continue_()
    screen.page.unroute("**/values")
    screen.shows("Better", screen.page.locator(".replaced[data-message-id=m5]"))
    screen.shows("Answer 4", screen.page.locator("[data-message-id=m4]"))
    expect(screen.page.locator(".middle")).to_have_css("opacity", "1")


def test_design_ends_with_the_table_of_the_whole_of_a_long_run(screen):
    screen.page.goto(f"{screen.url}design?run={counting_run(10_500).id}")
    screen.page.get_by_text("Who wrote which field").wait_for(state="attached")
    expect(screen.page.get_by_text("Still reading the run")).to_have_count(0)
    expect(screen.page.get_by_test_id("stDataFrame")).to_have_count(1)
