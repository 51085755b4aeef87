"""Writes recorded values, edits and invocations as Python source, for the player and for exported scripts."""

import keyword
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ormsgpack

from statereel.compat.names import REMOVE_ALL
from statereel.compat.packed_classes import ALLOWLIST, BY_KEYWORD, is_harmless
from statereel.model.records import EditNote, Invocation, Snapshot, StoreAccess, to_data
from statereel.model.request_changes import STAND_IN_ENDPOINT, Endpoint
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_WIDTH = 60
_MODULES = {
    "ChangedRequests": "statereel.scripting",
    "build_without_own_key": "statereel.scripting",
    "Command": "langgraph.types",
    "Overwrite": "langgraph.types",
    "Send": "langgraph.types",
    "JsonPlusSerializer": "langgraph.checkpoint.serde.jsonplus",
    "REMOVE_ALL_MESSAGES": "langgraph.graph.message",
}
_MESSAGE_CLASSES = {
    "human": "HumanMessage",
    "ai": "AIMessage",
    "system": "SystemMessage",
    "tool": "ToolMessage",
    "function": "FunctionMessage",
    "chat": "ChatMessage",
    "remove": "RemoveMessage",
}


def bracket(opening: str, parts: list[str], closing: str) -> str:
    """Joins the parts with commas between brackets, on one line if they fit and otherwise one on each line."""
    line = opening + ", ".join(parts) + closing
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    return opening + "\n" + "".join("    " + part.replace("\n", "\n    ") + ",\n" for part in parts) + closing


@dataclass(frozen=True)
class _Object:
    """An object as LangGraph serializes it in msgpack: its module, its class and the constructor's argument."""

    code: int
    data: bytes

    @property
    def argument(self) -> Any:
        return _unpacked(self.data)[2]


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_Object, option=ormsgpack.OPT_NON_STR_KEYS)


