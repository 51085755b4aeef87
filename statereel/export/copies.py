"""Finds copies of some texts in others: whole, escaped, formatted, in another case, or cut short."""

import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from urllib.parse import quote

from statereel.export.escapes import Rewritten, as_words, base64_texts, unescaped
from statereel.export.masking import Span
from statereel.export.numbers import Numbers, number_in

# Prose shares long phrases by chance, and a key does not.
PROSE_WINDOW, KEY_WINDOW = 24, 12
REACH = 240
"""No text further than this from a place has a say in whether a copy stands there."""

_ELLIPSIS = re.compile(r"…|\.\.\.")
_SHORTEST_CUT, _SHORTEST_TELLING = 3, 6
_SHORTEST_UNFINISHED = 5
_SHORTEST_IN_WORDS = 4  # less its punctuation, "C++" would be any c
_SHORTEST_IN_A_WORD = 10  # a shorter text inside a longer word, number or id is there by chance
_MOST_WINDOWS = 500_000  # beyond this they overlap less, to bound memory
_FEW = 200  # so few are found faster one by one than by looking up every position
_ESCAPE_BEFORE = re.compile(r"(?:\\[nrt]|\\x[0-9a-f]{2}|%[0-9a-f]{2})$")
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z ]*")
_MORE_OF_A_KEY = re.compile(r"[\w/+=-]|[.:]\S")
_WORD = re.compile(r"[a-z0-9]*")


class Copies:
    def __init__(
        self, texts: Collection[str], window: int, excerpts: Collection[str] = (), numbers: Collection[Decimal] = ()
    ) -> None:
        """Texts are looked for as they are, and by their words alone. `numbers` are looked for by value."""
        self._exact = _Pieces(_all_forms(texts), _all_forms(excerpts), window)
        self._words = _Pieces(set(map(_words_of, texts)), set(map(_words_of, excerpts)), window)
        self._numbers = Numbers(numbers)
        self._is_empty = not (texts or excerpts or numbers)

    def spans(self, text: str) -> Iterator[Span]:
        if self._is_empty:
            return
        yield from self._spans(text)
        yield from (span for span, decoded in base64_texts(text) if any(self._spans(decoded)))

    def unfinished(self, text: str) -> Iterator[Span]:
        return self._exact.unfinished(text)

    def _spans(self, text: str) -> Iterator[Span]:
        plain = unescaped(text)
        words = as_words(plain)
        yield from self._exact.spans(text)
        for start, end in self._words.spans(words.text):  # a space at either end stands for punctuation, which stays
            yield words.original(start + (words.text[start] == " "), end - (words.text[end - 1] == " "))
        for reading in [plain] if plain.text == text else [plain, Rewritten(text)]:
            for start, end in self._numbers.spans(reading.text):
                if _is_edge(reading.text, start) and _is_edge(reading.text, end):
                    yield reading.original(start, end)


def _words_of(text: str) -> str:
    """Nothing for a number, which is not its words: 5.0 is no copy of "5, 0"."""
    words = as_words(unescaped(text)).text.strip()
    return words if len(words) >= min(len(text), _SHORTEST_IN_WORDS) and number_in(text) is None else ""


