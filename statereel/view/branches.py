"""A run's family, as the player lists it."""

from collections import Counter
from typing import TypedDict

from statereel.model.run import RunSummary


class Branch(TypedDict):
    id: str
    title: str
    cause: str
    at: int | None
    depth: int
    status: str


def branch_name(run: RunSummary) -> str:
    """Empty for a run that is no branch. A branch stays one when the run that it left is deleted."""
    return run.title if run.parent or run.cause else ""


def branch_tree(family: list[RunSummary]) -> list[Branch]:
    """Depth first, oldest first."""
    ids = {run.id for run in family}
    children: dict[str | None, list[RunSummary]] = {}
    for run in sorted(family, key=lambda run: run.created):
        children.setdefault(run.parent.run if run.parent and run.parent.run in ids else None, []).append(run)
    titles, seen = {}, Counter[str]()
    for run in sorted(family, key=lambda run: run.created):
        seen[run.title] += 1
        titles[run.id] = run.title if seen[run.title] == 1 else f"{run.title} ({seen[run.title]})"
    rows: list[Branch] = []
    todo = [(run, 0) for run in reversed(children.get(None, []))]
    while todo:
        run, depth = todo.pop()
        at = run.parent.at if run.parent else None
        rows.append(
            {
                "id": run.id,
                "title": titles[run.id],
                "cause": run.cause if run.name else "",
                "at": at,
                "depth": depth,
                "status": run.status,
            }
        )
        todo += [(child, depth + 1) for child in reversed(children.get(run.id, []))]
    return rows