class PythonWriter:
    """Writes values as Python expressions, and remembers which imports they need."""

    def __init__(self, table: Values, id_source: Callable[[str, str], str | None] | None = None) -> None:
        """`id_source(key, id)` may return an expression to write in place of a message id or a tool call id."""
        self._table = table
        self._id_source = id_source
        self._names: set[str] = set()

    def use(self, name: str) -> str:
        """Notes that a name from a library must be imported, and returns it."""
        self._names.add(name)
        return name

    def imports(self) -> str:
        modules: dict[str, list[str]] = {}
        for name in sorted(self._names):
            modules.setdefault(_MODULES.get(name, "langchain_core.messages"), []).append(name)
        return "".join(f"from {module} import {', '.join(names)}\n" for module, names in sorted(modules.items()))

    def program(self, *lines: str) -> str:
        """Returns the lines, preceded by the imports that they need."""
        imports = self.imports()
        return imports + "\n" * bool(imports) + "\n".join(lines)

    def fields(self, refs: dict[str, Ref]) -> str:
        """Returns a dict expression for these stored values."""
        return bracket("{", [f"{self.data(name)}: {self.ref(ref)}" for name, ref in refs.items()], "}")

    def ref(self, ref: Ref) -> str:
        """Returns an expression for a stored value."""
        table = self._table
        kind, name = table.kind(ref), table.type(ref)
        if kind == "list":
            items = [self.ref(item) for item in table.items(ref)]
            return bracket("[", items, "]") if name != "tuple" else f"({', '.join(items)}{',' * (len(items) == 1)})"
        if table.module(ref) and name.isidentifier():
            return self._instance_of(name, {key: self._plain(item) for key, item in table.entries(ref).items()})
        if kind == "dict":
            entries = table.entries(ref)
            if name in ("Send", "Overwrite"):
                return bracket(f"{self.use(name)}(", [self.ref(item) for item in entries.values()][:2], ")")
            return self.fields(entries)
        view = table.parsed(ref)
        if kind == "message" and view["type"] in _MESSAGE_CLASSES:
            return self._message(view)
        if isinstance(view, dict) and "$type" in view and (packed := self._packed(ref)):
            return packed
        if kind == "object" and '"$type"' in table.text(ref) and (exact := self._exact(ref, name)):
            return exact
        if kind == "object" and name != "dict" and name.isidentifier():
            if isinstance(view, list):
                return f"{name}({self.data(view)})"
            if isinstance(view, dict) and "$type" not in view:
                return self._instance_of(name, {key: self.data(part) for key, part in view.items()})
        return self.data(view)

    def _instance_of(self, name: str, fields: dict[str, str]) -> str:
        return bracket(f"{name}(", self._keywords(fields), ")")

    def _plain(self, ref: Ref) -> str:
        """Writes a part of a Pydantic model as plain data, since its class may be unknown where the source runs."""
        table, kind = self._table, self._table.kind(ref)
        if kind == "list":
            return bracket("[", [self._plain(item) for item in table.items(ref)], "]")
        if kind == "dict":
            entries = table.entries(ref).items()
            return bracket("{", [f"{self.data(key)}: {self._plain(item)}" for key, item in entries], "}")
        if kind == "object":
            packed = self._exact(ref) if '"$type"' in table.text(ref) else None
            return packed or self.data(table.parsed(ref))
        return self.ref(ref)

    def _blob(self, ref: Ref) -> bytes | None:
        table = self._table
        blob = table.blob(ref) if table.kind(ref) == "object" and table.type(ref) != "float" else None
        return blob.removeprefix(b"msgpack:") if blob and blob.startswith(b"msgpack:") else None

    def _packed(self, ref: Ref) -> str | None:
        """Writes an expression that deserializes an object which its JSON view cannot rebuild."""
        data = self._blob(ref)
        return self._loaded(data) if data else None

    def _loaded(self, data: bytes) -> str:
        # A repr is never run as code, and data that could name any class is loaded in strict mode.
        # Harmless data is loaded without that mode, because an older LangGraph does not have it.
        strict = "" if is_harmless(data) else f"{ALLOWLIST}=None"
        return f'{self.use("JsonPlusSerializer")}({strict}).loads_typed(("msgpack", {data!r}))'

    def _exact(self, ref: Ref, class_name: str = "") -> str | None:
        """Writes an object from its serialization, for when its view shows some part (a date, say) only as a repr."""
        data = self._blob(ref)
        if not data:
            return None
        try:
            if is_harmless(data):
                return self._loaded(data)
            value = _unpacked(data)
            if class_name.isidentifier() and isinstance(value, _Object) and value.code in BY_KEYWORD:
                return self._instance_of(class_name, {key: self._part(part) for key, part in value.argument.items()})
            return self._part(value)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):  # a malformed .reel file
            return None

    def _part(self, value: Any) -> str:
        """Writes a deserialized part. As in `_plain`, a nested model becomes its fields, and an enum its value."""
        if isinstance(value, _Object):
            data = ormsgpack.packb(ormsgpack.Ext(value.code, value.data))
            return self._loaded(data) if is_harmless(data) else self._part(value.argument)
        if isinstance(value, dict):
            return bracket("{", [f"{self._part(key)}: {self._part(part)}" for key, part in value.items()], "}")
        if isinstance(value, list):
            return bracket("[", [self._part(part) for part in value], "]")
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        return self.data(value)

    def data(self, value: Any) -> str:
        """Returns an expression for plain JSON data."""
        if isinstance(value, dict) and value.keys() == {"$type", "repr"}:
            return f"float({value['repr']!r})" if value["$type"] == "float" else self.data(value["repr"])
        if isinstance(value, dict):
            return bracket("{", [f"{self.data(k)}: {self.data(v)}" for k, v in value.items()], "}")
        if isinstance(value, list):
            return bracket("[", [self.data(item) for item in value], "]")
        text = repr(value)
        return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text

    def _keywords(self, parts: dict[str, str]) -> list[str]:
        return [
            f"{key}={part}" if key.isidentifier() and not keyword.iskeyword(key) else f"**{{{key!r}: {part}}}"
            for key, part in parts.items()
        ]

    def _id(self, key: str, id: Any) -> str:
        if id == REMOVE_ALL:
            return self.use("REMOVE_ALL_MESSAGES")
        return (self._id_source and isinstance(id, str) and self._id_source(key, id)) or self.data(id)

    def _message(self, view: dict[str, Any]) -> str:
        parts = {} if view["type"] == "remove" else {"content": self.data(view.get("content", ""))}
        for key, part in view.items():
            if key in ("type", "content") or part in (None, [], {}) or (key, part) == ("status", "success"):
                continue
            if key == "tool_calls":
                parts[key] = bracket("[", [self._call(call) for call in part], "]")
            else:
                parts[key] = self._id(key, part) if key in ("id", "tool_call_id") else self.data(part)
        return bracket(f"{self.use(_MESSAGE_CLASSES[view['type']])}(", self._keywords(parts), ")")

    def _call(self, call: dict[str, Any]) -> str:
        parts = [f'"{key}": {self.data(call.get(key))}' for key in ("name", "args")]
        return bracket("{", [*parts, f'"id": {self._id("tool_call_id", call.get("id"))}'], "}")


