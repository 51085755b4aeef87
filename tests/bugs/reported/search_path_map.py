"""Routing to the tool node raises KeyError although the path map seems to list it. A string
literal placed above the first entry is joined to that entry's key.
"""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

SOURCE = "https://github.com/langchain-ai/langgraph/issues/4226"
NODES = {"agent"}
FIELDS = {"messages"}


@tool
def lookup(topic: str) -> str:
    """Find a passage about a topic."""
    return f"A passage about {topic}"


def agent(state: MessagesState):
    call = {"name": "lookup", "args": {"topic": "tides"}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


builder = StateGraph(MessagesState)
builder.add_node("agent", agent)
builder.add_node("retrieve", ToolNode([lookup]))
builder.add_edge(START, "agent")
builder.add_conditional_edges(
    "agent",
    tools_condition,
    {
        """Where each decision leads."""
        "tools": "retrieve",
        END: END,
    },
)
builder.add_edge("retrieve", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"messages": [("user", "Explain tides")]})
    except KeyError as error:
        assert error.args == ("tools",)
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
