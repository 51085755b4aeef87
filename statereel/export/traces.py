"""Looks for what is left of some texts, to check the work of copies.py.

It shares no code with that, or it would miss the same things. It lets the standard library undo escapes, and compares
only letters and digits. So it finds more than could safely be removed.
"""

import html
import re
import unicodedata
from base64 import urlsafe_b64decode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from urllib.parse import unquote

_COMPARED = 32  # of a long text, its first letters and digits
_SHORTEST_BARE, _HEAD, _TELLING_DIGITS = 4, 3, 4
# Outside the Latin script, a word may end after any letter.
_WORD = re.compile(r"[A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u036f\u1e00-\u1eff]+|[^\W_]")
_BACKSLASHED = re.compile(r"(?:\\+(?:[nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))+")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{6,}={0,2}")
_ID = re.compile(r"\b(?=\d*[a-f])[0-9a-f]{4,}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_NUMBER = re.compile(r"[0-9]+(?:[.,'_][0-9]+)*")
_PLAIN_NUMBER = re.compile(r"-?[0-9,]*[0-9](?:\.[0-9]+)?")


class Traces:
    def __init__(self, texts: Iterable[str]) -> None:
        self._literal: set[str] = set()
        self._starts: dict[str, set[str]] = defaultdict(set)
        self._values: set[float] = set()
        self._digits: set[str] = set()
        for text in texts:
            bare = "".join(map(_bare, _WORD.findall(text[: 10 * _COMPARED])))[:_COMPARED]
            if _PLAIN_NUMBER.fullmatch(text):
                self._values.add(abs(float(text.replace(",", ""))))
                self._digits.add(_significant(text))
            elif len(bare) >= min(len(text), _SHORTEST_BARE):
                self._starts[bare[:_HEAD]].add(bare)
            else:  # such as "C++"
                self._literal.add(text)

    def found_in(self, text: str) -> set[str]:
        """Each as it reads there, once escapes are undone."""
        found: set[str] = set()
        for reading in _readings(text):
            found.update(item for item in self._literal if item in reading)
            found.update(self._words(reading) if self._starts else ())
            found.update(self._numbers(reading) if self._values else ())
        return found

    def _words(self, text: str) -> Iterator[str]:
        words = list(map(_bare, _WORD.findall(text)))
        joined, edges = "".join(words), [0, *accumulate(map(len, words))]
        numbers, places = {edge: number for number, edge in enumerate(edges)}, list[re.Match[str]]()
        for first, at in enumerate(edges[:-1]):
            for length in range(1, min(_HEAD, len(joined) - at) + 1):
                for bare in self._starts.get(joined[at : at + length], ()):
                    if joined.startswith(bare, at) and (len(bare) == _COMPARED or at + len(bare) in numbers):
                        places = places or list(_WORD.finditer(text))
                        last = next(n for n in range(first, len(words)) if edges[n + 1] >= at + len(bare))
                        yield text[places[first].start() : places[last].end()]

    def _numbers(self, text: str) -> Iterator[str]:
        """Those that are equal, or have the same digits with the point elsewhere, as an amount in cents has."""
        for whole in _NUMBER.findall(_ID.sub(" ", text)):
            for number in {whole, *whole.split(",")}:
                digits = _significant(number)
                is_equal = _PLAIN_NUMBER.fullmatch(number) and float(number.replace(",", "")) in self._values
                if is_equal or (len(digits) >= _TELLING_DIGITS and digits in self._digits):
                    yield number


def _significant(number: str) -> str:
    return re.sub("[^0-9]", "", number).strip("0")


@lru_cache(maxsize=50_000)
def _bare(word: str) -> str:
    """Less its accents and its case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def _readings(text: str) -> set[str]:
    plain = text
    for _ in range(3):
        plain = html.unescape(unquote(_BACKSLASHED.sub(_unescaped, plain)))
    readings = {text, plain}
    for word in _BASE64.findall(plain):
        if not word.islower() and not word.istitle():
            with suppress(ValueError):
                decoded = urlsafe_b64decode(word + "==").decode()
                readings.update([decoded] if "".join(decoded.split()).isprintable() and len(decoded) > 8 else ())
    return readings


def _unescaped(escapes: re.Match[str]) -> str:
    characters = re.sub(r"\\+", r"\\", escapes[0]).encode().decode("unicode_escape")
    with suppress(UnicodeError):
        return characters.encode("latin-1").decode()  # the repr of bytes
    return characters.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
