"""The structure of a `.reel` file (see docs/sharing.md), and a walk over the refs and texts in its records.

Export uses the walk to collect and redact values, and import uses it to check them.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from statereel.model.experiments import Experiment
from statereel.model.records import Invocation, Snapshot, UnfinishedStep
from statereel.model.run import RunSummary
from statereel.model.values import Kind, Ref

FORMAT = "statereel.reel"
VERSION = 2
_OnRef = Callable[[Ref, str | None], Ref]
"""Takes a ref and the key that it is stored under, if any, and returns the ref to use instead."""


class ReelNode(NamedTuple):
    """A Node of the table of values, with its blob in base64."""

    kind: Kind
    text: str
    type: str
    blob: str | None
    flaw: str | None
    base: str | None = None
    """Absent in version 1."""


@dataclass
class ReelRun:
    """One run in the file."""

    summary: RunSummary
    timeline: list[int]
    """The positions of its snapshots in `ReelBody.snapshots`, which branches share."""
    invocations: list[Invocation]
    halts: list[UnfinishedStep] = field(default_factory=list)
    """The run's unfinished steps, under the key that the format gives them."""
    experiments: list[Experiment] = field(default_factory=list)


@dataclass
class ReelBody:
    """The contents of the file: runs, their snapshots, and the values that those point to."""

    first: str
    """The id of the run to show first."""
    runs: list[ReelRun]
    snapshots: list[Snapshot]
    nodes: dict[str, ReelNode]
    """The table of values. Each node comes after the nodes that it points to."""


def checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


# Walking over a record, guided by its type annotations


class _Hint(NamedTuple):
    """The facts that the walk needs from an annotation. They are cached, because `typing` is slow to query."""

    is_ref: bool = False
    is_literal: bool = False
    parts: tuple["_Hint", ...] = ()


_NO_HINT = _Hint()


def _hint_for(hint: Any) -> _Hint:
    if get_origin(hint) in (Union, UnionType):
        hint = get_args(hint)[0]
    return _Hint(
        is_ref=hint == Ref, is_literal=get_origin(hint) is Literal, parts=tuple(map(_hint_for, get_args(hint)))
    )


@cache
def _fields(kind: type) -> dict[str, _Hint] | None:
    if not dataclasses.is_dataclass(kind):
        return None
    hints = get_type_hints(kind, include_extras=True)
    return {item.name: _hint_for(hints[item.name]) for item in dataclasses.fields(kind)}


def map_record(
    value: Any, on_ref: _OnRef, on_text: Callable[[str], str], hint: _Hint = _NO_HINT, key: str | None = None
) -> Any:
    """Returns a copy of a record in which `on_ref` has replaced each ref, and `on_text` each other string."""
    if value is None:
        return None
    if isinstance(value, str):
        if hint.is_ref:
            return on_ref(value, key)
        return value if hint.is_literal else on_text(value)
    parts = hint.parts or (_NO_HINT, _NO_HINT)
    if isinstance(value, list):
        return [map_record(item, on_ref, on_text, parts[0]) for item in value] if value else []
    if isinstance(value, dict):
        return {
            map_record(name, on_ref, on_text): map_record(item, on_ref, on_text, parts[1], name)
            for name, item in value.items()
        }
    if isinstance(value, tuple):  # either a name and its value, or two values that both belong to `key`
        name = key if parts[-2].is_ref else value[-2]
        return tuple(map_record(item, on_ref, on_text, part, name) for item, part in zip(value, parts, strict=True))
    kind: type = type(value)
    if (fields := _fields(kind)) is not None:
        return kind(**{name: map_record(getattr(value, name), on_ref, on_text, part) for name, part in fields.items()})
    return value


def contents_of(records: Iterable[Any]) -> tuple[list[tuple[str | None, Ref]], list[str]]:
    """Returns every ref in the records, with the key that it is stored under, and every other string."""
    refs: list[tuple[str | None, Ref]] = []
    texts: list[str] = []

    def note_ref(ref: Ref, key: str | None) -> Ref:
        refs.append((key, ref))
        return ref

    def note_text(text: str) -> str:
        texts.append(text)
        return text

    for record in records:
        map_record(record, note_ref, note_text)
    return refs, texts


def records_in(value: Any, kind: Any) -> Iterator[Any]:
    """Yields each record of this class, or union of classes, at any depth of a record or a list of records."""
    if isinstance(value, kind):
        yield value
    parts: Iterable[Any] = ()
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.values()
    elif dataclasses.is_dataclass(value):
        parts = (getattr(value, item.name) for item in dataclasses.fields(value))
    for part in parts:
        yield from records_in(part, kind)


def refs_of(records: Iterable[Any]) -> list[Ref]:
    return [ref for _, ref in contents_of(records)[0]]
