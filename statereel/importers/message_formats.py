"""Converts messages in the formats of LangChain, OpenAI, Anthropic, Gemini and ShareGPT to LangChain messages.

`read_message` reads a single chat message. Formats that are organized differently are first rewritten as chat messages
by `as_chat`; `exchanged_items` and `system_prompt` find them in a request or a response.
"""

import json
from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, FunctionMessage, ToolMessage

from statereel.codec.json_view import MESSAGE_CLASSES
from statereel.importers.documents import decoded

_TYPES = {"user": "human", "assistant": "ai", "model": "ai", "developer": "system"} | {t: t for t in MESSAGE_CLASSES}
_COPIED = ("name", "additional_kwargs", "response_metadata")
_BY_TYPE = {"ai": ("usage_metadata", "invalid_tool_calls"), "tool": ("artifact", "status"), "chat": ("role",)}
_CALL_IDS = ("tool_call_id", "tool_call_ids", "tool_use_id", "call_id")
_TWO_WORDS = (
    *_CALL_IDS, "tool_calls", "tool_name", "function_call", "function_response", "system_instruction",
    "inline_data", "file_data", "file_uri", "mime_type",
)  # fmt: skip
_SPELLINGS = {key.replace("_", ""): key for key in _TWO_WORDS}

Json = dict[str, Any]

_CALLS = ("function_call", "custom_tool_call")
_SHAREGPT_ONLY = {
    "gpt": "ai",
    "chatgpt": "ai",
    "function_call": "ai",
    "observation": "tool",
    "function_response": "tool",
}
_RESULTS = ("function_call_output", "custom_tool_call_output")


def lowered(data: Any) -> dict[str, Any]:
    """Returns an object with lower-case keys, and known camelCase keys in snake_case. Returns {} for a non-object."""
    keys = ((str(key).strip().lower(), value) for key, value in data.items()) if isinstance(data, dict) else ()
    return {_SPELLINGS.get(key, key): value for key, value in keys}


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _word(value: Any) -> str:
    return value.strip().lower() if isinstance(value, str) else ""


def _type_of(name: Any) -> str | None:
    return _TYPES.get(_word(name).removesuffix("chunk").removesuffix("message"))


def _unwrapped(item: Any) -> dict[str, Any]:
    """Returns a message's own fields, from inside the wrappers that LangChain and the providers put around them."""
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
    """Returns the item's fields if it is a chunk of a streamed message, and otherwise None."""
    data = _unwrapped(item)
    return data if _word(data.get("type")).endswith("chunk") else None


def read_message(item: Any) -> list[BaseMessage]:
    """Returns the messages in an item: none if it is not a message, and several for Anthropic's tool results."""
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
        parts["status"] = "error" if _word(data.get("status")) == "error" else "success"
        parts["name"] = data.get("name") or data.get("tool_name") or None
        return [
            ToolMessage(content, id=id if position == 0 else None, tool_call_id=call, **parts)
            for position, call in enumerate(_answered(data))
        ]
    if kind == "ai":
        parts |= _calls(data, blocks)
    return [*results, MESSAGE_CLASSES[kind](content=content, id=id, **parts)]


def _answered(result: dict[str, Any]) -> list[str]:
    """Returns the ids of the calls that a tool result answers, or one empty id if it has none."""
    named = next((result[key] for key in _CALL_IDS if result.get(key) not in (None, "", [])), "")
    return [str(id) for id in named] if isinstance(named, list) else [str(named)]


def _block(block: Any) -> Any:
    known = lowered(block)
    is_known = _word(known.get("type")) in ("text", "tool_use", "tool_result")
    return known | {"type": _word(known["type"])} if is_known else block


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
    """Converts a list to messages if every item is a message in JSON form. Any other value is returned unchanged."""
    read = [read_message(item) if isinstance(item, dict) else [] for item in value] if isinstance(value, list) else []
    return [message for messages in read for message in messages] if read and all(read) else value


# OpenAI Responses items, Gemini contents and ShareGPT turns


def as_chat(items: list[Any]) -> list[Any]:
    """Rewrites OpenAI Responses items, Gemini contents and ShareGPT turns as chat messages, and keeps other items."""
    chat: list[Any] = []
    unfinished = False  # Responses lists one turn of the model as several items: reasoning, text, each call
    for item in items:
        data = lowered(item)
        kind = _word(data.get("type"))
        part = _part_of_a_turn(kind, data)
        if part:
            _add_to_turn(chat, part)
        elif kind in _RESULTS:
            chat.append({"role": "tool", "call_id": data.get("call_id"), "content": _content(data.get("output"))})
        elif isinstance(data.get("parts"), list) and "content" not in data:
            chat += _from_gemini(data)
        elif {"from", "value"} <= data.keys() or _word(data.get("role")) in _SHAREGPT_ONLY:
            chat.append(_from_sharegpt(data))
        elif "role" in data and "content" in data:
            message = data | {"content": _content(data["content"])}
            if unfinished and _is_assistant(data):
                _add_to_turn(chat, message)
            else:
                chat.append(message)
        else:
            chat.append(item)
        unfinished = part is not None
    return chat


def exchanged_items(body: Json) -> list[Any]:
    """Returns the items in a Responses or Gemini request, in a response, or in a record of both."""
    asked, answered = body.get("contents") or body.get("input"), body.get("output")
    if isinstance(asked, str) and (isinstance(answered, list) or body.keys() & {"model", "instructions"}):
        asked = [{"role": "user", "content": asked}]
    candidates = body.get("candidates")
    if isinstance(candidates, list) and candidates:
        answered = [lowered(candidates[0]).get("content")]
    if isinstance(asked, list) and isinstance(answered, list) and answered[: len(asked)] == asked:
        asked = None  # a graph's output repeats its input
    return [item for items in (asked, answered) if isinstance(items, list) for item in items]


