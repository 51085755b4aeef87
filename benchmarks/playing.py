"""Opening and scrubbing stored runs in Chromium."""

import json
import statistics
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Browser, Page, Request

import statereel
from benchmarks import graphs, shapes
from benchmarks.measures import Table, megabytes, peak_memory, seconds, timed
from benchmarks.painting import SAMPLES, next_frame, paint_times, spread
from statereel.storage import Store, home
from statereel.storage.store import new_id
from tests.support.app import serving
from tests.support.browser import VIEWPORT, chromium

OPENS = 5
_OPENS, _MOVES = 3, 50  # for each of this part's many columns
FRAME_MS = 1000 / 60
_ARROWS = ["ArrowLeft", "ArrowRight"]
_IS_OPEN = "document.querySelector('.reel .slider')?.ariaValueNow && !document.querySelector('.reel .body[aria-busy]')"
_CURSOR = "document.querySelector('[role=slider]').ariaValueNow"


@dataclass
class Played:
    steps: list[float]
    jumps: list[float]
    opens: list[float]
    demo_opens: list[float]
    server_memory: int
    worker_memory: int


def open_run(page: Page, address: str) -> None:
    page.goto(address, wait_until="commit")
    page.wait_for_function(_IS_OPEN)
    next_frame(page)


def warm_up(page: Page, url: str) -> None:
    open_run(page, f"{url}?run={statereel.run('calculator').id}")
    page.wait_for_timeout(3000)  # the worker is still importing


def until_text(act: Callable[[], object], page: Page, selector: str, text: str) -> float:
    test = "([selector, text]) => [...document.querySelectorAll(selector)].some((e) => e.textContent.includes(text))"
    return timed(lambda: (act(), page.wait_for_function(test, arg=[selector, text])))


def jump_times(page: Page, samples: int = SAMPLES) -> list[float]:
    page.locator(".node, [role=treeitem]").first.wait_for(state="attached")
    page.wait_for_load_state("networkidle")
    box: Any = page.get_by_role("slider").bounding_box()
    return paint_times(
        page,
        "pointerdown",
        lambda chance: page.mouse.click(box["x"] + box["width"] * chance.random(), box["y"] + 20),
        _CURSOR,
        samples,
    )


def _step_times(page: Page, last: int) -> list[float]:
    def step(chance: Any) -> None:
        at = int(page.evaluate(_CURSOR))
        page.keyboard.press("ArrowRight" if at == 0 else "ArrowLeft" if at == last else chance.choice(_ARROWS))

    return paint_times(page, "keydown", step, _CURSOR, _MOVES)


def copies_of(run: statereel.Run, count: int) -> list[str]:
    with Store() as store:
        copies = [replace(store.load(run.id), id=new_id()) for _ in range(count)]
        for copy in copies:
            store.add_finished_runs([copy])
    return [copy.id for copy in copies]


@contextmanager
def until_quiet(page: Page) -> Iterator[None]:
    """After the block, waits until the page has stopped fetching. "networkidle" may have come during its start."""
    under_way, started = set[Request](), list[Request]()

    def start(request: Request) -> None:
        under_way.add(request)
        started.append(request)

    def end(request: Request) -> None:
        under_way.discard(request)

    listeners: dict[Any, Any] = {"request": start, "requestfinished": end, "requestfailed": end}
    for name, listener in listeners.items():
        page.on(name, listener)
    yield
    while under_way or started:
        started.clear()
        page.wait_for_timeout(300)
    for name, listener in listeners.items():
        page.remove_listener(name, listener)


def _open_time(page: Page, address: str) -> float:
    page.goto("about:blank")
    with until_quiet(page):
        return timed(lambda: open_run(page, address))


def play(browser: Browser, graph: Any, given: dict[str, Any] | None) -> Played:
    """Each open is of a copy that the app has not read before, and follows that of a demo run."""
    run = statereel.run(graph, given, max_steps=10_000)
    runs, last = copies_of(run, _OPENS), run.length - 1
    demos = copies_of(statereel.run("calculator"), _OPENS)
    with serving(home()) as app, browser.new_context(viewport=VIEWPORT) as context:
        page, opens, demo_opens = context.new_page(), [], []
        warm_up(page, app.url)
        for demo, id in zip(demos, runs, strict=True):
            demo_opens.append(_open_time(page, f"{app.url}?run={demo}"))
            opens.append(_open_time(page, f"{app.url}?run={id}"))
        jumps, steps = jump_times(page, _MOVES), _step_times(page, last)
        if graph == "long-run":  # so that the worker's memory includes an edit
            draft = {"op": "update", "field": "", "text": '{"steps": 1}'}
            body = json.dumps({"at": last, "draft": draft, "settings": {}}).encode()
            urllib.request.urlopen(f"{app.url}reel/runs/{runs[-1]}/edit", body).close()
        workers = psutil.Process(app.process.pid).children()
        worker_memory = max(peak_memory(worker.pid) for worker in workers)
        return Played(steps, jumps, opens, demo_opens, peak_memory(app.process.pid), worker_memory)


def _ratio(times: list[float], other: float) -> str:
    return f"{statistics.median(times) / other:.2f}"


def measure(folder: Path) -> Table:
    with chromium() as browser:
        played = {
            "a demo": play(browser, "calculator", None),
            "500 steps": play(browser, "long-run", {"steps": 500}),
            "5,000 steps": play(browser, "long-run", {"steps": 5000}),
            "a chat of 5,000": play(browser, *shapes.chat(5000)),
            "2,000 steps of 5 kB markdown": play(browser, graphs.markdown_answers, {"messages": ["Go"]}),
            "200 Sends a step": play(browser, graphs.sends, {}),
            "a 1 MB message": play(browser, graphs.large_message, {"messages": ["Go"]}),
        }
    columns = played.values()
    return [
        ["Playing", *played],
        ["jump, median / 95th percentile", *(spread(item.jumps) for item in columns)],
        ["jump ÷ one frame", *(_ratio(item.jumps, FRAME_MS) for item in columns)],
        ["arrow key, median / 95th percentile", *(spread(item.steps) for item in columns)],
        ["arrow key ÷ one frame", *(_ratio(item.steps, FRAME_MS) for item in columns)],
        ["open a stored run", *(seconds(item.opens) for item in columns)],
        ["open ÷ a demo", *(_ratio(item.opens, statistics.median(item.demo_opens)) for item in columns)],
        ["peak memory, server", *(megabytes(item.server_memory) for item in columns)],
        ["peak memory, worker", *(megabytes(item.worker_memory) for item in columns)],
    ]
