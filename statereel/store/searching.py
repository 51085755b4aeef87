"""Finding runs by their names and metadata, which are kept beside them so that a search need open no run."""

import hashlib
import json
import sqlite3
from dataclasses import dataclass
from typing import Any

from statereel.model.jsontext import dumps
from statereel.model.run import RunSummary
from statereel.model.values import Ref, Values
from statereel.store.phrase import Phrase
from statereel.store.rows import column_text


@dataclass
class Listed:
    run: RunSummary
    metadata: str
    """That of the latest invocation which had any, as key=value pairs."""


def keep_searchable(db: sqlite3.Connection, run: str, name: str, text: str) -> None:
    if text:
        db.execute("INSERT OR REPLACE INTO searchable VALUES (?,?,?)", (run, name, column_text(text)))


def keep_metadata(db: sqlite3.Connection, run: str, table: Values, call_config: Ref | None) -> None:
    """The latest is named "metadata". Each different one before it is kept once, with its hash after that name."""
    config = table.view(call_config) if call_config else None
    if not isinstance(config, dict) or not config.get("metadata"):
        return
    text = dumps(config["metadata"])
    query = "SELECT text FROM searchable WHERE run = ? AND name = 'metadata' AND text != ?"
    for (earlier,) in db.execute(query, (run, text)).fetchall():
        keep_searchable(db, run, f"metadata {hashlib.sha256(earlier.encode()).hexdigest()[:16]}", earlier)
    keep_searchable(db, run, "metadata", text)


def latest_metadata(db: sqlite3.Connection, run: str) -> str:
    row = db.execute("SELECT text FROM searchable WHERE run = ? AND name = 'metadata'", (run,)).fetchone()
    return _as_pairs(json.loads(row[0])) if row else ""


def _as_pairs(value: Any, key: str = "") -> str:
    if isinstance(value, dict) and value:
        return ", ".join(_as_pairs(item, f"{key}.{name}" if key else name) for name, item in value.items())
    if isinstance(value, list) and value:
        return ", ".join(_as_pairs(item, key) for item in value)
    return f"{key}={value if isinstance(value, str) else dumps(value)}"


def matches_in_names(db: sqlite3.Connection, phrase: Phrase) -> dict[str, str]:
    """By run. An id counts only from its start, or any number would be found in some."""
    found = {}
    for id, body in db.execute(f"SELECT id, body FROM runs WHERE {phrase.sql('body')}", phrase.parameters):
        summary = json.loads(body)
        for key in ("thread", "name", "cause", "graph", "prompt"):
            if around := phrase.around(summary.get(key) or ""):
                found[id] = f"{'branch' if key == 'cause' else key}: {around}"
                break
        if len(phrase.folded) > 3 and id.startswith(phrase.folded):
            found[id] = f"id: {id}"
    return found


def matches_in_metadata(db: sqlite3.Connection, phrase: Phrase) -> dict[str, str]:
    found: dict[str, str] = {}
    query = f"SELECT run, text FROM searchable WHERE name >= 'metadata' AND name < 'n' AND {phrase.sql('text')}"
    for run, text in db.execute(query, phrase.parameters):
        if run not in found and (around := phrase.around(_as_pairs(json.loads(text))) or phrase.around(text)):
            found[run] = f"metadata: {around}"
    return found
