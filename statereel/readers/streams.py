"""Saved streams: the envelopes that `stream_mode="messages"` puts around a message, and its chunks."""

from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.utils import message_chunk_to_message

from statereel.adapter.names import NODE_KEY
from statereel.readers.messages import lowered, read_message


def without_envelope(item: Any) -> Any:
    """`[message, metadata]`, alone, after a namespace or a mode, or as an event's `data`. Anything else stays."""
    pair = lowered(item).get("data", item)
    if isinstance(pair, list) and len(pair) in (2, 3) and all(map(_is_label, pair[:-1])):
        pair = pair[-1]
    if not isinstance(pair, list) or len(pair) != 2 or not isinstance(pair[1], dict):
        return item
    message, metadata = pair[0], lowered(pair[1])
    is_metadata = NODE_KEY in metadata or not (metadata.keys() & {"role", "type"} or read_message(metadata))
    if is_metadata and isinstance(message, dict) and read_message(message):
        return {"message": message, NODE_KEY: metadata.get(NODE_KEY)}
    return item


def _is_label(part: Any) -> bool:
    """A stream mode, or a namespace."""
    return isinstance(part, str) or (isinstance(part, list) and all(isinstance(name, str) for name in part))


def as_chunk(message: AIMessage, fields: dict[str, Any]) -> AIMessageChunk:
    pieces = fields.get("tool_call_chunks")
    parts: dict[str, Any] = {key: getattr(message, key) for key in ("content", "id", "name", "usage_metadata")}
    calls = {"tool_call_chunks": pieces} if pieces else {"tool_calls": message.tool_calls}
    try:
        return AIMessageChunk(**parts, **calls)
    except (ValueError, TypeError, AttributeError):
        return AIMessageChunk(**parts)


def join_chunks(messages: list[BaseMessage]) -> list[BaseMessage]:
    """By id, since parallel nodes stream at the same time. A chunk with no id goes with the chunk just before it."""
    joined: list[BaseMessage] = []
    positions: dict[str | None, int] = {}
    for message in messages:
        if not isinstance(message, AIMessageChunk):
            positions.pop(None, None)
            positions.pop(message.id, None)
            joined.append(message)
            continue
        at = positions[None] = positions.setdefault(message.id, len(joined))
        if at == len(joined):
            joined.append(message)
        else:
            joined[at] = joined[at] + message  # type: ignore[call-overload]
    return [message_chunk_to_message(message) for message in joined]
