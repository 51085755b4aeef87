"""Likely state bugs, found by reading a run. Each file is one family; docs/findings.md lists the codes."""

from collections import Counter
from collections.abc import Callable, Iterable

from statereel.checks import execution, history, loops, merging, schema, storage
from statereel.model.records import Finding
from statereel.model.run import Run

_CHECKS: list[Callable[[Run], Iterable[Finding]]] = [
    history.broken_pairs,
    merging.conflicting_writes,
    merging.remove_not_applied,
    merging.list_doubled,
    merging.history_resent,
    merging.overwritten_unread,
    schema.invalid_state,
    schema.dropped_key,
    schema.private_field_streamed,
    execution.mutated_in_place,
    execution.stale_read,
    execution.node_ran_again,
    loops.repeated_tool_call,
    storage.not_serializable,
    storage.large_field,
]


def findings(run: Run) -> list[Finding]:
    """In timeline order. A fault that a loop repeats is reported where it first shows."""
    first: dict[tuple[object, ...], Finding] = {}
    for finding in sorted((item for check in _CHECKS for item in check(run)), key=lambda item: item.at):
        first.setdefault((finding.code, finding.field, finding.node, finding.subject), finding)
    return list(first.values())


def tally(run: Run) -> dict[str, int]:
    return dict(Counter(finding.severity for finding in findings(run)))
