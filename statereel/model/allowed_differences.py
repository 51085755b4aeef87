"""Decides whether a replayed value differs from the recorded one only in ways that are allowed, and lists those.

A difference is allowed on evidence, never for how it looks: the id was seen to be generated, the time is that of each
run, the field is ignored, or a second replay of the same code differs there too.

Code in a node is replayed with the recorded clock. The rules for times are for a clock that was read elsewhere, as when
a module puts today's date into a prompt while it is imported.
"""

import math
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from statereel.model.equality import as_sent, class_of, identical, is_cut, is_message, without_address
from statereel.model.json_text import brief, dumps
from statereel.model.messages import calls_of
from statereel.model.records import Clock, Invocation
from statereel.model.run import Run
from statereel.model.values import Ref, Values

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
_TIME = re.compile(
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


_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
_WORD = re.compile(r"[\w-]+(?:\.\d+)?")
_LANGCHAINS = ("lc_", "lc_run--")
_SHORTEST_SUSPECT = 6
_CLOCK_SLACK, _LONGEST_REPLAY = 5, 3600
_MOST_LISTED = 200

_IGNORED = "this field is ignored"
_GENERATED = "the id was generated anew"
_REAL_CALL = "a real call gave it a new id and new metadata"
_CLOCK = "it is the time of each run"
_NOISE = "it also differs between two replays of the same code"

Path = tuple[str, ...]
Suspects = dict[tuple[Path, str, int], set[str]]
"""Words that might be noise. Maps a recorded word (its path, text and position) to what a replay had there."""


class _Period(NamedTuple):
    """A span of time, in seconds since 1970, and the time zone that it was in."""

    start: float
    end: float
    utc_offset: int

    def is_named_by(self, found: re.Match[str], in_utc: bool) -> bool:
        """Returns whether the date or time that `_TIME` found lies in this period."""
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


def _periods_of(run: Run) -> list[_Period]:
    """Returns when each of the run's invocations was under way."""
    periods = []
    ends = [item.first for item in run.invocations[1:]] + [len(run.snapshots)]
    for invocation, end in zip(run.invocations, ends, strict=True):
        first, last = _made_at(run, invocation.first), _made_at(run, end - 1)
        took = max(0.0, last - first) if first and last else 0.0
        if clock := invocation.clock:
            periods.append(_Period(clock.started, clock.started + min(took, _DAY_SECONDS), clock.utc_offset))
        elif first:
            periods.append(_Period(first, first + min(took, _DAY_SECONDS), local_utc_offset()))
    return periods


def started_at(run: Run, invocation: Invocation) -> float | None:
    """Returns when one of the run's invocations began, if that is known."""
    return invocation.clock.started if invocation.clock else _made_at(run, invocation.first)


def _made_at(run: Run, index: int) -> float | None:
    """Returns when a snapshot was made. LangGraph's checkpoint ids are version 6 UUIDs, which begin with the time."""
    checkpoint = run.snapshots[index].checkpoint if 0 <= index < len(run.snapshots) else None
    try:
        digits = uuid.UUID(checkpoint.id if checkpoint else "").hex
    except ValueError:
        return None
    seconds = int(digits[:12] + digits[13:16], 16) / 1e7 - _UUID_EPOCH
    return seconds if digits[12] == "6" and seconds > 0 else None


class AllowedDifference(NamedTuple):
    """One difference that does not count, and why."""

    before: Any
    after: Any
    why: str


@dataclass
class NewIds:
    """The ids that were created during the replay."""

    generated: set[str] = field(default_factory=set)
    """The ids that `uuid4` made in a node, as 32 hex digits."""
    outside_nodes: set[str] = field(default_factory=set)
    """Those that it made inside a real call, or while the graph was imported and built. No recording lists these."""
    from_real_calls: set[str] = field(default_factory=set)
    """The ids of the replies of real model calls, and of the tool calls in them."""

    def note_reply(self, reply: dict[str, Any]) -> None:
        self.from_real_calls.update(filter(None, [reply.get("id"), *(call.get("id") for call in calls_of(reply))]))


class DifferenceRules:
    """Compares recorded values with replayed ones. It holds the evidence, and lists the differences that it allowed."""

    def __init__(self, recordings: Callable[[], list[Run]], now: Clock, ignored: Iterable[str] = ()) -> None:
        self._recordings, self.now = recordings, now
        self._ignored = {tuple(name.split(".")) for name in ignored}
        self.new_ids = NewIds()
        self.read_the_clock_on_load = False
        """Whether the graph's code was seen to read the real clock while it was imported or built."""
        self.sources_in_step: Collection[str] = ()
        """What the recorded step or task that is being compared read. The caller keeps this up to date."""
        self.is_probing = False
        """If set, a word that might be noise is allowed for now, and is added to `suspects`."""
        self.suspects_any_number = False
        self.suspects: Suspects = defaultdict(set)
        self.earlier_suspects: Suspects = {}
        """The suspects of the first replay, if this is the second."""
        self.listed: dict[Any, dict[str, Any]] = {}
        self._renamed: dict[str, str] = {}
        self._settled: set[tuple[Path, Ref, Ref, bool]] = set()

    def between(
        self, left: Values, one: Ref | None, right: Values, other: Ref | None, name: str, is_request: bool = False
    ) -> list[AllowedDifference] | None:
        """Returns the allowed differences between the recorded `one` and `other`, or None if they really differ."""
        comparison = _Comparison(self, left, right, is_request)
        return self._accepted(comparison) if comparison.of_refs(one, other, (name,)) else None

    def between_data(self, before: Any, after: Any, name: str) -> list[AllowedDifference] | None:
        """Like `between`, for plain JSON data."""
        comparison = _Comparison(self, Values(), Values(), is_request=False)
        return self._accepted(comparison) if comparison.of_data(before, after, (name,)) else None

    def _accepted(self, comparison: "_Comparison") -> list[AllowedDifference]:
        self._settled |= comparison.settled
        self._renamed |= comparison.renamed
        for place, word in comparison.suspects:
            self.suspects[place].add(word)
        return comparison.allowed

    def note(self, at: int, name: str, allowed: list[AllowedDifference]) -> None:
        """Adds allowed differences to `listed`, for the report. Each is listed once."""
        for item in allowed:
            key = name if item.why == _IGNORED else (dumps(item.before), dumps(item.after))
            if len(self.listed) < _MOST_LISTED:
                self.listed.setdefault(key, {"at": at, "field": name, **item._asdict()})

    # The evidence

    @cached_property
    def _is_older(self) -> bool:
        """Whether a recording does not say which ids it generated, or what it read from the clock."""
        made = (item for run in self._recordings() for item in run.invocations if item.kind != "attach")
        return any(item.clock is None for item in made)

    @cached_property
    def _generated_then(self) -> set[str]:
        holders = (item for run in self._recordings() for item in (*run.snapshots, *run.all_tasks()))
        return {str(id) for item in holders for source, ids in item.readings.items() if "uuid" in source for id in ids}

    @cached_property
    def _periods_then(self) -> tuple[list[_Period], list[_Period]]:
        """When the recordings ran, and when their modules were imported."""
        runs = self._recordings()
        clocks = [item.clock for run in runs for item in run.invocations if item.clock]
        return [period for run in runs for period in _periods_of(run)], [_at_import(clock) for clock in clocks]

    def _is_new_id(self, before: str, after: str) -> bool:
        if self._renamed.get(before, after) != after:
            return False
        old, new = before.replace("-", ""), after.replace("-", "")
        if new in self.new_ids.outside_nodes:
            return True
        return new in self.new_ids.generated and (self._is_older or old in self._generated_then)

    def _is_time_of_each_run(self, before: re.Match[str], after: re.Match[str]) -> bool:
        running, importing = self._periods_then
        now = _Period(self.now.started, time.time(), self.now.utc_offset)
        pairs = [(then, now) for then in running]
        pairs += [(then, _at_import(self.now)) for then in importing or running]
        # A reading that was not kept is replayed by a clock that is set back to the start of the recording.
        pairs += [(then, then._replace(utc_offset=now.utc_offset)) for then in running]
        return any(
            then.is_named_by(before, in_utc) and later.is_named_by(after, in_utc)
            for then, later in pairs
            for in_utc in (False, True)
        )

    def _is_enough(self, times: list[AllowedDifference]) -> bool:
        """Returns whether these pieces of one text, each naming the time of its run, show that a clock was read."""
        new = [item for item in times if (dumps(item.before), dumps(item.after)) not in self.listed]
        if not new:
            return True
        # If the step was given the recorded time, its code more likely changed a duration than read the real clock.
        kinds = ("datetime", "time") if any(_is_number(item.before) for item in new) else ("datetime",)
        if not self.read_the_clock_on_load and any(source.startswith(kinds) for source in self.sources_in_step):
            return False
        return not all(item.before.isalpha() for item in times)  # a weekday alone comes round too often

    def _has_moved_with_the_clock(self, before: str, after: str) -> bool:
        """Returns whether two Unix timestamps, in seconds or a finer unit, are as far apart as the two runs."""
        moved, now = int(after[:10]) - int(before[:10]), time.time()
        running = self._periods_then[0]
        gaps = [(self.now.started - then.end, now - then.start) for then in running]
        gaps += [(then.start - then.end, then.end - then.start) for then in running]
        return any(least - _CLOCK_SLACK <= moved <= most + _CLOCK_SLACK for least, most in gaps)


def _at_import(clock: Clock) -> _Period:
    return _Period(clock.loaded, clock.loaded, clock.utc_offset)


class _Comparison:
    """Compares one pair of values. Each `of_` method returns whether its parts have only allowed differences."""

    def __init__(self, rules: DifferenceRules, left: Values, right: Values, is_request: bool) -> None:
        self._rules, self._left, self._right, self._is_request = rules, left, right, is_request
        self.allowed: list[AllowedDifference] = []
        self.renamed: dict[str, str] = {}
        self.suspects: list[tuple[tuple[Path, str, int], str]] = []
        self.settled: set[tuple[Path, Ref, Ref, bool]] = set()

    def of_refs(self, one: Ref | None, other: Ref | None, path: Path) -> bool:
        left, right = self._left, self._right
        if one == other:
            return True
        if path in self._rules._ignored:
            return self._ignore(one and left.view(one), other and right.view(other))
        if one is None or other is None or class_of(left, one) != class_of(right, other):
            return False
        if (key := (path, one, other, self._is_request)) in self._rules._settled:
            return True
        self.settled.add(key)
        if left.kind(one) == right.kind(other) == "list":
            is_as_long = left.length(one) == right.length(other)
            return is_as_long and all(self.of_refs(*pair, path) for pair in self._items(one, other, path))
        before, after = left.view(one), right.view(other)
        if identical(before, after):
            return not is_cut(before)  # else they differ in what the view leaves out
        if self._is_request:
            before, after = as_sent(before), as_sent(after)
        return self.of_data(before, after, path)

    def _items(self, one: Ref, other: Ref, path: Path) -> Iterator[tuple[Ref, Ref]]:
        """Pairs the items of two lists. If they extend a pair that was already compared, only the new items."""
        left, right = self._left, self._right
        bases = [table.parsed(ref)[0] if ref[0] == "#" else None for table, ref in ((left, one), (right, other))]
        if (path, *bases, self._is_request) in self._rules._settled:
            tails = left.appended(bases[0] or "", one), right.appended(bases[1] or "", other)
            if tails[0] is not None and tails[1] is not None:
                return zip(tails[0], tails[1], strict=True)
        return zip(left.items(one), right.items(other), strict=True)

    def _ignore(self, before: Any, after: Any) -> bool:
        self.allowed.append(AllowedDifference(brief(before, 200), brief(after, 200), _IGNORED))
        return True

    def of_data(self, before: Any, after: Any, path: Path) -> bool:
        if identical(before, after):
            return True
        if path in self._rules._ignored:
            return self._ignore(before, after)
        if type(before) is not type(after):
            return False
        if isinstance(before, list):
            pairs = zip(before, after, strict=False)
            return len(before) == len(after) and all(self.of_data(*pair, path) for pair in pairs)
        if isinstance(before, dict):
            return self._of_dicts(before, after, path)
        return type(before) in (str, int, float) and self._of_texts(str(before), str(after), path)

    def _of_dicts(self, before: dict[str, Any], after: dict[str, Any], path: Path) -> bool:
        if is_message(before) and is_message(after) and str(after["id"]) in self._rules.new_ids.from_real_calls:
            self.allowed.append(AllowedDifference(before["id"], after["id"], _REAL_CALL))
            before, after = as_sent(before), as_sent(after)
        before, after = without_address(before), without_address(after)
        keys = [key for key in {**before, **after} if (key in before and key in after) or self._is_ignored(path, key)]
        gone, came = ([key for key in side if key not in keys] for side in (before, after))
        if len(gone) != len(came):
            return False
        # A key may itself be a generated id.
        return all(self.of_data(before.get(key), after.get(key), (*path, key)) for key in keys) and all(
            self._of_texts(old, new, path) and self.of_data(before[old], after[new], (*path, old))
            for old, new in zip(gone, came, strict=True)
        )

    def _is_ignored(self, path: Path, key: str) -> bool:
        return (*path, key) in self._rules._ignored

    def _of_texts(self, before: str, after: str, path: Path) -> bool:
        """Each rule puts the recorded piece back into `after` if it allows the change. The texts must then match."""
        if after in self._rules.new_ids.from_real_calls:
            self.allowed.append(AllowedDifference(before, after, _REAL_CALL))
            return True
        after = self._put_back(_ID, before, after, self._allow_id)
        if before != after:
            count = len(self.allowed)
            with_recorded_times = self._put_back(_TIME, before, after, self._allow_time)
            if self._rules._is_enough(self.allowed[count:]):
                after = with_recorded_times
            else:
                del self.allowed[count:]
        if before != after:
            after = self._put_back(_WORD, before, after, lambda old, new: self._allow_word(old, new, path))
        return before == after

    def _put_back(
        self, pattern: re.Pattern[str], before: str, after: str, allow: Callable[[re.Match[str], re.Match[str]], str]
    ) -> str:
        """Returns `after`, with the recorded text in place of each match for which `allow` gives a reason."""
        recorded = list(pattern.finditer(before))
        if len(recorded) != sum(1 for _ in pattern.finditer(after)):
            return after
        counterparts = iter(recorded)

        def piece(new: re.Match[str]) -> str:
            old = next(counterparts)
            if old[0] == new[0] or not (why := allow(old, new)):
                return new[0]
            self.allowed.append(AllowedDifference(old[0], new[0], why))
            return old[0]

        return pattern.sub(piece, after)

    def _allow_id(self, before: re.Match[str], after: re.Match[str]) -> str:
        # LangChain marks each id that it generates, as for a message that is made while a module is imported.
        is_marked = all(side.string.endswith(_LANGCHAINS, 0, side.start()) for side in (before, after))
        if not is_marked and not self._rules._is_new_id(before[0], after[0]):
            return ""
        return _GENERATED if self.renamed.setdefault(before[0], after[0]) == after[0] else ""

    def _allow_time(self, before: re.Match[str], after: re.Match[str]) -> str:
        is_alike = before.lastgroup == after.lastgroup
        return _CLOCK if is_alike and self._rules._is_time_of_each_run(before, after) else ""

    def _allow_word(self, before: re.Match[str], after: re.Match[str], path: Path) -> str:
        """Allows a word as noise if two replays of the same code each have a different word there."""
        place, old, new = (path, before.string, before.start()), before[0], after[0]
        if self._rules.is_probing:
            if not self._may_be_noise(old, new):
                return ""
            self.suspects.append((place, new))
            return _NOISE
        earlier = self._rules.earlier_suspects.get(place)
        if not earlier or new in earlier or not self._may_be_noise(old, new):
            return ""
        if _is_a_clock(old, new, min(earlier)):
            return _CLOCK if self._rules._has_moved_with_the_clock(old, new) else ""
        return _NOISE if _is_like(old, new, min(earlier)) else ""

    def _may_be_noise(self, old: str, new: str) -> bool:
        """Returns whether a second replay could show this word to be noise. That alone allows nothing."""
        if _is_number(old) and _is_number(new):
            # A suspect request is answered, so the graph runs on past it. A changed amount should stop it at once.
            return (
                not self._is_request or self._rules.suspects_any_number or min(len(old), len(new)) >= _SHORTEST_SUSPECT
            )
        return len(old) == len(new) >= _SHORTEST_SUSPECT and not (old + new).isalpha()


def _is_a_clock(old: str, new: str, other: str) -> bool:
    """Returns whether all three words are Unix timestamps, and those of the two replays lie close together."""
    are_counts = all((found := _TIME.fullmatch(word)) and found["epoch"] for word in (old, new, other))
    return are_counts and abs(int(new[:10]) - int(other[:10])) < _LONGEST_REPLAY


def _is_like(old: str, new: str, other: str) -> bool:
    """Returns whether the recorded word has the parts that both replays agree on, since those are not noise."""
    try:
        then, now, also = abs(float(old)), abs(float(new)), abs(float(other))
    except ValueError:
        parts = [re.split("[-_]", word) for word in (old, new, other)]
        return all(one == two for one, two, three in zip(*parts, strict=False) if two == three and len(two) > 2)
    return not math.isclose(now, also, rel_tol=0.02) or now / 10 <= then <= now * 10


def _is_number(word: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d+)?[a-z]{0,2}", word) is not None
