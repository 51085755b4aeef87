"""Reads everything that runs hold, in forms that can be searched.

That includes blobs, binary HTTP bodies and streamed replies, which can hide text that no view shows. A long text may
have thousands of versions of megabytes each, so only what changed in each version is read.
"""

import re
from base64 import b64decode
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import compress, count
from operator import ne
from typing import Any, Generic, NamedTuple, TypeVar

import ormsgpack

from statereel.export.redaction.secret_patterns import PRIVATE_KEY, Span
from statereel.model import deltas
from statereel.model.calls import Call, HttpCall, ModelCall
from statereel.model.deltas import common_length
from statereel.model.records import Snapshot, Task
from statereel.model.reel_format import records_in
from statereel.model.request_changes import RequestChange
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref, Values, as_append

_ARRAY = 6  # LangGraph's msgpack extension for NumPy, which holds numbers as raw bytes
_SHORTEST_VECTOR = 64

LEFT_OUT = "[a body that is not text, left out of this export]"

T = TypeVar("T")
TextPatch = Sequence[str | deltas.Range]

LONG = 1_000
"""A text of at least this many characters is read by what changed since its last version."""
_SAMPLE = 60
_MOST_TEXTS, _MOST_ENDINGS = 16, 256
_SLACK = 4  # an excerpt may be widened by this many times the reach, so as not to cut a word or a key
_WORD = re.compile(r"[!-~]*")


def snapshots_of(runs: list[Run]) -> list[Snapshot]:
    """Returns the snapshots of these runs, each once, even if several branches share it."""
    return list({id(snapshot): snapshot for run in runs for snapshot in run.snapshots}.values())


def _unfinished_tasks(runs: list[Run]) -> list[Task]:
    return [
        task for run in runs for unfinished in run.unfinished_steps for step in unfinished.steps for task in step.tasks
    ]


def unfinished_writes(runs: list[Run]) -> list[tuple[str, Ref]]:
    return [write for task in _unfinished_tasks(runs) for write in task.writes]


def tasks_of(runs: list[Run]) -> list[Task]:
    return [*(task for snapshot in snapshots_of(runs) for task in snapshot.tasks), *_unfinished_tasks(runs)]


def calls_in(runs: list[Run]) -> list[Call]:
    """Returns the calls that tasks made, and those that a miss or an experiment holds."""
    calls: list[Call | None] = [call for task in tasks_of(runs) for call in task.all_calls]
    for miss in (unfinished.miss for run in runs for unfinished in run.unfinished_steps if unfinished.miss):
        calls += [miss.wanted, miss.nearest, *(choice.call for choice in miss.decided)]
    return [*filter(None, calls), *records_in([run.experiments for run in runs], Call)]


def changes_in(runs: list[Run]) -> list[RequestChange]:
    """Returns the request changes of the runs' invocations and experiments."""
    return list(records_in([(run.invocations, run.experiments) for run in runs], RequestChange))


def with_parts(table: Values, roots: Iterable[Ref], beyond: Container[Ref] = (), bases: bool = True) -> list[Ref]:
    """Returns these refs and all refs inside them, inline values included, each after those that it points to.

    Refs in `beyond` are skipped. With `bases`, a leaf that is stored as a patch also brings in its base, which may be
    any other value.
    """
    seen: set[Ref] = set()
    ordered: list[Ref] = []
    path: list[tuple[Ref, Iterator[Ref]]] = [("", iter(roots))]
    while path:
        for ref in path[-1][1]:
            if ref not in seen and ref not in beyond:
                seen.add(ref)
                if ref[0] == "#" and (bases or not table.is_leaf(ref)):
                    path.append((ref, table.children(ref)))
                    break
                ordered.append(ref)
        else:
            ordered.append(path.pop()[0])
    return ordered[:-1]


class _DictChanges(NamedTuple):
    """How a dict differs from an earlier version of it."""

    earlier: Ref | None
    keeps_keys: bool
    """Whether the keys begin with all those of `earlier`. If not, `entries` has every entry."""
    entries: list[tuple[int, str, Ref]]
    """The position, key and value of each entry that is new or has a new value."""


