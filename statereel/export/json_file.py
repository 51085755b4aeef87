"""Writes a run as the JSON that the command line prints, with the values of every snapshot."""

from collections.abc import Iterator
from typing import BinaryIO

from statereel.base import limits
from statereel.errors import Refused
from statereel.model.json_output import experiment_json, run_head, run_snapshots
from statereel.model.json_text import dumps
from statereel.model.run import Run, in_bytes, state_sizes

_SNAPSHOTS = ',"snapshots":[\n'


def is_export(file: BinaryIO) -> bool:
    head = file.readline(limits.UNPACKED_BYTES) if file.read(6) == b'{"id":' else b""
    return head.endswith(_SNAPSHOTS.encode()) and b'"interpreter":' in head and b'"notes":' in head


def write(runs: list[Run]) -> Iterator[bytes]:
    """Yields the file one snapshot at a time. A run that is too large is refused before anything is yielded."""
    run = runs[0]
    size = sum(sum(sizes.values()) for sizes in state_sizes(run.table, run.snapshots))
    if size > limits.UNPACKED_BYTES:
        raise Refused(
            f"With the whole state in each snapshot this run is {in_bytes(size)} of JSON. Export a .reel, or "
            "use show --at."
        )
    return (text.encode() for text in _texts(run))


def _texts(run: Run) -> Iterator[str]:
    yield dumps(run_head(run) | {"notes": run.notes}).removesuffix("}") + _SNAPSHOTS
    for index, snapshot in enumerate(run_snapshots(run, with_values=True)):
        yield (",\n" if index else "") + dumps(snapshot)
    yield '\n],"experiments":['
    for index, experiment in enumerate(run.experiments):
        yield (",\n" if index else "\n") + dumps(experiment_json(run, experiment))
    yield "]}\n"
