"""Visits every ref and every text in a record, going by its type annotations."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from statereel.model.records import Halt, Invocation, Snapshot
from statereel.model.run import RunSummary
from statereel.model.values import Kind, Ref

# The shape of a .reel file, which docs/sharing.md documents.

FORMAT = "statereel.reel"
VERSION = 2


class ReelNode(NamedTuple):
    """A Node, with its blob in base64."""

    kind: Kind
    text: str
    type: str
    blob: str | None
    flaw: str | None
    base: str | None = None
    """Version 1 has none."""


@dataclass
class ReelRun:
    summary: RunSummary
    timeline: list[int]
    """Positions in the body's snapshots, which branches share."""
    invocations: list[Invocation]
    halts: list[Halt] = field(default_factory=list)


@dataclass
class ReelBody:
    first: str
    runs: list[ReelRun]
    snapshots: list[Snapshot]
    nodes: dict[str, ReelNode]
    """Each after the nodes that it points to."""


def checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


# Visits every ref and every text in a record, going by its type annotations.

OnRef = Callable[[Ref, str | None], Ref]
"""Gets a ref, and the key that it stands under if there is one."""


class _Hint(NamedTuple):
    """What a walk needs of an annotation. Asking `typing` at each value took most of an export's time."""

    is_ref: bool = False
    is_literal: bool = False
    parts: tuple["_Hint", ...] = ()


_NO_HINT = _Hint()


def _read(hint: Any) -> _Hint:
    if get_origin(hint) in (Union, UnionType):
        hint = get_args(hint)[0]
    return _Hint(is_ref=hint == Ref, is_literal=get_origin(hint) is Literal, parts=tuple(map(_read, get_args(hint))))


@cache
def _fields(kind: type) -> dict[str, _Hint] | None:
    if not dataclasses.is_dataclass(kind):
        return None
    hints = get_type_hints(kind, include_extras=True)
    return {item.name: _read(hints[item.name]) for item in dataclasses.fields(kind)}


def rebuilt(
    value: Any, on_ref: OnRef, on_text: Callable[[str], str], hint: _Hint = _NO_HINT, key: str | None = None
) -> Any:
    """A copy of a record, with each ref and each text replaced."""
    if value is None:
        return None
    if isinstance(value, str):
        if hint.is_ref:
            return on_ref(value, key)
        return value if hint.is_literal else on_text(value)
    parts = hint.parts or (_NO_HINT, _NO_HINT)
    if isinstance(value, list):
        return [rebuilt(item, on_ref, on_text, parts[0]) for item in value] if value else []
    if isinstance(value, dict):
        return {
            rebuilt(name, on_ref, on_text): rebuilt(item, on_ref, on_text, parts[1], name)
            for name, item in value.items()
        }
    if isinstance(value, tuple):  # a name and then its value, or two values of what the key names
        name = key if parts[-2].is_ref else value[-2]
        return tuple(rebuilt(item, on_ref, on_text, part, name) for item, part in zip(value, parts, strict=True))
    kind: type = type(value)
    if (fields := _fields(kind)) is not None:
        return kind(**{name: rebuilt(getattr(value, name), on_ref, on_text, part) for name, part in fields.items()})
    return value


def contents_of(records: Iterable[Any]) -> tuple[list[tuple[str | None, Ref]], list[str]]:
    """Every ref, with the key that it stands under, and every text."""
    refs: list[tuple[str | None, Ref]] = []
    texts: list[str] = []

    def note_ref(ref: Ref, key: str | None) -> Ref:
        refs.append((key, ref))
        return ref

    def note_text(text: str) -> str:
        texts.append(text)
        return text

    for record in records:
        rebuilt(record, note_ref, note_text)
    return refs, texts


def refs_of(records: Iterable[Any]) -> list[Ref]:
    return [ref for _, ref in contents_of(records)[0]]
