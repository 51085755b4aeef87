"""Messages deleted in a subgraph are still in the parent's result. The subgraph applies the
removals itself and returns what is left, which the parent merges into its full list.
"""

from langchain_core.messages import RemoveMessage
from langgraph.graph import END, START, MessagesState, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/5755"
NODES = {"cleanup", "drop_old"}
FIELDS = {"messages"}


def drop_old(state: MessagesState):
    return {"messages": [RemoveMessage(id=old.id) for old in state["messages"][:-1]]}


cleanup = StateGraph(MessagesState)
cleanup.add_node(drop_old)
cleanup.add_edge(START, "drop_old")

builder = StateGraph(MessagesState)
builder.add_node("cleanup", cleanup.compile())
builder.add_edge(START, "cleanup")
builder.add_edge("cleanup", END)
graph = builder.compile()


def main():
    history = [("user", "Hello"), ("ai", "Good morning"), ("user", "Start over")]
    result = graph.invoke({"messages": history})
    texts = [message.content for message in result["messages"]]
    assert texts == ["Hello", "Good morning", "Start over"], texts


if __name__ == "__main__":
    main()
