"""Reads, writes and deletes runs. Each write is one transaction, so a killed process loses no snapshot."""

import json
import math
import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from statereel.errors import Refused, StoreError, unknown
from statereel.model.experiments import Experiment, Sample
from statereel.model.json_text import dumps
from statereel.model.records import (
    Invocation,
    Outcome,
    Parent,
    Snapshot,
    Target,
    UnfinishedStep,
    from_json,
    stopped,
    to_data,
)
from statereel.model.run import Run, RunSummary, Timeline
from statereel.storage.database import Database, home
from statereel.storage.derived import read_derived, save_derived
from statereel.storage.experiments import (
    has_running_experiment,
    read_experiments,
    replace_samples,
    save_experiment,
    save_sample,
)
from statereel.storage.owners import is_alive, this_process
from statereel.storage.pruning import Bound, Pruner, is_being_written, mark_by_hand
from statereel.storage.rows import LINE, Segment, SharedStarts, column_text, length_of
from statereel.storage.run_search import (
    ListedRun,
    Phrase,
    latest_metadata,
    matches_in_messages,
    matches_in_metadata,
    matches_in_names,
    matches_in_settings,
    save_metadata,
    save_searchable,
)
from statereel.storage.stored_run import (
    StoredNodes,
    StoredSnapshots,
    delete_unused_snapshots,
    delete_unused_values,
    saving_values,
    stored_nodes,
)

ABANDONED = stopped("The process that was running this graph ended.")
_RECORD_KINDS: dict[type, str] = {Invocation: "Invocation", UnfinishedStep: "Halt"}
"""The `kind` column of the `records` table. These words are stored, so they stay even if a class is renamed."""
_DAY = 86_400
_DELETED_AT_ONCE = 200
_OWN_END = f"(SELECT max(id) % {LINE} + 1 FROM snapshots WHERE id BETWEEN line * {LINE} AND (line + 1) * {LINE} - 1)"
_SUMMARY = f"SELECT owner, body, inherited, {_OWN_END} FROM runs"


@dataclass(frozen=True)
class StoreActivity:
    """The latest activity in the store. It is cheap to read, so pages poll it to notice what any process has done."""

    stamp: str = ""
    """Changes when a run is created or deleted, and when an invocation begins or ends."""
    graphs: frozenset[str] = frozenset()
    is_recording: bool = False
    run: str | None = None
    """The run that was most recently started or extended."""
    graph: str = ""
    thread: str | None = None
    updated: float = 0.0


def new_run(graph: str, prompt: str = "") -> Run:
    """Returns an empty run with a new id. It is not stored yet."""
    id = new_id()
    return Run(id, graph, tree=id, prompt=prompt[:200], created=time.time())


def new_id() -> str:
    # The letter keeps an id from reading as a number in a shell, a URL or a spreadsheet.
    return "r" + secrets.token_hex(5)


