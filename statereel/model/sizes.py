"""How big the state is, counted as bytes of JSON."""

from statereel.model.records import Snapshot
from statereel.model.values import Ref, Values


def field_sizes(table: Values, lane: list[Snapshot]) -> dict[str, list[int]]:
    """For each field, its size at each snapshot; 0 where it is absent."""
    sizes: dict[str, list[int]] = {name: [] for snapshot in lane for name in snapshot.state}
    last: dict[str, Ref] = {}
    for snapshot in lane:
        for name, series in sizes.items():
            ref = snapshot.state.get(name)
            series.append(table.size(ref, last.get(name)) if ref else 0)
        last = snapshot.state
    return sizes


def in_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"
