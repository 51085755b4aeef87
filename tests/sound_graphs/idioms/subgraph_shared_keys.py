"""A subgraph added as a node. It shares messages with its parent and has one key of its own."""

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-subgraphs"

FACTS = {"hours": "We open at nine.", "parking": "Parking is behind the hall."}


class DeskState(MessagesState):
    passages: list[str]


def retrieve(state: DeskState):
    question = state["messages"][-1].content.lower()
    return {"passages": [text for key, text in FACTS.items() if key in question]}


def answer(state: DeskState):
    return {"messages": [AIMessage(" ".join(state["passages"]) or "I do not know.")]}


desk = StateGraph(DeskState)
desk.add_sequence([retrieve, answer])
desk.add_edge(START, "retrieve")


class State(MessagesState):
    turns: int


def count_turn(state: State):
    return {"turns": state.get("turns", 0) + 1}


builder = StateGraph(State)
builder.add_node(count_turn)
builder.add_node("desk", desk.compile())
builder.add_edge(START, "count_turn")
builder.add_edge("count_turn", "desk")
builder.add_edge("desk", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "visitor"}}
    for text in ["What are your hours?", "Is there parking?", "Are dogs allowed?"]:
        result = graph.invoke({"messages": [HumanMessage(text)]}, config)
    assert [m.content for m in result["messages"][1::2]] == [*FACTS.values(), "I do not know."]
    assert len(result["messages"]) == 6 and result["turns"] == 3
    assert "passages" not in result


if __name__ == "__main__":
    main()
