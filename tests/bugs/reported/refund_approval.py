"""Resuming with a decision keyed by a ticket id does nothing, and the graph stays paused
without an error. A dictionary whose keys are 32 hex digits is taken as a map of interrupt ids,
and no interrupt matches.
"""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

SOURCE = "https://github.com/langchain-ai/langgraph/issues/8836"
NODES = {"approve"}
FIELDS = {"decisions"}


class State(TypedDict, total=False):
    ticket: str
    decisions: dict[str, str]


def approve(state: State):
    return {"decisions": interrupt(f"Refund ticket {state['ticket']}?")}


builder = StateGraph(State)
builder.add_node("approve", approve)
builder.add_edge(START, "approve")
builder.add_edge("approve", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "refund"}}
    ticket = "7c1e9a40b35d4f62a8e07d915c3b2f48"
    graph.invoke({"ticket": ticket}, config)
    result = graph.invoke(Command(resume={ticket: "yes"}), config)
    assert "decisions" not in result
    assert "__interrupt__" in result


if __name__ == "__main__":
    main()
