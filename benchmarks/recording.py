"""Each shape of state, run bare, with SqliteSaver and with statereel."""

from pathlib import Path

from benchmarks.costs import Cost, Trial, costs_of
from benchmarks.measures import Table, megabytes

SHAPES = {
    "flat": 3000,
    "chat": 600,
    "bursts": 180,
    "agent": 600,
    "string": 600,
    "files": 450,
    "nested_models": 450,
    "one_model": 450,
    "embeddings": 600,
    "array": 90,
    "subgraph_loop": 180,
    "edited": 600,
    "window": 450,
    "board": 600,
}
"""Each with a size at which SqliteSaver takes a few seconds."""
LONG = [("agent", 3000), ("chat", 5000)]
AWKWARD = [("linked", 8), ("linked", 1000), ("oversized", 60)]
"""One step each, with a value that SqliteSaver cannot store or that statereel makes a placeholder."""


def _time(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s"


def _row(name: str, size: int, folder: Path, with_saver: bool = True) -> list[str]:
    trials: list[Trial] = [("bare", size), ("statereel", size)]
    costs = costs_of(name, [*trials, ("SqliteSaver", size)] if with_saver else trials, folder)
    bare, ours, saver = costs["bare", size], costs["statereel", size], costs.get(("SqliteSaver", size))
    return [
        f"`{name}` {size:,}",
        _time(bare),
        _time(saver) if saver else "",
        _time(ours),
        f"{ours.seconds / saver.seconds:.2f}" if saver else "",
        f"{ours.seconds / bare.seconds:.1f}" if name in SHAPES else "",
        megabytes(ours.disk),
    ]


def measure(folder: Path) -> Table:
    return [
        ["Shape, size", "bare", "SqliteSaver", "statereel", "÷ SqliteSaver", "÷ bare", "on disk"],
        *(_row(name, size, folder) for name, size in SHAPES.items()),
        *(_row(name, size, folder, with_saver=False) for name, size in AWKWARD),
    ]


def _long(name: str, size: int, folder: Path) -> list[str]:
    bare, ours = costs_of(name, [("bare", size), ("statereel", size)], folder, repeats=3).values()
    return [f"`{name}` {size:,}", _time(bare), _time(ours), f"{ours.seconds / bare.seconds:.1f}", megabytes(ours.disk)]


def measure_long(folder: Path) -> Table:
    return [["A long run", "bare", "statereel", "÷ bare", "on disk"], *(_long(*row, folder) for row in LONG)]


def _growth(name: str, small: int, folder: Path) -> list[str]:
    large = 10 * small
    trials: list[Trial] = [("bare", small), ("statereel", small), ("bare", large), ("statereel", large)]
    bare_before, before, bare_after, after = costs_of(name, trials, folder).values()
    pairs = [
        (bare_before.seconds, bare_after.seconds),
        (before.seconds, after.seconds),
        (before.disk, after.disk),
        (before.memory, after.memory),
        (before.reel, after.reel),
    ]
    return [f"`{name}` {small:,} to {large:,}", *(f"{second / first:.1f}" for first, second in pairs)]


def measure_growth(folder: Path) -> Table:
    return [
        ["Ten times the size", "× time, bare", "× time", "× disk", "× memory", "× `.reel`"],
        *(_growth(name, size // 10, folder) for name, size in SHAPES.items()),
    ]
