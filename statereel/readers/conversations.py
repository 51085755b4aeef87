"""Message files: JSON or JSON Lines that hold conversations, or an Agent Server thread's history."""

import json
from collections import Counter
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, RemoveMessage, SystemMessage
from langchain_core.messages.utils import message_chunk_to_message
from langgraph.types import Interrupt

from statereel.errors import Refused
from statereel.model import jsontext
from statereel.model.diff import change_of
from statereel.model.records import Checkpoint, Control, Outcome, Snapshot, Write
from statereel.model.run import Run
from statereel.readers.builder import UNKNOWN, Builder, opened_run
from statereel.readers.messages import is_chunk, lowered, read_message, with_messages
from statereel.readers.saved import Saved, SavedTask
from statereel.readers.threads import thread_runs

_WRAPPERS = ("messages", "history", "values", "conversation", "data")
_CHECKPOINT_ID = "00000000-0000-6000-8000-000000000000"
EXPECTED = (
    "statereel opens a SqliteSaver database, a .reel, or JSON or JSON Lines that hold messages in LangChain, "
    'OpenAI or Anthropic form, such as [{"role": "user", "content": "Hi"}].'
)


def read_conversations(text: str, name: str, skipped: Counter[str], notes: list[str]) -> list[Run]:
    items = _items(text, name, skipped)
    states = [lowered(item) for item in items if _is_state(item)]
    if len(states) > 1:
        return _history(states, name, notes)
    chats = [item for item in items if not read_message(item) and _inner(item)]
    conversations = [(lowered(chat), _inner(chat)) for chat in chats]
    loose = [item for item in items if read_message(item) or not _inner(item)]
    runs = [_conversation(name, {}, loose, skipped), *(_conversation(name, *chat, skipped) for chat in conversations)]
    if not any(run.snapshots for run in runs):
        raise Refused(f"{name} holds no messages. {EXPECTED}")
    return [run for run in runs if run.snapshots]


def _items(text: str, name: str, skipped: Counter[str]) -> list[Any]:
    try:
        document = jsontext.parse(text, name)
    except jsontext.Malformed as whole:
        items = _lines(text, skipped)
        if not any(read_message(item) or _inner(item) for item in items):
            raise Refused(f"{whole} {EXPECTED}") from None
        return items
    inner = _inner(document)
    if isinstance(document, dict) and inner and not any(map(read_message, inner)):
        return inner  # a wrapper around a history, or around several conversations
    return document if isinstance(document, list) else [document]


def _lines(text: str, skipped: Counter[str]) -> list[Any]:
    # Not splitlines(): JSON strings may hold U+2028 and its like unescaped.
    lines = [line.strip().lstrip("\ufeff") for line in text.replace("\r", "\n").split("\n") if line.strip()]
    if lines and lines[0] in ("[", "{"):
        return []  # one broken document: reading those of its lines that happen to parse would mislead
    items = []
    for line in lines:
        try:
            items.append(json.loads(line.removeprefix("data:").rstrip(",")))
        except ValueError:
            skipped["line"] += 1
    return items


def _inner(item: Any) -> list[Any]:
    """The list of messages, or of states, that a wrapper holds."""
    if isinstance(item, list):
        return item
    data = lowered(item)
    return next((found for key in _WRAPPERS if (found := _inner(data.get(key)))), []) if data else []


def _is_state(item: Any) -> bool:
    data = lowered(item)
    return isinstance(data.get("values"), dict) and bool(
        data.keys() & {"checkpoint", "checkpoint_id", "config", "next"}
    )


