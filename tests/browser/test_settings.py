"""What the sidebar shows is what Run and continuing use."""

import json
import re

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

import statereel
from statereel.demos import greeter
from statereel.importers import sources
from statereel.storage import Store
from tests.support.app import serving
from tests.support.model_server import ModelServer

CONFIGURED = """
from langgraph.graph import START, MessagesState, StateGraph

def reply(state, config):
    return {"messages": [("ai", f"for {config['configurable'].get('user')}")]}

graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
"""


def box(screen, label):
    return screen.sidebar.get_by_label(label, exact=True).and_(screen.page.locator("input, textarea"))


def using(screen):
    return screen.page.locator("[data-using]")


def toggle_raw(screen):
    screen.sidebar.get_by_text("Input and context as raw JSON").click()
    screen.settle()


def test_what_was_typed_goes_to_raw_json_and_back(screen):
    screen.open().pick("greeter")
    screen.type("Prompt", "Say hello")
    screen.type("Context · user_name", "Bo")
    screen.sidebar.get_by_text("Settings").click()
    toggle_raw(screen)
    assert json.loads(box(screen, "Context (JSON)").input_value()) == {"user_name": "Bo"}
    assert "Say hello" in box(screen, "Input (JSON)").input_value()
    screen.type("Context (JSON)", '{"user_name": ')
    toggle_raw(screen)
    screen.shows("Context (JSON) is not valid JSON", screen.sidebar)
    screen.type("Context (JSON)", "")
    screen.click("Run")
    screen.shows("The context needs 'user_name'", screen.sidebar)
    screen.type("Context (JSON)", '{"user_name": "Cy"}')
    screen.type("Input (JSON)", "")
    screen.click("Run")
    screen.shows("Input (JSON) is empty", screen.sidebar)
    screen.type("Input (JSON)", '{"messages": [{"role": "user", "content": "Greet me"}]}')
    toggle_raw(screen)
    expect(box(screen, "Prompt")).to_have_value("Greet me")
    expect(box(screen, "Context · user_name")).to_have_value("Cy")
    screen.click("Run")
    screen.shows("Have a good day, Cy!", screen.cards.last)


def test_the_sidebar_shows_the_runs_own_input_and_a_graph_keeps_its_run(screen):
    run = statereel.run("edit-history", prompt="Greet me, please", context={"user_name": "Bo"}).edit(append="mine")
    screen.open(run, 2)
    expect(box(screen, "Prompt")).to_have_value("Greet me, please")
    expect(box(screen, "Context · user_name")).to_have_value("Bo")
    screen.type("Prompt", "a draft")
    screen.pick("calculator")
    expect(box(screen, "Prompt")).to_have_value("What is 12 plus 8?")
    screen.pick("edit-history")
    screen.is_at(2)
    assert screen.run == run.id
    expect(box(screen, "Prompt")).to_have_value("a draft")


def test_a_context_that_was_just_typed_is_used(screen):
    screen.open(statereel.run("greeter"), 0)
    screen.shows('greeter · the offline model · context user_name="小明"', using(screen))
    box(screen, "Context · user_name").fill("Bo")  # with no pause before the click
    screen.click("Continue")
    screen.shows("Have a good day, Bo!", screen.cards.last)
    expect(screen.page.locator(".branch-name")).to_have_text("user_name: 小明 → Bo")
    screen.settle()
    screen.click("↩ Original")
    screen.shows('user_name="小明"', using(screen))
    screen.settle()
    expect(box(screen, "Context · user_name")).to_have_value("小明")
    screen.type("Context · user_name", "Cy")
    expect(using(screen).locator(".flag")).to_have_text('context user_name="Cy"')
    screen.click("Edit", screen.cards.first)
    screen.type("Content", "Say hi")
    screen.apply("Rerun from here")
    screen.shows("Have a good day, Cy!", screen.cards.last)


def test_a_config_that_was_just_typed_is_used_and_a_broken_one_refused(screen, write):
    screen.open(statereel.run(f"{write('configured.py', CONFIGURED)}:graph", prompt="hi", config={"user": "ada"}))
    screen.sidebar.get_by_text("Settings").click()
    config = box(screen, "Config (configurable, as JSON)")
    expect(config).to_have_value(re.compile("ada"))
    screen.type("Follow-up prompt", "again")
    config.fill('{"user": ')
    screen.click("Re-invoke")
    screen.shows("In the sidebar: Config (configurable, as JSON) is not valid JSON", screen.page.locator(".strip"))
    config.fill('{"user": "bo"}')
    screen.click("Re-invoke")
    screen.shows("for bo", screen.cards.last)


