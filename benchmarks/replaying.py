"""Replaying a whole run, beside recording it with an instant model."""

import os
import statistics
from pathlib import Path

import statereel
from benchmarks import shapes
from benchmarks.costs import REPEATS
from benchmarks.measures import Table, timed

_SIZES = (60, 600)


def _row(size: int) -> list[str]:
    graph, given = shapes.agent(size)
    runs: list[statereel.Run] = []
    recording, replaying = [], []
    for _ in range(REPEATS):
        recording.append(timed(lambda: runs.append(statereel.run(graph, given))))
        replaying.append(timed(lambda: runs.append(runs[-1].replay())))
        if runs[-1].report:
            raise RuntimeError(runs[-1].report)
    recorded, replayed = statistics.median(recording), statistics.median(replaying)
    return [f"`agent` {size}", f"{recorded:.2f} s", f"{replayed:.2f} s", f"{replayed / recorded:.2f}"]


def measure(folder: Path) -> Table:
    os.environ["STATEREEL_HOME"] = str(folder)
    statereel.run(*shapes.agent(2)).replay()  # imports are not timed
    return [["Replaying", "record", "replay", "÷ recording"], *map(_row, _SIZES)]
