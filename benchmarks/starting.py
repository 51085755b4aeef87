"""What a user waits for once: the install, the first snapshot and the first edit preview."""

import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import Browser

import statereel
from benchmarks.long_runs import CHAT, open_stored, previews, record
from benchmarks.measures import Table, megabytes, seconds
from benchmarks.painting import next_frame
from benchmarks.playing import open_run, warm_up
from statereel.storage import home
from tests.support.app import serving
from tests.support.browser import VIEWPORT, Screen, chromium
from tests.support.requirements import free_port

ROUNDS = 5
_BARE_OPTIONS = ["--server.address=127.0.0.1", "--server.headless=true", "--browser.gatherUsageStats=false"]


def _install_size(folder: Path) -> int:
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, str(folder)], check=True)
    subprocess.run([*uv, "pip", "install", "--python", str(folder), "."], check=True, cwd=Path(__file__).parents[1])
    return int(subprocess.check_output(["du", "--summarize", "--block-size=1", folder]).split()[0])


@contextmanager
def _bare_streamlit(folder: Path) -> Iterator[str]:
    """Yields the address once it accepts connections, which is also when statereel prints its own."""
    port = free_port()
    command = [sys.executable, "-m", "streamlit", "run", "bare.py", f"--server.port={port}", *_BARE_OPTIONS]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _first_text(browser: Browser, folder: Path) -> float:
    (folder / "bare.py").write_text('import streamlit as st; st.write("A bare page")\n', encoding="utf-8")
    with browser.new_context(viewport=VIEWPORT) as context:
        page, started = context.new_page(), time.perf_counter()
        with _bare_streamlit(folder) as url:
            page.goto(url, wait_until="commit")
            page.wait_for_function("document.body?.textContent.includes('A bare page')")
            next_frame(page)
            return time.perf_counter() - started


def _first_snapshot(browser: Browser, folder: Path) -> float:
    with browser.new_context(viewport=VIEWPORT) as context:
        page, started = context.new_page(), time.perf_counter()
        with serving(folder) as app:
            open_run(page, app.url)
            return time.perf_counter() - started


def _first_previews(browser: Browser, other: statereel.Run, chat: statereel.Run) -> tuple[float, float]:
    """A demo's and the chat's, on a new server. Another graph is edited between them, so the chat has no worker yet."""
    with serving(home()) as app, browser.new_context(viewport=VIEWPORT) as context:
        screen = Screen(context.new_page(), app.url)
        warm_up(screen.page, app.url)
        demo, _ = previews(screen, "+ Append")
        open_stored(screen, other)
        previews(screen, "Set i")
        screen.page.wait_for_timeout(3000)  # as after the demo
        open_stored(screen, chat)
        return demo, previews(screen, "+ Append")[0]


def measure(folder: Path) -> Table:
    other, chat = record(folder, "flat", 10), record(folder, "chat", CHAT)
    taken = defaultdict[str, list[float]](list)
    with chromium() as browser:
        for n in range(ROUNDS):
            taken["bare"].append(_first_text(browser, folder))
            for start in ("empty", "later"):
                taken[start].append(_first_snapshot(browser, folder / f"home-{n}"))
            for name, took in zip(("demo", "chat"), _first_previews(browser, other, chat), strict=True):
                taken[name].append(took)

    def row(name: str, key: str, against: str = "") -> list[str]:
        ratio = f"{statistics.median(taken[key]) / statistics.median(taken[against]):.2f}" if against else ""
        return [name, seconds(taken[key]), seconds([max(taken[key])]), ratio]

    return [
        ["Starting", "median", "worst", "÷ the bare page, or the demo"],
        row("`streamlit run` to the text of a bare page", "bare"),
        row("`statereel` to the first snapshot, empty data folder", "empty", "bare"),
        row("the same, on later starts", "later", "bare"),
        row("opening the editor to its first preview, a demo", "demo"),
        row(f"the same, `chat` {CHAT:,}", "chat", "demo"),
        ["a fresh install, with bytecode", megabytes(_install_size(folder / "venv")), "", ""],
    ]
