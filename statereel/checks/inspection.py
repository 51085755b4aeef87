"""Histories, whether they hold LangChain messages or plain dicts and tuples with a role."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from statereel.compat.names import TRIGGER
from statereel.model.graph import GraphInfo, NodeInfo
from statereel.model.messages import Message, is_text_block, text_of
from statereel.model.records import Change, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref, Values, address

# Ways of reading a run that several checks share.


def node_info(run: Run, snapshot: Snapshot, name: str | None) -> NodeInfo | None:
    graph = run.graph_at(snapshot)
    return graph.find_node(name) if graph and name else None


def is_opened(run: Run, snapshot: Snapshot) -> bool:
    """Whether it was read from a file or a database."""
    return run.invocations[snapshot.invocation].kind == "open" and snapshot.source != "edit"


def unfinished_tasks(run: Run) -> Iterator[tuple[int, Task]]:
    """Each task of a step that did not finish, with the index of the snapshot that it followed. In timeline order."""
    pending = run.pending()
    for at in sorted(pending):
        yield from ((at, task) for task in pending[at])


def change_to(snapshot: Snapshot, name: str | None) -> Change | None:
    return next((change for change in snapshot.changes if change.field == name), None)


def before_step(snapshot: Snapshot, name: str) -> Ref | None:
    """The value that the step's nodes were given."""
    change = change_to(snapshot, name)
    return change.before if change else snapshot.state.get(name)


def graph_around(run: Run, snapshot: Snapshot) -> GraphInfo | None:
    """The graph that called this snapshot's subgraph, where that is known."""
    if not snapshot.path:
        return None
    return run.target_info(run.invocations[snapshot.invocation]).graph.inside(snapshot.path[:-1])


def destinations(writes: list[tuple[str, Ref]]) -> list[str]:
    """The nodes that a route's writes start. A Send is left out."""
    return [key.removeprefix(TRIGGER) for key, _ in writes if key.startswith(TRIGGER)]


def place(snapshot: Snapshot, node: str) -> str:
    return " › ".join([*snapshot.path, node])


def listed(names: Iterable[str]) -> str:
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} and {last}" if most else last


def writer(change: Change | None) -> str | None:
    return change.writes[-1].node if change and change.writes else None


def writer_of(run: Run, change: Change | None, is_at_fault: Callable[[Any], bool]) -> str | None:
    """Of several writers, the one whose write holds the part at fault."""

    def holds(value: Any) -> bool:
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return is_at_fault(value) or any(map(holds, parts))

    writes = change.writes if change and len(change.writes) > 1 else []
    return next((write.node for write in writes if holds(run.view(write.value))), writer(change))


def message_writer(run: Run, change: Change | None, id: str | None) -> str | None:
    if change and id in change.added:
        # Before LangGraph 1.2 a message may get its id only in the reducer, so its write does not have it.
        for write in change.writes:
            if any(isinstance(item, dict) and item.get("id") == id for item in run.view(write.after) or ()):
                return write.node
    return writer_of(run, change, lambda part: isinstance(part, dict) and "type" in part and part.get("id") == id)


def who(snapshot: Snapshot, node: str | None) -> str:
    if not node and snapshot.edit and snapshot.edit.origin != "person":
        return "The program"
    return (node and place(snapshot, node)) or ("Your edit" if snapshot.source == "edit" else "The input")


# The shape of a recorded value, to set against those that its field's type allows.

