"""Copies values into a new table, with "[masked]" or "[redacted]" in place of each secret and redacted text.

A value that is stored as a patch is cleaned by patching its cleaned base, so the cost follows what changed.
"""

import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from statereel.export.redaction.contents import (
    LONG,
    EarlierDicts,
    Endings,
    RecentTexts,
    TextPatch,
    changed_ranges,
    is_vector,
    without_body,
)
from statereel.export.redaction.copies import KEY_WINDOW, PROSE_WINDOW, REACH, Copies, Fragments
from statereel.export.redaction.secret_patterns import MASK, Span, is_named_secret, is_word, secret_spans
from statereel.export.redaction.secret_search import Redacted
from statereel.model.deltas import length_of, patch_list
from statereel.model.json_text import dumps
from statereel.model.messages import calls_of
from statereel.model.records import Write
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Node, Part, Ref, Values, as_append, is_string

COPY = "[redacted]"
_WORD_REACH = 500  # characters from a password to what identifies it, such as the start of a curl command
_FLOAT = re.compile(r"-?\d+(?:\.\d+)?e[-+]\d+|-?\d+\.\d+")

REDACTED = {"$type": "redacted", "repr": "left out of this export"}
_MOST_BASES = 8  # how far back to look for a cleaned base, since the nearest may not be in the export
_FIXED_IN_A_MESSAGE = ("type", "status", "usage_metadata")


class _HiddenRange(NamedTuple):
    """A range of a text, and the mark that replaces it."""

    start: int
    end: int
    mark: str


