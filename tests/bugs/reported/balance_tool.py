"""A tool that asks for the graph state fails validation because its state argument is missing.
The hand-written tool node passes only the model's arguments, so nothing injects the state.
"""

from typing import Annotated

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, tools_condition
from pydantic import ValidationError

SOURCE = "https://github.com/langchain-ai/langgraph/issues/1916"
NODES = {"tools"}
FIELDS = set()


@tool
def get_balance(account: str, state: Annotated[dict, InjectedState]) -> str:
    """Look up the balance of an account."""
    return f"{account} holds 40 (asked after {len(state['messages'])} messages)"


def agent(state: MessagesState):
    if isinstance(state["messages"][-1], ToolMessage):
        return {"messages": [AIMessage(state["messages"][-1].content)]}
    call = {"name": "get_balance", "args": {"account": "savings"}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def run_tools(state: MessagesState):
    replies = [
        ToolMessage(get_balance.invoke(call["args"]), tool_call_id=call["id"])
        for call in state["messages"][-1].tool_calls
    ]
    return {"messages": replies}


builder = StateGraph(MessagesState)
builder.add_node("agent", agent)
builder.add_node("tools", run_tools)
builder.add_edge(START, "agent")
builder.add_conditional_edges("agent", tools_condition, ["tools", END])
builder.add_edge("tools", "agent")
graph = builder.compile()


def main():
    try:
        graph.invoke({"messages": [("user", "How much have I saved?")]})
    except ValidationError as error:
        assert [(e["loc"], e["type"]) for e in error.errors()] == [(("state",), "missing")]
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
