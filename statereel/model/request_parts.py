"""Names the parts of a model request, and finds the texts in each part.

The names are "system" for the system prompt, "tool:NAME" for a tool, and a message's id. A message that has no id is
named after its content, such as "human-3fa9c1", so that it has the same name in each request that holds it.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from statereel.model.calls import ModelCall
from statereel.model.message_edits import updated_call_copies
from statereel.model.messages import Message, calls_of, is_text_block, messages_in, text_of
from statereel.model.values import Values

SYSTEM = "system"
TOOL_PREFIX = "tool:"
TextChange = Callable[[str], str]
TextPath = list[str | int]
"""The keys and positions that lead to a text inside a message or a tool."""


@dataclass
class RequestData:
    """A model request as plain data. The messages may be shared with a table, so do not change them in place."""

    messages: list[Message]
    tools: list[Any] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(table: Values, call: ModelCall) -> "RequestData":
        tools = table.view(call.tools) if call.tools else []
        parameters = table.view(call.params) if call.params else {}
        return RequestData(messages_in(table, call.messages), tools if isinstance(tools, list) else [tools], parameters)

    def texts(self) -> dict[str, list[str]]:
        """Returns the texts that can be changed in each part, by the part's name."""
        in_messages = zip(message_names(self.messages), map(message_texts, self.messages), strict=True)
        return dict(in_messages) | {TOOL_PREFIX + tool_name(tool): tool_texts(tool) for tool in self.tools}


def is_system(message: Message) -> bool:
    return message.get("type") == "system" or message.get("role") in ("system", "developer")


def message_names(messages: list[Message]) -> list[str]:
    """Returns the name of each message in a request. A name that repeats gets "-2", "-3" and so on."""
    prompt = next((position for position, message in enumerate(messages) if is_system(message)), None)
    return numbered(SYSTEM if position == prompt else own_name(item) for position, item in enumerate(messages))


def own_name(message: Message) -> str:
    """Returns a message's name, unless it is the system prompt or the name repeats."""
    if message.get("id"):
        return str(message["id"])
    calls = [(call.get("name"), call.get("args")) for call in calls_of(message)]
    content = f"{text_of(message.get('content'))}{calls}{message.get('tool_call_id')}".encode(errors="replace")
    return f"{message.get('type')}-{hashlib.sha256(content).hexdigest()[:6]}"


def numbered(names: Iterable[str]) -> list[str]:
    """Returns the names, with a number after each that repeats."""
    seen, distinct = Counter[str](), []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return distinct


def tool_name(tool: Any) -> str:
    """Returns the name of a tool in any provider's format. A provider's built-in tool is named by its type."""
    if not isinstance(tool, dict) or not tool:
        return str(tool)
    spec = tool.get("function") or tool.get("toolSpec") or tool
    return str((spec.get("name") if isinstance(spec, dict) else None) or tool.get("type") or next(iter(tool)))


# Texts. Names, ids, types and signed reasoning are not texts: changing them would make the request invalid.


def with_message_texts(message: Message, change: TextChange) -> Message:
    """Passes each text of a message through `change`: its text blocks, and the strings in its tool calls' arguments.

    Returns the same object if no text changes.
    """
    changed = message | {"content": _with_content_texts(message.get("content"), change)}
    if calls := message.get("tool_calls"):
        changed["tool_calls"] = [call | {"args": _with_strings(call.get("args"), change)} for call in calls]
        changed |= updated_call_copies(message, changed)
    is_same = all(changed.get(name) == message.get(name) for name in ("content", "tool_calls"))
    return message if is_same else changed


def _with_content_texts(content: Any, change: TextChange) -> Any:
    if not isinstance(content, list):
        return change(content) if isinstance(content, str) else content
    blocks = [_with_block_text(block, change) for block in content]
    # Providers reject a text block that is empty.
    return [new for old, new in zip(content, blocks, strict=True) if new == old or text_of([new]) or _nested(new)] or (
        "" if content else content
    )


def _with_block_text(block: Any, change: TextChange) -> Any:
    if isinstance(block, str):
        return change(block)
    if is_text_block(block):
        return block | {"text": change(str(block.get("text", "")))}
    return block | {"content": _with_content_texts(block["content"], change)} if _nested(block) else block


def _nested(block: Any) -> bool:
    """Returns whether a block is a tool's result in Anthropic's form, which has content of its own."""
    return isinstance(block, dict) and block.get("type") == "tool_result" and "content" in block


def _with_strings(value: Any, change: TextChange) -> Any:
    if isinstance(value, dict):
        return {key: _with_strings(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def with_tool_texts(tool: Any, change: TextChange) -> Any:
    """Passes a tool's description, and those of its parameters, through `change`."""
    if isinstance(tool, list):
        return [with_tool_texts(item, change) for item in tool]
    if not isinstance(tool, dict):
        return tool
    return {
        key: change(part) if key == "description" and isinstance(part, str) else with_tool_texts(part, change)
        for key, part in tool.items()
    }


def message_texts(message: Message) -> list[str]:
    """Returns the texts that `with_message_texts` would pass on, in the same order."""
    return _collected(with_message_texts, message)


def tool_texts(tool: Any) -> list[str]:
    """Returns the texts that `with_tool_texts` would pass on, in the same order."""
    return _collected(with_tool_texts, tool)


def _collected(walk: Callable[[Any, TextChange], Any], part: Any) -> list[str]:
    texts: list[str] = []

    def keep(text: str) -> str:
        texts.append(text)
        return text

    walk(part, keep)
    return texts


def message_text_paths(message: Message) -> list[TextPath]:
    """Returns where each of `message_texts` is in the message."""
    if isinstance(message.get("content"), str) and not message.get("tool_calls"):
        return [["content"]]
    return _paths(with_message_texts, {name: message.get(name) for name in ("type", "content", "tool_calls")})


def tool_text_paths(tool: Any) -> list[TextPath]:
    """Returns where each of `tool_texts` is in the tool."""
    return _paths(with_tool_texts, tool)


def _paths(walk: Callable[[Any, TextChange], Any], part: Any) -> list[TextPath]:
    """Puts a marker in the place of each text, and looks where the markers are."""
    paths: dict[str, TextPath] = {}

    def mark(text: str) -> str:
        marker = f"\0text {len(paths)}"
        paths[marker] = []
        return marker

    def look(value: Any, path: TextPath) -> None:
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                look(inner, [*path, key])
        elif isinstance(value, str) and value in paths:
            paths[value] = path  # a tool call comes after its copy in the content

    look(walk(part, mark), [])
    return list(paths.values())
