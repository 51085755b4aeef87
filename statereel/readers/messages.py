"""One message, in any of the forms that LangChain, OpenAI and Anthropic write."""

import json
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from statereel.codec.view import MESSAGE_CLASSES

_TYPES = {"user": "human", "assistant": "ai", "model": "ai", "developer": "system"} | {t: t for t in MESSAGE_CLASSES}
_COPIED = ("name", "additional_kwargs", "response_metadata")
_BY_TYPE = {"ai": ("usage_metadata", "invalid_tool_calls"), "tool": ("artifact", "status"), "chat": ("role",)}
_CALL_IDS = ("tool_call_id", "tool_call_ids", "tool_use_id", "call_id")
_TWO_WORDS = (
    *_CALL_IDS, "tool_calls", "tool_name", "function_call", "function_response", "system_instruction",
    "inline_data", "file_data", "file_uri", "mime_type",
)  # fmt: skip
_SPELLINGS = {key.replace("_", ""): key for key in _TWO_WORDS}


def lowered(data: Any) -> dict[str, Any]:
    """A JSON object with its keys in lower case; anything else is empty."""
    keys = ((str(key).strip().lower(), value) for key, value in data.items()) if isinstance(data, dict) else ()
    return {_SPELLINGS.get(key, key): value for key, value in keys}


def word(value: Any) -> str:
    return value.strip().lower() if isinstance(value, str) else ""


def _type_of(name: Any) -> str | None:
    return _TYPES.get(word(name).removesuffix("chunk").removesuffix("message"))


def _unwrapped(item: Any) -> dict[str, Any]:
    data = lowered(item)
    if isinstance(data.get("kwargs"), dict) and isinstance(data.get("id"), list) and data["id"]:
        return lowered(data["kwargs"]) | {"type": data["id"][-1]}
    if isinstance(data.get("data"), dict) and _type_of(data.get("type")):
        return lowered(data["data"]) | {"type": data["type"]}
    if isinstance(data.get("message"), dict):
        return _unwrapped(data["message"])
    if isinstance(data.get("choices"), list) and data["choices"]:
        return _unwrapped(data["choices"][0])
    return data


def chunk_fields(item: Any) -> dict[str, Any] | None:
    """None unless the item is a piece of a streamed message."""
    data = _unwrapped(item)
    return data if word(data.get("type")).endswith("chunk") else None


def read_message(item: Any) -> list[BaseMessage]:
    """Empty for what is no message. Anthropic puts several tool results in one, so there may be more."""
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and _type_of(item[0]):
        item = {"role": item[0], "content": item[1]}
    data = _unwrapped(item)
    kind = _type_of(data.get("type")) or _type_of(data.get("role"))
    needed = {"id", "content"} if kind == "remove" else {"content", "tool_calls", "function_call"}
    if kind is None or not data.keys() & needed:
        return []
    try:
        return _messages(kind, data)
    except (ValueError, TypeError, KeyError, AttributeError):
        return []


def _messages(kind: str, data: dict[str, Any]) -> list[BaseMessage]:
    id = None if data.get("id") in (None, "") else str(data["id"])
    if kind == "remove":
        return [MESSAGE_CLASSES[kind](id=id)] if id else []
    content = data.get("content")
    content = (
        ""
        if content is None
        else content
        if isinstance(content, str | list)
        else json.dumps(content, ensure_ascii=False)
    )
    blocks = [_block(block) for block in content] if isinstance(content, list) else []
    results = [_result(block) for block in blocks if _is(block, "tool_result")]
    if results or blocks:
        content = [block for block in blocks if not _is(block, "tool_result")]
    if results and not content:
        return results
    parts = {key: data[key] for key in (*_COPIED, *_BY_TYPE.get(kind, ())) if data.get(key) not in (None, "")}
    if kind == "tool":
        parts["status"] = "error" if word(data.get("status")) == "error" else "success"
        parts["name"] = data.get("name") or data.get("tool_name") or None
        return [
            ToolMessage(content, id=id if position == 0 else None, tool_call_id=call, **parts)
            for position, call in enumerate(_answered(data))
        ]
    if kind == "ai":
        parts |= _calls(data, blocks)
    return [*results, MESSAGE_CLASSES[kind](content=content, id=id, **parts)]


def _answered(result: dict[str, Any]) -> list[str]:
    """The ids of the calls that a result answers; one empty id where it names none."""
    named = next((result[key] for key in _CALL_IDS if result.get(key) not in (None, "", [])), "")
    return [str(id) for id in named] if isinstance(named, list) else [str(named)]


def _block(block: Any) -> Any:
    known = lowered(block)
    is_known = word(known.get("type")) in ("text", "tool_use", "tool_result")
    return known | {"type": word(known["type"])} if is_known else block


def _is(block: Any, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind


def _result(block: dict[str, Any]) -> BaseMessage:
    status = "error" if block.get("is_error") else "success"
    return _messages("tool", block | {"id": None, "status": status})[0]


def _calls(data: dict[str, Any], blocks: list[Any]) -> dict[str, Any]:
    listed = data.get("tool_calls") or lowered(data.get("additional_kwargs")).get("tool_calls")
    if not listed and data.get("function_call"):  # OpenAI's form before tools
        listed = [data["function_call"]]
    valid, invalid = [], list(data.get("invalid_tool_calls") or [])
    for item in listed or [block for block in blocks if _is(block, "tool_use")]:
        call = lowered(item)
        spec = lowered(call.get("function")) or call
        args: Any = next((spec[key] for key in ("args", "arguments", "input") if spec.get(key) not in (None, "")), {})
        id = next((str(call[key]) for key in ("id", *_CALL_IDS) if call.get(key) not in (None, "")), None)
        made = {"name": spec.get("name") or "", "id": id}
        try:
            valid.append(made | {"args": dict(json.loads(args) if isinstance(args, str) else args)})
        except (ValueError, TypeError):
            invalid += (
                []
                if made["id"] in [lowered(bad).get("id") for bad in invalid]
                else [made | {"args": str(args), "error": None}]
            )
    return {"tool_calls": valid, "invalid_tool_calls": invalid}


def with_messages(value: Any) -> Any:
    """A list that is all messages in their JSON form, as messages; any other value as it is."""
    read = [read_message(item) if isinstance(item, dict) else [] for item in value] if isinstance(value, list) else []
    return [message for messages in read for message in messages] if read and all(read) else value
