"""Reads stored checkpoints, in the layouts of every LangGraph release since 0.1, into one common form.

Nothing that the data names is imported or called. An instance of an unknown class becomes a stand-in.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt, Send

from statereel.codec.foreign import foreign
from statereel.compat import packed_classes, serde
from statereel.compat.names import (
    ANY_TRIGGER,
    BOOKKEEPING,
    END,
    ERROR,
    INTERRUPT,
    JOIN,
    OVERWRITE,
    PREVIOUS,
    PULL,
    RETURN,
    ROOT,
    SENDS,
    START,
    TRIGGER,
)
from statereel.importers.message_formats import list_or_empty, lowered, read_message
from statereel.model.calls import Raised
from statereel.model.continuation import is_deferred
from statereel.model.graph import GraphInfo
from statereel.model.json_text import dumps
from statereel.model.values import Node

# The modules of the few harmless types that LangGraph's strict deserializer will build.
_STANDARD = ("builtins", "collections", "datetime", "decimal", "ipaddress", "pathlib", "re", "uuid", "zoneinfo")

_RENAMED = {ROOT: "root", END: "output", PREVIOUS: "previous"}


NOT_SAVED = Node("object", dumps({"$type": "unknown", "repr": "the trace does not hold this value"}), "unknown")
"""Stands for the value of a field."""


@dataclass
class SavedModelCall:
    """A model call from a trace. None is unknown."""

    model: str
    messages: list[BaseMessage] | None = None
    reply: BaseMessage | None = None
    tools: list[Any] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    usage: dict[str, int] | None = None
    ms: float = 0.0
    error: Raised | None = None


@dataclass
class SavedToolCall:
    """A tool call from a trace."""

    name: str
    args: Any
    call_id: str | None
    result: Any
    ms: float
    error: Raised | None


@dataclass
class SavedTask:
    """One task of a step, and what it wrote."""

    id: str = ""
    node: str | None = None
    send: int | None = None
    called: bool = False
    writes: list[tuple[str, Any]] = field(default_factory=list)
    # Only a trace has the rest.
    attempts: list[tuple[float, str | None]] = field(default_factory=list)
    """The milliseconds that each took, and its error."""
    calls: list[SavedModelCall | SavedToolCall] = field(default_factory=list)


@dataclass
class SavedCall:
    """The call of the graph that produced a checkpoint. Only an Agent Server and a trace keep this."""

    graph: GraphInfo
    input: Any = None
    context: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    call_config: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass
class SavedCheckpoint:
    """A checkpoint in the same form whether it came from a database, a server or a file."""

    id: str
    parent: str | None = None
    ns: str = ""
    step: int = 0
    source: str = "loop"
    parents: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """The channel of each field that is shown under another name."""
    input: Any = None
    control: dict[str, Any] = field(default_factory=dict)
    """The channels that trigger nodes."""
    next: list[str] = field(default_factory=list)
    seen: dict[str, Any] = field(default_factory=dict)
    unstored: list[str] = field(default_factory=list)
    """Fields with a version and no value, as a DeltaChannel leaves them."""
    made_by: list[SavedTask] = field(default_factory=list)
    """The tasks of the step that produced this checkpoint. Only old releases store them here."""
    tasks: list[SavedTask] = field(default_factory=list)
    """The tasks of the step that follows this checkpoint."""
    call: SavedCall | None = None
    partial: bool = False
    """True if the data has no control channels, so that only `next` and `tasks` say what runs next."""
    restarts: bool = False
    """See `Checkpoint.restarts`."""


# Decoding values


class Decoder:
    """Decodes stored values.

    Equal bytes give the same object, since each checkpoint repeats the last one's messages.
    """

    def __init__(self) -> None:
        self._made: dict[tuple[int, bytes], Any] = {}

    def value(self, kind: str | None, data: Any) -> Any:
        """Decodes a value of this stored type. Raises if it is damaged, encrypted or pickled."""
        if kind in ("null", "empty"):
            return None
        if kind in ("bytes", "bytearray"):
            return bytes(data)
        if kind == "msgpack":
            return self._unpack(bytes(data))
        if kind in ("json", None):
            return json.loads(data, object_hook=_from_json)
        raise ValueError(f"stored as {kind}")

    def _unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS)

    def _extension(self, code: int, data: bytes) -> Any:
        if (code, data) not in self._made:
            self._made[code, data] = self._build(code, data)
        return self._made[code, data]

    def _build(self, code: int, data: bytes) -> Any:
        parts = self._unpack(data)
        if code == packed_classes.DELTA_SNAPSHOT:
            return parts
        if code == packed_classes.NUMPY_ARRAY:
            return foreign("numpy", "ndarray", {"dtype": parts[0], "shape": parts[1]})
        if code == packed_classes.TRANSCRIPT_REF:
            return foreign("langgraph.channels", "Transcript", {"id": parts[0], "length": parts[1]})
        module, name, arguments = str(parts[0]), str(parts[1]), parts[2]
        if module.partition(".")[0] in _STANDARD:
            with suppress(serde.NotAllowed):
                built = serde.loads("msgpack", ormsgpack.packb(ormsgpack.Ext(code, data)), classes=())
                if type(built).__name__.lower().lstrip("_") in (name.lower(), "pattern"):
                    return built
        if code in packed_classes.BY_KEYWORD:
            return _object(module, name, [], arguments)
        return _object(module, name, arguments if code == packed_classes.BY_POSITION else [arguments], {})


def decode_preview(kind: str | None, data: Any) -> Any:
    """Decodes just enough of a value for a list of threads.

    Objects become dicts of their fields, which is much faster.
    """
    if kind == "msgpack":
        return ormsgpack.unpackb(bytes(data), ext_hook=_fields, option=ormsgpack.OPT_NON_STR_KEYS)
    if kind in ("json", None):
        return json.loads(data)
    return None


def _fields(code: int, data: bytes) -> Any:
    parts = decode_preview("msgpack", data)
    if code == packed_classes.DELTA_SNAPSHOT:
        return parts
    return parts[2] if code in packed_classes.BY_KEYWORD else None


def _from_json(data: dict[str, Any]) -> Any:
    if data.get("lc") not in (1, 2) or data.get("type") != "constructor" or not isinstance(data.get("id"), list):
        return data
    *module, name = map(str, data["id"])
    return _object(".".join(module), name, data.get("args") or [], data.get("kwargs") or {})


def _object(module: str, name: str, args: list[Any], fields: dict[str, Any]) -> Any:
    if module.startswith("langchain") and (messages := read_message(fields | {"type": name})):
        return messages[-1] if len(messages) == 1 else foreign(module, name, fields)
    if module.startswith("langgraph") and name == "Send":
        return Send(*args[:2]) if args else Send(fields["node"], fields["arg"])
    if module.startswith("langgraph") and name == "Interrupt":
        return Interrupt(fields.get("value"), id=str(fields.get("id", "")))
    if module.startswith("langgraph") and name == "Overwrite":
        return {OVERWRITE: fields.get("value")}
    if module == "builtins" and name in ("set", "frozenset") and args:
        return list(args[0])
    return foreign(
        module, name, fields if fields or not args else args[0] if len(args) == 1 else args, bool(fields or not args)
    )


# Reading checkpoints and writes


def field_name(channel: str) -> str | None:
    """Returns the name under which a channel is shown as a field, or None for a control channel."""
    return _RENAMED.get(channel, None if channel.startswith(BOOKKEEPING) else channel)


def _is_due(channel: str, value: Any) -> bool:
    """Returns whether a trigger's node runs in the next step."""
    if is_deferred(value):
        value, others_have_finished = value
        if not others_have_finished:
            return False
    if channel.startswith(JOIN):
        awaited = channel.split(":")[1]
        return sorted(awaited.split("+")) == sorted("+".join(value).split("+"))
    return True


