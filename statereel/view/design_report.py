"""How a graph's state is designed, as its schemas and a run of it show."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from statereel.model.graph import FieldInfo, GraphInfo, NodeInfo, Reads
from statereel.model.records import Snapshot, Task
from statereel.model.run import Run, state_sizes

# What the Design page needs of all the snapshots of one graph, gathered in one pass that keeps none of them.

_MOST_COLUMNS = 120
_MOST_POINTS = 400


def indexes_at(run: Run, path: list[str]) -> list[int]:
    wanted = tuple(path)
    return [index for index, item in enumerate(run.outline) if item.path == wanted]


def _writer(snapshot: Snapshot, node: str | None) -> str:
    if not node and snapshot.edit and snapshot.edit.origin != "person":
        return "input"
    return node or ("you" if snapshot.source == "edit" else "input")


def _sent_keys(snapshot: Snapshot, task: Task) -> set[str] | None:
    if task.send is None or task.input is None:
        return None
    table = snapshot.table
    payload = table.entries(task.input) if table.kind(task.input) == "dict" else table.view(task.input)
    return set(payload) if isinstance(payload, dict) else None


class Survey:
    """Of the graph itself, or of the subgraph at `path`. Its dicts of None are sets in order of appearance."""

    def __init__(self, run: Run, path: list[str]) -> None:
        self.indexes = indexes_at(run, path)
        self.fields: dict[str, None] = {}
        self.writers: dict[str, dict[str, None]] = {}
        self.ran_again: dict[str, None] = {}
        self.sent: dict[str, set[str] | None] = {}
        """By node, the keys of its Sends. None once it was given the state, or a Send whose keys are not known."""
        self._cells: dict[tuple[str, int], dict[str, Any]] = {}
        totals = [sum(sizes.values()) for sizes in state_sizes(run.table, self._noted(run))]
        stored = list(accumulate(totals))
        stride = -(-len(totals) // _MOST_POINTS)
        self.sizes = [
            {"snapshot": self.indexes[i], "state": totals[i], "stored": stored[i]}
            for i in range((len(totals) - 1) % stride, len(totals), stride)
        ]

    @property
    def write_map(self) -> list[dict[str, Any]]:
        """A cell for each field and snapshot with a write; a long run shares a column among several."""
        return list(self._cells.values())

    def _noted(self, run: Run) -> Iterator[Snapshot]:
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


# How a graph's state is designed, as its schemas and a run of it show.


def _names(names: Any) -> str:
    return ", ".join(dict.fromkeys(names))


def _grouped(groups: dict[str, list[str]]) -> str:
    return "; ".join(
        f"{label}: {_names(names)}" if label else _names(names) for label, names in groups.items() if names
    )


def _own_reads(node: NodeInfo, name: str) -> list[Reads | None]:
    """The code in a node that is given this field. For a subgraph, that of its own nodes and routers."""
    if name not in node.receives:
        return []
    if not (node.is_graph and node.subgraph):
        return [node.reads]
    inner = [reads for part in node.subgraph.nodes for reads in (*_own_reads(part, name), part.router)]
    return [node.subgraph.start_router, *inner]


class Design:
    """Of the graph itself, or of the subgraph at `path`, as it was at snapshot `at` or else at its last."""

    def __init__(self, run: Run, path: list[str], survey: Survey | None = None, at: int | None = None) -> None:
        self.run, self.path = run, path
        self.survey = survey or Survey(run, path)
        # Saved data has no schema, so the graph that was attached to it later stands in.
        graphs = (run.graph_at(run.at(index)) for index in (at, self.survey.indexes[-1]) if index is not None)
        self.graph = next((graph for graph in graphs if graph and graph.fields), GraphInfo())
        self.known = bool(self.graph.fields)
        self.fields = self.graph.fields or [
            FieldInfo(name, "unknown", reducer="unknown") for name in self.survey.fields
        ]

    def readers(self, name: str) -> tuple[list[str], list[str]]:
        """The nodes whose source reads the field, and those whose source cannot tell."""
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
        """A node that only Sends start gets their keys, and not the state."""
        sent = self.survey.sent.get(node.name)
        has_edge = any(edge.target == node.name and (edge.is_plain or edge.waits) for edge in self.graph.edges)
        return sent is None or has_edge or name in sent

    def writers_by_evidence(self, name: str) -> dict[str, list[str]]:
        """Each writer once, under the best evidence that there is for it."""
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
        if not self.known:
            return {
                "What is known?": (
                    "Checkpoints and message files hold no schema. Attach a graph on the Play page and make an "
                    "edit, or go on."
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
            or "No field is seen to be used by two nodes.",
            "What merges?": (_names(f"{f.name} ({f.reducer})" for f in self.fields if f.reducer) or "Nothing")
            + ". A write to any other field replaces it.",
            "What is private?": _names(private) or "Nothing: the output schema has every field.",
            "What is returned?": _names(item.name for item in self.fields if item.in_output) or "Nothing.",
            "What streams?": streams,
            "What may run twice?": _names(twice)
            or "No node has a retry policy or paused in this run. One that fails runs again when you continue.",
        }
