"""Resuming the same checkpoint a second time with a different answer gives the first outcome.
The first resume value is stored with that checkpoint and is used again in place of the new one.
"""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

SOURCE = "https://github.com/langchain-ai/langgraph/issues/6663"
NODES = {"offer_discount"}
FIELDS = {"price"}


class State(TypedDict):
    price: int


def offer_discount(state: State):
    decision = interrupt("Take 20 off the price?")
    return {"price": state["price"] - 20 if decision == "yes" else state["price"]}


builder = StateGraph(State)
builder.add_node(offer_discount)
builder.add_edge(START, "offer_discount")
builder.add_edge("offer_discount", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "quote"}}
    graph.invoke({"price": 100}, config)
    paused = graph.get_state(config).config
    accepted = graph.invoke(Command(resume="yes"), paused)
    declined = graph.invoke(Command(resume="no"), paused)
    assert accepted["price"] == 80, accepted
    assert declined["price"] == 80, declined


if __name__ == "__main__":
    main()