class Store:
    """The runs in a data folder, by default `home()`. Use it in a `with` block, which closes its connection."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self._database = Database(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def is_in_place(self) -> bool:
        """Returns False if the store's file has been deleted or replaced since it was opened."""
        return self._database.is_in_place()

    # Reading

    def summaries(self, tree: str | None = None, graph: str | None = None, limit: int = -1) -> list[RunSummary]:
        """Returns the summaries of all runs, or of those of one tree or graph, newest first."""
        tests = {key: value for key, value in {"tree_id": tree, "graph": graph}.items() if value is not None}
        where = " AND ".join([*(f"{key} = ?" for key in tests), "1"])
        with self._database.transaction() as db:
            rows = db.execute(f"{_SUMMARY} WHERE {where} ORDER BY line DESC LIMIT ?", (*tests.values(), limit))
            return [_summary(*row) for row in rows]

    def count(self) -> int:
        with self._database.transaction() as db:
            return int(db.execute("SELECT count(*) FROM runs").fetchone()[0])

    def size(self) -> int:
        """Returns the bytes that the store's files take on disk."""
        return self._database.size()

    def search(self, text: str) -> dict[str, str]:
        """Returns an excerpt by run id, for the runs that have this text in a name, a setting or a message."""
        phrase = Phrase(text)
        with self._database.transaction() as db:
            matches = matches_in_settings(db, phrase) | matches_in_metadata(db, phrase) | matches_in_names(db, phrase)
            return matches_in_messages(db, phrase, known=matches) | matches

    def listed(self, ids: Iterable[str] | None = None, limit: int = -1) -> list[ListedRun]:
        """Returns these runs, or all runs, with their metadata, newest first."""
        with self._database.transaction() as db:
            if ids is None:
                runs = self.summaries(limit=limit)
            else:
                query = f"{_SUMMARY} WHERE id IN (SELECT value FROM json_each(?)) ORDER BY line DESC LIMIT ?"
                runs = [_summary(*row) for row in db.execute(query, (dumps(list(ids)), limit))]
            return [ListedRun(run, latest_metadata(db, run.id)) for run in runs]

    def latest(self) -> StoreActivity:
        with self._database.transaction() as db:
            return _latest_activity(db)

    def on_thread(self, thread: str, graph: str, limit: int) -> list[RunSummary]:
        """Returns the runs of this thread and graph, most recently written first."""
        query = f"{_SUMMARY} WHERE thread = ? AND graph = ? ORDER BY updated DESC LIMIT ?"
        with self._database.transaction() as db:
            return [_summary(*row) for row in db.execute(query, (column_text(thread), dumps(graph)[1:-1], limit))]

    def summary(self, id: str) -> RunSummary:
        with self._database.transaction() as db:
            row = db.execute(f"{_SUMMARY} WHERE id = ?", (id.encode(errors="replace").decode(),)).fetchone()
        if row is None:
            raise unknown("run", id, [run.id for run in self.summaries(limit=10)])
        return _summary(*row)

    def load(self, id: str) -> Run:
        """Returns a run whose snapshots and values are read when they are first used."""
        with self._database.transaction():
            return self.refresh(Run(**vars(self.summary(id))))

    def load_family(self, id: str) -> list[Run]:
        """Returns the run and then the others of its tree.

        They share one table, and the snapshots they have in common.
        """
        with self._database.transaction():
            run = self.load(id)
            others = [other for other in reversed(self.summaries(tree=run.tree)) if other.id != id]
            shared = _stored(run)
            return [run] + [
                self.refresh(Run(**vars(other), table=run.table, snapshots=shared.until(0))) for other in others
            ]

    def load_into_memory(self, id: str) -> Run:
        """Reads a run into memory, unless it is very large, so that it no longer needs the data folder."""
        with self._database.transaction():
            run = self.load(id)
            run.experiments = self.experiments(id)
            _stored(run).read_ahead()
            if stored_nodes(run.table).is_small():
                run.table.nodes = dict(run.table.nodes.items())
        return run

    def refresh(self, run: Run) -> Run:
        """Updates a loaded run with what has been written since. Snapshots and values are read when first used."""
        with self._database.transaction() as db:
            vars(run).update(vars(self.summary(run.id)))
            line, tree, inherited = _place_of(db, run.id)
            self._attach_table(run, tree)
            self._attach_snapshots(run, line, inherited, run.length)
            (_stored(run).source,) = db.execute("SELECT source FROM runs WHERE line = ?", (line,)).fetchone()
            run.invocations = run.invocations + self._records(db, run.id, Invocation, start=len(run.invocations))
            run.unfinished_steps = run.unfinished_steps + self._records(
                db, run.id, UnfinishedStep, start=len(run.unfinished_steps)
            )
        return run

    def _attach_table(self, run: Run, tree: int, is_new: bool = False) -> None:
        if not isinstance(run.table.nodes, StoredNodes):
            run.table.nodes = StoredNodes(self._database, tree, is_new)
            run.table.nodes.update(run.table.unsaved)
        run.table.nodes.database = self._database

    def _attach_snapshots(self, run: Run, line: int, inherited: list[Segment], length: int) -> None:
        if not isinstance(run.snapshots, StoredSnapshots):
            run.snapshots = StoredSnapshots(self._database, run.table)
        run.snapshots.database = self._database
        run.snapshots.locate(run.id, line, inherited, length)

    def invocations(self, id: str) -> list[Invocation]:
        with self._database.transaction() as db:
            return self._records(db, self.summary(id).id, Invocation)

    def target_of(self, id: str) -> Target | None:
        """Returns the target of the run's last invocation."""
        invocations = self.invocations(id)
        return invocations[-1].target if invocations else None

    def _records(self, db: sqlite3.Connection, run: str, kind: type, start: int = 0) -> list[Any]:
        query = "SELECT body FROM records WHERE run = ? AND kind = ? AND position >= ? ORDER BY position"
        return [from_json(kind, body) for (body,) in db.execute(query, (run, _RECORD_KINDS[kind], start))]

    # Experiments

    def experiments(self, run: str, at: int | None = None, id: str | None = None) -> list[Experiment]:
        """Returns a run's experiments, oldest first. `at` keeps those of one snapshot, and `id` a single one."""
        with self._database.transaction() as db:
            return read_experiments(db, run, at, id)

    def save_experiment(self, run: Run, experiment: Experiment) -> None:
        """Stores a new experiment, or what has changed in one. `add_sample` stores its samples."""
        with self.writing(run) as db:
            save_experiment(db, run.id, experiment)
            mark_by_hand(db, run.id)
            self._update_summary(run.id, lambda summary: replace(summary, pristine=False))

    def experiment(self, run: str, id: str) -> Experiment:
        found = self.experiments(run, id=id)
        if not found:
            raise unknown(f"experiment on run {run} named", id, [item.id for item in self.experiments(run)])
        return found[0]

    def add_sample(self, run: Run, experiment: Experiment, sample: Sample) -> None:
        """Stores a finished sample, which takes the place of the experiment's partial one."""
        with self.writing(run) as db:
            save_sample(db, run.id, experiment.id, sample)
            if experiment.partial:
                experiment.partial = None
                save_experiment(db, run.id, experiment)
        experiment.samples.append(sample)

    def reopen_experiment(self, run: Run, experiment: Experiment) -> None:
        """Stores an experiment that is about to be continued, and its samples anew. Only one process may do that."""
        with self.writing(run) as db:
            if self.experiment(run.id, experiment.id).status == "running":
                raise Refused(f"Experiment {experiment.id} is still running. Wait for it, or stop it first.")
            save_experiment(db, run.id, experiment)
            replace_samples(db, run.id, experiment)

    # Cached results, which can be computed again from a run

    def derived(self, id: str, name: str) -> str | None:
        with self._database.transaction() as db:
            return read_derived(db, id, name)

    def keep_derived(self, id: str, name: str, text: str) -> None:
        """Caches a result for a run. Does nothing if the folder cannot be written or the run has been deleted."""
        with suppress(StoreError), self._database.transaction(write=True) as db:
            save_derived(db, id, name, text)

    # Writing

    def writing(self, run: Run) -> AbstractContextManager[sqlite3.Connection]:
        """Returns a transaction that also saves the run's new values."""
        return saving_values(self._database, run.table)

    def one_transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        """Returns one transaction for several writes. If it fails, the Run objects that were written to are invalid."""
        return self._database.transaction(write=True)

    def create(self, run: Run, source: str | None = None) -> None:
        """Stores a new run that has no snapshots, or a branch that inherits those of a stored run.

        A replay names its `source`, and then stores only what differs from that run.
        """
        inherited = _stored(run).segments() if run.snapshots else []
        with self.writing(run) as db:
            self._attach_snapshots(run, self._insert_run(db, run, inherited, source), inherited, length_of(inherited))
            _stored(run).source = source

    def _insert_run(self, db: sqlite3.Connection, run: Run, inherited: list[Segment], source: str | None = None) -> int:
        """Inserts the run's row and records, and returns its line."""
        query = "SELECT tree FROM runs WHERE tree_id = ? OR id = ? LIMIT 1"
        relative = db.execute(query, (run.tree, source)).fetchone()
        named = run.id, run.tree, dumps(run.graph)[1:-1], column_text(run.thread)
        by_hand = not (run.invocations and run.is_traced)
        row = (*named, run.created, run.created, _owner(run), dumps(inherited), _body(run), source, by_hand)
        line = db.execute("INSERT INTO runs VALUES (NULL,?,0,?,?,?,?,?,?,?,?,?,?)", row).lastrowid
        assert line is not None
        tree = relative[0] if relative else line
        db.execute("UPDATE runs SET tree = ? WHERE line = ?", (tree, line))
        save_searchable(db, run.id, "prompt", run.prompt)
        self._attach_table(run, tree, is_new=not relative)
        for records in (run.invocations, run.unfinished_steps):
            for position, record in enumerate(records):
                _insert_record(db, run, position, record)
        for experiment in run.experiments:
            save_experiment(db, run.id, experiment)
            replace_samples(db, run.id, experiment)
        return line

    def claim(self, run: Run, at: int, cause: str, by_program: bool = False) -> Run:
        """Returns the run that an action at snapshot `at` writes to: this run if `at` is its end, or else a new branch.

        Only a traced program may extend its own thread (`by_program`), since it may take its next turn at any time.
        Call this inside `writing`, with the first write, so that if two users act at once, one of them branches.
        """
        with self.writing(run) as db:
            stored = self.summary(run.id)
            untouched = not self._records(db, run.id, Invocation, start=len(run.invocations))
            is_free = by_program or not (run.thread and run.is_traced and run.invocations[-1].watched)
            if at == stored.length - 1 and stored.status != "running" and untouched and is_free:
                self._update_summary(run.id, lambda summary: replace(summary, pristine=False))
                claimed = run
            else:
                claimed = branch_of(run, at, cause)
                claimed.parent = Parent(self._run_that_recorded(stored, at), at)
                self.create(claimed)
            if not by_program:
                mark_by_hand(db, claimed.id)
            return claimed

    def _run_that_recorded(self, run: RunSummary, at: int) -> str:
        """Returns the run that recorded this snapshot, so that two branches from one snapshot are siblings."""
        family = {other.id: other for other in self.summaries(tree=run.tree)}
        while run.parent and at <= run.parent.at and run.parent.run in family:
            run = family.pop(run.parent.run)
        return run.id

    def add_finished_runs(self, runs: list[Run]) -> None:
        """Stores finished runs from an importer, either all of them or none."""
        shared_starts, timelines = SharedStarts(), {run.id: list(run.snapshots) for run in runs}
        with self._database.transaction(write=True) as db:
            for run in sorted(runs, key=lambda run: run.created):
                snapshots = timelines[run.id]
                with self.writing(run):
                    line = self._insert_run(db, run, inherited=[])
                inherited = shared_starts.place(line, map(id, snapshots))
                db.execute("UPDATE runs SET inherited = ? WHERE line = ?", (dumps(inherited), line))
                stored = StoredSnapshots(self._database, run.table)
                stored.locate(run.id, line, inherited, length_of(inherited))
                for snapshot in snapshots[len(stored) :]:
                    stored.append(snapshot)

    def add_snapshot(self, run: Run, snapshot: Snapshot) -> None:
        snapshots = _stored(run)
        snapshots.database = self._database
        snapshots.append(snapshot)
        run.length = len(run.snapshots)

    def add_record(self, run: Run, record: Invocation | UnfinishedStep) -> None:
        records: list[Any] = run.unfinished_steps if isinstance(record, UnfinishedStep) else run.invocations
        with self.writing(run) as db:
            _insert_record(db, run, len(records), record)
        records.append(record)

    def set_outcome(self, run: Run, outcome: Outcome) -> None:
        run.outcome, run.tally = outcome, None
        with self.writing(run) as db:
            self._update_summary(run.id, lambda stored: replace(stored, outcome=outcome, tally=None))
            db.execute("UPDATE runs SET owner = ?, updated = ? WHERE id = ?", (_owner(run), time.time(), run.id))

    def abandon(self, id: str, outcome: Outcome) -> None:
        """Records why a run ended, if its process died before it could."""
        self._update_summary(id, lambda run: replace(run, outcome=outcome) if run.error == ABANDONED else run)

    def set_tally(self, id: str, tally: dict[str, int]) -> None:
        """Stores the counts of a run's findings."""
        self._update_summary(id, lambda run: replace(run, tally=tally))

    def rename(self, id: str, name: str) -> None:
        with self._database.transaction(write=True) as db:
            self._update_summary(id, lambda run: replace(run, name=name.strip()[:200]))
            mark_by_hand(db, id)

    def set_note(self, id: str, at: int, text: str, replacing: str = "") -> None:
        """Adds a note to a snapshot, or changes or removes the note `replacing`. Other notes there are kept."""

        def noted(run: RunSummary) -> RunSummary:
            lines = run.notes.get(at, "").split("\n")
            lines = [text.strip() if line == replacing else line for line in lines] + [text.strip()]
            notes = run.notes | {at: "\n".join(dict.fromkeys(filter(None, lines)))}
            return replace(run, notes={index: note for index, note in notes.items() if note})

        with self._database.transaction(write=True) as db:
            self._update_summary(id, noted)
            mark_by_hand(db, id)
            # Open pages poll the newest run's time. A tiny change notifies them without reordering the runs.
            db.execute("UPDATE runs SET updated = updated + 1e-5 WHERE id = ?", (_latest_activity(db).run,))

    def _update_summary(self, id: str, change: Callable[[RunSummary], RunSummary]) -> None:
        with self._database.transaction(write=True) as db:
            db.execute("UPDATE runs SET body = ? WHERE id = ?", (_body(change(self.summary(id))), id))

    def delete(self, id: str) -> None:
        """Deletes a run. Its branches keep the snapshots that they inherited, and become branches of its parent."""
        self._database.even_if_full(partial(self._delete, id))
        self._database.even_if_full(self._database.shrink)

    def _delete(self, id: str) -> None:
        with self._database.transaction(write=True) as db:
            run = self.summary(id)
            if run.status == "running":
                raise Refused(f"Run {id} is still running. Stop it, then delete it.")
            self._delete_from_tree(db, [id])

    def older_than(self, days: float) -> list[str]:
        """Returns the ids of the runs that were last written more than `days` days ago and are not running."""
        if not 0 <= days < math.inf:
            raise Refused(f"{days:g} is not a number of days. Give 0 or more, such as 30, or 0.5 for 12 hours.")
        with self._database.transaction() as db:
            query = "SELECT id, owner FROM runs WHERE updated < ? ORDER BY tree, line"
            rows = db.execute(query, (time.time() - days * _DAY,))
            return [id for id, process in rows if not is_alive(process)]

    def delete_older_than(self, days: float) -> list[str]:
        """Deletes old runs and returns their ids. Uses several transactions, so that a recording never waits long."""
        before, ids = time.time() - days * _DAY, self.older_than(days)
        deleted: list[str] = []
        for start in range(0, len(ids), _DELETED_AT_ONCE):
            some = ids[start : start + _DELETED_AT_ONCE]
            self._database.even_if_full(partial(self._delete_unless_written_since, before, some, deleted))
        if deleted:
            self._database.even_if_full(self._database.shrink)
        return deleted

    def pruner(self, bound: Bound) -> Pruner:
        """Returns what deletes the recordings that are beyond the bound."""
        return Pruner(self._database, bound, self._delete_from_tree)

    def _delete_unless_written_since(self, cutoff: float, ids: list[str], deleted: list[str]) -> None:
        with self._database.transaction(write=True) as db:
            families = defaultdict(list)
            query = f"SELECT tree, id FROM runs WHERE +updated < ? AND id IN ({','.join('?' * len(ids))})"
            for tree, id in db.execute(query, (cutoff, *ids)):
                families[tree].append(id)
            for relatives in families.values():
                self._delete_from_tree(db, relatives)
        deleted += [id for relatives in families.values() for id in relatives]

    def _delete_from_tree(self, db: sqlite3.Connection, ids: list[str]) -> None:
        """Deletes runs of one tree, and then the snapshots and values that no remaining run uses."""
        freed: list[Segment] = []
        for id in ids:
            run = self.summary(id)
            line, tree, inherited = _place_of(db, id)
            freed += [*inherited, (line, run.length)]
            db.execute("DELETE FROM runs WHERE id = ?", (id,))
            for other in self.summaries(tree=run.tree):
                if other.parent and other.parent.run == id:
                    other.parent = run.parent and Parent(run.parent.run, min(run.parent.at, other.parent.at))
                    db.execute("UPDATE runs SET body = ? WHERE id = ?", (_body(other), other.id))
        delete_unused_snapshots(db, tree, freed)
        if not is_being_written(db, tree) and not has_running_experiment(db, tree):
            delete_unused_values(db, StoredNodes(self._database, tree))


