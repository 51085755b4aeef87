"""One tool call is followed by another instead of by its result, and is never answered. Two
parallel model nodes append to one message list, and each tool node reads only the latest call.
"""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

SOURCE = (
    "https://forum.langchain.com/t/"
    "seeking-help-with-some-merge-message-issues-when-langgraph-is-called-in-parallel/3007"
)
NODES = {"plan_hotel", "plan_train"}
FIELDS = {"messages"}


@tool
def find_hotel(city: str) -> str:
    """Find a hotel in a city."""
    return f"Station Hotel, {city}"


@tool
def find_train(city: str) -> str:
    """Find a train to a city."""
    return f"09:15 to {city}"


def plan_hotel(state: MessagesState):
    call = {"name": "find_hotel", "args": {"city": "Turin"}, "id": "hotel"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def plan_train(state: MessagesState):
    call = {"name": "find_train", "args": {"city": "Turin"}, "id": "train"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


builder = StateGraph(MessagesState)
builder.add_node(plan_hotel)
builder.add_node(plan_train)
builder.add_node("hotel_tools", ToolNode([find_hotel]))
builder.add_node("train_tools", ToolNode([find_train]))
builder.add_edge(START, "plan_hotel")
builder.add_edge(START, "plan_train")
builder.add_edge("plan_hotel", "hotel_tools")
builder.add_edge("plan_train", "train_tools")
builder.add_edge("hotel_tools", END)
builder.add_edge("train_tools", END)
graph = builder.compile()


def main():
    messages = graph.invoke({"messages": [("user", "Plan a night in Turin.")]})["messages"]
    assert [m.type for m in messages] == ["human", "ai", "ai", "tool", "tool"], messages
    assert {m.tool_call_id for m in messages if m.type == "tool"} == {"train"}, messages


if __name__ == "__main__":
    main()
