"""Likely state bugs, found in one pass over a run. catalog.py lists the checks, and docs/findings.md their codes."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from statereel.checks.checker import Checker, Progress, undecided
from statereel.model.records import Finding, to_data
from statereel.model.run import Run

if TYPE_CHECKING:
    from statereel.storage import Store


def findings(run: Run, store: "Store | None" = None) -> list[Finding]:
    """In timeline order. Given the store that the run came from, only snapshots not yet checked are read."""
    return Checker(store, run).findings() if store else Progress().findings(run)


def for_player(run: Run, store: "Store | None" = None) -> dict[str, Any]:
    return {"findings": [to_data(finding) for finding in findings(run, store)], "undecided": undecided(run)}


def tally(run: Run) -> dict[str, int]:
    return by_severity(findings(run))


def by_severity(found: list[Finding]) -> dict[str, int]:
    return dict(Counter(finding.severity for finding in found))
