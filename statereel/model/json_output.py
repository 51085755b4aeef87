"""Builds the JSON that the command line prints. Users' scripts rely on these keys, so never rename or drop one."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from statereel.model.compare import Difference, Side
from statereel.model.continuation import departures, own_departures, run_departures
from statereel.model.misses import miss_json
from statereel.model.python_source import edit_python
from statereel.model.records import Change, Failure, Finding, Invocation, Snapshot, Task
from statereel.model.request_diff import changes_made, diff_text
from statereel.model.run import Run, RunSummary
from statereel.model.values import Values

Json = dict[str, Any]


def summary_json(run: RunSummary) -> Json:
    return {
        "id": run.id,
        "graph": run.graph,
        "status": run.status,
        "parent": asdict(run.parent) if run.parent else None,
        "thread": run.thread,
        "name": run.title,
    }


def run_head(run: Run) -> Json:
    """Returns a run's JSON without its `snapshots`."""
    miss = run.miss_at(len(run.snapshots) - 1) if run.status == "stopped" else None
    return summary_json(run) | {
        "context": run.context,
        "metadata": run.metadata,
        "output": run.output,
        "error": _failure_json(run.error),
        "interrupts": run.interrupts,
        "miss": miss and miss_json(run, miss),
        "request_changes": [
            {"name": made.name, "scope": made.scope, "diff": diff_text(made.diffs)} for made in changes_made(run)
        ],
        "versions": run.invocations[-1].versions,
        "interpreter": interpreter_of(run.invocations[-1]),
    }


def run_snapshots(run: Run, with_writes: bool = True, with_values: bool = False) -> Iterator[Json]:
    """Yields each snapshot's JSON in turn, so that a long run is never held in memory at once."""
    pending = run.pending()
    by_snapshot = run_departures(run) if with_values else {}
    for snapshot in run.snapshots:
        data = _snapshot_json(run, snapshot, pending.get(snapshot.index, []), with_writes, with_values)
        if with_values:
            data["going_on"] = [*by_snapshot.get(snapshot.index, []), *own_departures(snapshot)]
        yield data


def interpreter_of(invocation: Invocation) -> str | None:
    """Returns the Python that the invocation ran on, or None if that is statereel's own or unknown."""
    return invocation.target.python if invocation.target else None


def snapshot_json(run: Run, snapshot: Snapshot, with_writes: bool = True) -> Json:
    """Returns a snapshot's JSON with its values. The snapshot may also be the preview of an edit."""
    stored = snapshot.index < len(run.snapshots) and run.snapshots[snapshot.index] is snapshot
    pending = run.pending().get(snapshot.index, []) if stored else []
    data = _snapshot_json(run, snapshot, pending, with_writes, with_values=True)
    return data | {"going_on": departures(run, snapshot) if stored else []}


def _snapshot_json(run: Run, snapshot: Snapshot, pending: list[Task], with_writes: bool, with_values: bool) -> Json:
    table = snapshot.table
    data = {
        "index": snapshot.index,
        "path": snapshot.path,
        "task": snapshot.task,
        "source": snapshot.source,
        "nodes": snapshot.nodes,
        "next": snapshot.next,
        "changes": [_change_json(table, change, with_writes, with_values) for change in snapshot.changes],
        "pending": [
            {
                "node": task.node,
                "writes": {name: table.view(ref) for name, ref in task.writes} if with_writes else {},
                "error": _failure_json(task.error),
            }
            | ({"printed": _printed_json(table, [task])} if with_values else {})
            for task in pending
            if not task.called
        ],
    }
    if snapshot.edit:
        data["edit"] = {
            "summary": snapshot.edit.summary,
            "origin": snapshot.edit.origin,
            "routing": snapshot.edit.routing,
            "python": edit_python(run, snapshot),
        }
    if with_values:
        data |= {"values": snapshot.values, "calls": snapshot.calls, "printed": _printed_json(table, snapshot.tasks)}
    return data


def _printed_json(table: Values, tasks: list[Task]) -> list[Json]:
    return [
        {"node": task.node} | asdict(entry) | {"text": table.view(entry.text)}
        for task in tasks
        for entry in task.printed
    ]


def _change_json(table: Values, change: Change, with_writes: bool, with_sides: bool) -> Json:
    writes = change.writes if with_writes else []
    data: Json = {
        "field": change.field,
        "reducer": change.reducer,
        "writes": [{"node": write.node, "value": table.view(write.value)} for write in writes],
        "added": change.added,
        "replaced": change.replaced,
        "removed": change.removed,
    }
    if with_sides and not change.messages:
        sides = {"before": change.before, "after": change.after}
        data |= {name: table.view(ref) for name, ref in sides.items() if ref is not None}
    return data


def _failure_json(failure: Failure | None) -> Json | None:
    return asdict(failure) if failure else None


def finding_json(finding: Finding) -> Json:
    return {key: value for key, value in asdict(finding).items() if key not in ("subject", "other_messages")}


def difference_json(left: Side, right: Side, difference: Difference) -> Json:
    graph = right.run.graph_at(right.snapshot) if right.snapshot else None
    info = graph.find_field(difference.field) if graph else None
    matches = difference.matches or []
    data: Json = {
        "field": difference.field,
        "reducer": info.reducer if info else "unknown",
        "added": [match.right["id"] for match in matches if match.right and not match.left],
        "replaced": [match.right["id"] for match in matches if match.right and match.left and not match.same],
        "removed": [match.left["id"] for match in matches if match.left and not match.right],
    }
    if parts := [{"id": match.right["id"], **part} for match in matches if match.right for part in match.parts]:
        data["parts"] = parts
    sides = {"before": (left.run, difference.left), "after": (right.run, difference.right)}
    return data if matches else data | {name: run.view(ref) for name, (run, ref) in sides.items() if ref}
