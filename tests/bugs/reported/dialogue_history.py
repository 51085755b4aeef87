"""A line that a node returns once is stored twice. The reducer extends its left argument in
place, and it is applied once for the conditional edge's view of the state and again for the
real update.
"""

from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/2550"
NODES = {"greet"}
FIELDS = {"history"}


def merge_lines(current: list[str], new: list[str]) -> list[str]:
    current.extend(new)
    return current


class State(TypedDict):
    history: Annotated[list[str], merge_lines]


def greet(state: State):
    return {"history": ["Welcome"]}


def offer_help(state: State):
    return {"history": ["What do you need?"]}


def after_greeting(state: State):
    return END if "bye" in state["history"] else "offer_help"


builder = StateGraph(State)
builder.add_node("greet", greet)
builder.add_node("offer_help", offer_help)
builder.add_edge(START, "greet")
builder.add_conditional_edges("greet", after_greeting, ["offer_help", END])
builder.add_edge("offer_help", END)
graph = builder.compile()


def main():
    result = graph.invoke({"history": ["hello"]})
    assert result["history"] == ["hello", "Welcome", "Welcome", "What do you need?"]


if __name__ == "__main__":
    main()
