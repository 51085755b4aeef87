"""A real service and a real Agent Server under `statereel record`, seen and edited in the app."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import statereel
from statereel.storage import Store
from tests.cli.test_record_command import GRAPH, checkpoints
from tests.support.agent_server import agent_server
from tests.support.app import serving
from tests.support.services import RECORD, ask, shop


@pytest.fixture(scope="module")
def app_home(tmp_path_factory):
    return tmp_path_factory.mktemp("recorded-home")


@pytest.fixture(scope="module")
def app(app_home):
    with serving(app_home) as running:
        yield running


def find_read_and_edit(screen, user, prompt):
    screen.open(page="runs").type("Filter", user)
    screen.shows("1 run.")
    screen.tick_row(0)
    screen.click("Open")
    screen.shows(prompt, screen.why)
    screen.settle()
    expect(screen.page.get_by_label("Reuse recorded answers")).to_have_value("tools")  # even at the run's end
    screen.click("Edit", screen.cards.filter(has_text="Shipped").first)
    screen.type("Content", "Lost at sea")
    screen.apply("Rerun from here")
    screen.shows(f"[{prompt}] Lost at sea", screen.cards.last)


def test_a_request_to_a_service_appears_is_found_and_is_edited(screen, tmp_path, postgres):
    with shop(tmp_path / "shop", postgres, "--reload", prefix=RECORD) as client:
        screen.open(page="?follow=1")
        ask(client, "other", "Hello", user="u-16")
        screen.shows("[Answer in English.] Hello", screen.cards.last)
        ask(client, "t", "Where is my order?", user="u-17", language="Frisian")
        screen.shows("[Answer in Frisian.] Shipped", screen.cards.last)
        saved = checkpoints(postgres)
        find_read_and_edit(screen, "u-17", "Answer in Frisian.")
        assert checkpoints(postgres) == saved
        assert ask(client, "t", "Thanks") == "[Answer in English.] Thanks"
    with Store() as store:
        tried, own = store.on_thread("t", "shop.py:build_agent", limit=5)[::-1]
    assert (tried.parent.run, own.length) == (own.id, 6)


def test_a_request_to_langgraph_dev_appears_is_found_and_is_edited(screen, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    source = Path(shutil.copy(Path(__file__).parents[1] / "support" / "shop.py", project)).read_text()
    agent = source.partition("@asynccontextmanager")[0].replace(
        'return f"Shipped', 'return 1 / len(words[9:]) and f"Shipped'
    )
    lines = [
        line for line in agent.splitlines() if not any(name in line for name in ("fastapi", "psycopg", "postgres"))
    ]
    (project / "shop.py").write_text("\n".join([*lines, "graph = build_agent()"]))
    (project / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": {"clerk": "./shop.py:graph"}}))
    with agent_server(project, prefix=RECORD) as address, httpx.Client(base_url=address, trust_env=False) as client:

        def say(thread, text, **more):
            body = {"assistant_id": "clerk", "input": {"messages": [{"role": "user", "content": text}]}, **more}
            return client.post(f"/threads/{thread}/runs/wait", json=body, timeout=120).json()

        one, other = (client.post("/threads", json={}).json()["thread_id"] for _ in range(2))
        screen.open(page="?follow=1")
        assert say(other, "order")["__error__"]["error"] == "ZeroDivisionError"
        screen.shows("ZeroDivisionError in tools", screen.why)
        say(one, "Hello", context={"language": "Basque"})
        say(one, "Where is my order?", context={"language": "Basque"}, metadata={"user_id": "u-23"})
        screen.shows("[Answer in Basque.] Shipped", screen.cards.last)
        run = statereel.load(screen.run)
        assert (run.graph, run.thread, [item.kind for item in run.invocations]) == ("clerk", one, ["start", "turn"])
        before = client.get(f"/threads/{one}/state").json()
        find_read_and_edit(screen, "u-23", "Answer in Basque.")
        assert client.get(f"/threads/{one}/state").json() == before


def test_unseen_state_and_a_graph_that_cannot_be_imported_are_explained(screen, write):
    program = """
from langgraph.checkpoint.memory import InMemorySaver
graph, config = make_builder().compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "unseen"}}
graph.invoke({"log": ["hi"]}, config)
graph.update_state(config, {"log": ["by hand"]})
graph.invoke({"log": ["again"]}, config)
"""
    subprocess.run([*RECORD, sys.executable, write("job.py", GRAPH + program)], check=True)
    with Store() as store:
        [run] = store.on_thread("unseen", "job.py:graph", limit=5)
    screen.open(run, 3).shows("3 · changed by update_state")
    screen.shows("Who wrote it was not recorded", screen.why)
    screen.shows("statereel serve app.py:build_graph", screen.sidebar)
    expect(screen.page.get_by_role("combobox", name="Edit and continue on")).to_be_visible()
