"""The Runs page with a real Agent Server."""

from playwright.sync_api import expect

from tests.browser.test_runs_page import SOURCE, open_first_thread, tab
from tests.support.requirements import free_port
from tests.support.served_threads import KEY, locked


def test_a_servers_thread_is_found_by_its_metadata_and_shows_its_diagram_and_call(screen, served):
    tab(screen.open(page="runs"), "Open a database")
    screen.type(SOURCE, f"http://127.0.0.1:{free_port()}")
    screen.shows("that the server is running")
    screen.type(SOURCE, served.address)
    screen.type("Search threads", "team=red")
    screen.has_cell("Hello, one pie!")
    screen.has_cell("team=Red, graph_id=chat")
    open_first_thread(screen, "team=red")
    screen.shows("Hello, one pie!", screen.cards.last)
    expect(screen.page.locator("svg text", has_text="take")).to_be_visible()
    screen.page.get_by_role("slider").press("Home")
    screen.is_at(0)
    expect(screen.why).to_contain_text('context={"greeting": "Hi"}')


def test_a_key_is_hidden_and_goes_only_to_the_server_that_it_was_typed_for(screen, served, app_home):
    with locked(served.address) as (first, _), locked(served.address) as (second, requests):
        tab(screen.open(page="runs"), "Open a database")
        screen.type(SOURCE, first)
        screen.shows("needs a key")
        box = screen.page.get_by_label("Key", exact=True)
        expect(box).to_have_attribute("type", "password")
        box.fill(KEY)
        box.press("Enter")
        screen.shows("Page 1.")
        screen.type(SOURCE, second)
        screen.shows(f"{second} needs a key")
        expect(box).to_have_value("")
        assert requests and not any(KEY in str(request.headers.raw) for request in requests)
        box.fill(KEY)
        box.press("Enter")
        screen.shows("Page 1.")
        open_first_thread(screen, "one pie")
        screen.shows("Hello, one pie!", screen.cards.last)
    assert KEY not in screen.page.content() + screen.page.url
    assert not any(KEY.encode() in path.read_bytes() for path in app_home.iterdir() if path.is_file())