def system_prompt(body: Json) -> Any:
    """Returns the content of a system prompt that is given beside the messages, or None."""
    given = body.get("system") or body.get("instructions")
    given = given or (lowered(body.get("config")) | body).get("system_instruction")
    parts = lowered(given).get("parts")
    return [_gemini_block(part) for part in parts] if isinstance(parts, list) else given


def _is_assistant(data: Json) -> bool:
    return _word(data.get("role")) == "assistant"


def _part_of_a_turn(kind: str, data: Json) -> Json | None:
    if "role" in data:
        return None
    if kind in _CALLS:
        arguments = data.get("arguments") if kind == "function_call" else {"input": data.get("input")}
        return {"tool_calls": [{"id": data.get("call_id"), "name": data.get("name"), "arguments": arguments}]}
    # These go under the keys that langchain-openai uses. In the content, any other endpoint would reject them.
    if kind == "reasoning":
        return {"additional_kwargs": {"reasoning": data}}
    if kind.endswith("_call") and kind != "tool_call":  # run by the provider, such as web_search_call
        return {"additional_kwargs": {"tool_outputs": [data]}}
    return None


def _add_to_turn(chat: list[Any], part: Json) -> None:
    turn = lowered(chat.pop()) if chat and _is_assistant(lowered(chat[-1])) else {"role": "assistant"}
    content = [*_as_list(turn.get("content")), *_as_list(part.get("content"))]
    calls = [*_as_list(turn.get("tool_calls")), *_as_list(part.get("tool_calls"))]
    had, new = lowered(turn.get("additional_kwargs")), lowered(part.get("additional_kwargs"))
    extras = had | new
    if "tool_outputs" in extras:
        extras["tool_outputs"] = [*_as_list(had.get("tool_outputs")), *_as_list(new.get("tool_outputs"))]
    chat.append(part | turn | {"content": content or "", "tool_calls": calls, "additional_kwargs": extras})


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str) and value:
        return [{"type": "text", "text": value}]
    return value if isinstance(value, list) else []


def _content(content: Any) -> Any:
    return [_responses_block(block) for block in content] if isinstance(content, list) else content


def _responses_block(block: Any) -> Any:
    data = lowered(block)
    kind = _word(data.get("type"))
    if kind in ("input_text", "output_text"):
        cited = {"annotations": data["annotations"]} if data.get("annotations") else {}
        return {"type": "text", "text": data.get("text") or "", **cited}
    if kind == "input_image" and data.get("image_url"):
        return {"type": "image_url", "image_url": {"url": data["image_url"]}}
    return block


def _from_sharegpt(turn: Json) -> Json:
    """Converts one ShareGPT turn. The text of a `function_call` is the JSON of one call, or of a list of them."""
    speaker, text = _word(turn.get("from") or turn.get("role")), turn.get("value", turn.get("content"))
    message = turn | {"role": _SHAREGPT_ONLY.get(speaker, speaker), "content": text}
    calls = decoded(text) if speaker == "function_call" else None
    if isinstance(calls, dict | list):
        return message | {"content": "", "tool_calls": calls if isinstance(calls, list) else [calls]}
    return message


def _from_gemini(content: Json) -> list[Json]:
    """Converts one Gemini turn. Its tool results are parts of a user turn, and each becomes a message of its own."""
    results, calls, blocks = [], [], []
    for part in content["parts"]:
        data = lowered(part)
        if call := lowered(data.get("function_call")):
            calls.append(call)
        elif result := lowered(data.get("function_response")):
            named = {"name": result.get("name"), "call_id": result.get("id")}
            results.append({"role": "tool", "content": result.get("response"), **named})
        else:
            blocks.append(_gemini_block(part))
    if results and not calls and not blocks:
        return results
    return [*results, {"role": content.get("role") or "user", "content": blocks or "", "tool_calls": calls}]


def _gemini_block(part: Any) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = {key: value for key, value in lowered(part).items() if value is not None}  # the SDK dumps unset keys too
    if "text" in data:
        kind = "thinking" if data.get("thought") else "text"
        return {"type": kind, kind: data["text"]}
    if file := lowered(data.get("inline_data") or data.get("file_data")):
        kind = "image" if _word(file.get("mime_type")).startswith("image/") else "file"
        source = {"base64": file["data"]} if "data" in file else {"url": file.get("file_uri")}
        return {"type": kind, "mime_type": file.get("mime_type"), **source}
    return {"type": "non_standard", "value": data}


# Tool calls without ids


def pair_results(messages: list[BaseMessage]) -> int:
    """Pairs tool calls and results that have no ids, as in Gemini's and Ollama's messages and in many logs.

    Such a result answers the first unanswered call of its tool. Returns how many results were paired.
    """
    named = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    taken = named | {call["id"] for message in messages for call in _calls_of(message)}
    fresh = (id for number in count(1) if (id := f"call-{number}") not in taken)
    waiting: list[Any] = []
    matched = 0
    for at, message in enumerate(messages):
        if isinstance(message, AIMessage):
            for call in _calls_of(message):
                call["id"] = call["id"] or next(fresh)
            waiting = [call for call in _calls_of(message) if call["id"] not in named]
        elif isinstance(message, FunctionMessage | ToolMessage) and not getattr(message, "tool_call_id", ""):
            call = next((call for call in waiting if message.name in (None, call["name"])), None)
            if call:
                waiting.remove(call)
                messages[at] = ToolMessage(**dict(message) | {"type": "tool", "tool_call_id": call["id"]})
                matched += 1
    return matched


def _calls_of(message: BaseMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []
