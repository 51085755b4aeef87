"""Puts a mark in the place of each secret, and of each copy of a redacted text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from statereel.export.copies import KEY_WINDOW, PROSE_WINDOW, REACH, Copies
from statereel.export.masking import MASK, Span, is_named_secret, is_word, secret_spans
from statereel.export.search import Redacted
from statereel.export.versions import LONG, Parts, RecentTexts, changed_stretches
from statereel.model.patches import length_of

COPY = "[redacted]"
_WORD_REACH = 500  # from a password to what tells that it is one, such as the start of a curl command
_FLOAT = re.compile(r"-?\d+(?:\.\d+)?e[-+]\d+|-?\d+\.\d+")


class Hidden(NamedTuple):
    start: int
    end: int
    mark: str


class Hider:
    def __init__(self, secrets: set[str], redacted: Redacted, names: set[str]) -> None:
        """`names` stay as they are."""
        self.words = set(filter(is_word, secrets))
        self.reach = _WORD_REACH if self.words else REACH
        """How far a change to a text can change what is hidden in it."""
        self.copied_in: set[int] = set()
        """The hash of each text that had a copy."""
        self._secrets = Copies(secrets - self.words, KEY_WINDOW)
        self._copies = Copies(redacted.texts, PROSE_WINDOW, redacted.excerpts, redacted.numbers)
        self._vector_items = redacted.vector_items
        self._floats = {float(text) for text in (*secrets, *redacted.texts) if _FLOAT.fullmatch(text)}
        self._short = {name: name for name in names}
        self._long = RecentTexts[list[Hidden]]()

    def text(self, text: str) -> str:
        if len(text) < LONG:
            if text not in self._short:
                self._short[text] = marked(text, self.hidden_in(text))
            return self._short[text]
        like = self._long.take_like(text)
        hidden = self._hidden_after_patch(text, *like) if like else self.hidden_in(text)
        self._long.keep(text, hidden)
        return marked(text, hidden)

    def scalar(self, value: Any, key: str | None) -> Any:
        if isinstance(value, str):
            return MASK if self.is_password(value, key) else self.text(value)
        if type(value) in (int, float) and (cleaned := self.text(str(value)).removeprefix("-")) in (MASK, COPY):
            return cleaned
        return value

    def is_password(self, value: Any, key: str | None) -> bool:
        return isinstance(value, str) and value in self.words and is_named_secret(key, value)

    def vector(self, items: list[float]) -> list[Any]:
        """Its numbers are looked up and not searched as texts, since there may be millions."""
        found = self._floats.intersection(items) | self._vector_items.intersection(items)
        return [self.scalar(item, None) if item in found else item for item in items] if found else items

    def addition(self, ending: str, tail: str) -> str | None:
        """What `tail` adds to the cleaned form of a text with this ending. None if it changes that form too."""
        before, after = (marked(text, self.hidden_in(text)) for text in (ending, ending + tail))
        return after[len(before) :] if after.startswith(before) else None

    def hidden_in(self, text: str) -> list[Hidden]:
        """Found in one pass, so that a mark cannot split what the other search would have found."""
        secrets = [*self._secrets.spans(text), *self._secrets.unfinished(text)]
        copies = list(self._copies.spans(text))
        if any(word in text for word in self.words):
            secrets += secret_spans(text)
        if self._vector_items:
            copies += [match.span() for match in _FLOAT.finditer(text) if float(match[0]) in self._vector_items]
        if copies:
            self.copied_in.add(hash(text))
        return merged([*(Hidden(*span, MASK) for span in secrets), *(Hidden(*span, COPY) for span in copies)])

    def hidden_across(self, texts: list[str]) -> list[Hidden]:
        """In these texts put together, what is hidden and does not lie within one of them."""
        ends = list(accumulate(map(len, texts)))
        ranges: Parts = [[0, len(text)] for text in texts]  # as a patch, each starts anew
        hidden = merged(self._hidden_near("".join(texts), changed_stretches(ranges, len(texts[-1]), self.reach)))
        return [item for item in hidden if ends[bisect_right(ends, item.start)] < item.end]

    def _hidden_after_patch(self, text: str, earlier: str, known: list[Hidden], parts: Parts) -> list[Hidden]:
        """What was hidden stays so, and only the surroundings of each change are searched."""
        hidden, at = list[Hidden](), 0
        for part in parts:
            if not isinstance(part, str):
                hidden += moved(known, part[0], part[1], to=at)
            at += length_of([part])
        return merged([*hidden, *self._hidden_near(text, changed_stretches(parts, len(earlier), self.reach))])

    def _hidden_near(self, text: str, stretches: list[Span]) -> Iterator[Hidden]:
        for start, end in stretches:
            low = max(0, start - self.reach)
            yield from moved(self.hidden_in(text[low : end + self.reach]), start - low, end - low, to=start)


def moved(hidden: list[Hidden], start: int, end: int, to: int) -> Iterator[Hidden]:
    """What is hidden from `start` to `end`, once that stretch begins at `to`."""
    for index in range(bisect_right(hidden, start, key=lambda item: item.end), len(hidden)):
        item = hidden[index]
        if item.start >= end:
            return
        yield Hidden(max(item.start, start) - start + to, min(item.end, end) - start + to, item.mark)


def merged(hidden: Iterable[Hidden]) -> list[Hidden]:
    """In order, with one for each run of them that touch."""
    runs: list[Hidden] = []
    for item in sorted(hidden, key=lambda item: (item.start, item.mark != MASK)):
        if not runs or item.start > runs[-1].end:
            runs.append(item)
        elif item.end > runs[-1].end:
            runs[-1] = Hidden(runs[-1].start, item.end, runs[-1].mark)
    return runs


def marked(text: str, hidden: list[Hidden]) -> str:
    pieces, done = [], 0
    for start, end, mark in hidden:
        pieces += [text[done:start], mark]
        done = end
    return "".join([*pieces, text[done:]])
