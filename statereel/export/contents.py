"""Everything that runs hold, in the forms that can be searched."""

from collections.abc import Container, Iterable, Iterator
from datetime import date
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

import ormsgpack

from statereel.model.calls import Call
from statereel.model.patches import common_length
from statereel.model.records import Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref, Values

_ARRAY = 6  # LangGraph's msgpack extension for NumPy, which holds numbers as raw bytes
_SHORTEST_VECTOR = 64


def snapshots_of(runs: list[Run]) -> list[Snapshot]:
    """Each once, however many branches share it."""
    return list({id(snapshot): snapshot for run in runs for snapshot in run.snapshots}.values())


def unfinished_tasks(runs: list[Run]) -> list[Task]:
    return [task for run in runs for halt in run.halts for step in halt.steps for task in step.tasks]


def unfinished_writes(runs: list[Run]) -> list[tuple[str, Ref]]:
    return [write for task in unfinished_tasks(runs) for write in task.writes]


def tasks_of(runs: list[Run]) -> list[Task]:
    return [*(task for snapshot in snapshots_of(runs) for task in snapshot.tasks), *unfinished_tasks(runs)]


def calls_in(runs: list[Run]) -> list[Call]:
    """Those that tasks made, and those that a miss names."""
    calls: list[Call | None] = [call for task in tasks_of(runs) for call in task.all_calls]
    for miss in (halt.miss for run in runs for halt in run.halts if halt.miss):
        calls += [miss.wanted, miss.nearest, *(choice.call for choice in miss.decided)]
    return list(filter(None, calls))


def with_parts(table: Values, roots: Iterable[Ref], beyond: Container[Ref] = (), bases: bool = True) -> list[Ref]:
    """These refs and all that they hold, each after what it points to. Short values, which are in no node, too.

    Without `bases`, a leaf does not bring the one that it is stored as a patch of, which may be any other value.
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


class DictChanges(NamedTuple):
    earlier: Ref | None
    keeps_keys: bool
    """Whether the keys begin with all those of `earlier`. If not, `entries` has every entry."""
    entries: list[tuple[int, str, Ref]]
    """Those that are new or have a new value: position, key and value."""


class EarlierDicts:
    """Tells how a dict differs from one that was added before, and whose values its own are a patch of."""

    def __init__(self, table: Values) -> None:
        self._table = table
        self._by_values: dict[Ref, Ref] = {}

    def add(self, ref: Ref) -> None:
        self._by_values[self._table.parsed(ref)[1]] = ref

    def changes(self, ref: Ref) -> DictChanges:
        table, earlier = self._table, self._earlier(ref)
        old_keys, old_values = map(table.items, table.parsed(earlier)[:2]) if earlier else ([], [])
        keys, values = map(table.items, table.parsed(ref)[:2])
        keeps_keys = bool(earlier) and keys[: len(old_keys)] == old_keys
        positions: Iterable[int] = range(len(keys))
        if keeps_keys:
            same = common_length(old_values, 0, values, 0)
            replaced = compress(count(same), map(ne, old_values[same:], values[same:]))
            positions = [*replaced, *range(len(old_keys), len(keys))]
        return DictChanges(earlier, keeps_keys, [(at, table.parsed(keys[at]), values[at]) for at in positions])

    def _earlier(self, ref: Ref) -> Ref | None:
        values = self._table.parsed(ref)[1]
        base = self._table.parsed(values)[0] if values != EMPTY_LIST else None
        return self._by_values.get(values) or self._by_values.get(base or "")


def is_vector(value: Any) -> bool:
    """Such as an embedding. Its numbers are compared whole, and not searched as texts."""
    return type(value) is list and len(value) >= _SHORTEST_VECTOR and set(map(type, value)) == {float}


def unpacked(table: Values, ref: Ref) -> Any:
    """A leaf's resuming form as plain data, or None. It can hold more than the view, which cuts a long repr."""
    blob = table.blob(ref)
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
    """Every key and text of plain data, and perhaps each number that is not in a vector."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    elif is_vector(value):
        return
    if isinstance(value, list):
        for part in value:
            yield from texts_in(part, numbers)
    elif isinstance(value, str) or (numbers and type(value) in (int, float)):
        yield str(value)
