"""The sheets that Compare and Design scrub through: one for each position of their sliders."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypedDict

from statereel.compat.names import INTERRUPT, RESUME
from statereel.errors import Refused
from statereel.model.compare import Row, align, first_parting
from statereel.model.json_text import dumps
from statereel.model.records import Halt, Snapshot, Unfinished
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.view.comparison import Cell, Comparison, Sheet, SheetSection, changed_alike, label_of, story
from statereel.view.design_report import indexes_at
from statereel.view.snapshot_payload import Valued, values_in

# What the caller of a graph gets at a snapshot: from invoke(), and from each kind of stream.

_NONE = "=null"


class Entry(NamedTuple):
    node: str
    """Empty for a field's whole value; else the node whose write this is."""
    field: str
    """Empty where the node wrote nothing that is streamed, so that its update is None."""
    value: Ref


Views = dict[str, list[Entry] | None]
"""By "invoke", "values", "updates" and "output_keys"; None where nothing is sent."""


def client_views(run: Run, snapshot: Snapshot) -> Views:
    """As the snapshot's own step ends."""
    state = [Entry("", name, ref) for name, ref in snapshot.state.items()]
    writes = [
        Entry(write.node or "", change.field, write.value) for change in snapshot.changes for write in change.writes
    ]
    views: Views = {"invoke": _returned(run, snapshot, state), "values": None, "updates": None, "output_keys": None}
    if snapshot.source == "edit":
        return views
    if _streamed(run, snapshot, writes):
        views["values"] = _streamed(run, snapshot, state)
    if snapshot.source == "step":
        updates = _streamed(run, snapshot, writes) + _empty_updates(run, snapshot)
        views["updates"] = sorted(updates, key=lambda entry: entry.node)
    if _returned(run, snapshot, writes):
        views["output_keys"] = views["invoke"]
    return views


def pause_views(run: Run, snapshot: Snapshot) -> Views | None:
    """As the run pauses in the next step, if it did."""
    pause = _pause_after(run, snapshot)
    if pause is None:
        return None
    halt, step = pause
    tasks = [task for task in step.tasks if not task.called]
    state = [Entry("", name, ref) for name, ref in snapshot.state.items()]
    asked = {item.id: run.view(item.value) for task in tasks for item in task.interrupts}
    interrupt = Entry("", INTERRUPT, run.table.add_json([{"value": value, "id": id} for id, value in asked.items()]))
    # Nodes that finished beside the one that paused are in no snapshot yet, but LangGraph reports them.
    finished = [Entry(task.node, name, ref) for task in tasks if not task.reused for name, ref in task.writes]
    views: Views = {"invoke": None, "values": None, "updates": None, "output_keys": None}
    ended = {id for id, channel, _ in step.saved if channel not in (INTERRUPT, RESUME)}
    empty = [
        Entry(task.node, "", _NONE)
        for task in tasks
        if task.id in ended and not task.reused and not _is_streamed(run, snapshot, [name for name, _ in task.writes])
    ]
    if updates := _streamed(run, snapshot, finished) + empty + ([interrupt] if asked or not snapshot.path else []):
        views["updates"] = updates
    if asked:
        views["values"] = [*_streamed(run, snapshot, state), interrupt, *_streamed(run, snapshot, finished)]
        views["output_keys"] = [*_returned(run, snapshot, state), interrupt, *_returned(run, snapshot, finished)]
    if not snapshot.path:  # a subgraph returns nothing: the graph around it pauses too
        returned = _output(run, halt) or _returned(run, snapshot, [*state, *finished])
        views["invoke"] = [*returned, interrupt] if asked else returned
    return views


def _empty_updates(run: Run, snapshot: Snapshot) -> list[Entry]:
    written: dict[tuple[str | None, int | None], list[str]] = defaultdict(list)
    for change in snapshot.changes:
        for write in change.writes:
            written[write.node, write.send].append(change.field)
    return [
        Entry(task.node, "", _NONE)
        for task in snapshot.tasks
        if not (task.called or task.handoff or _is_streamed(run, snapshot, written[task.node, task.send]))
    ]


def _is_streamed(run: Run, snapshot: Snapshot, fields: list[str]) -> bool:
    return bool(_streamed(run, snapshot, [Entry("", name, _NONE) for name in fields]))


