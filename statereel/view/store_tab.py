"""Builds the player's Store tab: each item of the long-term store, and the values that it had during the run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypedDict

from statereel.model.json_text import dumps
from statereel.model.long_term_store import ItemKey, StoreKind, Use, place_of, store_kind, uses, writes
from statereel.model.run import Run
from statereel.model.values import Ref, Values
from statereel.view.snapshot_payload import WithValues, values_in

BEFORE_THE_RUN = -1
How = Literal["held", "read", "wrote", "added", "changed", "deleted"]
"""How an item got a value. "wrote" is used only if it is unknown whether the item existed before."""


class ItemVersion(TypedDict):
    """The value that a store item has from snapshot `since` on. None means that it does not exist."""

    since: int
    value: Ref | None
    how: How
    at: int
    """The snapshot that shows who wrote or read it."""
    by: str | None
    """The node that did so. None if the user did, or if the run began with this value."""
    isUnfinished: bool


class StoreItem(TypedDict):
    namespace: list[str]
    key: str
    versions: list[ItemVersion]


class Memory(WithValues):
    """The long-term store during a run."""

    kind: StoreKind
    items: list[StoreItem]
    """Sorted by namespace, then by key."""
    last: int
    """The index of the newest snapshot that is covered."""


class _Seen(NamedTuple):
    since: int
    value: Ref | None
    use: Use


def memory(run: Run) -> Memory | None:
    """Returns the history of each store item, or None if the run had no store or never used its empty one."""
    if not run.snapshots or not any(run.target_info(item).has_store for item in run.invocations):
        return None
    kind, held = store_kind(run), run.invocations[0].memory
    used = writes(run) if kind == "supplied" else sorted(uses(run), key=lambda use: use.access.order)
    if not (held or used or (kind == "supplied" and any(uses(run)))):
        return None
    versions: dict[ItemKey, list[ItemVersion]] = defaultdict(list)
    for access in held:
        start = ItemVersion(since=BEFORE_THE_RUN, value=access.value, how="held", at=0, by=None, isUnfinished=False)
        versions[place_of(access)].append(start)
    for place, seen in _observations(run.table, used).items():
        for item in _lasting(seen):
            _add_version(run.table, versions[place], item, is_all_known=kind == "supplied")
    items = [
        StoreItem(namespace=list(namespace), key=key, versions=versions[namespace, key])
        for namespace, key in sorted(versions)
        if versions[namespace, key]
    ]
    return Memory(kind=kind, items=items, last=len(run.snapshots) - 1, **values_in(run.table, items, sent_refs=()))


def _observations(table: Values, used: list[Use]) -> dict[ItemKey, list[_Seen]]:
    """Returns, for each item, every write and every read of a value that the run's own writes do not explain."""
    observed: dict[ItemKey, list[_Seen]] = defaultdict(list)
    for use in used:
        for place, value in _shown_by(table, use):
            earlier = observed[place]
            if use.access.is_write:
                earlier.append(_Seen(use.at, value, use))
            elif not earlier:
                earlier.append(_Seen(BEFORE_THE_RUN, value, use))
            elif not _is_same(table, earlier[-1].value, value):
                earlier.append(_Seen(use.at, value, use))
    return observed


def _shown_by(table: Values, use: Use) -> Iterator[tuple[ItemKey, Ref | None]]:
    """Yields each item that a store access read or wrote, with its value."""
    access = use.access
    if access.op in ("get", "put", "delete"):
        yield place_of(access), access.value
    elif access.op == "search" and access.value:
        found = table.view(access.value)
        for item in found if isinstance(found, list) else ():  # an export may have left out any part
            if isinstance(item, dict) and isinstance(item.get("key"), str) and "value" in item:
                labels = item["namespace"] if isinstance(item.get("namespace"), list) else place_of(access)[0]
                yield (tuple(map(str, labels)), item["key"]), table.add_json(item["value"])


def _lasting(seen: list[_Seen]) -> list[_Seen]:
    """Keeps the values that a snapshot can show, by dropping each that was overwritten first.

    What a node writes before it calls a subgraph is recorded after the subgraph's writes, although it happened first.
    """
    kept: list[_Seen] = []
    for item in seen:
        while kept and (kept[-1].since > item.since or _is_one_step(kept[-1], item)):
            kept.pop()
        kept.append(item)
    return kept


def _is_one_step(one: _Seen, other: _Seen) -> bool:
    return (one.since, one.use.is_unfinished, one.use.node is None, one.use.access.is_write) == (
        other.since,
        other.use.is_unfinished,
        other.use.node is None,
        other.use.access.is_write,
    )


def _add_version(table: Values, versions: list[ItemVersion], seen: _Seen, is_all_known: bool) -> None:
    before, use = versions[-1]["value"] if versions else None, seen.use
    is_known = is_all_known or bool(versions)
    if is_known and _is_same(table, before, seen.value):
        return
    how: How
    if not use.access.is_write:
        how = "read"
    elif seen.value is None:
        how = "deleted"
    elif before:
        how = "changed"
    else:
        how = "added" if is_known else "wrote"
    versions.append(
        ItemVersion(since=seen.since, value=seen.value, how=how, at=use.at, by=use.node, isUnfinished=use.is_unfinished)
    )


def _is_same(table: Values, one: Ref | None, other: Ref | None) -> bool:
    if one is None or other is None or one == other:
        return one == other
    return dumps(table.view(one)) == dumps(table.view(other))
