"""RemainingSteps lets a loop return a partial result before it reaches the recursion limit."""

import operator
from typing import Annotated, Literal, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.managed import RemainingSteps

SOURCE = "https://docs.langchain.com/oss/python/langgraph/graph-api"


class State(TypedDict):
    pages: int
    read: Annotated[list[int], operator.add]
    outcome: str
    remaining_steps: RemainingSteps


def read_page(state: State):
    return {"read": [len(state["read"]) + 1]}


def route(state: State) -> Literal["read_page", "report"]:
    if len(state["read"]) >= state["pages"] or state["remaining_steps"] <= 2:
        return "report"
    return "read_page"


def report(state: State):
    return {"outcome": "complete" if len(state["read"]) >= state["pages"] else "partial"}


builder = StateGraph(State)
builder.add_node(read_page)
builder.add_node(report)
builder.add_conditional_edges(START, route)
builder.add_conditional_edges("read_page", route)
builder.add_edge("report", END)
graph = builder.compile()


def main():
    short = graph.invoke({"pages": 3}, {"recursion_limit": 10})
    assert short["outcome"] == "complete" and short["read"] == [1, 2, 3]
    long = graph.invoke({"pages": 50}, {"recursion_limit": 10})
    assert long["outcome"] == "partial" and 3 < len(long["read"]) < 10


if __name__ == "__main__":
    main()
