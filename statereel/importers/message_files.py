"""Reads JSON or JSON Lines files that hold conversations, a saved stream, or a thread's history.

This module finds the messages in a file and builds runs from them. `message_formats` reads each provider's messages.
"""

import json
import re
from collections import Counter
from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, FunctionMessage, RemoveMessage, ToolMessage
from langchain_core.messages.utils import message_chunk_to_message

from statereel.codec.encoder import Encoder
from statereel.compat.names import NODE_KEY, START
from statereel.errors import Refused
from statereel.importers.checkpoint_runs import UNKNOWN, opened_run, thread_runs
from statereel.importers.checkpoints import SavedCheckpoint, SavedTask, interrupt_and_error_writes
from statereel.importers.message_formats import (
    as_chat,
    chunk_fields,
    exchanged_items,
    list_or_empty,
    lowered,
    read_message,
    system_prompt,
    with_messages,
)
from statereel.model import json_text
from statereel.model.changes import change_of
from statereel.model.continuation import MESSAGE_FILE_CHECKPOINT
from statereel.model.records import Checkpoint, Control, Outcome, Snapshot, Write
from statereel.model.run import Run

_WRAPPERS = ("messages", "history", "values", "conversation", "data")
_MOST_NAMED = 5
EXPECTED = (
    "statereel opens a SqliteSaver database, a .reel, or JSON or JSON Lines that hold messages in LangChain, "
    'OpenAI, Anthropic or Gemini form, such as [{"role": "user", "content": "Hi"}].'
)


def read_conversations(text: str, name: str, skipped: Counter[str], notes: list[str]) -> list[Run]:
    """Returns a run for each conversation in a file's text.

    `skipped` counts what could not be read, and `notes` gains remarks for the user. Raises Refused if there are no
    messages.
    """
    items = _items(text, name, skipped)
    states = [lowered(item) for item in items if _is_state(item)]
    if len(states) > 1:
        return _read_history(states, name, notes)
    loose: list[Any] = []
    conversations: list[tuple[dict[str, Any], list[Any]]] = [({}, loose)]
    for item in items:
        if not read_message(item) and (inner := _inner(item)):
            conversations.append((lowered(item), inner))
        else:
            loose.append(item)
    runs = []
    strays: list[Any] = []
    for wrapper, inner in conversations:
        messages, nodes = _messages(wrapper, inner, strays)
        if _pair_results(messages):
            notes.append("Tool results with no call id were matched to their calls by the tool's name and by order.")
        if messages:
            runs.append(_conversation(name, wrapper, messages, nodes))
    if not runs:
        raise Refused(f"{name} holds no messages. {EXPECTED}")
    _note_skipped(skipped, "item that is not a message", [json_text.brief(item, 40) for item in strays])
    return runs


def _items(text: str, name: str, skipped: Counter[str]) -> list[Any]:
    """Returns the items of a JSON document, or else the lines of a JSON Lines file."""
    try:
        document = json_text.parse(text, name)
    except json_text.Malformed as whole:
        items = _normalized(_lines(text, skipped))
        if not any(read_message(item) or _inner(item) for item in items):
            raise Refused(f"{whole} {EXPECTED}") from None
        return items
    document = _without_envelope(document)
    inner = _inner(document)
    if isinstance(document, dict) and inner and not any(map(read_message, inner)):
        return inner  # a wrapper around a history, or around several conversations
    return inner if isinstance(document, list) else _normalized([document])


def _lines(text: str, skipped: Counter[str]) -> list[Any]:
    # Not splitlines(): JSON strings may hold U+2028 and its like unescaped.
    numbered = enumerate(re.split(r"\r*\n|\r", text), 1)
    lines = [(number, line.strip().lstrip("\ufeff")) for number, line in numbered if line.strip()]
    if lines and lines[0][1] in ("[", "{"):
        return []  # one broken document: reading those of its lines that happen to parse would mislead
    items, unread = [], []
    for number, line in lines:
        if line.startswith(("event:", "id:", ":")):  # the framing of server-sent events
            continue
        try:
            items.append(json.loads(line.removeprefix("data:").rstrip(",")))
        except ValueError:
            unread.append(f"line {number}")
    _note_skipped(skipped, "line that is not JSON", unread)
    return items


