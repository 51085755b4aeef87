"""LangGraph's long-term store, wrapped so that its reads and writes show on the task that made them."""

from collections.abc import Iterable
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import BaseStore, GetOp, Op, PutOp, Result, SearchOp

from statereel.engine.recording.evidence import Evidence
from statereel.model.records import StoreAccess


class WatchedStore(BaseStore):
    def __init__(self, store: BaseStore, evidence: Evidence) -> None:
        self._store, self._evidence = store, evidence
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return self._note(ops, self._store.batch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return self._note(ops, await self._store.abatch(ops))

    def _note(self, ops: list[Op], results: list[Result]) -> list[Result]:
        metadata = (var_child_runnable_config.get() or {}).get("metadata")
        for op, result in zip(ops, results, strict=True):
            self._evidence.on_store(metadata, *_describe(op, result))
        return results


def _describe(op: Op, result: Any) -> tuple[StoreAccess, Any]:
    if isinstance(op, PutOp):
        return StoreAccess("delete" if op.value is None else "put", "/".join(op.namespace), op.key), op.value
    if isinstance(op, GetOp):
        return StoreAccess("get", "/".join(op.namespace), op.key), result and result.value
    if isinstance(op, SearchOp):
        found = [{"key": item.key, "value": item.value} for item in result]
        return StoreAccess("search", "/".join(op.namespace_prefix), op.query or ""), found
    return StoreAccess("list", ""), ["/".join(namespace) for namespace in result]
