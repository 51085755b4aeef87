"""Finds some numbers in a text by their value, however they are written."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal

from statereel.export.masking import Span

_BETWEEN_THOUSANDS = "_'’ +\u00a0\u2009\u202f"
_RUN = re.compile(rf"\d+(?:[.,{_BETWEEN_THOUSANDS}]\d+)*")
_GROUP, _DECIMALS = re.compile(r"\d+"), re.compile(r"\.\d")
_SUFFIX = re.compile(r"[eE]([-+]?\d{1,3})(?!\d)|\s?(%)")
_NOTATIONS = [
    re.compile(
        rf"(?P<whole>\d+|\d{{1,3}}(?P<between>[{comma}{_BETWEEN_THOUSANDS}])(?:\d{{2,3}}(?P=between))*\d{{3}})"
        rf"(?:[{point}](?P<fraction>\d+))?"
    )
    for point, comma in (".,", ",.")
]
_ONLY_A_NUMBER = re.compile(r"[-+]?[$€£¥₹]?[-+]?((?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?(?:e[-+]\d{1,3})?)")
_LONGEST, _MOST_GROUPS = 60, 8
_FEWEST_DIGITS = 3  # a number with fewer, such as 42, is in most texts by chance


def number_in(text: str) -> Decimal | None:
    """The size of the number that this whole text is, as in "49.90" or "$1,250"."""
    match = _ONLY_A_NUMBER.fullmatch(text) if len(text) <= _LONGEST else None
    return Decimal(match[1].replace(",", "")) if match else None


class Numbers:
    def __init__(self, values: Iterable[Decimal]) -> None:
        self._values = sorted(set(values))

    def spans(self, text: str) -> Iterator[Span]:
        """A comma or a space may be inside a number or between two, so every way to cut a row of digits is tried."""
        for run in _RUN.finditer(text) if self._values else ():
            groups = [group.span() for group in _GROUP.finditer(text, *run.span())]
            for first, (start, _) in enumerate(groups):
                for _, end in groups[first : first + _MOST_GROUPS]:
                    if end - start <= _LONGEST:
                        yield from self._read(text, start, end)

    def _read(self, text: str, start: int, end: int) -> Iterator[Span]:
        suffix, may_be_rounded = _SUFFIX.match(text, end), not _DECIMALS.match(text, end)
        for match in filter(None, (notation.fullmatch(text, start, end) for notation in _NOTATIONS)):
            whole, fraction = "".join(_GROUP.findall(match["whole"])), match["fraction"] or ""
            if not fraction and len(whole.lstrip("0")) < _FEWEST_DIGITS and not (suffix and suffix[1]):
                continue
            if self._has(Decimal(f"{whole}.{fraction}"), may_be_rounded):
                yield start, end
            if suffix and self._has(Decimal(f"{whole}.{fraction}e{suffix[1] or -2}"), may_be_rounded):
                yield start, suffix.end() if suffix[1] else end

    def _has(self, written: Decimal, may_be_rounded: bool) -> bool:
        """Whether it is one of the values, or one of them rounded to at least three digits."""
        _, digits, exponent = written.as_tuple()
        slack = Decimal(5).scaleb(int(exponent) - 1) if may_be_rounded and len(digits) >= _FEWEST_DIGITS else 0
        at = bisect_left(self._values, written)
        # A float has 17 digits. What a format writes after those is noise.
        slack = max(slack, written.scaleb(-15)) if int(exponent) < 0 else slack
        return any(abs(value - written) <= slack for value in self._values[max(0, at - 1) : at + 1])
