"""Finding runs by their names, metadata, context and `configurable`, without opening any run."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from statereel.model.jsontext import dumps
from statereel.model.run import RunSummary
from statereel.model.values import Ref, Values
from statereel.store.message_search import TreeNodes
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


def _as_pairs(value: Any) -> str:
    return ", ".join(_pairs(value))


def _pairs(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _pairs(item, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and value:
        for item in value:
            yield from _pairs(item, key)
    else:
        text = value if isinstance(value, str) else dumps(value)
        yield f"{key}={text}" if key else text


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


def matches_in_settings(db: sqlite3.Connection, phrase: Phrase) -> dict[str, str]:
    """By run, in the context and `configurable` of any invocation. Runs that share a value have it read once."""
    query = """
        SELECT run, tree, records.body FROM records JOIN runs ON runs.id = run
        WHERE kind = 'Invocation' AND (instr(records.body, '"context"') OR instr(records.body, '"config"'))
            AND json_valid(records.body)"""
    found: dict[str, str] = {}
    matches: dict[Ref, str] = {}
    for run, tree, body in db.execute(query):
        invocation = json.loads(body)
        for key, name in (("context", "context"), ("config", "configurable")):
            if run in found or not (ref := invocation.get(key)):
                continue
            if ref not in matches:
                pairs = _pairs(Values(TreeNodes(db, tree)).view(ref))
                matches[ref] = next(filter(None, map(phrase.around, pairs)), "")
            if matches[ref]:
                found[run] = f"{name}: {matches[ref]}"
    return found
