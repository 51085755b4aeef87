"""Reads a graph's channels (which are state fields, and what their reducers are) and applies writes to them."""

import operator
import traceback
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as names
from langgraph._internal._typing import MISSING
from langgraph.channels import AnyValue, BaseChannel, BinaryOperatorAggregate, EphemeralValue, LastValue
from langgraph.channels.untracked_value import UntrackedValue
from langgraph.checkpoint.base import Checkpoint
from langgraph.graph import add_messages
from langgraph.pregel import Pregel, _algo, _checkpoint
from langgraph.runtime import Runtime

from statereel.compat.names import END, PREVIOUS, ROOT, SENDS, START, Writes
from statereel.compat.versions import DeltaChannel, TranscriptChannel

_ENTRYPOINT_FIELDS = {START: "input", END: "output", PREVIOUS: "previous"}
_ADD_MESSAGES_WITH_OPTIONS = cast(Any, add_messages)().func
_RESTORED_FROM_VALUE = (
    AnyValue, BinaryOperatorAggregate, DeltaChannel, EphemeralValue, LastValue, TranscriptChannel, UntrackedValue,
)  # fmt: skip


def _is_a(channel: Any, *kinds: type) -> bool:
    """A cached `isinstance`. The real one is slow for abstract classes, and each step tests every channel."""
    kind: type = type(channel)
    return _is_subclass(kind, kinds)


_is_subclass = lru_cache(maxsize=256)(issubclass)


def field_names(channels: Mapping[str, Any], stream_keys: str | Sequence[str]) -> dict[str, str]:
    """Maps the key of each channel that is a state field to the name that it is shown under."""
    if stream_keys == END and PREVIOUS in channels:
        return dict(_ENTRYPOINT_FIELDS)
    keys = [stream_keys] if isinstance(stream_keys, str) else stream_keys
    return {key: "root" if key == ROOT else key for key in keys if key != SENDS}


def graph_fields(graph: Pregel) -> dict[str, str]:
    return field_names(graph.channels, graph.stream_channels_asis)


def reducer_of(channel: Any) -> Any:
    reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
    while isinstance(reducer, partial):
        reducer = reducer.func
    return reducer


def merges_by_id(channel: Any) -> bool:
    """Returns whether the reducer is LangGraph's own `add_messages`. Any other would have to be called to find out."""
    if _is_a(channel, TranscriptChannel):
        return True
    reducer = reducer_of(channel)
    return reducer is add_messages or reducer is _ADD_MESSAGES_WITH_OPTIONS


def has_reducer(channel: Any) -> bool:
    return not _is_a(channel, LastValue, EphemeralValue, UntrackedValue, AnyValue)


def reducer_name(channel: Any) -> str | None:
    """Returns the reducer's name for display. No logic may depend on it."""
    if not has_reducer(channel):
        return None
    if _is_a(channel, TranscriptChannel):
        return "add_messages"
    reducer = reducer_of(channel)
    name = str(getattr(reducer, "__name__", type(reducer or channel).__name__))
    if getattr(reducer, "__module__", None) == "_operator":
        return f"operator.{name}"
    return "add_messages" if name == "_add_messages" else name


