"""What another process records shows in an open app."""

import re
import time
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from playwright.sync_api import expect

import statereel
from statereel.storage import Store
from statereel.storage.store import new_id
from tests.support.app import serving


def answer(state):
    return {"messages": [AIMessage(f"Heard: {state['messages'][-1].content[::-1]}")]}


DESK = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(name="desk")


def ask(prompt, **metadata):
    return statereel.run(DESK, prompt=prompt, config={"metadata": metadata})


@pytest.fixture(scope="module")
def app_home(tmp_path_factory):
    return tmp_path_factory.mktemp("live-home")


@pytest.fixture(scope="module")
def app(app_home):
    with serving(app_home) as running:
        yield running


@pytest.fixture(autouse=True)
def no_runs(home):
    with Store() as store:
        store.delete_older_than(0)


def is_following(screen, pressed):
    expect(screen.button("Follow newest")).to_have_attribute("aria-pressed", str(pressed).lower())


def names_newest(screen):
    expect(screen.button("Newest: desk")).to_be_visible()


def test_play_follows_new_runs_and_later_turns_until_the_person_steers(screen):
    page = screen.open(page="?follow=1").page
    screen.shows("Waiting for the first run")
    first = ask("first")
    screen.shows("Heard: tsrif", screen.cards.last)
    screen.shows("Attach one", screen.sidebar)
    ask("second")
    screen.shows("Heard: dnoces", screen.cards.last)
    first.invoke(prompt="again")
    screen.shows("Heard: niaga", screen.cards.last)
    expect(page).to_have_url(re.compile(f"run={first.id}&at=3&follow=1"))
    page.keyboard.press("ArrowLeft")
    is_following(screen, False)
    ask("third")
    names_newest(screen)
    screen.is_at(2)
    screen.click("Follow newest")
    screen.shows("Heard: driht", screen.cards.last)
    screen.settle()
    screen.click("+ Append")
    is_following(screen, False)
    screen.click("Cancel", screen.editor)
    screen.click("Follow newest")
    is_following(screen, True)
    page.get_by_label("Follow-up prompt").fill("a")
    is_following(screen, False)


def test_the_demo_offers_to_follow_only_once_a_run_comes_from_elsewhere(screen):
    screen.open().type("Prompt", "3 plus 4")
    screen.click("Run")
    screen.shows("is 7", screen.cards.last)
    screen.settle()
    expect(screen.button("Follow newest")).to_be_hidden()
    statereel.run("calculator", prompt="5 plus 6")
    screen.click("Newest: calculator")
    screen.shows("is 11", screen.cards.last)
    screen.click("Follow newest")
    is_following(screen, True)
    screen.settle()
    screen.click("Run")
    is_following(screen, False)


def test_a_finished_run_shows_later_turns_and_branches_but_not_while_one_types(screen):
    run = ask("one")
    screen.open(run, 1)
    run = run.invoke(prompt="two")
    screen.shows("Heard: owt", screen.cards.last)
    run.edit(at=1, append="aside")
    expect(screen.button("2 branches ▾")).to_be_visible()
    box = screen.page.get_by_label("Follow-up prompt")
    box.fill("half a thou")
    run.invoke(prompt="three")
    ask("other")
    names_newest(screen)
    screen.is_at(3)
    expect(box).to_be_focused()
    box.blur()
    screen.shows("Heard: eerht", screen.cards.last)
    expect(box).to_have_value("half a thou")


def test_the_runs_page_lists_new_runs_and_holds_still_for_a_selection(screen):
    screen.open(page="runs").shows("No run is stored yet")
    first = ask("first", user_id="u-41")
    screen.has_cell("user_id=u-41")
    screen.tick_row(0)
    ask("second", user_id="u-42")
    screen.shows("Changes will show once no row is ticked.")
    screen.tick_row(0)
    screen.shows("2 runs.")
    screen.type("Filter", "TSRIF")
    screen.has_cell("message: Heard: tsrif")
    screen.shows("1 run.")
    screen.tick_row(0)
    ask("first again")
    screen.shows("Changes will show")
    screen.click("Open")
    expect(screen.page).to_have_url(re.compile(first.id))


def test_the_runs_page_shows_the_newest_thousand_until_asked_for_all(screen):
    run = ask("many")
    with Store() as store:
        store.add_finished_runs([replace(run, id=new_id(), tree=new_id()) for _ in range(1000)])
    screen.open(page="runs").shows("1,001 runs.")
    grid = screen.page.locator("[role=grid]")
    expect(grid).to_have_attribute("aria-rowcount", "1001")  # with the headings
    screen.page.get_by_text("Show all, not only the newest 1,000").click()
    expect(grid).to_have_attribute("aria-rowcount", "1002")


def test_the_runs_page_clears_out_old_runs(screen, monkeypatch):
    with monkeypatch.context() as patch:
        then = time.time() - 10 * 86_400
        patch.setattr(time, "time", lambda: then)
        ask("old")
    screen.open(page="runs").click("Clear out…")
    expect(screen.button("Delete 0 runs for good")).to_be_disabled()
    new = ask("new")
    screen.type("Older than, in days", "7")
    screen.click("Delete 1 run for good")
    screen.shows("Deleted r")
    screen.has_cell("new")
    with Store() as store:
        assert [run.id for run in store.summaries()] == [new.id]