class Hider:
    """Replaces secrets, and copies of redacted values, in texts and numbers."""

    def __init__(self, secrets: set[str], redacted: Redacted, names: set[str]) -> None:
        """`names` are texts that are never changed, such as the names of nodes and fields."""
        self.words = set(filter(is_word, secrets))
        self.reach = _WORD_REACH if self.words else REACH
        """The distance, in characters, at which a change to a text can affect what is hidden in it."""
        self.copied_in: set[int] = set()
        """The hash of each text in which a copy of a redacted value was found."""
        self._secrets = Copies(secrets - self.words, KEY_WINDOW)
        self._copies = Copies(redacted.texts, PROSE_WINDOW, redacted.excerpts, redacted.numbers)
        self._fragments = {MASK: Fragments(secrets), COPY: Fragments([*redacted.texts, *redacted.excerpts])}
        self._vector_items = redacted.vector_items
        self._floats = {float(text) for text in (*secrets, *redacted.texts) if _FLOAT.fullmatch(text)}
        self._names = names
        self._short = {name: name for name in names}
        self._long = RecentTexts[list[_HiddenRange]]()

    def text(self, text: str) -> str:
        """Returns the text with marks in place of what is hidden."""
        if len(text) < LONG:
            if text not in self._short:
                self._short[text] = _with_marks(text, self.hidden_in(text))
            return self._short[text]
        like = self._long.take_like(text)
        hidden = self._hidden_after_patch(text, *like) if like else self.hidden_in(text)
        self._long.keep(text, hidden)
        return _with_marks(text, hidden)

    def quotation(self, text: str) -> str:
        """Like `text`, for a text that may have been cut out of another at any character."""
        if text in self._names:
            return text
        cut = [_HiddenRange(*span, mark) for mark, known in self._fragments.items() for span in known.spans(text)]
        return _with_marks(text, _merged([*self.hidden_in(text), *cut]))

    def scalar(self, value: Any, key: str | None) -> Any:
        """Returns a cleaned string or number. `key` is the name that it is stored under."""
        if isinstance(value, str):
            return MASK if self.is_password(value, key) else self.text(value)
        if type(value) in (int, float) and (cleaned := self.text(str(value)).removeprefix("-")) in (MASK, COPY):
            return cleaned
        return value

    def is_password(self, value: Any, key: str | None) -> bool:
        """Returns whether this is a password that is also an ordinary word, under a name that shows it is one."""
        return isinstance(value, str) and value in self.words and is_named_secret(key, value)

    def vector(self, items: list[float]) -> list[Any]:
        """Cleans a list of floats. They are compared by value, because there may be millions to search as text."""
        found = self._floats.intersection(items) | self._vector_items.intersection(items)
        return [self.scalar(item, None) if item in found else item for item in items] if found else items

    def addition(self, ending: str, tail: str) -> str | None:
        """Returns what `tail` adds to the cleaned form of a text with this ending, or None if it alters that form."""
        before, after = (_with_marks(text, self.hidden_in(text)) for text in (ending, ending + tail))
        return after[len(before) :] if after.startswith(before) else None

    def hidden_in(self, text: str) -> list[_HiddenRange]:
        """Returns the ranges to hide.

        Both searches read the original, so that one's mark cannot split the other's match.
        """
        secrets = [*self._secrets.spans(text), *self._secrets.unfinished(text)]
        copies = list(self._copies.spans(text))
        if any(word in text for word in self.words):
            secrets += secret_spans(text)
        if self._vector_items:
            copies += [match.span() for match in _FLOAT.finditer(text) if float(match[0]) in self._vector_items]
        if copies:
            self.copied_in.add(hash(text))
        return _merged(
            [*(_HiddenRange(*span, MASK) for span in secrets), *(_HiddenRange(*span, COPY) for span in copies)]
        )

    def hidden_across(self, texts: list[str]) -> list[_HiddenRange]:
        """Returns the ranges to hide in the concatenation of these texts that cross from one text into the next."""
        ends = list(accumulate(map(len, texts)))
        ranges: TextPatch = [[0, len(text)] for text in texts]  # a patch in which every join is a change
        hidden = _merged(self._hidden_near("".join(texts), changed_ranges(ranges, len(texts[-1]), self.reach)))
        return [item for item in hidden if ends[bisect_right(ends, item.start)] < item.end]

    def _hidden_after_patch(
        self, text: str, earlier: str, known: list[_HiddenRange], parts: TextPatch
    ) -> list[_HiddenRange]:
        """Returns the ranges to hide in a patched text: the `known` ones, moved, and those near each change."""
        hidden, at = list[_HiddenRange](), 0
        for part in parts:
            if not isinstance(part, str):
                hidden += _shifted(known, part[0], part[1], to=at)
            at += length_of([part])
        return _merged([*hidden, *self._hidden_near(text, changed_ranges(parts, len(earlier), self.reach))])

    def _hidden_near(self, text: str, spans: list[Span]) -> Iterator[_HiddenRange]:
        for start, end in spans:
            low = max(0, start - self.reach)
            yield from _shifted(self.hidden_in(text[low : end + self.reach]), start - low, end - low, to=start)


def _shifted(hidden: list[_HiddenRange], start: int, end: int, to: int) -> Iterator[_HiddenRange]:
    """Yields the hidden ranges between `start` and `end`, shifted so that `start` is at `to`."""
    for index in range(bisect_right(hidden, start, key=lambda item: item.end), len(hidden)):
        item = hidden[index]
        if item.start >= end:
            return
        yield _HiddenRange(max(item.start, start) - start + to, min(item.end, end) - start + to, item.mark)


def _merged(hidden: Iterable[_HiddenRange]) -> list[_HiddenRange]:
    """Sorts the ranges, and joins those that touch or overlap."""
    runs: list[_HiddenRange] = []
    for item in sorted(hidden, key=lambda item: (item.start, item.mark != MASK)):
        if not runs or item.start > runs[-1].end:
            runs.append(item)
        elif item.end > runs[-1].end:
            runs[-1] = _HiddenRange(runs[-1].start, item.end, runs[-1].mark)
    return runs


