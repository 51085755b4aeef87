"""After a handoff the next agent receives a tool result with no matching tool call, which a
model provider rejects. The handoff sends only the tool message to the parent graph, so the
subgraph's message with the call is left behind.
"""

from typing import Annotated

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

SOURCE = "https://github.com/langchain-ai/langgraph/issues/5582"
NODES = {"front_desk", "tools"}
FIELDS = {"messages"}


@tool
def transfer_to_billing(tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Pass the conversation to the billing agent."""
    note = ToolMessage("Transferred", tool_call_id=tool_call_id)
    return Command(graph=Command.PARENT, goto="billing", update={"messages": [note]})


def triage(state: MessagesState):
    call = {"name": "transfer_to_billing", "args": {}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def billing_model(messages):
    calls = {c["id"] for m in messages if isinstance(m, AIMessage) for c in m.tool_calls}
    if any(isinstance(m, ToolMessage) and m.tool_call_id not in calls for m in messages):
        raise ValueError("tool result without a tool call")
    return AIMessage("Here is your invoice.")


def billing(state: MessagesState):
    return {"messages": [billing_model(state["messages"])]}


desk = StateGraph(MessagesState)
desk.add_node("triage", triage)
desk.add_node("tools", ToolNode([transfer_to_billing]))
desk.add_edge(START, "triage")
desk.add_edge("triage", "tools")

builder = StateGraph(MessagesState)
builder.add_node("front_desk", desk.compile(), destinations=("billing",))
builder.add_node("billing", billing)
builder.add_edge(START, "front_desk")
builder.add_edge("billing", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"messages": [("user", "I need my invoice")]})
    except ValueError as error:
        assert "without a tool call" in str(error)
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
