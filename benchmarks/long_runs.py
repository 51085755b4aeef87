"""Two long runs in the app. Each is recorded once, and each round starts a new server, which has read nothing."""

import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Browser

import statereel
from benchmarks.measures import Table, megabytes, peak_memory, timed
from benchmarks.painting import SAMPLES
from benchmarks.playing import jump_times, open_run, until_text, warm_up
from statereel.model.records import Outcome
from statereel.storage import Store, home
from tests.support.app import serving
from tests.support.browser import VIEWPORT, Screen

FLAT, CHAT = 100_000, 5_000
POLLS = 10
_POLL_TIMES = """count => {
  const polls = performance.getEntriesByType("resource").filter(({ name }) => /since=[1-9]/.test(name));
  return polls.length >= count && polls.map(({ duration }) => duration);
}"""


def record(folder: Path, shape: str, size: int) -> statereel.Run:
    """From a file, since only a graph that a worker can load may be edited."""
    path = folder / f"{shape}_graph.py"
    source = Path(__file__).with_name("shapes.py").read_text(encoding="utf-8")
    path.write_text(f"{source}\ngraph = {shape}({size})[0]\n", encoding="utf-8")
    run = statereel.run(f"{path}:graph", {"i": 0}, max_steps=size + 1)
    if run.length != size + 1:
        raise RuntimeError(f"{shape} {size:,} did not finish: {run.error}")
    return run


def open_stored(screen: Any, run: statereel.Run) -> float:
    screen.page.goto("about:blank")
    took = timed(lambda: open_run(screen.page, f"{screen.url}?run={run.id}"))
    screen.page.wait_for_load_state("networkidle")
    return took


def previews(screen: Any, button: str) -> tuple[float, float]:
    """The one that opening the editor asks for, and the one after typing."""
    first = until_text(lambda: screen.click(button), screen.page, ".preview", "The same in Python")
    box = screen.editor.locator("textarea").first
    took = until_text(lambda: box.fill("271828"), screen.page, ".preview", "271828")
    screen.click("Cancel", screen.editor)
    return first, took


def _idle_poll(screen: Any, run: statereel.Run) -> float:
    """The player's own polls, while this process holds the run as one that it is still recording."""
    with Store() as store:
        stored = store.load(run.id)
        store.set_outcome(stored, Outcome("running"))
        open_run(screen.page, f"{screen.url}?run={run.id}")
        screen.page.evaluate("performance.clearResourceTimings()")
        times = screen.page.wait_for_function(_POLL_TIMES, arg=POLLS, polling=500).json_value()
        store.set_outcome(stored, run.outcome)
    return float(statistics.median(times))


def _round(browser: Browser, flat: statereel.Run, chat: statereel.Run, jumps: int) -> dict[str, float]:
    with serving(home()) as app, browser.new_context(viewport=VIEWPORT) as context:
        screen, taken = Screen(context.new_page(), app.url), dict[str, float]()
        warm_up(screen.page, app.url)
        taken["flat open"] = open_stored(screen, flat)
        taken["flat first"], taken["flat preview"] = previews(screen, "Set i")
        taken["flat jump"] = statistics.median(jump_times(screen.page, jumps))
        taken["flat poll"] = _idle_poll(screen, flat)
        taken["flat server"] = peak_memory(app.process.pid)
        taken["flat worker"] = max(peak_memory(worker.pid) for worker in psutil.Process(app.process.pid).children())
        taken["chat open"] = open_stored(screen, chat)
        _, taken["chat preview"] = previews(screen, "+ Append")
        return taken


def measure(browser: Browser, folder: Path, rounds: int) -> Table:
    """Rows of a name, the median and the worst."""
    flat, chat = record(folder, "flat", FLAT), record(folder, "chat", CHAT)
    taken = defaultdict[str, list[float]](list)
    for _ in range(rounds):
        for key, value in _round(browser, flat, chat, SAMPLES // rounds).items():
            taken[key].append(value)
    seconds, milliseconds = "{:.2f} s".format, "{:.0f} ms".format
    rows: list[tuple[str, str, Any]] = [
        ("flat open", f"`flat` {FLAT:,}: open in the app", seconds),
        ("flat jump", f"`flat` {FLAT:,}: jump, median", milliseconds),
        ("flat poll", f"`flat` {FLAT:,}: an idle live poll", milliseconds),
        ("flat first", f"`flat` {FLAT:,}: opening the editor to its first preview", seconds),
        ("flat preview", f"`flat` {FLAT:,}: typing to edit preview", seconds),
        ("flat server", f"`flat` {FLAT:,}: peak memory, server", megabytes),
        ("flat worker", f"`flat` {FLAT:,}: peak memory, worker", megabytes),
        ("chat open", f"`chat` {CHAT:,}: open in the app", seconds),
        ("chat preview", f"`chat` {CHAT:,}: typing to edit preview", seconds),
    ]
    return [[name, unit(statistics.median(taken[key])), unit(max(taken[key]))] for key, name, unit in rows]
