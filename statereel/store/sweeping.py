"""Dropping what no run points to any more."""

import json
import sqlite3
from collections.abc import Iterator

from statereel.model.values import Ref, Values, refs_in
from statereel.store.lines import Stretch
from statereel.store.nodes import StoredNodes
from statereel.store.rows import LINE, snapshot_json, unpack_ref


def _used_lines(db: sqlite3.Connection, tree: int) -> dict[int, int]:
    """How far into each line the tree's runs reach."""
    ends: dict[int, int] = {}
    for own, inherited in db.execute("SELECT line, inherited FROM runs WHERE tree = ?", (tree,)):
        for line, until in [*json.loads(inherited), (own, LINE)]:
            ends[line] = max(until, ends.get(line, 0))
    return ends


def sweep_snapshots(db: sqlite3.Connection, tree: int, freed: list[Stretch]) -> None:
    ends = _used_lines(db, tree)
    for line, _ in freed:
        unused = line * LINE + ends.get(line, 0), (line + 1) * LINE - 1
        db.execute("DELETE FROM snapshots WHERE id BETWEEN ? AND ?", unused)


def sweep_values(db: sqlite3.Connection, nodes: StoredNodes) -> None:
    if not _used_lines(db, nodes.tree):
        db.execute("DELETE FROM nodes WHERE tree = ?", (nodes.tree,))
        return
    used = Values(nodes).reachable(_roots(db, nodes.tree))
    stored = db.execute("SELECT id, ref FROM nodes WHERE tree = ?", (nodes.tree,))
    db.executemany("DELETE FROM nodes WHERE id = ?", [(id,) for id, ref in stored if unpack_ref(ref) not in used])


def _roots(db: sqlite3.Connection, tree: int) -> Iterator[Ref]:
    for line, until in _used_lines(db, tree).items():
        query = "SELECT body FROM snapshots WHERE id BETWEEN ? AND ?"
        for (body,) in db.execute(query, (line * LINE, line * LINE + until - 1)):
            yield from set(refs_in(snapshot_json(body).decode()))
    for query in (
        "SELECT body FROM runs WHERE tree = ?",
        "SELECT records.body FROM records JOIN runs ON runs.id = run WHERE tree = ?",
    ):
        for (body,) in db.execute(query, (tree,)):
            yield from refs_in(body)
