"""Message dicts, as people type them, into LangChain messages."""

from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from pydantic import ValidationError

from statereel.codec.serial import OVERWRITE_KEY
from statereel.codec.view import MESSAGE_CLASSES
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
    except KeyError as error:
        reason = f"it has no {error.args[0]}"
    except ValidationError as error:
        fault = error.errors()[0]
        reason = f"{fault['loc'][0] if fault['loc'] else 'it'}: {fault['msg']}"
    except (ValueError, TypeError, NotImplementedError, AttributeError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
    shown = brief(item) if isinstance(item, dict | list | str | int | float | None) else type(item).__name__
    raise Refused(f"{shown} is not a message: {reason}. {_SHAPE}")


def to_messages(value: Any) -> Any:
    """A write to a message field with its dicts converted, and all else as it was given."""
    if isinstance(value, dict) and value.keys() == {OVERWRITE_KEY}:
        return {OVERWRITE_KEY: to_messages(value[OVERWRITE_KEY])}
    if isinstance(value, list):
        return [to_message(item) if isinstance(item, dict) else item for item in value]
    return [to_message(value)] if isinstance(value, dict) else value
