"""The shape of a .reel file, which docs/sharing.md documents."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from statereel.model.records import Halt, Invocation, Snapshot
from statereel.model.run import RunSummary
from statereel.model.values import Kind

FORMAT = "statereel.reel"
VERSION = 2


class ReelNode(NamedTuple):
    """A Node, with its blob in base64."""

    kind: Kind
    text: str
    type: str
    blob: str | None
    flaw: str | None
    base: str | None = None
    """Version 1 has none."""


@dataclass
class ReelRun:
    summary: RunSummary
    timeline: list[int]
    """Positions in the body's snapshots, which branches share."""
    invocations: list[Invocation]
    halts: list[Halt] = field(default_factory=list)


@dataclass
class ReelBody:
    first: str
    runs: list[ReelRun]
    snapshots: list[Snapshot]
    nodes: dict[str, ReelNode]
    """Each after the nodes that it points to."""


def checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
