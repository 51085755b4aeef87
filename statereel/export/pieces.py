"""Finds the writes that each hold a piece of what is hidden, as when a reducer adds up a text token by token."""

from collections.abc import Container, Iterator
from typing import Any

from statereel.export.hiding import Hidden, Hider, marked, merged, moved
from statereel.model.appends import is_string
from statereel.model.records import Write
from statereel.model.run import Run


def cleaned_pieces(runs: list[Run], hider: Hider, redacted_fields: Container[str]) -> dict[int, str]:
    """By the `id` of each such write, its text with marks."""
    table, found = runs[0].table, dict[int, tuple[str, list[Hidden]]]()
    for writes in (writes for run in runs for writes in _series(run, redacted_fields) if len(writes) > 1):
        texts = [table.view(write.value) for write in writes]
        hidden, at = hider.hidden_across(texts), 0
        for write, text in zip(writes, texts, strict=True):
            if own := list(moved(hidden, at, at + len(text), to=0)):
                found.setdefault(id(write), (text, hider.hidden_in(text)))[1].extend(own)
            at += len(text)
    return {key: marked(text, merged(hidden)) for key, (text, hidden) in found.items()}


def _series(run: Run, redacted_fields: Container[str]) -> Iterator[list[Write]]:
    """The texts written to one field, from one that became its whole value up to the next such."""
    series: dict[Any, list[Write]] = {}
    for snapshot in run.snapshots:
        for change in snapshot.changes:
            place = snapshot.task, change.field
            for write in change.writes:
                if change.field in redacted_fields or not is_string(run.table, write.value):
                    continue
                if write.value == change.after:
                    yield series.pop(place, [])
                series.setdefault(place, []).append(write)
    yield from series.values()