def read_checkpoint(
    ns: str, id: str, parent: str | None, checkpoint: dict[str, Any], metadata: dict[str, Any]
) -> SavedCheckpoint:
    """Converts a decoded checkpoint and its metadata to the common form."""
    channels, seen = dict(checkpoint["channel_values"]), dict(checkpoint.get("versions_seen") or {})
    saved = SavedCheckpoint(id, parent or None, ns, int(metadata.get("step", 0)), str(metadata.get("source", "loop")))
    saved.parents = {str(key): str(value) for key, value in (metadata.get("parents") or {}).items()}
    saved.seen = {
        node: versions for node, versions in seen.items() if versions and (node == START or not node.startswith("__"))
    }
    is_old = int(checkpoint.get("v", 1)) < 3  # each node had a channel of its own name
    fields = {key: name for key in {**checkpoint["channel_versions"], **channels} if (name := field_name(key))}
    fields = {key: name for key, name in fields.items() if not (is_old and key in seen)}
    saved.values = {name: channels[key] for key, name in fields.items() if key in channels}
    saved.keys, saved.input = {name: key for key, name in fields.items() if key != name}, channels.get(START)
    saved.unstored = [name for key, name in fields.items() if key not in channels]
    sends = [send for send in channels.get(SENDS) or checkpoint.get("pending_sends") or [] if isinstance(send, Send)]
    saved.control, saved.next = {SENDS: sends} if sends else {}, [send.node for send in sends]
    due = []
    for key, value in channels.items():
        node = key.rpartition(":")[2]
        if key.startswith(JOIN) and isinstance(value, set | list):
            saved.control[key] = value
        elif key.startswith(ANY_TRIGGER):
            saved.control[TRIGGER + node] = value
        else:
            continue
        if _is_due(key, value):
            due.append(node)
    saved.next += sorted(set(due))
    written = metadata.get("writes")
    if saved.source != "input" and isinstance(written, dict):
        updates = [
            (node, item) for node, made in written.items() for item in (made if isinstance(made, list) else [made])
        ]
        saved.made_by = [
            SavedTask(node=node, writes=list(item.items()) if isinstance(item, dict) else []) for node, item in updates
        ]
    return saved


def add_write(saved: SavedCheckpoint, task_id: str, path: str, channel: str, value: Any) -> None:
    """Adds a pending write to its task.

    `path` is "~__pregel_pull, model", or "~__pregel_push, 0000000002, …" for a Send. Old files have no path.
    """
    if not saved.tasks or saved.tasks[-1].id != task_id:
        task, (kind, _, rest) = SavedTask(task_id), path.lstrip("~").partition(", ")
        index, sends = rest.partition(",")[0], saved.control.get(SENDS, [])
        if kind == PULL:
            task.node = rest
        elif index.isdigit() and int(index) < len(sends):
            task.node, task.send = sends[int(index)].node, int(index)
        task.called = rest.startswith("~")
        saved.tasks.append(task)
    saved.tasks[-1].writes.append((channel, value))
    saved.tasks[-1].called |= channel == RETURN


def interrupt_and_error_writes(task: dict[str, Any]) -> list[tuple[str, Any]]:
    """Returns a task's interrupts and error as the writes that a checkpointer would hold."""
    writes: list[tuple[str, Any]] = []
    if asked := [lowered(item) for item in list_or_empty(task.get("interrupts"))]:
        writes.append((INTERRUPT, [Interrupt(item.get("value"), id=str(item.get("id", ""))) for item in asked]))
    if task.get("error"):
        writes.append((ERROR, task["error"]))
    return writes
