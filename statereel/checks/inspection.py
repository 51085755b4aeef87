"""Helpers that checks share for reading a run: who wrote what, the shape of a value, and chat histories."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from statereel.compat.names import TRIGGER
from statereel.model.graph import GraphInfo, NodeInfo
from statereel.model.messages import ListFollower, Message, is_text_block, text_of
from statereel.model.records import Change, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref, Values, address

_BY_OPENING = {'"': "text", "{": "dict", "[": "list", "t": "boolean", "f": "boolean", "n": "null"}
_LISTS = ("tuple", "set", "frozenset", "deque")
_DICTS = ("dict", "defaultdict", "OrderedDict", "Counter")
_ALSO_FITS = {"integer": "number", "boolean": "integer", "number": "integer"}
_SHAPE_NAMES = {
    "text": "a str",
    "integer": "an int",
    "number": "a float",
    "boolean": "a bool",
    "null": "None",
    "list": "a list",
    "dict": "a dict",
    "message": "a message",
    "record": "an object",
}
_TYPE_BY_ROLE = {kind: kind for kind in ("human", "ai", "system", "tool")}


# Snapshots, and who wrote what


def node_info(run: Run, snapshot: Snapshot, name: str | None) -> NodeInfo | None:
    graph = run.graph_at(snapshot)
    return graph.find_node(name) if graph and name else None


def is_opened(run: Run, snapshot: Snapshot) -> bool:
    """Returns whether the snapshot was read from a file or a database."""
    return run.invocations[snapshot.invocation].kind == "open" and snapshot.source != "edit"


def unfinished_tasks(run: Run) -> Iterator[tuple[int, Task]]:
    """Yields each task of an unfinished step, in order, with the index of the snapshot that it followed."""
    pending = run.pending()
    for at in sorted(pending):
        yield from ((at, task) for task in pending[at])


def change_to(snapshot: Snapshot, name: str | None) -> Change | None:
    return next((change for change in snapshot.changes if change.field == name), None)


def before_step(snapshot: Snapshot, name: str) -> Ref | None:
    """Returns the field's value as this step's nodes saw it."""
    change = change_to(snapshot, name)
    return change.before if change else snapshot.state.get(name)


def parent_graph(run: Run, snapshot: Snapshot) -> GraphInfo | None:
    """Returns the graph that called this snapshot's subgraph, if that is known."""
    if not snapshot.path:
        return None
    return run.target_info(run.invocations[snapshot.invocation]).graph.inside(snapshot.path[:-1])


def destinations(writes: list[tuple[str, Ref]]) -> list[str]:
    """Returns the nodes that a route's writes start, not counting Sends."""
    return [key.removeprefix(TRIGGER) for key, _ in writes if key.startswith(TRIGGER)]


def node_path(snapshot: Snapshot, node: str) -> str:
    """Returns a node's name for a message, preceded by its subgraph's path: "research › search"."""
    return " › ".join([*snapshot.path, node])


def join_names(names: Iterable[str]) -> str:
    """Joins one or more names as "a, b and c", without repeats."""
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} and {last}" if most else last


def last_writer(change: Change | None) -> str | None:
    """Returns the node that made the last write of a change."""
    return change.writes[-1].node if change and change.writes else None


def writer_of(run: Run, change: Change | None, is_at_fault: Callable[[Any], bool]) -> str | None:
    """Returns the node whose write contains a part that `is_at_fault` accepts, or else the last writer."""

    def holds(value: Any) -> bool:
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return is_at_fault(value) or any(map(holds, parts))

    writes = change.writes if change and len(change.writes) > 1 else []
    return next((write.node for write in writes if holds(run.view(write.value))), last_writer(change))


def message_writer(run: Run, change: Change | None, id: str | None) -> str | None:
    """Returns the node that wrote the message with this id."""
    if change and id in change.added:
        # Before LangGraph 1.2 a message may get its id only in the reducer, so its write does not have it.
        for write in change.writes:
            if any(isinstance(item, dict) and item.get("id") == id for item in run.view(write.after) or ()):
                return write.node
    return writer_of(run, change, lambda part: isinstance(part, dict) and "type" in part and part.get("id") == id)


