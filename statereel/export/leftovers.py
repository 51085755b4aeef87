"""Looks through runs that have been cleaned for what should have gone, and names the places."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from statereel.export.contents import snapshots_of, texts_in, with_parts
from statereel.export.copies import Copies
from statereel.model.messages import calls_of
from statereel.model.run import Run
from statereel.model.values import Ref, Values
from statereel.model.walk import contents_of

_MOST_PLACES, _MOST_TEXTS = 6, 6


def leftovers(runs: list[Run], texts: set[str], window: int, marks: list[str]) -> tuple[list[str], list[str]]:
    """Which of `texts` are still there, and where. `marks` stand for what has gone."""
    table, copies = runs[0].table, Copies(texts, window)
    found: dict[str, None] = {}
    places: dict[str, str] = {}
    seen: dict[str, set[Ref]] = {}
    verdicts: dict[str, list[str]] = {}
    for place, where, record in _places(runs) if texts else ():
        named, said = contents_of([record])
        known = seen.setdefault(place, set())
        refs = with_parts(table, (ref for _, ref in named), known) - known
        known |= refs
        for text in {*said, *(text for ref in refs if table.is_leaf(ref) for text in _said(table, ref))}:
            if text not in verdicts:
                rest = text
                for mark in marks:
                    rest = rest.replace(mark, "\n")
                verdicts[text] = [rest[start:end] for start, end in copies.spans(rest)]
            if verdicts[text]:
                found |= dict.fromkeys(verdicts[text])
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


def _said(table: Values, ref: Ref) -> Iterator[str]:
    value = table.parsed(ref)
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
            yield f"what {task.node} got or returned", at, replace(task, node="", id="")
        if snapshot.edit:
            yield "an edit's description", at, [snapshot.edit.summary, snapshot.edit.routing]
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
        yield "the run's output", "", run.outcome
        yield "the run's name, thread, prompt or notes", "", [run.name, run.cause, run.thread, run.prompt, run.notes]
        yield "the name of the graph, a node or a field", "", [run.graph, *_names(run)]


def _names(run: Run) -> set[str]:
    return {name for snapshot in run.snapshots for name in (*snapshot.state, *snapshot.nodes, *snapshot.next)}