def swapped_model(run: Run, invocation: Invocation) -> Endpoint | None:
    """Returns the model that answered in place of the graph's own, unless a factory was given it as a parameter."""
    return invocation.endpoint if invocation.endpoint and not run.target_info(invocation).takes_model else None


def changes_source(source: PythonWriter, invocation: Invocation, swap: Endpoint | None) -> str:
    """Returns the statement that sets `changed` to an invocation's request changes, with `swap` as the model."""
    parts = [source.data(to_data(replace(change, endpoint=None))) for change in invocation.request_changes]
    settings = {"model": swap.model} | vars(swap) if swap else {}
    parts += [f"{key}={source.data(value)}" for key, value in settings.items() if value not in (None, "")]
    return bracket(f"changed = {source.use('ChangedRequests')}(", parts, ")")


def _invoke_source(source: PythonWriter, invocation: Invocation, is_changed: bool) -> str:
    """Returns the `invoke` call that repeats an invocation."""
    given = source.ref(invocation.input) if invocation.input else "None"
    parts = [f"{source.use('Command')}(resume={given})" if invocation.kind == "resume" else given, "config"]
    if invocation.context:
        parts.append(f"context={source.ref(invocation.context)}")
    if invocation.pause_before:
        nodes = invocation.pause_before
        parts.append(f"interrupt_before={source.data('*' if '*' in nodes else nodes)}")
    return bracket("changed.invoke(", ["graph", *parts], ")") if is_changed else bracket("graph.invoke(", parts, ")")


def _edit_source(source: PythonWriter, edit: EditNote, context: Ref | None) -> str:
    """Returns the call that makes the same edit on a plain LangGraph thread."""
    update = source.fields(edit.update)
    if edit.as_node is None:
        given = bracket(f"{source.use('Command')}(", [f"update={update}"], ")")
        return bracket(
            "graph.invoke(", [given, "config", *([f"context={source.ref(context)}"] if context else [])], ")"
        )
    if edit.goto:
        goto = bracket("[", [source.ref(place) for place in edit.goto], "]")
        update = bracket(f"{source.use('Command')}(", [f"update={update}", f"goto={goto}"], ")")
    return bracket("graph.update_state(", ["config", update, f"as_node={source.data(edit.as_node)}"], ")")


def store_source(source: PythonWriter, access: StoreAccess) -> str:
    """Returns the `store.put` or `store.delete` call that repeats a write."""
    labels = [source.data(label) for label in access.labels]
    parts = [f"({labels[0]},)" if len(labels) == 1 else bracket("(", labels, ")"), source.data(access.key)]
    if access.value is None:
        return bracket("store.delete(", parts, ")")
    parts.append(source.ref(access.value))
    if access.index is not None:
        parts.append(f"index={source.data(access.index)}")
    return bracket("store.put(", parts, ")")


def invocation_python(run: Run, invocation: Invocation) -> str:
    """Returns the source, with its imports, that repeats an invocation.

    It is plain LangGraph, unless statereel changed the requests or swapped the model.
    """
    source = PythonWriter(run.table)
    lines = ["# This makes real calls where the run used recorded answers"] if invocation.replay else []
    endpoint, swap = invocation.endpoint, swapped_model(run, invocation)
    if endpoint and endpoint.is_uncalled:
        swap = None
        lines += [f"# Those answers came from the model {endpoint.model!r}"] * (endpoint != STAND_IN_ENDPOINT)
    elif endpoint and not swap:
        lines.append(f"# The factory of `graph` was given the model {endpoint.model!r}")
    is_changed = bool(swap or invocation.request_changes)
    if is_changed:
        lines.append(changes_source(source, invocation, swap))
    return source.program(*lines, _invoke_source(source, invocation, is_changed))


def edit_python(run: Run, snapshot: Snapshot) -> str:
    """Returns the source, with its imports, that repeats this snapshot's edit, or "" if no call made it."""
    assert snapshot.edit is not None
    if snapshot.edit.origin in ("fork", "unseen"):
        return ""
    source = PythonWriter(snapshot.table)
    if snapshot.edit.store:
        return source.program(store_source(source, snapshot.edit.store))
    call = _edit_source(source, snapshot.edit, run.invocations[snapshot.invocation].context)
    notes = ["# `config` is the subgraph's: see get_state(config, subgraphs=True).tasks"] if snapshot.path else []
    if snapshot.edit.as_node is None and snapshot.edit.origin == "person":
        runs_it = ", and runs it" if snapshot.next else ""
        notes.append(f"# update_state would change what is next; this call keeps it{runs_it}")
    return source.program(*notes, call)
