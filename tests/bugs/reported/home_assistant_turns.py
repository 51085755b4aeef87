"""Each turn appears in the thread a second time on the next turn. The caller passes in unread
entries from its own chat log, which the checkpointer already holds under other message ids.
"""

from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

SOURCE = "https://github.com/goruck/home-generative-agent/issues/621"
NODES = set()
FIELDS = {"messages"}

model = FakeListChatModel(responses=["The door is locked.", "It is 19 degrees."])


def respond(state: MessagesState):
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node(respond)
builder.add_edge(START, "respond")
builder.add_edge("respond", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "hall"}}
    chat_log = []
    read_up_to = 0
    for question in ["Is the door locked?", "How warm is it?"]:
        unread = chat_log[read_up_to:]
        read_up_to = len(chat_log)
        result = graph.invoke({"messages": unread + [("user", question)]}, config)
        chat_log += [("user", question), ("ai", result["messages"][-1].content)]
    texts = [message.content for message in result["messages"]]
    assert texts.count("Is the door locked?") == 2, texts
    assert texts.count("The door is locked.") == 2, texts


if __name__ == "__main__":
    main()
