"""Finds likely state bugs in a run.

check.py explains how to write a check, catalog.py lists the checks, and docs/findings.md explains their findings.
"""

from collections import Counter
from typing import TYPE_CHECKING, Any

from statereel.checks.checker import Checker, CheckProgress, undecided
from statereel.model.records import Finding, to_data
from statereel.model.run import Run

if TYPE_CHECKING:
    from statereel.storage import Store


def findings(run: Run, store: "Store | None" = None) -> list[Finding]:
    """Returns the run's findings in the order of their snapshots.

    Given the store that the run came from, it checks only the snapshots that have not been checked before.
    """
    return Checker(store, run).findings() if store else CheckProgress().findings(run)


def for_player(run: Run, store: "Store | None" = None) -> dict[str, Any]:
    """Returns the findings, and what could not be checked, as the JSON that the player shows."""
    return {"findings": [to_data(finding) for finding in findings(run, store)], "undecided": undecided(run)}


def tally(run: Run) -> dict[str, int]:
    """Checks the run, and returns the number of findings of each severity."""
    return by_severity(findings(run))


def by_severity(found: list[Finding]) -> dict[str, int]:
    return dict(Counter(finding.severity for finding in found))
