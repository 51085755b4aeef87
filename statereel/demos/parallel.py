"""Parallel writes to a field with no reducer do not overwrite each other: the step fails, even if they are
equal.
"""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    count: int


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
    "pair": "parallel-add",
    "try": [
        {
            "label": "Continue on parallel-add",
            "expect": "The same step, with a reducer: count goes up by 2.",
            "before": "first",
            "graph": "parallel-add",
            "continue": True,
        }
    ],
}
