"""Reads and writes a run's experiments. Each sample is a row of its own, so a killed process loses no paid answer."""

import sqlite3
from dataclasses import dataclass, replace

from statereel.errors import Gone
from statereel.model.experiments import Experiment, Sample
from statereel.model.json_text import dumps
from statereel.model.records import from_json, stopped, to_data
from statereel.storage.owners import is_alive, this_process

_EXPERIMENT = "Experiment"
"""The `kind` of an experiment's row in the `records` table. That of its samples is "Sample" and its id."""
_ABANDONED = replace(stopped("It was stopped before it had finished."), advice="")


@dataclass
class _Row:
    experiment: Experiment
    """Without its samples."""
    owner: str | None = None
    """The process that is running it."""


def _sample_kind(id: str) -> str:
    return f"Sample {id}"


def read_experiments(db: sqlite3.Connection, run: str, at: int | None, id: str | None) -> list[Experiment]:
    """Returns a run's experiments with their samples, oldest first. `at` and `id` narrow them down."""
    query = "SELECT body FROM records WHERE run = ? AND kind = ? ORDER BY position"
    rows = [from_json(_Row, body) for (body,) in db.execute(query, (run, _EXPERIMENT))]
    chosen = [row for row in rows if at in (None, row.experiment.at) and id in (None, row.experiment.id)]
    for row in chosen:
        experiment = row.experiment
        experiment.samples = [
            from_json(Sample, body) for (body,) in db.execute(query, (run, _sample_kind(experiment.id)))
        ]
        if experiment.status == "running" and not is_alive(row.owner):
            experiment.status, experiment.error = "stopped", _ABANDONED
    return [row.experiment for row in chosen]


def save_experiment(db: sqlite3.Connection, run: str, experiment: Experiment) -> None:
    """Adds an experiment, or replaces the one that has its id. Its samples are not written."""
    body = dumps(
        to_data(_Row(replace(experiment, samples=[]), this_process() if experiment.status == "running" else None))
    )
    query = "UPDATE records SET body = ? WHERE run = ? AND kind = ? AND json_extract(body, '$.experiment.id') = ?"
    if not db.execute(query, (body, run, _EXPERIMENT, experiment.id)).rowcount:
        _append(db, run, _EXPERIMENT, body)


def save_sample(db: sqlite3.Connection, run: str, experiment: str, sample: Sample) -> None:
    _append(db, run, _sample_kind(experiment), dumps(to_data(sample)))


def replace_samples(db: sqlite3.Connection, run: str, experiment: Experiment) -> None:
    db.execute("DELETE FROM records WHERE run = ? AND kind = ?", (run, _sample_kind(experiment.id)))
    for sample in experiment.samples:
        save_sample(db, run, experiment.id, sample)


def _append(db: sqlite3.Connection, run: str, kind: str, body: str) -> None:
    position = "(SELECT coalesce(max(position) + 1, 0) FROM records WHERE run = ?1 AND kind = ?2)"
    if not db.execute(
        f"INSERT INTO records SELECT id, ?2, {position}, ?3 FROM runs WHERE id = ?1", (run, kind, body)
    ).rowcount:
        raise Gone(f"Run {run} has been deleted.")


def has_running_experiment(db: sqlite3.Connection, tree: int) -> bool:
    """Returns whether a process is still adding to an experiment on one of the tree's runs."""
    rows = "records JOIN runs ON runs.id = run WHERE tree = ? AND kind = ?"
    query = f"SELECT json_extract(records.body, '$.owner') FROM {rows}"
    return any(is_alive(owner) for (owner,) in db.execute(query, (tree, _EXPERIMENT)).fetchall())
