"""Gives the rest of statereel access to LangGraph's private step loop, and to the metadata of its tasks."""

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

_OF_ONE_CALL = ("checkpoint_id", "checkpoint_ns", "checkpoint_map", "run_id", "run_attempt")
_LIBRARY_METADATA = ("ls_integration", "lc_versions")


class RestoringSaver(BaseCheckpointSaver[int]):
    """A checkpointer that gives each graph and subgraph the checkpoint to start from.

    It saves nothing, because the recorder stores every step.
    """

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


def task_id_in(metadata: Any) -> str:
    """Returns the id of the task that a callback's or a config's metadata belongs to."""
    return str((metadata or {}).get(NAMESPACE_KEY, "")).rpartition(":")[2]


def namespace_around(metadata: Any) -> str:
    """Returns the namespace of the graph that the task with this metadata belongs to."""
    return str(metadata.get(NAMESPACE_KEY, "")).rpartition("|")[0]


def is_node_run(tags: list[str] | None, metadata: dict[str, Any]) -> bool:
    """Returns whether a chain run is the node itself, and not one of the runnables inside it."""
    return any(tag.startswith("graph:step:") for tag in tags or ()) and metadata.get(NODE_KEY) != START


def is_within_called_task(metadata: dict[str, Any]) -> bool:
    """Returns whether the metadata belongs to code inside a `@task`."""
    return metadata.get(PATH_KEY, (None,))[-1] is True


def update_pairs(command: Command) -> Writes:
    """Returns a command's update as (field, value) pairs, in whichever form it was given."""
    return list(command._update_as_tuples())


def _callers_own(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entries that the caller gave, without those that LangGraph or a server added for this one call."""
    kept = {key: value for key, value in given.items() if not str(key).startswith(("__", "langgraph_"))}
    # Of all that a server adds, a graph may rely only on who the authenticated user is.
    kept |= {key: value for key, value in given.items() if str(key).startswith("langgraph_auth_") and value}
    return {key: value for key, value in kept.items() if key not in _OF_ONE_CALL}


class Loop:
    """The step loop of one call of a graph or subgraph.

    Create it where that call begins, because it reads the calling task from the current config.
    """

    def __init__(self, loop: _loop.PregelLoop) -> None:
        self._loop = loop
        self._fields = field_names(loop.specs, loop.stream_keys)
        configurable = loop.config[names.CONF]
        self.ns: str = configurable.get(names.CONFIG_KEY_CHECKPOINT_NS, "")
        self.has_start = START in loop.nodes
        self.has_checkpointer = loop.checkpointer is not None
        self.store: BaseStore | None = loop.store
        self.is_subgraph: bool = loop.is_nested
        """False for a graph that a node calls on a separate LangGraph thread, which LangGraph treats as a root."""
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
        """What made the current checkpoint: "input", "loop", "update" or "fork"."""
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
        """Returns the current step's tasks, in the order in which their writes are applied."""
        tasks = list(getattr(self._loop, "tasks", {}).values())
        return sorted(tasks, key=lambda task: _algo.task_path_str(task.path)) if len(tasks) > 1 else tasks

    def find_task(self, id: str) -> PregelExecutableTask | None:
        return getattr(self._loop, "tasks", {}).get(id)

    # For tracing. Read these before the call's first step.

    @property
    def is_restored(self) -> bool:
        """Whether the call starts from a saved checkpoint."""
        return bool(self._loop.checkpoint["channel_versions"])

    @property
    def is_time_travel(self) -> bool:
        """Whether the caller named a checkpoint to start from. For a subgraph's, it does so in `checkpoint_map`."""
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
        """The id of the LangChain run that ends when this call ends."""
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
        """Returns the caller's `configurable`, without what LangGraph or an Agent Server added for this one call."""
        return _callers_own(self._loop.config[names.CONF])

    def call_config(self) -> dict[str, Any]:
        """Returns the other parts of the caller's config that would also apply to another call."""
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

    # For a runner only, since these change the call

    def save_to(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Sends this call's further checkpoints to `saver`. What it has read from its own checkpointer is kept."""
        loop = self._loop
        loop.checkpointer = saver
        loop.checkpointer_put_writes = saver.aput_writes if self.is_async else saver.put_writes

    def pause_before(self, nodes: list[str]) -> None:
        """Adds these nodes to the call's `interrupt_before`."""
        own = self._loop.interrupt_before
        self._loop.interrupt_before = "*" if "*" in nodes or own == "*" else [*own, *nodes]

    def keep_only(self, tasks: list[PregelExecutableTask]) -> None:
        """Leaves the step's other tasks out, unless `tasks` is empty."""
        if tasks:
            self._loop.tasks = {task.id: task for task in tasks}

    def forget_dropped_channels(self) -> None:
        """Drops the versions of channels that the graph no longer has.

        On resuming, such a channel would count as unseen, and the same pause would repeat for ever.
        """
        versions = self._loop.checkpoint["channel_versions"]
        for key in versions.keys() - self._loop.channels.keys():
            del versions[key]

    def start_anew(self) -> None:
        """Makes a subgraph with its own checkpointer take its input, although its parent is resuming."""
        self._loop.config[names.CONF][names.CONFIG_KEY_RESUMING] = False
