"""Where a run's snapshots are. Each run records into a line of its own, and inherits stretches of other lines."""

from collections.abc import Hashable, Iterable, Iterator

from statereel.store.rows import LINE

Stretch = tuple[int, int]
"""A line, and the index at which the run leaves it."""


def cut(stretches: list[Stretch], end: int) -> list[Stretch]:
    kept: list[Stretch] = []
    for line, until in stretches:
        if end > length_of(kept):
            kept.append((line, min(until, end)))
    return kept


def length_of(stretches: list[Stretch]) -> int:
    return stretches[-1][1] if stretches else 0


def row_ranges(stretches: list[Stretch], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The first and last row of each part of the snapshots from `start` up to `end`."""
    for line, until in cut(stretches, end):
        if start < until:
            yield line * LINE + start, line * LINE + until - 1
            start = until


class Sharing:
    """Lays out whole runs, so that a start which several have in common is stored once."""

    def __init__(self) -> None:
        self._lines: dict[tuple[int | None, Hashable], int] = {}

    def place(self, line: int, snapshots: Iterable[Hashable]) -> list[Stretch]:
        """What a run inherits from those placed before it, given what identifies each of its snapshots."""
        ends: dict[int, int] = {}
        previous = None
        for index, snapshot in enumerate(snapshots):
            previous = self._lines.setdefault((previous, snapshot), line)
            if previous != line:
                ends[previous] = index + 1
        return list(ends.items())