def _note_skipped(skipped: Counter[str], kind: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        skipped[f"{kind} ({', '.join(names[:_MOST_NAMED])}{more})"] += len(names)


def _normalized(items: list[Any]) -> list[Any]:
    return as_chat([_without_envelope(item) for item in items])


def _inner(item: Any) -> list[Any]:
    """Returns the list of messages or states that a wrapper object holds."""
    if isinstance(item, list):
        return _normalized(item)
    data = lowered(item)
    if not data:
        return []
    return next((found for key in _WRAPPERS if (found := _inner(data.get(key)))), []) or _normalized(
        exchanged_items(data)
    )


def _messages(wrapper: dict[str, Any], items: list[Any], strays: list[Any]) -> tuple[list[BaseMessage], dict[str, str]]:
    """Returns the messages, and for a stream, the node that produced each message id. Other items go to `strays`."""
    messages: list[BaseMessage] = []
    nodes = {}
    for item in items:
        read = read_message(item)
        if not read:
            strays.append(item)
            continue
        if isinstance(node := lowered(item).get(NODE_KEY), str) and read[0].id:
            nodes[read[0].id] = node
        if isinstance(read[0], AIMessage) and (fields := chunk_fields(item)):
            read = [_as_chunk(read[0], fields)]
        messages += read
    if messages and (system := system_prompt(wrapper)):
        messages[:0] = read_message({"role": "system", "content": system})
    return _join_chunks(messages), nodes


def _conversation(name: str, wrapper: dict[str, Any], messages: list[BaseMessage], nodes: dict[str, str]) -> Run:
    """Builds a run with one snapshot for each message."""
    thread = wrapper.get("thread_id") or lowered(wrapper.get("checkpoint")).get("thread_id")
    run = opened_run(name, str(thread) if thread else None)
    encoder, table = Encoder(run.table), run.table
    others = (
        {key: encoder.put(value) for key, value in wrapper.get("values", {}).items() if key.lower() != "messages"}
        if isinstance(wrapper.get("values"), dict)
        else {}
    )
    control = Control({}, table.add_json({START: 1}), "={}")
    taken, positions, refs = {message.id for message in messages}, dict[str, int](), list[str]()
    for message in messages:
        if message.id is None:  # an edit refers to a message by its id
            message.id = next(id for n in range(len(run.snapshots), 10**9) if (id := f"message-{n}") not in taken)
            taken.add(message.id)
        before = run.snapshots[-1].state["messages"] if run.snapshots else None
        written = encoder.put(message)
        if isinstance(message, RemoveMessage) and message.id in positions:
            refs = [ref for ref in refs if table.parsed(ref)["id"] != message.id]
            positions = {table.parsed(ref)["id"]: i for i, ref in enumerate(refs)}
        else:
            at = positions.setdefault(message.id, len(refs))
            refs = [*refs[:at], written, *refs[at + 1 :]]
        after = table.add_list(refs, before, "messages")
        node = nodes.get(message.id) or {"ai": "model", "tool": "tools"}.get(message.type)
        change = change_of(
            table, "messages", before, after, UNKNOWN, [Write(node, table.add_list([written], None, "messages"))]
        )
        snapshot = Snapshot(
            len(run.snapshots), "step" if node else "input", {"messages": after, **others}, len(run.snapshots)
        )
        snapshot.nodes, snapshot.changes = [node] if node else [], [change]
        snapshot.checkpoint = Checkpoint(MESSAGE_FILE_CHECKPOINT, control, finished=True, foreign=True)
        run.snapshots.append(snapshot.bind(table))
    run.outcome = Outcome("done")
    return run


# Saved streams


def _without_envelope(item: Any) -> Any:
    """Unwraps the `[message, metadata]` pair of `stream_mode="messages"`. Any other item is returned unchanged.

    The pair may be alone, follow a namespace or a stream mode, or be the `data` of an event.
    """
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
    """Returns whether this could be a stream mode or a namespace."""
    return isinstance(part, str) or (isinstance(part, list) and all(isinstance(name, str) for name in part))


def _as_chunk(message: AIMessage, fields: dict[str, Any]) -> AIMessageChunk:
    pieces = fields.get("tool_call_chunks")
    parts: dict[str, Any] = {key: getattr(message, key) for key in ("content", "id", "name", "usage_metadata")}
    calls = {"tool_call_chunks": pieces} if pieces else {"tool_calls": message.tool_calls}
    try:
        return AIMessageChunk(**parts, **calls)
    except (ValueError, TypeError, AttributeError):
        return AIMessageChunk(**parts)


def _join_chunks(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Joins chunks into messages by id, since parallel nodes stream at once. A chunk with no id joins the last one."""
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


# Tool calls without ids


def _pair_results(messages: list[BaseMessage]) -> int:
    """Pairs tool calls and results that have no ids, as in Gemini's and Ollama's messages and in many logs.

    Such a result answers the first unanswered call of its tool. Returns how many results were paired.
    """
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


# A thread's history


def _is_state(item: Any) -> bool:
    """Returns whether an item is one state of a thread's history, from an Agent Server or `get_state_history`."""
    data = lowered(item)
    return isinstance(data.get("values"), dict) and bool(
        data.keys() & {"checkpoint", "checkpoint_id", "config", "next"}
    )


def _checkpoint_ids(state: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Returns the ids of a state's checkpoint, from the server's `checkpoint` or the library's `config`."""
    found = next((lowered(state[key]) for key in keys if state.get(key)), {})
    return lowered(found.get("configurable")) or found


def _read_history(states: list[dict[str, Any]], name: str, notes: list[str]) -> list[Run]:
    """Returns the runs of the threads in a list of states, which is newest first."""
    threads: dict[str | None, list[SavedCheckpoint]] = {}
    for i, state in enumerate(states):
        place, metadata = _checkpoint_ids(state, "checkpoint", "config"), lowered(state.get("metadata"))
        id = place.get("checkpoint_id") or state.get("checkpoint_id")
        parent = _checkpoint_ids(state, "parent_checkpoint", "parent_config").get("checkpoint_id") or state.get(
            "parent_checkpoint_id"
        )
        step = metadata.get("step")
        saved = SavedCheckpoint(
            str(id or f"{len(states) - i:09d}"), str(parent) if parent else None if id else f"{len(states) - i - 1:09d}"
        )
        saved.step, saved.source = (
            step if isinstance(step, int) else len(states) - i,
            str(metadata.get("source", "loop")).lower(),
        )
        saved.values = {
            "messages" if key.lower() == "messages" else key: with_messages(value)
            for key, value in state["values"].items()
        }
        saved.next = [str(node) for node in list_or_empty(state.get("next"))]
        saved.tasks = [_history_task(lowered(task), i) for i, task in enumerate(list_or_empty(state.get("tasks")))]
        thread = place.get("thread_id")
        threads.setdefault(str(thread) if thread else None, []).append(saved)
    ordered = {thread: sorted(found, key=lambda saved: (saved.step, saved.id)) for thread, found in threads.items()}
    return [run for thread, found in ordered.items() for run in thread_runs(name, thread, found, notes)]


def _history_task(task: dict[str, Any], position: int) -> SavedTask:
    result = task.get("result")
    writes = (
        [("messages" if key.lower() == "messages" else key, with_messages(value)) for key, value in result.items()]
        if isinstance(result, dict)
        else []
    )
    return SavedTask(
        str(task.get("id") or position + 1),
        str(task["name"]) if task.get("name") else None,
        writes=writes + interrupt_and_error_writes(task),
    )
