"""Builds the frames that the Compare and Design pages scrub through, one for each position of their sliders.

Compare's frames show two runs side by side. Design's show what a client of the graph receives at a snapshot, from
invoke() and from each stream mode.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypedDict

from statereel.compat.names import INTERRUPT, RESUME
from statereel.errors import Refused
from statereel.model.compare import Alignment, align, first_divergence
from statereel.model.json_text import dumps
from statereel.model.records import PendingTasks, Snapshot, UnfinishedStep
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.view.comparison import Cell, Comparison, Frame, FrameSection, changed_alike, describe_snapshot, label_of
from statereel.view.design_report import indexes_at
from statereel.view.snapshot_payload import WithValues, values_in

_NONE = "=null"
_CLIENT_HEADINGS = [
    "invoke() returns, if it ends here",
    'stream_mode="values"',
    'stream_mode="updates"',
    '"values" with output_keys',
]


FrameKind = Literal["together", "apart", "clients"]
Likeness = Literal["same", "differ", "part"]
""""same": the states are equal. "differ": an earlier difference remains. "part": this step differs between the runs."""
QueryNumber = Callable[[str], int | None]
"""Returns the number that the page's URL has for a query parameter."""


class FrameSubject(TypedDict):
    """Identifies a series of frames, so that the server can build it again for a later request."""

    kind: FrameKind
    runs: list[str]
    path: list[str]
    version: str
    """Changes whenever one of the runs changes."""


class FrameSlider(TypedDict):
    """One slider above the frames."""

    name: str
    parameter: str
    """The query parameter that holds its position in the URL."""
    count: int
    last: int
    """The value of that parameter at the slider's end."""


class FrameBatch(WithValues):
    """Several frames, with the values in them that the browser does not have yet."""

    frames: list[tuple[list[int], Frame]]
    """Each frame, with its position on every slider."""


class ScrubberData(TypedDict):
    """What the scrubber needs to draw its first frame and to fetch the others."""

    subject: FrameSubject
    sliders: list[FrameSlider]
    firstDifference: int | None
    """The first position at which the two runs differ."""
    first: FrameBatch
    cacheToken: str
    stamp: str
    """The version of the list of stored runs when the page was drawn."""


class FrameSource(ABC):
    """Builds frames on demand. A `place` is a list with one position for each slider."""

    first_difference: int | None = None

    def __init__(self, runs: list[Run], sliders: list[FrameSlider]) -> None:
        self.runs, self.sliders = runs, sliders

    @abstractmethod
    def frame(self, *place: int) -> Frame:
        """Returns the frame at this place."""

    @abstractmethod
    def start(self, address: QueryNumber) -> list[int]:
        """Returns the place at which the page opens."""

    def batch(self, places: Iterable[list[int]], sent_refs: set[Ref]) -> FrameBatch:
        """Returns the frames at `places` with the values that are not in `sent_refs`, and adds those to `sent_refs`."""
        batch = FrameBatch(frames=[], nodes={})
        for place in places:
            if len(place) != len(self.sliders) or not all(map(_is_in_range, self.sliders, place)):
                raise Refused(f"There is no position {place}. Reload this page.")
            batch["frames"].append((place, self.frame(*place)))
        for run in self.runs:
            nodes = values_in(run.table, batch["frames"], sent_refs)["nodes"]
            batch["nodes"].update(nodes)
            sent_refs.update(nodes)
        return batch

    def _place_from(self, address: QueryNumber, defaults: list[int]) -> list[int]:
        """Returns the place that the URL names, with the default for each position that is missing or out of range."""
        place = []
        for slider, default in zip(self.sliders, defaults, strict=True):
            named = address(slider["parameter"])
            place.append(named if named is not None and _is_in_range(slider, named) else default)
        return place


def _slider(name: str, parameter: str, numbers: Sequence[int]) -> FrameSlider:
    return {"name": name, "parameter": parameter, "count": len(numbers), "last": numbers[-1]}


def _is_in_range(slider: FrameSlider, position: int) -> bool:
    return 0 <= position < slider["count"]


