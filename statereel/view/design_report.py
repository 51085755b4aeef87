"""Works out what the Design page shows: who writes and reads each field, what the state costs, and a checklist."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from statereel.model.graph import FieldInfo, GraphInfo, NodeInfo, Reads
from statereel.model.records import Snapshot, Task
from statereel.model.run import Run, state_sizes

_MOST_COLUMNS = 120
_MOST_POINTS = 400
_SAMPLES = 100


def indexes_at(run: Run, path: list[str]) -> list[int]:
    """Returns the indexes of the snapshots of the subgraph at `path`. An empty path is the top-level graph."""
    wanted = tuple(path)
    return [index for index, item in enumerate(run.outline) if item.path == wanted]


def sample_of(run: Run, indexes: list[int]) -> list[int]:
    """Picks a few of these snapshots: some at even distances, and the first of each kind of step."""
    outline = run.outline
    first_of = {outline[index].nodes: index for index in reversed(indexes)}
    stride = -(-len(indexes) // _SAMPLES)
    return sorted({*indexes[::stride], *sorted(first_of.values())[:_SAMPLES], indexes[-1]})


class Survey:
    """Statistics about all snapshots of the top-level graph or of the subgraph at `path`, or only about `indexes`.

    They are gathered in one pass that keeps no snapshot in memory. Dicts whose values are None serve as ordered sets.
    """

    def __init__(self, run: Run, path: list[str], indexes: list[int] | None = None) -> None:
        self.indexes = indexes or indexes_at(run, path)
        self.fields: dict[str, None] = {}
        self.writers: dict[str, dict[str, None]] = {}
        self.ran_again: dict[str, None] = {}
        self.sent: dict[str, set[str] | None] = {}
        """The keys that Sends gave each node.

        None if the node ever got the whole state, or a Send with unknown keys.
        """
        self._cells: dict[tuple[str, int], dict[str, Any]] = {}
        totals = [sum(sizes.values()) for sizes in state_sizes(run.table, self._read_snapshots(run))]
        stored = list(accumulate(totals))
        stride = -(-len(totals) // _MOST_POINTS)
        self.sizes = [
            {"snapshot": self.indexes[i], "state": totals[i], "stored": stored[i]}
            for i in range((len(totals) - 1) % stride, len(totals), stride)
        ]

    @property
    def write_map(self) -> list[dict[str, Any]]:
        """One cell for each field and snapshot with a write. In a long run, several snapshots share a column."""
        return list(self._cells.values())

    def _read_snapshots(self, run: Run) -> Iterator[Snapshot]:
        width = -(-len(self.indexes) // _MOST_COLUMNS)
        for i, index in enumerate(self.indexes):
            snapshot = run.snapshots[index]
            self._note(snapshot, column=self.indexes[i - i % width])
            yield snapshot

    def _note(self, snapshot: Snapshot, column: int) -> None:
        self.fields |= dict.fromkeys(snapshot.state)
        for task in snapshot.tasks:
            if task.ran_before + len(task.attempts) > 1 and not task.reused:
                self.ran_again[task.node] = None
            if not task.called and (earlier := self.sent.get(task.node, set())) is not None:
                keys = _sent_keys(snapshot, task)
                self.sent[task.node] = None if keys is None else earlier | keys
        for change in snapshot.changes:
            if not change.writes:
                continue
            writers = dict.fromkeys(_writer(snapshot, write.node) for write in change.writes)
            self.writers.setdefault(change.field, {}).update(writers)
            empty = {"field": change.field, "snapshot": column, "by": ", ".join(writers), "writes": 0}
            self._cells.setdefault((change.field, column), empty)["writes"] += len(change.writes)


class Design:
    """Describes the state of the top-level graph, or of the subgraph at `path`, at snapshot `at` or at its last."""

    def __init__(self, run: Run, path: list[str], survey: Survey | None = None, at: int | None = None) -> None:
        self.run, self.path = run, path
        self.survey = survey or Survey(run, path)
        # An imported thread has no schema, so fall back on the graph that was attached to it later.
        graphs = (run.graph_at(run.at(index)) for index in (at, self.survey.indexes[-1]) if index is not None)
        self.graph = next((graph for graph in graphs if graph and graph.fields), GraphInfo())
        self.known = bool(self.graph.fields)
        self.fields = self.graph.fields or [
            FieldInfo(name, "unknown", reducer="unknown") for name in self.survey.fields
        ]

    def readers(self, name: str) -> tuple[list[str], list[str]]:
        """Returns the nodes whose source reads the field, and the nodes whose source could not be fully analysed."""
        sources = {"START's router": [self.graph.start_router]}
        for node in self.graph.nodes:
            own = _own_reads(node, name) if self._may_be_given(node, name) else []
            sources[node.name] = [*own, node.router]
        sure, unsure = [], []
        for reader, reads in sources.items():
            if any(name in item.fields for item in reads if item):
                sure.append(reader)
            elif not all(item.complete for item in reads if item):
                unsure.append(reader)
        return sure, unsure

    def _may_be_given(self, node: NodeInfo, name: str) -> bool:
        """Returns whether the node can receive this field. A node that only Sends start gets just their keys."""
        sent = self.survey.sent.get(node.name)
        has_edge = any(edge.target == node.name and (edge.is_plain or edge.waits) for edge in self.graph.edges)
        return sent is None or has_edge or name in sent

    def writers_by_evidence(self, name: str) -> dict[str, list[str]]:
        """Groups the field's writers by how they are known. Each is listed once, under the strongest evidence."""
        unfinished = [
            task.node
            for at, tasks in self.run.pending().items()
            if self.run.snapshots[at].path == self.path
            for task in tasks
            if any(field == name for field, _ in task.writes)
        ]
        looked_at = [(node.name, node.writes) for node in self.graph.nodes if node.writes]
        groups = {
            "": list(self.survey.writers.get(name, ())),
            "did not land": unfinished,
            "in the source": [node for node, writes in looked_at if name in writes.fields],
            "unknown": [node for node, writes in looked_at if not writes.complete],
        }
        named: set[str] = set()
        for evidence, nodes in groups.items():
            groups[evidence] = [node for node in nodes if node not in named]
            named.update(nodes)
        return groups

    def field_rows(self) -> list[dict[str, str]]:
        """Returns the rows of the page's table of fields."""
        rows = []
        for item in self.fields:
            sure, unsure = self.readers(item.name)
            sides = [side for side, there in (("input", item.in_input), ("output", item.in_output)) if there]
            rows.append(
                {
                    "field": item.name,
                    "type": item.type,
                    "default": item.default or "",
                    "reducer": item.reducer or ("none" if item.channel == "LastValue" else f"none ({item.channel})"),
                    "written by": _grouped(self.writers_by_evidence(item.name)),
                    "read by": _grouped({"": sure, "unknown": unsure}) if self.known else "unknown",
                    "in": ", ".join([*sides, *["private"] * (not item.in_output)]) if self.known else "unknown",
                }
            )
        return rows

    def checklist(self) -> dict[str, str]:
        """Returns the Checklist tab's questions with their answers."""
        if not self.known:
            return {
                "What is known?": (
                    "Checkpoints and message files hold no schema. Attach a graph on the Play page and make an "
                    "edit, or continue the run."
                )
            }
        shared = {}
        for item in self.fields:
            writers = self.writers_by_evidence(item.name)
            del writers["unknown"]
            nodes = [node for group in writers.values() for node in group if node not in ("you", "input")]
            shared[item.name] = _names([*nodes, *self.readers(item.name)[0]])
        private = [item.name for item in self.fields if not item.in_output]
        again = self.survey.ran_again
        pauses = [
            t.node
            for tasks in self.run.pending().values()
            for t in tasks
            if t.interrupts and self.graph.find_node(t.node)
        ]
        twice = [*(f"{n} (it did)" for n in again), *(f"{n} (restarts on resume)" for n in pauses if n not in again)]
        twice += [
            f"{node.name} (has a retry policy)" for node in self.graph.nodes if node.retries and node.name not in again
        ]
        if self.path:
            streams = "With subgraphs=True, the fields that are returned. Without it, nothing."
        elif private:
            streams = f"Every field, the private ones too ({_names(private)}), unless output_keys narrows it."
        else:
            streams = "Every field, unless output_keys narrows it."
        return {
            "What is shared?": "; ".join(f"{name} ({users})" for name, users in shared.items() if "," in users)
            or "No field was found that two nodes use.",
            "What merges?": (_names(f"{f.name} ({f.reducer})" for f in self.fields if f.reducer) or "Nothing")
            + ". A write to any other field replaces it.",
            "What is private?": _names(private) or "Nothing: the output schema has every field.",
            "What is returned?": _names(item.name for item in self.fields if item.in_output) or "Nothing.",
            "What streams?": streams,
            "What may run twice?": _names(twice)
            or "No node has a retry policy, and none paused in this run. A node that fails runs again if you continue.",
        }


