"""Builds what the player receives about one snapshot, including the previewed snapshot of an edit.

That is the stored record, the values that it refers to, and what Python works out about it, such as which tool calls
have no result.
"""

from collections.abc import Container, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from weakref import WeakKeyDictionary

from statereel.model.changes import Skip, path_changes, skipped
from statereel.model.continuation import own_departures
from statereel.model.json_text import dumps
from statereel.model.long_term_store import place_of, supplied_items
from statereel.model.messages import Fault, ListFollower, Pairing
from statereel.model.model_calls import implied_history
from statereel.model.python_source import edit_python
from statereel.model.recent_cache import RecentCache
from statereel.model.records import Change, EditOrigin, Snapshot, to_data
from statereel.model.run import Run, in_bytes
from statereel.model.values import Node, Ref, Values, refs_in
from statereel.view.held_back import select_values
from statereel.view.markdown import layouts

T = TypeVar("T")
MOST_SENT = 100
"""Only a field's newest unpaired messages are sent. Otherwise a history that is broken throughout costs O(n²)."""
_MOST_HISTORIES = 64
_LARGE_BYTES = 300


@dataclass(frozen=True)
class Extends:
    """A decorator for a TypedDict that lists the keys which are added to a record whenever it is sent."""

    record: type
    without: Set[str] = frozenset()

    def __call__(self, added: T) -> T:
        setattr(added, "extends", self)  # noqa: B010
        return added


class WithValues(TypedDict):
    """A payload that carries the values that its refs name."""

    nodes: dict[Ref, tuple[str, str, str, Ref | None] | tuple[str, str, str, Ref | None, list[str | tuple[int, int]]]]
    """Each value's kind, text, type and base. A value with markdown also has its layout, as a patch of its base's."""


class Unpaired(TypedDict):
    """A tool call without a result ("waiting" or "missing"), or a result without a call ("orphan")."""

    position: int
    call: str
    state: Literal["waiting", "missing", "orphan"]


class PathChange(TypedDict):
    """One difference inside a value, such as at `.order.total`."""

    path: str
    before: NotRequired[str]
    after: NotRequired[str]


@Extends(Change)
class SentChange(TypedDict):
    """A field's change, with the paths that differ and the reason why its reducer was skipped."""

    paths: NotRequired[list[PathChange]]
    skipped: NotRequired[Skip]


class EditMark(TypedDict):
    """What the timeline shows of an edit."""

    label: str
    summary: str
    origin: EditOrigin


class SentEdit(EditMark):
    """An edit, with a note on what runs next and the Python code that makes the same edit."""

    routing: str
    python: str


@Extends(Snapshot, without={"checkpoint", "readings"})
class SentSnapshot(TypedDict):
    parent: NotRequired[str]
    departures: NotRequired[list[str]]
    edit: NotRequired[SentEdit]
    unpaired: NotRequired[dict[str, list[Unpaired]]]
    """Keyed by the name of the message field."""
    sizes: NotRequired[dict[str, str]]
    """The size of each other field that is too large for a narrow column."""
    impliesRequest: NotRequired[bool]
    """Whether it has no recorded model call, but saved messages that can be opened as a request."""


class SentObjection(TypedDict):
    """Something in an edited history that a model provider may reject."""

    problem: str
    verdict: str


class Rerun(TypedDict):
    """Where "Rerun from here" would branch, and the positions of the messages that the branch would not have."""

    at: int
    dropped: list[int]
    ends: bool


class EditedItem(TypedDict):
    """The item of the long-term store that an edit changes."""

    namespace: list[str]
    key: str
    before: Ref | None
    after: Ref | None


class Edited(WithValues):
    """The snapshot that an edit would make."""

    snapshot: Snapshot
    item: EditedItem | None


class SentPreview(Edited):
    """What the editor shows about an edit that has not been applied yet."""

    objections: list[SentObjection]
    mistyped: list[str]
    """A sentence for each field whose new value is not of its declared type."""
    canRepair: bool
    offerOverwrite: bool
    branches: bool
    asksAgain: bool
    notRunAgain: list[str]
    rerun: Rerun | None


def values_in(table: Values, payload: Any, sent_refs: Container[Ref]) -> WithValues:
    """Collects the values that `payload` refers to, except those that the player already has."""
    return sent_values(table, select_values(table, refs_in(dumps(payload)), sent_refs).nodes)


def sent_values(table: Values, nodes: dict[Ref, Node]) -> WithValues:
    """Returns these values in the form that the player reads."""
    sent: dict[Ref, Any] = {ref: (node.kind, node.text, node.type, node.base) for ref, node in nodes.items()}
    for ref, parts in layouts(table, nodes):
        sent[ref] += (parts,)
    return WithValues(nodes=sent)


