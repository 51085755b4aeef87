"""Stores runs in one SQLite file in the data folder.

The modules of this package, and the columns of its tables, share these words:

- tree: a run together with all its branches. They share one table of values. The `tree` column numbers that table,
  which a replay shares with its source too, though it starts a tree of its own (`tree_id`).
- line: the snapshots that one run recorded itself. A line is identified by that run's row number.
- segment: a range of one line. A branch inherits segments of its ancestors' lines, so no snapshot is copied.
- base: the line whose snapshot of the same index a replay's snapshot is compressed against. A base has no base.
- node: one entry in a table of values (see `statereel.model.values`), not a node of a graph.
"""

from statereel.storage.database import home
from statereel.storage.store import Store

__all__ = ["Store", "home"]
