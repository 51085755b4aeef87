"""Looks up what the installed libraries have, and provides the classes that only some versions of LangGraph have.

A class that is missing is replaced by an empty one, so `isinstance` can be called with it and matches no real object.
"""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


def find(module: str, name: str) -> Any:
    """Imports a name from a module, or returns None if the installed version does not have it."""
    try:
        return getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None


def subclasses_of(base: type) -> Iterator[type]:
    """Yields every subclass that has been imported so far, at any depth."""
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield kind
        yield from subclasses_of(kind)


@dataclass
class _Overwrite:
    """Marks a write as replacing the whole value, on a LangGraph with no Overwrite. It must never reach a reducer."""

    value: Any


_Overwrite.__name__ = "Overwrite"

Overwrite: Any = find("langgraph.types", "Overwrite") or _Overwrite
HAS_OVERWRITE = Overwrite is not _Overwrite
NO_OVERWRITE = "This LangGraph has no Overwrite, which was added in a 1.0.x release."
DeltaChannel: Any = find("langgraph.channels.delta", "DeltaChannel") or type("DeltaChannel", (), {})
TranscriptChannel: Any = find("langgraph.channels.transcript", "TranscriptChannel") or type("TranscriptChannel", (), {})


def timeout_of(node_or_send: Any) -> Any:
    """Returns the timeout of a node or a `Send`. Older versions have none."""
    return getattr(node_or_send, "timeout", None)
