"""The checkpointer that a driver gives a graph."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINT_NS
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple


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
