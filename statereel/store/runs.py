"""Reading and writing runs. Each write is one transaction, so a killed process loses no snapshot."""

import json
import secrets
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from statereel.errors import Refused, unknown
from statereel.model.jsontext import dumps
from statereel.model.records import (
    Halt,
    Invocation,
    Outcome,
    Parent,
    Snapshot,
    Target,
    from_data,
    stopped,
    to_data,
)
from statereel.model.run import Run, RunSummary
from statereel.model.values import Node, Values, refs_in
from statereel.store import owner
from statereel.store.database import Database, home

ABANDONED = stopped("The process that was running this graph ended.")
_SUMMARY = "SELECT owner, body, (SELECT max(position) + 1 FROM timeline WHERE run = runs.id) FROM runs"


def new_run(graph: str, prompt: str = "") -> Run:
    id = new_id()
    return Run(id, graph, tree=id, prompt=prompt[:200], created=time.time())


def new_id() -> str:
    # The letter keeps an id from reading as a number in a shell, a URL or a spreadsheet.
    return "r" + secrets.token_hex(5)


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self._database = Database(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    # Reading

    def summaries(self, tree: str | None = None, graph: str | None = None, limit: int = -1) -> list[RunSummary]:
        """Newest first."""
        tests = {key: value for key, value in {"tree": tree, "graph": graph}.items() if value is not None}
        where = " AND ".join([*(f"{key} = ?" for key in tests), "1"])
        with self._database.transaction() as db:
            rows = db.execute(f"{_SUMMARY} WHERE {where} ORDER BY rowid DESC LIMIT ?", (*tests.values(), limit))
            return [_summary(*row) for row in rows]

    def summary(self, id: str) -> RunSummary:
        with self._database.transaction() as db:
            row = db.execute(f"{_SUMMARY} WHERE id = ?", (id.encode(errors="replace").decode(),)).fetchone()
        if row is None:
            raise unknown("run", id, [run.id for run in self.summaries(limit=10)])
        return _summary(*row)

    def load(self, id: str) -> Run:
        with self._database.transaction():
            return self.refresh(Run(**vars(self.summary(id))))

    def load_family(self, id: str) -> list[Run]:
        """The run, then its relatives. They share one table, and each snapshot that they have in common."""
        with self._database.transaction() as db:
            runs, shared = [self.load(id)], dict[int, Snapshot]()
            others = [other for other in reversed(self.summaries(tree=runs[0].tree)) if other.id != id]
            runs += [self.refresh(Run(**vars(other), table=runs[0].table)) for other in others]
            for run in runs:
                rows = db.execute("SELECT snapshot FROM timeline WHERE run = ? ORDER BY position", (run.id,))
                run.snapshots = [shared.setdefault(row, item) for (row,), item in zip(rows, run.snapshots, strict=True)]
        return runs

    def refresh(self, run: Run) -> Run:
        """Bring a run up to date, reading only the snapshots and values that it lacks."""
        with self._database.transaction() as db:
            vars(run).update(vars(self.summary(run.id)))
            for row, ref, *node in db.execute(
                "SELECT id, ref, kind, text, type, blob, flaw FROM nodes WHERE tree = ? AND id > ? ORDER BY id",
                (run.tree, run.table.read_to),
            ):
                run.table.nodes.setdefault(ref, Node(*node))
                run.table.read_to = row
            for (body,) in db.execute(
                "SELECT body FROM timeline JOIN snapshots ON snapshots.id = snapshot"
                " WHERE run = ? AND position >= ? ORDER BY position",
                (run.id, len(run.snapshots)),
            ):
                run.snapshots.append(from_data(Snapshot, json.loads(zlib.decompress(body))).bind(run.table))
            run.invocations = self._records(db, run.id, Invocation)
            run.halts = self._records(db, run.id, Halt)
        return run

    def invocations(self, id: str) -> list[Invocation]:
        with self._database.transaction() as db:
            return self._records(db, self.summary(id).id, Invocation)

    def target_of(self, id: str) -> Target | None:
        invocations = self.invocations(id)
        return invocations[-1].target if invocations else None

    def _records(self, db: sqlite3.Connection, run: str, kind: type) -> list[Any]:
        query = "SELECT body FROM records WHERE run = ? AND kind = ? ORDER BY position"
        return [from_data(kind, json.loads(body)) for (body,) in db.execute(query, (run, kind.__name__))]

    # Writing

    @contextmanager
    def writing(self, run: Run) -> Iterator[sqlite3.Connection]:
        """One transaction, which also saves the values that the run has gained."""
        with self._database.transaction(write=True) as db:
            yield db
            unsaved = dict(run.table.unsaved)
            db.executemany(
                "INSERT OR IGNORE INTO nodes (tree, ref, kind, text, type, blob, flaw) VALUES (?,?,?,?,?,?,?)",
                [(run.tree, ref, *node) for ref, node in unsaved.items()],
            )
        for ref in unsaved:
            run.table.unsaved.pop(ref, None)

    def create(self, run: Run) -> None:
        with self.writing(run) as db:
            row = (run.id, run.tree, dumps(run.graph)[1:-1], run.created, _owner(run), _body(run))
            db.execute("INSERT INTO runs VALUES (?,?,?,?,?,?)", row)
            for records in (run.invocations, run.halts):
                for position, record in enumerate(records):
                    _insert_record(db, run.id, position, record)

    def claim(self, run: Run, at: int, cause: str) -> Run:
        """The run that an action at snapshot `at` writes to: this one at its end, else a new branch.

        Call it inside `writing`, with the first write, so that of two people acting at once one branches.
        """
        with self.writing(run) as db:
            stored = self.summary(run.id)
            untouched = len(self._records(db, run.id, Invocation)) == len(run.invocations)
            if at == stored.length - 1 and stored.status != "running" and untouched:
                self._amend(run.id, lambda summary: replace(summary, pristine=False))
                return run
            branch = branch_of(run, at, cause)
            branch.parent = Parent(self._maker_of(stored, at), at)
            self.create(branch)
            db.execute(
                "INSERT INTO timeline SELECT ?, position, snapshot FROM timeline WHERE run = ? AND position <= ?",
                (branch.id, run.id, at),
            )
            return branch

    def _maker_of(self, run: RunSummary, at: int) -> str:
        """The run that recorded this snapshot, so that two tries from one snapshot are siblings."""
        family = {other.id: other for other in self.summaries(tree=run.tree)}
        while run.parent and at <= run.parent.at and run.parent.run in family:
            run = family.pop(run.parent.run)
        return run.id

    def add_whole(self, runs: list[Run]) -> None:
        """Finished runs from a reader, all or none."""
        rows: dict[int, int | None] = {}
        with self._database.transaction(write=True) as db:
            for run in sorted(runs, key=lambda run: run.created):
                self.create(run)
                for snapshot in run.snapshots:
                    rows[id(snapshot)] = rows.get(id(snapshot)) or _insert_snapshot(db, run, snapshot)
                    db.execute("INSERT INTO timeline VALUES (?, ?, ?)", (run.id, snapshot.index, rows[id(snapshot)]))

    def add_snapshot(self, run: Run, snapshot: Snapshot) -> None:
        with self.writing(run) as db:
            row = _insert_snapshot(db, run, snapshot)
            db.execute("INSERT INTO timeline VALUES (?, ?, ?)", (run.id, snapshot.index, row))
        run.snapshots.append(snapshot.bind(run.table))
        run.length = len(run.snapshots)

    def add_record(self, run: Run, record: Invocation | Halt) -> None:
        records: list[Any] = run.halts if isinstance(record, Halt) else run.invocations
        with self.writing(run) as db:
            _insert_record(db, run.id, len(records), record)
        records.append(record)

    def set_outcome(self, run: Run, outcome: Outcome) -> None:
        run.outcome, run.tally = outcome, None
        with self.writing(run) as db:
            self._amend(run.id, lambda stored: replace(stored, outcome=outcome, tally=None))
            db.execute("UPDATE runs SET owner = ? WHERE id = ?", (_owner(run), run.id))

    def abandon(self, id: str, outcome: Outcome) -> None:
        """Say why a run ended, on behalf of a process that could not."""
        self._amend(id, lambda run: replace(run, outcome=outcome) if run.error == ABANDONED else run)

    def set_tally(self, id: str, tally: dict[str, int]) -> None:
        self._amend(id, lambda run: replace(run, tally=tally))

    def rename(self, id: str, name: str) -> None:
        self._amend(id, lambda run: replace(run, name=name.strip()[:200]))

    def set_note(self, id: str, at: int, text: str) -> None:
        def noted(run: RunSummary) -> RunSummary:
            return replace(run, notes={index: note for index, note in (run.notes | {at: text.strip()}).items() if note})

        self._amend(id, noted)

    def _amend(self, id: str, change: Callable[[RunSummary], RunSummary]) -> None:
        with self._database.transaction(write=True) as db:
            db.execute("UPDATE runs SET body = ? WHERE id = ?", (_body(change(self.summary(id))), id))

    def delete(self, id: str) -> None:
        """Branches keep every snapshot that they inherited, and move up to the deleted run's parent."""
        with self._database.transaction(write=True) as db:
            run = self.summary(id)
            if run.status == "running":
                raise Refused(f"Run {id} is still running. Stop it, then delete it.")
            db.execute("DELETE FROM runs WHERE id = ?", (id,))
            family = self.summaries(tree=run.tree)
            for other in family:
                if other.parent and other.parent.run == id:
                    other.parent = run.parent and Parent(run.parent.run, min(run.parent.at, other.parent.at))
                    db.execute("UPDATE runs SET body = ? WHERE id = ?", (_body(other), other.id))
            if not any(other.status == "running" for other in family):
                _sweep(db, run.tree)
        self._database.shrink()


def branch_of(run: Run, at: int, cause: str) -> Run:
    halt = run.halt_at(at)
    used = len(run.invocations) if at == len(run.snapshots) - 1 else run.snapshots[at].invocation + 1
    return replace(
        run,
        id=new_id(),
        parent=Parent(run.id, at),
        name="",
        pristine=False,
        cause=cause[:200],
        notes={index: text for index, text in run.notes.items() if index <= at},
        created=time.time(),
        outcome=Outcome("paused"),
        length=at + 1,
        tally=None,
        snapshots=run.snapshots[: at + 1],
        invocations=run.invocations[:used],
        halts=[*(other for other in run.halts if other.last < at), *([halt] if halt else [])],
    )


def _insert_snapshot(db: sqlite3.Connection, run: Run, snapshot: Snapshot) -> int | None:
    body = zlib.compress(dumps(to_data(snapshot)).encode(), 1)
    return db.execute("INSERT INTO snapshots (tree, body) VALUES (?, ?)", (run.tree, body)).lastrowid


def _insert_record(db: sqlite3.Connection, run: str, position: int, record: object) -> None:
    db.execute("INSERT INTO records VALUES (?,?,?,?)", (run, type(record).__name__, position, dumps(to_data(record))))


def _owner(run: RunSummary) -> str | None:
    return owner.this_process() if run.status == "running" else None


def _body(run: RunSummary) -> str:
    return dumps(to_data(run.summary() if isinstance(run, Run) else run))


def _summary(process: str | None, body: str, length: int | None) -> RunSummary:
    run = from_data(RunSummary, json.loads(body))
    run.length = length or 0
    if run.status == "running" and not owner.is_alive(process):
        run.outcome = Outcome("stopped", error=ABANDONED)
    return run


def _sweep(db: sqlite3.Connection, tree: str) -> None:
    """Drop the snapshots and values that no remaining run of the tree points to."""
    db.execute(
        "DELETE FROM snapshots WHERE tree = ?1 AND id NOT IN"
        " (SELECT snapshot FROM timeline JOIN runs ON runs.id = run WHERE tree = ?1)",
        (tree,),
    )
    texts = [
        zlib.decompress(row[0]).decode() for row in db.execute("SELECT body FROM snapshots WHERE tree = ?", (tree,))
    ]
    texts += [row[0] for row in db.execute("SELECT body FROM runs WHERE tree = ?", (tree,))]
    query = "SELECT records.body FROM records JOIN runs ON runs.id = run WHERE tree = ?"
    texts += [row[0] for row in db.execute(query, (tree,))]
    rows = db.execute("SELECT ref, kind, iif(kind IN ('list', 'dict'), text, '') FROM nodes WHERE tree = ?", (tree,))
    table = Values({ref: Node(kind, text) for ref, kind, text in rows})
    used = table.reachable(ref for text in texts for ref in refs_in(text))
    db.executemany("DELETE FROM nodes WHERE tree = ? AND ref = ?", [(tree, ref) for ref in table.nodes.keys() - used])
