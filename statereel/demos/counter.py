"""With no reducer a write replaces the value: two nodes that each write 1 leave 1."""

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
builder.add_edge("first", "second")
graph = builder.compile()


GUIDE = {
    "input": {"count": 0},
    "pair": "counter-add",
    "try": [{"label": "Write 10", "expect": "An edit is a write too: count becomes 10.", "update": {"count": 10}}],
}
