"""One run in statereel and in graphviagent, which is installed from PyPI into an environment of its own."""

import json
import os
import statistics
import subprocess
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import Browser, Page
from uv import find_uv_bin

import statereel
from benchmarks.measures import Table, megabytes, on_disk, peak_memory, seconds, timed
from benchmarks.painting import next_frame, paint_times, spread
from benchmarks.playing import OPENS, play
from statereel.demos import long_run
from statereel.storage import home
from tests.support.browser import VIEWPORT, chromium
from tests.support.kills import until
from tests.support.requirements import free_port

NAME, VERSION = "graphviagent", "1.5.0.dev0"
STEPS = 500


@dataclass
class Viewed:
    jumps: list[float]
    opens: list[float]
    disk: int
    memory: int


def _install(folder: Path) -> Path:
    uv, packages = find_uv_bin(), [f"{NAME}=={VERSION}", f"langgraph=={version('langgraph')}"]
    subprocess.run([uv, "venv", "--quiet", "--no-project", folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *packages], check=True)
    return folder / "bin" / NAME


def _open(page: Page, url: str, steps: int) -> None:
    page.goto(url)
    page.locator("#history .run").first.click()
    page.locator(".step").nth(steps - 1).wait_for(state="attached")
    next_frame(page)


def _view(browser: Browser, folder: Path, steps: int, opens: int) -> Viewed:
    program, project = _install(folder / "viewer"), folder / "project"
    project.mkdir()
    source = Path(long_run.__file__).read_text(encoding="utf-8")
    (project / "long_pipeline.py").write_text(f"{source}\ndef build_graph():\n    return graph\n", encoding="utf-8")
    command = [os.fspath(program), "run", "long_pipeline.py", "--input", json.dumps({"steps": steps})]
    subprocess.run(command, cwd=project, check=True, stdout=subprocess.DEVNULL)
    port = free_port()
    command = [os.fspath(program), "serve", ".", "--host", "127.0.0.1", "--port", str(port)]
    with psutil.Popen(command, cwd=project, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: any(item.status == "LISTEN" for item in server.net_connections()))
            times = []
            with browser.new_context(viewport=VIEWPORT) as context:
                # Its page asks for web fonts, which must neither be fetched nor waited for.
                context.route(lambda address: urlsplit(address).hostname != "127.0.0.1", lambda route: route.abort())
                page = context.new_page()
                for _ in range(opens):
                    page.goto("about:blank")
                    times.append(timed(lambda: _open(page, f"http://127.0.0.1:{port}/", steps)))
                jumps = paint_times(
                    page,
                    "click",
                    lambda chance: page.locator(".step .step-name").nth(chance.randrange(steps)).click(),
                    "document.querySelector('.step.selected')?.dataset.stepId",
                )
            return Viewed(jumps, times, on_disk(project / f".{NAME}"), peak_memory(server.pid))
        finally:
            server.kill()


def measure(folder: Path) -> Table:
    statereel.run("long-run", {"steps": STEPS})
    disk = on_disk(home())
    with chromium() as browser:
        ours, other = play(browser, "long-run", {"steps": STEPS}), _view(browser, folder, STEPS, OPENS)
    lead = statistics.median(other.jumps) / statistics.median(ours.jumps)
    return [
        [f"{STEPS} steps", "statereel", f"{NAME} {VERSION}"],
        ["jump, median / 95th percentile", spread(ours.jumps), f"{spread(other.jumps)} ({lead:.1f}× ours)"],
        ["open a stored run", seconds(ours.opens), seconds(other.opens)],
        ["peak memory, server", megabytes(ours.server_memory), megabytes(other.memory)],
        ["on disk", megabytes(disk), megabytes(other.disk)],
    ]
