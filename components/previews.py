"""What the editor shows of an edit before it is applied."""

from components.drafts import Draft, message_of
from statereel.checks.history import faults_at
from statereel.checks.mends import mends_for
from statereel.checks.providers import objections
from statereel.model import jsontext
from statereel.model.forms import holds_placeholder, wanted_instead
from statereel.model.graph import FieldInfo, GraphInfo
from statereel.model.messages import calls_of, messages_in
from statereel.model.provenance import added_at, position_of
from statereel.model.records import Change, Snapshot
from statereel.model.run import Run
from statereel.view.preview import Preview, Rerun, preview_payload


def preview_of(run: Run, cursor: Snapshot, edited: Snapshot, draft: Draft) -> Preview:
    table = edited.table
    chats = [change for change in edited.changes if change.messages]
    faults = {change.field: faults_at(run, edited, change.field) for change in chats}
    found = [item for change in chats for item in objections(messages_in(table, change.after), faults[change.field])]
    before, graph = run.snapshots[edited.index - 1], run.graph_at(edited)
    return {
        **preview_payload(run, edited, cursor),
        "objections": [{"problem": item.problem, "verdict": item.verdict} for item in found],
        "mistyped": _mistyped(run, graph, edited) if graph else [],
        "mendable": bool(faults.get(draft["field"]) and mends_for(run, edited, draft["field"])),
        "offerOverwrite": any(
            _could_overwrite(graph, change, draft["op"]) for change in edited.changes if change.writes
        ),
        "branches": edited.index != len(run.snapshots) or run.status == "running",
        "asksAgain": run.question_at(before.index) is not None and edited.next == before.next,
        "notRunAgain": [name for change in chats for name in _answered_calls(edited, change)],
        "rerun": _rerun(run, cursor, edited, draft),
    }


def _mistyped(run: Run, graph: GraphInfo, edited: Snapshot) -> list[str]:
    """LangGraph checks no types in a TypedDict or a dataclass, so nothing else would say so."""
    found = []
    choices = {item.name: item.choices for item in graph.input_form}
    for change in edited.changes:
        field = graph.find_field(change.field)
        if field is None or field.kind in ("json", "messages") or field.name in edited.invalid:
            continue
        value = run.view(change.after)
        if not holds_placeholder(value) and (wanted := wanted_instead(value, field.kind, choices.get(field.name, ()))):
            found.append(f"{field.name} is declared as {field.type}, and {jsontext.brief(value, 60)} is not {wanted}.")
    return found


def _could_overwrite(graph: GraphInfo | None, change: Change, op: str) -> bool:
    if op == "set":
        return change.reducer is not None
    field = graph.find_field(change.field) if graph else None
    # A run that was opened from a file has no fields until its first edit is applied.
    field = field or FieldInfo(change.field, reducer=change.reducer)
    return op in ("append", "replace", "remove", "remove_all") and not field.merges_by_id


def _answered_calls(edited: Snapshot, change: Change) -> list[str]:
    """The tools whose arguments the edit changes although their result is in already."""
    table = edited.table
    if not (change.replaced and change.before and change.after):
        return []
    gone, came = (
        {call.get("id"): call for ref in refs for message in messages_in(table, ref) for call in calls_of(message)}
        for refs in table.delta(change.before, change.after)
    )
    changed = [id for id in came if id in gone and jsontext.dumps(gone[id]["args"]) != jsontext.dumps(came[id]["args"])]
    answered = {message.get("tool_call_id") for message in messages_in(table, change.after)} if changed else set()
    return [came[id]["name"] for id in changed if id in answered]


def _replaces_only(edited: Snapshot, field: str, draft: Draft) -> bool:
    """Whether the reducer changed that one message in its place. Only then do the two ways mean what they say."""
    table, change = edited.table, next((item for item in edited.changes if item.field == field), None)
    if change is None or not (change.before and change.after and change.writes):
        return False
    if table.kind(change.before) != "list" or table.kind(change.after) != "list":
        return False
    written = change.writes[0].value
    if draft["op"] == "update" and not (table.is_messages(written) and table.length(written) == 1):
        return False  # raw JSON that holds the whole list would bring the later messages along
    before, after, at = table.items(change.before), table.items(change.after), draft["position"]
    return len(before) == len(after) and before[:at] == after[:at] and before[at + 1 :] == after[at + 1 :]


def _rerun(run: Run, cursor: Snapshot, edited: Snapshot, draft: Draft) -> Rerun | None:
    """Where a rerun would branch, and the positions of the cursor's messages that it would not have."""
    message, field, table = message_of(cursor, draft), draft["field"], cursor.table
    if message is None or not _replaces_only(edited, field, draft):
        return None
    items, place = table.items(cursor.state[field]), added_at(run, cursor, field, message)
    if position_of(place, field, message) is None:
        return None
    kept = set(table.items(place.state[field]))
    ids = {item.get("id") for item in messages_in(table, place.state[field])} - {None}
    dropped = [
        position
        for position, ref in enumerate(items)
        if ref not in kept and not any(item.get("id") in ids for item in messages_in(table, ref))
    ]
    # Saved data may not say what was next: the attached graph does, once the edit is made.
    ends = not place.next and not place.task and not (place.checkpoint and place.checkpoint.foreign)
    return {"at": place.index, "dropped": dropped, "ends": ends} if dropped else None
