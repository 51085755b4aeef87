"""The outline of a run as the player is sent it: each distinct entry once, and which one each snapshot has."""

from typing import Any

from statereel.model.run import Run

_SHOWN = {
    "source": "source",
    "path": "path",
    "task": "task",
    "parent": "parent_task",
    "sends": "sends",
    "nodes": "nodes",
}


def outline_payload(run: Run, since: int) -> dict[str, Any]:
    entries: list[dict[str, Any]] = []
    positions: dict[int, int] = {}
    order = []
    for index, entry in enumerate(run.snapshots[since:], since):
        position = positions.get(id(entry))
        if position is None:
            position = len(entries)
            entries.append({key: value for key, name in _SHOWN.items() if (value := getattr(entry, name))})
            if entry.source == "edit" and (edit := run.snapshots[index].edit):
                entries[-1]["edit"] = {"label": edit.label, "summary": edit.summary}
            else:
                positions[id(entry)] = position
        order.append(position)
    return {"since": since, "entries": entries, "order": order}