def _with_marks(text: str, hidden: list[_HiddenRange]) -> str:
    pieces, done = [], 0
    for start, end, mark in hidden:
        pieces += [text[done:start], mark]
        done = end
    return "".join([*pieces, text[done:]])


class Cleaner:
    """Copies values from one table into a new one, cleaning each.

    No node is copied as it is stored, so a removed value cannot get into the new table as the base of another.
    """

    def __init__(self, old: Values, hider: Hider, fields: set[str], whole: set[Ref], binary: set[Ref]) -> None:
        """Values under the names in `fields`, and the values in `whole`, are removed entirely.

        `binary` are HTTP messages whose body is removed, because a file or an archive cannot be searched.
        """
        self.old, self.new = old, Values()
        self.removed = self.new.add_leaf(Node("object", dumps(REDACTED), "redacted"))
        self.altered: set[Ref] = set()
        self._hider, self._fields, self._whole, self._binary = hider, fields, whole, binary
        messages = (old.view(ref) for ref in whole if old.kind(ref) == "message")
        self._calls = {dumps(call) for message in messages for call in calls_of(message)}
        self._passwords = {"=" + dumps(word): word for word in hider.words}
        self._done: dict[Ref, Ref] = {}
        self._dicts = EarlierDicts(old)
        self._endings = Endings(old, 2 * hider.reach)

    def ref(self, ref: Ref, key: str | None = None) -> Ref:
        """Returns the cleaned value's ref in the new table. `key` is the name that the value is stored under."""
        if key in self._fields:
            return self.removed
        if ref in self._whole:
            self.altered.add(ref)
            return self.removed
        if ref in self._passwords and self._hider.is_password(self._passwords[ref], key):
            self.altered.add(ref)
            return self.new.add_json(MASK)
        if ref in self._binary:
            return self.new.add_json(self.data(without_body(self.old.view(ref))))
        if ref not in self._done:
            kind = self.old.kind(ref)
            if kind == "list":
                self._done[ref] = self._list(ref)
            elif kind == "dict":
                self._done[ref] = self._dict(ref)
            else:
                self._done[ref] = self._appended_string(ref) or self._leaf(ref)
        return self._done[ref]

    def _list(self, ref: Ref) -> Ref:
        old, new = self.old, self.new
        if ref == EMPTY_LIST:
            return ref
        base, _, parts = old.parsed(ref)
        if base not in self._done:
            return new.add_list([self.ref(item) for item in old.items(ref)], self._like(ref), old.type(ref))
        cleaned: list[Part] = [self.ref(part) if isinstance(part, str) else part for part in parts]
        items = list(new.items(self._done[base]))
        patch_list(items, cleaned)
        return new.add_list(items, self._done[base], old.type(ref))

    def _dict(self, ref: Ref) -> Ref:
        old, new = self.old, self.new
        earlier, keeps_keys, entries = self._dicts.changes(ref)
        bases = new.parsed(self._done[earlier])[:2] if earlier else [EMPTY_LIST, EMPTY_LIST]
        keys, values = (list(new.items(base)) if keeps_keys else [] for base in bases)
        taken: set[Ref] | None = None
        for at, key, item in entries:
            if key in self._fields:
                self.altered.add(ref)
            if at < len(values):
                values[at] = self.ref(item, key)
                continue
            taken = set(keys) if taken is None else taken
            name = self._hider.text(key)
            if new.add_json(name) in taken:
                name = _numbered(name, at)
            if name != key:
                self.altered.add(ref)
            keys.append(new.add_json(name))
            taken.add(keys[-1])
            values.append(self.ref(item, key))
        if keeps_keys and earlier in self.altered:
            self.altered.add(ref)
        self._dicts.add(ref)
        return new.add_dict(
            new.add_list(keys, bases[0]), new.add_list(values, bases[1]), old.type(ref), old.module(ref)
        )

    def _appended_string(self, ref: Ref) -> Ref | None:
        """Cleans a string that grew at its end.

        Returns None for any other, or if the ending affects the earlier part.
        """
        append = as_append(self.old, ref)
        if append is None or append[0] not in self._done:
            return None
        base, tail = append
        addition = self._hider.addition(self._endings.before(ref, base, tail), tail)
        if addition is None:
            return None
        if addition != tail or base in self.altered:
            self.altered.add(ref)
        cleaned = self._done[base]
        if cleaned[0] == "=":
            return self.new.add_json(self.new.view(cleaned) + addition)
        return self.new.add_longer(cleaned, addition) if addition else cleaned

    def _leaf(self, ref: Ref) -> Ref:
        old, kind, value = self.old, self.old.kind(ref), self.old.view(ref)
        if kind == "message":  # a message keeps its keys, even if a redacted field has the same name
            made = {key: part if key in _FIXED_IN_A_MESSAGE else self.data(part) for key, part in value.items()}
        else:
            made = self.data(value)
        text = old.text(ref)
        if made != value:
            self.altered.add(ref)
            text = dumps(made)
        return self.new.add_leaf(Node(kind, text, old.type(ref)), like=self._like(ref))

    def _like(self, ref: Ref) -> Ref | None:
        """Returns the cleaned form of a value that this one is stored as a patch of, if there is one."""
        old = self.old
        for _ in range(_MOST_BASES):
            if ref[0] == "=":
                return None
            base = old.parsed(ref)[0] if old.kind(ref) == "list" else old.nodes[ref].base
            if not base or base in self._done:
                return self._done.get(base or "")
            ref = base
        return None

    def data(self, value: Any, key: str | None = None) -> Any:
        """Returns a cleaned copy of JSON data."""
        if key in self._fields:
            return REDACTED
        if isinstance(value, dict):
            if self._calls and value.get("type") == "tool_call" and dumps(value) in self._calls:
                return REDACTED
            made: dict[str, Any] = {}
            for name, part in value.items():
                cleaned = self._hider.text(name)
                made[_numbered(cleaned, len(made)) if cleaned in made else cleaned] = self.data(part, name)
            return made
        if isinstance(value, list):
            return self._hider.vector(value) if is_vector(value) else [self.data(part, key) for part in value]
        return self._hider.scalar(value, key)


