"""The first scan appears three times after a run through two nested graphs. Each subgraph
hands back its whole list, inherited entries included, and the enclosing graph appends all of
it.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/3648"
NODES = {"region", "depot"}
FIELDS = {"scans"}


class State(TypedDict):
    scans: Annotated[list[str], operator.add]


def sort_parcel(state: State):
    return {"scans": ["sorted"]}


depot = StateGraph(State)
depot.add_node("sort_parcel", sort_parcel)
depot.add_edge(START, "sort_parcel")

region = StateGraph(State)
region.add_node("depot", depot.compile())
region.add_edge(START, "depot")

builder = StateGraph(State)
builder.add_node("region", region.compile())
builder.add_edge(START, "region")
builder.add_edge("region", END)
graph = builder.compile()


def main():
    chunks = list(graph.stream({"scans": ["posted"]}, stream_mode=["updates", "values"]))
    updates = [chunk for mode, chunk in chunks if mode == "updates"]
    assert "posted" in updates[0]["region"]["scans"]
    assert chunks[-1][1]["scans"] == ["posted", "posted", "posted", "sorted"]


if __name__ == "__main__":
    main()