class AlignedFrames(FrameSource):
    """Two runs that are aligned step by step under one slider."""

    def __init__(self, left: Run, right: Run) -> None:
        self._rows = align(left, right)
        super().__init__([left, right], [_slider("Both runs", "position", range(len(self._rows)))])
        self.first_difference = first_divergence(left, right, self._rows)
        self._comparison = Comparison(left, right)
        self._marking = Comparison(left, right)  # for `likeness`, which reads other positions and needs its own cache
        self._backward_positions = _backward_positions(self._rows)

    def start(self, address: QueryNumber) -> list[int]:
        return self._place_from(
            address, [len(self._rows) - 1 if self.first_difference is None else self.first_difference]
        )

    def frame(self, *place: int) -> Frame:
        row = self._rows[place[0]]
        indexes = [side.at if side else None for side in (row.left_place, row.right_place)]
        frame = self._comparison.frame(*indexes)
        moved = [at if has_moved else None for at, has_moved in zip(indexes, row.moved, strict=True)]
        frame["label"] = self._comparison.label(*moved)
        if place[0] in self._backward_positions:
            frame["caption"] = (
                "Parallel workers are paired by their Send. The right run recorded them in another order."
            )
        return frame

    def likeness(self, position: int) -> Likeness:
        """Returns how the runs compare at a position, for the marks on the slider."""
        if self.first_difference is None or position < self.first_difference:
            return "same"
        row = self._rows[position]
        if position == self.first_difference or not all(row.moved):
            return "part"
        one, other = row.left, row.right
        if one is None or other is None or set(one.nodes) != set(other.nodes):
            return "part"
        fields = self._marking.differing_fields(one, other)
        if not fields:
            return "same"
        return "differ" if all(changed_alike(one, other, name) for name in fields) else "part"


def _backward_positions(rows: Alignment) -> set[int]:
    """Returns the positions at which the right run goes back to an earlier snapshot."""
    positions, furthest = set(), -1
    for position, row in enumerate(rows.rest, rows.in_step):
        if row.right_place and row.right_place.at < furthest:
            positions.add(position)
        elif row.right_place:
            furthest = row.right_place.at
    return positions


class SnapshotPairFrames(FrameSource):
    """Two runs, each with its own slider."""

    def __init__(self, left: Run, right: Run) -> None:
        sliders = [
            _slider("Left snapshot", "left_at", range(len(left.snapshots))),
            _slider("Right snapshot", "right_at", range(len(right.snapshots))),
        ]
        super().__init__([left, right], sliders)
        self._comparison = Comparison(left, right)

    def start(self, address: QueryNumber) -> list[int]:
        left_end, right_end = (slider["count"] - 1 for slider in self.sliders)
        return self._place_from(address, [0 if self.runs[0].id == self.runs[1].id else left_end, right_end])

    def frame(self, *place: int) -> Frame:
        return self._comparison.frame(*place)


class ClientFrames(FrameSource):
    """What a client receives at each snapshot of the top-level graph, or of the subgraph at `path`."""

    def __init__(self, run: Run, path: list[str]) -> None:
        self._run, self._indexes = run, indexes_at(run, path)
        super().__init__([run], [_slider("Cursor", "at", self._indexes)])

    def start(self, address: QueryNumber) -> list[int]:
        return [bisect_left(self._indexes, address("at") or 0)]

    def frame(self, *place: int) -> Frame:
        run = self._run
        snapshot = run.at(self._indexes[place[0]])
        graph = run.graph_at(snapshot)
        private = {item.name for item in graph.fields if not item.in_output} if graph else set()
        step = _columns(client_views(run, snapshot), private)
        sections: list[FrameSection] = [{"title": "", "rows": [step]}]
        if pause := pause_views(run, snapshot):
            # The pause comes first, since it is what the call ends with.
            step[0] = {"note": "Nothing yet."}
            sections = [
                {"title": "As the run pauses", "rows": [_columns(pause, private)]},
                {"title": "Before that, as this snapshot is made", "rows": [step]},
            ]
        caption = f"At {describe_snapshot(snapshot)}."
        if snapshot.path:
            caption += " A subgraph returns to its parent graph, and streams only with subgraphs=True."
        return {
            "headings": _CLIENT_HEADINGS,
            "sections": sections,
            "indexes": [snapshot.index],
            "label": label_of(snapshot),
            "caption": caption,
            "graph": snapshot.graph or run.invocations[snapshot.invocation].info,
        }


class ClientField(NamedTuple):
    """One field in what a client receives."""

    node: str
    """The node that wrote the value, or "" if this is the field's whole value."""
    field: str
    """Empty if the node wrote nothing that is streamed, so that its update is None."""
    value: Ref


ClientViews = dict[str, list[ClientField] | None]
"""What a client receives, under "invoke", "values", "updates" and "output_keys". None means that nothing is sent."""


