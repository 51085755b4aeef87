"""Turns what the user typed in the player into an edit or a decision at a miss, and describes an edit's preview."""

from typing import Any

from statereel.checks.provider_rules import objections
from statereel.checks.repairs import repairs_for
from statereel.checks.rules.tool_results import faults_at
from statereel.compat.names import OVERWRITE
from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.graph import FieldInfo, GraphInfo, holds_placeholder, wanted_instead
from statereel.model.messages import Message, calls_of, messages_in
from statereel.model.records import Change, Snapshot, from_data, parent_of
from statereel.model.requests import Decision, Edit, item_edit
from statereel.model.run import Run, Timeline
from statereel.model.values import EMPTY_LIST, Ref, Values
from statereel.view.snapshot_payload import Rerun, SentPreview, preview_payload

Draft = dict[str, Any]
"""The contents of the editor's form, as the player sends them."""


def placed_edit(run: Run, cursor: Snapshot, draft: Draft, rerun: bool) -> tuple[int, Edit]:
    """Returns the index of the snapshot to edit, and the edit.

    A rerun edits the snapshot that added the message, and any other edit is made at the cursor.
    """
    message = _message_of(cursor, draft)
    edit = _edit_from(draft, cursor.table.parsed(message) if message else {})
    if message is None:
        return cursor.index, edit
    place = added_at(run, cursor, draft["field"], message) if rerun else _before_earlier_tries(run, cursor, draft)
    if place is not cursor and edit.op == "replace":
        edit.position, edit.version = _position_of(place, draft["field"], message), message
    return place.index, edit


def _message_of(cursor: Snapshot, draft: Draft) -> Ref | None:
    """Returns the message whose Edit button opened this draft, if any."""
    if draft.get("opened") != "replace":
        return None
    ref = cursor.table.items(cursor.state[draft["field"]])[draft["position"]]
    return ref if cursor.table.kind(ref) == "message" else None


def _before_earlier_tries(run: Run, cursor: Snapshot, draft: Draft) -> Snapshot:
    """Steps back over earlier edits of the same message, so that each attempt branches from the same snapshot."""
    id = messages_in(cursor.table, _message_of(cursor, draft))[0].get("id")
    place = cursor
    while place.edit and not run.is_last(cursor) and len(place.changes) == 1:
        change = place.changes[0]
        if (change.field, change.added, change.replaced, change.removed) != (draft["field"], [], [id], []):
            break
        place = run.snapshots[place.index - 1]
    return place


def _edit_from(draft: Draft, message: Message) -> Edit:
    op, name, overwrite = draft["op"], draft["field"], bool(draft.get("overwrite"))
    if op == "repair":
        return from_data(Edit, draft["edit"])
    if op == "put":
        return item_edit("put", (draft["namespace"], draft["key"], _box_value(draft, "The value")))
    if op == "delete":
        return item_edit("delete", (draft["namespace"], draft["key"]))
    if op == "update":
        return Edit("update", value=json_text.parse(draft["text"], "The update"))
    if op == "set":
        value = _box_value(draft, f"The value of {name}")
        return Edit("update", value={name: {OVERWRITE: value} if overwrite else value})
    value = _new_message(draft) if op == "append" else _changes(draft, message) if op == "replace" else None
    return from_data(
        Edit, {"op": op, "field": name, "position": draft.get("position"), "value": value, "overwrite": overwrite}
    )


def _box_value(box: Draft, what: str) -> Any:
    if box["json"] and not box["text"].strip():
        raise Refused(f"{what} is empty. Type a JSON value.")
    return json_text.parse(box["text"], what) if box["json"] else box["text"]


def _new_message(draft: Draft) -> dict[str, Any]:
    message = {key: draft[key] for key in ("type", "id", "content")}
    if draft["type"] == "tool":
        if not draft["answers"].strip():
            raise Refused("A tool message needs the id of the tool call that it answers. Give the call's id.")
        message["tool_call_id"] = draft["answers"].strip()
    if draft["type"] == "ai" and draft["tool"]:
        args = json_text.parse(draft["args"], "The tool call's arguments box")
        message["tool_calls"] = [{"name": draft["tool"], "args": args, "id": draft["call"]}]
    return message


