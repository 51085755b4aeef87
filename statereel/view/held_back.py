"""Chooses the values to send, so that a long history opens as fast as a short one.

At first a long list is sent without its items, which are held back. The player fetches them when it draws them, or
else in the background.
"""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from statereel.model.records import Snapshot
from statereel.model.values import Node, Ref, Values

LONG_LIST = 64
SCREENFUL = 28
"""The rows that the message list draws in a window of ordinary height."""


class Selection(NamedTuple):
    """The values to send now, and the items that can wait, oldest first."""

    nodes: dict[Ref, Node]
    held_back: list[Ref]


def select_values(table: Values, roots: Iterable[Ref], sent: Container[Ref], *, holds_back: bool = False) -> Selection:
    """Selects what a player that has `sent` needs in order to read `roots`."""
    nodes: dict[Ref, Node] = {}
    long_lists, todo = [], list(roots)
    while todo:
        ref = todo.pop()
        if ref[0] != "#" or ref in nodes or ref in sent or ref not in table.nodes:
            continue
        node = table.nodes[ref]
        if holds_back and node.kind == "list" and table.length(ref) > LONG_LIST:
            long_lists.append(ref)
            continue
        nodes[ref] = node
        if node.kind == "dict" and holds_back:
            keys, values = table.children(ref)
            nodes |= select_values(table, [keys], sent).nodes
            todo.append(values)
        elif not node.base:
            todo.extend(table.children(ref))
    for ref in [ref for ref, node in nodes.items() if node.base]:
        _add_bases(table, ref, nodes, sent)
    items: list[Ref] = []
    for link in long_lists:
        while link and link[0] == "#" and link not in nodes and link not in sent:  # each is a patch of the next
            nodes[link] = table.nodes[link]
            link, _, parts = table.parsed(link)
            items += [part for part in reversed(parts) if isinstance(part, str) and part[0] == "#"]
    return Selection(nodes, [ref for ref in dict.fromkeys(reversed(items)) if ref not in nodes and ref not in sent])


def _add_bases(table: Values, ref: Ref, nodes: dict[Ref, Node], sent: Container[Ref]) -> None:
    """Adds the earlier texts that a patch needs. If they are much larger than its result, that is sent instead."""
    bases: dict[Ref, Node] = {}
    base, room = nodes[ref].base, 2 * table.size(ref)
    while base and base not in nodes and base not in sent:
        bases[base] = table.nodes[base]
        room -= len(bases[base].text)
        if room < 0:
            nodes[ref] = nodes[ref]._replace(text=table.text(ref), base=None)
            return
        base = bases[base].base
    nodes |= bases


def newest_messages(snapshot: Snapshot) -> Iterator[Ref]:
    """Yields the end of each history, which is what the player shows of a snapshot."""
    for ref in snapshot.state.values():
        if snapshot.table.is_messages(ref):
            yield from snapshot.table.items(ref)[-SCREENFUL:]
