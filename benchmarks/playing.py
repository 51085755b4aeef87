"""Opening and scrubbing stored runs in Chromium, beside another viewer."""

import json
import statistics
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Browser, Page

import statereel
from benchmarks import graphs, viewer
from benchmarks.measures import Table, megabytes, on_disk, peak_memory, seconds, timed
from benchmarks.painting import next_frame, paint_times, spread
from statereel.store import home
from tests.support.app import serving
from tests.support.browser import VIEWPORT, chromium

OPENS = 5
_ARROWS = ["ArrowLeft", "ArrowRight"]
_CURSOR = "document.querySelector('[role=slider]').ariaValueNow"


@dataclass
class Played:
    steps: list[float]
    jumps: list[float]
    opens: list[float]
    server_memory: int
    worker_memory: int


def open_run(page: Page, address: str) -> None:
    page.goto(address, wait_until="commit")
    page.wait_for_function("document.querySelector('.reel .slider')?.ariaValueNow")
    next_frame(page)


def _scrub(page: Page, last: int) -> tuple[list[float], list[float]]:
    page.locator(".node").first.wait_for()
    page.wait_for_load_state("networkidle")
    box: Any = page.get_by_role("slider").bounding_box()
    jumps = paint_times(
        page,
        "pointerdown",
        lambda chance: page.mouse.click(box["x"] + box["width"] * chance.random(), box["y"] + 20),
        _CURSOR,
    )

    def step(chance: Any) -> None:
        at = int(page.evaluate(_CURSOR))
        page.keyboard.press("ArrowRight" if at == 0 else "ArrowLeft" if at == last else chance.choice(_ARROWS))

    return paint_times(page, "keydown", step, _CURSOR), jumps


def _play(browser: Browser, graph: Any, given: dict[str, Any]) -> Played:
    """Each open is of a run that the app has not read before."""
    runs = [statereel.run(graph, given, max_steps=10_000).id for _ in range(OPENS)]
    last = len(statereel.load(runs[0]).snapshots) - 1
    with serving(home()) as app, browser.new_context(viewport=VIEWPORT) as context:
        page, opens = context.new_page(), []
        open_run(page, f"{app.url}?run={statereel.run('calculator').id}")
        page.wait_for_timeout(3000)  # the worker is still importing
        for run in runs:
            page.goto("about:blank")
            opens.append(timed(lambda: open_run(page, f"{app.url}?run={run}")))  # noqa: B023
            page.wait_for_load_state("networkidle")
        steps, jumps = _scrub(page, last)
        if isinstance(graph, str):  # an edit makes the worker load the whole run
            draft = {"op": "update", "field": "", "text": '{"steps": 1}'}
            body = json.dumps({"at": last, "draft": draft, "settings": {}}).encode()
            urllib.request.urlopen(f"{app.url}reel/runs/{runs[-1]}/edit", body).close()
        workers = psutil.Process(app.process.pid).children()
        return Played(steps, jumps, opens, peak_memory(app.process.pid), max(peak_memory(w.pid) for w in workers))


def measure(folder: Path) -> Table:
    statereel.run("long-run", {"steps": 500})
    disk = on_disk(home())
    with chromium() as browser:
        played = {
            "500 steps": _play(browser, "long-run", {"steps": 500}),
            "5,000 steps": _play(browser, "long-run", {"steps": 5000}),
            "200 Sends a step": _play(browser, graphs.sends, {}),
            "a 1 MB message": _play(browser, graphs.large_message, {"messages": ["Go"]}),
        }
        other = viewer.measure(browser, folder, 500, OPENS)
    lead = statistics.median(other.jumps) / statistics.median(played["500 steps"].jumps)
    ours = list(played.values())
    return [
        ["Playing", *played, f"{viewer.NAME} {viewer.VERSION}, 500 steps"],
        [
            "jump, median / 95th percentile",
            *(spread(item.jumps) for item in ours),
            f"{spread(other.jumps)} ({lead:.1f}× ours)",
        ],
        ["arrow key, median / 95th percentile", *(spread(item.steps) for item in ours), ""],
        ["open a stored run", *(seconds(item.opens) for item in ours), seconds(other.opens)],
        ["peak memory, server", *(megabytes(item.server_memory) for item in ours), megabytes(other.memory)],
        ["peak memory, worker", *(megabytes(item.worker_memory) for item in ours), ""],
        ["on disk", megabytes(disk), "", "", "", megabytes(other.disk)],
    ]