def _changes(draft: Draft, message: Message) -> dict[str, Any]:
    """Returns the changes to a message. The draft has only the boxes that were changed, so the rest stays as it was."""
    changes: dict[str, Any] = {} if draft["content"] is None else {"content": draft["content"]}
    if any(draft["calls"]):
        changes["tool_calls"] = [
            call
            | {"args": call["args"] | {box["name"]: _box_value(box, f"The argument {box['name']}") for box in boxes}}
            for call, boxes in zip(message["tool_calls"], draft["calls"], strict=True)
        ]
    return changes


def answer_from(text: str) -> Any:
    """Parses a typed answer as JSON, or else returns it as text. Invalid JSON that starts with { or [ is refused."""
    try:
        return json_text.parse(text, "The answer")
    except Refused:
        if text.lstrip()[0] in "{[":
            raise
        return text


def decision_from(given: dict[str, Any]) -> Decision:
    """Returns the decision that the user chose or typed at a miss."""
    if given["how"] != "typed":
        return from_data(Decision, {"how": given["how"]})
    if "calls" in given:
        return Decision("typed", _reply(given["text"], given["calls"]))
    if not given["text"].strip():
        raise Refused('The result is empty. Type text or JSON; an empty text is "".')
    return Decision("typed", answer_from(given["text"]))


def _reply(text: str, calls: list[dict[str, str]]) -> dict[str, Any]:
    if not text.strip() and not calls:
        raise Refused("The reply is empty. Type its text, or add a tool call.")
    return {"content": text, "tool_calls": [{"name": call["name"], "args": _arguments(call)} for call in calls]}


def _arguments(call: dict[str, str]) -> Any:
    return json_text.parse(call["args"].strip() or "{}", f"The arguments box of {call['name']}")


def preview_of(run: Run, cursor: Snapshot, edited: Snapshot, draft: Draft) -> SentPreview:
    """Describes `edited`, the snapshot that a draft would make, with the warnings and choices that the editor shows."""
    table = edited.table
    chats = [change for change in edited.changes if change.messages]
    faults = {change.field: faults_at(run, edited, change.field) for change in chats}
    found = [item for change in chats for item in objections(messages_in(table, change.after), faults[change.field])]
    before, graph = run.snapshots[edited.index - 1], run.graph_at(edited)
    return {
        **preview_payload(run, edited, cursor),
        "objections": [{"problem": item.problem, "verdict": item.verdict} for item in found],
        "mistyped": _mistyped(run, graph, edited) if graph else [],
        "canRepair": bool(faults.get(draft["field"]) and repairs_for(run, edited, draft["field"])),
        "offerOverwrite": any(
            _could_overwrite(graph, change, draft["op"]) for change in edited.changes if change.writes
        ),
        "branches": edited.index != len(run.snapshots) or run.status == "running",
        "asksAgain": run.question_at(before.index) is not None and edited.next == before.next,
        "notRunAgain": [name for change in chats for name in _answered_calls(edited, change)],
        "rerun": _rerun(run, cursor, edited, draft),
    }


def _mistyped(run: Run, graph: GraphInfo, edited: Snapshot) -> list[str]:
    """Describes each edited value that does not fit its declared type.

    LangGraph does not check the types of a TypedDict or a dataclass, so nothing else would report it.
    """
    found = []
    choices = {item.name: item.choices for item in graph.input_form}
    for change in edited.changes:
        field = graph.find_field(change.field)
        if field is None or field.kind in ("json", "messages") or field.name in edited.invalid:
            continue
        value = run.view(change.after)
        if not holds_placeholder(value) and (wanted := wanted_instead(value, field.kind, choices.get(field.name, ()))):
            found.append(f"{field.name} is declared as {field.type}, and {json_text.brief(value, 60)} is not {wanted}.")
    return found


def _could_overwrite(graph: GraphInfo | None, change: Change, op: str) -> bool:
    if op == "set":
        return change.reducer is not None
    field = graph.find_field(change.field) if graph else None
    # A run that was opened from a file has no fields until its first edit is applied.
    field = field or FieldInfo(change.field, reducer=change.reducer)
    return op in ("append", "replace", "remove", "remove_all") and not field.merges_by_id


def _answered_calls(edited: Snapshot, change: Change) -> list[str]:
    """Returns the names of the tool calls whose arguments the edit changes although they already have a result."""
    table = edited.table
    if not (change.replaced and change.before and change.after):
        return []
    gone, came = (
        {call.get("id"): call for ref in refs for message in messages_in(table, ref) for call in calls_of(message)}
        for refs in table.delta(change.before, change.after)
    )
    changed = [
        id for id in came if id in gone and json_text.dumps(gone[id]["args"]) != json_text.dumps(came[id]["args"])
    ]
    answered = {message.get("tool_call_id") for message in messages_in(table, change.after)} if changed else set()
    return [came[id]["name"] for id in changed if id in answered]


