"""What the player is sent. components/player/types.js describes the same shapes."""

from collections import Counter
from typing import Any

from statereel.model.contract import interpreter_of
from statereel.model.departures import departures
from statereel.model.diff import path_changes
from statereel.model.jsontext import dumps
from statereel.model.python import edit_python, invocation_python
from statereel.model.records import Halt, Invocation, Snapshot, to_data
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref, Values, refs_in

Json = dict[str, Any]


def run_payload(run: Run, family: list[RunSummary], since: int = 0) -> Json:
    """Everything from snapshot `since` on, for a player that has the earlier ones."""
    questions = {last: run.question_at(last) for last in {halt.last for halt in run.halts}}
    payload: Json = {
        "id": run.id,
        "graph": run.graph,
        "thread": run.thread,
        "outcome": to_data(run.outcome) | {"status": run.status},
        "notes": run.notes,
        "viewOnly": run.view_only,
        "since": since,
        "snapshots": [_snapshot(run, snapshot) for snapshot in run.snapshots[since:]],
        "invocations": [_invocation(run, invocation) for invocation in run.invocations],
        "graphs": {item.info: _graph(run, item) for item in run.invocations},
        "pending": {at: [to_data(task) for task in tasks] for at, tasks in run.pending().items()},
        "failures": {
            s.at: to_data(error) for halt in run.halts for s in halt.steps if (error := run.failure_after(s.at))
        },
        "waiting": {at: _questions(run, halt) for at, halt in questions.items() if halt},
        "departures": departures(run),
        "branches": branch_tree(family),
    }
    had = run.table.reachable(ref for snapshot in run.snapshots[:since] for ref in snapshot.state.values())
    return payload | {"nodes": _nodes(run.table, payload, had)}


def _questions(run: Run, halt: Halt) -> Json:
    return {
        "interrupts": [to_data(item) for item in halt.interrupts],
        "predateEdit": halt.is_carried,
        "answerFailed": halt is not run.halt_at(halt.last),
    }


def preview_payload(run: Run, snapshot: Snapshot) -> Json:
    data: Json = _snapshot(run, snapshot) | {"state": {}}
    return {"snapshot": data, "nodes": _nodes(snapshot.table, data, set())}


def branch_tree(family: list[RunSummary]) -> list[Json]:
    """Depth first, oldest first."""
    ids = {run.id for run in family}
    children: dict[str | None, list[RunSummary]] = {}
    for run in sorted(family, key=lambda run: run.created):
        children.setdefault(run.parent.run if run.parent and run.parent.run in ids else None, []).append(run)
    titles, seen = {}, Counter[str]()
    for run in sorted(family, key=lambda run: run.created):
        seen[run.title] += 1
        titles[run.id] = run.title if seen[run.title] == 1 else f"{run.title} ({seen[run.title]})"
    rows, todo = [], [(run, 0) for run in reversed(children.get(None, []))]
    while todo:
        run, depth = todo.pop()
        at = run.parent.at if run.parent else None
        rows.append(
            {
                "id": run.id,
                "title": titles[run.id],
                "cause": run.cause if run.name else "",
                "at": at,
                "depth": depth,
                "status": run.status,
            }
        )
        todo += [(child, depth + 1) for child in reversed(children.get(run.id, []))]
    return rows


def _nodes(table: Values, payload: Json, had: set[Ref]) -> dict[Ref, list[str | None]]:
    nodes = {ref: table.nodes[ref] for ref in table.reachable(refs_in(dumps(payload)), had)}
    return {ref: [node.kind, node.text, node.type, node.base] for ref, node in nodes.items()}


def _snapshot(run: Run, snapshot: Snapshot) -> Json:
    table = snapshot.table
    data: Json = to_data(snapshot, without={"checkpoint"})
    if snapshot.parent_task:
        data["parent"] = snapshot.parent_task
    for change, shown in zip(snapshot.changes, data.get("changes", ()), strict=True):
        if (
            change.before
            and change.after
            and not change.messages
            and not any(map(table.is_scalar, (change.before, change.after)))
        ):
            shown["paths"] = path_changes(table, change.before, change.after)
    if snapshot.edit:
        data["edit"] = {key: getattr(snapshot.edit, key) for key in ("label", "summary", "routing")}
        data["edit"]["python"] = edit_python(run, snapshot)
    return data


def _invocation(run: Run, invocation: Invocation) -> Json:
    endpoint, ran = invocation.endpoint, invocation.kind not in ("attach", "open")
    offline = (
        "offline, rule-based"
        if run.target_info(invocation).example and run.target_info(invocation).takes_model
        else None
    )
    return {
        "kind": invocation.kind,
        "first": invocation.first,
        "graph": invocation.info,
        "target": invocation.target.name if invocation.target else None,
        "context": invocation.context,
        "model": endpoint.model if endpoint else offline,
        "python": invocation_python(run, invocation) if ran else "",
        "versions": invocation.versions,
        "interpreter": interpreter_of(invocation),
    }


def _graph(run: Run, invocation: Invocation) -> Json:
    info = run.target_info(invocation)
    return {"root": to_data(info.graph), "hasSource": bool(info.source)}
