"""Everything that runs hold, in the forms that can be searched."""

from collections.abc import Container, Iterable, Iterator
from datetime import date
from typing import Any

import ormsgpack

from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_ARRAY = 6  # LangGraph's msgpack extension for NumPy, which holds numbers as raw bytes


def snapshots_of(runs: list[Run]) -> list[Snapshot]:
    """Each once, however many branches share it."""
    return list({id(snapshot): snapshot for run in runs for snapshot in run.snapshots}.values())


def unfinished_writes(runs: list[Run]) -> list[tuple[str, Ref]]:
    steps = [step for run in runs for halt in run.halts for step in halt.steps]
    return [write for step in steps for task in step.tasks for write in task.writes]


def with_parts(table: Values, roots: Iterable[Ref], beyond: Container[Ref] = ()) -> set[Ref]:
    """These refs and all that they hold, with the short values, which are in no node."""
    roots = list(roots)
    reached = table.reachable(roots, beyond)
    return {*roots, *reached, *(child for ref in reached for child in table.children(ref))}


def unpacked(table: Values, ref: Ref) -> Any:
    """A leaf's resuming form as plain data, or None. It can hold more than the view, which cuts a long repr."""
    blob = table.blob(ref) if ref in table.nodes else None
    if blob is None:
        return None
    label, _, data = blob.partition(b":")
    try:
        return _plain(_unpack(data) if label == b"msgpack" else data)
    except (ValueError, TypeError, LookupError, RecursionError):  # from someone else's reel
        return _plain(data)


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_arguments, option=ormsgpack.OPT_NON_STR_KEYS)


def _arguments(code: int, data: bytes) -> Any:
    """An object is stored as its module, its class and what to call that with."""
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
    """Every key and text of plain data."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from texts_in(part, numbers)
    elif isinstance(value, str) or (numbers and type(value) in (int, float)):
        yield str(value)
