"""Writes a run as the JSON that the command line prints, with the values of every snapshot."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from statereel.base import limits
from statereel.errors import Refused
from statereel.export.sample_table import sample_rows
from statereel.model.calls import call_json
from statereel.model.experiments import Experiment
from statereel.model.json_output import run_head, run_snapshots
from statereel.model.json_text import dumps
from statereel.model.model_calls import model_calls_at
from statereel.model.records import to_data
from statereel.model.run import Run, in_bytes, state_sizes
from statereel.view.experiment_results import experiment_json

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
        yield (",\n" if index else "\n") + dumps(_experiment(run, experiment))
    yield "]}\n"


def _experiment(run: Run, experiment: Experiment) -> dict[str, Any]:
    """Returns an experiment's result, its changes and its samples. A try's one sample is a whole call."""
    samples = sample_rows(run, experiment)
    if experiment.kind == "try":
        node = "".join(found.node for found in model_calls_at(run, experiment.at) if found.number == experiment.call)
        samples = [call_json(run.table, node, experiment.call_of(sample)) for sample in experiment.samples]
    changes = [to_data(variant.change) for variant in experiment.variants]
    return experiment_json(run, experiment) | {"changes": changes, "samples": samples}
