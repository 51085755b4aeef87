"""Reads a .reel file (see docs/sharing.md), and validates all of it before any of it is stored.

Anyone may have written the file, and a few bytes in it can expand to a great many, so sizes are checked too.
"""

import json
import time
import zlib
from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import ormsgpack

from statereel.base import limits
from statereel.checks import findings
from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.deltas import length_of
from statereel.model.experiment_plans import MOST_SENTENCES
from statereel.model.experiments import Conclusion
from statereel.model.model_calls import find_call
from statereel.model.records import Invocation, Parent, from_data
from statereel.model.reel_format import FORMAT, VERSION, ReelBody, ReelNode, checksum, records_in, refs_of
from statereel.model.request_changes import RequestChange
from statereel.model.request_diff import changes_made
from statereel.model.run import Run
from statereel.model.sample_outcomes import groupings_of, outcomes_of
from statereel.model.values import EMPTY_LIST, Node, Ref, Values, as_append, is_string, text_length
from statereel.storage.store import new_id
from statereel.view.experiments import variant_diff
from statereel.view.run_payload import run_payload

_LONGEST_BLOB = 2 * limits.VALUE_BYTES
_LARGEST_VALUE = 4 * limits.UNPACKED_BYTES

GZIP_HEADER = b"\x1f\x8b"


def unpack(data: bytes, name: str) -> bytes:
    """Decompresses gzip data, and raises Refused if it is damaged or too large."""
    inflater = zlib.decompressobj(wbits=31)
    try:
        # In pieces, so that a small file cannot use more memory than the limit.
        pieces = [inflater.decompress(data, 1 << 20)]
        while pieces[-1] and not inflater.eof and len(pieces) << 20 <= limits.UNPACKED_BYTES:
            pieces.append(inflater.decompress(inflater.unconsumed_tail, 1 << 20))
    except zlib.error:
        raise Refused(f"{name} is damaged or was altered. Export it again.") from None
    if not inflater.eof and pieces[-1]:
        raise Refused(f"{name} unpacks to more than {limits.UNPACKED_BYTES // 10**6} MB. Export a shorter run.")
    if not inflater.eof or inflater.unused_data:
        raise Refused(f"{name} is cut off, or has extra data at its end. Download or export it again.")
    return b"".join(pieces)


def is_reel(unpacked: bytes) -> bool:
    return unpacked.startswith(b"{") and f'"{FORMAT}"'.encode() in unpacked[:100]


def read_reel(unpacked: bytes, name: str) -> list[Run]:
    """Returns the runs in a decompressed reel, with new ids. The run that was exported comes first."""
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
    data = json_text.parse(json_text.decode(body, name), name)
    try:
        return _runs(from_data(ReelBody, data))
    except Exception:  # the checksum only detects accidents, since anyone can compute one
        raise altered from None


def _runs(body: ReelBody) -> list[Run]:
    table, ids = checked_table(body.nodes), {item.summary.id: new_id() for item in body.runs}
    runs: list[Run] = []
    for item in body.runs:
        run = Run(**vars(item.summary), unfinished_steps=item.halts, experiments=item.experiments, table=table)
        run.id, run.tree, run.pristine, run.tally = ids[run.id], next(iter(ids.values())), False, None
        run.parent = run.parent and Parent(ids[run.parent.run], run.parent.at)
        run.created = time.time() + len(runs) * 1e-6
        # A file must never choose code to run, a server to call or a run to take answers from. Only the user does.
        run.invocations = item.invocations
        for invocation in records_in([run.invocations, run.experiments], Invocation):
            invocation.target, invocation.answers_from, invocation.foreign = None, None, True
        for change in records_in([run.invocations, run.experiments], RequestChange):
            change.endpoint = change.endpoint and change.endpoint.uncalled()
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
        # Display and check the run once now, so that bad data fails here and not later.
        run_payload(run, [])
        findings(run)
        changes_made(run)
        _check_experiments(run, ids)
        runs.append(run)
    return sorted(runs, key=lambda run: run.id != ids[body.first])


def _check_experiments(run: Run, ids: dict[str, str]) -> None:
    """Validates a run's experiments, and marks them as a file's. An invalid one may raise anything."""
    _require(len({experiment.id for experiment in run.experiments}) == len(run.experiments))
    for experiment in run.experiments:
        _require(1 <= len(experiment.variants) <= 2 and 0 <= experiment.at < len(run.snapshots))
        _require((experiment.call or 0) >= 0 and (experiment.kind == "sample" or not experiment.is_whole))
        if not run.view_only and not experiment.is_whole:  # redaction may have removed what implied the call
            find_call(run, experiment.at, experiment.call)
        experiment.is_foreign, experiment.partial = True, None
        experiment.status = "stopped" if experiment.status == "running" else experiment.status
        for position, variant in enumerate(experiment.variants):
            _require(variant.sent or (experiment.is_whole and (variant.invocation or run.view_only)))
            variant.run = variant.run and ids[variant.run]
            variant_diff(run, experiment, position)
        for sample in experiment.samples:
            _require(0 <= sample.variant < len(experiment.variants))
            _require(len(sample.left_out) % 2 == 0 and all(0 <= at <= MOST_SENTENCES for at in sample.left_out))
            _require(sample.graph_run or run.view_only or not experiment.is_whole)
            first = experiment.place_of(experiment.variants[sample.variant])[0] + 1
            for index, snapshot in enumerate(sample.graph_run.snapshots if sample.graph_run else (), first):
                _require(snapshot.index == index)
        for grouping in groupings_of(run.table, experiment):
            outcomes_of(run.table, experiment.samples, grouping)
        conclusion = experiment.conclusion or Conclusion("none")
        _require(all(0 <= tally.hits <= tally.samples for tally in (conclusion.with_cause, conclusion.without_cause)))
        _require(
            bool(conclusion.causes) == (conclusion.verdict == "found") and all(c.places for c in conclusion.causes)
        )


