"""A running summary of a conversation. Older messages are folded into it and then deleted."""

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/add-memory"

model = FakeListChatModel(responses=["Understood.", "Good to know.", "Thanks."])


class State(MessagesState):
    summary: str


def condense(summary, messages):
    facts = [m.content for m in messages if m.type == "human"]
    return " ".join([summary, *facts]).strip()


def chat(state: State):
    prompt = state["messages"]
    if state.get("summary"):
        prompt = [SystemMessage(f"Said earlier: {state['summary']}")] + prompt
    return {"messages": [model.invoke(prompt)]}


def route(state: State):
    return "summarize" if len(state["messages"]) > 4 else END


def summarize(state: State):
    old = state["messages"][:-2]
    return {
        "summary": condense(state.get("summary", ""), old),
        "messages": [RemoveMessage(id=m.id) for m in old],
    }


builder = StateGraph(State)
builder.add_node(chat)
builder.add_node(summarize)
builder.add_edge(START, "chat")
builder.add_conditional_edges("chat", route, ["summarize", END])
builder.add_edge("summarize", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "hobbies"}}
    for text in ["I row.", "I bake.", "I knit.", "I hike.", "I sing."]:
        result = graph.invoke({"messages": [HumanMessage(text)]}, config)
    assert result["summary"] == "I row. I bake. I knit. I hike."
    assert [m.type for m in result["messages"]] == ["human", "ai"]
    assert result["messages"][0].content == "I sing."


if __name__ == "__main__":
    main()
