"""Decides whether two values are the same. Types matter; key order, generated ids and provider metadata do not."""

import json
import re
from typing import Any

from statereel.model.messages import Message, calls_of
from statereel.model.values import Ref, Values

_CallPlace = tuple[int, int]
"""The position of a message in a history, and of one tool call in that message."""

_METADATA = ("id", "tool_call_id", "response_metadata", "usage_metadata")
# What a provider generates anew for each reply, in content blocks and in additional_kwargs.
_GENERATED = (
    "id",
    "call_id",
    "item_id",
    "tool_call_id",
    "tool_use_id",
    "index",
    "signature",
    "thought_signature",
    "encrypted_content",
)
_PROVIDER_PARTS = ("tool_calls", "function_call", "reasoning", "function", "extras")
_PROVIDER_ID_TABLES = ("__openai_function_call_ids__", "__gemini_function_call_thought_signatures__")
_ARGUMENTS_AS_TEXT = ("arguments", "partial_json")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def identical(one: Any, other: Any) -> bool:
    """Returns whether two JSON values are strictly equal: 1, 1.0 and true all differ. Key order is ignored."""
    return bool(one == other) and json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def same_refs(left: Values, one: Ref, right: Values, other: Ref) -> bool:
    """Like `same`, for two stored values that may be in different tables. It also compares their classes."""
    if one == other:
        return True
    if class_of(left, one) != class_of(right, other):
        return False
    kinds = left.kind(one), right.kind(other)
    if kinds == ("dict", "dict"):
        old, new = left.entries(one), right.entries(other)
        return old.keys() == new.keys() and all(same_refs(left, old[key], right, new[key]) for key in old)
    if kinds == ("list", "list") and not left.is_messages(one):
        items = left.items(one), right.items(other)
        return len(items[0]) == len(items[1]) and all(same_refs(left, a, right, b) for a, b in zip(*items, strict=True))
    if not same(left.view(one), right.view(other)):
        return False
    if kinds == ("object", "object") and is_cut(left.parsed(one)):
        return left.blob(one) == right.blob(other)
    return True


def class_of(table: Values, ref: Ref) -> str:
    """Returns the name of a class that the JSON view hides, such as a set's, or "" for JSON data and messages."""
    name = table.type(ref)
    return "" if name in ("dict", "list", "messages") or table.kind(ref) == "message" else name


def is_cut(view: Any) -> bool:
    """Returns whether the view has a repr that leaves something out, as those of long bytes and large arrays do."""
    if _is_placeholder(view):
        return view["repr"].endswith("…") or "..." in view["repr"]
    if isinstance(view, dict):
        return any(map(is_cut, view.values()))
    return isinstance(view, list) and any(map(is_cut, view))


def _is_placeholder(view: Any) -> bool:
    return isinstance(view, dict) and "$type" in view and isinstance(view.get("repr"), str)


def without_address(view: Any) -> Any:
    """Removes the memory address from a placeholder's repr. Any other value is returned unchanged."""
    return view | {"repr": _ADDRESS.sub("", view["repr"])} if _is_placeholder(view) else view


def is_message(view: Any) -> bool:
    return isinstance(view, dict) and view.keys() >= {"type", "id", "content", "additional_kwargs"}


def same(one: Any, other: Any) -> bool:
    """Returns whether two JSON views are the same. Messages at any depth are compared after normalizing them."""
    if type(one) is not type(other):
        return False
    if isinstance(one, list):
        if len(one) != len(other):
            return False
        messages = [(a, b) for a, b in zip(one, other, strict=True) if is_message(a) and is_message(b)]
        rest = [(a, b) for a, b in zip(one, other, strict=True) if not (is_message(a) and is_message(b))]
        return all(same(a, b) for a, b in rest) and same_messages([a for a, _ in messages], [b for _, b in messages])
    if is_message(one) and is_message(other):
        return same_messages([one], [other])
    one, other = without_address(one), without_address(other)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(part, other[key]) for key, part in one.items())
    return bool(one == other)


