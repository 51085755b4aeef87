"""Overwrite bypasses a reducer. Readings collect over turns and are cleared once averaged."""

import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Overwrite

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-graph-api"


class State(TypedDict):
    reading: int
    pending: Annotated[list[int], operator.add]
    averages: Annotated[list[float], operator.add]


def collect(state: State):
    return {"pending": [state["reading"]]}


def route(state: State):
    return "flush" if len(state["pending"]) >= 3 else END


def flush(state: State):
    batch = state["pending"]
    return {"averages": [sum(batch) / len(batch)], "pending": Overwrite([])}


builder = StateGraph(State)
builder.add_node(collect)
builder.add_node(flush)
builder.add_edge(START, "collect")
builder.add_conditional_edges("collect", route, ["flush", END])
builder.add_edge("flush", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "greenhouse"}}
    for reading in [18, 20, 22, 21, 21, 24, 19]:
        result = graph.invoke({"reading": reading}, config)
    assert result["averages"] == [20, 22]
    assert result["pending"] == [19]


if __name__ == "__main__":
    main()
