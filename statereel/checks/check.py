"""What a check is. docs/findings.md says how to write one."""

from collections.abc import Iterable

from statereel.checks.lanes import Lane
from statereel.model.records import Finding, Snapshot, Task
from statereel.model.run import Run


class Check:
    """Sees each snapshot once, in order. It overrides the methods that it needs, and yields findings from them.

    One that must remember something is a dataclass, whose fields are stored as JSON between snapshots.
    Only `conclude` may depend on `run.halts` or on the run's length, because those change as the run goes on.
    """

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        return ()

    def see_task(self, run: Run, at: int, task: Task) -> Iterable[Finding]:
        """Each task of snapshot `at`, and of a step after it that did not finish. This must remember nothing."""
        return ()

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        """A call of a subgraph is over, so what was kept for it can go."""
        return ()

    def conclude(self, run: Run) -> Iterable[Finding]:
        """What holds if the run ends here, and may not once it has gone on. This must change nothing."""
        return ()