def _replaces_only(edited: Snapshot, field: str, draft: Draft) -> bool:
    """Returns whether the reducer changed only this message, in place. Only then can a rerun be offered."""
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
    """Returns where a rerun would branch and which messages it would drop, or None if it would drop none."""
    message, field, table = _message_of(cursor, draft), draft["field"], cursor.table
    if message is None or not _replaces_only(edited, field, draft):
        return None
    items, place = table.items(cursor.state[field]), added_at(run, cursor, field, message)
    if _position_of(place, field, message) is None:
        return None
    kept = set(table.items(place.state[field]))
    ids = {item.get("id") for item in messages_in(table, place.state[field])} - {None}
    dropped = [
        position
        for position, ref in enumerate(items)
        if ref not in kept and not any(item.get("id") in ids for item in messages_in(table, ref))
    ]
    # An imported thread may not record its next nodes. The attached graph supplies them once the edit is made.
    ends = not place.next and not place.task and not (place.checkpoint and place.checkpoint.foreign)
    return {"at": place.index, "dropped": dropped, "ends": ends} if dropped else None


def added_at(run: Run, snapshot: Snapshot, field: str, message: Ref) -> Snapshot:
    """Returns the snapshot that added a message of `snapshot`, in the innermost subgraph that can be edited."""
    found = _addition(run, run.indexes_in(snapshot.task, end=snapshot.index + 1), field, message) or snapshot
    if found.task and found.source == "input":  # a subgraph's input may have come from its parent's state
        outer = run.indexes_in(found.parent_task, end=found.index)
        if outer and _position_of(run.snapshots[outer[-1]], field, message) is not None:
            return added_at(run, run.snapshots[outer[-1]], field, message)
    return _innermost(run, found, field, message)


def _innermost(run: Run, step: Snapshot, field: str, message: Ref) -> Snapshot:
    if step.source != "step":
        return step
    outline = run.outline
    steps = [index for index in run.indexes_in(step.task, end=step.index) if outline[index].source != "edit"]
    during = range(max(steps, default=0), step.index)
    inner = [index for index in during if outline[index].task and parent_of(outline[index].task) == step.task]
    found = _addition(run, inner, field, message)
    if found is None or found.source == "input" or not _can_be_edited(run, found):
        return step
    return _innermost(run, found, field, message)


def _can_be_edited(run: Run, snapshot: Snapshot) -> bool:
    if snapshot.graph or run.graph_at(snapshot) is None:  # only a subgraph that is a node can be found again
        return False
    return not (snapshot.checkpoint and snapshot.checkpoint.restarts)


def _addition(run: Run, indexes: list[int], field: str, message: Ref) -> Snapshot | None:
    """Returns the latest of these snapshots that added the message."""
    table, snapshots = run.table, run.snapshots
    id = _id_of(table, message)
    for index in reversed(indexes):
        if isinstance(id, str) and isinstance(snapshots, Timeline) and not snapshots.may_mention(index, id):
            continue
        snapshot = snapshots[index]
        change = next((item for item in snapshot.changes if item.field == field and item.messages), None)
        if change is None:
            continue
        if id is not None and id in change.added:
            return snapshot
        if id is None and message in table.delta(change.before or EMPTY_LIST, change.after or EMPTY_LIST)[1]:
            return snapshot
    return None


def _position_of(snapshot: Snapshot, field: str, message: Ref) -> int | None:
    """Returns a message's position in a field of the snapshot. It is found by its id, or by its ref if it has none."""
    table, ref = snapshot.table, snapshot.state.get(field)
    if ref is None or table.kind(ref) != "list":
        return None
    items = table.items(ref)
    return next((i for i in reversed(range(len(items))) if _is_same_message(table, items[i], message)), None)


def _id_of(table: Values, ref: Ref) -> str | None:
    return table.parsed(ref).get("id") if table.kind(ref) == "message" else None


def _is_same_message(table: Values, one: Ref, other: Ref) -> bool:
    id = _id_of(table, other)
    return one == other if id is None else _id_of(table, one) == id
