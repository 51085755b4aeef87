"""Where statereel says no, well above real use. docs/limits.md repeats these."""

FILE_BYTES = 100_000_000
"""A message file or a .reel, as it is on disk or uploaded. Databases are read a thread at a time."""

UNPACKED_BYTES = 250_000_000
VALUE_BYTES = 50_000_000
"""One string, message or other single value. A larger one is recorded as a placeholder."""

NESTING = 60
"""Deeper parts of a value show as a placeholder."""

TANGLE_LINKS = 10_000
"""Among objects that point at each other, links to those that were met already. With more they are a placeholder."""

JSON_NESTING = 200
JSON_VALUES = 5_000_000
"""Parsed JSON takes up to 30 times the room of its text, so a file's size alone does not bound memory."""

UNSTORED_BYTES = 64_000_000
"""What a recorded program holds while storing is behind, and the same again in the process that stores."""

READINGS = 1_000
GENERATED_IDS = 20_000
"""Of one source in one task: readings of a clock or of `random`, and ids from `uuid4`. Further ones are not kept."""

PRINTED_CHARS = 50_000
PRINTED_ENTRIES = 500
"""Of one attempt of a node. An entry is a log record, or consecutive writes to one stream."""
