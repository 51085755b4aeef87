"""What a run did with its long-term store, and from which snapshot on each use counts."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.records import StoreAccess
from statereel.model.run import Run, Timeline
from statereel.model.values import Ref

Place = tuple[tuple[str, ...], str]
"""An item's namespace and key."""
StoreKind = Literal["supplied", "own", "program", "unknown"]


class Use(NamedTuple):
    at: int
    """The first snapshot at which it has happened."""
    access: StoreAccess
    node: str | None
    """None for a person's edit."""
    is_unfinished: bool = False
    """Its step failed or paused, which undoes no put."""


def place_of(access: StoreAccess) -> Place:
    return tuple(access.labels or access.namespace.split("/")), access.key


def place_name(place: Place) -> str:
    return f"{'/'.join(place[0])} · {place[1]}"


def namespace_from(text: str) -> list[str]:
    """Labels between slashes, or a JSON list, whose labels may hold one."""
    if not text.lstrip().startswith("["):
        return [label.strip() for label in text.split("/")] if text.strip() else []
    labels: list[str] = json_text.parse(text, "The namespace")
    if not all(isinstance(label, str) for label in labels):
        raise Refused('Each label of a namespace is text, as in ["users", "7"].')
    return labels


def store_kind(run: Run) -> StoreKind:
    """Only of a supplied store is every item known."""
    first = run.invocations[0]
    if first.watched:
        return "program"
    if any(item.store == "own" for item in run.invocations):
        return "own"
    return "supplied" if first.store == "supplied" or first.memory else "unknown"


def writes(run: Run, until: int | None = None) -> list[Use]:
    """The puts and deletes that have happened at a snapshot, in the order of their making. Some come twice."""
    end = len(run.snapshots) if until is None else until + 1
    putting = [index for index, item in enumerate(run.outline[:end]) if item.has_puts]
    found = [use for use in _uses(run, putting) if use.access.is_write and use.at < end]
    return sorted(found, key=lambda use: use.access.order)


def uses(run: Run) -> Iterator[Use]:
    """The reads too, in no order. This goes through the whole run."""
    snapshots = run.snapshots
    indexes: Iterable[int] = range(len(snapshots))
    if isinstance(snapshots, Timeline):
        indexes = (index for index in indexes if snapshots.may_mention(index, "store"))
    return _uses(run, indexes)


def _uses(run: Run, indexes: Iterable[int]) -> Iterator[Use]:
    for index in indexes:
        snapshot = run.snapshots[index]
        if snapshot.edit and snapshot.edit.store:
            yield Use(index, snapshot.edit.store, node=None)
        for task in snapshot.tasks:
            yield from (Use(index, access, task.node) for access in task.store)
    for position, halt in enumerate(run.halts):
        for task in (task for step in halt.steps for task in step.tasks if task.store):
            at = _shown_at(run, position)
            yield from (Use(at, access, task.node, is_unfinished=True) for access in task.store)


def _shown_at(run: Run, position: int) -> int:
    """A halt that follows its snapshot's own came of going on from there, and so belongs to the next snapshot."""
    last = run.halts[position].last
    own = run.halt_at(last)
    return last + 1 if any(halt is own for halt in run.halts[:position]) else last


def supplied_items(run: Run, at: int) -> dict[Place, Ref]:
    """What a store that we supplied holds at a snapshot."""
    made = [*run.invocations[0].memory, *(use.access for use in writes(run, until=at))]
    latest = {place_of(access): access.value for access in made}
    return {place: value for place, value in latest.items() if value}
