"""A reply loses its id and its extra data once it is in the state. The format option of the
message reducer rebuilds every message from the provider format, which omits them.
"""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, StateGraph, add_messages

SOURCE = "https://github.com/langchain-ai/langgraph/issues/7272"
NODES = {"reply"}
FIELDS = {"messages"}


class State(TypedDict):
    messages: Annotated[list, add_messages(format="langchain-openai")]


def reply(state: State):
    extra = {"buttons": ["Track", "Cancel"]}
    return {"messages": [AIMessage("It has shipped.", id="reply-1", additional_kwargs=extra)]}


builder = StateGraph(State)
builder.add_node("reply", reply)
builder.add_edge(START, "reply")
builder.add_edge("reply", END)
graph = builder.compile()


def main():
    result = graph.invoke({"messages": [HumanMessage("Where is my order?", id="ask-1")]})
    last = result["messages"][-1]
    assert last.content == "It has shipped."
    assert last.id != "reply-1"
    assert "buttons" not in last.additional_kwargs


if __name__ == "__main__":
    main()
