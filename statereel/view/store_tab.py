"""The long-term store as the player is sent it: each item, with the values that it had and since when."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypedDict

from statereel.model.json_text import dumps
from statereel.model.long_term_store import Place, StoreKind, Use, place_of, store_kind, uses, writes
from statereel.model.run import Run
from statereel.model.values import Ref, Values
from statereel.view.snapshot_payload import Valued, values_in

BEFORE_THE_RUN = -1
How = Literal["held", "read", "wrote", "added", "changed", "deleted"]
"""An item is only said to be written where nothing shows whether it was there before."""


class ItemVersion(TypedDict):
    since: int
    value: Ref | None
    how: How
    at: int
    """The snapshot that shows who wrote or read it."""
    by: str | None
    """A node; None for a person, or for what the run began with."""
    isUnfinished: bool


class StoreItem(TypedDict):
    namespace: list[str]
    key: str
    versions: list[ItemVersion]


class Memory(Valued):
    kind: StoreKind
    items: list[StoreItem]
    """By namespace, then by key."""
    last: int
    """The newest snapshot that this accounts for."""


class _Seen(NamedTuple):
    since: int
    value: Ref | None
    use: Use


def memory(run: Run) -> Memory | None:
    """None for a run that had no store, or an empty one that it never used."""
    if not run.snapshots or not any(run.target_info(item).has_store for item in run.invocations):
        return None
    kind, held = store_kind(run), run.invocations[0].memory
    used = writes(run) if kind == "supplied" else sorted(uses(run), key=lambda use: use.access.order)
    if not (held or used or (kind == "supplied" and any(uses(run)))):
        return None
    versions: dict[Place, list[ItemVersion]] = defaultdict(list)
    for access in held:
        start = ItemVersion(since=BEFORE_THE_RUN, value=access.value, how="held", at=0, by=None, isUnfinished=False)
        versions[place_of(access)].append(start)
    for place, seen in _news(run.table, used).items():
        for item in _lasting(seen):
            _add_version(run.table, versions[place], item, is_all_known=kind == "supplied")
    items = [
        StoreItem(namespace=list(namespace), key=key, versions=versions[namespace, key])
        for namespace, key in sorted(versions)
        if versions[namespace, key]
    ]
    return Memory(kind=kind, items=items, last=len(run.snapshots) - 1, **values_in(run.table, items, had=()))


def _news(table: Values, used: list[Use]) -> dict[Place, list[_Seen]]:
    """Each write, and each read that the run's own writes do not explain."""
    news: dict[Place, list[_Seen]] = defaultdict(list)
    for use in used:
        for place, value in _shown_by(table, use):
            earlier = news[place]
            if use.access.is_write:
                earlier.append(_Seen(use.at, value, use))
            elif not earlier:
                earlier.append(_Seen(BEFORE_THE_RUN, value, use))
            elif not _is_same(table, earlier[-1].value, value):
                earlier.append(_Seen(use.at, value, use))
    return news


def _shown_by(table: Values, use: Use) -> Iterator[tuple[Place, Ref | None]]:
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
    """What a node writes before it calls a subgraph is recorded after that subgraph's writes, but came first."""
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
