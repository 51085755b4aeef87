"""Reads a .reel file (docs/sharing.md). All of it is checked before any of it is stored."""

import json
import time
import zlib
from dataclasses import replace

from statereel import limits
from statereel.checks import findings
from statereel.errors import Refused
from statereel.model import jsontext
from statereel.model.records import Parent, from_data
from statereel.model.reelfile import FORMAT, VERSION, ReelBody, checksum
from statereel.model.run import Run
from statereel.model.walk import refs_of
from statereel.readers.reel_values import checked_table
from statereel.store.runs import new_id
from statereel.view.payload import run_payload

GZIP_HEADER = b"\x1f\x8b"


def unpack(data: bytes, name: str) -> bytes:
    inflater = zlib.decompressobj(wbits=31)
    try:
        # In pieces, so that a small file cannot make us hold more than the limit.
        pieces = [inflater.decompress(data, 1 << 20)]
        while pieces[-1] and not inflater.eof and len(pieces) << 20 <= limits.UNPACKED_BYTES:
            pieces.append(inflater.decompress(inflater.unconsumed_tail, 1 << 20))
    except zlib.error:
        raise Refused(f"{name} is damaged or was altered. Export it again.") from None
    if not inflater.eof and pieces[-1]:
        raise Refused(f"{name} unpacks to more than {limits.UNPACKED_BYTES // 10**6} MB. Export a shorter run.")
    if not inflater.eof or inflater.unused_data:
        raise Refused(f"{name} is cut off, or has been added to. Download or export it again.")
    return b"".join(pieces)


def is_reel(unpacked: bytes) -> bool:
    return unpacked.startswith(b"{") and f'"{FORMAT}"'.encode() in unpacked[:100]


def read_reel(unpacked: bytes, name: str) -> list[Run]:
    altered = Refused(f"{name} is damaged or was altered. Export it again.")
    first, _, body = unpacked.partition(b"\n")
    try:
        header = json.loads(first)
        version = int(header["version"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise altered from None
    if version > VERSION:
        raise Refused(
            f"{name} is a version {version} reel, from a newer statereel; this one reads up to {VERSION}. Upgrade."
        )
    if header.get("sha256") != checksum(body):
        raise altered
    data = jsontext.parse(jsontext.decode(body, name), name)
    try:
        return _runs(from_data(ReelBody, data))
    except Exception:  # a checksum shows accidents only; anyone can make one
        raise altered from None


def _runs(body: ReelBody) -> list[Run]:
    table, ids = checked_table(body.nodes), {item.summary.id: new_id() for item in body.runs}
    runs: list[Run] = []
    for item in body.runs:
        run = Run(**vars(item.summary), halts=item.halts, table=table)
        run.id, run.tree, run.pristine, run.tally = ids[run.id], next(iter(ids.values())), False, None
        run.parent = run.parent and Parent(ids[run.parent.run], run.parent.at)
        run.created = time.time() + len(runs) * 1e-6
        # Only the person who starts statereel names code to run, a server to call or a run to draw answers from.
        run.invocations = [replace(each, target=None, answers_from=None, foreign=True) for each in item.invocations]
        run.snapshots = [body.snapshots[position].bind(table) for position in item.timeline]
        if run.status == "running":
            run.outcome.status = "stopped"
        indexes = [snapshot.index for snapshot in run.snapshots]
        if (
            indexes != list(range(len(indexes)))
            or not run.invocations
            or not all(map(table.has, refs_of([item, *run.snapshots])))
        ):
            raise ValueError(run.id)
        # What can be shown and checked now can be later.
        run_payload(run, [])
        findings(run)
        runs.append(run)
    return sorted(runs, key=lambda run: run.id != ids[body.first])
