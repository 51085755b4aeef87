"""Continuing a paused thread with no input answers the second question with the first answer.
The resume value that was already used stays in the checkpoint and reaches the next interrupt.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

SOURCE = "https://github.com/langchain-ai/langgraph/issues/8837"
NODES = {"ask_route"}
FIELDS = {"legs"}


class State(TypedDict):
    legs: Annotated[list[str], operator.add]


def ask_route(state: State):
    origin = interrupt("Where from?")
    destination = interrupt("Where to?")
    return {"legs": [f"{origin} to {destination}"]}


builder = StateGraph(State)
builder.add_node(ask_route)
builder.add_edge(START, "ask_route")
builder.add_edge("ask_route", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "trip"}}
    graph.invoke({"legs": []}, config)
    paused = graph.invoke(Command(resume="Oslo"), config)
    assert paused["__interrupt__"][0].value == "Where to?"
    result = graph.invoke(None, config)
    assert result["legs"] == ["Oslo to Oslo"], result


if __name__ == "__main__":
    main()