def _names(names: Any) -> str:
    return ", ".join(dict.fromkeys(names))


def _grouped(groups: dict[str, list[str]]) -> str:
    return "; ".join(
        f"{label}: {_names(names)}" if label else _names(names) for label, names in groups.items() if names
    )


def _own_reads(node: NodeInfo, name: str) -> list[Reads | None]:
    """Returns the reads of the code in `node` that receives this field.

    For a subgraph, that is its nodes and routers.
    """
    found: list[Reads | None] = []
    nodes, met = [node], set()
    for part in nodes:  # the list grows on the way
        if name not in part.receives:
            continue
        if not (part.is_graph and part.subgraph):
            found.append(part.reads)
        elif id(part.subgraph) not in met:
            met.add(id(part.subgraph))
            found += [part.subgraph.start_router, *(inner.router for inner in part.subgraph.nodes)]
            nodes += part.subgraph.nodes
    return found


def _writer(snapshot: Snapshot, node: str | None) -> str:
    if not node and snapshot.edit and snapshot.edit.origin != "person":
        return "input"
    return node or ("you" if snapshot.source == "edit" else "input")


def _sent_keys(snapshot: Snapshot, task: Task) -> set[str] | None:
    """Returns the keys of the Send that started a task, or None if no Send did or its payload is not a dict."""
    if task.send is None or task.input is None:
        return None
    table = snapshot.table
    payload = table.entries(task.input) if table.kind(task.input) == "dict" else table.view(task.input)
    return set(payload) if isinstance(payload, dict) else None
