"""Finds a compiled graph's subgraphs.

LangGraph's `get_subgraphs` yields one for each path to it, so its cost doubles with each level at which two nodes use
the same subgraph. These functions visit each subgraph once.
"""

from collections.abc import Sequence

from langgraph.pregel import Pregel

from statereel.base.limits import SUBGRAPH_LEVELS
from statereel.errors import TooDeep


def subgraph_of(graph: Pregel, node: str) -> Pregel | None:
    """Returns the subgraph that LangGraph found in a node. A remote graph does not count."""
    found = graph.nodes[node].subgraphs if node in graph.nodes else None
    return found[0] if found and isinstance(found[0], Pregel) else None


def graph_at(graph: Pregel, path: Sequence[str]) -> Pregel | None:
    """Returns the subgraph at the end of a path of node names."""
    found: Pregel | None = graph
    for node in path:
        found = None if found is None else subgraph_of(found, node)
    return found


def _directly_in(graphs: list[Pregel]) -> dict[int, Pregel]:
    inner = (subgraph_of(graph, node) for graph in graphs for node in graph.nodes)
    return {id(graph): graph for graph in inner if graph is not None}


def all_graphs(graph: Pregel) -> list[Pregel]:
    """Returns the graph and its subgraphs at any depth, outermost first."""
    found, level = {id(graph): graph}, [graph]
    while level:
        level = [inner for key, inner in _directly_in(level).items() if key not in found]
        found |= {id(inner): inner for inner in level}
    return list(found.values())


def check_depth(graph: Pregel | None, level: int = 0) -> None:
    """Raises TooDeep if a graph that is called at this level, or one of its subgraphs, is past the limit."""
    graphs = [] if graph is None else [graph]
    while level <= SUBGRAPH_LEVELS:
        graphs = list(_directly_in(graphs).values())
        if not graphs:
            return
        level += 1
    raise TooDeep(f"This graph's subgraphs are nested more than {SUBGRAPH_LEVELS} deep, which statereel cannot record.")
