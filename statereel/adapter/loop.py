"""LangGraph's step loop, as a recorder may see it."""

from typing import Any

from langgraph._internal import _constants as names
from langgraph.constants import START
from langgraph.pregel import _algo, _io, _loop
from langgraph.types import PregelExecutableTask

from statereel.adapter.channels import Channels, field_names
from statereel.adapter.names import Writes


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
