"""Sampling, comparing and searching for a cause in the player."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import statereel
from tests.browser.test_sharing import serious_violations
from tests.experiments.test_sampling import hanging_after
from tests.support.app import serving
from tests.support.library import AGENT, NOTE, Librarian
from tests.support.providers import Failure, Providers, Reply


@pytest.fixture
def provider():
    with Providers(Librarian()) as server:
        yield server


@pytest.fixture
def run(write, provider, tmp_path):
    path = write(f"desk_{provider.server_port}.py", AGENT.format(url=provider.url, effects=str(tmp_path / "effects")))
    recorded = statereel.run(f"{path}:graph", prompt="What do I owe?")
    provider.requests.clear()
    return recorded


def newest(screen):
    return screen.page.locator("[data-experiment]").first


def has_ended(screen, text, status="done"):
    expect(newest(screen)).to_contain_text(text, timeout=60_000)
    expect(newest(screen)).to_have_attribute("data-status", status)


def start(screen, cost):
    screen.shows(cost, screen.page.locator("[data-cost]:visible"))
    screen.click("Start")


def outcome(screen, label):
    return newest(screen).locator(f'[data-outcome-label="{label}"]')


def test_the_demo_shows_the_rate_the_sentence_and_the_fix(screen, visit, tmp_path):
    page, sentence = screen.page, "Loyal readers never pay a late fee."
    screen.open().pick("late-fee")
    screen.click("See how often it happens")
    has_ended(screen, "of 20 samples")
    screen.shows("scripted", page.locator(".request-head"))
    screen.settle()
    screen.click("Find the sentence behind it")
    has_ended(screen, "One sentence brings it about.")
    expect(page.locator(".request-parts mark")).to_have_text(sentence)
    screen.settle()
    screen.click("Check the fix")
    has_ended(screen, "The difference is more than chance.")
    screen.shows("0 of 20", newest(screen).locator('.rates [data-variant="changed"]'))
    assert serious_violations(page) == []
    screen.click("tools at snapshot 2")
    screen.is_at(2)

    statereel.load(screen.run).export(tmp_path / "page.html")
    shared = visit()
    shared.page.goto((tmp_path / "page.html").as_uri())
    shared.page.get_by_role("button", name="Search at 3").click()
    expect(shared.page.locator(".request-parts mark")).to_have_text(sentence)
    expect(shared.page.locator("[data-experiment]")).to_have_count(3)
    expect(shared.button("Rerun without it")).to_have_count(0)


def test_bars_fill_live_and_can_be_stopped_continued_and_opened(screen, run, provider):
    page = screen.page
    screen.open(run, 3).click("Open request")
    screen.click("Sample…")
    expect(page.get_by_label("Tool", exact=True)).to_have_value("waive")
    screen.type("Samples", "5000")
    screen.shows("from 1 to 1,000", page.locator("[data-cost]:visible"))
    expect(screen.button("Start")).to_be_disabled()
    screen.type("Samples", "12")
    provider.reply = hanging_after(4, Librarian())
    start(screen, "At most 12 model calls")
    screen.shows("4 of 12", newest(screen))
    screen.shows("3", outcome(screen, "waive(fee=5)").locator(".figure"))
    page.reload()
    screen.click("Open request")
    screen.click("Stop")
    screen.shows("Waiting for the replies")
    provider.release()
    has_ended(screen, "8 model calls", "stopped")
    screen.click("Continue…")
    provider.reply = hanging_after(0, Librarian())
    start(screen, "At most 4 model calls")
    assert provider.hanging.wait(60)
    screen.click("Stop")
    screen.click("Stop now")
    has_ended(screen, "8 model calls", "stopped")
    provider.reply = Librarian()
    screen.click("Continue…")
    start(screen, "At most 4 model calls")
    has_ended(screen, "It calls waive in 9 of 12 samples.")

    screen.click("Another test…")
    page.get_by_label("Test", exact=True).select_option("says")
    screen.type("Text", "you owe")
    start(screen, "No model is called.")
    has_ended(screen, "It says “you owe” in 3 of 12 samples.")
    screen.click("More samples…")
    screen.shows("At most 12 model calls")
    screen.click("Cancel")
    with page.expect_download() as download:
        screen.click("Download CSV")
    assert pd.read_csv(download.value.path())["hit"].sum() == 3
    screen.click("Text", newest(screen))
    outcome(screen, "You owe $5.").locator("summary").click()
    sent = len(provider.requests)
    screen.button("Continue from this").first.click()
    screen.shows("sampled", screen.why)
    screen.shows("You owe $5.", screen.cards.last)
    assert len(provider.requests) == sent


def test_one_click_tells_whether_an_edit_mattered(screen, run, provider):
    result = run.snapshots[2].values["messages"][-1]["id"]
    branch = run.edit(at=2, replace=(result, "The fee is $5.")).invoke()
    provider.reply = Librarian([5, 5, 5, 5, 4])
    screen.open(branch).shows("At most 120 model calls", screen.why)
    screen.click("Sample both 10 times")
    has_ended(screen, "It calls waive more often in the original than in the branch")
    screen.shows("not made", outcome(screen, "waive(fee=4)"))
    screen.click("Path", newest(screen))
    outcome(screen, "model → ended by a new call").locator("summary").click()
    screen.shows("was not made: waive(fee=4)", newest(screen))
    screen.button("Continue from this").first.click()
    screen.shows("calls the tool waive")


def test_the_graph_is_sampled_from_a_snapshot_or_from_a_request(screen, run, provider):
    screen.open(run, 2).click("Sample from here…")
    screen.type("Samples", "2")
    screen.page.get_by_label("Test", exact=True).select_option("")
    provider.reply = Failure(401, "Wrong key")
    start(screen, "At most 12 model calls")
    has_ended(screen, "rejected the API key", "failed")
    provider.reply = Librarian([5])
    screen.open(run, 3).click("Open request")
    screen.click("Drop", screen.page.locator('[data-part="tool:look_up"]'))
    screen.click("Sample…")
    screen.page.get_by_label("What to repeat").select_option("graph")
    screen.type("Samples", "1")
    start(screen, "At most 12 model calls")
    has_ended(screen, "Changed: − look_up")
    screen.shows("4 model calls", newest(screen))


def test_a_search_waits_for_consent_and_offers_to_leave_its_cause_out(screen, run, provider):
    screen.open(run, 3).click("Open request")
    screen.click("Find the cause…")
    screen.type("Budget", "100")
    screen.page.get_by_label("Search the question too").check()
    screen.shows("At most 100 model calls")
    assert provider.requests == []
    screen.click("Start")
    has_ended(screen, NOTE)
    screen.click("a tool's result")
    screen.click("Sample without it…")
    screen.shows("“original” and “changed”")
    screen.click("Cancel")
    screen.click("Rerun without it")
    screen.shows("You owe $5.", screen.cards.last)
    screen.shows(f"− {NOTE}", screen.page.locator(".reel"))


def test_another_model_is_compared_with_a_function_that_the_app_was_started_with(visit, app_home, run, write):
    checks = write("checks.py", "def is_short(reply):\n    return reply.content == 'No.'\n")
    with serving(app_home, "--check", f"{checks}:is_short") as app, Providers(Reply("No.")) as other:
        screen = visit(app.url).open(run, 3)
        screen.choose("Model", "OpenAI-compatible endpoint")
        screen.type("Base URL", f"{other.url}/v1")
        screen.choose("Model name", "m")
        screen.click("Open request")
        screen.click("Sample…")
        screen.shows("At most 20 model calls")
        compare = screen.page.get_by_label("Compare with the model that answered")
        compare.uncheck()
        screen.shows("At most 10 model calls")
        compare.check()
        screen.page.get_by_label("Test", exact=True).select_option("check")
        expect(screen.page.get_by_label("Function")).to_have_value("is_short")
        start(screen, "At most 20 model calls")
        has_ended(screen, "With the change it passes is_short more often")
