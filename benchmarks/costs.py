"""What one way of running one shape costs, measured in a process of its own."""

import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Literal

import psutil
from langgraph.checkpoint.sqlite import SqliteSaver

import statereel
import statereel.execution.actions  # imports are not timed
from benchmarks import shapes
from benchmarks.measures import on_disk, peak_memory, timed

Way = Literal["bare", "SqliteSaver", "statereel"]
Trial = tuple[Way, int]
"""A way and a size."""

REPEATS = 5
_NO_LIMIT = 10**7


@dataclass
class Cost:
    seconds: float
    disk: float
    memory: float
    """The process's peak, less what it held before the run."""
    reel: float = 0


def _run(way: Way, shape: str, size: int, folder: Path, export: bool = False) -> Cost:
    folder.mkdir()
    os.environ["STATEREEL_HOME"] = str(folder)
    graph, given = getattr(shapes, shape)(size)
    config: Any = {"configurable": {"thread_id": "1"}, "recursion_limit": _NO_LIMIT}
    runs, held = [], psutil.Process().memory_info().rss
    if way == "statereel":
        took = timed(lambda: runs.append(statereel.run(graph, given, max_steps=_NO_LIMIT)))
    elif way == "SqliteSaver":
        with SqliteSaver.from_conn_string(str(folder / "checkpoints.sqlite")) as saver:
            took = timed(lambda: graph.copy({"checkpointer": saver}).invoke(given, config))
    else:
        took = timed(lambda: graph.invoke(given, config))
    cost = Cost(took, on_disk(folder), peak_memory(os.getpid()) - held)
    for run in runs:
        if run.status != "done":
            raise RuntimeError(f"{shape} {size} ended as {run.status}: {run.error}")
        if export:
            run.export(folder / "run.reel")
            cost.reel = (folder / "run.reel").stat().st_size
    return cost


def _warm_run(way: Way, shape: str, size: int, folder: Path, export: bool) -> Cost:
    _run(way, shape, 2, folder / "warm-up")
    return _run(way, shape, size, folder / "timed", export)


def costs_of(shape: str, trials: list[Trial], within: Path, repeats: int = REPEATS) -> dict[Trial, Cost]:
    """The trials take turns, and each figure is the median of its repeats."""
    processes = get_context("forkserver")
    processes.set_forkserver_preload([__name__, "langchain.agents", "numpy"])
    taken: dict[Trial, list[Cost]] = {trial: [] for trial in trials}
    for repeat in range(repeats):
        for trial, costs in taken.items():
            with tempfile.TemporaryDirectory(dir=within) as folder, ProcessPoolExecutor(1, processes) as fresh:
                costs.append(fresh.submit(_warm_run, trial[0], shape, trial[1], Path(folder), not repeat).result())
    return {trial: _median(costs) for trial, costs in taken.items()}


def _median(costs: list[Cost]) -> Cost:
    median = Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))
    median.reel = costs[0].reel  # exported once, since its size does not vary
    return median
