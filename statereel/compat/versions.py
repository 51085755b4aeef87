"""Classes that not every LangGraph has. One that is missing gets a stand-in, which no graph can hold."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


def find(module: str, name: str) -> Any:
    """None if this LangGraph has no such name."""
    try:
        return getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None


def subclasses_of(base: type) -> Iterator[type]:
    """Those that have been imported, at any depth."""
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield kind
        yield from subclasses_of(kind)


@dataclass
class _Overwrite:
    """Lets a request or an earlier run say "the whole value". It must never reach a reducer."""

    value: Any


_Overwrite.__name__ = "Overwrite"

Overwrite: Any = find("langgraph.types", "Overwrite") or _Overwrite
HAS_OVERWRITE = Overwrite is not _Overwrite
NO_OVERWRITE = "This LangGraph has no Overwrite, which came during 1.0."
DeltaChannel: Any = find("langgraph.channels.delta", "DeltaChannel") or type("DeltaChannel", (), {})
TranscriptChannel: Any = find("langgraph.channels.transcript", "TranscriptChannel") or type("TranscriptChannel", (), {})


def timeout_of(node_or_send: Any) -> Any:
    return getattr(node_or_send, "timeout", None)
