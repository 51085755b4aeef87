"""The time and the disk space of replaying a whole run, beside recording it with an instant model."""

import os
import statistics
from pathlib import Path

import statereel
from benchmarks import shapes
from benchmarks.costs import REPEATS
from benchmarks.measures import Table, megabytes, on_disk, timed

_RUNS = (("agent", 60), ("agent", 600), ("chat", 600))


def _row(folder: Path, shape: str, size: int) -> list[str]:
    """Space is what the data folder grows by, over all five turns, with no connection open."""
    graph, given = getattr(shapes, shape)(size)
    runs: list[statereel.Run] = []
    recording, replaying = [], []
    source_bytes = replay_bytes = 0
    for _ in range(REPEATS):
        before = on_disk(folder)
        recording.append(timed(lambda: runs.append(statereel.run(graph, given))))
        between = on_disk(folder)
        replaying.append(timed(lambda: runs.append(runs[-1].replay())))
        source_bytes += between - before
        replay_bytes += on_disk(folder) - between
        if runs[-1].report:
            raise RuntimeError(runs[-1].report)
    recorded, replayed = statistics.median(recording), statistics.median(replaying)
    times = [f"{recorded:.2f} s", f"{replayed:.2f} s", f"{replayed / recorded:.2f}"]
    space = [megabytes(source_bytes / REPEATS), megabytes(replay_bytes / REPEATS), f"{replay_bytes / source_bytes:.3f}"]
    return [f"`{shape}` {size}", *times, *space]


def measure(folder: Path) -> Table:
    os.environ["STATEREEL_HOME"] = str(folder)
    statereel.run(*shapes.agent(2)).replay()  # imports are not timed
    heads = ["Replaying", "record", "replay", "÷ recording", "source on disk", "replay on disk", "÷ source"]
    return [heads, *(_row(folder, *run) for run in _RUNS)]