def who(snapshot: Snapshot, node: str | None) -> str:
    """Returns a writer's name for the start of a sentence: the node's path, or words for an input or an edit."""
    if not node and snapshot.edit and snapshot.edit.origin != "person":
        return "The program"
    return (node and node_path(snapshot, node)) or ("Your edit" if snapshot.source == "edit" else "The input")


# The shape of a value, to compare with the shapes that its field's type allows


def shape_of(table: Values, ref: Ref | None) -> str:
    """Returns the value's shape, which is a key of `_SHAPE_NAMES`, or "" if the recording does not show it."""
    if ref is None:
        return ""
    kind, name = table.kind(ref), table.type(ref)
    if kind in ("list", "message"):
        return kind
    if kind == "json":
        is_patch = ref[0] == "#" and table.nodes[ref].base
        opening = table.patch(ref).opening if is_patch else table.text(ref)[0]
        return _BY_OPENING.get(opening) or ("integer" if table.text(ref).lstrip("-").isdigit() else "number")
    if name in _LISTS or name == "list":
        return "list"
    if name in _DICTS or not name:
        return "dict"
    if kind == "dict":
        return "record" if table.module(ref) else ""
    # Any other object's view is a placeholder, unless it is a model's or a dataclass's fields.
    text = table.text(ref)
    return "record" if text[0] == "{" and not text.startswith('{"$type"') else ""


def fits(shape: str, allowed: list[str]) -> bool:
    """Returns whether a shape is allowed. None is always allowed, because most graphs use it for "not set yet"."""
    return not allowed or shape in ("", "null", *allowed) or _ALSO_FITS.get(shape) in allowed


def describe_value(table: Values, ref: Ref) -> str:
    """Returns the value's type in words, such as "a str" or "a message of type ai"."""
    shape = shape_of(table, ref)
    if shape == "message":
        return f"a message of type {table.parsed(ref)['type']}"
    return f"a {table.type(ref)}" if table.type(ref) not in ("", "messages") else _SHAPE_NAMES.get(shape, "a value")


def is_empty(ref: Ref | None) -> bool:
    """Returns whether the value is missing, None, zero, False, or an empty list, dict or string."""
    return ref in (None, "=[]", "={}", '=""', "=null", "=0", "=0.0", "=false")


def entries_of(table: Values, ref: Ref | None) -> dict[str, object] | None:
    """Returns a dict's entries, or None for another value.

    The values may be refs or JSON data, so they can be compared only with those of a dict that is stored the same way.
    """
    if ref is None or shape_of(table, ref) != "dict":
        return None
    return dict(table.entries(ref)) if table.kind(ref) == "dict" else table.parsed(ref)


_TYPE_BY_ROLE |= {"user": "human", "assistant": "ai", "developer": "system"}


# Chat histories, whether they hold LangChain messages, or plain dicts and tuples with a role


def as_message(table: Values, ref: Ref | None) -> Message | None:
    """Returns the value as a message, or None if it is not one. The result is shared, so do not change it."""
    if ref is None:
        return None
    kind = table.kind(ref)
    if kind == "message":
        return table.parsed(ref)
    if kind == "dict" and "role" in table.entries(ref):
        return _from_role(table.view(ref))
    if kind == "json" and not table.is_scalar(ref) and isinstance(view := table.parsed(ref), dict):
        return _from_role(view)
    if table.type(ref) == "tuple" and isinstance(pair := table.view(ref), list) and len(pair) == 2:
        return _from_role({"role": pair[0], "content": pair[1]})
    return None


