"""Each shape of state, run bare, with SqliteSaver and with statereel."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.costs import Cost, Trial, costs_of
from benchmarks.measures import Table, megabytes


class Sized(NamedTuple):
    size: int
    """At which SqliteSaver takes a few seconds."""
    content: Callable[[int], float]
    """The bytes of distinct text and numbers that a run of a given size writes, without ids or structure."""


SHAPES = {
    "flat": Sized(3000, lambda n: 8 * n),
    "chat": Sized(600, lambda n: 200 * n),
    "bursts": Sized(180, lambda n: 9 * 200 * n),
    "agent": Sized(600, lambda n: 200 * n),
    "string": Sized(600, lambda n: 1000 * n),
    "files": Sized(450, lambda n: 50 * 60 * n),
    "nested_models": Sized(450, lambda n: 1000 * n),
    "one_model": Sized(450, lambda n: 1000 * n),
    "embeddings": Sized(600, lambda n: 8 * 1536 * n),
    "array": Sized(90, lambda n: 4 * 2000 * 1536),
    "subgraph_loop": Sized(180, lambda n: 2 * 200 * n),
    "edited": Sized(600, lambda n: 300_000 + 300 * n),
    "window": Sized(450, lambda n: 500 * n),
    "board": Sized(600, lambda n: 500 * 300 + 200 * n),
}
LONG = {("agent", 3000): 2.5, ("chat", 5000): 4.0}
"""With the most times a bare run that each may take."""
AWKWARD = [("linked", 8), ("linked", 1000), ("oversized", 60)]
"""One step each, with a value that SqliteSaver cannot store or that statereel makes a placeholder."""


def _against(figure: float, target: float, digits: int = 2) -> str:
    return f"{figure:.{digits}f} ({target:.{digits}f})" + ("" if figure <= target else " **missed**")


def _time(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s"


def _disk(cost: Cost, content: float) -> str:
    allowed = 3 * content + 1000 * cost.snapshots
    return f"{megabytes(cost.disk)} ({megabytes(allowed)})" + ("" if cost.disk <= allowed else " **missed**")


def _row(name: str, size: int, folder: Path, most: float | None = None, with_saver: bool = True) -> list[str]:
    trials: list[Trial] = [("bare", size), ("statereel", size)]
    costs = costs_of(name, [*trials, ("SqliteSaver", size)] if with_saver else trials, folder)
    bare, ours, saver = costs["bare", size], costs["statereel", size], costs.get(("SqliteSaver", size))
    over_bare = ours.seconds / bare.seconds
    return [
        f"`{name}` {size:,}",
        _time(bare),
        _time(saver) if saver else "",
        _time(ours),
        _against(ours.seconds / saver.seconds, 0.4 if saver.seconds > 10 * bare.seconds else 1.0) if saver else "",
        _against(over_bare, most, 1) if most else f"{over_bare:.1f}" if name in SHAPES else "",
        _disk(ours, SHAPES[name].content(size)) if name in SHAPES else megabytes(ours.disk),
    ]


def measure(folder: Path) -> Table:
    return [
        ["Shape, size", "bare", "SqliteSaver", "statereel", "÷ SqliteSaver", "÷ bare", "on disk"],
        *(_row(name, shape.size, folder) for name, shape in SHAPES.items()),
        *(_row(name, size, folder, with_saver=False) for name, size in AWKWARD),
        *(_row(name, size, folder, most, with_saver=False) for (name, size), most in LONG.items()),
    ]


def _growth(name: str, small: int, folder: Path) -> list[str]:
    large = 10 * small
    trials: list[Trial] = [("bare", small), ("statereel", small), ("bare", large), ("statereel", large)]
    bare_before, before, bare_after, after = costs_of(name, trials, folder).values()
    return [
        f"`{name}` {small:,} to {large:,}",
        _against(after.seconds / before.seconds, 1.5 * bare_after.seconds / bare_before.seconds, 1),
        _against(after.disk / before.disk, 12, 1),
        _against(after.memory / before.memory, 12, 1),
        _against(after.reel / before.reel, 12, 1),
    ]


def measure_growth(folder: Path) -> Table:
    return [
        ["Ten times the size", "× time", "× disk", "× memory", "× `.reel`"],
        *(_growth(name, shape.size // 10, folder) for name, shape in SHAPES.items()),
    ]