def _pause_after(run: Run, snapshot: Snapshot) -> tuple[Halt, Unfinished] | None:
    for halt in reversed(run.halts):
        for step in halt.steps:
            if step.at == snapshot.index and not step.carried and halt.error is None:
                return halt, step
    return None


def _output(run: Run, halt: Halt) -> list[Entry]:
    """What invoke() really returned. Only the latest call's is kept."""
    ref, table = run.outcome.output, run.table
    if halt is not run.halts[-1] or run.status != "paused" or ref is None:
        return []
    if table.kind(ref) == "dict":
        return [Entry("", name, value) for name, value in table.entries(ref).items()]
    output = table.view(ref)
    if not isinstance(output, dict):
        return []
    return [Entry("", name, table.add_json(value)) for name, value in output.items()]


def _returned(run: Run, snapshot: Snapshot, entries: list[Entry]) -> list[Entry]:
    graph = run.graph_at(snapshot)
    private = {item.name for item in graph.fields if not item.in_output} if graph else set()
    return [entry for entry in entries if entry.field not in private]


def _streamed(run: Run, snapshot: Snapshot, entries: list[Entry]) -> list[Entry]:
    """A subgraph is called with invoke(), which narrows its streams to its output schema."""
    return _returned(run, snapshot, entries) if snapshot.path else entries


# The sheets that Compare and Design scrub through: one for each position of their sliders.

SheetKind = Literal["together", "apart", "clients"]
Likeness = Literal["same", "differ", "part"]
"""The states are the same; they differ from before; or this step did something else in each run."""
Address = Callable[[str], int | None]
"""Gives the number that the page's address has under a name."""

_CLIENT_HEADINGS = [
    "invoke() returns, if it ends here",
    'stream_mode="values"',
    'stream_mode="updates"',
    '"values" with output_keys',
]


class SheetSubject(TypedDict):
    kind: SheetKind
    runs: list[str]
    path: list[str]
    version: str
    """Changes when one of the runs does."""


class SheetSlider(TypedDict):
    name: str
    parameter: str
    """Its name in the address."""
    count: int
    last: int
    """The number that the address has at its end."""


class SheetBatch(Valued):
    sheets: list[tuple[list[int], Sheet]]
    """Each with its position on every slider."""


class Opening(TypedDict):
    subject: SheetSubject
    sliders: list[SheetSlider]
    parting: int | None
    first: SheetBatch
    receipt: str
    stamp: str
    """Of the list of stored runs, as it was when the page was drawn."""


class Sheets(ABC):
    parting: int | None = None

    def __init__(self, runs: list[Run], sliders: list[SheetSlider]) -> None:
        self.runs, self.sliders = runs, sliders

    @abstractmethod
    def sheet(self, *place: int) -> Sheet: ...

    @abstractmethod
    def start(self, address: Address) -> list[int]:
        """The place to open at."""

    def batch(self, places: Iterable[list[int]], had: set[Ref]) -> SheetBatch:
        """`had` gains the values that are sent."""
        batch = SheetBatch(sheets=[], nodes={})
        for place in places:
            if len(place) != len(self.sliders) or not all(map(_is_on, self.sliders, place)):
                raise Refused(f"There is no position {place}. Reload this page.")
            batch["sheets"].append((place, self.sheet(*place)))
        for run in self.runs:
            nodes = values_in(run.table, batch["sheets"], had)["nodes"]
            batch["nodes"].update(nodes)
            had.update(nodes)
        return batch

    def _named_or(self, address: Address, defaults: list[int]) -> list[int]:
        place = []
        for slider, default in zip(self.sliders, defaults, strict=True):
            named = address(slider["parameter"])
            place.append(named if named is not None and _is_on(slider, named) else default)
        return place


def _slider(name: str, parameter: str, numbers: Sequence[int]) -> SheetSlider:
    return {"name": name, "parameter": parameter, "count": len(numbers), "last": numbers[-1]}


def _is_on(slider: SheetSlider, position: int) -> bool:
    return 0 <= position < slider["count"]


