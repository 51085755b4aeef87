"""The sizes beyond which statereel refuses or shortens something. All are well above real use, and docs/limits.md
repeats them.
"""

FILE_BYTES = 100_000_000
"""A message file or a .reel, as it is on disk or uploaded. Databases are read a thread at a time."""

UNPACKED_BYTES = 250_000_000
VALUE_BYTES = 50_000_000
"""One string, message or other single value. A larger one is recorded as a placeholder."""

NESTING = 60
"""Deeper parts of a value show as a placeholder."""

SUBGRAPH_LEVELS = 50
"""How deep subgraphs may nest. Each level is three levels of JSON in the graph's description."""

TANGLE_LINKS = 10_000
"""The most repeated references among objects that point at each other. With more, they are shown as a placeholder."""

JSON_NESTING = 200
JSON_VALUES = 5_000_000
"""Parsed JSON takes up to 30 times the room of its text, so a file's size alone does not bound memory."""

UNSTORED_BYTES = 64_000_000
"""The most that a traced program queues while the collector is behind. The collector may hold as much again."""

READINGS = 1_000
GENERATED_IDS = 20_000
"""How many readings of one clock or of `random`, and how many ids from `uuid4`, are recorded for one task."""

PRINTED_CHARS = 50_000
PRINTED_ENTRIES = 500
"""How much output is kept for one attempt of a node. An entry is a log record, or consecutive writes to one stream."""