def branch_of(run: Run, at: int, cause: str) -> Run:
    """Returns a new branch of the run that ends at snapshot `at`. It is not stored yet."""
    unfinished = run.unfinished_step_at(at)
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
        experiments=[],
        snapshots=run.snapshots.until(at + 1) if isinstance(run.snapshots, Timeline) else run.snapshots[: at + 1],
        invocations=run.invocations[:used],
        unfinished_steps=[
            *(other for other in run.unfinished_steps if other.last < at),
            *([unfinished] if unfinished else []),
        ],
    )


def _latest_activity(db: sqlite3.Connection) -> StoreActivity:
    count, line = db.execute("SELECT (SELECT count(*) FROM runs), (SELECT max(line) FROM runs)").fetchone()
    owners = db.execute("SELECT owner, count(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner").fetchall()
    running = sum(runs for process, runs in owners if is_alive(process))
    # A run has nothing to show until its first invocation is stored.
    has_begun = "EXISTS (SELECT 1 FROM records WHERE run = runs.id)"
    query = f"SELECT id, graph, thread, updated FROM runs WHERE {has_begun} ORDER BY updated DESC, line DESC LIMIT 1"
    run, graph, thread, updated = db.execute(query).fetchone() or (None, "", None, 0.0)
    stamp = f"{count} {line} {running} {updated}"
    graphs = frozenset(name for (name,) in db.execute("SELECT DISTINCT graph FROM runs"))
    return StoreActivity(stamp, graphs, is_recording=running > 0, run=run, graph=graph, thread=thread, updated=updated)


