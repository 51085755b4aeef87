"""Writes a .reel file: a header line and a body, both JSON, in gzip."""

import gzip
import zlib
from base64 import b64encode
from copy import deepcopy
from typing import BinaryIO

from statereel.export.redaction.contents import with_parts
from statereel.model.json_text import dumps
from statereel.model.records import Invocation, to_data
from statereel.model.reel_format import FORMAT, VERSION, ReelBody, ReelNode, ReelRun, checksum, records_in, refs_of
from statereel.model.run import Run


def is_export(file: BinaryIO) -> bool:
    try:
        return f'"{FORMAT}"'.encode() in zlib.decompressobj(wbits=31).decompress(file.read(4_000), 100)
    except zlib.error:
        return False


def write(runs: list[Run]) -> bytes:
    table, body = runs[0].table, ReelBody(runs[0].id, [], [], {})
    positions: dict[int, int] = {}
    for run in sorted(runs, key=lambda run: run.created):
        for snapshot in run.snapshots:
            if positions.setdefault(id(snapshot), len(body.snapshots)) == len(body.snapshots):
                body.snapshots.append(snapshot)
        # These refer to a path and a run on this machine, and are ignored when the file is opened.
        invocations, experiments = deepcopy((run.invocations, run.experiments))
        for invocation in records_in([invocations, experiments], Invocation):
            invocation.target = invocation.answers_from = None
        timeline = [positions[id(item)] for item in run.snapshots]
        body.runs.append(ReelRun(run.summary(), timeline, invocations, run.unfinished_steps, experiments))
    for ref in with_parts(table, refs_of([*body.runs, *body.snapshots])):
        if ref[0] == "#":
            node = table.nodes[ref]
            blob = b64encode(node.blob).decode() if node.blob else None
            body.nodes[ref] = ReelNode(node.kind, node.text, node.type, blob, node.flaw, node.base)
    text = dumps(to_data(body)).encode()
    header = dumps({"format": FORMAT, "version": VERSION, "sha256": checksum(text)}).encode()
    return gzip.compress(header + b"\n" + text, 4, mtime=0)  # a higher level is three times slower on numbers
