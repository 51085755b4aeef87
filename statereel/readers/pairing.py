"""Ids for tool calls and results that came with none, as Gemini's, Ollama's and many logs' do."""

from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, FunctionMessage, ToolMessage


def pair_results(messages: list[BaseMessage]) -> int:
    """A result that names no call answers the first open call of its tool. Returns how many were matched so."""
    named = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    taken = named | {call["id"] for message in messages for call in _calls(message)}
    fresh = (id for number in count(1) if (id := f"call-{number}") not in taken)
    waiting: list[Any] = []
    matched = 0
    for at, message in enumerate(messages):
        if isinstance(message, AIMessage):
            for call in _calls(message):
                call["id"] = call["id"] or next(fresh)
            waiting = [call for call in _calls(message) if call["id"] not in named]
        elif isinstance(message, FunctionMessage | ToolMessage) and not getattr(message, "tool_call_id", ""):
            call = next((call for call in waiting if message.name in (None, call["name"])), None)
            if call:
                waiting.remove(call)
                messages[at] = ToolMessage(**dict(message) | {"type": "tool", "tool_call_id": call["id"]})
                matched += 1
    return matched


def _calls(message: BaseMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []
