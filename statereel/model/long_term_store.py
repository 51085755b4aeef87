"""A run's reads and writes of LangGraph's long-term store, and what the store held at each snapshot."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.records import StoreAccess
from statereel.model.run import Run, Timeline
from statereel.model.values import Ref

ItemKey = tuple[tuple[str, ...], str]
"""Identifies an item in the store: its namespace and its key."""
StoreKind = Literal["supplied", "own", "program", "unknown"]
"""Whose store a run used: one that statereel supplied, the graph's own, or a traced program's."""


class Use(NamedTuple):
    """One access to the store, and where in the run it happened."""

    at: int
    """The index of the first snapshot by which it had happened."""
    access: StoreAccess
    node: str | None
    """None for an edit by the user."""
    is_unfinished: bool = False
    """Whether its step failed or paused. A put in such a step still takes effect."""


def place_of(access: StoreAccess) -> ItemKey:
    return tuple(access.labels or access.namespace.split("/")), access.key


def place_name(place: ItemKey) -> str:
    return f"{'/'.join(place[0])} · {place[1]}"


def namespace_from(text: str) -> list[str]:
    """Parses a namespace that the user typed: labels between slashes, or a JSON list if a label has a slash."""
    if not text.lstrip().startswith("["):
        return [label.strip() for label in text.split("/")] if text.strip() else []
    labels: list[str] = json_text.parse(text, "The namespace")
    if not all(isinstance(label, str) for label in labels):
        raise Refused('Each label of a namespace is text, as in ["users", "7"].')
    return labels


def store_kind(run: Run) -> StoreKind:
    """Returns whose store the run used. All items are known only if statereel supplied it."""
    first = run.invocations[0]
    if first.watched:
        return "program"
    if any(item.store == "own" for item in run.invocations):
        return "own"
    return "supplied" if first.store == "supplied" or first.memory else "unknown"


def writes(run: Run, until: int | None = None) -> list[Use]:
    """Returns the puts and deletes made by snapshot `until`, oldest first. The same one may be listed twice."""
    end = len(run.snapshots) if until is None else until + 1
    putting = [index for index, item in enumerate(run.outline[:end]) if item.has_puts]
    found = [use for use in _uses(run, putting) if use.access.is_write and use.at < end]
    return sorted(found, key=lambda use: use.access.order)


def written_before(run: Run, after: int, moment: float = math.inf) -> dict[ItemKey, Ref | None]:
    """Returns the last value that the run wrote to each item before the step that follows snapshot `after`.

    A deleted item has None. Writes at or after `moment`, which is a `StoreAccess.order`, are left out.
    """
    earlier = (use for use in writes(run, until=after) if not (use.is_unfinished and use.at == after))
    return {place_of(use.access): use.access.value for use in earlier if use.access.order < moment}


def uses(run: Run) -> Iterator[Use]:
    """Yields every access, including reads, in no particular order. This scans the whole run."""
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
    for position, unfinished in enumerate(run.unfinished_steps):
        for task in (task for step in unfinished.steps for task in step.tasks if task.store):
            at = _shown_at(run, position)
            yield from (Use(at, access, task.node, is_unfinished=True) for access in task.store)


def _shown_at(run: Run, position: int) -> int:
    """Returns the snapshot that an unfinished step's accesses count from.

    One that came after the step which `unfinished_step_at` returns was made by continuing, so it counts from the next
    snapshot.
    """
    last = run.unfinished_steps[position].last
    own = run.unfinished_step_at(last)
    return last + 1 if any(unfinished is own for unfinished in run.unfinished_steps[:position]) else last


def supplied_items(run: Run, at: int) -> dict[ItemKey, Ref]:
    """Returns the items that a store supplied by statereel holds at a snapshot."""
    made = [*run.invocations[0].memory, *(use.access for use in writes(run, until=at))]
    latest = {place_of(access): access.value for access in made}
    return {place: value for place, value in latest.items() if value}
