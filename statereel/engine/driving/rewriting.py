"""Changing one message. Providers repeat each tool call in their own form, and adapters may send any copy."""

import json
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call

from statereel.errors import Refused
from statereel.model.messages import is_text_block

Call = dict[str, Any]

_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "function_call", "custom_tool_call")


def changed(message: BaseMessage, changes: dict[str, Any]) -> BaseMessage:
    """A copy that differs only in what the editor shows."""
    update: dict[str, Any] = {}
    if "content" in changes:
        update["content"] = _with_text(message.content, changes["content"])
    if "tool_calls" in changes and isinstance(message, AIMessage):
        if not all(isinstance(call.get("args"), dict) for call in changes["tool_calls"]):
            raise Refused('A tool call\'s arguments are a JSON object, such as {"a": 1}.')
        update["tool_calls"] = [
            tool_call(name=call["name"], args=call["args"], id=call.get("id")) for call in changes["tool_calls"]
        ]
        if "drop_call" in changes:
            update["invalid_tool_calls"] = [c for c in message.invalid_tool_calls if c["id"] != changes["drop_call"]]
    return with_copies_in_step(message, message.model_copy(update=update))


def with_copies_in_step(old: Any, new: BaseMessage) -> BaseMessage:
    """`new`, with each copy of a call made to say what its `tool_calls` now says."""
    if not isinstance(old, AIMessage) or not isinstance(new, AIMessage):
        return new
    now: dict[Any, Any] = {call["id"]: call for call in [*new.invalid_tool_calls, *new.tool_calls]}
    before: list[Any] = [*old.tool_calls, *old.invalid_tool_calls]
    edits = {call["id"]: now.get(call["id"]) for call in before if not _same_call(call, now.get(call["id"]))}
    if not edits:
        return new
    update: dict[str, Any] = {"additional_kwargs": _extras(new.additional_kwargs, before, edits)}
    if isinstance(new.content, list):
        update["content"] = _copies(new.content, edits)
    if isinstance(new, AIMessageChunk):
        update["tool_call_chunks"] = _copies(new.tool_call_chunks, edits)
    return new.model_copy(update=update)


def _same_call(old: Call, new: Call | None) -> bool:
    # As text, because 1, 1.0 and True are equal to Python and not to a tool.
    return new is not None and (old["name"], repr(old["args"])) == (new["name"], repr(new["args"]))


def _with_text(content: Any, text: Any) -> Any:
    """Images, reasoning and signatures stay; the text blocks become one."""
    if not isinstance(content, list) or not isinstance(text, str):
        return text
    first = next((i for i, block in enumerate(content) if is_text_block(block)), None)
    if first is None:
        return [*content, {"type": "text", "text": text}] if text else content
    block = content[first] | {"text": text} if isinstance(content[first], dict) else text
    return [block if i == first else other for i, other in enumerate(content) if i == first or not is_text_block(other)]


def _call_id(block: Any) -> Any:
    if isinstance(block, dict) and block.get("type") == "non_standard":
        return _call_id(block.get("value"))
    if isinstance(block, dict) and (block.get("type") in _CALL_BLOCKS or "function" in block):
        return block.get("call_id") or block.get("id")
    return object()


def _copies(blocks: list[Any], edits: dict[Any, Call | None]) -> list[Any]:
    """`edits` has each changed call under its id, and None for one that is gone."""
    kept = []
    for block in blocks:
        id = _call_id(block)
        if id not in edits:
            kept.append(block)
        elif call := edits[id]:
            kept.append(_copy(block, call))
    return kept


def _copy(block: Call, call: Call) -> Call:
    text = json.dumps(call["args"], ensure_ascii=False, default=str)
    copy = dict(block)
    if "name" in block:
        copy["name"] = call["name"]
    for key in ("args", "input", "arguments", "partial_json"):
        if key in block:
            copy[key] = text if isinstance(block[key], str) else call["args"]
    if block.get("type") == "custom_tool_call":  # its one argument is free text
        copy["input"] = next(iter(call["args"].values()), "")
    for key in ("function", "extras", "value"):
        if isinstance(block.get(key), dict):
            copy[key] = _copy(block[key], call)
    return copy


def _extras(extras: dict[str, Any], before: list[Call], edits: dict[Any, Call | None]) -> dict[str, Any]:
    extras = dict(extras)
    if raw := extras.get("tool_calls"):
        extras["tool_calls"] = _copies(raw, edits)
        if not extras["tool_calls"]:
            del extras["tool_calls"]
    # Gemini's adapter keeps the last call here with no id, and sends it when `tool_calls` is empty.
    if extras.get("function_call") and before[-1]["id"] in edits:
        if call := edits[before[-1]["id"]]:
            extras["function_call"] = _copy(extras["function_call"], call)
        else:
            del extras["function_call"]
    return extras
