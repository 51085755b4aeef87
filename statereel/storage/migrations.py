"""The store's format. Version N is the result of the first N migrations, so add new ones and never change one."""

import json
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import suppress

from statereel.model.json_text import dumps
from statereel.model.run import Outline, outline_of
from statereel.model.values import Node, Values
from statereel.storage import rows
from statereel.storage.rows import SharedStarts, length_of
from statereel.storage.run_search import save_metadata, save_searchable

_VERSION_1 = [
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        tree TEXT NOT NULL,
        graph TEXT NOT NULL,
        created REAL NOT NULL,
        owner TEXT,
        body TEXT NOT NULL
    )""",
    "CREATE INDEX runs_by_tree ON runs (tree)",
    """CREATE TABLE snapshots (
        id INTEGER PRIMARY KEY,
        tree TEXT NOT NULL,
        body BLOB NOT NULL
    )""",
    "CREATE INDEX snapshots_by_tree ON snapshots (tree)",
    """CREATE TABLE timeline (
        run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        snapshot INTEGER NOT NULL,
        PRIMARY KEY (run, position)
    ) WITHOUT ROWID""",
    """CREATE TABLE records (
        run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        kind TEXT NOT NULL,
        position INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, kind, position)
    )""",
    """CREATE TABLE nodes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        tree TEXT NOT NULL,
        ref TEXT NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        type TEXT NOT NULL,
        blob BLOB,
        flaw TEXT,
        UNIQUE (tree, ref)
    )""",
]

_VERSION_2 = [
    """CREATE TABLE runs (
        line INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        tree INTEGER NOT NULL, -- the line of the first run of its family
        tree_id TEXT NOT NULL,
        graph TEXT NOT NULL,
        thread TEXT,
        created REAL NOT NULL,
        updated REAL NOT NULL, -- when an invocation or an edit last began or ended
        owner TEXT,
        inherited TEXT NOT NULL, -- JSON: the stretches of other lines that come before its own
        body TEXT NOT NULL
    )""",
    "CREATE INDEX runs_by_tree ON runs (tree)",
    "CREATE INDEX runs_by_tree_id ON runs (tree_id)",
    "CREATE INDEX runs_by_graph ON runs (graph)",
    "CREATE INDEX runs_by_thread ON runs (thread, graph) WHERE thread IS NOT NULL",
    "CREATE INDEX runs_by_update ON runs (updated)",
    """CREATE TABLE snapshots (
        id INTEGER PRIMARY KEY, -- line * 2^32 + index
        outline NOT NULL, -- JSON, or the index of an earlier snapshot that has the same
        body BLOB NOT NULL
    )""",
    """CREATE TABLE records (
        run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
        kind TEXT NOT NULL,
        position INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, kind, position)
    )""",
    """CREATE TABLE nodes (
        id INTEGER PRIMARY KEY,
        tree INTEGER NOT NULL,
        ref BLOB NOT NULL,
        kind INTEGER NOT NULL,
        type TEXT NOT NULL,
        flaw TEXT,
        base BLOB,
        text BLOB NOT NULL,
        blob BLOB,
        UNIQUE (tree, ref)
    )""",
    """CREATE TABLE derived (
        run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
        name TEXT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (run, name)
    )""",
    """CREATE TABLE searchable (
        run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
        name TEXT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (run, name)
    )""",
]

_VERSION_3 = [
    "ALTER TABLE runs ADD COLUMN source TEXT",  # the id of the run that it replays
    "ALTER TABLE runs ADD COLUMN by_hand INTEGER NOT NULL DEFAULT 1",  # 0 if only a traced program has written to it
    "ALTER TABLE snapshots ADD COLUMN base INTEGER",
]


def _to_version_1(db: sqlite3.Connection) -> None:
    for statement in _VERSION_1:
        db.execute(statement)


def _to_version_2(db: sqlite3.Connection) -> None:
    db.execute("DROP INDEX runs_by_tree")
    for name in ("runs", "snapshots", "records", "nodes"):
        db.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
    for statement in _VERSION_2:
        db.execute(statement)
    trees: dict[str, int] = {}
    shared_starts = SharedStarts()
    old_runs = db.execute("SELECT id, tree, graph, created, owner, body FROM old_runs ORDER BY rowid")
    for line, (id, tree, graph, created, owner, body) in enumerate(old_runs, 1):
        query = "SELECT snapshot FROM timeline WHERE run = ? ORDER BY position"
        inherited = shared_starts.place(line, db.execute(query, (id,)))
        summary = {}
        with suppress(ValueError):
            summary = json.loads(body)
        thread = rows.column_text(summary.get("thread"))
        row = (line, id, trees.setdefault(tree, line), tree, graph, thread, created, created, owner, dumps(inherited))
        db.execute("INSERT INTO runs VALUES (?,?,?,?,?,?,?,?,?,?,?)", (*row, body))
        save_searchable(db, id, "prompt", summary.get("prompt", ""))
        with suppress(ValueError, KeyError):  # a damaged run must not stop the others from migrating
            _copy_metadata(db, id, tree)
        _copy_snapshots(db, id, line, start=length_of(inherited))
    db.execute("INSERT INTO records SELECT * FROM old_records")
    old_nodes = db.execute("SELECT tree, ref, kind, text, type, blob, flaw FROM old_nodes ORDER BY id")
    db.executemany(
        f"INSERT INTO nodes (tree, {rows.NODE_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)",
        ((trees[tree], *rows.pack_node(ref, Node(*node))) for tree, ref, *node in old_nodes if tree in trees),
    )
    for name in ("timeline", "old_records", "old_nodes", "old_snapshots", "old_runs"):
        db.execute(f"DROP TABLE {name}")


def _copy_metadata(db: sqlite3.Connection, run: str, tree: str) -> None:
    query = "SELECT body FROM old_records WHERE run = ? AND kind = 'Invocation' ORDER BY position"
    for (body,) in db.execute(query, (run,)).fetchall():
        table, config = Values(), json.loads(body).get("call_config")
        todo = [config] if config else []
        while todo:
            ref = todo.pop()
            node = db.execute("SELECT kind, text FROM old_nodes WHERE tree = ? AND ref = ?", (tree, ref)).fetchone()
            if node and ref not in table.nodes:
                table.nodes[ref] = Node(*node)
                todo += table.children(ref)
        save_metadata(db, run, table, config)


def _copy_snapshots(db: sqlite3.Connection, run: str, line: int, start: int) -> None:
    first_with: dict[Outline, int] = {}
    query = (
        "SELECT position, body FROM timeline JOIN old_snapshots ON id = snapshot"
        " WHERE run = ? AND position >= ? ORDER BY position"
    )
    for index, body in db.execute(query, (run, start)):
        try:
            outline = outline_of(rows.unpack_snapshot(body))
        except (zlib.error, ValueError):
            packed: str | int = "damaged"  # reading this run will report it; the other runs still migrate
        else:
            packed = rows.pack_outline(outline, index, first_with)
            first_with.setdefault(outline, index)
        db.execute("INSERT INTO snapshots VALUES (?,?,?)", (line * rows.LINE + index, packed, body))


def _to_version_3(db: sqlite3.Connection) -> None:
    for statement in _VERSION_3:
        db.execute(statement)
    for line, id, body in db.execute("SELECT line, id, body FROM runs").fetchall():
        with suppress(zlib.error, ValueError):  # a damaged run counts as made by hand, so it is never pruned
            if _is_only_traced(db, line, id, json.loads(body)):
                db.execute("UPDATE runs SET by_hand = 0 WHERE line = ?", (line,))


def _is_only_traced(db: sqlite3.Connection, line: int, run: str, summary: dict[str, object]) -> bool:
    query = "SELECT kind, body FROM records WHERE run = ? AND kind != 'Halt'"
    calls: list[dict[str, object]]
    calls = [json.loads(body) if kind == "Invocation" else {} for kind, body in db.execute(query, (run,))]
    if summary.get("name") or summary.get("notes") or not calls:
        return False
    if not all(call.get("watched") and not call.get("foreign") for call in calls):
        return False
    # An edit is no invocation. It is the run's last snapshot, unless a call that was not traced came after it.
    query = "SELECT body FROM snapshots WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
    last = db.execute(query, (line * rows.LINE, (line + 1) * rows.LINE - 1)).fetchone()
    edit = last and json.loads(rows.snapshot_json(last[0])).get("edit")
    return not edit or edit.get("origin", "person") != "person"


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_to_version_1, _to_version_2, _to_version_3]
