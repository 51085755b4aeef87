"""A graph's nodes and edges, from the drawing that `get_graph(xray=True)` gives."""

from typing import Any

from statereel.adapter.names import END, START
from statereel.model.graph import Edge, GraphInfo, NodeInfo


def graph_of(drawing: Any) -> GraphInfo:
    """It names no field: a server does not tell their reducers, and a field with none would read as overwritten."""
    edges = [Edge(str(e["source"]), str(e["target"]), bool(e.get("conditional"))) for e in drawing["edges"]]
    return _graph([str(node["id"]) for node in drawing["nodes"]], edges)


def _graph(ids: list[str], edges: list[Edge]) -> GraphInfo:
    """The drawing is flat. In place of a subgraph it has that graph's nodes, as "outer:inner"."""
    graph = GraphInfo()
    for name in dict.fromkeys(map(_outermost, ids)):
        if name not in (START, END):
            graph.nodes.append(NodeInfo(name, subgraph=_subgraph(f"{name}:", ids, edges)))
    for edge in edges:
        outer = Edge(_outermost(edge.source), _outermost(edge.target), edge.conditional)
        is_inside = outer.source == outer.target and ":" in edge.source
        if not is_inside and outer not in graph.edges:
            graph.edges.append(outer)
    return graph


def _outermost(id: str) -> str:
    return id.partition(":")[0]


def _subgraph(prefix: str, ids: list[str], edges: list[Edge]) -> GraphInfo | None:
    inner = {id: id.removeprefix(prefix) for id in ids if id.startswith(prefix)}
    if not inner:
        return None
    own = []
    for edge in edges:
        source, target = inner.get(edge.source, START), inner.get(edge.target, END)
        if edge.source in inner and edge.target in inner:
            own.append(Edge(source, target, edge.conditional))
        # An edge from or to the outside stands for the subgraph's start or end, unless that is drawn itself.
        elif (edge.source in inner or edge.target in inner) and source != target:
            own.append(Edge(source, target))
    return _graph(list(inner.values()), own)
