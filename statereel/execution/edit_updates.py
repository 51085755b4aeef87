"""Turns an Edit into the update that a node would have returned."""

import dataclasses
import uuid
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langchain_core.messages.tool import tool_call
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from pydantic import BaseModel, TypeAdapter

from statereel.codec.typed_values import to_message, to_messages
from statereel.compat.channels import Channels, has_reducer, merges_by_id
from statereel.compat.names import OVERWRITE
from statereel.compat.selfcheck import versions
from statereel.compat.versions import HAS_OVERWRITE, Overwrite
from statereel.errors import Refused, unknown
from statereel.execution.call_settings import check_removals
from statereel.loading import schemas
from statereel.model.graph import GraphInfo
from statereel.model.message_edits import updated_call_copies, with_text
from statereel.model.requests import Edit

_NOT_IN_JSON = (BaseModel, set, frozenset, tuple, date, time, timedelta, Decimal, Enum, PurePath, uuid.UUID)


def update_for(edit: Edit, channels: Channels, info: GraphInfo, version: Any = None) -> dict[str, Any]:
    """Returns the update, by field, that makes this edit. `version` is the message that `edit.version` refers to."""
    values = channels.values()
    if edit.op == "update":
        if not isinstance(edit.value, dict) or not edit.value:
            raise Refused(
                'An update is a JSON object of fields, such as {"messages": [{"type": "remove", "id": "a1"}]}.'
            )
        return {name: _typed(name, value, channels, info) for name, value in edit.value.items()}
    channel = _channel(edit.field, channels)
    existing = values.get(edit.field, [])
    if not isinstance(existing, list):
        raise Refused(f"{edit.field} is not a list of messages. Name a message field, or set this one with an update.")
    if version is not None:
        at = _position(edit, existing)
        existing = [*existing[:at], version, *existing[at + 1 :]]
    if edit.op == "rewrite":
        whole = [_kept(existing, item) for item in edit.value]
        return {
            edit.field: _by_id(existing, whole) if merges_by_id(channel) else _replacing(edit.field, whole, channel)
        }
    if edit.overwrite:
        return {edit.field: _replacing(edit.field, _whole_list(edit, existing), channel)}
    if edit.op == "append":
        return {edit.field: [_new_message(edit.value)]}
    if edit.op == "remove_all":
        return {edit.field: [RemoveMessage(id=REMOVE_ALL_MESSAGES)]}
    message = to_message(existing[_position(edit, existing)])
    if message.id is None:
        raise Refused("That message has no id to name it by. Write the whole list instead.")
    return {edit.field: [RemoveMessage(id=message.id) if edit.op == "remove" else _changed(message, edit.value)]}


def _channel(name: str, channels: Channels) -> Any:
    if name not in channels.fields.values():
        raise unknown("field", name, channels.fields.values())
    return channels.channels[channels.key_of(name)]


def _typed(name: str, value: Any, channels: Channels, info: GraphInfo) -> Any:
    """Converts JSON to the objects that a node would have written to this field."""
    channel = _channel(name, channels)
    if isinstance(value, Overwrite) and not HAS_OVERWRITE:
        value = {OVERWRITE: value.value}
    if isinstance(value, dict) and value.keys() == {OVERWRITE}:
        return _replacing(name, _typed(name, value[OVERWRITE], channels, info), channel)
    field = info.find_field(name)
    if field and field.kind == "messages":
        return _messages(to_messages(value), channels.values().get(name), by_id=merges_by_id(channel))
    hint = channel.ValueType
    if _holds_objects(hint):
        try:
            return TypeAdapter(schemas.unwrap_type(hint)).validate_python(value)
        except Exception:
            return value  # LangGraph checks no write either; the snapshot will show what follows
    return value


def _messages(written: Any, existing: Any, *, by_id: bool) -> Any:
    if not isinstance(written, list):
        return written
    existing = existing if isinstance(existing, list) else []
    if by_id:
        written = [to_message(item) for item in written]
        check_removals(written, existing)
    old = {item.id: item for item in existing if isinstance(item, BaseMessage) and item.id}
    return [_sync_call_copies(old.get(getattr(item, "id", "")), item) for item in written]


