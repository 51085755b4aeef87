"""The long-term store that statereel supplies to a graph which needs one and has none."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.store.base import BaseStore, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore

from statereel.errors import Refused
from statereel.loading.definition import Definition
from statereel.loading.importing import import_target
from statereel.model import json_text
from statereel.model.records import Target
from statereel.project.langgraph_json import read_text
from statereel.project.targets import is_project, split_spec

# What each graph's last run left: by file or module for a target, else by the object that was passed to the Python API.
_left_by_location: dict[Any, "SuppliedStore"] = {}
_left_by_object: WeakKeyDictionary[Any, "SuppliedStore"] = WeakKeyDictionary()


class SuppliedStore(InMemoryStore):
    """An in-memory store that can list its items.

    Its initial items are embedded only at the first semantic search, because embedding may cost a request.
    """

    supports_ttl = True  # as under `langgraph dev`, a time to live is accepted and nothing expires

    def __init__(self, items: list[PutOp], index: Any = None) -> None:
        super().__init__(index=index)
        self._lock = threading.Lock()
        self._items: dict[tuple[tuple[str, ...], str], PutOp] = {}
        self._unindexed: set[tuple[tuple[str, ...], str]] = set()
        self._note(items)
        self._unindexed.update(self._items)
        super().batch([item._replace(index=False) for item in self._items.values()])

    def items(self) -> list[PutOp]:
        with self._lock:
            return list(self._items.values())

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        if due := self._due(ops):
            super().batch(due)
        results = super().batch(ops)
        self._note(ops, indexed=due)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        if due := self._due(ops):
            await super().abatch(due)
        results = await super().abatch(ops)
        self._note(ops, indexed=due)
        return results

    def _due(self, ops: list[Op]) -> list[PutOp]:
        """Returns the items that must be embedded before these operations run."""
        if not self.index_config or not any(isinstance(op, SearchOp) and op.query for op in ops):
            return []
        with self._lock:
            return [item for key, item in self._items.items() if key in self._unindexed]

    def _note(self, ops: Iterable[Op], indexed: Iterable[PutOp] = ()) -> None:
        puts = [op for op in ops if isinstance(op, PutOp)]
        with self._lock:
            for op in puts:
                if op.value is None:
                    self._items.pop((op.namespace, op.key), None)
                else:
                    self._items[op.namespace, op.key] = op
            self._unindexed -= {(op.namespace, op.key) for op in (*puts, *indexed)}


def supplied_store(definition: Definition, items: list[PutOp] | None) -> BaseStore:
    """Returns a new store with these items. If `items` is None, it has what the graph's last run in this process
    left.
    """
    target = definition.target
    if items is None:
        earlier = None
        with suppress(TypeError):  # an object that is not a graph is refused later, with its own message
            earlier = _left_by_location.get(target.location) if target else _left_by_object.get(definition.thing)
        items = earlier.items() if earlier else []
    return SuppliedStore(items, _index(target) if target and is_project(target.location) else None)


def leave_for_next_run(definition: Definition, store: SuppliedStore) -> None:
    """Keeps the store's items for the graph's next run, as an Agent Server's store outlasts a thread."""
    if definition.target:
        _left_by_location[definition.target.location] = store
    else:
        _left_by_object[definition.thing] = store


def _index(target: Target) -> dict[str, Any] | None:
    """Returns the `store.index` setting of a langgraph.json, with its `embed` imported if that names a function."""
    path = Path(target.location)
    store = json_text.parse(read_text(path), str(path)).get("store")
    index = store.get("index") if isinstance(store, dict) else None
    if not index or (isinstance(index, dict) and "embed" not in index):
        return None  # nothing to embed with, so it is a plain store
    if not isinstance(index, dict) or not isinstance(index.get("embed"), str):
        raise Refused(f'"store.index" in {path} needs "embed": a model such as "openai:name", or "./file.py:name".')
    location, attribute, is_file = split_spec(index["embed"])
    if not is_file:
        return index
    file = str((path.parent / location).resolve())
    module, _ = import_target(replace(target, location=file, attribute=attribute))
    if not attribute or not hasattr(module, attribute):
        raise Refused(f'{file} has no {attribute or "name after a colon"}, which "store.index.embed" in {path} needs.')
    return index | {"embed": getattr(module, attribute)}
