"""Calls an observer from the step loop.

Streams hand over live references, and only after the next nodes have started; they also leave out
reducers, the order of writes and unknown subgraphs.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as names
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.errors import GraphInterrupt
from langgraph.pregel import _loop

from statereel.adapter.loop import Loop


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
