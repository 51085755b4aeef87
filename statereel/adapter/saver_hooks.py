"""Drops what a node writes to a checkpointer, as by `update_state`, where its watcher shields the program's own."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from statereel.adapter.subclasses import subclasses_of
from statereel.adapter.surrounding import here

_WRITERS = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")


def guard_every_saver() -> None:
    for kind in subclasses_of(BaseCheckpointSaver):
        _guard_class(kind)


@cache
def _guard_class(kind: type) -> None:
    for name in _WRITERS:
        for method in (name, f"a{name}"):
            if inspect.isfunction(original := vars(kind).get(method)):
                setattr(kind, method, _guarded(original, returns_config=name == "put"))


def _guarded(original: Callable[..., Any], returns_config: bool) -> Callable[..., Any]:
    def unsaved(config: Any = None, *_: Any, **__: Any) -> Any:
        return config if returns_config else None

    @wraps(original)
    def method(saver: Any, *args: Any, **kwargs: Any) -> Any:
        return unsaved(*args, **kwargs) if _is_shielded() else original(saver, *args, **kwargs)

    @wraps(original)
    async def async_method(saver: Any, *args: Any, **kwargs: Any) -> Any:
        return unsaved(*args, **kwargs) if _is_shielded() else await original(saver, *args, **kwargs)

    return async_method if inspect.iscoroutinefunction(original) else method


def _is_shielded() -> bool:
    """Only for a node, and the threads that it hands work to: any other call's checkpoints are saved on threads too."""
    origin = here()
    return bool(origin.metadata) and origin.watcher is not None and origin.watcher.is_shielding