def sent_snapshot(run: Run, snapshot: Snapshot) -> Any:
    """Returns a snapshot's record with the keys of `SentSnapshot` and `SentChange` added."""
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
    continues = bool(snapshot.next or snapshot.task) or snapshot.index < len(run.snapshots) - 1
    for name, ref in snapshot.state.items():
        if table.is_messages(ref):
            if found := _unpaired(snapshot, name, continues=continues):
                data.setdefault("unpaired", {})[name] = found
        elif (size := table.size(ref)) > _LARGE_BYTES:
            data.setdefault("sizes", {})[name] = in_bytes(size)
    if implied_history(run, snapshot) and not any(task.calls for task in snapshot.tasks):
        data["impliesRequest"] = True
    if departures := own_departures(snapshot):
        data["departures"] = departures
    if snapshot.edit:
        data["edit"] = {key: getattr(snapshot.edit, key) for key in ("label", "summary", "routing", "origin")}
        data["edit"]["python"] = edit_python(run, snapshot)
    return data


def preview_payload(run: Run, snapshot: Snapshot, cursor: Snapshot) -> Edited:
    """Returns a previewed snapshot for a player that is at `cursor`, and so already has that snapshot's values."""
    data = sent_snapshot(run, snapshot) | {"state": {}}
    item = None
    if snapshot.edit and (access := snapshot.edit.store):
        before = supplied_items(run, cursor.index).get(place_of(access))
        item = EditedItem(namespace=access.labels, key=access.key, before=before, after=access.value)
    return Edited(snapshot=data, item=item, **values_in(snapshot.table, [data, item], set(cursor.state.values())))


def _unpaired(snapshot: Snapshot, name: str, *, continues: bool) -> list[Unpaired]:
    """Lists the unpaired tool calls and results in a message field.

    The newest calls count as "waiting" only if the run continues and this step removed no message.
    """
    faults, turn = _follower(snapshot, name).faults_in(snapshot.table, snapshot.state[name])
    was_cut = any(change.field == name and change.removed for change in snapshot.changes)
    found = []
    for fault in faults:
        if fault.kind == "orphan":
            found.append(Unpaired(position=fault.position, call=fault.call_id, state="orphan"))
        elif fault.kind == "unanswered":
            may_come = continues and not was_cut and fault.position == turn
            state: Literal["waiting", "missing"] = "waiting" if may_come else "missing"
            found.append(Unpaired(position=fault.position, call=fault.call_id, state=state))
    return found


class _Faults(NamedTuple):
    """The faults in a history's tool calls, and the position of its last message that is not a tool result."""

    faults: tuple[Fault, ...] = ()
    turn: int = -1


@dataclass
class _PairingFollower(ListFollower):
    """Pairs the tool calls of a growing history with their results, and keeps the faults of every prefix of it."""

    pairing: Pairing = field(default_factory=Pairing)
    by_length: list[_Faults] = field(default_factory=lambda: [_Faults()])

    def copy(self) -> "_PairingFollower":
        return _PairingFollower(self.ref, self.pairing.copy(), list(self.by_length))

    def restart(self) -> None:
        self.pairing, self.by_length = Pairing(), [_Faults()]

    def read(self, table: Values, items: list[Ref]) -> None:
        for item in items:
            self.pairing.add(table.parsed(item) if table.kind(item) == "message" else {})
            self.by_length.append(self._now())

    def faults_in(self, table: Values, ref: Ref) -> _Faults:
        length = table.length(ref)
        if self.ref and length < self.pairing.count and table.items(self.ref)[:length] == table.items(ref):
            return self.by_length[length]
        self.move_to(table, ref)
        return self.by_length[-1]

    def _now(self) -> _Faults:
        broken, waiting = self.pairing.broken, self.pairing.waiting
        if not broken and not waiting:
            return self.by_length[0]
        return _Faults((*broken[-MOST_SENT:], *islice(reversed(waiting.values()), MOST_SENT)), self.pairing.turn)


_followers: WeakKeyDictionary[Values, RecentCache[tuple[str | None, str], _PairingFollower]] = WeakKeyDictionary()


def _follower(snapshot: Snapshot, name: str) -> _PairingFollower:
    followers = _followers.setdefault(snapshot.table, RecentCache(_MOST_HISTORIES))
    key = snapshot.task, name
    if key in followers:
        return followers.keep(key, followers[key])
    outer = followers.get((snapshot.parent_task, name))  # a subgraph usually starts with its parent's history
    return followers.keep(key, outer.copy() if outer else _PairingFollower())
