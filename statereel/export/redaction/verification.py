"""Searches cleaned runs for what should have been removed, and says where it is.

The matching shares no code with copies.py, so that the two do not miss the same things. It decodes escapes with the
standard library and compares only letters and digits, so it finds more than could safely be removed.
"""

import html
import re
import unicodedata
from base64 import urlsafe_b64decode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any
from urllib.parse import unquote

from statereel.export.redaction.contents import LONG, LeafReader, snapshots_of, texts_in, with_parts
from statereel.export.redaction.copies import REACH
from statereel.model.messages import calls_of
from statereel.model.reel_format import contents_of
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_COMPARED = 32  # only this many letters and digits of a long text are compared
_SHORTEST_BARE, _HEAD, _DISTINCTIVE_DIGITS = 4, 3, 4
# Outside the Latin script, a word may end after any letter.
_WORD = re.compile(r"[A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u036f\u1e00-\u1eff]+|[^\W_]")
_BACKSLASHED = re.compile(r"(?:\\+(?:[nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))+")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{6,}={0,2}")
_ID = re.compile(r"\b(?=\d*[a-f])[0-9a-f]{4,}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_NUMBER = re.compile(r"[0-9]+(?:[.,'_][0-9]+)*")
_PLAIN_NUMBER = re.compile(r"-?[0-9,]*[0-9](?:\.[0-9]+)?")

_MOST_PLACES, _MOST_TEXTS = 6, 6


def leftovers(runs: list[Run], texts: set[str], marks: list[str]) -> tuple[list[str], list[str]]:
    """Returns what remains of these texts in the runs, and the places where it is. `marks` are ignored."""
    if not texts:
        return [], []
    table, finder = runs[0].table, _LeftoverFinder(texts)
    found: set[str] = set()
    places: dict[str, str] = {}
    seen: dict[str, set[Ref]] = defaultdict(set)
    readers: dict[str, LeafReader] = defaultdict(lambda: LeafReader(table, REACH))

    @lru_cache(maxsize=50_000)
    def copies_in(text: str) -> set[str]:
        for mark in marks:
            text = text.replace(mark, " ")
        return finder.found_in(text)

    for place, where, record in _places(runs):
        named, said = contents_of([record])
        refs = with_parts(table, (ref for _, ref in named), seen[place], bases=False)
        seen[place].update(refs)
        for text in chain(said, *(_texts_of_leaf(table, readers[place], ref) for ref in refs if table.is_leaf(ref))):
            if left := (copies_in if len(text) < LONG else copies_in.__wrapped__)(text):
                found.update(left)
                places.setdefault(place, place + where)
    return sorted(found), list(places.values())


def listed(texts: list[str]) -> str:
    """Quotes the first few texts for a message, and counts the rest."""
    return _some([f'"{text}"' for text in texts], _MOST_TEXTS, ", ")


def listed_places(places: list[str]) -> str:
    return _some(places, _MOST_PLACES, "; ")


def _some(items: list[str], most: int, separator: str) -> str:
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most} more"]
    return separator.join(items)


def _texts_of_leaf(table: Values, reader: LeafReader, ref: Ref) -> Iterator[str]:
    value = reader.view(ref)
    if table.kind(ref) == "message":  # its ids and token counts cannot be copies
        parts = [value.get(key) for key in ("content", "name", "artifact", "additional_kwargs", "response_metadata")]
        value = [parts, [[call.get("name"), call.get("args")] for call in calls_of(value)]]
    if table.type(ref) != "redacted":
        yield from texts_in(value, numbers=True)


def _places(runs: list[Run]) -> Iterator[tuple[str, str, Any]]:
    """Yields each part of the runs that can hold user data, after its description and position.

    Ids are left out, because a short number appears in them by chance.
    """
    for snapshot in snapshots_of(runs):
        at = f" at snapshot {snapshot.index}"
        for change in snapshot.changes:
            writes = [replace(write, node=None) for write in change.writes]
            data = replace(change, field="", reducer=None, writes=writes, added_ids=[], replaced=[], removed=[])
            yield f"the field {change.field}", f" from snapshot {snapshot.index}", data
        for task in snapshot.tasks:
            yield f"what {task.node} received, called, printed or returned", at, replace(task, node="", id="")
        if snapshot.edit:
            yield "an edit's description", at, [snapshot.edit.summary, snapshot.edit.routing]
            yield "an edit of the store", at, snapshot.edit.store
        yield "a validation error", at, list(snapshot.invalid.values())
    for run in runs:
        for item in run.invocations:
            yield "an input, context or config", "", replace(item, info="=null", target=None, request_changes=[])
            yield "a change to the model requests", "", item.request_changes
            yield (
                "the path of the graph",
                "",
                item.target and [item.target.location, item.target.folder, item.target.attribute],
            )
        for unfinished in run.unfinished_steps:
            tasks = [replace(task, node="", id="") for step in unfinished.steps for task in step.tasks]
            reasons = [list(step.invalid.values()) for step in unfinished.steps]
            yield "an error or an unfinished step", "", [unfinished.error, unfinished.interrupts, tasks, reasons]
            yield "a call that had no recorded answer", "", unfinished.miss and replace(unfinished.miss, node="")
        for experiment in run.experiments:
            yield (
                "an experiment or one of its samples",
                f" at snapshot {experiment.at}",
                replace(experiment, id=""),
            )
        yield "the run's output", "", run.outcome
        yield "the run's name, thread, prompt or notes", "", [run.name, run.cause, run.thread, run.prompt, run.notes]
        yield "the name of the graph, a node or a field", "", [run.graph, *_names(run)]


def _names(run: Run) -> set[str]:
    return {name for snapshot in run.snapshots for name in (*snapshot.state, *snapshot.nodes, *snapshot.next)}


class _LeftoverFinder:
    """Finds what remains of given texts and numbers."""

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
        """Returns the matches as they appear in `text` after its escapes are decoded."""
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
        """Yields equal numbers, and those with the same digits but a moved decimal point, like an amount in cents."""
        for whole in _NUMBER.findall(_ID.sub(" ", text)):
            for number in {whole, *whole.split(",")}:
                digits = _significant(number)
                is_equal = _PLAIN_NUMBER.fullmatch(number) and float(number.replace(",", "")) in self._values
                if is_equal or (len(digits) >= _DISTINCTIVE_DIGITS and digits in self._digits):
                    yield number


def _significant(number: str) -> str:
    return re.sub("[^0-9]", "", number).strip("0")


@lru_cache(maxsize=50_000)
def _bare(word: str) -> str:
    """Returns a word in lower case, without accents."""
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
