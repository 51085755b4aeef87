"""The outline of a run as the player is sent it: each distinct entry once, and which one each snapshot has."""

from typing import Any

from statereel.model.records import parent_of
from statereel.model.run import Run
from statereel.model.timeline import Outline


def outline_payload(run: Run, since: int) -> dict[str, Any]:
    entries: list[dict[str, Any]] = []
    positions: dict[Outline, int] = {}
    order = []
    for index, item in enumerate(run.outline[since:], since):
        position = positions.get(item)
        if position is None:
            position = len(entries)
            entries.append(_entry(item))
            if item.has_edit and (edit := run.snapshots[index].edit):
                entries[-1]["edit"] = {"label": edit.label, "summary": edit.summary, "origin": edit.origin}
            else:
                positions[item] = position
        order.append(position)
    return {"since": since, "entries": entries, "order": order}


def _entry(item: Outline) -> dict[str, Any]:
    entry = {
        "source": item.source,
        "path": item.path,
        "task": item.task,
        "parent": parent_of(item.task),
        "sends": item.sends,
        "nodes": item.nodes,
    }
    return {key: value for key, value in entry.items() if value}
