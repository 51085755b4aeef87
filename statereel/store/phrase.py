"""A text to search for, in any case, and SQL that spares Python the rows which cannot have it."""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cache

from statereel.errors import Refused

_ESCAPED = re.compile(r'["\\\x00-\x1f]')
# What LIKE would not find in JSON: escapes, letters beyond ASCII and what they fold to (as ß and ligatures do),
# and the signs that join metadata's keys and values.
_NOT_LITERAL = re.compile(r'i\u0307|[^ -~]|["\\]|s{2,}|f+[fil]|[=.]|, ?')
_SELECTIVE = 4
_LONGEST_PATTERN = 100
_BEFORE, _AFTER = 20, 50


class Phrase:
    def __init__(self, text: str) -> None:
        self.folded = text.strip().casefold()
        if not self.folded:
            raise Refused("The text to search for is empty. Give a thread id, a metadata value or words of a message.")
        self._unescaped = max(_ESCAPED.split(self.folded), key=len)
        literal = max(_NOT_LITERAL.split(self.folded), key=len)[:_LONGEST_PATTERN]
        globs = _globs(self.folded) if len(literal) < _SELECTIVE and not self.folded.isascii() else []
        self._globs = {f"glob{n}": glob for n, glob in enumerate(globs)}
        self.parameters = {"like": f"%{literal.replace('%', '_')}%"} | self._globs

    def sql(self, column: str) -> str:
        """A test, with `parameters`, that passes any JSON with the phrase in it."""
        text = f"CAST({column} AS TEXT)"
        if not self._globs:
            return f"{text} LIKE :like"
        # JSON that holds a lone surrogate has all its wide characters escaped.
        tests = [*(f"{text} GLOB :{name}" for name in self._globs), f"{text} GLOB '*\\ud*'"]
        return f"({' OR '.join(tests)})"

    def may_be_in(self, json_text: str) -> bool:
        """Quicker than parsing it."""
        return self._unescaped in json_text.casefold() or "\\ud" in json_text

    def around(self, text: str) -> str:
        """The phrase with some of what surrounds it, on one line; empty if the text does not have it."""
        folded = text.casefold()
        at = folded.find(self.folded)
        if at < 0:
            return ""
        if len(folded) != len(text):
            at = bisect_left(range(len(text)), at, key=lambda place: len(text[:place].casefold()))
        start, end = max(0, at - _BEFORE), at + min(len(self.folded), _AFTER) + _AFTER
        piece = " ".join(text[start:end].split())
        return f"{'…' if start else ''}{piece}{'…' if end < len(text) else ''}"


def _globs(folded: str) -> list[str]:
    """For its longest word beyond ASCII, one pattern for each case of the first letter: SQLite seeks that quickly."""
    cases, in_expansions = _foldings()
    words = "".join(" " if char.isascii() or char in in_expansions else char for char in folded)
    word = max(re.split("[ \ud800-\udfff]", words), key=len)[:_LONGEST_PATTERN]
    if not word:
        return []
    rest = "".join(f"[{char}{cases.get(char, '')}]" for char in word[1:])
    return [f"*{first}{rest}*" for first in word[0] + cases.get(word[0], "")]


@cache
def _foldings() -> tuple[dict[str, str], set[str]]:
    """The characters that fold to each, and those that come of folding one into several."""
    cases: dict[str, str] = defaultdict(str)
    in_expansions: set[str] = set()
    for char in map(chr, range(0x80, 0x1F000)):
        folded = char.casefold()
        if len(folded) > 1:
            in_expansions.update(folded)
        elif folded != char:
            cases[folded] += char
    return cases, in_expansions
