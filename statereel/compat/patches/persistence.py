"""Patches long-term stores and checkpointers, to record a task's use of a store and keep a run from changing them.

A store's methods are patched on its class, because a wrapper object would fail the graph's own `isinstance`. Every
public method is patched, because some stores pass their work to a background task that no longer knows the caller.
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
from statereel.compat.task_context import changed_context, current_context, interceptor_of
from statereel.compat.versions import subclasses_of

_within: ContextVar[bool] = ContextVar("statereel_within_store", default=False)
_OPS: dict[str, Callable[[dict[str, Any]], Op]] = {
    "get": lambda given: GetOp(given["namespace"], str(given["key"])),
    "put": lambda given: PutOp(given["namespace"], str(given["key"]), given["value"], given.get("index")),
    "delete": lambda given: PutOp(given["namespace"], str(given["key"]), None),
    "search": lambda given: SearchOp(given["namespace_prefix"], query=given.get("query")),
    "list_namespaces": lambda given: ListNamespacesOp(),
}
_PARAMETERS = {"search": ("namespace_prefix",), "batch": ("ops",)}

_WRITERS = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")


@cache
def patch_store_class(kind: type) -> None:
    """Patches one store class, so that its calls are reported to the interceptor or sent to the store overlay."""
    for name in (*_OPS, "batch"):
        for method in (name, f"a{name}"):
            setattr(kind, method, _store_method(name, getattr(kind, method)))


def patch_every_store() -> None:
    """Patches every store class, since a node may use a store that its graph was not compiled with."""
    for kind in subclasses_of(BaseStore):
        if not inspect.isabstract(kind):
            patch_store_class(kind)


def _store_method(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def method(store: Any, *args: Any, **kwargs: Any) -> Any:
        with _StoreCall(name, store, args, kwargs) as use:
            return use.gave(use.method(original)(*use.args, **use.kwargs))

    @wraps(original)
    async def async_method(store: Any, *args: Any, **kwargs: Any) -> Any:
        with _StoreCall(name, store, args, kwargs) as use:
            return use.gave(await use.method(original)(*use.args, **use.kwargs))

    return async_method if inspect.iscoroutinefunction(original) else method


class _StoreCall:
    """One call of a store's method. Only the outermost call is reported, since `put` itself calls `batch`."""

    def __init__(self, name: str, store: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._name, self._store, self.args, self.kwargs = name, store, args, kwargs
        self._interceptor = None if _within.get() else interceptor_of(None)
        self._metadata = current_context().metadata if self._interceptor else {}
        self._working = changed_context(is_in_a_call=True) if self._interceptor else nullcontext()
        if self._interceptor and name == "batch":  # the operations may be a generator, which can be read only once
            self.args = tuple(map(list, args))
            self.kwargs = {key: list(ops) for key, ops in kwargs.items()}

    def __enter__(self) -> "_StoreCall":
        self._token = _within.set(True)
        self._working.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._working.__exit__(None, None, None)
        _within.reset(self._token)

    def method(self, original: Callable[..., Any]) -> Callable[..., Any]:
        overlay = self._interceptor.overlay_for(self._store) if self._interceptor else None
        if overlay is None:
            return partial(original, self._store)
        return getattr(overlay, f"a{self._name}" if inspect.iscoroutinefunction(original) else self._name)

    def gave(self, result: Any) -> Any:
        if self._interceptor and self._metadata:  # a thread that no node gave work to has no task
            self._interceptor.guarded(self._report, result)
        return result

    def _report(self, result: Any) -> None:
        assert self._interceptor is not None
        parameters = _PARAMETERS.get(self._name, ("namespace", "key", "value", "index"))
        given = dict(zip(parameters, self.args, strict=False)) | self.kwargs
        if self._name == "batch":
            ops, results = given["ops"], result
        else:
            ops, results = [_OPS[self._name](given)], [result]
        self._interceptor.store_used(self._store, task_id_in(self._metadata), ops, results)


# Checkpointers


def patch_every_checkpointer() -> None:
    """Patches every checkpointer class to drop a node's writes, as by `update_state`, under a store overlay."""
    for kind in subclasses_of(BaseCheckpointSaver):
        _patch_checkpointer_class(kind)


@cache
def _patch_checkpointer_class(kind: type) -> None:
    for name in _WRITERS:
        for method in (name, f"a{name}"):
            if inspect.isfunction(original := vars(kind).get(method)):
                setattr(kind, method, _checkpointer_method(original, returns_config=name == "put"))


def _checkpointer_method(original: Callable[..., Any], returns_config: bool) -> Callable[..., Any]:
    def unsaved(config: Any = None, *_: Any, **__: Any) -> Any:
        return config if returns_config else None

    @wraps(original)
    def method(saver: Any, *args: Any, **kwargs: Any) -> Any:
        return unsaved(*args, **kwargs) if _is_under_overlay() else original(saver, *args, **kwargs)

    @wraps(original)
    async def async_method(saver: Any, *args: Any, **kwargs: Any) -> Any:
        return unsaved(*args, **kwargs) if _is_under_overlay() else await original(saver, *args, **kwargs)

    return async_method if inspect.iscoroutinefunction(original) else method


def _is_under_overlay() -> bool:
    """True only in a node and the threads that it gave work to. Other calls save their checkpoints on threads too."""
    context = current_context()
    return bool(context.metadata) and context.interceptor is not None and context.interceptor.has_store_overlay
