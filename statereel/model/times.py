"""Tells whether a date or a time in a text names a given moment.

Code in a node is replayed on the recorded clock. This is for a clock that was read elsewhere, as when a module puts
today's date into a prompt while it is imported.
"""

import re
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from statereel.model.records import Invocation
from statereel.model.run import Run

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATES = (
    r"20\d\d[-/.年] ?\d\d?[-/.月] ?\d\d?日?",
    r"\d\d?[-/.]\d\d?[-/.]20\d\d",
    rf"{_MONTH} +{_DAY}(?:,? 20\d\d)?",
    rf"(?:{_DAY}\.? )?{_MONTH},? 20\d\d",
)
TIME = re.compile(
    r"(?<![0-9.])(?:"
    r"(?P<repr>datetime\.date(?:time)?\(\d+(?:, \d+)+)"
    r"|(?P<compact>20\d{6}(?:[T_-]?\d{6})?)"
    rf"|(?P<date>{'|'.join(_DATES)})"
    r"|(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?)"
    r"|(?P<epoch>1\d{9}(?:\d{3}){0,3}(?:\.\d+)?)"
    r"|(?P<weekday>\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?\b)"
    r")(?![0-9])"
)
_SLACK = 60
"""Seconds: a module is imported, and a graph is built, a little before the moment that is known."""
_DAY_SECONDS = 86_400
_UUID_EPOCH = 12_219_292_800


class Period(NamedTuple):
    start: float
    end: float
    utc_offset: int

    def is_named_by(self, found: re.Match[str], in_utc: bool) -> bool:
        """Whether what TIME found lies in this period."""
        start, end, offset = self.start - _SLACK, self.end + _SLACK, 0 if in_utc else self.utc_offset
        if found["epoch"]:
            return start <= int(found[0][:10]) <= end
        return _lies_within(found, start + offset, end + offset)


def _lies_within(found: re.Match[str], start: float, end: float) -> bool:
    text = found[0]
    numbers = [int(digits) for digits in re.findall(r"^\d{4}|\d\d" if found["compact"] else r"\d+", text)]
    if found["clock"]:
        if text.endswith("M"):
            numbers[0] = numbers[0] % 12 + 12 * text.endswith("PM")
        return _is_time_of_day(numbers, start, end)
    if found["weekday"]:
        return any(text[:3].lower() == _WEEKDAYS[day.weekday()] for day in _days(start, end))
    if not found["date"]:
        is_the_day = any(numbers[:3] == [day.year, day.month, day.day] for day in _days(start, end))
        return is_the_day and (len(numbers) < 5 or _is_time_of_day(numbers[3:], start, end))
    if month := re.search(_MONTH, text):
        named = [day for day in _days(start, end) if _MONTHS[day.month - 1] == month[0][:3].lower()]
        return any(set(numbers) <= {day.year, day.day} for day in named)
    return any(sorted(numbers) == sorted([day.year, day.month, day.day]) for day in _days(start, end))


def _is_time_of_day(numbers: list[int], start: float, end: float) -> bool:
    seconds = numbers[0] * 3600 + numbers[1] * 60 + sum(numbers[2:3])
    return (seconds - start) % _DAY_SECONDS <= end - start


def _days(start: float, end: float) -> Iterator[datetime]:
    day = datetime.fromtimestamp(start, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    while day.timestamp() <= end:
        yield day
        day += timedelta(days=1)


def local_utc_offset() -> int:
    return time.localtime().tm_gmtoff


def periods_of(run: Run) -> list[Period]:
    """When each of a run's invocations was under way."""
    periods = []
    ends = [item.first for item in run.invocations[1:]] + [len(run.snapshots)]
    for invocation, end in zip(run.invocations, ends, strict=True):
        first, last = _made_at(run, invocation.first), _made_at(run, end - 1)
        took = max(0.0, last - first) if first and last else 0.0
        if clock := invocation.clock:
            periods.append(Period(clock.started, clock.started + min(took, _DAY_SECONDS), clock.utc_offset))
        elif first:
            periods.append(Period(first, first + min(took, _DAY_SECONDS), local_utc_offset()))
    return periods


def started_at(run: Run, invocation: Invocation) -> float | None:
    """When one of the run's invocations began, if that is known."""
    return invocation.clock.started if invocation.clock else _made_at(run, invocation.first)


def _made_at(run: Run, index: int) -> float | None:
    """LangGraph's checkpoint ids are version 6 UUIDs, which begin with the time."""
    checkpoint = run.snapshots[index].checkpoint if 0 <= index < len(run.snapshots) else None
    try:
        digits = uuid.UUID(checkpoint.id if checkpoint else "").hex
    except ValueError:
        return None
    seconds = int(digits[:12] + digits[13:16], 16) / 1e7 - _UUID_EPOCH
    return seconds if digits[12] == "6" and seconds > 0 else None