def _conversation(name: str, wrapper: dict[str, Any], items: list[Any], skipped: Counter[str]) -> Run:
    thread = wrapper.get("thread_id") or lowered(wrapper.get("checkpoint")).get("thread_id")
    run = opened_run(name, str(thread) if thread else None)
    encoder, table = Builder(run).encoder, run.table
    system = wrapper.get("system")
    messages = [
        *(
            [SystemMessage(system)]
            if system and isinstance(system, str)
            else read_message({"role": "system", "content": system})
            if system
            else []
        ),
        *_messages(items, skipped),
    ]
    others = (
        {key: encoder.put(value) for key, value in wrapper.get("values", {}).items() if key.lower() != "messages"}
        if isinstance(wrapper.get("values"), dict)
        else {}
    )
    control = Control({}, table.add_json({"__start__": 1}), "={}")
    taken, positions, refs = {message.id for message in messages}, dict[str, int](), list[str]()
    for message in messages:
        if message.id is None:  # an edit needs an id to name it by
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
        node = {"ai": "model", "tool": "tools"}.get(message.type)
        change = change_of(
            table, "messages", before, after, UNKNOWN, [Write(node, table.add_list([written], None, "messages"))]
        )
        snapshot = Snapshot(
            len(run.snapshots), "step" if node else "input", {"messages": after, **others}, len(run.snapshots)
        )
        snapshot.nodes, snapshot.changes = [node] if node else [], [change]
        snapshot.checkpoint = Checkpoint(_CHECKPOINT_ID, control, finished=True, foreign=True)
        run.snapshots.append(snapshot.bind(table))
    run.outcome = Outcome("done")
    return run


def _messages(items: list[Any], skipped: Counter[str]) -> list[BaseMessage]:
    """With the chunks of a streamed message joined."""
    messages: list[BaseMessage] = []
    for item in items:
        read = read_message(item)
        skipped["item that is no message"] += not read
        if read and is_chunk(item) and isinstance(read[0], AIMessage):
            chunk, last = _chunk(item, read[0]), messages[-1] if messages else None
            if isinstance(last, AIMessageChunk) and chunk.id in (last.id, None):
                messages[-1] = last + chunk
                continue
            read = [chunk]
        messages += read
    return [message_chunk_to_message(message) for message in messages]


def _chunk(item: Any, message: AIMessage) -> AIMessageChunk:
    data = lowered(item)
    pieces = (data | lowered(data.get("kwargs") or data.get("data"))).get("tool_call_chunks")
    parts: dict[str, Any] = {"content": message.content, "id": message.id, "usage_metadata": message.usage_metadata}
    try:
        return AIMessageChunk(
            **parts, **({"tool_call_chunks": pieces} if pieces else {"tool_calls": message.tool_calls})
        )
    except (ValueError, TypeError, AttributeError):
        return AIMessageChunk(**parts)


def _place(state: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Where a state says it is: the server's `checkpoint`, or the library's `config`."""
    found = next((lowered(state[key]) for key in keys if state.get(key)), {})
    return lowered(found.get("configurable")) or found


def _history(states: list[dict[str, Any]], name: str, notes: list[str]) -> list[Run]:
    threads: dict[str | None, list[Saved]] = {}
    for i, state in enumerate(states):
        place, metadata = _place(state, "checkpoint", "config"), lowered(state.get("metadata"))
        id = place.get("checkpoint_id") or state.get("checkpoint_id")
        parent = _place(state, "parent_checkpoint", "parent_config").get("checkpoint_id") or state.get(
            "parent_checkpoint_id"
        )
        step = metadata.get("step")
        saved = Saved(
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
        saved.next = [str(node) for node in _list(state.get("next"))]
        saved.tasks = [_task(lowered(task), i) for i, task in enumerate(_list(state.get("tasks")))]
        thread = place.get("thread_id")
        threads.setdefault(str(thread) if thread else None, []).append(saved)
    ordered = {thread: sorted(found, key=lambda saved: (saved.step, saved.id)) for thread, found in threads.items()}
    return [run for thread, found in ordered.items() for run in thread_runs(name, thread, found, notes)]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _task(task: dict[str, Any], position: int) -> SavedTask:
    result = task.get("result")
    writes = (
        [("messages" if key.lower() == "messages" else key, with_messages(value)) for key, value in result.items()]
        if isinstance(result, dict)
        else []
    )
    if asked := [lowered(item) for item in _list(task.get("interrupts"))]:
        writes.append(("__interrupt__", [Interrupt(item.get("value"), id=str(item.get("id", ""))) for item in asked]))
    writes += [("__error__", task["error"])] if task.get("error") else []
    return SavedTask(
        str(task.get("id") or position + 1), str(task["name"]) if task.get("name") else None, writes=writes
    )
