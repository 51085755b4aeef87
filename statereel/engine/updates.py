"""From an Edit to the update that a node would have returned."""

import dataclasses
import uuid
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Overwrite
from pydantic import BaseModel, TypeAdapter

from statereel.codec.messages import to_message, to_messages
from statereel.codec.serial import OVERWRITE_KEY
from statereel.engine import schemas
from statereel.engine.inputs import check_removals
from statereel.engine.internals import Channels
from statereel.errors import Refused, unknown
from statereel.model.graph import GraphInfo
from statereel.model.messages import is_text_block
from statereel.model.requests import Edit

_NOT_IN_JSON = (BaseModel, set, frozenset, tuple, date, time, timedelta, Decimal, Enum, PurePath, uuid.UUID)
_PROVIDER_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def update_for(edit: Edit, channels: Channels, info: GraphInfo) -> dict[str, Any]:
    values = channels.values()
    if edit.op == "update":
        if not isinstance(edit.value, dict) or not edit.value:
            raise Refused(
                'An update is a JSON object of fields, such as {"messages": [{"type": "remove", "id": "a1"}]}.'
            )
        return {name: _typed(name, value, channels, info) for name, value in edit.value.items()}
    _check_field(edit.field, channels)
    existing = values.get(edit.field, [])
    if not isinstance(existing, list):
        raise Refused(f"{edit.field} is not a list of messages. Name a message field, or set this one with an update.")
    reducer = channels.reducer(edit.field)
    if edit.op == "rewrite":
        whole = [_kept(existing, item) for item in edit.value]
        return {edit.field: _by_id(existing, whole) if reducer == "add_messages" else _replacing(whole, reducer)}
    if edit.overwrite:
        return {edit.field: _replacing(_whole_list(edit, existing), reducer)}
    if edit.op == "append":
        return {edit.field: [_new_message(edit.value)]}
    if edit.op == "remove_all":
        return {edit.field: [RemoveMessage(id=REMOVE_ALL_MESSAGES)]}
    message = to_message(existing[_position(edit, existing)])
    if message.id is None:
        raise Refused("That message has no id to name it by. Write the whole list instead.")
    return {edit.field: [RemoveMessage(id=message.id) if edit.op == "remove" else _changed(message, edit.value)]}


def _check_field(name: str, channels: Channels) -> None:
    if name not in channels.fields.values():
        raise unknown("field", name, channels.fields.values())


def _typed(name: str, value: Any, channels: Channels, info: GraphInfo) -> Any:
    """JSON as the objects that a node would have written."""
    _check_field(name, channels)
    if isinstance(value, dict) and value.keys() == {OVERWRITE_KEY}:
        return _replacing(_typed(name, value[OVERWRITE_KEY], channels, info), channels.reducer(name))
    field = info.find_field(name)
    if field and field.kind == "messages":
        value = to_messages(value)
        if field.reducer == "add_messages" and isinstance(value, list):
            value = [to_message(item) for item in value]
            check_removals(value, channels.values().get(name, []))
        return value
    hint = channels.channels[channels.key_of(name)].ValueType
    if _holds_objects(hint):
        try:
            return TypeAdapter(schemas.bare(hint)).validate_python(value)
        except Exception:
            return value  # LangGraph checks no write either; the snapshot will show what follows
    return value


def _holds_objects(hint: Any) -> bool:
    hint = schemas.bare(hint)
    origin = getattr(hint, "__origin__", hint)
    parts = getattr(hint, "__args__", ())
    if isinstance(origin, type) and (issubclass(origin, _NOT_IN_JSON) or dataclasses.is_dataclass(origin)):
        return True
    return (origin is dict and parts[:1] == (int,)) or any(map(_holds_objects, parts))


def _replacing(value: Any, reducer: str | None) -> Any:
    # A field with no reducer would store the Overwrite wrapper itself.
    return Overwrite(value) if reducer else value


def _by_id(existing: list[Any], whole: list[Any]) -> list[Any]:
    """The shortest write that makes `whole`. Ids cannot reorder or insert, so that takes clearing the list."""
    old, wanted = {message.id: message for message in existing}, [message.id for message in whole]
    gone = old.keys() - set(wanted)
    if [*(id for id in old if id not in gone), *(id for id in wanted if id not in old)] != wanted:
        return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *whole]
    return [*(RemoveMessage(id=id) for id in old if id in gone), *(m for m in whole if m is not old.get(m.id))]


def _new_message(value: Any) -> BaseMessage:
    message = to_message(value)
    return message.model_copy(update={"id": message.id or str(uuid.uuid4())})


def _kept(existing: list[Any], item: Any) -> Any:
    """An item of a rewrite: a position, a position with changes, or a new message."""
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
    if edit.op == "append":
        merged: Any = add_messages(existing, _new_message(edit.value))
        return list(merged)
    if edit.op == "remove_all":
        return []
    at = _position(edit, existing)
    middle = [] if edit.op == "remove" else [_changed(to_message(existing[at]), edit.value)]
    return [*existing[:at], *middle, *existing[at + 1 :]]


def _changed(message: BaseMessage, changes: dict[str, Any]) -> BaseMessage:
    """A copy that differs only in what the editor shows."""
    update: dict[str, Any] = {"content": message.content}
    if "content" in changes:
        update["content"] = _with_text(message.content, changes["content"])
    if "tool_calls" in changes and isinstance(message, AIMessage):
        if not all(isinstance(call.get("args"), dict) for call in changes["tool_calls"]):
            raise Refused('A tool call\'s arguments are a JSON object, such as {"a": 1}.')
        calls = [call | {"type": "tool_call"} for call in changes["tool_calls"]]
        update |= {"tool_calls": calls} | _provider_copies(message, update["content"], calls)
        if "drop_call" in changes:
            update["invalid_tool_calls"] = [c for c in message.invalid_tool_calls if c["id"] != changes["drop_call"]]
    return message.model_copy(update=update)


def _with_text(content: Any, text: Any) -> Any:
    """Images, reasoning and signatures stay; the text blocks become one."""
    if not isinstance(content, list) or not isinstance(text, str):
        return text
    first = next((i for i, block in enumerate(content) if is_text_block(block)), None)
    if first is None:
        return [*content, {"type": "text", "text": text}] if text else content
    block = content[first] | {"text": text} if isinstance(content[first], dict) else text
    return [block if i == first else other for i, other in enumerate(content) if i == first or not is_text_block(other)]


def _provider_copies(message: AIMessage, content: Any, calls: list[dict[str, Any]]) -> dict[str, Any]:
    """Providers repeat each call in their own form, and adapters send that copy too."""
    args = {call["id"]: call["args"] for call in calls}
    gone = {call["id"] for call in message.tool_calls} - args.keys()
    extra = dict(message.additional_kwargs)
    if raw := extra.pop("tool_calls", None):
        kept = [call for call in raw if call.get("id") not in gone]
        extra |= {"tool_calls": kept} if kept else {}
    if isinstance(content, list):
        blocks = []
        for block in content:
            is_call = isinstance(block, dict) and block.get("type") in _PROVIDER_CALL_BLOCKS
            id = block.get("call_id") or block.get("id") if is_call else None
            if is_call and id in args:
                blocks.append(block | {key: args[id] for key in ("input", "args") if key in block})
            elif not is_call or id not in gone:
                blocks.append(block)
        content = blocks
    return {"content": content, "additional_kwargs": extra}
