"""Noticing cheaply that runs have come, gone or gone on, in whichever process."""

import sqlite3
from dataclasses import dataclass

from statereel.store import owner


@dataclass(frozen=True)
class Latest:
    stamp: str = ""
    """Changes when a run is made or deleted, and when an invocation begins or ends."""
    graphs: frozenset[str] = frozenset()
    is_recording: bool = False
    run: str | None = None
    """The one that was last started or extended."""
    graph: str = ""
    thread: str | None = None
    updated: float = 0.0


def latest_in(db: sqlite3.Connection) -> Latest:
    count, line = db.execute("SELECT (SELECT count(*) FROM runs), (SELECT max(line) FROM runs)").fetchone()
    owners = db.execute("SELECT owner, count(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner").fetchall()
    running = sum(runs for process, runs in owners if owner.is_alive(process))
    # A run has nothing to show until its first invocation is stored.
    has_begun = "EXISTS (SELECT 1 FROM records WHERE run = runs.id)"
    query = f"SELECT id, graph, thread, updated FROM runs WHERE {has_begun} ORDER BY updated DESC, line DESC LIMIT 1"
    run, graph, thread, updated = db.execute(query).fetchone() or (None, "", None, 0.0)
    stamp = f"{count} {line} {running} {updated}"
    graphs = frozenset(name for (name,) in db.execute("SELECT DISTINCT graph FROM runs"))
    return Latest(stamp, graphs, is_recording=running > 0, run=run, graph=graph, thread=thread, updated=updated)
