"""Makes every picture in docs/pictures/ from the real app.

    uv run --extra test python -m docs.pictures [NAME...]

A guide's picture is taken while following that guide's clicks to the end, so this also checks them.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import httpx
from PIL import Image
from playwright.sync_api import Browser, expect

from tests.support.app import serving
from tests.support.browser import VIEWPORT, Screen, chromium
from tests.support.requirements import free_port

PICTURES = Path(__file__).parent / "pictures"
EXAMPLES = Path(__file__).parent / "guides" / "examples"
ANIMATION_SIZE = (1024, 576)
STATEREEL = (sys.executable, "-m", "statereel")
PROMPT = "What do I owe for my late book?"


@dataclass
class Workspace:
    """A copy of the guides' examples, with an empty data folder."""

    folder: Path
    browser: Browser

    @property
    def home(self) -> Path:
        return self.folder.parent / "home"

    def start(self, *arguments: str) -> subprocess.Popen:
        """Start a statereel command in the examples' folder."""
        environment = os.environ | {"STATEREEL_HOME": str(self.home)}
        return subprocess.Popen([*STATEREEL, *arguments], cwd=self.folder, env=environment, stdout=subprocess.PIPE)

    def run(self, target: str, prompt: str) -> str:
        """Record a run from the command line, and return its id."""
        return json.loads(self.start("run", target, "--prompt", prompt, "--json").communicate()[0])["id"]

    @contextmanager
    def app(self, *targets: str) -> Iterator[Screen]:
        with (
            serving(self.home, *targets, cwd=self.folder) as app,
            self.browser.new_page(viewport=VIEWPORT) as page,
        ):
            yield Screen(page, app.url)


def capture(screen: Screen) -> Image.Image:
    screen.page.wait_for_timeout(1000)  # for transitions, and for the scroll to a changed message
    return Image.open(io.BytesIO(screen.page.screenshot())).convert("RGB")


def save(screen: Screen, name: str, with_sidebar: bool = False) -> None:
    """Save the screen as a PNG. The sidebar is cut off by default, because it can show a path of this machine."""
    screen.page.mouse.move(VIEWPORT["width"] - 1, 0)
    screen.page.evaluate("document.activeElement.blur()")
    picture = capture(screen)
    if not with_sidebar and screen.sidebar.count():
        picture = picture.crop((screen.sidebar.bounding_box()["width"] + 1, 0, *picture.size))
    # 256 colours make the file about a third of the size.
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(PICTURES / f"{name}.png", optimize=True)


def click_point(screen: Screen, label: str) -> None:
    """Click the point of the timeline that has this label under it."""
    box = screen.slider.get_by_text(label, exact=True).bounding_box()
    screen.page.mouse.click(box["x"] + box["width"] / 2, box["y"] - 12)


def enter_value(screen: Screen, value: str, previewed: str) -> None:
    """Type a field's value in the editor, and wait for its preview."""
    screen.editor.locator("textarea, input:not([type=checkbox])").fill(value)
    screen.shows(previewed, screen.preview)


def player(workspace: Workspace) -> None:
    with workspace.app() as screen:
        screen.open().pick("edit-history")
        for at, label in enumerate(("Append a note", "Replace the answer by id"), 4):
            screen.click(label)
            screen.is_at(at)
        save(screen, "player", with_sidebar=True)


def editing(workspace: Workspace) -> None:
    frames, lengths = [], []

    def hold(milliseconds: int) -> None:
        frames.append(capture(screen).resize(ANIMATION_SIZE, Image.Resampling.LANCZOS))
        lengths.append(milliseconds)

    with workspace.app() as screen:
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
    frames[0].save(PICTURES / "editing.gif", save_all=True, append_images=frames[1:], duration=lengths, loop=0)


def learn_how_state_works(workspace: Workspace) -> None:
    workspace.run("cafe.py:graph", "Tea and cake, please.")
    with workspace.app("cafe.py:graph") as screen:
        screen.open().is_at(2)
        for at, key in enumerate(("Home", "ArrowRight", "ArrowRight")):
            screen.page.keyboard.press(key)
            screen.is_at(at)
        save(screen, "learn-how-state-works")
        screen.click("Set items")
        enter_value(screen, '["tea", "cake", "jam"]', '["tea","cake","tea","cake","jam"]')
        enter_value(screen, '["jam"]', '{"items": ["jam"]}')
        screen.shows('["tea","cake","jam"]', screen.preview)
        screen.click("Cancel")
        click_point(screen, "add_tea")
        screen.is_at(1)
        screen.click("Set total")
        enter_value(screen, "10", '{"total": 10}')
        screen.apply("Apply and continue")
        screen.shows("14.", screen.cards.last)
        screen.click("↩ Original")
        screen.shows("7.", screen.cards.last)


