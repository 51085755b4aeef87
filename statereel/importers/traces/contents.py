"""Reads what spans hold: the messages and tools of a model call, a tool's arguments and result, and a graph's state."""

from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from statereel.importers.checkpoints import SavedModelCall, SavedToolCall
from statereel.importers.documents import decoded
from statereel.importers.message_formats import as_chat, exchanged_items, list_or_empty, read_message, system_prompt
from statereel.importers.reprs import parse_repr
from statereel.importers.traces.spans import Json, Span, as_dict, first
from statereel.model.calls import Raised
from statereel.model.json_text import dumps
from statereel.model.model_calls import UNKNOWN_MODEL

_SAYS_HOW_TO_SEND = ("model", "model_name", "stream", "streaming", "stream_options", "messages", "tools", "functions")


def parsed(value: Any) -> Any:
    """Returns the data in a text that holds JSON or a Python repr. Any other value is returned unchanged."""
    value = decoded(value)
    if isinstance(value, str) and (value[:1] in ("{", "[") or value.startswith("content=") or "=" in value[:60]):
        with suppress(ValueError):
            return parse_repr(value)
    return value


def raised(span: Span) -> Raised | None:
    """Reads an error, which a trace has as its class's name or its repr, often followed by a traceback."""
    if not span.error:
        return None
    text = span.error.partition("Traceback (most recent call last)")[0].strip()
    for mark in (":", "("):
        kind, _, rest = text.partition(mark)
        if kind.isidentifier() and rest:
            return Raised(kind, rest.strip() if mark == ":" else rest.removesuffix(")").strip("'\""))
    return Raised("Error", text)


