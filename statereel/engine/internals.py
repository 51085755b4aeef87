"""Every use of a private LangGraph name. tests/test_internals.py fails when one of them moves.

Streams hand over live references, and only after the next nodes have started; they also leave out
reducers, the order of writes and unknown subgraphs. So the recorder is called from the step loop
itself. The hooks do nothing for a loop whose checkpointer is not a `RecordingSaver`.
"""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, Protocol

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal import _constants as names
from langgraph._internal._runnable import RunnableCallable
from langgraph._internal._typing import MISSING
from langgraph.channels import AnyValue, BaseChannel, BinaryOperatorAggregate, EphemeralValue, LastValue
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.channels.untracked_value import UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple
from langgraph.constants import END, START
from langgraph.errors import GraphInterrupt
from langgraph.graph import _branch
from langgraph.pregel import Pregel, _algo, _checkpoint, _io, _loop
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
from langgraph.runtime import Runtime
from langgraph.types import PregelExecutableTask
from langgraph_sdk.runtime import _ExecutionRuntime

INTERRUPT, RESUME, RETURN, ERROR = names.INTERRUPT, names.RESUME, names.RETURN, names.ERROR
SENDS, ROOT, NULL_TASK = names.TASKS, names.ROOT, names.NULL_TASK_ID
TRIGGER = "branch:to:"
NodeFunction = RunnableCallable
ServerRuntime = _ExecutionRuntime

_ENTRYPOINT_FIELDS = {START: "input", END: "output", names.PREVIOUS: "previous"}
_RESTORED_FROM_VALUE = (
    AnyValue, BinaryOperatorAggregate, DeltaChannel, EphemeralValue, LastValue, TranscriptChannel, UntrackedValue,
)  # fmt: skip

Writes = list[tuple[str, Any]]


def field_names(channels: Mapping[str, Any], stream_keys: str | Sequence[str]) -> dict[str, str]:
    """The channels that are state, each with the name it is shown under."""
    if stream_keys == END and names.PREVIOUS in channels:
        return dict(_ENTRYPOINT_FIELDS)
    keys = [stream_keys] if isinstance(stream_keys, str) else stream_keys
    return {key: "root" if key == ROOT else key for key in keys if key != SENDS}


def graph_fields(graph: Pregel) -> dict[str, str]:
    return field_names(graph.channels, graph.stream_channels_asis)


def reducer_of(channel: Any) -> Any:
    return getattr(channel, "operator", None) or getattr(channel, "reducer", None)


def reducer_name(channel: Any) -> str | None:
    if isinstance(channel, LastValue | EphemeralValue | UntrackedValue | AnyValue):
        return None
    if isinstance(channel, TranscriptChannel):
        return "add_messages"
    reducer = reducer_of(channel)
    while isinstance(reducer, partial):
        reducer = reducer.func
    name = str(getattr(reducer, "__name__", type(reducer or channel).__name__))
    if getattr(reducer, "__module__", None) == "_operator":
        return f"operator.{name}"
    return "add_messages" if name == "_add_messages" else name


def routers_of(node: Any) -> list[Runnable]:
    return [writer for writer in node.writers if not isinstance(writer, ChannelWrite)]


def unmapped_choice(error: Exception) -> str | None:
    """What a router returned, if the error is that its path map has no such key."""
    is_lookup = traceback.extract_tb(error.__traceback__)[-1].filename == _branch.__file__
    return str(error.args[0]) if isinstance(error, KeyError) and is_lookup else None


def edge_count(node: Any) -> int:
    """How many control writes the node's plain edges make."""
    entries = (entry for writer in node.writers if isinstance(writer, ChannelWrite) for entry in writer.writes)
    return sum(isinstance(entry, ChannelWriteEntry) and ":" in entry.channel for entry in entries)


def injected_state(tool_node: Any, tool: str) -> tuple[dict[str, str | None], str | None, bool]:
    """A tool's `InjectedState` parameters, its `ToolRuntime` parameter, and whether it takes the store."""
    injected = tool_node._injected_args[tool]
    return injected.state, injected.runtime, injected.store is not None


@dataclass
class Bookkeeping:
    channels: dict[str, Any]
    versions: dict[str, Any]
    seen: dict[str, dict[str, Any]]


