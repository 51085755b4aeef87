"""A checkpoint as the readers hand it on, whichever database, server or file it came from."""

from dataclasses import dataclass, field
from typing import Any

from statereel.model.graph import GraphInfo


@dataclass
class SavedTask:
    """What one task of the following step wrote."""

    id: str = ""
    node: str | None = None
    send: int | None = None
    called: bool = False
    writes: list[tuple[str, Any]] = field(default_factory=list)


@dataclass
class SavedCall:
    """The call of the graph that made a checkpoint, which only a server keeps."""

    graph: GraphInfo
    input: Any = None
    context: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    call_config: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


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
    call: SavedCall | None = None
    partial: bool = False
    """The data has no control channels and no writes to them: `next` and the tasks are all that it tells."""
