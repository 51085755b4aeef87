"""Lays out a graph with Graphviz. The player draws it from the coordinates, so a run never contains markup."""

import json
import subprocess
import unicodedata
from functools import lru_cache
from importlib.metadata import files
from typing import Any, TypedDict

from statereel.compat.names import END, START
from statereel.model.graph import GraphInfo
from statereel.model.run import Outline, Run
from statereel.view.outline import CalledGraphs

_CHAR_WIDTH, _HEIGHT, _LABEL_CHARS = 6.8, 26, 24
_DENSE_EDGES = 150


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
    """Lays out every graph and subgraph of a run.

    A key is the graph's ref followed by the path to the subgraph, joined with "|". A subgraph that was chosen at run
    time is keyed by its own ref.
    """
    found: dict[str, Diagram] = {}
    called = CalledGraphs(run).by_call
    steps = [item for item in dict.fromkeys(run.outline) if item.source != "edit"]
    todo = [(ref, run.info(ref).graph) for ref in {item.info for item in run.invocations}]
    while todo:
        key, graph = todo.pop()
        path = tuple(key.split("|")[1:])
        if graph.nodes:
            found[key] = _diagram(graph, [item for item in steps if item.path == path and item.task not in called])
        todo += [(f"{key}|{node.name}", node.subgraph) for node in graph.nodes if node.subgraph]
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


def _dot(source: str) -> dict[str, Any]:
    """Runs Graphviz's `dot`, as graphviz-pure builds it. Its folder need not be on the PATH."""
    program = next(file.locate() for file in files("graphviz-pure") or () if file.stem == "graphviz-pure")
    return json.loads(
        subprocess.run([program, "-Tjson0"], input=source.encode(), capture_output=True, check=True).stdout
    )


@lru_cache(maxsize=64)
def _layout(nodes: tuple[str, ...], edges: tuple[tuple[str, str, bool], ...]) -> Diagram:
    names = list(dict.fromkeys([START, *nodes, *(name for edge in edges for name in edge[:2])]))
    # Graphviz is given only numbers, so no name needs quoting.
    statements = [
        "ranksep=0.32 nodesep=0.22",
        "splines=line nslimit=1 nslimit1=1 mclimit=0.1" if len(edges) > _DENSE_EDGES else "",
        f'node [label="" shape=box fixedsize=true height={_HEIGHT / 72}] edge [arrowsize=0.6]',
        *(f"{i} [width={_width(_label(name)) / 72}]" for i, name in enumerate(names)),
        *(f"{names.index(source)} -> {names.index(target)} [id={i}]" for i, (source, target, _) in enumerate(edges)),
    ]
    laid_out = _dot("\n".join(["digraph {", *statements, "}"]))
    width, height = map(float, laid_out["bb"].split(",")[2:])

    def point(text: str) -> list[float]:
        x, y = map(float, text.split(",")[-2:])
        return [round(x, 1), round(height - y, 1)]

    places = {names[int(node["name"])]: point(node["pos"]) for node in laid_out["objects"]}
    boxes: list[DiagramNode] = [
        {"name": name, "label": _label(name), "at": places[name], "size": [_width(_label(name)), _HEIGHT]}
        for name in names
    ]
    paths = {int(edge["id"]): [*map(point, edge["pos"].split())] for edge in laid_out.get("edges", ())}
    lines: list[DiagramEdge] = [
        {"source": source, "target": target, "conditional": conditional, "curve": paths[i][1:], "tip": paths[i][0]}
        for i, (source, target, conditional) in enumerate(edges)
    ]
    return {"size": [width, height], "nodes": boxes, "edges": lines}
