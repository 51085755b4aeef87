"""The joining node runs twice, the first time before the longer branch is done. The branches
differ in length and reach it by separate edges, so each one triggers it.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/6335"
NODES = {"publish"}
FIELDS = {"steps"}


class State(TypedDict):
    steps: Annotated[list[str], operator.add]


def outline(state: State):
    return {"steps": ["outline"]}


def write(state: State):
    return {"steps": ["write"]}


def proofread(state: State):
    return {"steps": ["proofread"]}


def illustrate(state: State):
    return {"steps": ["illustrate"]}


def publish(state: State):
    return {"steps": ["publish"]}


builder = StateGraph(State)
for node in (outline, write, proofread, illustrate, publish):
    builder.add_node(node)
builder.add_edge(START, "outline")
builder.add_edge("outline", "write")
builder.add_edge("outline", "illustrate")
builder.add_edge("write", "proofread")
builder.add_edge("proofread", "publish")
builder.add_edge("illustrate", "publish")
builder.add_edge("publish", END)
graph = builder.compile()


def main():
    result = graph.invoke({"steps": []})
    assert result["steps"].count("publish") == 2, result


if __name__ == "__main__":
    main()
