"""With operator.add a write is added to the value: two nodes that each write 1 leave 2."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    count: Annotated[int, operator.add]


def first(state: State) -> State:
    return {"count": 1}


def second(state: State) -> State:
    return {"count": 1}


builder = StateGraph(State)
builder.add_node(first)
builder.add_node(second)
builder.add_edge(START, "first")
builder.add_edge("first", "second")
graph = builder.compile()


GUIDE = {
    "input": {"count": 0},
    "pair": "counter",
    "try": [
        {
            "label": "Write 10",
            "expect": "An edit goes through the reducer: 10 is added.",
            "update": {"count": 10},
        },
        {
            "label": "Reset with Overwrite",
            "expect": "Overwrite goes around the reducer.",
            "update": {"count": {"__overwrite__": 0}},
        },
    ],
}
