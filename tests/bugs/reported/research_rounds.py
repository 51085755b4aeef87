"""The loop runs to the recursion limit although it has a cap on rounds. The router returns the
chosen worker before it looks at the counter, so the cap is never applied.
"""

from typing import TypedDict

from langgraph.errors import GraphRecursionError
from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/zi-yue-1129/DATAGEN/issues/29"
NODES = {"coordinate"}
FIELDS = {"rounds", "next_step"}


class State(TypedDict):
    next_step: str
    rounds: int


def coordinate(state: State):
    return {"next_step": "research"}


def research(state: State):
    return {"rounds": state["rounds"] + 1}


def route(state: State):
    if state["next_step"] == "research":
        return "research"
    if state["next_step"] == "done" or state["rounds"] > 3:
        return END
    return "coordinate"


builder = StateGraph(State)
builder.add_node(coordinate)
builder.add_node(research)
builder.add_edge(START, "coordinate")
builder.add_conditional_edges("coordinate", route, ["research", "coordinate", END])
builder.add_edge("research", "coordinate")
graph = builder.compile()


def main():
    latest = {}
    start = {"next_step": "", "rounds": 0}
    try:
        for values in graph.stream(start, {"recursion_limit": 20}, stream_mode="values"):
            latest = values
    except GraphRecursionError:
        assert latest["rounds"] > 4, latest
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
