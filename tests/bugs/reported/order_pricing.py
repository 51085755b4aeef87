"""A value returned by a node is missing from the result, and no error is raised. Its key is
not declared in the state schema, so the write is discarded.
"""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/8320"
NODES = {"price_order"}
FIELDS = {"shipping"}


class State(TypedDict):
    quantity: int
    subtotal: int


def price_order(state: State):
    return {"subtotal": state["quantity"] * 12, "shipping": 5}


builder = StateGraph(State)
builder.add_node("price_order", price_order)
builder.add_edge(START, "price_order")
builder.add_edge("price_order", END)
graph = builder.compile()


def main():
    assert graph.invoke({"quantity": 2}) == {"quantity": 2, "subtotal": 24}


if __name__ == "__main__":
    main()