class Together(Sheets):
    """Two runs, lined up under one slider."""

    def __init__(self, left: Run, right: Run) -> None:
        self._rows = align(left, right)
        super().__init__([left, right], [_slider("Both runs", "position", range(len(self._rows)))])
        self.parting = first_parting(left, right, self._rows)
        self._comparison = Comparison(left, right)
        self._marking = Comparison(left, right)  # it reads elsewhere in the runs, so it has a memory of its own
        self._stepping_back = _stepping_back(self._rows)

    def start(self, address: Address) -> list[int]:
        return self._named_or(address, [len(self._rows) - 1 if self.parting is None else self.parting])

    def sheet(self, *place: int) -> Sheet:
        row = self._rows[place[0]]
        indexes = [side.at if side else None for side in (row.left_place, row.right_place)]
        sheet = self._comparison.sheet(*indexes)
        moved = [at if has_moved else None for at, has_moved in zip(indexes, row.moved, strict=True)]
        sheet["label"] = self._comparison.label(*moved)
        if place[0] in self._stepping_back:
            sheet["caption"] = (
                "Parallel workers are paired by their Send. The right run recorded them in another order."
            )
        return sheet

    def likeness(self, position: int) -> Likeness:
        if self.parting is None or position < self.parting:
            return "same"
        row = self._rows[position]
        if position == self.parting or not all(row.moved):
            return "part"
        one, other = row.left, row.right
        if one is None or other is None or set(one.nodes) != set(other.nodes):
            return "part"
        fields = self._marking.differing_fields(one, other)
        if not fields:
            return "same"
        return "differ" if all(changed_alike(one, other, name) for name in fields) else "part"


def _stepping_back(rows: list[Row]) -> set[int]:
    """The positions at which the right run is at an earlier snapshot than it has been."""
    positions, furthest = set(), -1
    for position, row in enumerate(rows):
        if row.right_place and row.right_place.at < furthest:
            positions.add(position)
        elif row.right_place:
            furthest = row.right_place.at
    return positions


class Apart(Sheets):
    """Two runs, each with a slider of its own."""

    def __init__(self, left: Run, right: Run) -> None:
        sliders = [
            _slider("Left snapshot", "left_at", range(len(left.snapshots))),
            _slider("Right snapshot", "right_at", range(len(right.snapshots))),
        ]
        super().__init__([left, right], sliders)
        self._comparison = Comparison(left, right)

    def start(self, address: Address) -> list[int]:
        left_end, right_end = (slider["count"] - 1 for slider in self.sliders)
        return self._named_or(address, [0 if self.runs[0].id == self.runs[1].id else left_end, right_end])

    def sheet(self, *place: int) -> Sheet:
        return self._comparison.sheet(*place)


class Clients(Sheets):
    """What a client gets at each snapshot of the graph itself, or of the subgraph at `path`."""

    def __init__(self, run: Run, path: list[str]) -> None:
        self._run, self._indexes = run, indexes_at(run, path)
        super().__init__([run], [_slider("Cursor", "at", self._indexes)])

    def start(self, address: Address) -> list[int]:
        return [bisect_left(self._indexes, address("at") or 0)]

    def sheet(self, *place: int) -> Sheet:
        run = self._run
        snapshot = run.at(self._indexes[place[0]])
        graph = run.graph_at(snapshot)
        private = {item.name for item in graph.fields if not item.in_output} if graph else set()
        step = _columns(client_views(run, snapshot), private)
        sections: list[SheetSection] = [{"title": "", "rows": [step]}]
        if pause := pause_views(run, snapshot):
            # The pause comes first, since it is what the call ends with.
            step[0] = {"note": "Nothing yet."}
            sections = [
                {"title": "As the run pauses", "rows": [_columns(pause, private)]},
                {"title": "Before that, as this snapshot is made", "rows": [step]},
            ]
        caption = f"At {story(snapshot)}."
        if snapshot.path:
            caption += " A subgraph returns to the graph around it, and streams only with subgraphs=True."
        return {
            "headings": _CLIENT_HEADINGS,
            "sections": sections,
            "indexes": [snapshot.index],
            "label": label_of(snapshot),
            "caption": caption,
            "graph": snapshot.graph or run.invocations[snapshot.invocation].info,
        }


def _columns(views: Views, private: set[str]) -> list[Cell]:
    columns: list[Cell] = []
    for entries in views.values():
        cells: list[Cell] = [
            {"value": ref, "label": f"{node} → {name}" if node else name, "private": name in private}
            if name
            else {"note": f"{{{dumps(node)}: None}}"}
            for node, name, ref in entries or ()
        ]
        columns.append({"stack": cells} if cells else {"note": "Nothing is sent." if entries is None else "No field."})
    return columns
