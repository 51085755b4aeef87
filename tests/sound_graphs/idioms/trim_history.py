"""Trimming messages before a model call. The thread itself keeps the whole conversation."""

from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import SystemMessage, trim_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/add-memory"


class RecallModel(SimpleChatModel):
    @property
    def _llm_type(self):
        return "recall"

    def _call(self, messages, stop=None, run_manager=None, **kwargs):
        return "Noted: " + ", ".join(m.content for m in messages if m.type == "human")


model = RecallModel()


def chat(state: MessagesState):
    recent = trim_messages(
        state["messages"],
        strategy="last",
        token_counter=len,
        max_tokens=4,
        start_on="human",
        end_on=("human", "tool"),
    )
    return {"messages": [model.invoke([SystemMessage("Take notes."), *recent])]}


builder = StateGraph(MessagesState)
builder.add_node(chat)
builder.add_edge(START, "chat")
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "notes"}}
    for text in ["rice", "beans", "limes", "salt"]:
        result = graph.invoke({"messages": [{"role": "user", "content": text}]}, config)
    assert len(result["messages"]) == 8
    assert result["messages"][-1].content == "Noted: limes, salt"
    other = graph.invoke({"messages": "soap"}, {"configurable": {"thread_id": "other"}})
    assert other["messages"][-1].content == "Noted: soap"


if __name__ == "__main__":
    main()
