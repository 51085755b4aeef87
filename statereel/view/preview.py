"""An edit that has not been applied, as the editor is sent it."""

from typing import TypedDict

from statereel.model.memory import place_of, supplied_items
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.view.snapshots import sent_snapshot
from statereel.view.values import Valued, values_in


class Objection(TypedDict):
    problem: str
    verdict: str


class Rerun(TypedDict):
    at: int
    dropped: list[int]
    ends: bool


class EditedItem(TypedDict):
    namespace: list[str]
    key: str
    before: Ref | None
    after: Ref | None


class Edited(Valued):
    snapshot: Snapshot
    item: EditedItem | None


class Preview(Edited):
    objections: list[Objection]
    mistyped: list[str]
    """A sentence for each field whose new value is not of its declared type."""
    mendable: bool
    offerOverwrite: bool
    branches: bool
    asksAgain: bool
    notRunAgain: list[str]
    rerun: Rerun | None


def preview_payload(run: Run, snapshot: Snapshot, cursor: Snapshot) -> Edited:
    """For a player that stands at `cursor`, and so has its values."""
    data = sent_snapshot(run, snapshot) | {"state": {}}
    item = None
    if snapshot.edit and (access := snapshot.edit.store):
        before = supplied_items(run, cursor.index).get(place_of(access))
        item = EditedItem(namespace=access.labels, key=access.key, before=before, after=access.value)
    return Edited(snapshot=data, item=item, **values_in(snapshot.table, [data, item], set(cursor.state.values())))
