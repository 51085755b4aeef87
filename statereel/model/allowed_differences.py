"""Decides whether a value differs from the recorded one only in ways for which there is evidence, and lists those."""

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

# Tells whether a date or a time in a text names a given moment.
#
# Code in a node is replayed on the recorded clock. This is for a clock that was read elsewhere, as when a module puts
# today's date into a prompt while it is imported.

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


# Decides whether a value differs from the recorded one only in ways for which there is evidence, and lists those.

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


class Passed(NamedTuple):
    """One difference that was let pass."""

    before: Any
    after: Any
    why: str


Path = tuple[str, ...]
Suspects = dict[tuple[Path, str, int], set[str]]
"""For a word of a recorded text, by the text's path, the text and the word's position: what a replay had there."""


@dataclass
class NewIds:
    """The ids that came into being during the replay."""

    generated: set[str] = field(default_factory=set)
    """By `uuid4`, as 32 digits."""
    outside_nodes: set[str] = field(default_factory=set)
    """The same, within a real call or while the graph was imported and built. A recording does not list such ids."""
    from_real_calls: set[str] = field(default_factory=set)
    """Of the replies of real model calls, and of the tool calls in them."""

    def note_reply(self, reply: dict[str, Any]) -> None:
        self.from_real_calls.update(filter(None, [reply.get("id"), *(call.get("id") for call in calls_of(reply))]))


class Excuses:
    def __init__(self, recordings: Callable[[], list[Run]], now: Clock, ignored: Iterable[str] = ()) -> None:
        self._recordings, self.now = recordings, now
        self._ignored = {tuple(name.split(".")) for name in ignored}
        self.new_ids = NewIds()
        self.read_the_clock_on_load = False
        """Whether the graph's code was seen to read the real clock while it was imported or built."""
        self.sources_in_step: Collection[str] = ()
        """What the recorded step or task that is being compared read. The caller keeps this up to date."""
        self.is_probing = False
        """If set, a word that might be noise passes for now, and is added to `suspects`."""
        self.suspects_any_number = False
        self.suspects: Suspects = defaultdict(set)
        self.earlier_suspects: Suspects = {}
        """Those of a first replay, if this is the second."""
        self.listed: dict[Any, dict[str, Any]] = {}
        self._renamed: dict[str, str] = {}
        self._settled: set[tuple[Path, Ref, Ref, bool]] = set()

    def between(
        self, left: Values, one: Ref | None, right: Values, other: Ref | None, name: str, is_request: bool = False
    ) -> list[Passed] | None:
        """What has to be let pass for the recorded value `one` to equal `other`; None if they really differ."""
        comparison = _Comparison(self, left, right, is_request)
        return self._accepted(comparison) if comparison.of_refs(one, other, (name,)) else None

    def between_data(self, before: Any, after: Any, name: str) -> list[Passed] | None:
        """The same, for values in their viewing form."""
        comparison = _Comparison(self, Values(), Values(), is_request=False)
        return self._accepted(comparison) if comparison.of_data(before, after, (name,)) else None

    def _accepted(self, comparison: "_Comparison") -> list[Passed]:
        self._settled |= comparison.settled
        self._renamed |= comparison.renamed
        for place, word in comparison.suspects:
            self.suspects[place].add(word)
        return comparison.passed

    def note(self, at: int, name: str, passed: list[Passed]) -> None:
        for item in passed:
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
    def _periods_then(self) -> tuple[list[Period], list[Period]]:
        """When the recordings ran, and when their modules were imported."""
        runs = self._recordings()
        clocks = [item.clock for run in runs for item in run.invocations if item.clock]
        return [period for run in runs for period in periods_of(run)], [_at_import(clock) for clock in clocks]

    def _is_new_id(self, before: str, after: str) -> bool:
        if self._renamed.get(before, after) != after:
            return False
        old, new = before.replace("-", ""), after.replace("-", "")
        if new in self.new_ids.outside_nodes:
            return True
        return new in self.new_ids.generated and (self._is_older or old in self._generated_then)

    def _is_time_of_each_run(self, before: re.Match[str], after: re.Match[str]) -> bool:
        running, importing = self._periods_then
        now = Period(self.now.started, time.time(), self.now.utc_offset)
        pairs = [(then, now) for then in running]
        pairs += [(then, _at_import(self.now)) for then in importing or running]
        # A reading that was not kept is replayed by a clock that is set back to the start of the recording.
        pairs += [(then, then._replace(utc_offset=now.utc_offset)) for then in running]
        return any(
            then.is_named_by(before, in_utc) and later.is_named_by(after, in_utc)
            for then, later in pairs
            for in_utc in (False, True)
        )

    def _is_enough(self, times: list[Passed]) -> bool:
        """Whether these pieces of one text, each of which names the time of its run, show that a clock was read."""
        new = [item for item in times if (dumps(item.before), dumps(item.after)) not in self.listed]
        if not new:
            return True
        # A step that was given the recorded time again has more likely changed a term, by about the time that passed.
        kinds = ("datetime", "time") if any(_is_number(item.before) for item in new) else ("datetime",)
        if not self.read_the_clock_on_load and any(source.startswith(kinds) for source in self.sources_in_step):
            return False
        return not all(item.before.isalpha() for item in times)  # a weekday alone comes round too often

    def _has_moved_with_the_clock(self, before: str, after: str) -> bool:
        """For two counts of seconds since 1970, or of a finer unit: whether they are as far apart as the runs."""
        moved, now = int(after[:10]) - int(before[:10]), time.time()
        running = self._periods_then[0]
        gaps = [(self.now.started - then.end, now - then.start) for then in running]
        gaps += [(then.start - then.end, then.end - then.start) for then in running]
        return any(least - _CLOCK_SLACK <= moved <= most + _CLOCK_SLACK for least, most in gaps)