class Contents:
    """Reads the values of one thread's spans. Each span repeats the history, so equal messages become one object."""

    def __init__(self) -> None:
        self._known: dict[str, list[BaseMessage]] = {}
        self._asked: dict[str | None, ToolCall] = {}
        """The tool calls of the replies so far, by id."""

    def _read(self, item: Any) -> list[BaseMessage]:
        key = repr(item)
        if key not in self._known:
            self._known[key] = read_message(item)
        return self._known[key]

    def field(self, name: str, value: Any) -> Any:
        """Returns a value of the state, with messages in it as objects."""
        items = value if isinstance(value, list) else [value] if name == "messages" else []
        if name == "messages":
            items = [parsed(item) if isinstance(item, str) else item for item in items]
            items = [["human", item] if isinstance(item, str) else item for item in items]
        read = [self._read(item) if name == "messages" or isinstance(item, dict) else [] for item in items]
        return [message for messages in read for message in messages] if read and all(read) else value

    def messages(self, value: Any, is_reply: bool = False) -> list[BaseMessage]:
        """Returns the messages in a request or a response, in whatever wrapper they are."""
        value = parsed(value)
        if isinstance(value, str):
            return [AIMessage(value) if is_reply else HumanMessage(value)] if value else []
        if isinstance(value, list):
            if is_reply and value and all("tool.name" in as_dict(item) for item in value):
                value = [{"role": "ai", "tool_calls": [_short_call(item) for item in value]}]
            if value and (read := self._read(value)):  # a pair of a role and a text
                return read
            items = as_chat([chat for item in _with_known_roles(value) for chat in _as_chat(item, is_reply)])
            return [message for item in items for message in self._item(item, is_reply)]
        return self._item(value, is_reply) if isinstance(value, dict) else []

    def _item(self, item: Any, is_reply: bool) -> list[BaseMessage]:
        if not isinstance(item, dict):
            return self.messages(item, is_reply)
        if isinstance(item.get("parts"), list) and "role" in item:
            return self.messages([item], is_reply)
        if _is_a_schema(item):
            return []
        if read := self._read(item):
            return read
        inner = first(item, *(("generations", "message", "text") if is_reply else ("messages", "prompts", "prompt")))
        found = self.messages(inner or exchanged_items(item), is_reply)
        system = None if is_reply or not found else system_prompt(item)
        return [*(read_message({"role": "system", "content": system}) if system else []), *found]

    def model_call(self, span: Span) -> SavedModelCall:
        request, replies = parsed(span.input), self.messages(span.output, is_reply=True)
        given = as_dict(parsed(span.parameters))
        name = span.model or first(given, "model", "model_name") or span.metadata.get("ls_model_name")
        call = SavedModelCall(
            str(name or as_dict(request).get("model") or UNKNOWN_MODEL), ms=span.ms, error=raised(span)
        )
        messages = self.messages(request)
        system = self.messages([{"role": "system", "parts": _parts(span.system)}]) if span.system else []
        has_system = any(isinstance(message, SystemMessage) for message in messages)
        call.messages = [*([] if has_system else system), *messages] if messages else None
        call.reply = next((item for item in replies if isinstance(item, AIMessage)), None)
        if call.reply is None and not replies and isinstance(output := parsed(span.output), dict | list) and output:
            call.reply = AIMessage(dumps(output))  # structured output, saved as it was parsed
        schemas = [item["content"] for item in list_or_empty(request) if _is_a_schema(item)]
        listed = parsed(span.tools) or given.get("tools") or as_dict(request).get("tools") or schemas
        call.tools = [_tool(item) for item in list_or_empty(parsed(listed))]
        call.parameters = {
            key: value
            for key, value in given.items()
            if value is not None and key not in _SAYS_HOW_TO_SEND and not key.startswith(("_", "ls_"))
        }
        call.usage = _usage(span, call.reply)
        self._restore_call_ids(messages)
        self._asked |= {asked["id"]: asked for asked in getattr(call.reply, "tool_calls", [])}
        return call

    def _restore_call_ids(self, messages: list[BaseMessage]) -> None:
        """A tracer may save an earlier tool call under another id than the one that its reply and its result have."""
        calls = [call for message in messages for call in getattr(message, "tool_calls", [])]
        answered = [message.tool_call_id for message in messages if isinstance(message, ToolMessage)]
        free = [self._asked[id] for id in answered if id in self._asked and all(id != call["id"] for call in calls)]
        for call in calls if free else ():
            same = next((item for item in free if (item["name"], item["args"]) == (call["name"], call["args"])), None)
            if same and call["id"] not in answered:
                call["id"] = free.pop(free.index(same))["id"]

    def tool_call(self, span: Span) -> SavedToolCall:
        args, output = parsed(span.input), parsed(span.output)
        id = span.call_id or first(span.metadata, "lc_tool_call_id", "tool_call_id")
        if as_dict(args).get("type") == "tool_call":
            id, args = id or args.get("id"), args.get("args")
        read = self._read(output) if isinstance(output, dict) else []
        message = read[0] if read and isinstance(read[0], ToolMessage) else None
        result = message or (span.output if isinstance(span.output, str) and id else output)
        return SavedToolCall(
            span.name, args, id or (message and message.tool_call_id) or None, result, span.ms, raised(span)
        )


def _usage(span: Span, reply: AIMessage | None) -> dict[str, int] | None:
    own: Json = dict(reply.usage_metadata or {}) if reply else {}
    body = as_dict(as_dict(decoded(span.output)).get("usage"))
    counts = (
        own.get("input_tokens") or span.tokens[0] or first(body, "input_tokens", "prompt_tokens"),
        own.get("output_tokens") or span.tokens[1] or first(body, "output_tokens", "completion_tokens"),
    )
    try:
        sent, got = (int(float(count or 0)) for count in counts)
    except (TypeError, ValueError, OverflowError):
        return None
    return {"input_tokens": sent, "output_tokens": got, "total_tokens": sent + got} if sent or got else None


# The conventions' own forms of a message


def _is_a_schema(item: Any) -> bool:
    """Langfuse lists the tools among the messages, under the role "tool"."""
    content = as_dict(as_dict(item).get("content"))
    is_defined = content.keys() & {"function", "input_schema", "parameters", "function_declarations"}
    return bool(is_defined) and item.get("role") == "tool" and "tool_call_id" not in item


