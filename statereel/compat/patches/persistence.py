"""Tells a watcher what a task does with the long-term store.

The methods are wrapped on the store's class: a stand-in object would fail the graph's own `isinstance`. Each public
method is wrapped, since some stores pass their work to a background task that no longer knows the caller.
"""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, SearchOp

from statereel.compat.loop import task_id_in
from statereel.compat.task_context import here, watcher_of, working
from statereel.compat.versions import subclasses_of

# Tells a watcher what a task does with the long-term store.

_within: ContextVar[bool] = ContextVar("statereel_within_store", default=False)
_OPS: dict[str, Callable[[dict[str, Any]], Op]] = {
    "get": lambda given: GetOp(given["namespace"], str(given["key"])),
    "put": lambda given: PutOp(given["namespace"], str(given["key"]), given["value"], given.get("index")),
    "delete": lambda given: PutOp(given["namespace"], str(given["key"]), None),
    "search": lambda given: SearchOp(given["namespace_prefix"], query=given.get("query")),
    "list_namespaces": lambda given: ListNamespacesOp(),
}
_PARAMETERS = {"search": ("namespace_prefix",), "batch": ("ops",)}


@cache
def patch_store_class(kind: type) -> None:
    for name in (*_OPS, "batch"):
        for method in (name, f"a{name}"):
            setattr(kind, method, _watched(name, getattr(kind, method)))


def watch_every_class() -> None:
    """A node may use a store that its graph was not compiled with."""
    for kind in subclasses_of(BaseStore):
        if not inspect.isabstract(kind):
            patch_store_class(kind)


def _watched(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def method(store: Any, *args: Any, **kwargs: Any) -> Any:
        with _Use(name, store, args, kwargs) as use:
            return use.gave(use.method(original)(*use.args, **use.kwargs))

    @wraps(original)
    async def async_method(store: Any, *args: Any, **kwargs: Any) -> Any:
        with _Use(name, store, args, kwargs) as use:
            return use.gave(await use.method(original)(*use.args, **use.kwargs))

    return async_method if inspect.iscoroutinefunction(original) else method


class _Use:
    """One call of a store's method. Only the outermost is reported: `put` is itself a `batch`."""

    def __init__(self, name: str, store: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._name, self._store, self.args, self.kwargs = name, store, args, kwargs
        self._watcher = None if _within.get() else watcher_of(None)
        self._metadata = here().metadata if self._watcher else {}
        self._working = working(is_in_a_call=True) if self._watcher else nullcontext()
        if self._watcher and name == "batch":  # the operations may be a generator, which can be read only once
            self.args = tuple(map(list, args))
            self.kwargs = {key: list(ops) for key, ops in kwargs.items()}

    def __enter__(self) -> "_Use":
        self._token = _within.set(True)
        self._working.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._working.__exit__(None, None, None)
        _within.reset(self._token)

    def method(self, original: Callable[..., Any]) -> Callable[..., Any]:
        stand_in = self._watcher.stand_in_for(self._store) if self._watcher else None
        if stand_in is None:
            return partial(original, self._store)
        return getattr(stand_in, f"a{self._name}" if inspect.iscoroutinefunction(original) else self._name)

    def gave(self, result: Any) -> Any:
        if self._watcher and self._metadata:  # a thread that no node handed work to names no task
            self._watcher.guarded(self._report, result)
        return result

    def _report(self, result: Any) -> None:
        assert self._watcher is not None
        parameters = _PARAMETERS.get(self._name, ("namespace", "key", "value", "index"))
        given = dict(zip(parameters, self.args, strict=False)) | self.kwargs
        if self._name == "batch":
            ops, results = given["ops"], result
        else:
            ops, results = [_OPS[self._name](given)], [result]
        self._watcher.store_used(self._store, task_id_in(self._metadata), ops, results)


# Drops what a node writes to a checkpointer, as by `update_state`, where its watcher shields the program's own.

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
