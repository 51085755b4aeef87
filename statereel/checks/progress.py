"""One pass of every check over a run, which can be put down as text and taken up again."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Self

from statereel.checks import execution, history, loops, merging, removals, schema, storage
from statereel.checks.check import Check
from statereel.checks.lanes import Lanes
from statereel.checks.reading import is_opened, unfinished_tasks
from statereel.model.records import Finding, Snapshot, from_data, to_data
from statereel.model.run import Run

# Findings at one snapshot are listed in this order.
CHECKS: list[type[Check]] = [
    history.BrokenPairs,
    merging.ConflictingWrites,
    removals.RemovalStored,
    removals.RemovalKeptByParent,
    merging.ListDoubled,
    merging.HistoryResent,
    merging.OverwrittenUnread,
    schema.InvalidState,
    schema.DroppedKey,
    schema.PrivateFieldStreamed,
    execution.MutatedInPlace,
    execution.StaleRead,
    execution.NodeRanAgain,
    loops.RepeatedToolCall,
    storage.NotSerializable,
    storage.LargeField,
]


@dataclass
class _Place:
    seen: int = 0
    lanes: Lanes = field(default_factory=Lanes)
    found: dict[str, tuple[int, Finding]] = field(default_factory=dict)
    """The earliest finding of each fault, with its check's position in CHECKS."""


class Progress:
    def __init__(self, place: _Place | None = None, checks: list[Check] | None = None) -> None:
        self._place = place or _Place()
        self._checks = checks or [kind() for kind in CHECKS]
        self._see, self._see_task, self._end_lane = map(self._overriding, ("see", "see_task", "end_lane"))

    def _overriding(self, method: str) -> list[tuple[int, Any]]:
        return [
            (rank, getattr(check, method))
            for rank, check in enumerate(self._checks)
            if getattr(type(check), method) is not getattr(Check, method)
        ]

    @property
    def seen(self) -> int:
        """How many snapshots."""
        return self._place.seen

    def see(self, run: Run, snapshot: Snapshot) -> None:
        place = self._place
        lane = place.lanes.of(snapshot)
        for rank, see in self._see:
            for finding in see(run, snapshot, lane):
                self._keep(rank, finding)
        for task in snapshot.tasks:
            for rank, see_task in self._see_task:
                for finding in see_task(run, snapshot.index, task):
                    self._keep(rank, finding)
        for ended in place.lanes.ended_by(snapshot, lane):
            for rank, end_lane in self._end_lane:
                for finding in end_lane(ended):
                    self._keep(rank, finding)
        lane.invocation = snapshot.invocation
        place.seen += 1

    def _keep(self, rank: int, finding: Finding) -> None:
        found, fault = self._place.found, _fault(finding)
        if fault not in found or finding.at < found[fault][1].at:
            found.pop(fault, None)
            found[fault] = rank, finding

    def findings(self, run: Run) -> list[Finding]:
        """In timeline order. A fault that a loop repeats is reported where it first shows."""
        whole = self
        if self.seen < len(run.snapshots):
            # On a copy, because what is made of an unsettled snapshot must not be kept.
            whole = Progress.loads(self.dumps()) if self.seen else Progress()
            for index in range(self.seen, len(run.snapshots)):
                whole.see(run, run.snapshots[index])
        first: dict[str, Finding] = {}
        for _, finding in sorted(whole._ranked(run), key=lambda item: (item[1].at, item[0])):
            first.setdefault(_fault(finding), finding)
        return list(first.values())

    def _ranked(self, run: Run) -> Iterable[tuple[int, Finding]]:
        yield from self._place.found.values()
        for at, task in unfinished_tasks(run):
            for rank, see_task in self._see_task:
                yield from ((rank, finding) for finding in see_task(run, at, task))
        for rank, check in enumerate(self._checks):
            yield from ((rank, finding) for finding in check.conclude(run))

    def dumps(self) -> str:
        states = [to_data(check) if is_dataclass(check) else None for check in self._checks]
        return json.dumps([to_data(self._place), states], default=list, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> Self:
        """Raises ValueError or TypeError if `dumps` did not make the text."""
        place, states = json.loads(text)
        checks = [
            from_data(kind, state) if is_dataclass(kind) else kind() for kind, state in zip(CHECKS, states, strict=True)
        ]
        return cls(from_data(_Place, place), checks)


def settled(run: Run) -> int:
    """How many snapshots will mean the same however the run goes on. Saved data ends where it is last."""
    count = len(run.snapshots)
    if count and run.invocations[0].kind == "open" and is_opened(run, run.snapshots[-1]):
        return count - 1
    return count


def _fault(finding: Finding) -> str:
    return repr((finding.code, finding.field, finding.node, finding.subject))