def same_messages(left: list[Message], right: list[Message]) -> bool:
    """Returns whether two histories have the same messages, with each result answering the same call."""
    if len(left) != len(right) or answered_calls(left) != answered_calls(right):
        return False
    answered = answered_calls(left)
    return all(
        says_the_same(a, b) and (i in answered or not is_readdressed(a, b))
        for i, (a, b) in enumerate(zip(left, right, strict=True))
    )


def says_the_same(one: Message, other: Message) -> bool:
    """Returns whether two messages are the same, apart from which call each answers."""
    return same(normalize_message(one), normalize_message(other))


def is_readdressed(one: Message, other: Message) -> bool:
    """Returns whether one tool result was changed to answer another call.

    This is for results that match no call. If their message ids differ too, the call ids may simply be newly generated.
    """
    return one.get("id") == other.get("id") and one.get("tool_call_id") != other.get("tool_call_id")


def answered_calls(messages: list[Message]) -> dict[int, _CallPlace]:
    """Maps the position of each tool result to the call that it answers."""
    calls: dict[str, _CallPlace] = {}
    answered = {}
    for position, message in enumerate(messages):
        calls |= {str(call.get("id")): (position, i) for i, call in enumerate(calls_of(message))}
        if "tool_call_id" in message and str(message["tool_call_id"]) in calls:
            answered[position] = calls[str(message["tool_call_id"])]
    return answered


def normalize_message(message: Message) -> dict[str, Any]:
    """Returns the parts of a message that matter in a comparison, without generated ids or metadata.

    Which call it answers is left out too, because comparing that takes the whole history.
    """
    parts = {key: part for key, part in message.items() if key not in _METADATA and part is not None}
    for key in ("tool_calls", "invalid_tool_calls"):
        parts[key] = [{"name": call.get("name"), "args": call.get("args")} for call in message.get(key) or []]
    extra = parts["additional_kwargs"] = dict(message.get("additional_kwargs") or {})
    if message.get("type") == "tool":
        parts.setdefault("status", "success")
    if parts.get("example") is False:  # every message has it before LangChain 1.0
        del parts["example"]
    if message.get("type") == "ai":
        parts["content"] = _without_generated(message.get("content"))
        for key, part in list(extra.items()):
            if part is None or key in _PROVIDER_ID_TABLES:
                del extra[key]
            elif key in _PROVIDER_PARTS:
                extra[key] = _without_generated(part)
    elif isinstance(message.get("content"), list):
        parts["content"] = [_without_langchain_id(block) for block in message["content"]]
    return parts


def as_sent(view: Any) -> Any:
    """Returns a JSON view in which each message is reduced to what a model would read."""
    if isinstance(view, list):
        return [as_sent(item) for item in view]
    if not isinstance(view, dict):
        return view
    if is_message(view):
        return normalize_message(view)
    return {key: as_sent(part) for key, part in without_address(view).items()}


def _without_langchain_id(block: Any) -> Any:
    """Removes an id that LangChain generated. Any other id in a human or tool message's block may name a file."""
    if isinstance(block, dict) and str(block.get("id")).startswith("lc_"):
        return {key: part for key, part in block.items() if key != "id"}
    return block


def _without_generated(part: Any) -> Any:
    if isinstance(part, list):
        return [_without_generated(item) for item in part]
    if not isinstance(part, dict):
        return part
    kept = {}
    for key, value in part.items():
        if key in _ARGUMENTS_AS_TEXT:
            kept[key] = _parsed(value)
        elif key in _PROVIDER_PARTS:
            kept[key] = _without_generated(value)
        elif key not in _GENERATED:
            kept[key] = value
    return kept


def _parsed(arguments: Any) -> Any:
    try:
        # As text, NaN equals itself.
        return json.loads(arguments, parse_constant=str)
    except (TypeError, ValueError, RecursionError):
        return arguments
