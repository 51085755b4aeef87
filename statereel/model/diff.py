"""What changed between two values: messages by id, everything else by path."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from statereel.model.jsontext import brief
from statereel.model.records import Change, Write
from statereel.model.sameness import identical
from statereel.model.values import EMPTY_LIST, Ref, Values

_ABSENT: Any = object()
MOST_PATHS = 20


def change_of(
    table: Values,
    field: str,
    before: Ref | None,
    after: Ref | None,
    reducer: str | None = None,
    writes: list[Write] | None = None,
) -> Change:
    change = Change(field, reducer, writes or [], before, after)
    sides = [ref or EMPTY_LIST for ref in (before, after)]
    if any(map(table.is_messages, sides)) and all(table.kind(ref) == "list" for ref in sides):
        gone, came = (_ids(table, items) for items in table.delta(*sides))
        both = set(gone) & set(came)
        change.messages = True
        change.added = [id for id in came if id not in both]
        change.replaced = [id for id in came if id in both]
        change.removed = [id for id in gone if id not in both]
    return change


def changes_between(
    table: Values,
    before: dict[str, Ref],
    after: dict[str, Ref],
    writes: dict[str, list[Write]],
    reducer_of: Callable[[str], str | None],
) -> list[Change]:
    """A change for each field that was written or differs."""
    return [
        change_of(table, name, before.get(name), after.get(name), reducer_of(name), writes.get(name))
        for name in {**after, **before, **writes}
        if name in writes or before.get(name) != after.get(name)
    ]


def _ids(table: Values, items: list[Ref]) -> list[str]:
    found = (table.parsed(item).get("id") for item in items if table.kind(item) == "message")
    return [id for id in found if id is not None]


def path_changes(table: Values, before: Ref, after: Ref) -> list[dict[str, str]]:
    """Where two nested values differ; one more than MOST_PATHS at most, so a cut can be shown."""
    return list(islice(_refs(table, before, after, ""), MOST_PATHS + 1))


def path_changes_in(before: Any, after: Any) -> list[dict[str, str]]:
    return list(islice(_data(before, after, ""), MOST_PATHS + 1))


def _refs(table: Values, before: Ref, after: Ref, path: str) -> Iterator[dict[str, str]]:
    if before == after:
        return
    kinds = table.kind(before), table.kind(after)
    if kinds == ("list", "list") and (tail := table.appended(before, after)) is not None:
        for i, item in enumerate(tail, table.length(before)):
            yield from _data(_ABSENT, table.view(item), f"{path}[{i}]")
    elif kinds == ("dict", "dict"):
        old, new = table.entries(before), table.entries(after)
        for key in {**old, **new}:
            if key in old and key in new:
                yield from _refs(table, old[key], new[key], f"{path}.{key}")
            else:
                sides = [table.view(side[key]) if key in side else _ABSENT for side in (old, new)]
                yield from _data(sides[0], sides[1], f"{path}.{key}")
    else:
        yield from _data(table.view(before), table.view(after), path)


def _data(before: Any, after: Any, path: str) -> Iterator[dict[str, str]]:
    if isinstance(before, dict) and isinstance(after, dict) and "$type" not in {**before, **after}:
        for key in {**before, **after}:
            yield from _data(before.get(key, _ABSENT), after.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(before, list) and isinstance(after, list):
        yield from _lists(before, after, path)
    elif not identical(before, after):
        sides = {"before": before, "after": after}
        yield {"path": path} | {name: brief(side) for name, side in sides.items() if side is not _ABSENT}


def _lists(before: list[Any], after: list[Any], path: str) -> Iterator[dict[str, str]]:
    # Leaving out the common end makes taking the first item one change, not one for each position.
    old, new = len(before), len(after)
    while old and new and identical(before[old - 1], after[new - 1]):
        old, new = old - 1, new - 1
    for i in range(max(old, new)):
        yield from _data(before[i] if i < old else _ABSENT, after[i] if i < new else _ABSENT, f"{path}[{i}]")
