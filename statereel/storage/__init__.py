"""Stores runs in one SQLite file in the data folder.

The modules of this package, and the columns of its tables, share these words:

- tree: a run together with all its branches. They share one table of values.
- line: the snapshots that one run recorded itself. A line is identified by that run's row number.
- segment: a range of one line. A branch inherits segments of its ancestors' lines, so no snapshot is copied.
- node: one entry in a table of values (see `statereel.model.values`), not a node of a graph.
"""

from statereel.storage.database import home
from statereel.storage.store import Store

__all__ = ["Store", "home"]
