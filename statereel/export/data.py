"""The run as the command line prints it, with every snapshot's values."""

from statereel import limits
from statereel.errors import Refused
from statereel.model.contract import run_json, snapshot_json
from statereel.model.jsontext import dumps
from statereel.model.run import Run
from statereel.model.sizes import field_sizes, in_bytes


def write(runs: list[Run]) -> bytes:
    run = runs[0]
    size = sum(sum(series) for lane in run.lanes().values() for series in field_sizes(run.table, lane).values())
    if size > limits.UNPACKED_BYTES:
        raise Refused(
            f"With the whole state in each snapshot this run is {in_bytes(size)} of JSON. Export a .reel, or "
            "use show --at."
        )
    # A snapshot at a time: as Python objects the whole would take several times the room.
    snapshots = b",\n".join(dumps(snapshot_json(run, snapshot)).encode() for snapshot in run.snapshots)
    head = {key: value for key, value in run_json(run).items() if key != "snapshots"} | {"notes": run.notes}
    return dumps(head)[:-1].encode() + b',"snapshots":[\n' + snapshots + b"\n]}\n"
