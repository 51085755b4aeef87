"""The texts by which a run can be found, kept beside it so that a search need open no run."""

import sqlite3

from statereel.model.jsontext import dumps
from statereel.model.values import Ref, Values
from statereel.store.rows import column_text


def keep_searchable(db: sqlite3.Connection, run: str, name: str, text: str) -> None:
    if text:
        db.execute("INSERT OR REPLACE INTO searchable VALUES (?,?,?)", (run, name, column_text(text)))


def keep_metadata(db: sqlite3.Connection, run: str, table: Values, call_config: Ref | None) -> None:
    """That of the latest invocation which had any."""
    config = table.view(call_config) if call_config else None
    if isinstance(config, dict) and config.get("metadata"):
        keep_searchable(db, run, "metadata", dumps(config["metadata"]))
