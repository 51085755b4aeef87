"""How snapshots and values are packed into the rows of the store. All of this is part of the stored format."""

import json
import re
import zlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from statereel.model.json_text import dumps
from statereel.model.records import Snapshot, from_json
from statereel.model.run import Outline
from statereel.model.values import Kind, Node, Ref

LINE = 1 << 32
"""The number of row ids reserved for each line: a snapshot's id is `line * LINE + index`."""

KINDS: tuple[Kind, ...] = ("json", "list", "message", "dict", "object")
_MOST_COMPRESSED = 32_000  # as far as zlib looks back
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_HASH = re.compile(r"#[A-Za-z0-9_-]{16}")
# One snapshot is too short to compress well, so zlib gets a preset dictionary of what most snapshots contain.
_PRESET_DICTIONARY = (
    b'"edit":{"label":"","summary":"","update":{"invalid":{"store":[{"op":"put","namespace":"","key":"","labels":["'
    b'"source":"input","source":"edit","replaced":["","removed":["","raw":"#","goto":["","result":"#","called":true,'
    b'"invocation":1,"path":["agent"],"task":"tools:","sends":[null],"parents":{"":"1f","finished":true}}'
    b'"fixed":[["branch:to:__start__","=null"]],"reducer":"operator.add","triggers":["__pregel_push"],"send":0,'
    b'"input":"#","tools":[{"name":"","calls":[{"model":"","messages":"#","tools":"#","usage":{"input_tokens":'
    b',"output_tokens":,"total_tokens":"routed":[["__pregel_tasks","#"]]}]}}"nodes":["model"],"next":["tools"],'
    b'{"index":1,"source":"step","state":{"messages":"#"},"step":1,"nodes":["tools"],"next":["model"],'
    b'"changes":[{"field":"messages","reducer":"add_messages","writes":[{"node":"model","value":"#"}],"before":"#",'
    b'"after":"#","messages":true,"added":["lc_run--"]},{"field":"","writes":[{"node":"","value":"="}],"before":"=",'
    b'"after":"="}],"tasks":[{"node":"","attempts":[{"ms":0.1}]}],"checkpoint":{"id":"1f","control":{"channels":'
    b'{"__pregel_tasks":"=[]","branch:to:model":"=null"},"versions":"={\\"__start__\\":2,\\"messages\\":1,'
    b'\\"__pregel_tasks\\":1,\\"branch:to:model\\":1,\\"branch:to:tools\\":1}","seen":"={\\"__input__\\":{},'
    b'\\"__start__\\":{\\"__start__\\":1},\\"model\\":{\\"branch:to:model\\":1},\\"tools\\":{}}"},"before":{"channels":'
    b'{"__pregel_tasks":"=[]","branch:to:"},"routes":[{"node":"","triggers":["branch:to:"],"routed":[["branch:to:'
    b'","=null"]]}]}}'
)
# A small window, since creating a compressor costs more than using it.
_COMPRESSOR = zlib.compressobj(level=4, wbits=12, memLevel=4, zdict=_PRESET_DICTIONARY)

NODE_COLUMNS = "ref, kind, type, flaw, base, text, blob"
SNAPSHOT_BODIES = f"""
    SELECT own.body, other.body FROM snapshots own
    LEFT JOIN snapshots other ON other.id = own.base * {LINE} + own.id % {LINE}
    WHERE own.id BETWEEN ? AND ? ORDER BY own.id"""
"""Selects the arguments of `snapshot_json` for a range of row ids."""

Segment = tuple[int, int]
"""A line, and the index at which a run stops using it. A segment starts where the one before it ends."""


def pack_snapshot(text: bytes, base: bytes | None = None) -> bytes:
    """Compresses a snapshot's JSON. Given the packed body of its `base`, little but what differs takes space."""
    compressor = _COMPRESSOR.copy() if base is None else zlib.compressobj(memLevel=4, zdict=_dictionary_of(base))
    return compressor.compress(text) + compressor.flush()


def _dictionary_of(base: bytes) -> bytes:
    return snapshot_json(base)[:_MOST_COMPRESSED]