def _with_known_roles(items: list[Any]) -> list[Any]:
    """Works out roles that a tracer got wrong, such as "unknown" for a reply, or the tool's name for its result."""
    waiting: list[Json] = []
    known = []
    for item in items:
        role = as_dict(item).get("role")
        if isinstance(role, str) and item.get("tool_calls"):
            item = item | {"role": "assistant"}
        elif isinstance(role, str) and "content" in item and not read_message({"role": role, "content": ""}):
            call = next((call for call in waiting if (as_dict(call.get("function")) or call).get("name") == role), None)
            waiting = [other for other in waiting if other is not call]
            item = item | ({"role": "tool", "name": role, "tool_call_id": call.get("id")} if call else {"type": "chat"})
        waiting += map(as_dict, list_or_empty(as_dict(item).get("tool_calls")))
        known.append(item)
    return known


def _tool(item: Any) -> Any:
    """Returns a tool's definition in OpenAI's form, unless it is in a provider's own."""
    tool = parsed(
        as_dict(as_dict(item).get("tool")).get("json_schema") or as_dict(item).get("tool.json_schema") or item
    )
    if not isinstance(tool, dict) or "name" not in tool or "input_schema" in tool:
        return tool
    spec = {key: parsed(tool[key]) if key == "parameters" else tool[key] for key in tool if key != "type"}
    return {"type": "function", "function": spec}


def _short_call(item: Json) -> Json:
    return {"name": item["tool.name"], "args": item.get("tool.args")}


def _parts(value: Any) -> list[Any]:
    value = decoded(value)
    return value if isinstance(value, list) else [{"type": "text", "content": value}]


def _without_prefixes(value: Any) -> Any:
    """OpenInference puts each object under its own kind's name, as in `message.role` or `tool_call.id`."""
    if isinstance(value, list):
        return [_without_prefixes(item) for item in value]
    if not isinstance(value, dict):
        return value
    tree: Json = {}
    for key, inner in value.items():
        head, dot, rest = key.partition(".")
        tree[head] = as_dict(tree.get(head)) | {rest: inner} if dot else inner
    kinds = tree.keys() & {"message", "tool_call", "message_content"} if len(tree) == 1 else ()
    return next((_without_prefixes(tree[kind]) for kind in kinds), None) or {
        key: _without_prefixes(inner) if key in ("tool_calls", "contents", "function") else inner
        for key, inner in tree.items()
    }


def _as_chat(item: Any, is_reply: bool) -> list[Any]:
    """Rewrites a message of the GenAI or OpenInference convention as chat messages. Others are returned unchanged."""
    if not isinstance(item, dict) or "lc" in item:
        return [item]
    data = _without_prefixes(item) if "message.role" in item or item.keys() == {"message"} else item
    parts = [as_dict(part) for part in list_or_empty(data.get("parts"))]
    if not any("type" in part for part in parts):
        if "contents" in data and "role" in data:
            data = data | {"content": data.get("content") or data["contents"]}
        if is_reply and data.keys() & {"content", "tool_calls"} and not data.keys() & {"role", "type"}:
            data = data | {"role": "assistant"}
        if data.get("role") == "tool" and "tool_call_id" not in data and data.keys() & {"event.name", "gen_ai.system"}:
            data = data | {"tool_call_id": data.get("id"), "id": None}
        return [data | {"content": ""} if "role" in data and not data.keys() & {"content", "parts"} else data]
    results = [
        {"role": "tool", "tool_call_id": part.get("id"), "name": part.get("name"), "content": _result(part)}
        for part in parts
        if part.get("type") == "tool_call_response"
    ]
    calls = [part for part in parts if part.get("type") == "tool_call"]
    blocks = [_block(part) for part in parts if part.get("type") not in ("tool_call", "tool_call_response")]
    content = blocks[0]["text"] if len(blocks) == 1 and "text" in blocks[0] else blocks or ""
    own = {"role": data.get("role") or ("assistant" if is_reply else "user"), "content": content, "tool_calls": calls}
    return [*results, *([own] if blocks or calls or not results else [])]


def _result(part: Json) -> Any:
    result = first(part, "response", "result")
    return dumps(result) if isinstance(result, list) and not all("type" in as_dict(item) for item in result) else result


def _block(part: Json) -> Json:
    kind = {"text": "text", "reasoning": "reasoning", "thinking": "reasoning"}.get(str(part.get("type")))
    return {"type": kind, kind: str(first(part, "content", "text") or "")} if kind else part
