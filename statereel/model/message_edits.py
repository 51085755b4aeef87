"""Changes a message's text or tool calls, and keeps everything else in it.

Providers repeat each tool call in a form of their own, and an adapter may send any of the copies. So a change of a tool
call changes all of them. A message is given as a dict of its fields, which may be its JSON view or `vars(message)`.
"""

import json
from typing import Any

from statereel.model.messages import Message, calls_of, is_text_block

_ToolCall = dict[str, Any]

_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "function_call", "custom_tool_call")


def with_text(content: Any, text: Any) -> Any:
    """Returns the content with its text blocks replaced by one. Images, reasoning and signatures are kept."""
    if not isinstance(content, list) or not isinstance(text, str):
        return text
    first = next((i for i, block in enumerate(content) if is_text_block(block)), None)
    if first is None:
        return [*content, {"type": "text", "text": text}] if text else content
    # Anthropic caches up to the block that has this mark, which is most often the last.
    marks = [part for part in content if is_text_block(part) and isinstance(part, dict) and "cache_control" in part]
    mark = {"type": "text", "cache_control": marks[-1]["cache_control"]} if marks else {}
    kept = (content[first] if isinstance(content[first], dict) else {}) | mark
    block = kept | {"text": text} if kept else text
    return [block if i == first else other for i, other in enumerate(content) if i == first or not is_text_block(other)]


def updated_call_copies(old: Message, new: Message) -> dict[str, Any]:
    """Returns the fields to set in `new`, so that the provider's copies of its tool calls match its `tool_calls`."""
    now = {call["id"]: call for call in reversed(calls_of(new))}
    before = calls_of(old)
    edits = {call["id"]: now.get(call["id"]) for call in before if not _same_call(call, now.get(call["id"]))}
    if not edits:
        return {}
    update: dict[str, Any] = {"additional_kwargs": _extras(new.get("additional_kwargs") or {}, before, edits)}
    for name in ("content", "tool_call_chunks"):
        if isinstance(new.get(name), list):
            update[name] = _copies(new[name], edits)
    return update


def _same_call(old: _ToolCall, new: _ToolCall | None) -> bool:
    # As text, because 1, 1.0 and True are equal to Python and not to a tool.
    return new is not None and (old["name"], repr(old["args"])) == (new["name"], repr(new["args"]))


def is_call_copy(block: Any) -> bool:
    """Returns whether a content block only repeats one of the message's `tool_calls`, or a piece of one."""
    return isinstance(block, dict) and block.get("type") in (*_CALL_BLOCKS, "input_json_delta")


def _call_id(block: Any) -> Any:
    if isinstance(block, dict) and block.get("type") == "non_standard":
        return _call_id(block.get("value"))
    if isinstance(block, dict) and (block.get("type") in _CALL_BLOCKS or "function" in block):
        return block.get("call_id") or block.get("id")
    return object()


def _copies(blocks: list[Any], edits: dict[Any, _ToolCall | None]) -> list[Any]:
    """Updates the blocks that copy a tool call. `edits` has each changed call by id, and None for a removed one."""
    kept = []
    for block in blocks:
        id = _call_id(block)
        if id not in edits:
            kept.append(block)
        elif call := edits[id]:
            kept.append(_copy(block, call))
    return kept


def _copy(block: _ToolCall, call: _ToolCall) -> _ToolCall:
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


def _extras(extras: dict[str, Any], before: list[_ToolCall], edits: dict[Any, _ToolCall | None]) -> dict[str, Any]:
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
