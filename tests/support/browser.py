"""Chromium, and the app as a person sees it."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect, sync_playwright

from tests.support.requirements import missing

VIEWPORT = {"width": 1366, "height": 768}
expect.set_options(timeout=30_000)


@contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        names = [os.environ.get("STATEREEL_CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
        path = next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)
        if not Path(path).exists():
            missing("Chromium: run `playwright install chromium`")
        with playwright.chromium.launch(executable_path=path, args=flags) as browser:
            yield browser


class Screen:
    def __init__(self, page, url=""):
        self.page, self.url = page, url
        self.slider = page.get_by_role("slider", name="Timeline")
        self.cards = page.locator(".messages [data-message-id]")
        self.why, self.status = page.locator(".why"), page.locator(".reel .status")
        self.editor, self.sidebar = page.get_by_role("dialog", name="Edit"), page.get_by_test_id("stSidebar")
        self.preview = self.editor.get_by_role("group", name="Preview")

    def open(self, run=None, at=None, page=""):
        self.page.goto(self.url + page + (f"?run={run.id}" if run else "") + ("" if at is None else f"&at={at}"))
        if not page:
            expect(self.slider).to_be_visible()
        self.settle()
        return self

    def settle(self):
        """Until Streamlit has finished a rerun that may only just have been asked for."""
        self.page.wait_for_timeout(120)
        expect(self.page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")

    def button(self, name, within=None):
        # A Streamlit button's name starts with its icon's.
        pattern = re.compile(f"(^| icon ){re.escape(name)}$") if isinstance(name, str) else name
        return (within or self.page).get_by_role("button", name=pattern)

    def click(self, name, within=None):
        self.button(name, within).click()

    def apply(self, button="Apply"):
        self.click(button, self.editor)
        expect(self.editor).to_be_hidden()

    def type(self, label, text, within=None):
        box = (within or self.page).get_by_label(label, exact=True).and_(self.page.locator("input, textarea"))
        box.fill(text)
        if not box.evaluate("box => Boolean(box.closest('.reel'))"):
            box.blur()
            self.settle()

    def choose(self, label, option):
        box = self.page.get_by_role("combobox", name=label, exact=True)
        offered = self.page.get_by_role("option", name=re.compile(f"(^|› |Add: |· ){re.escape(option)}$")).first
        for is_last_try in (False, False, True):
            box.click()
            box.fill(option)
            try:
                offered.click(timeout=30_000 if is_last_try else 10_000)
                break
            except PlaywrightTimeout:  # Streamlit closes the list if the page moves, as when an expander opens
                if is_last_try:
                    raise
                box.blur()
        self.page.keyboard.press("Escape") if box.get_attribute("aria-expanded") == "true" else None
        self.settle()

    def pick(self, graph):
        self.choose("Graph", graph)
        expect(self.page.locator(".reel h1")).to_have_text(graph)
        self.settle()

    def go(self, page):
        self.click(page, self.page.locator(".st-key-pages"))
        expect(self.page).to_have_title(f"{page} · statereel")
        self.settle()

    def is_at(self, index):
        expect(self.slider).to_have_attribute("aria-valuenow", str(index))

    def shows(self, text, within=None):
        expect(within or self.page.locator("body")).to_contain_text(text)

    def has_cell(self, text):
        expect(self.page.locator("[role=gridcell]", has_text=text).first).to_be_attached()

    def tick_row(self, row):
        """The table is drawn on a canvas."""
        self.page.locator(".dvn-scroller").click(position={"x": 16, "y": 35 * (row + 1) + 16}, delay=50)
        self.page.wait_for_timeout(300)
        self.settle()

    @property
    def run(self):
        return re.search(r"run=(\w+)", self.page.url)[1]
