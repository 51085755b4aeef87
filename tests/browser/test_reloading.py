"""Working on a project while the app is open."""

import json

from playwright.sync_api import expect

import statereel
from tests.support.app import serving
from tests.support.environments import environment
from tests.support.kills import until

AGENT = """
from pathlib import Path
from langgraph.graph import START, MessagesState, StateGraph

HERE = Path(__file__).parent
PROMPT = (HERE / "prompt.txt").read_text()
with (HERE / "imports").open("a") as log:
    log.write("x")

def answer(state):
    return {"messages": [("ai", f"{PROMPT} answer")]}

graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
"""
HANGING = "import time\nfrom pathlib import Path\nPath('began').touch(); time.sleep(600)\n"


def answers(screen, text):
    screen.click("Run")
    screen.shows(text, screen.cards.last)
    screen.settle()


def test_a_project_is_followed_from_a_broken_start_through_every_change(visit, write, tmp_path):
    write("agent.py", "def broken(:")
    write("prompt.txt", "Old")
    write("langgraph.json", '{"graphs": {')
    graphs = {"shop": "./agent.py:graph"}
    with serving(tmp_path / "data", cwd=tmp_path) as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.shows("langgraph.json", screen.sidebar.get_by_role("alert"))
        expect(screen.button("Reload code")).to_be_visible()
        write("langgraph.json", json.dumps({"graphs": graphs}))
        screen.shows("SyntaxError", screen.sidebar)
        write("agent.py", AGENT)
        screen.type("Prompt", "hi")
        answers(screen, "Old answer")
        write("prompt.txt", "New")
        write("langgraph.json", json.dumps({"graphs": graphs | {"added": "./agent.py:graph"}}))
        answers(screen, "New answer")
        screen.choose("Graph", "added")
        expect(screen.page.get_by_role("heading", name="added")).to_be_visible()


def test_an_import_that_hangs_can_be_stopped_reloaded_and_fixed(visit, write, tmp_path):
    write("agent.py", HANGING)
    write("prompt.txt", "Old")
    with serving(tmp_path / "data", "agent.py", cwd=tmp_path) as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.shows("Loading agent.py…", screen.sidebar)
        until((tmp_path / "began").exists)
        screen.click("Stop loading")
        screen.shows("agent.py, line 3", screen.sidebar.get_by_role("alert"))
        (tmp_path / "began").unlink()
        screen.click("Reload code")
        until((tmp_path / "began").exists)
        expect(screen.button("Stop loading")).to_be_visible()
        write("agent.py", AGENT)
        expect(screen.page.get_by_role("heading", name="agent.py:graph")).to_be_visible()
        screen.type("Prompt", "hi")
        answers(screen, "Old answer")
        write("prompt.txt", "New")
        answers(screen, "New answer")
        assert (tmp_path / "imports").read_text() == "xx"
        screen.settle()
        screen.sidebar.get_by_text("Settings", exact=True).click()
        # While it opens, a click can land beside the button.
        expect(screen.button("Run, and play the model")).to_be_visible()
        screen.page.wait_for_function("document.getAnimations().every(item => item.playState !== 'running')")
        screen.click("Reload code")
        until(lambda: (tmp_path / "imports").read_text() == "xxx")


def test_a_stored_run_continues_with_its_own_python_or_the_one_the_app_was_given(visit, cli, write, home):
    write("prompt.txt", "an")
    first, second = environment("1.0"), environment("0.6")
    run = cli("run", f"{write('agent.py', AGENT)}:graph", "--prompt", "Hi", "--python", first)
    for flags, python in (([], first), (["--python", second], second)):
        with serving(home, *flags) as app:
            screen = visit(app.url).open(statereel.load(run["id"]), at=0)
            screen.shows(f"Runs on {python}", screen.sidebar)
            screen.click("Continue")
            screen.shows("an answer", screen.cards.last)
            screen.settle()
            assert screen.run != run["id"] and cli("show", screen.run)["interpreter"] == str(python)


MANY_SETTINGS = """
from dataclasses import make_dataclass
from langgraph.graph import START, MessagesState, StateGraph

Context = make_dataclass("Context", [("user", str), *((f"option_{i}", str, "usual") for i in range(16))])

def answer(state, runtime):
    return {"messages": [("ai", f"{runtime.context.user} chose {runtime.context.option_9}")]}

graph = StateGraph(MessagesState, Context).add_node(answer).add_edge(START, "answer")
"""


def test_a_long_context_form_is_folded_but_for_what_is_required(visit, write, tmp_path):
    with serving(tmp_path / "data", f"{write('agent.py', MANY_SETTINGS)}:graph") as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.type("Prompt", "Hi")
        screen.type("Context · user", "Ada")
        expect(screen.button("Run")).to_be_in_viewport()
        screen.sidebar.get_by_text("16 optional fields").click()
        screen.type("Context · option_9", "tea")
        answers(screen, "Ada chose tea")