def client_views(run: Run, snapshot: Snapshot) -> ClientViews:
    """Returns what a client receives when the step that made this snapshot ends."""
    state = [ClientField("", name, ref) for name, ref in snapshot.state.items()]
    writes = [
        ClientField(write.node or "", change.field, write.value)
        for change in snapshot.changes
        for write in change.writes
    ]
    views: ClientViews = {
        "invoke": _returned(run, snapshot, state),
        "values": None,
        "updates": None,
        "output_keys": None,
    }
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


def pause_views(run: Run, snapshot: Snapshot) -> ClientViews | None:
    """Returns what a client receives when the run pauses in the next step, or None if it did not pause there."""
    pause = _pause_after(run, snapshot)
    if pause is None:
        return None
    unfinished, step = pause
    tasks = [task for task in step.tasks if not task.called]
    state = [ClientField("", name, ref) for name, ref in snapshot.state.items()]
    asked = {item.id: run.view(item.value) for task in tasks for item in task.interrupts}
    interrupt = ClientField(
        "", INTERRUPT, run.table.add_json([{"value": value, "id": id} for id, value in asked.items()])
    )
    # Nodes that finished in parallel with the paused one are not in a snapshot yet, but LangGraph reports them.
    finished = [ClientField(task.node, name, ref) for task in tasks if not task.reused for name, ref in task.writes]
    views: ClientViews = {"invoke": None, "values": None, "updates": None, "output_keys": None}
    ended = {id for id, channel, _ in step.saved if channel not in (INTERRUPT, RESUME)}
    empty = [
        ClientField(task.node, "", _NONE)
        for task in tasks
        if task.id in ended and not task.reused and not _is_streamed(run, snapshot, [name for name, _ in task.writes])
    ]
    if updates := _streamed(run, snapshot, finished) + empty + ([interrupt] if asked or not snapshot.path else []):
        views["updates"] = updates
    if asked:
        views["values"] = [*_streamed(run, snapshot, state), interrupt, *_streamed(run, snapshot, finished)]
        views["output_keys"] = [*_returned(run, snapshot, state), interrupt, *_returned(run, snapshot, finished)]
    if not snapshot.path:  # a paused subgraph returns nothing, because its parent pauses too
        returned = _output(run, unfinished) or _returned(run, snapshot, [*state, *finished])
        views["invoke"] = [*returned, interrupt] if asked else returned
    return views


def _empty_updates(run: Run, snapshot: Snapshot) -> list[ClientField]:
    written: dict[tuple[str | None, int | None], list[str]] = defaultdict(list)
    for change in snapshot.changes:
        for write in change.writes:
            written[write.node, write.send].append(change.field)
    return [
        ClientField(task.node, "", _NONE)
        for task in snapshot.tasks
        if not (task.called or task.handoff or _is_streamed(run, snapshot, written[task.node, task.send]))
    ]


def _is_streamed(run: Run, snapshot: Snapshot, fields: list[str]) -> bool:
    return bool(_streamed(run, snapshot, [ClientField("", name, _NONE) for name in fields]))


def _pause_after(run: Run, snapshot: Snapshot) -> tuple[UnfinishedStep, PendingTasks] | None:
    for unfinished in reversed(run.unfinished_steps):
        for step in unfinished.steps:
            if step.at == snapshot.index and not step.carried and unfinished.error is None:
                return unfinished, step
    return None


def _output(run: Run, unfinished: UnfinishedStep) -> list[ClientField]:
    """Returns what invoke() really returned at this pause. Only the latest invocation's output is stored."""
    ref, table = run.outcome.output, run.table
    if unfinished is not run.unfinished_steps[-1] or run.status != "paused" or ref is None:
        return []
    if table.kind(ref) == "dict":
        return [ClientField("", name, value) for name, value in table.entries(ref).items()]
    output = table.view(ref)
    if not isinstance(output, dict):
        return []
    return [ClientField("", name, table.add_json(value)) for name, value in output.items()]


def _returned(run: Run, snapshot: Snapshot, entries: list[ClientField]) -> list[ClientField]:
    """Keeps the entries that are in the graph's output schema."""
    graph = run.graph_at(snapshot)
    private = {item.name for item in graph.fields if not item.in_output} if graph else set()
    return [entry for entry in entries if entry.field not in private]


def _streamed(run: Run, snapshot: Snapshot, entries: list[ClientField]) -> list[ClientField]:
    """Keeps the entries that are streamed. A subgraph is called with invoke(), so it streams only its output schema."""
    return _returned(run, snapshot, entries) if snapshot.path else entries


def _columns(views: ClientViews, private: set[str]) -> list[Cell]:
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
