"""Compare and Design move without the server."""

import re

from playwright.sync_api import expect

import statereel
from tests.browser.test_sharing import serious_violations
from tests.support.long_runs import counting_run
from tests.view.test_frames import chat


def traffic_of(page):
    """Gains each request and each WebSocket frame that the page sends."""
    traffic = []
    page.on("request", lambda request: traffic.append(request.url))
    page.on("websocket", lambda socket: socket.on("framesent", traffic.append))
    return traffic


def fetched(screen):
    expect(screen.page.locator(".scrubber")).to_have_attribute("data-fetching", "false")
    screen.settle()


def stands(slider, position):
    expect(slider).to_have_attribute("aria-valuenow", str(position))


def drag(page, slider, share):
    """The button stays down."""
    box = slider.bounding_box()
    page.mouse.move(box["x"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + 20, steps=4)


def test_compare_scrubs_marks_and_folds_with_no_traffic(screen):
    left, right = chat(81, lambda n: False), chat(81, lambda n: n in (30, 60))
    page, traffic = screen.page, traffic_of(screen.page)
    page.goto(f"{screen.url}compare?left={left.id}&right={right.id}")
    fetched(screen)
    assert any(isinstance(item, bytes) for item in traffic) and any("/frames" in str(item) for item in traffic)
    traffic.clear()
    slider, sides = page.get_by_role("slider", name="Both runs"), page.locator(".sides")
    marks = page.locator(".span.part").evaluate_all("all => all.map(({dataset}) => [dataset.from, dataset.to])")
    assert marks == [["30", "30"], ["60", "60"]]
    stands(slider, 30)
    expect(sides.locator(".card")).to_have_count(2)
    sides.get_by_text("28 more that are the same").click()
    sides.locator(".gist", has_text="Answer 3 yes").first.click()
    screen.shows("Answer 3 yes", sides.locator(".card").first)
    screen.click("Next difference")
    stands(slider, 60)
    expect(screen.button("Next difference")).to_be_disabled()
    for key, position in (("ArrowRight", 61), ("Home", 0), ("End", 80), ("ArrowLeft", 79)):
        page.keyboard.press(key)
        screen.shows(f"snapshot {position} ", sides)
    assert serious_violations(page) == []
    drag(page, slider, 0.25)
    screen.shows(re.compile("snapshot 20 .*The same on both sides"), sides)
    page.mouse.up()
    sides.get_by_role("button", name="Show earlier, of 21 messages").first.click()
    expect(sides.locator(".gist")).to_have_count(21 + 5)
    page.get_by_label("Speed").select_option("64")
    slider.press(" ")
    stands(slider, 80)
    screen.click("Jump to where they part")
    expect(page).to_have_url(re.compile("position=30"))
    assert traffic == []
    page.keyboard.press("ArrowRight")
    screen.click("Play right")
    screen.is_at(31)


def test_design_scrubs_with_no_traffic_and_hands_its_cursor_to_play(screen):
    run, page = statereel.run("incident"), screen.page
    outer = [snapshot.index for snapshot in run.snapshots if not snapshot.path]
    traffic = traffic_of(page)
    screen.open(run, 0, page="design")
    fetched(screen)
    page.wait_for_load_state("networkidle")  # the charts' scripts
    traffic.clear()
    slider = page.get_by_role("slider", name="Cursor")
    drag(page, slider, 1)
    screen.shows(f"At snapshot {outer[-1]} ")
    page.mouse.up()
    page.keyboard.press("ArrowLeft")
    stands(slider, outer[-2])
    expect(page).to_have_url(re.compile(f"at={outer[-2]}$"))
    assert traffic == [] and serious_violations(page) == []
    page.reload()
    stands(slider, outer[-2])
    page.keyboard.press("ArrowLeft")
    stands(slider, outer[-3])
    screen.go("Play")
    screen.is_at(outer[-3])


def test_a_long_run_is_fetched_near_the_cursor_first_and_a_failure_is_told(screen):
    run, page, asked = counting_run(5000), screen.page, []
    page.on("request", lambda request: request.url.endswith("/frames") and asked.append(request.post_data_json))
    screen.open(run, 3001, page="design")
    fetched(screen)
    assert {place for [place] in asked[0]["places"]} == set(range(3001 - 64, 3001 + 65)) - {3001}
    assert len({place for body in asked for [place] in body["places"]}) < 2048
    page.route("**/frames", lambda route: route.abort())
    page.keyboard.press("Home")
    screen.shows("At snapshot 0 ")
    page.keyboard.press("ArrowRight")
    screen.shows("The app is not responding")
    expect(page.locator(".scrubber [aria-busy=true]")).to_be_visible()
    page.unroute("**/frames")
    page.keyboard.press("ArrowRight")
    screen.shows("At snapshot 2 ")
