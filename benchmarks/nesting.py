"""`statereel record` on a program whose subgraphs are nested deeper and deeper."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import statereel
from benchmarks.measures import Table, megabytes, on_disk
from statereel.storage import Store

DEPTHS = (8, 16, 30)
REPEATS = 3
_PROGRAM = """
import sys
from benchmarks.shapes import nested
graph, given = nested(*map(int, sys.argv[1:]))
graph.invoke(given)
"""


class _Cost(NamedTuple):
    snapshots: float
    cpu: float
    """Of the command, the program and the collector together."""
    memory: float
    """The peak of the largest of them."""
    disk: float


def _record(depth: int, users: int, folder: Path) -> _Cost:
    (folder / "program.py").write_text(_PROGRAM)
    os.environ["STATEREEL_HOME"] = str(folder / "home")
    program = [sys.executable, str(folder / "program.py"), str(depth), str(users)]
    process = subprocess.Popen(
        [sys.executable, "-m", "statereel", "record", "--", *program],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        stderr=subprocess.DEVNULL,
    )
    _, process.returncode, used = os.wait4(process.pid, 0)
    disk = on_disk(folder / "home")
    with Store() as store:
        [run] = [statereel.load(item.id) for item in store.summaries()]
    if run.status != "done":
        raise RuntimeError(f"{depth} deep ended as {run.status}: {run.error}")
    return _Cost(len(run.snapshots), used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, disk)


def _rows(users: int, within: Path) -> Table:
    taken: dict[int, list[_Cost]] = {depth: [] for depth in DEPTHS}
    for _ in range(REPEATS):
        for depth, costs in taken.items():
            costs.append(_record(depth, users, Path(tempfile.mkdtemp(dir=within))))
    medians = {depth: _Cost(*map(statistics.median, zip(*costs, strict=True))) for depth, costs in taken.items()}
    return [
        [
            f"{depth} deep" + (f", each used by {users} nodes" if users > 1 else ""),
            f"{cost.snapshots:.0f}",
            f"{cost.cpu:.2f} s",
            megabytes(cost.memory),
            *(f"{value / first:.1f}" for value, first in zip(cost, medians[DEPTHS[0]], strict=True)),
        ]
        for depth, cost in medians.items()
    ]


def measure(folder: Path) -> Table:
    return [
        ["`record` of subgraphs", "snapshots", "CPU", "peak memory", "× snapshots", "× CPU", "× memory", "× disk"],
        *_rows(1, folder),
        *_rows(3, folder),
    ]
