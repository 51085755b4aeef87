"""Events recorded before the subgraph appear twice. The subgraph returns the list it was given
along with its own entry, and the parent's operator.add appends all of it.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/4007"
NODES = {"customs"}
FIELDS = {"events"}


class State(TypedDict):
    events: Annotated[list[str], operator.add]


def collect(state: State):
    return {"events": ["collected"]}


def inspect(state: State):
    return {"events": ["inspected"]}


def deliver(state: State):
    return {"events": ["delivered"]}


customs = StateGraph(State)
customs.add_node(inspect)
customs.add_edge(START, "inspect")

builder = StateGraph(State)
builder.add_node(collect)
builder.add_node("customs", customs.compile())
builder.add_node(deliver)
builder.add_edge(START, "collect")
builder.add_edge("collect", "customs")
builder.add_edge("customs", "deliver")
builder.add_edge("deliver", END)
graph = builder.compile()


def main():
    result = graph.invoke({"events": []})
    assert result["events"] == ["collected", "collected", "inspected", "delivered"], result


if __name__ == "__main__":
    main()
