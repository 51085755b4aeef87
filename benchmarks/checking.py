"""Checking a whole stored run with nothing kept from before, as after an upgrade. Reading it back is included."""

import os
import statistics
from pathlib import Path

import statereel
from benchmarks import shapes
from benchmarks.costs import REPEATS
from benchmarks.measures import Table, timed
from statereel.checks import findings
from statereel.storage import Store

_STEPS = 2_000
_SHAPES = ("flat", "chat", "agent", "string", "files", "nested_models", "edited", "window")


def _row(name: str) -> list[str]:
    run = statereel.run(*getattr(shapes, name)(_STEPS), max_steps=2 * _STEPS)
    times = []
    for _ in range(REPEATS):
        with Store() as store:
            times.append(timed(lambda: findings(store.load(run.id))))
    median = statistics.median(times)
    return [f"`{name}`", f"{len(run.snapshots):,}", f"{median:.2f} s"]


def measure(folder: Path) -> Table:
    os.environ["STATEREEL_HOME"] = str(folder)
    return [["Checking", "snapshots", "median"], *map(_row, _SHAPES)]
