"""Reads the versions of a long text by what changed in each. There may be thousands, of megabytes each."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from statereel.export.contents import is_vector, unpacked
from statereel.export.masking import PRIVATE_KEY, Span
from statereel.model import patches
from statereel.model.appends import as_append
from statereel.model.values import Ref, Values

T = TypeVar("T")
Parts = Sequence[str | patches.Range]

LONG = 1_000
_SAMPLE = 60
_MOST_TEXTS, _MOST_ENDINGS = 16, 256
_SLACK = 4  # times the reach: how far an excerpt may be widened, so as not to cut a word or a key
_WORD = re.compile(r"[!-~]*")


class Excerpt(str):
    """A piece of a text that does not begin where the text does."""


class RecentTexts(Generic[T]):
    """The last few long texts, each with what is known of it."""

    def __init__(self) -> None:
        self._entries: deque[tuple[str, T]] = deque(maxlen=_MOST_TEXTS)

    def keep(self, text: str, known: T) -> None:
        self._entries.appendleft((text, known))

    def take_like(self, text: str) -> tuple[str, T, Parts] | None:
        """One that makes up most of `text`, what is known of it, and `text` as a patch of it."""
        middle = len(text) // 2
        samples = text[:_SAMPLE], text[-_SAMPLE:], text[middle : middle + _SAMPLE]
        for at, (earlier, known) in enumerate(self._entries):
            if len(earlier) > 4 * len(text):  # searching it would cost more than reading the text
                continue
            if earlier.startswith(samples[0]) or earlier.endswith(samples[1]) or samples[2] in earlier:
                parts = patches.text_parts(earlier, text)
                if patches.kept_by(parts) >= middle:
                    del self._entries[at]
                    return earlier, known, parts
        return None


def changed_stretches(parts: Parts, earlier_length: int, reach: int) -> list[Span]:
    """The places of a patched text that are within `reach` of something new, moved or deleted."""
    changes: list[Span] = []
    at, earlier_at = 0, 0
    for part in parts:
        length = patches.length_of([part])
        if isinstance(part, str):
            changes.append((at, at + length))
        else:
            if part[0] != earlier_at:
                changes.append((at, at))
            earlier_at = part[1]
        at += length
    if earlier_at != earlier_length:
        changes.append((at, at))
    stretches: list[Span] = []
    for start, end in changes:
        start = max(0, start - reach)
        if stretches and start <= stretches[-1][1]:
            start = stretches.pop()[0]
        stretches.append((start, min(at, end + reach)))
    return stretches


class Endings:
    """The last characters of strings that grow at their end."""

    def __init__(self, table: Values, length: int) -> None:
        self._table, self._length = table, length
        self._known: dict[Ref, str] = {}

    def before(self, ref: Ref, base: Ref, tail: str) -> str:
        """The ending of `base`, which `tail` makes into `ref`."""
        ending: str = self._known[base] if base in self._known else self._table.view(base)[-self._length :]
        self._known[ref] = (ending + tail)[-self._length :]
        if len(self._known) > _MOST_ENDINGS:
            del self._known[next(iter(self._known))]
        return ending


class Reader:
    """Gives leaves as plain data, less much of what it has given before.

    A long text may come as a list of excerpts. Any `reach` characters in a row of it are in one of them, or were given
    before.
    """

    def __init__(self, table: Values, reach: int) -> None:
        self._table, self._reach = table, reach
        self._read: set[Ref] = set()
        self._texts = RecentTexts[None]()
        self._endings = Endings(table, (_SLACK + 2) * reach)
        self._lists: deque[tuple[Ref, list[Any]]] = deque(maxlen=_MOST_TEXTS)

    def view(self, ref: Ref) -> Any:
        table = self._table
        self._read.add(ref)
        if (append := as_append(table, ref)) and append[0] in self._read:
            ending = self._endings.before(ref, *append)
            text = ending + append[1]
            return self._excerpt(text, max(0, len(ending) - self._reach), len(text))
        value = table.view(ref)
        if table.size(ref) < LONG:
            return value
        return self._shortened(self._new_items(ref, value) if isinstance(value, list) else value)

    def blob(self, ref: Ref) -> Any:
        return self._shortened(unpacked(self._table, ref))

    def _new_items(self, ref: Ref, items: list[Any]) -> list[Any]:
        base = self._table.nodes[ref].base
        earlier = next((known for other, known in self._lists if other == base), [])
        self._lists.append((ref, items))
        # With one that was there, so that a name and its value stay together.
        return items[max(0, patches.common_length(earlier, 0, items, 0) - 1) :]

    def _shortened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._shortened(part) for key, part in value.items()}
        if isinstance(value, list) and not is_vector(value):
            return [self._shortened(part) for part in value]
        if not isinstance(value, str) or len(value) < max(LONG, self._reach):
            return value
        like = self._texts.take_like(value)
        self._texts.keep(value, None)
        if like is None:
            return value
        earlier, _, parts = like
        return [self._excerpt(value, *stretch) for stretch in changed_stretches(parts, len(earlier), self._reach)]

    def _excerpt(self, text: str, start: int, end: int) -> str:
        low, high = max(0, start - _SLACK * self._reach), end + _SLACK * self._reach
        if text.find(PRIVATE_KEY, low, end) >= 0:  # its lines are known only by this one
            start, end = max(0, low - len(PRIVATE_KEY) * 3), high
        else:
            start -= len(next(_WORD.finditer(text[low:start][::-1]))[0])
            end += len(next(_WORD.finditer(text, end, high))[0]) + 1
        return Excerpt(text[start:end]) if start else text[:end]
