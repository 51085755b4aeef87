"""A snapshot as the player is sent it: the record, and what Python works out about it."""

from typing import Any, NotRequired, TypedDict

from statereel.model.departures import own_departures
from statereel.model.diff import path_changes
from statereel.model.python import edit_python
from statereel.model.records import Change, EditOrigin, Snapshot, to_data
from statereel.model.reducing import Skip, skipped
from statereel.model.run import Run
from statereel.model.sizes import in_bytes
from statereel.view.pairs import Unpaired, unpaired
from statereel.view.typed import Extends

_LARGE_BYTES = 300


class PathChange(TypedDict):
    path: str
    before: NotRequired[str]
    after: NotRequired[str]


@Extends(Change)
class SentChange(TypedDict):
    paths: NotRequired[list[PathChange]]
    skipped: NotRequired[Skip]


class EditMark(TypedDict):
    label: str
    summary: str
    origin: EditOrigin


class SentEdit(EditMark):
    routing: str
    python: str


@Extends(Snapshot, without={"checkpoint", "readings"})
class SentSnapshot(TypedDict):
    parent: NotRequired[str]
    departures: NotRequired[list[str]]
    edit: NotRequired[SentEdit]
    unpaired: NotRequired[dict[str, list[Unpaired]]]
    """By field of messages."""
    sizes: NotRequired[dict[str, str]]
    """Of the other fields, those that are too large for a narrow column."""


def sent_snapshot(run: Run, snapshot: Snapshot) -> Any:
    table = snapshot.table
    data = to_data(snapshot, without={"checkpoint", "readings"})
    if snapshot.parent_task:
        data["parent"] = snapshot.parent_task
    graph = run.graph_at(snapshot)
    for change, shown in zip(snapshot.changes, data.get("changes", ()), strict=True):
        if change.reducer and (why := skipped(table, change, graph.find_field(change.field) if graph else None)):
            shown["skipped"] = why
        if (
            change.before
            and change.after
            and not change.messages
            and not any(map(table.is_scalar, (change.before, change.after)))
        ):
            shown["paths"] = path_changes(table, change.before, change.after)
    goes_on = bool(snapshot.next or snapshot.task) or snapshot.index < len(run.snapshots) - 1
    for name, ref in snapshot.state.items():
        if table.is_messages(ref):
            if found := unpaired(snapshot, name, goes_on=goes_on):
                data.setdefault("unpaired", {})[name] = found
        elif (size := table.size(ref)) > _LARGE_BYTES:
            data.setdefault("sizes", {})[name] = in_bytes(size)
    if departures := own_departures(snapshot):
        data["departures"] = departures
    if snapshot.edit:
        data["edit"] = {key: getattr(snapshot.edit, key) for key in ("label", "summary", "routing", "origin")}
        data["edit"]["python"] = edit_python(run, snapshot)
    return data