def _stored(run: Run) -> StoredSnapshots:
    assert isinstance(run.snapshots, StoredSnapshots)
    return run.snapshots


def _place_of(db: sqlite3.Connection, id: str) -> tuple[int, int, list[Segment]]:
    """Returns a run's line, its tree, and the segments that it inherits."""
    line, tree, inherited = db.execute("SELECT line, tree, inherited FROM runs WHERE id = ?", (id,)).fetchone()
    return line, tree, json.loads(inherited)


def _insert_record(db: sqlite3.Connection, run: Run, position: int, record: object) -> None:
    row = run.id, _RECORD_KINDS[type(record)], position, dumps(to_data(record))
    db.execute("INSERT INTO records VALUES (?,?,?,?)", row)
    if isinstance(record, Invocation):
        save_metadata(db, run.id, run.table, record.call_config)


def _owner(run: RunSummary) -> str | None:
    return this_process() if run.status == "running" else None


def _body(run: RunSummary) -> str:
    return dumps(to_data(run.summary() if isinstance(run, Run) else run))


def _summary(process: str | None, body: str, inherited: str, own_end: int | None) -> RunSummary:
    run = from_json(RunSummary, body)
    run.length = own_end or length_of(json.loads(inherited))
    if run.status == "running" and not is_alive(process):
        run.outcome = Outcome("stopped", error=ABANDONED)
    return run
