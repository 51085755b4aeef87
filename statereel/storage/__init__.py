"""Runs, kept in one SQLite file in the data folder."""

from statereel.storage.database import home
from statereel.storage.store import Store

__all__ = ["Store", "home"]
