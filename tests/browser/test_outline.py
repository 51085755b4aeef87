"""Finding one's way in a long run: the outline, the lanes, the history's size and the quiet steps."""

import re

import pytest
from playwright.sync_api import expect

import statereel
from statereel.storage import Store
from tests.browser.test_sharing import serious_violations
from tests.support import real_agents
from tests.support.long_runs import counting_run, end, grow
from tests.support.outline_graphs import record_team


@pytest.fixture
def show(visit, tmp_path):
    def show(run, at=None, **options):
        path = tmp_path / f"{run.id}.html"
        run.export(path)
        screen = visit(**options)
        screen.page.goto(path.as_uri() + ("" if at is None else f"#at={at}"))
        expect(screen.slider).to_be_visible()
        return screen

    return show


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def current(page):
    return page.get_by_role("treeitem", selected=True)


def test_a_chat_shows_its_turns_its_cut_and_what_it_waits_for(show):
    run = real_agents.record_chat(turns=20)
    with Store() as store:
        store.set_note(run.id, 11, "Nothing to approve here")
    screen = show(statereel.load(run.id), color_scheme="dark")
    page, last = screen.page, len(run.snapshots) - 1
    expect(current(page)).to_contain_text("model → send_emailwaiting")
    expect(page.locator(".header .total")).to_have_text(re.compile(r"\d+k tokens · [\d.]+ m?s"))
    expect(page.locator(".history-size .cut")).to_have_text(["37 → 5 messages"])
    expect(page.locator(".turn-names span").first).to_have_text("Turn 1")
    expect(row(page, "37 → 5")).to_contain_text("Turn 14")
    expect(page.locator("[data-field]").first).to_be_in_viewport()
    assert serious_violations(page) == []

    # The keys move in the tree, and only Enter moves the cursor.
    page.get_by_role("tree").focus()
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator(".entry.active")).to_contain_text("tools: search")
    screen.is_at(last)
    page.keyboard.press("Enter")
    screen.is_at(4)
    expect(current(page)).to_contain_text("tools: search")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(current(page)).to_have_attribute("aria-expanded", "false")
    row(page, "Turn 2 ").click()
    screen.is_at(8)

    # Stepping skips the quiet steps, but not one with a note.
    screen.slider.focus()
    for index in (10, 11, 12, 14, 16):
        page.keyboard.press("ArrowRight")
        screen.is_at(index)
    expect(current(page)).to_contain_text("Turn 4")
    for start, key, beside in ((16, "ArrowRight", 20), (20, "ArrowLeft", 18)):
        page.wait_for_url(f"**#at={start}")  # the player writes its address a moment after a move
        page.evaluate("location.hash = '#at=19'")
        screen.is_at(19)
        expect(current(page)).to_contain_text("HumanInTheLoopMiddleware.after_model")
        page.keyboard.press(key)
        screen.is_at(beside)
        expect(row(page, "Middleware")).to_have_count(0)
    screen.click(re.compile(r"Show \d+ quiet steps"))
    expect(row(page, "Middleware")).to_have_count(4)
    page.keyboard.press("ArrowRight")
    screen.is_at(19)
    screen.click(re.compile(r"Hide \d+ quiet steps"))
    expect(row(page, "Middleware")).to_have_count(1)
    page.get_by_role("searchbox").fill("before_model")
    expect(row(page, "before_model")).to_have_count(2)


def test_fifty_workers_get_lanes_that_leave_the_page_in_place(show):
    run = record_team(workers=50).invoke(resume="no")
    screen = show(run)
    page, lanes = screen.page, screen.page.get_by_role("toolbar", name="Subagents")
    expect(lanes.locator(".lane")).to_have_count(50)
    assert lanes.bounding_box()["height"] < 80
    expect(current(page)).to_contain_text("then approve failed")
    assert page.get_by_role("treeitem").count() < 25
    assert serious_violations(page) == []

    bar = lanes.get_by_role("button", name="job 42,")
    first = int(bar.get_attribute("title").split()[-1])
    assert run.at(first).values["messages"][0]["content"] == "job 42"
    bar.click()
    screen.is_at(first)
    expect(bar).to_have_attribute("aria-current", "true")
    expect(current(page)).to_contain_text("job 42")
    expect(current(page)).to_be_in_viewport()
    lanes.get_by_role("button").first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(lanes.get_by_role("button").nth(1)).to_have_attribute("aria-current", "true")


def test_a_short_demo_shows_none_of_it(show):
    for demo in ("edit-history", "incident", "research"):
        page = show(statereel.run(demo)).page
        expect(page.locator(".left .diagram svg")).to_be_visible()
        expect(
            page.locator(".outline, .lanes, .history-size, .turn-names, .total").locator("visible=true")
        ).to_have_count(0)


def test_a_run_that_is_recording_has_its_outline_and_its_time_once_it_stops(screen):
    run = counting_run(30, "running")
    page = screen.open(run).page
    expect(current(page)).to_have_attribute("aria-posinset", "29")
    grow(run, 5)
    expect(current(page)).to_have_attribute("aria-posinset", "34")
    expect(page.locator(".total")).to_be_hidden()
    end(run)
    expect(current(page).locator(".cost")).to_contain_text("ms")
    expect(page.locator(".total")).to_contain_text("s")