def _holds_objects(hint: Any) -> bool:
    hint = schemas.unwrap_type(hint)
    origin = getattr(hint, "__origin__", hint)
    parts = getattr(hint, "__args__", ())
    if isinstance(origin, type) and (issubclass(origin, _NOT_IN_JSON) or dataclasses.is_dataclass(origin)):
        return True
    return (origin is dict and parts[:1] == (int,)) or any(map(_holds_objects, parts))


def _replacing(name: str, value: Any, channel: Any) -> Any:
    """Returns the write that makes `value` the field's whole value."""
    if not has_reducer(channel):
        return value  # it would store the Overwrite wrapper itself
    if HAS_OVERWRITE:
        return Overwrite(value)
    if merges_by_id(channel) and isinstance(value, list):
        # What follows the clearing is stored as it is, with any id that is missing filled in.
        return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *value]
    raise Refused(
        f"LangGraph {versions().get('langgraph')} has no Overwrite, so every write to {name} goes through its "
        "reducer. Write what the reducer should merge in, edit an earlier snapshot, or upgrade LangGraph."
    )


def _by_id(existing: list[Any], whole: list[Any]) -> list[Any]:
    """Returns the shortest write that gives the list `whole`. To reorder or insert, it has to clear the list first."""
    old, wanted = {message.id: message for message in existing}, [message.id for message in whole]
    gone = old.keys() - set(wanted)
    if [*(id for id in old if id not in gone), *(id for id in wanted if id not in old)] != wanted:
        return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *whole]
    return [*(RemoveMessage(id=id) for id in old if id in gone), *(m for m in whole if m is not old.get(m.id))]


def _new_message(value: Any) -> BaseMessage:
    message = to_message(value)
    return message.model_copy(update={"id": message.id or str(uuid.uuid4())})


def _kept(existing: list[Any], item: Any) -> Any:
    """Returns the message for an item of a rewrite, which is a position, a position with changes, or a new message."""
    if isinstance(item, int):
        return existing[item]
    return _changed(to_message(existing[item["position"]]), item) if "position" in item else _new_message(item)


def _position(edit: Edit, existing: list[Any]) -> int:
    if edit.position is not None and 0 <= edit.position < len(existing):
        return edit.position
    ids = [item.get("id") if isinstance(item, dict) else getattr(item, "id", None) for item in existing]
    if edit.id is None or edit.id not in ids:
        raise unknown(f"message in {edit.field} with the id", str(edit.id), [id for id in ids if id])
    return ids.index(edit.id)


def _whole_list(edit: Edit, existing: list[Any]) -> list[Any]:
    """Returns the message list as it is after the edit, for a field whose reducer does not match ids."""
    if edit.op == "append":
        merged: Any = add_messages(existing, _new_message(edit.value))
        return list(merged)
    if edit.op == "remove_all":
        return []
    at = _position(edit, existing)
    middle = [] if edit.op == "remove" else [_changed(to_message(existing[at]), edit.value)]
    return [*existing[:at], *middle, *existing[at + 1 :]]


# Changing one message


def _changed(message: BaseMessage, changes: dict[str, Any]) -> BaseMessage:
    """Returns a copy of the message with a new text or new tool calls. What the editor does not show is kept."""
    update: dict[str, Any] = {}
    if "content" in changes:
        update["content"] = with_text(message.content, changes["content"])
    if "tool_calls" in changes and isinstance(message, AIMessage):
        if not all(isinstance(call.get("args"), dict) for call in changes["tool_calls"]):
            raise Refused('A tool call\'s arguments are a JSON object, such as {"a": 1}.')
        update["tool_calls"] = [
            tool_call(name=call["name"], args=call["args"], id=call.get("id")) for call in changes["tool_calls"]
        ]
        if "drop_call" in changes:
            update["invalid_tool_calls"] = [c for c in message.invalid_tool_calls if c["id"] != changes["drop_call"]]
    return _sync_call_copies(message, message.model_copy(update=update))


def _sync_call_copies(old: Any, new: BaseMessage) -> BaseMessage:
    """Returns `new`, with the provider's copies of each tool call changed to match its `tool_calls`."""
    if not isinstance(old, AIMessage) or not isinstance(new, AIMessage):
        return new
    update = updated_call_copies(vars(old), vars(new))
    return new.model_copy(update=update) if update else new
