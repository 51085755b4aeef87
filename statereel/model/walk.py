"""Visits every ref and every text in a record, going by its type annotations."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from statereel.model.values import Ref

OnRef = Callable[[Ref, str | None], Ref]
"""Gets a ref, and the key that it stands under if there is one."""


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def rebuilt(value: Any, on_ref: OnRef, on_text: Callable[[str], str], hint: Any = None, key: str | None = None) -> Any:
    """A copy of a record, with each ref and each text replaced."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        hints, names = _hints(type(value)), [item.name for item in dataclasses.fields(value)]
        return type(value)(**{name: rebuilt(getattr(value, name), on_ref, on_text, hints[name]) for name in names})
    if get_origin(hint) in (Union, UnionType):
        hint = get_args(hint)[0]
    parts = get_args(hint) or (None, None)
    if isinstance(value, str):
        return on_ref(value, key) if hint == Ref else value if get_origin(hint) is Literal else on_text(value)
    if isinstance(value, list):
        return [rebuilt(item, on_ref, on_text, parts[0]) for item in value]
    if isinstance(value, tuple):  # a name, then its value
        return tuple(rebuilt(item, on_ref, on_text, part, value[-2]) for item, part in zip(value, parts, strict=True))
    if isinstance(value, dict):
        return {
            rebuilt(name, on_ref, on_text): rebuilt(item, on_ref, on_text, parts[1], name)
            for name, item in value.items()
        }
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
