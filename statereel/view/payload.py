"""What the player is sent. components/player/types.js describes the same shapes."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from statereel.model.calls import Miss
from statereel.model.contract import interpreter_of
from statereel.model.departures import own_departures, run_departures
from statereel.model.diff import path_changes
from statereel.model.jsontext import dumps
from statereel.model.misses import miss_headline, miss_parts
from statereel.model.python import edit_python, invocation_python
from statereel.model.records import Halt, Invocation, Snapshot, to_data
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref, Values, refs_in
from statereel.view.outline import outline_payload

Json = dict[str, Any]

FIRST_BATCH = 64


@dataclass
class Held:
    """What a player has of a run already."""

    since: int = 0
    """How much of the outline."""
    stamp: str = ""
    values: set[Ref] = field(default_factory=set)
    """With all that they hold. What a payload brings is added."""


def run_payload(run: Run, family: list[RunSummary], held: Held | None = None, near: int | None = None) -> Json:
    """What the player lacks. Of the new snapshots that is all, or else the last and those `near` one."""
    held = held or Held()
    head: Json = {
        "id": run.id,
        "graph": run.graph,
        "thread": run.thread,
        "outcome": to_data(run.outcome) | {"status": run.status},
        "notes": run.notes,
        "viewOnly": run.view_only,
        "branches": branch_tree(family),
        "stamp": f"{run.status} {len(run.invocations)} {len(run.halts)}",
    }
    # Some records depend on where the run ends, but only those about going on, which a running run does not offer.
    if run.status != "running" or head["stamp"] != held.stamp:
        head |= _records(run)
    new = range(held.since, len(run.snapshots))
    snapshots = [_snapshot(run, run.snapshots[index]) for index in (new if near is None else _nearest(new, near))]
    payload = _with_values(run.table, {"head": head, "snapshots": snapshots}, held.values)
    return payload | {"outline": outline_payload(run, held.since)}


def batch_payload(run: Run, indexes: Iterable[int], held: Held) -> Json:
    snapshots = [_snapshot(run, run.at(index)) for index in sorted(indexes)]
    return _with_values(run.table, {"snapshots": snapshots}, held.values)


def _nearest(indexes: range, near: int) -> list[int]:
    if near < 0:
        near += indexes.stop
    start = max(indexes.start, min(near - FIRST_BATCH // 2, indexes.stop - FIRST_BATCH))
    return sorted({*range(start, min(start + FIRST_BATCH, indexes.stop)), *indexes[-1:]})


def _records(run: Run) -> Json:
    questions = {last: run.question_at(last) for last in {halt.last for halt in run.halts}}
    return {
        "invocations": [_invocation(run, invocation) for invocation in run.invocations],
        "graphs": {item.info: _graph(run, item) for item in run.invocations},
        "pending": {at: [to_data(task) for task in tasks] for at, tasks in run.pending().items()},
        "failures": {
            s.at: to_data(error) for halt in run.halts for s in halt.steps if (error := run.failure_after(s.at))
        },
        "waiting": {at: _questions(run, halt) for at, halt in questions.items() if halt},
        "misses": {at: _miss(run, miss) for at in questions if (miss := run.miss_at(at))},
        "departures": run_departures(run),
    }


def _miss(run: Run, miss: Miss) -> Json:
    return {
        "headline": miss_headline(miss),
        "wanted": to_data(miss.wanted),
        "nearest": miss.nearest and to_data(miss.nearest),
        "differences": miss_parts(run, miss),
    }


def _questions(run: Run, halt: Halt) -> Json:
    return {
        "interrupts": [to_data(item) for item in halt.interrupts],
        "predateEdit": halt.is_carried,
        "answerFailed": halt is not run.halt_at(halt.last),
    }


def preview_payload(run: Run, snapshot: Snapshot, cursor: Snapshot) -> Json:
    """For a player that stands at `cursor`, and so has its values."""
    data: Json = _snapshot(run, snapshot) | {"state": {}}
    return {"snapshot": data, "nodes": _nodes(snapshot.table, data, set(cursor.state.values()))}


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


def _with_values(table: Values, payload: Json, had: set[Ref]) -> Json:
    nodes = _nodes(table, payload, had)
    had.update(nodes)
    return payload | {"nodes": nodes}


def _nodes(table: Values, payload: Json, had: Container[Ref]) -> dict[Ref, list[str | None]]:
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
    if departures := own_departures(snapshot):
        data["departures"] = departures
    if snapshot.edit:
        data["edit"] = {key: getattr(snapshot.edit, key) for key in ("label", "summary", "routing", "origin")}
        data["edit"]["python"] = edit_python(run, snapshot)
    return data


def _invocation(run: Run, invocation: Invocation) -> Json:
    endpoint = invocation.endpoint
    is_a_call = invocation.kind not in ("attach", "open") or invocation.input is not None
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
        "python": invocation_python(run, invocation) if is_a_call else "",
        "versions": invocation.versions,
        "interpreter": interpreter_of(invocation),
        "watched": invocation.watched,
        "replay": invocation.replay,
        "live": [] if invocation.foreign else invocation.live,  # a file has no say in what is called for real
    }


def _graph(run: Run, invocation: Invocation) -> Json:
    info = run.target_info(invocation)
    return {"root": to_data(info.graph), "hasSource": bool(info.source)}
