"""The second turn of a chat does not contain the first, although the messages field appends.
The graph has no checkpointer and the caller sends only the new message, so every run starts
from an empty state.
"""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph, add_messages

SOURCE = "https://github.com/langchain-ai/langgraph/issues/1568"
NODES = set()
FIELDS = {"messages"}


class State(TypedDict):
    messages: Annotated[list, add_messages]


def answer(state: State):
    heard = [m.content for m in state["messages"] if m.type == "human"]
    return {"messages": [AIMessage("You said: " + " / ".join(heard))]}


builder = StateGraph(State)
builder.add_node("answer", answer)
builder.add_edge(START, "answer")
builder.add_edge("answer", END)
graph = builder.compile()


def main():
    graph.invoke({"messages": [("user", "I like plums")]})
    result = graph.invoke({"messages": [("user", "What do I like?")]})
    assert len(result["messages"]) == 2
    assert "plums" not in result["messages"][-1].content


if __name__ == "__main__":
    main()
