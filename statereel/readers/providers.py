"""OpenAI Responses items and Gemini contents, rewritten as the chat messages that `read_message` knows."""

from typing import Any

from statereel.readers.messages import lowered, word

Json = dict[str, Any]

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


def as_chat(items: list[Any]) -> list[Any]:
    """Items of any other form stay as they are."""
    chat: list[Any] = []
    unfinished = False  # Responses lists one turn of the model as several items: reasoning, text, each call
    for item in items:
        data = lowered(item)
        kind = word(data.get("type"))
        part = _part_of_a_turn(kind, data)
        if part:
            _add_to_turn(chat, part)
        elif kind in _RESULTS:
            chat.append({"role": "tool", "call_id": data.get("call_id"), "content": _content(data.get("output"))})
        elif isinstance(data.get("parts"), list) and "content" not in data:
            chat += _from_gemini(data)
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
    """What a request or a response of either API holds, or a record of both."""
    asked, answered = body.get("contents") or body.get("input"), body.get("output")
    if isinstance(asked, str) and (isinstance(answered, list) or body.keys() & {"model", "instructions"}):
        asked = [{"role": "user", "content": asked}]
    candidates = body.get("candidates")
    if isinstance(candidates, list) and candidates:
        answered = [lowered(candidates[0]).get("content")]
    return [item for items in (asked, answered) if isinstance(items, list) for item in items]


def system_prompt(body: Json) -> Any:
    """The content of a system prompt that is given beside the messages, or None."""
    given = body.get("system") or body.get("instructions")
    given = given or (lowered(body.get("config")) | body).get("system_instruction")
    parts = lowered(given).get("parts")
    return [_gemini_block(part) for part in parts] if isinstance(parts, list) else given


def _is_assistant(data: Json) -> bool:
    return word(data.get("role")) == "assistant"


def _part_of_a_turn(kind: str, data: Json) -> Json | None:
    if "role" in data:
        return None
    if kind in _CALLS:
        arguments = data.get("arguments") if kind == "function_call" else {"input": data.get("input")}
        return {"tool_calls": [{"id": data.get("call_id"), "name": data.get("name"), "arguments": arguments}]}
    # Under the keys that langchain-openai has for them. As content, any other endpoint would reject them.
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
    kind = word(data.get("type"))
    if kind in ("input_text", "output_text"):
        cited = {"annotations": data["annotations"]} if data.get("annotations") else {}
        return {"type": "text", "text": data.get("text") or "", **cited}
    if kind == "input_image" and data.get("image_url"):
        return {"type": "image_url", "image_url": {"url": data["image_url"]}}
    return block


def _from_gemini(content: Json) -> list[Json]:
    """Its results come as parts of a user's turn, and each is a message of its own here."""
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
        kind = "image" if word(file.get("mime_type")).startswith("image/") else "file"
        source = {"base64": file["data"]} if "data" in file else {"url": file.get("file_uri")}
        return {"type": kind, "mime_type": file.get("mime_type"), **source}
    return {"type": "non_standard", "value": data}
