"""The request view, in the app and in an exported page."""

import json
import re

from playwright.sync_api import expect

import statereel
from tests.browser.test_sharing import serious_violations
from tests.support.request_graphs import Caching, history, opened, record, talking


def tokens_on_screen(page):
    return [int(text.replace(",", "")) for text in page.locator("[data-part] .tokens").all_inner_texts()]


def test_a_deep_agents_cut_from_the_timeline_to_the_message(screen):
    run, page = record("summarizing"), screen.page
    screen.open(run, 16)
    expect(page.locator(".tracks .cut")).to_have_text("sent 5 of 15 messages")
    screen.shows("sent 5 of 15", page.locator(".outline"))
    screen.button("Open request").last.click()
    expect(screen.why).to_be_hidden()
    expect(screen.sidebar).to_be_visible()
    screen.shows("11 messages left out, 1 message added", page.locator("[data-against=state]"))
    screen.shows("request_graphs.py:", page.locator("[data-part=system] .stretch.found"))
    screen.shows("topic 7", page.get_by_role("region", name="Reply"))
    page.locator(".request .more").click()
    assert tokens_on_screen(page) == [part["tokens"] for part in run.request(at=16)["parts"]]
    screen.click("Show")
    screen.shows("has searched several topics", page.locator(".part.open").last)
    page.get_by_text("11 messages in the state, not sent").click()
    expect(page.locator("[data-left-out]")).to_have_count(11)
    screen.click("Marked")
    expect(page.locator("[data-part][data-kind=message]")).to_have_count(1)
    screen.click("Largest first")
    expect(page.locator("[data-part][data-kind=message] b").first).to_have_text("Tool")
    screen.click("In order")
    for control, at in (("Next request", 18), ("the request at 16", 16), ("the request at 14", 14)):
        screen.click(control)
        screen.is_at(at)
        screen.shows(f"the request at {at - 2}")
    page.get_by_role("button", name="Snapshot 4, model").click()
    screen.is_at(4)
    screen.click("tools at 3")
    screen.is_at(3)
    expect(screen.why).to_be_visible()
    page.keyboard.press("ArrowRight")
    screen.click("Open request")
    screen.shows("Request from model")
    page.keyboard.press("Escape")
    expect(screen.why).to_be_visible()


def test_an_exported_page_has_every_request(visit, tmp_path):
    run = record("clearing")
    run.export(path := tmp_path / "run.html")
    screen = visit()
    page = screen.page
    page.goto(f"{path.as_uri()}#at=9")
    expect(page.locator(".point .cut")).to_have_count(1)
    screen.click("Open request")
    screen.shows("3 messages shortened")
    assert tokens_on_screen(page) == [part["tokens"] for part in run.request()["parts"]]
    expect(page.locator("[data-part=system] .stretch .code-line")).to_have_attribute(
        "title", re.compile("^tests/support/")
    )
    screen.click("Show")
    page.get_by_text("How it differs from the state").click()
    screen.shows("topic 2", page.locator(".part.open del").first)
    page.locator("[data-part='tool:search'] .name").click()
    page.get_by_text("Whole definition").click()
    screen.shows('"query"', page.locator("[data-part='tool:search'] pre"))
    assert serious_violations(page) == []
    screen.click("Previous request")
    screen.shows("2 messages shortened")


def test_a_failed_call_and_saved_messages_open(screen, tmp_path):
    failing = talking(lambda messages: Caching(script=lambda messages: 1 / 0).invoke(messages), 1)
    screen.open(statereel.run(failing, {"messages": history(41)})).click("Open request")
    screen.shows("ZeroDivisionError", screen.page.get_by_role("region", name="Reply"))
    screen.page.get_by_text("26 more messages").click()
    expect(screen.page.locator("[data-part][data-kind=message]")).to_have_count(41)
    chat = [{"role": "user", "content": "<b>Hi</b>"}, {"role": "assistant", "content": "Hello there"}]
    (file := tmp_path / "chat.json").write_text(json.dumps(chat))
    screen.open(opened(file)).click("Open request")
    screen.shows("tools and parameters are unknown", screen.page.locator("[data-implied]"))
    screen.shows("<b>Hi</b>", screen.page.locator(".part"))
    screen.shows("Hello there", screen.page.get_by_role("region", name="Reply"))
