"""The long-term store that we give a graph which needs one and has none."""

from functools import cache
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from statereel.model.records import Target


def supplied_store(target: Target | None, items: Any) -> BaseStore:
    return _shared(target.location if target else None)


@cache
def _shared(location: str | None) -> BaseStore:
    return InMemoryStore()