def refusing_channel(error: BaseException) -> str:
    """Returns the key of the channel whose update raised the error, or "" if none did."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "update" and isinstance(channel := frame.f_locals.get("self"), BaseChannel):
            return channel.key
    return ""


@dataclass
class Bookkeeping:
    """The part of a checkpoint that is not state: control channels, versions, and the versions each node has seen."""

    channels: dict[str, Any]
    versions: dict[str, Any]
    seen: dict[str, dict[str, Any]]


def _numbering(versions: dict[str, Any], seen: dict[str, dict[str, Any]]) -> Callable[[Any], dict[str, Any]]:
    """Returns a function that turns channel versions into integers in the same order.

    Each checkpointer has its own type of version, and statereel needs integers to continue a run.
    """
    sample = next(iter(versions.values()), 0)
    if type(sample) is int:
        return dict
    if isinstance(sample, str) and sample.partition(".")[0].isdigit():
        return lambda given: {key: int(str(version).partition(".")[0]) for key, version in given.items()}
    ordered = sorted({version for given in (versions, *seen.values()) for version in given.values()})
    ranks = {version: rank for rank, version in enumerate(ordered, 1)}
    return lambda given: {key: ranks[version] for key, version in given.items()}


def make_checkpoint(id: str | None, values: dict[str, Any], bookkeeping: Bookkeeping) -> Checkpoint:
    """Builds a LangGraph checkpoint from state values and bookkeeping. With no id it gets a new one."""
    checkpoint = _checkpoint.empty_checkpoint()
    checkpoint["id"] = id or checkpoint["id"]
    checkpoint["channel_values"] = {**values, **bookkeeping.channels}
    checkpoint["channel_versions"] = dict(bookkeeping.versions)
    checkpoint["versions_seen"] = {node: dict(seen) for node, seen in bookkeeping.seen.items()}
    return checkpoint


@dataclass
class Channels:
    """A graph's live channels, with the checkpoint that holds their versions."""

    channels: Mapping[str, BaseChannel]
    fields: dict[str, str]
    checkpoint: Checkpoint
    nodes: Mapping[str, Any]
    managed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def restore(cls, graph: Pregel, checkpoint: Checkpoint) -> "Channels":
        """Builds new channels for the graph, holding the checkpoint's values."""
        specs, values = graph.channels, checkpoint["channel_values"]
        real = {
            k: spec.from_checkpoint(values.get(k, MISSING))
            for k, spec in specs.items()
            if isinstance(spec, BaseChannel)
        }
        managed = {key: spec for key, spec in specs.items() if key not in real}
        return cls(real, graph_fields(graph), checkpoint, graph.nodes, managed)

    def values(self) -> dict[str, Any]:
        """Returns the state: each field that has a value, by name."""
        return {name: self.channels[k].get() for k, name in self.fields.items() if self.channels[k].is_available()}

    def key_of(self, name: str) -> str:
        """Returns the key of the channel that holds the field with this name."""
        return next(key for key, other in self.fields.items() if other == name)

    def reducer(self, name: str) -> str | None:
        return reducer_name(self.channels[self.key_of(name)]) if name in self.fields.values() else None

    def changes_nothing_in_place(self, written: Container[str]) -> bool:
        """Returns True if applying writes to these fields calls no code that could change an old value."""
        for key, name in self.fields.items():
            channel = self.channels[key]
            if not type(channel).__module__.startswith("langgraph."):
                return False
            if name in written and has_reducer(channel) and not merges_by_id(channel):
                is_plain = channel.is_available() and type(channel.get()) in (list, dict, str, int, float)
                if not is_plain or reducer_of(channel) not in (operator.add, operator.or_):
                    return False
        return True

    def fields_of_kind(self, kind: type) -> list[str]:
        return [name for key, name in self.fields.items() if _is_a(self.channels[key], kind)]

    def bookkeeping(self) -> Bookkeeping:
        saved = {
            key: channel.checkpoint()
            for key, channel in self.channels.items()
            if key != START and not (key in self.fields and _is_a(channel, *_RESTORED_FROM_VALUE))
        }
        versions, seen = self.checkpoint["channel_versions"], self.checkpoint["versions_seen"]
        numbered = _numbering(versions, seen)
        return Bookkeeping(
            {key: value for key, value in saved.items() if value is not MISSING},
            numbered(versions),
            {node: numbered(its) for node, its in seen.items()},
        )

    def next(self) -> list[str]:
        """Returns the names of the nodes that would run next."""
        tasks = _algo.prepare_next_tasks(
            self.checkpoint,
            [],
            self.nodes,
            self.channels,
            self.managed,
            {"configurable": {}},
            0,
            1,
            for_execution=False,
        )
        return [task.name for task in tasks.values()]

    def state_schemas(self) -> set[type]:
        """Returns the classes that the state is converted to before a node gets it."""
        return {node.mapper.args[0] for node in self.nodes.values() if isinstance(node.mapper, partial)}

    def apply(self, graph: Pregel, tasks: Iterable[tuple[str, list[str], Writes]]) -> None:
        """Applies one step's writes, given as (node, triggers, writes). An edit's writes have no triggers."""
        writes = [
            _algo.PregelTaskWrites((i,), node, values, triggers) for i, (node, triggers, values) in enumerate(tasks)
        ]
        _algo.apply_writes(self.checkpoint, self.channels, writes, _algo.increment, graph.trigger_to_nodes)

    def router_config(self, sink: Writes, step: int, runtime: Runtime, config: dict[str, Any]) -> RunnableConfig:
        """Returns a config with which a router reads these channels and appends its writes to `sink`."""
        scratchpad = _algo._scratchpad(None, [], "", "", None, step, step + 10_000)
        nothing = _algo.PregelTaskWrites((), "", [], [])

        def read(select: Any, fresh: bool = False) -> Any:
            return _algo.local_read(scratchpad, self.channels, self.managed, nothing, select)

        private = {
            names.CONFIG_KEY_SEND: sink.extend,
            names.CONFIG_KEY_READ: read,
            names.CONFIG_KEY_RUNTIME: runtime,
        }
        return {"configurable": config | private}

    @contextmanager
    def watching(self, key: str, saw: Callable[[Any, Any], None]) -> Iterator[None]:
        """Within the block, calls `saw` with each write and the reducer's result. No reducer is called twice."""
        channel: Any = self.channels[key]
        if not isinstance(channel, BinaryOperatorAggregate):
            yield
            return
        slot = "operator" if getattr(channel, "_indexed_reducer", None) is None else "_indexed_reducer"
        real = getattr(channel, slot)

        def spy(left: Any, right: Any, *cache: Any) -> Any:
            result = real(left, right, *cache)
            saw(right, result[0] if cache else result)
            return result

        setattr(channel, slot, spy)
        try:
            yield
        finally:
            setattr(channel, slot, real)