class EarlierDicts:
    """Compares each dict with the earlier dict whose list of values it is stored as a patch of."""

    def __init__(self, table: Values) -> None:
        self._table = table
        self._by_values: dict[Ref, Ref] = {}

    def add(self, ref: Ref) -> None:
        self._by_values[self._table.parsed(ref)[1]] = ref

    def changes(self, ref: Ref) -> _DictChanges:
        table, earlier = self._table, self._earlier(ref)
        old_keys, old_values = map(table.items, table.parsed(earlier)[:2]) if earlier else ([], [])
        keys, values = map(table.items, table.parsed(ref)[:2])
        keeps_keys = bool(earlier) and keys[: len(old_keys)] == old_keys
        positions: Iterable[int] = range(len(keys))
        if keeps_keys:
            same = common_length(old_values, 0, values, 0)
            replaced = compress(count(same), map(ne, old_values[same:], values[same:]))
            positions = [*replaced, *range(len(old_keys), len(keys))]
        return _DictChanges(earlier, keeps_keys, [(at, table.parsed(keys[at]), values[at]) for at in positions])

    def _earlier(self, ref: Ref) -> Ref | None:
        values = self._table.parsed(ref)[1]
        base = self._table.parsed(values)[0] if values != EMPTY_LIST else None
        return self._by_values.get(values) or self._by_values.get(base or "")


def is_vector(value: Any) -> bool:
    """Returns whether this is a long list of floats, such as an embedding. These are not searched as text."""
    return type(value) is list and len(value) >= _SHORTEST_VECTOR and set(map(type, value)) == {float}


def _unpacked(table: Values, ref: Ref) -> Any:
    """Returns a leaf's blob as plain data, or None. It can hold more than the view, which shortens a long repr."""
    blob = table.blob(ref)
    if blob is None:
        return None
    label, _, data = blob.partition(b":")
    try:
        return _plain(_unpack(data) if label == b"msgpack" else data)
    except (ValueError, TypeError, LookupError, RecursionError):  # malformed data from an imported .reel
        return _plain(data)


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_arguments, option=ormsgpack.OPT_NON_STR_KEYS)


def _arguments(code: int, data: bytes) -> Any:
    """Returns the constructor arguments of a serialized object, which is stored as its module, class and arguments."""
    parts = _unpack(data)
    if code == _ARRAY:
        return None
    return date(*parts[2]).isoformat() if list(parts[:2]) == ["datetime", "date"] else parts[2]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def texts_in(value: Any, numbers: bool = False) -> Iterator[str]:
    """Yields every key and string in plain data. With `numbers`, also each number that is not in a vector."""
    todo = [value]  # with recursion, each text would pass through a generator for each level above it
    while todo:
        part = todo.pop()
        if isinstance(part, dict):
            yield from part
            todo += reversed(part.values())
        elif isinstance(part, list):
            todo += () if is_vector(part) else reversed(part)
        elif isinstance(part, str) or (numbers and type(part) in (int, float)):
            yield str(part)


# Text that is hidden in calls


def binary_messages(runs: list[Run]) -> set[Ref]:
    """Returns the HTTP requests and responses whose body is stored in base64."""
    table = runs[0].table
    sides = {side for call in calls_in(runs) if isinstance(call, HttpCall) for side in (call.request, call.response)}
    return {ref for ref in sides if ref and isinstance(view := table.view(ref), dict) and "base64" in view}


