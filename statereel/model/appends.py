"""Strings that are stored as an earlier string with more at its end, which can be read without building them."""

import json

from statereel.model.patches import length_of
from statereel.model.values import Ref, Values


def text_length(table: Values, ref: Ref) -> int:
    """The characters of a leaf's whole JSON."""
    node = table.nodes[ref]
    return length_of(table.patch(ref).parts) if node.base else len(node.text)


def is_string(table: Values, ref: Ref) -> bool:
    if table.kind(ref) != "json":
        return False
    is_patch = ref[0] == "#" and table.nodes[ref].base
    return (table.patch(ref).opening if is_patch else table.text(ref)[0]) == '"'


def as_append(table: Values, ref: Ref) -> tuple[Ref, str] | None:
    """The earlier string and what was added to it, if that is how this value is stored."""
    base = table.nodes[ref].base if ref[0] == "#" else None
    if not base or table.kind(ref) != "json" or not is_string(table, base):
        return None
    match table.patch(ref).parts:
        case [[0, kept], str(rest)] if kept == text_length(table, base) - 1:
            return base, json.loads('"' + rest)
    return None
