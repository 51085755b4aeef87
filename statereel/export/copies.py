"""Finds copies of some texts in others: whole, escaped, in another case, or cut short."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import quote

from statereel.export.masking import Span

_ELLIPSIS = re.compile(r"…|\.\.\.")
_SHORTEST_CUT = 3
_MOST_WINDOWS = 500_000  # beyond this they overlap less, to bound memory
_FEW = 200  # so few are found faster one by one than by looking up every position
_ESCAPE_BEFORE = re.compile(r"(?:\\[nrt]|\\x[0-9a-f]{2}|%[0-9a-f]{2})$")
_WORD = re.compile(r"[a-z0-9]*")


class Copies:
    def __init__(self, texts: Iterable[str], window: int) -> None:
        """Any `window` characters in a row of a text count as a copy. Shorter pieces count only at its ends."""
        forms = {_lower(form) for text in texts for form in _forms(text.strip()) if form}
        self._window = window
        self._whole = {form for form in forms if len(form) < window}
        self._starts, self._ends, self._windows = set[str](), set[str](), set[str]()
        stride = min(window // 2, 1 + sum(map(len, forms)) // _MOST_WINDOWS)
        for form in forms:
            lengths = range(_SHORTEST_CUT, min(window, len(form) + 1))
            self._starts.update(form[:length] for length in lengths)
            self._ends.update(form[-length:] for length in lengths)
            if len(form) >= window:
                self._windows.update(form[at : at + window] for at in range(0, len(form) - window, stride))
                self._windows.add(form[-window:])
        self._whole |= {start for start in self._starts if _is_telling(start)}
        self._lengths: dict[str, set[int]] = {}
        for text in self._whole:
            self._lengths.setdefault(text[:_SHORTEST_CUT], set()).add(len(text))

    def spans(self, text: str) -> Iterator[Span]:
        text = _lower(text)
        for start in _positions(text, self._windows):
            yield start, start + self._window
        for start, head in _heads(text, self._lengths):
            for length in self._lengths[head]:
                end = start + length
                if end <= len(text) and text[start:end] in self._whole and _stands_alone(text, start, end):
                    yield start, end
        for mark in _ELLIPSIS.finditer(text) if self._starts else ():
            for length in range(_SHORTEST_CUT, self._window):
                start, end = mark.start() - length, mark.end() + length
                if start >= 0 and text[start : mark.start()] in self._starts and _is_edge(text, start):
                    yield start, mark.start()
                if end <= len(text) and text[mark.end() : end] in self._ends and _is_edge(text, end):
                    yield mark.end(), end


def replaced(text: str, spans: Iterable[Span], mark: str) -> str:
    """The text with one mark for each run of spans that touch."""
    pieces, done = [], None
    for start, end in sorted(spans):
        if done is None or start > done:
            pieces += [text[done or 0 : start], mark]
        done = max(end, done or 0)
    return "".join([*pieces, text[done or 0 :]])


def _forms(text: str) -> set[str]:
    forms = {text, repr(text)[1:-1], json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    if len(text) < 200:
        forms |= {quote(text, safe="", errors="replace"), repr(text.encode(errors="replace"))[2:-1]}
    return forms


def _lower(text: str) -> str:
    return text.replace("İ", "I").lower()  # the one letter that would grow, and so move every position after it


def _is_telling(start: str) -> bool:
    """Whether the start of a text is unlikely to be there by chance."""
    return len(start) >= 12 or (len(start) >= 6 and sum(map(str.isdigit, start)) >= 3)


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


def _heads(text: str, heads: Collection[str]) -> Iterator[tuple[int, str]]:
    if len(heads) <= _FEW:
        yield from ((at, head) for head in heads for at in _positions(text, [head]))
    else:
        for length in range(1, _SHORTEST_CUT + 1):
            yield from [(at, head) for at in range(len(text)) if (head := text[at : at + length]) in heads]


def _stands_alone(text: str, start: int, end: int) -> bool:
    """A short text inside a longer word, number or id is there by chance."""
    return end - start >= 10 or (_is_edge(text, start) and _is_edge(text, end))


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
