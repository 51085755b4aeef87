"""Looks through runs that have been cleaned for what should have gone, and names the places."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

from statereel.export.contents import snapshots_of, texts_in, with_parts
from statereel.export.copies import REACH
from statereel.export.traces import Traces
from statereel.export.versions import LONG, Reader
from statereel.model.messages import calls_of
from statereel.model.run import Run
from statereel.model.values import Ref, Values
from statereel.model.walk import contents_of

_MOST_PLACES, _MOST_TEXTS = 6, 6


def leftovers(runs: list[Run], texts: set[str], marks: list[str]) -> tuple[list[str], list[str]]:
    """What is still there of these texts, and where. `marks` stand for what has gone."""
    if not texts:
        return [], []
    table, traces = runs[0].table, Traces(texts)
    found: set[str] = set()
    places: dict[str, str] = {}
    seen: dict[str, set[Ref]] = defaultdict(set)
    readers: dict[str, Reader] = defaultdict(lambda: Reader(table, REACH))

    @lru_cache(maxsize=50_000)
    def copies_in(text: str) -> set[str]:
        for mark in marks:
            text = text.replace(mark, " ")
        return traces.found_in(text)

    for place, where, record in _places(runs):
        named, said = contents_of([record])
        refs = with_parts(table, (ref for _, ref in named), seen[place], bases=False)
        seen[place].update(refs)
        for text in chain(said, *(_said(table, readers[place], ref) for ref in refs if table.is_leaf(ref))):
            if left := (copies_in if len(text) < LONG else copies_in.__wrapped__)(text):
                found.update(left)
                places.setdefault(place, place + where)
    return sorted(found), list(places.values())


def listed(texts: list[str]) -> str:
    return _some([f'"{text}"' for text in texts], _MOST_TEXTS, ", ")


def listed_places(places: list[str]) -> str:
    return _some(places, _MOST_PLACES, "; ")


def _some(items: list[str], most: int, separator: str) -> str:
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most} more"]
    return separator.join(items)


def _said(table: Values, reader: Reader, ref: Ref) -> Iterator[str]:
    value = reader.view(ref)
    if table.kind(ref) == "message":  # its ids and counts of tokens are no copy of anything
        parts = [value.get(key) for key in ("content", "name", "artifact", "additional_kwargs", "response_metadata")]
        value = [parts, [[call.get("name"), call.get("args")] for call in calls_of(value)]]
    if table.type(ref) != "redacted":
        yield from texts_in(value, numbers=True)


def _places(runs: list[Run]) -> Iterator[tuple[str, str, Any]]:
    """Each part of the runs that can hold a person's data. Ids are left out: a short number is in one by chance."""
    for snapshot in snapshots_of(runs):
        at = f" at snapshot {snapshot.index}"
        for change in snapshot.changes:
            writes = [replace(write, node=None) for write in change.writes]
            data = replace(change, field="", reducer=None, writes=writes, added_ids=[], replaced=[], removed=[])
            yield f"the field {change.field}", f" from snapshot {snapshot.index}", data
        for task in snapshot.tasks:
            yield f"what {task.node} got, called, printed or returned", at, replace(task, node="", id="")
        if snapshot.edit:
            yield "an edit's description", at, [snapshot.edit.summary, snapshot.edit.routing]
            yield "an edit of the store", at, snapshot.edit.store
        yield "a validation error", at, list(snapshot.invalid.values())
    for run in runs:
        for item in run.invocations:
            yield "an input, context or config", "", replace(item, info="=null", target=None)
            yield (
                "the path of the graph",
                "",
                item.target and [item.target.location, item.target.folder, item.target.attribute],
            )
        for halt in run.halts:
            tasks = [replace(task, node="", id="") for step in halt.steps for task in step.tasks]
            reasons = [list(step.invalid.values()) for step in halt.steps]
            yield "an error or an unfinished step", "", [halt.error, halt.interrupts, tasks, reasons]
            yield "a call that had no recorded answer", "", halt.miss and replace(halt.miss, node="")
        yield "the run's output", "", run.outcome
        yield "the run's name, thread, prompt or notes", "", [run.name, run.cause, run.thread, run.prompt, run.notes]
        yield "the name of the graph, a node or a field", "", [run.graph, *_names(run)]


def _names(run: Run) -> set[str]:
    return {name for snapshot in run.snapshots for name in (*snapshot.state, *snapshot.nodes, *snapshot.next)}