def snapshot_json(body: bytes, base: bytes | None = None) -> bytes:
    """Decompresses a snapshot. It also reads those of version 1, which were compressed without the dictionary."""
    decompressor = zlib.decompressobj(zdict=_PRESET_DICTIONARY if base is None else _dictionary_of(base))
    text = decompressor.decompress(body)
    if not decompressor.eof:
        raise zlib.error("a snapshot is cut short")
    return text


def unpack_snapshot(body: bytes, base: bytes | None = None) -> Snapshot:
    return from_json(Snapshot, snapshot_json(body, base))


def pack_outline(outline: Outline, index: int, earlier: dict[Outline, int]) -> str | int:
    """Returns an outline's JSON, or the index of an earlier snapshot that has the same outline."""
    first = earlier.get(outline, index)
    return first if first < index else dumps(outline)


def extend_outline(outline: list[Outline], packed: str) -> None:
    """Appends the outlines in `packed`, which holds results of `pack_outline` joined by commas."""
    for item in json.loads(f"[{packed}]"):
        if isinstance(item, int):
            outline.append(outline[item])
        else:
            outline.append(Outline._make(tuple(part) if isinstance(part, list) else part for part in item))


def pack_ref(ref: Ref) -> bytes | str:
    """Returns a hash ref as its 12 bytes, and any other ref unchanged."""
    return a2b_base64(ref[1:].replace("-", "+").replace("_", "/")) if _HASH.fullmatch(ref) else ref


def unpack_ref(packed: bytes | str) -> Ref:
    return packed if isinstance(packed, str) else "#" + b2a_base64(packed, newline=False).translate(_URL_SAFE).decode()


def pack_node(ref: Ref, node: Node) -> tuple[Any, ...]:
    """Returns the NODE_COLUMNS of a node. The text is stored as bytes, whose length SQLite knows without reading it."""
    base = pack_ref(node.base) if node.base else None
    text, blob = node.text.encode(), node.blob
    if blob is not None:
        # A blob mostly repeats the node's text, so that serves as zlib's dictionary.
        level = 1 if len(blob) <= _MOST_COMPRESSED else 0
        compressor = zlib.compressobj(level, memLevel=4, zdict=text[-_MOST_COMPRESSED:])
        blob = compressor.compress(blob) + compressor.flush()
    return pack_ref(ref), KINDS.index(node.kind), node.type, node.flaw, base, text, blob


def unpack_node(row: tuple[Any, ...]) -> tuple[Ref, Node]:
    ref, kind, type, flaw, base, text, blob = row
    if blob is not None:
        blob = zlib.decompressobj(zdict=text[-_MOST_COMPRESSED:]).decompress(blob)
    return unpack_ref(ref), Node(KINDS[kind], text.decode(), type, blob, flaw, unpack_ref(base) if base else None)


def column_text(text: str | None) -> str | None:
    """Escapes lone surrogates, which SQLite rejects."""
    return None if text is None else text.encode(errors="backslashreplace").decode()


# Where a run's snapshots are


def cut(segments: list[Segment], end: int) -> list[Segment]:
    """Returns the segments that cover the first `end` snapshots."""
    kept: list[Segment] = []
    for line, until in segments:
        if end > length_of(kept):
            kept.append((line, min(until, end)))
    return kept


def length_of(segments: list[Segment]) -> int:
    """Returns the number of snapshots that these segments cover."""
    return segments[-1][1] if segments else 0


def row_ranges(segments: list[Segment], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yields the first and last row id of each range that holds the snapshots from `start` up to `end`."""
    for line, until in cut(segments, end):
        if start < until:
            yield line * LINE + start, line * LINE + until - 1
            start = until


class SharedStarts:
    """Finds the first snapshots that imported runs have in common, so that they are stored once."""

    def __init__(self) -> None:
        self._lines: dict[tuple[int | None, Hashable], int] = {}

    def place(self, line: int, snapshots: Iterable[Hashable]) -> list[Segment]:
        """Returns the segments that a run inherits from those placed before it. `snapshots` has a key for each one."""
        ends: dict[int, int] = {}
        previous = None
        for index, snapshot in enumerate(snapshots):
            previous = self._lines.setdefault((previous, snapshot), line)
            if previous != line:
                ends[previous] = index + 1
        return list(ends.items())
