"""The tool calls of a snapshot that have no result, and the results that have no call."""

from collections import OrderedDict
from collections.abc import Container, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from weakref import WeakKeyDictionary

from statereel.model.changes import Skip, path_changes, skipped
from statereel.model.continuation import own_departures
from statereel.model.json_text import dumps
from statereel.model.long_term_store import place_of, supplied_items
from statereel.model.messages import Fault, Pairing
from statereel.model.python_source import edit_python
from statereel.model.records import Change, EditOrigin, Snapshot, to_data
from statereel.model.run import Run, in_bytes
from statereel.model.values import EMPTY_LIST, Ref, Values, refs_in
from statereel.view.markdown import layouts

# The TypedDicts of this package are the types of what the player is sent. Its types.js is made from them.
#
# A record that is named in one travels as `to_data` gives it, without the keys that have their defaults.

T = TypeVar("T")


@dataclass(frozen=True)
class Extends:
    """Marks a TypedDict as the keys that are added to a record wherever it is sent."""

    record: type
    without: Set[str] = frozenset()

    def __call__(self, added: T) -> T:
        setattr(added, "extends", self)  # noqa: B010
        return added


# The values that a payload refers to.


class Valued(TypedDict):
    nodes: dict[Ref, tuple[str, str, str, Ref | None] | tuple[str, str, str, Ref | None, list[str | tuple[int, int]]]]
    """Each one's kind, text, type and base. One that holds markdown also has its layout, as a patch of its base's."""


def values_in(table: Values, payload: Any, had: Container[Ref]) -> Valued:
    """Less those that the player has."""
    nodes = {ref: table.nodes[ref] for ref in table.reachable(refs_in(dumps(payload)), had)}
    sent: dict[Ref, Any] = {ref: (node.kind, node.text, node.type, node.base) for ref, node in nodes.items()}
    for ref, parts in layouts(table, nodes):
        sent[ref] += (parts,)
    return Valued(nodes=sent)


# The tool calls of a snapshot that have no result, and the results that have no call.

MOST_SENT = 100
"""Of each field's faults, the newest. With all of them, a history that is broken throughout would cost its square."""
_MOST_LANES = 64


class Unpaired(TypedDict):
    position: int
    call: str
    state: Literal["waiting", "missing", "orphan"]


class _Standing(NamedTuple):
    faults: tuple[Fault, ...] = ()
    turn: int = -1


@dataclass
class _Reading:
    """A list as far as it has been read. It answers for any start of that list, and reads on into a longer one."""

    ref: Ref = EMPTY_LIST
    pairing: Pairing = field(default_factory=Pairing)
    by_length: list[_Standing] = field(default_factory=lambda: [_Standing()])

    def copy(self) -> "_Reading":
        return _Reading(self.ref, self.pairing.copy(), list(self.by_length))

    def standing(self, table: Values, ref: Ref) -> _Standing:
        length = table.length(ref)
        if length < self.pairing.count and table.items(self.ref)[:length] == table.items(ref):
            return self.by_length[length]
        tail = table.appended(self.ref, ref)
        if tail is None:
            self.pairing, self.by_length, tail = Pairing(), [_Standing()], table.items(ref)
        for item in tail:
            self.pairing.add(table.parsed(item) if table.kind(item) == "message" else {})
            self.by_length.append(self._now())
        self.ref = ref
        return self.by_length[-1]

    def _now(self) -> _Standing:
        broken, waiting = self.pairing.broken, self.pairing.waiting
        if not broken and not waiting:
            return self.by_length[0]
        return _Standing((*broken[-MOST_SENT:], *islice(reversed(waiting.values()), MOST_SENT)), self.pairing.turn)


_readings: WeakKeyDictionary[Values, OrderedDict[tuple[str | None, str], _Reading]] = WeakKeyDictionary()


def _reading(snapshot: Snapshot, name: str) -> _Reading:
    readings = _readings.setdefault(snapshot.table, OrderedDict())
    key = snapshot.task, name
    if key not in readings:
        outer = readings.get((snapshot.parent_task, name))  # a subgraph is mostly handed its parent's history
        readings[key] = outer.copy() if outer else _Reading()
    readings.move_to_end(key)
    if len(readings) > _MOST_LANES:
        readings.popitem(last=False)
    return readings[key]


def unpaired(snapshot: Snapshot, name: str, *, goes_on: bool) -> list[Unpaired]:
    """For a field of messages. The newest calls are only waiting if the run goes on, and this step cut nothing."""
    faults, turn = _reading(snapshot, name).standing(snapshot.table, snapshot.state[name])
    was_cut = any(change.field == name and change.removed for change in snapshot.changes)
    found = []
    for fault in faults:
        if fault.kind == "orphan":
            found.append(Unpaired(position=fault.position, call=fault.call_id, state="orphan"))
        elif fault.kind == "unanswered":
            may_come = goes_on and not was_cut and fault.position == turn
            state: Literal["waiting", "missing"] = "waiting" if may_come else "missing"
            found.append(Unpaired(position=fault.position, call=fault.call_id, state=state))
    return found


# A snapshot as the player is sent it: the record, and what Python works out about it.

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


# An edit that has not been applied, as the editor is sent it.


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
