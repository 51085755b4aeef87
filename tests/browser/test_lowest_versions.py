"""Installed into a project, with the lowest version of each dependency that pyproject.toml allows."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from statereel.demos import DEMO_GROUPS, DEMO_NAMES
from tests.support.app import serving
from tests.support.environments import NO_BYTECODE, create
from tests.support.graphs import ONE_NODE

ROOT = Path(__file__).parents[2]
DEMOS = """
import json, random, statereel
from statereel.demos import DEMO_NAMES

def outcome(name):
    random.random = lambda: 0.5
    try:
        run = statereel.run(name)
    except statereel.Refused as refusal:
        return str(refusal)
    return [run.status, len(run.snapshots), [finding.code for finding in run.findings]]

print(json.dumps({name: outcome(name) for name in DEMO_NAMES}))
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    # Only what a requirements file names counts as direct.
    lowest = ("--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", ROOT)
    return create(tmp_path_factory.mktemp("lowest") / "env", *lowest, NO_BYTECODE).parent


def test_each_demo_does_what_it_does_on_the_newest_or_says_what_it_needs(programs, tmp_path):
    lowest, newest = (
        json.loads(subprocess.check_output([python, "-c", DEMOS], cwd=tmp_path).splitlines()[-1])  # a demo prints
        for python in (programs / "python", sys.executable)
    )
    for name in DEMO_NAMES:
        if name in DEMO_GROUPS["Agents"]:
            assert f"The demo {name} needs LangChain 1.0 or later, and this environment has 0.3" in lowest[name]
        else:
            assert lowest[name] == newest[name], name


def test_the_commands_run_and_export_a_graph(programs, write, tmp_path):
    write("one.py", ONE_NODE.format(body="return {'n': 2}"))

    def command(*arguments):
        return subprocess.check_output([programs / "statereel", *arguments], cwd=tmp_path, text=True)

    run = json.loads(command("run", "one.py:graph", "--input", "{}", "--json"))
    assert run["output"] == {"n": 2} and run["versions"]["langgraph"].startswith("0.6.")
    assert "second" in command("show", run["id"]) and "export" in command("--help")
    command("export", run["id"], "--to", "run.html")


def test_the_app_runs_and_edits_a_demo_and_shows_each_page(programs, visit, tmp_path):
    with serving(tmp_path / "data", program=[programs / "statereel"], cwd=tmp_path) as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.shows("The demo calculator needs LangChain 1.0 or later", screen.sidebar)
        screen.pick("approval")
        screen.click("Edit", screen.cards.nth(1))
        screen.type("Content", "Denied")
        screen.apply()
        screen.shows("Denied", screen.cards.nth(1))
        for page in ("Compare", "Design", "Reducers", "Runs"):
            screen.go(page)
            expect(screen.page.get_by_test_id("stException")).to_have_count(0)
