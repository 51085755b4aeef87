"""Runs, kept in one SQLite file in the data folder."""

from statereel.store.database import home
from statereel.store.runs import Store

__all__ = ["Store", "home"]
