"""Browsing and editing the long-term store."""

import re

from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from playwright.sync_api import expect

import statereel
from tests.browser.test_sharing import serious_violations
from tests.execution.test_store_edits import Seen
from tests.support.graphs import chain

NAMESPACE, VALUE = "Namespace (with / between its parts)", "Value (a JSON object)"


def item(screen, name):
    return screen.page.locator(f'.memory [data-item="{name}"]')


def exported(visit, run, path):
    run.export(path)
    screen = visit()
    screen.page.goto(path.as_uri())
    return screen


def test_items_are_added_changed_and_deleted_as_edits(screen):
    screen.open(statereel.run("memory"))
    diet, city = item(screen, "users/ada diet"), item(screen, "users/ada city")
    screen.click("added by remember at 1", diet)
    screen.is_at(1)
    screen.click(re.compile("^Edit item"), diet)
    for typed, message in (("{oops", "not valid JSON"), ("[]", "must be a JSON object")):
        screen.type(VALUE, typed)
        screen.shows(message, screen.preview)
        expect(screen.button("Apply", screen.editor)).to_be_disabled()
    screen.type(VALUE, '{"text": "vegan"}')
    screen.shows('was{"text":"vegetarian"}now{"text":"vegan"}', screen.preview)
    assert serious_violations(screen.page) == []
    screen.apply("Apply and continue")
    screen.shows("diet is vegan", screen.cards.last)
    screen.click("changed by you at 2", diet)
    screen.shows('was{"text":"vegetarian"}now{"text":"vegan"}', diet)
    screen.shows('store.put(("users", "ada"), "diet", {"text": "vegan"})', screen.why)

    screen.click(re.compile("^Delete item"), city)
    screen.apply()
    screen.shows("deleted by you", city)
    screen.click("+ Add item")
    screen.shows("needs a key", screen.preview)
    screen.type("Key", "diet")
    screen.shows("will be replaced", screen.preview)
    screen.type(NAMESPACE, "users/a.b")
    screen.shows("cannot contain periods", screen.preview)
    screen.type(NAMESPACE, "users/bob")
    screen.apply()
    screen.shows("added by you", item(screen, "users/bob diet"))
    expect(city).to_have_count(0)


def test_a_page_browses_a_thousand_items_and_says_what_it_cannot_know(visit, tmp_path):
    def fill(state, store: BaseStore):
        for n in range(1000):
            store.put(("docs", f"shelf{n % 4}"), f"doc{n:03}", {"text": f"about topic{n} " + "x" * 500})

    def tidy(state, store: BaseStore):
        store.delete(("docs", "shelf3"), "doc999")
        store.put(("docs", "shelf2"), "doc998", {"text": "about nothing " + "x" * 500})

    screen = exported(visit, statereel.run(chain(Seen, fill=fill, tidy=tidy), {}), tmp_path / "many.html")
    page = screen.page
    listed = page.get_by_role("group", name="Items", exact=True).locator("[data-item]")
    changed = page.get_by_role("group", name="Changed at this snapshot")
    screen.shows("999 items")
    screen.shows("deleted by tidy", changed)
    changed.get_by_text("The difference").click()
    expect(changed.locator("ins")).to_have_text("nothing")
    expect(listed).to_have_count(20)
    screen.click("Show more items")
    expect(listed).to_have_count(120)
    expect(screen.button("+ Add item")).to_have_count(0)
    page.get_by_label("Filter the store").fill("TOPIC99")
    expect(listed).to_have_count(9)
    expect(changed).to_be_hidden()
    page.get_by_label("Namespace to show").select_option("docs/shelf3")
    expect(listed).to_have_count(3)
    screen.click("added by fill at 1", listed.first)
    expect(listed).to_have_count(4)
    page.get_by_label("Filter the store").fill("")
    page.get_by_label("Namespace to show").select_option("")
    screen.shows("1,000 items changed here", changed)
    screen.click("Show more changes")
    expect(changed.locator("[data-item]")).to_have_count(28)
    assert serious_violations(page) == []
    assert page.locator(".left").evaluate("column => column.scrollWidth <= column.clientWidth")

    real = InMemoryStore()
    real.put(("docs",), "old", {"n": 1})
    own = chain(Seen, read=lambda state, store: {"seen": store.get(("docs",), "old").value}).compile(store=real)
    screen = exported(visit, statereel.run(own, {}), tmp_path / "own.html")
    screen.shows("graph's own store, so only what the run read or wrote is known")
    screen.shows("read by read at 1", item(screen, "docs old"))
