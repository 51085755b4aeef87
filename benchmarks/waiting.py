"""The other things that a user waits for."""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import Browser
from psycopg import connect

import statereel
from benchmarks import conversations, long_runs
from benchmarks.measures import Table, seconds, timed
from benchmarks.playing import until_text
from statereel.demos import calculator
from statereel.storage import Store, home
from statereel.storage.store import new_id
from tests.support.app import serving
from tests.support.browser import VIEWPORT, Screen, chromium
from tests.support.postgres import cluster, new_database

REPEATS = 5
RUNS, CHECKPOINTS = 10_000, 100_000


def _summary(times: Iterable[float]) -> list[str]:
    taken = list(times)
    return [seconds(taken), seconds([max(taken)])]


def _command(*arguments: str) -> list[str]:
    command = [sys.executable, "-m", "statereel", *arguments]
    return _summary(timed(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(REPEATS))


def _demo_run(screen: Any, n: int) -> float:
    screen.type("Prompt", f"{n} plus 1000")
    return until_text(partial(screen.click, "Run"), screen.page, ".messages .card", f"is {n + 1000}.")


def _preview(screen: Any, run: statereel.Run, n: int) -> float:
    screen.open(run).page.wait_for_load_state("networkidle")
    screen.click("+ Append")
    screen.shows("The same in Python", screen.preview)
    return until_text(partial(screen.type, "Content", f"Note {n}"), screen.page, ".preview", f"Note {n}")


def _fill_store() -> None:
    run = statereel.run("calculator")
    with Store() as store:
        store.add_finished_runs([replace(run, id=new_id()) for _ in range(RUNS - len(store.summaries()))])


def _runs_page(screen: Any) -> float:
    screen.open()
    return until_text(partial(screen.click, "Runs"), screen.page, "[role=gridcell]", "calculator")


def _search(screen: Any, n: int) -> float:
    box = screen.open(page="runs").page.get_by_label("Filter")
    return until_text(partial(box.fill, f"parcel {n}."), screen.page, "[role=gridcell]", f"about parcel {n}.")


def _appearing(screen: Any, selector: str, n: int) -> float:
    """From the moment that this process has stored a run."""
    screen.settle()
    prompt = f"{n} plus {time.time_ns()}"
    statereel.run("calculator", prompt=prompt)
    return until_text(lambda: None, screen.page, selector, prompt)


def _finding(browser: Browser, folder: Path) -> dict[str, list[str]]:
    among, repeats = f"{RUNS:,} threads of {conversations.TURNS} turns", range(REPEATS)
    with patch.dict(os.environ, STATEREEL_HOME=str(folder)), serving(folder) as app:
        conversations.fill(RUNS)
        screen = Screen(browser.new_page(viewport=VIEWPORT), app.url)
        rows = {
            f"`statereel runs --search`, a message in {among}": _command("runs", "--search", "parcel 7000."),
            "the same on the Runs page": _summary(_search(screen, 7000 + n) for n in repeats),
        }
        screen.open(page="runs")
        rows["a new run appears among them, on the Runs page"] = _summary(
            _appearing(screen, "[role=gridcell]", n) for n in repeats
        )
        screen.open(page="?follow=1")
        rows["the same in Play, following the newest"] = _summary(_appearing(screen, ".card", n) for n in repeats)
        screen.page.close()
    return rows


def _one_thread(saver: Any) -> int:
    """Returns how many copies of it make up the checkpoints wanted."""
    config: Any = {"configurable": {"thread_id": "thread"}}
    graph: Any = calculator.graph()
    graph.copy({"checkpointer": saver}).invoke({"messages": ["1 plus 2"]}, config)
    return CHECKPOINTS // len(list(saver.list(config)))


def _copy_thread(db: Any, tables: tuple[str, ...], copies: int) -> None:
    for table in tables:
        rest = [column[0] for column in db.execute(f"SELECT * FROM {table} LIMIT 0").description][1:]
        db.execute(
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {copies}) "
            f"INSERT INTO {table} SELECT 'thread-' || i, {', '.join(rest)} FROM {table}, n"
        )
    db.commit()


def _sqlite(path: Path) -> str:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        copies = _one_thread(saver)
    with closing(sqlite3.connect(path)) as db:
        _copy_thread(db, ("checkpoints", "writes"), copies)
    return str(path)


def _postgres(url: str) -> str:
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        copies = _one_thread(saver)
    with connect(url) as db:
        _copy_thread(db, ("checkpoints", "checkpoint_blobs", "checkpoint_writes"), copies)
    return url


def _thread_page(screen: Any, source: str) -> float:
    page = screen.open(page="runs").page
    page.get_by_role("tab", name="Open a database").click()
    box = page.get_by_label(
        "Path of a SqliteSaver file or a trace file, a postgresql:// URL, or an Agent Server's address"
    )
    box.fill(source)
    return until_text(partial(box.press, "Enter"), page, "[role=gridcell]", "thread-")


def measure(folder: Path) -> Table:
    runs = {steps: statereel.run("long-run", {"steps": steps}, max_steps=steps) for steps in (500, 2000, 5000)}
    short, repeats = statereel.run("calculator"), range(REPEATS)
    rows = {"`statereel --help`": _command("--help"), "`statereel show`, a demo run": _command("show", short.id)}
    rows |= {f"`statereel check`, {steps:,} steps": _command("check", run.id) for steps, run in runs.items()}
    with chromium() as browser, cluster() as port:
        of_long_runs = long_runs.measure(browser, folder, REPEATS)
        sources = {"SQLite": _sqlite(folder / "checkpoints.sqlite"), "PostgreSQL": _postgres(new_database(port))}
        with serving(home()) as app:
            screen = Screen(browser.new_page(viewport=VIEWPORT), app.url).open(short)
            _demo_run(screen, REPEATS)
            rows["Run to the demo's answer"] = _summary(map(partial(_demo_run, screen), repeats))
            for name, run in {"a demo run": short, "500 steps": runs[500], "5,000 steps": runs[5000]}.items():
                rows[f"typing to edit preview, {name}"] = _summary(map(partial(_preview, screen, run), repeats))
            for name, source in sources.items():
                rows[f"first page of threads, {CHECKPOINTS:,} checkpoints in {name}"] = _summary(
                    _thread_page(screen, source) for _ in repeats
                )
            _fill_store()
            rows[f"Runs page, {RUNS:,} runs"] = _summary(_runs_page(screen) for _ in repeats)
        rows |= _finding(browser, folder / "conversations")
    return [["Waiting", "median", "worst"], *of_long_runs, *([name, *cells] for name, cells in rows.items())]
