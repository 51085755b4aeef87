"""Standard output, whose reader may go away, as `head` does. The command then ends quietly, with its own status."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import typer

from statereel.errors import Refused
from statereel.model.contract import run_head, run_snapshots
from statereel.model.run import Run


def write(pieces: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:  # as Windows reports it
            raise
        # What is still in the buffer would fail again as Python exits.
        with open(os.devnull, "w", encoding="utf-8") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def print_json(data: Any) -> None:
    write([json.dumps(data), "\n"])


def print_run_json(run: Run, with_writes: bool, more: dict[str, Any] | None = None) -> None:
    """A snapshot at a time, so that no length of run fills the memory."""
    write(_run_pieces(run, with_writes, more or {}))


def _run_pieces(run: Run, with_writes: bool, more: dict[str, Any]) -> Iterator[str]:
    head = run_head(run) | more
    error = head.pop("error")
    yield json.dumps(head).removesuffix("}") + ', "snapshots": ['
    try:
        for index, snapshot in enumerate(run_snapshots(run, with_writes=with_writes)):
            yield (", " if index else "") + json.dumps(snapshot)
    except Refused as refusal:
        # The run was deleted meanwhile, say. `error` comes last so that the one document can still tell.
        yield f'], "error": {json.dumps({"message": str(refusal)})}}}\n'
        raise typer.Exit(2) from None
    yield f'], "error": {json.dumps(error)}}}\n'
