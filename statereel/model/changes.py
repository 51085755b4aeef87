"""Works out what changed between two values: messages by id, and everything else by path.

It also detects writes that LangGraph stored without calling the field's reducer.
"""

from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from typing import Any, Literal

from statereel.compat.names import OVERWRITE
from statereel.model.deltas import common_length
from statereel.model.equality import identical
from statereel.model.graph import FieldInfo
from statereel.model.json_text import brief, cut
from statereel.model.records import Change, Write
from statereel.model.values import EMPTY_LIST, Ref, Values

_ABSENT: Any = object()
_MOST_LISTED = 16
MOST_PATHS = 20
Skip = Literal["overwrite", "first"]
"""Why a reducer was not called: an Overwrite replaced the value, or the field had no value before this write."""
_REDUCING = ("BinaryOperatorAggregate", "DeltaChannel", "TranscriptChannel")


def change_of(
    table: Values,
    field: str,
    before: Ref | None,
    after: Ref | None,
    reducer: str | None = None,
    writes: list[Write] | None = None,
) -> Change:
    """Builds the Change for one field, with the ids of the messages that were added, replaced and removed."""
    change = Change(field, reducer, writes or [], before, after)
    change.bind(table)
    old, new = before or EMPTY_LIST, after or EMPTY_LIST
    if not (table.is_messages(old) or table.is_messages(new)) or not table.kind(old) == table.kind(new) == "list":
        return change
    change.messages = True
    if old == EMPTY_LIST and table.length(new) > _MOST_LISTED:
        change.adds_all = True
        return change
    gone, came = map(table.message_ids, table.delta(old, new))
    both = set(gone) & set(came)
    change.added_ids = [id for id in came if id not in both]
    change.replaced = [id for id in came if id in both]
    change.removed = [id for id in gone if id not in both]
    return change


def message_counts(table: Values, change: Change) -> tuple[int, int, int]:
    """Returns how many messages were added, replaced and removed, including those that have no id."""
    gone, came = table.delta(change.before or EMPTY_LIST, change.after or EMPTY_LIST)
    replaced = len(change.replaced)
    return len(came) - replaced, replaced, len(gone) - replaced


def changes_between(
    table: Values,
    before: dict[str, Ref],
    after: dict[str, Ref],
    writes: dict[str, list[Write]],
    reducer_of: Callable[[str], str | None],
) -> list[Change]:
    """Returns a Change for each field that was written to, or that differs between the two states."""
    return [
        change_of(table, name, before.get(name), after.get(name), reducer_of(name), writes.get(name))
        for name in {**after, **before, **writes}
        if name in writes or before.get(name) != after.get(name)
    ]


def path_changes(table: Values, before: Ref, after: Ref) -> list[dict[str, str]]:
    """Returns the paths at which two stored values differ, each with its old and new value.

    It returns at most MOST_PATHS + 1, so that the caller can see that there are more than it shows.
    """
    return list(islice(_ref_changes(table, before, after, ""), MOST_PATHS + 1))


def path_changes_in(before: Any, after: Any) -> list[dict[str, str]]:
    """Like `path_changes`, for plain JSON data."""
    return list(islice(_data_changes(before, after, ""), MOST_PATHS + 1))


def _ref_changes(table: Values, before: Ref | None, after: Ref | None, path: str) -> Iterator[dict[str, str]]:
    """Compares refs for as long as it can, so that only the parts which differ are read."""
    if before == after:
        return
    if before and after and table.kind(before) == table.kind(after) == "list":
        yield from _ref_list_changes(table, before, after, path)
    elif before and after and table.kind(before) == table.kind(after) == "dict":
        for key, old, new in _changed_entries(table, before, after):
            yield from _ref_changes(table, old, new, f"{path}.{key}")
    elif not (before and after) and (only := before or after) and table.is_leaf(only):
        yield {"path": path, "before" if before else "after": cut(table.text(only))}  # without parsing it
    else:
        sides = [table.view(ref) if ref else _ABSENT for ref in (before, after)]
        yield from _data_changes(sides[0], sides[1], path)


def _ref_list_changes(table: Values, before: Ref, after: Ref, path: str) -> Iterator[dict[str, str]]:
    if (tail := table.appended(before, after)) is not None:
        start, old, new = table.length(before), [], tail
    else:
        old, new = table.items(before), table.items(after)
        end = common_length(old[::-1], 0, new[::-1], 0)  # as in `_list_changes`
        start = common_length(old, 0, new, 0, most=min(len(old), len(new)) - end)
        old, new = old[start : len(old) - end], new[start : len(new) - end]
    for i, (one, other) in enumerate(zip_longest(old, new), start):
        yield from _ref_changes(table, one, other, f"{path}[{i}]")


def _changed_entries(table: Values, before: Ref, after: Ref) -> Iterator[tuple[str, Ref | None, Ref | None]]:
    (old_keys, old_values), (new_keys, new_values) = table.children(before), table.children(after)
    keys, values = table.appended(old_keys, new_keys), table.appended(old_values, new_values)
    if keys is not None and values is not None:
        yield from ((table.parsed(key), None, value) for key, value in zip(keys, values, strict=True))
        return
    old = dict(zip(table.items(old_keys), table.items(old_values), strict=True))
    new = dict(zip(table.items(new_keys), table.items(new_values), strict=True))
    yield from ((table.parsed(key), old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key))


def _data_changes(before: Any, after: Any, path: str) -> Iterator[dict[str, str]]:
    if isinstance(before, dict) and isinstance(after, dict) and "$type" not in {**before, **after}:
        for key in {**before, **after}:
            yield from _data_changes(before.get(key, _ABSENT), after.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_changes(before, after, path)
    elif not identical(before, after):
        sides = {"before": before, "after": after}
        yield {"path": path} | {name: brief(side) for name, side in sides.items() if side is not _ABSENT}


def _list_changes(before: list[Any], after: list[Any], path: str) -> Iterator[dict[str, str]]:
    # Leaving out the common end makes taking the first item one change, not one for each position.
    old, new = len(before), len(after)
    while old and new and identical(before[old - 1], after[new - 1]):
        old, new = old - 1, new - 1
    for i in range(max(old, new)):
        yield from _data_changes(before[i] if i < old else _ABSENT, after[i] if i < new else _ABSENT, f"{path}[{i}]")


def is_overwrite(table: Values, ref: Ref) -> bool:
    """Returns whether a write is an `Overwrite`, as an object or in either of its two dict forms."""
    kind = table.kind(ref)
    if table.type(ref) == "Overwrite":
        return True
    if kind == "dict":
        entries = table.entries(ref)
        return entries.keys() == {OVERWRITE} or (entries.get("type") == f'="{OVERWRITE}"' and "value" in entries)
    if kind not in ("json", "object") or table.is_scalar(ref) or not isinstance(view := table.parsed(ref), dict):
        return False
    return view.keys() == {OVERWRITE} or (view.get("type") == OVERWRITE and "value" in view)


def skipped(table: Values, change: Change, info: FieldInfo | None) -> Skip | None:
    """Returns why the field's reducer was not called for this change, or None if it was or that is unknown."""
    if change.reducer in (None, "unknown") or not change.writes or (info and info.channel not in _REDUCING):
        return None
    is_first = change.before is None and info is not None and info.channel == "BinaryOperatorAggregate"
    if is_first and len(change.writes) == 1:
        return "first"
    # A LangGraph without Overwrite passes such a dict to the reducer, and then its key shows in the result.
    is_taken = change.after is not None and not is_overwrite(table, change.after)
    if is_taken and any(is_overwrite(table, write.value) for write in change.writes):
        return "overwrite"
    return None
