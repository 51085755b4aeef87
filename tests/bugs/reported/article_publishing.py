"""The final node runs twice and its entry is recorded twice. A fixed edge and a conditional
edge reach it in different steps, and each triggers it without waiting for the other.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/6166"
NODES = {"publish"}
FIELDS = {"steps"}


class State(TypedDict):
    ready: bool
    steps: Annotated[list[str], operator.add]


def illustrate(state: State):
    return {"steps": ["illustrated"]}


def write(state: State):
    return {"steps": ["written"]}


def proofread(state: State):
    return {"steps": ["proofread"], "ready": True}


def publish(state: State):
    return {"steps": ["published"]}


def after_proofreading(state: State):
    return "publish" if state["ready"] else END


builder = StateGraph(State)
builder.add_node("illustrate", illustrate)
builder.add_node("write", write)
builder.add_node("proofread", proofread)
builder.add_node("publish", publish)
builder.add_edge(START, "illustrate")
builder.add_edge(START, "write")
builder.add_edge("write", "proofread")
builder.add_edge("illustrate", "publish")
builder.add_conditional_edges("proofread", after_proofreading, ["publish", END])
builder.add_edge("publish", END)
graph = builder.compile()


def main():
    result = graph.invoke({"ready": False, "steps": []})
    assert result["steps"].count("published") == 2


if __name__ == "__main__":
    main()
