"""How a graph's state is designed, as its schemas and a run of it show."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from statereel.model.graph import FieldInfo, GraphInfo
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.sizes import field_sizes

_MOST_COLUMNS = 120
_MOST_POINTS = 400


def _names(names: Any) -> str:
    return ", ".join(dict.fromkeys(names))


def _writer(snapshot: Snapshot, node: str | None) -> str:
    return node or ("you" if snapshot.source == "edit" else "input")


@dataclass
class Design:
    """Of the graph itself, or of the subgraph at `path`."""

    run: Run
    path: list[str]

    def __post_init__(self) -> None:
        self.snapshots = [snapshot for snapshot in self.run.snapshots if snapshot.path == self.path]
        self.graph = self.run.graph_at(self.snapshots[-1]) or GraphInfo()
        self.known = bool(self.graph.fields)
        self.writers: dict[str, list[str]] = {}
        for snapshot in self.snapshots:
            for change in snapshot.changes:
                self.writers.setdefault(change.field, []).extend(
                    _writer(snapshot, write.node) for write in change.writes
                )
        seen = {name: None for snapshot in self.snapshots for name in snapshot.state}
        self.fields = self.graph.fields or [FieldInfo(name, "unknown", reducer="unknown") for name in seen]

    def readers(self, name: str) -> tuple[list[str], list[str]]:
        """The nodes whose source reads the field, and those whose source cannot tell."""
        sure, unsure = [], []
        for node in self.graph.nodes:
            reads = [node.reads] * (name in node.receives) + ([node.router] if node.router else [])
            if any(name in item.fields for item in reads):
                sure.append(node.name)
            elif not all(item.complete for item in reads):
                unsure.append(node.name)
        return sure, unsure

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
                    "written by": _names(self.writers.get(item.name, [])),
                    "read by": "; ".join(filter(None, [_names(sure), f"unknown: {_names(unsure)}" * bool(unsure)]))
                    if self.known
                    else "unknown",
                    "in": ", ".join([*sides, *["private"] * (not item.in_output)]) if self.known else "unknown",
                }
            )
        return rows

    def write_map(self) -> list[dict[str, Any]]:
        """A cell for each field and snapshot with a write; a long run shares a column among several."""
        width = -(-len(self.snapshots) // _MOST_COLUMNS)
        cells: dict[tuple[str, int], dict[str, Any]] = {}
        for i, snapshot in enumerate(self.snapshots):
            column = self.snapshots[i - i % width].index
            for change in (change for change in snapshot.changes if change.writes):
                by = _names(_writer(snapshot, write.node) for write in change.writes)
                cell = cells.setdefault(
                    (change.field, column), {"field": change.field, "snapshot": column, "by": by, "writes": 0}
                )
                cell["writes"] += len(change.writes)
        return list(cells.values())

    def sizes(self) -> list[dict[str, Any]]:
        state = [sum(column) for column in zip(*field_sizes(self.run.table, self.snapshots).values(), strict=True)]
        rows = [
            {"snapshot": snapshot.index, "state": size, "stored": total}
            for snapshot, size, total in zip(self.snapshots, state, accumulate(state), strict=False)
        ]
        return rows[::-1][:: -(-len(rows) // _MOST_POINTS) or 1][::-1]

    def client_views(self, snapshot: Snapshot) -> dict[str, list[tuple[str, str, str]] | None]:
        """What a caller gets at this snapshot, as (node, field, ref); None where nothing is sent."""
        public = {item.name for item in self.fields if item.in_output}
        state = [("", name, ref) for name, ref in snapshot.state.items()]
        returned = [entry for entry in state if entry[1] in public]
        streamed = snapshot.source != "edit"
        writes = [
            (write.node or "", change.field, write.value) for change in snapshot.changes for write in change.writes
        ]
        return {
            "invoke": returned,
            "values": state if streamed and writes else None,
            "updates": sorted(writes, key=lambda write: write[0]) if snapshot.source == "step" else None,
            "output_keys": returned if streamed and any(name in public for _, name, _ in writes) else None,
        }

    def checklist(self) -> dict[str, str]:
        if not self.known:
            return {
                "What is known?": (
                    "Checkpoints and message files hold no schema. Attach a graph on the Play page and make an "
                    "edit, or go on."
                )
            }
        nodes = {
            item.name: [w for w in self.writers.get(item.name, []) if w not in ("you", "input")] for item in self.fields
        }
        shared = {name: _names([*writers, *self.readers(name)[0]]) for name, writers in nodes.items()}
        private = [item.name for item in self.fields if not item.in_output]
        again = [t.node for s in self.snapshots for t in s.tasks if t.ran_before + len(t.attempts) > 1 and not t.reused]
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
        return {
            "What is shared?": "; ".join(f"{name} ({users})" for name, users in shared.items() if "," in users)
            or "No field is seen to be used by two nodes.",
            "What merges?": (_names(f"{f.name} ({f.reducer})" for f in self.fields if f.reducer) or "Nothing")
            + ". A write to any other field replaces it.",
            "What is private?": _names(private) or "Nothing: the output schema has every field.",
            "What is returned?": _names(item.name for item in self.fields if item.in_output) or "Nothing.",
            "What streams?": (
                f"Every field{f', the private ones too ({_names(private)})' * bool(private)}, unless output_keys "
                "narrows it."
            ),
            "What may run twice?": _names(twice)
            or "No node has a retry policy or paused in this run. One that fails runs again when you continue.",
        }
