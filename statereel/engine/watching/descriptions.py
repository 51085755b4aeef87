"""Describes a program's graphs, each once."""

from weakref import WeakKeyDictionary

from langgraph.pregel import Pregel

from statereel.adapter.graph_hooks import identity_of
from statereel.engine.loading.describe import describe_graph
from statereel.model.graph import GraphInfo, TargetInfo
from statereel.model.records import to_data
from statereel.model.values import Node, Ref, Values

_known: WeakKeyDictionary[object, GraphInfo] = WeakKeyDictionary()


def described(graph: Pregel, is_async: bool, has_store: bool) -> tuple[Ref, dict[Ref, Node]]:
    """The ref of its TargetInfo, and the node that holds it."""
    identity, table = identity_of(graph), Values()
    if identity not in _known:
        _known[identity] = describe_graph(graph)
    info = TargetInfo(_known[identity], is_async=is_async, has_store=has_store)
    return table.add_json(to_data(info)), table.unsaved
