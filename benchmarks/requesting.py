"""Opening a large request in Chromium."""

from pathlib import Path
from typing import Any

from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph
from playwright.sync_api import Page

import statereel
from benchmarks.measures import Table, seconds
from benchmarks.painting import click_time
from benchmarks.playing import OPENS, copies_of, warm_up
from statereel.storage import home
from tests.support.app import serving
from tests.support.browser import VIEWPORT, chromium

MESSAGES, CHARACTERS = 1_000, 1_000


def _record() -> statereel.Run:
    """Each step adds one message. The last step sends them all to a model."""

    def add(state: MessagesState) -> dict[str, Any]:
        count = len(state["messages"])
        return {"messages": [("ai" if count % 2 else "user", (f"Message {count}. " * CHARACTERS)[:CHARACTERS])]}

    def ask(state: MessagesState) -> dict[str, Any]:
        return {"messages": [FakeListChatModel(responses=["Done."]).invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(add).add_node(ask).add_edge(START, "add")
    builder.add_conditional_edges("add", lambda state: "add" if len(state["messages"]) < MESSAGES else "ask")
    return statereel.run(builder.compile(), {"messages": []}, max_steps=2 * MESSAGES)


def _open_time(page: Page, address: str) -> float:
    page.goto("about:blank")
    page.goto(address)
    page.get_by_role("button", name="Open request").wait_for()
    page.wait_for_load_state("networkidle")
    took = click_time(page, page.get_by_role("button", name="Open request"))
    assert f"Messages · {MESSAGES:,}" in page.locator(".request").inner_text()
    return took / 1000


def measure(folder: Path) -> Table:
    run = _record()
    run.export(exported := folder / "run.html")
    with chromium() as browser, serving(home()) as app, browser.new_context(viewport=VIEWPORT) as context:
        page = context.new_page()
        warm_up(page, app.url)
        in_app = [_open_time(page, f"{app.url}?run={id}") for id in copies_of(run, OPENS)]
        in_page = [_open_time(page, exported.as_uri()) for _ in range(OPENS)]
    return [
        ["Opening a request", "the app", "an exported page"],
        [f"{MESSAGES:,} messages, 1 MB", seconds(in_app), seconds(in_page)],
    ]
