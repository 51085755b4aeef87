"""LangGraph's step loop, as a recorder or a driver may see it."""

from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _config
from langgraph._internal import _constants as names
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINT_NS
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import START
from langgraph.pregel import _algo, _io, _loop
from langgraph.store.base import BaseStore
from langgraph.types import Command, PregelExecutableTask

from statereel.compat.channels import Channels, field_names
from statereel.compat.names import NAMESPACE_KEY, NODE_KEY, PATH_KEY, Writes

# The checkpointer that a driver gives a graph.


class RestoringSaver(BaseCheckpointSaver[int]):
    """Hands each graph and subgraph its starting point. The recorder saves, so `put` need not."""

    def __init__(self, latest: Callable[[str], CheckpointTuple | None]) -> None:
        super().__init__()
        self._latest = latest

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._latest(config["configurable"].get(CONFIG_KEY_CHECKPOINT_NS, ""))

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


# LangGraph's step loop, as a recorder or a driver may see it.

_OF_ONE_CALL = ("checkpoint_id", "checkpoint_ns", "checkpoint_map", "run_id", "run_attempt")
_LIBRARY_METADATA = ("ls_integration", "lc_versions")


def task_id_in(metadata: Any) -> str:
    """The task that a callback's or a config's metadata belongs to."""
    return str((metadata or {}).get(NAMESPACE_KEY, "")).rpartition(":")[2]


def namespace_around(metadata: Any) -> str:
    """The namespace of the graph that this task belongs to."""
    return str(metadata.get(NAMESPACE_KEY, "")).rpartition("|")[0]


def is_node_run(tags: list[str] | None, metadata: dict[str, Any]) -> bool:
    """Whether a chain run is a node's, as against one of the runnables inside it."""
    return any(tag.startswith("graph:step:") for tag in tags or ()) and metadata.get(NODE_KEY) != START


def is_within_called_task(metadata: dict[str, Any]) -> bool:
    return metadata.get(PATH_KEY, (None,))[-1] is True


def update_pairs(command: Command) -> Writes:
    """A command's update, in whichever form it was given."""
    return list(command._update_as_tuples())


def _callers_own(given: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in given.items() if not str(key).startswith(("__", "langgraph_"))}
    # Who called is the one thing of the server's that a graph may rely on.
    kept |= {key: value for key, value in given.items() if str(key).startswith("langgraph_auth_") and value}
    return {key: value for key, value in kept.items() if key not in _OF_ONE_CALL}


class Loop:
    """One call of a graph or subgraph. Make it where the call begins: it reads who is calling."""

    def __init__(self, loop: _loop.PregelLoop) -> None:
        self._loop = loop
        self._fields = field_names(loop.specs, loop.stream_keys)
        configurable = loop.config[names.CONF]
        self.ns: str = configurable.get(names.CONFIG_KEY_CHECKPOINT_NS, "")
        self.has_start = START in loop.nodes
        self.has_checkpointer = loop.checkpointer is not None
        self.store: BaseStore | None = loop.store
        self.is_subgraph: bool = loop.is_nested
        """False for a graph that a node calls on a thread of its own: to LangGraph that is a root."""
        around = (var_child_runnable_config.get() or {}).get("metadata")
        self.caller: str = configurable.get(names.CONFIG_KEY_TASK_ID) or task_id_in(around)
        """The id of the task that called it, if one did."""

    @property
    def state(self) -> Channels:
        loop = self._loop
        return Channels(loop.channels, self._fields, loop.checkpoint, loop.nodes, loop.managed)

    @property
    def step(self) -> int:
        return self._loop.checkpoint_metadata["step"]

    @property
    def source(self) -> str | None:
        """What made the checkpoint that it stands at: "input", "loop", "update" or "fork"."""
        return self._loop.checkpoint_metadata.get("source")

    @property
    def input(self) -> Any:
        return self._loop.input

    def input_writes(self) -> Writes:
        return list(_io.map_input(self._loop.input_keys, self._loop.input))

    @property
    def pending_writes(self) -> list[tuple[str, str, Any]]:
        return list(self._loop.checkpoint_pending_writes)

    def tasks(self) -> list[PregelExecutableTask]:
        """In the order that their writes are applied."""
        tasks = list(getattr(self._loop, "tasks", {}).values())
        return sorted(tasks, key=lambda task: _algo.task_path_str(task.path)) if len(tasks) > 1 else tasks

    def find_task(self, id: str) -> PregelExecutableTask | None:
        return getattr(self._loop, "tasks", {}).get(id)

    # For a call that a program makes. Ask before its first step.

    @property
    def is_restored(self) -> bool:
        return bool(self._loop.checkpoint["channel_versions"])

    @property
    def is_time_travel(self) -> bool:
        """A caller that names a subgraph's checkpoint names those of the graphs around it in a map."""
        configurable = self._loop.config[names.CONF]
        return bool(configurable.get("checkpoint_id") or "" in configurable.get("checkpoint_map", ()))

    @property
    def is_async(self) -> bool:
        return isinstance(self._loop, _loop.AsyncPregelLoop)

    @property
    def parent_checkpoint_id(self) -> str | None:
        parent = self._loop.prev_checkpoint_config
        return parent[names.CONF].get("checkpoint_id") if parent else None

    @property
    def run_id(self) -> UUID | None:
        """That of the chain run whose end is the call's end."""
        return self._loop.manager.run_id if self._loop.manager else None

    @property
    def nodes(self) -> Mapping[str, Any]:
        return self._loop.nodes

    @property
    def context(self) -> Any:
        return getattr(self._loop.config[names.CONF].get(names.CONFIG_KEY_RUNTIME), "context", None)

    @property
    def pauses_before(self) -> list[str]:
        return list(self._loop.interrupt_before)

    def configurable(self) -> dict[str, Any]:
        """Less what LangGraph or an Agent Server put there for this one call."""
        return _callers_own(self._loop.config[names.CONF])

    def call_config(self) -> dict[str, Any]:
        """The rest of the caller's config, as far as it would hold for another call."""
        config = self._loop.config
        metadata = _callers_own(config.get("metadata") or {})
        if metadata.get("thread_id") == config[names.CONF].get("thread_id"):
            metadata.pop("thread_id", None)  # LangGraph copies it there
        if "graph_id" in config[names.CONF] and isinstance(run_id := config[names.CONF].get("run_id"), str):
            metadata["run_id"] = run_id  # an Agent Server's, which a replay gives the graph again
        limit = config.get("recursion_limit")
        given = {
            "metadata": {key: value for key, value in metadata.items() if key not in _LIBRARY_METADATA},
            "tags": list(config.get("tags") or ()),
            "max_concurrency": config.get("max_concurrency"),
            "recursion_limit": None if limit == _config.DEFAULT_RECURSION_LIMIT else limit,
        }
        return {key: value for key, value in given.items() if value}

    # For a driver only

    def save_to(self, saver: BaseCheckpointSaver[Any]) -> None:
        """What it has read from its own checkpointer stays."""
        loop = self._loop
        loop.checkpointer = saver
        loop.checkpointer_put_writes = saver.aput_writes if self.is_async else saver.put_writes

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
