"""Lays out a graph with Graphviz. The player draws it from the coordinates, so a run never contains markup."""

import threading
import unicodedata
from functools import lru_cache
from typing import TypedDict

from statereel.compat.names import END, START
from statereel.model.graph import GraphInfo
from statereel.model.run import Outline, Run
from statereel.view.outline import CalledGraphs

_CHAR_WIDTH, _HEIGHT, _LABEL_CHARS = 6.8, 26, 24
_DENSE_EDGES = 150
_LOCK = threading.Lock()  # Graphviz keeps global state


class DiagramNode(TypedDict):
    name: str
    label: str
    at: list[float]
    size: list[float]


class DiagramEdge(TypedDict):
    """An edge, with the control points of its curve and the tip of its arrow."""

    source: str
    target: str
    conditional: bool
    curve: list[list[float]]
    tip: list[float]


class Diagram(TypedDict):
    """A laid-out graph. Coordinates are in points, from the top left."""

    size: list[float]
    nodes: list[DiagramNode]
    edges: list[DiagramEdge]


def diagrams(run: Run) -> dict[str, Diagram]:
    """Lays out every graph and subgraph of a run: at its first use, and wherever else the run entered it.

    A key is the graph's ref followed by the path to the subgraph, joined with "|". A subgraph that was chosen at run
    time is keyed by its own ref.
    """
    found: dict[str, Diagram] = {}
    called = CalledGraphs(run).by_call
    steps = [item for item in dict.fromkeys(run.outline) if item.source != "edit"]
    todo = [(ref, run.info(ref).graph, True) for ref in {item.info for item in run.invocations}]
    entered = {item.path[:end] for item in set(run.outline) for end in range(1, len(item.path) + 1)}
    while todo:
        key, graph, is_first_use = todo.pop()
        path = tuple(key.split("|")[1:])
        if graph.nodes:
            found[key] = _diagram(graph, [item for item in steps if item.path == path and item.task not in called])
        for node in graph.nodes:
            is_first = is_first_use and node.own_subgraph is not None
            if node.subgraph and (is_first or (*path, node.name) in entered):  # all paths could be millions
                todo.append((f"{key}|{node.name}", node.subgraph, is_first))
    for ref in set(called.values()):
        found[ref] = _diagram(run.info(ref).graph, [item for item in steps if called.get(item.task or "") == ref])
    return found


def _diagram(graph: GraphInfo, steps: list[Outline]) -> Diagram:
    """Lays out the declared edges and those seen only in `steps`: a router without a path map, a goto, a dead end."""
    edges = {(edge.source, edge.target): edge.conditional for edge in graph.edges}
    names = {node.name for node in graph.nodes}
    for item in steps:
        source, *others = set(item.nodes) or {START}
        for target in item.next or [END]:
            if not others and source in names | {START} and target in names | {END}:
                edges.setdefault((source, target), True)
    lines = tuple((source, target, conditional) for (source, target), conditional in edges.items())
    return _layout(tuple(node.name for node in graph.nodes), lines)


def _label(name: str) -> str:
    text = name.strip("_") if name in (START, END) else name
    return text if len(text) <= _LABEL_CHARS else text[:10] + "…" + text[11 - _LABEL_CHARS :]


def _width(label: str) -> float:
    return max(48, 18 + _CHAR_WIDTH * sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in label))


@lru_cache(maxsize=64)
def _layout(nodes: tuple[str, ...], edges: tuple[tuple[str, str, bool], ...]) -> Diagram:
    import pygraphviz

    names = list(dict.fromkeys([START, *nodes, *(name for edge in edges for name in edge[:2])]))
    quick = {"splines": "line", "nslimit": 1, "nslimit1": 1, "mclimit": 0.1} if len(edges) > _DENSE_EDGES else {}
    with _LOCK:
        dot = pygraphviz.AGraph(directed=True, strict=False, ranksep=0.32, nodesep=0.22, **quick)
        for i, name in enumerate(names):
            # Unlabelled boxes of a fixed size: measuring text would first build a font cache, which takes seconds.
            dot.add_node(i, label="", shape="box", fixedsize=True, width=_width(_label(name)) / 72, height=_HEIGHT / 72)
        for key, (source, target, _) in enumerate(edges):
            dot.add_edge(names.index(source), names.index(target), key=str(key), arrowsize=0.6)
        dot.layout("dot")
        width, height = map(float, dot.graph_attr["bb"].split(",")[2:])

        def point(text: str) -> list[float]:
            x, y = map(float, text.split(",")[-2:])
            return [round(x, 1), round(height - y, 1)]

        boxes: list[DiagramNode] = [
            {
                "name": name,
                "label": _label(name),
                "at": point(dot.get_node(i).attr["pos"]),
                "size": [_width(_label(name)), _HEIGHT],
            }
            for i, name in enumerate(names)
        ]
        lines: list[DiagramEdge] = []
        for key, (source, target, conditional) in enumerate(edges):
            tip, *curve = (
                dot.get_edge(names.index(source), names.index(target), str(key)).attr["pos"].replace("\\\n", "").split()
            )
            lines.append(
                {
                    "source": source,
                    "target": target,
                    "conditional": conditional,
                    "curve": [*map(point, curve)],
                    "tip": point(tip),
                }
            )
    return {"size": [width, height], "nodes": boxes, "edges": lines}