def test_a_key_goes_only_to_the_address_that_it_was_typed_for(screen, server):
    with ModelServer() as other:
        theirs = statereel.run("calculator", base_url=other.url, model="tiny")
        screen.open(statereel.run("calculator", base_url=server.url, model="tiny"), 2)
        box(screen, "API key").fill("my-own-key")
        screen.click("Continue")
        screen.is_at(3)
        assert server.keys[-1] == "my-own-key"
        screen.shows("(your key)", using(screen))
        screen.go("Runs")
        screen.type("Filter", theirs.id)
        screen.tick_row(0)
        screen.click("Open")
        screen.shows(f"This key was typed for {server.url}", screen.sidebar)
        screen.type("Follow-up prompt", "hello")
        screen.click("Re-invoke")
        screen.shows("The server heard: hello", screen.cards.last)
        assert "my-own-key" not in other.keys
        screen.settle()
        screen.click("Use it for this address")
        screen.type("Follow-up prompt", "more")
        screen.click("Re-invoke")
        screen.shows("The server heard: more", screen.cards.last)
        assert other.keys[-1] == "my-own-key"
        screen.settle()
        screen.type("Follow-up prompt", "back")
        box(screen, "Base URL").fill(server.url)
        screen.click("Re-invoke")
        screen.shows("The server heard: back", screen.cards.last)
        assert server.requests[-1]["messages"][-1]["content"] == "back" and server.keys[-1] != "my-own-key"


def opened_greeter(tmp_path):
    path = str(tmp_path / "greeter.sqlite")
    with SqliteSaver.from_conn_string(path) as saver:
        graph = greeter.graph().copy({"checkpointer": saver})
        graph.invoke({"messages": ["Greet me"]}, {"configurable": {"thread_id": "t-7"}}, context={"user_name": "Ada"})
    with Store() as store:
        return sources.open_source(store, path, ["t-7"]).runs[0]


def test_an_opened_thread_gets_a_context_form_and_no_false_change(screen, tmp_path):
    screen.open(opened_greeter(tmp_path), 0).shows("thread t-7", screen.page.locator(".header"))
    screen.shows("no graph: attach one", using(screen))
    screen.choose("Edit and continue on", "edit-history")
    screen.click("+ Append")
    screen.shows("1 new id, so appended", screen.preview)
    expect(screen.preview.locator("[data-change]")).to_have_count(1)
    screen.click("Cancel")
    screen.choose("Edit and continue on", "greeter")
    screen.type("Context · user_name", "Bo")
    screen.click("Continue")
    screen.shows("Have a good day, Bo!", screen.cards.last)


def test_an_attached_graph_and_endpoint_hold_for_the_run_and_its_branches(screen, server, tmp_path):
    screen.open(opened_greeter(tmp_path)).choose("Edit and continue on", "greeter")
    screen.type("Context · user_name", "Bo")
    screen.choose("Model", "OpenAI-compatible endpoint")
    screen.type("Base URL", server.url)
    screen.choose("Model name", "tiny")
    screen.slider.press("Home")
    screen.click("+ Append")
    screen.type("Content", "a branch")
    screen.apply()
    screen.is_at(1)
    screen.page.reload()
    screen.shows("greeter · tiny at 127.0.0.1", using(screen))
    screen.slider.press("Home")
    screen.type("Follow-up prompt", "one")
    screen.click("Re-invoke")
    screen.shows("The server heard: one", screen.cards.last)
    assert statereel.load(screen.run).context == {"user_name": "Bo"}
    screen.click("↩ Original")
    screen.shows("Have a good day, Ada!", screen.cards.last)
    screen.shows("greeter · tiny at 127.0.0.1", using(screen))
    screen.shows('user_name="Bo"', using(screen))


def test_the_key_in_a_projects_env_file_is_used(visit, server, write, tmp_path):
    write("mine/agent.py", "from statereel.demos.calculator import graph")
    write("mine/.env", "OPENAI_API_KEY=key-from-the-file")
    project = write("mine/langgraph.json", '{"graphs": {"agent": "./agent.py:graph"}, "env": ".env"}')
    with serving(tmp_path / "home", cwd=project.parent) as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.choose("Model", "OpenAI-compatible endpoint")
        screen.type("Base URL", server.url)
        screen.click("List its models")
        screen.settle()
        screen.choose("Model name", "tiny")
        screen.type("Prompt", "hello")
        screen.click("Run")
        screen.shows("The server heard: hello")
        screen.shows("(OPENAI_API_KEY)", using(screen))
    assert set(server.keys) == {"key-from-the-file"}


def test_an_endpoint_that_was_typed_outlasts_a_move_to_another_branch(screen, server):
    branch = statereel.run("calculator", base_url=server.url, model="tiny").edit(append="mine", at=1)
    screen.open(branch).type("Base URL", f"{server.url}/other")
    screen.click("↩ Original")
    screen.is_at(3)
    screen.settle()
    expect(box(screen, "Base URL")).to_have_value(f"{server.url}/other")
    expect(using(screen).locator(".flag")).to_contain_text("tiny at")


@pytest.mark.parametrize("hold", ["mouse", "Space"])
def test_a_slow_click_counts_though_the_settings_arrive_during_it(screen, server, hold):
    screen.open(statereel.run("calculator", base_url=server.url, model="tiny"), 2).settle()
    box(screen, "API key").fill("my-own-key")
    if hold == "mouse":
        screen.button("Continue").click(delay=2000)
    else:
        screen.button("Continue").press("Space", delay=2000)
    screen.is_at(3)
    assert server.keys[-1] == "my-own-key"
