"""Stores a list, a text or bytes as "parts": ranges of an earlier version (the base), plus what is new."""

import sys
from collections.abc import Callable, Iterable, Sequence
from operator import eq
from typing import Any, AnyStr, NamedTuple

Range = list[int]
"""[start, end] in the base."""

_SHORTEST_RANGE = 40  # characters or bytes; a shorter range takes as much space as it saves
_MOST_SEARCHES = 24  # each may read the whole base
_NEARBY = 500
_WORTH_A_SEARCH = 500  # the most characters of the base to search for each character that may be saved
_MOST_RANGES = 2_000


def common_length(
    one: Sequence[Any],
    start: int,
    other: Sequence[Any],
    other_start: int,
    same: Callable[[Any, Any], bool] = eq,
    most: int = sys.maxsize,
) -> int:
    """Returns how many items two sequences have in common from these starting positions.

    It compares slices, so that the loop over the items runs in C.
    """

    def agrees(low: int, high: int) -> bool:
        return same(one[start + low : start + high], other[other_start + low : other_start + high])

    return _gallop(min(most, len(one) - start, len(other) - other_start), agrees)


def _gallop(most: int, agrees: Callable[[int, int], bool]) -> int:
    """Returns the length, up to `most`, over which `agrees` holds. Its steps grow until one fails, then halve."""
    done, step, is_growing = 0, 8, True
    while done < most and step:
        end = min(most, done + step)
        if agrees(done, end):
            done = end
            if is_growing:
                step = min(step * 8, 1 << 18)
        else:
            step, is_growing = (end - done) // 2, False
    return done


# Lists


def list_parts(base: list[str], items: list[str]) -> list[str | Range]:
    """Returns the parts that build `items` from `base`."""
    parts: list[str | Range] = []
    at = common_length(base, 0, items, 0)
    if at:
        parts.append([0, at])
    if at == len(base):
        return parts + items[at:]
    position = dict(zip(base, range(len(base)), strict=True))
    while at < len(items):
        start = position.get(items[at])
        if start is None:
            parts.append(items[at])
            at += 1
        else:
            length = common_length(base, start, items, at)
            parts.append([start, start + length])
            at += length
    return parts


def patch_list(items: list[str], parts: list[str | Range]) -> None:
    """Applies the parts to `items` in place, so that a long chain of appends does not copy the list each time."""
    keep = _head(parts)
    tail: list[str] = []
    for part in parts[1:] if keep else parts:
        if isinstance(part, str):
            tail.append(part)
        else:
            tail.extend(items[part[0] : part[1]])
    items[keep:] = tail


def _head(parts: Sequence[Any]) -> int:
    """Returns the length of the first part if that is a range from the start of the base, and otherwise 0."""
    return int(parts[0][1]) if parts and isinstance(parts[0], list) and parts[0][0] == 0 else 0


# Texts and bytes


def text_parts(base: AnyStr, text: AnyStr) -> list[AnyStr | Range]:
    """Returns the parts that build `text` from `base`."""
    parts: list[AnyStr | Range] = []
    done = 0
    for start, base_start, length in sorted(_Matcher(base, text).matches()):
        if start > done:
            parts.append(text[done:start])
        parts.append([base_start, base_start + length])
        done = start + length
    if done < len(text):
        parts.append(text[done:])
    return parts


class _Gap(NamedTuple):
    """A stretch of the text that has no match yet, and the stretch of the base between the neighbouring matches."""

    low: int
    high: int
    base_low: int
    base_high: int


class _Matcher:
    """Finds a piece of the text in the base, widens it both ways, and does the same on each side of it."""

    def __init__(self, base: Any, text: Any) -> None:
        self._base, self._text = base, text
        self._searches = _MOST_SEARCHES

    def matches(self) -> list[tuple[int, int, int]]:
        """Returns each match as its start in the text, its start in the base, and its length."""
        found: list[tuple[int, int, int]] = []
        gaps = [_Gap(low=0, high=len(self._text), base_low=0, base_high=len(self._base))]
        while gaps and len(found) < _MOST_RANGES:
            gap = gaps.pop()
            if gap.high - gap.low >= _SHORTEST_RANGE and (match := self._match(gap)):
                found.append(match)
                start, base_start, length = match
                gaps.append(_Gap(gap.low, start, gap.base_low, base_start))
                gaps.append(_Gap(start + length, gap.high, base_start + length, gap.base_high))
        return found

    def _match(self, gap: _Gap) -> tuple[int, int, int] | None:
        low, high = gap.low, gap.high
        base, text, room = self._base, self._text, high - low - _SHORTEST_RANGE
        places = list(dict.fromkeys(low + room * quarter // 4 for quarter in (0, 4, 2, 1, 3)))
        for at in places:
            # Most pieces are where they were, counted from one side of the gap or from the other.
            for base_at in (gap.base_low + at - low, gap.base_high - (high - at)):
                if base_at >= 0 and base.startswith(text[at : at + _SHORTEST_RANGE], base_at):
                    return self._widened(at, base_at, low, high)
        for at in places[2:] or places:
            if (base_at := self._find(text[at : at + _SHORTEST_RANGE], gap, at)) >= 0:
                return self._widened(at, base_at, low, high)
        return None

    def _find(self, piece: Any, gap: _Gap, at: int) -> int:
        """Searches near the expected position first. The whole base is searched only if the gap is long enough."""
        expected = gap.base_low + at - gap.low
        found: int = self._base.find(piece, max(0, expected - _NEARBY), expected + _NEARBY)
        if found < 0 and self._searches and (gap.high - gap.low) * _WORTH_A_SEARCH >= len(self._base):
            self._searches -= 1
            found = self._base.find(piece)
        return found

    def _widened(self, at: int, base_at: int, low: int, high: int) -> tuple[int, int, int]:
        base, text = self._base, self._text
        after = _gallop(high - at, lambda a, b: base.startswith(text[at + a : at + b], base_at + a))
        before = _gallop(min(at - low, base_at), lambda a, b: base.startswith(text[at - b : at - a], base_at - b))
        return at - before, base_at - before, before + after


def patched(whole: AnyStr, patches: Iterable[Sequence[AnyStr | Range]]) -> AnyStr:
    """Returns the text after applying each patch in turn. A patch that only changes the end copies nothing."""
    pieces, length, empty = [whole], len(whole), whole[:0]
    for parts in patches:
        keep, rest = _head(parts), [part for part in parts[1:] if not isinstance(part, list)]
        if keep and len(rest) == len(parts) - 1:
            while length > keep:
                last = pieces.pop()
                length -= len(last)
                if length < keep:
                    pieces.append(last[: keep - length])
                    length = keep
            pieces += rest
        else:
            whole = empty.join(pieces)
            pieces = [whole[part[0] : part[1]] if isinstance(part, list) else part for part in parts]
        length = length_of(parts)
    return empty.join(pieces)


def length_of(parts: Sequence[str | bytes | Range]) -> int:
    """Returns the length of the text that these parts build."""
    return sum(part[1] - part[0] if isinstance(part, list) else len(part) for part in parts)


def kept_by(parts: Sequence[str | bytes | Range]) -> int:
    """Returns how much of that text comes from the base."""
    return sum(part[1] - part[0] for part in parts if isinstance(part, list))
