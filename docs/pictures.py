"""Makes the README's screenshot and animation from the real app."""

import io
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image
from playwright.sync_api import expect

from tests.support.app import serving
from tests.support.browser import VIEWPORT, Screen, chromium

FOLDER = Path(__file__).parent
ANIMATION_SIZE = (1024, 576)


def screenshot(screen: Any) -> None:
    screen.open().pick("edit-history")
    for at, label in enumerate(("Append a note", "Replace the answer by id"), 4):
        screen.click(label)
        screen.is_at(at)
    screen.page.mouse.move(0, 0)
    screen.page.wait_for_timeout(1000)
    screen.page.screenshot(path=FOLDER / "player.png")


def animation(screen: Any) -> None:
    frames, lengths = [], []

    def hold(milliseconds: int) -> None:
        screen.page.wait_for_timeout(500)
        frames.append(Image.open(io.BytesIO(screen.page.screenshot())).resize(ANIMATION_SIZE, Image.Resampling.LANCZOS))
        lengths.append(milliseconds)

    screen.open()
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):
        screen.page.keyboard.press(key)
        hold(1100)
    screen.click("Edit", screen.cards.nth(2))
    expect(screen.button("Rerun from here")).to_be_enabled()
    hold(1000)
    screen.type("Content", "21")
    screen.shows('content="21"', screen.preview)
    hold(2600)
    screen.click("Rerun from here")
    screen.shows("12 plus 8 is 21.", screen.cards.last)
    screen.shows("How it ends")
    hold(4000)
    frames[0].save(FOLDER / "editing.gif", save_all=True, append_images=frames[1:], duration=lengths, loop=0)


def main() -> None:
    with tempfile.TemporaryDirectory() as home, serving(home) as app, chromium() as browser:
        for make in (animation, screenshot):
            make(Screen(browser.new_page(viewport=VIEWPORT), app.url))


if __name__ == "__main__":
    main()
