"""The ways to install and start statereel. Installing reaches the package index."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.app import serving
from tests.support.environments import create, environment, uv
from tests.support.folders import fingerprint
from tests.support.kills import until
from tests.support.requirements import free_port

ROOT = Path(__file__).parents[2]
AGENT = """
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

from components.stock import count

def ask(state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "stock", "args": {}, "id": "call-1"}])]}

def tools(state):
    return {"mesages": [ToolMessage(count(), tool_call_id="call-1")]}

def answer(state):
    return {"messages": [AIMessage("In stock: " + (state["messages"][-1].content or "no idea"))]}

builder = StateGraph(MessagesState).add_sequence([ask, tools, answer]).add_edge(START, "ask")
"""
PRODUCTION = """
import sys
from langgraph.checkpoint.postgres import PostgresSaver
from app.agent import builder

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    builder.compile(saver).invoke({"messages": ["Any mugs?"]}, {"configurable": {"thread_id": "customer-7"}})
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", ROOT, "--out-dir", folder)  # through the source distribution
    return next(folder.glob("*.whl"))


def test_a_tool_debugs_a_project_on_its_own_langgraph_and_changes_nothing_there(
    visit, write, wheel, tmp_path, monkeypatch
):
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    uv("tool", "install", "--python", sys.executable, wheel)
    write("shop/app/agent.py", AGENT.replace("mesages", "messages"))
    write(
        "shop/components/stock.py",
        "from importlib.util import find_spec\ncount = lambda: f'{find_spec(\"rich\")} mugs'",
    )
    project = write("shop/langgraph.json", '{"graphs": {"shop": "./app/agent.py:builder"}}').parent
    venv = environment("1.0").parents[1]
    (project / ".venv").symlink_to(venv)
    before = fingerprint(project), fingerprint(venv)
    with serving(tmp_path / "data", program=[tmp_path / "bin" / "statereel"], cwd=project) as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.shows("Runs on .venv/bin/python", screen.sidebar)
        screen.type("Prompt", "Any mugs?")
        screen.click("Run")
        screen.shows("In stock: None mugs", screen.cards.last)  # what statereel needs is not in sight
        screen.slider.press("ArrowLeft")
        screen.click("Edit", screen.cards.nth(2))
        screen.type("Content", "5 mugs")
        screen.click("Apply and continue")
        screen.shows("In stock: 5 mugs", screen.cards.last)
        screen.pick("calculator")
        expect(screen.sidebar).not_to_contain_text("Runs on")
    assert (fingerprint(project), fingerprint(venv)) == before


def test_a_wheel_in_another_projects_environment_debugs_its_agent_and_its_thread(
    visit, write, postgres, wheel, tmp_path
):
    programs = create(tmp_path / "env", f"{wheel}[postgres]", "langgraph-checkpoint-postgres").parent
    agent = write("shop/app/agent.py", AGENT)
    write("shop/components/stock.py", "def count():\n    return '3 mugs'")
    project = write(
        "shop/langgraph.json", '{"dependencies": ["."], "graphs": {"shop": "./app/agent.py:builder"}}'
    ).parent
    subprocess.run([programs / "python", "-c", PRODUCTION, postgres], cwd=project, check=True)
    with serving(tmp_path / "data", program=[programs / "statereel"], cwd=project) as app:
        screen = visit(app.url)
        page = screen.page
        page.goto(app.url)
        screen.type("Prompt", "Any cups?")
        screen.click("Run")
        screen.shows("In stock: no idea", screen.cards.last)
        screen.click(re.compile("2 findings"))
        page.get_by_role("group", name="Findings").get_by_text("dropped-key").click()
        screen.shows("Did you mean 'messages'?", screen.why)
        agent.write_text(AGENT.replace("mesages", "messages"))
        screen.slider.press("ArrowLeft")
        screen.click("Continue")
        screen.shows("In stock: 3 mugs", screen.cards.last)

        screen.go("Runs")
        page.get_by_role("tab", name="Open a database").click()
        screen.type(
            "Path of a SqliteSaver file or a trace file, a postgresql:// URL, or an Agent Server's address", postgres
        )
        screen.has_cell("customer-7")
        screen.tick_row(0)
        screen.click("Open the chosen threads")
        screen.shows("Any mugs?", screen.cards.first)
        expect(screen.button("unanswered-tool-call", screen.cards.nth(1))).to_be_visible()
        screen.choose("Edit and continue on", "shop")
        screen.slider.press("Home")
        screen.click("Continue")
        screen.shows("In stock: 3 mugs", screen.cards.last)
        expect(page.locator(".messages .flag")).to_have_count(0)


def change_the_result(screen):
    screen.open().slider.press("ArrowLeft")
    screen.click("Edit", screen.cards.nth(2))
    screen.type("Content", "21")
    screen.click("Apply and continue")
    screen.shows("12 plus 8 is 21.", screen.cards.last)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_installs_the_app_and_the_commands(visit, tmp_path):
    program = create(tmp_path / "env", f"git+{ROOT.as_uri()}").parent / "statereel"
    run = json.loads(subprocess.check_output([program, "run", "greeter", "--json"], cwd=tmp_path))
    subprocess.run([program, "export", run["id"], "--to", "run.html"], cwd=tmp_path, check=True)
    screen = visit()
    screen.page.goto((tmp_path / "run.html").as_uri())
    expect(screen.cards).to_have_count(6)
    with serving(tmp_path / "data", program=[program], cwd=tmp_path) as app:
        change_the_result(visit(app.url))


def test_streamlit_runs_the_checkout(visit, tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [sys.executable, "-m", "streamlit", "run", "app.py", "--server.port", str(port)]
    environment = os.environ | {"STATEREEL_HOME": str(tmp_path / "data"), "PYTHONUNBUFFERED": "1"}
    with log.open("w") as output, subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output) as server:
        try:
            until(lambda: f":{port}" in log.read_text())
            change_the_result(visit(f"http://127.0.0.1:{port}/"))
        finally:
            server.kill()
