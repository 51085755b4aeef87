"""Message dicts, as people type them, into LangChain messages."""

from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from pydantic import ValidationError

from statereel.adapter.names import OVERWRITE
from statereel.codec.view import MESSAGE_CLASSES, view_of
from statereel.errors import Refused
from statereel.model.jsontext import brief

_SHAPE = 'Write it as {"type": "ai", "id": "a1", "content": "…"}; the types are human, ai, system, tool and remove.'


def to_message(item: Any) -> BaseMessage:
    try:
        if not isinstance(item, dict) or item.get("type") not in MESSAGE_CLASSES:
            return convert_to_messages([item])[0]
        parts = {key: part for key, part in item.items() if key != "type"}
        if item["type"] == "remove":
            return RemoveMessage(id=str(parts["id"]))  # LangChain's own conversion wants content
        return MESSAGE_CLASSES[item["type"]](**({"content": ""} if parts.get("tool_calls") else {}) | parts)
    except (KeyError, ValueError, TypeError, NotImplementedError, AttributeError) as error:
        reason = reason_of(error)
    shown = brief(view_of(item)) if isinstance(item, dict | list | str | int | float | None) else type(item).__name__
    raise Refused(f"{shown} is not a message: {reason}. {_SHAPE}")


def reason_of(error: Exception) -> str:
    """Why a message or a model could not be built, in a few words."""
    if type(error) is KeyError:
        return f"it has no {error.args[0]}"
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{fault['loc'][0] if fault['loc'] else 'it'}: {fault['msg']}"
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


def to_messages(value: Any) -> Any:
    """A write to a message field with its dicts converted, and all else as it was given."""
    if isinstance(value, dict) and value.keys() == {OVERWRITE}:
        return {OVERWRITE: to_messages(value[OVERWRITE])}
    if isinstance(value, list):
        return [to_message(item) if isinstance(item, dict) else item for item in value]
    return [to_message(value)] if isinstance(value, dict) else value
