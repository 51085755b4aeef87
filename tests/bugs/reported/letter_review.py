"""The graph never gets past its breakpoint and runs the first node again. The caller continues
with a new input, which starts a fresh run, instead of updating the state and passing None.
"""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/1569"
NODES = set()
FIELDS = {"messages"}


def draft(state: MessagesState):
    return {"messages": [("ai", "Here is a draft.")]}


def post(state: MessagesState):
    return {"messages": [("ai", "The letter is posted.")]}


builder = StateGraph(MessagesState)
builder.add_node(draft)
builder.add_node(post)
builder.add_edge(START, "draft")
builder.add_edge("draft", "post")
builder.add_edge("post", END)
graph = builder.compile(checkpointer=InMemorySaver(), interrupt_before=["post"])


def main():
    config = {"configurable": {"thread_id": "letter"}}
    graph.invoke({"messages": [("user", "Write to the landlord.")]}, config)
    result = graph.invoke({"messages": [("user", "Fine, post it.")]}, config)
    texts = [message.content for message in result["messages"]]
    assert texts.count("Here is a draft.") == 2, texts
    assert "The letter is posted." not in texts
    assert graph.get_state(config).next == ("post",)


if __name__ == "__main__":
    main()
