"""A long run reaches the player a batch at a time."""

import time

import pytest
from playwright.sync_api import expect

import statereel
from statereel.export import html_page as exported
from tests.support.long_runs import counting_run, end, grow, word_at

LENGTH = 2100
BATCHES = "**/snapshots"


@pytest.fixture
def run():
    return counting_run(LENGTH)


class Gate:
    """Holds back the player's requests until it is opened."""

    def __init__(self, page, address=BATCHES):
        self.held, self.asked, self.is_open = [], [], False
        page.route(address, self.meet)

    def meet(self, route):
        self.asked += (route.request.post_data_json or {}).get("indexes", [])
        if self.is_open:
            route.continue_()
        else:
            self.held.append(route)

    def open(self):
        self.is_open = True
        for route in self.held:
            route.continue_()


def stands_at(screen, index):
    screen.is_at(index)
    expect(screen.page.locator("[data-field=count] code")).to_have_text(str(index))
    screen.shows(word_at(index), screen.page.locator("[data-field=word]"))


def test_a_jump_waits_for_its_snapshot_and_keys_count_from_the_thumb(screen, run):
    page, gate = screen.page, Gate(screen.page)
    stands_at(screen.open(run), LENGTH - 1)
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".body")).to_have_attribute("aria-busy", "true")
    stands_at(screen, LENGTH - 1)
    gate.open()
    stands_at(screen, 3)
    expect(page.locator(".body[aria-busy]")).to_have_count(0)

    # Wherever a click can land is fetched ahead, and little else.
    deadline = time.monotonic() + 60
    while LENGTH - 100 not in gate.asked:
        assert time.monotonic() < deadline
        page.wait_for_timeout(50)
    assert len(set(gate.asked)) == len(gate.asked) < LENGTH * 0.6
    gate.is_open, box = False, screen.slider.bounding_box()
    for share in (0.21, 0.5, 0.77):
        page.mouse.click(box["x"] + box["width"] * share, box["y"] + 20)
        at = int(screen.slider.get_attribute("aria-valuenow"))
        assert abs(at - LENGTH * share) < 10
        stands_at(screen, at)


def test_search_and_marks_cover_the_whole_run_and_say_when_they_do_not_yet(screen, run):
    page, gate = screen.page, Gate(screen.page)
    line = screen.open(run).page.locator(".marked")
    screen.type("Search text, ids and nodes", "needle")
    screen.shows("found at 0 snapshots so far, in 3% of the run. Still searching…", line)
    gate.open()
    expect(line.locator("span")).to_have_text("“needle” found at 3 snapshots")
    for index in (0, 1001, 2002):
        screen.click("Next ▶")
        stands_at(screen, index)
    screen.click("count", page.locator("[data-field=count]"))
    screen.shows("count changed at 2,100 snapshots; this is number 2003", line)


def test_a_failed_request_is_said_and_can_be_made_again(screen, run):
    page = screen.page
    # The server answers, so it takes those values for sent.
    page.route(BATCHES, lambda route: (route.fetch(), route.abort()))
    screen.open(run).shows("1 finding")  # whose coming redraws the page, and so tries again
    page.keyboard.press("Home")
    screen.shows("Snapshot 0 could not be loaded. The app is not responding.", page.get_by_role("alert"))
    stands_at(screen, LENGTH - 1)
    screen.click("word", page.locator("[data-field=word]"))
    screen.shows("so far, in 3% of the run. The rest could not be loaded.")
    page.unroute(BATCHES)
    screen.click("Try again")
    expect(page.locator(".marked span")).to_have_text("word changed at 3 snapshots")
    page.keyboard.press("Home")
    stands_at(screen, 0)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_live_run_is_followed_and_playing_skips_nothing(screen):
    run = counting_run(LENGTH, "running")
    page, gate = screen.page, Gate(screen.page)
    gate.open()
    stands_at(screen.open(run), LENGTH - 1)
    screen.click("word", page.locator("[data-field=word]"))
    grow(run, 1000)
    stands_at(screen, LENGTH + 999)
    expect(page.locator(".marked span")).to_have_text("word changed at 4 snapshots")
    page.keyboard.press("ArrowLeft")
    grow(run, 5)
    end(run)
    expect(screen.status).to_have_text("paused")
    stands_at(screen, LENGTH + 998)

    gate.is_open, gate.held = False, []
    screen.open(run, 500)
    page.get_by_label("Speed").select_option("64")
    screen.click("Play", page.locator(".timeline"))
    expect(page.locator(".body")).to_have_attribute("aria-busy", "true")
    page.wait_for_timeout(200)
    screen.click("Pause")
    stands_at(screen, 531)
    gate.open()
    stands_at(screen, 532)


def test_a_slow_check_is_said_and_an_edit_far_from_the_end_branches_there(screen, run):
    checks, notice = Gate(screen.page, "**/findings"), screen.page.get_by_text("Checking the run…")
    screen.open(run, 1500)
    expect(notice).to_be_visible()
    checks.open()
    expect(notice).to_be_hidden()
    screen.click("Set word")
    screen.editor.locator("textarea").fill("pin")
    screen.shows('after"pin"', screen.preview)
    screen.shows('before"needle number 1', screen.preview)
    screen.apply()
    screen.is_at(1501)
    branch = statereel.load(screen.run)
    assert (branch.parent.at, branch.snapshots[-1].values) == (1500, {"count": 1500, "word": "pin"})
    screen.page.keyboard.press("Home")
    stands_at(screen, 0)
    expect(screen.page.locator(".point.edit")).to_have_attribute("data-at", "1501")


def test_an_exported_page_has_every_snapshot(visit, run, tmp_path):
    (tmp_path / "run.html").write_bytes(exported.write([run]))
    screen = visit()
    screen.page.goto(f"{(tmp_path / 'run.html').as_uri()}#at=777")
    stands_at(screen, 777)
    screen.type("Search text, ids and nodes", "needle")
    expect(screen.page.locator(".marked span")).to_have_text("“needle” found at 3 snapshots")
