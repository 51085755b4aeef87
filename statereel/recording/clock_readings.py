"""Records what a task, or a step's reducers, read from the clock, `uuid4` and `random`, and replays those values."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from statereel.base.limits import GENERATED_IDS, READINGS
from statereel.compat.patches.clock import STOPWATCHES, WALL_CLOCKS
from statereel.model.calls import Readings


@dataclass
class ReadingSource:
    """The recorded values that a ReadingLog returns in place of real ones."""

    recorded: Readings = field(default_factory=dict)
    set_back: float = 0.0
    """Seconds to subtract from the real clock when there is no recorded reading."""
    note_new_id: Callable[[str], None] = lambda id: None


@dataclass
class _Shared:
    """The state that the logs of one task's parallel parts share."""

    find_source: Callable[[], ReadingSource]
    source: ReadingSource | None = None
    counts: dict[str, int] = field(default_factory=dict)
    behind: dict[str, float] = field(default_factory=dict)
    """For each clock, how far its last recorded reading was behind the real time. Later readings keep that offset."""
    is_seeded: bool = False


class ReadingLog:
    """Records the readings of one task or step, and in a replay returns the recorded ones."""

    def __init__(self, taken: Readings, find_source: Callable[[], ReadingSource]) -> None:
        """Each value that the code gets is added to `taken`. `find_source` is called at the first reading."""
        self.taken, self._shared, self._suffix = taken, _Shared(find_source), ""

    def for_branch(self, branch: list[int]) -> "ReadingLog":
        """Returns the log for one parallel part of the task. Parts read in any order, so each has its own sequence."""
        if not branch:
            return self
        part = copy(self)
        part._suffix = " in " + ".".join(map(str, branch))
        return part

    def note_seeded(self) -> None:
        """Stops recording and replaying `random`, since the code has seeded it and so decides its values."""
        self._shared.is_seeded = True

    def read(self, source: str, real: Any) -> Any:
        """Returns the value that the code should get, given that the source has just returned `real`."""
        shared, key = self._shared, source + self._suffix
        if shared.is_seeded and source.startswith("random"):
            return real
        if shared.source is None:
            shared.source = shared.find_source()
        position = shared.counts.get(key, 0)
        shared.counts[key] = position + 1
        recorded = shared.source.recorded.get(key, ())
        is_clock, is_id = source in WALL_CLOCKS or source in STOPWATCHES, source.startswith("uuid")
        clock = "wall" if source in WALL_CLOCKS else source.removesuffix("_ns")
        if position < len(recorded) and type(recorded[position]) is type(real):
            value = recorded[position]
            if is_clock:
                shared.behind[clock] = _seconds(source, real) - _seconds(source, value)
        elif is_clock:
            value = _earlier(source, real, shared.behind.get(clock, shared.source.set_back if clock == "wall" else 0))
        else:
            value = real
        # A library may draw its ids in another order when it streams, so each of those counts as new.
        if is_id and (value is real or source != "uuid"):
            shared.source.note_new_id(str(value))
        if position < (GENERATED_IDS if is_id else READINGS):
            self.taken.setdefault(key, []).append(value)
        return value


def _seconds(source: str, value: Any) -> float:
    if source.startswith("datetime"):
        return datetime.fromisoformat(value).timestamp()
    return float(value / 1e9 if source.endswith("_ns") else value)


def _earlier(source: str, value: Any, seconds: float) -> Any:
    if not seconds:
        return value
    if source.startswith("datetime"):
        return (datetime.fromisoformat(value) - timedelta(seconds=seconds)).isoformat()
    return value - (round(seconds * 1e9) if source.endswith("_ns") else seconds)