def _from_role(view: dict[str, Any]) -> Message | None:
    role, calls = view.get("role"), view.get("tool_calls")
    if not isinstance(role, str) or role not in _TYPE_BY_ROLE or not ("content" in view or calls):
        return None
    if role == "tool" and "tool_call_id" not in view:
        return None  # a line of a transcript, not a tool result that a provider would read
    return {
        "type": _TYPE_BY_ROLE[role],
        "id": view["id"] if isinstance(view.get("id"), str) else None,
        "content": view.get("content") or "",
        "name": str(view.get("name") or ""),
        "tool_call_id": view.get("tool_call_id"),
        "tool_calls": [_call(call) for call in calls if isinstance(call, dict)] if isinstance(calls, list) else [],
    }


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    args = function.get("args", function.get("arguments"))
    with suppress(ValueError):
        args = json.loads(args) if isinstance(args, str) else args
    return {"id": call.get("id"), "name": str(function.get("name") or ""), "args": args}


def is_chat(table: Values, ref: Ref | None) -> bool:
    """Returns whether the value is a list of messages in any of these forms."""
    if ref is None or table.kind(ref) != "list":
        return False
    return table.is_messages(ref) or as_message(table, table.last(ref)) is not None


def changes_a_chat(table: Values, change: Change) -> bool:
    if change.messages:
        return True
    return is_chat(table, change.after) or (change.after == EMPTY_LIST and is_chat(table, change.before))


def messages_of(table: Values, refs: Iterable[Ref]) -> list[tuple[Ref, Message]]:
    """Returns those of the refs that are messages, each with its message."""
    return [(ref, message) for ref in refs if (message := as_message(table, ref))]


def chat_in(table: Values, ref: Ref | None) -> list[Message]:
    """Returns the messages in a list, or nothing if the value is not a list."""
    items = table.items(ref) if ref and table.kind(ref) == "list" else []
    return [message for _, message in messages_of(table, items)]


def new_messages(table: Values, change: Change) -> list[tuple[Ref, Message]]:
    """Returns the messages that a change added to a list."""
    before, after = change.before or EMPTY_LIST, change.after or EMPTY_LIST
    if not table.kind(before) == table.kind(after) == "list":
        return []
    return messages_of(table, table.delta(before, after)[1])


def role_and_text(message: Message) -> tuple[str, str]:
    """Returns a message's type and text, to compare what two messages say.

    A human message's other blocks, such as images, are added to the text as a hash.
    """
    content = message["content"]
    others = [block for block in content if not is_text_block(block)] if isinstance(content, list) else []
    blocks = [{key: part for key, part in block.items() if key != "id"} for block in others if isinstance(block, dict)]
    is_human = message["type"] == "human"
    return message["type"], text_of(content) + (f" {address(ascii(blocks))}" if blocks and is_human else "")


@dataclass
class MessageFollower(ListFollower):
    """A ListFollower for a chat history, so that a check reads each message of a growing history only once.

    A subclass implements `restart` and `read_message`, and may implement `forget`.
    """

    def read_message(self, ref: Ref, message: Message) -> None:
        """Adds the next message to the result."""
        raise NotImplementedError

    def forget(self, oldest: list[Message]) -> bool:
        """Removes messages that were trimmed from the start from the result. Returns False if that takes a restart."""
        return False

    def read(self, table: Values, items: list[Ref]) -> None:
        for ref, message in messages_of(table, items):
            self.read_message(ref, message)

    def items_after_trim(self, table: Values, old: Ref, new: Ref) -> list[Ref] | None:
        gone, came = table.delta(old, new)
        was_trimmed = table.items(old)[len(gone) :] + came == table.items(new)
        return came if was_trimmed and self.forget([message for _, message in messages_of(table, gone)]) else None


def is_subgraph_input(snapshot: Snapshot, change: Change) -> bool:
    """Returns whether this change gives a subgraph a whole list at once.

    That is usually the list from its previous call with a few more items, so a MessageFollower reads it cheaply.
    """
    return bool(snapshot.task and change.after) and change.before in (None, EMPTY_LIST)


def field_path(snapshot: Snapshot, change: Change) -> str:
    """Returns a key for the changed field that is the same in every call of its subgraph."""
    return "|".join([*snapshot.path, change.field])
