"""The stack of screens ends up with a list nested inside it. The subgraph hands back its whole
stack, and the parent's reducer pushes that as though it were one screen name.
"""

from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/3587"
NODES = {"checkout"}
FIELDS = {"screens"}


def push_or_pop(stack, action):
    if action is None:
        return stack
    if action == "back":
        return stack[:-1]
    return stack + [action]


class State(TypedDict):
    screens: Annotated[list[str], push_or_pop]


def open_cart(state: State):
    return {"screens": "cart"}


def open_payment(state: State):
    return {"screens": "payment"}


checkout = StateGraph(State)
checkout.add_node(open_payment)
checkout.add_edge(START, "open_payment")

builder = StateGraph(State)
builder.add_node(open_cart)
builder.add_node("checkout", checkout.compile())
builder.add_edge(START, "open_cart")
builder.add_edge("open_cart", "checkout")
builder.add_edge("checkout", END)
graph = builder.compile()


def main():
    result = graph.invoke({"screens": "home"})
    assert result["screens"] == ["home", "cart", [["home", "cart"], "payment"]], result


if __name__ == "__main__":
    main()
