"""Opening Compare and Design on a very long run, beside Play. Each round starts a server that has read nothing."""

import statistics
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import Browser, Page

import statereel
from benchmarks.measures import Table, megabytes, peak_memory, seconds, timed
from benchmarks.painting import next_frame
from benchmarks.playing import copies_of, until_quiet, warm_up
from statereel.storage import home
from tests.support.app import serving
from tests.support.browser import VIEWPORT, chromium
from tests.support.long_runs import counting_run

SNAPSHOTS = 100_000
ROUNDS = 3
_SLIDER = ".reel [role=slider][aria-valuenow]"
_WHOLE = "Design, with every snapshot read"


def _open(page: Page, address: str) -> None:
    page.goto(address, wait_until="commit")
    page.locator(_SLIDER).first.wait_for()
    if "/design" in address:
        page.get_by_test_id("stDataFrame").first.wait_for()
    next_frame(page)


def _until_charts(page: Page) -> None:
    page.get_by_text("Who wrote which field").wait_for(state="attached")


def _round(browser: Browser, paths: dict[str, str], demo: str) -> dict[str, tuple[float, int]]:
    """Returns each page's time, and the server's peak memory so far."""
    taken: dict[str, tuple[float, int]] = {}
    with serving(home()) as app, browser.new_context(viewport=VIEWPORT) as context:
        page = context.new_page()
        page.set_default_timeout(180_000)
        warm_up(page, app.url)
        _open(page, f"{app.url}design?run={demo}")  # the first visit imports pandas and Altair
        _until_charts(page)
        for name, path in paths.items():
            page.goto("about:blank")
            with until_quiet(page):
                times = {name: timed(lambda: _open(page, app.url + path))}  # noqa: B023
                if name == "Design":
                    times[_WHOLE] = times[name] + timed(lambda: _until_charts(page))
            taken |= {row: (took, peak_memory(app.process.pid)) for row, took in times.items()}
    return taken


def measure(folder: Path) -> Table:
    run = statereel.load(counting_run(SNAPSHOTS).id)
    branch = run.edit({"count": 0}, at=SNAPSHOTS // 2)
    paths = {
        "Play": f"?run={run.id}",
        "Design": f"design?run={run.id}",
        "Compare, two of its snapshots": f"compare?left={run.id}&right={run.id}",
        "Compare, with a branch from its middle": f"compare?left={run.id}&right={branch.id}",
        "Compare, with an equal run": f"compare?left={run.id}&right={copies_of(run, 1)[0]}",
    }
    times, memory, demo = defaultdict[str, list[float]](list), defaultdict[str, int](int), statereel.run("calculator")
    with chromium() as browser:
        for _ in range(ROUNDS):
            for name, (took, peak) in _round(browser, paths, demo.id).items():
                times[name].append(took)
                memory[name] = max(memory[name], peak)
    play = statistics.median(times["Play"])
    return [
        [f"{SNAPSHOTS:,} snapshots", "open", "÷ Play", "server's peak memory so far"],
        *(
            [name, seconds(taken), f"{statistics.median(taken) / play:.2f}", megabytes(memory[name])]
            for name, taken in times.items()
        ),
    ]