class _Pieces:
    def __init__(self, texts: set[str], excerpts: set[str], window: int) -> None:
        """Any `window` characters in a row of a text count as a copy. Shorter pieces count only at its ends.

        `excerpts` are from inside a text, so how they start tells nothing.
        """
        whole, inner = ({_lower(text) for text in some if text} for some in (texts, excerpts))
        forms = whole | inner
        self._window = window
        self._windows: set[str] = set()
        stride = min(window // 2, 1 + sum(map(len, forms)) // _MOST_WINDOWS)
        for form in forms:
            if len(form) >= window:
                self._windows.update(form[at : at + window] for at in range(0, len(form) - window, stride))
                self._windows.add(form[-window:])
        # Sorted, the ends backwards, so that a piece of any length is found by bisection.
        self._starts = sorted({form[: window - 1] for form in whole})
        self._ends = sorted({form[:-window:-1] for form in forms})
        self._short = {form for form in whole if len(form) < window}
        self._lengths = sorted({*map(len, self._short), *range(_SHORTEST_TELLING, window)})
        self._heads = {form[:_SHORTEST_CUT] for form in whole}
        self._first = re.compile(f"[{re.escape(''.join({head[0] for head in self._heads}))}]") if whole else None

    def spans(self, text: str) -> Iterator[Span]:
        if not self._ends:
            return
        text = _lower(text)
        for start in _positions(text, self._windows):
            yield start, start + self._window
        for start in self._candidates(text):
            yield from ((start, end) for end in self._ends_from(text, start))
        for mark in _ELLIPSIS.finditer(text):
            for length in range(_SHORTEST_CUT, self._window):
                start, end = mark.start() - length, mark.end() + length
                if start >= 0 and _begins_any(text[start : mark.start()], self._starts) and _is_edge(text, start):
                    yield start, mark.start()
                if end <= len(text) and _begins_any(text[mark.end() : end][::-1], self._ends) and _is_edge(text, end):
                    yield mark.end(), end

    def unfinished(self, text: str) -> Iterator[Span]:
        """Where one of the texts starts and breaks off, as a key that came piece by piece, unless it is plain words."""
        lower = _lower(text) if self._ends else ""
        for start in self._candidates(lower) if lower else ():
            for end in range(start + _SHORTEST_UNFINISHED, min(len(text) + 1, start + self._window)):
                if not _begins_any(lower[start:end], self._starts):
                    break
                if not _MORE_OF_A_KEY.match(text, end) and not _PLAIN_WORDS.fullmatch(text, start, end):
                    yield start, end

    def _ends_from(self, text: str, start: int) -> Iterator[int]:
        """Where a short text, or the telling start of any, ends if it begins here."""
        is_at_edge = _is_edge(text, start)
        for length in self._lengths:
            if length < _SHORTEST_IN_A_WORD and not is_at_edge:
                continue
            piece = text[start : start + length]
            if len(piece) < length or (length >= _SHORTEST_TELLING and not _begins_any(piece, self._starts)):
                return
            is_copy = piece in self._short or (length >= _SHORTEST_TELLING and _is_telling(piece))
            if is_copy and (length >= _SHORTEST_IN_A_WORD or _is_edge(text, start + length)):
                yield start + length

    def _candidates(self, text: str) -> Iterable[int]:
        """Where one of the texts may start."""
        if len(self._heads) <= _FEW or self._first is None:
            return {at for head in self._heads for at in _positions(text, [head])}
        places, heads = [match.start() for match in self._first.finditer(text)], self._heads
        return [at for at in places if text[at : at + 3] in heads or text[at : at + 2] in heads or text[at] in heads]


def _begins_any(piece: str, ordered: list[str]) -> bool:
    at = bisect_left(ordered, piece)
    return at < len(ordered) and ordered[at].startswith(piece)


def _all_forms(texts: Iterable[str]) -> set[str]:
    return {form for text in texts for form in _forms(text.strip())}


def _forms(text: str) -> set[str]:
    forms = {text, repr(text)[1:-1], json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    if len(text) < 200:
        forms |= {quote(text, safe="", errors="replace"), repr(text.encode(errors="replace"))[2:-1]}
    return forms


def _lower(text: str) -> str:
    return text.replace("İ", "I").lower()  # the one letter that would grow, and so move every position after it


def _is_telling(start: str) -> bool:
    """Whether the start of a text, of six characters or more, is unlikely to be there by chance."""
    return len(start) >= 12 or sum(map(str.isdigit, start)) >= 3


def _positions(text: str, pieces: Collection[str]) -> Iterator[int]:
    """Where any of these pieces starts. They are all of one length."""
    if len(pieces) <= _FEW:
        for piece in pieces:
            at = text.find(piece)
            while at >= 0:
                yield at
                at = text.find(piece, at + 1)
    else:
        length = len(next(iter(pieces)))
        yield from [at for at in range(len(text) - length + 1) if text[at : at + length] in pieces]


def _is_edge(text: str, at: int) -> bool:
    pair = text[max(0, at - 1) : at + 1]
    if len(pair) < 2 or not (pair.isascii() and pair.isalnum()) or _ESCAPE_BEFORE.search(text[max(0, at - 4) : at]):
        return True
    if pair.isalpha() or pair.isdigit():
        return False
    word = _word_at(text[max(0, at - 40) : at][::-1])[::-1] + _word_at(text[at : at + 40])
    is_id = re.fullmatch(r"r?[0-9a-f]{4,}", word) or len(re.findall(r"\d+", word)) > 1
    return not is_id


def _word_at(text: str) -> str:
    return next(_WORD.finditer(text))[0]
