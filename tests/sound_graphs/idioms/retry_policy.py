"""A retry policy on a node that calls an unreliable service, in a graph with dataclass state."""

import operator
from dataclasses import dataclass, field
from typing import Annotated

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-graph-api"


class StockService:
    """Answers only every third request."""

    def __init__(self):
        self.requests = 0

    def count(self, part: str) -> int:
        self.requests += 1
        if self.requests % 3:
            raise ConnectionError("The service is busy.")
        return {"hinge": 4, "bolt": 90}.get(part, 0)


service = StockService()


@dataclass
class State:
    part: str
    stock: int = 0
    reorder: int = 0
    log: Annotated[list[str], operator.add] = field(default_factory=list)


def look_up(state: State):
    return {"stock": service.count(state.part), "log": ["counted"]}


def restock(state: State):
    return {"reorder": max(0, 20 - state.stock), "log": ["decided"]}


policy = RetryPolicy(max_attempts=4, initial_interval=0.01, jitter=False, retry_on=ConnectionError)
builder = StateGraph(State)
builder.add_node(look_up, retry_policy=policy)
builder.add_node(restock)
builder.add_edge(START, "look_up")
builder.add_edge("look_up", "restock")
builder.add_edge("restock", END)
graph = builder.compile()


def main():
    before = service.requests
    result = graph.invoke({"part": "hinge"})
    assert result["reorder"] == 16 and result["log"] == ["counted", "decided"]
    assert service.requests - before >= 3
    assert graph.invoke(State(part="bolt"))["reorder"] == 0


if __name__ == "__main__":
    main()
