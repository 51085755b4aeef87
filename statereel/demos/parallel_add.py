"""A reducer lets parallel nodes write one field. It takes their writes one by one, in order of node name."""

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
builder.add_edge(START, "second")
graph = builder.compile()


GUIDE = {
    "input": {"count": 0},
    "pair": "parallel",
    "try": [
        {
            "label": "Start from 40",
            "expect": "Why it changed shows 41, then 42.",
            "run": {"input": {"count": 40}},
        }
    ],
}