def make_checkpoint(id: str | None, values: dict[str, Any], books: Bookkeeping) -> Checkpoint:
    checkpoint = _checkpoint.empty_checkpoint()
    checkpoint["id"] = id or checkpoint["id"]
    checkpoint["channel_values"] = {**values, **books.channels}
    checkpoint["channel_versions"] = dict(books.versions)
    checkpoint["versions_seen"] = {node: dict(seen) for node, seen in books.seen.items()}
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
        specs, values = graph.channels, checkpoint["channel_values"]
        real = {
            k: spec.from_checkpoint(values.get(k, MISSING))
            for k, spec in specs.items()
            if isinstance(spec, BaseChannel)
        }
        managed = {key: spec for key, spec in specs.items() if key not in real}
        return cls(real, graph_fields(graph), checkpoint, graph.nodes, managed)

    def values(self) -> dict[str, Any]:
        return {name: self.channels[k].get() for k, name in self.fields.items() if self.channels[k].is_available()}

    def key_of(self, name: str) -> str:
        return next(key for key, other in self.fields.items() if other == name)

    def reducer(self, name: str) -> str | None:
        return reducer_name(self.channels[self.key_of(name)]) if name in self.fields.values() else None

    def fields_of_kind(self, kind: type) -> list[str]:
        return [name for key, name in self.fields.items() if isinstance(self.channels[key], kind)]

    def bookkeeping(self) -> Bookkeeping:
        saved = {
            key: channel.checkpoint()
            for key, channel in self.channels.items()
            if key != START and not (key in self.fields and isinstance(channel, _RESTORED_FROM_VALUE))
        }
        return Bookkeeping(
            {key: value for key, value in saved.items() if value is not MISSING},
            dict(self.checkpoint["channel_versions"]),
            {node: dict(seen) for node, seen in self.checkpoint["versions_seen"].items()},
        )

    def next(self) -> list[str]:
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
        """The classes that the state is turned into before a node gets it."""
        return {node.mapper.args[0] for node in self.nodes.values() if isinstance(node.mapper, partial)}

    def apply(self, graph: Pregel, tasks: Iterable[tuple[str, list[str], Writes]]) -> None:
        """One step's writes: node, triggers, writes. With no triggers it is a write from outside."""
        writes = [
            _algo.PregelTaskWrites((i,), node, values, triggers) for i, (node, triggers, values) in enumerate(tasks)
        ]
        _algo.apply_writes(self.checkpoint, self.channels, writes, _algo.increment, graph.trigger_to_nodes)

    def router_config(self, sink: Writes, step: int, runtime: Runtime, config: dict[str, Any]) -> RunnableConfig:
        """Lets a conditional edge read these channels and write to `sink`."""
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
        """Reports each write and the reducer's result. Watching, unlike replaying, calls no reducer twice."""
        channel: Any = self.channels[key]
        if not isinstance(channel, BinaryOperatorAggregate):
            yield
            return
        slot = "operator" if channel._indexed_reducer is None else "_indexed_reducer"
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


class Loop:
    """One call of a graph or subgraph, as the recorder may see it."""

    def __init__(self, loop: _loop.PregelLoop) -> None:
        self._loop = loop
        self._fields = field_names(loop.specs, loop.stream_keys)
        self.ns: str = loop.config[names.CONF].get(names.CONFIG_KEY_CHECKPOINT_NS, "")
        self.parents: dict[str, str] = dict(loop.config[names.CONF].get(names.CONFIG_KEY_CHECKPOINT_MAP, {}))
        self.has_start = START in loop.nodes

    @property
    def state(self) -> Channels:
        loop = self._loop
        return Channels(loop.channels, self._fields, loop.checkpoint, loop.nodes, loop.managed)

    @property
    def step(self) -> int:
        return self._loop.checkpoint_metadata["step"]

    def input_writes(self) -> Writes:
        return list(_io.map_input(self._loop.input_keys, self._loop.input))

    @property
    def pending_writes(self) -> list[tuple[str, str, Any]]:
        return list(self._loop.checkpoint_pending_writes)

    def tasks(self) -> list[PregelExecutableTask]:
        """In the order that their writes are applied."""
        return sorted(self._loop.tasks.values(), key=lambda task: _algo.task_path_str(task.path))

    def pause_before(self, nodes: list[str]) -> None:
        own = self._loop.interrupt_before
        self._loop.interrupt_before = "*" if "*" in nodes or own == "*" else [*own, *nodes]

    def forget_dropped_channels(self) -> None:
        """On resuming, a channel that the code no longer has would count as unseen and repeat a pause for ever."""
        versions = self._loop.checkpoint["channel_versions"]
        for key in versions.keys() - self._loop.channels.keys():
            del versions[key]

    def start_anew(self) -> None:
        """A subgraph that keeps its own history takes its input, though the parent is resuming."""
        self._loop.config[names.CONF][names.CONFIG_KEY_RESUMING] = False


