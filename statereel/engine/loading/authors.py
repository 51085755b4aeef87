"""Which nodes of a graph call the model and run the tools, told from its shape and never from their names."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableSequence
from langchain_core.runnables.utils import get_function_nonlocals
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from statereel.adapter.nodes import ToolNode
from statereel.engine.loading.syntax import function_of
from statereel.parsing import source_of

Edges = dict[str, list[str]]


class Authors:
    def __init__(self, graph: Pregel, builder: StateGraph[Any]) -> None:
        self._graph, self._builder = graph, builder
        self._after: Edges = {node: self._successors(node) for node in graph.nodes}
        self._before: Edges = {end: [node for node in graph.nodes if end in self._after[node]] for end in graph.nodes}

    def _successors(self, node: str) -> list[str]:
        builder = self._builder
        ends = [end for start, end in builder.edges if start == node]
        ends += [end for starts, end in builder.waiting_edges if node in starts]
        for branch in builder.branches.get(node, {}).values():
            ends += branch.ends.values() if branch.ends else builder.nodes  # with no path map it may go anywhere
        if node in builder.nodes:
            ends += builder.nodes[node].ends or ()
        return [other for other in builder.nodes if other in ends]

    def routing_to(self, node: str) -> list[str]:
        """The nodes with a router that may choose this one."""
        return [other for other in self._before.get(node, []) if self._builder.branches.get(other)]

    def tool_node(self, tool: str) -> str | None:
        """The `ToolNode` that has the tool, or else the only one, which answers that there is no such tool."""
        found = {name: node.bound for name, node in self._graph.nodes.items() if isinstance(node.bound, ToolNode)}
        owners = [name for name, node in found.items() if tool in node.tools_by_name]
        if owners or len(found) == 1:
            return (owners or list(found))[0]
        return None

    def building_results(self) -> list[str]:
        """The nodes whose own code makes tool results."""
        return [name for name, node in self._graph.nodes.items() if _mentions(node.bound, "tool_call_id")]

    def caller(self, tool: str) -> str | None:
        """The node whose model asks for the tool."""
        tools = self.tool_node(tool)
        if tools:
            nearest_first = _reached(self._before, tools)
            loop = [node for node in _reached(self._after, tools) if node in nearest_first] or nearest_first
        else:
            loop = [node for node in _reached(self._after, START) if node in _reached(self._after, node)]
            nearest_first = loop
        loop = [node for node in loop if node != START and not self._runs_others(node)]
        models = {node: _models_in(self._graph.nodes[node].bound) for node in nearest_first if node in loop}
        with_tools = [
            node for node, found in models.items() if any(getattr(m, "kwargs", {}).get("tools") for m in found)
        ]
        with_model = [node for node, found in models.items() if found]
        # A node that builds its model as it runs shows none. Its place does: the loop's first choice follows it.
        choosing = [node for node in loop if self._builder.branches.get(node) or self._builder.nodes[node].ends]
        return next(iter(with_tools or with_model or choosing), None)

    def _runs_others(self, name: str) -> bool:
        node = self._graph.nodes[name]
        return isinstance(node.bound, ToolNode) or bool(node.subgraphs)


def _reached(edges: Edges, start: str) -> list[str]:
    """Nearest first; `start` itself only if it is on a loop."""
    found = list(edges[start])
    for node in found:
        found += [other for other in edges[node] if other not in found]
    return found


def _mentions(runnable: Any, name: str) -> bool:
    try:
        return name in source_of(function_of(runnable))
    except (OSError, TypeError):
        return False


def _models_in(runnable: Any) -> list[Any]:
    """The chat models that a node is, or that its function names, each with what is bound to it."""
    function = function_of(runnable)
    things = get_function_nonlocals(function) if function else [runnable]
    # Of `model.invoke(…)` it gives the method. What a middleware keeps on `self` is rightly not seen.
    things = [getattr(thing, "__self__", thing) for thing in things]
    steps = [step for thing in things for step in (thing.steps if isinstance(thing, RunnableSequence) else [thing])]
    return [
        step for step in steps if isinstance(step.bound if isinstance(step, RunnableBinding) else step, BaseChatModel)
    ]