# Validating the value table


def checked_table(nodes: dict[str, ReelNode]) -> Values:
    """Builds a value table from a reel's nodes. An invalid node may raise any kind of exception."""
    validator = _NodeValidator()
    for ref, node in nodes.items():
        blob = None if node.blob is None else b64decode(node.blob)
        validator.add(ref, Node(node.kind, node.text, node.type, blob, node.flaw, node.base))
    return validator.table


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _checked_length(parts: Sequence[Any], new_part: type, base_length: int) -> int:
    """Validates the parts of a patch, and returns the length of the sequence that they make."""
    _require(isinstance(parts, list))
    for part in parts:
        if not isinstance(part, new_part):
            start, end = part
            _require(type(part) is list and type(start) is type(end) is int and 0 <= start < end <= base_length)
    return length_of(parts)


class _NodeValidator:
    """Adds nodes to a table one at a time, validating each against those before it."""

    def __init__(self) -> None:
        self.table = Values()
        self._depths: dict[Ref, int] = {}
        self._blob_lengths: dict[Ref, int] = {}
        self._lists_of_strings = {EMPTY_LIST}
        self._room_to_expand = limits.UNPACKED_BYTES

    def add(self, ref: Ref, node: Node) -> None:
        table = self.table
        table.nodes[ref] = table.unsaved[ref] = node
        _require(ref.startswith("#") and (node.base is None or table.is_leaf(ref)))
        # Each node may point only at earlier ones, so there is no cycle.
        _require(all(child != ref and table.has(child) for child in table.children(ref)))
        if node.kind == "list":
            self._list(ref)
        elif node.kind == "dict":
            self._dict(ref)
        elif node.base is not None:
            self._patch(ref, node, node.base)
        else:
            self._blob_lengths[ref] = len(node.blob or b"")
            self._leaf(ref)
        _require(self._depths.get(ref, 0) <= limits.JSON_NESTING and table.size(ref) <= _LARGEST_VALUE)

    def _list(self, ref: Ref) -> None:
        table = self.table
        base, length, parts = table.parsed(ref)
        _require(base is None or table.kind(base) == "list")
        items = [part for part in parts if isinstance(part, str)]
        kept = _checked_length(parts, str, table.length(base) if base else 0) - length_of(items)
        _require(length == kept + len(items) <= limits.JSON_VALUES)
        self._depths[ref] = max([self._depths.get(base, 1), *(self._depths.get(item, 0) + 1 for item in items)])
        if (base or EMPTY_LIST) in self._lists_of_strings and all(is_string(table, item) for item in items):
            self._lists_of_strings.add(ref)

    def _dict(self, ref: Ref) -> None:
        table = self.table
        keys, values, *module = table.parsed(ref)
        _require(table.kind(keys) == table.kind(values) == "list" and table.length(keys) == table.length(values))
        _require(keys in self._lists_of_strings or all(is_string(table, key) for key in table.items(keys)))
        self._lists_of_strings.add(keys)
        self._depths[ref] = self._depths.get(values, 1)
        if module:  # whether the class may be built is decided later, when a graph is attached
            [name] = module
            _require(isinstance(name, str) and name and table.type(ref))

    def _leaf(self, ref: Ref) -> None:
        value = self.table.view(ref)
        _require(self.table.kind(ref) != "message" or {"type", "id", "content"} <= value.keys())

    def _patch(self, ref: Ref, node: Node, base: Ref) -> None:
        table, patch = self.table, self.table.patch(ref)
        _require(base in self._blob_lengths)  # an earlier leaf
        length = _checked_length(patch.parts, str, text_length(table, base))
        _require(0 < length <= limits.VALUE_BYTES and type(patch.size) is int and length <= patch.size <= 4 * length)
        _require(isinstance(patch.opening, str) and len(patch.opening) == 1)
        blob_parts = ormsgpack.unpackb(node.blob) if node.blob else []
        self._blob_lengths[ref] = _checked_length(blob_parts, bytes, self._blob_lengths[base])
        _require(self._blob_lengths[ref] <= _LONGEST_BLOB)
        if as_append(table, ref):  # this has already parsed the new text
            _require(patch.opening == '"')
        elif length <= self._room_to_expand:
            # Only expanding a patch shows that it is valid JSON, but even a valid reel can be too large to expand all.
            self._room_to_expand -= length
            _require(table.text(ref)[0] == patch.opening)
            self._leaf(ref)