def _numbered(key: str, position: int) -> str:
    """Numbers a key that became equal to another when it was cleaned, so that no entry is lost."""
    return f"{key} {position + 1}"


def cleaned_pieces(runs: list[Run], hider: Hider, redacted_fields: Container[str]) -> dict[int, str]:
    """Finds secrets that are spread over several writes, as when a reducer builds a text token by token.

    Returns the cleaned text of each such write, by its `id()`.
    """
    table, found = runs[0].table, dict[int, tuple[str, list[_HiddenRange]]]()
    for writes in (writes for run in runs for writes in _series(run, redacted_fields) if len(writes) > 1):
        texts = [table.view(write.value) for write in writes]
        hidden, at = hider.hidden_across(texts), 0
        for write, text in zip(writes, texts, strict=True):
            if own := list(_shifted(hidden, at, at + len(text), to=0)):
                found.setdefault(id(write), (text, hider.hidden_in(text)))[1].extend(own)
            at += len(text)
    return {key: _with_marks(text, _merged(hidden)) for key, (text, hidden) in found.items()}


def _series(run: Run, redacted_fields: Container[str]) -> Iterator[list[Write]]:
    """Yields the texts written to each field. A new series starts at each write that replaced the whole value."""
    series: dict[Any, list[Write]] = {}
    for snapshot in run.snapshots:
        for change in snapshot.changes:
            place = snapshot.task, change.field
            for write in change.writes:
                if change.field in redacted_fields or not is_string(run.table, write.value):
                    continue
                if write.value == change.after:
                    yield series.pop(place, [])
                series.setdefault(place, []).append(write)
    yield from series.values()