def without_body(message: dict[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in message.items() if key != "base64"} | {"text": LEFT_OUT}


def hidden_texts(runs: list[Run]) -> Iterator[str]:
    """Yields each binary body as text, and each streamed reply joined up. An aborted stream exists only as chunks."""
    table = runs[0].table
    for ref in binary_messages(runs):
        with suppress(ValueError, TypeError):  # malformed data from an imported .reel
            yield b64decode(table.view(ref)["base64"]).replace(b"\0", b"").decode(errors="replace")  # also UTF-16
    for call in calls_in(runs):
        if isinstance(call, ModelCall) and call.chunks and isinstance(chunks := table.view(call.chunks), list):
            yield from _joined(chunks)


def _joined(chunks: list[Any]) -> Iterator[str]:
    """Joins the texts of a stream's chunks. A chunk is stored with only the fields that differ from the one before."""
    fields, pieces = dict[str, Any](), defaultdict[str, list[str]](list)
    for chunk in (chunk for chunk in chunks if isinstance(chunk, dict)):
        fields |= chunk
        for name in ("text", "content", "tool_call_chunks", "additional_kwargs"):
            for key, text in _keyed_texts(fields.get(name), name):
                pieces[key].append(text)
    return map("".join, pieces.values())


def _keyed_texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _keyed_texts(part, f"{key}.{name}")
    elif isinstance(value, list):
        for part in value:
            yield from _keyed_texts(part, key)
    elif isinstance(value, str):
        yield key, value


# Reading long texts by what changed


class Excerpt(str):
    """A piece of a text that does not begin where the text does."""


class RecentTexts(Generic[T]):
    """The last few long texts, each with the result of searching it."""

    def __init__(self) -> None:
        self._entries: deque[tuple[str, T]] = deque(maxlen=_MOST_TEXTS)

    def keep(self, text: str, known: T) -> None:
        self._entries.appendleft((text, known))

    def take_like(self, text: str) -> tuple[str, T, TextPatch] | None:
        """Removes a recent text that `text` mostly repeats. Returns it, its result, and `text` as a patch of it."""
        middle = len(text) // 2
        samples = text[:_SAMPLE], text[-_SAMPLE:], text[middle : middle + _SAMPLE]
        for at, (earlier, known) in enumerate(self._entries):
            if len(earlier) > 4 * len(text):  # searching it would cost more than reading the text
                continue
            if earlier.startswith(samples[0]) or earlier.endswith(samples[1]) or samples[2] in earlier:
                parts = deltas.text_parts(earlier, text)
                if deltas.kept_by(parts) >= middle:
                    del self._entries[at]
                    return earlier, known, parts
        return None


def changed_ranges(parts: TextPatch, earlier_length: int, reach: int) -> list[Span]:
    """Returns the ranges of a patched text that are within `reach` characters of something new, moved or deleted."""
    changes: list[Span] = []
    at, earlier_at = 0, 0
    for part in parts:
        length = deltas.length_of([part])
        if isinstance(part, str):
            changes.append((at, at + length))
        else:
            if part[0] != earlier_at:
                changes.append((at, at))
            earlier_at = part[1]
        at += length
    if earlier_at != earlier_length:
        changes.append((at, at))
    spans: list[Span] = []
    for start, end in changes:
        start = max(0, start - reach)
        if spans and start <= spans[-1][1]:
            start = spans.pop()[0]
        spans.append((start, min(at, end + reach)))
    return spans


class Endings:
    """Remembers the last characters of strings that grow at their end, to avoid rebuilding each whole string."""

    def __init__(self, table: Values, length: int) -> None:
        self._table, self._length = table, length
        self._known: dict[Ref, str] = {}

    def before(self, ref: Ref, base: Ref, tail: str) -> str:
        """Returns the ending of `base`, where `ref` is `base` with `tail` appended."""
        ending: str = self._known[base] if base in self._known else self._table.view(base)[-self._length :]
        self._known[ref] = (ending + tail)[-self._length :]
        if len(self._known) > _MOST_ENDINGS:
            del self._known[next(iter(self._known))]
        return ending


class LeafReader:
    """Reads leaves as plain data, and leaves out most of what it has already returned.

    A long text may be returned as a list of excerpts. Any `reach` consecutive characters of it are either in one
    excerpt or were returned before.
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
        return self._shortened(_unpacked(self._table, ref))

    def _new_items(self, ref: Ref, items: list[Any]) -> list[Any]:
        base = self._table.nodes[ref].base
        earlier = next((known for other, known in self._lists if other == base), [])
        self._lists.append((ref, items))
        # Include the last old item, so that a name and its value stay together.
        return items[max(0, deltas.common_length(earlier, 0, items, 0) - 1) :]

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
        return [self._excerpt(value, *span) for span in changed_ranges(parts, len(earlier), self._reach)]

    def _excerpt(self, text: str, start: int, end: int) -> str:
        low, high = max(0, start - _SLACK * self._reach), end + _SLACK * self._reach
        if text.find(PRIVATE_KEY, low, end) >= 0:  # the lines of a private key are recognized only by this header
            start, end = max(0, low - len(PRIVATE_KEY) * 3), high
        else:
            start -= len(next(_WORD.finditer(text[low:start][::-1]))[0])
            end += len(next(_WORD.finditer(text, end, high))[0]) + 1
        return Excerpt(text[start:end]) if start else text[:end]