def send_index(task: PregelExecutableTask) -> int | None:
    kind, index = task.path[:2]
    return index if kind == names.PUSH and isinstance(index, int) else None


def is_called(task: PregelExecutableTask) -> bool:
    """A `@task` that a node called."""
    return task.path[0] == names.PUSH and task.path[-1] is True


class Observer(Protocol):
    def took_input(self) -> None: ...
    def before_tasks(self) -> None: ...
    def tasks_ready(self) -> None: ...
    def converted(self, returned: Any, written: Any) -> None: ...
    def step(self, apply: Callable[[], None]) -> None: ...
    def left(self, error: BaseException | None) -> None: ...


class RecordingSaver(BaseCheckpointSaver[int]):
    """Marks a call as recorded and hands it its starting point. The recorder saves, so `put` need not."""

    def __init__(self, observe: Callable[[Loop], Observer], latest: Callable[[str], CheckpointTuple | None]) -> None:
        super().__init__()
        self.observe, self._latest = observe, latest

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._latest(config["configurable"].get(names.CONFIG_KEY_CHECKPOINT_NS, ""))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    def put(self, config: RunnableConfig, *_: Any, **__: Any) -> RunnableConfig:
        return config

    async def aput(self, config: RunnableConfig, *_: Any, **__: Any) -> RunnableConfig:
        return config

    def put_writes(self, *_: Any, **__: Any) -> None:
        pass

    async def aput_writes(self, *_: Any, **__: Any) -> None:
        pass


def _hook(name: str) -> Callable[[Callable[..., Any]], None]:
    def install(around: Callable[..., Any]) -> None:
        original = getattr(_loop.PregelLoop, name)

        @wraps(original)
        def method(loop: Any, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(loop.checkpointer, RecordingSaver):
                return original(loop, *args, **kwargs)
            if "_observer" not in vars(loop):
                loop._observer = loop.checkpointer.observe(Loop(loop))
            return around(loop._observer, partial(original, loop, *args, **kwargs), loop, *args)

        setattr(_loop.PregelLoop, name, method)

    return install


@_hook("_first")
def _first(observer: Observer, original: Callable[[], Any], loop: Any) -> Any:
    before = loop.checkpoint["id"]
    updated = original()
    if loop.checkpoint["id"] != before:
        observer.took_input()
    return updated


@_hook("tick")
def _tick(observer: Observer, original: Callable[[], bool], loop: Any) -> bool:
    observer.before_tasks()
    more = original()
    if more:
        observer.tasks_ready()
    return more


@_hook("put_writes")
def _put_writes(observer: Observer, original: Callable[[], None], loop: Any, _: str, writes: Any) -> None:
    returned = list(writes)
    original()
    for (_, before), (_, after) in zip(returned, list(writes), strict=False):
        if before is not after:
            observer.converted(before, after)


@_hook("after_tick")
def _after_tick(observer: Observer, original: Callable[[], None], loop: Any) -> None:
    paused: list[GraphInterrupt] = []

    def apply() -> None:
        try:
            original()
        except GraphInterrupt as interrupt_after:  # the step itself is complete
            paused.append(interrupt_after)

    observer.step(apply)
    if paused:
        raise paused[0]


@_hook("_suppress_interrupt")
def _leave(observer: Observer, original: Callable[[], Any], loop: Any, _: Any, error: Any, *__: Any) -> Any:
    observer.left(error)
    return original()
