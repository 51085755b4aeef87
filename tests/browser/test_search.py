"""The player's search, over what happened inside the nodes."""

import httpx
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.types import interrupt

import statereel
from tests.support.graphs import chain
from tests.support.web import WebServer, json_reply


@tool
def locate(animal: str) -> str:
    """Says where it lives."""
    return "in a burrow"


def test_requests_replies_and_prints_are_found(visit, tmp_path):
    def ask(state):
        FakeListChatModel(responses=["a private musing"]).invoke([("system", "Be terse"), *state["messages"]])

    def work(state):
        locate.invoke({"animal": "wombat"})
        httpx.post(f"{web.url}/orders", json={"item": "kettle"}, trust_env=False)
        print("halfway there")

    def wait(state):
        print("about to ask")
        interrupt("May I?")

    with WebServer({"/orders": json_reply({"state": "shipped"})}) as web:
        run = statereel.run(chain(ask=ask, work=work, wait=wait), {"messages": [("user", "first words")]})
    run.export(path := tmp_path / "run.html")
    screen = visit()
    screen.page.goto(f"{path.as_uri()}#at=0")
    places = {
        0: ["first words"],
        1: ["be TERSE", "private musing"],
        2: ["wombat", "a burrow", "/orders", "kettle", "shipped", "halfway", "about to ask", "May I"],
    }
    for index, phrases in places.items():
        for phrase in phrases:
            screen.type("Search text, ids and nodes", phrase)
            screen.shows(f"“{phrase}” found at 1 snapshot")
            if phrase == phrases[0] and index:
                screen.click("Next ▶")
            screen.is_at(index)
