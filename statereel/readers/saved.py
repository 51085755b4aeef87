"""A checkpoint as the readers hand it on, whichever database or file it came from."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class SavedTask:
    """What one task of the following step wrote."""

    id: str = ""
    node: str | None = None
    send: int | None = None
    called: bool = False
    writes: list[tuple[str, Any]] = field(default_factory=list)


@dataclass
class Saved:
    id: str
    parent: str | None = None
    ns: str = ""
    step: int = 0
    source: str = "loop"
    parents: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """The channel of each field that is shown under another name."""
    input: Any = None
    control: dict[str, Any] = field(default_factory=dict)
    """The channels that trigger nodes."""
    next: list[str] = field(default_factory=list)
    seen: dict[str, Any] = field(default_factory=dict)
    unstored: list[str] = field(default_factory=list)
    """Fields with a version and no value, as a DeltaChannel leaves them."""
    made_by: list[SavedTask] = field(default_factory=list)
    """Old releases keep the step's writes with its result."""
    tasks: list[SavedTask] = field(default_factory=list)


@dataclass
class ThreadRow:
    id: str
    checkpoints: int