_BY_OPENING = {'"': "text", "{": "dict", "[": "list", "t": "boolean", "f": "boolean", "n": "null"}
_LISTS = ("tuple", "set", "frozenset", "deque")
_DICTS = ("dict", "defaultdict", "OrderedDict", "Counter")
_ALSO_FITS = {"integer": "number", "boolean": "integer", "number": "integer"}
_NAMES = {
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


def shape_of(table: Values, ref: Ref | None) -> str:
    """One of `_NAMES`, or nothing where the recording cannot tell."""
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
    """None fits everything: it is how most graphs say "not yet"."""
    return not allowed or shape in ("", "null", *allowed) or _ALSO_FITS.get(shape) in allowed


def named(table: Values, ref: Ref) -> str:
    shape = shape_of(table, ref)
    if shape == "message":
        return f"a message of type {table.parsed(ref)['type']}"
    return f"a {table.type(ref)}" if table.type(ref) not in ("", "messages") else _NAMES.get(shape, "a value")


def is_empty(ref: Ref | None) -> bool:
    return ref in (None, "=[]", "={}", '=""', "=null", "=0", "=0.0", "=false")


def entries_of(table: Values, ref: Ref | None) -> dict[str, object] | None:
    """A dict's entries. Its values compare only with those of a dict that is stored the same way."""
    if ref is None or shape_of(table, ref) != "dict":
        return None
    return dict(table.entries(ref)) if table.kind(ref) == "dict" else table.parsed(ref)


# Histories, whether they hold LangChain messages or plain dicts and tuples with a role.

_TYPES = {kind: kind for kind in ("human", "ai", "system", "tool")}
_TYPES |= {"user": "human", "assistant": "ai", "developer": "system"}


def as_message(table: Values, ref: Ref | None) -> Message | None:
    """Shared between callers: never change it."""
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
    if not isinstance(role, str) or role not in _TYPES or not ("content" in view or calls):
        return None
    if role == "tool" and "tool_call_id" not in view:
        return None  # a transcript's line, and no provider's result
    return {
        "type": _TYPES[role],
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
    if ref is None or table.kind(ref) != "list":
        return False
    return table.is_messages(ref) or as_message(table, table.last(ref)) is not None


def changes_a_chat(table: Values, change: Change) -> bool:
    if change.messages:
        return True
    return is_chat(table, change.after) or (change.after == EMPTY_LIST and is_chat(table, change.before))


def messages_of(table: Values, refs: Iterable[Ref]) -> list[tuple[Ref, Message]]:
    return [(ref, message) for ref in refs if (message := as_message(table, ref))]


def chat_in(table: Values, ref: Ref | None) -> list[Message]:
    items = table.items(ref) if ref and table.kind(ref) == "list" else []
    return [message for _, message in messages_of(table, items)]


def new_messages(table: Values, change: Change) -> list[tuple[Ref, Message]]:
    """Those that a change brought into a list."""
    before, after = change.before or EMPTY_LIST, change.after or EMPTY_LIST
    if not table.kind(before) == table.kind(after) == "list":
        return []
    return messages_of(table, table.delta(before, after)[1])


def said(message: Message) -> tuple[str, str]:
    """Who speaks, and the text. Two messages with other blocks, such as images, are alike only if those are."""
    content = message["content"]
    others = [block for block in content if not is_text_block(block)] if isinstance(content, list) else []
    blocks = [{key: part for key, part in block.items() if key != "id"} for block in others if isinstance(block, dict)]
    is_persons = message["type"] == "human"
    return message["type"], text_of(content) + (f" {address(ascii(blocks))}" if blocks and is_persons else "")


# Reading a list of messages as it grows, each message once.


@dataclass
class Follower:
    """Works something out from a whole list. Where the list has only grown, it reads only the new end."""

    ref: Ref | None = None

    def restart(self) -> None:
        raise NotImplementedError

    def read(self, ref: Ref, message: Message) -> None:
        raise NotImplementedError

    def forget(self, oldest: list[Message]) -> bool:
        """Drops these from its start, if it can without reading the rest again."""
        return False

    def _new_end(self, table: Values, old: Ref, ref: Ref) -> list[Ref] | None:
        if (tail := table.appended(old, ref)) is not None:
            return tail
        gone, came = table.delta(old, ref)
        has_slid = table.items(old)[len(gone) :] + came == table.items(ref)
        return came if has_slid and self.forget([message for _, message in messages_of(table, gone)]) else None

    def move_to(self, table: Values, ref: Ref) -> None:
        if ref == self.ref:
            return
        tail = self._new_end(table, self.ref, ref) if self.ref else None
        if tail is None:
            self.restart()
            tail = table.items(ref)
        for item, message in messages_of(table, tail):
            self.read(item, message)
        self.ref = ref


def is_handed_in(snapshot: Snapshot, change: Change) -> bool:
    """Whether a subgraph gets this whole list at once. It is mostly the one from its last call, a little longer."""
    return bool(snapshot.task and change.after) and change.before in (None, EMPTY_LIST)


def place_of(snapshot: Snapshot, change: Change) -> str:
    """The same for a field in every call of a subgraph."""
    return "|".join([*snapshot.path, change.field])
