"""From what a person typed in the editor (components/player/drafts.js) to an Edit, and its preview."""

from typing import Any

from statereel.checks.history import faults_at
from statereel.checks.mends import mends_for
from statereel.checks.providers import objections
from statereel.errors import Refused
from statereel.model import jsontext
from statereel.model.messages import messages_in
from statereel.model.records import Change, Snapshot, from_data
from statereel.model.requests import Edit
from statereel.model.run import Run
from statereel.view.payload import preview_payload

Draft = dict[str, Any]


def edit_from(draft: Draft) -> Edit:
    op, name, overwrite = draft["op"], draft["field"], bool(draft.get("overwrite"))
    if op == "mend":
        return from_data(Edit, draft["edit"])
    if op == "update":
        return Edit("update", value=jsontext.parse(draft["text"], "The update"))
    if op == "set":
        value = _typed(draft, f"The value of {name}")
        return Edit("update", value={name: {"__overwrite__": value} if overwrite else value})
    value = _new_message(draft) if op == "append" else _changes(draft) if op == "replace" else None
    return from_data(
        Edit, {"op": op, "field": name, "position": draft.get("position"), "value": value, "overwrite": overwrite}
    )


def _typed(box: Draft, what: str) -> Any:
    if box["json"] and not box["text"].strip():
        raise Refused(f"{what} is empty. Type a JSON value.")
    return jsontext.parse(box["text"], what) if box["json"] else box["text"]


def _new_message(draft: Draft) -> dict[str, Any]:
    message = {key: draft[key] for key in ("type", "id", "content")}
    if draft["type"] == "tool":
        if not draft["answers"].strip():
            raise Refused("A tool message answers a call. Give the call's id.")
        message["tool_call_id"] = draft["answers"].strip()
    if draft["type"] == "ai" and draft["tool"]:
        args = jsontext.parse(draft["args"], "The tool call's arguments box")
        message["tool_calls"] = [{"name": draft["tool"], "args": args, "id": draft["call"]}]
    return message


def _changes(draft: Draft) -> dict[str, Any]:
    changes = {} if draft["content"] is None else {"content": draft["content"]}
    calls = [
        call | {"args": {box["name"]: _typed(box, f"The argument {box['name']}") for box in call["args"]}}
        for call in draft["calls"]
    ]
    return changes | ({"tool_calls": calls} if calls else {})


def answer_from(text: str) -> Any:
    """JSON if it reads as JSON, else the text itself."""
    try:
        return jsontext.parse(text, "The answer")
    except Refused:
        if text.lstrip()[0] in "{[":
            raise
        return text


def preview_of(run: Run, snapshot: Snapshot, draft: Draft) -> dict[str, Any]:
    assert snapshot.edit is not None
    table = snapshot.table
    chats = [change for change in snapshot.changes if change.messages]
    faults = {change.field: faults_at(run, snapshot, change.field) for change in chats}
    found = [item for change in chats for item in objections(messages_in(table, change.after), faults[change.field])]
    update = {name: table.view(ref) for name, ref in snapshot.edit.update.items()}
    return preview_payload(run, snapshot) | {
        "objections": [vars(item) for item in found],
        "mendable": bool(faults.get(draft["field"]) and mends_for(run, snapshot, draft["field"])),
        "update": jsontext.dumps(update, indent=2),
        "offerOverwrite": any(_could_overwrite(change, draft["op"]) for change in snapshot.changes if change.writes),
        "branches": snapshot.index != len(run.snapshots) or run.status == "running",
    }


def _could_overwrite(change: Change, op: str) -> bool:
    if op == "set":
        return change.reducer is not None
    return op in ("append", "replace", "remove", "remove_all") and change.reducer != "add_messages"
