"""long-run with no checkpointer, with SqliteSaver and with statereel: time, disk and memory."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.measures import Table, megabytes, on_disk, peak_memory, timed

STEPS = (500, 2000, 5000)
WAYS = ("no checkpointer", "SqliteSaver", "statereel")
REPEATS = 3
MOST_SAVER_STEPS = 2000  # its file grows with the square of the steps


@dataclass
class Cost:
    seconds: float
    disk: int
    memory: int


def _record(way: str, given: dict[str, Any], folder: Path) -> Cost:
    from langgraph.checkpoint.sqlite import SqliteSaver

    import statereel.actions  # imports are not timed
    from statereel.demos.long_run import builder

    os.environ["STATEREEL_HOME"] = str(folder)
    limit = given["steps"] + 2
    with ExitStack() as stack:
        if way == "statereel":
            took = timed(lambda: statereel.run(builder.compile(), given, max_steps=limit))
        else:
            path = str(folder / "checkpoints.sqlite")
            saver = stack.enter_context(SqliteSaver.from_conn_string(path)) if way == "SqliteSaver" else None
            config: Any = {"configurable": {"thread_id": "1"}, "recursion_limit": limit}
            took = timed(partial(builder.compile(saver).invoke, given, config))
    return Cost(took, on_disk(folder), peak_memory(os.getpid()))


def _once(way: str, given: dict[str, Any], within: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=within) as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_record, way, given, Path(folder)).result()


def _costs(ways: list[str], given: dict[str, Any], within: Path) -> dict[str, Cost]:
    """The ways take turns, and each one's fastest counts: a busy machine only ever adds time."""
    rounds = [{way: _once(way, given, within) for way in ways} for _ in range(REPEATS)]
    return {way: min((costs[way] for costs in rounds), key=lambda cost: cost.seconds) for way in ways}


def measure(folder: Path) -> Table:
    columns = []
    for steps in STEPS:
        ways = [way for way in WAYS if way != "SqliteSaver" or steps <= MOST_SAVER_STEPS]
        costs = _costs(ways, {"steps": steps}, folder)
        ours, saver = costs["statereel"], costs.get("SqliteSaver")
        columns.append(
            {f"time, {way}": f"{costs[way].seconds:.2f} s" if way in costs else "" for way in WAYS}
            | {
                "time, statereel ÷ SqliteSaver": f"{ours.seconds / saver.seconds:.2f}" if saver else "",
                "on disk, SqliteSaver": megabytes(saver.disk) if saver else "",
                "on disk, statereel": megabytes(ours.disk),
                "on disk, statereel ÷ SqliteSaver": f"1/{saver.disk / ours.disk:.0f}" if saver else "",
                "peak memory, statereel": megabytes(ours.memory),
            }
        )
    unchanging = _once("statereel", {"steps": STEPS[0], "large": "x" * 10**6}, folder)
    return [
        ["Recording", *(f"{steps:,} steps" for steps in STEPS)],
        *([name, *(column[name] for column in columns)] for name in columns[0]),
        ["on disk, statereel, with a 1 MB field that never changes", megabytes(unchanging.disk), "", ""],
    ]