def _at_import(clock: Clock) -> Period:
    return Period(clock.loaded, clock.loaded, clock.utc_offset)


class _Comparison:
    """Of one pair of values. Each method says whether its two parts are the same, or are excused."""

    def __init__(self, excuses: Excuses, left: Values, right: Values, is_request: bool) -> None:
        self._excuses, self._left, self._right, self._is_request = excuses, left, right, is_request
        self.passed: list[Passed] = []
        self.renamed: dict[str, str] = {}
        self.suspects: list[tuple[tuple[Path, str, int], str]] = []
        self.settled: set[tuple[Path, Ref, Ref, bool]] = set()

    def of_refs(self, one: Ref | None, other: Ref | None, path: Path) -> bool:
        left, right = self._left, self._right
        if one == other:
            return True
        if path in self._excuses._ignored:
            return self._ignore(one and left.view(one), other and right.view(other))
        if one is None or other is None or class_of(left, one) != class_of(right, other):
            return False
        if (key := (path, one, other, self._is_request)) in self._excuses._settled:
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
        """Of two lists that extend a pair which has passed, only the new items."""
        left, right = self._left, self._right
        bases = [table.parsed(ref)[0] if ref[0] == "#" else None for table, ref in ((left, one), (right, other))]
        if (path, *bases, self._is_request) in self._excuses._settled:
            tails = left.appended(bases[0] or "", one), right.appended(bases[1] or "", other)
            if tails[0] is not None and tails[1] is not None:
                return zip(tails[0], tails[1], strict=True)
        return zip(left.items(one), right.items(other), strict=True)

    def _ignore(self, before: Any, after: Any) -> bool:
        self.passed.append(Passed(brief(before, 200), brief(after, 200), _IGNORED))
        return True

    def of_data(self, before: Any, after: Any, path: Path) -> bool:
        if identical(before, after):
            return True
        if path in self._excuses._ignored:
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
        if is_message(before) and is_message(after) and str(after["id"]) in self._excuses.new_ids.from_real_calls:
            self.passed.append(Passed(before["id"], after["id"], _REAL_CALL))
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
        return (*path, key) in self._excuses._ignored

    def _of_texts(self, before: str, after: str, path: Path) -> bool:
        """Each rule puts back into `after` the recorded pieces that it excuses. Then the two must be equal."""
        if after in self._excuses.new_ids.from_real_calls:
            self.passed.append(Passed(before, after, _REAL_CALL))
            return True
        after = self._put_back(_ID, before, after, self._excuse_id)
        if before != after:
            count = len(self.passed)
            with_recorded_times = self._put_back(TIME, before, after, self._excuse_time)
            if self._excuses._is_enough(self.passed[count:]):
                after = with_recorded_times
            else:
                del self.passed[count:]
        if before != after:
            after = self._put_back(_WORD, before, after, lambda old, new: self._excuse_word(old, new, path))
        return before == after

    def _put_back(
        self, pattern: re.Pattern[str], before: str, after: str, excuse: Callable[[re.Match[str], re.Match[str]], str]
    ) -> str:
        recorded = list(pattern.finditer(before))
        if len(recorded) != sum(1 for _ in pattern.finditer(after)):
            return after
        counterparts = iter(recorded)

        def piece(new: re.Match[str]) -> str:
            old = next(counterparts)
            if old[0] == new[0] or not (why := excuse(old, new)):
                return new[0]
            self.passed.append(Passed(old[0], new[0], why))
            return old[0]

        return pattern.sub(piece, after)

    def _excuse_id(self, before: re.Match[str], after: re.Match[str]) -> str:
        # LangChain marks each id that it generates, as for a message that is made while a module is imported.
        is_marked = all(side.string.endswith(_LANGCHAINS, 0, side.start()) for side in (before, after))
        if not is_marked and not self._excuses._is_new_id(before[0], after[0]):
            return ""
        return _GENERATED if self.renamed.setdefault(before[0], after[0]) == after[0] else ""

    def _excuse_time(self, before: re.Match[str], after: re.Match[str]) -> str:
        is_alike = before.lastgroup == after.lastgroup
        return _CLOCK if is_alike and self._excuses._is_time_of_each_run(before, after) else ""

    def _excuse_word(self, before: re.Match[str], after: re.Match[str], path: Path) -> str:
        """Noise is a word that a second replay has in yet another form, though the code is the same."""
        place, old, new = (path, before.string, before.start()), before[0], after[0]
        if self._excuses.is_probing:
            if not self._may_be_noise(old, new):
                return ""
            self.suspects.append((place, new))
            return _NOISE
        earlier = self._excuses.earlier_suspects.get(place)
        if not earlier or new in earlier or not self._may_be_noise(old, new):
            return ""
        if _is_a_clock(old, new, min(earlier)):
            return _CLOCK if self._excuses._has_moved_with_the_clock(old, new) else ""
        return _NOISE if _is_like(old, new, min(earlier)) else ""

    def _may_be_noise(self, old: str, new: str) -> bool:
        """Only to save a second replay where it could not help: this alone excuses nothing."""
        if _is_number(old) and _is_number(new):
            # A suspect request is answered, so the graph runs on past it. A changed amount should stop it at once.
            return (
                not self._is_request
                or self._excuses.suspects_any_number
                or min(len(old), len(new)) >= _SHORTEST_SUSPECT
            )
        return len(old) == len(new) >= _SHORTEST_SUSPECT and not (old + new).isalpha()


def _is_a_clock(old: str, new: str, other: str) -> bool:
    """Whether these are counts of seconds since 1970, of which those of the two replays lie close together."""
    are_counts = all((found := TIME.fullmatch(word)) and found["epoch"] for word in (old, new, other))
    return are_counts and abs(int(new[:10]) - int(other[:10])) < _LONGEST_REPLAY


def _is_like(old: str, new: str, other: str) -> bool:
    """What two replays agree on is no noise, so the recorded word has to have it too."""
    try:
        then, now, also = abs(float(old)), abs(float(new)), abs(float(other))
    except ValueError:
        parts = [re.split("[-_]", word) for word in (old, new, other)]
        return all(one == two for one, two, three in zip(*parts, strict=False) if two == three and len(two) > 2)
    return not math.isclose(now, also, rel_tol=0.02) or now / 10 <= then <= now * 10


def _is_number(word: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d+)?[a-z]{0,2}", word) is not None
