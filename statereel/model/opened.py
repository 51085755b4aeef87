"""What the readers, which make a run from saved data, and the engine, which goes on from it, both have to know."""

from typing import Any

MESSAGE_FILE_CHECKPOINT = "00000000-0000-6000-8000-000000000000"
"""The checkpoint id of each snapshot of a message file, which does not say where its graph stood."""


def is_deferred(trigger: Any) -> bool:
    """The trigger of a `defer=True` node is saved as a pair: its value, and whether all other nodes have finished."""
    return isinstance(trigger, list | tuple) and len(trigger) == 2 and isinstance(trigger[1], bool)