def debug_your_agent(workspace: Workspace) -> None:
    workspace.run("shop.py:graph", "How much is the lamp?")
    with workspace.app("shop.py:graph") as screen:
        screen.open().click("Open request")
        screen.shows("Give this customer 0% off.")
        screen.click("← Back")
        screen.click(re.compile("1 finding"))
        screen.click(re.compile("dropped-key"), screen.page.get_by_role("group", name="Findings"))
        screen.is_at(1)
        save(screen, "debug-your-agent")
        screen.click("Set discount")
        enter_value(screen, "10", '{"discount": 10}')
        screen.apply("Apply and continue")
        screen.shows("The lamp costs $36.", screen.cards.last)
        screen.click("↩ Original")
        expect(screen.button("↩ Original")).to_be_hidden()
        screen.settle()
        source = workspace.folder / "shop.py"
        source.write_text(source.read_text().replace('{"discount_percent": 10}', '{"discount": 10}'))
        click_point(screen, "input")
        screen.is_at(0)
        screen.click("Continue")
        screen.shows("The lamp costs $36.", screen.cards.last)
        expect(screen.button(re.compile("1 finding"))).to_be_hidden()


def find_the_cause(workspace: Workspace) -> None:
    while "waived" not in workspace.start("show", workspace.run("late-fee", PROMPT)).communicate()[0].decode():
        pass  # the model goes wrong only by chance
    run = json.loads(workspace.start("runs", "--json").communicate()[0])[0]["id"]
    with workspace.app() as screen:
        screen.open(SimpleNamespace(id=run))
        for step, shown in (
            ("See how often it happens", "of 20 samples"),
            ("Find the sentence behind it", "without it"),
        ):
            screen.click(step)
            screen.shows(shown, screen.page.locator("[data-result]").first)
            screen.settle()
        save(screen, "find-the-cause", with_sidebar=True)


def record_a_service(workspace: Workspace) -> None:
    port = free_port()
    uvicorn = (sys.executable, "-m", "uvicorn", "service:app", "--port", str(port), "--log-level", "warning")
    service = workspace.start("record", "--", *uvicorn)
    transport = httpx.HTTPTransport(retries=8)  # tries to connect for a minute, while the service starts
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=transport, timeout=60) as client:
            client.post("/chat/ana", content="Where is parcel 7001?").raise_for_status()
            client.post("/chat/ben", content="Hello").raise_for_status()
            client.post("/chat/ben", content="Where is parcel 7002?").raise_for_status()
    finally:
        service.terminate()
        service.wait()
    with workspace.app() as screen:
        screen.open().go("Runs")
        screen.type("Filter", "7002")
        screen.shows("1 run.")
        screen.tick_row(0)
        screen.click("Open")
        screen.shows("Your parcel is ERR_NO_SCAN.", screen.cards.last)
        screen.settle()
        screen.click("Edit", screen.cards.filter(has_text="ERR_NO_SCAN").first)
        screen.type("Content", "not scanned yet")
        screen.shows("not scanned yet", screen.preview)
        screen.apply("Rerun from here")
        screen.shows("Your parcel is not scanned yet.", screen.cards.last)
        screen.shows("How it ends")
        save(screen, "record-a-service")


def turn_a_bug_into_a_test(workspace: Workspace) -> None:
    workspace.run("expenses.py:graph", "I paid 1200 dollars for a laptop.")
    with workspace.app("expenses.py:graph") as screen:
        screen.open().shows("ValueError", screen.why)
        save(screen, "turn-a-bug-into-a-test")
        screen.click("Share ▾")
        screen.click("Save as test…")
        expect(screen.button("Download")).to_be_enabled()


def share_a_run(workspace: Workspace) -> None:
    run = workspace.run("helpdesk.py:graph", "I cannot log in with password=Tulip-4821")
    with workspace.app("helpdesk.py:graph") as screen:
        screen.open().click("Share ▾")
        screen.click("Add a note to this snapshot")
        screen.type("Note", "It says that it sent a link, but it called no tool.")
        screen.click("Save note")
        screen.shows("called no tool", screen.page.locator(".caption"))
        workspace.start("export", run, "--to", "run.html", "--redact", "email").communicate()
        screen.page.goto((workspace.folder / "run.html").as_uri())
        screen.shows("I sent a reset link to [redacted].", screen.cards.last)
        save(screen, "share-a-run")


MAKERS = {
    make.__name__.replace("_", "-"): make
    for make in (
        player,
        editing,
        learn_how_state_works,
        debug_your_agent,
        find_the_cause,
        record_a_service,
        turn_a_bug_into_a_test,
        share_a_run,
    )
}


def main(names: list[str]) -> None:
    with chromium("--disable-gpu") as browser:
        for name in names or MAKERS:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                MAKERS[name](Workspace(shutil.copytree(EXAMPLES, Path(folder) / "examples"), browser))
            print("Made", name)


if __name__ == "__main__":
    main(sys.argv[1:])
